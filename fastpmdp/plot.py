"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

from .reporting.canvas import escape, frame, panels, save, subplots
from .reporting.evidence import evidence
from .reporting.looks import GUIDE, styles
from .reporting.plots import band, policy, regret, reward
from .reporting.study_plots import curves, regimes, scaling
from .reporting.traces import trace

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
