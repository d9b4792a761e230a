"""Poisson and hypergeometric draws that keep their precision at counts of 1e15."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import helper, inline
from ..jit.vectors import exp_minus, log_ratio, lowest_bit, unit, whole
from .rng import MAX_REJECTIONS, below, fill, log_binomial_ratio, uniform

_SMALL_MEAN = 10.0  # Hörmann's hat holds from here on
_TERMS = 24  # of an inversion that are summed for all at once; fewer leave more to be finished one by one
_SHIFT = 8  # Stirling's series is taken at k + 8, where six terms give every digit
_COARSE = 12  # the first try takes only this many bits of a point's height, from the word that gives its place


class Poissons(NamedTuple):
    """Room for up to n draws at once."""

    means: Array  # [n] what to draw
    counts: Array  # int64[n] what was drawn
    words: Array  # int64[2·n]
    places: Array  # int64[2, n + 1] the draws that are still open: large means, and small ones
    work: Array  # [7, n + 1]


def new_poissons(size: int) -> Poissons:
    words, places = np.empty(2 * size, np.int64), np.empty((2, size + 1), np.int64)
    return Poissons(np.empty(size), np.empty(size, np.int64), words, places, np.empty((7, size + 1)))


@inline
def _propose(mean: float, u: float) -> tuple[float, float]:
    """The count that Hörmann's (1993) PTRS proposes for a uniform u, and his b."""
    b, base = 0.931 + 2.53 * math.sqrt(mean), np.floor(mean)
    return base + np.floor(((0.04966 * b - 0.118) / (0.5 - abs(u - 0.5)) + b) * (u - 0.5) + (mean - base + 0.43)), b


@inline
def _terms(mean: float, u: float, v: float, count: float, b: float) -> tuple[float, float, float]:
    """With x = count + 9, the point at height v is accepted if ln(above/under)/2 + (x - 1) ln(x/mean) <= room.

    All is in ratios to the mean, since the textbook form loses every digit by 1e15.
    """
    x, edge = abs(count) + (_SHIFT + 1), 0.5 - abs(u - 0.5)
    inverse = 1 / (x * mean)
    r, per = inverse * mean, inverse * x
    y = (x - 4.5) * per  # P(k)/P(k + 8) = Π (k + i)/mean, in pairs about the middle
    y, per, q = y * y, per * per, r * r
    fall = (y - 0.25 * per) * (y - 2.25 * per) * ((y - 6.25 * per) * (y - 12.25 * per))
    tail = r * (1 / 12 - q * (1 / 360 - q * (1 / 1260 - q * (1 / 1680 - q * (1 / 1188 - q * (691 / 360360))))))
    above = v * (1.1239 * (b - 3.4) + 1.1328) * edge * edge
    under = (0.02483 * b - 0.059 + b * edge * edge) * (b - 3.4) * fall
    return above * above * (2 * math.pi) * x, under * under, (x - mean) - tail


@inline
def _verdict(mean: float, count: float, height: float, room: float) -> float:
    """The count if it is accepted, else a negative number."""
    x = abs(count) + (_SHIFT + 1)
    return count if 0.5 * height + (x - 1) * log_ratio(x, mean, x - mean) <= room else -1.0


@helper
def _invert(rng: Array, mean: float, u: float, mass: float, first: int) -> int:
    """Go on with an inversion at the count `first`, whose chance is `mass`, with u still to be covered."""
    for _ in range(MAX_REJECTIONS):
        for k in range(first, 100):  # beyond lies less than 1e-60, or rounding
            if u <= mass:
                return k
            u -= mass
            mass *= mean / (k + 1)
        u, mass, first = uniform(rng), math.exp(-mean), 0
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@helper
def poisson(rng: Array, mean: float) -> int:
    """Poisson(mean): by inversion if the mean is small, else by rejection."""
    if mean < _SMALL_MEAN:
        return _invert(rng, mean, uniform(rng), math.exp(-mean), 0)
    for _ in range(MAX_REJECTIONS):
        u = uniform(rng)
        count, b = _propose(mean, u)
        above, under, room = _terms(mean, u, uniform(rng), count, b)
        if _verdict(mean, count, log_ratio(above, under, above - under), room) >= 0:
            return int(count)
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@inline
def _small_poissons(rng: Array, means: Array, places: Array, out: Array, words: Array, work: Array) -> None:
    left, mass, count = work[0], work[1], work[2]
    fill(rng, words, means.size)
    for j in range(means.size):
        left[j], mass[j], count[j] = unit(words[j]), exp_minus(means[j]), 0.0
    for k in range(0, _TERMS, 4):
        r1, r2, r3, r4 = 1 / (k + 1), 1 / (k + 2), 1 / (k + 3), 1 / (k + 4)
        for j in range(means.size):
            m1 = mass[j] * (means[j] * r1)
            m2 = m1 * (means[j] * r2)
            m3 = m2 * (means[j] * r3)
            u1 = left[j] - mass[j]
            u2 = u1 - m1
            u3 = u2 - m2
            u4 = left[j] = u3 - m3
            mass[j] = m3 * (means[j] * r4)
            count[j] += ((1.0 if u1 > 0 else 0.0) + (1.0 if u2 > 0 else 0.0)) + (
                (1.0 if u3 > 0 else 0.0) + (1.0 if u4 > 0 else 0.0)
            )
    for j in range(means.size):
        out[np.uint64(places[j])] = _invert(rng, means[j], left[j], mass[j], _TERMS) if left[j] > 0 else int(count[j])


@inline
def _large_poissons(rng: Array, room: Poissons, size: int) -> None:
    """Finish the open draws with large means. Short loops overlap better than one long one, which waits on itself."""
    words, places, work = room.words, room.places[0], room.work
    means, u, v, count, b, spare = work[0], work[1], work[2], work[3], work[4], work[5]
    for _ in range(MAX_REJECTIONS):
        if size == 0:
            return
        for j in range(size):
            count[j], b[j] = _propose(means[j], u[j])
        for j in range(size):
            u[j], v[j], spare[j] = _terms(means[j], u[j], v[j], count[j], b[j])
        for j in range(size):
            u[j] = log_ratio(u[j], v[j], u[j] - v[j])
        for j in range(size):
            count[j] = _verdict(means[j], count[j], u[j], spare[j])
        tried, size = size, 0
        for j in range(tried):
            found, mean, place = count[j], means[j], places[j]
            room.counts[np.uint64(place)], means[np.uint64(size)], places[np.uint64(size)] = int(found), mean, place
            size += found < 0
        fill(rng, words, 2 * size)
        for j in range(size):
            u[j], v[j] = unit(words[2 * j]), unit(words[2 * j + 1])
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@helper
def poissons(rng: Array, room: Poissons, size: int) -> None:
    """counts[j] ~ Poisson(means[j]) for j < size, all independent, by loops that run by vectors.

    The first try accepts what lies under PTRS's squeeze, which is four in five of the large means.
    """
    means, counts, words, work, small, large = room.means, room.counts, room.words, room.work, 0, 0
    fill(rng, words, size)
    for j in range(size):
        u, top = unit(words[j]), np.int32((words[j] >> 52) & (2**_COARSE - 1))
        count, b = _propose(means[j], u)
        sure = (abs(u - 0.5) <= 0.43) & ((top + 1.0) / 2**_COARSE * (b - 2) <= 0.9277 * (b - 2) - 3.6224)
        counts[j] = whole(count) if sure & (means[j] >= _SMALL_MEAN) & (count < 2.0**51) else -1
    for start in range(0, size, 62):
        marks = 0
        for i in range(min(62, size - start)):
            marks |= (counts[np.uint64(start + i)] >> 63 & 1) << i
        while marks:  # sorted into two lists without a branch
            j, marks = start + lowest_bit(marks), marks & (marks - 1)
            mean, word, at, low = means[np.uint64(j)], words[np.uint64(j)], np.uint64(large), np.uint64(small)
            work[0, at], work[1, at], work[2, at] = mean, unit(word), (word >> 52) & (2**_COARSE - 1)
            work[6, low], room.places[0, at], room.places[1, low] = mean, j, j
            small, large = small + (mean < _SMALL_MEAN), large + (mean >= _SMALL_MEAN)
    fill(rng, words, large)
    for j in range(large):
        work[2, j] = (work[2, j] + unit(words[j])) / 2**_COARSE
    _large_poissons(rng, room, large)
    _small_poissons(rng, work[6, :small], room.places[1], counts, words, work)


@helper
def hypergeometric(rng: Array, size: int, marked: int, drawn: int) -> int:
    """The marked items among `drawn` that are taken without replacement from `size`.

    By Stadlober's (1990) ratio of uniforms, after symmetry has made both `marked` and `drawn` at most half.
    """
    few, fewer = min(marked, size - marked), min(drawn, size - drawn)
    few, fewer = max(few, fewer), min(few, fewer)
    found = -1
    if fewer <= 8:
        found = 0
        for i in range(fewer):
            found += below(rng, size - i) < few - found
    else:
        share, odds = few / size, fewer / (size - fewer)
        mode = np.floor((fewer + 1.0) * (few + 1.0) / (size + 2.0))
        width = 1.7155277699214135 * math.sqrt(fewer * share * (1 - share) * (size - fewer) / (size - 1) + 0.5)
        for _ in range(MAX_REJECTIONS):
            u = uniform(rng)
            d = np.floor(fewer * share - mode + 0.5 + (width + 0.8989161620588988) * (uniform(rng) - 0.5) / u)
            if 0 <= mode + d <= fewer:
                ratio = log_binomial_ratio(float(few), odds, mode, d)
                if 2 * math.log(u) <= ratio + log_binomial_ratio(float(size - few), odds, fewer - mode, -d):
                    found = int(mode + d)
                    break
        if found < 0:
            raise RuntimeError("the hypergeometric sampler reached its cap on rejections")
    if 2 * marked > size:
        found = min(drawn, size - drawn) - found
    return marked - found if 2 * drawn > size else found
