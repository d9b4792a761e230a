"""A series as a periodic curve, and a Markov chain of bands round it. See docs/reference/backtests.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array

SLOW = 8  # how many times longer the shape of a period is remembered than the level of a slot
POOLED_MOVES = 3  # pseudo-counts that a slot's moves borrow from all slots
_OLDEST = 500  # half-lives; the weight of anything older would underflow
_LEAST_SCALE = 1e-9  # as a share of the largest value: smaller deviations are rounding


class Cycle(NamedTuple):
    """Step i is in phase i mod `period` (N) and in slot i mod `slots` (D, the steps in a day), which divides N."""

    period: int
    slots: int


@dataclass(frozen=True)
class Bands:
    """What a series is expected to do, in N phases and K bands.

    Attributes
    ----------
    limits : float[N, K - 1]
        Band k holds the values above `limits[n, k - 1]`, up to `limits[n, k]`.
    values : float[N, K]
        The value that a band stands for.
    moves : float[N, K, K]
        The chance that band k in phase n is followed by band k'.
    """

    limits: Array
    values: Array
    moves: Array

    def of(self, clock: Array, values: Array) -> Array:
        """The band [T] of each of the values [T] at the steps `clock` [T]."""
        return (values[:, None] > self.limits[clock % len(self.limits)]).sum(axis=1)


def fit(clock: Array, values: Array, cycle: Cycle, count: int, memory: float) -> Bands:
    """At most `count` bands for the values [T] at the rising steps `clock` [T], which must cover every phase.

    A row's weight halves every `memory` periods, which may be infinite.
    """
    phase = clock % cycle.period
    slot = clock % cycle.slots
    slot_of_phase = np.arange(cycle.period) % cycle.slots
    age = (clock[-1] - clock) / (cycle.period * memory)
    weight = _halved(age)

    slow = _means(phase, values, _halved(age / SLOW))
    curve = slow + _means(slot, values - slow[phase], weight)[slot_of_phase]

    deviation = values - curve[phase]
    least = _LEAST_SCALE * np.abs(values).max() or 1.0
    scale = np.maximum(_means(slot, np.abs(deviation), weight), least)[slot_of_phase]
    score = deviation / scale[phase]

    cuts = _cuts(score, weight, count)
    band = np.searchsorted(cuts, score)
    typical = curve[:, None] + scale[:, None] * _means(band, score, weight)
    return Bands(
        limits=curve[:, None] + scale[:, None] * cuts,
        values=np.clip(typical, values.min(), values.max()),
        moves=_moves(clock, band, weight, cycle.slots)[slot_of_phase],
    )


def _halved(age: Array) -> Array:
    return np.exp2(-np.minimum(age, _OLDEST))


def _means(group: Array, values: Array, weight: Array) -> Array:
    return np.bincount(group, weight * values) / np.bincount(group, weight)


def _cuts(score: Array, weight: Array, count: int) -> Array:
    """The weighted quantiles that cut the scores into `count` bands, or into fewer where ties would leave one empty."""
    if count == 1:
        return np.empty(0)
    cuts = np.unique(_quantiles(score, weight, np.arange(1, count) / count))
    return cuts[cuts < score.max()]


def _quantiles(score: Array, weight: Array, shares: Array) -> Array:
    """For each share, the least score at or below which lies that share of the weight."""
    order = np.argsort(score)
    below = np.cumsum(weight[order])
    return score[order[np.searchsorted(below, shares * below[-1])]]


def _moves(clock: Array, band: Array, weight: Array, slots: int) -> Array:
    """float[D, K, K]: the shares of the moves between bands from each slot, over consecutive steps."""
    count = int(band.max()) + 1
    first = np.flatnonzero(np.diff(clock) == 1)
    move = np.ravel_multi_index((clock[first] % slots, band[first], band[first + 1]), (slots, count, count))
    counts = np.bincount(move, weight[first + 1], slots * count * count).reshape(slots, count, count)

    pooled = counts.sum(axis=0, dtype=float)
    never_left = pooled.sum(axis=1) == 0
    pooled[never_left] = np.bincount(band, weight)
    smoothed = counts + POOLED_MOVES * pooled / pooled.sum(axis=1, keepdims=True)
    return smoothed / smoothed.sum(axis=2, keepdims=True)
