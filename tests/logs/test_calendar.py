"""One calendar for markets and shops: the place within the day, opening hours, and the nights when clocks change."""

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.backtesting.run import read_series
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import calendar, reading
from tabled import CASES, clocked, plain, written

HOURS = pd.date_range("2025-01-06", periods=8 * 168, freq="h")
OPEN = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 17)]


def same_series(one, other):
    return np.array_equal(one.values, other.values) and np.array_equal(one.time.times, other.time.times)


def test_the_repeated_hour_is_replayed_in_the_order_of_the_file():
    test = fp.backtest(CASES / "autumn_hour_sorted_by_value.csv", "storage:capacity=1", period=24)
    assert round(test.foresight, 3) == 1.042 and not any("gap" in note for note in test.notes())


@pytest.mark.parametrize("repeated", [[100, 10], [10, 100], [50, 50]])
@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
def test_values_never_decide_the_order(repeated, timezone):
    frame = pd.read_csv(CASES / "autumn_hour_sorted_by_value.csv")
    frame.loc[frame["time"] == "2025-10-26 02:00:00", "price"] = repeated
    forms = [frame, frame[::-1]] + [pd.concat([frame, frame])] * (repeated != [50, 50])
    for form in forms:
        read = read_series(form, timezone=timezone)
        assert read.values.tolist() == frame["price"].tolist() and read.time.follows.all()


@pytest.mark.parametrize("freq", ["15min", "6h"])
def test_one_copied_row_on_an_autumn_sunday_is_no_repeated_hour(freq):
    frame = pd.DataFrame(clocked(pd.date_range("2025-10-25", "2025-10-27", freq=freq)))
    log = reading.read(pd.concat([frame, frame[frame["time"] == "2025-10-26"]]).sort_values("time"))
    assert log.reward.tolist() == frame["reward"].tolist() and log.time.follows.all()


@pytest.mark.parametrize("name, period", [("date_and_half_hour_number", 48), ("date_hour_quarter", 96)])
def test_numbered_intervals_are_read_as_their_times(name, period):
    numbered, right = CASES / f"{name}.csv", CASES / f"{name}.right.csv"
    assert same_series(read_series(numbered), read_series(right))
    assert str(fp.backtest(numbered, "storage", period=period)) == str(fp.backtest(right, "storage", period=period))
    assert fp.models.storage(prices=numbered).hash == fp.models.storage(prices=right).hash


@pytest.mark.parametrize("start, rows", [("2025-03-28", 46), ("2025-10-24", 50)])
@pytest.mark.parametrize("timezone", [None, "Europe/London"])
def test_days_of_46_and_50_half_hours(start, rows, timezone):
    times = pd.date_range(start, periods=4 * 48 + rows, freq="30min", tz="Europe/London")
    frame = pd.DataFrame({"SettlementDate": times.date, "MW": np.arange(times.size) * 1.5})
    frame["SettlementPeriod"] = frame.groupby("SettlementDate").cumcount() + 1
    read = read_series(frame.sample(frac=1, random_state=0), timezone=timezone)
    assert same_series(read, read_series(frame["MW"].set_axis(times))) and read.time.follows.all()


@pytest.mark.parametrize("start", ["2025-03-07", "2025-10-31"])
@pytest.mark.parametrize("form", ["number", "label", "quarter", "stamp", "new clock"])
def test_times_that_end_their_steps_lose_no_step_in_a_zone(start, form):
    times = pd.date_range(start, periods=400, freq="15min" if form == "quarter" else "h", tz="America/Chicago")
    ends = (times + times.freq).tz_localize(None) if form == "new clock" else times.tz_localize(None) + times.freq
    labels = {"date": times.date, "HourEnding": ends.strftime("%H:%M").str.replace("00:00", "24:00")}
    columns = {"number": {"date": times.date, "Ora": times.hour + 1}, "stamp": {"time": ends}}.get(form, labels)
    frame = pd.DataFrame(plain(times.size, **columns))
    for rows in (frame, frame[::-1]):
        log = reading.read(rows, timezone="America/Chicago")
        assert np.array_equal(log.time.times, ends) and log.time.follows.all()
        assert log.reward.tolist() == frame["reward"].tolist()


def test_a_lost_last_hour_is_no_short_day_in_a_year_without_a_long_one():
    times = pd.date_range("2025-01-01", "2026-01-02 23:00", freq="h").drop(pd.Timestamp("2025-03-30 23:00"))
    time = reading.read(plain(times.size, date=times.date, period=times.hour + 1)).time
    assert np.array_equal(time.times, times) and (~time.follows).sum() == 1


def test_hours_that_turn_into_quarters_are_refused():
    counts = [24] * 5 + [96] * 5
    periods = np.concatenate([np.arange(count) + 1 for count in counts])
    with pytest.raises(InputError, match="does not show how long"):
        reading.read(plain(periods.size, date=HOURS[:240:24].repeat(counts), period=periods))


@pytest.mark.parametrize("parts", [2, 4])
def test_an_hour_beside_the_days_intervals_adds_nothing(parts):
    times = pd.date_range("2025-10-24", "2025-10-29", freq=f"{60 // parts}min", tz="Europe/Rome", inclusive="left")
    number = interval(times, 60 // parts)
    log = plain(times.size, Data=times.date, Ora=(number - 1) // parts + 1, Periodo=number)
    time = reading.read(log, timezone="Europe/Rome").time
    assert np.array_equal(time.times, times.tz_localize(None)) and time.follows.all()


def test_ranges_of_whole_hours():
    spans = [f"{hour:02}\xa0-\xa0{(hour + 1) % 24:02}" for hour in HOURS.hour]
    assert np.array_equal(reading.read(plain(HOURS.size, date=HOURS.date, Hours=spans)).time.times, HOURS)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_bar_in_a_name_is_no_delimiter(tmp_path, quote):
    rows = [["MTU", "Area", "Price"], *([str(time), "BZN|DE-LU", f"{time.hour}.5"] for time in HOURS[:30])]
    path = written(tmp_path, "".join(",".join(quote + cell + quote for cell in row) + "\n" for row in rows))
    assert np.array_equal(read_series(path).values, HOURS[:30].hour + 0.5)


@pytest.mark.parametrize(
    "times, clock",
    [
        (HOURS, (HOURS + HOURS.freq).strftime("%H:%M")),
        (HOURS, (HOURS.hour + 6) % 24),
        (OPEN, OPEN.strftime("%I:%M")),
    ],
    ids=["midnight ends the day", "a day from 06:00", "no PM"],
)
def test_a_time_that_goes_back_every_day_is_refused(times, clock):
    frame = pd.DataFrame(plain(times.size, date=times.date, hour=clock))
    for rows in (frame, frame[::-1]):
        with pytest.raises(InputError, match="goes back to .* sort the rows by time"):
            reading.read(rows)
    for rows in (frame.sort_values(["date", "hour"]), frame.sample(frac=1, random_state=0)):
        assert reading.read(rows).reward.size == times.size


def test_times_that_were_sorted_as_text_are_put_in_order():
    frame = pd.DataFrame(plain(OPEN.size, date=OPEN.date, hour=[f"{hour}:00" for hour in OPEN.hour]))
    assert np.array_equal(reading.read(frame.sort_values(["date", "hour"])).time.times, OPEN)


def test_an_amount_is_no_place_within_the_day():
    sales = {"Half hour sales": np.arange(96) % 7, "Calls per hour": np.arange(96) % 5}
    read = read_series({"date": HOURS[:48].repeat(2).date, **sales, "Period no": np.arange(96) % 48 + 1}, "calls")
    assert np.array_equal(read.time.times, pd.date_range(HOURS[0], periods=96, freq="30min"))


def test_excels_numbers_for_dates_are_not_ignored_if_they_skip():
    serials = (OPEN[:99] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    with pytest.raises(InputError, match="'ts' may be a clock"):
        read_series({"ts": serials, "price": np.arange(99) % 3}, wanted="price")
    hours = (HOURS[:99] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert np.array_equal(read_series({"Valid from": hours, "price": np.arange(99) % 3}).time.times, HOURS[:99])


def test_a_line_of_units_under_the_names(tmp_path):
    path = written(tmp_path, "time,north,south\n,EUR,EUR\n2025-01-06,1,2\n2025-01-07,3,4\n")
    assert read_series(path, "south").values.tolist() == [2, 4]


def test_intervals_whose_count_does_not_show_their_length_are_refused():
    log = plain(12, date=np.repeat(HOURS[:96:24], 3), period=[1, 2, 3] * 4)
    with pytest.raises(InputError, match="numbers intervals up to 3,"):
        reading.read(log)
    assert np.array_equal(reading.read(log, every="8h").time.times, HOURS[:96:8])


def test_closed_hours_are_skipped_as_weekends_are():
    path = CASES / "opening_hours.csv"
    test = fp.backtest(path, "inventory")
    counted = fp.backtest(path, "inventory", period=40, columns={"time": None})
    assert (test.period, test.every) == (40, "1h on Mon-Fri 09:00-17:00")
    assert str(test) == str(counted) and test.trials.equals(counted.trials)
    assert np.array_equal(read_series(path).time.clock % 40, read_series(path, columns={"time": None}).time.clock % 40)
    assert any("a week is 40 steps" in note for note in test.notes())
    with pytest.raises(InputError, match="does not fit period 24"):
        fp.backtest(path, "inventory", period=24)


def test_a_step_counts_by_the_start_of_its_span_and_a_column_by_any_part_of_its_name():
    path = CASES / "from_to_long_names.csv"
    frame = pd.read_csv(path, index_col=0, parse_dates=True)
    with pytest.raises(InputError, match=r"price north \(EUR/MWh\)', 'Wholesale market price south \(EUR/MWh\)'"):
        read_series(path)
    for part in ("south", "Wholesale market price south", "PRICE SOUTH (eur"):
        assert same_series(read_series(path, part), read_series(frame.iloc[:, 2]))
    with pytest.raises(InputError, match="may be in any of"):
        read_series(path, "market")
    with pytest.raises(InputError, match="may be in any of 'UTC', 'local'"):
        read_series({"UTC": HOURS[:-1], "local": HOURS[1:], "price": np.ones(HOURS.size - 1)})


@pytest.mark.parametrize("period", [8, 40])
@pytest.mark.parametrize("opens", [OPEN, OPEN[OPEN.hour != 12].union(OPEN[OPEN.hour == 16] + pd.Timedelta("1h"))])
def test_a_model_of_opening_hours_is_saved_and_meets_its_log_again(tmp_path, period, opens):
    log = clocked(opens, reward=opens.hour)
    fp.estimate_model(log, period).model.save(tmp_path / "model.csv")
    model = fp.load_model(tmp_path / "model.csv")
    assert [name[-5:] for name in model.names("phase")] == opens[:period].strftime("%H:%M").tolist()
    for rows in (slice(None), slice(3, 12)):  # the second is too short to show a habit
        steps = reading.read_history(pd.DataFrame(log)[rows], model)
        assert np.array_equal(model.rewards.ravel()[steps.clock % period], steps.reward)
        assert (steps.next_state[:-1] == 0).all()
    assert fp.judge(log, fp.solve(model).policy).gain == pytest.approx(np.mean(opens.hour), rel=1e-3)


def test_a_model_of_24_numbered_hours_counts_the_nights():
    model = fp.PeriodicMDP(
        np.ones((24, 1, 1, 1)), np.zeros((24, 1, 1)), (0, 1000), labels={"state": ["s"], "action": ["a"]}
    )
    assert np.array_equal(reading.read_history(clocked(OPEN), model).clock % 24, OPEN.hour)


def test_one_late_evening_is_left_out_and_a_weekly_one_counts():
    once = reading.read(clocked(OPEN.union(pd.DatetimeIndex(["2025-01-16 17:00"])))).time
    assert np.array_equal(once.times, OPEN) and any("left out: 1," in note for note in once.notes)
    weekly = reading.read(clocked(OPEN.union(HOURS[(HOURS.day_of_week == 3) & (HOURS.hour == 17)]))).time
    assert str(weekly.every) == "1h on Mon-Wed Fri 09:00-17:00, Thu 09:00-18:00" and weekly.follows.all()
    with pytest.raises(InputError, match="a week is 41 steps, which does not fit period 8"):
        weekly.require_fit(8)


def test_opening_hours_under_jitter():
    late = pd.to_timedelta(np.random.default_rng(0).uniform(-30, 30, OPEN.size), "s")
    time = reading.read(clocked(OPEN + late)).time
    assert str(time.every) == "1h on Mon-Fri 09:00-17:00" and time.follows.all()


@pytest.mark.parametrize("minutes", [25, 35, 50])
def test_steps_that_do_not_divide_a_day(minutes):
    lessons = OPEN[::8].repeat(6) + pd.to_timedelta(minutes * (np.arange(240) % 6), "min")
    time = reading.read(clocked(lessons)).time
    assert time.follows.all() and time.phase_names(6) == lessons[:6].strftime("%H:%M").tolist()
    assert (
        str(reading.read(clocked(pd.date_range(HOURS[0], HOURS[-1], freq=f"{minutes}min"))).time.every)
        == f"{minutes}min"
    )


def test_hours_may_run_past_midnight():
    step = calendar.parse_step("30min on Sat-Sun 23:00-01:00")
    assert step.phase_names(8)[:4] == ["Mon 00:00", "Mon 00:30", "Sat 23:00", "Sat 23:30"] and step.per_day == 4


# Calendars drawn at random


def drawn(rng):
    """All the times at which a business is open, those that have a row, the minutes of a step, and a week's steps."""
    minutes = int(rng.choice([5, 10, 15, 20, 30, 60]))
    start = pd.Timestamp(rng.choice(["2025-01-06", "2025-03-10", "2025-10-06"])) + pd.Timedelta(days=rng.integers(7))
    days = pd.date_range(start, periods=int(rng.integers(36, 60)))
    times = pd.date_range(days[0], days[-1], freq=f"{minutes}min", tz="Europe/London", inclusive="left")

    hours = np.ones((7, 24), bool)
    if rng.random() < 0.6:
        hours[:, : rng.integers(6, 11)] = hours[:, rng.integers(16, 23) :] = False
        hours[:, 12] = rng.random() < 0.7
        hours[5, 14:] &= rng.random() < 0.7
    hours[[[], [6], [5, 6], [0], [2, 6]][rng.integers(5)]] = False
    times = times[hours[times.day_of_week, times.hour]]

    holidays = rng.choice(days.date, rng.integers(3))
    kept = ~np.isin(times.date, holidays) & (rng.random(times.size) >= rng.choice([0, 0.01, 0.05]))
    kept |= np.isin(times.day_of_year, [89, 299])  # only a whole day shows how the clocks changed
    return times, kept, minutes, hours.sum() * 60 // minutes


def named(times):
    """As "Mon 09:30", which `strftime` is slow to write."""
    in_week = (times - pd.Timestamp("2024-01-01")) % pd.Timedelta(weeks=1) + pd.Timestamp("2024-01-01")
    codes, distinct = pd.factorize(in_week)
    return distinct.strftime("%a %H:%M")[codes]


def interval(times, minutes):
    """Markets count the intervals since midnight, and shops go by the wall clock."""
    times = times if times.hour.min() == 0 else times.tz_localize(None)
    return (times - times.normalize()) // pd.Timedelta(minutes=minutes) + 1


WRITINGS = {
    "offsets": lambda t, m: {"time": t.astype(str)},
    "wall clock": lambda t, m: {"timestamp": t.strftime("%d.%m.%Y %H:%M")},
    "from and to": lambda t, m: {"from": t.tz_localize(None), "to": t.tz_localize(None) + pd.Timedelta(minutes=m)},
    "date and clock": lambda t, m: {"day": t.date, "start": t.strftime("%H:%M"), "end": "00:00"},
    "hour and minute": lambda t, m: {"date": t.date, "hour": t.hour, "minute": t.minute},
    "hour and part": lambda t, m: {"date": t.date, "Delivery Hour": t.hour, "Delivery Interval": t.minute // m + 1},
    "interval": lambda t, m: {"date": t.date, "period": interval(t, m)},
}


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("seed", range(6))
def test_a_random_calendar_is_found(writing, seed):
    rng = np.random.default_rng([seed, list(WRITINGS).index(writing)])
    times, kept, minutes, per_week = drawn(rng)
    local = times[kept].tz_localize(None)
    frame = pd.DataFrame(plain(kept.sum(), **WRITINGS[writing](times[kept], minutes)))[:: rng.choice([1, -1])]
    timezone = rng.choice([None, "Europe/London"])

    if writing == "interval" and (minutes == 20 or local.hour.min() > 0):
        with pytest.raises(InputError, match="does not show how long"):
            reading.read(frame)
        assert np.array_equal(reading.read(frame, every=f"{minutes}min", timezone=timezone).time.times, local)
        return

    log = reading.read(frame, timezone=timezone)
    step = log.time.every
    assert np.array_equal(log.reward, np.arange(local.size)) and np.array_equal(log.time.times, local)
    assert step.per_week == per_week and calendar.parse_step(str(step)) == step
    assert np.array_equal(np.take(step.phase_names(per_week), log.time.clock % per_week), named(local))

    follows = np.diff(np.flatnonzero(kept)) == 1
    if timezone is None and writing not in ("offsets", "interval"):  # nothing shows that the missing hour was skipped
        follows &= ~((local[1:] == "2025-03-30 02:00") & (local[:-1].hour == 0))
    assert np.array_equal(log.time.follows, follows)
