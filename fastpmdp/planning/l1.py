"""The paper's confidence sets: the radii of Eq. 1 and 2, the L1 balls round p̂, and the maximum over a ball."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.kernels import helper, inline
from .rows import Counts, Ranking, Rows, count_matrix, estimates, fetch_earlier, new_ranking, rank_entries, rank_states


@inline
def _check(t: float, size: int, actions: int, delta: float) -> None:
    if not (t >= 1 and size >= 1 and actions >= 1 and 0 < delta < 1):
        raise InputError("a radius needs t, the states and the actions to be at least 1, and 0 < delta < 1")


@inline
def transition_radius(t: float, n: Any, dimension: int, actions: int, delta: float) -> Any:
    """The paper's Eq. 1: ‖p - p̂‖₁ <= √(14 S N ln(2At/δ)/n).

    Parameters
    ----------
    t : number
        The episode's first step, counted from 1.
    n : number or array
        The visits of a pair. As in the paper, 0 counts as 1.
    dimension : int
        S·N in the paper, and S in its Remark.
    actions : int
        A.
    delta : float
        δ, the chance that the sets may fail.

    Examples
    --------
    >>> fp.planning.transition_radius(6000, np.array([0, 400, 10_000]), 2 * 15, 2, 0.05).round(2).tolist()
    [74.12, 3.71, 0.74]
    """
    _check(t, dimension, actions, delta)
    return np.sqrt(14 * dimension * np.log(2.0 * actions * t / delta) / np.maximum(n, 1))


@inline
def reward_radius(t: float, n: Any, states: int, actions: int, delta: float) -> Any:
    """The paper's Eq. 2: |r - r̂| <= √(7 ln(2SAt/δ)/(2n)), for rewards in [0, 1].

    Parameters
    ----------
    t : number
        The episode's first step, counted from 1.
    n : number or array
        The visits of a pair. As in the paper, 0 counts as 1.
    states, actions : int
        S and A.
    delta : float
        δ, the chance that the sets may fail.

    Examples
    --------
    >>> fp.planning.reward_radius(6000, 400, 2, 2, 0.05).round(2).item()
    0.35
    """
    _check(t, states, actions, delta)
    return np.sqrt(7 * np.log(2.0 * states * actions * t / delta) / (2 * np.maximum(n, 1)))


# The balls

WHOLE = 2.0  # from this radius on, a ball holds every distribution
_FEW = 12  # if fewer than one ball in so many is smaller than that, they are taken one by one
_NARROW = 4  # as they are in a phase with up to so many pairs, which would not fill a vector


@inline
def l1_step(counts: Array, n: float, radius: float, u: Array, worst_first: Array, state: Array | None) -> float:
    """max p·u over ‖p - p̂‖₁ <= radius, where p̂ = counts/n and max u = 0 (Jaksch, Ortner and Auer 2010, Fig. 2).

    Up to radius/2 of mass moves to the best next state, from the worst ones first. There it adds nothing, so the
    maximum is the sum over the mass that stays. `worst_first` lists places in `counts` by rising value. They stand
    for the next states `state[k]`, or are next states themselves.
    """
    movable = radius / 2
    value = 0.0
    for i in range(worst_first.size):
        k = worst_first[i]
        p_hat = counts[k] * (1 / n)
        moved = min(movable, p_hat)
        movable -= moved
        value += (p_hat - moved) * u[k if state is None else state[k]]
    return value


class L1Balls(NamedTuple):
    """For each pair, the rows within `radius` of p̂ in L1. An unvisited pair may go anywhere.

    Attributes
    ----------
    radius : [M·S·A]
    reward : [M·S·A]
        The upper end of the reward's interval. The backup cuts it to `ceiling`.
    """

    rows: Rows
    table: Array  # [M, S, S·A] the counts, next state first; empty if they are sparse, and only in `rows`
    reward: Array
    radius: Array
    ceiling: float
    ranking: Ranking
    running: Array  # [S·A] scratch

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        """The two inner maxima of Algorithm 2: q = max r + max p·u, where max u = 0."""
        first = phase * q.size
        _fetch_ahead(self, phase, u.size, q.size)
        informed = 0
        for j in range(q.size):
            q[j] = 0.0  # a ball that holds every distribution puts all its mass on the best state
            informed += self.radius[first + j] < WHOLE

        if informed > 0:
            rank_states(self.ranking, phase, u)
            if self.table.size and q.size > _NARROW and _FEW * informed >= q.size:
                _step_all_pairs(self, phase, u, q)
            else:
                _step_each_pair(self, phase, u, q)

        for j in range(q.size):
            reward = self.reward[first + j]
            q[j] += reward if reward < self.ceiling else self.ceiling

    def holds(self, pairs: Array, p: sparse.csr_array) -> Array:
        """Whether each of these pairs' balls holds its row of p."""
        distance = abs(estimates(count_matrix(self.rows, self.table, p.shape[1]))[pairs] - p).sum(axis=1)
        return (distance <= self.radius[pairs]) | (self.rows.total[pairs] == 0)


@inline
def _fetch_ahead(balls: L1Balls, phase: int, states: int, pairs: int) -> None:
    fetch_earlier(balls.radius, phase, pairs)
    fetch_earlier(balls.reward, phase, pairs)
    fetch_earlier(balls.rows.total, phase, pairs)
    fetch_earlier(balls.table, phase, pairs * states)
    fetch_earlier(balls.ranking.order, phase, states)


@helper
def _step_each_pair(balls: L1Balls, phase: int, u: Array, q: Array) -> None:
    """`l1_step` for each of a phase's pairs whose ball excludes something."""
    rows, ranking = balls.rows, balls.ranking
    for j in range(q.size):
        pair = phase * q.size + j
        n, radius = rows.total[pair], balls.radius[pair]
        if n == 0 or radius >= WHOLE:
            continue
        if balls.table.size:
            q[j] = l1_step(balls.table[phase, :, j], n, radius, u, ranking.order[phase], None)
        else:  # over the observed next states alone
            rank_entries(ranking, rows, pair)
            worst_first = ranking.entries[rows.first[pair] : rows.first[pair] + rows.length[pair]]
            q[j] = l1_step(rows.weight, n, radius, u, worst_first, rows.state)


def new_l1_balls(stats: Counts, ceiling: float = np.inf) -> L1Balls:
    """L1 balls round the estimates, for a compiled learner whose `prepare` fills in `reward` and `radius`.

    Parameters
    ----------
    stats
        What `build` is given. The balls follow it as it grows.
    ceiling : float, default inf
        No optimistic reward exceeds it.
    """
    period, states, actions = stats.shape
    reward, radius = np.zeros((2, period * states * actions))
    ranking = new_ranking(stats.rows, period, states)
    return L1Balls(stats.rows, stats.table, reward, radius, float(ceiling), ranking, np.empty(states * actions))


# `l1_step` for many pairs at once


@inline
def _positive(x: float) -> float:
    return x if x > 0 else 0.0


@helper
def _step_all_pairs(balls: L1Balls, phase: int, u: Array, q: Array) -> None:
    """`l1_step` for a whole phase of a dense table, at the speed of a matrix product.

    With the states in rising order of value, and c_i the running sum of p̂, the mass that stays at or below state i is
    max(c_i - radius/2, 0). So

        max p·u = u_best - Σ_i max(c_i - radius/2, 0)·(u_(i+1) - u_i).

    That sum has no branch, so it runs by vectors. It is taken on counts, and then divided by n. A pass takes four next
    states, so that the running sums are loaded a quarter as often.
    """
    table, order, running = balls.table[phase], balls.ranking.order[phase], balls.running
    n, radius = balls.rows.total[phase * q.size :], balls.radius[phase * q.size :]
    for j in range(q.size):
        running[j] = -n[j] * min(radius[j], 2.0) / 2
    last = u.size - 1
    for i in range(0, last, 4):
        # Past the best state the gaps are 0, so repeating it adds nothing.
        s0, s1 = order[i], order[min(i + 1, last)]
        s2, s3 = order[min(i + 2, last)], order[min(i + 3, last)]
        gap0, gap1 = u[s1] - u[s0], u[s2] - u[s1]
        gap2, gap3 = u[s3] - u[s2], u[order[min(i + 4, last)]] - u[s3]
        p0, p1 = table[s0], table[s1]
        p2, p3 = table[s2], table[s3]
        for j in range(q.size):
            c0 = running[j] + p0[j]
            c1 = c0 + p1[j]
            c2 = c1 + p2[j]
            c3 = c2 + p3[j]
            running[j] = c3
            q[j] -= (_positive(c0) * gap0 + _positive(c1) * gap1) + (_positive(c2) * gap2 + _positive(c3) * gap3)
    for j in range(q.size):
        q[j] /= n[j] if n[j] > 0 else 1.0
