"""Kullback-Leibler balls: max q·u over KL(p̂‖q) <= d.

By duality that is the minimum over ν >= max u of ν - exp(Σ p̂ ln(ν - u) - d). Here max u = 0, and the
minimum is at ν = 0 or where F(ν) = Σ p̂ ln(ν - u) + ln Σ p̂/(ν - u), which falls to 0, equals d.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper, reduction
from ...jit.vectors import log_ratio
from .rows import Rows

MAX_STEPS = 200  # bisection alone would need fewer than 40
_FLOOR = 1e-16  # the least ν, as a share of the mean shortfall; a smaller one changes no digit
_LANES = 4  # rows are padded to whole vectors


class KLBalls(NamedTuple):
    rows: Rows
    reward: Array  # [pairs] optimistic rewards
    radius: Array  # [pairs] d
    guess: Array  # [pairs] the last sweep's ν over the mean shortfall, or 0
    work: Array  # [2, S] one row's p̂, and its states' shortfalls

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        rows = self.rows
        for j in range(q.size):
            pair = phase * q.size + j
            q[j] = self.reward[pair]
            if rows.length[pair] > 0:
                row = slice(rows.first[pair], rows.first[pair] + rows.length[pair])
                guess = self.guess[pair] if sweep > 0 else 0.0
                value, self.guess[pair] = maximise(
                    rows.state[row], rows.weight[row], u, self.radius[pair], guess, self.work
                )
                q[j] += value


def new_kl_balls(rows: Rows, states: int) -> KLBalls:
    reward, radius, guess = np.zeros((3, rows.total.size))
    return KLBalls(rows, reward, radius, guess, np.zeros((2, states + _LANES)))


@reduction
def _sums(p: Array, shortfall: Array, size: int, nu: float) -> tuple[float, float, float]:
    """With z = (shortfall - 1)/(ν + 1): the means of ln(1 + z), z²/(1 + z) and z²/(1 + z)²."""
    logs = excess = squares = 0.0
    for k in range(size):
        relative = (shortfall[k] - 1) / (nu + shortfall[k])
        logs += p[k] * log_ratio(nu + shortfall[k], nu + 1, shortfall[k] - 1)
        excess += p[k] * (shortfall[k] - 1) * relative
        squares += p[k] * relative * relative
    return logs, excess / (nu + 1), squares


@helper
def maximise(state: Array, weight: Array, u: Array, d: float, guess: float, work: Array) -> tuple[float, float]:
    """The maximum for one row, and the guess for next time, by Newton's method on ln F against ln ν, in a bracket.

    Everything is written in deviations z from the mean, because ν is about 1e6 when d is 1e-12.
    """
    p, shortfall, size = work[0], work[1], -(-state.size // _LANES) * _LANES
    total, mean, variance = 0.0, 0.0, 0.0
    for k in range(state.size):
        shortfall[k] = -u[np.uint32(state[k])]
        total += weight[k]
        mean += weight[k] * shortfall[k]
    mean /= total
    if mean <= 0 or state.size == 1:
        return -mean * math.exp(-d), 0.0
    for k in range(state.size):
        p[k], shortfall[k] = weight[k] / total, shortfall[k] / mean
    for k in range(state.size, size):
        p[k], shortfall[k] = 0.0, 1.0
    for k in range(0 if guess > 0 else state.size):
        variance += p[k] * (shortfall[k] - 1) ** 2
    low, high = 0.0, np.inf
    nu = guess if guess > 0 else max(math.sqrt(variance / (2 * d)) - 1, 0.1)
    for _ in range(MAX_STEPS):
        logs, excess, squares = _sums(p, shortfall, size, nu)
        f = logs + math.log1p(excess)
        low, high = (nu, high) if f > d else (low, nu)
        slope = nu * (squares - excess * excess) / ((nu + 1) * (1 + excess))  # -dF/d ln ν
        step = math.log(f / d) * f / slope if f > 0 and slope > 0 else -np.inf
        # The error in the value is second order in the step, and first order in a ν that is about to vanish.
        if abs(step) < 1e-6 or high <= _FLOOR or high <= low * (1 + 1e-6):
            return -mean * (1 + (nu + 1) * math.expm1(logs - d)), nu
        nu = max(nu * math.exp(min(max(step, -40.0), 40.0)), _FLOOR)
        if not low < nu < high:
            nu = math.sqrt(low * high) if high < np.inf else 4 * low
    raise RuntimeError("the Kullback-Leibler maximum reached its cap on steps")
