"""Each row's time: a date and a place within the day, in whichever form and time zone a table has them.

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
from ..inputs.advice import option
from ..inputs.checks import InputError, shown
from . import roles
from .table import Key, Table

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEARS = (1800, 2200)  # a date outside them was misread, or is a placeholder
ROUND_LENGTHS = np.array(
    [k * unit for unit in (SECOND, MINUTE) for k in (1, 2, 5, 10, 15, 20, 30)]
    + [k * HOUR for k in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)
_PER_DAY = (24, 48, 96, 144, 288, 1440)  # a day's numbered intervals, where their count shows their length
INTERVALS = {"period", "periode", "periodo", "interval", "slot", "quarter", "cuarto", "half", "halfhour", "isp", "ptu"}
_PARTS_OF_AN_HOUR = 12  # at most; more intervals than that are those of a day
_BROKEN_DAYS = 0.02  # the share of days whose intervals may break off before noon
_TURNING_MONTHS = (3, 4, 9, 10, 11)  # in which clocks change, in the north and in the south
_TURNING_HOUR = HOUR  # the hour that is skipped or repeated, where nothing tells which

UNIX = 10**8  # times in numbers beyond this may be seconds since 1970
_SERIALS = (20_000, 80_000)  # Excel's numbers for the days from 1954 to 2119
_EXCEL_1970 = 25_569
SAMPLE = 20  # the first rows, which show what a column holds

_LONGEST = 60  # characters of a date
_EXPECTED = "a date and time such as 2025-03-31 14:00"
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d|\d{4})$"
_DATE = r".*\d{4}.*|.*\w+\W+\w+\W+\d\d"  # it has a year, which pandas would otherwise make up
_TIME = r"\d\d?(:\d\d(:\d\d(\.\d+)?)?)?([AP]M)?"
_HOUR_RANGE = "^ *([0-9]{1,2})[ \xa0]*[-–][ \xa0]*[0-9]{1,2} *$"  # as in 14 - 15
_WITHOUT_COLONS = r"(?i)(\dT\d\d|\d \d\d$)(\d\d)?+(\d\d)?+(?(3)|(?![.,]))"  # but not T10.5, which is half past
_YEAR_AFTER_TIME = r"^(.+) (\d\d:\d\d:\d\d(?: [A-Z]+)?) (\d{4})$"  # as C, Java and the shell write a time
_ZONED = r"^(?P<time>.*?)(?P<utc>Z|UTC|GMT)?(?:(?P<hours>[-+](?:0\d|1[0-4])):?(?P<minutes>[0-5]\d)?)?$"
# Hours ahead of UTC. CST, BST and IST are left out, since each is the name of several zones.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


class DayOrMonthError(InputError):
    """Dates that can be read with the day or with the month first."""


class Stamps(NamedTuple):
    """int64 microseconds since 1970 on the local clock, and that clock's lead over UTC if it is known.

    If the lead was `guessed` from the rows, only its changes mean anything.
    """

    local: Array
    offset: Array | None = None
    guessed: bool = False

    @property
    def instants(self) -> Array:
        """The times on a clock that is never put forward or back."""
        return self.local if self.offset is None else self.local - self.offset


class Hints(NamedTuple):
    """What is known of the times beforehand. With `unix`, large numbers are seconds or milliseconds since 1970."""

    dayfirst: bool | None = None
    unix: bool = False
    zone: dt.tzinfo | None = None
    interval: int | None = None  # the length of a day's numbered intervals; 0 if any will do


def read_times(table: Table, hints: Hints) -> Stamps | None:
    """The times in the columns of the role `time`, or None if they are plain numbers.

    Several columns are a date, or else a year, a month and a day, and then the place within the day.
    """
    if hints.dayfirst is not None:
        checks.flag("dayfirst", hints.dayfirst)
    first, *rest = table.roles["time"]
    if rest and has_years(table, first):
        found: Stamps | None = _from_parts(table, [first, *rest[:2]])
        rest = rest[2:]
    else:
        found = _from_column(table, first, hints.dayfirst, hints.unix)
    if not rest:
        return found
    if found is None or len(rest) > 2 or (found.local % DAY).any():
        names = table.quoted(*table.roles["time"])
        raise InputError(f"the time is in {names}, which are not a date and then a place within the day")
    return _within_days(table, found.local, rest, hints)


def is_dated(table: Table, column: Key) -> bool:
    """Whether a column starts with dates, whatever its name is."""
    sample = table.only(slice(SAMPLE))
    numbers = sample.values(column)
    if np.isnan(numbers).any():
        return sample[column].dtype.name.startswith("period") or _share_of_dates(sample.text(column)) > 0.5
    return _compact(numbers, shortest=8) is not None


def is_date_alone(table: Table, column: Key) -> bool:
    """Whether a column starts with dates that have no time of day, or all the same."""
    return is_dated(table, column) and _cut(pd.Series(table.distinct(column)[0][:SAMPLE]))[1].nunique() == 1


def may_be_numbered_dates(table: Table, column: int) -> bool:
    """Whether a column starts with numbers like Unix time or Excel's days, which mostly rise by one amount."""
    numbers = table.only(slice(SAMPLE)).values(column)
    if numbers.size < SAMPLE or not (_within(numbers, _SERIALS) or _within(numbers, (UNIX, np.inf))):
        return False
    rises = np.diff(numbers)
    return bool((rises > 0).all() and np.isclose(rises, np.median(rises), rtol=0.01).mean() > 0.5)


def has_years(table: Table, column: int) -> bool:
    return _within(table.only(slice(SAMPLE)).values(column), YEARS)


def is_time_of_day(table: Table, column: Key) -> bool:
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


def on_clock(instants: Array, zone: dt.tzinfo) -> Stamps:
    """Times in UTC, on the clock of a zone."""
    return _from_times(pd.Series(instants.astype("M8[us]")).dt.tz_localize("UTC").dt.tz_convert(zone))


def on_turning_day(local: Array) -> Array:
    """Whether each time lies on a Sunday of a month in which clocks change."""
    turning = local // DAY % 7 == 3  # 1970 began on a Thursday
    turning[turning] = pd.DatetimeIndex(local[turning].astype("M8[us]")).month.isin(_TURNING_MONTHS)
    return turning


def longest_step(within: int) -> str:
    """The longest round length of a step that is no longer than `within`, for advice."""
    length = int(ROUND_LENGTHS[within >= ROUND_LENGTHS].max(initial=SECOND // 1000))
    units = {"h": HOUR, "min": MINUTE, "s": SECOND, "ms": SECOND // 1000}
    return next(f"{length // unit}{name}" for name, unit in units.items() if length % unit == 0)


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


# The place within the day


def _within_days(table: Table, midnight: Array, columns: Sequence[int], hints: Hints) -> Stamps:
    """Dates with 14:30, 2 PM, 14:00-15:00 or 1430, with an hour or an interval's number, and perhaps a finer part."""
    first, *finer = columns
    if finer and _numbers_the_day(table, first, finer[0], midnight // DAY):
        first, finer = finer[0], []
    minutes, parts = _of_the_hour(table, finer[0]) if finer else (0, 1)
    if is_time_of_day(table, first) or re.match(_HOUR_RANGE, table.cell(first, 0)):
        text = table.text(first).str.removeprefix("0 days ").replace("", "empty")
        text = text.str.replace(_HOUR_RANGE, r"\1:00", regex=True)
        clock = _times_of_day(table, first, text.str.replace(r"^(\s*\d+:\d\d)[-–]\d+:\d\d\s*$", r"\1", regex=True))
        return Stamps(midnight + clock.local + minutes, clock.offset)

    number = _whole(table, first, 2400)
    if np.median(number) >= 100 and (number % 100 < 60).all():
        return Stamps(midnight + number // 100 * HOUR + number % 100 * MINUTE + minutes)
    from_one = bool(number.min() > 0)
    if not finer and (INTERVALS.intersection(roles.words(table.name(first))) or number.max() > 25):
        length = hints.interval or _interval(table, first, midnight, number + 1 - from_one, hints.interval is None)
        return _elapsed(table, first, midnight, (number - from_one) * length, length, hints.zone)
    if not from_one or number.max() < 24:
        return Stamps(midnight + _whole(table, first, 24) * HOUR + minutes)
    found = _elapsed(table, first, midnight, (number - 1) * HOUR + minutes, HOUR // parts, hints.zone)
    return found if finer else found._replace(local=found.local + HOUR)  # an hour on its own is named by its end


def _numbers_the_day(table: Table, hour: int, part: int, day: Array) -> bool:
    """Whether the parts are numbered through the `day`, as quarters from 1 to 96 are, so that the hour adds nothing."""
    is_interval = bool(INTERVALS.intersection(roles.words(table.name(part))))
    many = table.variety(part) > _PARTS_OF_AN_HOUR
    return is_interval and many and table.repeats([part], day) == table.repeats([hour, part], day)


def _whole(table: Table, column: int, highest: int) -> Array:
    numbers = table.values(column)
    table.refuse_cells(column, "time", ~np.isin(numbers, np.arange(highest + 1)), f"a whole number from 0 to {highest}")
    return numbers.astype(np.int64)


def _of_the_hour(table: Table, column: int) -> tuple[Array, int]:
    """The time since the full hour, from minutes or from numbered parts such as quarters, and the parts of an hour."""
    number = _whole(table, column, 60)
    parts, first = table.variety(column), number.min()
    counts_up = first <= 1 < parts == np.ptp(number) + 1
    if counts_up and 60 % parts == 0 and not roles.recognise([table.name(column)], "minute"):
        return (number - first) * (HOUR // parts), parts
    return number * MINUTE, parts


def _interval(table: Table, column: int, midnight: Array, number: Array, must_show: bool) -> int:
    """The length of intervals that are numbered from 1, by how many an ordinary day has."""
    count = int(number[~on_turning_day(midnight)].max(initial=0) or number.max())
    cut_short = (pd.Series(number).groupby(midnight).max() <= count / 2).iloc[:-1]  # as if intervals were once longer
    if must_show and (count not in _PER_DAY or number.min() > 1 or cut_short.sum() > 1 + _BROKEN_DAYS * cut_short.size):
        raise InputError(
            f"{table.quoted(column)} numbers intervals up to {count:,}, which does not show how long "
            f"they are; give that, as in {option(every=longest_step(DAY // count))}"
        )
    return DAY // count


def _elapsed(table: Table, column: int, midnight: Array, since: Array, length: int, zone: dt.tzinfo | None) -> Stamps:
    """Intervals that start so long `since` midnight. A day on which the clocks change has an hour less or more."""
    days, day = np.unique(midnight, return_inverse=True)
    ends = pd.Series(since + length).groupby(day).max().to_numpy()
    turning = on_turning_day(days)
    long = turning & (ends > DAY)
    may_turn = ends.max() >= DAY and (long.any() or np.ptp(days) < 365 * DAY)  # else a short day has lost its last rows
    short = turning & (ends > DAY - 2 * HOUR) & (ends <= DAY - HOUR) & (days < days[-1]) & may_turn
    change = HOUR * (short.astype(np.int64) - long)
    if not change.any():
        found = Stamps(midnight + since)
    elif zone is None:
        if (np.diff(change[change != 0]) == 0).any():
            advice = option(timezone="Europe/London")
            raise InputError(f"its short and long days do not show when clocks change; give the zone, as in {advice}")
        turned = change[day] * (since >= _TURNING_HOUR + HOUR * (change[day] < 0))
        found = Stamps(midnight + since + turned, (np.cumsum(change) - change)[day] + turned, guessed=True)
    else:
        starts = pd.Series(midnight.astype("M8[us]")).dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        found = _from_times(starts + since.astype("m8[us]"))
    table.refuse_cells(column, "time", found.local >= midnight + DAY, "the number of an interval of its day")
    return found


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
            f"give {option(dayfirst=True)} or {option(dayfirst=False)}"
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
