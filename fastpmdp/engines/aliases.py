"""Alias tables in exact integers (Vose 1991), so that a draw never yields an entry that its row lacks.

A row has a power of two of equal cells, among which the leading bits of a random number choose. The other bits are
its place in the cell. A cell is one word, split likewise: its alias, and its threshold. The j-th cell yields the
row's j-th entry below its threshold, and else its alias.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import inline, kernel
from ..jit.pulse import Pulse, beat, new_pulse
from ..jit.structs import pin

ONE = 2**62  # probabilities are whole multiples of 1/ONE, and each row sums to exactly ONE


class _Work(NamedTuple):
    first: Array  # int64[rows + 1] each row's entries
    chance: Array  # [entries]
    table: Array  # int64[rows + 1] each row's cells
    cells: Array  # int64[cells]
    mass: Array  # int64[widest] what each cell of one row holds
    light: Array  # int64[widest] the cells that hold less than their share
    heavy: Array  # int64[widest] and the others
    pulse: Pulse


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
def _fill_cells(work: _Work, row: int) -> None:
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
    beat(work.pulse, width)


@kernel
def _fill_tables(work: _Work) -> None:
    for row in range(work.first.size - 1):
        if work.first[row + 1] > work.first[row]:
            _fill_cells(work, row)


def alias_cells(first: Array, chance: Array, table: Array, widest: int) -> Array:
    """int64[cells], for rows whose cells begin at `table` and number at most `widest`."""
    cells = np.zeros(table[-1], np.int64)
    mass, light, heavy = np.empty((3, widest), np.int64)
    _fill_tables(pin(_Work(first, chance, table, cells, mass, light, heavy, new_pulse())))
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
