"""A log, from a CSV file, a DataFrame or a dict of columns, as arrays in time order."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike, shown
from ..io import labels, numerals, sheets, table
from ..io.table import Column, Table
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import spacing, timeline

REQUIRED = ("state", "action", "reward")
OPTIONAL = ("next_state", "cost", "step", "phase", "time", "date")
_NUMERIC = dict.fromkeys(("state", "action", "next_state", "step", "time"), int) | {"reward": float, "cost": float}
_TRACE = {"step", "state", "action", "reward", "next_state"}
_UNKNOWN = {"nan", "na", "n/a", "#n/a", "null", "<na>", "none"}  # how tools write a missing next state


class Frame(Protocol):
    """A pandas DataFrame, as far as it is used here."""

    columns: Any
    index: Any

    def __getitem__(self, name: Any) -> Any: ...


Source = PathLike | Mapping[str, Any] | Frame


@dataclass(frozen=True)
class Log:
    """Steps in time order. `state`, `action` and `next_state` index the labels; -1 is an unknown next state."""

    table: Table
    time: timeline.Timeline
    states: Sequence[str]
    actions: Sequence[str]
    state: Array
    action: Array
    next_state: Array
    reward: Array

    def where(self, step: int) -> str:
        return self.table.where(self.time.rows[step])


@contextlib.contextmanager
def naming(source: Source) -> Iterator[None]:
    """Say in any complaint which log it concerns."""
    with table.naming(source if isinstance(source, str | os.PathLike) else "the log"):
        yield


def read(source: Source, every: spacing.Every = None, mdp: PeriodicMDP | None = None) -> Log:
    """The steps of a log, labelled as `mdp` is, or else by the log's own labels."""
    rows = _table(source)
    if _is_model(rows):
        raise InputError("its probabilities sum to 1 for each pair, so it is a model, not a log: use load_model")
    reward = rows.numbers("reward") if "reward" in rows else 0.0 - rows.numbers("cost")
    for row in np.flatnonzero(np.abs(reward) > arrays.MAX_REWARD)[:1]:
        raise rows.fault(row, f"the reward {reward[row]} is not within ±{arrays.MAX_REWARD}")
    rows.check_marks()

    if mdp is None:
        (states, state, given), (actions, action, _) = _own_labels(rows, "state"), _own_labels(rows, "action")
    else:
        states, actions = mdp.names("state"), mdp.names("action")
        (state, given), (action, _) = _indices(rows, "state", states), _indices(rows, "action", actions)
    time = timeline.read(rows, (state, action, reward, given), every, mdp.names("phase") if mdp else ())
    state, action, reward, given = (values[time.rows] for values in (state, action, reward, given))

    inferred = np.append(np.where(time.follows, state[1:], -1), -1)
    if (broken := (given >= 0) & (inferred >= 0) & (given != inferred)).any():
        time.notes.append(
            f"The column {shown(rows.header[rows.index['next_state']], 30)} gave the next state, although in "
            f"{broken.sum():,} rows it is not the state of the next step, "
            f"first at {rows.where(time.rows[broken.argmax()])}."
        )
    return Log(rows, time, states, actions, state, action, np.where(given >= 0, given, inferred), reward)


def _is_model(rows: Table) -> bool:
    """Whether there is a column of probabilities that sum to 1 a pair, unlike those of logged actions."""
    found = table.recognise(rows.header, ["probability"])
    if not found or "next_state" not in rows or any(name in rows for name in ("step", "time", "date")):
        return False
    pairs = set(zip(*(rows[name] for name in ("phase", "state", "action") if name in rows), strict=True))
    cells, codes = table.factorise(rows.columns[found["probability"][0]])
    total = sum(numerals.parse(cell)[0] * count for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True))
    return abs(total - len(pairs)) < 0.01 * len(pairs)


def _table(source: Any) -> Table:
    if isinstance(source, str | os.PathLike):
        return sheets.read(source, REQUIRED, OPTIONAL, _NUMERIC)
    if isinstance(source, Mapping):
        columns = {str(name): values for name, values in source.items()}
    elif hasattr(source, "columns"):
        columns = {str(name): source[name] for name in source.columns}
        if (index := getattr(source, "index", None)) is not None:
            name = "time" if index.dtype.kind == "M" else str(index.name)
            if table.recognise([name], ("step", "time", "date")) and not table.recognise(list(columns), [name]):
                columns[name] = index.to_series()
    else:
        raise InputError(f"it must be a CSV file's path, a DataFrame or a dict of columns, not {shown(source)}")
    used = {
        i for found in table.recognise(list(columns), (*REQUIRED, *OPTIONAL, "probability")).values() for i in found
    }
    if not table.lacking(list(columns), REQUIRED):
        columns = {name: values for i, (name, values) in enumerate(columns.items()) if i in used}
    return table.from_columns({name: _column(name, values) for name, values in columns.items()}, REQUIRED, OPTIONAL)


def _column(name: str, values: Any) -> Column:
    """Numbers and naive times as an array, times with a zone as an array of records, and all else as text."""
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        times = getattr(values, "dt", values)
        clocks = [np.asarray(clock, "M8[us]") for clock in (times.tz_localize(None), times.tz_convert(None))]
        return np.rec.fromarrays(clocks, dtype=[("local", "M8[us]"), ("utc", "M8[us]")])
    try:
        array = np.asarray(values, object if isinstance(values, list | tuple) and _is_mixed(values) else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"the column {shown(name)} must have one value a row") from error
    if array.ndim != 1:
        raise InputError(f"the column {shown(name)} must have one value a row, not the shape {array.shape}")
    if array.dtype.kind in "iufMb":
        return array
    cells = array.tolist()
    if set(map(type, cells)) <= {str}:
        return cells
    return [
        cell if type(cell) is str else "" if str(cell) in ("None", "nan", "<NA>", "NaT") else str(cell)
        for cell in cells
    ]


def _is_mixed(values: Sequence[object]) -> bool:
    """Whether NumPy would turn a missing value into text, or a tuple that is one state into a row."""
    return any(issubclass(kind, str | tuple) for kind in set(map(type, values)))


def _successors(rows: Table, states: Sequence[str]) -> tuple[list[str], Array]:
    """The distinct cells of next_state, empty where it is unknown, and each row's index among them."""
    if "next_state" not in rows:
        return [""], np.zeros(len(rows), np.int64)
    cells, codes = rows.distinct("next_state", empty=True)
    known = set(states)
    return ["" if cell.strip().lower() in _UNKNOWN and cell.strip() not in known else cell for cell in cells], codes


def _own_labels(rows: Table, name: str) -> tuple[Sequence[str], Array, Array]:
    """The labels of states or actions, each row's index, and that of its next state or -1.

    Names are sorted, so that the order of the rows does not matter.
    """
    cells, codes = rows.distinct(name)
    cells = [labels.clean(cell) for cell in cells]
    later, later_codes = _successors(rows, cells) if name == "state" else ([""], np.zeros(0, np.int64))
    later = [labels.clean(cell) for cell in later]
    for k, cell in enumerate(cells):
        if cell.lower() in _UNKNOWN - {"none", "na"}:
            raise rows.fault(int(np.argmax(codes == k)), f"the {name} is missing: {shown(cell)}")
    names = labels.axis(sorted({*cells, *filter(None, later)}, key=labels.natural))
    return names, np.array(labels.positions(cells, names))[codes], np.array(labels.positions(later, names))[later_codes]


def _indices(rows: Table, name: str, names: Sequence[str]) -> tuple[Array, Array]:
    """Each row's state or action among a model's labels, and its next state or -1."""
    columns = [name, "next_state"] if name == "state" and "next_state" in rows else [name]
    if _is_trace(rows):
        seen = np.unique([rows[column] for column in columns]).tolist()
        as_labels = labels.match(list(map(str, seen)), names)
        if seen[0] >= 0 and seen[-1] < len(names) and as_labels != seen:
            if -1 not in as_labels:
                raise InputError(f"its {name}s may be the model's labels or their indices; give the labels, as text")
            names = list(map(str, range(len(names))))
    found = rows.indices(name, names)
    if len(columns) == 1:
        return found, np.full(len(rows), -1)
    return found, rows.indices("next_state", names, _successors(rows, names))


def _is_trace(rows: Table) -> bool:
    """Whether this has the form of `trace(...).log`, whose numbers are indices even where the labels are numbers."""
    columns = (rows[name] for name in ("state", "action", "next_state"))
    return (
        not rows.lines
        and set(rows.header) == _TRACE
        and all(isinstance(c, np.ndarray) and c.dtype.kind == "i" for c in columns)
    )
