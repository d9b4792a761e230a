"""Users' own learners: plain Python objects with a method `plan(stats, rng)`, on the compiled engines."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core import checks, memory
from ..core.checks import InputError
from ..core.jit import Array, Record, frozen
from ..engines.episode import Run, play_from_python
from ..engines.statistics import Statistics
from .base import MAX_PERIOD, Learner, Task


class Stats:
    """What was seen before step `t`, by the learner's own phases, with rewards in [0, 1].

    The arrays are read-only copies, each built when it is first read, which must be during `plan`.
    """

    def __init__(self, source: Statistics, shape: tuple[int, int, int], t: int) -> None:
        self._source: Statistics | None = source
        self.shape = shape
        self.t = t

    def _live(self) -> Statistics:
        if self._source is None:
            raise InputError(f"the statistics of step {self.t} were first read after plan had returned")
        return self._source

    @cached_property
    def visits(self) -> Array:
        """[M, S, A]"""
        return frozen(self._live().visits.reshape(self.shape).copy())

    @cached_property
    def reward_sums(self) -> Array:
        """[M, S, A]"""
        return frozen(self._live().reward_sums.reshape(self.shape).copy())

    @cached_property
    def transition_counts(self) -> Array:
        """[M, S, A, S]"""
        rows, pairs, states = self._live().rows, math.prod(self.shape), self.shape[1]
        memory.require(8 * pairs * states, "stats.transition_counts")
        counts, seen = np.zeros((pairs, states), np.int64), np.flatnonzero(rows.weight)
        counts[np.searchsorted(rows.first, seen, side="right") - 1, rows.state[seen]] = rows.weight[seen]
        return frozen(counts.reshape(*self.shape, states))


@dataclass(frozen=True, kw_only=True)
class Custom(Learner):
    """A user's object, of which each run gets a deep copy."""

    template: Any
    label: str
    overrides: dict[str, Any]  # options beyond those in the label

    def __post_init__(self) -> None:
        if not callable(getattr(self.template, "plan", None)):
            raise InputError(f"a learner is a spec or an object with a method plan(stats, rng), not {self.template!r}")
        self.modelled_period(1)
        try:
            copy.deepcopy(self.template)
        except Exception as error:
            raise InputError(f"each run needs its own copy of {self.label}, but copying failed: {error}") from error

    @property
    def spec(self) -> str:
        return self.label

    def identity(self) -> Any:
        return [self.label, self.overrides]

    def code(self) -> tuple[object, ...]:
        return (self.template,)

    def options(self) -> dict[str, Any]:
        attributes = getattr(self.template, "__dict__", {})
        return {key: value for key, value in attributes.items() if isinstance(value, bool | int | float | str)}

    def modelled_period(self, true_period: int) -> int:
        period = getattr(self.template, "period", None)
        return true_period if period is None else checks.whole(f"the period of {self.label}", period, 1, MAX_PERIOD)

    def start(self, run: Run, task: Task, diagnosis: Record) -> Callable[[], int]:
        agent, rng, clock = copy.deepcopy(self.template), np.random.default_rng(task.rng), run.chain.clock

        def advance() -> int:
            if not clock["playing"]:
                stats = Stats(run.stats, task.shape, int(clock["t"]) + 1)
                with checks.users_code():
                    policy = agent.plan(stats, rng)
                run.policy[:] = self._checked(policy, stats).ravel()
                stats._source = None
            return play_from_python(run)

        return advance

    def _checked(self, policy: Any, stats: Stats) -> Array:
        where = f"the policy from {self.label}.plan at step {stats.t}"
        try:
            array = np.asarray(policy)
        except ValueError as error:
            raise InputError(f"{where} is not a rectangular array") from error
        if array.shape != stats.shape[:2]:
            found = "None" if policy is None else array.shape
            raise InputError(f"{where} must have the shape [period, states] = {stats.shape[:2]}, not {found}")
        if array.dtype.kind not in "biu":
            raise InputError(f"{where} must hold integers, not {array.dtype}")
        if array.min() < 0 or array.max() >= stats.shape[2]:
            n, s = np.argwhere((array < 0) | (array >= stats.shape[2]))[0]
            raise InputError(
                f"{where} has action {array[n, s]} at phase {n}, state {s}; the range is 0 to {stats.shape[2] - 1}"
            )
        return array
