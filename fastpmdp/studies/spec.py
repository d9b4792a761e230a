"""A study as it is written: its keys and their checks, the models and learners that it lists, and its grid."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import os
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from .. import learners, models
from ..analysis.study import LEARNER, LENGTHS
from ..inputs import checks, specs
from ..inputs.checks import InputError, PathLike, shown, unknown
from ..learners import Fixed, Learner
from ..learners.restarts import JAKSCH
from ..learners.user import Custom, Forgetful
from ..models.changing import Model
from ..simulation.outside import fingerprint
from ..simulation.setup import ENGINES, MAX_RUNS, checkpoint_times
from ..simulation.tailoring import Tailored

Options = dict[str, Any]
# The options of built-in learners and models that may name a file.
_FILE_OPTIONS = {"fixed": "policy", "grid": "rows", "storage": "prices", "inventory": "demand"}
_MARK_DIGITS = 6
_LONGEST_RANGE = 10**6
StudyLike = PathLike | Mapping[str, Any]
MAX_SERIES = 10**5  # cells times instances
MAX_FILE_BYTES = 2**24
_MAX_SEED = 2**64 - 1  # the seeds above are those of further instances
_TOML_RULES = "Text needs straight quotes, a Windows path single quotes, and a number no comma"

_List = Annotated[list[Any], msgspec.Meta(min_length=1, max_length=MAX_SERIES)]
_Table = Annotated[dict[Any, Any], msgspec.Meta(min_length=1, max_length=MAX_SERIES)]
_KEY_DIGITS = 24


def digest(content: object, data: bytes = b"") -> str:
    text = json.dumps(content, sort_keys=True, default=fingerprint)
    return hashlib.sha256(text.encode() + data).hexdigest()[:_KEY_DIGITS]


def learner_digest(learner: Learner, arguments: dict[str, Any]) -> str:
    """Every option counts, the defaults too, so `pucrl2` and `pucrl2:delta=0.05` are one learner.

    A user's own learner counts by its code, by all that it holds, and by the `arguments` that it was made with.
    """
    name = learner.spec.partition(":")[0]
    options = learner.options()
    if isinstance(learner, Fixed):
        options = options | {"policy": None}  # see `resuming.learner_on_model`
    if learner.code():
        return digest([name, arguments, fingerprint(*learner.code(), options)])
    return digest([name, options])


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
    function: Callable[..., Model]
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
        return digest([self.source, self.defaults | self.options | point, instance])

    def make(self, point: Mapping[str, Any], instance: int | None) -> Model:
        """Instance i of a random model is drawn with the model's own seed plus i."""
        options = self.options | dict(point)
        if instance is not None:
            first = options.get("seed", self.defaults.get("seed")) or 0
            options["seed"] = checks.whole("the model's seed", first, 0, 2**64) + instance
        return models.build(self.function, _beside(self.folder, self.source, options))


def _file(folder: Path, name: str) -> Callable[..., Model]:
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
    if isinstance(table, Model):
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
    if isinstance(given, Model):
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
        if name and overrides.get("restart", JAKSCH) != JAKSCH:  # a grid may list that schedule among others
            overrides = overrides | {"changes": None}
        if isinstance(self.given, str):
            moved = _beside(self.folder, name, self.fixed | overrides)
            return learners.make(self.given, moved if name else overrides)
        if isinstance(self.given, type | Tailored):
            return learners.make(specs.call(self.given, overrides))
        if isinstance(self.given, Learner) and overrides:
            return dataclasses.replace(self.given, **overrides)
        return learners.make(self.given)

    def identity(self, learner: Learner, overrides: Options) -> str:
        """The digest of what `make(overrides)` gave."""
        return learner_digest(learner, self.fixed | overrides if isinstance(self.given, str) else overrides)


def _learner(given: object, folder: Path) -> LearnerEntry:
    if isinstance(given, str):
        return LearnerEntry(given, given, *specs.resolve("learner", given, learners.REGISTRY), folder)
    if isinstance(given, type):
        return LearnerEntry(_built_in(given) or given.__name__, given, given, {}, folder)
    if isinstance(given, Tailored):
        return LearnerEntry(given.spec, given, given, given.arguments, folder)
    if isinstance(given, int | float | list | dict | None):
        raise InputError(f"a learner is a spec such as 'pucrl2', not {shown(given)}")
    learner = learners.make(given)
    if isinstance(learner, Custom | Forgetful):  # the user's own object, which has no options that a grid could set
        return LearnerEntry(learner.spec, given, None, {}, folder)
    defaults = specs.parameters(type(learner))
    fixed = {key: value for key, value in learner.options().items() if repr(value) != repr(defaults.get(key))}
    return LearnerEntry(learner.spec, given, type(learner), fixed, folder)


def marked(entry: LearnerEntry) -> LearnerEntry:
    """With a digest of its state after its label."""
    mark = digest([entry.label, entry.identity(entry.make({}), {})])
    return dataclasses.replace(entry, label=f"{entry.label} #{mark[:_MARK_DIGITS]}")


def listed_learners(items: list[object], folder: Path) -> list[LearnerEntry]:
    """The entries for `learners`. Objects whose specs read the same are `marked`."""
    entries = [_learner(item, folder) for item in items]
    counts = Counter(entry.label for entry in entries)
    return [marked(each) if counts[each.label] > 1 and not isinstance(each.given, str) else each for each in entries]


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
            entry = listed_model(item, folder)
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
            self.learners = listed_learners(given.learners, folder)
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
            entry = only_model(given.model, folder)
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
