"""L1 balls: max p·u over ‖p - p̂‖₁ <= radius.

Up to radius/2 of mass moves to the best next state, from the worst ones first. With the states in rising
order of value and c_i the running sum of p̂, that is

    max p·u = u_best - Σ_i max(c_i - radius/2, 0)·(u_{i+1} - u_i).

The sum has no branch, and is 0 for an unvisited pair. It is taken on weights, and divided by their total.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper
from .rows import Ranking, Rows, new_ranking, rank_entries, rank_states


class L1Balls(NamedTuple):
    rows: Rows
    table: Array  # [N, S, S·A] the weights, next state first; empty if they are sparse, and only in `rows`
    reward: Array  # [pairs] optimistic rewards
    slack: Array  # [pairs] the weight that may move: total·radius/2
    informed: Array  # int64[N] pairs whose ball is not the whole simplex
    ranking: Ranking
    running: Array  # [S·A]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        first = phase * q.size
        total, slack, reward = self.rows.total[first:], self.slack[first:], self.reward[first:]
        if self.informed[phase] == 0:
            for j in range(q.size):
                q[j] = reward[j]
            return
        rank_states(self.ranking, phase, u)
        if self.table.size == 0:
            _sparse_losses(self.rows, first, slack, self.ranking.work, u, q)
        elif 12 * self.informed[phase] < q.size:
            _column_losses(self.table[phase], total, slack, self.ranking.order[phase], u, q)
        else:
            _block_losses(self.table[phase], slack, self.ranking.order[phase], u, self.running, q)
        for j in range(q.size):
            q[j] = reward[j] - q[j] / (total[j] + (total[j] == 0))


def new_balls(rows: Rows, table: Array, shape: tuple[int, int, int]) -> L1Balls:
    period, states, actions = shape
    reward, slack = np.zeros((2, rows.total.size))
    ranking = new_ranking(period, states)
    return L1Balls(rows, table, reward, slack, np.zeros(period, np.int64), ranking, np.zeros(states * actions))


@helper
def count_informed(total: Array, slack: Array, informed: Array) -> int:
    """Fill in `informed` after the radii have changed, and return its sum."""
    pairs = total.size // informed.size
    everywhere = 0
    for n in range(informed.size):
        here, allowed = total[n * pairs :], slack[n * pairs :]
        count = 0
        for j in range(pairs):
            count += allowed[j] < here[j]
        informed[n] = count
        everywhere += count
    return everywhere


@helper
def _block_losses(table: Array, slack: Array, order: Array, u: Array, running: Array, loss: Array) -> None:
    """The sum for all pairs of a phase at once, four next states a pass, so that it runs like a matrix product."""
    for j in range(loss.size):
        running[j], loss[j] = -slack[j], 0.0
    last = u.size - 1
    for i in range(0, last, 4):
        # Past the best state the gaps are 0, so repeating it adds nothing.
        s0, s1, s2, s3 = order[i], order[min(i + 1, last)], order[min(i + 2, last)], order[min(i + 3, last)]
        gap0, gap1, gap2, gap3 = u[s1] - u[s0], u[s2] - u[s1], u[s3] - u[s2], u[order[min(i + 4, last)]] - u[s3]
        p0, p1, p2, p3 = table[s0], table[s1], table[s2], table[s3]
        for j in range(loss.size):
            c0 = running[j] + p0[j]
            c1 = c0 + p1[j]
            c2 = c1 + p2[j]
            c3 = running[j] = c2 + p3[j]
            low = (c0 if c0 > 0 else 0.0) * gap0 + (c1 if c1 > 0 else 0.0) * gap1
            loss[j] += low + ((c2 if c2 > 0 else 0.0) * gap2 + (c3 if c3 > 0 else 0.0) * gap3)


@helper
def _column_losses(table: Array, total: Array, slack: Array, order: Array, u: Array, loss: Array) -> None:
    """The sum pair by pair, for a phase in which most balls are still the whole simplex."""
    for j in range(loss.size):
        running, result = -slack[j], 0.0
        if slack[j] < total[j]:
            for i in range(u.size - 1):
                running += table[order[i], j]
                result += max(running, 0.0) * (u[order[i + 1]] - u[order[i]])
        loss[j] = result


@helper
def _sparse_losses(rows: Rows, first: int, slack: Array, work: Array, u: Array, loss: Array) -> None:
    """The sum over the observed successors alone: what cannot move stays below the best value, which is 0."""
    for j in range(loss.size):
        pair, movable, result = first + j, slack[j], 0.0
        if movable < rows.total[pair]:
            rank_entries(work, rows.state, rows.first[pair], rows.length[pair])
            for i in range(rows.length[pair]):
                k = work[1, i]
                moved = min(movable, rows.weight[k])
                movable -= moved
                result -= (rows.weight[k] - moved) * u[rows.state[k]]
        loss[j] = result
