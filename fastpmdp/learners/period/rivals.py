"""Picking, from all periods at once, the few that are worth a test. A poor pick costs time, and never a true period.

What the period in use cannot explain of a step is its *surprise*. If the model repeats after K steps, then surprises
that lie a multiple of K apart agree, and one Fourier transform shows that for every K.
"""

import numpy as np

from ...arrays import Array
from ...jit.kernels import kernel
from .evidence import Channel
from .tested import Stretch, Tested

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
    """sums[K - 1] = products[K] + products[2K] + …"""
    for multiple in range(1, products.size):
        for i in range(min(sums.size, (products.size - 1) // multiple)):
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
