"""A log's steps as plain arrays, which of them say something of the long run, and sums over groups of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array


@dataclass(frozen=True)
class Steps:
    """Arrays [T], run by run. A step is in phase `clock` mod N, and an unknown `next_state` is -1."""

    clock: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array

    def __len__(self) -> int:
        return self.clock.size

    def __getitem__(self, rows: Array | slice) -> "Steps":
        return Steps(*(column[rows] for column in vars(self).values()))


class Moves:
    """The graph of logged moves between *places*, the (phase, state) that the log has been in or has led to.

    `source` and `target` [T] number each step's places, and `known` [T] says whether its target is.
    """

    def __init__(self, phase: Array, state: Array, next_state: Array, period: int, states: int) -> None:
        self.known = next_state >= 0
        here = phase * states + state
        there = (phase + 1) % period * states + np.maximum(next_state, 0)
        places = numbered(np.concatenate((here, there)))
        self.source, self.target = places.reshape(2, -1)

        size = int(places.max()) + 1
        edges = (self.target[self.known], self.source[self.known])
        self._backwards = sparse.csr_array((np.ones(self.known.sum()), edges), shape=(size, size))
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


def numbered(keys: Array) -> Array:
    """The same groups, numbered from 0 in the order of their keys."""
    return pd.factorize(keys, sort=True)[0]


def group_means(group: Array, values: Array) -> Array:
    """The mean of each group, and 0 for an empty one. A constant comes back exactly."""
    counts = np.bincount(group)
    anchor = np.zeros(counts.size)
    anchor[group] = values
    return anchor + np.bincount(group, values - anchor[group]) / np.maximum(counts, 1)


def correlation_factor(values: Array, width: int) -> float:
    """The variance of sums of `width` consecutive values, as a multiple of what it would be were they independent.

    The values [T] have mean 0, and are not all 0. This is Bartlett's estimate.
    """
    totals = np.cumsum(np.pad(values, width))
    sums = totals[width:] - totals[:-width]
    return float(sums @ sums / (width * (values @ values)))
