"""Where a regret curve is in its life: linear at first, then about √t, and logarithmic once the gaps are resolved.

What Theorem 1 bounds is the peak, the largest value of mean gap regret(t) / √(t ln t) over t ≥ 3.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array

LOGARITHMIC = 0.35  # an exponent in T below this counts as past √T
FIRST = 3  # before this step ln t < 1
_FIRST_STEPS = 10  # a peak before this step shows only which phases have come up
_SPAN_SHARE = 0.1  # of gap regret: a bias span below this cannot matter much
_WIDEST_GAP = 4  # the ratio of neighbouring checkpoints beyond which a peak between them could be far higher
_DECADE_POINTS = 11
_PAPERS_DELTA = 0.05


def root(times: ArrayLike) -> Array:
    """√(t ln t)"""
    times = np.asarray(times, float)
    return np.sqrt(times * np.log(times))


def delta_of(options: Mapping[str, object]) -> float:
    """The δ at which Theorem 1 is drawn for a learner with these options."""
    delta = options.get("delta")
    return delta if isinstance(delta, float) and 0 < delta < 1 else _PAPERS_DELTA


def peak_index(times: Array, mean: Array) -> int | None:
    """The checkpoint at which the mean curve [c] has its peak, if there is any from step 3 on."""
    first = int(np.searchsorted(times, FIRST))
    if first == times.size:
        return None
    return first + int(np.argmax(mean[first:] / root(times[first:])))


def is_bracketed(times: Array, index: int) -> bool:
    """Whether a peak at this checkpoint has near neighbours, so that no much higher one can lie unseen beside it."""
    around = np.append(FIRST, times)[index : index + 3]
    return bool((around[1:] <= _WIDEST_GAP * around[:-1]).all())


def is_early(times: Array, index: int) -> bool:
    """Whether a peak at this checkpoint has no rise before it that could be the learner's doing."""
    return bool(times[index] < _FIRST_STEPS or index == np.searchsorted(times, FIRST))


def gap_stands_in(span: float, gaps: Sequence[Array], regrets: Sequence[Array]) -> bool:
    """Whether gap regret can stand in for regret on a problem, given both at the horizon: [unit] for each learner.

    Their means differ by at most the bias span. That is harmless if it is small beside the larger gap regret of every
    pair of learners, or if regret's own noise is larger still.
    """
    means = sorted(np.nanmean(each) for each in gaps)
    runner_up = means[:2][-1]
    offsets = [(regret - gap)[~np.isnan(gap)] for gap, regret in zip(gaps, regrets, strict=True)]
    noise = max(
        np.hypot.reduce(np.abs(each)) / each.size for each in offsets
    )  # of a mean. Without noise it is at most the span
    return bool(span <= _SPAN_SHARE * runner_up or 2 * span < noise)


def last_decade(times: Array) -> Array:
    """Indices of up to `_DECADE_POINTS` checkpoints, evenly spread in ln t from T/10 to T, or of the last two."""
    first = max(0, min(int(np.searchsorted(times, times[-1] / 10)), times.size - 2))
    marks = np.geomspace(times[first], times[-1], _DECADE_POINTS)
    nearest = np.abs(np.log(times[first:, None] / marks)).argmin(axis=0)
    return first + np.unique(nearest)


def local_exponent(times: Array, mean: Array) -> Array:
    """[c]: the slope of ln(mean) on ln t over the decade around each checkpoint, cut at the curve's ends.

    It is NaN where the mean is not positive.
    """
    slopes = np.full(times.size, np.nan)
    positive = mean > 0
    if positive.sum() < 2:
        return slopes
    x, y = np.log(times[positive]), np.log(mean[positive])
    half_decade = np.log(10) / 2
    before = np.maximum(x - half_decade, x[0])
    after = np.minimum(x + half_decade, x[-1])
    rise = np.interp(after, x, y) - np.interp(before, x, y)
    slopes[positive] = rise / np.where(after > before, after - before, np.nan)
    return slopes
