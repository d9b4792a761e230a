"""Random draws inside kernels.

The generator is Doty-Humphrey's SFC64, word for word the same as `numpy.random.SFC64`. Its state is a
uint64[4] that kernels can keep in registers, which a NumPy `Generator` does not allow.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Array
from ..jit.kernels import helper, inline

_FEW_TRIALS = 16  # up to here, a power of 1 - p is as exact as a uniform draw, and quicker than a logarithm
MAX_REJECTIONS = 10_000  # each try succeeds with probability above 1/2
State = tuple[Any, Any, Any, Any]


def streams(seed: int, run: int) -> Array:
    """Generator states uint64[3, 4] for one run: transitions, reward noise and the learner."""
    return np.random.SeedSequence(seed, spawn_key=(run,)).generate_state(12, np.uint64).reshape(3, 4)


@inline
def load_state(rng: Array) -> State:
    """A generator's state as a value, which a loop keeps in registers. `store_state` puts it back."""
    return rng[0], rng[1], rng[2], rng[3]


@inline
def store_state(rng: Array, state: State) -> None:
    rng[0], rng[1], rng[2], rng[3] = state


@inline
def sfc64(state: State) -> tuple[Any, State]:
    """One step of SFC64: the output word, and the new state."""
    a, b, c, counter = state
    word = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    return word, (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + word, counter + np.uint64(1))


@inline
def bits62(rng: Array) -> Any:
    """A uniform integer in [0, 2**62)."""
    word, state = sfc64(load_state(rng))
    store_state(rng, state)
    return np.int64(word >> np.uint64(2))


@helper
def fill(rng: Array, words: Array, count: int) -> None:
    """Put the next words into int64[count]."""
    state = load_state(rng)
    for j in range(count):
        word, state = sfc64(state)
        words[j] = np.int64(word)
    store_state(rng, state)


@inline
def next_uniform(state: State) -> tuple[float, State]:
    """A uniform double strictly between 0 and 1, and the new state."""
    word, state = sfc64(state)
    return (np.int64(word >> np.uint64(12)) + 0.5) * 2.0**-52, state


@inline
def uniform(rng: Array) -> float:
    value, state = next_uniform(load_state(rng))
    store_state(rng, state)
    return value


@helper
def below(rng: Array, n: int) -> int:
    """An exactly uniform integer in [0, n)."""
    mask = n - 1
    for power in range(6):
        mask |= mask >> (1 << power)
    for _ in range(MAX_REJECTIONS):
        value = bits62(rng) & mask
        if value < n:
            return value
    raise RuntimeError("the integer sampler reached its cap on rejections")


@inline
def stirling_tail(k: float) -> float:
    """ln k! minus Stirling's formula (k + 1/2) ln(k + 1) - (k + 1) + ln sqrt(2 pi)."""
    if k < 30:
        return math.lgamma(k + 1) - (k + 0.5) * math.log(k + 1) + (k + 1) - 0.5 * math.log(2 * math.pi)
    x = 1 / (k + 1)
    return x * (1 / 12 - x * x * (1 / 360 - x * x * (1 / 1260 - x * x / 1680)))


@inline
def log_binomial_ratio(n: float, odds: float, mode: float, d: float) -> float:
    """ln P(mode + d) - ln P(mode) for Binomial(n, p) with odds = p/(1 - p).

    Written with log1p, since the textbook form loses every digit by n = 1e15.
    """
    k = mode + d
    return (
        d * math.log(odds * (n - k + 1) / (k + 1))
        - (mode + 0.5) * math.log1p(d / (mode + 1))
        - (n - mode + 0.5) * math.log1p(-d / (n - mode + 1))
        + (stirling_tail(mode) + stirling_tail(n - mode) - stirling_tail(k) - stirling_tail(n - k))
    )


@helper
def _rare_binomial(rng: Array, n: float, p: float) -> int:
    """Binomial(n, p) for p <= 1/2: inversion if the mean is small, else Hörmann's (1993) BTRS rejection."""
    odds = p / (1 - p)
    if n * p < 10:
        none = (1 - p) ** int(n) if n <= _FEW_TRIALS else math.exp(n * math.log1p(-p))
        for _ in range(MAX_REJECTIONS):
            u, mass = uniform(rng), none
            for k in range(int(min(n, 100.0)) + 1):  # beyond 100 lies less than 1e-60
                if u <= mass:
                    return k
                u -= mass
                mass *= odds * (n - k) / (k + 1)
    else:
        deviation = math.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * deviation
        a = -0.0873 + 0.0248 * b + 0.01 * p
        mode = np.floor((n + 1) * p)
        centre = (n * p - mode) + 0.5
        for _ in range(MAX_REJECTIONS):
            u, v = uniform(rng) - 0.5, uniform(rng)
            edge = 0.5 - abs(u)
            d = np.floor((2 * a / edge + b) * u + centre)
            if not 0 <= mode + d <= n:
                continue
            if edge >= 0.07 and v * b <= 0.92 * b - 4.2:
                return int(mode + d)
            height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b)
            if math.log(height) <= log_binomial_ratio(n, odds, mode, d):
                return int(mode + d)
    raise RuntimeError("the binomial sampler reached its cap on rejections")


@inline
def binomial(rng: Array, n: int, yes: float, no: float) -> int:
    """Successes in n trials at odds `yes : no`. Odds keep both tails precise, which one probability cannot."""
    rare = min(yes, no)
    count = _rare_binomial(rng, float(n), rare / (yes + no)) if rare > 0 and n > 0 else 0
    return count if yes <= no else n - count


@inline
def coin(rng: Array, yes: float, no: float) -> int:
    """`binomial` for one trial, from the same draw."""
    rare = min(yes, no)
    count = int(uniform(rng) > 1 - rare / (yes + no)) if rare > 0 else 0
    return count if yes <= no else 1 - count
