"""The step and the phase of each row: clocks, calendars, time zones and columns of phases."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import calendar, reading
from tabled import CASES, clocked, plain, written

BERLIN = pd.date_range("2025-03-20", "2025-11-02", freq="h", tz="Europe/Berlin")


def noted(time, words):
    return any(words in note for note in time.notes)


@pytest.mark.parametrize(
    "name, given, period, gain",
    [
        ("clock_column_not_recognised", None, 4, 3),
        ("dates_as_yyyymmdd", None, 7, 12 / 7),
        ("working_days", 5, 5, 2.4),
        ("working_days", None, 5, 2.4),
        ("date_and_hour_columns", 4, 4, 3),
        ("hour_ending_24", 4, 4, 3),
        ("two_digit_years", 7, 7, 12 / 7),
    ],
)
def test_stored_cases(name, given, period, gain):
    estimate = fp.estimate_model(CASES / f"{name}.csv", given)
    assert (estimate.period, fp.solve(estimate.model).gain) == (period, pytest.approx(gain))


@pytest.mark.parametrize(
    "index",
    [
        lambda times: times.rename(None),
        lambda times: times.rename(None).to_period("6h"),
        lambda times: pd.Index(times.strftime("%Y-%m-%d %H:%M")).rename(None),
        lambda times: pd.MultiIndex.from_arrays([["shop"] * times.size, times], names=[None, None]),
        lambda times: pd.MultiIndex.from_arrays([times.date, times.hour], names=["day", "hour"]),
    ],
)
def test_an_index_is_a_column(index):
    frame = pd.read_csv(CASES / "clock_column_not_recognised.csv")
    estimate = fp.estimate_model(frame.set_axis(index(pd.DatetimeIndex(frame.pop("ds")))))
    assert (estimate.period, fp.solve(estimate.model).gain) == (4, pytest.approx(3))


def test_an_index_of_dates_beats_the_step_and_another_column_of_dates_does_not():
    days = pd.date_range("1970-01-07", periods=3, name="when")
    frame = pd.DataFrame(plain(3, step=[1, 2, 3]), index=pd.Index(days.date, name="when"))
    assert reading.read(frame).time.clock.tolist() == [2, 3, 4]
    assert reading.read(frame.reset_index()).time.clock.tolist() == [0, 1, 2]
    assert reading.read(frame, columns={"step": "step"}).time.clock.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "column, options",
    [
        (BERLIN, {}),
        (BERLIN.astype(str), {}),
        (BERLIN.tz_convert("UTC"), {"timezone": "Europe/Berlin"}),
        (BERLIN.tz_convert("America/Denver").astype(str), {"timezone": "Europe/Berlin"}),
        (BERLIN.tz_localize(None), {"timezone": "Europe/Berlin"}),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("direction", [1, -1])
def test_summer_time_loses_no_step(column, options, direction):
    log = reading.read(pd.DataFrame(clocked(column))[::direction], **options)
    assert np.array_equal(log.reward, np.arange(BERLIN.size)) and log.time.follows.all()
    assert np.array_equal(log.time.clock % 24, BERLIN.hour) and not log.time.notes


def test_summer_time_without_a_zone_leaves_a_gap_in_spring():
    time = reading.read(clocked(BERLIN.tz_localize(None))).time
    assert np.array_equal(time.clock % 24, BERLIN.hour) and (~time.follows).sum() == 1
    assert noted(time, "change for summer time")


def test_time_zones_that_do_not_fit():
    mixed = clocked([f"2025-01-06T{clock}" for clock in ("08:00Z", "10:00+01:00", "10:00Z")])
    with pytest.raises(InputError, match="row 2 .*timezone="):
        reading.read(mixed)
    assert (reading.read(mixed, timezone="UTC").time.clock % 24).tolist() == [8, 9, 10]
    with pytest.raises(InputError, match="clocks in Europe/Berlin skip 2025-03-30 02:00"):
        reading.read(clocked(BERLIN.tz_convert(None)), timezone="Europe/Berlin")
    for name in ("Berlin", "../etc", "", 5):
        with pytest.raises(InputError, match="timezone must be a name"):
            reading.read(mixed, timezone=name)


@pytest.mark.parametrize(
    "freq, every, period, first",
    [
        ("15min", "15min", 96, "00:00"),
        ("12h", "12h", 14, "Wed 00:00"),
        ("D", "1d", 7, "Wed"),
        ("B", "1workday", 5, "Wed"),
        (pd.offsets.CustomBusinessDay(weekmask="Mon Wed Sat"), "1d on Mon Wed Sat", 3, "Wed"),
        ("W", "1w", 52, None),
        ("28D", "4w", 13, None),
        ("ME", "1month", 12, "Jan"),
        ("QS", "3month", 4, "Jan"),
        ("YS", "1year", 2, None),
    ],
)
def test_the_step_that_the_times_show(freq, every, period, first):
    log = clocked(pd.date_range("2025-01-01", periods=40, freq=freq).delete(17))
    time = reading.read(log).time
    assert str(time.every) == every and calendar.parse_step(every) == time.every
    assert np.flatnonzero(~time.follows).tolist() == [16]
    assert np.array_equal(time.every.numbers(time.every.starts(time.clock)), time.clock)
    names = time.phase_names(period)
    assert (names and names[time.clock[0] % period]) == first


def test_working_days():
    days = pd.bdate_range("2025-01-06", periods=10)
    time = reading.read(clocked(days)).time
    assert time.follows.all() and time.step_of("2025-01-11") == time.step_of(dt.date(2025, 1, 13)) == time.clock[5]
    assert not reading.read(clocked(days), every="1d").time.follows[4]
    with pytest.raises(InputError, match="row 5 .* not in a step of 1workday"):
        reading.read(clocked(pd.date_range("2025-01-06", periods=10)), every="1workday")
    with pytest.raises(InputError, match="a week is 5 steps, which does not fit period 7"):
        fp.estimate_model(CASES / "working_days.csv", 7)


def test_hours_of_working_days_and_opening_hours():
    hours = pd.date_range("2025-01-06", periods=4 * 168, freq="h")
    time = reading.read(clocked(hours[hours.day_of_week < 5])).time
    assert time.follows.all() and time.phase_names(120)[time.clock[-1] % 120] == "Fri 23:00"
    with pytest.raises(InputError, match="only 9 have rows"):
        fp.estimate_model(clocked(hours[(hours.hour >= 9) & (hours.hour < 18)]), 9, every="1h")


def test_times_that_jitter():
    hours = pd.date_range("2025-01-01", periods=480, freq="h")
    late = pd.to_timedelta(np.random.default_rng(0).uniform(-30, 30, 480), "s")
    time = reading.read(clocked(hours + late)).time
    assert np.array_equal(time.clock % 24, hours.hour) and noted(time, "jitter")
    assert np.array_equal(time.phases_among(time.phase_names(24)), hours.hour)


def test_the_step_of_one_time():
    time = reading.read(clocked(BERLIN)).time
    row = BERLIN.get_loc("2025-07-01 00:00+02:00")
    for same in ("2025-07-01", "2025-07", "2025-06-30T22:30Z", pd.Period("2025-07"), np.datetime64("2025-07-01T00")):
        assert time.step_of(same) == time.clock[row]
    with pytest.raises(InputError, match="^'01/07/2025' may have the day or the month first"):
        time.step_of("01/07/2025")
    with pytest.raises(InputError, match="another time zone"):
        reading.read(clocked(BERLIN.astype(str))).time.step_of("2025-06-30T22:30Z")
    assert reading.read(plain(3, step=[1, 2, 3])).time.step_of(3) == 2
    assert reading.read(clocked([0, 15, 30]), every=15).time.step_of(30) == 2


@pytest.mark.parametrize("clock", [{"step": np.delete(np.arange(1, 13), 1)}, {}])
def test_named_phases_go_as_the_rows_show_although_the_second_is_missing(clock):
    phases = np.delete(["morning", "noon", "evening", "night"] * 3, 1)
    time = reading.read(plain(11, phase=phases, **clock)).time
    assert time.phases == ["morning", "noon", "evening", "night"] and time.follows.tolist() == [False] + [True] * 9


def test_a_phase_column_beats_the_step():
    time = reading.read(plain(6, step=range(6), phase=["Wed", "Thu", "Fri"] * 2)).time
    assert time.phases == ["Wed", "Thu", "Fri"] and time.clock.tolist() == [0, 1, 2] * 2


def test_a_column_that_may_be_a_clock_must_be_settled_unless_it_agrees_with_the_rows():
    assert reading.read(plain(6, hour=[12, 18, 0, 6, 12, 18])).time.follows.all()
    assert reading.read(plain(6, day=[1, 1, 2, 2, 3, 3])).time.follows.all()
    for name, values, role in (("hour", [0, 6, 12, 0, 12, 0], "phase"), ("day", [1, 2, 3, 4, 6, 7], "time")):
        log = plain(6, **{name: values})
        with pytest.raises(InputError, match=f"'{name}' may be a clock.*'{role}': '{name}'"):
            reading.read(log)
        assert np.flatnonzero(~reading.read(log, columns={role: name}).time.follows).tolist() == [3]
        assert reading.read(log, columns={"time": None}).time.follows.all()


@pytest.mark.parametrize(
    "rows, every, message",
    [
        ("1,a,x,0\n2,a,x,0\n2,b,x,0", None, "line 4: the time '2' is the same step as line 3, but the rows differ"),
        ("1,a,x,0\n2.5,a,x,0", None, "line 3: the time '2.5' is not a whole number"),
        ("1,a,x,0\n3,a,x,1", None, "no row directly follows another; if that is one step, give every=2"),
        ("1,a,x,0\n2,a,x,1", "1h", "does not fit the column time"),
        ("2025-01-06,a,x,0\n2025-01-07,a,x,1", "1w", "one row a step of 1w"),
        ("2025-01-06,a,x,0\n2025-01-07,a,x,1", "often", "every must be a length"),
    ],
)
def test_refusals_name_the_cause(tmp_path, rows, every, message):
    with pytest.raises(InputError, match=message):
        reading.read(written(tmp_path, f"time,state,action,reward\n{rows}\n"), every)


def test_dates_under_another_name_do_not_shuffle_the_rows():
    days = pd.date_range("2025-01-01", periods=31)[np.random.default_rng(0).permutation(31)]
    log = plain(31, installed=days, reward=np.arange(31))
    with pytest.raises(InputError, match="not in the order of the dates in 'installed'"):
        reading.read(log)
    assert reading.read(log, columns={"time": None}).reward.tolist() == list(range(31))
    assert reading.read(log, columns={"time": "installed"}).reward.tolist() == days.argsort().tolist()
