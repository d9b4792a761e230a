"""Dates and times written as text. pandas parses them, but is never left to guess the order of day and month."""

import re
import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEARS = (1800, 2200)  # a date outside them was misread, or is a placeholder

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


def read(table: Table, column: int, dayfirst: bool | None) -> Stamps:
    """A column of dates, which may have a time of day and an offset from UTC."""
    dates, times = _cut(table.text(column))
    clock = times_of_day(table, column, times)
    return Stamps(midnights(table, column, dates, dayfirst) + clock.local, clock.offset)


def share_of_dates(text: "pd.Series") -> float:
    """The share of cells that start with a date."""
    dates = _cut(text)[0].str.strip()
    return float((dates.str.match(_YEAR_LAST) | _unambiguous(dates).notna()).mean())


def _cut(text: "pd.Series") -> tuple["pd.Series", "pd.Series"]:
    """Each cell's date and its time of day. Few of either are distinct, and only those need parsing."""
    import pandas as pd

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


def _parsed(text: "pd.Series", pattern: str) -> "pd.Series":
    """Times, or NaT for a cell that does not fit the pattern."""
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):  # of words that it takes for time zones
        times = pd.to_datetime(text, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)
    return times.where(times.dt.year.between(*YEARS)).dt.as_unit("us")


def _unambiguous(dates: "pd.Series") -> "pd.Series":
    """The dates that have the year first or a month's name, and NaT for the others."""
    dates = dates.str.removesuffix("T").str.removesuffix(",")
    months = _parsed(dates.where(dates.str.contains("-"), ""), "%b-%y")  # as Excel shows them
    sound = dates.str.fullmatch(_DATE) & ~dates.str.contains(r"^\d\d?\W+\d\d?\W+\d|[-+]$|[T ]\d+[.,]\d+$")
    times = _parsed(dates.where(sound, ""), "mixed")
    return months.fillna(times.where(times == times.dt.normalize()))


def midnights(table: Table, column: int, text: "pd.Series", dayfirst: bool | None) -> Array:
    """The start of each row's date. Where the year is last, the column must show whether the day is first."""
    import pandas as pd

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


def _year_is_in_doubt(numbers: "pd.Series", days: "pd.Series") -> bool:
    """Whether years of two digits span a century, or seem to stand first: days apart, 25-01-30 and 25-01-31."""
    by_year = _parsed(numbers, "%y %m %d")
    closer = by_year.count() == len(days) and 12 * (by_year.max() - by_year.min()) < days.max() - days.min()
    return bool(closer or np.ptp(days.dt.year) >= 99)


def times_of_day(table: Table, column: int, text: "pd.Series") -> Stamps:
    """Each row's time since midnight, and its offset. 24:00 ends the day, and a range counts by its start."""
    import pandas as pd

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
