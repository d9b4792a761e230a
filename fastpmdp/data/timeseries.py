"""A series of prices, demands or inflows over time, as arrays in time order."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..io import clocks, labels, series, stamps, table
from ..io.roles import Columns
from ..io.table import Table
from . import ordering, spacing, timeline


@dataclass(frozen=True)
class Series:
    """`values` [T] in time order, with their steps in `time`. Rows without a value are left out."""

    time: timeline.Timeline
    values: Array


def read(
    source: Any,
    column: str | None = None,
    every: spacing.Every = None,
    columns: Columns | None = None,
    timezone: str | dt.tzinfo | None = None,
    dayfirst: bool | None = None,
    wanted: str | None = None,
) -> Series:
    """The series in a file, a pandas Series, a DataFrame, a dict or a list. The options are those of a log.

    `column` holds the values. Without it, `wanted`, which is "price" or "demand", chooses among several by name.
    """
    with table.naming(source, "the series"):
        if column is not None:
            columns = {**(columns or {}), "value": column}
        rows = series.find(source, wanted, columns, advice="say which with column=")
        if "time" in rows:
            series.refuse_stacked(rows)
            if "time" not in (columns or {}) and _goes_round(rows):
                del rows.roles["time"]
                clocks.refuse_unread_counter(rows)
        values = rows.numbers("value", may_be_missing=True)
        empty = np.isnan(values)
        if empty.all():
            raise InputError("the value is empty in every row")
        first_empty = rows.where(int(empty.argmax()))
        if "time" in rows:  # before the times are read, since an empty row may be an hour that the clocks skipped
            rows, values = rows.only(~empty), values[~empty]
        time = ordering.timeline(rows, [np.nan_to_num(values)], timeline.Options(every, timezone, dayfirst))
        time = time.only(~np.isnan(values[time.rows]))
        if empty.any():
            time.notes.append(f"Rows without a value were left out: {empty.sum():,}, the first being {first_empty}.")
    table.report(source, "the series", rows, time.extent())
    return Series(time, values[time.rows])


def _goes_round(rows: Table) -> bool:
    """Whether the times are names or hours without a date, such as Mon … Sun or 0 … 23, again and again."""
    first, *rest = rows.roles["time"]
    if rest or stamps.is_dated(rows, first):
        return False
    return labels.calendar(rows.cell(first, 0)) is not None or 2 * rows.repeats([first]) >= len(rows)
