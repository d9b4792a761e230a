"""Sharing counts between the phases of a cycle. docs/sharing.md explains the method.

Everything here treats one (state, action). Its counts c[m, k] say how often phase m saw outcome k. `borrow` gives
each phase a part b[m, k] of the other phases' counts, and `choose_limits` finds from the data how large a part.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.kernels import helper, inline, kernel
from ..jit.structs import pin

LIMITS = (*(4.0**power for power in range(13)), math.inf)  # the values of α above 0, each twice as wide as the last
# Three differences between scores, which are log-likelihoods.
AS_GOOD = 1.0  # of the limits that come this close to the best, the least is taken
PAST_THE_PEAK = 10.0  # once a limit falls this far behind the best, no larger one is tried
DAY_MARGIN = 3.0  # what a day must gain over plain neighbours, since it is the best of many divisors
POOLED_WEIGHTS = (1.0, 0.001)  # in an estimate, the mean over all phases counts as one row, or hardly at all
_ROUNDING = 1e-24  # a mean squared error that is as good as none


class Limits(NamedTuple):
    """How the phases share. They are laid out as a calendar, with one day in each row."""

    day: int  # the phases in a day, a divisor of M. With day = M there is one row, and only neighbours share.
    across: float  # α between the same time of neighbouring days: 0 shares nothing, and ∞ everything
    within: float  # α between neighbouring times of one day


class Cycle(NamedTuple):
    """The counts of one (state, action), and room to share them."""

    counts: Array  # [M, K] c
    borrowed: Array  # [M, K] b
    gathered: Array  # [M, K] c, and what was borrowed from other days
    carried: Array  # [K] what one phase hands to the next
    days: Array  # int64: the divisors of M between 1 and M


class Judge(Protocol):
    """A NamedTuple that says how good a way of sharing is."""

    @property
    def cycle(self) -> Cycle: ...

    def score(self) -> float:
        """The log-likelihood with which `cycle.borrowed` predicts `cycle.counts`."""


def new_cycle(period: int, outcomes: int) -> Cycle:
    counts, borrowed, gathered = np.zeros((3, period, outcomes))
    lengths = np.arange(2, period // 2 + 1)
    return Cycle(counts, borrowed, gathered, np.zeros(outcomes), lengths[period % lengths == 0])


@inline
def _hand_on(carried: Array, counts: Array, limit: float) -> None:
    """F ← shrink(F + c), where shrink(v) = v·α/(α + Σv) leaves a total below α."""
    total = 0.0
    for k in range(carried.size):
        carried[k] += counts[k]
        total += carried[k]
    kept = 1 / (1 + total / limit)
    for k in range(carried.size):
        carried[k] *= kept


@helper
def _walk(counts: Array, limit: float, borrowed: Array, carried: Array, start: int, first: int, stop: int) -> None:
    """Carry counts from phase `start` up to `stop`, and lend them to the phases from `first` on.

    The start may be negative, for phases at the end of the ring.
    """
    for k in range(carried.size):
        carried[k] = 0.0
    for m in range(start, first):
        _hand_on(carried, counts[m % len(counts)], limit)
    for m in range(first, stop):
        for k in range(carried.size):
            borrowed[m, k] += carried[k]
        _hand_on(carried, counts[m], limit)


@helper
def _share_ring(counts: Array, limit: float, borrowed: Array, carried: Array) -> None:
    """Add to `borrowed` [n, K] what reaches each of a ring of n phases from both sides.

    Each half of the ring is served with the ring cut open opposite it. So no count is lent twice to one phase, and
    none comes back to its own.
    """
    size = len(counts)
    for first, stop in ((0, size // 2), (size // 2, size)):
        others = size - (stop - first)
        before = others // 2
        after = others - before
        _walk(counts, limit, borrowed, carried, first - before, first, stop)
        _walk(counts[::-1], limit, borrowed[::-1], carried, size - stop - after, size - stop, size - first)


@helper
def borrow(cycle: Cycle, limits: Limits) -> None:
    """Fill `cycle.borrowed`: share down each column of the calendar, and then share the result along each row."""
    counts, borrowed, gathered = cycle.counts, cycle.borrowed, cycle.gathered
    period, outcomes = counts.shape
    day = limits.day
    for m in range(period):
        for k in range(outcomes):
            borrowed[m, k] = 0.0
    if limits.across > 0:
        for time in range(day):
            _share_ring(counts[time::day], limits.across, borrowed[time::day], cycle.carried)
    if limits.within > 0:
        for m in range(period):
            for k in range(outcomes):
                gathered[m, k] = counts[m, k] + borrowed[m, k]
        for dawn in range(0, period, day):
            _share_ring(gathered[dawn : dawn + day], limits.within, borrowed[dawn : dawn + day], cycle.carried)


@helper
def _try(judge: Judge, limits: Limits) -> float:
    borrow(judge.cycle, limits)
    return judge.score()


@inline
def _with_limit(limits: Limits, across_days: bool, limit: float) -> Limits:
    if across_days:
        return Limits(limits.day, limit, limits.within)
    return Limits(limits.day, limits.across, limit)


@helper
def _tune(judge: Judge, limits: Limits, across_days: bool) -> tuple[Limits, float]:
    """Choose one of the two limits, and keep the other. Return them with their score."""
    chosen = _with_limit(limits, across_days, 0.0)
    chosen_score = _try(judge, chosen)
    for limit in LIMITS:
        candidate = _with_limit(limits, across_days, limit)
        score = _try(judge, candidate)
        if score > chosen_score + AS_GOOD:
            chosen, chosen_score = candidate, score
        if score < chosen_score - PAST_THE_PEAK:
            break
    return chosen, chosen_score


@helper
def _likeliest_day(judge: Judge, within: float) -> int:
    """The divisor of M that scores best if all days are taken to be the same."""
    best_day, best_score = 0, -math.inf
    for day in judge.cycle.days:
        score = _try(judge, Limits(day, math.inf, within))
        if score > best_score:
            best_day, best_score = day, score
    return best_day


@helper
def choose_limits(judge: Judge) -> Limits:
    """Tune the sharing between neighbours, and then see whether a shorter day within the cycle predicts better."""
    period = len(judge.cycle.counts)
    plain, plain_score = _tune(judge, Limits(period, 0.0, 0.0), False)
    if judge.cycle.days.size == 0:
        return plain
    day = _likeliest_day(judge, plain.within)
    daily, daily_score = _tune(judge, Limits(day, 0.0, plain.within), True)
    if daily_score < plain_score + DAY_MARGIN:
        return plain
    return _tune(judge, daily, False)[0]


class _Log(NamedTuple):
    """The rows of a log, each a vector of K numbers that sum to 1. They judge by leaving out one row at a time."""

    cycle: Cycle
    visits: Array  # [M]
    scatter: Array  # [M] the squared distances of a phase's rows from their mean, summed
    pooled: Array  # [K] g, the mean of all rows
    weight: float  # w, the rows that g counts as

    def score(self) -> float:
        """The Gaussian log-likelihood of the errors, when each row is predicted from all the others.

        The estimate is μ = (c + b + w·g)/W, where W is the total. Without a row x it misses x by (x - μ)·W/(W - 1).
        """
        counts, borrowed = self.cycle.counts, self.cycle.borrowed
        rows, error = 0.0, 0.0
        for m, visits in enumerate(self.visits):
            if visits == 0:
                continue
            total = visits + self.weight
            for k in range(self.pooled.size):
                total += borrowed[m, k]
            squares = self.scatter[m]
            for k in range(self.pooled.size):
                estimate = (counts[m, k] + borrowed[m, k] + self.weight * self.pooled[k]) / total
                squares += visits * (counts[m, k] / visits - estimate) ** 2
            error += squares * (total / (total - 1)) ** 2
            rows += visits
        return -rows / 2 * math.log(error / rows + _ROUNDING)


@kernel
def _fit(log: _Log) -> float:
    """Borrow within the best limits, and return their score."""
    return _try(log, choose_limits(log))


def _estimate(counts: Array, visits: Array, scatter: Array) -> Array:
    """[M, K]: c + b + w·g, normalised, for the w and the limits that predict left-out rows best."""
    pooled = counts.sum(axis=0) / visits.sum()
    scores, estimates = [], []
    for weight in POOLED_WEIGHTS:
        cycle = new_cycle(*counts.shape)
        cycle.counts[:] = counts
        scores.append(_fit(pin(_Log(cycle, visits, scatter, pooled, weight))))
        estimates.append(counts + cycle.borrowed + weight * pooled)
    best = estimates[np.argmax(scores)]
    return best / best.sum(axis=1, keepdims=True)


def _checked_counts(name: str, given: ArrayLike, dimensions: int) -> Array:
    counts = np.array(given, float, order="C")
    if counts.ndim != dimensions:
        raise InputError(f"{name} must have {dimensions} dimensions, not the shape {counts.shape}")
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise InputError(f"{name} must be whole numbers, 0 or more")
    if not counts.any():
        raise InputError(f"{name} are 0 in every phase, so there is nothing to share")
    return counts


def shared_transitions(counts: ArrayLike) -> Array:
    """Estimate the next states of one (state, action) in every phase, with the help of the other phases.

    Parameters
    ----------
    counts : int[M, K]
        How often each phase led to each next state.

    Returns
    -------
    float[M, K]
        Probabilities, also for phases without a visit.
    """
    counts = _checked_counts("counts", counts, 2)
    visits = counts.sum(axis=1)
    scatter = (counts * (visits[:, None] - counts)).sum(axis=1) / np.maximum(visits, 1)
    return _estimate(counts, visits, scatter)


def shared_rewards(visits: ArrayLike, means: ArrayLike, scatter: ArrayLike) -> Array:
    """Estimate the mean reward of one (state, action) in every phase, with the help of the other phases.

    Parameters
    ----------
    visits : int[M]
        The rows of each phase.
    means, scatter : float[M]
        The mean of their rewards, in any units, and Σ (reward - mean)². Both are ignored where there is no row.

    Returns
    -------
    float[M]
        Mean rewards, also for phases without a visit.
    """
    visits = _checked_counts("visits", visits, 1)
    means, scatter = np.asarray(means, float), np.asarray(scatter, float)
    if not visits.shape == means.shape == scatter.shape:
        raise InputError(f"visits, means and scatter differ in shape: {visits.shape}, {means.shape}, {scatter.shape}")
    seen = visits > 0
    if not np.isfinite([means[seen], scatter[seen]]).all():
        raise InputError("means and scatter must be finite in every phase that has a visit")
    low, span = means[seen].min(), np.ptp(means[seen])
    if span == 0:
        return np.full(visits.size, low)
    # A reward r, mapped to [0, 1], is the row (r, 1 - r), whose squared distances are twice those of r.
    wins = visits * np.where(seen, (means - low) / span, 0)
    row_scatter = 2 * np.where(seen, np.maximum(scatter, 0) / span / span, 0)
    return low + span * _estimate(np.column_stack([wins, visits - wins]), visits, row_scatter)[:, 0]
