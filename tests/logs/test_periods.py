"""Finding the period of a log."""

import numpy as np
import pytest

import fastpmdp as fp
from logged import DAILY, STATIONARY, hourly_prices, of_one_pair, play, wandering


@pytest.mark.parametrize(
    "spec, noise",
    [
        ("cosine", 0),
        ("cosine:period=15", 0.5),
        ("garnet:states=4,actions=2,period=6", 0),
        ("garnet:states=9,actions=2,period=101", 1),
        ("inventory", 0),
        ("riverswim:period=4", 0),
        ("garnet:states=5,actions=3,period=1", 0),
        ("inventory:demand=[3]", 2),
    ],
)
def test_the_period_of_100000_steps(spec, noise):
    mdp = fp.models.make(spec)
    estimate = fp.estimate_model(play(mdp, 10**5, noise=noise))
    assert estimate.period == mdp.period == max(estimate.evidence, key=estimate.evidence.get)
    assert not any("doubt" in note for note in estimate.notes())


@pytest.mark.parametrize("noise", [0, 4])
@pytest.mark.parametrize("weekend, period", [(1, 24), (0.8, 168)])
def test_a_year_of_a_battery(weekend, period, noise):
    log = play(fp.models.storage(prices=hourly_prices(weekend)), 8760, noise=noise)
    assert fp.estimate_model({name: log[name] for name in ("state", "action", "reward")}).period == period


def test_rewards_and_transitions_with_periods_of_their_own():
    moves, gains = fp.models.garnet(5, 2, 4), fp.models.garnet(5, 2, 3)
    log = play(fp.PeriodicMDP(np.tile(moves.transitions, (3, 1, 1, 1)), np.tile(gains.rewards, (4, 1, 1))), 5000)
    assert fp.estimate_model(log).period == 12
    assert "needs period 12" in fp.estimate_model(log, max_period=10).notes()[0]
    assert "points to period 12" in fp.estimate_model(log, period=4).notes()[0]
    assert list(fp.estimate_model(log, max_period=10).evidence) == list(range(1, 11))


REWARDS = {
    "by next state": lambda rng, log: 10.0 * log["next_state"] + rng.normal(size=600),
    "rare": lambda rng, log: 1000.0 * (rng.random(600) < 0.01),
    "heavy tails": lambda rng, log: rng.standard_cauchy(600),
    "drifting": lambda rng, log: rng.normal(size=600).cumsum(),
}


@pytest.mark.parametrize("kind", REWARDS)
def test_no_false_period_but_a_planted_one(kind):
    found = []
    for seed in range(8):
        log = play(fp.models.garnet(3, 2, 1, seed=seed), 600, seed)
        log["reward"] = REWARDS[kind](np.random.default_rng(seed), log)
        found.append(fp.estimate_model(log).period)
    assert found == [1] * 8
    assert fp.estimate_model(log | {"reward": log["reward"] + 50 * (log["step"] % 5 == 0)}).period == 5


def test_a_periodic_rule_is_no_periodic_model():
    step = np.arange(600)
    assert fp.estimate_model({"state": 0 * step, "action": step % 3, "reward": step % 3}).period == 1


def test_a_long_gap_costs_nothing():
    log = play(fp.models.cosine(), 20_000)
    log["step"][5000:] += 10**14
    assert fp.estimate_model(log).period == 5


@pytest.mark.parametrize("kind", STATIONARY)
def test_a_year_of_awkward_rewards_shows_no_period(kind):
    logs = (of_one_pair(STATIONARY[kind](np.random.default_rng(seed), 8760)) for seed in (1, 2, 3))
    assert [fp.estimate_model(log).period for log in logs] == [1, 1, 1]


@pytest.mark.parametrize("kind", DAILY)
def test_a_day_shows_through_awkward_rewards(kind):
    logs = (of_one_pair(DAILY[kind](np.random.default_rng(seed), 8760)) for seed in (1, 2))
    assert [fp.estimate_model(log).period for log in logs] == [24, 24]


def test_a_pattern_that_does_not_last_is_no_period():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=4200)
    week = np.resize([3, 0, 0, 3, 0, 0, 0], 4200)
    assert fp.estimate_model(of_one_pair(noise + week)).period == 7
    assert fp.estimate_model(of_one_pair(noise + week * np.repeat([1, -0.2], 2100))).period == 1


def test_a_periodic_rule_under_correlated_rewards_is_no_periodic_model():
    is_open = np.arange(8760) % 24 >= 12
    takings = is_open * (10 + wandering(np.random.default_rng(0), 0.97, 8760))
    assert fp.estimate_model({"state": 0 * is_open, "action": 1 * is_open, "reward": takings}).period == 1


def test_a_state_that_hides_something_slow_gives_no_period():
    for seed in range(3):
        band = np.digitize(wandering(np.random.default_rng(seed), 0.99, 8760), [-5, 0, 5])
        assert fp.estimate_model({"state": band, "action": 0 * band, "reward": band}).period == 1


@pytest.mark.parametrize("weekly, period", [(0, 1), (2, 7)])
def test_units_that_share_their_luck(weekly, period):
    rng = np.random.default_rng(0)
    days = np.arange("2024-01-01", "2025-01-01", dtype="M8[D]")
    weather = rng.normal(size=days.size) + weekly * (np.arange(days.size) % 7 == 5)
    log = of_one_pair(np.tile(weather, 20) + 0.1 * rng.normal(size=20 * days.size))
    assert fp.estimate_model(log | {"time": np.tile(days, 20), "run": np.repeat(range(20), days.size)}).period == period


def test_rounding_is_no_period():
    assert fp.estimate_model(of_one_pair([0.1 + 0.2, 0.3] * 300)).period == 1
