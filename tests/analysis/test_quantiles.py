"""Quantiles: their intervals, and ranking by them."""

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from fastpmdp.analysis.intervals import fewest_units, quantile_interval
from planting import Planted


@pytest.mark.parametrize("level, runs", [(0.5, 5), (0.5, 6), (0.5, 31), (0.95, 71), (0.95, 72), (0.1, 200)])
def test_independent_runs_get_scipys_interval(level, runs):
    values = np.random.default_rng(0).lognormal(0, 2, runs)
    expected = (np.quantile(values, level), *stats.quantile_test(values, p=level).confidence_interval())
    for shaped in (values[None], values[:, None], np.append(values, np.nan)[None]):
        np.testing.assert_allclose(quantile_interval(shaped, level), expected)
    assert np.isfinite(expected).all() == (runs >= fewest_units(level))
    assert np.isfinite(quantile_interval(values[:, None] * [1, 1.1], level)).all() == (runs >= fewest_units(level))


def coverage(samples, level, truth):
    _, low, high = np.array([quantile_interval(sample, level) for sample in samples]).T
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("law", [stats.lognorm(3), stats.pareto(0.5), stats.geom(0.05)], ids=lambda law: law.dist.name)
@pytest.mark.parametrize("level, runs", [(0.5, 40), (0.9, 150)])
def test_intervals_cover_on_skewed_laws_and_miss_a_planted_bias(law, level, runs):
    chances = np.random.default_rng(0).random((300, 1, runs))
    assert coverage(law.ppf(chances), level, law.ppf(level)) >= 0.93
    assert coverage(law.ppf(chances**0.4), level, law.ppf(level)) <= 0.4


@pytest.mark.parametrize("between, within", [(3, 0.1), (1, 1), (0.1, 3)])
def test_intervals_cover_when_an_instances_runs_are_alike(between, within):
    rng = np.random.default_rng(0)
    samples = np.exp(rng.normal(0, between, (300, 25, 1)) + rng.normal(0, within, (300, 25, 8)))
    samples[:, ::3, 2:] = np.nan
    spread = np.hypot(between, within)
    truth = stats.lognorm(spread).ppf(0.7)
    assert coverage(samples, 0.7, truth) >= 0.95
    assert coverage(samples * np.exp(1.5 * spread), 0.7, truth) <= 0.2
    if between > within:  # taken for independent, the runs would not do
        assert coverage(samples.reshape(300, 1, -1), 0.7, truth) < 0.7


def compared(finals, *measure, **options):
    return fp.compare(Planted((name, {}, own) for name, own in finals.items()), *measure, **options)


def test_a_quantile_can_rank_otherwise_than_the_median():
    rng = np.random.default_rng(0)
    finals = {"bold": rng.lognormal(0, 2, 400), "steady": rng.uniform(2, 3, 400)}
    for statistic, level, best in (("median", 0.5, "bold"), (0.95, 0.95, "steady")):
        table = compared(finals, statistic=statistic)
        (pair,) = table.differences
        values = {name: np.quantile(own, level) for name, own in finals.items()}
        assert {row["learner"]: row["quantile"] for row in table.rows} == pytest.approx(values)
        assert (pair["better"], pair["significant"], table.statistic) == (best, True, level)
        assert 0 < pair["low"] < pair["difference"] == pytest.approx(np.ptp([*values.values()])) and "†" not in str(
            table
        )
        (mirrored,) = compared(finals, "reward", statistic=1 - level).differences
        assert mirrored == pytest.approx(pair | {"measure": "reward"}, nan_ok=True)


def test_equal_medians_are_not_told_apart_even_if_one_learner_wins_most_runs():
    rng, told_apart = np.random.default_rng(0), []
    for _ in range(100):
        luck = rng.random(60)
        finals = {"a": luck, "b": (luck + 0.1) % 1, "c": 1 - luck, "d": rng.random(60)}
        told_apart.append(any(pair["significant"] for pair in compared(finals, statistic="median").differences))
    assert np.mean(told_apart) <= 0.05


def test_too_few_runs_are_said_plainly():
    table = compared({"a": np.arange(1, 31), "b": np.arange(101, 131)}, statistic=0.95)
    assert "Too few runs (30)" in str(table) and "need 72" in str(table) and "*" not in table.to_text("wide")
    assert np.isnan(table.rows[0]["high"]) and not table.differences[0]["significant"]
    assert "Too few instances (3)" in str(compared({"a": np.ones((3, 100))}, statistic="median"))
    enough = fewest_units(0.95, 0.05 / 2)
    for runs in (enough - 1, enough):
        table = compared({"a": np.arange(runs), "b": 1000 + np.arange(runs)}, statistic=0.95)
        assert table.differences[0]["significant"] == (runs == enough) == ("Too few" not in str(table))


def test_tuning_chooses_by_the_same_statistic():
    wild, steady = np.repeat([1, 1, 1, 1, 99], 2), np.full(10, 5)
    study = Planted(("pucrlb", {"learner.scale": scale}, own) for scale, own in ((0.1, wild), (1, steady)))
    chosen = [fp.compare(study, statistic=statistic).rows[0]["chosen"] for statistic in ("mean", "median", 0.9)]
    assert chosen == ["scale=1", "scale=0.1", "scale=1"]


@pytest.mark.parametrize("statistic", [0, 1, 95, True, "max", None, np.nan])
def test_a_statistic_that_is_none(statistic):
    with pytest.raises(fp.InputError, match="statistic"):
        compared({"a": [1, 2]}, statistic=statistic)
