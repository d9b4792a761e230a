"""Finding an unknown period: which steps are tested, when the period in use is judged, and what takes its place.

docs/reference/period-proof.md has the method.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from ..arrays import Array
from ..engines.play import NEVER
from ..jit.kernels import kernel
from .tested_steps import PhaseCounts, Stretch, Tested

# How well a period explains the tested steps: in hindsight, which is its `fit`, and in advance, which is its `code`
#
# Next states and rewards are two *channels*, and are scored apart, since a reward may depend on the next state.
# A *symbol* is a pair (s, a) with one value of a channel. A *cell* is a pair at one phase.

CHANNELS = 2
_DECIMALS = 9  # rewards in [0, 1] that agree this far are one value


class Channel(NamedTuple):
    symbol: Array  # int64[outcomes] the symbol that each outcome shows
    pair: Array  # int64[symbols] s·A + a
    first: Array  # int64[symbols] the step that first showed it


def channels(outcomes: Array) -> list[Channel]:
    """The next states and the rewards of these `OUTCOME`s."""
    rewards = np.rint(outcomes["reward"] * 10**_DECIMALS).astype(np.int64)
    return [_channel(outcomes, outcomes["state"]), _channel(outcomes, rewards)]


def _channel(outcomes: Array, values: Array) -> Channel:
    _, earliest, symbol = np.unique(_joined(outcomes["pair"], values), return_index=True, return_inverse=True)
    return Channel(symbol, outcomes["pair"][earliest], outcomes["first"][earliest])


def _joined(one: Array, other: Array) -> Array:
    """One key for each distinct (one, other)."""
    return one * (other.max() + 1) + other


def _totals(phase: Array, label: Array, count: Array) -> tuple[Array, Array]:
    """For each distinct (phase, label): the label, and the sum of its counts."""
    _, example, place = np.unique(_joined(phase, label), return_index=True, return_inverse=True)
    return label[example], np.bincount(place, count)


def fit(channel: Channel, counts: PhaseCounts, period: int) -> float:
    """Σ c ln(c/n), for a symbol seen c times in a cell of n steps. Each symbol's first showing is left out.

    No model with this period gives those steps a larger log-likelihood.
    """
    symbols = channel.pair.size
    phase = np.append(counts.phase, channel.first) % period
    symbol = np.append(channel.symbol[counts.outcome], np.arange(symbols))
    count = np.append(counts.times, np.full(symbols, -1))
    _, c = _totals(phase, symbol, count)
    _, n = _totals(phase, channel.pair[symbol], count)
    return float(xlogy(c, c).sum() - xlogy(n, n).sum())


def code(channel: Channel, counts: PhaseCounts, period: int) -> float:
    """The log-probability that a forecaster with this period gave to the steps, each before it was played.

    It bets that a pair has D symbols, with the weight 1/(D(D + 1)). It then gives a symbol that was seen c times in
    a cell of n steps the chance (c + α)/(n + Dα), with α = 1/√(2D).
    """
    sizes = np.maximum(np.bincount(channel.pair), 1)  # D
    alpha = 1 / np.sqrt(2 * sizes)
    phase, symbol = counts.phase % period, channel.symbol[counts.outcome]

    bets = np.log(sizes * (sizes + 1.0))[np.unique(channel.pair)]
    shown, c = _totals(phase, symbol, counts.times)
    prior = alpha[channel.pair[shown]]
    numerators = gammaln(c + prior) - gammaln(prior)
    pair, n = _totals(phase, channel.pair[symbol], counts.times)
    prior = (sizes * alpha)[pair]
    denominators = gammaln(n + prior) - gammaln(prior)
    return float(numerators.sum() - denominators.sum() - bets.sum())


def margin(rival: int, delta: float) -> float:
    """By how much a rival's code must exceed a fit to refute it. Over all rivals and channels, Σ e^-margin = δ."""
    return math.log(CHANNELS * rival * (rival + 1) / delta)


# Picking, from all periods at once, the few that are worth a test. A poor pick costs time, and never a true period
#
# What the period in use cannot explain of a step is its *surprise*. If the model repeats after K steps, then surprises
# that lie a multiple of K apart agree, and one Fourier transform shows that for every K.

_LEAST_GAIN = 0.25  # nats a cell. A rival that gains less is far from paying for its longer code
_NOISE = 2.0  # a rival K seldom gains this much times √(pieces/K) by chance: it is 2.8 standard deviations
_SHORTEST_PIECE = 2**16  # steps
_CYCLES = 4  # of the longest rival, in a piece
_MOST_RIVALS = 4
_VALUES = 2**12  # so few that the sums of their squares are exact


@kernel
def _add_moments(outcome: Array, pair: Array, value: Array, moments: Array) -> None:
    """Add each step's 1, value and value² to the `moments` [M, S·A, 3] of its cell."""
    phase = 0
    for seen in outcome:
        moments[phase, pair[seen], 0] += 1
        moments[phase, pair[seen], 1] += value[seen]
        moments[phase, pair[seen], 2] += value[seen] ** 2
        phase = phase + 1 if phase + 1 < len(moments) else 0


@kernel
def _standardise(outcome: Array, pair: Array, value: Array, mean: Array, scale: Array, surprises: Array) -> None:
    phase = 0
    for i, seen in enumerate(outcome):
        surprises[i] = (value[seen] - mean[phase, pair[seen]]) * scale[phase, pair[seen]]
        phase = phase + 1 if phase + 1 < len(mean) else 0


@kernel
def _sum_multiples(products: Array, sums: Array) -> None:
    """sums[K - 1] = products[K] + products[2K] + …, which overwrites `products`.

    The factors 2, 3 and 5 of the multiples are summed first, for all K at once. That leaves a quarter of the work.
    """
    last = products.size - 1
    for prime in (2, 3, 5):
        for lag in range(last // prime, 0, -1):
            products[lag] += products[prime * lag]
    for multiple in range(1, products.size):
        if multiple % 2 and multiple % 3 and multiple % 5:
            for i in range(min(sums.size, last // multiple)):
                sums[i] += products[(i + 1) * multiple]


def surprises(stretch: Stretch, pair: Array, value: Array, period: int, pairs: int) -> Array:
    """float32[steps]: each step's value less its cell's mean, scaled so that each cell's squares sum to 1, or to 0.

    `pair` and `value` are by outcome. So a pair that is seldom played counts as much as any other.
    """
    moments = np.zeros((period, pairs, 3))
    _add_moments(stretch.outcome, pair, value, moments)
    steps, sums, squares = np.moveaxis(moments, 2, 0)
    mean = sums / np.maximum(steps, 1)
    scatter = squares - sums * mean
    varies = scatter > 0
    scale = varies / np.sqrt(np.where(varies, scatter, 1))
    result = np.empty(stretch.outcome.size, np.float32)
    _standardise(stretch.outcome, pair, value, mean, scale, result)
    return result


def gains(pieces: Array, limit: int) -> Array:
    """[limit]: for K = 1 … limit, about the log-likelihood that the period K would gain in each of its cells.

    It is the sum of the products of two surprises that lie a multiple of K apart, over Σ surprise². Products are
    taken only within each of the `pieces` [pieces, steps], and their sum is scaled up to make good the others.
    """
    from scipy import fft

    count, steps = pieces.shape
    size = fft.next_fast_len(2 * steps, real=True)  # the padding keeps a piece's end from meeting its start
    spectrum = fft.rfft(pieces, size)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    products = fft.irfft(power, size)[:steps]  # Σ surprise[t]·surprise[t + lag], by lag
    sums = np.zeros(limit)
    _sum_multiples(products, sums)
    return count * sums / products[0]


def rivals(tested: Tested, channel: Channel, period: int, limit: int, rng: np.random.Generator) -> list[int]:
    """The few periods up to `limit`, if any, that stand out as explaining what `period` does not."""
    # Symbols have no order, so any numbers will do. Whole ones leave a cell with one symbol no spread from rounding.
    value = rng.integers(_VALUES, size=channel.pair.size).astype(float)[channel.symbol]
    surprise = surprises(tested.stretches[-1], tested.outcomes["pair"].copy(), value, period, tested.pairs)
    # Pieces are several times as quick to transform. The whole is needed only to tell a long period from the next.
    count = surprise.size // max(_SHORTEST_PIECE, _CYCLES * limit)
    if count > 1 and not _standing_out(surprise[: surprise.size // count * count].reshape(count, -1), limit):
        return []
    return _standing_out(surprise[None], limit)


def _standing_out(pieces: Array, limit: int) -> list[int]:
    if not pieces.any():
        return []
    excess = gains(pieces, limit) - _NOISE * np.sqrt(len(pieces) / np.arange(1, limit + 1))
    (high,) = np.nonzero(excess > _LEAST_GAIN)
    highest = high[np.argsort(-excess[high])[:_MOST_RIVALS]]
    return (highest + 1).tolist()


# The search of one run

_FIRST_ROUND = 32  # steps
_GROWTH = math.sqrt(2)  # of the tested steps, in a round: less finds the period sooner, at more cost
_OPENING, _OPENING_PER_PAIR = 2**20, 2**13  # every step is tested at first: so many, and more for each (s, a)
_MOST_IN_A_ROW = 2**23  # tested steps, after which rounds no longer follow each other at once
_SLOWING = 8  # after the opening, t grows as this power of the tested steps
# The memory in bytes, at most, for each tested step, each step of the latest stretch, and each count.
_STEP_BYTES, _LATEST_STEP_BYTES, _COUNT_BYTES = 4, 48, 150


class Round(NamedTuple):
    """The steps start … stop - 1 are tested, and then the period is judged."""

    start: int
    stop: int
    tested: int  # in this round and all before it


_NO_ROUND = Round(NEVER, NEVER, 0)


def _opening(pairs: int) -> int:
    return min(_OPENING + _OPENING_PER_PAIR * pairs, _MOST_IN_A_ROW)


def next_round(last: Round, pairs: int, in_doubt: bool) -> Round:
    """The round after `last`, on a model with S·A = `pairs`. While the period is `in_doubt`, it follows at once."""
    tested = max(_FIRST_ROUND, int(last.tested * _GROWTH))
    steps = tested - last.tested
    start = last.stop
    if not (in_doubt and tested <= _MOST_IN_A_ROW):
        due = int(_opening(pairs) * (tested / _opening(pairs)) ** _SLOWING)
        start = max(start, due - steps)
    return Round(start, start + steps, tested)


def longest_rival(tested: int) -> int:
    """The longest period that is tried after so many tested steps. It grows without bound."""
    return min(tested // 4, 16 * math.isqrt(tested))


def search_bytes(pairs: int, horizon: int, counts: int) -> int:
    """The memory of a search that can meet so many distinct (phase, outcome), at most."""
    due = _opening(pairs) * (horizon / _opening(pairs)) ** (1 / _SLOWING)
    tested = min(horizon, max(due, _MOST_IN_A_ROW))
    stretch = min(horizon, max(due * (1 - 1 / _GROWTH), _MOST_IN_A_ROW))
    return int(_STEP_BYTES * tested + _LATEST_STEP_BYTES * stretch + _COUNT_BYTES * min(counts, tested))


class Terms(NamedTuple):
    """What the searches of all runs have in common."""

    first: int  # the period to start with
    longest: int  # to turn to
    playable: Callable[[int], bool]  # whether a period can be turned to at all
    delta: float  # the chance that a true period may ever be refuted
    horizon: int


class _Trial(NamedTuple):
    """A rival's case against the divisors of `joint`."""

    joint: int
    channels: list[Channel]
    counts: PhaseCounts  # by the phases of `joint`
    bars: list[float]  # for each channel: the rival's code, less its margin

    def refutes(self, period: int) -> bool:
        fits = [fit(channel, self.counts, period) for channel in self.channels]
        return bool(np.less(fits, self.bars).any())

    def total_code(self, period: int) -> float:
        return sum(code(channel, self.counts, period) for channel in self.channels)


class Search:
    """`period` is the one to plan with, and `misfit` says that the latest round refuted it and found no other."""

    def __init__(self, states: int, actions: int, terms: Terms) -> None:
        self.terms = terms
        self.period, self.misfit = terms.first, False
        self.tested = Tested(states, actions)
        self._rng = np.random.default_rng(0)  # it only scrambles symbols, so every run may have the same
        self.round = Round(0, 0, 0)
        self._open_round(in_doubt=False)

    def _open_round(self, in_doubt: bool) -> None:
        self.round = next_round(self.round, self.tested.pairs, in_doubt)
        if self.round.stop >= self.terms.horizon:  # its verdict would come too late
            self.round = _NO_ROUND

    def judge(self) -> None:
        """End the round, whose steps have all been added to `tested`, and open the next."""
        limit = longest_rival(self.round.tested)
        both = channels(self.tested.outcomes)
        self.misfit = in_doubt = False
        for channel in both:
            picked = rivals(self.tested, channel, self.period, limit, self._rng)
            if not picked:
                continue
            rival = max(picked, key=lambda period: code(channel, self.tested.counts(period), period))
            trial = self._trial(rival, both)
            in_doubt |= trial.joint <= self.terms.longest
            if trial.refutes(self.period):
                self._replace(trial, limit)
        self._open_round(in_doubt)

    def _trial(self, rival: int, both: list[Channel]) -> _Trial:
        """The rival may explain all that the period in use does, or only the rest, so their joint period runs too."""
        joint = math.lcm(self.period, rival)
        counts = self.tested.counts(joint)
        bars = [
            max(code(channel, counts, period) - margin(period, self.terms.delta) for period in {rival, joint})
            for channel in both
        ]
        return _Trial(joint, both, counts, bars)

    def _replace(self, trial: _Trial, limit: int) -> None:
        """Turn to the shortest divisor of the joint period that is not refuted, or else to that with the best code."""
        lengths = np.arange(1, min(max(limit, self.period), self.terms.longest) + 1)
        candidates = list(filter(self.terms.playable, lengths[trial.joint % lengths == 0].tolist()))
        for candidate in candidates:
            if not trial.refutes(candidate):
                self.period, self.misfit = candidate, False
                return
        self.period, self.misfit = max(candidates, key=trial.total_code), True
