"""A fast, exact simulator for online reinforcement learning in periodic MDPs."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import learners, models, planning
from .exact.evaluation import Evaluation, evaluate
from .exact.hitting import diameter
from .exact.optimum import Solution, solve
from .exact.theory import regret_bound, variation_budgets
from .inputs.checks import InputError
from .learners import forgetting
from .learners.protocols import Agent, Episode, EpisodicLearner, Stats, Task, compiled
from .mdp.model import PeriodicMDP
from .mdp.policies import Policy
from .models.changing import Changing, load_model
from .planning.optimistic import Plan, extended_value_iteration
from .simulation.contract import check_learner
from .simulation.result import Result, load
from .simulation.simulate import simulate
from .simulation.tailoring import tailored
from .simulation.tracing import Trace, trace
from .version import __version__

__all__ = [
    "Agent",
    "Backtest",
    "Changing",
    "Comparison",
    "Device",
    "DryRun",
    "Episode",
    "Estimate",
    "Evaluation",
    "Exponents",
    "EpisodicLearner",
    "Stats",
    "Task",
    "Trace",
    "backtest",
    "check_learner",
    "compare",
    "compiled",
    "dry_run",
    "estimate_model",
    "evaluate",
    "exponents",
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
    "forgetting",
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
    "tailored",
    "variation_budgets",
]

if "gymnasium" in sys.modules:  # so that gymnasium.make knows our environment
    importlib.import_module(".gym", __name__)

# The experiments and the path from data stand on top of the simulator, and are imported when they are first used.
_LATE_MODULES = ("gym", "plot")
_LATE_NAMES = {
    "Comparison": ".analysis.comparison",
    "compare": ".analysis.comparison",
    "Fit": ".analysis.intervals",
    "fit_exponent": ".analysis.intervals",
    "Exponents": ".analysis.scaling",
    "exponents": ".analysis.scaling",
    "Device": ".backtesting.devices",
    "Backtest": ".backtesting.result",
    "backtest": ".backtesting.run",
    "Estimate": ".logs.estimation",
    "estimate_model": ".logs.estimation",
    "Judgement": ".logs.off_policy",
    "judge": ".logs.off_policy",
    "LogFile": ".logs.reading",
    "DryRun": ".studies.forecast",
    "dry_run": ".studies.forecast",
    "report": ".studies.reporting",
    "StudyResults": ".studies.results",
    "load_study": ".studies.results",
    "SweepError": ".studies.sweeping",
    "sweep": ".studies.sweeping",
}

if TYPE_CHECKING:  # a type checker sees the real names, and no catch-all that would hide a slip
    from . import gym as gym
    from . import plot
    from .analysis.comparison import Comparison, compare
    from .analysis.intervals import Fit, fit_exponent
    from .analysis.scaling import Exponents, exponents
    from .backtesting.devices import Device
    from .backtesting.result import Backtest
    from .backtesting.run import backtest
    from .logs.estimation import Estimate, estimate_model
    from .logs.off_policy import Judgement, judge
    from .logs.reading import LogFile
    from .studies.forecast import DryRun, dry_run
    from .studies.reporting import report
    from .studies.results import StudyResults, load_study
    from .studies.sweeping import SweepError, sweep
else:

    def __getattr__(name: str) -> Any:
        if name in _LATE_MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _LATE_NAMES:
            return getattr(importlib.import_module(_LATE_NAMES[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
