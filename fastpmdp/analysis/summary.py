"""A study's cells, each reduced to what a report shows, and the scaling laws across them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..exact.hitting import diameter
from ..exact.theory import bound_factor, bound_growth
from ..inputs import checks
from ..inputs.checks import InputError
from ..models import unchanging
from ..models.changing import load_model
from ..simulation.diagnostics import LINEAR, built_in_name, played
from ..simulation.result import CURVES
from .finals import Finals, Reading, final_rows, gap_stands_in
from .intervals import Batches, Fit, RunningInterval, fit_batches, mean_interval, noted, student
from .regimes import (
    FLAGS,
    LOGARITHMIC,
    REGRETS,
    changes_of,
    delta_of,
    is_bracketed,
    is_early,
    last_decade,
    peak_index,
    root,
)
from .study import (
    LEARNER,
    LENGTHS,
    CellLike,
    Learners,
    Point,
    StudyLike,
    chosen,
    is_number,
    is_told,
    learning,
    named_learners,
    split,
)

MEASURES = (*REGRETS, "peak")
_STATISTICS = ("mean", "low", "high", "q1", "median", "q3")
COLUMNS = (
    *("instances", "runs", "missing"),
    *(f"{name}_{statistic}" for name in CURVES for statistic in _STATISTICS),
    *("episodes_mean", "vacuous_runs", "gain", "bias_span", "diameter", "bound", "flags"),
    *("peak", "peak_low", "peak_high", "peak_time", "wrong_period_runs"),
    *("restarts_mean", "tailored", "seconds_mean"),
)
LAW_COLUMNS = ("key", "measure", "exponent", "low", "high", "factor", "from", "to", "points", "note", "flags")
_TUNED = ("swucrl2", "borl", "pswucrl2", "pborl")  # they choose their window from the horizon, unless given one
_SAME_CURVE = 0.1  # the share by which two curves may differ at one time and count as one
_ERRORS = 3  # and the standard errors by which they may, from noise


class Theory:
    """The diameter and Theorem 1's factor of a study's models, each computed when it is first needed."""

    def __init__(self, study: StudyLike) -> None:
        self.study = study
        self.notes: list[str] = []
        self._known: dict[str, tuple[float, float]] = {}

    def of(self, cell: CellLike) -> tuple[float, float]:
        """Both as means over the cell's instances. NaN if the model changes, or a diameter was not affordable."""
        if changes_of(cell.settings[0]):
            return math.nan, math.nan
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
            mdp = unchanging(load_model(path), "diameter")
            d_aug = diameter(mdp)
        except InputError as error:
            self.notes.append(f"A diameter is left empty: {error}")
            return math.nan, math.nan
        return d_aug, bound_factor(mdp, d_aug)


class Summary:
    """One cell's runs, read a block at a time. Means give each model instance the same weight.

    With several instances, intervals are over the instances' means, and facts about the model are their mean.
    """

    def __init__(self, study: StudyLike, cell: CellLike, theory: Theory) -> None:
        self.study = study
        self.cell = cell
        self.theory = theory
        self.changes = changes_of(cell.settings[0])  # with any, one curve has no peak and no exponent
        self.times = np.empty(0, np.int64)
        self.peak: int | None = None  # its checkpoint
        # `relate` settles these three.
        self.slow_mixing = False  # gap regret is no stand-in for regret
        self.tuned = False  # to its horizon, so that its curve is not what shorter runs end on
        self.across_horizons = False  # `in_time` is fitted to the ends of two curves
        # The rest are by measure.
        self.curve: dict[str, Array] = {}  # the mean at each checkpoint
        self.half_width: dict[str, Array] = {}
        self.in_time = dict.fromkeys(REGRETS, Fit(note="no runs"))  # along the last decade of the curve
        self.final = dict.fromkeys(MEASURES, (math.nan, math.nan))  # the mean and its half-width
        self.carried = dict.fromkeys(MEASURES, False)
        # For fits across cells.
        self.batches = dict.fromkeys(MEASURES, Batches.empty(len(cell.settings), study.runs, 1))

        self.finals, late = self._read()
        self.runs = self.finals.rows.size
        if self.runs:
            decade = self.times[last_decade(self.times)].astype(float)
            for name in REGRETS:
                self._measure(name, self.finals, name)
                self.carried[name] = self.finals.carried
                self.in_time[name] = fit_batches(decade, late[name], self.finals.carried)
            self._find_peak()
        if self.changes:
            self.in_time = {}

    def _read(self) -> tuple[Finals, dict[str, Batches]]:
        """Average the curves. Return the finals, and each regret over the last decade."""
        settings = self.cell.settings
        rows = []
        curves: dict[int, RunningInterval] = {}  # by instance, of [regret, checkpoint]
        late: dict[str, Batches] = {}
        for instance in range(len(settings)):
            for times, runs, block in self.study.blocks(self.cell, instance):
                self.times = times
                rows.append(final_rows(block, settings[instance], instance, runs))
                decade = last_decade(self.times)
                late = late or {name: Batches.empty(len(settings), self.study.runs, decade.size) for name in REGRETS}
                for name in REGRETS:
                    late[name].add(instance, runs, block[name][:, decade])
                regrets = np.stack([block[name] for name in REGRETS], axis=1)
                if instance in curves:
                    curves[instance].add(regrets)
                else:
                    curves[instance] = RunningInterval(regrets)
        if curves:
            intervals = [each.interval() for each in curves.values()]
            mean, half = intervals[0] if len(settings) == 1 else mean_interval(np.array(intervals)[:, 0])
            self.curve = dict(zip(REGRETS, mean, strict=True))
            self.half_width = dict(zip(REGRETS, half, strict=True))
        return Finals(rows, settings, self.study.runs), late

    def _measure(self, name: str, finals: Finals, column: str, scale: float = 1) -> None:
        """Take the measure `name` to be a column of some finals, over `scale`."""
        mean, half = mean_interval(finals.units(column) / scale)
        self.final[name] = (float(mean), float(half))
        self.batches[name] = Batches.of(finals.by_instance(column)[..., None] / scale)

    def _find_peak(self) -> None:
        """Read the runs again at the time of the mean curve's peak.

        Resamples keep that time. At a maximum, a small error in the time makes no first-order error in the value.
        """
        index = peak_index(self.times, self.curve["gap_regret"])
        if index is None or self.changes:
            return
        step = int(self.times[index])
        self._measure("peak", Finals.of_cell(self.study, self.cell, Reading(at=step)), "gap_regret", float(root(step)))
        self.carried["peak"] = self.finals.rare_runs or self.batches["peak"].is_carried()
        if self.final["peak"][0] > 0:
            self.peak = index

    @property
    def peak_time(self) -> int | None:
        return None if self.peak is None else int(self.times[self.peak])

    @property
    def regret(self) -> str:
        """The measure that best shows its regret."""
        return "regret" if self.slow_mixing else "gap_regret"

    def bound(self, times: ArrayLike) -> Array:
        """Theorem 1 at the learner's δ; NaN if the diameter was not affordable."""
        _, factor = self.theory.of(self.cell)
        return factor * bound_growth(times, delta_of(self.cell.settings[0]["options"]))

    def flags(self, measure: str | None = None) -> list[str]:
        """All that can mislead about this cell, or what can about one measure."""
        at_horizon = measure != "peak"
        peak = self.peak if measure in (None, "peak") else None
        rows = self.finals.rows
        unjudged = self.tuned and not self.across_horizons
        exponent = math.nan if unjudged or not self.in_time else self.in_time[self.regret].exponent
        past_peak = self.tuned and not exponent > 0.5  # each of its curves peaks at the end
        sparse = self.runs > 0 and not self.across_horizons and (self.times >= self.times[-1] / 10).sum() < 2
        raised = {
            "carried": self.carried[measure] if measure else any(self.carried.values()),
            "wrong_period": rows["missed_period"].any(),
            "vacuous": rows["vacuous"].any(),
            "slow_mixing": self.slow_mixing and measure != "regret",
            "one_horizon": unjudged and not self.changes,
            "linear": exponent > LINEAR,
            "logarithmic": at_horizon and exponent < LOGARITHMIC and not self.changes,
            "rising": peak == self.times.size - 1 and not past_peak,
            "early": peak is not None and is_early(self.times, peak),
            "coarse": (at_horizon and sparse and not self.changes)
            or (peak is not None and not is_bracketed(self.times, peak)),
            "unreachable": any(settings["unreachable"] or settings["transient"] for settings in self.cell.settings),
            "nonpositive": self.final[measure or "regret"][0] <= 0,
            "capped": rows["capped"].any(),
            "incomplete": self.finals.missing > 0,
        }
        return [flag for flag in FLAGS if raised.get(flag)]

    def values(self) -> list[object]:
        """The cell's row of `summary.csv`: what names it, and its `COLUMNS`."""
        finals = self.finals
        peak, half = self.final["peak"]
        row: dict[str, object] = {
            "instances": len(finals.settings),
            "runs": self.runs,
            "missing": finals.missing,
            "episodes_mean": float(finals.rows["episodes"].mean()) if self.runs else math.nan,
            "vacuous_runs": int(finals.rows["vacuous"].sum()),
            "gain": finals.fact("gain"),
            "bias_span": finals.fact("bias_span"),
            "diameter": self.theory.of(self.cell)[0],
            "bound": float(self.bound(finals.settings[0]["horizon"])),
            "flags": " ".join(self.flags()),
            "peak": peak,
            "peak_low": peak - half,
            "peak_high": peak + half,
            "peak_time": self.peak_time,
            "wrong_period_runs": int(finals.rows["missed_period"].sum()),
            "restarts_mean": finals.mean("restarts"),
            "tailored": is_told(finals.settings[0]),
            "seconds_mean": finals.mean("seconds"),
        }
        for name in CURVES:
            mean, half = map(float, mean_interval(finals.units(name)))
            quartiles = np.percentile(finals.rows[name], [25, 50, 75]).tolist() if self.runs else [math.nan] * 3
            for statistic, value in zip(_STATISTICS, [mean, mean - half, mean + half, *quartiles], strict=True):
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
        stands_in = gap_stands_in(each.finals for each in group)
        for each in group:
            each.slow_mixing = not stands_in
    for line in lines.values():
        _judge_across_horizons(sorted(line, key=lambda each: each.times[-1]))


def _judge_across_horizons(line: list[Summary]) -> None:
    """If a shorter run is no part of a longer one, take each cell's exponent in T from its neighbour.

    That is so if the learner is tuned to its horizon, or the model changes.
    """
    settings = line[0].cell.settings[0]
    known = built_in_name(played(settings)) in _TUNED and not settings["options"].get("window")
    known |= bool(settings.get("tailored_to_horizon")) or any(each.changes for each in line)
    if not known and all(_continues(shorter, line[-1]) for shorter in line[:-1]):
        return
    for each in line:
        each.tuned = True
    pairs = list(itertools.pairwise(line))
    for each, pair in zip(line, pairs[:1] + pairs, strict=False):
        horizons = [cell.times[-1] for cell in pair]
        for name in REGRETS:
            fit = _fit_across(horizons, pair, name)
            each.in_time[name] = noted(fit, "across horizons, since a shorter run is no part of a longer one")
        each.across_horizons = True


def _continues(shorter: Summary, longer: Summary) -> bool:
    """Whether the longer runs pass through the end of the shorter ones, as they do if the horizon is not used."""
    horizon = shorter.times[-1]
    after = int(np.searchsorted(longer.times, horizon))
    before = int(np.searchsorted(longer.times, horizon, "right")) - 1
    curve = longer.curve["gap_regret"]
    least = curve[before] if before >= 0 else 0  # gap regret never falls, so the checkpoints around bound it
    end, half = shorter.final["gap_regret"]
    error = math.hypot(half, longer.half_width["gap_regret"][after]) / student(
        np.isfinite(shorter.finals.units("regret")).sum()
    )
    slack = np.fmax(_SAME_CURVE * end, _ERRORS * error)
    return bool(least - slack <= end <= curve[after] + slack)


def _fit_across(x: ArrayLike, cells: Sequence[Summary], measure: str) -> Fit:
    """The power law of a measure in x [cell]."""
    batches = Batches.side_by_side([each.batches[measure] for each in cells])
    return fit_batches(np.array(x, float), batches, carried=any(each.carried[measure] for each in cells))


@dataclass(frozen=True)
class ScalingLaw:
    """The cells of one learner along one key, by rising value, and the fit of each measure if any is wanted."""

    key: str
    cells: list[Summary]
    fits: dict[str, Fit]

    @property
    def learner(self) -> str:
        return self.cells[0].cell.learner

    @property
    def fixed(self) -> dict[str, object]:
        """The grid values that its cells share."""
        point = self.cells[0].cell.point
        return {key: value for key, value in point.items() if key != self.key or len(self.cells) == 1}

    def flags(self, measure: str) -> list[str]:
        """Why the exponent of this measure can mislead."""
        raised = {flag for summary in self.cells for flag in summary.flags(measure)}
        if measure in self.fits and self.fits[measure].curved:
            raised.add("curved")
        return [flag for flag in FLAGS if flag in raised]

    def values(self, measure: str) -> list[object]:
        """The `LAW_COLUMNS` of one fit."""
        fit = self.fits[measure]
        found = (fit.exponent, fit.low, fit.high, fit.factor, fit.start, fit.stop, fit.points, fit.note)
        return [self.key, measure, *found, " ".join(self.flags(measure))]

    def rows(self, study: StudyLike) -> Iterator[list[object]]:
        """Its rows of `scaling.csv`. Columns that vary along the key are left empty."""
        columns = zip(*(study.cell_values(summary.cell) for summary in self.cells), strict=True)
        naming = [column[0] if len(set(column)) == 1 else None for column in columns]
        for measure in self.fits:
            yield [*naming, *self.values(measure)]


def numeric_keys(study: StudyLike) -> list[str]:
    """The grid keys that have a size. `seed` only names models."""
    keys = []
    for key in study.keys:
        sizes = {cell.point[key] for cell in study.cells if is_number(cell.point.get(key))}
        if len(sizes) > 1 and key != "seed":
            keys.append(key)
    return keys


def checked_key(study: StudyLike, key: str) -> str:
    if key in study.keys and key not in numeric_keys(study):
        raise InputError(f"the grid key {checks.shown(key)} does not take two sizes, so it has no exponent")
    return checks.choice("grid key", key, numeric_keys(study))


def summaries_of(study: StudyLike, learners: Learners, point: Point) -> list[Summary]:
    """The summaries of some learners at some grid values. They are related to those at the other horizons."""
    theory = Theory(study)
    learners = named_learners(learners)
    cells = chosen(study, learners, point)
    any_length = {key: value for key, value in point.items() if key not in LENGTHS}
    related = {id(cell): Summary(study, cell, theory) for cell in chosen(study, learners, any_length)}
    relate(list(related.values()))
    found = [related[id(cell)] for cell in cells]
    if not any(each.runs for each in found):
        raise InputError("no run of these cells is stored yet")
    return found


def laws_along(key: str, summaries: Iterable[Summary], measures: Sequence[str]) -> list[ScalingLaw]:
    """A law for each learner and each value of the other keys, with a fit for each of the measures that it has."""
    lines: dict[str, list[Summary]] = {}
    for summary in summaries:
        point = summary.cell.point
        if is_number(point.get(key)):
            line = repr((summary.cell.learner, point | {key: None}))
            lines.setdefault(line, []).append(summary)
    found = []
    for cells in lines.values():
        if len(cells) > 1:
            cells.sort(key=lambda summary: summary.cell.point[key])
            sizes = [summary.cell.point[key] for summary in cells]
            changing = any(summary.changes for summary in cells)
            fits = {name: _fit_across(sizes, cells, name) for name in measures if name != "peak" or not changing}
            found.append(ScalingLaw(key, cells, fits))
    return found


def laws_in_time(summaries: Iterable[Summary]) -> list[ScalingLaw]:
    """A law in T along each cell's own curve."""
    return [ScalingLaw("T", [summary], summary.in_time) for summary in summaries]


def all_laws(study: StudyLike, summaries: list[Summary], asked: Iterable[str] = ()) -> list[ScalingLaw]:
    """The laws along each numeric key, and then those in T. Only learners that learn get fits.

    A learner's option is something to tune, not a size of the problem, so it is fitted only if it is `asked` for.
    """
    learners = learning(study)
    fitted = [summary for summary in summaries if summary.cell.learner in learners]
    others = [summary for summary in summaries if summary.cell.learner not in learners]
    found = []
    for key in numeric_keys(study):
        found += laws_along(key, fitted, MEASURES if key in asked or not key.startswith(LEARNER) else ())
        found += laws_along(key, others, ())
    return found + laws_in_time(fitted)
