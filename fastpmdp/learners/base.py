"""The bases of compiled learners that plan once per episode, and the putting together of their `loop`."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import Record, record
from ..jit.links import PythonLink
from ..jit.origins import is_ours
from ..jit.snapshots import Snapshot
from ..jit.structs import pin
from ..planning.bellman import NO_VOID, Bellman, Planner, default_cap, new_bellman, rounding_floor
from ..planning.cyclic import new_cyclic
from .learner import MAX_PERIOD, Learner, Needs, Planned, check_period
from .loop import PLANS, Learning, PlanningAgent, learn
from .options import option
from .own_sets import OwnSets
from .protocols import Task
from .restarts import Forgetting, check_changes, check_restart
from .rules import RULES, UntilUnseen, new_rule

_LEAST_DELTA = 1e-100


def _check_delta(name: str, value: object) -> float:
    return checks.real(name, checks.real(name, value, 0, 1, "()"), _LEAST_DELTA)


@dataclass(frozen=True, kw_only=True)
class Planning(Learner):
    """A compiled learner that plans once per episode. `build` returns its `PlanningAgent`."""

    tabled: ClassVar[bool] = False  # its `build` reads `Statistics.table` when there is one

    max_sweeps: int | None = option(
        None, "The sweeps after which the planner gives up, with a warning. None means 1e6 + 100·M².", checks.whole
    )
    restart: int | str | None = option(
        None,
        "Forget everything after each so many steps. Or 'jaksch', the published schedule for a known number of "
        "changes; or 'detect', when the data show a change, by a test that is this project's own.",
        check_restart,
        yields=True,
    )
    changes: int | None = option(None, "The number of changes, for restart=jaksch.", check_changes, yields=True)

    def build(self, stats: Statistics, task: Task) -> PlanningAgent:
        """The agent of one run, whose sets follow `stats`."""
        raise NotImplementedError

    def new_planner(self, bellman: Bellman) -> Planner:
        return new_cyclic(bellman)

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        # A subclass with a `build` of its own may read the rows, which a table leaves empty.
        return Needs(table=vars(_builder(self)).get("tabled", False))

    def actor(self, stream: Array) -> "PlanningActor":
        return PlanningActor(self)


@dataclass(frozen=True, kw_only=True)
class Episodic(Planning):
    """The base of a compiled learner that plans from counts alone. A subclass defines `build`."""

    period: int | str | None = option(
        None,
        "M, the period that it models, or 'unknown' to find it. None means the model's, or 1 for a blind learner.",
        check_period,
    )
    max_period: int | None = option(
        None, "The longest period to plan with, if it is unknown. None sets no limit.", checks.whole, 1, MAX_PERIOD
    )
    rule: str = option(
        "doubling",
        "When an episode ends. 'doubling': when a pair's count would more than double. 'geometric': then, or after "
        "⌈t/64⌉ steps. 'patient': as 'doubling', but any pair may be played 4√(t/M) times, which is quicker on long "
        "periods. 'vanishing' (Boone and Gaujal) and 'dynamic' (Ouyang et al.) make some √T episodes or more.",
        checks.choice,
        RULES,
    )
    window: int | None = option(
        None, "Plan from about so many of the latest steps, which are kept in 8 blocks.", checks.whole, yields=True
    )

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return super().needs(shape, horizon)._replace(counts_only=True)


@dataclass(frozen=True, kw_only=True)
class Optimistic(Planning):
    """The base of a compiled learner with confidence sets. A subclass defines `build`."""

    delta: float = option(0.05, "δ, the chance that the confidence sets may fail.", _check_delta)
    scale: float = option(1.0, "It multiplies the radii. Below 1 the guarantee is lost.", checks.real, 1e-12, 1e12)

    def as_it_plays(self, how: Forgetting) -> "Optimistic":
        lowered = copy.copy(self)
        vars(lowered)["delta"] = how.confidence(self.delta)
        return lowered


def _builder(learner: Planning) -> type:
    """The class whose `build` a learner uses."""
    return next(cls for cls in type(learner).__mro__ if "build" in vars(cls))


class PlanningActor:
    """One run of a compiled learner. `start` draws nothing, and puts all that the run changes in `learning`."""

    def __init__(self, learner: Planning) -> None:
        self.learner = learner

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.engine, self.task = engine, task
        self.diagnosis = diagnosis
        self.rule = new_rule(getattr(self.learner, "rule", "doubling"), engine.t + 1)
        self.plans = record(PLANS)
        self.blank: Snapshot | None = None
        self._build()

    def _build(self) -> None:
        learner, engine, task = self.learner, self.engine, self.task
        self.own = None if is_ours(_builder(learner)) else OwnSets(learner.build, engine.stats, task, engine.interrupts)
        self.agent = self.own.agent if self.own else learner.build(engine.stats, task)

        void = getattr(self.agent, "void", task.closed.flatten() if task.closed.any() else NO_VOID)
        cap = learner.max_sweeps or default_cap(task.period)
        floor = rounding_floor(task.period)
        bellman = new_bellman(
            task.allowed, void, engine.stats.visits, engine.order.policy, cap, floor, engine.interrupts
        )
        self.planner = learner.new_planner(bellman)

        rule = UntilUnseen(self.rule, self.agent.unseen) if hasattr(self.agent, "unseen") else self.rule
        agent = self.own.checked if self.own else self.agent
        self.learning = pin(Learning(engine.stats, agent, self.planner, rule, engine.order, engine.link, self.plans))

    def forget(self, everything: bool) -> None:
        """Sets and planner start afresh, since they may keep what they found from the steps that have gone."""
        if self.blank is None:
            self._build()
            self.blank = Snapshot((self.agent, self.planner), kept=(self.engine.stats, self.task.stream))
        else:
            self.blank.restore()

    def learn(self, play: Callable[[], int] | None) -> None:
        learning = self.learning
        if play is not None:
            learning = pin(learning._replace(play=PythonLink(lambda _: play())))
        (self.own.learn if self.own else learn)(learning)

    def finish(self) -> None:
        capped, informed = self.plans.item()
        share = informed / np.count_nonzero(self.task.allowed) if self.task.n_states > 1 else math.nan
        self.diagnosis["capped"] += capped
        self.diagnosis["informed"] = np.fmax(self.diagnosis["informed"], share)

    def latest(self) -> Planned:
        return Planned(float(self.planner.bellman.outcome["gain"]), sets=self.agent.sets)
