"""Compiled learners that plan once per episode. `learn` is the paper's Algorithm 1."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..engines.episode import ENDED, PAUSED, Run, play
from ..engines.statistics import Statistics
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.kernels import QUOTA, Record, kernel, method
from ..jit.structs import pin
from ..planning import iteration
from .learner import MAX_CANDIDATES, Learner, check_period
from .protocols import Task
from .rules import RULES, apply_rule, new_rule

__all__ = ["Episodic", "Learner", "Optimistic", "Planning", "Task"]

_LATE = -1  # a status of `learn`: the agent's deadline has passed already
_prepare = method("prepare")


class PlanningAgent(Protocol):
    """A NamedTuple that turns statistics into confidence sets.

    It may have a field `unseen`, bool[M·S], for nodes whose entry ends an episode, and a field `void`, likewise,
    for nodes to leave out of the plan.
    """

    @property
    def sets(self) -> iteration.ConfidenceSet: ...

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """Update the sets for an episode that starts at step t. Return the planner's precision, the last step that
        the episode may play, and the number of pairs whose transition data counts."""


class _Learning(NamedTuple):
    run: Run
    agent: PlanningAgent
    planner: iteration.Planner
    rule: Record
    unseen: Array
    diagnosis: Record
    pairs: int  # that are allowed
    sweep_cost: float


@kernel
def learn(learning: _Learning) -> int:
    """The paper's Algorithm 1: update the confidence sets, plan, and play until a count doubles.

    It can be left and re-entered between any two sweeps or stretches of steps.
    """
    run, agent, planner, diagnosis = learning.run, learning.agent, learning.planner, learning.diagnosis
    clock, state = run.chain.clock, planner.state
    while clock.work < QUOTA:
        if not clock.playing:
            if not state.pending:
                epsilon, clock.episode_end, informed = _prepare(agent, run.stats, clock.t + 1)
                if clock.episode_end <= clock.t:
                    return _LATE
                diagnosis.informed = max(diagnosis.informed, informed / learning.pairs)
                iteration.restart(planner, epsilon, iteration.rounding_floor(planner.shift.size))
                state.pending = 1
            while state.status == iteration.RUNNING and clock.work < QUOTA:
                iteration.sweep(planner, agent.sets)
                clock.work += learning.sweep_cost
            if state.status < iteration.CONVERGED:
                break
            state.pending = 0
            diagnosis.capped += state.status == iteration.CAPPED
            apply_rule(learning.rule, run.stats.visits, run.policy, run.chain.left, clock)
            for x in range(learning.unseen.size):
                run.chain.left[x] *= not learning.unseen[x]
        status = play(run)
        if status != ENDED or clock.pausing:
            return status
    return PAUSED


class _PlanningActor:
    def __init__(self, learner: "Planning") -> None:
        self.learner = learner

    def attach(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        learner, stats, nowhere = self.learner, engine.stats, np.empty(0, bool)
        agent = learner.build(stats, task)
        void = getattr(agent, "void", task.closed.flatten() if task.closed.any() else nowhere)
        cap = learner.max_sweeps or iteration.default_cap(task.period)
        self.planner = iteration.new_planner(
            task.allowed, void, stats.visits, engine.policy, learner.aperiodicity(), cap
        )
        self.clock, rule = engine.clock, new_rule(getattr(learner, "rule", "doubling"), engine.t)
        cost = 30 * stats.visits.size + learner.entry_cost * stats.counts.size + learner.memory(task.shape)
        rest = (getattr(agent, "unseen", nowhere), diagnosis, int(np.count_nonzero(task.allowed)), float(cost))
        self.pinned_planner = pin(self.planner)
        self.learning = pin(_Learning(engine.kernel_run, agent, self.pinned_planner, rule, *rest))
        diagnosis["informed"] = np.fmax(0.0, diagnosis["informed"]) if task.n_states > 1 else math.nan

    def advance(self) -> int:
        if (status := learn(self.learning)) == _LATE:
            t, end = self.clock["t"] + 1, self.clock["episode_end"]
            raise InputError(
                f"{self.learner.spec}: prepare set the deadline {end} for an episode that starts at step {t}"
            )
        if self.planner.state["status"] == iteration.JUMP:
            iteration.jump(self.pinned_planner)
        return status

    def promise(self) -> float:
        return float(self.planner.state["gain"])


@dataclass(frozen=True, kw_only=True)
class Planning(Learner):
    """A compiled learner that plans once per episode. `build` returns its `PlanningAgent`."""

    entry_cost: ClassVar[float] = 20.0  # rough nanoseconds per observed transition and sweep
    tabled: ClassVar[bool] = False  # its `build` reads `Statistics.table` when there is one

    max_sweeps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("max_sweeps", checks.whole, optional=True)

    def build(self, stats: Statistics, task: Task) -> PlanningAgent:
        raise NotImplementedError

    def aperiodicity(self) -> float:
        """τ if it plans with Algorithm 2, or 0 for the cyclic planner."""
        return 0.0

    def wants_table(self) -> bool:
        # A subclass with a `build` of its own may read the rows, which a table leaves empty.
        return next(vars(cls) for cls in type(self).__mro__ if "build" in vars(cls)).get("tabled", False)

    def actor(self, stream: Array) -> _PlanningActor:
        return _PlanningActor(self)


@dataclass(frozen=True, kw_only=True)
class Episodic(Planning):
    """A learner that plans from counts alone.

    period: by default the model's, or 1 if it is blind; "unknown" finds one up to `max_period`.
    rule: when an episode ends, one of `rules.RULES`.
    """

    period: int | str | None = None
    max_period: int = 32
    rule: str = "doubling"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("period", check_period, optional=True)
        self._set("max_period", checks.whole, 1, MAX_CANDIDATES)
        self._set("rule", checks.choice, RULES)

    def uses_counts(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Optimistic(Planning):
    """A learner with confidence sets that fail with probability `delta`. `scale` multiplies their radii."""

    delta: float = 0.05
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("delta", checks.real, 0, 1, "()")
        self._set("delta", checks.real, 1e-100)
        self._set("scale", checks.real, 1e-12, 1e12)
