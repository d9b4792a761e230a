"""Ranks, the differences that are beyond the noise, and a score over several problems.

A *unit* is a run or, with several model instances, an instance's mean. Units are independent of each other, but the
same unit of two learners, or on two models, may share random streams. So every test pairs them, which is valid
whether or not they do. Values are [learner, unit], lower is better, and NaN stands for a missing unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Array

RISK = 0.05  # of any false difference among all the pairs of one table
_ROUNDING = 1e-12


def mean_and_error(values: Array) -> tuple[Array, Array, Array]:
    """For each row: the mean, its standard error, and the number of units. What is unknown is NaN."""
    count = (~np.isnan(values)).sum(axis=1)
    size = np.abs(np.nan_to_num(values)).max(axis=1) + np.finfo(float).tiny  # squares of huge rewards would overflow
    mean = np.nansum(values, axis=1) / np.where(count > 0, count, np.nan)
    scatter = np.nansum(((values - mean[:, None]) / size[:, None]) ** 2, axis=1)
    return mean, size * np.sqrt(scatter / np.where(count > 1, count * (count - 1.0), np.nan)), count


def half_width(error: Array, count: Array) -> Array:
    return special.stdtrit(np.maximum(count - 1, 1), 0.975) * error


def holm(p: Array) -> Array:
    """p-values adjusted by Holm's step-down method, which holds under any dependence between the tests."""
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(p.size, 0, -1)), 1)
    return adjusted


@dataclass(frozen=True)
class Ranking:
    """mean, half, count, rank [learner]. difference, margin, p, apart [learner, learner], for row minus column."""

    mean: Array
    half: Array
    count: Array
    rank: Array
    difference: Array
    margin: Array
    p: Array
    apart: Array


def rank(values: Array) -> Ranking:
    """Rank rows that each have a unit, and test each pair by Student's t on the units that both have."""
    mean, error, count = mean_and_error(values)
    difference, errors, pairs = np.array([mean_and_error(row - values) for row in values]).swapaxes(0, 1)
    real = np.abs(difference) > _ROUNDING * np.maximum.outer(np.abs(mean), np.abs(mean))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        p = np.where(real & (pairs > 1), 2 * special.stdtr(np.maximum(pairs - 1, 1), -np.abs(difference / errors)), 1.0)
    upper = np.triu_indices(len(values), 1)
    p[upper] = p.T[upper] = holm(p[upper])
    # With missing units, the shared ones may order a pair otherwise than all of them do.
    apart = (p <= RISK) & (np.sign(difference) == np.sign(np.subtract.outer(mean, mean)))
    ranks = 1 + (mean[:, None] > mean).sum(axis=1)
    return Ranking(mean, half_width(error, count), count, ranks, difference, half_width(errors, pairs), p, apart)


def scores(problems: Sequence[Array], yardsticks: Sequence[Array]) -> Array:
    """[learner, unit]: values whose mean is the score, and whose spread is its sampling error.

    The score is the mean over problems of r = mean(x) / mean(u), for a learner's regret x and the yardstick's u.
    A unit moves r by (x − r·u) / mean(u), to first order. These are added over the problems unit by unit, which
    keeps what their shared streams have in common. Where problems differ in units, they are pooled to the fewest.
    """
    units = min(len(yardstick) for yardstick in yardsticks)
    ratios, moves = [], []
    for values, yardstick in zip(problems, yardsticks, strict=True):
        scale = np.nanmean(yardstick)
        ratios.append(np.nanmean(values, axis=1) / scale)
        move = (values - ratios[-1][:, None] * np.where(np.isnan(yardstick), scale, yardstick)) / scale
        padded = np.pad(move, ((0, 0), (0, -move.shape[1] % units)), constant_values=np.nan)
        pooled = padded.reshape(len(move), -1, units)
        filled = (~np.isnan(pooled)).sum(axis=1)
        moves.append(np.nansum(pooled, axis=1) / np.where(filled > 0, filled, np.nan))
    total = np.mean(moves, axis=0)
    total[np.isnan(total).all(axis=1), 0] = 0  # no unit is in every problem: a score, but no interval
    return np.mean(ratios, axis=0)[:, None] + total - np.nanmean(total, axis=1, keepdims=True)
