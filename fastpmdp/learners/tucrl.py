"""TUCRL (Fruit, Pirotta and Lazaric 2018): UCRL2B that stops hoping for (phase, state) which it never reaches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..engines.statistics import Statistics
from ..planning.bellman import extent
from ..planning.box import Boxes
from .loop import Prepared
from .protocols import Task
from .ucrl2b import PUCRLB, UCRL2BAgent


class TruncatedBoxes(NamedTuple):
    """Boxes in which a trusted pair gives no mass to nodes that were never visited."""

    boxes: Boxes
    trusted: Array  # bool[M·S·A]
    unseen: Array  # bool[M·S]
    truncated: Array  # [S] the next phase's values, with the unseen nodes' at the least of all
    spare: Array  # [S·A]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        unseen = self.unseen[(phase + 1) * u.size % self.unseen.size :]
        least, _ = extent(u)
        differs = False
        for s in range(u.size):
            self.truncated[s] = least if unseen[s] else u[s]
            differs |= self.truncated[s] != u[s]
        self.boxes.backup(phase, u, q, sweep)
        if differs:  # the upper ends of the observed successors hold all the mass, so the worst states get none
            self.boxes.backup(phase, self.truncated, self.spare, sweep)
            for j in range(q.size):
                if self.trusted[phase * q.size + j]:
                    q[j] = self.spare[j]

    def holds(self, pairs: Array, p: sparse.csr_array) -> Array:
        """Whether each of these pairs' sets holds its row of p."""
        states, entries = self.truncated.size, p.tocoo()
        following = (pairs[entries.row] // self.spare.size + 1) * states % self.unseen.size + entries.col
        leaves = np.bincount(entries.row, self.unseen[following], pairs.size) > 0
        return self.boxes.holds(pairs, p) & ~(leaves & self.trusted[pairs])

    @property
    def reward(self) -> Array:
        return self.boxes.reward


class TUCRLAgent(NamedTuple):
    sets: TruncatedBoxes
    intervals: UCRL2BAgent
    allowed: Array  # bool[M·S·A]
    closed: Array  # bool[M·S]
    unseen: Array  # bool[M·S] never visited: entering one ends the episode
    void: Array  # bool[M·S] left out of the plan

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """A pair is trusted once n - 1 > √(t/(XA)). If all at visited nodes are, the plan is on those nodes alone."""
        actions = stats.shape[2]
        enough = 1 + math.sqrt(t / stats.visits.size)
        all_trusted = True
        for node in range(self.unseen.size):
            visited = node == stats.now.place
            doubted = False
            for pair in range(node * actions, (node + 1) * actions):
                self.sets.trusted[pair] = stats.visits[pair] > enough
                if stats.visits[pair] > 0:
                    visited = True
                if self.allowed[pair] and not self.sets.trusted[pair]:
                    doubted = True
            self.unseen[node] = not visited
            if visited and doubted:
                all_trusted = False
        for node in range(self.unseen.size):
            self.void[node] = self.closed[node] or (all_trusted and self.unseen[node])
        return self.intervals.prepare(stats, t)


@dataclass(frozen=True, kw_only=True)
class PTUCRL(PUCRLB):
    """PUCRLB for models with unreachable states. An episode also ends on entering a new (phase, state)."""

    name = "ptucrl"

    def build(self, stats: Statistics, task: Task) -> TUCRLAgent:  # type: ignore[override]
        intervals = super().build(stats, task)
        unseen, void = np.zeros((2, task.closed.size), bool)
        sets = TruncatedBoxes(
            boxes=intervals.sets,
            trusted=np.zeros(task.allowed.size, bool),
            unseen=unseen,
            truncated=np.zeros(task.n_states),
            spare=np.zeros(task.n_states * task.n_actions),
        )
        return TUCRLAgent(sets, intervals, task.allowed.ravel(), task.closed.ravel(), unseen, void)


class TUCRL(PTUCRL):
    """PTUCRL blind to the period."""

    name = "tucrl"
    blind = True
