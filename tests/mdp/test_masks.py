"""Forbidden pairs, and the penalties that stand in for them."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import chains
import fastpmdp as fp
import naive
from fastpmdp.mdp.model import model_notes

seeds = st.integers(0, 10**6)


def test_every_way_to_forbid_gives_one_model(mdp):
    allowed = chains.random_mask(mdp.rewards.shape, 0)
    p, r = np.where(allowed[..., None], mdp.transitions, np.nan), np.where(allowed, mdp.rewards + 2, np.nan)
    masked = fp.PeriodicMDP(p, r, allowed=allowed)
    assert masked.hash == fp.PeriodicMDP(mdp.transitions, np.where(allowed, r, -np.inf)).hash
    assert masked.hash == fp.PeriodicMDP(sparse.csr_array(p.reshape(-1, 4)), r, allowed=allowed.astype(int)).hash
    assert (pickle.loads(pickle.dumps(masked)).allowed == allowed).all()
    assert masked.reward_range == (np.nanmin(r), np.nanmax(r))
    assert not masked.transitions[~allowed].any() and not naive.unit_rewards(masked)[~allowed].any()
    assert (fp.PeriodicMDP(mdp.transitions, mdp.rewards, allowed=allowed[1]).allowed == allowed[1]).all()
    assert fp.PeriodicMDP(mdp.transitions, mdp.rewards, allowed=np.ones((4, 2), bool)).hash == mdp.hash


@pytest.mark.parametrize(
    "allowed, message",
    [
        ([[1, 1], [0, 0]], "no action is allowed at phase 0, state high, which can be reached"),
        ([[1, 1], [2, 0]], "true or false"),
        ([1, 0], r"\[S, A\] = \(2, 2\)"),
    ],
)
def test_bad_masks(allowed, message):
    with pytest.raises(fp.InputError, match=message):
        chains.climb(0, allowed=allowed)


def test_a_dead_end_is_fine_if_it_is_never_entered():
    for mdp in (fp.PeriodicMDP([[[[1, 0]], [[0, 0]]]], [[[2], [0]]]), chains.climb(0, allowed=[[1, 0], [0, 0]])):
        assert fp.solve(mdp).gain == mdp.rewards[0, 0, 0] and not mdp.allowed[0, 1].any()
        assert fp.evaluate(mdp, [0, 0]).gain == mdp.rewards[0, 0, 0] and fp.diameter(mdp) == np.inf
    with pytest.raises(fp.InputError, match="state 1, action 0 sum to 0.*allowed"):
        fp.PeriodicMDP([[[[0, 1]], [[0, 0]]]], [[[2], [0]]])


@given(seeds, st.sampled_from([1, 1e-3]))
def test_masked_models_agree_with_linear_programmes(seed, pace):
    """At the slow pace, policy iteration takes over."""
    full = fp.models.garnet(4, 3, 2, seed=seed)
    p = pace * full.transitions + (1 - pace) * np.eye(4)[:, None]
    mdp = fp.PeriodicMDP(p, full.rewards - 5, allowed=chains.random_mask((2, 4, 3), seed))
    best = fp.solve(mdp)
    assert best.gain == pytest.approx(naive.gain_by_lp(mdp.transitions, mdp.rewards), abs=1e-6)
    assert fp.evaluate(mdp, best.policy).gain == pytest.approx(best.gain, abs=1e-11)
    assert (np.isinf(best.gaps) == ~mdp.allowed).all() and best.gaps.min() == 0
    assert fp.diameter(mdp) == pytest.approx(naive.diameter_by_lp(mdp.transitions), rel=1e-5)


def test_equal_rewards_leave_a_forbidden_gap_infinite():
    best = fp.solve(fp.PeriodicMDP([[[[1], [1]]]], [[[-np.inf, 3]]]))
    assert (best.gain, best.policy.tolist(), best.gaps.tolist()) == (3, [[1]], [[[np.inf, 0]]])


def test_forbidden_pairs_have_no_part_in_variation_budgets():
    mdp = fp.PeriodicMDP(np.ones((2, 1, 2, 1)), [[[1, -np.inf]], [[3, 9]]])
    assert fp.variation_budgets(mdp, 4) == (6, 0)


@pytest.mark.parametrize("penalty", [-np.inf, -1e5, -1e6, -1e9, -1e12, -1e16, -1e20, -1e290])
def test_a_huge_penalty_gives_the_right_answer(penalty):
    best = fp.solve(chains.climb(penalty))
    assert best.gain == pytest.approx(8 / 3, abs=1e-11) and best.policy.tolist() == [[1, 0]]
    np.testing.assert_allclose(best.gaps, [[[5 / 3, 0], [0, 8 / 3 - penalty]]], rtol=1e-10)


@given(seeds, st.sampled_from([(1, 0), (1e-9, 0), (1, -1), (1, 1e6), (0, 0), (0, 5)]))
def test_penalties_of_many_sizes_act_as_a_mask(seed, units):
    full, allowed = fp.models.garnet(4, 3, 2, seed=seed), chains.random_mask((2, 4, 3), seed)
    rewards = units[0] * full.rewards + units[1]
    penalties = -(10.0 ** np.random.default_rng(seed).uniform(10, 30, allowed.shape))
    best = fp.solve(fp.PeriodicMDP(full.transitions, np.where(allowed, rewards, penalties)))
    masked = fp.solve(fp.PeriodicMDP(full.transitions, rewards, allowed=allowed))
    assert best.gain == pytest.approx(masked.gain, abs=1e-9 * (units[0] or 1))
    np.testing.assert_allclose(best.gaps[allowed], masked.gaps[allowed], atol=1e-8 * (units[0] or 1))


@pytest.mark.parametrize("size", [-1e20, -1e9, 1e20])
def test_a_huge_reward_that_is_paid_once_is_refused(size):
    transitions = np.eye(3)[[[[1, 1], [1, 2], [1, 2]]]]
    with pytest.raises(fp.InputError, match="phase 0, state 0, action 0 swamps.*allowed"):
        fp.solve(fp.PeriodicMDP(transitions, [[[size, size], [1, 2], [3, 4]]]))


def test_a_huge_penalty_that_cannot_be_avoided_counts():
    mdp = fp.PeriodicMDP(np.full((1, 2, 2, 2), 0.5), [[[1, 2], [-1e12, -3e12]]])
    assert fp.solve(mdp).gain == pytest.approx(1 - 5e11, rel=1e-12)


def test_costs_that_grow_smoothly_are_no_penalty():
    cost = np.linspace(0, 100, 2001) ** 2
    down = sparse.csr_array((np.ones(2001), (np.arange(2001), np.arange(2001) // 2)), (2001, 2001))
    assert fp.solve(fp.PeriodicMDP(down, -cost[None, :, None], start=2000)).gain == pytest.approx(0, abs=1e-8)


def test_a_penalty_is_paid_when_it_is_worth_it():
    transitions = [[[[1, 0], [0, 1]], [[1e-9, 1 - 1e-9]] * 2]]
    best = fp.solve(fp.PeriodicMDP(transitions, [[[0, -1e5], [1, 1]]]))
    assert best.policy[0, 0] == 1 and best.gain == pytest.approx((1e9 - 1e5) / (1e9 + 1), abs=1e-7)


def test_notes():
    assert "phase 0, state high, action climb" in "".join(model_notes(chains.climb()))
    (note,) = model_notes(chains.climb(-1e6))
    assert "-1e+06 at phase 0, state high, action climb" in note and "4e-06" in note and "allowed" in note
    for spec in ("cosine:period=4", "storage", "inventory", "deep_sea", "riverswim", chains.climb(-20)):
        assert model_notes(fp.models.make(spec)) == []
