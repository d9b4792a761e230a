"""A series in a table: one price or demand a row, bare, under a header, or beside a column of times.

It need not have a header, so where it starts is told from the values.
"""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs.advice import option, spelled
from ..inputs.checks import InputError, PathLike, shown
from . import labels, roles, sheets
from .clocks import as_finer, choose_time, column_named, dividers, is_steady, refuse_wrapping
from .labels import listed
from .roles import Columns, Head, Header, HeaderError, Record, Wanted
from .table import Table, naming, parse_numbers, report
from .times import DAY, DayOrMonthError, Hints, is_dated, read_times

_ROLES = Wanted((), ("value", "time", "date", "step"))
_SURELY_COUNTS = 7  # rows that count up, which values under a name of their own would hardly do
_SAMPLE = 200  # the first rows, which show whether a column holds numbers
_STACKED = 0.25  # of the rows: if so many repeat a time, the file may hold several series
_UNEVEN = 0.2  # of the usual spacing; months differ by a tenth

CLOCK_NAME = re.compile(
    r"(phase|step|time|date|hour|minute|day|weekday|week|month|quarter|year|period|index)s?(?![a-z])"
    r"|timestamp|datetime|(t|hr|he|hourending)$"
)
_NO_NUMBER = re.compile(r"nan|#?n/?a|null|none|[-+]?inf|-|#.*[!?]|[-+$€£]? ?\d.*", re.IGNORECASE)  # missing or mistyped


def read(path: PathLike, wanted: str | None = None) -> Array:
    """The values [N] of a file with one for each phase, in the order of its times if it has any, else of its rows.

    `wanted` is what the values are, "prices" or "demand", which chooses among several columns of numbers.
    """
    with naming(path), spelled(roles.as_renaming):
        rows = find(path, wanted)
        order = _order(rows)
        values = rows.values("value")[order]
        wrong = ~np.isfinite(values)
        if wrong.any():
            phase = int(wrong.argmax())
            cell = rows.cell("value", order[phase])
            problem = f"{shown(cell)}, not a finite number without units" if cell else "empty"
            raise rows.fault(order[phase], f"the value of phase {phase} is {problem}, in {rows.quoted('value')}")
    span = f", from {rows.cell('time', order[0])} to {rows.cell('time', order[-1])}" if "time" in rows else ""
    report(path, "", rows, f"{len(rows):,} phases{span}")
    return values


def find(source: Any, wanted: str | None, columns: Columns | None = None) -> Table:
    """The table of a series, with the roles `value` and, if it has a clock, `time` or `step`."""
    chosen = _ROLES.choosing(columns)
    rows = _one_column(sheets.load(_as_table(source), _find_header, as_text=lambda _: ()))
    if missing := chosen.lacking(rows.header):
        raise InputError(f"it has no column {', '.join(missing)}, only {listed(rows.names(range(len(rows.header))))}")
    rows.roles = Wanted((), chose=chosen.chose).find(rows.header)
    if rows.lines is not None:
        _refuse_other_rows(rows)
    if "time" not in chosen.chose and len(rows.header) > 1:
        _choose_dates(rows)
    if "value" not in rows:
        rows.roles["value"] = [_value_column(rows, wanted)]
    if "time" not in chosen.chose and "time" not in rows and "step" not in rows:
        _choose_counter(rows)
    return rows


def _as_table(source: Any) -> Any:
    if isinstance(source, pd.Series):
        return source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns"):
        return source
    return {"value": source}


def _one_column(rows: Table) -> Table:
    """Turn a bare row of values into a column."""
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
    return bool(filled) and np.isnan(parse_numbers(filled)).mean() <= 0.5


def _is_clock(rows: Table, column: int) -> bool:
    """Whether a column is called `hour` or the like, or runs as a clock does. `day_ahead` may well be a price."""
    name = rows.header[column].lower()
    if CLOCK_NAME.fullmatch(roles.bare(name)):
        return True
    sample = rows.only(slice(_SAMPLE))
    if is_dated(sample, column) or (CLOCK_NAME.match(name) and is_steady(sample, column)):
        return True
    unnamed = not name or name.startswith("unnamed")
    return (unnamed or len(rows) >= _SURELY_COUNTS) and _counts_up(sample.values(column))


def _value_column(rows: Table, wanted: str | None) -> int:
    """The only column of numbers that is no clock, or else the one that is named after what is `wanted`."""
    free = rows.others()
    if not free:
        raise InputError("it has no column for the values")
    numeric = [i for i in free if _is_numeric(rows, i)]
    if len(free) == 1:
        if CLOCK_NAME.fullmatch(roles.bare(rows.header[free[0]])) and is_steady(rows, free[0]):
            raise InputError(f"it has no column for the values, only {rows.quoted(free[0])}")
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
        names = rows.names(candidates)
        raise InputError(f"the values may be in any of {listed(names)}; give {option(column=names[0])}, for instance")
    return candidates[0]


def _choose_dates(rows: Table) -> None:
    for role in ("time", "date"):
        if role not in rows and (column := column_named(rows, role)):
            rows.roles[role] = column
    choose_time(rows)


def _choose_counter(rows: Table) -> None:
    """Without dates, the clock is the last column that is named like one or holds times of day, weekdays or months."""
    named = [i for i in rows.others() if CLOCK_NAME.match(rows.header[i].lower()) and _is_clock(rows, i)]
    texts = [i for i in rows.others() if labels.calendar(rows.cell(i, 0))]
    columns = sorted({*named, *texts}, key=lambda i: (rows.variety(i), i))[-1:]
    if columns:
        rows.roles["step" if columns == column_named(rows, "step") else "time"] = columns


def _order(rows: Table) -> Array:
    """The rows in the order of their times. Times that are only names leave the order as it is."""
    if "step" in rows:
        rows.roles["time"] = rows.roles.pop("step")
    if "time" not in rows:
        return np.arange(len(rows))
    refuse_stacked(rows)
    first, *rest = rows.roles["time"]
    if rest or is_dated(rows, first):
        return _by_time(rows, _instants(rows), DAY)
    if rows.repeats([first]) > 0:
        _refuse_skipped_hour(rows)
        return np.arange(len(rows))
    numbers = rows.values(first)
    return _by_time(rows, numbers) if np.isfinite(numbers).all() else _by_name(rows)


def _missing(rows: Table, gap: str) -> InputError:
    clock = rows.quoted(*rows.roles["time"])
    return InputError(f"{gap}. Add its row or, if the period is just these {len(rows):,} rows, delete {clock}")


def _refuse_skipped_hour(rows: Table) -> None:
    """The times go round, as the hours of several days do. Refuse a round that skips one."""
    cells, codes = rows.distinct("time")
    cycle = labels.phase_order(labels.axis(cells))
    if gap := labels.missing_phase(cycle):
        raise _missing(rows, gap)
    steps = np.diff(np.array(labels.positions(cells, cycle))[codes]) % len(cycle)
    if np.median(steps) == 1 and (steps == 2).any():
        raise _missing(rows, f"a phase is missing after {rows.where(int((steps == 2).argmax()))}")


def _by_time(rows: Table, when: Array, day: int = 0) -> Array:
    order = np.argsort(when, kind="stable")
    for k in labels.gaps(when[order].tolist(), day):
        before, after = (rows.cells("time", row) for row in order[k : k + 2])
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
    for i in dividers(rows, rows.roles["time"]):
        if not CLOCK_NAME.match(rows.header[i].lower()) and not labels.calendar(rows.cell(i, 0)):
            name = rows.quoted(i)
            advice = f"If it has a series for each {name}, keep one's rows"
            if finer := as_finer(rows, i):
                advice = f"If {name} numbers the parts of a day or an hour, give {finer}. {advice}"
            else:
                advice += ". If that is the time of day, write it as in 14:30"
            raise InputError(f"its times repeat. {advice}")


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
        found = read_times(rows, Hints(dayfirst, interval=0))
        if found is None:
            return rows.numbers("time")
        refuse_wrapping(rows, found.local, np.zeros(len(rows), np.int64))
        return found.instants

    try:
        return read_with(None)
    except DayOrMonthError as error:
        by_day, by_month = read_with(True), read_with(False)
        if not np.array_equal(np.argsort(by_day, kind="stable"), np.argsort(by_month, kind="stable")):
            raise InputError(f"{str(error).partition(';')[0]}; write the dates year first") from error
        return min(by_day, by_month, key=lambda when: np.diff(np.sort(when)).max(initial=0) / (np.ptp(when) + 1))


def _find_header(head: Head) -> Header:
    """A series needs no names, so its table starts at the first line that is as wide as the rest and has a value."""
    filled = {delimiter: [row for row in rows if any(row.cells)] for delimiter, rows in head.items()}
    if not all(filled.values()):
        raise HeaderError("the file is empty")
    widths = {delimiter: len(rows[len(rows) * 2 // 3].cells) for delimiter, rows in filled.items()}
    delimiter = next((mark for mark in reversed(widths) if widths[mark] > 1), next(iter(widths)))
    headed = [mark for mark, width in widths.items() if width > 1 and _has_header(filled[mark], width)]
    if delimiter == "|" and headed:  # a bar may be part of a name, as in BZN|DE-LU
        delimiter = headed[-1]
    rows, width = filled[delimiter], widths[delimiter]
    first = next((k for k, row in enumerate(rows) if len(row.cells) >= width and _is_data(row.cells)), None)
    if first is None:
        raise HeaderError(f"there is no number up to line {rows[-1].last}")
    if rows[first].cells == ["", "0"] and first + 1 < len(rows):  # the header that pandas gives a Series
        first += 1
    if width == 1:
        first = _first_of_a_bare_column(rows, first)
    above = rows[first - 1].cells if first else []
    names = above if len(above) == width else [""] * width
    over = rows[first - 2].cells if first > 1 else []
    if len(over) == width and all(over) and any(names) and not all(names):  # a line of units under the names
        names = [f"{name} ({unit})" if unit else name for name, unit in zip(over, names, strict=True)]
    if delimiter == "," and width <= 2 and not any(names[1:]) and _has_decimal_commas(rows[first:], bool(above)):
        return Header([",".join(above)], rows[first].first - 1, ";")
    return Header(names, rows[first].first - 1, delimiter)


def _has_header(rows: Sequence[Record], width: int) -> bool:
    return not _is_data(next(row.cells for row in rows if len(row.cells) == width))


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a line has a value, if only a missing or a mistyped one, and so is no title or header."""
    if CLOCK_NAME.fullmatch(cells[0].lower()):  # as in "hour,2025"
        return False
    if labels.calendar(cells[0]) or any(_NO_NUMBER.fullmatch(cell) for cell in cells):
        return True
    return not np.isnan(parse_numbers(cells)).all()


def _first_of_a_bare_column(rows: Sequence[Record], first: int) -> int:
    """Under a name like `price` the values start at once, so that an empty or mistyped one is not taken for a title."""
    cells = [row.cells[0] for row in rows]
    if first == 0 and cells[0] == "0" and len(cells) > 2 and all("." in cell for cell in cells[1:]):
        warnings.warn(f"line {rows[0].first}: 0 was read as phase 0; if it is pandas' header, remove it", stacklevel=2)
    named = [k for k in range(first) if roles.bare(cells[k]).removesuffix("s") in ("price", "demand", "value")]
    if not named:
        return first
    name, value = rows[named[-1] :][:2]
    if value.first > name.last + 1:
        raise InputError(f"line {name.last + 1}: the value of phase 0 is empty")
    return named[-1] + 1


def _has_decimal_commas(rows: Sequence[Record], has_header: bool) -> bool:
    """Whether lines like 20,5 are one number each. Only a header of one name shows that."""
    split = [row for row in rows if len(row.cells) == 2 and re.fullmatch(r"-?[\d.]+,\d+", ",".join(row.cells))]
    if not split or _counts_up(parse_numbers([row.cells[0] for row in rows])):
        return False
    if not has_header:
        cell = shown(",".join(split[0].cells))
        raise InputError(f"line {split[0].first}: {cell} may be one number or two columns; add a header line")
    return True


def _counts_up(numbers: Array) -> bool:
    return numbers.size > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
