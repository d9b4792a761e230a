"""A policy carries its labels, so another model takes it by name or refuses it."""

import copy
import pickle

import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.mdp.model import names_of
from fastpmdp.mdp.policies import as_policy, in_own_numbers, labelled
from fastpmdp.tables import policy_csv

NAMES = {"phase": ["am", "pm"], "state": ["w", "x", "y", "z"], "action": ["a", "b", "c"]}


def bandit(**pays):
    return fp.PeriodicMDP(np.ones((1, 1, len(pays), 1)), [[list(pays.values())]], labels={"action": list(pays)})


def twins():
    """One model in two numberings."""
    base = fp.models.garnet(4, 3, 2, seed=3)
    orders = dict(zip(NAMES, ([1, 0], [2, 0, 3, 1], [1, 2, 0]), strict=True))
    labels = {axis: np.array(NAMES[axis])[order] for axis, order in orders.items()}
    transitions = base.transitions[np.ix_(*orders.values(), orders["state"])]
    other = fp.PeriodicMDP(transitions, base.rewards[np.ix_(*orders.values())], labels=labels)
    return fp.PeriodicMDP(base.transitions, base.rewards, labels=NAMES), other


def test_every_axis_is_matched_by_label():
    one, other = twins()
    best = fp.solve(one)
    assert np.array_equal(as_policy(other, best.policy), fp.solve(other).policy)
    assert fp.evaluate(other, np.asarray(best.policy)).gain < best.gain - 0.05
    random = labelled(one, np.random.default_rng(0).dirichlet(np.ones(3), (2, 4)))
    assert fp.evaluate(other, random).gain == pytest.approx(fp.evaluate(one, random).gain)


def test_the_fixed_learner_and_policy_files_go_by_label(tmp_path):
    one, other = twins()
    policy = fp.solve(one).policy
    assert fp.simulate(other, fp.learners.Fixed(policy), 100, runs=1).gap_regret.max() == 0
    policy_csv.write(tmp_path / "policy.csv", names_of(other), in_own_numbers(other, policy))
    assert np.array_equal(as_policy(one, tmp_path / "policy.csv"), policy)


def test_a_number_that_means_another_action_is_not_played():
    policy = fp.solve(bandit(a=1, b=2)).policy
    assert fp.evaluate(bandit(b=2, c=-5), policy).gain == 2
    with pytest.raises(fp.InputError, match="plays the action b, but the model has only a, c"):
        fp.evaluate(bandit(a=2, c=-5), policy)


def test_numbers_are_labels_and_otherwise_positions():
    policy = fp.solve(bandit(**{"1": 0, "2": 1})).policy  # as from a log that never took action 0
    assert fp.evaluate(fp.PeriodicMDP(np.ones((1, 1, 3, 1)), [[[5, 6, 7]]]), policy).gain == 7
    assert fp.evaluate(bandit(a=5, b=6, c=7), policy).gain == 7
    assert fp.evaluate(bandit(**{"2": 5, "3": 6, "4": 7}), policy).gain == 5


def test_what_cannot_be_matched_is_refused():
    one, _ = twins()
    policy = fp.solve(one).policy
    for labels, message in [
        ({}, "for the phases am, pm, but the model has 0, 1. .*np.asarray"),
        (NAMES | {"phase": ["am", "noon"]}, "for the phases am, pm"),
        (NAMES | {"state": "wxyq"}, "no action for phase am, state q"),
        (NAMES | {"action": "def"}, "for the actions a, b, c"),
    ]:
        with pytest.raises(fp.InputError, match=message):
            fp.evaluate(fp.PeriodicMDP(one.transitions, one.rewards, labels=labels), policy)
    with pytest.raises(fp.InputError, match="period 4, but the model has 2"):
        fp.evaluate("cosine:period=2", fp.solve("cosine:period=4").policy)


def test_a_stationary_policy_holds_in_every_phase():
    one, other = twins()
    policy = fp.solve(one).policy
    for row in (policy[1], policy[1, :]):
        assert fp.evaluate(other, row).gain == pytest.approx(fp.evaluate(one, policy[1].tolist()).gain)
    assert (as_policy(fp.models.riverswim(period=3), fp.solve("riverswim").policy) == 1).all()


def test_it_is_an_array_whose_copies_keep_the_labels():
    policy = fp.solve(twins()[0]).policy
    copies = [policy.copy(), copy.deepcopy(policy), pickle.loads(pickle.dumps(policy)), (policy + 1) % 3]
    assert all(each.labels == policy.labels for each in copies)
    plain = np.asarray(policy)
    assert str(policy) == str(plain) and type(policy.sum()) is type(policy[0, 0]) is np.int64
    assert type(policy == 1) is type(policy[:, 0]) is type(policy.max(axis=0)) is np.ndarray
    assert policy.mean() == plain.mean() and policy.T.labels is None
