"""TUCRL (Fruit, Pirotta and Lazaric 2018): UCRL2B that stops hoping for (phase, state) which it never reaches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.statistics import Statistics
from ..jit.kernels import method
from ..planning.confidence.box import Boxes
from .protocols import Task
from .ucrl2b import PUCRLB, UCRL2BAgent

_backup, _prepare = method("backup"), method("prepare")


class TruncatedBoxes(NamedTuple):
    """Boxes in which a trusted pair gives no mass to nodes that were never visited."""

    boxes: Boxes
    trusted: Array  # bool[M·S·A]
    unseen: Array  # bool[M·S]
    truncated: Array  # [S] the next phase's values, with the unseen nodes' at the least of all
    spare: Array  # [S·A]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        unseen = self.unseen[(phase + 1) * u.size % self.unseen.size :]
        least, differs = 0.0, False
        for s in range(u.size):
            least = min(least, u[s])
        for s in range(u.size):
            self.truncated[s] = least if unseen[s] else u[s]
            differs |= self.truncated[s] != u[s]
        _backup(self.boxes, phase, u, q, sweep)
        if differs:  # the upper ends of the observed successors hold all the mass, so the worst states get none
            _backup(self.boxes, phase, self.truncated, self.spare, sweep)
            for j in range(q.size):
                q[j] = self.spare[j] if self.trusted[phase * q.size + j] else q[j]


class TUCRLAgent(NamedTuple):
    sets: TruncatedBoxes
    intervals: UCRL2BAgent
    allowed: Array  # bool[M·S·A]
    closed: Array  # bool[M·S]
    unseen: Array
    void: Array

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """A pair is trusted once n - 1 > √(t/(XA)). If all at visited nodes are, the plan is on those nodes alone."""
        actions, enough, sure = stats.visits.size // self.unseen.size, 1 + math.sqrt(t / stats.visits.size), True
        for x in range(self.unseen.size):
            visited, doubted = x == stats.here[0], False
            for pair in range(x * actions, (x + 1) * actions):
                self.sets.trusted[pair] = stats.visits[pair] > enough
                visited |= stats.visits[pair] > 0
                doubted |= self.allowed[pair] and not self.sets.trusted[pair]
            self.unseen[x] = not visited
            sure &= not (visited and doubted)
        for x in range(self.unseen.size):
            self.void[x] = self.closed[x] or (sure and self.unseen[x])
        return _prepare(self.intervals, stats, t)


@dataclass(frozen=True, kw_only=True)
class PTUCRL(PUCRLB):
    """PUCRLB for models with unreachable states. An episode also ends on entering a new (phase, state)."""

    name = "ptucrl"

    def build(self, stats: Statistics, task: Task) -> TUCRLAgent:  # type: ignore[override]
        intervals, (unseen, void) = super().build(stats, task), np.zeros((2, task.closed.size), bool)
        scratch = (np.zeros(task.n_states), np.zeros(task.n_states * task.n_actions))
        sets = TruncatedBoxes(intervals.sets, np.zeros(task.allowed.size, bool), unseen, *scratch)
        return TUCRLAgent(sets, intervals, task.allowed.ravel(), task.closed.ravel(), unseen, void)


class TUCRL(PTUCRL):
    """PTUCRL blind to the period."""

    name = "tucrl"
    blind = True
