"""The study file: its keys, their checks, and the grid that they span."""

import contextlib
import itertools
import json
import math
import os
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import learners, models
from ..core import checks, specs
from ..core.checks import InputError, unknown
from ..models.mdp import PeriodicMDP
from ..simulation.runs import ENGINES, MAX_RUNS, checkpoint_times

KEYS = ("learners", "horizon", "cycles", "runs", "seed", "instances", "checkpoints", "engine", "model", "grid")
LENGTHS = ("horizon", "cycles")
LEARNER = "learner."
MAX_SERIES = 10**5  # cells times instances
MAX_FILE = 2**24


def plain(value: Any) -> Any:
    """A value as JSON would give it back, so that it compares equal to a stored one."""

    def convert(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic | range):
            return np.asarray(item).tolist()
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        raise InputError(f"a study holds numbers, text, lists and tables, not {item!r}")

    return json.loads(json.dumps(value, default=convert))


@contextlib.contextmanager
def blamed(where: str) -> Iterator[None]:
    """Name the place of a failure. Users' own functions and classes can fail in any way."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{where}: {checks.explain(error)}") from error


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table, [{name}], not {value!r}")
    return value


def _values(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise InputError(f"{name} must be a list with at least one value, not {value!r}")
    seen = set()
    for item in value:
        if (mark := item if isinstance(item, int | float) else repr(item)) in seen:
            raise InputError(f"{name} lists {item!r} twice")
        seen.add(mark)
    return value


class Study:
    """A study whose keys and types are checked. Nothing is built yet."""

    def __init__(self, given: Mapping[str, Any], folder: Path) -> None:
        self.definition = given = plain(dict(given))
        for key in given:
            checks.choice("study key", key, KEYS)
        for key in ("learners", "model"):
            if key not in given:
                raise InputError(f"the study needs the key {key}")
        self.runs = checks.whole("runs", given.get("runs", 30), 1, MAX_RUNS)
        self.seed = checks.whole("seed", given.get("seed", 0), 0, 2**64 - 1)
        self.instances = checks.whole("instances", given.get("instances", 1), 1, MAX_SERIES)
        self.engine = checks.choice("engine", given.get("engine", "auto"), ENGINES)
        self.checkpoints = given.get("checkpoints", 200)
        if isinstance(self.checkpoints, list):
            _values("checkpoints", self.checkpoints)
        checkpoint_times(self.checkpoints, checks.MAX_HORIZON)
        self._read_model(dict(_table("model", given["model"])), folder)
        self._read_learners(_values("learners", given["learners"]))
        self._read_grid(dict(_table("grid", given.get("grid", {}))))
        self._check_size()

    def _read_model(self, table: dict[str, Any], folder: Path) -> None:
        if ("name" in table) == ("file" in table):
            raise InputError(f"[model] needs either the key name or the key file, but has {', '.join(table) or 'none'}")
        key = "file" if "file" in table else "name"
        if not isinstance(source := table.pop(key), str):
            raise InputError(f"model.{key} must be text, not {source!r}")
        self.function: Callable[..., Any]
        options: dict[str, Any]
        if key == "file":
            if not (path := folder / Path(source).expanduser()).is_file():
                near = [file.name for file in path.parent.glob("*") if file.suffix.lower() in (".csv", ".npz")]
                raise InputError(f"model.file: {unknown(f'file in {path.parent.resolve()}:', path.name, near)}")
            self.source, self.function, options = "a file", models.file_model(path), {}
        elif source.lower().endswith((".csv", ".npz")):
            raise InputError(f"model.name: for a model file, write file = {source!r}")
        else:
            with blamed("model.name"):
                self.function, options = specs.resolve("model", source, models.REGISTRY)
            self.source = f"{self.function.__module__}:{getattr(self.function, '__name__', source)}"
            if self.function in models.REGISTRY.values():
                self.source = self.function.__name__
        self.options = options | table

    def _read_learners(self, labels: list[Any]) -> None:
        self.learners = {}
        for label in labels:
            if not isinstance(label, str):
                raise InputError(f"learners must be specs such as 'pucrl2', not {label!r}")
            with blamed("learners"):
                self.learners[label] = specs.resolve("learner", label, learners.REGISTRY)

    def _read_grid(self, table: dict[str, Any]) -> None:
        for key in table.keys() & {"learner", "learners"}:
            if isinstance(table[key], list):
                raise InputError(f"grid.{key}: list the learners in the key learners, above the first table")
        if isinstance(table.get("learner"), dict):  # TOML reads an unquoted learner.OPTION as a table
            for option, values in table.pop("learner").items():
                if table.setdefault(LEARNER + option, values) is not values:
                    raise InputError(f"the grid has {LEARNER}{option} twice")
        self.grid = {key: _values(f"grid.{key}", values) for key, values in table.items()}
        self.varied = {label: [key for key in table if self._varies(key, label)] for label in self.learners}
        self.model_keys = [key for key in table if key not in LENGTHS and not key.startswith(LEARNER)]
        known = [key for key in self.model_keys if specs.accepts(self.function, key)]
        for key in table:
            if key not in (*LENGTHS, *known, *itertools.chain(*self.varied.values())):
                options = {LEARNER + name for target, _ in self.learners.values() for name in specs.parameters(target)}
                raise unknown("grid key", key, [*specs.parameters(self.function), *LENGTHS, *sorted(options)])
        with blamed("[model]"):
            specs.check_options(self.function, self.options | dict.fromkeys(known))

        if len(lengths := [key for key in LENGTHS if key in table or key in self.definition]) != 1:
            raise InputError("the study needs either horizon or cycles" + (", not both" if lengths else ""))
        self.length = lengths[0]
        self.lengths = [checks.whole(self.length, x) for x in table.get(self.length) or [self.definition[self.length]]]
        if self.instances > 1 and (not specs.accepts(self.function, "seed") or "seed" in table):
            raise InputError("instances above 1 needs a random model with the option seed, which the grid leaves alone")

    def _varies(self, key: str, label: str) -> bool:
        target, fixed = self.learners[label]
        option = key.removeprefix(LEARNER)
        if option != key and option in fixed:
            raise InputError(f"the learner {label!r} fixes {option}, which the grid varies as {key}; remove one")
        return option != key and specs.accepts(target, option)

    def _check_size(self) -> None:
        def count(keys: list[str]) -> int:
            return math.prod(len(self.grid[key]) for key in keys)

        series = count(self.model_keys) * len(self.lengths) * sum(map(count, self.varied.values())) * self.instances
        if series * self.runs > MAX_RUNS or series > MAX_SERIES:
            raise InputError(
                f"the grid is too large: {series * self.runs:,} runs in {series:,} cells and instances, against "
                f"limits of {MAX_RUNS:,} and {MAX_SERIES:,}"
            )

    def points(self, keys: list[str]) -> list[dict[str, Any]]:
        """Every combination of the values of these grid keys."""
        return [dict(zip(keys, values, strict=True)) for values in itertools.product(*(self.grid[k] for k in keys))]

    def defaults(self) -> dict[str, Any]:
        """The model's options that can be left out, as far as a study could spell them."""
        found = {}
        for key, value in specs.parameters(self.function).items():
            with contextlib.suppress(InputError, TypeError):
                found[key] = plain(value)
        return found

    def model(self, point: Mapping[str, Any], instance: int) -> PeriodicMDP:
        """Instance i of a random model is drawn with the model's own seed plus i."""
        options = self.options | dict(point)
        if self.instances > 1:
            first = options.get("seed", self.defaults().get("seed")) or 0
            options["seed"] = checks.whole("the model's seed", first, 0, 2**64) + instance
        return models.build(self.function, options)


def read(study: Any) -> Study:
    """A study from a TOML file or a dict of the same shape."""
    if isinstance(study, Mapping):
        return Study(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"a study is a path or a dict, not {type(study).__name__}")
    if not (path := Path(study)).is_file():
        raise InputError(f"no such study file: {path}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for users' modules beside the study
    with blamed(str(path)):
        checks.whole("the file's size in bytes", path.stat().st_size, 0, MAX_FILE)
        try:
            given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError("the file is not UTF-8 text; save it as UTF-8") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}") from error
        return Study(given, path.parent)
