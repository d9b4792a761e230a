"""Rewards: drawing their noise, what plays pay, and booking them into a run's results and a learner's statistics.

With Bernoulli noise a play *wins* the top of the range or gets the bottom, and its chance to win is its mean in [0, 1].
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..jit.kernels import inline, signed
from ..jit.structs import pin
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import to_unit
from ..sampling.rng import binomial, bits62, coin
from .layout import ONE
from .statistics import Statistics, add_rewards


class Scores(NamedTuple):
    """What one play adds to the results. A *source* of rewards is a pair or, if `by_entry`, an entry of the layout."""

    reward: Array  # [sources] the mean, in the model's units
    unit: Array  # [sources] the same in [0, 1]
    regret: Array  # [N·S·A]
    gap: Array  # [N·S·A]
    low: float
    high: float
    bernoulli: bool
    by_entry: bool


class Ledger(NamedTuple):
    scores: Scores
    rng: Array  # uint64[4] for reward noise
    times: Array  # int64[c]
    reward: Array  # [c] cumulative, as the next two are; the next checkpoint holds the running sum
    regret: Array
    gap_regret: Array
    visits: Array  # int64[N·S·A]
    wins: Array  # int64[sources] the plays that paid the top of the range; empty without Bernoulli noise
    won: Array  # int64[T + 1, 2] for a log, or else empty: `book`'s (source·pairs + seen_as, wins). Row 0 counts them


class Sums(NamedTuple):
    """What some plays add to the curves. They are summed apart first, to spare the running sums the rounding."""

    reward: float
    regret: float
    gap_regret: float


def new_scores(mdp: PeriodicMDP, gain: float, gaps: Array) -> Scores:
    """The pinned scores of a model with this optimal gain and these gaps [N, S, A]."""

    def flat(values: Array) -> Array:
        return frozen(np.where(np.isfinite(values), values, 0).ravel())

    by_entry = mdp.transition_rewards if mdp.payouts is None else mdp.payouts.reward
    reward = flat(mdp.rewards if by_entry is None else by_entry)
    unit = frozen(to_unit(reward, mdp.reward_range))
    low, high = mdp.reward_range
    regret, gap = flat(gain - mdp.rewards), flat(gaps)
    return pin(Scores(reward, unit, regret, gap, low, high, mdp.noise == "bernoulli", by_entry is not None))


def new_ledger(scores: Scores, times: Array, rng: Array, curves: Array, won: Array) -> Ledger:
    """The books of one piece of the model. Its `curves` [3, c] run on from piece to piece."""
    visits = np.zeros(scores.gap.size, np.int64)
    wins = np.zeros(scores.unit.size if scores.bernoulli else 0, np.int64)
    return pin(Ledger(scores, rng, times, curves[0], curves[1], curves[2], visits, wins, won))


@inline
def source_of(scores: Scores, pair: int, entry: int) -> int:
    return entry if scores.by_entry else pair


@inline
def draw_wins(ledger: Ledger, source: int, count: int) -> int:
    """Given the count of plays, their noise is one binomial."""
    if not ledger.scores.bernoulli:
        return 0
    unit = ledger.scores.unit[source]
    return binomial(ledger.rng, count, unit, 1 - unit)


@inline
def draw_play(ledger: Ledger, source: int) -> tuple[float, int]:
    """`draw_wins` for one play, from the same draw: its reward in [0, 1], and its wins."""
    unit = ledger.scores.unit[source]
    if not ledger.scores.bernoulli:
        return unit, 0
    wins = coin(ledger.rng, unit, 1 - unit)
    return float(wins), wins


@inline
def winning_draws(unit: float) -> int:
    """An agent's step wins if its 62 random bits lie below this. That is quicker than `draw_play`."""
    return signed(unit * ONE)


@inline
def pay_agent(ledger: Ledger, source: int) -> float:
    """Draw the reward in [0, 1] of an agent's step, and count it if it wins."""
    if not ledger.scores.bernoulli:
        return ledger.scores.unit[source]
    wins = signed(bits62(ledger.rng) < winning_draws(ledger.scores.unit[source]))
    ledger.wins[source] += wins
    return float(wins)


@inline
def paid(scores: Scores, source: int, count: int, wins: int) -> float:
    """What so many plays of a source pay, in the model's units."""
    if scores.bernoulli:
        return wins * scores.high + (count - wins) * scores.low
    return count * scores.reward[source]


@inline
def book(
    ledger: Ledger, stats: Statistics, sums: Sums, pair: int, source: int, seen_as: int, count: int, wins: int
) -> Sums:
    """Book plays of the model's `pair`, which is the learner's `seen_as`, and add them to `sums`."""
    scores = ledger.scores
    if scores.bernoulli:
        ledger.wins[source] += wins
        if ledger.won.size:
            row = ledger.won[0, 0] = ledger.won[0, 0] + 1
            ledger.won[row, 0], ledger.won[row, 1] = source * stats.visits.size + seen_as, wins
        add_rewards(stats, seen_as, count, float(wins), wins * float(count - wins) / count)
    else:
        add_rewards(stats, seen_as, count, count * scores.unit[source], 0.0)
    ledger.visits[pair] += count
    reward = paid(scores, source, count, wins)
    regret, gap = count * scores.regret[pair], count * scores.gap[pair]
    return Sums(sums.reward + reward, sums.regret + regret, sums.gap_regret + gap)


@inline
def add_to_curves(ledger: Ledger, checkpoint: int, sums: Sums) -> None:
    ledger.reward[checkpoint] += sums.reward
    ledger.regret[checkpoint] += sums.regret
    ledger.gap_regret[checkpoint] += sums.gap_regret
