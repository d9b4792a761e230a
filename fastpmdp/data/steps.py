"""A log's steps as plain arrays, and which of them say something of the long run."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array
from . import groups
from .reading import Log
from .timeline import Timeline


@dataclass(frozen=True)
class Steps:
    """Arrays [T], run by run. A step is in phase `clock` mod N, and an unknown `next_state` is -1."""

    clock: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array

    @classmethod
    def of(cls, log: Log) -> "Steps":
        return cls(running_clock(log.time), log.state, log.action, log.next_state, log.reward)

    def __len__(self) -> int:
        return self.clock.size

    def __getitem__(self, rows: Array | slice) -> "Steps":
        return Steps(*(column[rows] for column in vars(self).values()))


def running_clock(time: Timeline) -> Array:
    """Step numbers [T]. Where a column gives only the phase, they count on from one period to the next."""
    if not time.phases:
        return time.clock
    wraps = np.r_[0, np.cumsum(np.diff(time.clock) <= 0)]
    return time.clock + len(time.phases) * wraps


class Moves:
    """The graph of logged moves between *places*, the (phase, state) that the log has been in or has led to.

    `source` and `target` [T] number each step's places, and `known` [T] says whether its target is.
    """

    def __init__(self, phase: Array, state: Array, next_state: Array, period: int, states: int) -> None:
        self.known = next_state >= 0
        here = phase * states + state
        there = (phase + 1) % period * states + np.maximum(next_state, 0)
        places, number = groups.compact(np.concatenate((here, there)), period * states)
        self.size = places.size
        self.source, self.target = number.reshape(2, -1)

        moves = groups.compact((self.source * self.size + self.target)[self.known], self.size**2)[0]
        self._backwards = sparse.csr_array(
            (np.ones(moves.size), (moves % self.size, moves // self.size)), shape=(self.size, self.size)
        )
        self._class = csgraph.connected_components(self._backwards, connection="strong")[1]

    def recurring(self) -> Array:
        """bool[T]: the steps after which the log shows a way back to where they began."""
        return self.known & (self._class[self.source] == self._class[self.target])

    def main(self) -> Array:
        """bool[T]: the recurring steps of the class of places that has the most."""
        recurring = self.recurring()
        own = self._class[self.source]
        return recurring & (own == np.bincount(own[recurring], minlength=1).argmax())

    def leading_to(self, chosen: Array) -> Array:
        """bool[T]: the steps after which the log shows a way to one of the `chosen` bool[T]."""
        if not chosen.any():
            return chosen
        goals = np.flatnonzero(np.bincount(self.source[chosen]))
        distance = csgraph.dijkstra(self._backwards, indices=goals, min_only=True, unweighted=True)
        return self.known & np.isfinite(distance)[self.target]
