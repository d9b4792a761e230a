"""Observed transitions, and the ranking of next states that the inner maxima share."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..jit.kernels import PER_LINE, helper, inline, prefetch

_RUN = 32  # states that are sorted by insertion before any merging
_SHORT = 12  # a row of up to so many entries is always sorted by insertion
_COMPARISONS = 8  # and a longer one if its length squared is at most so many times S
_ABSENT = -1
_CACHED, _SHORT_PHASE = 2**13, 256  # words: of an array that stays in the cache, and of a phase that is fetched ahead
_AHEAD = 4  # phases


class Rows(NamedTuple):
    """For each pair, counts of next states: p̂(s') = weight / total. A pair with total 0 is unvisited.

    A pair's entries are first[pair] … first[pair] + length[pair] - 1, in no particular order.
    """

    first: Array  # int64[pairs + 1]
    length: Array  # int64[pairs]
    state: Array  # int32[entries]
    weight: Array  # [entries]
    total: Array  # [pairs]


class Counts(Protocol):
    """Transition counts: in `rows`, or in a `table` [M, S, S·A], and then the rows have only their totals."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def rows(self) -> Rows: ...

    @property
    def table(self) -> Array: ...


def by_entry(rows: Rows, values: Array, states: int) -> sparse.csr_array:
    """(pairs, S): values [entries] at the entries that the rows have."""
    pair = np.repeat(np.arange(rows.length.size), rows.length)
    entry = np.arange(pair.size) + (rows.first[:-1] - (np.cumsum(rows.length) - rows.length))[pair]
    return sparse.csr_array((values[entry], (pair, rows.state[entry])), (rows.length.size, states))


def count_matrix(rows: Rows, table: Array, states: int) -> sparse.csr_array:
    """(pairs, S): the counts, wherever they are kept."""
    if table.size:
        return sparse.csr_array(table.transpose(0, 2, 1).reshape(-1, states))
    return by_entry(rows, rows.weight, states)


def estimates(counts: sparse.csr_array) -> sparse.csr_array:
    """(pairs, S): p̂, with a row of zeros for an unvisited pair."""
    return sparse.csr_array(counts / np.maximum(counts.sum(axis=1), 1)[:, None])


@inline
def fetch_earlier(array: Array, phase: int, size: int) -> None:
    """Ask for what a sweep will soon read of an array with `size` words for each phase.

    The processor cannot foresee that: a sweep goes backwards through the phases, and forwards within each.
    """
    if array.size > _CACHED and size <= _SHORT_PHASE and phase >= _AHEAD:
        for k in range((phase - _AHEAD) * size, (phase - _AHEAD + 1) * size, PER_LINE):
            prefetch(array, k)


class Ranking(NamedTuple):
    """The next states by rising value. Kept from sweep to sweep, since it then hardly changes."""

    order: Array  # int64[N, S]
    place: Array  # int64[S] each state's place in the order that was sorted last
    entries: Array  # uint32[entries] each row's entries in that order, where the row lies
    spare: Array  # int64[S]


def new_ranking(rows: Rows, period: int, states: int) -> Ranking:
    order = np.empty((period, states), np.int64)
    order[:] = np.arange(states)
    entries = np.arange(rows.state.size, dtype=np.uint32)
    return Ranking(order, np.empty(states, np.int64), entries, np.empty(states, np.int64))


@inline
def _merge(order: Array, spare: Array, u: Array, start: int, middle: int, end: int) -> None:
    for i in range(start, middle):
        spare[i] = order[i]
    i, j = start, middle
    while i < middle:
        right = j < end and u[order[j]] < u[spare[i]]
        order[i + j - middle] = order[j] if right else spare[i]
        i += not right
        j += right


@helper
def rank_states(ranking: Ranking, phase: int, u: Array) -> None:
    """Sort order[phase] by rising u [S]: insertion in short runs, then merging, both quick on sorted input."""
    order, size = ranking.order[phase], u.size
    for i in range(1, size):
        item, j = order[i], i
        while j % _RUN and u[order[j - 1]] > u[item]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = item
    width = _RUN
    while width < size:
        for middle in range(width, size, 2 * width):
            if u[order[middle - 1]] > u[order[middle]]:
                _merge(order, ranking.spare, u, middle - width, middle, min(middle + width, size))
        width *= 2
    for i in range(size):
        ranking.place[order[i]] = i


@inline
def rank_entries(ranking: Ranking, rows: Rows, pair: int) -> None:
    """After `rank_states`, sort a pair's part of `ranking.entries` by rising value of their next state."""
    first, length = rows.first[pair], rows.length[pair]
    place, entries = ranking.place, ranking.entries[first:]
    if length <= _SHORT or length * length <= _COMPARISONS * place.size:
        for i in range(1, length):
            j, entry = i, entries[i]
            while j > 0 and place[rows.state[entries[j - 1]]] > place[rows.state[entry]]:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = entry
    else:
        by_place = ranking.spare
        for i in range(place.size):
            by_place[i] = _ABSENT
        for k in range(first, first + length):
            by_place[place[rows.state[k]]] = k
        j = 0
        for i in range(place.size):
            if by_place[i] != _ABSENT:
                entries[j] = by_place[i]
                j += 1
