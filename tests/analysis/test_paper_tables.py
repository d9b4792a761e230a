"""Tables for a paper: their numbers, names and choices, from Python and from the command line."""

import csv
import io
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastpmdp as fp
from fastpmdp.analysis.tables import Numeric, TextTable, with_ends, with_margin
from fastpmdp.cli import main
from planting import Planted

LEARNERS = ["pucrl2", "pucrl2:radius=phase", "uniform"]
MODELS = ["cosine", "two_state"]
PERIODS = [3, 4, 8]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    plan = {"learners": LEARNERS, "models": MODELS, "horizon": 1e7, "runs": 6, "grid": {"period": PERIODS}}
    plan["checkpoints"] = [2**power for power in range(24)] + [1e4]
    return fp.sweep(plan, tmp_path_factory.mktemp("study"), n_jobs=1, progress=False)


@pytest.mark.parametrize(
    "value, margin, text",
    [
        (4_424_541_514, 16_000, "(4.42 ± 0.01)e9"),
        (4.234e-07, 1.2e-08, "(4.23 ± 0.12)e-7"),
        (999.7, 26.1, "1,000 ± 30"),
        (-0.01234, math.nan, "-0.0123"),
        (-0.2, 5432, "0 ± 5,430"),
        (0, 0, "0 ± 0"),
    ],
)
def test_a_value_and_its_margin(value, margin, text):
    assert with_margin(value, margin, 3) == text


def test_two_marks_hang_beside_their_column():
    (tabular,) = TextTable("", [["learner", "x"], ["ours", Numeric("0.5", "a,e")]], left=[0]).tabulars()
    assert r"$0.5$\rlap{\textsuperscript{ae}}" in tabular


def test_one_problem_with_a_scale_has_no_score():
    models = ["cosine", "garnet:states=3,actions=1,period=2"]  # with one action there is no regret
    results = [fp.simulate(model, name, 999, runs=4) for model in models for name in ("pucrl2", "uniform")]
    table = fp.compare(results, "gap_regret")
    assert any("not clearly above 0" in note for note in table.notes)
    assert all(row["measure"] == "gap_regret" for row in table.rows)


@given(st.floats(-1e300, 1e300), st.integers(1, 15))
def test_a_number_has_the_digits_that_were_asked_for(value, digits):
    text = with_ends(value, math.nan, math.nan, digits)
    assert float(text.replace(",", "")) == float(f"{value:.{digits}g}") and len(text) <= digits + 12


def test_latex_sets_powers_as_mathematics():
    table = fp.compare(Planted([("a", {"horizon": 10**12}, [4.41e9, 4.43e9] * 3)]), statistic="median")
    assert r"$4.42\ [4.41,\ 4.43]\times10^{9}$" in table.to_latex() and "$T = 10^{12}$" in table.to_latex()
    assert "4.4 \\[4.4, 4.4\\]×10⁹" in table.to_markdown(digits=2)
    printed = [line for line in table.to_latex("wide", bare=True).splitlines() if not line.startswith("%")]
    assert r"\begin{tabular}" in printed[0] and printed[-1].startswith(r"\end{tabular}")


def curves(study, learner, **point):
    result = study.result(learner, **point)
    return result.times[result.times >= 3], result.gap_regret[:, result.times >= 3]


@pytest.mark.parametrize("at", [None, 1e4])
def test_each_measure_and_statistic_agrees_with_the_curves(study, at):
    point = {"model": "cosine", "period": 4}
    times, regret = curves(study, "pucrl2", **point)
    kept = times <= (at or 1e7)
    heights = (regret / np.sqrt(times * np.log(times)))[:, kept]
    expected = {
        ("gap_regret", "mean"): regret[:, kept][:, -1].mean(),
        ("gap_regret", 0.7): np.quantile(regret[:, kept][:, -1], 0.7),
        ("peak", "mean"): heights.mean(axis=0).max(),
        ("peak", "median"): np.median(heights.max(axis=1)),
    }
    if at is None:
        expected["seconds", "mean"] = study.result("pucrl2", **point).seconds.mean()
    for (measure, statistic), value in expected.items():
        for source, where in ((study, point), ([study.result(name, **point) for name in LEARNERS], {})):
            (row,) = fp.compare(source, measure, learners="pucrl2", at=at, statistic=statistic, **where).rows
            assert row["mean" if statistic == "mean" else "quantile"] == pytest.approx(value)


def test_the_peak_of_several_instances_is_that_of_their_mean_curve(tmp_path):
    model = {"name": "garnet", "states": 4, "actions": 2, "period": 3}
    study = fp.sweep({"learners": ["pucrl2"], "horizon": 1e6, "runs": 2, "instances": 3, "model": model}, tmp_path, 1)
    times, regret = curves(study, "pucrl2")
    fp.report(study, figures=False)
    (summary,) = csv.DictReader(io.StringIO((tmp_path / "summary.csv").read_text(encoding="utf-8")))
    for source in (study, study.result()):
        (row,) = fp.compare(source, "peak").rows
        assert row["mean"] == pytest.approx((regret.mean(axis=0) / np.sqrt(times * np.log(times))).max())
        assert row["high"] == pytest.approx(float(summary["peak_high"]))


def test_exponents_are_those_of_the_runs(study):
    table = fp.exponents(study, "period", "gap_regret")
    assert [(row["learner"], row["model"]) for row in table.rows] == [(a, b) for a in LEARNERS[:2] for b in MODELS]
    for row in table.to_pandas().itertuples():
        finals = [curves(study, row.learner, model=row.model, period=period)[1][:, -1] for period in PERIODS]
        fit = fp.fit_exponent(PERIODS, np.transpose(finals))
        assert (row.exponent, row.low, row.high) == pytest.approx((fit.exponent, fit.low, fit.high))
        (line,) = (line for line in str(table).splitlines() if line.startswith(f"{row.learner} "))
        assert re.findall(r"\S+ \[.*?\]", line)[MODELS.index(row.model)] == str(fit)
    peaks = [fp.compare(study, "peak", learners="pucrl2", model="cosine", period=n).rows[0]["mean"] for n in PERIODS]
    assert fp.exponents(study, "period").rows[0]["exponent"] == pytest.approx(
        np.polyfit(*np.log([PERIODS, peaks]), 1)[0]
    )


def test_labels_and_order_hold_in_every_form(study):
    labels = {"uniform": "=R&D_1 50%", "pucrl2": r"$\bad$ | *x*", "two_state": "#2 {b}"}
    options = {"labels": labels, "learners": ["uniform", "pucrl2"]}
    regrets, exponents = fp.compare(study, period=4, **options), fp.exponents(study, "period", **options)
    for table, part in ((regrets, ["wide"]), (regrets, ["ranks"]), (exponents, [])):
        forms = {
            table.to_text(*part): list(labels.values()),
            table.to_markdown(*part): [r"=R\&D_1 50%", r"\$\\bad\$ \| \*x\*", r"\#2 {b}"],
            table.to_latex(*part): [r"=R\&D\_1 50\%", r"\$\textbackslash{}bad\$", r"\#2 \{b\}"],
            table.to_csv(): ["'=R&D_1 50%", labels["pucrl2"], "#2 {b}"],
        }
        for text, (first, second, model) in forms.items():
            assert text.index(first) < text.index(second) and model in text and "pucrl2" not in text


def test_a_label_keeps_the_options_of_a_grid_apart():
    study = Planted(("pucrlb", {"learner.scale": scale}, [scale] * 4) for scale in (1, 2))
    for tune, names in ((True, ["B"]), (False, ["B (scale=1)", "B (scale=2)"])):
        assert [row["learner"] for row in fp.compare(study, labels={"pucrlb": "B"}, tune=tune).rows] == names


def test_a_score_is_left_out_where_it_says_nothing():
    for regret, shown in ((2, True), (2e-7, False)):
        finals = {"a": [regret] * 2, "optimal": [0, 0], "uniform": [10, 10]}
        table = fp.compare(Planted((name, {"model": model}, own) for model in "mn" for name, own in finals.items()))
        assert ("score" in table.to_text("wide")) == ("of uniform's" in str(table)) == shown
        assert "Score" in table.to_text("scores")


def test_a_learner_that_was_told_about_the_model_is_marked(tmp_path):
    @fp.tailored
    def told(model, horizon):
        return fp.learners.PUCRL2(delta=1 / model.period)

    plan = {"learners": [told, "pucrl2"], "horizon": 999, "runs": 2, "model": {"name": "cosine"}}
    study = fp.sweep(plan | {"grid": {"period": [3, 6]}}, tmp_path, n_jobs=1)
    for text in (
        fp.compare(study).to_text("wide"),
        str(fp.exponents(study, "period")),
        fp.report(study, figures=False),
    ):
        assert "told ‡" in text and "pucrl2 ‡" not in text and "was told about the model" in text


@pytest.mark.parametrize(
    "options, words",
    [
        ({"at": 5000}, "4096 and 8192"),
        ({"at": 1e8}, "beyond the horizon"),
        ({"at": 2, "measure": "peak"}, "from step 3"),
        ({"at": 1e4, "measure": "seconds"}, "whole runs"),
        ({"labels": {"pucrl": "A"}}, "did you mean 'pucrl2'"),
        ({"labels": {"pucrl2": "uniform"}}, "both be called"),
        ({"labels": {"pucrl2": None}}, "some text"),
        ({"labels": ["A", "B", "C"]}, "dict"),
        ({"learners": ["ppsrl"]}, "unknown learner"),
        ({"learners": []}, "one or more"),
    ],
)
def test_bad_choices_name_their_cause(study, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.compare(study, **options)


def test_the_command_line_prints_the_same_tables(study, capsys):
    shared = [str(study.folder), "--label", LEARNERS[1], "Ours", "--learners", *LEARNERS[1:], "--format", "latex"]
    options = {"labels": {LEARNERS[1]: "Ours"}, "learners": LEARNERS[1:]}
    flags = ["--at", "1e4", "--statistic", "0.6", "--digits", "2", "--table", "wide"]
    assert main(["compare", *shared, "--where", "period", "4", *flags]) == 0
    assert capsys.readouterr().out == fp.compare(study, period=4, at=1e4, statistic=0.6, **options).to_latex("wide", 2)
    assert main(["exponents", shared[0], "period", *shared[1:], "--of", "gap_regret", "--bare"]) == 0
    assert capsys.readouterr().out == fp.exponents(study, "period", "gap_regret", **options).to_latex(bare=True)


def test_a_report_leads_with_every_model_and_can_skip_its_figures(study, capsys):
    assert main(["report", str(study.folder), "--no-figures"]) == 0
    text = capsys.readouterr().out
    assert text.splitlines()[1].split()[:3] == ["learner", *MODELS] and "N = 8" in text.splitlines()[0]
    assert fp.exponents(study, "period").table().text() in text and len(text.splitlines()) < 35
    assert not list(study.folder.glob("*.p*")) and (study.folder / "scaling.tex").exists()
