"""Tables and figures of models that change."""

import csv

import numpy as np
import pytest
from matplotlib import pyplot

import fastpmdp as fp
from fastpmdp.cli import main

RESTARTING = "pucrl2:restart=300"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def marks(ax):
    return [line.get_xdata()[0] for line in ax.lines if list(line.get_ydata()) == [0, 1]]


def test_figures_mark_few_changes_and_follow_the_gains():
    pieces = [fp.models.garnet(4, 2, 3, seed=seed) for seed in range(3)]
    model = fp.Changing(pieces, at=[100, 650])
    result = fp.simulate(model, "uniform", 1000, runs=2)
    gains = np.repeat([fp.solve(piece).gain for piece in pieces], [100, 550, 350])
    ax = fp.plot.reward(result)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), gains.cumsum()[result.times - 1])
    assert marks(ax) == marks(fp.plot.regret(result)) == [100, 650]
    assert marks(fp.plot.trace(fp.trace(model, RESTARTING, 1000))) == [100, 650, 300, 600, 900]
    assert not marks(fp.plot.regret(fp.simulate("shifting_cosine:changes=11", "uniform", 1000, runs=2)))


def test_a_report_leaves_out_what_has_no_meaning(tmp_path, monkeypatch):
    monkeypatch.setattr("fastpmdp.plot.canvas.save", lambda figure, path, dpi: path.touch())
    plan = {"learners": [RESTARTING, "pucrl2"], "runs": 3, "model": {"name": "shifting_cosine"}, "horizon": 1000}
    study = fp.sweep(plan | {"grid": {"period": [4, 8]}}, tmp_path, n_jobs=1)
    text = fp.report(study, bound=True)
    assert f"restarts of a run:\n  {RESTARTING}: 3\n\n" in text and "Exponent of gap regret in period" in text
    assert not any(word in text.replace(str(tmp_path), "") for word in ("peak", "linear", "regimes", "diameter"))
    with open(tmp_path / "summary.csv", encoding="utf-8") as file:
        row = next(csv.DictReader(file))
    assert (row["peak"], row["bound"], row["restarts_mean"]) == ("", "", "3.0")
    assert marks(fp.plot.curves(study, period=4)) == [250, 500, 750]
    for refused in (
        lambda: fp.compare(study, "peak"),
        lambda: fp.exponents(study, "period"),
        lambda: fp.exponents(study, "T", "gap_regret"),
        lambda: fp.plot.scaling(study, "period"),
        lambda: fp.plot.regimes(study),
        lambda: fp.plot.curves(study, bound=True),
        lambda: fp.plot.policy("shifting_cosine"),
    ):
        with pytest.raises(fp.InputError, match=r"pieces\[k\]"):
            refused()


def test_the_exponent_in_time_is_taken_across_horizons(tmp_path):
    plan = {"learners": ["pucrl2"], "runs": 3, "model": {"name": "shifting_cosine"}, "grid": {"horizon": [1e3, 1e5]}}
    study = fp.sweep(plan, tmp_path, n_jobs=1)
    short, long = (study.result(cell).gap_regret[:, -1].mean() for cell in study.cells)
    exponents = [row["exponent"] for row in fp.exponents(study, "T", "gap_regret").rows]
    assert exponents == pytest.approx(2 * [np.log(long / short) / np.log(100)])


def test_a_run_shows_the_restarts_only_if_there_are_some(tmp_path, capsys):
    for learner in ("pucrl2", RESTARTING):
        assert main(["run", "shifting_cosine", learner, "--horizon", "1000", "--out", str(tmp_path)]) == 0
        header, row = capsys.readouterr().out.splitlines()[1:3]
        assert (header.endswith("restarts") and row.endswith(" 3")) == (learner == RESTARTING)
