"""What comes out of an engine: counts and rewards by the learner's own pairs (m, s, a), with rewards in [0, 1].

Memory follows the model's non-zero entries, yet a row lists only the successors that were seen. The map from
the model's entries into the rows is the simulator's, and is not part of the statistics: see `Slots`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..jit.kernels import Record, fields, inline, record, signed
from ..jit.structs import pin
from ..mdp.arrays import entry_rows
from ..mdp.model import PeriodicMDP
from ..planning.rows import Rows
from .layout import offsets

_NOW = fields("t place")  # the next step, counted from 1 since the latest restart, and the m·S + s where it starts
_NO_TABLE = np.empty((0, 0, 0))


class Tape(NamedTuple):
    """The latest steps in order, for learners that ask. Step t, counted from 0, is at t mod the size, a power of 2."""

    pair: Array  # int64[size]
    state: Array  # int64[size] the next state
    place: Array  # int64[size] the transition's place in `Statistics.counts`
    reward: Array  # [size]


class Statistics(NamedTuple):
    """In the paper's words n_k((s, n), a) is `visits`, r̂ is `reward_sums`/n, and p̂ is the `rows`' weights/n."""

    shape: tuple[int, int, int]  # (M, S, A)
    visits: Array  # int64[pairs]
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs] Σ (r - r̂)², so that σ̂² = scatter / visits
    rows: Rows  # transition counts; only their totals if there is a table
    table: Array  # [M, S, S·A] transition counts, next state first, for learners that ask; else empty
    counts: Array  # the table, or else the rows' weights, as one flat array
    tape: Tape
    now: Record


def _new_tape(steps: int) -> Tape:
    size = 1 << (steps - 1).bit_length() if steps else 0
    return pin(Tape(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)))


_NO_TAPE = _new_tape(0)


def new_statistics(shape: tuple[int, int, int], first: Array, table: bool = False, tape: int = 0) -> Statistics:
    """Pinned, empty statistics. `first` int64[pairs + 1] is read-only, and says how much room each pair's row has."""
    period, states, actions = shape
    pairs = first.size - 1
    entries = 0 if table else first[-1]
    # NumPy asks for huge pages for a large block, and so a step on a large model waits less for its addresses.
    visits, length = np.zeros((2, pairs), np.int64)
    reward_sums, reward_scatter, total = np.zeros((3, pairs))
    rows = Rows(first, length, np.zeros(entries, np.int32), np.zeros(entries), total)
    counts = np.zeros((period, states, states * actions)) if table else _NO_TABLE
    stats = Statistics(
        shape=shape,
        visits=visits,
        reward_sums=reward_sums,
        reward_scatter=reward_scatter,
        rows=pin(rows),
        table=counts,
        counts=counts.reshape(-1) if table else rows.weight,
        tape=_new_tape(tape) if tape else _NO_TAPE,
        now=record(_NOW, t=1),
    )
    return pin(stats)


@inline
def add_rewards(stats: Statistics, pair: int, count: int, total: float, scatter: float) -> None:
    """Merge a batch of rewards (Chan, Golub and LeVeque), so that equal rewards have no variance at all."""
    before = float(stats.visits[pair])
    between = (total * before - stats.reward_sums[pair] * count) ** 2 / max(1.0, before * count * (before + count))
    stats.visits[pair] += count
    stats.rows.total[pair] += count
    stats.reward_sums[pair] += total
    stats.reward_scatter[pair] += scatter + between


@inline
def remove_reward(stats: Statistics, pair: int, reward: float) -> None:
    """Take one reward out again."""
    n = float(stats.visits[pair])
    stats.visits[pair] -= 1
    stats.rows.total[pair] -= 1
    if n > 1:
        stats.reward_scatter[pair] -= (reward * n - stats.reward_sums[pair]) ** 2 / (n * (n - 1))
        stats.reward_sums[pair] -= reward
    else:  # so that no rounding is left over
        stats.reward_scatter[pair] = stats.reward_sums[pair] = 0.0


@inline
def table_column(stats: Statistics, pair: int) -> int:
    """The place in `stats.counts` of a pair's transition to state 0, if there is a table."""
    _, states, width = stats.table.shape
    if pair < width:  # spares a blind learner the division
        return pair
    phase = signed(np.uint32(pair) // np.uint32(width))
    return pair + phase * width * (states - 1)


@inline
def find_place(stats: Statistics, found: Array, pair: int, slot: int, state: int) -> int:
    """The place in `stats.counts` of a transition. A row gains it when first seen; `found` is 1 + where, by slot."""
    if stats.table.size:
        return table_column(stats, pair) + state * stats.table.shape[2]
    rows = stats.rows
    first = rows.first[pair]
    if found[first + slot] == 0:
        rows.state[first + rows.length[pair]] = state
        rows.length[pair] += 1
        found[first + slot] = rows.length[pair]
    return first + found[first + slot] - 1


def clear(stats: Statistics, found: Array) -> None:
    """Forget every step."""
    rows = stats.rows
    for array in (stats.visits, stats.reward_sums, stats.reward_scatter, stats.counts, rows.length, rows.total, found):
        array.fill(0)


@inline
def counts_of(stats: Statistics, pair: int) -> tuple[int, int, int]:
    """The places in `stats.counts` of a pair's transitions, as the arguments of `range`."""
    if stats.table.size:
        _, states, width = stats.table.shape
        first = table_column(stats, pair)
        return first, first + states * width, width
    first = stats.rows.first[pair]
    return first, first + stats.rows.length[pair], 1


# Room for every transition that a learner can see, and steps from elsewhere to start with


class Tally(NamedTuple):
    """Steps from elsewhere, summed by the learner's pairs."""

    transitions: sparse.csr_array  # (pairs, S) counts
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs]


class Slots(NamedTuple):
    first: Array  # int64[pairs + 1] room for every successor that each of the learner's pairs can have
    slot: dict[PeriodicMDP, Array]  # for each piece, int32[its layout's entries]: each one's place in its pair's room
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


def _has_same_entries(one: sparse.csr_array, other: sparse.csr_array) -> bool:
    return np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices)


def new_slots(pieces: Sequence[PeriodicMDP], period: int, further: sparse.csr_array | None = None) -> Slots:
    """A learner's phase m meets the model's phases n = m mod gcd(M, N) of every piece, and so all their successors.

    `further` (pairs, S) has transitions that need room although the model may lack them.
    """
    first, common = pieces[0], math.gcd(period, pieces[0].period)
    pairs = common * first.n_states * first.n_actions
    unlike = [piece for piece in pieces[1:] if not _has_same_entries(piece.matrix, first.matrix)]
    others = [piece.matrix for piece in unlike] + ([] if further is None else [further])
    if common == first.period and not others:
        support, slots = first.matrix, {first: _within_rows(first.matrix)}
    else:
        support = sum((_folded(matrix, pairs) for matrix in others), _folded(first.matrix, pairs))
        support.sum_duplicates()
        slots = {
            piece: _slots_of(support, entry_rows(piece.matrix), piece.matrix.indices) for piece in (first, *unlike)
        }

    def by_entry(piece: PeriodicMDP) -> Array:
        slot = slots.get(piece, slots[first])
        return frozen(slot if piece.payouts is None else slot[piece.payouts.entries()], np.int32)

    room = offsets(np.tile(np.diff(support.indptr), period // common))
    return Slots(frozen(room), {piece: by_entry(piece) for piece in pieces}, support)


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
