"""Observed transitions, and the ranking of next states that the inner maxima share."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper

_SHORT = 12


class Rows(NamedTuple):
    """For each pair, weights on next states: p̂(s') = weight / total. A pair with total 0 is unvisited.

    A pair's entries are first[pair] … first[pair] + length[pair] - 1, in no particular order.
    """

    first: Array  # int64[pairs + 1]
    length: Array  # int64[pairs]
    state: Array  # int32[entries]
    weight: Array  # [entries]
    total: Array  # [pairs]


class Ranking(NamedTuple):
    """The next states by rising value. Kept from sweep to sweep, since it then hardly changes."""

    order: Array  # int64[N, S]
    work: Array  # int64[3, S]: each state's place in the order, one row's sorted entries, and room to merge


def new_ranking(period: int, states: int) -> Ranking:
    order = np.empty((period, states), np.int64)
    order[:] = np.arange(states)
    return Ranking(order, np.zeros((3, states), np.int64))


@helper
def rank_states(ranking: Ranking, phase: int, u: Array) -> None:
    """Sort order[phase] by rising u [S]: insertion in short runs, then merging, both quick on sorted input."""
    order, place, spare = ranking.order[phase], ranking.work[0], ranking.work[2]
    size = u.size
    for i in range(1, size):
        item, j = order[i], i
        while j % 32 and u[order[j - 1]] > u[item]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = item
    width = 32
    while width < size:
        for middle in range(width, size, 2 * width):
            if u[order[middle - 1]] > u[order[middle]]:
                start, end = middle - width, min(middle + width, size)
                for i in range(start, middle):
                    spare[i] = order[i]
                i, j = start, middle
                while i < middle:
                    right = j < end and u[order[j]] < u[spare[i]]
                    order[i + j - middle] = order[j] if right else spare[i]
                    i, j = i + 1 - right, j + right
        width *= 2
    for i in range(size):
        place[order[i]] = i


@helper
def rank_entries(work: Array, state: Array, first: int, length: int) -> None:
    """After `rank_states`, put one row's entries in work[1, :length], by rising value of their state."""
    place, entries, slots = work[0], work[1], work[2]
    if length <= _SHORT or length * length <= 8 * place.size:
        for i in range(length):
            j, key = i, place[state[first + i]]
            while j > 0 and place[state[entries[j - 1]]] > key:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = first + i
    else:
        for i in range(place.size):
            slots[i] = -1
        for k in range(first, first + length):
            slots[place[state[k]]] = k
        j = 0
        for i in range(place.size):
            if slots[i] >= 0:
                entries[j] = slots[i]
                j += 1
