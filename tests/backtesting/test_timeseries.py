"""A series over time, as a backtest reads it."""

import numpy as np
import pandas as pd
import pytest

from fastpmdp.backtesting import run
from fastpmdp.inputs.checks import InputError
from tabled import CASES, written

HOURS = pd.date_range("1970-01-05 02:00", periods=4, freq="h")
PRICES = pd.Series([20.5, -3, np.nan, 40], HOURS, name="day_ahead")


def test_every_form_gives_the_same_series(tmp_path):
    PRICES.to_csv(tmp_path / "a.csv")
    PRICES[::-1].to_frame().to_excel(tmp_path / "a.xlsx")
    PRICES.to_frame().to_parquet(tmp_path / "a.parquet")
    parts = {"date": HOURS.date, "hour": HOURS.hour, "price": PRICES.tolist(), "currency": ["EUR"] * 4}
    for form in (*tmp_path.iterdir(), PRICES, PRICES.rename(None).to_period(), PRICES.tz_localize("Asia/Tokyo"), parts):
        read = run.read_series(form)
        assert read.values.tolist() == [20.5, -3, 40] and read.time.clock.tolist() == [2, 3, 5]
        assert "without a value were left out: 1" in read.time.notes[-1]


def test_without_times_the_rows_are_the_steps(tmp_path):
    hours = written(tmp_path, "hour,price\n0,20.5\n12,-3\n0,\n12,40\n")
    for form in (PRICES.tolist(), PRICES.to_numpy(), PRICES.reset_index(drop=True), hours):
        assert run.read_series(form).time.clock.tolist() == [0, 1, 3]
    with pytest.raises(InputError, match="'hour' may be a clock"):
        run.read_series({"hour": [0, 8, 16, 0, 16, 0, 8], "price": np.ones(7)})


def test_the_column_is_never_guessed():
    path = CASES / "demand_taken_as_price.csv"
    for wanted in (None, "price"):
        with pytest.raises(InputError, match="any of 'demand', 'spot'; give column="):
            run.read_series(path, wanted=wanted)
    assert run.read_series(path, wanted="demand").values.tolist() == pd.read_csv(path)["demand"].tolist()
    assert run.read_series(path, "spot").values.tolist() == [10, 30, 20, 60]
    with pytest.raises(InputError, match="no column 'price', only 'zone'"):
        run.read_series(path, "price")
    with pytest.raises(InputError, match="any of 'day_ahead', 'volume'"):
        run.read_series(PRICES.to_frame().assign(volume=[5, 1, 7, 3]))


def test_an_empty_row_for_the_hour_that_the_clocks_skip():
    read = run.read_series(CASES / "blank_spring_hour.csv", timezone="Europe/Berlin")
    assert read.values.tolist() == [10, 20, 50, 30] and read.time.follows.all()


def test_two_series_in_one_file_are_refused():
    with pytest.raises(InputError, match="a series for each 'hub'"):
        run.read_series(CASES / "two_series_stacked.csv")
