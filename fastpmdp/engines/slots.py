"""Room in a learner's statistics for every transition that it can see, and steps from elsewhere to start them with."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..mdp.model import PeriodicMDP
from .layout import offsets
from .statistics import Statistics


class Tally(NamedTuple):
    """Steps from elsewhere, summed by the learner's pairs."""

    transitions: sparse.csr_array  # (pairs, S) counts
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs]


class Slots(NamedTuple):
    first: Array  # int64[pairs + 1] room for every successor that each of the learner's pairs can have
    slot: Array  # int32[the layout's entries] each entry's place among those of the pairs that meet it
    support: sparse.csr_array  # (gcd(M, N)·S·A, S) with an entry for each of those successors


def _within_rows(matrix: sparse.csr_array) -> Array:
    """int32[entries]: each entry's place in its row."""
    places = np.arange(matrix.nnz, dtype=np.int32)
    places -= np.repeat(matrix.indptr[:-1].astype(np.int32), np.diff(matrix.indptr))
    return places


def _folded(matrix: sparse.csr_array, pairs: int) -> sparse.csr_array:
    """(pairs, S): how many of the rows that are equal modulo `pairs` have each entry."""
    entries = matrix.tocoo()
    return sparse.csr_array((np.ones(entries.nnz), (entries.row % pairs, entries.col)), (pairs, matrix.shape[1]))


def new_slots(mdp: PeriodicMDP, period: int, further: sparse.csr_array | None = None) -> Slots:
    """A learner's phase m meets the model's phases n = m mod gcd(M, N), and so the union of their supports.

    `further` (pairs, S) has transitions that need room although the model may lack them.
    """
    matrix, common = mdp.matrix, math.gcd(period, mdp.period)
    pairs = common * mdp.n_states * mdp.n_actions
    if common == mdp.period and further is None:
        support, slot = matrix, _within_rows(matrix)
    else:
        support = _folded(matrix, pairs)
        if further is not None:
            support = support + _folded(further, pairs)
        support.sum_duplicates()
        entries = matrix.tocoo()
        slot = _slots_of(support, entries.row, entries.col)
    if mdp.payouts is not None:
        slot = slot[mdp.payouts.entries()]
    first = offsets(np.tile(np.diff(support.indptr), period // common))
    return Slots(frozen(first), frozen(slot, np.int32), support)


def _slots_of(support: sparse.csr_array, pair: Array, state: Array) -> Array:
    """The places of these transitions in the rows of `support`, which has them all."""
    places = sparse.csr_array((_within_rows(support) + 1, support.indices, support.indptr), support.shape)
    return places[pair % support.shape[0], state] - 1


def load(stats: Statistics, found: Array, slots: Slots, tally: Tally) -> None:
    """Start empty statistics from a tally, for which `slots` has room."""
    counts, rows = tally.transitions, stats.rows
    stats.visits[:] = rows.total[:] = counts.sum(axis=1)
    stats.reward_sums[:] = tally.reward_sums
    stats.reward_scatter[:] = tally.reward_scatter
    lengths = np.diff(counts.indptr)
    pair = np.repeat(np.arange(lengths.size), lengths)
    if stats.table.size:
        phase, column = np.divmod(pair, stats.table.shape[2])
        stats.table[phase, counts.indices, column] = counts.data
    elif counts.nnz:
        first, within = rows.first[pair], _within_rows(counts)
        rows.length[:] = lengths
        rows.state[first + within] = counts.indices
        rows.weight[first + within] = counts.data
        found[first + _slots_of(slots.support, pair, counts.indices)] = within + 1
