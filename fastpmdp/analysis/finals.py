"""The table of finals, which has one row for each run, and its grouping by learner and problem.

Every mean, rank and exponent at the horizon comes from here, whether the runs are a study's or a list of results.
A *unit* is a run or, with several model instances, an instance's mean. Units are independent of each other.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    seeks_period,
)
from ..simulation.result import CURVES, Result
from .intervals import mean_and_error, mean_interval
from .study import LENGTHS, CellLike, Results, StudyLike, distinct, given, listed, spelled, split, with_options

RUN_COLUMNS = ("run", *CURVES, "episodes", "vacuous")
"""The columns that users' tables of runs show."""
_ROW = np.dtype(
    [("instance", np.int64), ("run", np.int64)]
    + [(name, float) for name in CURVES]
    + [("episodes", np.int64), ("vacuous", bool), ("capped", np.int64), ("missed_period", bool)]
)
_SPAN_SHARE = 0.1  # of gap regret: a bias span below this cannot matter much

Settings = dict[str, Any]


def final_rows(block: Any, settings: Settings, instance: ArrayLike, run: ArrayLike, checkpoint: int = -1) -> Array:
    """The rows of some runs, from a block that gives their arrays by name. Curves are read at `checkpoint`."""
    rows = np.zeros(len(block["episodes"]), _ROW)
    rows["instance"] = instance
    rows["run"] = run
    for name in CURVES:
        rows[name] = block[name][:, checkpoint]
    rows["episodes"] = block["episodes"]
    rows["vacuous"] = block["informed"] == 0
    rows["capped"] = block["capped"]
    if seeks_period(settings):
        rows["missed_period"] = missed_period(block["periods"], settings)
    return rows


class Finals:
    """One learner's runs on one problem: `rows` has one for each, and `settings` has those of each instance.

    `runs` is how many an instance should have. In the arrays made from the rows, NaN stands for one that is missing.
    """

    def __init__(self, rows: Iterable[Array], settings: Sequence[Settings], runs: int) -> None:
        self.rows = np.concatenate([np.empty(0, _ROW), *rows])
        self.settings = settings
        self.runs = runs

    @classmethod
    def of_cell(cls, study: StudyLike, cell: CellLike, checkpoint: int = -1) -> "Finals":
        rows = [
            final_rows(block, settings, instance, runs, checkpoint)
            for instance, settings in enumerate(cell.settings)
            for _, runs, block in study.blocks(cell, instance)
        ]
        return cls(rows, cell.settings, study.runs)

    @classmethod
    def of_result(cls, result: Result) -> "Finals":
        sizes = result.settings.get("instances", ())
        if len(sizes) < 2:
            sizes = [result.runs]
        instance = np.repeat(np.arange(len(sizes)), sizes)
        run = np.concatenate([np.arange(size) for size in sizes])
        rows = final_rows(vars(result), result.settings, instance, run)
        return cls([rows], [result.settings] * len(sizes), max(sizes))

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

    def losses(self, measure: str) -> Array:
        """[unit]: the measure as a regret, which is lower for the better learner."""
        if measure != "reward":
            return self.units(measure)
        optima = np.array([settings["gain"] * settings["horizon"] for settings in self.settings])
        return optima - self.units("reward")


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
    noise = max(
        np.hypot.reduce(each) / each.size for each in offsets
    )  # of a mean. Without any, this is at most the span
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
        return built_in_name(self.learner)

    @property
    def carried(self) -> bool:
        return self.finals.carried or carried_by_one(self.values("gap_regret"))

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

    def scale(self) -> float:
        """Uniform's mean regret if it is clearly above 0, and else NaN: a ratio to anything less is noise."""
        if (label := self.uniform()) is None:
            return math.nan
        mean, half = mean_interval(self.entries[label].losses(self.measure))
        return float(mean) if mean > np.nan_to_num(half) else math.nan


def problems_of_cells(cells: Sequence[CellLike], finals: Iterable[Finals]) -> list[Problem]:
    """The problems that a study's cells pose, with an entry for each cell."""
    problems: dict[str, Problem] = {}
    for cell, own in zip(cells, finals, strict=True):
        point, options = split(cell.point)
        if repr(point) not in problems:
            problems[repr(point)] = _problem_at(point, cell.settings[0])
        problems[repr(point)].entries[with_options(cell.learner, options)] = Entry(cell.learner, own, options)
    return list(problems.values())


def _problem_at(point: dict[str, Any], settings: Settings) -> Problem:
    facts = {name: settings[name] for name in ("period", "horizon")}
    others = {key: value for key, value in point.items() if key not in facts}
    columns = {key: specs.spell(value) if isinstance(value, list | dict) else value for key, value in others.items()}
    words = [spelled({key: value}) for key, value in others.items()]
    words += [f"N = {facts['period']}", _steps(facts["horizon"])]
    model = repr({key: value for key, value in point.items() if key not in LENGTHS})
    return Problem(columns | facts, words, model)


def problems_of_results(results: Results | Mapping[str, Results], labels: Iterable[str] | None) -> list[Problem]:
    """The problems of a list of results, or of such lists by the model's name."""
    names: dict[str, str] = {}
    if isinstance(results, Mapping):
        groups = {name: listed(group, "compare") for name, group in results.items()}
        names = _model_names(groups)
        results = [result for group in groups.values() for result in group]
    results = listed(results, "compare")
    labels = distinct(results, _place) if labels is None else given(labels, results)

    problems: dict[tuple[str, int], Problem] = {}
    for result, label in zip(results, labels, strict=True):
        settings = result.settings
        if _place(result) not in problems:
            name = names.setdefault(result.model_hash, f"model {len(names) + 1}")
            columns = {"model": name, "period": settings["period"], "horizon": result.horizon}
            sizes = [f"N = {settings['period']}", f"S = {settings['states']}", f"A = {settings['actions']}"]
            problems[_place(result)] = Problem(columns, [str(name), *sizes, _steps(result.horizon)], name)
        entries = problems[_place(result)].entries
        if label in entries:
            raise InputError(f"two results on one model have the label {checks.shown(label)}")
        entries[label] = Entry(result.learner, Finals.of_result(result))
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


def _steps(horizon: int) -> str:
    """A horizon such as "T = 50,000" or "T = 1e9"."""
    digits = str(horizon)
    if horizon >= 10**6 and not digits[1:].strip("0"):
        return f"T = {digits[0]}e{len(digits) - 1}"
    return f"T = {horizon:,}"
