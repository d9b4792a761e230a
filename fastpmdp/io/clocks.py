"""Which columns of a table hold the time."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from . import roles, stamps
from .table import Table

_STRAYS = 0.1  # the share of repeated times that may stay repeated within the units
_MOSTLY = 1 / 3  # of the rows: if so many repeat a date, it does not tell the steps apart
_COUNTERS = ("minute", "hour", "day", "weekday", "dayofweek", "week", "month", "quarter", "year", "period", "slot")


def dividers(table: Table, clock: Sequence[int], run: Array | None = None) -> list[int]:
    """The columns that may name a unit: they have few values, and within each the `clock` hardly repeats."""
    times = table.groups(clock, run)
    repeated = table.repeats(clock, run)
    few = [i for i in table.others() if table.variety(i) <= (len(table) + 1) // 2]
    return [i for i in few if table.repeats([i], times) <= repeated * _STRAYS < repeated]


def named(table: Table, role: str) -> list[int]:
    """The first column without a role that is called `role`, or none."""
    return [i for i in roles.recognise(table.header, role) if i in table.others()][:1]


def choose(table: Table, run: Array | None = None, search: bool = True) -> None:
    """Give the role `time` to the columns that hold it, if there are any. The role `date` is merged into it.

    With `search`, dates are also looked for in columns of any other name.
    """
    date, time = table.roles.pop("date", []), table.roles.pop("time", [])
    if date and time and _is_hour_beside(table, time[0], run):
        table.roles["time"] = date + time
        return
    columns = time or date or _dated(table, table.of_index) or (_found(table) if search else [])
    if not columns:
        return
    table.roles["time"] = columns
    has_day = len(columns) == 3 or (len(columns) == 1 and (bool(date) or stamps.is_dated(table, columns[0])))
    for part in ("hour", "minute"):
        finer = named(table, part)
        if not (has_day and finer and _mostly_repeats(table, columns, run)):
            return
        columns += finer


def _mostly_repeats(table: Table, columns: Sequence[int], run: Array | None) -> bool:
    return table.repeats(columns, run) >= _MOSTLY * len(table)


def _is_hour_beside(table: Table, time: int, run: Array | None) -> bool:
    """Whether `time` is the time of day on the `date` beside it, rather than a clock of its own."""
    if stamps.is_time_of_day(table, time):
        return True
    return not stamps.is_dated(table, time) and _mostly_repeats(table, [time], run)


def _dated(table: Table, among: Sequence[int]) -> list[int]:
    """The one column of dates `among` those without a role, or none. A date that never changes is no clock."""
    dated = [i for i in among if i in table.others() and stamps.is_dated(table, i) and table.variety(i) > 1]
    if len(dated) > 1:
        names = table.names(dated)
        choice = roles.argument("time", names[:1])
        raise InputError(f"the time may be in any of {roles.listed(names)}; say which with {choice}")
    return dated


def _found(table: Table) -> list[int]:
    """Dates under a name that we do not know, or else a year, a month and perhaps a day."""
    dated = _dated(table, table.others())
    year, month = named(table, "year"), named(table, "month")
    if not dated and year and month and stamps.has_years(table, year[0]):
        return year + month + named(table, "day")
    return dated


def refuse_unlikely(table: Table, order: Array) -> None:
    """Refuse to shuffle the rows into an `order` [T] by dates whose name does not say that they are the clock."""
    if "time" not in table or table.roles["time"][0] in table.of_index:
        return
    name = table.name("time")
    forwards = np.mean(np.diff(order) > 0) if order.size > 1 else 1
    if _MOSTLY < forwards < 1 - _MOSTLY and not any(roles.recognise([name], role) for role in ("time", "date", "year")):
        raise InputError(
            f"the rows are not in the order of the dates in {shown(name)}. If those are the steps' times, give "
            f"{roles.argument('time', [name])}, and if each row follows the last, {roles.argument('time')}"
        )


def is_counter(table: Table, column: int) -> bool:
    """Whether a column is named after a length of time."""
    return roles.bare(table.header[column]) in _COUNTERS


def refuse_unread_counter(table: Table) -> None:
    """Without a clock the rows are taken for consecutive steps. Refuse that if a column like `hour` says otherwise."""
    counters = [i for i in table.others() if is_counter(table, i) and table.variety(i) > 1]
    counters += [i for i in table.others() if stamps.may_be_numbered_dates(table, i) and i not in counters]
    if counters and not any(is_steady(table, i) for i in counters):
        names = table.names(counters)
        as_phase = f", {roles.argument('phase', names[:1])} if it goes round" if "state" in table else ""
        raise InputError(
            f"{roles.listed(names)} may be a clock, by which the rows are not evenly spaced. Give "
            f"{roles.argument('time', names[:1])} if it counts steps{as_phase}, "
            f"or {roles.argument('time')} to take the rows as they come"
        )


def is_steady(table: Table, column: int) -> bool:
    """Whether a column counts up evenly or goes round and round, staying equally long on each value."""
    codes = table.distinct(column)[1]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    if np.unique(np.diff(starts)[1:]).size > 1:
        return False
    visited = codes[starts]
    if visited.size > visited.max() + 1:
        return bool((visited == np.arange(visited.size) % (visited.max() + 1)).all())
    rises = np.diff(table.values(column)[starts])
    return bool(np.isnan(rises).all() or np.allclose(rises, abs(rises[0]), rtol=0.01, atol=0))
