"""What `compare` ranks: the learners' final values on each problem, gathered from results or from a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..inputs import checks, memory, specs
from ..inputs.checks import InputError
from ..simulation.result import Result
from . import labels as naming
from .labels import Results
from .study import Cell, Study, spelled, split, with_options


@dataclass(frozen=True)
class Entry:
    """A learner's final values [unit], NaN where missing, and the options that tuning chose for it."""

    values: Array
    uniform: bool
    chosen: str = ""


@dataclass
class Problem:
    """One model at one horizon. `columns` name it in a table of data, and `title` for a reader."""

    columns: dict[str, object]
    title: str
    unit: str = "runs"
    entries: dict[str, Entry] = field(default_factory=dict)

    def values(self) -> Array:
        """[learner, unit]"""
        rows = [entry.values for entry in self.entries.values()]
        units = max(map(len, rows))
        memory.require(64 * len(rows) * (units + len(rows)), f"a comparison of {len(rows):,} learners")
        return np.array([np.pad(row, (0, units - len(row)), constant_values=np.nan) for row in rows])


def _steps(horizon: int) -> str:
    digits = str(horizon)
    return f"{digits[0]}e{len(digits) - 1}" if horizon >= 10**6 and not digits[1:].strip("0") else f"{horizon:,}"


def _is_uniform(spec: str) -> bool:
    return spec.strip(": ").lower() == "uniform"


def of_results(results: Results | Mapping[str, Results], measure: str, labels: Iterable[str] | None) -> list[Problem]:
    names: dict[str, str] = {}
    if isinstance(results, Mapping):
        groups = {name: naming.listed(group, "compare") for name, group in results.items()}
        for name, group in groups.items():
            if len({result.model_hash for result in group}) > 1:
                raise InputError(f"the results under {checks.shown(name)} are from different models")
            if names.setdefault(group[0].model_hash, name) != name:
                other = checks.shown(names[group[0].model_hash])
                raise InputError(f"the results under {other} and {checks.shown(name)} are from the same model")
        results = [result for group in groups.values() for result in group]
    found = naming.listed(results, "compare")

    def place(result: Result) -> tuple[str, int]:
        return result.model_hash, result.horizon

    problems: dict[tuple[str, int], Problem] = {}
    for result, label in zip(
        found, naming.distinct(found, place) if labels is None else naming.given(labels, found), strict=True
    ):
        if place(result) not in problems:
            name = names.setdefault(result.model_hash, f"model {len(names) + 1}")
            period, states, actions = (result.settings[fact] for fact in ("period", "states", "actions"))
            title = f"{name} (N = {period}, S = {states}, A = {actions}), T = {_steps(result.horizon)}"
            problems[place(result)] = Problem({"model": name, "period": period, "horizon": result.horizon}, title)
        if label in (entries := problems[place(result)].entries):
            raise InputError(f"two results on one model have the label {checks.shown(label)}")
        entries[label] = Entry(getattr(result, measure)[:, -1], _is_uniform(result.learner))
    return list(problems.values())


def _units(study: Study, cell: Cell, measure: str) -> tuple[Array, int]:
    """A cell's final values by run or, with several instances, their means by instance; and the runs it lacks."""
    finals = np.full((len(cell.settings), study.runs), np.nan)
    for instance, row in enumerate(finals):
        for _, runs, block in study.blocks(cell, instance):
            row[runs] = block[measure][:, -1]
    counts = (~np.isnan(finals)).sum(axis=1)
    units = finals[0] if len(finals) == 1 else np.nansum(finals, axis=1) / np.where(counts > 0, counts, np.nan)
    return units, finals.size - int(counts.sum())


def of_study(study: Study, cells: Sequence[Cell], measure: str, tune: bool) -> tuple[list[Problem], list[str]]:
    """The problems, and notes. Tuning chooses on the even units, and every learner is then reported on the odd ones."""
    notes = []
    tune = tune and len({(cell.learner, repr(split(cell.point)[1])) for cell in cells}) > len(
        {c.learner for c in cells}
    )
    if tune and any(len(cell.settings) == study.runs == 1 for cell in cells):
        notes.append("Tuning needs two runs, one to choose on and one to report, so each option is listed.")
        tune = False
    problems: dict[str, Problem] = {}
    least: dict[tuple[str, str], float] = {}
    missing = 0
    for cell in cells:
        point, options = split(cell.point)
        if (place := repr(point)) not in problems:
            facts = {name: cell.settings[0][name] for name in ("period", "horizon")}
            others = {
                k: specs.spell(v) if isinstance(v, list | dict) else v for k, v in point.items() if k not in facts
            }
            title = ", ".join(filter(None, [spelled(others), f"N = {facts['period']}, T = {_steps(facts['horizon'])}"]))
            problems[place] = Problem(others | facts, title, "instances" if len(cell.settings) > 1 else "runs")
        values, lacking = _units(study, cell, measure)
        missing += lacking
        label, chosen = with_options(cell.learner, options), ""
        if tune:
            trial, values = values[0::2], values[1::2]
            label, chosen = cell.learner, with_options("", options)[1:]
            if options and np.isnan(trial).all():
                continue
            loss = float(np.nanmean(trial)) * (-1 if measure == "reward" else 1) if options else 0.0
            if loss >= least.get((place, label), np.inf):
                continue
            least[place, label] = loss
        problems[place].entries[label] = Entry(values, _is_uniform(cell.learner), chosen)
    for problem in problems.values():
        problem.entries = {name: entry for name, entry in problem.entries.items() if not np.isnan(entry.values).all()}
    if tune:
        unit = " or ".join(sorted({problem.unit for problem in problems.values()}))
        notes.append(
            f"Options were chosen for each problem on the even-numbered {unit}, and all is reported on the others."
        )
    if missing:
        notes.append(f"{missing:,} runs are missing. A learner that has none to report is left out.")
    return [problem for problem in problems.values() if problem.entries], notes
