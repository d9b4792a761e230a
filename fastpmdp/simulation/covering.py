"""Whether an optimist's confidence sets hold the true model."""

import math
from typing import Any

import numpy as np

from ..arrays import Array
from ..learners.stats import Stats
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import to_unit

_ROUNDING = 1e-12


def covers(sets: Any, stats: Stats, mdp: PeriodicMDP, reachable: Array) -> bool:
    """Whether every pair that can be played has its transitions and its mean reward within the sets.

    A learner's phase m must hold all the model's phases that it meets, which are n = m mod gcd(M, N).
    """
    period, states, actions = stats.shape
    phase = np.arange(math.lcm(period, mdp.period))
    meeting, state, action = np.nonzero((mdp.allowed & reachable[..., None])[phase % mdp.period])
    within = state * actions + action
    true_pairs = meeting % mdp.period * states * actions + within
    pairs = meeting % period * states * actions + within

    r_hat = (stats.reward_sums / np.maximum(stats.visits, 1)).ravel()[pairs]
    radius = sets.reward[pairs] - r_hat
    mean = to_unit(mdp.rewards.ravel()[true_pairs], mdp.reward_range)
    return bool((np.abs(mean - r_hat) <= radius + _ROUNDING).all() and sets.holds(pairs, mdp.matrix[true_pairs]).all())
