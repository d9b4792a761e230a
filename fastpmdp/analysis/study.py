"""What tables and figures need of a study or of a list of results, and the choosing and naming of their parts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ..arrays import Array
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..simulation.diagnostics import NOT_LEARNING, built_in_name, played
from ..simulation.result import Result
from .tables import short

LEARNER = "learner."  # the start of a grid key that is a learner's option
LENGTHS = ("horizon", "cycles")
_LEAST_COUNT = 100  # a whole float from here on was written as 1e3 or the like, and not as 1000.0
_FACTS = {
    "period": "N = {}",
    "states": "S = {}",
    "actions": "A = {}",
    "model_hash": "model {:.6}",
    "horizon": "T = {:g}",
    "seed": "seed {}",
    "engine": "{}",
}

Point = Mapping[str, Any]
"""Values of grid keys. They are whatever a user's model or learner takes."""
Results = Result | Iterable[Result]
Learners = str | Iterable[str] | None
"""The specs of some learners, in the order wanted, or None for all."""
Labels = Mapping[str, str] | Iterable[str] | None
"""A user's names: by spec, or one for each result."""
TOLD_MARK = "‡"
TOLD = f"{TOLD_MARK} This learner was told about the model: its options were set from the model and the horizon."


class CellLike(Protocol):
    """One learner at one point of the grid, with the `settings` of a result for each model instance."""

    @property
    def learner(self) -> str: ...
    @property
    def point(self) -> dict[str, Any]: ...
    @property
    def settings(self) -> list[dict[str, Any]]: ...


@runtime_checkable
class StudyLike(Protocol):
    """`fp.StudyResults`, as seen from below. Its methods take its own kind of cell."""

    @property
    def keys(self) -> list[str]: ...
    @property
    def runs(self) -> int: ...
    @property
    def cells(self) -> Sequence[CellLike]: ...
    @property
    def store(self) -> Any: ...
    def select(self, learner: str | None = None, **point: Any) -> Sequence[CellLike]: ...
    def blocks(self, cell: Any, instance: int) -> Iterator[tuple[Array, range, Array]]: ...
    def cell_columns(self) -> list[str]: ...
    def cell_values(self, cell: Any) -> list[Any]: ...


def named_learners(learners: Learners) -> list[str] | None:
    if learners is None:
        return None
    names = [learners] if isinstance(learners, str) or not isinstance(learners, Iterable) else list(learners)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"learners must be a list of one or more specs, not {checks.shown(learners)}")
    return list(dict.fromkeys(names))


def chosen(study: StudyLike, learners: Learners, point: Point) -> list[CellLike]:
    """The cells of these learners, or of all, at these grid values."""
    if not isinstance(study, StudyLike):
        raise InputError(f"this needs a study, from fp.sweep or fp.load_study, not {checks.shown(study)}")
    names: Sequence[str | None] = named_learners(learners) or [None]
    cells = [cell for name in names for cell in study.select(name, **point)]
    if not cells:
        raise InputError(f"the study has no cell at {checks.shown(dict(point))}")
    return cells


def learning(study: StudyLike) -> list[str]:
    """The learners whose exponents say something: not `uniform` and its like, unless the study has no others."""
    kinds = {cell.learner: built_in_name(played(cell.settings[0])) for cell in study.cells}
    return [learner for learner, kind in kinds.items() if kind not in NOT_LEARNING] or list(kinds)


def is_told(settings: Mapping[str, Any]) -> bool:
    """Whether the learner was made for its problem, by `tailored`."""
    return bool(settings.get("tailored"))


class Names:
    """What a study's learners and models are called in a table or a figure."""

    def __init__(self, study: StudyLike, labels: Labels = None) -> None:
        if labels is not None and not isinstance(labels, Mapping):
            raise InputError('for a study, labels is a dict of names by spec, such as {"pucrl2": "PUCRL2"}')
        self._given: dict[str, str] = {}
        if labels:
            learners = dict.fromkeys(cell.learner for cell in study.cells)
            variants = dict.fromkeys(with_options(cell.learner, split(cell.point)[1]) for cell in study.cells)
            models = dict.fromkeys(cell.point["model"] for cell in study.cells if "model" in cell.point)
            self._given = _checked(labels, [*(learners | variants | models)])
            for kind in (learners | variants, models):
                _refuse_twins({spec: self._given.get(spec, spec) for spec in kind})

    def learner(self, spec: str, options: Point | None = None) -> str:
        """`options` are those that the grid sets."""
        full = with_options(spec, options or {})
        if full in self._given or spec not in self._given:
            return self._given.get(full, full)
        return f"{self._given[spec]} ({spelled(options or {})})"

    def problem(self, point: Point) -> dict[str, Any]:
        """The values of a point that pose the problem, with the model by its name."""
        values = split(point)[0]
        if isinstance(model := values.get("model"), str):
            values["model"] = self._given.get(model, model)
        return values


def _checked(labels: Mapping[str, str], valid: Sequence[str]) -> dict[str, str]:
    for spec, name in labels.items():
        checks.choice("spec in labels", spec, valid)
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the label of {checks.shown(spec)} must be some text, not {checks.shown(name)}")
    return {spec: name.strip() for spec, name in labels.items()}


def _refuse_twins(names: Mapping[str, str]) -> None:
    seen: dict[str, str] = {}
    for spec, name in names.items():
        if (other := seen.setdefault(name, spec)) != spec:
            raise InputError(
                f"{checks.shown(other)} and {checks.shown(spec)} would both be called {checks.shown(name)}"
            )


def split(point: Point) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that pose the problem, and the learner's options by their own names."""
    options = {key.removeprefix(LEARNER): value for key, value in point.items() if key.startswith(LEARNER)}
    return {key: value for key, value in point.items() if not key.startswith(LEARNER)}, options


def spelled_value(value: object) -> str:
    """A value of the grid, such as "0.5", "1000" or "1e6"."""
    if isinstance(value, float) and value.is_integer() and value >= _LEAST_COUNT:
        return short(int(value)).replace(",", "")
    return specs.spell(value)


def spelled(point: Point) -> str:
    """A point for a reader, such as "riverswim, period=4, horizon=1e+09"."""
    words = []
    for key, value in point.items():
        word = spelled_value(value)
        if key in LENGTHS and float(f"{value:g}") == value:
            word = f"{value:g}"
        words.append(word if key == "model" else f"{key}={word}")
    return ", ".join(words)


def with_options(learner: str, options: Point) -> str:
    """A spec with more options."""
    if not options:
        return learner
    separator = "," if "=" in learner else ":"
    return learner + separator + ",".join(f"{key}={spelled_value(value)}" for key, value in options.items())


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def listed(results: Results, what: str) -> list[Result]:
    """One result or several as a list. `what` needs them, and is named if they are something else."""
    found = list(results) if isinstance(results, Iterable) else [results]
    if not found or not all(isinstance(result, Result) for result in found):
        raise InputError(f"{what} needs a result of simulate, or a list of them")
    return found


def labelled(
    results: Sequence[Result], labels: Labels, place: Callable[[Result], object] = lambda result: None
) -> list[str]:
    """A name for each result: the user's own, or else one that tells it from the others of the same `place`."""
    if labels is None or isinstance(labels, Mapping):
        return _distinct(results, place, _checked(labels or {}, [*dict.fromkeys(each.learner for each in results)]))
    found = [labels] if isinstance(labels, str) else [str(label) for label in labels]
    if len(found) != len(results):
        raise InputError(f"there are {len(results)} results but {len(found)} labels")
    return found


def _distinct(results: Sequence[Result], place: Callable[[Result], object], names: Mapping[str, str]) -> list[str]:
    """The name of each result's learner, and whatever else tells it from the others of the same `place`.

    That is the options that differ, then the `_FACTS` in turn, and at last a number.
    """
    _refuse_twins({result.learner: names.get(result.learner, result.learner) for result in results})
    labels = [names.get(result.learner, result.learner) for result in results]
    places = [place(result) for result in results]

    for group in _clashes(labels, places):
        options = [results[i].settings["options"] for i in group]
        for i, own in zip(group, options, strict=True):
            differing = {key: value for key, value in own.items() if any(other.get(key) != value for other in options)}
            labels[i] = with_options(labels[i], differing)
    for fact, form in _FACTS.items():
        for group in _clashes(labels, places):
            values = [results[i].settings[fact] for i in group]
            group_places = [places[i] for i in group]
            if len(set(zip(group_places, values, strict=True))) > len(set(group_places)):
                for i, value in zip(group, values, strict=True):
                    labels[i] += f" ({form.format(value)})"
    for group in _clashes(labels, places):
        seen: Counter[object] = Counter()
        for i in group:
            seen[places[i]] += 1
            labels[i] += f" #{seen[places[i]]}"
    return labels


def _clashes(labels: Sequence[str], places: Sequence[object]) -> list[list[int]]:
    """For each label that occurs twice in one place, the positions of all who have it."""
    counts = Counter(zip(labels, places, strict=True))
    repeated = {label for (label, _), count in counts.items() if count > 1}
    return [[i for i, label in enumerate(labels) if label == name] for name in repeated]
