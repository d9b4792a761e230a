"""A series as CSV: one price or demand per phase, bare, under a header, or beside a column of times."""

import contextlib
import math
import re
import warnings

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike, shown
from . import labels, numerals, sheets, stamps, table

_TIME = re.compile(r"(phase|step|time|date|hour|day|weekday|week|month|period|index)s?(?![a-z])|timestamp|datetime|t?$")
_VALUE = re.compile(r"price|demand|value")
_MISSING = re.compile(r"nan|#?n/?a|null|none|[-+]?inf|-|#.*[!?]", re.IGNORECASE)


def read(path: PathLike) -> Array:
    """The values [N] of a file, in the order of its times if it has any, else of its rows."""
    with table.naming(path):
        rows = _rows(list(sheets.text_of(path)))
        _choose_columns(rows)
        for row, cell in enumerate(rows.columns[0]):
            if kind := "total row" if table.TOTAL.match(cell) else "comment" * cell.startswith(("# ", "```")):
                raise InputError(f"{rows.where(row)}: {shown(cell, 30)} looks like a {kind}; remove it")
        cells = rows["value"]
        if rows.header == [""] and cells[0] == "0" and len(cells) > 2 and all("." in cell for cell in cells[1:]):
            warnings.warn(f"{rows.where(0)}: 0 was read as phase 0; if it is pandas' header, remove it", stacklevel=2)
        order = _order(rows) if "time" in rows else np.arange(len(rows))
        values = rows.values("value")[order]
        for phase in np.flatnonzero(~np.isfinite(values))[:1]:
            cell = rows.cell("value", order[phase])
            problem = f"{shown(cell)}, not a finite number without units" if cell else "empty"
            raise rows.fault(order[phase], f"the value of phase {phase} is {problem}")
        rows.check_marks()
        return values


def _is_number(cell: str) -> bool:
    return not math.isnan(numerals.parse(cell)[0])


def _is_data(cells: list[str]) -> bool:
    """Whether a line has a value, if only a missing or a mistyped one, and so is no title or header."""
    if cells[0] and _TIME.fullmatch(cells[0].lower()):  # as in "hour,2025"
        return False
    if any(_is_number(cell) or _MISSING.fullmatch(cell) for cell in cells):
        return True
    return any(re.match(r"[-+$€£]? ?\d", cell) or labels.calendar(cell) for cell in cells)


def _rows(lines: list[str]) -> table.Table:
    filled = [k for k, line in enumerate(lines) if line.strip(sheets.DELIMITERS + " \r\n")]
    if not filled:
        raise InputError("the file is empty")
    middle = lines[filled[len(filled) // 2]]
    delimiter = next((mark for mark in sheets.DELIMITERS[::-1] if len(sheets.split(middle, mark)) > 1), ",")
    head = {k: sheets.split(lines[k], delimiter) for k in filled[: sheets.MAX_TITLE_LINES]}
    width = len(sheets.split(middle, delimiter))
    first = next((k for k, cells in head.items() if len(cells) >= width and _is_data(cells)), None)
    if first is None:
        raise InputError(f"there is no number up to line {max(head) + 1}")
    if head[first] == ["", "0"]:  # the header that pandas gives a Series
        first = filled[min(1, len(filled) - 1)]
    above = [cells for k, cells in head.items() if k < first]
    header = above[-1] if above and len(above[-1]) == width else [""] * width

    if len(filled) == 1 and width > 2:  # one row rather than one column
        return table.Table([""], [head[first]], [first + 1] * width, delimiter)
    if delimiter == "," and width <= 2 and not any(header[1:]):
        cells = [sheets.split(lines[k], ",") for k in filled if k >= first]
        split_numbers = [row for row in cells if len(row) == 2 and re.fullmatch(r"-?[\d.]+,\d+", ",".join(row))]
        if split_numbers and not _counts_up([row[0] for row in cells if row]):
            if not above:
                where = f"line {filled[cells.index(split_numbers[0])] + 1}: {shown(','.join(split_numbers[0]))}"
                raise InputError(f"{where} may be one number or two columns; add a header line")
            delimiter, header = ";", [",".join(above[-1])]
    if len(header) == 1:
        for k in range(first, filled[-1] + 1):
            if not lines[k].strip('" \r\n'):
                raise InputError(f"line {k + 1}: the value of phase {k - first} is empty")
    return sheets.body(lines[first:], header, first, delimiter)


def _counts_up(cells: list[str]) -> bool:
    numbers = [labels.whole(cell) for cell in cells]
    return len(cells) > 2 and numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(cells)))


def _choose_columns(rows: table.Table) -> None:
    used = [i for i, column in enumerate(rows.columns) if any(map(str.strip, column))]
    names = [name.lower() for name in rows.header]
    numeric = [i for i in used if 2 * sum(map(_is_number, rows.columns[i][:200])) >= min(len(rows), 200)]
    values = numeric or [i for i, name in enumerate(names) if not _TIME.match(name)][-1:] or used[-1:]
    if len(values) > 1:
        values = [i for i in values if _VALUE.search(names[i])] or [
            i for i in values if not (_TIME.match(names[i]) if names[i] else _counts_up(list(rows.columns[i])))
        ]
    if len(values) != 1:
        which = table.listed([rows.header[i] or f"column {i + 1}" for i in values or numeric])
        raise InputError(f"{rows.where(0)}: the value of phase 0 may be in any of {which}; keep one of them")
    rows.index["value"] = values[0]
    times = [i for i in used if i != values[0] and (i not in numeric or _TIME.match(names[i]))]
    if unique := [i for i in times if 2 * len(set(rows.columns[i])) > len(rows)]:
        rows.index["time"] = unique[-1]


def _order(rows: table.Table) -> Array:
    """The rows in the order of their times. Times that are not understood leave the order as it is."""
    cells = [labels.clean(cell) for cell in rows["time"]]
    numbers = [labels.whole(cell) for cell in cells]
    when = None
    if all(number is not None and abs(number) < 2**62 for number in numbers):
        when = np.array(numbers) if len(set(numbers)) == len(numbers) else np.arange(len(numbers))  # hours of days
    else:
        with contextlib.suppress(InputError):
            local, offset = stamps.read(rows, "time")
            when = local if offset is None or not (local % stamps.DAY).any() else local - offset
    if when is None:
        ordered = labels.calendar_order(cells)
        if ordered == cells:
            return np.arange(len(cells))
        warnings.warn(f"the rows were put in calendar order: {table.listed(ordered, 4)}", stacklevel=3)
        return np.argsort(labels.positions(cells, ordered))
    order = np.argsort(when, kind="stable")
    spacing = np.diff(when[order])
    usual = np.median(spacing) if spacing.size else 0
    for k in np.flatnonzero(np.abs(spacing - usual) > 0.2 * usual)[:1]:  # months differ by a tenth
        warnings.warn(
            f"{rows.where(order[k + 1])}: the times are not evenly spaced at {shown(cells[order[k + 1]])}, "
            f"phase {k + 1}; each row is still one phase",
            stacklevel=3,
        )
    return order
