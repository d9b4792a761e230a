"""The models and learners that a study lists: what each is called, and how it is made at a point of the grid."""

import contextlib
import dataclasses
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import learners, models
from ..inputs import checks, specs
from ..inputs.checks import InputError, shown, unknown
from ..learners import Learner
from ..mdp.model import PeriodicMDP
from . import identity

Options = dict[str, Any]
# The options of built-in learners and models that may name a file.
_FILE_OPTIONS = {"fixed": "policy", "grid": "rows", "storage": "prices", "inventory": "demand"}
_MARK_DIGITS = 6
_LONGEST_RANGE = 10**6


def plain(value: object) -> Any:
    """A value as JSON would give it back, so that it compares equal to a stored one."""

    def convert(item: object) -> object:
        if isinstance(item, range) and item[_LONGEST_RANGE:]:
            raise InputError(f"{shown(item)} is too long for a study: the limit is {_LONGEST_RANGE:,} values")
        if isinstance(item, np.ndarray | np.generic | range):
            return np.asarray(item).tolist()
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        raise TypeError(item)

    try:
        return json.loads(json.dumps(value, default=convert))
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"a study holds numbers, text, lists and tables here, not {shown(value)}") from error


@contextlib.contextmanager
def blamed(where: str) -> Iterator[None]:
    """Name the place of a failure. Users' own functions and classes can fail in any way."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{where}: {checks.explain(error)}") from error


def _beside(folder: Path, name: str, options: Options) -> Options:
    """The options, with a file among them found from the study's folder."""
    option = _FILE_OPTIONS.get(name)
    if option not in options or not isinstance(options[option], str):
        return options
    if "\n" in options[option]:  # a grid's rows themselves
        return options
    return options | {option: str(folder / os.path.expanduser(options[option]))}


@dataclass(frozen=True)
class ModelEntry:
    """label: None for the study's only `[model]`. source: where it comes from, as its stored runs record it."""

    label: str | None
    source: str
    function: Callable[..., PeriodicMDP]
    options: Options
    folder: Path

    @cached_property
    def defaults(self) -> Options:
        """The options that can be left out, as far as a study could spell them."""
        found = {}
        for key, value in specs.parameters(self.function).items():
            with contextlib.suppress(InputError):
                found[key] = plain(value)
        return found

    def name(self, point: Options, instance: int) -> str:
        """The same in every study that asks for this model, however it spells that."""
        return identity.digest([self.source, self.defaults | self.options | point, instance])

    def make(self, point: Mapping[str, Any], instance: int | None) -> PeriodicMDP:
        """Instance i of a random model is drawn with the model's own seed plus i."""
        options = self.options | dict(point)
        if instance is not None:
            first = options.get("seed", self.defaults.get("seed")) or 0
            options["seed"] = checks.whole("the model's seed", first, 0, 2**64) + instance
        return models.build(self.function, _beside(self.folder, self.source, options))


def _file(folder: Path, name: str) -> Callable[..., PeriodicMDP]:
    path = folder / os.path.expanduser(name)
    if not os.path.isfile(path):
        files = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        near = sorted(file for file in files if models.FILE_SPEC.fullmatch(file))
        raise unknown(f"file in {checks.printable(os.path.abspath(path.parent))}:", path.name, near)
    return models.file_model(path)


def _source(function: Callable[..., object]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return name if function in models.REGISTRY.values() else f"{function.__module__}:{name}"


def only_model(table: object, folder: Path) -> ModelEntry:
    """The entry for `[model]`."""
    if isinstance(table, PeriodicMDP):
        return ModelEntry(None, "an object", lambda: table, {}, folder)
    if not isinstance(table, Mapping):
        raise InputError(f"model must be a table, [model], not {shown(table)}; a list of specs goes in models")
    fixed = plain(dict(table))
    if ("name" in fixed) == ("file" in fixed):
        raise InputError(f"[model] needs either the key name or the key file, but has {checks.listed(fixed)}")
    key = "file" if "file" in fixed else "name"
    given = fixed.pop(key)
    if not isinstance(given, str):
        raise InputError(f"model.{key} must be text, not {shown(given)}")
    with blamed(f"model.{key}"):
        if key == "file":
            return ModelEntry(None, "a file", _file(folder, given), fixed, folder)
        if models.FILE_SPEC.fullmatch(given):
            raise InputError(f"for a model file, write file = {shown(given)}")
        function, options = specs.resolve("model", given, models.REGISTRY)
        return ModelEntry(None, _source(function), function, options | fixed, folder)


def listed_model(given: object, folder: Path) -> ModelEntry:
    """The entry for one item of `models`."""
    if isinstance(given, PeriodicMDP):
        return ModelEntry(f"mdp-{given.hash[:8]}", f"the object {given.hash}", lambda: given, {}, folder)
    if callable(given):
        return ModelEntry(getattr(given, "__name__", type(given).__name__), _source(given), given, {}, folder)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a model is a spec such as 'riverswim:states=12' or a file, not {shown(given)}")
    label = os.fspath(given)
    if match := models.FILE_SPEC.fullmatch(label):
        options = plain(specs.parse_options(match["options"] or ""))
        return ModelEntry(label, f"the file {match['path']}", _file(folder, match["path"]), options, folder)
    function, options = specs.resolve("model", label, models.REGISTRY)
    return ModelEntry(label, _source(function), function, options, folder)


def _built_in(target: object) -> str:
    return next((name for name, cls in learners.REGISTRY.items() if cls is target), "")


@dataclass(frozen=True)
class LearnerEntry:
    """given: a spec, a class or an object. target: what takes its options, if anything does. fixed: those it sets."""

    label: str
    given: object
    target: Callable[..., object] | None
    fixed: Options
    folder: Path

    def accepts(self, option: str) -> bool:
        return self.target is not None and specs.accepts(self.target, option)

    def make(self, overrides: Options) -> Learner:
        name = _built_in(self.target)
        if isinstance(self.given, str):
            moved = _beside(self.folder, name, self.fixed | overrides)
            return learners.make(self.given, moved if name else overrides)
        if isinstance(self.given, type):
            return learners.make(specs.call(self.given, overrides))
        if isinstance(self.given, Learner) and overrides:
            return dataclasses.replace(self.given, **overrides)
        return learners.make(self.given)

    def identity(self, learner: Learner, overrides: Options) -> str:
        """The digest of what `make(overrides)` gave."""
        return identity.of_learner(learner, self.fixed | overrides if isinstance(self.given, str) else overrides)


def _learner(given: object, folder: Path) -> LearnerEntry:
    if isinstance(given, str):
        return LearnerEntry(given, given, *specs.resolve("learner", given, learners.REGISTRY), folder)
    if isinstance(given, type):
        return LearnerEntry(_built_in(given) or given.__name__, given, given, {}, folder)
    if isinstance(given, int | float | list | dict | None):
        raise InputError(f"a learner is a spec such as 'pucrl2', not {shown(given)}")
    learner = learners.make(given)
    if learner is not given:  # the user's own object, which has no options that a grid could set
        return LearnerEntry(learner.spec, given, None, {}, folder)
    defaults = specs.parameters(type(learner))
    fixed = {key: value for key, value in learner.options().items() if repr(value) != repr(defaults.get(key))}
    return LearnerEntry(learner.spec, given, type(learner), fixed, folder)


def listed_learners(items: list[object], folder: Path) -> list[LearnerEntry]:
    """The entries for `learners`. Objects whose specs read the same are told apart by a digest of their state."""
    entries = [_learner(item, folder) for item in items]
    counts = Counter(entry.label for entry in entries)
    for i, entry in enumerate(entries):
        if counts[entry.label] > 1 and not isinstance(entry.given, str):
            mark = identity.digest([entry.label, entry.identity(entry.make({}), {})])
            entries[i] = dataclasses.replace(entry, label=f"{entry.label} #{mark[:_MARK_DIGITS]}")
    return entries
