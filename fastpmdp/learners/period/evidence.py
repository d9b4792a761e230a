"""How well a period explains the tested steps: in hindsight, which is its `fit`, and in advance, which is its `code`.

Next states and rewards are two *channels*, and are scored apart, since a reward may depend on the next state.
A *symbol* is a pair (s, a) with one value of a channel. A *cell* is a pair at one phase.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from ...arrays import Array
from .tested import Counts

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


def fit(channel: Channel, counts: Counts, period: int) -> float:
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


def code(channel: Channel, counts: Counts, period: int) -> float:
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
