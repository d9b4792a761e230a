"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

from .reporting.plots import GUIDE, band, escape, frame, panels, policy, regret, reward, save, styles

__all__ = ["GUIDE", "band", "escape", "frame", "panels", "policy", "regret", "reward", "save", "styles"]
