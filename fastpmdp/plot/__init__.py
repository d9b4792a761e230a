"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

from .canvas import escape, frame, panels, save, subplots
from .results import band, policy, regret, reward
from .estimates import evidence
from .looks import GUIDE, styles
from .studies import curves, regimes, scaling
from .traces import trace

__all__ = [
    "GUIDE",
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
