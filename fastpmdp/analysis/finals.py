"""The table of finals, which has one row for each run, and its grouping by learner and problem.

Every mean, rank and exponent at the horizon comes from here, whether the runs are a study's or a list of results.
A *unit* is a run or, with several model instances, an instance's mean. Units are independent of each other.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..simulation.diagnostics import (
    built_in_name,
    carried_by_one,
    has_rare_runs,
    is_carried,
    missed_period,
    played,
    seeks_period,
)
from ..simulation.result import CURVES, Result
from .intervals import mean_and_error, mean_interval, quantile_interval
from .regimes import FIRST, optimal_reward, peak_index, refuse_changes, root
from .study import (
    LENGTHS,
    CellLike,
    Labels,
    Learners,
    Names,
    Results,
    StudyLike,
    is_told,
    labelled,
    listed,
    named_learners,
    spelled,
    split,
    with_options,
)
from .tables import short

RUN_COLUMNS = ("run", *CURVES, "episodes", "vacuous")
"""The columns that users' tables of runs show."""
_ROW = np.dtype(
    [("instance", np.int64), ("run", np.int64)]
    + [(name, float) for name in CURVES]
    + [("episodes", np.int64), ("vacuous", bool), ("capped", np.int64), ("missed_period", bool)]
    + [("restarts", np.int64), ("seconds", float), ("peak", float), ("rising", bool)]
)
_SPAN_SHARE = 0.1  # of gap regret: a bias span below this cannot matter much

Settings = dict[str, Any]
_Blocks = Callable[[], Iterable[tuple[Settings, ArrayLike, ArrayLike, Array, Any]]]
"""Gives blocks of runs, each after its settings, the instance and the number of each run, and the checkpoints."""


@dataclass(frozen=True)
class Reading:
    """What a table takes from the runs: a measure or None for the best regret, a quantile or None for the mean."""

    measure: str | None = None
    quantile: float | None = None
    at: int | None = None  # the step, if it is not the horizon

    def checkpoint(self, times: Array) -> int:
        """The index of its step."""
        if self.at is None:
            return len(times) - 1
        index = int(np.searchsorted(times, self.at))
        if index == len(times):
            raise InputError(f"at={self.at:,} lies beyond the horizon {times[-1]:,} of some runs; leave those out")
        if times[index] != self.at:
            near = " and ".join(str(time) for time in times[max(index - 1, 0) : index + 1])
            remedy = "To have that very step, list it in checkpoints and run again"
            raise InputError(f"at={self.at} is not a checkpoint of these runs. Next to it: {near}. {remedy}")
        return index


AT_HORIZON = Reading()


def final_rows(block: Any, settings: Settings, instance: ArrayLike, run: ArrayLike, checkpoint: int = -1) -> Array:
    """The rows of some runs, from a block that gives their arrays by name. Curves are read at `checkpoint`."""
    rows = np.zeros(len(block["episodes"]), _ROW)
    rows["instance"] = instance
    rows["run"] = run
    for name in CURVES:
        rows[name] = block[name][:, checkpoint]
    rows["episodes"] = block["episodes"]
    rows["vacuous"] = block["informed"] == 0
    for name in ("capped", "restarts", "seconds"):
        rows[name] = block[name]
    if seeks_period(settings):
        rows["missed_period"] = missed_period(block["periods"], settings)
    return rows


def _peak_of_mean(blocks: _Blocks, instances: int, reading: Reading) -> int | None:
    """The checkpoint at which the mean curve has its peak."""
    sums = None
    runs = np.zeros((instances, 1))
    for _, instance, _, times, block in blocks():
        curves = block["gap_regret"]
        sums = np.zeros((instances, len(times))) if sums is None else sums
        np.add.at(sums, np.broadcast_to(instance, len(curves)), curves)
        np.add.at(runs, np.broadcast_to(instance, len(curves)), 1)
    if sums is None:
        return None
    stop = reading.checkpoint(times) + 1
    return peak_index(times[:stop], (sums / np.maximum(runs, 1)).sum(axis=0)[:stop])


def _add_peaks(rows: Array, times: Array, curves: Array, shared: int | None) -> None:
    """Fill in gap regret [run, c] over √(t ln t) at the `shared` checkpoint, or else at each run's own peak."""
    first = int(np.searchsorted(times, FIRST))
    if first == len(times):
        raise InputError(f"a peak needs a checkpoint from step {FIRST} on")
    heights = curves[:, first:] / root(times[first:])
    index = heights.argmax(axis=1) if shared is None else shared - first
    rows["peak"] = heights[np.arange(len(rows)), index]
    rows["rising"] = index == heights.shape[1] - 1


class Finals:
    """One learner's runs on one problem: `rows` has one for each, and `settings` has those of each instance.

    `runs` is how many an instance should have. In the arrays made from the rows, NaN stands for one that is missing.
    """

    def __init__(self, rows: Iterable[Array], settings: Sequence[Settings], runs: int) -> None:
        self.rows = np.concatenate([np.empty(0, _ROW), *rows])
        self.settings = settings
        self.runs = runs

    @classmethod
    def of_cell(cls, study: StudyLike, cell: CellLike, reading: Reading = AT_HORIZON) -> "Finals":
        def blocks() -> Iterator[tuple[Settings, int, range, Array, Array]]:
            for instance, settings in enumerate(cell.settings):
                for times, runs, block in study.blocks(cell, instance):
                    yield settings, instance, runs, times, block

        return cls._read(blocks, cell.settings, study.runs, reading)

    @classmethod
    def of_result(cls, result: Result, reading: Reading = AT_HORIZON) -> "Finals":
        sizes = result.settings.get("instances", ())
        if len(sizes) < 2:
            sizes = [result.runs]
        instance = np.repeat(np.arange(len(sizes)), sizes)
        run = np.concatenate([np.arange(size) for size in sizes])
        block = (result.settings, instance, run, result.times, vars(result))
        return cls._read(lambda: [block], [result.settings] * len(sizes), max(sizes), reading)

    @classmethod
    def _read(cls, blocks: _Blocks, settings: Sequence[Settings], runs: int, reading: Reading) -> "Finals":
        """A mean peak is that of the mean curve. A quantile is taken of the runs' own peaks."""
        peaks = reading.measure == "peak"
        if peaks:
            refuse_changes(settings[0], "a peak")
        shared = _peak_of_mean(blocks, len(settings), reading) if peaks and reading.quantile is None else None
        rows = []
        for own, instance, numbers, times, block in blocks():
            last = reading.checkpoint(times)
            rows.append(final_rows(block, own, instance, numbers, last))
            if peaks:
                _add_peaks(rows[-1], times[: last + 1], block["gap_regret"][:, : last + 1], shared)
        if reading.at is not None:  # the runs count as ending there
            settings = [own | {"horizon": reading.at} for own in settings]
        return cls(rows, settings, runs)

    @property
    def missing(self) -> int:
        return self.runs * len(self.settings) - self.rows.size

    @property
    def unit(self) -> str:
        return "instances" if len(self.settings) > 1 else "runs"

    @property
    def rare_runs(self) -> bool:
        """Whether the runs that carry its true mean may well not be among these."""
        return has_rare_runs(self.settings[0])

    @functools.cached_property
    def carried(self) -> bool:
        """Whether a few runs carry its mean."""
        return is_carried(self.settings[0], self.rows["gap_regret"], self.units("gap_regret"))

    def fact(self, name: str) -> float:
        """A number from the settings, such as the gain, as a mean over the instances."""
        return float(np.mean([settings[name] for settings in self.settings]))

    def records(self, columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
        """Some columns of each row, as Python's numbers."""
        return (row.item() for row in self.rows[list(columns)])

    def by_instance(self, column: str) -> Array:
        """[instance, run]"""
        values = np.full((len(self.settings), self.runs), np.nan)
        values[self.rows["instance"], self.rows["run"]] = self.rows[column]
        return values

    def units(self, column: str) -> Array:
        """[unit]"""
        values = self.by_instance(column)
        return values[0] if len(values) == 1 else mean_and_error(values.T)[0]

    def mean(self, column: str) -> float:
        return float(mean_and_error(self.units(column))[0])

    @property
    def optima(self) -> Array:
        """[instance]: the reward from which regret is counted."""
        return np.array([optimal_reward(settings, settings["horizon"]) for settings in self.settings])

    def losses(self, measure: str) -> Array:
        """[unit]: the measure as a regret, which is lower for the better learner."""
        return self.optima - self.units("reward") if measure == "reward" else self.units(measure)


def gap_stands_in(learners: Iterable[Finals]) -> bool:
    """Whether gap regret can stand in for regret among these learners on one problem.

    Their means differ by at most the bias span. That is harmless if it is small beside the larger gap regret of every
    pair of learners, or if regret's own noise is larger still.
    """
    learners = [finals for finals in learners if finals.rows.size]
    if not learners:
        return True
    span = learners[0].fact("bias_span")
    gaps = sorted(np.nanmean(finals.units("gap_regret")) for finals in learners)
    second_best = gaps[:2][-1]
    offsets = [np.abs(finals.rows["regret"] - finals.rows["gap_regret"]) for finals in learners]
    # The noise of a mean. Without any, this is at most the span.
    noise = max(np.hypot.reduce(each) / each.size for each in offsets)
    return bool(span <= _SPAN_SHARE * second_best or 2 * span < noise)


@dataclass(frozen=True)
class Entry:
    """One learner, with one choice of options, on one problem."""

    learner: str
    finals: Finals
    options: Mapping[str, Any] = field(default_factory=dict)  # those that a study's grid sets
    kept: tuple[int, int] = (0, 1)  # the first unit that counts, and the step to the next: tuning uses up the others
    chosen: str = ""  # the options, if tuning chose them
    edges: tuple[str, ...] = ()  # the chosen options whose value is the least or the largest of its grid

    @property
    def name(self) -> str:
        return built_in_name(played(self.finals.settings[0]))

    @property
    def told(self) -> bool:
        return is_told(self.finals.settings[0])

    def is_carried(self, measure: str) -> bool:
        """Whether a few runs carry the mean. Reward and both regrets are judged on gap regret."""
        if measure == "seconds":
            return carried_by_one(self.values(measure))
        if measure == "peak":
            return self.finals.rare_runs or carried_by_one(self.values(measure))
        return self.finals.carried or carried_by_one(self.values("gap_regret"))

    def runs(self, measure: str) -> Array:
        """[instance, run]"""
        first, step = self.kept
        values = self.finals.by_instance(measure)
        return values[:, first::step] if len(values) == 1 else values[first::step]

    def values(self, measure: str) -> Array:
        """[unit]"""
        first, step = self.kept
        return self.finals.units(measure)[first::step]

    def losses(self, measure: str) -> Array:
        """[unit]"""
        first, step = self.kept
        return self.finals.losses(measure)[first::step]


@dataclass
class Problem:
    """One model at one horizon. `columns` name it in a table of data, and `words` for a reader."""

    columns: dict[str, object]
    words: list[str]
    model: str = ""  # the same for problems that differ only in the horizon
    measure: str = "gap_regret"  # by which it is judged
    entries: dict[str, Entry] = field(default_factory=dict)  # by label
    quantile: float | None = None  # of the measure over the runs, in place of its mean

    @property
    def title(self) -> str:
        return ", ".join(self.words)

    @property
    def unit(self) -> str:
        return next(iter(self.entries.values())).finals.unit

    def keeping(self, units: tuple[int, int]) -> "Problem":
        """The same problem on some of its units, as in `Entry.kept`."""
        return replace(self, entries={label: replace(entry, kept=units) for label, entry in self.entries.items()})

    def uniform(self) -> str | None:
        """The label of the learner `uniform`, if it is among the entries."""
        return next((label for label, entry in self.entries.items() if entry.name == "uniform"), None)

    def loss(self, label: str) -> tuple[float, float]:
        """An entry's mean or quantile as a regret, and the lower end of its interval. Either may be NaN."""
        entry = self.entries[label]
        if self.quantile is None:
            mean, half = mean_interval(entry.losses(self.measure))
            return float(mean), float(mean - half)
        value, low, high = quantile_interval(entry.runs(self.measure), self.quantile)
        if self.measure != "reward":
            return value, low
        optimum = float(entry.finals.optima.mean())
        return optimum - value, optimum - high

    def scale(self) -> float:
        """Uniform's regret if it is clearly above 0, and else NaN: a ratio to anything less is noise."""
        if (label := self.uniform()) is None:
            return math.nan
        loss, low = self.loss(label)
        return loss if np.fmin(loss, low) > 0 else math.nan


def problems_of_cells(
    cells: Sequence[CellLike], finals: Iterable[Finals], names: Names, at: int | None = None
) -> list[Problem]:
    """The problems that a study's cells pose, with an entry for each cell."""
    problems: dict[str, Problem] = {}
    for cell, own in zip(cells, finals, strict=True):
        point, options = split(cell.point)
        if repr(point) not in problems:
            problems[repr(point)] = _read_at(problem_of(cell, names), at)
        problems[repr(point)].entries[with_options(cell.learner, options)] = Entry(cell.learner, own, options)
    return list(problems.values())


def problem_of(cell: CellLike, names: Names) -> Problem:
    """The problem that a cell poses, without entries."""
    point = names.problem(cell.point)
    facts = {name: cell.settings[0][name] for name in ("period", "horizon")}
    others = {key: value for key, value in point.items() if key not in facts}
    columns = {key: specs.spell(value) if isinstance(value, list | dict) else value for key, value in others.items()}
    words = [spelled({key: value}) for key, value in others.items()]
    words += [f"N = {facts['period']}", f"T = {short(facts['horizon'])}"]
    model = repr({key: value for key, value in point.items() if key not in LENGTHS})
    return Problem(columns | facts, words, model)


def _read_at(problem: Problem, at: int | None) -> Problem:
    if at is None:
        return problem
    return replace(problem, columns=problem.columns | {"t": at}, words=[*problem.words, f"at t = {short(at)}"])


def problems_of_results(
    results: Results | Mapping[str, Results], labels: Labels, learners: Learners, reading: Reading
) -> list[Problem]:
    """The problems of a list of results, or of such lists by the model's name."""
    names: dict[str, str] = {}
    if isinstance(results, Mapping):
        groups = {name: listed(group, "compare") for name, group in results.items()}
        names = _model_names(groups)
        results = [result for group in groups.values() for result in group]
    results = listed(results, "compare")
    pairs = list(zip(results, labelled(results, labels, _place), strict=True))
    if wanted := named_learners(learners):
        for learner in wanted:
            checks.choice("learner", learner, dict.fromkeys(result.learner for result in results))
        pairs = [(result, label) for result, label in pairs if result.learner in wanted]

    problems: dict[tuple[str, int], Problem] = {}
    for result, label in pairs:
        settings = result.settings
        if _place(result) not in problems:
            name = names.setdefault(result.model_hash, f"model {len(names) + 1}")
            columns = {"model": name, "period": settings["period"], "horizon": result.horizon}
            sizes = [f"N = {settings['period']}", f"S = {settings['states']}", f"A = {settings['actions']}"]
            words = [str(name), *sizes, f"T = {short(result.horizon)}"]
            problems[_place(result)] = _read_at(Problem(columns, words, name), reading.at)
        entries = problems[_place(result)].entries
        if label in entries:
            raise InputError(f"two results on one model have the label {checks.shown(label)}")
        entries[label] = Entry(result.learner, Finals.of_result(result, reading))
    return list(problems.values())


def _place(result: Result) -> tuple[str, int]:
    return result.model_hash, result.horizon


def _model_names(groups: Mapping[str, list[Result]]) -> dict[str, str]:
    """A user's name for each model, by its hash."""
    names: dict[str, str] = {}
    for name, group in groups.items():
        model = group[0].model_hash
        if any(result.model_hash != model for result in group):
            raise InputError(f"the results under {checks.shown(name)} are from different models")
        if model in names:
            both = f"{checks.shown(names[model])} and {checks.shown(name)}"
            raise InputError(f"the results under {both} are from the same model")
        names[model] = name
    return names
