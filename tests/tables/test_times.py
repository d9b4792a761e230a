"""Dates and times in every form, in one column or several."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import reading
from tabled import clocked, plain, written

TIMES = pd.date_range("2024-12-29", "2025-01-14", freq="6h")
DAYS = pd.date_range("2024-12-29", "2025-01-14")
MONTHS = pd.date_range("2024-11-01", periods=14, freq="MS")
pytestmark = pytest.mark.filterwarnings("error")


def times_of(log, **options):
    return pd.DatetimeIndex(reading.read(log, **options).time.times).tolist()


def spelled(times, pattern):
    """`strftime`, with {d}, {m} and {h} for numbers without their leading zeros."""
    return [time.strftime(pattern.format(d=time.day, m=time.month, h=time.hour)) for time in times]


@pytest.mark.parametrize(
    "times, pattern",
    [
        *((TIMES, f"%Y-%m-%d{clock}") for clock in ("T%H:%M", " %H:%M:%S.%f", "T%H", " {h}:%M", "  %H:%M ", "T%H:%MZ")),
        *((TIMES, f"%Y-%m-%d %H:%M:%S{zone}") for zone in ("+0530", " -03:30", "+01", " UTC", " GMT+01:00")),
        *((TIMES, p) for p in ("%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M", "%Y%m%d%H", "%Y%m%d%H%M", "%Y/{m}/{d} {h}:%M")),
        *((TIMES, p) for p in ("{m}/{d}/%y {h}:%M", "{m}/{d}/%Y %I:%M:%S %p", "%d/%m/%Y, %H:%M", "%d.%m.%y %H:%M")),
        *((TIMES, p) for p in ("%a, %d %b %Y %H:%M:%S GMT", "%B {d}, %Y %I %p", "%d.%m.%Y %H:%M - %d.%m.%Y 23:59")),
        *((TIMES, p) for p in ("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S PST %Y", "%Y-%m-%d %H:%M:%S CET")),
        *((DAYS, p) for p in ("%Y%m%d", "%Y.%m.%d", "%d-%b-%y", "%d%b%Y", "%A, %B {d}, %Y", "{d} %b %Y", "%d-%m-%Y")),
        *((DAYS, p) for p in ("{d}. {m}. %Y", "%b {d}th %Y", " %Y-%m-%d ", "%m.%d.%Y")),
        *((MONTHS, p) for p in ("%Y-%m", "%Y%m", "%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%Y-%b")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ordinary_spellings(tmp_path, times, pattern):
    pd.DataFrame(clocked(spelled(times, pattern))).to_csv(path := tmp_path / "log.csv", index=False)
    assert times_of(path) == times.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"date": TIMES.normalize(), "hour": TIMES.hour},
        {"Date": spelled(TIMES, "%d/%m/%Y"), "Time": spelled(TIMES, "{h}:%M")},
        {"date": TIMES.date, "time": TIMES.time},
        {"date": TIMES.date, "time": TIMES - TIMES.normalize()},
        {"date": spelled(TIMES, "%Y%m%d"), "time": 100 * TIMES.hour},
        {"date": TIMES.date, "hour": spelled(TIMES, "%I %p")},
        {"date": TIMES.date, "hour": spelled(TIMES, "%H:00-%H:59")},
        {"dteday": TIMES.date, "hr": TIMES.hour},
        {"year": TIMES.year, "month": TIMES.month, "day": TIMES.day, "hour": TIMES.hour},
        {"year": TIMES.year, "month": TIMES.month_name(), "day": TIMES.day, "hour": TIMES.hour},
        {"time": (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
        {"time": TIMES.to_pydatetime().tolist(), "hour": TIMES.hour, "exported": ["2026-01-01"] * TIMES.size},
    ],
    ids=range(12),
)
def test_a_time_in_other_columns(columns):
    assert times_of(plain(TIMES.size, **columns)) == TIMES.tolist()


def test_columns_that_the_user_names():
    times = pd.date_range("2025-01-01 22:00", periods=20, freq="15min")
    log = plain(20, tag=times.date, std=times.hour, m=times.minute, due=times + pd.Timedelta(days=3))
    assert times_of(log, columns={"time": ["tag", "std", "m"]}) == times.tolist()
    with pytest.raises(InputError, match=r"any of 'tag', 'due'; give columns=\{'time': 'due'\}"):
        reading.read(log)
    with pytest.raises(InputError, match="not a date and then a place within the day"):
        reading.read(log, columns={"time": ["std", "tag"]})


def test_hours_that_end_at_24():
    log = plain(48, date=["2025-01-06"] * 24 + ["2025-01-07"] * 24, HE=[*range(1, 25)] * 2)
    assert times_of(log) == pd.date_range("2025-01-06 01:00", periods=48, freq="h").tolist()


def test_the_order_of_day_and_month_is_shown_or_given():
    log = clocked(["01/02/2025", "01/03/2025", "01/04/2025"])
    with pytest.raises(InputError, match="row 0 .* day or the month first; give dayfirst="):
        reading.read(log)
    assert times_of(log, dayfirst=True)[1] == dt.datetime(2025, 3, 1)
    assert times_of(log, dayfirst=False)[1] == dt.datetime(2025, 1, 3)
    assert times_of(clocked(["01.02.2025", "01.03.2025"]))[1] == dt.datetime(2025, 3, 1)
    assert times_of(clocked(["2025-01-02", "2025/01/03"]), dayfirst=True)[1] == dt.datetime(2025, 1, 3)
    with pytest.raises(InputError, match="'01/13/2025' is not .* with the day first"):
        reading.read(clocked(["01/12/2025", "01/13/2025"]), dayfirst=True)


@pytest.mark.parametrize(
    "cells, message",
    [
        ("2025-01-06|2025-01-32", "line 3: the time '2025-01-32' is not a date"),
        ("2025-01-06|2025-13-01", "line 3: the time '2025-13-01' is not a date"),
        ("2025-01-06|", "line 3: time is empty"),
        ("2025-01-06|today", "line 3: the time 'today'"),
        ("Jan 6|Jan 7", "line 2: the time 'Jan 6'"),
        ("2025-03-31+02:00|2025-04-01+02:00", "line 2: the time '2025-03-31\\+02:00'"),
        ("2025-03-31T10.5|2025-03-31T11.5", "line 2: the time '2025-03-31T10.5'"),
        ("2025-03-31 10:00 CST|2025-03-31 11:00 CST", "line 2: the time"),
        ("2025-03-31 23:00|2025-03-31 24:30", "line 3: the time"),
        ("13/01/2025|01/14/2025", "is not a date"),
        ("25-01-30|25-01-31", "write years with four digits"),
        ("31/12/68|31/12/69", "write years with four digits"),
        ("2025-01-06T01:00Z|2025-01-06T02:00", "line 3: this time has no offset"),
        ("06:00|07:00", r"times of day but no dates; add them, or give columns=\{'phase': 'time'\}"),
    ],
)
def test_what_is_no_date_is_refused(tmp_path, cells, message):
    rows = "".join(f"{cell},s,a,1\n" for cell in cells.split("|"))
    with pytest.raises(InputError, match=message):
        reading.read(written(tmp_path, f"time,state,action,reward\n{rows}"))


def test_numbers_are_dates_only_where_they_cannot_be_steps():
    serials = np.arange(45_663, 45_670)
    assert times_of(plain(7, date=serials))[0] == dt.datetime(2025, 1, 6)
    for steps in (serials, np.arange(20_250_101, 20_250_141), np.arange(200_001, 200_020)):
        assert reading.read(clocked(steps)).time.clock.tolist() == steps.tolist()


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_unix_time(unit):
    log = clocked(TIMES.as_unit(unit).asi8)
    with pytest.raises(InputError, match="give every=21600"):
        reading.read(log)
    assert times_of(log, every="6h") == TIMES.tolist()
    assert times_of(log, timezone="Asia/Tokyo") == (TIMES + pd.Timedelta(hours=9)).tolist()


def test_the_name_of_a_zone_is_its_offset():
    times = pd.date_range("2025-10-25", periods=72, freq="h", tz="Europe/Berlin")
    log = clocked(times.strftime("%Y-%m-%d %H:%M %Z"))
    assert reading.read(log).time.follows.all()
    assert times_of(log, timezone="UTC") == times.tz_convert(None).tolist()


@pytest.mark.parametrize("origin, unit", [("1970-01-01", "1s"), ("1899-12-30", "1D")])
def test_numbered_dates_with_a_gap_are_not_ignored_under_another_name(origin, unit):
    times = pd.date_range("2025-01-06", periods=40, freq="h")
    numbers = (times - pd.Timestamp(origin)) / pd.Timedelta(unit)
    assert reading.read(plain(40, ts=numbers)).time.follows.all()
    log = plain(39, ts=numbers.delete(30))
    with pytest.raises(InputError, match="'ts' may be a clock"):
        reading.read(log)
    assert times_of(log, columns={"time": "ts"}, every="1h") == times.delete(30).tolist()
