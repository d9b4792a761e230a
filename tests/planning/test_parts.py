"""The public parts from which a planner can be written in Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastpmdp as fp
import naive
from fastpmdp.planning import backup, greedy, reward_radius, transition_radius


def test_the_radii_are_eq_1_and_2_for_numbers_and_arrays():
    visits = np.arange(24).reshape(3, 4, 2) ** 8  # 0 counts as 1
    for t in (1, 6000, 10**15):
        bonus, radius = naive.paper_radii(t, visits, 0.01)
        np.testing.assert_allclose(transition_radius(t, visits, 4 * 3, 2, 0.01), radius)
        np.testing.assert_allclose(reward_radius(t, visits, 4, 2, 0.01), bonus)
        assert transition_radius(t, 256, 4 * 3, 2, 0.01) == pytest.approx(radius.flat[2])
        assert reward_radius(t, 256, 4, 2, 0.01) == pytest.approx(bonus.flat[2])


@pytest.mark.parametrize("radius", [transition_radius, reward_radius])
@pytest.mark.parametrize("t, size, actions, delta", [(0, 4, 2, 0.1), (9, 0, 2, 0.1), (9, 4, 0, 0.1), (9, 4, 2, 1)])
def test_a_radius_that_has_no_meaning_is_refused(radius, t, size, actions, delta):
    with pytest.raises(fp.InputError, match="a radius needs"):
        radius(t, 5, size, actions, delta)


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_a_backup_agrees_with_its_twin_and_a_linear_programme(seed, states):
    rng = np.random.default_rng(seed)
    p_hat = rng.dirichlet(np.full(states, 0.3), (states, 3))
    p_hat[0, 1] = 0  # an unvisited pair
    rewards, radius = rng.random((states, 3)), rng.uniform(0, 2.5, (states, 3))
    rewards[0, 2], radius[-1, 1] = -np.inf, np.inf
    values = rng.normal(100, 5, states).round()  # with ties
    given_values = values.copy()
    q = backup(p_hat, rewards, radius, values)
    np.testing.assert_allclose(q, rewards + naive.l1_step(p_hat, radius, values), rtol=1e-13)
    assert q[0, 0] == pytest.approx(rewards[0, 0] + naive.l1_by_lp(p_hat[0, 0], radius[0, 0], values))
    assert (values == given_values).all()


def test_a_backup_takes_any_layout_and_one_radius(mdp):
    p, r, values = mdp.transitions[0], mdp.rewards[0], [3, 0, 2, 1]
    expected = backup(p, r, np.full((4, 2), 0.25), values)
    for radius in (0.25, np.float32(0.25), np.array(0.25)):
        np.testing.assert_array_equal(backup(np.asfortranarray(p), r.tolist(), radius, values), expected)
    np.testing.assert_allclose(backup(p.astype(np.float32), r, 0.25, values), expected, atol=1e-6)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"transitions": np.full((4, 2, 4), 0.3)}, "sum to 1.2"),
        ({"transitions": np.full((2, 4, 4), 0.25)}, r"\[S, A, S\]"),
        ({"transitions": np.full((4, 2, 4), np.nan)}, "nan"),
        ({"rewards": np.zeros((3, 4, 2))}, "one phase"),
        ({"rewards": np.full((4, 2), np.nan)}, "nan"),
        ({"radius": -1}, "0 or more"),
        ({"radius": np.nan}, "0 or more"),
        ({"values": [0, 1, 2]}, r"\[S\]"),
        ({"values": [0, 1, 2, np.nan]}, "finite"),
        ({"values": [0, 1, 2, -np.inf]}, "finite"),
    ],
)
def test_a_bad_backup(mdp, change, message):
    good = {"transitions": mdp.transitions[0], "rewards": mdp.rewards[0], "radius": 0.1, "values": np.zeros(4)}
    with pytest.raises(fp.InputError, match=message):
        backup(**good | change)


def test_ties_go_to_the_least_visited_action_and_then_the_lowest():
    q = [[0.3, 0.1 + 0.2, 0.3], [1, 1, 1], [1, 1 + 1e-9, 1], [-np.inf, 0, 0]]
    visits = [[5, 5, 4], [10**12 + 1, 10**12, 10**12], [0, 9, 0], [0, 2, 1]]
    assert greedy(q, visits).tolist() == [2, 1, 1, 2]
    assert greedy(q).tolist() == [0, 0, 1, 1]
    assert greedy(np.reshape(q, (2, 2, 3)), np.reshape(visits, (2, 2, 3))).tolist() == [[2, 1], [1, 2]]


@pytest.mark.parametrize(
    "q, visits, message",
    [([np.nan, 0], None, "numbers"), ([], None, "array"), ([0, 0], [1], "shape"), ([0, 0], [0.5, 1], "whole")],
)
def test_a_bad_choice(q, visits, message):
    with pytest.raises(fp.InputError, match=message):
        greedy(q, visits)


@pytest.mark.parametrize("method", ["cyclic", "modified"])
def test_visits_break_the_ties_of_a_plan(mdp, method):
    visits, alike = np.random.default_rng(0).integers(3, size=(3, 4, 2)), np.ones((3, 4, 2))
    assert not fp.extended_value_iteration(mdp.transitions, alike, 2, method=method).policy.any()
    plan = fp.extended_value_iteration(mdp.transitions, alike, 2, method=method, visits=visits)
    np.testing.assert_array_equal(plan.policy, visits.argmin(axis=2))
    untied = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0, 1e-9, method, visits=visits)
    np.testing.assert_array_equal(untied.policy, fp.solve(mdp).policy)
