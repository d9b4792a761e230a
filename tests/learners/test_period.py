"""Learning without being told the period."""

import numpy as np
import pytest

import fastpmdp as fp
import support
import twins
from fastpmdp.engines.episode import FINISHED
from fastpmdp.simulation.parallel import prepare
from fastpmdp.simulation.runs import Game, Player


def repeated(mdp, times):
    return fp.PeriodicMDP(np.tile(mdp.transitions, (times, 1, 1, 1)), np.tile(mdp.rewards, (times, 1, 1)))


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_the_scores_and_counts_are_those_of_the_steps(noise):
    mdp, learner = fp.models.garnet(5, 2, 3, noise=noise), "support:Varied:period=unknown"
    game = Game(Player(prepare(mdp, learner, 3000, 1, 200, "step")), 0, 0)
    while game.advance() != FINISHED:
        pass
    log = fp.trace(mdp, learner, 3000, log=True).log
    for period in (1, 3, 7, 16, 17, 32):
        assert game.search.scores()[period][:2] == pytest.approx(twins.period_scores(log, period, 5))
    pair = np.ravel_multi_index(((log["step"] - 1) % 3, log["state"], log["action"]), (3, 5, 2))
    known, n, sums = game.engine.stats, np.bincount(pair), np.bincount(pair, log["reward"])
    assert game.period == 3 and (known.visits == n).all() and known.rows.weight.sum() == 3000
    np.testing.assert_allclose(known.reward_sums, sums)
    np.testing.assert_allclose(
        known.reward_scatter, np.bincount(pair, (log["reward"] - (sums / n)[pair]) ** 2), atol=1e-9
    )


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
    seeking, told = (fp.simulate(model, f"pucrl2:period={x}", 1e6, runs=6) for x in ("unknown", period))
    assert (seeking.periods == period).all() and (told.periods == period).all() and not seeking.misfit.any()
    assert seeking.gap_regret[:, -1].mean() < 1.25 * told.gap_regret[:, -1].mean()


def test_a_true_period_is_seldom_dropped():
    """With δ near 1 the bound is still kept. A test without its threshold and its mixture would drop it at once."""
    mdp = fp.models.garnet(2, 1, 1, noise="bernoulli")
    periods = fp.simulate(mdp, "pucrl2:period=unknown,max_period=3,delta=0.3", 300, runs=300, n_jobs=1).periods
    assert (periods != 1).mean() < 0.3
    log = fp.trace(mdp, "uniform", 300, log=True).log
    assert twins.period_scores(log, 2, 2)[0] > twins.period_scores(log, 1, 2)[0]


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_a_period_beyond_the_longest_tried_is_reported(noise):
    cycles = np.cos(2 * np.pi * np.arange(12) / 3) + np.cos(2 * np.pi * np.arange(12) / 4)
    mdp = fp.PeriodicMDP(np.ones((12, 1, 1, 1)), cycles[:, None, None], noise=noise)
    result = fp.simulate(mdp, "pucrl2:period=unknown,max_period=8", 1e5, runs=2)
    assert result.misfit.all() and "Raise max_period" in " ".join(result.notes())


def test_it_leaps_and_a_users_learner_is_reset_at_each_change():
    class Mine(support.Varied):
        resets = []

        def reset(self, task, rng):
            super().reset(task, rng)
            self.resets.append(task.period)

    run = fp.trace("cosine:period=15", Mine("unknown"), 1e12)
    assert Mine.resets == run.periods[np.flatnonzero(np.diff(run.periods, prepend=0))].tolist()
    assert Mine.resets[0] == 1 and Mine.resets[-1] == 15 == run.result.periods[0]
    assert all(len(policy) == period for policy, period in zip(run.policies, run.periods, strict=True))
