import csv

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from fastpmdp.studies import worker


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering is most of a report's time."""
    monkeypatch.setattr("fastpmdp.plot.pages.Page.write", lambda page, folder: page.name)


def tables(folder):
    for name in ("runs", "summary", "scaling"):
        with open(folder / f"{name}.csv", encoding="utf-8") as file:
            yield list(csv.DictReader(file))


def one(rows, **wanted):
    (row,) = (row for row in rows if wanted.items() <= row.items())
    return row


def test_the_report_agrees_with_the_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "BLOCK_BYTES", 20_000)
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
    assert {row["learner"] for row in scaling} == {"pucrl2"}
    (law,) = fp.exponents(study, "T", "gap_regret", learners="uniform", period=6).rows
    assert law["exponent"] == pytest.approx(1, abs=0.03) and law["flags"] == "linear"
    (law,) = fp.exponents(study, "period", "gap_regret", learners="optimal").rows
    assert np.isnan(law["exponent"]) and "<= 0" in law["note"]
    assert float(row["seconds_mean"]) == pytest.approx(study.result("pucrl2", period=6).seconds.mean())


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


def test_sparse_checkpoints_are_flagged(tmp_path, undrawn):
    study = {"learners": ["uniform"], "horizon": 999, "runs": 2, "checkpoints": [9], "model": {"name": "cosine"}}
    assert "coarse" in fp.report(fp.sweep(study, tmp_path, n_jobs=1))


def test_a_report_leaves_the_users_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("fastpmdp.plot.canvas.save", lambda figure, path, dpi: path.write_text("drawn"))
    mine = ["scaling-period.pdf", "scaling-2.png", "curves.pdf", "runs.csv"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    plan = {"learners": ["uniform"], "horizon": 99, "runs": 2, "model": {"name": "cosine"}}
    assert "The report's is curves.new.pdf" in fp.report(fp.sweep(plan, tmp_path, n_jobs=1))
    assert {(tmp_path / name).read_text() for name in mine} == {"mine"}
    assert (tmp_path / "curves.new.pdf").read_text() == "drawn"

    (tmp_path / ".report.json").unlink()  # as in the folder of a release that kept no list
    (tmp_path / "compare.md").write_text("out of date")
    fp.report(tmp_path)
    assert (tmp_path / "earlier/1/compare.md").read_text() == "out of date" != (tmp_path / "compare.md").read_text()


def test_unreachable_states_are_flagged(tmp_path, undrawn):
    fp.sweep({"learners": ["uniform"], "horizon": 9, "model": {"name": "chains:lost_start"}}, tmp_path, n_jobs=1)
    assert "unreachable" in (text := fp.report(tmp_path)) and "ppsrl" in text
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


def test_a_period_that_was_not_found_and_a_carried_mean_are_flagged(tmp_path, undrawn):
    learners = ["pucrl2:period=unknown,max_period=4", "ppsrl:rule=doubling"]
    plan = {"learners": learners, "horizon": 2e5, "runs": 3, "model": {"name": "cosine"}, "grid": {"period": [3, 7]}}
    text = fp.report(fp.sweep(plan, tmp_path, n_jobs=1))
    assert "wrong_period, 1 of 4 cells" in text and "carried, 2 of 4 cells" in text
    _, summary, scaling = tables(tmp_path)
    assert [one(summary, learner=learners[0], period=n)["wrong_period_runs"] for n in "37"] == ["0", "3"]
    assert "wrong_period" in one(scaling, learner=learners[0], key="period", measure="peak")["flags"]
    law = one(scaling, learner=learners[1], key="period", measure="gap_regret")
    assert law["exponent"] and not law["low"] and "carried" in law["flags"]


def test_a_tuning_study_leads_with_the_wide_table(tmp_path, undrawn, capsys):
    plan = {"learners": ["pucrl2", "uniform"], "horizon": 500, "runs": 4, "models": ["cosine", "riverswim"]}
    study = fp.sweep(plan | {"grid": {"learner.scale": [0.01, 0.1, 1]}}, tmp_path, n_jobs=1, progress=False)
    with pytest.raises(fp.InputError):
        fp.report(study, tune="all")
    assert not (tmp_path / "runs.csv").exists()
    capsys.readouterr()

    text = fp.report(study, tune="leave-one-out")
    table = fp.compare(study, tune="leave-one-out")
    assert text.startswith(table.to_text("wide")) and "xponent" not in text
    assert (tmp_path / "compare-wide.tex").read_text() == table.to_latex("wide")
    assert "8 of 8 cells" in capsys.readouterr().err
    assert (
        "in learner.scale, from 0.01 to 1" in fp.report(study, fit="learner.scale", progress=False)
        and not capsys.readouterr().err
    )


def test_pooled_runs_have_their_interval_over_the_instances(tmp_path):
    model = {"name": "garnet", "states": 4, "actions": 2, "period": 3}
    study = fp.sweep({"learners": ["uniform"], "horizon": 500, "runs": 3, "instances": 5, "model": model}, tmp_path, 1)
    means = [study.result(instance=i).gap_regret[:, -1].mean() for i in range(5)]
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    for given in (study, [study.result()]):
        (row,) = fp.compare(given).rows
        assert (row["low"], row["high"]) == pytest.approx(expected)
    ax = fp.plot.regret(study.result(), fp.plot.panels(1)[1][0], gap=True)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.unique(y[x == 500]) == pytest.approx(expected)


def test_a_report_turns_to_regret_where_the_bias_span_is_huge(tmp_path, undrawn):
    transitions = np.array([[[[1, 0], [1 - 1e-6, 1e-6]], [[1e-6, 1 - 1e-6]] * 2]])
    fp.PeriodicMDP(transitions, np.array([[[0.4, 0], [1, 1]]])).save(path := tmp_path / "sticky.npz")
    plan = {"learners": ["optimal", "uniform"], "horizon": 1e4, "runs": 3, "models": [str(path)]}
    text = fp.report(fp.sweep(plan, tmp_path / "out", n_jobs=1))
    assert "1  uniform" in text and "so regret is shown" in text and "slow_mixing, 2 of 2 cells" in text
