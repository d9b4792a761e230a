"""A study's keys, their checks, and the grid that they span."""

import dataclasses
import itertools
import math
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..inputs import checks, specs
from ..inputs.checks import InputError, PathLike, shown, unknown
from ..simulation.runs import ENGINES, MAX_RUNS, checkpoint_times
from . import entries, study_file
from .entries import LearnerEntry, ModelEntry, Options, blamed, plain

StudyLike = PathLike | Mapping[str, Any]
KEYS = (
    "learners",
    "horizon",
    "cycles",
    "runs",
    "seed",
    "instances",
    "checkpoints",
    "engine",
    "model",
    "models",
    "grid",
)
LENGTHS = ("horizon", "cycles")
LEARNER = "learner."
MAX_SERIES = 10**5  # cells times instances


def _list(name: str, value: object) -> list[Any]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(f"{name} must be a list with at least one value, not {shown(value)}")
    return list(value)


def _once(name: str, items: Iterable[object]) -> None:
    seen = set()
    for item in items:
        if (mark := item if isinstance(item, int | float) else repr(item)) in seen:
            raise InputError(f"{name} lists {shown(item)} twice")
        seen.add(mark)


def _values(name: str, value: object) -> list[Any]:
    _once(name, values := _list(name, value))
    return values


class Study:
    """A study whose keys and types are checked. Nothing is built yet.

    definition: the study as JSON, with objects replaced by their labels. listed: it has `models`, not `[model]`.
    """

    def __init__(self, study: Mapping[str, Any], folder: Path) -> None:
        for key in study:
            checks.choice("study key", key, KEYS)
        if "learners" not in study:
            raise InputError("the study needs the key learners")
        if ("model" in study) == ("models" in study):
            raise InputError(
                "the study needs either the table [model] or the list models" + ", not both" * ("model" in study)
            )
        self.definition = given = plain({k: v for k, v in study.items() if k not in ("learners", "model", "models")})
        self.runs = checks.whole("runs", given.get("runs", 30), 1, MAX_RUNS)
        self.seed = checks.whole("seed", given.get("seed", 0), 0, 2**64 - 1)
        self.instances = checks.whole("instances", given.get("instances", 1), 1, MAX_SERIES)
        self.engine = checks.choice("engine", given.get("engine", "auto"), ENGINES)
        self.checkpoints = given.get("checkpoints", 200)
        if isinstance(self.checkpoints, list):
            _values("checkpoints", self.checkpoints)
        checkpoint_times(self.checkpoints, checks.MAX_HORIZON)
        self.listed = "models" in study
        self.models = (
            self._read_models(study["models"], folder) if self.listed else self._read_model(study["model"], folder)
        )
        self._read_learners(_list("learners", study["learners"]), folder)
        self._read_grid(given.get("grid", {}))
        self._check_size()

    def _read_model(self, given: object, folder: Path) -> list[ModelEntry]:
        entry = entries.only_model(given, folder)
        self.definition["model"] = plain(dict(given)) if isinstance(given, Mapping) else repr(given)
        return [entry]

    def _read_models(self, given: object, folder: Path) -> list[ModelEntry]:
        items = _list("models", list(given.values()) if isinstance(given, Mapping) else given)
        checks.whole("the number of models", len(items), 1, MAX_SERIES)
        with blamed("models"):
            found = [entries.listed_model(item, folder) for item in items]
        if isinstance(given, Mapping):
            found = [dataclasses.replace(entry, label=str(name)) for name, entry in zip(given, found, strict=True)]
        self.definition["models"] = labels = [entry.label for entry in found]
        _once("models", labels)
        # Functions that share a name, as lambdas do, must not pass for one model that has changed.
        return [
            dataclasses.replace(entry, source=f"{entry.source} as {entry.label}")
            if callable(item) and ":" in entry.source
            else entry
            for entry, item in zip(found, items, strict=True)
        ]

    def _read_learners(self, items: list[object], folder: Path) -> None:
        checks.whole("the number of learners", len(items), 1, MAX_SERIES)
        with blamed("learners"):
            self.learners = entries.listed_learners(items, folder)
        self.definition["learners"] = labels = [entry.label for entry in self.learners]
        _once("learners", labels)

    def _read_grid(self, given: object) -> None:
        if not isinstance(given, dict):
            raise InputError(f"grid must be a table, [grid], not {shown(given)}")
        table = dict(given)
        for key in table.keys() & {"learner", "learners"}:
            if isinstance(table[key], list):
                raise InputError(f"grid.{key}: list the learners in the key learners, above the first table")
        for key in table.keys() & {"model", "models"}:
            if self.listed or not specs.accepts(self.models[0].function, key):
                raise InputError(f"grid.{key}: list the models in the key models, above the first table")
        if isinstance(table.get("learner"), dict):  # TOML reads an unquoted learner.OPTION as a table
            for option, values in table.pop("learner").items():
                if table.setdefault(LEARNER + option, values) is not values:
                    raise InputError(f"the grid has {shown(LEARNER + option)} twice")
        checks.whole("the number of grid keys", len(table), 0, 100)
        self.grid = {key: _values(f"grid.{checks.printable(key)}", values) for key, values in table.items()}
        applied = {
            *LENGTHS,
            *itertools.chain(*map(self.model_keys, self.models), *map(self.learner_keys, self.learners)),
        }
        for key in table:
            if key not in applied:
                own = {name for entry in self.models for name in specs.parameters(entry.function)}
                theirs = {LEARNER + name for x in self.learners if x.target for name in specs.parameters(x.target)}
                raise unknown("grid key", key, [*sorted(own), *LENGTHS, *sorted(theirs)])
        for entry in self.models:
            with blamed(f"the model {shown(entry.label)}" if self.listed else "[model]"):
                specs.check_options(entry.function, entry.options | dict.fromkeys(self.model_keys(entry)))

        if len(lengths := [key for key in LENGTHS if key in table or key in self.definition]) != 1:
            raise InputError("the study needs either horizon or cycles" + (", not both" if lengths else ""))
        self.length = lengths[0]
        self.lengths = [checks.whole(self.length, x) for x in table.get(self.length) or [self.definition[self.length]]]
        if self.instances > 1 and max(map(self.instances_of, self.models)) == 1:
            raise InputError("instances above 1 needs a random model with the option seed, which the grid leaves alone")

    def model_keys(self, entry: ModelEntry) -> list[str]:
        """The grid keys that apply to a model."""
        keys = [key for key in self.grid if key not in LENGTHS and not key.startswith(LEARNER)]
        for key in keys:
            if self.listed and key in entry.options:  # its label would be untrue
                raise InputError(f"the model {shown(entry.label)} fixes {shown(key)}, which the grid varies too")
        return [key for key in keys if specs.accepts(entry.function, key)]

    def learner_keys(self, entry: LearnerEntry) -> list[str]:
        """The grid keys that apply to a learner."""
        options = [key.removeprefix(LEARNER) for key in self.grid if key.startswith(LEARNER)]
        for option in options:
            if option in entry.fixed:
                name = checks.printable(option)
                raise InputError(
                    f"the learner {shown(entry.label)} fixes {name}, and the grid varies {LEARNER}{name}; remove one"
                )
        return [LEARNER + option for option in options if entry.accepts(option)]

    def instances_of(self, entry: ModelEntry) -> int:
        return self.instances if specs.accepts(entry.function, "seed") and "seed" not in self.grid else 1

    def _check_size(self) -> None:
        def count(keys: list[str]) -> int:
            return math.prod(len(self.grid[key]) for key in keys)

        series = sum(count(self.model_keys(entry)) * self.instances_of(entry) for entry in self.models)
        series *= len(self.lengths) * sum(count(self.learner_keys(entry)) for entry in self.learners)
        if series * self.runs > MAX_RUNS or series > MAX_SERIES:
            raise InputError(
                f"the grid is too large: {series * self.runs:,} runs in {series:,} cells and instances, against "
                f"limits of {MAX_RUNS:,} and {MAX_SERIES:,}"
            )

    @property
    def keys(self) -> list[str]:
        """What tells the cells of one learner apart."""
        return ["model"] * self.listed + list(self.grid)

    def points(self, keys: list[str]) -> list[Options]:
        """Every combination of the values of these grid keys."""
        return [dict(zip(keys, values, strict=True)) for values in itertools.product(*(self.grid[k] for k in keys))]


def read(study: StudyLike) -> Study:
    """A study from a TOML file or a dict of the same shape."""
    if isinstance(study, Mapping):
        return Study(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"a study is a path or a dict, not {type(study).__name__}")
    name = checks.printable(path := Path(study), 200)
    if not os.path.isfile(path):
        raise InputError(f"no such study file: {name}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for users' modules beside the study
    with blamed(name):
        return Study(study_file.load(path), path.parent)
