"""Power laws: the slope of ln(mean regret) on ln x, with a bootstrap interval.

Cells share random streams, so a resample takes the same runs at every x. With several model instances it draws
instances, and then runs within each. Many runs are pooled in at most `BATCHES` batches, which are drawn whole.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import arrays
from .intervals import student

BATCHES = 200
RESAMPLES = 1000
CURVED_RISK = 0.01  # of calling a true power law curved; low, since a report holds many fits
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Fit:
    """mean ≈ factor · x^exponent from x = `start` to `stop`, with a 95% interval (low, high) for the exponent.

    What could not be computed is NaN, and `note` says why.
    `curved` is true if the points leave the power law by more than their sampling error.
    """

    exponent: float = math.nan
    low: float = math.nan
    high: float = math.nan
    factor: float = math.nan
    start: float = math.nan
    stop: float = math.nan
    points: int = 0
    note: str = ""
    curved: bool = False

    def __str__(self) -> str:
        interval = "" if math.isnan(self.low) else f" [{self.low:.2f}, {self.high:.2f}]"
        return "no fit" if math.isnan(self.exponent) else f"{self.exponent:.2f}{interval}"


def _means(sums: Array, counts: Array, rng: np.random.Generator | None) -> Array:
    """[resamples, points]: the mean over instances of the mean over runs. Without `rng`, of the sample itself."""
    size, instances = RESAMPLES if rng else 1, len(sums)

    def draw(n: int) -> Array:
        if rng is None:
            return np.ones((1, n))
        picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        return np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(float)

    total, weight = np.zeros((2, size, sums.shape[2]))
    for i, times in enumerate(draw(instances).T):
        live = counts[i].any(axis=1)
        picks = draw(int(live.sum()))
        runs = picks @ counts[i, live]
        total += times[:, None] * (picks @ sums[i, live]) / np.maximum(runs, 1)
        weight += times[:, None] * (runs > 0)
    return np.where(weight > 0, total / np.maximum(weight, 1), np.nan)


def fit_batches(x: Array, sums: Array, counts: Array) -> Fit:
    """The fit from the sums of regret and the numbers of runs, both [instance, batch, point]."""
    live = counts.any(axis=(1, 2))
    sums, counts = sums[live], counts[live]
    mean = _means(sums, counts, None)[0]
    notes = []
    for left_out, why in ((np.isnan(mean), "no runs"), (mean <= 0, "mean regret <= 0"), (x <= 0, "no logarithm")):
        if left_out.any():
            notes.append(f"left out for {why}: {', '.join(f'{value:g}' for value in x[left_out])}")
    kept = (mean > 0) & (x > 0)
    if np.unique(x[kept]).size < 2:
        return Fit(points=int(kept.sum()), note="; ".join([*notes, "fewer than two points to fit"]))
    logs, sums, counts = np.log(x[kept]), sums[..., kept], counts[..., kept]
    slope_of = (logs - logs.mean()) / ((logs - logs.mean()) ** 2).sum()
    exponent = float(np.log(mean[kept]) @ slope_of)
    with np.errstate(over="ignore"):
        factor = float(np.exp(np.log(mean[kept]).mean() - exponent * logs.mean()))

    low, high, curved = math.nan, math.nan, False
    units = int((counts.any(axis=1) if len(counts) > 1 else counts[0] > 0).sum(axis=0).min())
    if units < 2:
        notes.append(f"too few {'instances' if live.size > 1 else 'runs'} for an interval")
    else:
        means = _means(sums, counts, np.random.default_rng(0))
        means = means[~np.isnan(means).any(axis=1)]
        positive = (means > 0).all(axis=1)
        lost = 1 - positive.mean() if positive.size else 1.0
        if lost >= 0.025:  # such a resample could stand for any exponent, so both ends would be infinite
            notes.append(f"no interval: {lost:.1%} of resamples have a mean <= 0, which has no logarithm")
        else:
            resampled = np.log(means[positive])
            slopes, tail = resampled @ slope_of, (0.025 - lost) / (1 - lost)
            # Percentiles are far too narrow for few runs, so the interval also covers Student's t on the same spread.
            half = student(units) * float(_error(slopes, units))
            low = min(exponent - half, float(np.quantile(slopes, tail, method="lower")))
            high = max(exponent + half, float(np.quantile(slopes, 1 - tail, method="higher")))
            curved = _is_curved(logs, np.log(mean[kept]), resampled, units)
            if lost:
                notes.append(f"{lost:.1%} of resamples have a mean <= 0, and count as any exponent")
    span = (float(x[kept].min()), float(x[kept].max()))
    return Fit(exponent, low, high, factor, *span, int(kept.sum()), "; ".join(notes), curved)


def _error(resampled: Array, units: int) -> Array:
    """The standard error of a statistic, from its values over resamples of `units` runs or instances."""
    return math.sqrt(units / (units - 1)) * resampled.std(axis=0)


def _is_curved(logs: Array, observed: Array, resampled: Array, units: int) -> bool:
    """Whether ln(mean) [point] leaves its line in ln x by more than its `resampled` values [resample, point] explain.

    Each point's residual is tested, which finds a kink, and so is the quadratic term, which finds a gentle bend.
    Bonferroni's correction shares `CURVED_RISK` among these tests.
    """
    if np.unique(logs).size < 3:
        return False
    basis = np.linalg.qr(np.vander(logs - logs.mean(), 3, increasing=True))[0]

    def departures(y: Array) -> Array:
        return np.column_stack([y - y @ basis[:, :2] @ basis[:, :2].T, y @ basis[:, 2]])

    tests = 1 if logs.size == 3 else logs.size + 1  # three points can leave a line in one way only
    allowed = student(units, CURVED_RISK / tests) * _error(departures(resampled), units)
    return bool((np.abs(departures(observed[None])) > allowed + _ROUNDING).any())


def add_runs(sums: Array, counts: Array, runs: ArrayLike, values: Array) -> None:
    """Add values [run, point] to one instance's batches [batch, point]. NaN stands for a missing run."""
    batch = np.asarray(runs) % len(sums)
    np.add.at(sums, batch, np.nan_to_num(values))
    np.add.at(counts, batch, ~np.isnan(values))


def fit_exponent(x: ArrayLike, regret: ArrayLike) -> Fit:
    """The power law of mean regret in x: the least-squares line through (ln x, ln mean), with a bootstrap interval.

    Parameters
    ----------
    x : array [point]
    regret : array [run, point] or [instance, run, point]
        NaN stands for a missing run. A resample takes the same runs at every point.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = fp.fit_exponent([1, 4, 16], [[3, 6, 12], [5, 10, 20]])
    >>> print(fit, fit.curved)
    0.50 [0.50, 0.50] False
    """
    x, regret = arrays.numeric("x", x).astype(float), arrays.numeric("regret", regret).astype(float)
    if x.ndim != 1 or regret.ndim not in (2, 3) or regret.shape[-1] != x.size or regret.size == 0:
        raise InputError(f"x must be [point] and regret [run, point] or [instance, run, point], not {regret.shape}")
    if not np.isfinite(x).all() or np.isinf(regret).any():
        raise InputError("x and regret must be finite")
    regret = regret.reshape(-1, *regret.shape[-2:])
    sums, counts = np.zeros((2, len(regret), min(regret.shape[1], BATCHES), x.size))
    for i, values in enumerate(regret):
        add_runs(sums[i], counts[i], np.arange(len(values)), values)
    return fit_batches(x, sums, counts)
