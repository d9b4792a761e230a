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
CLEARLY = 3.0  # what it takes to adopt a day, which is the best of many divisors, or a break between two days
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
    breaks: Array  # int64[M] room for `_find_breaks`


class Judge(Protocol):
    """A NamedTuple that says how good a way of sharing is."""

    @property
    def cycle(self) -> Cycle: ...

    def score(self) -> float:
        """The log-likelihood with which `cycle.borrowed` predicts `cycle.counts`."""


def new_cycle(period: int, outcomes: int) -> Cycle:
    counts, borrowed, gathered = np.zeros((3, period, outcomes))
    lengths = np.arange(2, period // 2 + 1)
    days = lengths[period % lengths == 0]
    return Cycle(counts, borrowed, gathered, np.zeros(outcomes), days, np.zeros(period, np.int64))


@helper
def evidence(counts: Array, borrowed: Array, share: float) -> float:
    """L(c | share·b): the log-probability of one phase's outcomes c [K], under the prior Dirichlet(1 + share·b)."""
    value, visits, prior_total = 0.0, 0.0, 0.0
    for k in range(counts.size):
        prior = 1 + share * borrowed[k]
        prior_total += prior
        if counts[k] > 0:
            value += math.lgamma(prior + counts[k]) - math.lgamma(prior)
            visits += counts[k]
    if visits == 0:
        return 0.0
    return value + math.lgamma(prior_total) - math.lgamma(prior_total + visits)


@inline
def support(counts: Array, borrowed: Array) -> float:
    """L(c | b) - L(c | 0): how much better the counts b predict the counts c than knowing nothing does."""
    return evidence(counts, borrowed, 1.0) - evidence(counts, borrowed, 0.0)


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


class _Ring(NamedTuple):
    """The phases of one row or one column of the calendar. The first follows the last."""

    counts: Array  # [n, K]
    borrowed: Array  # [n, K]
    carried: Array  # [K]
    limit: float


@helper
def _walk(ring: _Ring, first: int, step: int, length: int, lead: int) -> None:
    """Lend to `length` phases from `first` on, in the direction `step`, after a run-up of `lead` phases."""
    counts, borrowed, carried = ring.counts, ring.borrowed, ring.carried
    for k in range(carried.size):
        carried[k] = 0.0
    for i in range(-lead, length):
        m = (first + i * step) % len(counts)
        if i >= 0:
            for k in range(carried.size):
                borrowed[m, k] += carried[k]
        _hand_on(carried, counts[m], ring.limit)


@inline
def _share_arc(ring: _Ring, first: int, length: int, before: int, after: int) -> None:
    """Let the phases of an arc borrow from one another, and from so many phases before and after it."""
    _walk(ring, first, 1, length, before)
    _walk(ring, first + length - 1, -1, length, after)


@helper
def _share_ring(ring: _Ring, breaks: Array) -> None:
    """Lend round the ring in both directions. Nothing passes between phase b - 1 and phase b, for b in `breaks`.

    Without a break, each half is served with the ring cut open opposite it. So no count is lent twice to one phase,
    and none comes back to its own.
    """
    size = len(ring.counts)
    if breaks.size == 0:
        for first, length in ((0, size // 2), (size // 2, size - size // 2)):
            others = size - length
            _share_arc(ring, first, length, others // 2, others - others // 2)
    for i in range(breaks.size):
        stop = breaks[i + 1] if i + 1 < breaks.size else breaks[0] + size
        _share_arc(ring, breaks[i], stop - breaks[i], 0, 0)


@helper
def _find_breaks(cycle: Cycle, day: int) -> int:
    """List in `cycle.breaks` the days that are clearly unlike the day before, as Saturday often is. Count them."""
    counts, found = cycle.counts, 0
    for dawn in range(0, len(counts), day):
        yesterday = (dawn - day) % len(counts)
        likeness = 0.0
        for time in range(day):
            likeness += support(counts[dawn + time], counts[yesterday + time])
        if likeness < -CLEARLY:
            cycle.breaks[found] = dawn // day
            found += 1
    return found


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
        breaks = cycle.breaks[: _find_breaks(cycle, day)]
        for time in range(day):
            _share_ring(_Ring(counts[time::day], borrowed[time::day], cycle.carried, limits.across), breaks)
    if limits.within > 0:
        for m in range(period):
            for k in range(outcomes):
                gathered[m, k] = counts[m, k] + borrowed[m, k]
        no_breaks = cycle.breaks[:0]
        for dawn in range(0, period, day):
            dusk = dawn + day
            _share_ring(_Ring(gathered[dawn:dusk], borrowed[dawn:dusk], cycle.carried, limits.within), no_breaks)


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
    if judge.cycle.days.size == 0 or plain.within == math.inf:  # there is no day, or all is shared already
        return plain
    day = _likeliest_day(judge, plain.within)
    daily, daily_score = _tune(judge, Limits(day, 0.0, plain.within), True)
    if daily_score < plain_score + CLEARLY:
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
