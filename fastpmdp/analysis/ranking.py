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
from .intervals import RISK, mean_and_error, student

_ROUNDING = 1e-12  # a difference below this share of the means is none


def holm(p: Array) -> Array:
    """p-values adjusted by Holm's step-down method, which holds under any dependence between the tests."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(p.size, 0, -1)), 1)
    return adjusted


@dataclass(frozen=True)
class Ranking:
    """`half` and `margin` are the half-widths of 95% intervals, and `apart` marks differences beyond the noise."""

    mean: Array  # [learner], as are the next three
    half: Array
    count: Array
    rank: Array
    difference: Array  # [learner, learner], row minus column, as are the others
    margin: Array
    ratio: Array  # the geometric mean of row over column, if that was tested, and else NaN
    p: Array
    apart: Array


def _paired(values: Array) -> Array:
    """[3, learner, learner]: the mean of row minus column, its standard error, and the units that both have."""
    return np.swapaxes([mean_and_error((row - values).T) for row in values], 0, 1)


def rank(values: Array, carried: Array, sizes: Array | None = None) -> Ranking:
    """Rank rows that each have a unit, and test each pair by Student's t on the units that both have.

    The chance of any false difference is `RISK`. A row whose mean is `carried` [learner] by a few runs is not tested.
    Where units differ in scale, the largest would drown all differences. So two rows whose `sizes` [learner, unit]
    are given and positive are tested by the logarithms of their ratios.
    """
    mean, error, count = mean_and_error(values.T)
    difference, errors, pairs = _paired(values)
    margin = student(pairs) * errors
    effect = difference
    ratio = np.full(difference.shape, np.nan)
    if sizes is not None:
        positive = ~(sizes <= 0).any(axis=1, keepdims=True)
        logs, log_errors, _ = _paired(np.log(np.where(positive, sizes, np.nan)))
        ratio = np.exp(logs)
        effect = np.where(np.isnan(logs), difference, logs)
        errors = np.where(np.isnan(logs), errors, log_errors)

    tested = (pairs > 1) & ~np.logical_or.outer(carried, carried) & (effect != 0)
    tested &= np.abs(difference) > _ROUNDING * np.maximum.outer(np.abs(mean), np.abs(mean))
    p = np.ones(difference.shape)
    with np.errstate(divide="ignore", over="ignore"):  # a difference that is the same in every unit has no error
        p[tested] = 2 * special.stdtr(pairs[tested] - 1, -np.abs(effect[tested] / errors[tested]))
    upper = np.triu_indices(len(values), 1)
    p[upper] = p.T[upper] = holm(p[upper])

    # The ratios, or the units that both have, may order a pair otherwise than its means do.
    apart = (p <= RISK) & (np.sign(effect) == np.sign(np.subtract.outer(mean, mean)))
    ranks = 1 + (mean[:, None] > mean).sum(axis=1)
    return Ranking(mean, student(count) * error, count, ranks, difference, margin, ratio, p, apart)


def is_plainly_worse(losses: Array, rival: Array) -> bool:
    """Whether regret [unit] is more than twice a rival's, or higher in every unit that both have.

    A few units prove nothing of others like them, so a test may fail to tell such learners apart.
    """
    mean, rivals_mean = np.nanmean(losses), np.nanmean(rival)
    excess = (losses - rival)[~np.isnan(losses - rival)]
    always = excess.size > 0 and (excess > _ROUNDING * abs(mean)).all()
    return bool(always or mean - rivals_mean > abs(rivals_mean))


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
        ratio = np.nanmean(values, axis=1) / scale
        move = (values - ratio[:, None] * np.where(np.isnan(yardstick), scale, yardstick)) / scale
        ratios.append(ratio)
        moves.append(_pooled(move, units))
    total = np.mean(moves, axis=0)
    total[np.isnan(total).all(axis=1), 0] = 0  # no unit is in every problem: a score, but no interval
    return np.mean(ratios, axis=0)[:, None] + total - np.nanmean(total, axis=1, keepdims=True)


def _pooled(values: Array, units: int) -> Array:
    """[learner, units]: the means of every `units`-th value."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % units)), constant_values=np.nan)
    groups = padded.reshape(len(values), -1, units)
    return mean_and_error(groups.swapaxes(0, 1))[0]


def shares(problems: Sequence[Array], yardsticks: Sequence[Array]) -> Array:
    """[learner, unit]: the score of each unit alone, without the noise in the yardstick, which all learners share."""
    units = min(len(yardstick) for yardstick in yardsticks)
    pairs = zip(problems, yardsticks, strict=True)
    own = np.mean([_pooled(values / np.nanmean(yardstick), units) for values, yardstick in pairs], axis=0)
    return np.where(np.isnan(own).all(axis=1, keepdims=True), scores(problems, yardsticks), own)
