"""The times in a table: which columns hold them, and each row's time, in whichever form and time zone they have it.

pandas parses dates that are written as text, but is never left to guess the order of day and month.
"""

import datetime as dt
import re
import warnings
import zoneinfo
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, shown
from . import labels, roles
from .table import Table

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEARS = (1800, 2200)  # a date outside them was misread, or is a placeholder

_STRAYS = 0.1  # the share of repeated times that may stay repeated within the units
_MOSTLY = 1 / 3  # of the rows: if so many repeat a date, it does not tell the steps apart
_COUNTERS = ("minute", "hour", "day", "weekday", "dayofweek", "week", "month", "quarter", "year", "period", "slot")

UNIX = 10**8  # times in numbers beyond this may be seconds since 1970
_SERIALS = (20_000, 80_000)  # Excel's numbers for the days from 1954 to 2119
_EXCEL_1970 = 25_569
_SAMPLE = 20  # the first rows, which show what a column holds

_LONGEST = 60  # characters of a date
_EXPECTED = "a date and time such as 2025-03-31 14:00"
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d|\d{4})$"
_DATE = r".*\d{4}.*|.*\w+\W+\w+\W+\d\d"  # it has a year, which pandas would otherwise make up
_TIME = r"\d\d?(:\d\d(:\d\d(\.\d+)?)?)?([AP]M)?"
_WITHOUT_COLONS = r"(?i)(\dT\d\d|\d \d\d$)(\d\d)?+(\d\d)?+(?(3)|(?![.,]))"  # but not T10.5, which is half past
_YEAR_AFTER_TIME = r"^(.+) (\d\d:\d\d:\d\d(?: [A-Z]+)?) (\d{4})$"  # as C, Java and the shell write a time
_ZONED = r"^(?P<time>.*?)(?P<utc>Z|UTC|GMT)?(?:(?P<hours>[-+](?:0\d|1[0-4])):?(?P<minutes>[0-5]\d)?)?$"
# Hours ahead of UTC. CST, BST and IST are left out, since each is the name of several zones.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


class DayOrMonthError(InputError):
    """Dates that can be read with the day or with the month first."""


class Stamps(NamedTuple):
    """int64 microseconds since 1970 on the local clock, and that clock's lead over UTC if it is known."""

    local: Array
    offset: Array | None = None


# Which columns hold the time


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
    for part in ("hour", "minute"):
        finer = column_named(table, part)
        if not (has_day and finer and _mostly_repeats(table, columns, run)):
            return
        columns += finer


def _mostly_repeats(table: Table, columns: Sequence[int], run: Array | None) -> bool:
    return table.repeats(columns, run) >= _MOSTLY * len(table)


def _is_hour_beside(table: Table, time: int, run: Array | None) -> bool:
    """Whether `time` is the time of day on the `date` beside it, rather than a clock of its own."""
    if is_time_of_day(table, time):
        return True
    return not is_dated(table, time) and _mostly_repeats(table, [time], run)


def _dated(table: Table, among: Sequence[int]) -> list[int]:
    """The one column of dates `among` those without a role, or none. A date that never changes is no clock."""
    dated = [i for i in among if i in table.others() and is_dated(table, i) and table.variety(i) > 1]
    if len(dated) > 1:
        names = table.names(dated)
        choice = roles.argument("time", names[:1])
        raise InputError(f"the time may be in any of {labels.listed(names)}; say which with {choice}")
    return dated


def _found(table: Table) -> list[int]:
    """Dates under a name that we do not know, or else a year, a month and perhaps a day."""
    dated = _dated(table, table.others())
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
            f"the rows are not in the order of the dates in {shown(name)}. If those are the steps' times, give "
            f"{roles.argument('time', [name])}, and if each row follows the last, {roles.argument('time')}"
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
        as_phase = f", {roles.argument('phase', names[:1])} if it goes round" if "state" in table else ""
        raise InputError(
            f"{labels.listed(names)} may be a clock, by which the rows are not evenly spaced. Give "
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


# Each row's time


def read_times(table: Table, dayfirst: bool | None = None, unix: bool = False) -> Stamps | None:
    """The times in the columns of the role `time`, or None if they are plain numbers.

    Several columns are a date, or else a year, a month and a day, and then an hour and a minute.
    With `unix`, large numbers are seconds or milliseconds since 1970.
    """
    if dayfirst is not None:
        checks.flag("dayfirst", dayfirst)
    first, *rest = table.roles["time"]
    if rest and has_years(table, first):
        found: Stamps | None = _from_parts(table, [first, *rest[:2]])
        rest = rest[2:]
    else:
        found = _from_column(table, first, dayfirst, unix)
    if not rest:
        return found
    if found is None or len(rest) > 2 or (found.local % DAY).any():
        raise InputError(f"the time is in {labels.listed(table.names(table.roles['time']))}: give a date, then an hour")
    hours = _hours(table, rest[0])
    minutes = _whole(table, rest[1], 59) * MINUTE if len(rest) > 1 else 0
    return Stamps(found.local + hours.local + minutes, hours.offset)


def is_dated(table: Table, column: int) -> bool:
    """Whether a column starts with dates, whatever its name is."""
    sample = table.only(slice(_SAMPLE))
    numbers = sample.values(column)
    if np.isnan(numbers).any():
        return sample[column].dtype.name.startswith("period") or _share_of_dates(sample.text(column)) > 0.5
    return _compact(numbers, shortest=8) is not None


def may_be_numbered_dates(table: Table, column: int) -> bool:
    """Whether a column starts with numbers like Unix time or Excel's days, which mostly rise by one amount."""
    numbers = table.only(slice(_SAMPLE)).values(column)
    if numbers.size < _SAMPLE or not (_within(numbers, _SERIALS) or _within(numbers, (UNIX, np.inf))):
        return False
    rises = np.diff(numbers)
    return bool((rises > 0).all() and np.isclose(rises, np.median(rises), rtol=0.01).mean() > 0.5)


def has_years(table: Table, column: int) -> bool:
    return _within(table.only(slice(_SAMPLE)).values(column), YEARS)


def is_time_of_day(table: Table, column: int) -> bool:
    """Whether a column starts with a time like 06:00 or 6 PM, without a date."""
    return bool(re.match(r"(0 days )?\d\d?(:\d\d| ?[ap]\.?m)", table.cell(column, 0).lower()))


def time_zone(timezone: str | dt.tzinfo | None) -> dt.tzinfo | None:
    """A user's `timezone=`."""
    if timezone is None or isinstance(timezone, dt.tzinfo):
        return timezone
    try:
        return zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError) as error:
        raise InputError(f'timezone must be a name such as "Europe/Berlin" or "UTC", not {shown(timezone)}') from error


def in_zone(table: Table, found: Stamps, timezone: dt.tzinfo, run: Array) -> Stamps:
    """Times on the clock of `timezone`. Those without an offset are taken to be on it already."""
    if found.offset is not None:
        times = pd.Series((found.local - found.offset).astype("M8[us]")).dt.tz_localize("UTC")
        return _from_times(times.dt.tz_convert(timezone))
    # Of the hour that comes twice, the earlier rows are in summer time.
    earlier = "last" if found.local[0] > found.local[-1] else "first"
    summer = ~pd.DataFrame({"run": run, "local": found.local}).duplicated(keep=earlier).to_numpy()
    times = pd.Series(found.local.astype("M8[us]")).dt.tz_localize(timezone, ambiguous=summer, nonexistent="NaT")
    advice = "if the times are UTC, end them with Z"
    table.refuse(
        times.isna().to_numpy(), lambda row: f"clocks in {timezone} skip {spelled(found.local[row])}; {advice}"
    )
    return _from_times(times)


def spelled(local: int) -> str:
    """A time for a message."""
    text = str(np.datetime64(int(local), "us").astype("M8[s]")).replace("T", " ")
    return text.removesuffix(":00").removesuffix(" 00:00")


def _from_column(table: Table, column: int, dayfirst: bool | None, unix: bool) -> Stamps | None:
    cells = table[column]
    if cells.dtype.name.startswith("period"):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        table.refuse(cells.isna().to_numpy(), lambda _: "time is empty")
        return _from_times(cells)
    if cells.dtype.kind in "iuf" or re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", table.cell(column, 0).lower()):
        return _from_numbers(table.values(column), roles.bare(table.name(column)) == "date", unix)
    return _from_text(table, column, dayfirst)


def _from_times(times: pd.Series) -> Stamps:
    local = times.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64)
    if times.dt.tz is None:
        return Stamps(local)
    return Stamps(local, local - times.dt.tz_convert(None).to_numpy("M8[us]").astype(np.int64))


def _within(numbers: Array, bounds: tuple[float, float]) -> bool:
    return bool(numbers.min() >= bounds[0] and numbers.max() <= bounds[1])


def _compact(numbers: Array, shortest: int) -> Stamps | None:
    """Numbers like 20250131, of at least `shortest` digits, if all of them are such dates."""
    for digits in range(shortest, len("20250131235959") + 1, 2):
        if _within(numbers / 10 ** (digits - 4), YEARS) and not (numbers % 1).any():
            pattern = "%Y%m%d%H%M%S"[: digits - 2]
            text = pd.Series(numbers.astype(np.int64)).astype(str)
            times = pd.to_datetime(text, format=pattern, errors="coerce")
            return None if times.hasnans else _from_times(times)
    return None


def _from_numbers(numbers: Array, called_date: bool, unix: bool) -> Stamps | None:
    """Dates like 20250131, Excel's numbers for days, or Unix time. None for numbers that may just count steps."""
    if found := _compact(numbers, shortest=6):
        return found
    if _within(numbers, _SERIALS) and (called_date or (numbers % 1).any()):
        return Stamps(np.round((numbers - _EXCEL_1970) * (DAY / SECOND)).astype(np.int64) * SECOND)
    for per_second in (1, 1000):
        if unix and _within(numbers / per_second, (UNIX, 100 * UNIX)):
            local = np.round(numbers * (SECOND / per_second)).astype(np.int64)
            return Stamps(local, np.zeros_like(local))
    return None


def _from_parts(table: Table, columns: Sequence[int]) -> Stamps:
    """A year, a month as a number or a name, and perhaps a day."""
    year, *rest = (table.text(column).str.strip().str.removesuffix(".0") for column in columns)
    return Stamps(_midnights(table, columns[-1], year.str.cat(rest, sep="-"), None))


def _whole(table: Table, column: int, highest: int) -> Array:
    numbers = table.values(column)
    table.refuse_cells(column, "time", ~np.isin(numbers, np.arange(highest + 1)), f"a whole number from 0 to {highest}")
    return numbers.astype(np.int64)


def _hours(table: Table, column: int) -> Stamps:
    """A column of its own for the time of day: 14, 1430, 14:30, 2 PM or 14:00-15:00."""
    if is_time_of_day(table, column):
        text = table.text(column).str.removeprefix("0 days ").replace("", "empty")
        return _times_of_day(table, column, text.str.replace(r"^(\s*\d+:\d\d)[-–]\d+:\d\d\s*$", r"\1", regex=True))
    numbers = table.values(column)
    if np.median(numbers) >= 100 and _within(numbers, (0, 2400)) and (numbers % 100 < 60).all():
        hours, minutes = np.divmod(_whole(table, column, 2400), 100)
        return Stamps(hours * HOUR + minutes * MINUTE)
    return Stamps(_whole(table, column, 24) * HOUR)


# Dates that are written as text


def _from_text(table: Table, column: int, dayfirst: bool | None) -> Stamps:
    """A column of dates, which may have a time of day and an offset from UTC."""
    dates, times = _cut(table.text(column))
    clock = _times_of_day(table, column, times)
    return Stamps(_midnights(table, column, dates, dayfirst) + clock.local, clock.offset)


def _share_of_dates(text: pd.Series) -> float:
    """The share of cells that start with a date."""
    dates = _cut(text)[0].str.strip()
    return float((dates.str.match(_YEAR_LAST) | _unambiguous(dates).notna()).mean())


def _cut(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each cell's date and its time of day. Few of either are distinct, and only those need parsing."""
    if re.match(_YEAR_AFTER_TIME, text.iloc[0]):
        text = text.str.replace(_YEAR_AFTER_TIME, r"\1 \3 \2", regex=True)
    colon = text.str.find(":").to_numpy(np.int64)
    if (colon < 0).all():  # ISO 8601 may do without, as in 20250331T1400, and so may 2 PM
        text = text.str.replace(_WITHOUT_COLONS, _with_colons, regex=True)
        text = text.str.replace(r"(?i)( \d\d?) ?([AP]M)$", r"\1:00\2", regex=True)
        colon = text.str.find(":").to_numpy(np.int64)
    cuts = np.where((colon >= 2) & (colon < _LONGEST), colon - 2, _LONGEST)
    if (cuts == cuts[0]).all():
        return text.str[: cuts[0]], text.str[cuts[0] :]
    groups = [(cut, text[cuts == cut]) for cut in pd.unique(cuts).tolist()]
    dates = pd.concat([cells.str[:cut] for cut, cells in groups]).sort_index()
    return dates, pd.concat([cells.str[cut:] for cut, cells in groups]).sort_index()


def _with_colons(time: re.Match[str]) -> str:
    return f"{time[1]}:{time[2] or '00'}:{time[3] or '00'}"


def _parsed(text: pd.Series, pattern: str) -> pd.Series:
    """Times, or NaT for a cell that does not fit the pattern."""
    with warnings.catch_warnings(action="ignore"):  # of words that it takes for time zones
        times = pd.to_datetime(text, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)
    return times.where(times.dt.year.between(*YEARS)).dt.as_unit("us")


def _unambiguous(dates: pd.Series) -> pd.Series:
    """The dates that have the year first or a month's name, and NaT for the others."""
    dates = dates.str.removesuffix("T").str.removesuffix(",")
    months = _parsed(dates.where(dates.str.contains("-"), ""), "%b-%y")  # as Excel shows them
    sound = dates.str.fullmatch(_DATE) & ~dates.str.contains(r"^\d\d?\W+\d\d?\W+\d|[-+]$|[T ]\d+[.,]\d+$")
    times = _parsed(dates.where(sound, ""), "mixed")
    return months.fillna(times.where(times == times.dt.normalize()))


def _midnights(table: Table, column: int, text: pd.Series, dayfirst: bool | None) -> Array:
    """The start of each row's date. Where the year is last, the column must show whether the day is first."""
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct).str.strip()
    days = _unambiguous(cells)
    typed = cells[days.isna()].str.removesuffix(",").str.removesuffix("T")
    numbers = typed.str.replace(_YEAR_LAST, r"\1 \2 \3", regex=True).where(typed.str.match(_YEAR_LAST), "")
    by_day = days.fillna(_parsed(numbers, "%d %m %Y")).fillna(_parsed(numbers, "%d %m %y"))
    by_month = days.fillna(_parsed(numbers, "%m %d %Y")).fillna(_parsed(numbers, "%m %d %y"))

    expected = _EXPECTED
    if dayfirst is not None:
        expected += f", or one with the {'day' if dayfirst else 'month'} first"
    elif by_day.count() != by_month.count():
        dayfirst = bool(by_day.count() > by_month.count())
    elif typed.str.contains(".", regex=False).any():  # 03.04.2025 is only ever written day first
        dayfirst = True
    days = by_day if dayfirst else by_month
    table.refuse_cells(column, "time", days.isna().to_numpy()[codes], expected)
    if dayfirst is None and not by_day.equals(by_month):
        row = int((by_day != by_month).to_numpy()[codes].argmax())
        raise DayOrMonthError(
            f"{table.where(row)}: {shown(table.cell(column, row))} may have the day or the month first; "
            "say which with dayfirst=True or dayfirst=False"
        )
    if not cells.str.contains(r"\d{4}").any() and _year_is_in_doubt(numbers, days):
        raise table.fault(0, f"the year of {shown(table.cell(column, 0))} is in doubt; write years with four digits")
    return days.to_numpy("M8[us]").astype(np.int64)[codes]


def _year_is_in_doubt(numbers: pd.Series, days: pd.Series) -> bool:
    """Whether years of two digits span a century, or seem to stand first: days apart, 25-01-30 and 25-01-31."""
    by_year = _parsed(numbers, "%y %m %d")
    closer = by_year.count() == len(days) and 12 * (by_year.max() - by_year.min()) < days.max() - days.min()
    return bool(closer or np.ptp(days.dt.year) >= 99)


def _times_of_day(table: Table, column: int, text: pd.Series) -> Stamps:
    """Each row's time since midnight, and its offset. 24:00 ends the day, and a range counts by its start."""
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct, dtype=object).str.upper().str.replace(r"\s[-–]\s.*|^T", "", regex=True)
    cells = cells.replace({f" {name}$": f"{hours:+03}" for name, hours in _ZONES.items()}, regex=True)
    parts = cells.str.replace(r"\s|(?<=[APM])\.", "", regex=True).str.replace(",", ".").str.extract(_ZONED)
    clock = parts["time"].replace("", "00:00")
    ends_day = clock.str.fullmatch(r"24:00(:00(\.0+)?)?").to_numpy(bool)
    times = _parsed("1970-01-01 " + clock.mask(ends_day, "00:00"), "mixed").where(clock.str.fullmatch(_TIME, na=False))
    table.refuse_cells(column, "time", times.isna().to_numpy()[codes], _EXPECTED)
    local = times.to_numpy("M8[us]").astype(np.int64) + DAY * ends_day

    zoned = (parts["utc"].notna() | parts["hours"].notna()).to_numpy()[codes]
    if not zoned.any():
        return Stamps(local[codes])
    table.refuse(~zoned, lambda _: "this time has no offset from UTC, but others have one")
    hours = parts["hours"].astype(float).fillna(0)
    minutes = 60 * hours + np.copysign(parts["minutes"].astype(float).fillna(0), hours)
    return Stamps(local[codes], minutes.to_numpy(np.int64)[codes] * MINUTE)
