"""Where a regret curve is in its life: linear at first, then about √t, and logarithmic once the gaps are resolved.

What Theorem 1 bounds is the peak, the largest value of mean gap regret(t) / √(t ln t) over t ≥ 3.
The flags name the ways in which a cell's numbers, or an exponent fitted to them, can mislead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError
from ..simulation.diagnostics import CARRIED

REGRETS = ("regret", "gap_regret")
IN_WORDS = {"peak": "peak of gap regret / √(t ln t)", "seconds": "processor seconds a run"}
"""The measures whose names alone would not tell a reader what they are."""
FLAGS = {
    "carried": f"a few runs carry the mean: {CARRIED}",
    "wrong_period": "in some runs an unknown period was not found",
    "vacuous": "some runs ended before any transition data was used",
    "slow_mixing": "the bias span is so large that gap regret, and its peak, are no stand-in for regret",
    "one_horizon": "the learner is tuned to its horizon, so its exponent in T needs a grid of horizons",
    "linear": "regret still grows about linearly",
    "logarithmic": "regret has stopped growing like √T, so its exponent in a key is not Theorem 1's: read the peak's",
    "rising": "the peak lies at the horizon, so the true one is later and higher",
    "early": "the peak lies at the first checkpoint or in the first steps, so it says nothing of learning",
    "curved": "a power law does not fit within the sampling error, so the exponent is an average over the range",
    "coarse": "checkpoints are too few in the last decade to see the regime, or near the peak to find it",
    "unreachable": "optimistic learners may chase for ever a (phase, state) that cannot be reached, or not again",
    "nonpositive": "mean regret is 0 or less, which has no logarithm",
    "capped": "the planner reached its cap",
    "incomplete": "runs are missing",
}
OF_EXPONENTS = ("one_horizon", "linear", "logarithmic", "rising", "early", "curved", "coarse", "nonpositive")
"""These say nothing against a mean at the horizon."""

LOGARITHMIC = 0.35  # an exponent in T below this counts as past √T
FIRST = 3  # before this step ln t < 1
_FIRST_STEPS = 10  # a peak before this step shows only which phases have come up
_WIDEST_GAP = 4  # the ratio of neighbouring checkpoints beyond which a peak between them could be far higher
_DECADE_POINTS = 11
_PAPERS_DELTA = 0.05


def root(times: ArrayLike) -> Array:
    """√(t ln t)"""
    times = np.asarray(times, float)
    return np.sqrt(times * np.log(times))


def changes_of(settings: Mapping[str, Any]) -> Sequence[int]:
    """The steps after which the model changes."""
    return settings.get("changes", ())


def optimal_reward(settings: Mapping[str, Any], times: ArrayLike) -> Array:
    """The sum of the optimal gains in force up to each time. Regret is counted from it."""
    if not changes_of(settings):
        return settings["gain"] * np.asarray(times)
    starts = np.array([0, *changes_of(settings)])
    gains = np.array(settings["gains"])
    before = np.append(0, np.cumsum(gains[:-1] * np.diff(starts)))
    piece = np.searchsorted(starts, times, "right") - 1
    return before[piece] + gains[piece] * (times - starts[piece])


def refuse_changes(settings: Mapping[str, Any], what: str) -> None:
    """Regret starts afresh at each change, so one curve of a changing model passes through no regimes."""
    if changes_of(settings):
        remedy = "Use gap regret at one or more horizons, or play one piece, model.pieces[k], on its own"
        raise InputError(f"{what} has no meaning on a model that changes. {remedy}")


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
