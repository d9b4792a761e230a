"""When each row of a log happened: rows in order, without repeats, each with its step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..inputs.checks import MAX_HORIZON, InputError, shown
from ..io import labels, stamps
from ..io.stamps import DAY, HOUR
from ..io.table import Table
from . import spacing

_UNIX = 10**8  # whole-number times beyond this, evenly spaced, are seconds since 1970 rather than steps


@dataclass
class Timeline:
    """`rows` of the table in time order. Row k is in phase `clock[k]` mod N, and `follows[k]` if k + 1 is next."""

    rows: Array
    clock: Array
    follows: Array
    every: int = 0  # the microseconds in a step, with time stamps
    phases: Sequence[str] = ()  # the labels of a phase column, which `clock` then indexes
    notes: list[str] = field(default_factory=list)


def read(table: Table, content: Sequence[Array], every: spacing.Every, phases: Sequence[str] = ()) -> Timeline:
    """`content` holds what tells two rows apart. `phases` are the labels that a phase column must use, if known."""
    if "date" in table and "time" not in table:
        table.index["time"] = table.index.pop("date")
    if "time" in table and _is_stamped(table):
        line = _stamped(table, content, every)
    elif "step" in table or "time" in table:
        line = _numbered(table, "step" if "step" in table else "time", content, every)
    elif every is not None:
        raise InputError("every needs a column named time, and the log has none")
    else:
        rows = np.arange(len(table))
        line = Timeline(rows, rows, np.ones(len(table) - 1, bool))
    if "phase" in table:
        _use_phases(table, line, phases)
    elif (gaps := int((~line.follows).sum())) > 0:
        first = table.where(line.rows[np.argmin(line.follows)])
        line.notes.append(f"The log has {gaps:,} gap{'s' * (gaps > 1)}, the first after {first}.")
    return line


def _is_stamped(table: Table) -> bool:
    column = table["time"]
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "MV"
    if "date" in table and labels.calendar(table.cell("time", 0)):
        joined = [f"{str(day)[:10]} {time}" for day, time in zip(table["date"], column, strict=True)]
        table.columns = [joined if i == table.index["time"] else cells for i, cells in enumerate(table.columns)]
    return bool(re.search(r"\d[-/:T]\w|\d\.\d+\.\d\d\d\d|[^\W\d]{2}", table.cell("time", 0)))


def _same(content: Sequence[Array], first: Array, second: Array) -> Array:
    return np.logical_and.reduce([values[first] == values[second] for values in content])


def _in_order(when: Array, content: Sequence[Array]) -> tuple[Array, list[str]]:
    """The rows sorted by `when`, without those that repeat another in time and content."""
    if (np.diff(when) > 0).all():
        return np.arange(when.size), []
    rows = np.argsort(when, kind="stable")
    tied = np.flatnonzero(np.diff(when[rows]) == 0)
    if not _same(content, rows[tied], rows[tied + 1]).all():
        rows = np.lexsort((*content, when))
    repeats = tied[_same(content, rows[tied], rows[tied + 1])] + 1
    notes = [f"Rows that repeat another were counted once: {repeats.size:,} left out."] if repeats.size else []
    return np.delete(rows, repeats), notes


def _refuse_clash(table: Table, rows: Array, clash: Array, name: str, advice: str) -> None:
    for k in np.flatnonzero(clash)[:1]:
        first, second = sorted(rows[k : k + 2])
        cell = shown(table.cell(name, second), 40)
        raise table.fault(second, f"the {name} {cell} is the same step as {table.where(first)}, but {advice}")


_ONE_RUN = "the rows differ. A log holds one run, with one row a step"


def _numbered(table: Table, name: str, content: Sequence[Array], every: spacing.Every) -> Timeline:
    values = table.numbers(name)
    for row in np.flatnonzero((values != np.round(values)) | (np.abs(values) > MAX_HORIZON))[:1]:
        dates = ", nor a date and time such as 2025-03-31 14:00" if name == "time" else ""
        raise table.fault(row, f"the {name} {shown(table.cell(name, row))} is not a whole number up to 1e15{dates}")
    when = values.astype(np.int64) - (name == "step")
    rows, notes = _in_order(when, content)
    clock = when[rows]
    stride = int(np.gcd.reduce(np.diff(clock)))
    if every is not None:
        if name == "step" or not 0 < (length := labels.whole(str(every)) or 0) <= MAX_HORIZON:
            raise InputError(
                f"every={shown(every)} does not fit the column {name}: it is a length such as 1h for dates and times, "
                "or a whole number for a time that is a whole number"
            )
        clock = clock // length
    elif stride > 1 and name == "time" and clock[0] > _UNIX:
        raise InputError(f"the times are numbers {stride:,} apart; if that is one step, give every={stride}")
    elif stride > 1:
        notes.append(f"The {name}s are {stride:,} apart, so no row directly follows another.")
    differ = _ONE_RUN if every is None else f"a log has one row a step of {every}"
    _refuse_clash(table, rows, np.diff(clock) == 0, name, differ)
    return Timeline(rows, clock, np.diff(clock) == 1, notes=notes)


def _stamped(table: Table, content: Sequence[Array], every: spacing.Every) -> Timeline:
    local, offset = stamps.read(table, "time")
    lead = np.zeros_like(local) if offset is None else offset
    rows, notes = _in_order(local - lead, content)
    local, lead = local[rows], lead[rows]
    instants = local - lead
    length = spacing.usual(local, instants) if every is None else spacing.parse(every)
    turned = np.diff(lead) != 0
    twice = _hour_lived_twice(local) if offset is None and length <= HOUR else np.zeros(turned.size, bool)

    def clashes(clock: Array) -> Array:
        return (np.diff(instants) == 0) & ~twice | (np.diff(clock) == 0) & ~turned & ~twice

    clock = spacing.steps(local, length)
    if clashes(clock).any() and not clashes(rounded := spacing.steps(local, length, nearest=True)).any():
        clock = rounded
        notes.append(f"The times jitter, and were rounded to the nearest {spacing.spelled(length)}.")
    _refuse_clash(table, rows, (np.diff(instants) == 0) & ~twice, "time", _ONE_RUN)
    _refuse_clash(table, rows, clashes(clock), "time", f"a log has one row a step of {spacing.spelled(length)}")

    follows = np.where(turned, np.abs(np.diff(instants) / length - 1) < 0.5, np.diff(clock) == 1)
    if twice.any():  # which of two such rows came first is unknown
        follows &= ~(twice | np.r_[False, twice[:-1]] | np.r_[twice[1:], False])
        where = table.where(rows[twice.argmax()])
        notes.append(f"The hour at {where} comes twice, which was taken for the end of summer time.")
    changes = instants[1:][turned]
    if np.ptp(lead) > HOUR or (np.diff(changes) < 14 * DAY).any():
        notes.append(
            f"The offset from UTC changes at {table.where(rows[turned.argmax() + 1])} and in a way that summer time "
            "does not explain. Phases follow each row's own clock, so convert the times if they mix time zones."
        )
    return Timeline(rows, clock, follows, length, notes=notes)


def _hour_lived_twice(local: Array) -> Array:
    """Where a sorted stamp equals the next only, early on a Sunday of a month in which clocks are put back."""
    twice = np.diff(local) == 0
    at = np.flatnonzero(twice)
    months = local[at].astype("M8[us]").astype("M8[M]").astype(np.int64) % 12 + 1
    night = ((local[at] - spacing.MONDAY + DAY + HOUR) % spacing.WEEK < 5 * HOUR) & np.isin(months, (3, 4, 9, 10, 11))
    twice[at[~night]] = False
    twice[1:] &= ~twice[:-1].copy()
    return twice


def _use_phases(table: Table, line: Timeline, phases: Sequence[str]) -> None:
    """A phase column says the phase, and any other clock only the order."""
    if phases:
        line.clock = table.indices("phase", phases)[line.rows]
    else:
        cells, codes = table.distinct("phase")
        cells, codes = [labels.clean(cell) for cell in cells], codes[line.rows]
        used, first = np.unique(codes, return_index=True)
        phases = labels.calendar_order(labels.axis([cells[k] for k in used[np.argsort(first)]]))
        if (missing := labels.first_missing(phases)) is not None:
            raise InputError(f"no row is in phase {missing}, so nothing is known of it")
        line.clock = np.array(labels.positions(cells, phases))[codes]
    line.phases, line.every = phases, 0
    line.follows &= (np.diff(line.clock) - 1) % len(phases) == 0
    if gaps := int((~line.follows).sum()):
        first_gap = table.where(line.rows[np.argmin(line.follows)])
        line.notes.append(f"After {gaps:,} rows, the first being {first_gap}, the next is not the next phase.")
