"""Boxes: max p·u over lower(s') <= p(s') <= upper(s'), with UCRL3's support selection as an option.

Start from the lower ends and hand out the remaining mass from the best state down. All unobserved successors
of a pair share one interval [0, cap], so runs of them are taken at once from running sums of the sorted
values, and a pair costs only as much as its observed successors.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper, inline
from .rows import Ranking, Rows, new_ranking, rank_entries, rank_states

FREE_SWEEPS = 20  # after these a selected support only grows, since selection can make the iteration cycle
# The support: every state, the one that UCRL3 selects, or the observed successors and the best unobserved state.
EVERY, SELECTED, OBSERVED = range(3)


class Boxes(NamedTuple):
    rows: Rows
    lower: Array  # [entries]
    upper: Array  # [entries]
    cap: Array  # [pairs] the upper end for an unobserved successor
    reward: Array  # [pairs] optimistic rewards
    kappa: Array  # [1] κ / (span(u) · observed successors)
    select: int  # EVERY, SELECTED or OBSERVED
    added: Array  # int64[pairs] unobserved states in each support
    ranking: Ranking
    scratch: Array  # [5, S + 1], see the row names below

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        rows, scratch, work = self.rows, self.scratch, self.ranking.work
        rank_states(self.ranking, phase, u)
        order, last = self.ranking.order[phase], u.size - 1
        worst = u[order[0]]
        for i in range(u.size):
            scratch[_VALUE, i] = u[order[last - i]] - worst
            scratch[_SUM, i + 1] = scratch[_SUM, i] + scratch[_VALUE, i]
        for j in range(q.size):
            pair = phase * q.size + j
            q[j] = self.reward[pair]
            observed = rows.length[pair]
            if observed == 0:
                continue
            rank_entries(work, rows.state, rows.first[pair], observed)
            for i in range(observed):
                k = work[1, observed - 1 - i]
                scratch[_RANK, i] = last - work[0, rows.state[k]]
                scratch[_LOWER, i], scratch[_UPPER, i] = self.lower[k], self.upper[k]
            added = u.size - observed
            if self.select == OBSERVED:
                added = min(added, 1)
            elif self.select == SELECTED and added > 0:
                least = max(self.added[pair] if sweep >= FREE_SWEEPS else 0, int(scratch[_RANK, 0] > 0))
                kappa = self.kappa[0] * -worst * observed
                added = self.added[pair] = _select(scratch, observed, self.cap[pair], least, kappa)
            q[j] += worst + _fill(scratch, observed, self.cap[pair], added)


# Rows of the scratch array. By rank, best first: f = u - min u and its running sum. Then, for one pair's
# observed successors, best first: their rank and their interval.
_VALUE, _SUM, _RANK, _LOWER, _UPPER = range(5)


def new_boxes(rows: Rows, shape: tuple[int, int, int], select: int) -> Boxes:
    period, states, _ = shape
    lower, upper = np.zeros((2, rows.weight.size))
    cap, reward = np.ones((2, rows.total.size))
    kappa, added = np.zeros(1), np.zeros(rows.total.size, np.int64)
    scratch = np.zeros((5, states + 1))
    return Boxes(rows, lower, upper, cap, reward, kappa, int(select), added, new_ranking(period, states), scratch)


@helper
def count_informed(boxes: Boxes) -> int:
    """The number of pairs whose box is not the whole simplex."""
    count = 0
    for pair in range(boxes.cap.size):
        count += boxes.cap[pair] < 1
    return count


@inline
def _best(scratch: Array, count: float) -> float:
    """The sum of f over the best `count` states, where the last may count in part."""
    whole = int(count)
    return scratch[_SUM, whole] + (count - whole) * scratch[_VALUE, whole]


@helper
def _best_unobserved(scratch: Array, observed: int, count: float) -> float:
    """As `_best`, over the unobserved states."""
    skipped = 0.0
    for i in range(observed):
        if scratch[_RANK, i] >= count:
            break
        count += 1
        skipped += scratch[_VALUE, int(scratch[_RANK, i])]
    return _best(scratch, count) - skipped


@helper
def _fill(scratch: Array, observed: int, cap: float, added: int) -> float:
    """F(Z), the box step on f, for Z = the observed states and the best `added` others."""
    mass, value, used = 1.0, 0.0, 0.0
    for i in range(observed):
        mass -= scratch[_LOWER, i]
        value += scratch[_LOWER, i] * scratch[_VALUE, int(scratch[_RANK, i])]
    for i in range(observed + 1):
        ahead = min(scratch[_RANK, i] - i, added) if i < observed else added
        if ahead > used and mass > 0:
            count = min(ahead - used, mass / cap)
            value += cap * (_best(scratch, used + i + count) - _best(scratch, used + i))
            mass -= cap * count
            used = ahead
        if mass <= 0 or i == observed:
            break
        share = min(mass, scratch[_UPPER, i] - scratch[_LOWER, i])
        value += share * scratch[_VALUE, int(scratch[_RANK, i])]
        mass -= share
    return value


@helper
def _select(scratch: Array, observed: int, cap: float, least: int, kappa: float) -> int:
    """The fewest unobserved states, `least` or more, with which F(outside Z) <= min(κ, F(Z)).

    Adding a state lowers the left side and raises the right, so bisection finds what adding one by one would.
    """
    unobserved = scratch.shape[1] - 1 - observed
    low, high, added = least, unobserved, least
    while low < high:
        further = _best_unobserved(scratch, observed, min(added + 1 / cap, unobserved))
        outside = cap * (further - _best_unobserved(scratch, observed, float(added)))
        if outside > kappa or outside > _fill(scratch, observed, cap, added):
            low = added + 1
        else:
            high = added
        added = (low + high) // 2
    return low
