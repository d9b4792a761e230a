"""A fast, exact simulator for online reinforcement learning in periodic MDPs."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import learners, models, planning
from .analysis.comparison import Comparison, compare
from .analysis.fit import Fit, fit_exponent
from .data.backtesting import backtest
from .data.backtests import Backtest
from .data.devices import Device
from .data.estimation import Estimate, estimate_model
from .data.judging import judge
from .data.pricing import Judgement
from .data.reading import LogFile
from .exact.evaluation import Evaluation, evaluate
from .exact.hitting import diameter
from .exact.optimum import Solution, solve
from .exact.theory import regret_bound, variation_budgets
from .inputs.checks import InputError
from .io.model_files import load_model
from .learners.protocols import Agent, Episode, EpisodicLearner, Stats, Task, compiled
from .mdp.labelled import Policy
from .mdp.model import PeriodicMDP
from .planning.optimistic import Plan, extended_value_iteration
from .simulation.contract import check_learner
from .simulation.parallel import simulate
from .simulation.result import Result, load
from .simulation.tracing import Trace, trace
from .studies.results import StudyResults, load_study
from .studies.sweeping import SweepError, sweep
from .version import __version__

__all__ = [
    "Agent",
    "Backtest",
    "Comparison",
    "Device",
    "Episode",
    "Estimate",
    "Evaluation",
    "EpisodicLearner",
    "Stats",
    "Task",
    "Trace",
    "backtest",
    "check_learner",
    "compare",
    "compiled",
    "estimate_model",
    "evaluate",
    "trace",
    "Fit",
    "InputError",
    "Judgement",
    "LogFile",
    "PeriodicMDP",
    "Plan",
    "Policy",
    "Result",
    "Solution",
    "StudyResults",
    "SweepError",
    "__version__",
    "diameter",
    "extended_value_iteration",
    "fit_exponent",
    "judge",
    "learners",
    "load",
    "load_model",
    "load_study",
    "models",
    "planning",
    "plot",
    "regret_bound",
    "report",
    "simulate",
    "solve",
    "sweep",
    "variation_budgets",
]

if "gymnasium" in sys.modules:  # so that gymnasium.make knows our environment
    importlib.import_module(".gym", __name__)

if TYPE_CHECKING:  # a type checker sees the real names, and no catch-all that would hide a slip
    from . import gym as gym
    from . import plot
    from .studies.reporting import report
else:

    def __getattr__(name: str) -> Any:
        """Import what needs Matplotlib or Gymnasium on first use: worker processes need neither."""
        if name in ("plot", "gym"):
            return importlib.import_module(f".{name}", __name__)
        if name == "report":
            return importlib.import_module(".studies.reporting", __name__).report
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
