"""The three ways of tuning, and the wide table."""

import re

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from planting import Planted

WOBBLE = np.array([0.99, 0.99, 1.01, 1.01, 1, 1])
SCALES = (0.01, 0.1, 1)
# Regret as a share of uniform's, by scale. The large model would decide alone if its regret were not scaled.
SHARES = {"a": (0.1, 0.2, 0.9), "b": (0.15, 0.3, 0.9), "large": (0.9, 0.4, 0.3)}
UNIFORM = {"a": 10, "b": 20, "large": 1e6}


def cells(uniform=True, **more):
    found = []
    for model, shares in SHARES.items():
        point = {"model": model, **more}
        for scale, share in zip(SCALES, shares, strict=True):
            found.append(("pucrlb", point | {"learner.scale": scale}, share * UNIFORM[model] * WOBBLE))
        found.append(("ppsrl", point, 0.25 * UNIFORM[model] * WOBBLE))
        if uniform:
            found.append(("uniform", point, UNIFORM[model] * WOBBLE))
    return found


def column(table, name, learner="pucrlb"):
    return [row[name] for row in table.rows if row["learner"] == learner]


@pytest.mark.parametrize(
    "tune, scales, score, units, words",
    [
        (True, [0.01, 0.01, 1], (0.1 + 0.15 + 0.3) / 3, 3, "tuned on each problem"),
        ("shared", [0.1, 0.1, 0.1], 0.3, 3, "one tuning for all problems"),
        ("leave-one-out", [0.1, 0.1, 0.01], (0.2 + 0.3 + 0.9) / 3, 6, "tuned on the other problems"),
    ],
)
def test_each_way_makes_its_choice_and_every_table_says_which(tune, scales, score, units, words):
    table = fp.compare(Planted(cells()), tune=tune)
    chosen = [f"scale={scale}" for scale in scales]
    assert column(table, "chosen") == [*chosen, ""] and column(table, "mean")[-1] == pytest.approx(score)
    assert column(table, "edge")[:3] == ["" if scale == 0.1 else "scale" for scale in scales]
    assert {row["units"] for row in table.rows} == {units}
    assert ("edge of its grid" in str(table)) == (tune != "shared")
    for form in (table.to_text, table.to_markdown, table.to_latex):
        assert [form(part).count(words) for part in ("wide", "ranks", "scores", "all")] == [1, 3, 1, 5]
    assert column(fp.compare(Planted(cells()), "reward", tune=tune), "chosen") == chosen
    assert column(fp.compare(Planted(cells(uniform=False)), tune=tune), "chosen") == chosen


def test_without_tuning_each_value_is_a_learner():
    table = fp.compare(Planted(cells()), tune=False)
    assert len(table.rows) == 4 * 5 and "not tuned" in table.to_text("wide") and table.rows[0]["tuning"] == "none"


def test_a_shared_choice_never_sees_the_runs_that_are_reported():
    lucky, steady = [5, 1, 5, 1], [4, 4, 4, 4]
    study = Planted(
        ("pucrlb", {"model": model, "learner.scale": scale}, finals)
        for model in "ab"
        for scale, finals in ((0.1, lucky), (1, steady))
    )
    assert column(fp.compare(study, tune="shared"), "mean") == [4, 4]


def test_the_same_model_at_another_horizon_is_left_out_too():
    study = Planted(cells(horizon=100) + cells(horizon=200) + cells(horizon=300))
    assert column(fp.compare(study, tune="leave-one-out"), "chosen")[:-1] == 3 * [
        "scale=0.1",
        "scale=0.1",
        "scale=0.01",
    ]
    with pytest.raises(fp.InputError, match="at least two"):
        fp.compare(study, tune="leave-one-out", model="a")


def test_a_choice_cannot_win_by_lacking_its_worst_problem():
    found = cells()
    found[10] = (*found[10][:2], np.full(6, np.nan))
    assert found[10][1] == {"model": "large", "learner.scale": 0.01}
    table = fp.compare(Planted(found), tune="shared")
    assert column(table, "chosen")[:3] == 3 * ["scale=0.1"] and "6 runs are missing" in str(table)


def test_of_equal_choices_one_inside_the_grid_is_taken():
    study = Planted(("pucrlb", {"learner.scale": scale}, [3, 4, 5, 6]) for scale in SCALES)
    assert column(fp.compare(study), "chosen") == ["scale=0.1"]


def test_a_choice_that_hides_its_bad_runs_is_not_taken():
    finals = {"doubling": 150 * WOBBLE, "geometric": 500 * WOBBLE}
    study = Planted(("ppsrl", {"horizon": 10**9, "learner.rule": rule}, finals[rule]) for rule in finals)
    study.cells[1].settings[0]["options"]["guard"] = True  # the default under the geometric rule
    assert column(fp.compare(study), "chosen", "ppsrl") == ["rule=geometric"]


def test_the_wide_table():
    table = fp.compare(Planted(cells()), tune="leave-one-out")
    title, header, *lines = table.to_text("wide").splitlines()
    assert title == "Gap regret, N = 4, T = 1,000; tuned on the other problems"
    assert header.split() == ["learner", "a", "b", "large", "score"]
    rows = [re.split(r"\s\s+", line.strip()) for line in lines[:4]]
    assert [row[0] for row in rows] == ["ppsrl", "pucrlb", "scale", "uniform"]
    assert rows[2][1:] == ["0.1", "0.1", "0.01 (edge)"]
    assert [cell.partition(" ±")[0] for cell in rows[0][1:]] == ["2.500", "* 5.000", "* 250,000", "* 0.2500"]
    assert table.to_markdown("wide").count("| **") == table.to_latex("wide").count(r"& \textbf") == 4
    assert table.to_latex("wide").count(r"\begin{tabular}{lrrrr}") == 1 and table.to_latex().isascii()


def test_many_problems_are_all_in_the_wide_table():
    table = fp.compare(Planted(("uniform", {"model": f"m{i}x"}, WOBBLE) for i in range(20)))
    for text in (table.to_text("wide"), table.to_markdown("wide"), table.to_latex("wide")):
        assert re.findall(r"m(\d+)x", text) == [str(i) for i in range(20)]
    assert max(len(line) for line in table.to_text("wide").splitlines() if "±" in line[20:]) < 130


def test_a_mean_that_one_run_carries_gets_no_verdict():
    wild = [1, 1.1, 0.9, 1, 1.2, 1, 0.8, 1, 1.1, 20]
    steady = 100 + np.arange(10.0)
    study = Planted(
        (learner, {"model": model}, finals)
        for model in "ab"
        for learner, finals in (("wild", wild), ("steady", steady), ("uniform", 10 * steady))
    )
    for measure in ("gap_regret", "reward"):
        table = fp.compare(study, measure)
        assert {pair["better"] for pair in table.differences if pair["significant"]} == {"steady"}
        assert all(column(table, "carried", "wild")) and not any(column(table, "carried", "steady"))
        assert str(table).count("A few runs carry") == 1 and not re.search(r"\*.*†", table.to_text("wide"))


def bold(table):
    return {line.split()[0] for line in table.to_text("wide").splitlines() if re.search(r"\s\* ", line)}


def on_instances(finals):
    return fp.compare(Planted((name, {}, np.repeat(own[:, None], 2, axis=1)) for name, own in finals.items()))


def test_bold_never_lands_on_a_plainly_worse_learner():
    rng, several = np.random.default_rng(0), 0
    for _ in range(150):
        instances = rng.integers(2, 7)
        levels = np.cumprod(rng.choice([1, 1.2, 3, 300], 5))[:, None]
        values = levels * rng.lognormal(0, rng.uniform(0, 2), instances) * rng.lognormal(0, 0.3, (5, instances))
        finals = dict(zip("abcde", values, strict=True))
        table = on_instances(finals)
        tested = [row["learner"] for row in table.rows if not row["carried"]]
        starred = bold(table)
        assert starred == set(tested[: len(starred)]) and (starred or table.rows[0]["carried"])
        for name in starred:
            assert not any(finals[name].mean() > 2 * own.mean() or (finals[name] > own).all() for own in values)
        several += len(starred) > 1
    assert several > 10


def test_instances_of_different_scale_are_compared_by_ratios():
    rng, wrong = np.random.default_rng(0), []
    for _ in range(100):
        a, b, c = np.array([1, 2, 4, 8, 16]) * rng.lognormal(0, 0.3, (3, 5))
        pairs = on_instances({"a": a, "b": b, "c": 290 * c}).differences
        carried = any(row["carried"] for row in on_instances({"a": a, "b": b, "c": c}).rows)
        assert carried or (pairs[1]["significant"] and pairs[2]["significant"])
        wrong.append(pairs[0]["significant"])
    assert np.mean(wrong) <= 0.09
    (pair,) = on_instances({"a": a, "c": 290 * c}).differences
    assert pair["p"] == pytest.approx(stats.ttest_rel(np.log(290 * c), np.log(a)).pvalue)
    assert pair["ratio"] == pytest.approx(stats.gmean(290 * c / a))


def test_bad_ways_of_tuning():
    results = [fp.simulate("cosine", "uniform", 10, runs=2)]
    for given, tune, words in [
        (Planted(cells()), "leave_one_out", "leave-one-out"),
        (Planted(cells()), 2, "shared"),
        (results, "shared", "needs a study"),
    ]:
        with pytest.raises(fp.InputError, match=words):
            fp.compare(given, tune=tune)
