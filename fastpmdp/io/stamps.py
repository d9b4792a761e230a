"""Dates and times in a column, as microseconds on the local clock and on the world's."""

import contextlib
import datetime as dt
import operator
import re
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.checks import shown
from .table import Table

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_TYPED = re.compile(
    r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:(?:T|,? +)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)?)?"
    r" ?(?:UTC|GMT)?(Z|[-+]\d\d:?(?:\d\d)?)?"
)


class Stamps(NamedTuple):
    """int64 microseconds since 1970 on the clock as written, and that clock's lead over UTC if it is known."""

    local: Array
    offset: Array | None


def read(table: Table, name: str) -> Stamps:
    """ISO 8601, or a date in numbers whose order of day and month the column itself shows.

    A column in memory may also be datetime64, or records of that with the fields `local` and `utc`.
    """
    column = table[name]
    if isinstance(column, np.ndarray) and column.dtype.kind in "MV":
        clock = column["local"] if column.dtype.names else column
        for row in np.flatnonzero(np.isnat(clock))[:1]:
            raise table.fault(row, f"{name} is empty")
        lead = (clock - column["utc"]).astype(np.int64) if column.dtype.names else None
        return Stamps(clock.astype("M8[us]").astype(np.int64), lead)
    cells = column if isinstance(column, list) else list(map(str, column))
    try:
        times = list(map(dt.datetime.fromisoformat, cells))
    except ValueError:
        times = _typed(table, name, cells)

    local = np.fromiter(map(dt.datetime.toordinal, times), np.int64, len(times)) - dt.date(1970, 1, 1).toordinal()
    for part, count in (("hour", 24), ("minute", 60), ("second", 60), ("microsecond", SECOND)):
        local = local * count + np.fromiter(map(operator.attrgetter(part), times), np.int64, len(times))
    offsets = list(map(dt.datetime.utcoffset, times))
    leads = {offset: offset // dt.timedelta(microseconds=1) for offset in set(offsets) if offset is not None}
    if not leads:
        return Stamps(local, None)
    if None in offsets:
        raise table.fault(offsets.index(None), f"this {name} has no offset from UTC, but others have one")
    return Stamps(local, np.fromiter(map(leads.__getitem__, offsets), np.int64, len(times)))  # type: ignore[arg-type]


def _typed(table: Table, name: str, cells: list[str]) -> list[dt.datetime]:
    texts = [" ".join(cell.upper().split()) for cell in cells]
    matches = [_TYPED.fullmatch(text) for text in texts]
    year_last = [(row, match) for row, match in enumerate(matches) if match and len(match[1]) < 3]
    day_first = any(int(match[1]) > 12 or match[2] == "." for _, match in year_last)
    times = []
    for row, (text, match) in enumerate(zip(texts, matches, strict=True)):
        with contextlib.suppress(ValueError):
            times.append(dt.datetime.fromisoformat(_iso(match, day_first) if match else text))
            continue
        problem = f"the {name} {shown(cells[row])} is not a date and time such as 2025-03-31 14:00"
        raise table.fault(row, problem if text else f"{name} is empty")
    if not day_first and all(int(match[3]) <= 12 for _, match in year_last):
        for row, match in year_last:
            if int(match[1]) != int(match[3]):
                raise table.fault(row, f"{shown(cells[row])} may have the day or the month first; write it year first")
    return times


def _iso(match: re.Match[str], day_first: bool) -> str:
    first, _, second, third, hour, rest, half, zone = match.groups()
    year, month, day = (third, second, first) if day_first else (third, first, second)
    if len(first) > 2:
        year, month, day = first, second, third
    hours = int(hour or 0) % 12 + 12 * (half == "PM") if half else int(hour or 0)
    zone = zone or ("Z" if match[0].endswith(("UTC", "GMT")) else "")
    return f"{year}-{month:0>2}-{day:0>2}T{hours:02}{rest or ':00'}{zone}"
