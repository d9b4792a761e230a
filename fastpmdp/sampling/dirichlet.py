"""Dirichlet draws inside kernels, and the exponential, normal and gamma draws that they are made of."""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..jit.kernels import helper, inline, reduction
from .rng import MAX_REJECTIONS, bits62, load_state, next_uniform, store_state, uniform

_LAYERS = 256
# Where the tail begins, for which all layers of a ziggurat have the same area (Marsaglia and Tsang 2000).
_EXPONENTIAL_TAIL = 7.69711747013104972
_NORMAL_TAIL = 3.6541528853610088
_LEAST_LOG = -300.0  # of a gamma draw, so that none is subnormal
_LIGHT = 0.15  # below this total weight, all of a row's gamma draws could be that small
_NEGLIGIBLE = 2.0**-53  # the share of a row that is lost to rounding anyway
_THIN = 1 / 8  # a prior up to this is quicker to hand out by breaking sticks
_MOST_STICKS = 10**9


def _ziggurat(
    tail: float, tail_area: float, density: Callable[[float], float], inverse: Callable[[float], float]
) -> tuple[Array, Array]:
    """The widths [layers + 1] of layers of equal area under a falling density, and the density at each width.

    The lowest layer includes the tail, and so is wider than where that begins.
    """
    area = tail * density(tail) + tail_area
    widths = [area / density(tail), tail]
    while len(widths) < _LAYERS:
        widths.append(inverse(density(widths[-1]) + area / widths[-1]))
    widths.append(0.0)
    return np.array(widths), np.array([density(width) for width in widths])


_EXPONENTIAL_X, _EXPONENTIAL_Y = _ziggurat(
    _EXPONENTIAL_TAIL, math.exp(-_EXPONENTIAL_TAIL), lambda x: math.exp(-x), lambda y: -math.log(y)
)
_NORMAL_X, _NORMAL_Y = _ziggurat(
    _NORMAL_TAIL,
    math.sqrt(math.pi / 2) * math.erfc(_NORMAL_TAIL / math.sqrt(2)),
    lambda x: math.exp(-x * x / 2),
    lambda y: math.sqrt(-2 * math.log(y)),
)


@inline
def _point(rng: Array, widths: Array) -> tuple[int, float, float]:
    """From one word: a layer, a place along it, and a sign."""
    bits = bits62(rng)
    layer = bits & (_LAYERS - 1)
    sign = -1.0 if bits & _LAYERS else 1.0
    return layer, ((bits >> 10) + 0.5) * 2.0**-52 * widths[layer], sign


@inline
def _height(rng: Array, heights: Array, layer: int) -> float:
    return heights[layer] + uniform(rng) * (heights[layer + 1] - heights[layer])


@inline
def exponential(rng: Array) -> float:
    """Exponential(1), by the ziggurat."""
    layer, x, _ = _point(rng, _EXPONENTIAL_X)
    return x if x < _EXPONENTIAL_X[layer + 1] else _exponential_at_edge(rng, layer, x)


@helper
def _exponential_at_edge(rng: Array, layer: int, x: float) -> float:
    for _ in range(MAX_REJECTIONS):
        if x < _EXPONENTIAL_X[layer + 1]:
            return x
        if layer == 0:
            return _EXPONENTIAL_TAIL - math.log(uniform(rng))
        if _height(rng, _EXPONENTIAL_Y, layer) < math.exp(-x):
            return x
        layer, x, _sign = _point(rng, _EXPONENTIAL_X)
    raise RuntimeError("the exponential sampler reached its cap on rejections")


@inline
def normal(rng: Array) -> float:
    """Normal(0, 1), by the ziggurat."""
    layer, x, sign = _point(rng, _NORMAL_X)
    return sign * (x if x < _NORMAL_X[layer + 1] else _normal_at_edge(rng, layer, x))


@helper
def _normal_at_edge(rng: Array, layer: int, x: float) -> float:
    for _ in range(MAX_REJECTIONS):
        if layer == 0 and x >= _NORMAL_TAIL:  # Marsaglia (1964), which is tried until it succeeds
            excess = -math.log(uniform(rng)) / _NORMAL_TAIL
            if -2 * math.log(uniform(rng)) > excess * excess:
                return _NORMAL_TAIL + excess
        elif x < _NORMAL_X[layer + 1] or _height(rng, _NORMAL_Y, layer) < math.exp(-x * x / 2):
            return x
        else:
            layer, x, _sign = _point(rng, _NORMAL_X)
    raise RuntimeError("the normal sampler reached its cap on rejections")


@helper
def gamma(rng: Array, shape: float) -> float:
    """Gamma(shape, 1) for shape >= 1, by Marsaglia and Tsang (2000)."""
    if shape == 1:
        return exponential(rng)
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    for _ in range(MAX_REJECTIONS):
        z = normal(rng)
        y = c * z
        if y > -1:
            growth = y * (3 + y * (3 + y))  # (1 + y)**3 - 1, without cancellation at large shapes
            u, square = uniform(rng), z * z
            if u < 1 - 0.0331 * square * square or math.log(u) < square / 2 + d * (3 * math.log1p(y) - growth):
                return d * (1 + y) ** 3
    raise RuntimeError("the gamma sampler reached its cap on rejections")


@inline
def any_gamma(rng: Array, shape: float) -> float:
    """Gamma(shape, 1) for shape > 0. Below 1 it is Gamma(shape + 1)·U^(1/shape)."""
    if shape == 1:
        return exponential(rng)
    if shape > 1:
        return gamma(rng, shape)
    return gamma(rng, shape + 1) * math.exp(max(-exponential(rng) / shape, _LEAST_LOG))


@reduction
def _sum(p: Array) -> float:
    total = 0.0
    for s in range(p.size):
        total += p[s]
    return total


@helper
def dirichlet(rng: Array, p: Array, prior: float) -> None:
    """Replace the counts p [S] by a draw from Dirichlet(prior + p)."""
    if _sum(p) + prior * p.size < _LIGHT:
        _gammas_by_logarithms(rng, p, prior)
    elif prior <= _THIN:
        _gammas_by_sticks(rng, p, prior)
    else:
        for s in range(p.size):
            p[s] = any_gamma(rng, prior + p[s])
    scale = 1 / _sum(p)
    for s in range(p.size):
        p[s] *= scale


@helper
def _gammas_by_logarithms(rng: Array, p: Array, prior: float) -> None:
    """p[s] = Gamma(prior + p[s]), divided by the largest."""
    top = -np.inf
    for s in range(p.size):
        shape = prior + p[s]
        p[s] = math.log(gamma(rng, shape + 1)) - exponential(rng) / shape
        top = max(top, p[s])
    for s in range(p.size):
        p[s] = math.exp(max(p[s] - top, _LEAST_LOG))


@helper
def _gammas_by_sticks(rng: Array, p: Array, prior: float) -> None:
    """p[s] = Gamma(prior + p[s]), at a cost that follows the counts above 0, and not S.

    The priors' part is Gamma(θ) in all, with θ = S·prior. It is handed out to states drawn at random, each of which
    gets the share Beta(1, θ) of what is left (Sethuraman 1994), until that is lost to rounding.
    """
    weight = prior * p.size
    left = total = any_gamma(rng, weight)
    for s in range(p.size):
        if p[s] > 0:
            p[s] = any_gamma(rng, p[s])
            total += p[s]
    is_uniform = abs(weight - 1) <= 2 * _NEGLIGIBLE  # as by default, which spares a power
    state = load_state(rng)
    for _ in range(_MOST_STICKS):
        if left <= _NEGLIGIBLE * total:
            store_state(rng, state)
            return
        share, state = next_uniform(state)
        place, state = next_uniform(state)
        kept = left * (share if is_uniform else share ** (1 / weight))
        p[min(int(place * p.size), p.size - 1)] += left - kept
        left = kept
    raise RuntimeError("the Dirichlet sampler reached its cap on sticks")
