"""One cell's runs, reduced to what a report shows. Blocks are read one at a time, so curves are never all in memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..exact.hitting import diameter
from ..exact.theory import bound_factor, bound_growth
from ..inputs.checks import InputError
from ..mdp.model import load_model
from ..simulation.found import missed_period, seeks_period
from ..simulation.kinds import built_in_name
from ..simulation.notes import LINEAR
from ..simulation.result import CURVES
from ..simulation.tails import has_rare_runs, is_carried
from .fit import Batches, Fit, fit_batches
from .flags import FLAGS
from .intervals import RunningInterval, mean_interval, student
from .regimes import LOGARITHMIC, delta_of, gap_stands_in, is_bracketed, is_early, last_decade, peak_index, root
from .study import LENGTHS, Cell, Study, split
from .tables import run_rows

REGRETS = ("regret", "gap_regret")
MEASURES = (*REGRETS, "peak")
_TUNED = ("swucrl2", "borl")  # built-in learners that choose their window from the horizon, unless they are given one
_SAME_CURVE = 0.1  # the share by which two curves may differ at one time and count as one
_ERRORS = 3  # and the standard errors by which they may, from noise
_STATISTICS = ("mean", "low", "high", "q1", "median", "q3")
COLUMNS = (
    *("instances", "runs", "missing"),
    *(f"{name}_{statistic}" for name in CURVES for statistic in _STATISTICS),
    *("episodes_mean", "vacuous_runs", "gain", "bias_span", "diameter", "bound", "flags"),
    *("peak", "peak_low", "peak_high", "peak_time", "wrong_period_runs"),
)


class Theory:
    """The diameter and Theorem 1's factor of a study's models, each computed when it is first needed."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.notes: list[str] = []
        self._known: dict[str, tuple[float, float]] = {}

    def of(self, cell: Cell) -> tuple[float, float]:
        """Both as means over the cell's instances. They are NaN if a diameter was not affordable."""
        hashes = [settings["model_hash"] for settings in cell.settings]
        for model_hash in hashes:
            if model_hash not in self._known:
                self._known[model_hash] = self._compute(model_hash)
        d_aug, factor = np.mean([self._known[model_hash] for model_hash in hashes], axis=0).tolist()
        return d_aug, factor

    def _compute(self, model_hash: str) -> tuple[float, float]:
        path = self.study.store.model_path(model_hash)
        if not path.exists():
            return math.nan, math.nan
        try:
            mdp = load_model(path)
            d_aug = diameter(mdp)
        except InputError as error:
            self.notes.append(f"A diameter is left empty: {error}")
            return math.nan, math.nan
        return d_aug, bound_factor(mdp, d_aug)


class Summary:
    """Fill it by `read`, or by reading `rows`. Means give each model instance the same weight.

    With several instances, intervals are over the instances' means, and facts about the model are their mean.
    """

    def __init__(self, study: Study, cell: Cell, theory: Theory) -> None:
        self.study = study
        self.cell = cell
        self.theory = theory
        self.runs = 0
        self.episodes = 0
        self.vacuous = 0  # runs
        self.wrong_period = 0  # runs
        self.capped = 0  # plans
        self.times = np.empty(0, np.int64)
        self.peak_time: int | None = None
        self._peak_is_bracketed = True
        self._peak_is_early = False
        self.slow_mixing = False  # gap regret is no stand-in for regret
        self.tuned = False  # to its horizon, so that its curve is not what shorter runs end on
        self.across_horizons = False  # `in_time` is fitted to the ends of two curves
        # The rest are by measure.
        self.curve: dict[str, Array] = {}  # the mean at each checkpoint
        self.half_width: dict[str, Array] = {}
        self.units: dict[str, Array] = {}  # at the horizon
        self.statistics = dict.fromkeys(CURVES, [math.nan] * len(_STATISTICS))
        self.final = dict.fromkeys(MEASURES, (math.nan, math.nan))  # the mean and its half-width
        self.carried = dict.fromkeys(MEASURES, False)
        self.in_time = dict.fromkeys(REGRETS, Fit(note="no runs"))  # along the last decade of the curve
        self.batches = {name: self._new_batches(1) for name in MEASURES}  # of the final values, for fits across cells

    def _new_batches(self, points: int) -> Batches:
        return Batches.empty(len(self.cell.settings), self.study.runs, points)

    def read(self) -> "Summary":
        for _ in self.rows():
            pass
        return self

    def rows(self) -> Iterator[tuple[object, ...]]:
        """The cell's rows of `runs.csv`."""
        naming = self.study.cell_values(self.cell)
        curves: dict[int, RunningInterval] = {}  # by instance, of [regret, checkpoint]
        finals: dict[int, list[Array]] = {}  # by instance: blocks [run, curve]
        late: dict[str, Batches] = {}  # by regret, over the last decade
        for instance in range(len(self.cell.settings)):
            for times, runs, block in self.study.blocks(self.cell, instance):
                decade = last_decade(times)
                if not self.runs:
                    self.times = times
                    late = {name: self._new_batches(decade.size) for name in REGRETS}
                for name in REGRETS:
                    late[name].add(instance, runs, block[name][:, decade])
                regrets = np.stack([block[name] for name in REGRETS], axis=1)
                if instance in curves:
                    curves[instance].add(regrets)
                else:
                    curves[instance] = RunningInterval(regrets)
                finals.setdefault(instance, []).append(np.column_stack([block[name][:, -1] for name in CURVES]))
                self._count(block, instance)
                yield from ((*naming, instance, *row) for row in run_rows(block, runs))
        if self.runs:
            self._average_curves(list(curves.values()))
            self._average_finals([np.concatenate(blocks) for blocks in finals.values()])
            self._fit_in_time(late)
            self._find_peak()

    def _count(self, block: Array, instance: int) -> None:
        settings = self.cell.settings[instance]
        self.runs += len(block["episodes"])
        self.episodes += int(block["episodes"].sum())
        self.vacuous += int((block["informed"] == 0).sum())
        self.capped += int(block["capped"].sum())
        if seeks_period(settings):
            self.wrong_period += int(missed_period(block["periods"], settings).sum())

    def _average_curves(self, instances: list[RunningInterval]) -> None:
        if len(self.cell.settings) == 1:
            mean, half = instances[0].interval()
        else:
            mean, half = mean_interval(np.array([each.interval()[0] for each in instances]))
        self.curve = dict(zip(REGRETS, mean, strict=True))
        self.half_width = dict(zip(REGRETS, half, strict=True))

    def _average_finals(self, instances: list[Array]) -> None:
        """From the values at the horizon: [run, curve] for each instance."""
        runs = np.concatenate(instances)
        units = runs if len(self.cell.settings) == 1 else np.array([each.mean(axis=0) for each in instances])
        mean, half = mean_interval(units)
        quartiles = np.percentile(runs, [25, 50, 75], axis=0)
        table = np.vstack([mean, mean - half, mean + half, quartiles])
        self.statistics = dict(zip(CURVES, table.T.tolist(), strict=True))
        gap = CURVES.index("gap_regret")
        carried = is_carried(self.cell.settings[0], runs[:, gap], units[:, gap])
        for name in REGRETS:
            self.final[name] = (mean[CURVES.index(name)], half[CURVES.index(name)])
            self.carried[name] = carried
            self.units[name] = units[:, CURVES.index(name)]

    def _fit_in_time(self, late: dict[str, Batches]) -> None:
        times = self.times[last_decade(self.times)].astype(float)
        for name in REGRETS:
            self.in_time[name] = fit_batches(times, late[name], self.carried[name])
            self.batches[name] = late[name].at([-1])

    def _find_peak(self) -> None:
        """Read the runs again at the time of the mean curve's peak.

        Resamples keep that time. At a maximum, a small error in the time makes no first-order error in the value.
        """
        index = peak_index(self.times, self.curve["gap_regret"])
        if index is None:
            return
        scale = float(root(self.times[index]))
        self.final["peak"] = (self.curve["gap_regret"][index] / scale, self.half_width["gap_regret"][index] / scale)
        if self.final["peak"][0] > 0:
            self.peak_time = int(self.times[index])
            self._peak_is_bracketed = is_bracketed(self.times, index)
            self._peak_is_early = is_early(self.times, index)
        for instance in range(len(self.cell.settings)):
            for _, runs, block in self.study.blocks(self.cell, instance):
                self.batches["peak"].add(instance, runs, block["gap_regret"][:, [index]] / scale)
        self.carried["peak"] = has_rare_runs(self.cell.settings[0]) or self.batches["peak"].is_carried()

    @property
    def regret(self) -> str:
        """The measure that best shows its regret."""
        return "regret" if self.slow_mixing else "gap_regret"

    @property
    def missing(self) -> int:
        return self.study.runs * len(self.cell.settings) - self.runs

    def bound(self, times: ArrayLike) -> Array:
        """Theorem 1 at the learner's δ; NaN if the diameter was not affordable."""
        _, factor = self.theory.of(self.cell)
        return factor * bound_growth(times, delta_of(self.cell.settings[0]["options"]))

    def flags(self, measure: str | None = None) -> list[str]:
        """All that can mislead about this cell, or what can about one measure."""
        at_horizon = measure != "peak"
        at_peak = measure in (None, "peak")
        unjudged = self.tuned and not self.across_horizons
        exponent = math.nan if unjudged else self.in_time[self.regret].exponent
        past_peak = self.tuned and not exponent > 0.5  # each of its curves peaks at the end
        sparse = self.runs > 0 and not self.across_horizons and (self.times >= self.times[-1] / 10).sum() < 2
        raised = {
            "carried": self.carried[measure] if measure else any(self.carried.values()),
            "wrong_period": self.wrong_period > 0,
            "vacuous": self.vacuous > 0,
            "slow_mixing": self.slow_mixing and measure != "regret",
            "one_horizon": unjudged,
            "linear": exponent > LINEAR,
            "logarithmic": at_horizon and exponent < LOGARITHMIC,
            "rising": at_peak and self.peak_time == self.cell.settings[0]["horizon"] and not past_peak,
            "early": at_peak and self._peak_is_early,
            "coarse": (at_horizon and sparse) or (at_peak and not self._peak_is_bracketed),
            "unreachable": any(settings["unreachable"] or settings["transient"] for settings in self.cell.settings),
            "nonpositive": self.final[measure or "regret"][0] <= 0,
            "capped": self.capped > 0,
            "incomplete": self.missing > 0,
        }
        return [flag for flag in FLAGS if raised.get(flag)]

    def values(self) -> list[object]:
        """The cell's row of `summary.csv`: what names it, and its `COLUMNS`."""
        settings = self.cell.settings
        peak, half = map(float, self.final["peak"])
        row: dict[str, object] = {
            "instances": len(settings),
            "runs": self.runs,
            "missing": self.missing,
            "episodes_mean": self.episodes / self.runs if self.runs else math.nan,
            "vacuous_runs": self.vacuous,
            "gain": float(np.mean([each["gain"] for each in settings])),
            "bias_span": float(np.mean([each["bias_span"] for each in settings])),
            "diameter": self.theory.of(self.cell)[0],
            "bound": float(self.bound(settings[0]["horizon"])),
            "flags": " ".join(self.flags()),
            "peak": peak,
            "peak_low": peak - half,
            "peak_high": peak + half,
            "peak_time": self.peak_time,
            "wrong_period_runs": self.wrong_period,
        }
        for name in CURVES:
            for statistic, value in zip(_STATISTICS, self.statistics[name], strict=True):
                row[f"{name}_{statistic}"] = value
        return [*self.study.cell_values(self.cell), *(row[column] for column in COLUMNS)]


def relate(summaries: list[Summary]) -> None:
    """Settle what a cell cannot tell alone, from the other learners on its problem and from its other horizons."""
    problems: dict[str, list[Summary]] = {}
    lines: dict[str, list[Summary]] = {}
    for each in summaries:
        if each.runs:
            point = each.cell.point
            problems.setdefault(repr(split(point)[0]), []).append(each)
            lines.setdefault(repr((each.cell.learner, point | dict.fromkeys(LENGTHS))), []).append(each)
    for group in problems.values():
        span = float(np.mean([settings["bias_span"] for settings in group[0].cell.settings]))
        stands_in = gap_stands_in(span, *([each.units[name] for each in group] for name in ("gap_regret", "regret")))
        for each in group:
            each.slow_mixing = not stands_in
    for line in lines.values():
        _judge_across_horizons(sorted(line, key=lambda each: each.times[-1]))


def _judge_across_horizons(line: list[Summary]) -> None:
    """If the learner of these cells is tuned to its horizon, take each one's exponent in T from its neighbour."""
    settings = line[0].cell.settings[0]
    known = built_in_name(settings["learner"]) in _TUNED and not settings["options"].get("window")
    if not known and all(_continues(shorter, line[-1]) for shorter in line[:-1]):
        return
    for each in line:
        each.tuned = True
    pairs = list(itertools.pairwise(line))
    for each, pair in zip(line, pairs[:1] + pairs, strict=False):
        horizons = np.array([cell.times[-1] for cell in pair], float)
        for name in REGRETS:
            batches = Batches.side_by_side([cell.batches[name] for cell in pair])
            fit = fit_batches(horizons, batches, any(cell.carried[name] for cell in pair))
            note = "across horizons, since the learner is tuned to its horizon"
            each.in_time[name] = replace(fit, note=f"{note}; {fit.note}" if fit.note else note)
        each.across_horizons = True


def _continues(shorter: Summary, longer: Summary) -> bool:
    """Whether the longer runs pass through the end of the shorter ones, as they do if the horizon is not used."""
    horizon = shorter.times[-1]
    after = int(np.searchsorted(longer.times, horizon))
    before = int(np.searchsorted(longer.times, horizon, "right")) - 1
    curve = longer.curve["gap_regret"]
    least = curve[before] if before >= 0 else 0  # gap regret never falls, so the checkpoints around bound it
    end, half = shorter.final["gap_regret"]
    error = math.hypot(half, longer.half_width["gap_regret"][after]) / student(len(shorter.units["regret"]))
    slack = np.fmax(_SAME_CURVE * end, _ERRORS * error)
    return bool(least - slack <= end <= curve[after] + slack)
