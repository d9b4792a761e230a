"""Given policies: their forms, their long run, and `fastpmdp solve` with policy files."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import chains
import fastpmdp as fp
import naive
from fastpmdp.cli import main
from fastpmdp.exact import chains as exact_chains
from fastpmdp.exact.evaluation import policy_gains
from fastpmdp.mdp.policies import as_policy

seeds = st.integers(0, 10**6)


def check(mdp, weights, tolerance=1e-12):
    """Compare with the slow twin, for probabilities [M, S, A]."""
    length = math.lcm(len(weights), mdp.period)
    long = np.tile(weights, (length // len(weights), 1, 1))
    star = naive.limit_by_squaring(naive.dense(mdp), long)
    rewards = (long * np.tile(mdp.rewards, (length // mdp.period, 1, 1))).sum(axis=2)
    np.testing.assert_allclose(policy_gains(mdp, weights).ravel(), star @ rewards.ravel(), rtol=0, atol=tolerance)
    if len(weights) == mdp.period:
        value = fp.evaluate(mdp, weights)
        occupancy = star[mdp.start].reshape(mdp.period, -1, 1) * weights
        np.testing.assert_allclose(value.occupancy, occupancy, rtol=0, atol=tolerance)
        assert value.gain == pytest.approx(star[mdp.start] @ rewards.ravel(), abs=tolerance)


@given(seeds, st.integers(1, 2), st.sampled_from([1, 2, 3, 6]), st.booleans())
def test_small_chains_of_every_structure(seed, branching, period, random):
    rng = np.random.default_rng(seed)
    transitions = np.eye(5)[rng.integers(5, size=(branching, 3, 5, 2))].mean(axis=0)
    transitions[:, 3:, 0] = np.eye(5)[3:]  # traps
    weights = rng.dirichlet([1, 1], (period, 5)) if random else np.eye(2)[rng.integers(2, size=(period, 5))]
    check(chains.with_rewards(transitions, seed, start=1), weights)


@pytest.mark.parametrize("name", [*chains.AWKWARD, "sticky at 1e-15"])
def test_awkward_chains(name):
    mdp = chains.AWKWARD.get(name) or chains.sticky(1e-15)
    check(mdp, np.random.default_rng(0).dirichlet([1, 1], mdp.rewards.shape[:2]))


@pytest.mark.parametrize("leak, iterated", [(0, True), (1e-15, False)])
def test_large_sparse_chains(leak, iterated, monkeypatch):
    """A start that leads to two islands. A leak between them is too small for iteration to see, yet decides all."""
    size, rng = 211, np.random.default_rng(0)
    p = np.zeros((size, size))
    p[0, [0, 1, 150]] = 0.5, 0.2, 0.3
    for low, high in ((1, 100), (100, size)):
        for s in range(low, high):
            p[s, rng.choice(np.arange(low, high), 5, replace=False)] = rng.dirichlet(np.ones(5))
    p[1:100, 150] = leak
    mdp = fp.PeriodicMDP(
        sparse.csr_array(np.vstack([p, p])), rng.random((2, size, 1)) + (np.arange(size) > 99)[:, None]
    )
    if iterated:
        monkeypatch.delattr(exact_chains, "Reduction")
    check(mdp, np.ones((2, size, 1)))


def test_models_too_large_to_be_dense():
    for mdp in (fp.models.garnet(20_000, 2, 3, branching=3), fp.models.riverswim(2000)):
        best = fp.solve(mdp)
        assert fp.evaluate(mdp, best.policy).gain == pytest.approx(best.gain, abs=1e-12)


def test_a_forbidden_action_spoils_only_the_gains_that_depend_on_it():
    transitions = np.eye(4)[[[[0, 1], [2, 1], [2, 2], [3, 0]]]]
    mdp = fp.PeriodicMDP(transitions, [[[1, 0], [0, 0], [-np.inf, 5], [7, 0]]])
    np.testing.assert_array_equal(policy_gains(mdp, np.array([[0, 0, 0, 1]])), [[1, np.nan, np.nan, 1]])


def test_a_penalty_that_is_not_paid_costs_no_digits():
    assert fp.evaluate(chains.climb(-1e20), [1, 0]).gain == pytest.approx(8 / 3, abs=1e-14)


@pytest.mark.parametrize(
    "policy", [[1, 0], [[1.0, 0.0]], ["climb", "rest"], np.array([["climb", "rest"]]), ["climb", 0], [[[0, 1], [1, 0]]]]
)
def test_forms_of_a_policy(policy):
    assert fp.evaluate(chains.climb(), policy).gain == pytest.approx(8 / 3)


def test_faults_out_of_the_policys_reach_are_mended():
    assert as_policy(chains.climb(), [0, 1]).tolist() == as_policy(chains.climb(), [0, -1]).tolist() == [[0, 0]]
    assert as_policy(chains.climb(), [[[1, 0], [0.5, 0.5]]]).tolist() == [[[1, 0], [1, 0]]]


@pytest.mark.parametrize(
    "policy, message",
    [
        ([1, 1], "not allowed: phase 0, state high, action climb"),
        ([[[0.9, 0.1], [0.9, 0.1]]], "not allowed: phase 0, state high, action climb"),
        ([1, -1], "no action for phase 0, state high"),
        ([0, 2], "state high is 2"),
        ([0.5, 0], "state low is 0.5"),
        ([None, 0], "state low is nan"),
        (["clmb", "rest"], "'clmb', but the model has rest, climb"),
        ([[[0.5, 0.4], [1, 0]]], "state low sum to 0.9"),
        ([[[1.5, -0.5], [1, 0]]], "action rest is 1.5"),
        ([0, 0, 0], r"shape \(3,\)"),
        ({0: 1}, "or a file, not {0: 1}"),
        ([[0], [0, 1]], "rectangular"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(fp.InputError, match=message):
        fp.evaluate(chains.climb(), policy)


def test_the_command_prices_a_rule_against_the_best(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chains.climb().save("climb.npz")
    (tmp_path / "today.csv").write_text("state,action\nlow,rest\n")
    assert main(["solve", "climb.npz", "--policy", "today.csv", "--out", "best.csv"]) == 0
    text = capsys.readouterr().out
    assert "today.csv earns 1 a step, 1.66667 less" in text and "state high, action climb" in text
    assert main(["solve", "climb.npz", "--policy", "best.csv", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["policy_gain"], found["policy_loss"], found["forbidden"]) == (pytest.approx(8 / 3), 0, 1)
    assert main(["solve", "climb.npz", "--policy", "today.csv", "--out", "./today.csv"]) == 2
    assert "overwrite" in capsys.readouterr().err and (tmp_path / "today.csv").read_text().endswith("low,rest\n")


@pytest.mark.parametrize("seed", range(4))
def test_a_moving_front_reduces_a_banded_chain_as_the_dense_method_does(seed):
    """In any order of the states, with wells, one-way parts, closed classes and states that stand alone."""
    rng, states, width = np.random.default_rng(seed), 700, 24
    offset = np.subtract.outer(*[np.arange(states)] * 2)
    slope = 0.03 * np.sin(np.arange(states) / rng.uniform(20, 200))[:, None]
    chain = rng.random((states, states)) * np.exp(slope * offset.clip(-width, width)) * (abs(offset) <= width)
    if seed % 2:
        chain[:200, 200:] = chain[500:, :500] = 0
        chain[-5:] = chain[:, -5:] = 0
        chain[range(-5, 0), range(-5, 0)] = 1
    order = rng.permutation(states)
    chain = (chain / chain.sum(axis=1, keepdims=True))[order][:, order]
    front, dense = map(exact_chains.Reduction, (sparse.csr_array(chain), chain))
    assert max(stage.kept.size for stage in front.stages) < states / 3 and front.roots.size == dense.roots.size
    reward, origin = rng.random(states), rng.dirichlet(np.ones(states))
    np.testing.assert_allclose(front.average(reward), dense.average(reward), rtol=1e-12)
    np.testing.assert_allclose(front.occupancy(origin), dense.occupancy(origin), rtol=1e-10)
    bias = dense.bias(excess := reward - dense.average(reward))
    np.testing.assert_allclose(front.bias(excess), bias, atol=1e-9 * np.ptp(bias))
