"""The read-only tables that all runs on one model share.

A learner with period M on a model with period N makes a chain of period L = lcm(M, N). Its nodes are the
(phase of the chain, state), numbered x = phase·S + state. A node draws its next state from one row of the
transitions, and spends the budget of one of the learner's (phase, state), which nodes share unless L = M.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..inputs import memory
from ..inputs.checks import InputError
from ..jit.kernels import inline, kernel, signed
from ..mdp.model import PeriodicMDP

ONE = 2**62  # probabilities are whole multiples of 1/ONE, and each row sums to exactly ONE
MAX_NODES = 2**25
MAX_CELLS = 2**31 - 1


class Layout(NamedTuple):
    states: int
    actions: int  # rows per site
    bits: int  # each node has 2**bits cells in a run's packed table
    ordered: bool  # every row lists distinct states in rising order
    state_bits: int  # enough to leave the state of all ones unused
    first: Array  # int64[rows + 1] each row's entries; a forbidden pair has none
    successor: Array  # int32[entries]
    chance: Array  # [entries]
    weight: Array  # int64[entries] the same in multiples of 1/ONE
    table: Array  # int64[rows + 1] each row's alias cells: a power of two, the same for all rows of a site
    threshold: Array  # int64[cells] below it a cell yields its own entry, and from it on its alias
    alias: Array  # int32[cells] counted from the row's first entry
    shift: Array  # int64[L·S] 62 random bits, shifted by this, choose one of the node's alias cells
    region: Array  # int64[L·S + 1] where a run counts each node's entries
    site: Array  # int64[L·S] the model's (n, s)
    budget: Array  # int64[L·S] the learner's (m, s)
    place: Array  # int64[L·S] the budget << 32 | the region, for one load in place of two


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
        if length == 0:
            continue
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


def offsets(sizes: Array) -> Array:
    """int64[n + 1]: where each of n parts of these sizes begins, and where the last ends."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def _bits(longest: Array) -> Array:
    """log2 of the number of alias cells for rows of up to this many entries."""
    return np.ceil(np.log2(np.maximum(longest, 1))).astype(np.int64)


def measure(mdp: PeriodicMDP, period: int) -> tuple[int, int]:
    """The nodes and alias cells of the chain for a learner's period. A chain past the limits is refused."""
    repeats = math.lcm(period, mdp.period) // mdp.period
    nodes = repeats * mdp.period * mdp.n_states
    cells = repeats * int((1 << _bits(np.diff(mdp.matrix.indptr).reshape(-1, mdp.n_actions).max(axis=1))).sum())
    if nodes > MAX_NODES or cells > MAX_CELLS:
        raise InputError(
            f"a learner with period {period} on {mdp} makes a chain that is too large: {nodes:,} (phase, state) "
            f"and {cells:,} table cells, against limits of {MAX_NODES:,} and {MAX_CELLS:,}"
        )
    return nodes, cells


def tabulate(
    rows: tuple[Array, Array, Array], states: int, actions: int, site: Array, budget: Array, ordered: bool
) -> Layout:
    """The layout of CSR `rows` (first, successor, chance), of which each site has `actions`."""
    first, successor, chance = frozen(rows[0], np.int64), frozen(rows[1], np.int32), frozen(rows[2])
    longest = np.diff(first).reshape(-1, actions).max(axis=1)
    bits = _bits(longest)
    table = offsets(np.repeat(1 << bits, actions))
    memory.require(12 * table[-1] + 8 * chance.size + 64 * site.size, "simulating this model")

    out = (np.empty(chance.size, np.int64), np.zeros(table[-1], np.int64), np.zeros(table[-1], np.int32))
    work = np.empty((3, 1 << bits.max()), np.int64)
    batch = max(1, 2**20 >> int(bits.max()))
    for row in range(0, first.size - 1, batch):
        _build_aliases(first, chance, table, (row, min(row + batch, first.size - 1)), out, work)

    # A few long rows are left to the slow path, rather than make every node's cells as many as theirs.
    packed = max(1, min(int(bits.max()), int(np.log2((1 << bits).mean())) + 2))
    region = offsets(longest[site])
    if region[-1] > MAX_CELLS:
        raise InputError(f"this chain is too large: {region[-1]:,} transitions, against a limit of {MAX_CELLS:,}")
    tables = (out[0], table, out[1], out[2], 62 - bits[site], region, site, budget, budget << 32 | region[:-1])
    return Layout(states, actions, packed, ordered, states.bit_length(), first, successor, chance, *map(frozen, tables))


def new_layout(mdp: PeriodicMDP, period: int) -> Layout:
    """The tables for a learner with this period."""
    matrix, states, node = mdp.matrix, mdp.n_states, np.arange(measure(mdp, period)[0])
    rows = (matrix.indptr, matrix.indices, matrix.data)
    return tabulate(rows, states, mdp.n_actions, node % (mdp.period * states), node % (period * states), True)


def new_scores(mdp: PeriodicMDP, gain: float, gaps: Array) -> Scores:
    per_pair = (mdp.rewards, mdp.unit_rewards, gain - mdp.rewards, gaps)
    reward, unit, regret, gap = (frozen(np.where(np.isfinite(values), values, 0).ravel()) for values in per_pair)
    return Scores(reward, unit, regret, gap, mdp.reward_range[0], mdp.reward_range[1], mdp.noise == "bernoulli")


@inline
def choose_entry(layout: Layout, cell: np.uint64, j: int, random: int) -> int:
    """A row's j-th cell yields j, or from its threshold on its alias. It takes no branch."""
    return j ^ ((j ^ layout.alias[cell]) & ((layout.threshold[cell] - (random + 1)) >> 63))


@inline
def entry_for(layout: Layout, node: int, row: int, random: int) -> int:
    """The entry of a node's row, counted from the row's first, that 62 random bits choose."""
    j = random >> layout.shift[np.uint64(node)]
    return choose_entry(layout, np.uint64(layout.table[np.uint64(row)] + j), j, random)


@inline
def next_phase(layout: Layout, first: int) -> int:
    """The first node of the phase after the one that begins with node `first`."""
    return first + layout.states if first + layout.states < layout.site.size else 0


@inline
def phase_of(layout: Layout, node: int) -> int:
    """The first node of this node's phase."""
    return node - signed(np.uint32(node) % np.uint32(layout.states))


@inline
def is_full(layout: Layout, length: int) -> bool:
    """Whether a row of this length lists all the states in order, so that a loop over it can use vectors."""
    return length == layout.states and layout.ordered
