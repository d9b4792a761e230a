"""A fast, exact simulator for online reinforcement learning in periodic MDPs."""

import importlib
from typing import Any

from . import learners, models
from .checks import InputError
from .mdp import PeriodicMDP, load_model
from .planning.exact import Solution, solve
from .planning.hitting import diameter
from .planning.optimistic import Plan, extended_value_iteration
from .planning.theory import regret_bound, variation_budgets
from .result import Result, load
from .simulation import simulate
from .studies.fit import Fit, fit_exponent
from .studies.results import StudyResults, load_study
from .studies.sweeping import SweepError, sweep
from .version import __version__

__all__ = [
    "Fit",
    "InputError",
    "PeriodicMDP",
    "Plan",
    "Result",
    "Solution",
    "StudyResults",
    "SweepError",
    "__version__",
    "diameter",
    "extended_value_iteration",
    "fit_exponent",
    "learners",
    "load",
    "load_model",
    "load_study",
    "models",
    "plot",
    "regret_bound",
    "report",
    "simulate",
    "solve",
    "sweep",
    "variation_budgets",
]


def __getattr__(name: str) -> Any:
    """Import what needs Matplotlib or Gymnasium on first use: worker processes need neither."""
    if name in ("plot", "gym"):
        return importlib.import_module(f".{name}", __name__)
    if name == "report":
        return importlib.import_module(".studies.reporting", __name__).report
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
