"""Peaks, regimes and bends, on planted curves whose truth is known and on real ones."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.analysis import regimes
from fastpmdp.analysis.summary import Summary, Theory, all_laws, relate
from fastpmdp.cli import main
from fastpmdp.plot import canvas

X = np.array([2.0, 4, 8, 16, 32])
TIMES = np.unique(np.geomspace(1, 1e12, 49).round().astype(np.int64))


def life(times, size):
    """Regret whose peak is size^0.8, at step 1e4·size, and which is all but flat by 1e12."""
    turn = np.asarray(times) / (1e4 * size)
    return size**0.8 * np.sqrt(times * np.log(times)) * 2 / (turn**0.5 + turn**-0.5)


def planted(curves, times=TIMES):
    """The summaries and laws of a study with the curves [size, instance, run, checkpoint]."""
    facts = {"horizon": int(times[-1]), "unreachable": 0, "transient": 0, "learner": "a", "options": {}}
    facts["bias_span"] = 0
    cells = [
        SimpleNamespace(learner="a", point={"n": n}, settings=[facts] * len(own), curves=own)
        for n, own in zip(X.tolist(), curves, strict=False)
    ]

    def blocks(cell, instance):
        runs = cell.curves[instance]
        counts = dict.fromkeys(("episodes", "informed"), np.ones(len(runs)))
        counts |= dict.fromkeys(("capped", "restarts", "seconds"), np.zeros(len(runs)))
        yield times, range(len(runs)), dict.fromkeys(("reward", "regret", "gap_regret"), runs) | counts

    study = SimpleNamespace(keys=["n"], runs=curves.shape[2], cells=cells, blocks=blocks, cell_values=lambda cell: [])
    summaries = [Summary(study, cell, Theory(study)) for cell in cells]
    return summaries, all_laws(study, summaries)


def exact(times):
    return np.array([[[life(times, n)] * 2] for n in X])


def test_the_peak_has_the_planted_exponent_and_regret_another():
    summaries, (law, *_) = planted(exact(TIMES))
    assert [each.final["peak"][0] for each in summaries] == pytest.approx(X**0.8, rel=0.01)
    assert [each.peak_time for each in summaries] == pytest.approx(1e4 * X, rel=0.35)
    assert (law.fits["peak"].exponent, law.fits["gap_regret"].exponent) == pytest.approx((0.8, 1.3), abs=0.01)
    assert "logarithmic" in law.flags("gap_regret") and not {"logarithmic", "rising"} & {*law.flags("peak")}


@pytest.mark.parametrize(
    "times, regret, peak",
    [
        (TIMES[TIMES < 500], ["linear"], ["linear", "rising"]),
        (TIMES[TIMES < 2e4], [], ["rising"]),
        (TIMES[TIMES < 1e5], [], []),
        (TIMES[TIMES > 1e9], ["logarithmic"], ["early", "coarse"]),
        (np.array([10, 10**4, 10**8]), ["logarithmic", "coarse"], ["coarse"]),
    ],
)
def test_each_regime_raises_its_flag(times, regret, peak):
    summary = planted(exact(times), times)[0][0]
    assert (summary.flags("gap_regret"), summary.flags("peak")) == (regret, peak)


def test_no_regret_has_no_peak_time():
    for times, curves in ((TIMES, 0 * exact(TIMES)), (TIMES[:2], exact(TIMES[:2]))):
        summary = planted(curves, times)[0][0]
        assert summary.peak_time is None and "rising" not in summary.flags()


@pytest.mark.parametrize("instances, runs", [(1, 8), (6, 2)])
def test_the_interval_of_the_peaks_exponent_covers_it(instances, runs):
    """Each run has its own height and its own time scale, so the time of the peak is uncertain too."""
    rng, fits, times = np.random.default_rng(0), [], TIMES[(TIMES > 100) & (TIMES < 1e8)]
    for _ in range(60):
        height, pace = rng.gamma(40, 1 / 40, (2, 3, instances, runs, 1))
        sizes = X[:3, None, None, None]
        fits.append(planted(height * life(times, sizes * pace**2), times)[1][0].fits["peak"])
    assert np.mean([fit.low <= 0.8 <= fit.high for fit in fits]) >= 0.88
    assert np.mean([fit.low <= 1.4 <= fit.high for fit in fits]) <= 0.15


@pytest.mark.parametrize("instances, runs", [(1, 3), (1, 20), (8, 3)])
def test_bends_are_found_and_power_laws_are_left_alone(instances, runs):
    rng = np.random.default_rng(1)

    def share(means):
        noise = rng.gamma(400, 1, (100, instances, runs, 5)) * rng.gamma(4, 1, (100, instances, runs, 1))
        return np.mean([fp.fit_exponent(X, means * each).curved for each in noise])

    assert share(X**1.5) <= 0.04
    if runs * instances > 3:
        assert share(X ** (1 + 0.08 * np.log(X))) >= 0.9 and share(np.maximum(X, X**1.3 / 8**0.3)) >= 0.9


def test_a_wide_bend_is_found_with_four_runs():
    """Three local slopes are drawn at random, of which two differ by at least 0.6. Each run is 5% off."""
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        slopes = rng.permutation([0, rng.uniform(0.6, 1), rng.uniform(0, 1)]) + rng.uniform(0, 1)
        found.append(fp.fit_exponent(X[:4], 2 ** np.cumsum([0, *slopes]) * rng.gamma(400, 1, (4, 4))).curved)
    assert np.mean(found) >= 0.97


def test_a_peak_at_the_first_checkpoint_is_flagged():
    curves = np.minimum(TIMES, 3.0) * np.ones((5, 1, 2, 1))
    assert "early" in planted(curves)[1][0].flags("peak")
    assert "early" not in planted(curves)[1][0].flags("regret") + planted(exact(TIMES))[1][0].flags("peak")


def horizons_of(curve, rng, learner="mine"):
    """The related summaries of four runs at each of three horizons, whose mean is curve(t, horizon)."""
    found = []
    for horizon in 10 ** np.cumsum(rng.integers(1, 3, 3)) * 1000:
        times = TIMES[horizon >= TIMES]
        (summary,), _ = planted(curve(times, horizon) * rng.gamma(400, 1 / 400, (1, 1, 4, 1)), times)
        summary.cell.point = {"horizon": int(horizon)}
        summary.cell.settings[0]["learner"] = learner
        found.append(summary)
    relate(found)
    return found


def test_a_learner_that_is_tuned_to_its_horizon_is_judged_across_horizons():
    rng = np.random.default_rng(0)
    for power in rng.uniform(0.45, 0.8, 10):
        for each in horizons_of(lambda t, horizon, power=power: t * horizon ** (power - 1), rng):
            assert each.in_time["gap_regret"].exponent == pytest.approx(power, abs=0.05)
            assert each.flags("gap_regret") == []
    for size in rng.uniform(1, 100, 10):
        assert not any(each.tuned for each in horizons_of(lambda t, horizon, size=size: life(t, size), rng))
    assert all(each.flags("regret") == ["linear"] for each in horizons_of(lambda t, horizon: 1.0 * t, rng, "borl"))


def test_the_sliding_window_is_not_called_linear(tmp_path, undrawn):
    plan = {"learners": ["swucrl2:scale=0.1,widening=0"], "runs": 3, "model": {"name": "forest"}}
    text = fp.report(fp.sweep(plan | {"grid": {"horizon": [1e4, 1e5]}}, tmp_path, n_jobs=1))
    assert "linear" not in text and "one_horizon" not in text
    text = fp.report(fp.sweep(plan | {"horizon": 1e4}, tmp_path, n_jobs=1))
    assert "linear" not in text and "one_horizon" in text


def test_exact_points_are_curved_only_if_they_bend():
    assert not fp.fit_exponent(X, [X**0.7] * 2).curved and fp.fit_exponent(X, [X + 0.01] * 2).curved
    assert not fp.fit_exponent(X[:2], [[1, 5]] * 2).curved


def test_the_local_exponent():
    mean = np.minimum(TIMES, 1e3 * np.sqrt(TIMES)) * (TIMES > 3)
    slopes = regimes.local_exponent(TIMES, mean)
    assert np.isnan(slopes[TIMES <= 3]).all() and slopes[TIMES == 10**6] == pytest.approx(0.75)
    assert slopes[(TIMES > 3) & (TIMES < 3e5)] == pytest.approx(1) and slopes[TIMES > 4e6] == pytest.approx(0.5)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built, but their files are left empty: rendering is most of a report's time."""
    monkeypatch.setattr(canvas, "save", lambda figure, path, dpi: path.touch())


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_cosine_reports_both_exponents_and_flags_the_misleading_one(tmp_path, undrawn):
    plan = {"learners": ["pucrl2"], "horizon": 1e12, "runs": 4, "model": {"name": "cosine"}}
    study = fp.sweep(plan | {"grid": {"period": [4, 8, 16, 32]}}, tmp_path, n_jobs=1)
    assert "logarithmic" in fp.report(study) and (tmp_path / "regimes.pdf").exists()
    laws = {row["measure"]: row for row in rows(tmp_path / "scaling.csv") if row["key"] == "period"}
    assert 0.8 < float(laws["peak"]["exponent"]) < 1.05 and "logarithmic" not in laws["peak"]["flags"]
    assert float(laws["gap_regret"]["exponent"]) > 1.8 and "logarithmic" in laws["gap_regret"]["flags"]
    result, row = study.result(period=8), rows(tmp_path / "summary.csv")[1]
    pairs = zip(result.times.tolist(), result.gap_regret.mean(axis=0), strict=True)
    peak, time = max((mean / np.sqrt(t * np.log(t)), t) for t, mean in pairs if t >= 3)
    assert (float(row["peak"]), int(row["peak_time"])) == pytest.approx((peak, time))


def test_a_learners_option_is_fitted_only_on_request(tmp_path, undrawn, capsys):
    plan = {"learners": ["pucrl2"], "horizon": 300, "runs": 2, "model": {"name": "cosine"}}
    fp.report(fp.sweep(plan | {"grid": {"learner.delta": [0.01, 0.1]}}, tmp_path, n_jobs=1))
    assert {row["key"] for row in rows(tmp_path / "scaling.csv")} == {"T"}
    assert (tmp_path / "scaling-learner.delta.png").exists()
    assert main(["report", str(tmp_path), "--fit", "learner.delta", "--bound"]) == 0
    assert {row["key"] for row in rows(tmp_path / "scaling.csv")} == {"T", "learner.delta"}
    assert main(["report", str(tmp_path), "--fit", "delta"]) == 2 and "'learner.delta'" in capsys.readouterr().err
