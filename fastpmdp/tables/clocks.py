"""Which columns of a table are its clock: a date, and those that tell the place within the day."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs.advice import option
from ..inputs.checks import InputError, shown
from . import roles
from .labels import listed
from .table import Table
from .times import DAY, INTERVALS, SAMPLE, has_years, is_date_alone, is_dated, is_time_of_day, may_be_numbered_dates

_STRAYS = 0.1  # the share of repeated times that may stay repeated within the units
_MOSTLY = 1 / 3  # of the rows: if so many repeat a date, it does not tell the steps apart
_FEWEST_WRAPS = 3  # days on which the time goes back, for that to be a habit
_COUNTERS = ("minute", "hour", "day", "weekday", "dayofweek", "week", "month", "quarter", "year", "period", "slot")
_MOST_PARTS = 2400  # of a day, as in 2359
_HOURS = {"hour", "hr", "hora", "ora", "heure", "stunde"}
_FILLERS = {"no", "nr", "num", "number", "id", "index", "ending", "of", "day"}
_STARTS = {"from", "start", "starts", "starting", "begin", "beginning", "von"}
_ENDS = {"to", "end", "ends", "ending", "until", "till", "stop", "bis"}


def dividers(table: Table, clock: Sequence[int], run: Array | None = None) -> list[int]:
    """The columns that may name a unit: they have few values, and within each the `clock` hardly repeats."""
    times = table.groups(clock, run)
    repeated = table.repeats(clock, run)
    few = [i for i in table.others() if table.variety(i) <= (len(table) + 1) // 2]
    return [i for i in few if table.repeats([i], times) <= repeated * _STRAYS < repeated]


def column_named(table: Table, role: str) -> list[int]:
    """The first column without a role that is called `role`, or none."""
    return [i for i in roles.recognise(table.header, role) if i in table.others()][:1]


def choose_time(table: Table, run: Array | None = None, search: bool = True) -> None:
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
    has_day = len(columns) == 3 or (len(columns) == 1 and (bool(date) or is_dated(table, columns[0])))
    for finer in (_places, _parts_of_hours) if has_day else ():
        if (candidates := finer(table)) and _mostly_repeats(table, columns, run):
            repeats = table.repeats(columns, run)
            columns += [i for i in candidates if table.repeats([*columns, i], run) < repeats][:1]


def _places(table: Table) -> list[int]:
    """The columns that may tell the place within a day, the likeliest first."""
    clock_times = _starts(table, [i for i in table.others() if is_time_of_day(table, i)])
    numbered = _numbered(table, _HOURS) + _numbered(table, INTERVALS)
    return column_named(table, "hour") + (clock_times if len(clock_times) == 1 else []) + numbered


def _parts_of_hours(table: Table) -> list[int]:
    return column_named(table, "minute") + _numbered(table, INTERVALS)


def _numbered(table: Table, things: set[str]) -> list[int]:
    """The columns of whole numbers that are named like "Delivery hour" or "Period no", but not "Calls per hour"."""
    words = {i: [word for word in roles.words(table.header[i]) if word not in _FILLERS] for i in table.others()}
    named = [i for i, name in words.items() if things.intersection(name[-1:]) and "per" not in name]
    return [i for i in named if _is_whole(table, i)]


def _is_whole(table: Table, column: int) -> bool:
    return bool(np.isin(table.only(slice(SAMPLE)).values(column), range(_MOST_PARTS + 1)).mean() > 0.5)


def as_finer(table: Table, column: int) -> str:
    """The option that makes a column the next part of the time, or "" if it cannot be."""
    time = table.roles.get("time", [])
    fits = 0 < len(time) < 3 and is_date_alone(table, "time") and _is_whole(table, column)
    return option(columns={"time": table.names([*time, column])}) if fits else ""


def _starts(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns without the end of a pair such as "valid from" and "valid to", since a step counts by its start."""
    starts, ends = ([i for i in columns if names & set(roles.words(table.header[i]))] for names in (_STARTS, _ENDS))
    return [i for i in columns if i not in ends or i in starts or not starts]


def _mostly_repeats(table: Table, columns: Sequence[int], run: Array | None) -> bool:
    return table.repeats(columns, run) >= _MOSTLY * len(table)


def _is_hour_beside(table: Table, time: int, run: Array | None) -> bool:
    """Whether `time` is the time of day on the `date` beside it, rather than a clock of its own."""
    if is_time_of_day(table, time):
        return True
    return not is_dated(table, time) and _mostly_repeats(table, [time], run)


def _dated(table: Table, among: Sequence[int]) -> list[int]:
    """The one column of dates `among` those without a role, or none. A date that never changes is no clock."""
    dated = _starts(table, [i for i in among if i in table.others() and is_dated(table, i) and table.variety(i) > 1])
    if len(dated) > 1:
        advice = option(columns={"time": table.name(max(dated, key=table.variety))})
        raise InputError(f"the time may be in any of {table.quoted(*dated)}; give {advice}, for instance")
    return dated


def _found(table: Table) -> list[int]:
    """Dates under a name that we do not know, or else a year, a month and perhaps a day."""
    starts = [i for i in table.others() if _STARTS.intersection(roles.words(table.header[i]))]
    dated = _dated(table, table.others()) or [i for i in starts if may_be_numbered_dates(table, i)][:1]
    year, month = column_named(table, "year"), column_named(table, "month")
    if not dated and year and month and has_years(table, year[0]):
        return year + month + column_named(table, "day")
    return dated


def refuse_unlikely(table: Table, order: Array) -> None:
    """Refuse to shuffle the rows into an `order` [T] by dates whose name does not say that they are the clock."""
    if "time" not in table or table.roles["time"][0] in table.of_index:
        return
    name = table.name("time")
    forwards = np.mean(np.diff(order) > 0) if order.size > 1 else 1
    if _MOSTLY < forwards < 1 - _MOSTLY and not any(roles.recognise([name], role) for role in ("time", "date", "year")):
        raise InputError(
            f"the rows are not in the order of the dates in {listed([name])}. If those are the steps' times, give "
            f"{option(columns={'time': name})}, and if each row follows the last, {option(columns={'time': None})}"
        )


def refuse_wrapping(table: Table, local: Array, run: Array) -> None:
    """Refuse times [T] that go back at the same point of most days, as when a day's rows run on past midnight."""
    if (np.diff(local) >= 0).all():
        return
    rows = np.argsort(run, kind="stable")
    day, clock = np.divmod(local[rows], DAY)
    within = (np.diff(day) == 0) & (np.diff(run[rows]) == 0)
    if np.sign(np.diff(clock)) @ within < 0:  # the days run backwards
        rows, clock, within = rows[::-1], clock[::-1], within[::-1]
    back = np.flatnonzero(within & (np.diff(clock) < 0)) + 1
    days = np.count_nonzero(~within) + 1
    if not _FEWEST_WRAPS <= back.size <= days or 2 * np.unique(clock[back], return_counts=True)[1].max() <= days:
        return
    text = table.text(table.roles["time"][-1]).to_numpy()[rows]
    if (text[1:] < text[:-1])[within].any():  # else the rows were only sorted as text
        raise table.fault(
            rows[back[0]],
            f"the time goes back to {shown(table.cells('time', rows[back[0]]))}, as on most days. If such rows belong "
            "to the afternoon or the next date, write them so. If they are meant as written, sort the rows by time",
        )


def is_counter(table: Table, column: int) -> bool:
    """Whether a column is named after a length of time."""
    return roles.bare(table.header[column]) in _COUNTERS


def refuse_unread_counter(table: Table) -> None:
    """Without a clock the rows are taken for consecutive steps. Refuse that if a column like `hour` says otherwise."""
    counters = [i for i in table.others() if is_counter(table, i) and table.variety(i) > 1]
    counters += [i for i in table.others() if may_be_numbered_dates(table, i) and i not in counters]
    if counters and not any(is_steady(table, i) for i in counters):
        names = table.names(counters)
        role = "phase" if table.repeats(counters[:1]) else "time"
        as_clock = f"{option(columns={role: names[0]})} if it is one, or " if role == "time" or "state" in table else ""
        raise InputError(
            f"{listed(names)} may be a clock, by which the rows are not evenly spaced. "
            f"Give {as_clock}{option(columns={'time': None})} to take the rows as they come"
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
