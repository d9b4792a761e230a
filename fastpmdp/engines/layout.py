"""The read-only tables that all runs on one model share.

A learner with period M on a model with period N makes a chain of period L = lcm(M, N). Its nodes are the
(phase of the chain, state), numbered x = phase·S + state. A node draws its next state from one row of the
transitions, and spends the budget of one of the learner's (phase, state), which nodes share unless L = M.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core import memory
from ..core.checks import InputError
from ..core.jit import Array, frozen, inline, kernel
from ..models.mdp import PeriodicMDP

ONE = 2**62  # probabilities are whole multiples of 1/ONE, and each row sums to exactly ONE
MAX_NODES = 2**25
MAX_CELLS = 2**31 - 1


class Layout(NamedTuple):
    states: int
    actions: int
    mixed: bool  # the rows are the mixtures over all actions, one per (n, s), and not the pairs' own
    first: Array  # int64[rows + 1] each row's entries
    successor: Array  # int32[entries]
    weight: Array  # int64[entries]
    table: Array  # int64[rows + 1] each row's alias cells: a power of two, the same for all actions of an (n, s)
    threshold: Array  # int64[cells] below it a cell yields its own entry, and from it on its alias
    alias: Array  # int32[cells] counted from the row's first entry
    link: Array  # int64[L·S] all that a step needs to know of a node: x << 38 | region << 6 | shift
    region: Array  # int64[L·S + 1] where each node's cells lie in a run's own tables
    site: Array  # int64[L·S] the model's (n, s)
    budget: Array  # int64[L·S] the learner's (m, s)


class Scores(NamedTuple):
    """What one play of each of the model's pairs [N·S·A] adds to the results."""

    reward: Array
    unit: Array  # the mean reward in [0, 1]
    regret: Array
    gap: Array
    low: float
    high: float
    bernoulli: bool


@inline
def pair_index(layout: Layout, place: int, action: int) -> int:
    """Where (n, s, a) lies in every flat array, for place = n·S + s: C order, so that a phase is one block."""
    return place * layout.actions + action


@kernel
def _build_aliases(
    first: Array, chance: Array, table: Array, rows: tuple[int, int], out: tuple[Array, Array, Array], work: Array
) -> None:
    """Vose's alias method in exact integers, so that a cell never yields an entry that its row lacks."""
    weight, threshold, alias = out
    mass, small, large = work[0], work[1], work[2]
    for row in range(rows[0], rows[1]):
        start, length, width = first[row], first[row + 1] - first[row], table[row + 1] - table[row]
        total, spare, heaviest = 0.0, ONE, start
        for k in range(start, start + length):
            total += chance[k]
        for k in range(start, start + length):
            weight[k] = int(chance[k] / total * ONE + 0.5)
            spare -= weight[k]
            if weight[k] > weight[heaviest]:
                heaviest = k
        weight[heaviest] += spare
        full, smalls, larges = ONE // width, 0, 0
        for j in range(width):
            mass[j] = weight[start + j] if j < length else 0
            alias[table[row] + j] = heaviest - start
            if mass[j] < full:
                small[smalls], smalls = j, smalls + 1
            else:
                large[larges], larges = j, larges + 1
        while smalls > 0:
            smalls -= 1
            j, donor = small[smalls], large[larges - 1]
            alias[table[row] + j] = donor
            mass[donor] -= full - mass[j]
            if mass[donor] < full:
                small[smalls], smalls, larges = donor, smalls + 1, larges - 1
        for j in range(width):
            threshold[table[row] + j] = j * full + mass[j]


def _offsets(sizes: Array) -> Array:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def _cell_bits(matrix: sparse.csr_array, actions: int, mixed: bool) -> Array:
    """[N·S]: log2 of the number of alias cells for each (n, s)."""
    lengths = np.diff(matrix.indptr).reshape(-1, actions)
    return np.ceil(np.log2(lengths.sum(axis=1) if mixed else lengths.max(axis=1))).astype(np.int64)


def measure(mdp: PeriodicMDP, period: int, mixed: bool) -> tuple[int, int]:
    """The nodes and cells of the chain for a learner's period. A chain past the limits is refused."""
    repeats = math.lcm(period, mdp.period) // mdp.period
    nodes = repeats * mdp.period * mdp.n_states
    cells = repeats * int((1 << _cell_bits(mdp.matrix, mdp.n_actions, mixed)).sum())
    if nodes > MAX_NODES or cells > MAX_CELLS:
        raise InputError(
            f"a learner with period {period} on {mdp} makes a chain that is too large: {nodes:,} (phase, state) "
            f"and {cells:,} table cells, against limits of {MAX_NODES:,} and {MAX_CELLS:,}"
        )
    return nodes, cells


def new_layout(mdp: PeriodicMDP, period: int, mixed: bool = False) -> Layout:
    """The tables for a learner with this period or, if `mixed`, for playing every action with equal chance."""
    matrix, states, actions = mdp.matrix, mdp.n_states, mdp.n_actions
    nodes, _ = measure(mdp, period, mixed)
    bits = _cell_bits(matrix, actions, mixed)
    first = frozen(matrix.indptr[:: actions if mixed else 1], np.int64)
    table = _offsets(np.repeat(1 << bits, 1 if mixed else actions))
    memory.require(12 * table[-1] + 8 * matrix.nnz + 64 * nodes, f"simulating {mdp}")

    out = (np.empty(matrix.nnz, np.int64), np.empty(table[-1], np.int64), np.empty(table[-1], np.int32))
    work = np.empty((3, 1 << bits.max()), np.int64)
    batch = max(1, 2**20 >> int(bits.max()))
    for row in range(0, first.size - 1, batch):
        _build_aliases(first, frozen(matrix.data), table, (row, min(row + batch, first.size - 1)), out, work)

    node = np.arange(nodes)
    site, budget = node % (mdp.period * states), node % (period * states)
    region = _offsets(1 << bits[site])
    link = node << 38 | region[:-1] << 6 | (62 - bits[site])
    tables = (matrix.indices.astype(np.int32, copy=False), out[0], table, out[1], out[2], link, region, site, budget)
    return Layout(states, actions, mixed, first, *map(frozen, tables))


def new_scores(mdp: PeriodicMDP, gain: float, gaps: Array) -> Scores:
    per_pair = (mdp.rewards, mdp.unit_rewards, gain - mdp.rewards, np.nan_to_num(gaps))
    reward, unit, regret, gap = (frozen(values.ravel()) for values in per_pair)
    return Scores(reward, unit, regret, gap, mdp.reward_range[0], mdp.reward_range[1], mdp.noise == "bernoulli")
