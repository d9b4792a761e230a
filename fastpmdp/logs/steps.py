"""A log's steps as plain arrays, which of them say something of the long run, and sums over groups of them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array

_SPARSE = 4  # possible keys a row, above which sorting is the quicker
_NARROW = 2**30  # below it, the difference of two numbers fits in 32 bits too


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
        places, number = compact(np.concatenate((here, there)), period * states)
        self.size = places.size
        self.source, self.target = number.reshape(2, -1)

        moves = compact((self.source * self.size + self.target)[self.known], self.size**2)[0]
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


def narrow(values: Array) -> Array:
    """Whole numbers in 32 bits if they fit, which halves the memory that each pass goes through."""
    return values.astype(np.int32) if max(values.max(), -values.min()) < _NARROW else values


def remainder(values: Array, divisor: int) -> Array:
    """`values % divisor`, three times as fast: NumPy has vector code for division by a constant, but not for this."""
    whole = values // divisor
    whole *= divisor
    return np.subtract(values, whole, out=whole)


def compact(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, in order, and each key's index among them."""
    if bound > _SPARSE * keys.size:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    if distinct.size == bound:
        return distinct, keys
    index = np.empty(bound, np.int64)
    index[distinct] = np.arange(distinct.size)
    return distinct, index[keys]


def numbered(keys: Array) -> Array:
    """The same groups, numbered from 0 without a gap."""
    return compact(keys, int(keys.max()) + 1)[1]


def tally(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, and how often each occurs."""
    if bound > keys.size:  # without the inverse, sorting is quick
        seen, counts = np.unique(keys.astype(np.min_scalar_type(bound)), return_counts=True)
        return seen.astype(np.int64), counts
    counts = np.bincount(keys)
    seen = np.flatnonzero(counts > 0)  # of a mask, that is several times as fast
    return seen, counts[seen]


def group_means(group: Array, values: Array) -> Array:
    """The mean of each group, and 0 for an empty one. A constant comes back exactly."""
    counts = np.bincount(group)
    anchor = np.zeros(counts.size)
    anchor[group] = values
    return anchor + np.bincount(group, values - anchor[group]) / np.maximum(counts, 1)


def in_order(group: Array, rows: Array) -> Array:
    """The `rows`, sorted by their groups and within each as they were."""
    smallest = np.min_scalar_type(int(group.max()))  # NumPy sorts short integers by counting
    return rows[np.argsort(group.astype(smallest)[rows], kind="stable")]


def group_ranks(group: Array, values: Array, by_value: Array) -> Array:
    """Each value's rank in its group, as a share in (0, 1) with mean ½. Equal values share the middle of theirs."""
    order = in_order(group, by_value)
    sizes = np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    first = first_of_equals(values[order], starts)
    ties = np.diff(first, append=order.size)

    different = np.diff(np.searchsorted(first, starts), append=first.size)
    middle = (first + ties / 2 - np.repeat(starts, different)) / np.repeat(sizes, different)
    shares = np.empty(order.size)
    shares[order] = np.repeat(middle, ties)
    return shares


def first_of_equals(values: Array, starts: Array) -> Array:
    """Where each run of equal values begins, in values that are sorted within groups which begin at `starts`."""
    is_new = np.r_[True, values[1:] != values[:-1]]
    is_new[starts] = True
    return np.flatnonzero(is_new)


def correlation_factor(values: Array, width: int) -> float:
    """The variance of sums of `width` consecutive values, as a multiple of what it would be were they independent.

    The values [T] have mean 0, and are not all 0. This is Bartlett's estimate.
    """
    totals = np.cumsum(np.pad(values, width))
    sums = totals[width:] - totals[:-width]
    return float(sums @ sums / (width * (values @ values)))
