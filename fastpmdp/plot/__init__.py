"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

from .backtests import backtest
from .canvas import escape, frame, panels, save, subplots
from .estimates import evidence
from .lines import band
from .looks import GUIDE, styles
from .policies import policy
from .results import regret, reward
from .studies import curves, regimes, scaling
from .traces import trace

__all__ = [
    "GUIDE",
    "backtest",
    "band",
    "curves",
    "escape",
    "evidence",
    "frame",
    "panels",
    "policy",
    "regimes",
    "regret",
    "reward",
    "save",
    "scaling",
    "styles",
    "subplots",
    "trace",
]
