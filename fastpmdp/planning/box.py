"""Boxes: max p·u over lower(s') <= p(s') <= upper(s'), with UCRL3's support selection as an option.

Start from the lower ends and hand out the remaining mass from the best state down. All unobserved successors
of a pair share one interval [0, cap], so runs of them are taken at once from running sums of the sorted
values, and a pair costs only as much as its observed successors.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..jit.kernels import helper, inline
from .rows import Counts, Ranking, Rows, by_entry, new_ranking, rank_entries, rank_states

FREE_SWEEPS = 20  # after these a selected support only grows, since selection can make the iteration cycle
# The support: every state, the one that UCRL3 selects, or the observed successors and the best unobserved state.
EVERY, SELECTED, OBSERVED = range(3)
# Rows of the scratch array. By rank, best first: f = u - min u and its running sum. Then, for one pair's
# observed successors, best first: their rank and their interval.
_VALUE, _SUM, _RANK, _LOWER, _UPPER = range(5)


class Boxes(NamedTuple):
    """For each pair, an interval for the chance of each next state. An unvisited pair may go anywhere.

    Attributes
    ----------
    lower, upper : [entries]
        The intervals of the observed next states, in the order of `stats.rows`.
    cap : [M·S·A]
        The upper end for a next state that was never observed.
    reward : [M·S·A]
        The upper end of the reward's interval. The backup cuts it to 1.
    """

    rows: Rows
    lower: Array
    upper: Array
    cap: Array
    reward: Array
    kappa: Array  # [1] κ / (span(u) · observed successors)
    support: int  # EVERY, SELECTED or OBSERVED
    added: Array  # int64[pairs] unobserved states in each support
    ranking: Ranking
    scratch: Array  # [5, S + 1]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        scratch = self.scratch
        rank_states(self.ranking, phase, u)
        order, last = self.ranking.order[phase], u.size - 1
        worst = u[order[0]]
        for i in range(u.size):
            scratch[_VALUE, i] = u[order[last - i]] - worst
            scratch[_SUM, i + 1] = scratch[_SUM, i] + scratch[_VALUE, i]
        for j in range(q.size):
            pair = phase * q.size + j
            q[j] = min(1.0, self.reward[pair])
            observed = self.rows.length[pair]
            if observed > 0:
                _list_intervals(self, pair)
                added = _unobserved_in_support(self, pair, -worst, sweep)
                q[j] += worst + _fill(scratch, observed, self.cap[pair], added)

    def holds(self, pairs: Array, p: sparse.csr_array) -> Array:
        """Whether each of these pairs' boxes holds its row of p."""
        states = p.shape[1]
        below = by_entry(self.rows, self.lower, states)[pairs] > p
        entries = p.tocoo()
        at = (pairs[entries.row], entries.col)
        observed = by_entry(self.rows, self.rows.weight, states)[at] > 0
        upper = np.where(observed, by_entry(self.rows, self.upper, states)[at], self.cap[at[0]])
        above = np.bincount(entries.row, entries.data > upper, pairs.size)
        return (below.sum(axis=1) == 0) & (above == 0)


def new_boxes(stats: Counts, support: int = EVERY) -> Boxes:
    """Boxes, for a compiled learner whose `prepare` fills in `lower`, `upper`, `cap` and `reward`.

    Parameters
    ----------
    stats
        What `build` is given. The boxes follow it as it grows.
    support : int, default 0
        0 for every next state. The other two values are UCRL3's.
    """
    period, states, _ = stats.shape
    rows = stats.rows
    lower, upper = np.zeros((2, rows.weight.size))
    cap, reward = np.ones((2, rows.total.size))
    added = np.zeros(rows.total.size, np.int64)
    ranking, scratch = new_ranking(rows, period, states), np.zeros((5, states + 1))
    return Boxes(rows, lower, upper, cap, reward, np.zeros(1), int(support), added, ranking, scratch)


@helper
def count_informed(boxes: Boxes) -> int:
    """The number of pairs whose box is not the whole simplex."""
    count = 0
    for pair in range(boxes.cap.size):
        count += boxes.cap[pair] < 1
    return count


@inline
def _list_intervals(boxes: Boxes, pair: int) -> None:
    """Put a pair's observed successors in the scratch array, best first."""
    rank_entries(boxes.ranking, boxes.rows, pair)
    first = boxes.rows.first[pair]
    worst_first = boxes.ranking.entries[first : first + boxes.rows.length[pair]]
    place = boxes.ranking.place
    for i in range(worst_first.size):
        k = worst_first[worst_first.size - 1 - i]
        boxes.scratch[_RANK, i] = place.size - 1 - place[boxes.rows.state[k]]
        boxes.scratch[_LOWER, i] = boxes.lower[k]
        boxes.scratch[_UPPER, i] = boxes.upper[k]


@inline
def _unobserved_in_support(boxes: Boxes, pair: int, span: float, sweep: int) -> int:
    """How many of the best unobserved states may get mass."""
    observed = boxes.rows.length[pair]
    unobserved = boxes.ranking.place.size - observed
    if boxes.support == EVERY or unobserved == 0:
        return unobserved
    if boxes.support == OBSERVED:
        return 1
    least = 1 if boxes.scratch[_RANK, 0] > 0 else 0  # the best state is always in it
    if sweep >= FREE_SWEEPS:
        least = max(least, boxes.added[pair])
    kappa = boxes.kappa[0] * span * observed
    boxes.added[pair] = _select(boxes.scratch, observed, boxes.cap[pair], least, kappa)
    return boxes.added[pair]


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
    mass = 1.0
    value = used = 0.0
    for i in range(observed):
        mass -= scratch[_LOWER, i]
        value += scratch[_LOWER, i] * scratch[_VALUE, int(scratch[_RANK, i])]
    for i in range(observed + 1):
        ahead = min(scratch[_RANK, i] - i, added) if i < observed else added  # unobserved states that are better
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
    low, high = least, unobserved
    added = least
    while low < high:
        further = _best_unobserved(scratch, observed, min(added + 1 / cap, unobserved))
        outside = cap * (further - _best_unobserved(scratch, observed, float(added)))
        if outside > kappa or outside > _fill(scratch, observed, cap, added):
            low = added + 1
        else:
            high = added
        added = (low + high) // 2
    return low
