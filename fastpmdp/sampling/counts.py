"""Poisson and hypergeometric draws that keep their precision at counts of 1e15.

A Poisson count with a small mean comes by inversion, and any other by Hörmann's (1993) transformed rejection with a
squeeze, PTRS. That draws a point (u, v) of the unit square. The place u proposes a count, which is accepted if the
height v is at most P(count)·slope(u)/area, where slope is the derivative of the proposal by u.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import helper, inline
from ..jit.vectors import exp_minus, log_ratio, lowest_bit, unit, whole
from .rng import MAX_REJECTIONS, below, fill, log_binomial_ratio, uniform

SMALL_MEAN = 10.0  # PTRS holds from here on

# The proposal is floor((2a/edge + b)(u - 1/2) + mean + CENTRE), where edge = 1/2 - |u - 1/2|.
B_BASE, B_PER_DEVIATION = 0.931, 2.53  # b = B_BASE + B_PER_DEVIATION·√mean
A_BASE, A_PER_B = -0.059, 0.02483  # a = A_BASE + A_PER_B·b
CENTRE = 0.43
# The hat has the area HAT + HAT_EXTRA/(b - HAT_POLE). Hörmann's 1.1239 and 1.1328 leave it up to 0.6% too low.
HAT, HAT_EXTRA, HAT_POLE = 1.125, 1.195, 3.4
# The squeeze is a box of sure acceptance: |u - 1/2| <= SQUEEZE_REACH, v <= SQUEEZE - SQUEEZE_CUT/(b - SQUEEZE_POLE).
# Hörmann's 0.9277 and 3.6224 make it up to 0.4% too high. A test shows that both of ours hold at every mean.
SQUEEZE, SQUEEZE_CUT, SQUEEZE_POLE = 0.9265, 3.72, 2.0
SQUEEZE_REACH = 0.43

_SHIFT = 8  # Stirling's series is taken at count + 8, where six terms give every digit
_COARSE = 2**12  # the first try takes a point's height in this many steps, from the spare bits of its place's word
_MAX_WHOLE = 2.0**51  # the largest count that `whole` converts
_MARKS = 62  # open draws that are marked in the bits of one word
_TERMS = 24  # of an inversion that are summed for all at once; fewer leave more to be finished one by one
_MAX_SMALL_COUNT = 100  # with a small mean, less than 1e-60 lies beyond it

_FEW_DRAWN = 8  # so many items are quicker to take one by one
_WIDTH_PER_DEVIATION = 2 * math.sqrt(2 / math.e)  # Stadlober's hat for the hypergeometric law
_WIDTH_BASE = 3 - 2 * math.sqrt(3 / math.e)


class Poissons(NamedTuple):
    """Room for up to n draws at once."""

    means: Array  # [n] what to draw
    counts: Array  # int64[n] what was drawn
    words: Array  # int64[2·n] random bits
    places: Array  # int64[2, n + 1] the draws that are still open: those with large means, and those with small ones
    work: Array  # [7, n + 1] six rows for the open draws, and a last for the small means


def new_poissons(size: int) -> Poissons:
    return Poissons(
        means=np.empty(size),
        counts=np.empty(size, np.int64),
        words=np.empty(2 * size, np.int64),
        places=np.empty((2, size + 1), np.int64),
        work=np.empty((7, size + 1)),
    )


@inline
def _propose(mean: float, u: float) -> tuple[float, float]:
    """The count that the place u proposes, and b."""
    b = B_BASE + B_PER_DEVIATION * math.sqrt(mean)
    twice_a = (2 * A_PER_B) * b + 2 * A_BASE
    edge = 0.5 - abs(u - 0.5)
    base = np.floor(mean)  # added last, or a mean of 1e15 would round the rest
    return base + np.floor((twice_a / edge + b) * (u - 0.5) + (mean - base + CENTRE)), b


@inline
def _in_squeeze(u: float, v: float, b: float) -> bool:
    """Whether a point is accepted without a look at P(count). It takes no branch and no division."""
    low = v * (b - SQUEEZE_POLE) <= SQUEEZE * (b - SQUEEZE_POLE) - SQUEEZE_CUT
    return (abs(u - 0.5) <= SQUEEZE_REACH) & low


@inline
def _stirling_tail(r: float) -> float:
    """ln Γ(x) minus Stirling's formula, for r = 1/x."""
    q = r * r
    return r * (1 / 12 - q * (1 / 360 - q * (1 / 1260 - q * (1 / 1680 - q * (1 / 1188 - q * (691 / 360360))))))


@inline
def _terms(mean: float, u: float, v: float, count: float, b: float) -> tuple[float, float, float]:
    """(above, under, room): with x = count + 9, a point is accepted if ln(above/under)/2 + (x - 1) ln(x/mean) <= room.

    That is v·area/slope <= P(count) in ratios to the mean, since the textbook form loses every digit by 1e15.
    """
    x = abs(count) + (_SHIFT + 1)
    inverse = 1 / (x * mean)  # one division serves for 1/x and 1/mean
    per_mean = inverse * x

    # P(count)/P(count + 8) = Π (count + i)/mean for i = 1 … 8, taken in pairs about the middle, count + 4.5.
    middle = (x - 4.5) * per_mean
    square = middle * middle
    step = per_mean * per_mean
    fall = (square - 0.25 * step) * (square - 2.25 * step) * ((square - 6.25 * step) * (square - 12.25 * step))

    edge = 0.5 - abs(u - 0.5)
    above = v * (HAT * (b - HAT_POLE) + HAT_EXTRA) * edge * edge
    under = (A_PER_B * b + A_BASE + b * edge * edge) * (b - HAT_POLE) * fall
    room = (x - mean) - _stirling_tail(inverse * mean)
    return above * above * (2 * math.pi) * x, under * under, room


@inline
def _verdict(mean: float, count: float, log_height: float, room: float) -> float:
    """The count if it is accepted. A negative count is a rejection, whether it was proposed or is given here."""
    x = abs(count) + (_SHIFT + 1)
    accepted = 0.5 * log_height + (x - 1) * log_ratio(x, mean, x - mean) <= room
    return count if accepted else -1.0


@helper
def _invert(rng: Array, mean: float, u: float, mass: float, first: int) -> int:
    """Go on with an inversion at the count `first`, whose chance is `mass`, with u still to be covered."""
    for _ in range(MAX_REJECTIONS):
        for k in range(first, _MAX_SMALL_COUNT):
            if u <= mass:
                return k
            u -= mass
            mass *= mean / (k + 1)
        u = uniform(rng)  # rounding left some of u uncovered, so begin again
        mass = math.exp(-mean)
        first = 0
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@helper
def poisson(rng: Array, mean: float) -> int:
    """Poisson(mean): by inversion if the mean is small, else by rejection."""
    if mean < SMALL_MEAN:
        return _invert(rng, mean, uniform(rng), math.exp(-mean), 0)
    for _ in range(MAX_REJECTIONS):
        u = uniform(rng)
        count, b = _propose(mean, u)
        above, under, room = _terms(mean, u, uniform(rng), count, b)
        if _verdict(mean, count, log_ratio(above, under, above - under), room) >= 0:
            return int(count)
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@helper
def poissons(rng: Array, room: Poissons, size: int) -> None:
    """counts[j] ~ Poisson(means[j]) for j < size, all independent.

    This is the leap engine's hot spot. Its loops take no branch, so that they run by vectors, and their indices
    are unsigned, which spares Numba's test for a negative one.
    """
    _try_squeeze(rng, room, size)
    large, small = _list_open(room, size)
    _large_poissons(rng, room, large)
    _small_poissons(rng, room, small)


@inline
def _coarse_height(word: int) -> int:
    """The step that holds a point's height, from the bits that `unit` leaves of a word."""
    return (word >> 52) & (_COARSE - 1)


@inline
def _try_squeeze(rng: Array, room: Poissons, size: int) -> None:
    """Settle the draws whose first point lies in the squeeze, four in five of the large means. Others get -1."""
    means, counts, words = room.means, room.counts, room.words
    fill(rng, words, size)
    for j in range(size):
        u = unit(words[j])
        highest = (np.int32(_coarse_height(words[j])) + 1.0) / _COARSE
        count, b = _propose(means[j], u)
        settled = _in_squeeze(u, highest, b) & (means[j] >= SMALL_MEAN) & (count < _MAX_WHOLE)
        counts[j] = whole(count) if settled else -1


@inline
def _list_open(room: Poissons, size: int) -> tuple[int, int]:
    """Sort the open draws into large and small means, and return the number of each. Large ones keep their point."""
    work, places = room.work, room.places
    large = 0
    small = 0
    for start in range(0, size, _MARKS):
        marks = 0
        for i in range(min(_MARKS, size - start)):
            marks |= (room.counts[np.uint64(start + i)] >> 63 & 1) << i
        while marks:
            j = start + lowest_bit(marks)
            marks &= marks - 1
            mean = room.means[np.uint64(j)]
            word = room.words[np.uint64(j)]
            # It is written to the end of both lists, and only the right one grows.
            work[0, np.uint64(large)] = mean
            work[1, np.uint64(large)] = unit(word)
            work[2, np.uint64(large)] = _coarse_height(word)
            places[0, np.uint64(large)] = j
            work[6, np.uint64(small)] = mean
            places[1, np.uint64(small)] = j
            large += mean >= SMALL_MEAN
            small += mean < SMALL_MEAN
    return large, small


@inline
def _large_poissons(rng: Array, room: Poissons, size: int) -> None:
    """Finish the open draws with large means. Short loops overlap better than one long one, which waits on itself."""
    words, places = room.words, room.places[0]
    means, u, v = room.work[0], room.work[1], room.work[2]
    count, b, leeway = room.work[3], room.work[4], room.work[5]
    above, under, log_height = u, v, u  # each takes the place of what is no longer needed

    fill(rng, words, size)
    for j in range(size):
        v[j] = (v[j] + unit(words[j])) / _COARSE  # the rest of the first point's height
    for _ in range(MAX_REJECTIONS):
        if size == 0:
            return
        for j in range(size):
            count[j], b[j] = _propose(means[j], u[j])
        for j in range(size):
            above[j], under[j], leeway[j] = _terms(means[j], u[j], v[j], count[j], b[j])
        for j in range(size):
            log_height[j] = log_ratio(above[j], under[j], above[j] - under[j])
        for j in range(size):
            count[j] = _verdict(means[j], count[j], log_height[j], leeway[j])

        rejected = 0
        for j in range(size):
            verdict = count[j]
            place = places[j]
            room.counts[np.uint64(place)] = int(verdict)
            means[np.uint64(rejected)] = means[j]
            places[np.uint64(rejected)] = place
            rejected += verdict < 0
        size = rejected
        fill(rng, words, 2 * size)
        for j in range(size):
            u[j] = unit(words[2 * j])
            v[j] = unit(words[2 * j + 1])
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@inline
def _one_if_positive(x: float) -> float:
    return 1.0 if x > 0 else 0.0


@inline
def _small_poissons(rng: Array, room: Poissons, size: int) -> None:
    """Finish the open draws with small means by inversion: take P(0), P(1), … from a uniform until none is left."""
    means, places = room.work[6], room.places[1]
    left, mass, count = room.work[0], room.work[1], room.work[2]
    fill(rng, room.words, size)
    for j in range(size):
        left[j] = unit(room.words[j])
        mass[j] = exp_minus(means[j])
        count[j] = 0.0
    for k in range(0, _TERMS, 4):  # four terms a pass, which saves loads and stores
        for j in range(size):
            mass1 = mass[j] * (means[j] * (1 / (k + 1)))
            mass2 = mass1 * (means[j] * (1 / (k + 2)))
            mass3 = mass2 * (means[j] * (1 / (k + 3)))
            left1 = left[j] - mass[j]
            left2 = left1 - mass1
            left3 = left2 - mass2
            left[j] = left4 = left3 - mass3
            mass[j] = mass3 * (means[j] * (1 / (k + 4)))
            count[j] += (_one_if_positive(left1) + _one_if_positive(left2)) + (
                _one_if_positive(left3) + _one_if_positive(left4)
            )
    for j in range(size):
        if left[j] > 0:
            room.counts[np.uint64(places[j])] = _invert(rng, means[j], left[j], mass[j], _TERMS)
        else:
            room.counts[np.uint64(places[j])] = int(count[j])


@helper
def hypergeometric(rng: Array, size: int, marked: int, drawn: int) -> int:
    """The marked items among `drawn` that are taken without replacement from `size`."""
    # The law is symmetric in marked and drawn, and each may be swapped for its complement.
    fewer_marked = min(marked, size - marked)
    fewer_drawn = min(drawn, size - drawn)
    found = _minor_hypergeometric(rng, size, max(fewer_marked, fewer_drawn), min(fewer_marked, fewer_drawn))
    if 2 * marked > size:
        found = fewer_drawn - found
    if 2 * drawn > size:
        found = marked - found
    return found


@inline
def _minor_hypergeometric(rng: Array, size: int, marked: int, drawn: int) -> int:
    """For drawn <= marked <= size/2: item by item, or by Stadlober's (1990) ratio of uniforms."""
    if drawn <= _FEW_DRAWN:
        found = 0
        for i in range(drawn):
            found += below(rng, size - i) < marked - found
        return found
    share = marked / size
    odds = drawn / (size - drawn)
    mode = np.floor((drawn + 1.0) * (marked + 1.0) / (size + 2.0))
    variance = drawn * share * (1 - share) * (size - drawn) / (size - 1)
    width = _WIDTH_PER_DEVIATION * math.sqrt(variance + 0.5) + _WIDTH_BASE
    for _ in range(MAX_REJECTIONS):
        u = uniform(rng)
        offset = np.floor(drawn * share - mode + 0.5 + width * (uniform(rng) - 0.5) / u)
        if 0 <= mode + offset <= drawn:
            # ln P(mode + offset)/P(mode), from the binomials of the marked items and of the others.
            log_chance = log_binomial_ratio(float(marked), odds, mode, offset)
            log_chance += log_binomial_ratio(float(size - marked), odds, drawn - mode, -offset)
            if 2 * math.log(u) <= log_chance:
                return int(mode + offset)
    raise RuntimeError("the hypergeometric sampler reached its cap on rejections")
