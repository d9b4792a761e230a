"""Kullback-Leibler balls: max q·u over KL(p̂‖q) <= d.

By duality that is the minimum over ν >= max u of ν - exp(Σ p̂ ln(ν - u) - d). Here max u = 0, and the
minimum is at ν = 0 or where F(ν) = Σ p̂ ln(ν - u) + ln Σ p̂/(ν - u), which falls to 0, equals d.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..jit.kernels import helper, inline, reduction
from ..jit.vectors import log_ratio
from .rows import Counts, Rows, by_entry, estimates

MAX_STEPS = 200  # bisection alone would need fewer than 40
_FLOOR = 1e-16  # the least ν, as a share of the mean shortfall; a smaller one changes no digit
_LANES = 4  # rows are padded to whole vectors
_PRECISION = 1e-6  # of ln ν. The error in the value is second order in that
_LEAST_START = 0.1  # for ν, where the quadratic approximation gives less
_LONGEST_STEP = 40.0  # in ln ν
_EXPANSION = 4.0  # of ν, while the bracket has no upper end


class KLBalls(NamedTuple):
    """For each pair, the rows q with KL(p̂‖q) <= radius. An unvisited pair may go anywhere.

    Attributes
    ----------
    radius : [M·S·A]
    reward : [M·S·A]
        The upper end of the reward's interval.
    """

    rows: Rows
    reward: Array
    radius: Array
    guess: Array  # [pairs] the last sweep's ν over the mean shortfall, or 0 if there is none
    work: Array  # [2, S] one row's p̂, and its states' shortfalls

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        rows = self.rows
        for j in range(q.size):
            pair = phase * q.size + j
            q[j] = self.reward[pair]
            if rows.length[pair] > 0:
                row = slice(rows.first[pair], rows.first[pair] + rows.length[pair])
                guess = self.guess[pair] if sweep > 0 else 0.0
                value, guess = maximise(rows.state[row], rows.weight[row], u, self.radius[pair], guess, self.work)
                self.guess[pair] = guess
                q[j] += value

    def holds(self, pairs: Array, p: sparse.csr_array) -> Array:
        """Whether each of these pairs' balls holds its row of p."""
        from scipy.special import rel_entr

        p_hat = estimates(by_entry(self.rows, self.rows.weight, p.shape[1]))[pairs].tocoo()
        terms = rel_entr(p_hat.data, p[p_hat.row, p_hat.col]) if p_hat.nnz else p_hat.data
        return np.bincount(p_hat.row, terms, pairs.size) <= self.radius[pairs]


def new_kl_balls(stats: Counts) -> KLBalls:
    """Kullback-Leibler balls round the estimates, for a compiled learner whose `prepare` sets `reward` and `radius`.

    Parameters
    ----------
    stats
        What `build` is given. The balls follow it as it grows.
    """
    pairs = stats.rows.total.size
    work = np.zeros((2, stats.shape[1] + _LANES))
    return KLBalls(stats.rows, np.zeros(pairs), np.zeros(pairs), np.zeros(pairs), work)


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


@inline
def _first_guess(p: Array, shortfall: Array, size: int, d: float) -> float:
    """F is about variance/(2(ν + 1)²) for a large ν."""
    variance = 0.0
    for k in range(size):
        variance += p[k] * (shortfall[k] - 1) ** 2
    return max(math.sqrt(variance / (2 * d)) - 1, _LEAST_START)


@helper
def maximise(state: Array, weight: Array, u: Array, d: float, guess: float, work: Array) -> tuple[float, float]:
    """The maximum for one row, and the guess for next time, by Newton's method on ln F against ln ν, in a bracket.

    Everything is written in deviations z from the mean, because ν is about 1e6 when d is 1e-12.
    """
    p, shortfall = work[0], work[1]
    total = mean = 0.0
    for k in range(state.size):
        shortfall[k] = -u[state[k]]
        total += weight[k]
        mean += weight[k] * shortfall[k]
    mean /= total
    if mean <= 0 or state.size == 1 or d <= 0:
        return -mean * math.exp(-d), 0.0
    size = (state.size + _LANES - 1) // _LANES * _LANES
    for k in range(state.size):
        p[k] = weight[k] / total
        shortfall[k] /= mean
    for k in range(state.size, size):
        p[k], shortfall[k] = 0.0, 1.0

    low, high = 0.0, np.inf
    nu = guess if guess > 0 else _first_guess(p, shortfall, size, d)
    for _ in range(MAX_STEPS):
        logs, excess, squares = _sums(p, shortfall, size, nu)
        f = logs + math.log1p(excess)
        if f > d:
            low = nu
        else:
            high = nu
        slope = nu * (squares - excess * excess) / ((nu + 1) * (1 + excess))  # -dF/d ln ν
        step = math.log(f / d) * f / slope if f > 0 and slope > 0 else -np.inf
        if abs(step) < _PRECISION or high <= _FLOOR or high <= low * (1 + _PRECISION):
            return -mean * (1 + (nu + 1) * math.expm1(logs - d)), nu
        nu = max(nu * math.exp(min(max(step, -_LONGEST_STEP), _LONGEST_STEP)), _FLOOR)
        if not low < nu < high:
            nu = math.sqrt(low * high) if high < np.inf else _EXPANSION * low
    raise RuntimeError("the Kullback-Leibler maximum reached its cap on steps")
