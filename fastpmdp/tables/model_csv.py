"""Models as tables: one row for each thing that can happen, and the words for slips that would change the model."""

import difflib
import itertools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import ROW_TOLERANCE, Array
from ..files import check_version
from ..inputs import checks
from ..inputs.advice import spelled
from ..inputs.checks import InputError, shown
from ..mdp import arrays
from ..mdp.arrays import LABELLED, Names
from ..mdp.rewards import Outcomes, default_range, from_outcomes
from . import labels, sheets
from .labels import listed
from .roles import HeaderError, Wanted, as_renaming
from .table import Table

FORMAT = 2  # written only where labels must be taken to the letter; a file without a version is format 1
COLUMNS = (*LABELLED, "next_state", "probability", "reward")
SETTINGS = ("start", "noise", "reward_min", "reward_max")
_ROLES = Wanted(COLUMNS[1:], ("phase", "cost", *SETTINGS, "format_version"))

_ALIKE = 0.8  # difflib's ratio, from which one name is taken for a slip for another
_REPEATED = 1.5  # probabilities that sum to this or more are nearer to two models than to one
_ROUNDING = 0.01
_MOST_COLUMNS = 50  # that are searched for the cause of a repeat


def write(
    path: Path, outcomes: Outcomes, names: Names, reward_range: tuple[float, float], noise: str, start: int
) -> None:
    """Write the six columns, and further ones only for the settings that reading would not restore."""
    phases, states, actions = (sheets.cells_for(names[axis]) for axis in LABELLED)
    settings: dict[str, object] = {}
    if start:
        settings["start"] = states[start]
    if noise != "none":
        settings["noise"] = noise
    if reward_range != default_range(outcomes.reward.min(), outcomes.reward.max(), noise):
        settings["reward_min"], settings["reward_max"] = reward_range
    if not all(_survive(axis, list(names[axis])) for axis in LABELLED):
        settings["format_version"] = FORMAT

    def rows() -> Iterator[tuple[object, ...]]:
        first = np.searchsorted(outcomes.pair, np.arange(math.prod(outcomes.shape) + 1))
        for pair, (phase, state, action) in enumerate(itertools.product(phases, states, actions)):
            if first[pair] == first[pair + 1]:  # a forbidden pair has a row too, which keeps every label in its place
                yield phase, state, action, state, 1.0, -math.inf, *settings.values()
            for k in range(first[pair], first[pair + 1]):
                outcome = states[outcomes.successor[k]], float(outcomes.probability[k]), float(outcomes.reward[k])
                yield phase, state, action, *outcome, *settings.values()

    sheets.write(path, (*COLUMNS, *settings), rows())


def _survive(axis: str, names: list[str]) -> bool:
    """Whether labels come back unchanged, and without a warning, when they are read as a person's would be."""
    if not all(name and name.isprintable() and labels.clean(labels.shielded(name)) == name for name in names):
        return False
    if axis == "phase" and (_phases_in_order(names) != (names, []) or labels.missing_phase(names)):
        return False
    return labels.axis(names) == names


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    rows = _table(path)
    spelling = _Spelling(rows, literal=_version(rows) > 1)
    names = {axis: spelling.names(axis) for axis in LABELLED}
    notes: list[str] = []
    if not spelling.literal:
        names["phase"], notes = _phases_in_order(names["phase"])
        gap = labels.missing_phase(names["phase"])
        if gap and not _was_saved(path, rows, names["phase"]):
            raise InputError(
                f"{gap}. Add the rows or, if the period is just these {len(names['phase']):,} phases in the order "
                f"of the file, add a column format_version that holds {FORMAT}"
            )
    places = [spelling.indices(axis, names[axis]) for axis in LABELLED]
    successor = spelling.indices("next_state", names["state"])
    reward = rows.numbers("reward", -math.inf) if "reward" in rows else 0.0 - rows.numbers("cost", math.inf)
    probability = rows.numbers("probability")
    _check_rows(rows, successor, probability, reward)

    shape = (len(names["phase"]), len(names["state"]), len(names["action"]))
    arrays.require_room(math.prod(shape), len(rows))
    pair = np.ravel_multi_index(places, shape)
    transitions, rewards = from_outcomes(pair, np.maximum(successor, 0), probability, reward, shape)
    _refuse_repeats(rows, pair, np.where(rewards.allowed().flat[pair], probability, 0))
    options = _options(rows, spelling, names["state"])
    for note in notes + _left_out(rows, names, places):
        warnings.warn(f"{arrays.label(path.name)}: {note}", stacklevel=3)
    return {"transitions": transitions, "rewards": rewards, "labels": arrays.beyond_numbers(names), **options}


def _table(path: Path) -> Table:
    try:
        with spelled(as_renaming):
            rows = sheets.read(path, _ROLES)
    except HeaderError as error:
        lacking = set(_ROLES.lacking(error.header))
        if "probability" in lacking and lacking <= {"probability", "next_state"}:
            advice = "if it is a log of steps, use fp.estimate_model or `fastpmdp estimate`"
            raise InputError(f"{error}; it has no probabilities, so {advice}") from error
        raise
    _refuse_misspelt(rows, [role for role in ("phase", *SETTINGS) if role not in rows])
    return rows


class _Spelling(NamedTuple):
    """How a file's cells give labels: as a person would mean them, or `literal`ly, as format 2 has them."""

    rows: Table
    literal: bool

    def label(self, cell: str) -> str:
        return cell.removeprefix("'") if self.literal else labels.clean(cell)

    def names(self, axis: str) -> list[str]:
        if axis not in self.rows:
            return ["0"]
        found = [self.label(cell) for cell in self.rows.labels(axis)[0]]
        return list(dict.fromkeys(found)) if self.literal else labels.axis(found)

    def positions(self, cells: Sequence[str], names: Sequence[str]) -> list[int]:
        """The index of each cell among `names`, or -1."""
        found = [self.label(cell) for cell in cells]
        if not self.literal:
            return labels.positions(found, names)
        index = {name: i for i, name in enumerate(names)}
        return [index.get(label, -1) for label in found]

    def indices(self, role: str, names: Sequence[str]) -> Array:
        if role not in self.rows:
            return np.zeros(len(self.rows), np.int64)
        cells, codes = self.rows.labels(role)
        return np.array(self.positions(cells, names))[codes]


def _phases_in_order(phases: list[str]) -> tuple[list[str], list[str]]:
    """The phases in the order that their names show, and what the user should be warned of."""
    ordered = labels.phase_order(phases)
    jumbled = not labels.calendar_places(phases) and labels.is_jumbled(ordered)
    if jumbled:  # the rows were shuffled, or sorted by another column
        ordered = labels.by_counter(ordered)
    notes = []
    if ordered != phases:
        order = "calendar order" if labels.calendar_places(phases) else "the order of their numbers"
        notes.append(f"the phases were not in {order}, and were put in it: {listed(ordered, 5)}")
    elif jumbled:
        notes.append(f"the phases are played as they first appear, not by their numbers: {listed(phases, 5)}")
    return ordered, notes


def _was_saved(path: Path, rows: Table, phases: Sequence[str]) -> bool:
    """Whether `save` wrote this file in format 1, which marked no gaps but those in whole numbers.

    It shows in the header, the ends of lines, and every number being spelled as Python spells a float.
    """
    with open(path, "rb") as file:
        header = file.readline(1000)
    if not (header.startswith(",".join(COLUMNS).encode()) and header.endswith(b"\r\n")):
        return False
    if labels.first_missing(phases) is not None:
        return False
    return all(list(map(repr, rows.values(role).tolist())) == rows.text(role).tolist() for role in COLUMNS[-2:])


def _check_rows(rows: Table, successor: Array, probability: Array, reward: Array) -> None:
    finite = np.isfinite(reward)
    rows.refuse(
        (probability < 0) | (probability > 1 + ROW_TOLERANCE),
        lambda row: f"the probability {shown(rows.cell('probability', row))} is outside [0, 1]",
    )
    rows.refuse(
        finite & (np.abs(reward) > arrays.MAX_REWARD),
        lambda row: f"the reward {reward[row]} is not within ±{arrays.MAX_REWARD}; -inf forbids a pair",
    )
    rows.refuse(
        finite & (probability > 0) & (successor < 0),
        lambda row: f"the next state {shown(rows.cell('next_state', row))} has no rows of its own as a state",
    )


def _setting(rows: Table, role: str) -> int | None:
    """The first row that fills a column which holds one value, on any of its rows."""
    if role not in rows:
        return None
    cells, codes = rows.distinct(role)
    values = np.array([cell.strip() for cell in cells], object)[codes]
    filled = values != ""
    if not filled.any():
        return None
    first = int(filled.argmax())
    rows.refuse(filled & (values != values[first]), lambda _: f"{role} differs from {rows.where(first)}")
    return first


def _version(rows: Table) -> int:
    row = _setting(rows, "format_version")
    if row is None:
        return 1
    cell = rows.cell("format_version", row)
    version = labels.whole(cell) or cell[:20]
    check_version(version, FORMAT)
    return int(version)


def _options(rows: Table, spelling: _Spelling, states: Sequence[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if (row := _setting(rows, "start")) is not None:
        (options["start"],) = spelling.positions([str(rows["start"].iloc[row])], states)
        if options["start"] < 0:
            raise rows.fault(row, f"start {shown(rows.cell('start', row))} is not a state")
    if (row := _setting(rows, "noise")) is not None:
        options["noise"] = checks.choice("noise", rows.cell("noise", row).lower(), ("none", "bernoulli"))
    for role in ("reward_min", "reward_max"):
        if (row := _setting(rows, role)) is not None:
            options.setdefault("reward_range", []).append(float(rows.numbers(role, may_be_missing=True)[row]))
    return options


def _refuse_misspelt(rows: Table, absent: Sequence[str]) -> None:
    """Other columns are ignored, unless one looks like a slip for an optional column that is `absent`."""
    for name in rows.names(rows.others()):
        word = re.sub(r"[\s_-]*state$", "", name[:40].lower())
        near = difflib.get_close_matches(word, absent, n=1, cutoff=_ALIKE)
        if near:
            raise InputError(f"the column {listed([name])} looks like {near[0]!r}; rename it to that, or remove it")


def _refuse_repeats(rows: Table, pair: Array, probability: Array) -> None:
    """If pairs sum to 2, 3, …, name the column for each of whose values the file holds a whole model, or the row."""
    sums = np.bincount(pair, probability)
    if sums.max() < _REPEATED:
        return
    row = int(np.argmax(sums[pair] >= _REPEATED))
    problem = f"the probabilities of the pair on {rows.where(row)} sum to {sums[pair[row]]:.10g}, not 1"
    repeating = []
    for column in [i for i in rows.others() if rows.header[i]][:_MOST_COLUMNS]:
        cells, codes = rows.distinct(column)
        parts = np.bincount(np.unique(pair * len(cells) + codes, return_inverse=True)[1], probability)
        if (np.minimum(parts, np.abs(parts - 1)) < _ROUNDING).all():
            repeating.append((len(cells), rows.name(column)))
    if repeating:
        count, name = min(repeating)
        advice = "keep the rows of one" + ("" if "phase" in rows else ", or rename it to phase if it is the phase")
        raise InputError(f"{problem}: the column {listed([name])} repeats the model for its {count:,} values; {advice}")
    of_pair = np.flatnonzero(pair == pair[row])
    same = rows.only(of_pair).groups(range(len(rows.columns)))
    first = np.unique(same, return_index=True)[1][same]
    again = first != np.arange(same.size)
    if again.any():
        k = again.argmax()
        raise InputError(f"{problem}: {rows.where(of_pair[k])} repeats {rows.where(of_pair[first[k]])}")


def _left_out(rows: Table, names: Names, places: Sequence[Array]) -> list[str]:
    """Warnings for pairs without a row, which a slip in a label causes too. `places` are the rows' (n, s, a)."""
    shape = tuple(map(len, names.values()))
    absent = np.bincount(np.ravel_multi_index(places, shape), minlength=math.prod(shape)) == 0
    if not absent.any():
        return []
    first = np.unravel_index(absent.argmax(), shape)
    place = arrays.numbered([axis[i] for axis, i in zip(names.values(), first, strict=True)])
    more = f", nor for {absent.sum() - 1:,} more pairs, so they are" if absent.sum() > 1 else ", so that pair is"
    note = f"no row for {place}{more} not allowed"
    for (axis, given), index in zip(names.items(), places, strict=True):
        counts = np.bincount(index)
        if counts.min() == 1 and counts.max() > 2:  # a label that one row has is often a slip
            rare = int(counts.argmin())
            note += f" (only {rows.where(int(np.argmax(index == rare)))} has the {axis} {shown(given[rare], 40)})"
            break
    return [note, *filter(None, map(labels.lookalikes, names.values()))]
