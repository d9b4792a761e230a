"""Rewards that depend on what happens: on the next state, r_n(s, a, s'), and perhaps on chance besides."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from . import arrays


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


class Table:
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
