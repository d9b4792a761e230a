"""One cell's runs, reduced to what a report shows. Blocks are read one at a time, so curves are never all in memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..core.jit import Array
from ..exact.theory import bound_growth
from ..reporting.intervals import mean_interval, student
from ..reporting.tables import run_rows
from ..simulation.result import CURVES
from .cells import Cell
from .fit import BATCHES, Fit, add_runs, fit_batches
from .results import StudyResults

MEASURES = ("regret", "gap_regret")
LINEAR = 0.9  # an exponent in T above this counts as still linear
FLAGS = {
    "vacuous": "some runs ended before any transition data was used",
    "linear": "regret still grows about linearly",
    "coarse": "the last decade has no checkpoint but the horizon, so linear regret may go unnoticed",
    "unreachable": "optimistic learners may chase for ever a (phase, state) that cannot be reached, or not again",
    "nonpositive": "mean regret is 0 or less, which has no logarithm",
    "capped": "the planner reached its cap",
    "incomplete": "runs are missing",
}
_STATISTICS = ("mean", "low", "high", "q1", "median", "q3")
COLUMNS = (
    *("instances", "runs", "missing"),
    *(f"{name}_{statistic}" for name in CURVES for statistic in _STATISTICS),
    *("episodes_mean", "vacuous_runs", "gain", "bias_span", "diameter", "bound", "flags"),
)


def last_decade(times: Array) -> Array:
    """Indices of up to 11 checkpoints, evenly spread in ln t from T/10 to T, or of the last two."""
    first = max(0, min(int(np.searchsorted(times, times[-1] / 10)), times.size - 2))
    marks = np.geomspace(times[first], times[-1], 11)
    return first + np.unique(np.abs(np.log(times[first:, None] / marks)).argmin(axis=0))


class Summary:
    """Fill it by reading `rows`. Means give each model instance the same weight.

    With several instances, intervals are over the instances' means, and facts about the model are their mean.
    """

    def __init__(self, study: StudyResults, cell: Cell, theory: Callable[[str], tuple[float, float]]) -> None:
        self.study, self.cell = study, cell
        self.diameter, self.factor = np.mean([theory(settings["model_hash"]) for settings in cell.settings], axis=0)
        self.runs = self.vacuous = self.capped = self.episodes = 0
        self.times = np.empty(0, np.int64)
        self.curve: dict[str, Array] = {}  # by measure: the mean at each checkpoint
        self.half_width: dict[str, Array] = {}
        self.statistics: dict[str, list[float]] = {}
        self.in_time = dict.fromkeys(MEASURES, Fit(note="no runs"))
        self.sums = np.zeros((len(MEASURES), len(cell.keys), min(study.runs, BATCHES)))  # at the horizon
        self.counts = np.zeros(self.sums.shape[1:])

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The cell's rows of `runs.csv`."""
        naming = self.study.cell_values(self.cell)
        finals: list[Array] = []
        curves, sums, counts = [], np.empty(0), np.empty(0)
        for instance in range(len(self.cell.keys)):
            moments, final = _Moments(), []
            for times, runs, block in self.study.blocks(self.cell, instance):
                if not self.runs:
                    self.times, window = times, last_decade(times)
                    sums, counts = np.zeros((2, *self.sums.shape, window.size))
                for m, name in enumerate(MEASURES):
                    add_runs(sums[m, instance], counts[m, instance], runs, block[name][:, window])
                moments.add(np.stack([block[name] for name in MEASURES], axis=1))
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
        several = len(self.cell.keys) > 1
        interval = mean_interval(np.array([mean for mean, _ in curves])) if several else curves[0]
        self.curve, self.half_width = (dict(zip(MEASURES, part, strict=True)) for part in interval)
        mean, half = mean_interval(np.array([final.mean(axis=0) for final in finals]) if several else finals[0])
        table = np.vstack([mean, mean - half, mean + half, np.percentile(np.concatenate(finals), [25, 50, 75], axis=0)])
        self.statistics = dict(zip(CURVES, table.T.tolist(), strict=True))
        self.sums, self.counts = sums[..., -1].copy(), counts[0, ..., -1].copy()
        x = self.times[window].astype(float)
        self.in_time = {name: fit_batches(x, sums[m], counts[m]) for m, name in enumerate(MEASURES)}

    @property
    def missing(self) -> int:
        return self.study.runs * len(self.cell.keys) - self.runs

    def bound(self, times: Any) -> Any:
        """Theorem 1 at the learner's δ; NaN if the diameter was not affordable."""
        delta = self.cell.settings[0]["options"].get("delta")
        return self.factor * bound_growth(times, delta if isinstance(delta, float) and 0 < delta < 1 else 0.05)

    def flags(self) -> list[str]:
        raised = {
            "vacuous": self.vacuous > 0,
            "linear": self.in_time["gap_regret"].exponent > LINEAR,
            "coarse": self.runs > 0 and (self.times >= self.times[-1] / 10).sum() < 2,
            "unreachable": any(settings["unreachable"] or settings["transient"] for settings in self.cell.settings),
            "nonpositive": self.runs > 0 and self.statistics["regret"][0] <= 0,
            "capped": self.capped > 0,
            "incomplete": self.missing > 0,
        }
        return [flag for flag in FLAGS if raised[flag]]

    def values(self) -> list[Any]:
        """The cell's `COLUMNS`."""
        settings = self.cell.settings
        statistics = [x for name in CURVES for x in self.statistics.get(name, [math.nan] * len(_STATISTICS))]
        facts = [float(np.mean([each[name] for each in settings])) for name in ("gain", "bias_span")]
        theory = [float(self.diameter), float(self.bound(settings[0]["horizon"]))]
        counts = [self.episodes / self.runs if self.runs else math.nan, self.vacuous]
        return [len(settings), self.runs, self.missing, *statistics, *counts, *facts, *theory, " ".join(self.flags())]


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
