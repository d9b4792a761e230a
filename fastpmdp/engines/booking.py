"""Booking plays: into a run's results by the model's pairs, and into the statistics by the learner's."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import inline
from ..sampling.rng import binomial
from .layout import Scores
from .statistics import Statistics, add_rewards


class Ledger(NamedTuple):
    scores: Scores
    rng: Array  # uint64[4] for reward noise
    times: Array  # int64[c]
    reward: Array  # [c] cumulative, as the next two are; the next checkpoint holds the running sum
    regret: Array
    gap_regret: Array
    visits: Array  # int64[N·S·A]
    wins: Array  # int64[N·S·A] the plays that paid the top of the range, under Bernoulli noise


class Sums(NamedTuple):
    """What some plays add to the curves. They are summed apart first, to spare the running sums the rounding."""

    reward: float
    regret: float
    gap_regret: float


def new_ledger(scores: Scores, times: Array, rng: Array) -> Ledger:
    reward, regret, gap_regret = np.zeros((3, times.size))
    visits, wins = np.zeros((2, scores.unit.size), np.int64)
    return Ledger(scores, rng, times, reward, regret, gap_regret, visits, wins)


@inline
def draw_wins(ledger: Ledger, pair: int, count: int) -> int:
    """Given the count of plays, their noise is one binomial."""
    if not ledger.scores.bernoulli:
        return 0
    unit = ledger.scores.unit[np.uint64(pair)]
    return binomial(ledger.rng, count, unit, 1 - unit)


@inline
def book(ledger: Ledger, stats: Statistics, sums: Sums, pair: int, seen_as: int, count: int, wins: int) -> Sums:
    """Book plays of the model's `pair`, which is the learner's `seen_as`, and add them to `sums`."""
    scores, at = ledger.scores, np.uint64(pair)
    reward, observed, scatter = count * scores.reward[at], count * scores.unit[at], 0.0
    if scores.bernoulli:
        ledger.wins[at] += wins
        observed = float(wins)
        reward = observed * scores.high + (count - observed) * scores.low
        scatter = observed * (count - observed) / count
    ledger.visits[at] += count
    add_rewards(stats, seen_as, count, observed, scatter)
    return Sums(sums.reward + reward, sums.regret + count * scores.regret[at], sums.gap_regret + count * scores.gap[at])


@inline
def add_to_curves(ledger: Ledger, checkpoint: int, sums: Sums) -> None:
    ledger.reward[checkpoint] += sums.reward
    ledger.regret[checkpoint] += sums.regret
    ledger.gap_regret[checkpoint] += sums.gap_regret
