"""Means that rare runs carry. Student's interval does not hold such a mean, so no verdict may rest on it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array
from .kinds import is_sampling

LIFT = 0.25  # a run carries a mean if it lifts that of the other runs by more than this share
OUTLIER_RISK = 0.001  # the chance that the largest of some normal values is taken for an outlier
SAFE_HORIZON = 10**5  # up to here, PSRL's intervals held on `cosine` under the doubling rule too


def carried_by_one(values: Array) -> bool:
    """Whether the largest of the values [run] carries their mean. NaN stands for a missing run.

    It does if it lifts the mean of the others by more than `LIFT`, and is an outlier by Grubbs's test.
    """
    values = np.sort(values[~np.isnan(values)])
    count = values.size
    if count < 3 or values[0] == values[-1]:
        return False
    values = values / np.abs(values).max()  # squares of huge rewards would overflow
    others = values[:-1]
    excess = values[-1] - others.mean()
    if excess / count <= LIFT * abs(others.mean()):
        return False
    noise = others.std(ddof=1) * math.sqrt(count / (count - 1))
    return bool(excess > noise * special.stdtrit(count - 2, 1 - OUTLIER_RISK / count))


def is_carried(settings: Mapping[str, Any], runs: Array, units: Array) -> bool:
    """Whether a few runs carry a learner's mean, given the final gap regret of its `runs` and of its `units`."""
    return has_rare_runs(settings) or carried_by_one(runs) or carried_by_one(units)


def has_rare_runs(settings: Mapping[str, Any]) -> bool:
    """Whether these are long runs of posterior sampling without the guard, or under the doubling rule.

    An unlucky start can then lock out the best action for most of a run. Such runs carry the true mean, but are so rare
    that half of all samples of 30 show no sign of them.
    """
    options = settings["options"]
    if not is_sampling(settings["learner"], options) or settings["horizon"] <= SAFE_HORIZON:
        return False
    rule = options.get("rule", "doubling")  # release 0.1.0 had no other
    return rule == "doubling" or (rule != "dynamic" and not options.get("guard"))
