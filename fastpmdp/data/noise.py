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
    reward = reward[groups.in_order(group, np.arange(group.size))]
    sizes = np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    for start, size in zip(starts[sizes > 1].tolist(), sizes[sizes > 1].tolist(), strict=True):
        reward[start : start + size].sort()
    first = groups.first_of_equals(reward, starts)
    different = np.diff(np.searchsorted(first, starts), append=first.size)
    too_many = different > MOST_REWARDS

    kept = np.repeat(~too_many, different)
    exact = Law(
        np.repeat(np.flatnonzero(~too_many), different[~too_many]),
        reward[first[kept]],
        np.diff(first, append=reward.size)[kept],
    )
    if not too_many.any():
        return exact
    lengths = np.diff(sizes[too_many, None] * np.arange(SLICES + 1) // SLICES).ravel()
    points, steps = _two_points(reward[np.repeat(too_many, sizes)], lengths)
    sliced = Law(np.repeat(np.flatnonzero(too_many), MOST_REWARDS), points.ravel(), steps.ravel())
    return Law(*map(np.concatenate, zip(exact, sliced, strict=True)))


def _two_points(reward: Array, lengths: Array) -> tuple[Array, Array]:
    """For L sorted slices of these `lengths`, two rewards [L, 2] and their steps [L, 2], with the same three moments.

    This is Gaussian quadrature. With skewness γ they lie γ/2 ± √(1 + γ²/4) standard deviations from the mean, and
    never outside the slice.
    """
    starts = np.cumsum(lengths) - lengths
    lowest = reward[starts]
    highest = reward[starts + lengths - 1]
    width = np.where(highest > lowest, highest - lowest, 1)
    unit = (reward - np.repeat(lowest, lengths)) / np.repeat(width, lengths)  # cubes of huge rewards would overflow

    mean = np.add.reduceat(unit, starts) / lengths
    deviation = unit - np.repeat(mean, lengths)
    square = deviation * deviation
    variance = np.add.reduceat(square, starts) / lengths
    skewness = np.add.reduceat(square * deviation, starts) / lengths / np.where(variance > 0, variance, 1) ** 1.5

    root = np.sqrt(1 + skewness**2 / 4)
    below = skewness / 2 - root
    above = skewness / 2 + root
    points = np.clip(lowest + width * (mean + np.sqrt(variance) * np.array([below, above])), lowest, highest)
    shares = np.array([above, -below]) / (2 * root)
    return points.T, (lengths * shares).T
