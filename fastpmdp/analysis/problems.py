"""What `compare` ranks: the learners' final values on each problem, gathered from results or from a study."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs import checks, memory, specs
from ..inputs.checks import InputError
from ..simulation.found import missed_period, seeks_period
from ..simulation.kinds import built_in_name
from ..simulation.result import Result
from ..simulation.tails import has_rare_runs, is_carried
from . import labels as naming
from . import regimes
from .intervals import mean_and_error, mean_interval
from .labels import Results
from .study import LENGTHS, Cell, Study, spelled, split, with_options


@dataclass(frozen=True)
class Entry:
    """One learner, with one choice of options, on one problem. Arrays are [unit], with NaN for a missing one."""

    learner: str
    values: Array  # the measure at the horizon
    losses: Array  # the same as a regret, which is lower for the better learner
    gaps: Array  # gap regret at the horizon
    regrets: Array
    options: Mapping[str, Any] = field(default_factory=dict)  # those that a study's grid sets
    carried: bool = False  # a few runs carry the mean
    rare_runs: bool = False  # and they may not be among these
    missed_period: bool = False
    chosen: str = ""  # the options, if tuning chose them
    edges: tuple[str, ...] = ()  # the chosen options whose value is the least or the largest of its grid

    @property
    def name(self) -> str:
        return built_in_name(self.learner)


@dataclass
class Problem:
    """One model at one horizon. `columns` name it in a table of data, and `words` for a reader."""

    columns: dict[str, object]
    words: list[str]
    model: str = ""  # the same for problems that differ only in the horizon
    unit: str = "runs"
    entries: dict[str, Entry] = field(default_factory=dict)  # by label
    measure: str = "gap_regret"
    span: float = 0  # of the bias

    @property
    def title(self) -> str:
        return ", ".join(self.words)

    def gap_stands_in(self) -> bool:
        entries = [entry for entry in self.entries.values() if not np.isnan(entry.gaps).all()]
        gaps, regrets = [entry.gaps for entry in entries], [entry.regrets for entry in entries]
        return not entries or regimes.gap_stands_in(self.span, gaps, regrets)

    def use_regret(self) -> None:
        self.measure = "regret"
        self.entries = {
            label: replace(each, values=each.regrets, losses=each.regrets) for label, each in self.entries.items()
        }

    def values(self, field: str = "values") -> Array:
        """[learner, unit]"""
        rows = [getattr(entry, field) for entry in self.entries.values()]
        units = max(map(len, rows))
        memory.require(64 * len(rows) * (units + len(rows)), f"a comparison of {len(rows):,} learners")
        return np.array([np.pad(row, (0, units - len(row)), constant_values=np.nan) for row in rows])

    def uniform(self) -> str | None:
        """The label of the learner `uniform`, if it is among the entries."""
        return next((label for label, entry in self.entries.items() if entry.name == "uniform"), None)

    def scale(self) -> float:
        """Uniform's mean regret if it is clearly above 0, and else NaN: a ratio to anything less is noise."""
        if (label := self.uniform()) is None:
            return math.nan
        mean, half = mean_interval(self.entries[label].losses)
        return float(mean) if mean > np.nan_to_num(half) else math.nan


def measure_words(problems: Iterable[Problem]) -> str:
    return " or ".join(sorted({problem.measure.replace("_", " ") for problem in problems}))


def _steps(horizon: int) -> str:
    """A horizon such as "T = 50,000" or "T = 1e9"."""
    digits = str(horizon)
    if horizon >= 10**6 and not digits[1:].strip("0"):
        return f"T = {digits[0]}e{len(digits) - 1}"
    return f"T = {horizon:,}"


def _losses(values: Array, measure: str, optimum: float | Array) -> Array:
    return optimum - values if measure == "reward" else values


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


def _place(result: Result) -> tuple[str, int]:
    return result.model_hash, result.horizon


def of_results(results: Results | Mapping[str, Results], measure: str, labels: Iterable[str] | None) -> list[Problem]:
    """The problems of a list of results, or of such lists by the model's name."""
    names: dict[str, str] = {}
    if isinstance(results, Mapping):
        groups = {name: naming.listed(group, "compare") for name, group in results.items()}
        names = _model_names(groups)
        results = [result for group in groups.values() for result in group]
    results = naming.listed(results, "compare")
    labels = naming.distinct(results, _place) if labels is None else naming.given(labels, results)

    problems: dict[tuple[str, int], Problem] = {}
    for result, label in zip(results, labels, strict=True):
        settings = result.settings
        if _place(result) not in problems:
            name = names.setdefault(result.model_hash, f"model {len(names) + 1}")
            columns = {"model": name, "period": settings["period"], "horizon": result.horizon}
            sizes = [f"N = {settings['period']}", f"S = {settings['states']}", f"A = {settings['actions']}"]
            unit = "instances" if len(settings.get("instances", ())) > 1 else "runs"
            problems[_place(result)] = Problem(
                columns, [str(name), *sizes, _steps(result.horizon)], name, unit, {}, measure, settings["bias_span"]
            )
        entries = problems[_place(result)].entries
        if label in entries:
            raise InputError(f"two results on one model have the label {checks.shown(label)}")
        values = result.units(measure)[:, -1]
        entries[label] = Entry(
            result.learner,
            values,
            _losses(values, measure, result.gain * result.horizon),
            result.units("gap_regret")[:, -1],
            result.units("regret")[:, -1],
            carried=result.carried,
            rare_runs=has_rare_runs(settings),
            missed_period=bool(result.missed_period.any()),
        )
    return list(problems.values())


def _units(finals: Array) -> Array:
    """[unit] from [instance, run]: the runs or, with several instances, their means."""
    return finals[0] if len(finals) == 1 else mean_and_error(finals.T)[0]


def _entry(study: Study, cell: Cell, measure: str) -> tuple[Entry, int]:
    """A cell's entry, and the number of runs that it lacks."""
    finals = np.full((len(cell.settings), study.runs), np.nan)
    gaps = finals.copy()
    regrets = finals.copy()
    missed = False
    for instance, settings in enumerate(cell.settings):
        for _, runs, block in study.blocks(cell, instance):
            finals[instance, runs] = block[measure][:, -1]
            gaps[instance, runs] = block["gap_regret"][:, -1]
            regrets[instance, runs] = block["regret"][:, -1]
            if seeks_period(settings) and missed_period(block["periods"], settings).any():
                missed = True
    optima = np.array([[settings["gain"] * settings["horizon"]] for settings in cell.settings])
    entry = Entry(
        cell.learner,
        _units(finals),
        _units(_losses(finals, measure, optima)),
        _units(gaps),
        _units(regrets),
        options=split(cell.point)[1],
        carried=is_carried(cell.settings[0], gaps.ravel(), _units(gaps)),
        rare_runs=has_rare_runs(cell.settings[0]),
        missed_period=missed,
    )
    return entry, int(np.isnan(finals).sum())


def _problem(cell: Cell, measure: str) -> Problem:
    """The problem that a cell poses, as yet without entries."""
    point = split(cell.point)[0]
    facts = {name: cell.settings[0][name] for name in ("period", "horizon")}
    others = {key: value for key, value in point.items() if key not in facts}
    columns = {key: specs.spell(value) if isinstance(value, list | dict) else value for key, value in others.items()}
    words = [spelled({key: value}) for key, value in others.items()]
    words += [f"N = {facts['period']}", _steps(facts["horizon"])]
    model = repr({key: value for key, value in point.items() if key not in LENGTHS})
    span = float(np.mean([settings["bias_span"] for settings in cell.settings]))
    return Problem(columns | facts, words, model, "instances" if len(cell.settings) > 1 else "runs", {}, measure, span)


def of_study(study: Study, cells: Sequence[Cell], measure: str) -> tuple[list[Problem], int]:
    """The problems, with an entry for each cell, and the number of runs that are missing."""
    problems: dict[str, Problem] = {}
    missing = 0
    for cell in cells:
        place = repr(split(cell.point)[0])
        if place not in problems:
            problems[place] = _problem(cell, measure)
        entry, lacking = _entry(study, cell, measure)
        problems[place].entries[with_options(entry.learner, entry.options)] = entry
        missing += lacking
    return list(problems.values()), missing


def with_runs(problems: Iterable[Problem]) -> list[Problem]:
    """The problems without the entries that have no run, and without those that then have no entry."""
    problems = list(problems)
    for problem in problems:
        problem.entries = {label: each for label, each in problem.entries.items() if not np.isnan(each.values).all()}
    return [problem for problem in problems if problem.entries]
