"""One cell's runs, reduced to what a report shows. Blocks are read one at a time, so curves are never all in memory."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..exact.hitting import diameter
from ..exact.theory import bound_factor, bound_growth
from ..inputs.checks import InputError
from ..io.model_files import load_model
from ..simulation.result import CURVES
from .fit import BATCHES, Fit, add_runs, fit_batches
from .intervals import mean_interval, student
from .regimes import LINEAR, LOGARITHMIC, delta_of, is_bracketed, last_decade, peak_index, root
from .study import Cell, Study
from .tables import run_rows

REGRETS = ("regret", "gap_regret")
MEASURES = (*REGRETS, "peak")
FLAGS = {
    "vacuous": "some runs ended before any transition data was used",
    "linear": "regret still grows about linearly",
    "logarithmic": "regret has stopped growing like √T, so its exponent in a key is not Theorem 1's: read the peak's",
    "rising": "the peak lies at the horizon, so the true one is later and higher",
    "curved": "a power law does not fit within the sampling error, so the exponent is an average over the range",
    "coarse": "checkpoints are too few in the last decade to see the regime, or near the peak to find it",
    "unreachable": "optimistic learners may chase for ever a (phase, state) that cannot be reached, or not again; "
    "ptucrl is the cure",
    "nonpositive": "mean regret is 0 or less, which has no logarithm",
    "capped": "the planner reached its cap",
    "incomplete": "runs are missing",
}
_STATISTICS = ("mean", "low", "high", "q1", "median", "q3")
COLUMNS = (
    *("instances", "runs", "missing"),
    *(f"{name}_{statistic}" for name in CURVES for statistic in _STATISTICS),
    *("episodes_mean", "vacuous_runs", "gain", "bias_span", "diameter", "bound", "flags"),
    *("peak", "peak_low", "peak_high", "peak_time"),
)


class Theory:
    """The diameter and Theorem 1's factor of a study's models, each computed when it is first needed."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.notes: list[str] = []
        self._known: dict[str, tuple[float, float]] = {}

    def __call__(self, model_hash: str) -> tuple[float, float]:
        if model_hash not in self._known:
            self._known[model_hash] = (math.nan, math.nan)
            if (path := self.study.store.model_path(model_hash)).exists():
                try:
                    d_aug = diameter(mdp := load_model(path))
                    self._known[model_hash] = (d_aug, bound_factor(mdp, d_aug))
                except InputError as error:
                    self.notes.append(f"A diameter is left empty: {error}")
        return self._known[model_hash]


class Summary:
    """Fill it by reading `rows`. Means give each model instance the same weight.

    With several instances, intervals are over the instances' means, and facts about the model are their mean.
    """

    def __init__(self, study: Study, cell: Cell, theory: Theory) -> None:
        self.study, self.cell, self.theory = study, cell, theory
        self.runs = self.vacuous = self.capped = self.episodes = 0
        self.times = np.empty(0, np.int64)
        self.curve: dict[str, Array] = {}  # by measure: the mean at each checkpoint
        self.half_width: dict[str, Array] = {}
        self.statistics: dict[str, list[float]] = {}
        self.in_time = dict.fromkeys(REGRETS, Fit(note="no runs"))
        self.final = dict.fromkeys(MEASURES, (math.nan, math.nan))  # the mean and its half-width
        self.peak_time: int | None = None
        self._bracketed = True
        self._shape = (len(cell.settings), min(study.runs, BATCHES))
        self.sums = {name: np.zeros(self._shape) for name in MEASURES}  # [instance, batch], for fits across cells
        self.counts = {name: np.zeros(self._shape) for name in MEASURES}

    def rows(self) -> Iterator[tuple[object, ...]]:
        """The cell's rows of `runs.csv`."""
        naming = self.study.cell_values(self.cell)
        finals: list[Array] = []
        curves, sums, counts = [], np.empty(0), np.empty(0)
        for instance in range(len(self.cell.settings)):
            moments, final = _Moments(), []
            for times, runs, block in self.study.blocks(self.cell, instance):
                if not self.runs:
                    self.times, window = times, last_decade(times)
                    sums, counts = np.zeros((2, len(REGRETS), *self._shape, window.size))
                for m, name in enumerate(REGRETS):
                    add_runs(sums[m, instance], counts[m, instance], runs, block[name][:, window])
                moments.add(np.stack([block[name] for name in REGRETS], axis=1))
                final.append(np.column_stack([block[name][:, -1] for name in CURVES]))
                self.runs += len(runs)
                self.vacuous += int((block["informed"] == 0).sum())
                self.capped += int(block["capped"].sum())
                self.episodes += int(block["episodes"].sum())
                yield from ((*naming, instance, *row) for row in run_rows(block, runs))
            if final:
                finals.append(np.concatenate(final))
                curves.append(moments.interval())
        if not self.runs:
            return
        several = len(self.cell.settings) > 1
        interval = mean_interval(np.array([mean for mean, _ in curves])) if several else curves[0]
        self.curve, self.half_width = (dict(zip(REGRETS, part, strict=True)) for part in interval)
        mean, half = mean_interval(np.array([final.mean(axis=0) for final in finals]) if several else finals[0])
        table = np.vstack([mean, mean - half, mean + half, np.percentile(np.concatenate(finals), [25, 50, 75], axis=0)])
        self.statistics = dict(zip(CURVES, table.T.tolist(), strict=True))
        for m, name in enumerate(REGRETS):
            self.final[name] = (mean[CURVES.index(name)], half[CURVES.index(name)])
            self.sums[name], self.counts[name] = sums[m, ..., -1].copy(), counts[m, ..., -1].copy()
            self.in_time[name] = fit_batches(self.times[window].astype(float), sums[m], counts[m])
        self._find_peak()

    def _find_peak(self) -> None:
        """Read the runs again at the time of the mean curve's peak.

        Resamples keep that time. At a maximum, a small error in the time makes no first-order error in the value.
        """
        if (index := peak_index(self.times, self.curve["gap_regret"])) is None:
            return
        scale = float(root(self.times[index]))
        self.final["peak"] = (self.curve["gap_regret"][index] / scale, self.half_width["gap_regret"][index] / scale)
        if self.final["peak"][0] > 0:
            self.peak_time, self._bracketed = int(self.times[index]), is_bracketed(self.times, index)
        sums, counts = self.sums["peak"][..., None], self.counts["peak"][..., None]
        for instance in range(len(self.cell.settings)):
            for _, runs, block in self.study.blocks(self.cell, instance):
                add_runs(sums[instance], counts[instance], runs, block["gap_regret"][:, [index]] / scale)

    def read(self) -> "Summary":
        """Fill it, for a caller that does not want the rows."""
        for _ in self.rows():
            pass
        return self

    @property
    def missing(self) -> int:
        return self.study.runs * len(self.cell.settings) - self.runs

    def _theory(self) -> Array:
        return np.mean([self.theory(settings["model_hash"]) for settings in self.cell.settings], axis=0)

    def bound(self, times: ArrayLike) -> Array:
        """Theorem 1 at the learner's δ; NaN if the diameter was not affordable."""
        return self._theory()[1] * bound_growth(times, delta_of(self.cell.settings[0]["options"]))

    def flags(self, measure: str | None = None) -> list[str]:
        """All that can mislead about this cell, or what can about one measure."""
        at_horizon, at_peak = measure != "peak", measure in (None, "peak")
        in_time = self.in_time["gap_regret"].exponent
        sparse = self.runs > 0 and (self.times >= self.times[-1] / 10).sum() < 2
        raised = {
            "vacuous": self.vacuous > 0,
            "linear": in_time > LINEAR,
            "logarithmic": at_horizon and in_time < LOGARITHMIC,
            "rising": at_peak and self.peak_time == self.cell.settings[0]["horizon"],
            "coarse": (at_horizon and sparse) or (at_peak and not self._bracketed),
            "unreachable": any(settings["unreachable"] or settings["transient"] for settings in self.cell.settings),
            "nonpositive": self.final[measure or "regret"][0] <= 0,
            "capped": self.capped > 0,
            "incomplete": self.missing > 0,
        }
        return [flag for flag in FLAGS if raised.get(flag)]

    def values(self) -> list[object]:
        """The cell's row of `summary.csv`: what names it, and its `COLUMNS`."""
        settings = self.cell.settings
        statistics = [x for name in CURVES for x in self.statistics.get(name, [math.nan] * len(_STATISTICS))]
        facts = [float(np.mean([each[name] for each in settings])) for name in ("gain", "bias_span")]
        theory = [float(self._theory()[0]), float(self.bound(settings[0]["horizon"]))]
        counts = [self.episodes / self.runs if self.runs else math.nan, self.vacuous]
        peak, half = map(float, self.final["peak"])
        last = [" ".join(self.flags()), peak, peak - half, peak + half, self.peak_time]
        naming = self.study.cell_values(self.cell)
        return [*naming, len(settings), self.runs, self.missing, *statistics, *counts, *facts, *theory, *last]


class _Moments:
    """The mean and interval of curves that arrive in blocks, from deviations about the first curve."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, curves: Array) -> None:
        if not self.count:
            self.base, self.unit = curves[0].copy(), np.abs(curves).max() or 1.0
            self.first, self.second = np.zeros((2, *self.base.shape))
        deviations = (curves - self.base) / self.unit
        self.count += len(curves)
        self.first += deviations.sum(axis=0)
        self.second += (deviations**2).sum(axis=0)

    def interval(self) -> tuple[Array, Array]:
        n = self.count
        scatter = np.maximum(self.second - self.first**2 / n, 0)
        return self.base + self.unit * self.first / n, student(n) * self.unit * np.sqrt(scatter / n / max(1, n - 1))
