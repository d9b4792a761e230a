"""The reward range (low, high): its default, and the map by which learners see it as [0, 1]."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError, shown
from .arrays import MAX_REWARD, numeric

MIN_FILL = 0.5  # the share of (0, 1) that rewards must span for it to be their range
SLACK = 1e-7  # of the range's width: float32 rounding of a reward that sits on an end


def default_range(lowest: float, highest: float, noise: str = "none") -> tuple[float, float]:
    """The range of rewards that run from `lowest` to `highest`, when none is given.

    It is (0, 1) if they lie in it and either fill half of it or are chances of Bernoulli noise. Otherwise it is
    their own ends, so that a learner does the same whatever the units are.
    """
    fits = lowest >= 0 and highest <= 1
    fills = highest - lowest >= MIN_FILL - SLACK
    if fits and (fills or noise == "bernoulli"):
        return 0.0, 1.0
    return float(lowest), float(highest)


def checked_range(given: Sequence[float]) -> tuple[float, float]:
    """A user's range as two floats."""
    ends = numeric("reward_range", given).astype(float)
    if ends.shape != (2,) or not (np.abs(ends) <= MAX_REWARD).all() or ends[0] > ends[1]:
        raise InputError(f"reward_range must be two finite numbers (low, high), not {shown(given)}")
    return float(ends[0]), float(ends[1])


def outside(rewards: ArrayLike, reward_range: tuple[float, float]) -> Array:
    """Booleans of the shape of `rewards`: which of them lie outside the range by more than rounding."""
    low, high = reward_range
    slack = SLACK * (high - low)
    return np.less(rewards, low - slack) | np.greater(rewards, high + slack)


def to_unit(rewards: ArrayLike, reward_range: tuple[float, float]) -> Array:
    """Rewards as learners see them: (r - low)/(high - low), cut to [0, 1]. A range of no width maps to 0."""
    low, high = reward_range
    width = high - low if high > low else 1.0
    return np.clip(np.subtract(rewards, low) / width, 0, 1)
