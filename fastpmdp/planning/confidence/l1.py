"""The paper's confidence sets: for each pair an L1 ball round p̂, and an interval round r̂."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...jit.kernels import helper, inline
from .l1_table import column_steps, table_steps
from .rows import Counts, Ranking, Rows, count_matrix, estimates, new_ranking, rank_entries, rank_states

WHOLE = 2.0  # from this radius on, a ball holds every distribution
_FEW = 12  # if fewer than one ball in so many is smaller than that, they are taken one by one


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
        first = phase * q.size
        n, radius = self.rows.total[first:], self.radius[first:]
        informed = 0
        for j in range(q.size):
            informed += radius[j] < WHOLE
            q[j] = 0.0
        if informed > 0:
            rank_states(self.ranking, phase, u)
            if self.table.size == 0:
                _row_steps(self, first, u, q)
            elif _FEW * informed < q.size:
                column_steps(self.table[phase], n, radius, self.ranking.order[phase], u, q)
            else:
                table_steps(self.table[phase], n, radius, self.ranking.order[phase], u, self.running, q)
        for j in range(q.size):
            reward = self.reward[first + j]
            q[j] += reward if reward < self.ceiling else self.ceiling

    def holds(self, pairs: Array, p: sparse.csr_array) -> Array:
        """Whether each of these pairs' balls holds its row of p."""
        distance = abs(estimates(count_matrix(self.rows, self.table, p.shape[1]))[pairs] - p).sum(axis=1)
        return (distance <= self.radius[pairs]) | (self.rows.total[pairs] == 0)


@helper
def _row_steps(balls: L1Balls, first: int, u: Array, q: Array) -> None:
    """The L1 step for a phase's pairs, each over its observed next states alone."""
    rows = balls.rows
    for j in range(q.size):
        pair = first + j
        if balls.radius[pair] < WHOLE and rows.total[pair] > 0:
            rank_entries(balls.ranking, rows, pair)
            worst_first = balls.ranking.entries[rows.first[pair] : rows.first[pair] + rows.length[pair]]
            q[j] = l1_step(rows.weight, rows.total[pair], balls.radius[pair], u, worst_first, rows.state)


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
