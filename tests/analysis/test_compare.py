import csv
import dataclasses
import io
import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fastpmdp as fp
from fastpmdp.analysis import tables
from fastpmdp.simulation.result import CURVES, RECORDED

HOSTILE = [r"\input{x}%", "[a]*_b^c~#&$", "=1+1", "a|b\nc<d>", "学習者 é δ --", '"`\x00\u202e', "w" * 10**5]


@pytest.fixture(scope="module")
def planted():
    """Makes a result with the given final values."""
    real = fp.simulate("cosine", "uniform", 10, runs=1, checkpoints=1)

    def make(learner, values, model="m"):
        values = np.array(values, float)[:, None]
        settings = real.settings | {"learner": learner, "model_hash": model}
        others = {name: np.repeat(getattr(real, name), len(values), axis=0) for name in RECORDED if name not in CURVES}
        return dataclasses.replace(real, regret=values, gap_regret=values, reward=-values, settings=settings, **others)

    return make


def test_ranks_intervals_and_tests_agree_with_scipy(planted):
    rng = np.random.default_rng(0)
    values = dict(zip("abcd", rng.normal([[5], [1], [5.1], [9]], 0.5, (4, 12)) + rng.normal(0, 30, 12), strict=True))
    results = [planted(name, own) for name, own in values.items()]
    table = fp.compare(results)
    assert [row["learner"] for row in table.rows] == sorted(values, key=lambda name: values[name].mean())
    assert [row["tied_with"] for row in table.rows] == ["", "3", "2", ""]  # unpaired, all four would be tied
    for row in table.rows:
        assert (row["low"], row["high"]) == pytest.approx(
            stats.ttest_1samp(values[row["learner"]], 0).confidence_interval()
        )
    tests = [stats.ttest_rel(values[row["worse"]], values[row["better"]]) for row in table.differences]
    adjusted = 0
    for place, i in enumerate(np.argsort([test.pvalue for test in tests])):
        adjusted, row = min(1, max(adjusted, (6 - place) * tests[i].pvalue)), table.differences[i]
        assert (row["p"], row["low"], row["high"]) == pytest.approx(
            (adjusted, *tests[i].confidence_interval()), rel=1e-9, abs=0
        )
    rewards = fp.compare(results, "reward").to_pandas()
    assert rewards["learner"][0] == "b" and rewards["mean"][0] == pytest.approx(-values["b"].mean())


def test_equal_learners_are_seldom_told_apart(planted):
    rng, told_apart = np.random.default_rng(0), []
    for _ in range(300):
        values = rng.normal(100, 1, size=(10, 8)) + rng.normal(size=8)
        table = fp.compare([planted(str(i), own) for i, own in enumerate(values)])
        told_apart.append(any(pair["significant"] for pair in table.differences))
    assert np.mean(told_apart) < 0.08


def test_few_runs_and_equal_runs(planted):
    table = fp.compare([planted("a", [1]), planted("b", [9, 9.1, 9]), planted("c", [9, 9.1, 9])])
    assert [row["rank"] for row in table.rows] == [1, 2, 2] and "no interval" in str(table)
    assert not any(row["significant"] for row in table.differences)


def test_the_score_and_its_interval(planted):
    """The models share their random streams, differ a thousandfold in size, and differ in their numbers of runs."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(200):
        luck, base = rng.gamma(20, 1 / 20, (2, 20))
        small = [planted("a", 0.2 * luck[:10], "s"), planted("uniform", base[:10], "s")]
        large = [planted("a", 600 * luck, "l"), planted("uniform", 1000 * base, "l")]
        table = fp.compare({"small": small, "large": large})
        rows.append(table.rows[-2])
    assert rows[-1]["mean"] == pytest.approx(
        0.1 * luck[:10].mean() / base[:10].mean() + 0.3 * luck.mean() / base.mean()
    )
    assert (table.rows[0]["model"], table.rows[-1]["learner"], table.rows[-1]["low"]) == ("small", "uniform", 1)
    assert 0.9 <= np.mean([row["low"] <= 0.4 <= row["high"] for row in rows]) < 0.995


def test_a_score_that_cannot_be_had_says_why(planted):
    def two(model, uniform):
        return [planted("a", [1, 2, 3], model), planted("uniform", uniform, model)]

    assert "add the learner uniform" in str(table := fp.compare([*two("m", [7, 8, 9]), planted("a", [1, 2], "n")]))
    assert all(row["measure"] != "score" for row in table.rows)
    table = fp.compare([*two("m", [7, 8, 9]), *two("n", [-1, 0, 2]), *two("o", [4, 4, 4]), planted("b", [1, 2], "m")])
    assert "not clearly above 0: model 2" in str(table) and "on some problem: b" in str(table)
    assert table.rows[-2]["mean"] == pytest.approx((2 / 8 + 2 / 4) / 2)


@pytest.mark.parametrize("instances", [1, 5])
def test_tuning_chooses_on_some_runs_and_reports_on_the_others(tmp_path, instances):
    deltas, models = (
        [0.001, 0.01, 0.1, 0.5],
        ["garnet:states=4,actions=2,period=3", "garnet:states=3,actions=4,period=2"],
    )
    plan = {"learners": ["pucrl2", "uniform"], "horizon": 2000, "runs": 7, "instances": instances, "models": models}
    study = fp.sweep(plan | {"grid": {"learner.delta": deltas}}, tmp_path, n_jobs=1)
    table = fp.compare(study)
    for model in models:
        cells = [study.select("pucrl2", model=model, learner_delta=delta)[0] for delta in deltas]
        finals = np.array([[study.result(cell, i).gap_regret[:, -1] for i in range(instances)] for cell in cells])
        units = finals[:, 0] if instances == 1 else finals.mean(axis=2)
        best = units[:, ::2].mean(axis=1).argmin()
        (row,) = (row for row in table.rows if (row["model"], row["learner"]) == (model, "pucrl2"))
        assert (row["chosen"], row["units"]) == (f"delta={deltas[best]}", units.shape[1] // 2)
        assert row["mean"] == pytest.approx(units[best, 1::2].mean())
    assert len(fp.compare(study, tune=False, model=models[0]).rows) == 5
    if instances == 1:
        assert "Score" in fp.report(study, figures=False) and (tmp_path / "compare.tex").read_text() == table.to_latex()
        assert (tmp_path / "compare.csv").read_bytes().decode() == table.to_csv()


def sticky(chance, pay):
    """State 0 pays `pay` for staying. The other action pays nothing, and may lead to state 1, which pays 1."""
    transitions = np.array([[[1, 0], [1 - chance, chance]], [[chance, 1 - chance]] * 2])
    return fp.PeriodicMDP(transitions[None], np.array([[[pay, 0], [1, 1]]]))


def sticky_results(chance, pay, runs=10):
    learners = ("optimal", fp.learners.Fixed(np.zeros(2, int)))
    return [fp.simulate(sticky(chance, pay), learner, 1e4, runs=runs, checkpoints=1) for learner in learners]


@pytest.mark.parametrize("runs", [1, 10])
def test_regret_is_used_where_gap_regret_is_no_stand_in(runs):
    results = sticky_results(1e-6, 0.4, runs)
    table = fp.compare(results)
    assert (table.measure, table.rows[1]["learner"]) == ("regret", "optimal") and "so regret is shown" in str(table)
    asked = fp.compare(results, "gap_regret")
    assert asked.rows[0]["learner"] == "optimal" and "no stand-in" in str(asked)
    both = fp.compare(results + sticky_results(0.5, 0.4, runs))
    assert [row["measure"] for row in both.rows] == 2 * ["regret"] + 2 * ["gap_regret"]
    assert both.to_text("wide").count("(regret)") == 1


def test_verdicts_agree_with_the_exact_reward_however_slowly_a_model_mixes():
    rng, measures = np.random.default_rng(0), []
    for chance, pay in zip(10 ** rng.uniform(-7, -1, 40), rng.uniform(0.05, 0.45, 40), strict=True):
        optimals_reward = 0.5 * (1 - (1 - 2 * chance) ** np.arange(10**4)).sum()
        table = fp.compare(sticky_results(chance, pay))
        (pair,) = table.differences
        assert not pair["significant"] or (pair["better"] == "optimal") == (optimals_reward > 1e4 * pay)
        measures.append(table.measure)
    assert min(measures.count("regret"), measures.count("gap_regret")) >= 10


def test_labels_stay_text(planted):
    table = fp.compare({"\\end{tabular}$": [planted(label, [i, i + 1]) for i, label in enumerate(HOSTILE)]})
    assert [row["learner"] for row in csv.DictReader(io.StringIO(table.to_csv()))][2:4] == ["'=1+1", HOSTILE[3]]
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert len(lines) == len(HOSTILE) + 2 and {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {5}
    assert all(line.isprintable() and len(line) < 300 for line in str(table).splitlines())
    text = table.to_latex()
    assert text.isascii() and text.count(r"\end{tabular}") == 1 and r"\'{e} $\delta$ -{}-" in text


@given(st.text() | st.sampled_from(HOSTILE[:-1]))
def test_latex_has_no_active_character_but_our_own(text):
    ours = r"\\texttt\{\\char\d+\}|\\(text[a-z]+|ss|[oOlL]|ae|AE|dots)\{\}|"
    ours += r"\$\\[a-zA-Z]+\$|\\[#$%&_{}]|\\.\{\w\}|\{[][*]?\}"
    assert not re.search(r"[\\{}$&#%_^~\[\]]|[^ -~]", re.sub(ours, "", tables.latex(tables.one_line(text))))


def test_bad_input(planted):
    one, other = planted("a", [1, 2]), planted("a", [1, 2], "n")
    calls = [([], {}), ("results", {}), ({"x": [one, other]}, {}), ([one], {"measure": "gap"}), ([one], {"period": 3})]
    for results, options in itertools.chain(calls, [([one, one], {"labels": ["a", "a"]})]):
        with pytest.raises(fp.InputError):
            fp.compare(results, **options)
