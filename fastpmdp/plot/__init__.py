"""Figures. Each function draws on `ax`, or on new axes, and returns them."""

import importlib
from typing import TYPE_CHECKING, Any

from .canvas import escape, frame, panels, save, subplots
from .lines import GUIDE, band, styles
from .policies import policy
from .results import regret, reward, trace
from .studies import curves, regimes, scaling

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

_OF_DATA = {"backtest": "..backtesting.figure", "evidence": "..logs.figure"}

if TYPE_CHECKING:
    from ..backtesting.figure import backtest
    from ..logs.figure import evidence
else:

    def __getattr__(name: str) -> Any:
        """The figures of logs and backtests lie beside those, and are imported on first use."""
        if name in _OF_DATA:
            return getattr(importlib.import_module(_OF_DATA[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_OF_DATA})
