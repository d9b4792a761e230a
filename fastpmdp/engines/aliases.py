"""Alias tables in exact integers (Vose 1991), so that a draw never yields an entry that its row lacks."""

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
    threshold: Array  # int64[cells]
    alias: Array  # int32[cells]
    mass: Array  # int64[widest] what each cell of one row holds
    light: Array  # int64[widest] the cells that hold less than their share
    heavy: Array  # int64[widest] and the others
    pulse: Pulse


@inline
def _round_row(chance: Array, mass: Array) -> int:
    """Write a row in multiples of 1/ONE, padded with zeros. Return the heaviest entry, which takes the rounding."""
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
    return heaviest


@inline
def _fill_cells(work: _Work, row: int) -> None:
    """Top each light cell up from a heavy one, which becomes its alias."""
    start, width = work.table[row], work.table[row + 1] - work.table[row]
    mass, full = work.mass[:width], ONE // width
    heaviest = _round_row(work.chance[work.first[row] : work.first[row + 1]], mass)
    lights = heavies = 0
    for j in range(width):
        work.alias[start + j] = heaviest
        if mass[j] < full:
            work.light[lights] = j
            lights += 1
        else:
            work.heavy[heavies] = j
            heavies += 1
    while lights > 0:
        lights -= 1
        j, donor = work.light[lights], work.heavy[heavies - 1]
        work.alias[start + j] = donor
        mass[donor] -= full - mass[j]
        if mass[donor] < full:
            heavies -= 1
            work.light[lights] = donor
            lights += 1
    for j in range(width):
        work.threshold[start + j] = j * full + mass[j]
    beat(work.pulse, width)


@kernel
def _fill_tables(work: _Work) -> None:
    for row in range(work.first.size - 1):
        if work.first[row + 1] > work.first[row]:
            _fill_cells(work, row)


def alias_tables(first: Array, chance: Array, table: Array, widest: int) -> tuple[Array, Array]:
    """`Layout.threshold` and `Layout.alias`, for rows whose cells begin at `table` and number at most `widest`."""
    threshold, alias = np.zeros(table[-1], np.int64), np.zeros(table[-1], np.int32)
    mass, light, heavy = np.empty((3, widest), np.int64)
    _fill_tables(pin(_Work(first, chance, table, threshold, alias, mass, light, heavy, new_pulse())))
    return threshold, alias
