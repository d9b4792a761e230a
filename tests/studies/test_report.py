import csv

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from fastpmdp.studies import scheduler

X = np.array([2.0, 4, 8, 16, 32])


@pytest.mark.parametrize("exponent", [-0.5, 0.5, 1, 2])
def test_the_fit_recovers_an_exact_law(exponent):
    fit = fp.fit_exponent(X, np.array([[1], [2], [6]]) * X**exponent)
    assert (fit.exponent, fit.factor, fit.start, fit.stop) == pytest.approx((exponent, 3, 2, 32))
    assert fit.high - fit.low < 1e-12  # runs are resampled jointly, so a factor that they share cancels


@pytest.mark.parametrize("instances, runs", [(1, 8), (1, 450), (10, 4)])
def test_intervals_cover_the_true_exponent_and_not_a_wrong_one(instances, runs):
    rng, fits = np.random.default_rng(0), []
    for _ in range(150):
        models = rng.gamma(25, 1, (instances, 1, 5)) if instances > 1 else 1
        fits.append(fp.fit_exponent(X, X**1.5 * models * rng.gamma(25, 1, (instances, runs, 5))))
    assert np.mean([fit.low <= 1.5 <= fit.high for fit in fits]) >= 0.9
    assert np.mean([fit.low <= 1.65 <= fit.high for fit in fits]) <= 0.1


@pytest.mark.parametrize("instances, runs", [(1, 2), (1, 3), (2, 4)])
def test_intervals_cover_with_very_few_samples(instances, runs):
    rng = np.random.default_rng(0)
    samples = X * rng.gamma(25, 1, (200, instances, 1 if instances > 1 else runs, 5)) * np.ones((runs, 1))
    assert np.mean([(fit := fp.fit_exponent(X, sample)).low <= 1 <= fit.high for sample in samples]) >= 0.9


def test_regret_that_is_not_positive_is_handled_openly():
    fit = fp.fit_exponent(X, [[-1, 0, 8, 16, 32]] * 2)
    assert (fit.exponent, fit.start, fit.points) == pytest.approx((1, 8, 3)) and "mean regret <= 0: 2, 4" in fit.note
    assert np.isnan(fp.fit_exponent(X, np.zeros((3, 5))).exponent)
    shaky = fp.fit_exponent(X[:2], [[-5, 4], [6, 4], [1, 4]])
    assert np.isnan([shaky.low, shaky.high]).all() and "no interval" in shaky.note and "[" not in str(shaky)
    assert np.isnan(fp.fit_exponent(X, [X]).low)


def tables(folder):
    for name in ("runs", "summary", "scaling"):
        with open(folder / f"{name}.csv", encoding="utf-8") as file:
            yield list(csv.DictReader(file))


def one(rows, **wanted):
    (row,) = (row for row in rows if wanted.items() <= row.items())
    return row


def test_the_report_agrees_with_the_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "BLOCK_BYTES", 20_000)
    study = {"learners": ["pucrl2", "uniform", "optimal"], "horizon": 1e4, "runs": 9, "model": {"name": "cosine"}}
    study = fp.sweep(study | {"grid": {"period": [3, 6, 40]}}, tmp_path, n_jobs=1)
    text = fp.report(tmp_path)
    runs, summary, scaling = tables(tmp_path)
    assert len(runs) == 81 and "unfinished" not in text
    assert all(
        (tmp_path / f"{name}.{kind}").exists() for name in ("curves", "scaling-period") for kind in ("png", "pdf")
    )

    finals = np.array([study.result("pucrl2", period=period).regret[:, -1] for period in (3, 6, 40)])
    assert float(one(runs, learner="pucrl2", period="6", run="8")["regret"]) == finals[1, 8]
    row, mdp = one(summary, learner="pucrl2", period="6"), fp.models.cosine(6)
    low, high = stats.ttest_1samp(finals[1], 0).confidence_interval()
    expected = {"regret_mean": finals[1].mean(), "regret_low": low, "regret_high": high, "gain": fp.solve(mdp).gain}
    expected |= {"regret_q1": np.quantile(finals[1], 0.25), "bias_span": fp.solve(mdp).span}
    expected |= {"diameter": fp.diameter(mdp), "bound": fp.regret_bound(mdp, 1e4)}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)

    law = one(scaling, learner="pucrl2", key="period", measure="regret")
    assert float(law["exponent"]) == pytest.approx(np.polyfit(np.log([3, 6, 40]), np.log(finals.mean(1)), 1)[0])
    assert float(law["low"]) < float(law["exponent"]) < float(law["high"]) and "vacuous" in law["flags"]
    law = one(scaling, learner="uniform", period="6", key="T", measure="gap_regret")
    assert float(law["exponent"]) == pytest.approx(1, abs=0.03) and law["flags"] == "linear"
    law = one(scaling, learner="optimal", key="period", measure="gap_regret")
    assert law["exponent"] == "" and "<= 0" in law["note"]


def test_an_unfinished_study_with_instances(tmp_path):
    model = {"name": "garnet", "actions": 2, "period": 2}
    study = {
        "learners": ["pucrl2"],
        "horizon": 999,
        "runs": 4,
        "instances": 3,
        "model": model,
        "grid": {"states": [3, 5]},
    }
    fp.sweep(study, tmp_path, n_jobs=1, shard="1/7")
    assert "runs are missing" in fp.report(tmp_path)
    found = fp.sweep(study, tmp_path, n_jobs=1)
    fp.report(tmp_path)
    means = [found.result(instance=i, states=5).regret[:, -1].mean() for i in range(3)]
    row = one(list(tables(tmp_path))[1], states="5")
    assert float(row["regret_high"]) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval().high)

    for path in tmp_path.glob("cells/*/*"):
        path.write_bytes(b"junk")
    assert "24 runs are missing" in (text := fp.report(tmp_path)) and "is damaged" in text
    assert [row["flags"] for row in list(tables(tmp_path))[1]] == ["incomplete"] * 2


def test_a_report_drops_its_stale_figures_and_flags_sparse_checkpoints(tmp_path):
    study = {"learners": ["uniform"], "horizon": 999, "runs": 2, "checkpoints": [9], "model": {"name": "cosine"}}
    for name in ("scaling-period.png", "scaling-mine.png"):
        (tmp_path / name).touch()
    assert "coarse" in fp.report(fp.sweep(study, tmp_path, n_jobs=1))
    assert [path.name for path in tmp_path.glob("scaling-*")] == ["scaling-mine.png"]


def test_unreachable_states_are_flagged(tmp_path):
    fp.sweep({"learners": ["uniform"], "horizon": 9, "model": {"name": "chains:lost_start"}}, tmp_path, n_jobs=1)
    assert "unreachable" in fp.report(tmp_path)
    assert list(tables(tmp_path))[1][0]["diameter"] == "inf"


def test_labels_are_never_formulas_markup_or_paths(tmp_path):
    tags = ["=HYPERLINK(1)", r"$\nosuchcommand$", "../../escaped"]
    study = {"learners": ["uniform"], "horizon": 99, "runs": 2, "model": {"name": "support:labelled"}}
    fp.sweep(study | {"grid": {"tag": tags, "power": [1, 2]}}, out := tmp_path / "a" / "b", n_jobs=1)
    fp.report(out)
    for rows in tables(out):
        assert {row["tag"] for row in rows} == {"'=HYPERLINK(1)", *tags[1:]}
    assert not list(tmp_path.rglob("*escaped*")) and (out / "scaling-power.png").exists()

    fp.report(fp.sweep(study | {"grid": {"tag": tags[:1], "power": [1]}}, out, n_jobs=1))
    assert not list(out.glob("*power*"))
