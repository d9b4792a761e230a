"""A model's rewards: the range that learners see as [0, 1], and rewards that depend on what happens.

Those depend on the next state, r_n(s, a, s'), and perhaps on chance besides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError, shown
from . import arrays
from .arrays import MAX_REWARD, numeric

MIN_FILL = 0.5  # the share of (0, 1) that rewards must span for it to be their range
SLACK = 1e-7  # of the range's width: float32 rounding of a reward that sits on an end


def default_range(lowest: float, highest: float, noise: str = "none") -> tuple[float, float]:
    """The range of rewards that run from `lowest` to `highest`, when none is given.

    It is (0, 1) if they lie in it and either fill half of it or are chances of Bernoulli noise. Otherwise it is
    their own ends, so that a learner does the same whatever the units are.
    """
    fits = lowest >= 0 and highest <= 1
    fills = highest - lowest >= MIN_FILL - SLACK
    if fits and (fills or noise == "bernoulli"):
        return 0.0, 1.0
    return float(lowest), float(highest)


def checked_range(given: Sequence[float]) -> tuple[float, float]:
    """A user's range as two floats."""
    ends = numeric("reward_range", given).astype(float)
    if ends.shape != (2,) or not (np.abs(ends) <= MAX_REWARD).all() or ends[0] > ends[1]:
        raise InputError(f"reward_range must be two finite numbers (low, high), not {shown(given)}")
    return float(ends[0]), float(ends[1])


def outside(rewards: ArrayLike, reward_range: tuple[float, float]) -> Array:
    """Booleans of the shape of `rewards`: which of them lie outside the range by more than rounding."""
    low, high = reward_range
    slack = SLACK * (high - low)
    return np.less(rewards, low - slack) | np.greater(rewards, high + slack)


def to_unit(rewards: ArrayLike, reward_range: tuple[float, float]) -> Array:
    """Rewards as learners see them: (r - low)/(high - low), cut to [0, 1]. A range of no width maps to 0."""
    low, high = reward_range
    width = high - low if high > low else 1.0
    return np.clip(np.subtract(rewards, low) / width, 0, 1)


class Payouts(NamedTuple):
    """All that each transition can pay. Entry k of a model's `matrix` has those from first[k] to first[k + 1]."""

    first: Array  # int64[entries + 1]
    reward: Array  # distinct within a transition, and rising
    chance: Array  # given the transition, so that they sum to 1 within each

    def entries(self) -> Array:
        """The transition that each payout belongs to."""
        return np.repeat(np.arange(self.first.size - 1), np.diff(self.first))


@dataclass(frozen=True)
class Outcomes:
    """What can happen, as four arrays of one length. A pair and a next state may come with several rewards.

    As the `rewards` of a `PeriodicMDP`, it forbids a pair that has no outcome but -inf, or that can pay -inf.
    """

    pair: Array  # (n·S + s)·A + a
    successor: Array
    probability: Array
    reward: Array
    shape: tuple[int, int, int]  # (N, S, A)

    def allowed(self) -> Array:
        """bool[N, S, A]."""
        finite = self.reward != -np.inf
        allowed = np.bincount(self.pair[finite], minlength=math.prod(self.shape)) > 0
        allowed[self.pair[~finite & (self.probability > 0)]] = False
        return allowed.reshape(self.shape)

    def payouts(self, matrix: sparse.csr_array) -> Payouts:
        """The rewards by the entries of `matrix`, the transitions that these outcomes add up to."""
        kept = self.probability > 0
        kept &= np.diff(matrix.indptr)[self.pair] > 0  # a forbidden pair has no entries
        states = self.shape[1]
        cells = arrays.entry_rows(matrix) * states + matrix.indices
        wanted = self.pair[kept].astype(np.int64) * states + self.successor[kept]
        entry = np.searchsorted(cells, wanted)
        all_exist = (entry < cells.size).all() and np.array_equal(cells[entry], wanted)
        if not (all_exist and np.bincount(entry, minlength=cells.size).all()):
            raise InputError("the outcomes given as rewards do not have the same next states as the transitions")
        return _merged(entry, self.reward[kept].astype(float), self.probability[kept], matrix.nnz)


def _merged(entry: Array, reward: Array, weight: Array, entries: int) -> Payouts:
    """Payouts from rewards in any order, among which equal ones of one entry add their weights."""
    order = np.lexsort((reward, entry))
    entry, reward = entry[order], reward[order]
    is_new = np.ones(entry.size, bool)
    is_new[1:] = (entry[1:] != entry[:-1]) | (reward[1:] != reward[:-1])
    weight = np.bincount(np.cumsum(is_new) - 1, weight[order])
    entry, reward = entry[is_new], reward[is_new]

    first = np.searchsorted(entry, np.arange(entries + 1))
    totals = np.bincount(entry, weight, entries)
    counts = np.diff(first)
    totals[(counts > 1) & (np.abs(totals - 1) < arrays.LAST_BITS * counts)] = 1  # saving and loading changes no bit
    return Payouts(first, reward, weight / totals[entry])


def from_outcomes(
    pair: Array, successor: Array, probability: Array, reward: Array, shape: tuple[int, int, int]
) -> tuple[arrays.Transitions, Outcomes]:
    """The `transitions` and `rewards` of a `PeriodicMDP`, from a list of `Outcomes`."""
    outcomes = Outcomes(pair, successor, probability, reward, shape)
    return arrays.from_entries(pair, successor, probability, shape), outcomes


class RewardTable:
    """A user's rewards [N, S, A, S], dense or sparse. What a sparse one leaves out is 0."""

    def __init__(self, rewards: Any, transitions: Any, shape: tuple[int, int, int]) -> None:
        self.rows = rewards.reshape(math.prod(shape), shape[1])
        if sparse.issparse(self.rows):
            self.rows = arrays.canonical(self.rows, "rewards")
        self.transitions = transitions
        self.shape = shape

    def allowed(self) -> Array:
        """bool[N, S, A]: false where -inf is paid on a transition that can happen, or in a row with no transitions."""
        allowed = np.ones(self.shape, bool)
        pairs, successors = (self.rows == -np.inf).nonzero()
        if pairs.size == 0:
            return allowed
        if sparse.issparse(self.transitions):
            chances = arrays.canonical(self.transitions)
        else:
            chances = self.transitions.reshape(self.rows.shape)
        possible = chances[pairs, successors] != 0
        empty = (chances != 0).sum(axis=1) == 0
        allowed.flat[pairs[possible | empty[pairs]]] = False
        return allowed

    def payouts(self, matrix: sparse.csr_array) -> Payouts:
        """The reward of each entry of the transitions `matrix`. The rest of the table is never read."""
        paid = self.rows[arrays.entry_rows(matrix), matrix.indices] if matrix.nnz else []
        return Payouts(np.arange(matrix.nnz + 1), np.asarray(paid, float), np.ones(matrix.nnz))


def row_means(first: Array, weights: Array, values: Array) -> Array:
    """Σ weight·value over each row first[k] … first[k + 1], whose weights sum to 1; 0 for an empty row.

    It is taken about the row's first value, so that a value which is merely repeated comes back exactly.
    """
    counts = np.diff(first)
    base = np.zeros(counts.size)
    base[counts > 0] = values[first[:-1][counts > 0]]
    row = np.repeat(np.arange(counts.size), counts)
    return base + np.bincount(row, weights * (values - base[row]), counts.size)
