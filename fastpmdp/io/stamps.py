"""The time of each row, from one column or from several, in whichever form they have it and in which time zone."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, shown
from . import dates, roles
from .dates import DAY, HOUR, MINUTE, SECOND, Stamps
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

UNIX = 10**8  # times in numbers beyond this may be seconds since 1970
_SERIALS = (20_000, 80_000)  # Excel's numbers for the days from 1954 to 2119
_EXCEL_1970 = 25_569
_SAMPLE = 20  # the first rows, which show what a column holds


def read(table: Table, dayfirst: bool | None = None, unix: bool = False) -> Stamps | None:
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
        raise InputError(f"the time is in {roles.listed(table.names(table.roles['time']))}: give a date, then an hour")
    hours = _hours(table, rest[0])
    minutes = _whole(table, rest[1], 59) * MINUTE if len(rest) > 1 else 0
    return Stamps(found.local + hours.local + minutes, hours.offset)


def is_dated(table: Table, column: int) -> bool:
    """Whether a column starts with dates, whatever its name is."""
    sample = table.only(slice(_SAMPLE))
    numbers = sample.values(column)
    if np.isnan(numbers).any():
        return sample[column].dtype.name.startswith("period") or dates.share_of_dates(sample.text(column)) > 0.5
    return _compact(numbers, shortest=8) is not None


def may_be_numbered_dates(table: Table, column: int) -> bool:
    """Whether a column starts with numbers like Unix time or Excel's days, which mostly rise by one amount."""
    numbers = table.only(slice(_SAMPLE)).values(column)
    if numbers.size < _SAMPLE or not (_within(numbers, _SERIALS) or _within(numbers, (UNIX, np.inf))):
        return False
    rises = np.diff(numbers)
    return bool((rises > 0).all() and np.isclose(rises, np.median(rises), rtol=0.01).mean() > 0.5)


def has_years(table: Table, column: int) -> bool:
    return _within(table.only(slice(_SAMPLE)).values(column), dates.YEARS)


def is_time_of_day(table: Table, column: int) -> bool:
    """Whether a column starts with a time like 06:00 or 6 PM, without a date."""
    return bool(re.match(r"(0 days )?\d\d?(:\d\d| ?[ap]\.?m)", table.cell(column, 0).lower()))


def zone(timezone: str | dt.tzinfo | None) -> dt.tzinfo | None:
    """A user's `timezone=`."""
    if timezone is None or isinstance(timezone, dt.tzinfo):
        return timezone
    try:
        return zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError) as error:
        raise InputError(f'timezone must be a name such as "Europe/Berlin" or "UTC", not {shown(timezone)}') from error


def in_zone(table: Table, found: Stamps, timezone: dt.tzinfo, run: Array) -> Stamps:
    """Times on the clock of `timezone`. Those without an offset are taken to be on it already."""
    import pandas as pd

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
    return dates.read(table, column, dayfirst)


def _from_times(times: "pd.Series") -> Stamps:
    local = times.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64)
    if times.dt.tz is None:
        return Stamps(local)
    return Stamps(local, local - times.dt.tz_convert(None).to_numpy("M8[us]").astype(np.int64))


def _within(numbers: Array, bounds: tuple[float, float]) -> bool:
    return bool(numbers.min() >= bounds[0] and numbers.max() <= bounds[1])


def _compact(numbers: Array, shortest: int) -> Stamps | None:
    """Numbers like 20250131, of at least `shortest` digits, if all of them are such dates."""
    import pandas as pd

    for digits in range(shortest, len("20250131235959") + 1, 2):
        if _within(numbers / 10 ** (digits - 4), dates.YEARS) and not (numbers % 1).any():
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
    return Stamps(dates.midnights(table, columns[-1], year.str.cat(rest, sep="-"), None))


def _whole(table: Table, column: int, highest: int) -> Array:
    numbers = table.values(column)
    table.refuse_cells(column, "time", ~np.isin(numbers, np.arange(highest + 1)), f"a whole number from 0 to {highest}")
    return numbers.astype(np.int64)


def _hours(table: Table, column: int) -> Stamps:
    """A column of its own for the time of day: 14, 1430, 14:30, 2 PM or 14:00-15:00."""
    if is_time_of_day(table, column):
        text = table.text(column).str.removeprefix("0 days ").replace("", "empty")
        return dates.times_of_day(table, column, text.str.replace(r"^(\s*\d+:\d\d)[-–]\d+:\d\d\s*$", r"\1", regex=True))
    numbers = table.values(column)
    if np.median(numbers) >= 100 and _within(numbers, (0, 2400)) and (numbers % 100 < 60).all():
        hours, minutes = np.divmod(_whole(table, column, 2400), 100)
        return Stamps(hours * HOUR + minutes * MINUTE)
    return Stamps(_whole(table, column, 24) * HOUR)
