"""Finding the period of a log."""

import math

import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.data import periods
from logged import hourly_prices, play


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


def test_the_bayes_factor_is_that_of_drawing_from_urns():
    rng = np.random.default_rng(0)
    cycle, cell, outcome = np.arange(90), rng.integers(0, 2, 90), rng.integers(0, 3, 90)
    ratios = np.ones(periods._CONCENTRATIONS.size)
    for t in range(90):
        share = np.mean(outcome[cell == cell[t]] == outcome[t])
        before = outcome[(cell == cell[t]) & (cycle % 7 == t % 7) & (cycle < t)]
        urn = (periods._CONCENTRATIONS * share + np.sum(before == outcome[t])) / (periods._CONCENTRATIONS + before.size)
        ratios *= urn / share
    assert periods._Split(cycle, cell, outcome).log_bayes_factor(7) == pytest.approx(math.log(ratios.mean()))


@pytest.mark.parametrize("largest", [3, 40, 300])
def test_sums_at_multiples(largest):
    values = np.random.default_rng(0).normal(size=200)
    plain = [values[m::m].sum() for m in range(1, largest + 1)]
    assert periods._sums_at_multiples(values, largest)[1:] == pytest.approx(plain)
