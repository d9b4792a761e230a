"""The read-only tables of transitions that all runs on one model share.

A learner with period M on a model with period N makes a chain of period L = lcm(M, N). Its nodes are the
(phase of the chain, state), numbered x = phase·S + state. A node draws an entry from one row of the transitions,
and spends the budget of one of the learner's (phase, state), which nodes share unless L = M. The entry tells the
next state, and the reward where that varies: a transition that can pay several rewards has an entry for each.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..inputs import memory
from ..inputs.checks import InputError
from ..jit.interrupts import Interrupts, new_interrupts, poll
from ..jit.kernels import inline, kernel, signed
from ..jit.structs import pin
from ..mdp.model import PeriodicMDP

MAX_NODES = 2**25
MAX_CELLS = 2**31 - 1
RANDOM_BITS = 62  # that choose an entry
_PACKED_SPREAD = 2  # a packed table has at most 2**this times the mean number of cells


class Layout(NamedTuple):
    states: int
    actions: int  # rows per site
    bits: int  # each node has 2**bits cells in a run's packed table
    ordered: bool  # every row lists distinct states in rising order
    state_bits: int  # enough to leave the state of all ones unused
    first: Array  # int64[rows + 1] each row's entries; a forbidden pair has none
    successor: Array  # int32[entries]
    chance: Array  # [entries]
    table: Array  # int64[rows + 1] each row's alias cells: a power of two, the same for all rows of a site
    cells: Array  # int64[cells] the alias tables, see below
    shift: Array  # int64[L·S] 62 random bits, shifted by this, choose one of the node's alias cells
    region: Array  # int64[L·S + 1] where a run counts each node's entries
    site: Array  # int64[L·S] the model's (n, s)
    budget: Array  # int64[L·S] the learner's (m, s)
    place: Array  # int64[L·S] the budget << 32 | the region, for one load in place of two


class Entries(NamedTuple):
    """Rows in compressed form."""

    first: Array  # [rows + 1]
    successor: Array  # [entries]
    chance: Array  # [entries]


def model_entries(mdp: PeriodicMDP) -> Entries:
    """The model's rows, with an entry for each reward that a transition can pay."""
    matrix, payouts = mdp.matrix, mdp.payouts
    if payouts is None:
        return Entries(matrix.indptr, matrix.indices, matrix.data)
    transition = payouts.entries()
    return Entries(payouts.first[matrix.indptr], matrix.indices[transition], matrix.data[transition] * payouts.chance)


def offsets(sizes: Array) -> Array:
    """int64[n + 1]: where each of n parts of these sizes begins, and where the last ends."""
    starts = np.zeros(sizes.size + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _longest_rows(first: Array, actions: int) -> Array:
    """For each site, the entries of its longest row."""
    return np.diff(first).reshape(-1, actions).max(axis=1)


def _bits(longest: Array) -> Array:
    """log2 of the number of alias cells for rows of up to this many entries."""
    return np.ceil(np.log2(np.maximum(longest, 1))).astype(np.int64)


def measure(mdp: PeriodicMDP, period: int) -> tuple[int, int]:
    """The nodes and alias cells of the chain for a learner's period. A chain past the limits is refused."""
    repeats = math.lcm(period, mdp.period) // mdp.period
    nodes = repeats * mdp.period * mdp.n_states
    cells = repeats * int((1 << _bits(_longest_rows(model_entries(mdp).first, mdp.n_actions))).sum())
    if nodes > MAX_NODES or cells > MAX_CELLS:
        raise InputError(
            f"a learner with period {period} on {mdp} makes a chain that is too large: {nodes:,} (phase, state) "
            f"and {cells:,} table cells, against limits of {MAX_NODES:,} and {MAX_CELLS:,}"
        )
    return nodes, cells


def tabulate(rows: Entries, states: int, actions: int, site: Array, budget: Array, ordered: bool) -> Layout:
    """The pinned layout of these rows, of which each site has `actions`."""
    first, chance = frozen(rows.first, np.int64), frozen(rows.chance)
    longest = _longest_rows(first, actions)
    bits = _bits(longest)
    table = frozen(offsets(np.repeat(1 << bits, actions)))
    memory.require(8 * table[-1] + 64 * site.size, "simulating this model")
    region = offsets(longest[site])
    if region[-1] > MAX_CELLS:
        raise InputError(f"this chain is too large: {region[-1]:,} transitions, against a limit of {MAX_CELLS:,}")
    cells = alias_cells(first, chance, table, 1 << bits.max())

    # A few long rows are left to the slow path, rather than make every node's cells as many as theirs.
    usual_bits = int(np.log2((1 << bits).mean())) + _PACKED_SPREAD
    layout = Layout(
        states=states,
        actions=actions,
        bits=max(1, min(int(bits.max()), usual_bits)),
        ordered=ordered,
        state_bits=states.bit_length(),
        first=first,
        successor=frozen(rows.successor, np.int32),
        chance=chance,
        table=table,
        cells=frozen(cells),
        shift=frozen(RANDOM_BITS - bits[site]),
        region=frozen(region),
        site=frozen(site),
        budget=frozen(budget),
        place=frozen(budget << 32 | region[:-1]),
    )
    return pin(layout)


def new_layout(mdp: PeriodicMDP, period: int) -> Layout:
    """The tables for a learner with this period."""
    states = mdp.n_states
    node = np.arange(measure(mdp, period)[0])
    site, budget = node % (mdp.period * states), node % (period * states)
    return tabulate(model_entries(mdp), states, mdp.n_actions, site, budget, ordered=mdp.payouts is None)


@inline
def pair_index(layout: Layout, place: int, action: int) -> int:
    """Where (n, s, a) lies in every flat array, for place = n·S + s: C order, so that a phase is one block."""
    return place * layout.actions + action


@inline
def entry_for(layout: Layout, node: int, row: int, random: int) -> int:
    """The entry of a node's row, counted from the row's first, that 62 random bits choose."""
    shift = layout.shift[node] & 63  # masked, so that no shift needs a test
    return choose_entry(layout.cells[layout.table[row] + (random >> shift)], random, shift)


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


# Alias tables in exact integers (Vose 1991), so that a draw never yields an entry that its row lacks
#
# A row has a power of two of equal cells, among which the leading bits of a random number choose. The other bits are
# its place in the cell. A cell is one word, split likewise: its alias, and its threshold. The j-th cell yields the
# row's j-th entry below its threshold, and else its alias.

ONE = 2**62  # probabilities are whole multiples of 1/ONE, and each row sums to exactly ONE


class _AliasWork(NamedTuple):
    first: Array  # int64[rows + 1] each row's entries
    chance: Array  # [entries]
    table: Array  # int64[rows + 1] each row's cells
    cells: Array  # int64[cells]
    mass: Array  # int64[widest] what each cell of one row holds
    light: Array  # int64[widest] the cells that hold less than their share
    heavy: Array  # int64[widest] and the others
    interrupts: Interrupts


@inline
def _round_row(chance: Array, mass: Array) -> None:
    """Write a row in multiples of 1/ONE, padded with zeros. The heaviest entry takes the rounding."""
    total = 0.0
    for j in range(chance.size):
        total += chance[j]
    spare, heaviest = ONE, 0
    for j in range(mass.size):
        mass[j] = int(chance[j] / total * ONE + 0.5) if j < chance.size else 0
        spare -= mass[j]
        if mass[j] > mass[heaviest]:
            heaviest = j
    mass[heaviest] += spare


@inline
def _fill_cells(work: _AliasWork, row: int) -> None:
    """Top each light cell up from a heavy one, which becomes its alias."""
    start, width = work.table[row], work.table[row + 1] - work.table[row]
    mass, full = work.mass[:width], ONE // width
    _round_row(work.chance[work.first[row] : work.first[row + 1]], mass)
    lights = heavies = 0
    for j in range(width):
        work.cells[start + j] = j * full  # a cell that stays full is its own alias
        if mass[j] < full:
            work.light[lights] = j
            lights += 1
        else:
            work.heavy[heavies] = j
            heavies += 1
    while lights > 0:
        lights -= 1
        j, donor = work.light[lights], work.heavy[heavies - 1]
        work.cells[start + j] = donor * full + mass[j]
        mass[donor] -= full - mass[j]
        if mass[donor] < full:
            heavies -= 1
            work.light[lights] = donor
            lights += 1
    poll(work.interrupts, width)


@kernel
def _fill_tables(work: _AliasWork) -> None:
    for row in range(work.first.size - 1):
        if work.first[row + 1] > work.first[row]:
            _fill_cells(work, row)


def alias_cells(first: Array, chance: Array, table: Array, widest: int) -> Array:
    """int64[cells], for rows whose cells begin at `table` and number at most `widest`."""
    cells = np.zeros(table[-1], np.int64)
    mass, light, heavy = np.empty((3, widest), np.int64)
    _fill_tables(pin(_AliasWork(first, chance, table, cells, mass, light, heavy, new_interrupts())))
    return cells


@inline
def place_of(word: int, shift: int) -> int:
    """A cell's threshold, or a random number's place in its cell. `word >> shift` is the alias, or the cell."""
    return word & ((1 << shift) - 1)


@inline
def choose_entry(cell: int, random: int, shift: int) -> int:
    """The entry, counted from the row's first, that a random number gives in the cell that it has chosen."""
    below = (place_of(random, shift) - place_of(cell, shift)) >> 63  # all ones, or 0. A branch would be a coin toss
    return (cell ^ ((cell ^ random) & below)) >> shift
