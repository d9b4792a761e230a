"""Rewards that depend on the next state."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import fastpmdp as fp
from fastpmdp.mdp.rewards import from_outcomes

SHAPE = (2, 4, 3)


def tables():
    rng = np.random.default_rng(0)
    transitions = rng.random((*SHAPE, 4)) * (rng.random((*SHAPE, 4)) < 0.5)
    transitions[..., 0] += 0.1
    return transitions / transitions.sum(axis=3, keepdims=True), rng.normal(size=(*SHAPE, 4))


def test_each_transition_keeps_its_reward_and_the_range_covers_them():
    transitions, rewards = tables()
    mdp = fp.PeriodicMDP(transitions, np.where(transitions > 0, rewards, np.nan))
    paid = rewards[transitions > 0]
    assert np.array_equal(mdp.transition_rewards, paid)
    assert np.allclose(mdp.rewards, (transitions * rewards).sum(axis=3), atol=1e-15)
    assert mdp.reward_range == (paid.min(), paid.max())
    assert mdp.hash != fp.PeriodicMDP(transitions, mdp.rewards, mdp.reward_range).hash
    with pytest.raises(fp.InputError, match="next state .* outside reward_range"):
        fp.PeriodicMDP(transitions, rewards, (paid.min() + 0.01, paid.max()))


def test_every_form_and_copy_is_the_same_model(tmp_path):
    transitions, rewards = tables()
    rewards[1, 2, 0] = -np.inf
    rows = sparse.csr_array(transitions.reshape(-1, 4))
    forms = [
        fp.PeriodicMDP(transitions, rewards),
        fp.PeriodicMDP(transitions, sparse.csr_array(rewards.reshape(-1, 4))),
        fp.PeriodicMDP(sparse.coo_array(transitions), rewards),
        fp.PeriodicMDP(rows, sparse.coo_array(rewards)),
    ]
    for mdp in forms[::3]:
        mdp.save(tmp_path / "model.npz")
        forms += [fp.load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(mdp))]
    assert len({mdp.hash for mdp in forms}) == 1
    assert not any(mdp.transition_rewards.flags.writeable or mdp.allowed[1, 2, 0] for mdp in forms)
    with pytest.raises(fp.InputError, match=r"reshape\(N, S, A, S\)"):
        fp.PeriodicMDP(rows, sparse.csr_array(rewards.reshape(-1, 4)))


def test_rewards_that_ignore_the_next_state_are_rewards_by_pair():
    transitions, rewards = tables()
    mdp = fp.PeriodicMDP(transitions, np.repeat(rewards[..., :1], 4, axis=3))
    assert mdp.transition_rewards is None
    assert mdp.hash == fp.PeriodicMDP(transitions, rewards[..., 0]).hash


def test_minus_infinity_forbids_a_pair_only_where_it_can_be_paid():
    transitions = [[[[1, 0], [0.5, 0.5], [0, 0]], [[1, 0], [np.nan, 7], [0, 1]]]]
    rewards = [[[[1, -np.inf], [2, -np.inf], [-np.inf, -np.inf]], [[3, 0], [-np.inf, -np.inf], [0, 4]]]]
    assert fp.PeriodicMDP(transitions, rewards).rewards.tolist() == [[[1, -np.inf, -np.inf], [3, -np.inf, 4]]]


def test_functions_of_the_time_may_give_rewards_by_transition():
    transitions, rewards = tables()
    mdp = fp.PeriodicMDP.from_functions(lambda t: transitions[(t - 1) % 2], lambda t: rewards[(t - 1) % 2], 2)
    assert mdp.hash == fp.PeriodicMDP(transitions, rewards).hash


def test_a_reward_that_is_no_number_is_named():
    with pytest.raises(fp.InputError, match="state 1, action 0, next state 0 is nan"):
        fp.PeriodicMDP([[[[0, 1]], [[1, 0]]]], [[[[0, 1]], [[np.nan, 0]]]])


def test_a_large_sparse_model_needs_memory_only_for_its_entries():
    states = 200_000  # 320 GB if it were dense
    state = np.repeat(np.arange(states), 2)
    step = np.tile([0, 1], states)
    outcomes = (state, (state + step) % states, np.full(state.size, 0.5), 21.0 * step - 10)
    mdp = fp.PeriodicMDP(*from_outcomes(*outcomes, (1, states, 1)))
    assert mdp.reward_range == (-10, 11) and (mdp.rewards == 0.5).all()


def gamble():
    """In state 0, action 0 stays and pays -10 or 11, or moves and pays 3. State 1 has only action 1."""
    rows = [
        (0, 0, 0.1, 11),
        (0, 0, 0.3, -10),
        (0, 1, 0.5, 3),
        (0, 0, 0.1, 11),
        (0, 1, 0, 99),
        (1, 1, 1, 2),
        (3, 0, 1, 0),
    ]
    return fp.PeriodicMDP(*from_outcomes(*map(np.array, zip(*rows, strict=True)), (1, 2, 2)))


def test_outcomes_with_one_next_state_keep_their_own_rewards(tmp_path):
    mdp = gamble()
    assert mdp.payouts.first.tolist() == [0, 2, 3, 4, 5] and mdp.payouts.reward.tolist() == [-10, 11, 3, 2, 0]
    assert np.allclose(mdp.payouts.chance, [0.6, 0.4, 1, 1, 1])
    assert np.allclose(mdp.transition_rewards, [-1.6, 3, 2, 0])
    assert np.allclose(mdp.rewards, [[[0.7, 2], [-np.inf, 0]]]) and mdp.reward_range == (-10, 11)
    assert np.allclose(mdp.outcomes().probability, [0.3, 0.2, 0.5, 1, 1])
    mdp.save(tmp_path / "gamble.npz")
    assert fp.load_model(tmp_path / "gamble.npz").hash == pickle.loads(pickle.dumps(mdp)).hash == mdp.hash


def test_outcomes_serve_only_with_transitions_that_have_the_same_next_states():
    mdp = gamble()
    assert fp.PeriodicMDP(mdp.transitions, mdp.outcomes()).hash == mdp.hash
    for row in ([1, 0], [0.5, 0.5]):
        with pytest.raises(fp.InputError, match="same next states"):
            fp.PeriodicMDP(np.tile(row, (1, 2, 2, 1)), mdp.outcomes())
