"""Poisson and hypergeometric draws that keep their precision at counts of 1e15."""

import math

import numpy as np

from .jit import Array, helper, inline
from .rng import MAX_REJECTIONS, below, bits62, log_binomial_ratio, sfc64, stirling_tail, uniform

_SMALL_MEAN = 10.0  # Hörmann's hat holds from here on
_COARSE = 12  # bits of a word that go to the height of a point; the other 52 go to its place
SCRATCH_ROWS = 2


@inline
def _hat(mean: float) -> tuple[float, float]:
    """The a and b of Hörmann's (1993) PTRS."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    return -0.059 + 0.02483 * b, b


@inline
def _propose(mean: float, u: float, v: float) -> tuple[float, bool]:
    """The count at u in (-1/2, 1/2), and whether every height up to v lies under the distribution there."""
    (a, b), edge, whole = _hat(mean), 0.5 - abs(u), np.floor(mean)
    count = whole + np.floor((2 * a / edge + b) * u + (mean - whole + 0.43))
    return count, (edge >= 0.07) & (v * (b - 2) <= 0.9277 * (b - 2) - 3.6224)


@inline
def log_poisson(mean: float, count: float) -> float:
    """ln P(count) + ln √(2π(count + 1)), without the cancellation of the textbook form."""
    x = (count + 1 - mean) / mean
    return (count + 1 - mean) - count * math.log1p(x) - stirling_tail(count)


@inline
def _accepts(mean: float, u: float, v: float, count: float) -> bool:
    (a, b), edge = _hat(mean), 0.5 - abs(u)
    if count < 0 or (edge < 0.013 and v > edge):
        return False
    height = v * (1.1239 + 1.1328 / (b - 3.4)) * math.sqrt(2 * math.pi * (count + 1)) / (a / (edge * edge) + b)
    return math.log(height) <= log_poisson(mean, count)


@helper
def poisson(rng: Array, mean: float) -> int:
    """Poisson(mean): by inversion if the mean is small, else by PTRS rejection."""
    for _ in range(MAX_REJECTIONS):
        if mean < _SMALL_MEAN:
            u, mass = uniform(rng), math.exp(-mean)
            for k in range(100):  # beyond lies less than 1e-60
                if u <= mass:
                    return k
                u -= mass
                mass *= mean / (k + 1)
        else:
            u, v = uniform(rng) - 0.5, uniform(rng)
            count, sure = _propose(mean, u, v)
            if sure or _accepts(mean, u, v, count):
                return int(count)
    raise RuntimeError("the Poisson sampler reached its cap on rejections")


@inline
def _place(word: int) -> float:
    """u in (-1/2, 1/2) from the low bits of a word, by way of a double between 1 and 2."""
    return np.int64((word & (2**52 - 1)) | (1023 << 52)).view(np.float64) - 1.5 + 2.0**-53


@helper
def poissons(rng: Array, total: float, chance: Array, out: Array, scratch: Array) -> None:
    """out[j] ~ Poisson(total·chance[j]), all independent. scratch is int64[SCRATCH_ROWS, at least as long].

    The first try of PTRS is made for the whole row without a branch, and settles four entries in five.
    """
    words, open_ = scratch[0], scratch[1]
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    for j in range(chance.size):
        word, a, b, c, counter = sfc64(a, b, c, counter)
        words[j] = word
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    for j in range(chance.size):
        mean, top = total * chance[j], np.int32((words[j] >> 52) & (2**_COARSE - 1))
        count, sure = _propose(mean, _place(words[j]), (top + 1.0) / 2**_COARSE)
        sure &= (mean >= _SMALL_MEAN) & (count < 2.0**51)
        out[j] = np.float64(count + 2.0**52).view(np.int64) & (2**52 - 1) if sure else -1
    unsettled = 0
    for j in range(chance.size):
        open_[np.uint64(unsettled)] = j
        unsettled += out[j] < 0
    for i in range(unsettled):
        at = np.uint64(open_[i])
        mean, u = total * chance[at], _place(words[at])
        if mean >= _SMALL_MEAN:
            v = (((words[at] >> 52) & (2**_COARSE - 1)) + (bits62(rng) >> 22) * 2.0**-40 + 2.0**-41) / 2**_COARSE
            count, sure = _propose(mean, u, v)
            if sure or _accepts(mean, u, v, count):
                out[at] = int(count)
                continue
        out[at] = poisson(rng, mean)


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
