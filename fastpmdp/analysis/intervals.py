"""95% intervals: Student's for a mean, order statistics for a quantile, and the bootstrap's for a power law.

The exponent is the slope of ln(mean regret) on ln x. Cells share random streams, so a resample takes the same runs at
every x. With several model instances it draws instances, and then runs within each. Many runs are pooled in at most
`BATCHES` batches, which are drawn whole.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import arrays
from ..simulation.diagnostics import carried_by_one

RISK = 0.05
BATCHES = 200
RESAMPLES = 1000
CURVED_RISK = 0.01  # of calling a true power law curved; low, since a report holds many fits
WIDE_BEND = 0.2  # a slope this far from the exponent needs no more than the usual evidence
_STRETCHES = 3  # the parts of the range whose slopes are compared with the exponent
_ROUNDING = 1e-9


def student(count: int | Array, risk: float = RISK) -> Array:
    """The point of Student's t that a mean of `count` samples passes, on either side, with chance `risk`."""
    return special.stdtrit(count - 1, 1 - risk / 2)


def mean_and_error(samples: Array) -> tuple[Array, Array, Array]:
    """Over the first axis: the mean, its standard error, and the number of samples.

    NaN stands for a missing sample, and for what cannot be had from those that are left.
    """
    count = (~np.isnan(samples)).sum(axis=0)
    mean = np.nansum(samples, axis=0) / np.where(count > 0, count, np.nan)
    size = np.abs(np.nan_to_num(samples)).max(axis=0) + np.finfo(float).tiny  # squares of huge rewards would overflow
    scatter = np.nansum(((samples - mean) / size) ** 2, axis=0)
    error = size * np.sqrt(scatter / np.where(count > 1, count * (count - 1.0), np.nan))
    return mean, error, count


def mean_interval(samples: Array) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its 95% interval, which is NaN for one sample."""
    mean, error, count = mean_and_error(samples)
    return mean, student(count) * error


def quantile_interval(values: Array, level: float, risk: float = RISK) -> tuple[float, float, float]:
    """A quantile of the runs [instance, run], and the ends of an interval that holds under any law.

    Each end misses with chance at most risk / 2, and is NaN if there are too few units for that.
    """
    values = values[~np.isnan(values).all(axis=1)]
    if not values.size:
        return math.nan, math.nan, math.nan
    quantile = float(np.nanquantile(values, level))
    low = -_upper_end(-values, 1 - level, risk / 2)
    high = _upper_end(values, level, risk / 2)
    return quantile, float(np.minimum(low, quantile)), float(np.maximum(high, quantile))


def _upper_end(values: Array, level: float, risk: float) -> float:
    """The least run that lies below the true quantile with chance at most `risk`, or NaN if none does.

    Of n independent runs, a binomial number lies below the quantile. The runs of one instance are not independent,
    so each instance counts as the share of its runs that do. A sum of n such shares is at most binomial in the convex
    order (Hoeffding, 1963). So with chance 1 − risk it is at most the mean of the binomial's worst `risk`.
    """
    from scipy import stats

    present = ~np.isnan(values)
    runs = present.sum(axis=1, keepdims=True)
    independent = len(values) == 1 or runs.max() == 1
    units = int(runs.sum()) if independent else len(values)
    below = stats.binom.ppf(1 - risk, units, level)
    if independent:
        weights = np.ones(units)
    else:
        weights = (present / runs)[present]
        counts = np.arange(below, units + 1)
        below += (counts - below) @ stats.binom.pmf(counts, units, level) / risk
    order = np.argsort(values[present])
    beyond = values[present][order][np.cumsum(weights[order]) > below + _ROUNDING * units]
    return float(beyond[0]) if beyond.size else math.nan


def fewest_units(level: float, risk: float = RISK) -> int:
    """The runs or instances that `quantile_interval` needs for both ends."""
    return math.ceil(math.log(risk / 2) / math.log1p(-min(level, 1 - level)))


class RunningInterval:
    """`mean_interval` for samples that arrive in blocks. It sums their deviations from the first one."""

    def __init__(self, block: Array) -> None:
        self.base = block[0].copy()
        self.size = np.abs(block).max() or 1.0
        self.count = 0
        self.sums = np.zeros(self.base.shape)
        self.squares = np.zeros(self.base.shape)
        self.add(block)

    def add(self, block: Array) -> None:
        deviations = (block - self.base) / self.size
        self.count += len(block)
        self.sums += deviations.sum(axis=0)
        self.squares += (deviations**2).sum(axis=0)

    def interval(self) -> tuple[Array, Array]:
        mean = self.base + self.size * self.sums / self.count
        scatter = np.maximum(self.squares - self.sums**2 / self.count, 0)
        error = self.size * np.sqrt(scatter / self.count / max(1, self.count - 1))
        return mean, student(self.count) * error


@dataclass(frozen=True)
class Fit:
    """A power law, mean ≈ factor · x^exponent. What could not be computed is NaN.

    Attributes
    ----------
    exponent, factor : float
        Those of the least-squares line through (ln x, ln mean).
    low, high : float
        A 95% interval for the exponent.
    start, stop : float
        The least and the largest x that were fitted.
    points : int
        How many were.
    note : str
        What was left out or could not be computed, and why.
    curved : bool
        The points leave the power law by more than their sampling error.
    carried : bool
        A few runs carry the mean at some point, so there is no interval.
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
    carried: bool = False

    def __str__(self) -> str:
        if math.isnan(self.exponent):
            return "no fit"
        if math.isnan(self.low):
            return f"{self.exponent:z.2f}"
        return f"{self.exponent:z.2f} [{self.low:z.2f}, {self.high:z.2f}]"


@dataclass(frozen=True)
class Batches:
    """The sums of some runs' values and the numbers of those runs, both [instance, batch, point]."""

    sums: Array
    counts: Array

    @classmethod
    def empty(cls, instances: int, runs: int, points: int) -> "Batches":
        shape = (instances, min(runs, BATCHES), points)
        return cls(np.zeros(shape), np.zeros(shape))

    @classmethod
    def of(cls, values: Array) -> "Batches":
        """From values [instance, run, point]."""
        batches = cls.empty(*values.shape)
        for instance, runs in enumerate(values):
            batches.add(instance, np.arange(len(runs)), runs)
        return batches

    @classmethod
    def side_by_side(cls, parts: list["Batches"]) -> "Batches":
        """The points of all the parts."""
        return cls(np.dstack([part.sums for part in parts]), np.dstack([part.counts for part in parts]))

    def add(self, instance: int, runs: ArrayLike, values: Array) -> None:
        """Add the values [run, point] of the runs with these numbers. NaN stands for a missing run."""
        batch = np.asarray(runs) % self.sums.shape[1]
        np.add.at(self.sums[instance], batch, np.nan_to_num(values))
        np.add.at(self.counts[instance], batch, ~np.isnan(values))

    def at(self, points: ArrayLike) -> "Batches":
        return Batches(self.sums[..., np.asarray(points)], self.counts[..., np.asarray(points)])

    def instance_means(self) -> Array:
        """[instance, point]"""
        return _ratio(self.sums.sum(axis=1), self.counts.sum(axis=1))

    def is_carried(self) -> bool:
        """Whether one batch, or one instance, carries the mean at some point."""
        batch_means = _ratio(self.sums, self.counts).reshape(-1, self.sums.shape[2])
        return any(carried_by_one(values) for values in [*batch_means.T, *self.instance_means().T])

    def resampled_means(self, rng: np.random.Generator) -> Array:
        """[resample, point]: the mean over drawn instances of the mean over drawn batches."""
        instances = np.flatnonzero(self.counts.any(axis=(1, 2)))
        total = np.zeros((RESAMPLES, self.sums.shape[2]))
        weight = np.zeros(total.shape)
        for instance, times_drawn in zip(instances, _draw(instances.size, rng).T, strict=True):
            filled = self.counts[instance].any(axis=1)
            drawn = _draw(int(filled.sum()), rng)
            runs = drawn @ self.counts[instance, filled]
            total += times_drawn[:, None] * (drawn @ self.sums[instance, filled]) / np.maximum(runs, 1)
            weight += times_drawn[:, None] * (runs > 0)
        return _ratio(total, weight)

    def units(self) -> int:
        """The fewest independent units at any point: instances or, if only one has runs, its batches."""
        with_runs = self.counts.any(axis=(1, 2))
        if with_runs.sum() > 1:
            return int(self.counts.any(axis=1).sum(axis=0).min())
        return int((self.counts > 0).sum(axis=(0, 1)).min())


def _ratio(sums: Array, counts: Array) -> Array:
    return sums / np.where(counts > 0, counts, np.nan)


def _draw(size: int, rng: np.random.Generator) -> Array:
    """[resample, size]: how often each of `size` things is drawn, in so many draws with replacement."""
    picks = rng.integers(size, size=(RESAMPLES, size)) + size * np.arange(RESAMPLES)[:, None]
    return np.bincount(picks.ravel(), minlength=RESAMPLES * size).reshape(RESAMPLES, size).astype(float)


def noted(fit: Fit, note: str) -> Fit:
    return replace(fit, note=f"{fit.note}; {note}" if fit.note else note)


def _slope(logs: Array, y: Array) -> Array:
    """The least-squares slope of y [..., point] on logs [point]."""
    centred = logs - logs.mean()
    return y @ centred / (centred @ centred)


def fit_batches(x: Array, batches: Batches, carried: bool) -> Fit:
    """The power law in x [point]. If some mean is `carried` by a few runs, it gets no interval."""
    mean = mean_and_error(batches.instance_means())[0]
    kept = (mean > 0) & (x > 0)
    fit = Fit(points=int(kept.sum()))
    for why, left_out in {"no runs": np.isnan(mean), "mean regret <= 0": mean <= 0, "no logarithm": x <= 0}.items():
        if left_out.any():
            fit = noted(fit, f"left out for {why}: {', '.join(f'{value:g}' for value in x[left_out])}")
    if np.unique(x[kept]).size < 2:
        return noted(fit, "fewer than two points to fit")

    logs, observed = np.log(x[kept]), np.log(mean[kept])
    exponent = float(_slope(logs, observed))
    with np.errstate(over="ignore"):
        factor = float(np.exp(observed.mean() - exponent * logs.mean()))
    fit = replace(fit, exponent=exponent, factor=factor, start=float(x[kept].min()), stop=float(x[kept].max()))
    if carried:
        return noted(replace(fit, carried=True), "no interval: a few runs carry a mean")
    return _with_interval(fit, logs, observed, batches.at(kept))


def _with_interval(fit: Fit, logs: Array, observed: Array, batches: Batches) -> Fit:
    """The fit of `observed`, which is ln(mean) [point], with its interval and the test for a bend."""
    units = batches.units()
    if units < 2:
        return noted(fit, f"too few {'instances' if len(batches.sums) > 1 else 'runs'} for an interval")
    means = batches.resampled_means(np.random.default_rng(0))
    means = means[~np.isnan(means).any(axis=1)]
    positive = (means > 0).all(axis=1)
    lost = 1 - positive.mean() if positive.size else 1.0
    if lost >= RISK / 2:  # such a resample could stand for any exponent, so both ends would be infinite
        return noted(fit, f"no interval: {lost:.1%} of resamples have a mean <= 0, which has no logarithm")
    if lost:
        fit = noted(fit, f"{lost:.1%} of resamples have a mean <= 0, and count as any exponent")

    resampled = np.log(means[positive])
    slopes = _slope(logs, resampled)
    tail = (RISK / 2 - lost) / (1 - lost)
    # Percentiles are far too narrow for few runs, so the interval also covers Student's t on the same spread.
    half = float(student(units) * _error(slopes, units))
    low = min(fit.exponent - half, float(np.quantile(slopes, tail, method="lower")))
    high = max(fit.exponent + half, float(np.quantile(slopes, 1 - tail, method="higher")))
    curved = _leaves_line(logs, observed, resampled, units) or _bends_widely(logs, observed, resampled, units)
    return replace(fit, low=low, high=high, curved=curved)


def _error(resampled: Array, units: int) -> Array:
    """The standard error of a statistic, from its values over resamples of `units` runs or instances."""
    return math.sqrt(units / (units - 1)) * resampled.std(axis=0)


def _leaves_line(logs: Array, observed: Array, resampled: Array, units: int) -> bool:
    """Whether ln(mean) [point] leaves its line in ln x by more than its `resampled` values [resample, point] explain.

    Each point's residual is tested, which finds a kink, and so is the quadratic term, which finds a gentle bend.
    Bonferroni's correction shares `CURVED_RISK` among these tests.
    """
    if np.unique(logs).size < 3:
        return False
    basis = np.linalg.qr(np.vander(logs - logs.mean(), 3, increasing=True))[0]
    line, bend = basis[:, :2], basis[:, 2]

    def departures(y: Array) -> Array:
        residuals = y - y @ line @ line.T
        return np.column_stack([residuals, y @ bend])

    tests = 1 if logs.size == 3 else logs.size + 1  # three points can leave a line in one way only
    allowed = student(units, CURVED_RISK / tests) * _error(departures(resampled), units)
    return bool((np.abs(departures(observed[None])) > allowed + _ROUNDING).any())


def _bends_widely(logs: Array, observed: Array, resampled: Array, units: int) -> bool:
    """Whether the slope over some stretch is `WIDE_BEND` from the exponent, and its 95% interval excludes that.

    With few runs `_leaves_line` is too strict to find even a gross bend, beside which a narrow interval would mislead.
    """
    distinct = np.unique(logs, return_index=True)[1]
    ends = distinct[np.unique(np.linspace(0, distinct.size - 1, _STRETCHES + 1).round().astype(int))]

    def departures(y: Array) -> Array:
        return np.diff(y[:, ends]) / np.diff(logs[ends]) - _slope(logs, y)[:, None]

    allowed = np.maximum(WIDE_BEND, student(units) * _error(departures(resampled), units))
    return bool((np.abs(departures(observed[None])) > allowed).any())


def fit_exponent(x: ArrayLike, regret: ArrayLike) -> Fit:
    """The power law of mean regret in x: the least-squares line through (ln x, ln mean), with a bootstrap interval.

    Parameters
    ----------
    x : array [point]
        The sizes, such as periods or horizons.
    regret : array [run, point] or [instance, run, point]
        NaN stands for a missing run. A resample takes the same runs at every point.

    Returns
    -------
    Fit
        It has no interval if one run carries the mean at some point.

    Examples
    --------
    >>> fit = fp.fit_exponent([1, 4, 16], [[3, 6, 12], [5, 10, 20]])
    >>> print(fit, fit.curved)
    0.50 [0.50, 0.50] False
    """
    x = arrays.numeric("x", x).astype(float)
    regret = arrays.numeric("regret", regret).astype(float)
    if x.ndim != 1 or regret.ndim not in (2, 3) or regret.shape[-1] != x.size or regret.size == 0:
        raise InputError(f"x must be [point] and regret [run, point] or [instance, run, point], not {regret.shape}")
    if not np.isfinite(x).all() or np.isinf(regret).any():
        raise InputError("x and regret must be finite")
    batches = Batches.of(regret if regret.ndim == 3 else regret[None])
    return fit_batches(x, batches, batches.is_carried())
