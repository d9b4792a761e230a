"""Dates and times in a table, as microseconds on the local clock and on the world's.

A cell is cut into its date and its time of day. Each has few distinct values, which pandas reads by the formats
listed here and by no others, since its own guess takes 03/04/2025 for March and "+02:00" for two o'clock.
"""

import datetime as dt
import re
import zoneinfo
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, shown
from . import roles
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNIX = 10**8  # times in numbers beyond this may be seconds since 1970

# Dates are compared with these after every run of separators has become one space.
_CLEAR = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%Y %m", "%m %Y", "%b %Y", "%Y %b")
_CLEAR += ("%G W%V %u", "%Y")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I%p", "%H")
_RESPELLED = {
    r"\b(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(ST|ND|RD|TH)\b|^'": "",
    r"([A-Z]{3})[A-Z]*": r" \1 ",
    r"[-/.,\s年月日]+|(?<=\d)M(?=\d)": " ",
    r"^(\d{4})(\d\d)(\d\d)?$": r"\1 \2 \3",
    r"^(\d{4}) ?(W\d\d)$": r"\1 \2 1",
    r"^(\d{4}) ?Q([1-4])$|^Q([1-4]) (\d{4})$": lambda m: f"{m[1] or m[4]} {3 * int(m[2] or m[3]) - 2}",
}
_TIME_STARTS = re.compile(r"(?<=\d)T(?=\d)|\s(?=\d\d?(?:[:h]\d\d|\s?[APap]\.?[Mm]\b))|(?<=\d{4}-\d\d-\d\d)(?=[-+Z\s])")
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONED = rf"^(?P<time>.*?)(?P<zone>{'|'.join(_ZONES)})?(?:(?P<hours>[-+](?:0\d|1[0-4])):?(?P<minutes>[0-5]\d)?)?$"
_YEARS = (1800, 2200)  # a number is taken for a year, or for a date like 20250131, only between these
_SERIALS = (20_000, 80_000)  # Excel's numbers for the days from 1954 to 2119
_EXCEL_1970 = 25_569
_LONGEST = 60  # characters of a date
_SAMPLE = 20  # the first rows, which show what a column holds


class DayOrMonthError(InputError):
    """Dates that can be read with the day or with the month first."""


class Stamps(NamedTuple):
    """int64 microseconds since 1970 on the local clock, and that clock's lead over UTC if it is known."""

    local: Array
    offset: Array | None = None


def zone(timezone: str | dt.tzinfo | None) -> dt.tzinfo | None:
    """A user's `timezone=`."""
    if timezone is None or isinstance(timezone, dt.tzinfo):
        return timezone
    try:
        return zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError) as error:
        raise InputError(f'timezone must be a name such as "Europe/Berlin" or "UTC", not {shown(timezone)}') from error


def read(table: Table, dayfirst: bool | None = None, unix: bool = False) -> Stamps | None:
    """The times in the columns of the role `time`, or None if they are plain numbers.

    Several columns are a date, or else a year, a month and a day, and then an hour and a minute.
    With `unix`, large numbers are seconds or milliseconds since 1970.
    """
    if dayfirst is not None:
        checks.flag("dayfirst", dayfirst)
    first, *rest = table.roles["time"]
    if rest and not is_dated(table, first) and are_years(table.values(first)):
        found, rest = _from_parts(table, [first, *rest[:2]]), rest[2:]
    else:
        found = _from_column(table, first, dayfirst, unix)
    if not rest:
        return found
    if found is None or len(rest) > 2 or (found.local % DAY).any():
        raise InputError(f"the time is in {roles.listed(table.names(table.roles['time']))}: give a date, then an hour")
    hours = _hours(table, rest[0])
    minutes = _whole(table, rest[1], 59) * MINUTE if len(rest) > 1 else 0
    return Stamps(found.local + hours.local + minutes, found.offset if hours.offset is None else hours.offset)


def is_dated(table: Table, column: int) -> bool:
    """Whether a column starts with dates, whatever its name is."""
    sample = table[column].iloc[:_SAMPLE]
    if sample.dtype.kind == "M" or sample.dtype.name.startswith("period"):
        return True
    if sample.dtype.kind in "bm":
        return False
    head = table.only(slice(_SAMPLE))
    numbers = head.values(column)
    if not np.isnan(numbers).any():
        return _compact(numbers, (8, 10, 12, 14)) is not None
    dates = [cell[: _end_of_date(cell)] for cell in head.distinct(column)[0]]
    text = _respelled([date for date in dates if re.search(r"\d{4}\D|\D\d{4}|\d{8}|\w+\W\w+\W\d\d", date[:_LONGEST])])
    return 2 * int(_by_formats(text, _CLEAR + _DAY_FIRST + _MONTH_FIRST).notna().sum()) > len(dates)


def are_years(numbers: Array) -> bool:
    return _within(numbers, _YEARS)


def is_time_of_day(table: Table, column: int) -> bool:
    """Whether a column starts with a time like 06:00 or 6 PM, without a date."""
    return bool(re.match(r"(0 days )?\d\d?(:\d\d|h\d\d| ?[ap]\.?m)", table.cell(column, 0).lower()))


def in_zone(table: Table, found: Stamps, timezone: dt.tzinfo, run: Array) -> Stamps:
    """Times on the clock of `timezone`. Those without an offset are taken to be on it already."""
    import pandas as pd

    if found.offset is not None:
        times = pd.DatetimeIndex((found.local - found.offset).astype("M8[us]"), tz="UTC").tz_convert(timezone)
        return _from_times(pd.Series(times))
    # Of the hour that comes twice, the earlier rows are in summer time.
    newest_first = found.local[0] > found.local[-1]
    summer = ~pd.DataFrame({"run": run, "local": found.local}).duplicated(keep="last" if newest_first else "first")
    times = pd.DatetimeIndex(found.local.astype("M8[us]"))
    times = times.tz_localize(timezone, ambiguous=summer.to_numpy(), nonexistent="NaT")
    advice = "if the times are UTC, end them with Z"
    table.refuse(times.isna(), lambda row: f"clocks in {timezone} skip {spelled(found.local[row])}; {advice}")
    return _from_times(pd.Series(times))


def spelled(local: int) -> str:
    """A time for a message."""
    return (
        str(np.datetime64(int(local), "us").astype("M8[s]"))
        .replace("T", " ")
        .removesuffix(":00")
        .removesuffix(" 00:00")
    )


def _from_column(table: Table, column: int, dayfirst: bool | None, unix: bool) -> Stamps | None:
    cells = table[column]
    if cells.dtype.name.startswith("period"):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        table.refuse(cells.isna().to_numpy(), lambda _: "time is empty")
        return _from_times(cells)
    if cells.dtype.kind in "iuf" or re.fullmatch(r"[-+]?[\d\s]+([.,]\d+)?(e[-+]?\d+)?", table.cell(column, 0).lower()):
        return _from_numbers(table.values(column), roles.bare(table.name(column)) == "date", unix)
    return _from_text(table, column, dayfirst)


def _from_times(times: "pd.Series") -> Stamps:
    local = times.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64)
    if times.dt.tz is None:
        return Stamps(local)
    return Stamps(local, local - times.dt.tz_convert(None).to_numpy("M8[us]").astype(np.int64))


def _within(numbers: Array, bounds: tuple[float, float]) -> bool:
    return bool(((numbers >= bounds[0]) & (numbers <= bounds[1])).all())


def _compact(numbers: Array, lengths: Sequence[int]) -> Stamps | None:
    """Numbers like 20250131, with as many digits as one of `lengths`, if all of them are such dates."""
    import pandas as pd

    for digits in lengths:
        if _within(numbers / 10 ** (digits - 4), _YEARS) and not (numbers % 1).any():
            pattern = "%Y%m%d%H%M%S"[: digits - 2]
            times = pd.to_datetime(pd.Series(numbers.astype(np.int64).astype(str)), format=pattern, errors="coerce")
            if not times.hasnans:
                return _from_times(times)
    return None


def _from_numbers(numbers: Array, called_date: bool, unix: bool) -> Stamps | None:
    """Dates like 20250131, Excel's numbers for days, or Unix time. None for numbers that may just count steps."""
    if not np.isfinite(numbers).all():
        return None
    if found := _compact(numbers, (6, 8, 10, 12, 14)):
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
    import pandas as pd

    parts = []
    for column in columns:
        cells, codes = table.distinct(column)
        parts.append(np.array([cell.removesuffix(".0") + " " for cell in cells], object)[codes])
    codes, cells = pd.factorize(np.sum(parts, axis=0))
    return Stamps(_dates(table, list(cells), codes, None))


def _from_text(table: Table, column: int, dayfirst: bool | None) -> Stamps:
    import pandas as pd

    text = table[column].astype(str).where(table[column].notna(), "")
    # To call Python for each row would take ten times as long as reading the file. So rows are cut two characters
    # before their first colon, which leaves few distinct heads and tails, and only the heads are cut exactly.
    colon = text.str.find(":").to_numpy(np.int64)
    cuts = np.where((colon > 2) & (colon < _LONGEST), colon - 2, _LONGEST)
    dates: list[str] = []
    times: list[str] = []
    date_codes, time_codes = np.empty((2, len(text)), np.int64)
    for cut in pd.unique(cuts).tolist():
        rows = cuts == cut
        cells = text[rows]
        head_codes, heads = pd.factorize(cells.str[:cut])
        tail_codes, tails = pd.factorize(cells.str[cut:])
        examples = np.empty(len(heads), np.int64)
        examples[head_codes] = np.arange(len(cells))
        ends = [_end_of_date(cell) for cell in cells.iloc[examples].tolist()]
        split = [(head[:end], head[end:]) for head, end in zip(heads.tolist(), ends, strict=True)]
        rest_codes, rests = pd.factorize(np.array([rest for _, rest in split], object))
        pair_codes, pairs = pd.factorize(rest_codes[head_codes] * len(tails) + tail_codes)
        date_codes[rows] = len(dates) + head_codes
        time_codes[rows] = len(times) + pair_codes
        dates += [date for date, _ in split]
        tails = tails.tolist()
        times += [rests[pair // len(tails)] + tails[pair % len(tails)] for pair in pairs.tolist()]
    clock = _times_of_day(table, column, times, time_codes)
    return Stamps(_dates(table, dates, date_codes, dayfirst) + clock.local, clock.offset)


def _end_of_date(cell: str) -> int:
    found = _TIME_STARTS.search(cell, 0, _LONGEST)
    return found.start() if found else len(cell)


def _respelled(cells: Sequence[str]) -> "pd.Series":
    import pandas as pd

    text = pd.Series(cells, dtype=object).str.normalize("NFKC").str.upper().str.strip()
    for pattern, replacement in _RESPELLED.items():
        text = text.str.replace(pattern, replacement, regex=True).str.strip()
    return text


def _by_formats(text: "pd.Series", formats: Sequence[str]) -> "pd.Series":
    """Each cell by the first of the formats that fits it, or NaT."""
    import pandas as pd

    times = pd.Series(pd.NaT, text.index, "M8[us]")
    text = text.where(text.str.contains(r"\d"), "")  # pandas reads "now" and "today" under any format
    for pattern in formats:
        left = times.isna()
        if left.any():
            times[left] = pd.to_datetime(text[left], format=pattern, errors="coerce").dt.as_unit("us")
    return times


def _dates(table: Table, cells: Sequence[str], codes: Array, dayfirst: bool | None) -> Array:
    """Each row's midnight, from the distinct dates `cells` and the rows' indices among them."""
    text = _respelled(cells)
    clear = _by_formats(text, _CLEAR)
    if clear.isna().all() and text.str.fullmatch(r"[A-Z]{3} \d\d").all():  # Jan-25 is a month, and Jan 25 may be a day
        clear = _by_formats(text.where(["-" in cell for cell in cells], ""), ["%b %y"])
        clear = clear.where(clear.dt.month.nunique() > clear.dt.year.nunique() or len(cells) > 31)
    by_day, by_month = (clear.fillna(_by_formats(text[clear.isna()], order)) for order in (_DAY_FIRST, _MONTH_FIRST))
    shown_order = dayfirst
    if dayfirst is None:
        dotted = any(re.match(r"\s*\d\d?\. ?\d\d?\.", cell) for cell in cells)  # only ever written day first
        shown_order = by_day.count() > by_month.count() or (dotted and by_day.count() == by_month.count())
    dates = by_day if shown_order else by_month
    order = "" if dayfirst is None else f" with the {'day' if dayfirst else 'month'} first, or one"
    table.refuse_cells(
        "time", "time", dates.isna().to_numpy()[codes], f"a date and time{order} such as 2025-03-31 14:00"
    )

    if dayfirst is None and not shown_order and not by_day.hasnans and not by_day.equals(by_month):
        row = int((by_day != by_month).to_numpy()[codes].argmax())
        raise DayOrMonthError(
            f"{table.where(row)}: {shown(table.cell('time', row))} may have the day or the month first; "
            "say which with dayfirst=True or dayfirst=False"
        )
    if text.str.fullmatch(r"\d\d \d\d \d\d").all() or text.str.fullmatch(r"\w+ (\w+ )?\d\d").all():
        _check_short_years(table, text, dates)
    return dates.to_numpy("M8[us]").astype(np.int64)[codes]


def _check_short_years(table: Table, text: "pd.Series", dates: "pd.Series") -> None:
    """Refuse years of two digits that stand first, as in 25-01-31, or whose century is in doubt."""
    span = dates.max() - dates.min()
    by_year = _by_formats(text, ["%y %m %d"])
    year_first = not by_year.hasnans and by_year.max() - by_year.min() < span / 12
    wraps = {1969, 2068} <= set(dates.dt.year) and not text.str.contains(r"\d{4}").any()
    if year_first or wraps:
        raise table.fault(0, f"the year of {shown(table.cell('time', 0))} is in doubt; write years with four digits")


def _times_of_day(table: Table, column: int, cells: Sequence[str], codes: Array) -> Stamps:
    """Each row's time since midnight and its offset, from the distinct `cells`. A range counts by its start."""
    import pandas as pd

    text = pd.Series(cells, dtype=object).str.upper().str.replace(r"\s[-–]\s.*|^0 DAYS|^T", "", regex=True)
    parts = text.str.replace(r"\s|(?<=[APM])\.", "", regex=True).str.extract(_ZONED)
    text = parts["time"].str.replace(",", ".").str.replace("H", ":").replace("", "0")
    text = text.str.replace(r"^(\d\d)(\d\d)(\d\d)?$", r"\1:\2:\3", regex=True).str.removesuffix(":")
    ends_day = text.str.fullmatch(r"24(:00){0,2}(\.0+)?").to_numpy(bool)
    times = _by_formats(text.mask(ends_day, "0"), _TIMES)
    table.refuse_cells(column, "time", times.isna().to_numpy()[codes], "a date and time such as 2025-03-31 14:00")
    local = times.to_numpy("M8[us]").astype(np.int64) % DAY + DAY * ends_day

    zoned = (parts["zone"].notna() | parts["hours"].notna()).to_numpy()[codes]
    if not zoned.any():
        return Stamps(local[codes])
    table.refuse(~zoned, lambda _: "this time has no offset from UTC, but others have one")
    hours = parts["hours"].astype(float).fillna(parts["zone"].map(_ZONES).astype(float))
    minutes = 60 * hours + np.copysign(parts["minutes"].astype(float).fillna(0), hours)
    return Stamps(local[codes], minutes.to_numpy(np.int64)[codes] * MINUTE)


def _whole(table: Table, column: int, highest: int) -> Array:
    numbers = table.values(column)
    table.refuse_cells(column, "time", ~np.isin(numbers, np.arange(highest + 1)), f"a whole number from 0 to {highest}")
    return numbers.astype(np.int64)


def _hours(table: Table, column: int) -> Stamps:
    """A column of its own for the time of day: 14, 1430, 14:30, 2 PM or 14:00-15:00."""
    if is_time_of_day(table, column):
        cells, codes = table.distinct(column)
        starts = [re.sub(r"^(\s*\d\d?:\d\d)[-–]\d\d?:\d\d\s*$", r"\1", cell) or "?" for cell in cells]
        return _times_of_day(table, column, starts, codes)
    numbers = table.values(column)
    if (numbers >= 100).mean() > 0.5 and (numbers % 100 < 60).all():
        hours, minutes = np.divmod(_whole(table, column, 2400), 100)
        return Stamps(hours * HOUR + minutes * MINUTE)
    return Stamps(_whole(table, column, 24) * HOUR)
