"""Where a regret curve is in its life: linear at first, then about √t, and logarithmic once the gaps are resolved.

What Theorem 1 bounds is the peak, the largest value of mean gap regret(t) / √(t ln t) over t ≥ 3.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array

LINEAR = 0.9  # an exponent in T above this counts as still linear
LOGARITHMIC = 0.35  # and one below this as past √T
FIRST = 3  # before this step ln t < 1
_WIDEST_GAP = 4  # the ratio of neighbouring checkpoints beyond which a peak between them could be far higher


def root(times: ArrayLike) -> Array:
    """√(t ln t)"""
    times = np.asarray(times, float)
    return np.sqrt(times * np.log(times))


def delta_of(options: Mapping[str, object]) -> float:
    """The δ at which Theorem 1 is drawn for a learner with these options."""
    delta = options.get("delta")
    return delta if isinstance(delta, float) and 0 < delta < 1 else 0.05


def peak_index(times: Array, mean: Array) -> int | None:
    """The checkpoint at which the mean curve [c] has its peak, if there is any from step 3 on."""
    first = int(np.searchsorted(times, FIRST))
    return first + int(np.argmax(mean[first:] / root(times[first:]))) if first < times.size else None


def is_bracketed(times: Array, index: int) -> bool:
    """Whether a peak at this checkpoint has near neighbours, so that no much higher one can lie unseen beside it."""
    around = np.append(FIRST, times)[index : index + 3]
    return bool((around[1:] <= _WIDEST_GAP * around[:-1]).all())


def last_decade(times: Array) -> Array:
    """Indices of up to 11 checkpoints, evenly spread in ln t from T/10 to T, or of the last two."""
    first = max(0, min(int(np.searchsorted(times, times[-1] / 10)), times.size - 2))
    marks = np.geomspace(times[first], times[-1], 11)
    return first + np.unique(np.abs(np.log(times[first:, None] / marks)).argmin(axis=0))


def local_exponent(times: Array, mean: Array) -> Array:
    """[c]: the slope of ln(mean) on ln t over the decade around each checkpoint, cut at the curve's ends.

    It is NaN where the mean is not positive.
    """
    slopes, positive = np.full(times.size, np.nan), mean > 0
    if positive.sum() > 1:
        x, y = np.log(times[positive]), np.log(mean[positive])
        before, after = (np.clip(x + side * np.log(10) / 2, x[0], x[-1]) for side in (-1, 1))
        rise = np.interp(after, x, y) - np.interp(before, x, y)
        slopes[positive] = np.divide(rise, after - before, out=np.full_like(rise, np.nan), where=after > before)
    return slopes
