"""Where a series starts in a file. It need not have a header, so that is told from the values."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from . import labels, numerals, roles
from .headers import Head, Header, HeaderError, Record

CLOCK_NAME = re.compile(
    r"(phase|step|time|date|hour|minute|day|weekday|week|month|quarter|year|period|index)s?(?![a-z])"
    r"|timestamp|datetime|(t|hr|he|hourending)$"
)
_NO_NUMBER = re.compile(r"nan|#?n/?a|null|none|[-+]?inf|-|#.*[!?]|[-+$€£]? ?\d.*", re.IGNORECASE)  # missing or mistyped


def find(head: Head) -> Header:
    """A series needs no names, so its table starts at the first line that is as wide as the rest and has a value."""
    filled = {delimiter: [row for row in rows if any(row.cells)] for delimiter, rows in head.items()}
    if not all(filled.values()):
        raise HeaderError("the file is empty")
    widths = {delimiter: len(rows[len(rows) * 2 // 3].cells) for delimiter, rows in filled.items()}
    delimiter = next((mark for mark in reversed(widths) if widths[mark] > 1), next(iter(widths)))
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
    if delimiter == "," and width <= 2 and not any(names[1:]) and _has_decimal_commas(rows[first:], bool(above)):
        return Header([",".join(above)], rows[first].first - 1, ";")
    return Header(names, rows[first].first - 1, delimiter)


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a line has a value, if only a missing or a mistyped one, and so is no title or header."""
    if CLOCK_NAME.fullmatch(cells[0].lower()):  # as in "hour,2025"
        return False
    if labels.calendar(cells[0]) or any(_NO_NUMBER.fullmatch(cell) for cell in cells):
        return True
    return not np.isnan(numerals.parse(cells)).all()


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
    if not split or counts_up(numerals.parse([row.cells[0] for row in rows])):
        return False
    if not has_header:
        cell = shown(",".join(split[0].cells))
        raise InputError(f"line {split[0].first}: {cell} may be one number or two columns; add a header line")
    return True


def counts_up(numbers: Array) -> bool:
    return numbers.size > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
