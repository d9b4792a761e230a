"""What a learner knows: counts and rewards by its own pairs (m, s, a), with rewards in [0, 1].

Memory follows the model's non-zero entries, yet a row lists only the successors that were seen. The map from
the model's entries into the rows is the simulator's, and is not part of the statistics.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.jit import Array, frozen, helper, inline
from ..models.mdp import PeriodicMDP
from ..planning.confidence.rows import Rows


class Statistics(NamedTuple):
    visits: Array  # int64[pairs]
    reward_sums: Array  # [pairs]
    reward_scatter: Array  # [pairs] Σ (r - r̂)², so that σ̂² = scatter / visits; not kept under a sliding window
    rows: Rows  # transition counts
    table: Array  # [M, S, S·A] the same counts, next state first, for learners that ask; else empty
    history: Array  # [capacity, 3] ring of (pair, entry of rows, reward) by step, for sliding windows; else empty


class Slots(NamedTuple):
    first: Array  # int64[pairs + 1] room for every successor that each of the learner's pairs can have
    slot: Array  # int32[the model's entries] each entry's place among those


def new_slots(mdp: PeriodicMDP, period: int) -> Slots:
    """A learner's phase m meets the model's phases n = m mod gcd(M, N), and so the union of their supports."""
    matrix, common = mdp.matrix, math.gcd(period, mdp.period)
    pairs = common * mdp.n_states * mdp.n_actions
    lengths = np.diff(matrix.indptr)
    if common == mdp.period:
        slot = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], lengths)
    else:
        pair = np.repeat(np.arange(lengths.size) % pairs, lengths)
        union = sparse.csr_array((np.ones(matrix.nnz), (pair, matrix.indices)), shape=(pairs, mdp.n_states))
        lengths = np.diff(union.indptr)
        union.data = np.arange(union.nnz) - np.repeat(union.indptr[:-1], lengths)
        slot = union[pair, matrix.indices]
    first = np.append(0, np.cumsum(np.tile(lengths, period // common), dtype=np.int64))
    return Slots(frozen(first), frozen(slot, np.int32))


def new_statistics(shape: tuple[int, int, int], first: Array, table: bool = False, history: int = 0) -> Statistics:
    period, states, actions = shape
    visits, length = np.zeros((2, first.size - 1), np.int64)
    sums, scatter, total = np.zeros((3, first.size - 1))
    rows = Rows(first.copy(), length, np.zeros(first[-1], np.int32), np.zeros(first[-1]), total)
    counts = np.zeros((period, states, states * actions) if table else (0, 0, 0))
    return Statistics(visits, sums, scatter, rows, counts, np.empty((history, 3)))


@inline
def add_rewards(stats: Statistics, pair: int, count: int, total: float, scatter: float) -> None:
    """Merge a batch of rewards (Chan, Golub and LeVeque), so that equal rewards have no variance at all."""
    before = float(stats.visits[pair])
    scatter += (total * before - stats.reward_sums[pair] * count) ** 2 / max(1.0, before * count * (before + count))
    stats.visits[pair] += count
    stats.reward_sums[pair] += total
    stats.reward_scatter[pair] += scatter


@inline
def find_entry(rows: Rows, found: Array, pair: int, slot: int, state: int) -> int:
    """The entry of `rows` for a pair's successor, appended when first seen. `found` is 1 + its place, by slot."""
    first = rows.first[pair]
    if found[first + slot] == 0:
        rows.state[first + rows.length[pair]] = state
        rows.length[pair] += 1
        found[first + slot] = rows.length[pair]
    return first + found[first + slot] - 1


@inline
def add_transitions(stats: Statistics, pair: int, entry: int, count: int) -> None:
    stats.rows.weight[entry] += count
    stats.rows.total[pair] += count
    if stats.table.size:
        phase, column = divmod(np.uint32(pair), np.uint32(stats.table.shape[2]))
        stats.table[phase, stats.rows.state[entry], column] += count


@helper
def forget(stats: Statistics, start: int, stop: int) -> None:
    """Take the steps start … stop - 1, counted from 0, out of the statistics."""
    for t in range(start, stop):
        past = stats.history[t % len(stats.history)]
        pair = int(past[0])
        add_transitions(stats, pair, int(past[1]), -1)
        stats.visits[pair] -= 1
        stats.reward_sums[pair] = stats.reward_sums[pair] - past[2] if stats.visits[pair] else 0.0
