"""Slippery grid worlds from a text map (Bourel, Maillard and Talebi 2020)."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike
from ..mdp.model import PeriodicMDP
from . import building
from .building import Move

_STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_WORKS = 0.7
_SLIPS = 0.1  # to each side
_STAYS = 0.1
_PRIZE = 0.99
_CELL_BYTES = 64  # while a map is read


def _cells(lines: Sequence[str]) -> Array:
    """The map as characters [rows, columns]. Empty lines and the space round a row are no part of it."""
    rows = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    width = len(next(iter(rows.values()), ""))
    for number, row in rows.items():
        if odd := re.search(r"[^.#SG]", row):
            raise InputError(
                f"line {number} of the map has {checks.shown(odd[0])} as cell {odd.start() + 1}; "
                "use . for an open cell, # for a wall, S for the start and G for a goal"
            )
        if len(row) != width:
            raise InputError(f"line {number} of the map has {len(row)} cells, but the first row has {width}")
    text = "".join(rows.values())
    if text.count("S") != 1 or "G" not in text:
        raise InputError(f"the map needs one start S and a goal G, but has {text.count('S')} and {text.count('G')}")
    memory.require(_CELL_BYTES * len(text), "the map")
    return np.array(list(text)).reshape(-1, width)


def _read(path: PathLike) -> Array:
    if not os.path.isfile(path):
        raise InputError(f"no such map file: {checks.shown(str(path), 200)}; rows is a list of strings, or a text file")
    memory.require(_CELL_BYTES * os.path.getsize(path), f"the map {path}")
    try:
        return _cells(Path(path).read_text(encoding="utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the map is not UTF-8 text; save it as that") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def grid(rows: Sequence[str] | PathLike, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """A slippery grid world from a map. Any action in a goal pays 0.99 and returns to the start.

    The states are the open cells, row by row, and the actions are up, down, left and right. A move works with
    chance 0.7, slips to each side with 0.1 and stays with 0.1. A blocked move stays.

    Parameters
    ----------
    rows : list of str, or path
        The map, or a text file of it: `.` is open, `#` a wall, `S` the start and `G` a goal.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.grid(["S.#", "..G"])
    PeriodicMDP(period=1, n_states=5, n_actions=4)
    """
    if isinstance(rows, str) and "\n" in rows:
        cells = _cells(rows.splitlines())
    elif isinstance(rows, str | os.PathLike):
        cells = _read(rows)
    elif isinstance(rows, Sequence | np.ndarray) and all(isinstance(row, str) for row in rows):
        cells = _cells(rows)
    else:
        raise InputError(f"rows must be a list of strings or a text file, not {checks.shown(rows)}")
    row, column = np.nonzero(cells != "#")
    period = building.checked_period(period, 4 * row.size, 4)
    number = np.full(np.add(cells.shape, 1), -1)  # the spare row and column are the wall on all four sides
    number[row, column] = np.arange(row.size)
    start = int(np.argmax(cells[row, column] == "S"))
    goal = cells[row, column] == "G"

    s = np.flatnonzero(~goal)
    moves: list[Move] = []
    for action, (down, right) in enumerate(_STEPS.values()):
        shifts = ((down, right, _WORKS), (right, down, _SLIPS), (-right, -down, _SLIPS), (0, 0, _STAYS))
        for i, j, chance in shifts:
            target = number[row[s] + i, column[s] + j]
            moves.append((s, action, np.where(target < 0, s, target), chance))
        moves.append((np.flatnonzero(goal), action, start, 1.0))
    labels = {"state": [f"r{r}c{c}" for r, c in zip(row, column, strict=True)], "action": list(_STEPS)}
    return building.relabelled(moves, np.outer(goal, np.full(4, _PRIZE)), period, seed, noise, labels, start)


def four_room(period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The grid of four rooms and 20 states from the UCRL3 paper.

    Parameters
    ----------
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.four_room()).gain, 6)
    0.074869
    """
    return grid(["S....", "..#..", ".##.#", ".....", "..#.G"], period, seed, noise)


def two_room(period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The grid of two rooms and 55 states from the UCRL3 paper.

    Parameters
    ----------
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.two_room()).gain, 6)
    0.046833
    """
    floor = "........."
    return grid(["S........", floor, floor, "####.####", floor, floor, "........G"], period, seed, noise)
