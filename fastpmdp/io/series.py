"""A series in a table: one price or demand a row, bare, under a header, or beside a column of times."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike, shown
from . import clocks, dates, labels, numerals, roles, series_header, sheets, stamps, table
from .roles import Columns, Wanted, listed
from .series_header import CLOCK_NAME
from .table import Table

_ROLES = Wanted((), ("value", "time", "date", "step"))
_SURELY_COUNTS = 7  # rows that count up, which values under a name of their own would hardly do
_SAMPLE = 200  # the first rows, which show whether a column holds numbers
_STACKED = 0.25  # of the rows: if so many repeat a time, the file may hold several series
_UNEVEN = 0.2  # of the usual spacing; months differ by a tenth


def read(path: PathLike, wanted: str | None = None) -> Array:
    """The values [N] of a file with one for each phase, in the order of its times if it has any, else of its rows.

    `wanted` is what the values are, "prices" or "demand", which chooses among several columns of numbers.
    """
    with table.naming(path):
        rows = find(path, wanted, advice="keep one of them, or call it 'value'")
        order = _order(rows)
        values = rows.values("value")[order]
        wrong = ~np.isfinite(values)
        if wrong.any():
            phase = int(wrong.argmax())
            cell = rows.cell("value", order[phase])
            problem = f"{shown(cell)}, not a finite number without units" if cell else "empty"
            raise rows.fault(order[phase], f"the value of phase {phase} is {problem}, in {shown(rows.name('value'))}")
    span = f", from {rows.cell('time', order[0])} to {rows.cell('time', order[-1])}" if "time" in rows else ""
    table.report(path, "", rows, f"{len(rows):,} phases{span}")
    return values


def find(source: Any, wanted: str | None, columns: Columns | None = None, advice: str = "") -> Table:
    """The table of a series, with the roles `value` and, if it has a clock, `time` or `step`.

    `advice` says how to choose among several columns of numbers.
    """
    chosen = _ROLES.choosing(columns)
    rows = _one_column(sheets.load(_as_table(source), series_header.find, as_text=lambda _: ()))
    if missing := chosen.lacking(rows.header):
        raise InputError(f"it has no column {', '.join(missing)}, only {listed(rows.names(range(len(rows.header))))}")
    rows.roles = Wanted((), chose=chosen.chose).find(rows.header)
    if rows.lines is not None:
        _refuse_other_rows(rows)
    if "value" not in rows:
        rows.roles["value"] = [_value_column(rows, wanted, advice)]
    if "time" not in chosen.chose:
        _choose_time(rows)
    return rows


def _as_table(source: Any) -> Any:
    import pandas as pd

    if isinstance(source, pd.Series):
        return source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns"):
        return source
    return {"value": source}


def _one_column(rows: Table) -> Table:
    """Turn a bare row of values into a column."""
    import pandas as pd

    if rows.lines is None or len(rows) > 1 or len(rows.header) <= 2 or any(rows.header):
        return rows
    cells = [rows.cell(i, 0) for i in range(len(rows.header))]
    return Table([""], [pd.Series(cells, dtype=object)], np.full(len(cells), rows.lines[0]), rows.delimiter)


def _refuse_other_rows(rows: Table) -> None:
    """A series may have no labels to show that a total is no value, or that an empty line is a missing one."""
    assert rows.lines is not None
    rows.refuse_remarks(np.ones(len(rows), bool))
    skipped = np.diff(rows.lines) > 1
    if len(rows.header) == 1 and skipped.any():
        row = int(skipped.argmax())
        raise InputError(f"line {rows.lines[row] + 1}: the value of phase {row + 1} is empty")


def _is_numeric(rows: Table, column: int) -> bool:
    cells, codes = rows.only(slice(_SAMPLE)).distinct(column)
    filled = [cells[k] for k in codes if cells[k].strip()]
    return bool(filled) and np.isnan(numerals.parse(filled)).mean() <= 0.5


def _is_clock(rows: Table, column: int) -> bool:
    """Whether a column is called `hour` or the like, or runs as a clock does. `day_ahead` may well be a price."""
    name = rows.header[column].lower()
    if CLOCK_NAME.fullmatch(roles.bare(name)):
        return True
    sample = rows.only(slice(_SAMPLE))
    if stamps.is_dated(sample, column) or (CLOCK_NAME.match(name) and clocks.is_steady(sample, column)):
        return True
    unnamed = not name or name.startswith("unnamed")
    return (unnamed or len(rows) >= _SURELY_COUNTS) and series_header.counts_up(sample.values(column))


def _value_column(rows: Table, wanted: str | None, advice: str) -> int:
    """The only column of numbers that is no clock, or else the one that is named after what is `wanted`."""
    free = rows.others()
    if not free:
        raise InputError("it has no column for the values")
    numeric = [i for i in free if _is_numeric(rows, i)]
    if len(free) == 1:
        if CLOCK_NAME.fullmatch(roles.bare(rows.header[free[0]])) and clocks.is_steady(rows, free[0]):
            raise InputError(f"it has no column for the values, only {shown(rows.name(free[0]))}")
        return free[0]
    candidates = [i for i in numeric if not _is_clock(rows, i)]
    if not candidates:  # the values are unreadable, which is said later, or they happen to count up
        unlike_a_clock = [i for i in free if not CLOCK_NAME.fullmatch(roles.bare(rows.header[i]))]
        return ([i for i in unlike_a_clock if i in numeric] or unlike_a_clock or free)[-1]
    for word in [wanted.removesuffix("s"), "value"] if wanted else ["value"]:
        called = [i for i in candidates if word in rows.header[i].lower()]
        if called:
            candidates = called
            break
    if len(candidates) > 1:
        raise InputError(f"the values may be in any of {listed(rows.names(candidates))}; {advice}")
    return candidates[0]


def _choose_time(rows: Table) -> None:
    """Dates if there are any, or else the last column that is named like a clock or holds no numbers."""
    for role in ("time", "date"):
        if role not in rows and (column := clocks.named(rows, role)):
            rows.roles[role] = column
    clocks.choose(rows)
    if "time" in rows or "step" in rows:
        return
    named = [i for i in rows.others() if CLOCK_NAME.match(rows.header[i].lower()) and _is_clock(rows, i)]
    texts = [i for i in rows.others() if labels.calendar(rows.cell(i, 0))]
    columns = sorted({*named, *texts}, key=lambda i: (rows.variety(i), i))[-1:]
    if columns:
        rows.roles["step" if columns == clocks.named(rows, "step") else "time"] = columns


def _order(rows: Table) -> Array:
    """The rows in the order of their times. Times that are only names leave the order as it is."""
    if "step" in rows:
        rows.roles["time"] = rows.roles.pop("step")
    if "time" not in rows:
        return np.arange(len(rows))
    refuse_stacked(rows)
    first, *rest = rows.roles["time"]
    if rest or stamps.is_dated(rows, first):
        return _by_time(rows, _instants(rows), dates.DAY)
    if rows.repeats([first]) > 0:  # the hours of several days
        return np.arange(len(rows))
    numbers = rows.values(first)
    return _by_time(rows, numbers) if np.isfinite(numbers).all() else _by_name(rows)


def _missing(rows: Table, gap: str) -> InputError:
    clock = listed(rows.names(rows.roles["time"]))
    return InputError(f"{gap}. Add its row or, if the period is just these {len(rows):,} rows, delete {clock}")


def _by_time(rows: Table, when: Array, day: int = 0) -> Array:
    order = np.argsort(when, kind="stable")
    for k in labels.gaps(when[order].tolist(), day):
        before, after = (" ".join(rows.cell(i, row) for i in rows.roles["time"]) for row in order[k : k + 2])
        raise _missing(rows, f"a phase is missing between {shown(before, 30)} and {shown(after, 30)}")
    gaps = np.diff(when[order])
    usual = np.median(gaps) if gaps.size else 0
    if usual == 0 and (np.diff(when) < 0).any():
        raise InputError("several rows have each date, and the dates are not in order; add a column of hours")
    uneven = np.abs(gaps - usual) > _UNEVEN * usual
    if usual > 0 and uneven.any():
        phase = int(uneven.argmax()) + 1
        place = f"{rows.where(order[phase])}: the times are not evenly spaced at phase {phase}"
        warnings.warn(f"{place}; each row is still one phase", stacklevel=2)
    return order


def refuse_stacked(rows: Table) -> None:
    """Refuse times that repeat because a column, such as a market's name, tells several series apart."""
    if rows.repeats(rows.roles["time"]) < _STACKED * len(rows):
        return
    for i in clocks.dividers(rows, rows.roles["time"]):
        if not CLOCK_NAME.match(rows.header[i].lower()) and not labels.calendar(rows.cell(i, 0)):
            raise InputError(f"its times repeat, as it has a series for each {shown(rows.name(i))}; keep one's rows")


def _by_name(rows: Table) -> Array:
    cells = rows.distinct("time")[0]
    ordered = labels.phase_order(cells)
    if gap := labels.missing_phase(ordered):
        raise _missing(rows, gap)
    if ordered != cells:
        warnings.warn(f"the rows were put in the order of their names: {listed(ordered, 4)}", stacklevel=2)
    return np.array(labels.positions(ordered, cells))


def _instants(rows: Table) -> Array:
    """When each row was. Only the order matters, so 03/04/2025 may stay in doubt if both readings give one order."""

    def read_with(dayfirst: bool | None) -> Array:
        found = stamps.read(rows, dayfirst)
        if found is None:
            return rows.numbers("time")
        return found.local if found.offset is None else found.local - found.offset

    try:
        return read_with(None)
    except dates.DayOrMonthError as error:
        by_day, by_month = read_with(True), read_with(False)
        if not np.array_equal(np.argsort(by_day, kind="stable"), np.argsort(by_month, kind="stable")):
            raise InputError(f"{str(error).partition(';')[0]}; write the dates year first") from error
        return min(by_day, by_month, key=lambda when: np.diff(np.sort(when)).max(initial=0) / (np.ptp(when) + 1))
