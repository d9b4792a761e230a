"""What comes out of an engine: counts and rewards by the learner's own pairs (m, s, a), with rewards in [0, 1].

Memory follows the model's non-zero entries, yet a row lists only the successors that were seen. The map from
the model's entries into the rows is the simulator's, and is not part of the statistics.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..jit.kernels import inline, signed
from ..mdp.model import PeriodicMDP
from ..planning.confidence.rows import Rows
from .layout import offsets


class Tape(NamedTuple):
    """The latest steps in order, for learners that ask. Step t, counted from 0, is at t mod the size, a power of 2."""

    pair: Array  # int64[size]
    state: Array  # int64[size] the next state
    place: Array  # int64[size] the transition's place in `Statistics.counts`
    reward: Array  # [size]


class Statistics(NamedTuple):
    visits: Array  # int64[pairs]
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs] Σ (r - r̂)², so that σ̂² = scatter / visits
    rows: Rows  # transition counts; only their totals if there is a table
    table: Array  # [M, S, S·A] transition counts, next state first, for learners that ask; else empty
    counts: Array  # the table, or else the rows' weights, as one flat array
    tape: Tape
    here: Array  # int64[1] the (m, s) where the next episode starts


class Tally(NamedTuple):
    """Steps from elsewhere, summed by the learner's pairs."""

    transitions: sparse.csr_array  # (pairs, S) counts
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs]


class Slots(NamedTuple):
    first: Array  # int64[pairs + 1] room for every successor that each of the learner's pairs can have
    slot: Array  # int32[the model's entries] each entry's place among those of the pairs that meet it
    support: sparse.csr_array | None  # (gcd(M, N)·S·A, S) 1 + the same by next state; None if it is the model's own


def new_slots(mdp: PeriodicMDP, period: int, further: sparse.csr_array | None = None) -> Slots:
    """A learner's phase m meets the model's phases n = m mod gcd(M, N), and so the union of their supports.

    `further` (pairs, S) has transitions that need room although the model may lack them.
    """
    matrix, common = mdp.matrix, math.gcd(period, mdp.period)
    pairs = common * mdp.n_states * mdp.n_actions
    lengths, union = np.diff(matrix.indptr), None
    if common == mdp.period and further is None:
        slot = np.arange(matrix.nnz, dtype=np.int32) - np.repeat(matrix.indptr[:-1].astype(np.int32), lengths)
    else:
        pair = np.repeat(np.arange(lengths.size) % pairs, lengths)
        union = sparse.csr_array((np.ones(matrix.nnz), (pair, matrix.indices)), shape=(pairs, mdp.n_states))
        if further is not None:
            more = further.tocoo()
            union = union + sparse.csr_array((np.ones(more.nnz), (more.row % pairs, more.col)), shape=union.shape)
        union.sum_duplicates()
        lengths = np.diff(union.indptr)
        union.data = 1 + np.arange(union.nnz) - np.repeat(union.indptr[:-1], lengths)
        slot = union[pair, matrix.indices] - 1
    return Slots(frozen(offsets(np.tile(lengths, period // common))), frozen(slot, np.int32), union)


def new_tape(steps: int) -> Tape:
    size = 1 << (steps - 1).bit_length() if steps else 0
    pair, state, place = np.empty((3, size), np.int64)
    return Tape(pair, state, place, np.empty(size))


def new_statistics(shape: tuple[int, int, int], first: Array, table: bool = False, tape: int = 0) -> Statistics:
    period, states, actions = shape
    visits, length = np.zeros((2, first.size - 1), np.int64)
    sums, scatter, total = np.zeros((3, first.size - 1))
    entries = 0 if table else first[-1]
    rows = Rows(frozen(first), length, np.zeros(entries, np.int32), np.zeros(entries), total)
    counts = np.zeros((period, states, states * actions) if table else (0, 0, 0))
    flat = counts.reshape(-1) if table else rows.weight
    return Statistics(visits, sums, scatter, rows, counts, flat, new_tape(tape), np.zeros(1, np.int64))


def load(stats: Statistics, found: Array, slots: Slots, matrix: sparse.csr_array, tally: Tally) -> None:
    """Start empty statistics from a tally, for which `slots` has room. `matrix` is the model's transitions."""
    counts, rows = tally.transitions, stats.rows
    stats.visits[:] = rows.total[:] = counts.sum(axis=1)
    stats.reward_sums[:], stats.reward_scatter[:] = tally.reward_sums, tally.reward_scatter
    lengths = np.diff(counts.indptr)
    pair = np.repeat(np.arange(lengths.size), lengths)
    if stats.table.size:
        phase, column = np.divmod(pair, stats.table.shape[2])
        stats.table[phase, counts.indices, column] = counts.data
    elif counts.nnz:
        support = slots.support
        if support is None:
            support = sparse.csr_array((slots.slot + 1, matrix.indices, matrix.indptr), matrix.shape)
        within = np.arange(counts.nnz) - counts.indptr[pair]
        rows.length[:] = lengths
        rows.state[rows.first[pair] + within], rows.weight[rows.first[pair] + within] = counts.indices, counts.data
        found[rows.first[pair] + support[pair % support.shape[0], counts.indices] - 1] = within + 1


@inline
def add_rewards(stats: Statistics, pair: int, count: int, total: float, scatter: float) -> None:
    """Merge a batch of rewards (Chan, Golub and LeVeque), so that equal rewards have no variance at all."""
    at = np.uint64(pair)
    before = float(stats.visits[at])
    scatter += (total * before - stats.reward_sums[at] * count) ** 2 / max(1.0, before * count * (before + count))
    stats.visits[at] += count
    stats.rows.total[at] += count
    stats.reward_sums[at] += total
    stats.reward_scatter[at] += scatter


@inline
def table_column(stats: Statistics, pair: int) -> int:
    """The place in `stats.counts` of a pair's transition to state 0, if there is a table."""
    width = stats.table.shape[2]
    if pair < width:  # spares a blind learner the division
        return pair
    return pair + signed(np.uint32(pair) // np.uint32(width)) * width * (stats.table.shape[1] - 1)


@inline
def find_place(stats: Statistics, found: Array, pair: int, slot: int, state: int) -> int:
    """The place in `stats.counts` of a transition. A row gains it when first seen; `found` is 1 + where, by slot."""
    if stats.table.size:
        return table_column(stats, pair) + state * stats.table.shape[2]
    rows, at = stats.rows, np.uint64(pair)
    first = rows.first[at]
    if found[np.uint64(first + slot)] == 0:
        rows.state[first + rows.length[at]] = state
        rows.length[at] += 1
        found[first + slot] = rows.length[at]
    return first + found[np.uint64(first + slot)] - 1
