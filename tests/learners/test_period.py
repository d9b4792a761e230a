"""Learning without being told the period: the parts against slow twins, the guarantee, and whole runs."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import fastpmdp as fp
import support
import twins
from chains import day_within_week
from fastpmdp.engines.statistics import Tape
from fastpmdp.learners import REGISTRY, tested_steps, unknown_period
from fastpmdp.learners.base import Episodic
from fastpmdp.mdp.rewards import from_outcomes
from fastpmdp.simulation.runs import Run, Runner
from fastpmdp.simulation.simulate import prepare

SEEKERS = [name for name, learner in REGISTRY.items() if issubclass(learner, Episodic) and not learner.blind]


def slow_fit(steps, period):
    """`steps` lists (t, pair, value) for one channel."""
    seen, cells = set(), defaultdict(Counter)
    for t, pair, value in steps:
        if (pair, value) in seen:
            cells[t % period, pair][value] += 1
        seen.add((pair, value))
    return sum(c * math.log(c / cell.total()) for cell in cells.values() for c in cell.values())


def slow_code(steps, period):
    """The forecaster, step by step."""
    sizes = Counter(pair for pair, _ in {(pair, value) for _, pair, value in steps})
    total, cells = -sum(math.log(size * (size + 1)) for size in sizes.values()), defaultdict(Counter)
    for t, pair, value in steps:
        cell, alpha = cells[t % period, pair], 1 / math.sqrt(2 * sizes[pair])
        total += math.log((cell[value] + alpha) / (cell.total() + sizes[pair] * alpha))
        cell[value] += 1
    return total


def kept(pair, state, reward, parts, states=5, actions=2):
    """A `Tested` that holds the steps of these parts, each a (start, stop)."""
    steps, size = tested_steps.Tested(states, actions), 1 << len(pair).bit_length()
    columns = (
        np.resize(np.asarray(x, kind), size) for x, kind in zip((pair, state, pair, reward), "qqqd", strict=True)
    )
    tape = Tape(*columns)
    for start, stop in parts:
        steps.add(tape, start, stop)
    return steps


def paying(chances, rewards):
    """A model with two states and one action, whose phase n has the outcomes (next state, reward) with `chances[n]`."""
    period, successor, reward = len(chances), *np.transpose(rewards)
    pair = np.repeat(np.arange(2 * period), len(rewards))
    lists = (
        np.tile(successor.astype(int), 2 * period),
        np.repeat(chances, 2, axis=0).ravel(),
        np.tile(reward, 2 * period),
    )
    return fp.PeriodicMDP(*from_outcomes(pair, *lists, (period, 2, 1)), (0, 1))


def rounds_until(horizon, in_doubt=False):
    rounds = [unknown_period.Round(0, 0, 0)]
    while rounds[-1].stop < horizon:
        rounds.append(unknown_period.next_round(rounds[-1], 4, in_doubt))
    return rounds[1:-1]


def repeated(mdp, times):
    return fp.PeriodicMDP(np.tile(mdp.transitions, (times, 1, 1, 1)), np.tile(mdp.rewards, (times, 1, 1)))


def periods(mdp, learner, horizon, runs=2, **more):
    return fp.simulate(mdp, learner, horizon, runs, n_jobs=1, checkpoints=2, **more).periods


# The parts


@pytest.mark.parametrize("period", [1, 3, 7, 12, 84])
def test_the_scores_and_the_tally_are_those_of_the_steps(period):
    rng = np.random.default_rng(0)
    pair, state, reward = rng.integers(9, size=900), rng.integers(5, size=900), rng.integers(4, size=900) / 3
    parts = [(0, 1), (1, 50), (50, 333), (500, 640), (640, 641), (700, 900)]
    steps, t = kept(pair, state, reward, parts), np.concatenate([np.arange(*part) for part in parts])
    assert [(start, outcome.size) for start, outcome in steps.stretches] == [(0, 333), (500, 141), (700, 200)]

    for channel, value in zip(unknown_period.channels(steps.outcomes), (state, reward), strict=True):
        listed = list(zip(t, pair[t], value[t], strict=True))
        assert unknown_period.fit(channel, steps.counts(84), period) == pytest.approx(slow_fit(listed, period))
        assert unknown_period.code(channel, steps.counts(84), period) == pytest.approx(slow_code(listed, period))

    tally, cell, counts = steps.tally(period), t % period * 10 + pair[t], np.zeros((period * 10, 5))
    np.add.at(counts, (cell, state[t]), 1)
    sums = np.bincount(cell, reward[t], period * 10)
    scatter = np.bincount(cell, (reward[t] - sums[cell] / counts.sum(axis=1)[cell]) ** 2, period * 10)
    np.testing.assert_array_equal(tally.transitions.toarray(), counts)
    np.testing.assert_allclose([tally.reward_sums, tally.reward_scatter], [sums, scatter], atol=1e-12)


def test_surprises_and_gains_are_the_plain_sums():
    rng = np.random.default_rng(0)
    outcome, pair, value = rng.integers(7, size=300, dtype="i4"), np.array([0, 0, 0, 1, 1, 1, 3]), rng.random(7)
    found, cell = (
        unknown_period.surprises(tested_steps.Stretch(11, outcome), pair, value, 3, 5),
        np.arange(300) % 3 * 5 + pair[outcome],
    )
    for each in np.unique(cell):
        centred = value[outcome[cell == each]] - value[outcome[cell == each]].mean()
        expected = centred / np.linalg.norm(centred) if each % 5 < 3 else 0  # pair 3 has one value
        np.testing.assert_allclose(found[cell == each], expected, atol=1e-6)

    pieces = found.reshape(4, 75)
    products = [sum((pieces[:, :-lag] * pieces[:, lag:]).sum() for lag in range(k, 75, k)) for k in range(1, 91)]
    np.testing.assert_allclose(unknown_period.gains(pieces, 90), 4 * np.array(products) / (found**2).sum(), atol=1e-5)


def test_a_long_run_of_equal_rewards_is_no_surprise():
    """Were its sums rounded, every period would stand out, and all steps would be tested."""
    steps = kept(np.zeros(10**6), np.zeros(10**6), np.full(10**6, 0.3), [(0, 10**6)])
    channel, rng = unknown_period.channels(steps.outcomes)[1], np.random.default_rng(0)
    assert not any(unknown_period.rivals(steps, channel, 1, 100, rng) for _ in range(5))


@pytest.mark.parametrize("in_doubt", [False, True])
def test_the_limit_grows_while_few_steps_are_tested(in_doubt):
    rounds = rounds_until(10**15, in_doubt)
    limits = [unknown_period.longest_rival(each.tested) for each in rounds]
    assert (np.diff(limits) > 0).all() and limits[-1] > 50_000 and rounds[-1].tested < 2e7
    assert all(one.stop <= other.start < other.stop for one, other in itertools.pairwise(rounds))
    assert np.cumsum([stop - start for start, stop, _ in rounds]).tolist() == [each.tested for each in rounds]


# The guarantee


@pytest.mark.parametrize("rival", [1, 2, 3])
def test_no_forecaster_expects_to_beat_the_truth(rival):
    """The mean of e^code/L over every sequence is at most 1. It is not if L covers first showings too."""
    chances, mean, wrong = {0.0: 0.6, 0.3: 0.3, 1.0: 0.1}, 0, 0
    for values in itertools.product(chances, repeat=5):
        steps = kept([0] * 5, [0] * 5, values, [(0, 5)])
        forecast = math.exp(unknown_period.code(unknown_period.channels(steps.outcomes)[1], steps.counts(rival), rival))
        mean += forecast * math.prod(chances[value] for value in set(values))  # the chance over L
        wrong += forecast
    assert mean <= 1 < wrong


def test_the_margins_spend_delta_and_no_more():
    spent = unknown_period.CHANNELS * sum(math.exp(-unknown_period.margin(rival, 0.05)) for rival in range(1, 10**4))
    assert 0.0499 < spent <= 0.05


STATIONARY = {
    "coins": fp.models.garnet(3, 2, 1, noise="bernoulli"),
    "paid by the next state": paying([[0.5, 0.5]], [(0, 0.2), (1, 0.9)]),
    "paid by chance": paying([[0.3, 0.2, 0.49, 0.01]], [(0, 0.2), (0, 0.7), (1, 0.4), (1, 0.5)]),
}


@pytest.mark.parametrize("name", STATIONARY)
def test_a_stationary_model_is_given_no_period(name, monkeypatch):
    """Every round here tests a rival, so the test alone keeps the period. Scored in hindsight, rivals do win."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(unknown_period, "rivals", lambda *_: [int(rng.integers(2, 6))])
    assert (periods(STATIONARY[name], "pucrl2:period=unknown", 400, runs=40) != 1).mean() <= 0.05
    monkeypatch.setattr(unknown_period, "code", unknown_period.fit)
    assert (periods(STATIONARY[name], "pucrl2:period=unknown", 400, runs=40) != 1).mean() > 0.05


def test_rewards_that_differ_by_rounding_are_one_value():
    wave = np.cos(2 * np.pi * np.arange(12) / 3)[:, None, None]
    assert (periods(fp.PeriodicMDP(np.ones((12, 1, 1, 1)), wave), "pucrl2:period=unknown", 1e4) == 3).all()


# Whole runs


@pytest.mark.parametrize(
    "model, period",
    [
        ("cosine", 5),
        ("cosine:period=15,noise=bernoulli", 15),
        ("garnet:states=4,actions=2,period=6,noise=bernoulli", 6),
        ("inventory:capacity=3", 7),
        ("riverswim:period=4", 4),
        ("riverswim", 1),
        (repeated(fp.models.garnet(3, 2, 2), 3), 2),
        (twins.masked(), 2),
    ],
)
def test_the_period_is_found_at_little_cost(model, period):
    seeking, told = (fp.simulate(model, f"pucrl2:period={x}", 2e5, runs=4, n_jobs=1) for x in ("unknown", period))
    assert (seeking.periods == period).all() and not seeking.misfit.any()
    assert seeking.gap_regret[:, -1].mean() < 1.25 * told.gap_regret[:, -1].mean()


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_long_periods_are_found(noise):
    for mdp in (fp.models.cosine(48, noise=noise), day_within_week(noise), fp.models.cosine(365, noise=noise)):
        assert periods(mdp, "pucrl2:period=unknown", 1e9, runs=1) == mdp.period


def test_testing_goes_on_while_the_period_is_in_doubt():
    """This faint week needs twice the steps that would otherwise be tested by then."""
    assert periods(day_within_week("bernoulli", weekend=0.15), "pucrl2:period=unknown", 1e9, runs=1) == 168


def test_a_period_is_found_on_a_large_sparse_model():
    assert periods(fp.models.garnet(1000, 2, 4, 5), "pucrl2:period=unknown", 1e5, runs=3).tolist() == [4] * 3


def test_a_period_is_found_in_rewards_that_depend_on_chance_and_the_next_state():
    mdp = paying([[0.4, 0.1, 0.5], [0.4, 0.1, 0.5], [0.1, 0.4, 0.5]], [(0, 0.2), (0, 0.7), (1, 0.4)])
    assert (periods(mdp, "pucrl2:period=unknown", 1e4, runs=5) == 3).all()


def test_a_period_is_found_in_an_action_that_is_seldom_played():
    rewards = np.c_[np.full(8, 0.7), np.arange(8) == 0][:, None]
    mdp = fp.PeriodicMDP(np.ones((8, 1, 2, 1)), rewards, noise="bernoulli")
    assert (periods(mdp, "pucrl2:period=unknown", 1e5, runs=5) == 8).all()


@pytest.mark.parametrize("learner", SEEKERS)
def test_every_learner_with_episodes_finds_it(learner):
    assert periods(fp.models.cosine(37), f"{learner}:period=unknown", 2e4, runs=1) == 37


@pytest.mark.parametrize("engine", ["step", "leap"])
def test_rounds_may_begin_and_end_within_episodes(engine, monkeypatch):
    """Rounds are far apart from the start here. The learner keeps the tested steps, and all since it turned."""
    monkeypatch.setattr(unknown_period, "_MOST_IN_A_ROW", 1000)
    mdp, rounds = fp.models.cosine(24, noise="bernoulli"), rounds_until(2e7)
    run = fp.trace(mdp, "pucrl2:period=unknown", 2e7, engine=engine, stats=True)
    last = np.flatnonzero(np.diff(run.periods))[-1] + 1
    (turn,) = [each for each in rounds if each.stop == run.starts[last] - 1]
    assert run.periods[-1] == 24 and turn.tested < turn.stop and run.result.visits.sum() == 2e7
    visits = np.array([stats.visits for stats in run.stats[last:]])
    assert visits.sum(axis=(1, 2, 3)).tolist() == (run.starts[last:] - run.starts[last] + turn.tested).tolist()
    assert (np.diff(visits, axis=0) <= np.maximum(visits[:-1], 1)).all()  # the doubling rule


@pytest.mark.parametrize("learner", ["pucrl2:period=unknown", "support:Varied:period=unknown"])
def test_the_learner_holds_every_step_by_the_period_that_it_found(learner):
    mdp = fp.models.garnet(5, 2, 3, noise="bernoulli")
    run = Run(Runner(prepare(mdp, learner, 2e4, 1, 200, "step")), 0, 0)
    outcome, stats = run.play(), run.engine.stats
    assert run.period == 3 and (stats.visits == outcome["visits"].ravel()).all() and stats.counts.sum() == 2e4
    assert stats.reward_sums.sum() == outcome["reward"][-1]


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_a_period_beyond_max_period_is_reported(noise):
    cycles = np.cos(2 * np.pi * np.arange(12) / 3) + np.cos(2 * np.pi * np.arange(12) / 4)
    mdp = fp.PeriodicMDP(np.ones((12, 1, 1, 1)), cycles[:, None, None], noise=noise)
    result = fp.simulate(mdp, "pucrl2:period=unknown,max_period=8", 1e5, runs=2, n_jobs=1)
    assert (result.periods <= 8).all() and result.misfit.all() and "Raise max_period" in " ".join(result.notes())


def test_a_search_turns_only_to_periods_that_can_be_played():
    wide = prepare(fp.models.cosine(8760), "pucrl2:period=unknown", 10, 1, 1, "auto")
    assert [wide.is_playable(period) for period in (7, 24, 8759, 8760)] == [True, True, False, True]
    apart = fp.PeriodicMDP(np.ones((2, 1, 2, 1)), [[[0, -np.inf]], [[-np.inf, 1]]])
    masked = prepare(apart, "pucrl2:period=unknown", 10, 1, 1, "auto")
    assert [period for period in range(1, 7) if masked.is_playable(period)] == [2, 4, 6]


def test_a_users_learner_is_reset_at_each_change():
    class Mine(support.Varied):
        def reset(self, task, rng):
            super().reset(task, rng)
            self.told = task.period

        def plan(self, stats, rng):
            assert stats.shape[0] == self.told
            return super().plan(stats, rng)

    run = fp.trace("cosine:period=15", Mine("unknown"), 1e7)
    assert run.periods[0] == 1 and run.periods[-1] == 15 == run.result.periods[0]
    assert all(len(policy) == period for policy, period in zip(run.policies, run.periods, strict=True))


def test_a_study_finds_each_period(tmp_path):
    plan = {"models": ["cosine"], "grid": {"period": [16, 32, 48]}, "learners": ["pucrl2:period=unknown"]}
    study = fp.sweep(plan | {"horizon": 1e5, "runs": 2}, tmp_path, n_jobs=1, progress=False)
    assert [study.result(period=period).periods.tolist() for period in (16, 32, 48)] == [[16] * 2, [32] * 2, [48] * 2]
