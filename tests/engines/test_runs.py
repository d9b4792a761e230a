"""Whole runs: both engines against each other, and against formulas at T = 1e12."""

import math

import numpy as np
import pytest
from scipy import stats

import chains
import fastpmdp as fp
import naive
import support


def features(result):
    middle = result.times.size // 2
    curves = [getattr(result, name)[:, c] for name in ("reward", "regret", "gap_regret") for c in (middle, -1)]
    return [
        *np.round(curves, 4),
        result.episodes,
        *result.visits.reshape(result.runs, -1).T[:: result.visits[0].size // 4],
    ]


def least_p_value(one, other):
    pairs = zip(features(one), features(other), strict=True)
    return min(stats.ks_2samp(x, y, method="asymp").pvalue for x, y in pairs)


@pytest.mark.parametrize(
    "model, learner",
    [
        ("cosine:noise=bernoulli", "pucrl2"),
        ("cosine:period=4", "pucrl2:period=6"),
        ("garnet:states=5,actions=2,period=3,branching=2", "ppsrl"),
        ("garnet:states=5,actions=2,period=3", "uniform"),
        ("riverswim:period=2", "ucrl3"),
        ("riverswim", "optimal"),
        ("garnet:states=5,actions=2,period=3,noise=bernoulli", "support:Varied:period=2"),
        ("garnet:states=12,actions=2,period=2", "pucrl2:scale=0.1"),
        ("cosine", "pucrlb:rule=vanishing"),
        *((name, "pucrl2") for name in chains.AWKWARD),
    ],
)
def test_whole_runs_have_the_same_law_on_both_engines(model, learner):
    mdp = chains.AWKWARD.get(model, model)
    step = fp.simulate(mdp, learner, 3e5, runs=400, seed=1, checkpoints=4, engine="step")
    assert least_p_value(step, fp.simulate(mdp, learner, 3e5, runs=400, seed=2, checkpoints=4, engine="leap")) > 1e-4


def test_auto_has_that_law_and_the_test_can_fail():
    def runs(learner, seed, engine):
        return fp.simulate("cosine", learner, 2e6, runs=300, seed=seed, checkpoints=4, engine=engine)

    step = runs("pucrl2", 1, "step")
    assert least_p_value(step, runs("pucrl2", 2, "auto")) > 1e-4
    assert least_p_value(step, runs("pucrl2:scale=1.05", 2, "auto")) < 1e-6


@pytest.mark.parametrize("horizon", [10**12, 10**15])
def test_flow_is_conserved_at_long_horizons(mdp, horizon):
    result = fp.simulate(mdp, support.Random(), horizon, runs=1)
    last = fp.trace(mdp, support.Random(), horizon, stats=True).stats[-1]
    t, counts = last.t, last.transition_counts
    surplus = np.roll(counts.sum(axis=(1, 2)), 1, axis=0) - counts.sum(axis=(2, 3))
    surplus[0, 0] += 1
    assert t > horizon / 10 and np.abs(surplus).sum() == 1 == surplus[(t - 1) % 3].sum()
    assert result.visits.sum(axis=(0, 2, 3)).tolist() == [(horizon + 2 - n) // 3 for n in range(3)]
    expected = counts.sum(-1, keepdims=True) * mdp.transitions
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=23).pvalue > 1e-4


@pytest.mark.parametrize("spec", ["cosine:period=15", "garnet:states=6,actions=2,period=8", "riverswim"])
def test_episodes_keep_to_the_papers_bound_at_1e12(spec):
    result = fp.simulate(spec, "pucrl2", 1e12, runs=4)
    pairs = result.visits[0].size
    assert math.log2(1e12 / pairs) < result.episodes.min() <= result.episodes.max() <= pairs * math.log2(8e12 / pairs)
    assert (result.visits.sum(axis=(1, 2, 3)) == 10**12).all()


@pytest.mark.parametrize("learner", ["optimal", "uniform"])
def test_a_fixed_policys_visits_have_their_mean_and_variance_at_1e12(mdp, learner):
    chosen = np.take_along_axis(mdp.transitions, fp.solve(mdp).policy[..., None, None], 2)[:, :, 0]
    p = chosen if learner == "optimal" else mdp.transitions.mean(2)
    visits = fp.simulate(mdp, learner, 1e12, runs=3000, checkpoints=2).visits.sum(-1).reshape(3000, -1)
    for node in range(12):
        mean, variance = naive.visit_moments(p, node)
        z = (visits[:, node] - 1e12 * mean) / math.sqrt(1e12 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(3000) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 3000))


def test_regret_keeps_its_precision():
    """On a deterministic cycle the optimal policy's regret after whole turns is exactly 0."""
    result = fp.simulate(chains.cycle(7, 3), "optimal", 21e13, runs=1)
    assert abs(result.regret[0, -1]) < 21e13 * 1e-14 and not result.gap_regret.any()


@pytest.mark.parametrize("chance", [1e-3, 1e-8])
def test_slow_mixing_keeps_the_mean_and_variance_of_visits_at_1e12(chance):
    mdp = chains.two_blocks(chance)
    visits = fp.simulate(mdp, "optimal", 1e12, runs=1500, checkpoints=3).visits.reshape(1500, -1)
    for node in range(4):
        mean, variance = naive.visit_moments(mdp.transitions[:, :, 0], node)
        z = (visits[:, node] - 1e12 * mean) / math.sqrt(1e12 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(1500) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 1500))


def test_large_rough_batches_keep_the_mean_and_variance_of_visits():
    mdp = fp.models.garnet(12, 1, 3)
    visits = fp.simulate(mdp, "optimal", 1e11, runs=2000, checkpoints=2).visits.reshape(2000, -1)
    for node in range(0, 36, 5):
        mean, variance = naive.visit_moments(mdp.transitions[:, :, 0], node)
        z = (visits[:, node] - 1e11 * mean) / math.sqrt(1e11 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(2000) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 2000))


@pytest.mark.parametrize("model", ["garnet:states=12,actions=2,period=2", "riverswim:states=30"])
def test_a_leaping_run_owes_nothing_to_those_before_it(model):
    """Runs in one block share their arrays, and a trace has its own."""
    block = fp.simulate(model, "pucrl2", 1e8, runs=3, n_jobs=1)
    alone = fp.trace(model, "pucrl2", 1e8, run=2).result
    np.testing.assert_array_equal(block.visits[2], alone.visits[0])
