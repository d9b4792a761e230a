"""Power laws: the slope of ln(mean regret) on ln x, with a bootstrap interval.

Cells share random streams, so a resample takes the same runs at every x. With several model instances it draws
instances, and then runs within each. Many runs are pooled in at most `BATCHES` batches, which are drawn whole.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.checks import InputError
from ..core.jit import Array
from ..models import arrays
from ..reporting.intervals import student

BATCHES = 200
RESAMPLES = 1000


@dataclass(frozen=True)
class Fit:
    """mean ≈ factor · x^exponent from x = `start` to `stop`, with a 95% interval (low, high) for the exponent.

    What could not be computed is NaN, and `note` says why.
    """

    exponent: float = math.nan
    low: float = math.nan
    high: float = math.nan
    factor: float = math.nan
    start: float = math.nan
    stop: float = math.nan
    points: int = 0
    note: str = ""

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

    low = high = math.nan
    units = int((counts.any(axis=1) if len(counts) > 1 else counts[0] > 0).sum(axis=0).min())
    if units < 2:
        notes.append("too few runs for an interval")
    else:
        means = _means(sums, counts, np.random.default_rng(0))
        means = means[~np.isnan(means).any(axis=1)]
        positive = (means > 0).all(axis=1)
        slopes = np.log(np.where(means > 0, means, 1)) @ slope_of
        # Percentiles are far too narrow for few runs, so the interval also covers Student's t on the same spread.
        half = student(units) * math.sqrt(units / (units - 1)) * float(slopes[positive].std() if positive.any() else 0)
        low = min(exponent - half, float(np.quantile(np.where(positive, slopes, -np.inf), 0.025, method="lower")))
        high = max(exponent + half, float(np.quantile(np.where(positive, slopes, np.inf), 0.975, method="higher")))
        if not positive.all():
            notes.append(f"{1 - positive.mean():.1%} of resamples have a mean <= 0, and count as any exponent")
    span = (float(x[kept].min()), float(x[kept].max()))
    return Fit(exponent, low, high, factor, *span, int(kept.sum()), "; ".join(notes))


def add_runs(sums: Array, counts: Array, runs: Any, values: Array) -> None:
    """Add values [run, point] to one instance's batches [batch, point]. NaN stands for a missing run."""
    batch = np.asarray(runs) % len(sums)
    np.add.at(sums, batch, np.nan_to_num(values))
    np.add.at(counts, batch, ~np.isnan(values))


def fit_exponent(x: Any, regret: Any) -> Fit:
    """The exponent of mean regret in x [point], from regret [run, point] or [instance, run, point]."""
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
