"""Whether an unknown period was found."""

import numpy as np

import fastpmdp as fp
from fastpmdp.simulation.found import missed_period, true_periods


def periods(transitions, rewards):
    mdp = fp.PeriodicMDP(transitions, rewards)
    return true_periods(mdp, fp.solve(mdp).reachable)


def test_a_model_that_repeats_itself_has_shorter_periods(mdp):
    transitions, rewards = np.tile(mdp.transitions, (4, 1, 1, 1)), np.tile(mdp.rewards, (4, 1, 1))
    assert periods(transitions, rewards) == [3, 6, 12]
    assert periods(transitions, rewards * np.repeat([1, 0.5, 1, 0.5], 3)[:, None, None]) == [6, 12]
    transitions[7, 2, 1] = np.roll(transitions[7, 2, 1], 1)
    assert periods(transitions, rewards) == [12]


def test_a_state_that_tells_the_phase_needs_no_period():
    swap = np.broadcast_to([[[0.0, 1.0]], [[1.0, 0.0]]], (2, 2, 1, 2))
    assert periods(swap, [[[0.1], [0.9]], [[0.5], [0.3]]]) == [1, 2]


def test_a_multiple_of_a_true_period_counts_as_found():
    ended = np.array([1, 4, 6, 12, 18, 24])
    settings = {"period": 12, "options": {"period": "unknown"}}
    assert ended[missed_period(ended, settings)].tolist() == [1, 4, 6, 18]
    assert ended[missed_period(ended, settings | {"true_periods": [6, 12]})].tolist() == [1, 4]
    assert not missed_period(ended, {"period": 12, "options": {"period": 4}}).any()
