"""A study's keys, their checks, and the grid that they span."""

import dataclasses
import itertools
import math
import os
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ..analysis.study import LEARNER, LENGTHS
from ..inputs import checks, specs
from ..inputs.checks import InputError, PathLike, shown, unknown
from ..simulation.setup import ENGINES, MAX_RUNS, checkpoint_times
from . import entries
from .entries import LearnerEntry, ModelEntry, Options, blamed, plain

StudyLike = PathLike | Mapping[str, Any]
MAX_SERIES = 10**5  # cells times instances
MAX_FILE_BYTES = 2**24
_MAX_SEED = 2**64 - 1  # the seeds above are those of further instances
_TOML_RULES = "Text needs straight quotes, a Windows path single quotes, and a number no comma"

_List = Annotated[list[Any], msgspec.Meta(min_length=1, max_length=MAX_SERIES)]
_Table = Annotated[dict[Any, Any], msgspec.Meta(min_length=1, max_length=MAX_SERIES)]


class _Keys(msgspec.Struct):
    """The shape of a study, and its defaults. Numbers are left to `checks.whole`, which takes 1e7 as whole."""

    learners: _List
    horizon: Any = None
    cycles: Any = None
    runs: Any = 30
    seed: Any = 0
    instances: Any = 1
    checkpoints: Any = 200
    engine: str = "auto"
    model: Any = None
    models: _List | _Table | None = None
    grid: dict[str, Any] = {}


KEYS = _Keys.__struct_fields__


def _shaped(study: Mapping[str, Any]) -> _Keys:
    for key in study:
        checks.choice("study key", key, KEYS)
    try:
        return msgspec.convert(dict(study), _Keys)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("$.", "")) from error


def _once(name: str, items: Iterable[object]) -> None:
    seen = set()
    for item in items:
        mark = item if isinstance(item, int | float) else repr(item)  # 2 and 2.0 are one value
        if mark in seen:
            raise InputError(f"{name} lists {shown(item)} twice")
        seen.add(mark)


def _listed_models(given: list[Any] | dict[Any, Any], folder: Path) -> list[ModelEntry]:
    named = given.items() if isinstance(given, dict) else [(None, item) for item in given]
    found = []
    for name, item in named:
        with blamed("models"):
            entry = entries.listed_model(item, folder)
        if name is not None:
            entry = dataclasses.replace(entry, label=str(name))
        if callable(item) and ":" in entry.source:
            # Functions that share a name, as lambdas do, must not pass for one model that has changed.
            entry = dataclasses.replace(entry, source=f"{entry.source} as {entry.label}")
        found.append(entry)
    _once("models", [entry.label for entry in found])
    return found


def _grid(given: dict[str, Any]) -> dict[str, list[Any]]:
    table = dict(given)
    if isinstance(table.get("learner"), dict):  # TOML reads an unquoted learner.OPTION as a table
        for option, values in table.pop("learner").items():
            if f"{LEARNER}{option}" in table:
                raise InputError(f"the grid has {shown(LEARNER + option)} twice")
            table[f"{LEARNER}{option}"] = values
    for key, values in table.items():
        name = f"grid.{checks.printable(key)}"
        if np.iterable(values) and len(list(itertools.islice(values, MAX_SERIES + 1))) > MAX_SERIES:
            raise InputError(f"the grid is too large: {name} has more than {MAX_SERIES:,} values")
        values = table[key] = plain(values)
        if not isinstance(values, list) or not values:
            raise InputError(f"{name} must be a list with at least one value, not {shown(values)}")
        _once(name, values)
    return table


class Study:
    """A study whose keys and types are checked. Nothing is built yet.

    definition: the study as JSON, with objects replaced by their labels. listed: it has `models`, not `[model]`.
    length: "horizon" or "cycles", whichever it gives. lengths: the values of that.
    """

    def __init__(self, study: Mapping[str, Any], folder: Path) -> None:
        given = _shaped(study)
        self.grid = _grid(given.grid)
        self.definition = {key: plain(study[key]) for key in study if key not in ("learners", "model", "models")}
        self.runs = checks.whole("runs", given.runs, 1, MAX_RUNS)
        self.seed = checks.whole("seed", given.seed, 0, _MAX_SEED)
        self.instances = checks.whole("instances", given.instances, 1, MAX_SERIES)
        self.engine = checks.choice("engine", given.engine, ENGINES)
        self.checkpoints = plain(given.checkpoints)
        checkpoint_times(self.checkpoints, checks.MAX_HORIZON)
        self.listed = given.models is not None
        self.models = self._read_models(given, folder)
        with blamed("learners"):
            self.learners = entries.listed_learners(given.learners, folder)
        self.definition["learners"] = [entry.label for entry in self.learners]
        _once("learners", self.definition["learners"])
        self._check_grid_keys()
        self.length = self._length()
        self.lengths = [checks.whole(self.length, x) for x in self.grid.get(self.length) or [study[self.length]]]
        self._check_size()

    def _read_models(self, given: _Keys, folder: Path) -> list[ModelEntry]:
        if given.models is None and given.model is None:
            raise InputError("the study needs either the table [model] or the list models")
        if given.models is None:
            entry = entries.only_model(given.model, folder)
            is_table = isinstance(given.model, Mapping)
            self.definition["model"] = plain(dict(given.model)) if is_table else repr(given.model)
            return [entry]
        if given.model is not None:
            raise InputError("the study needs either the table [model] or the list models, not both")
        found = _listed_models(given.models, folder)
        self.definition["models"] = [entry.label for entry in found]
        return found

    def _check_grid_keys(self) -> None:
        applied = set(LENGTHS).union(*map(self.model_keys, self.models), *map(self.learner_keys, self.learners))
        for key in self.grid:
            if key in applied:
                continue
            if key in ("learner", "learners", "model", "models"):
                plural = key.removesuffix("s") + "s"
                raise InputError(f"grid.{key}: list the {plural} in the key {plural}, above the first table")
            own = {name for entry in self.models for name in specs.parameters(entry.function)}
            theirs = {LEARNER + name for x in self.learners if x.target for name in specs.parameters(x.target)}
            raise unknown("grid key", key, [*sorted(own), *LENGTHS, *sorted(theirs)])
        for entry in self.models:
            with blamed(f"the model {shown(entry.label)}" if self.listed else "[model]"):
                specs.check_options(entry.function, entry.options | dict.fromkeys(self.model_keys(entry)))

    def _length(self) -> str:
        given = [key for key in LENGTHS if key in self.grid or key in self.definition]
        if not given:
            raise InputError("the study needs either horizon or cycles")
        if len(given) > 1:
            raise InputError("the study needs either horizon or cycles, not both")
        return given[0]

    def _check_size(self) -> None:
        if self.instances > 1 and max(map(self.instances_of, self.models)) == 1:
            raise InputError("instances above 1 needs a random model with the option seed, which the grid leaves alone")

        def count(keys: list[str]) -> int:
            return math.prod(len(self.grid[key]) for key in keys)

        models = sum(count(self.model_keys(entry)) * self.instances_of(entry) for entry in self.models)
        learners = sum(count(self.learner_keys(entry)) for entry in self.learners)
        series = models * learners * len(self.lengths)
        if series * self.runs > MAX_RUNS or series > MAX_SERIES:
            raise InputError(
                f"the grid is too large: {series * self.runs:,} runs in {series:,} cells and instances, against "
                f"limits of {MAX_RUNS:,} and {MAX_SERIES:,}"
            )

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

    @property
    def keys(self) -> list[str]:
        """What tells the cells of one learner apart."""
        return ["model", *self.grid] if self.listed else list(self.grid)

    def points(self, keys: list[str]) -> list[Options]:
        """Every combination of the values of these grid keys."""
        return [dict(zip(keys, values, strict=True)) for values in itertools.product(*(self.grid[k] for k in keys))]

    def only_model(self) -> dict[str, Any] | None:
        """What `[model]` asks for, with its defaults filled in. None if the study lists its models."""
        if self.listed:
            return None
        entry = self.models[0]
        return {"source": entry.source, "options": entry.defaults | entry.options, "varied": self.model_keys(entry)}


def _load(path: Path) -> dict[str, Any]:
    checks.whole("the file's size in bytes", path.stat().st_size, 0, MAX_FILE_BYTES)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {checks.printable(error, 150)}. {_TOML_RULES}") from error


def read(study: StudyLike) -> Study:
    """A study from a TOML file or a dict of the same shape."""
    if isinstance(study, Mapping):
        return Study(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"a study is a path or a dict, not {type(study).__name__}")
    path = Path(study)
    name = checks.printable(path, 200)
    if not os.path.isfile(path):
        raise InputError(f"no such study file: {name}")
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # for users' modules beside the study
    with blamed(name):
        return Study(_load(path), path.parent)
