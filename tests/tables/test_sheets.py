"""Excel and Parquet, and numbers as people type them."""

import datetime as dt
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import reading
from fastpmdp.mdp.model import names_of
from fastpmdp.tables import policy_csv, series
from fastpmdp.tables.table import parse_numbers
from tabled import CASES, written

LOG = [["date", "time", "state", "action", "reward"]]
LOG += [[dt.date(2025, 1, 6), dt.time(6 * k), "007", k % 2, reward] for k, reward in enumerate([1.234, None, -2, 4])]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_log_in_a_workbook_with_a_title_and_other_sheets(tmp_path):
    log = reading.read(workbook(tmp_path / "a.XLSX", about=[["by me"]], log=[["My shop"], [], *LOG]))
    assert log.reward.tolist() == [1.234, -2, 4] and (log.time.clock % 4).tolist() == [0, 2, 3]
    assert log.where(1) == "line 6"
    with pytest.raises(InputError, match="the sheets 'north', 'south' each hold"):
        reading.read(workbook(tmp_path / "b.xlsx", north=LOG, south=LOG))
    with pytest.raises(InputError, match="lacks reward"):
        reading.read(workbook(tmp_path / "c.xlsx", log=[row[:4] for row in LOG]))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_models_policies_and_series(tmp_path, suffix):
    def converted(path):
        frame, new = pd.read_csv(path), tmp_path / f"{path.stem}.{suffix}"
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(new, index=False)
        return new

    mdp = fp.load_model(converted(CASES / "from_to_header.csv"))
    assert mdp.hash == fp.load_model(CASES / "from_to_header.csv").hash
    policy_csv.write(tmp_path / "p.csv", names_of(mdp), best := fp.solve(mdp).policy)
    assert np.array_equal(policy_csv.read(converted(tmp_path / "p.csv"), names_of(mdp)), best)
    assert series.read(converted(CASES / "months_newest_first.csv")).tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize("suffix, package, extra", [("xlsx", "openpyxl", "excel"), ("parquet", "pyarrow", "parquet")])
def test_a_damaged_file_and_a_missing_reader(tmp_path, monkeypatch, suffix, package, extra):
    path = written(tmp_path, "state,action,reward\n", f"a.{suffix}")
    with pytest.raises(InputError, match=f"not a readable .{suffix} file"):
        reading.read(path)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"needs {package}.*pip install.*\[{extra}\]"):
        reading.read(path)


def test_numbers_as_people_type_them():
    typed = {"0,25": 0.25, "25 %": 0.25, "1/4": 0.25, "(3)": -3, "3-": -3, "−１２": -12, "'-1": -1, "1E3": 1000}
    typed |= {
        "$1,234.5": 1234.5,
        "-1.234,5 €": -1234.5,
        "1 234 567": 1234567,
        "0.1234567890123456789": 0.12345678901234568,
    }
    assert parse_numbers(list(typed)).tolist() == list(typed.values())
    assert np.isnan(parse_numbers(["", "1_0", "1/0", "5 kg", "1,2,3", "1 2", "1/2/3", "0x10"])).all()


@pytest.mark.parametrize(
    "cells, first",
    [
        ('"1,234"|"2,345.5"', 1234),
        ('"1,234"|"0,5"', 1.234),
        ("1.234|2", 1.234),
        ('"1,234"|2', None),
        ('1.234|"0,5"', None),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_a_mark_before_three_digits_needs_the_rest_of_the_file(tmp_path, cells, first, delimiter):
    if delimiter == ";":  # where the comma is the usual decimal mark
        cells = cells.translate(str.maketrans(",.", ".,", '"'))
    rows = ["state,action,reward".replace(",", delimiter), *(f"s{delimiter}a{delimiter}{c}" for c in cells.split("|"))]
    path = written(tmp_path, "\n".join(rows))
    if first is None:
        with pytest.raises(InputError, match="line 2: .* decimal mark or a thousands separator"):
            reading.read(path)
    else:
        assert reading.read(path).reward[0] == first
