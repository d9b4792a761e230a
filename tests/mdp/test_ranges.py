"""The default reward range, and the map to [0, 1]."""

import numpy as np
import pytest

import fastpmdp as fp
import naive
from fastpmdp.mdp.rewards import outside, to_unit


@pytest.mark.parametrize(
    ("rewards", "noise", "expected"),
    [
        ([0.2, 0.7], "none", (0, 1)),
        ([0.2, 0.69], "none", (0.2, 0.69)),
        ([0.2, 0.3], "bernoulli", (0, 1)),
        ([-0.1, 0.9], "none", (-0.1, 0.9)),
        ([2, 3], "bernoulli", (2, 3)),
    ],
)
def test_the_default_range(rewards, noise, expected):
    assert fp.PeriodicMDP([[[[1], [1]]]], [[rewards]], noise=noise).reward_range == expected


def test_learners_see_the_same_rewards_in_small_units():
    river = fp.models.riverswim()
    small = fp.PeriodicMDP(river.transitions, 0.01 * river.rewards)
    assert np.allclose(naive.unit_rewards(small), naive.unit_rewards(river), rtol=1e-15)


def test_the_map_allows_for_rounding_and_for_no_width():
    assert outside([np.float32(0.3), 0.3001, -0.0001], (0, 0.3)).tolist() == [False, True, True]
    assert to_unit([-np.inf, 1, 2, 3.0000001], (1, 3)).tolist() == [0, 0, 0.5, 1]
    assert to_unit([2], (2, 2)).tolist() == [0]
