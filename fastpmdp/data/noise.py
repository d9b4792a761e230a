"""The logged rewards of each group of steps, as a small law that a model can pay."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from . import groups

SLICES = 4  # of a group with too many different rewards to keep; each becomes two
MOST_REWARDS = 2 * SLICES


class Law(NamedTuple):
    """Arrays of one length: in `group`, the `reward` stands for `steps` logged ones, which may be a fraction."""

    group: Array
    reward: Array
    steps: Array


def summarise(group: Array, reward: Array) -> Law:
    """At most `MOST_REWARDS` rewards for each group, from groups [T] that are numbered from 0, and rewards [T].

    A group with no more than that keeps them as they are. Any other keeps its mean, variance and skewness.
    """
    order = groups.in_order(group, np.argsort(reward))
    group = group[order]
    reward = reward[order]
    first = np.flatnonzero(np.r_[True, (group[1:] != group[:-1]) | (reward[1:] != reward[:-1])])
    exact = Law(group[first], reward[first], np.diff(first, append=group.size))
    too_many = np.bincount(exact.group) > MOST_REWARDS
    if not too_many.any():
        return exact

    sizes = np.bincount(group)
    rank = np.arange(group.size) - (np.cumsum(sizes) - sizes)[group]
    slices = group * SLICES + rank * SLICES // sizes[group]
    rows = too_many[group]
    sliced = _two_points(slices[rows], reward[rows])
    kept = ~too_many[exact.group]
    return Law(
        np.concatenate((exact.group[kept], sliced.group // SLICES)),
        np.concatenate((exact.reward[kept], sliced.reward)),
        np.concatenate((exact.steps[kept], sliced.steps)),
    )


def _two_points(group: Array, reward: Array) -> Law:
    """For each group of sorted rows, the two rewards that have its first three moments (Gaussian quadrature).

    With skewness γ they lie γ/2 ± √(1 + γ²/4) standard deviations from the mean, and never outside the group's range.
    """
    names, group = groups.compact(group, int(group.max()) + 1)
    steps = np.bincount(group)
    lowest = reward[np.cumsum(steps) - steps]
    highest = reward[np.cumsum(steps) - 1]
    width = np.where(highest > lowest, highest - lowest, 1)  # cubes of huge rewards would overflow

    mean = groups.means(group, reward)
    deviation = (reward - mean[group]) / width[group]
    square = deviation * deviation
    variance = np.bincount(group, square) / steps
    skewness = np.bincount(group, square * deviation) / steps / np.where(variance > 0, variance, 1) ** 1.5

    root = np.sqrt(1 + skewness**2 / 4)
    below = skewness / 2 - root
    above = skewness / 2 + root
    points = np.clip(mean + width * np.sqrt(variance) * np.array([below, above]), lowest, highest)
    shares = np.array([above, -below]) / (2 * root)
    return Law(np.tile(names, 2), points.ravel(), (steps * shares).ravel())
