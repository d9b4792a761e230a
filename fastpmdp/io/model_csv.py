"""Models as CSV: one row per possible transition, as a spreadsheet saves it."""

import difflib
import itertools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, shown
from ..mdp import arrays
from . import labels, numerals, sheets, table
from .files import check_version
from .table import Table

FORMAT = 2  # written only where labels must be taken to the letter; a file without a version is format 1
COLUMNS = ("phase", "state", "action", "next_state", "probability", "reward")
AXES = COLUMNS[:3]
SETTINGS = ("start", "noise", "reward_min", "reward_max")
_LOG = "it has no probabilities, so if it is a log of steps, use fp.estimate_model or `fastpmdp estimate`"


class Model(Protocol):
    """What is written of a `PeriodicMDP`."""

    @property
    def matrix(self) -> sparse.csr_array: ...
    @property
    def rewards(self) -> Array: ...
    @property
    def reward_range(self) -> tuple[float, float]: ...
    @property
    def noise(self) -> str: ...
    @property
    def start(self) -> int: ...
    def names(self, axis: str) -> tuple[str, ...]: ...


def write(path: Path, mdp: Model) -> None:
    """Write the six columns, and further ones only for the settings that reading would not restore."""
    phases, states, actions = (sheets.cells_for(mdp.names(axis)) for axis in AXES)
    settings: dict[str, object] = {}
    if mdp.start:
        settings["start"] = states[mdp.start]
    if mdp.noise != "none":
        settings["noise"] = mdp.noise
    lowest, highest = mdp.rewards[mdp.rewards > -np.inf].min(), mdp.rewards.max()
    if mdp.reward_range != ((0, 1) if lowest >= 0 and highest <= 1 else (lowest, highest)):
        settings["reward_min"], settings["reward_max"] = mdp.reward_range
    if not all(_survive(axis, list(mdp.names(axis))) for axis in AXES):
        settings["format_version"] = FORMAT

    def rows() -> Iterator[tuple[object, ...]]:
        matrix = mdp.matrix
        for pair, cells in enumerate(itertools.product(phases, states, actions)):
            reward = float(mdp.rewards.flat[pair])
            if reward == -math.inf:  # a row all the same, which keeps every label in its place
                yield (*cells, cells[1], 1.0, reward, *settings.values())
            for k in range(matrix.indptr[pair], matrix.indptr[pair + 1]):
                yield (*cells, states[matrix.indices[k]], float(matrix.data[k]), reward, *settings.values())

    sheets.write(path, (*COLUMNS, *settings), rows())


def _survive(axis: str, names: list[str]) -> bool:
    """Whether labels come back unchanged, and without a warning, when they are read as a person's would be."""
    if not all(name.isprintable() and name and labels.clean(labels.shielded(name)) == name for name in names):
        return False
    in_order = axis != "phase" or (labels.calendar_order(names) == names and labels.first_missing(names) is None)
    return in_order and labels.axis(names) == names


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    rows = _table(path)
    literal = _version(rows) > 1
    cells = {name: _labels(rows, name, literal) for name in COLUMNS[:4]}
    names = [list(dict.fromkeys(cells[axis][0])) if literal else labels.axis(cells[axis][0]) for axis in AXES]
    notes = [] if literal else _arrange_phases(names[0])
    n, s, a, successor = (
        np.array(_positions(distinct, axis, literal))[codes]
        for (distinct, codes), axis in zip(cells.values(), (*names, names[1]), strict=True)
    )
    reward = rows.numbers("reward", -math.inf) if "reward" in rows else 0.0 - rows.numbers("cost", math.inf)
    probability = rows.numbers("probability")
    for row in np.flatnonzero((probability < 0) | (probability > 1 + arrays.ROW_TOLERANCE))[:1]:
        raise rows.fault(row, f"the probability {shown(rows.cell('probability', row))} is outside [0, 1]")
    for row in np.flatnonzero(np.isfinite(reward) & (np.abs(reward) > arrays.MAX_REWARD))[:1]:
        raise rows.fault(row, f"the reward {reward[row]} is not within ±{arrays.MAX_REWARD}; -inf forbids a pair")
    for row in np.flatnonzero((successor < 0) & (probability > 0) & (reward > -math.inf))[:1]:
        raise rows.fault(row, f"the next state {shown(rows.cell('next_state', row))} has no rows of its own as a state")

    shape = (len(names[0]), len(names[1]), len(names[2]))
    arrays.require_room(math.prod(shape), len(rows))
    pair = np.ravel_multi_index((n, s, a), shape)
    rewards = _mean_rewards(pair, probability, reward, math.prod(shape))
    _check_repeats(rows, pair, np.where(rewards[pair] > -math.inf, probability, 0))
    options = _options(rows, names[1], literal)
    rows.check_marks()
    if (absent := np.bincount(pair, minlength=rewards.size).reshape(shape) == 0).any():
        notes.append(_left_out(rows, absent, names, (n, s, a)))
        notes += filter(None, map(labels.lookalikes, names))
    for note in notes:
        warnings.warn(f"{arrays.label(path.name)}: {note}", stacklevel=3)
    return {
        "transitions": arrays.from_entries(pair, np.maximum(successor, 0), probability, shape),
        "rewards": rewards.reshape(shape),
        "labels": {
            axis: given for axis, given in zip(AXES, names, strict=True) if given != list(map(str, range(len(given))))
        },
        **options,
    }


def _table(path: Path) -> Table:
    try:
        rows = sheets.read(path, COLUMNS[1:], ("phase", "cost", *SETTINGS, "format_version"))
    except sheets.HeaderError as error:
        if not table.lacking(error.header, ("state", "action", "reward")) and table.lacking(error.header, COLUMNS[4:5]):
            raise InputError(f"{error}; {_LOG}") from error
        raise
    # Other columns are ignored, unless one looks like a slip for an optional column, which would change the model.
    absent = [name for name in ("phase", *SETTINGS) if name not in rows]
    for other in rows.others().values():
        word = re.sub(r"[\s_-]*state$", "", other[:40].lower())
        for near in difflib.get_close_matches(word, absent, n=1, cutoff=0.8):
            raise InputError(f"the column {shown(other)} looks like {near!r}; rename it to that, or remove it")
    return rows


def _setting(rows: Table, name: str) -> tuple[str, int] | None:
    """The raw cell of a column that holds one value, on any of its rows, and the first such row."""
    if name not in rows:
        return None
    cells, codes = rows.distinct(name, empty=True)
    filled = [(cell, k) for k, cell in enumerate(cells) if cell.strip()]
    for cell, k in filled:
        if cell.strip() != filled[0][0].strip():
            first = rows.where(int(np.argmax(codes == filled[0][1])))
            raise rows.fault(int(np.argmax(codes == k)), f"{name} differs from {first}")
    return (filled[0][0], int(np.argmax(codes == filled[0][1]))) if filled else None


def _version(rows: Table) -> int:
    cell = (_setting(rows, "format_version") or ("1", 0))[0].strip()
    check_version(version := labels.whole(cell) or cell[:20], FORMAT)
    return int(version)


def _label(cell: str, literal: bool) -> str:
    return cell.removeprefix("'") if literal else labels.clean(cell)


def _labels(rows: Table, name: str, literal: bool) -> tuple[list[str], Array]:
    if name not in rows:
        return ["0"], np.zeros(len(rows), np.int64)
    cells, codes = rows.distinct(name)
    return [_label(cell, literal) for cell in cells], codes


def _positions(cells: Sequence[str], names: Sequence[str], literal: bool) -> list[int]:
    if not literal:
        return labels.positions(cells, names)
    index = {name: i for i, name in enumerate(names)}
    return [index.get(cell, -1) for cell in cells]


def _arrange_phases(phases: list[str]) -> list[str]:
    """Put calendar phases in order, in place. Return what the user should be warned of."""
    notes = []
    if (ordered := labels.calendar_order(phases)) != phases:
        notes.append(f"the phases were not in calendar order, and were put in it: {table.listed(ordered, 5)}")
        phases[:] = ordered
    if (missing := labels.first_missing(phases)) is not None:
        notes.append(f"phase {missing} is missing, so the period is {len(phases)}: {table.listed(phases, 5)}")
    return notes


def _mean_rewards(pair: Array, probability: Array, reward: Array, size: int) -> Array:
    """Each pair's mean reward, taken about its first row so that a repeated value comes back exactly.

    It is -inf for a pair with no rows, or one that may earn -inf, or that has nothing but such rows.
    """
    finite = reward > -math.inf
    barred = pair[~finite & (probability > 0)]
    pair, probability, reward = pair[finite], probability[finite], reward[finite]
    present, first = np.unique(pair, return_index=True)
    means = np.full(size, -math.inf)
    means[present] = reward[first]
    total = np.bincount(pair, probability, size)
    means += np.bincount(pair, probability * (reward - means[pair]), size) / np.where(total > 0, total, 1)
    means[barred] = -math.inf
    return means


def _check_repeats(rows: Table, pair: Array, probability: Array) -> None:
    """If pairs sum to 2, 3, …, name the column for each of whose values the file holds a whole model."""
    sums = np.bincount(pair, probability)
    if sums.max() < 1.5:
        return
    row = int(np.argmax(sums[pair] >= 1.5))
    start = f"the probabilities of the pair on {rows.where(row)} sum to {sums[pair[row]]:.10g}, not 1"
    repeating = []
    for i, name in itertools.islice(rows.others().items(), 50):
        cells, codes = table.factorise(rows.columns[i])
        parts = np.bincount(np.unique(pair * len(cells) + codes, return_inverse=True)[1], probability)
        if (np.minimum(parts, np.abs(parts - 1)) < 0.01).all():
            repeating.append((len(cells), name))
    if repeating:
        count, name = min(repeating)
        advice = "keep the rows of one" + ("" if "phase" in rows else ", or rename it to phase if it is the phase")
        raise InputError(f"{start}: the column {shown(name)} repeats the model for its {count:,} values; {advice}")
    seen: dict[tuple[str, ...], int] = {}
    for k in np.flatnonzero(pair == pair[row]).tolist():
        if (first := seen.setdefault(tuple(column[k] for column in rows.columns), k)) != k:
            raise InputError(f"{start}: {rows.where(k)} repeats {rows.where(first)}")


def _left_out(rows: Table, absent: Array, names: Sequence[Sequence[str]], indices: Sequence[Array]) -> str:
    place = arrays.numbered([axis[i] for axis, i in zip(names, np.argwhere(absent)[0], strict=True)])
    more = f", nor for {absent.sum() - 1:,} more pairs, so they are" if absent.sum() > 1 else ", so that pair is"
    note = f"no row for {place}{more} not allowed"
    for axis, given, index in zip(AXES, names, indices, strict=True):  # a label that one row has is often a slip
        if (counts := np.bincount(index)).min() == 1 and counts.max() > 2:
            row = int(np.argmax(index == counts.argmin()))
            return f"{note} (only {rows.where(row)} has the {axis} {shown(given[int(counts.argmin())], 40)})"
    return note


def _options(rows: Table, states: Sequence[str], literal: bool) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if start := _setting(rows, "start"):
        (options["start"],) = _positions([_label(start[0], literal)], states, literal)
        if options["start"] < 0:
            raise rows.fault(start[1], f"start {shown(start[0])} is not a state")
    if noise := _setting(rows, "noise"):
        options["noise"] = checks.choice("noise", noise[0].strip().lower()[:40], ("none", "bernoulli"))
    for name in SETTINGS[2:]:
        if end := _setting(rows, name):
            if not math.isfinite(numerals.parse(end[0])[0]):
                raise rows.fault(end[1], f"the {name} {shown(end[0])} is not a finite number without units")
            options.setdefault("reward_range", []).append(float(rows.values(name)[end[1]]))
    return options
