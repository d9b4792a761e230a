"""A study's grid, expanded and checked in full: every model built and solved, every learner made.

A cell is one learner at one point of the grid. It has one series of runs per model instance. A series is named
by a hash of all that decides its numbers, so neither its place in the grid nor the rest of the study matters.
"""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import learners
from ..core import specs
from ..core.checks import InputError, whole
from ..core.jit import Array
from ..exact import hitting
from ..learners import Learner
from ..learners.custom import Custom
from ..models.mdp import PeriodicMDP
from ..simulation.parallel import describe
from ..simulation.runs import Setup, checkpoint_times
from .spec import LEARNER, Study, blamed

_KEPT_BYTES = 2**27  # models beyond this much memory are built again when their turn comes


def spelled(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={specs.spell(value)}" for key, value in point.items())


@dataclass(frozen=True, eq=False)
class Cell:
    """learner: the spec as given. point: the values of the grid keys that apply to it.

    keys, settings: for each instance, the name of its series and the `settings` of its result.
    """

    learner: str
    point: dict[str, Any]
    keys: list[str]
    settings: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"{self.learner} at {spelled(self.point)}" if self.point else self.learner


@dataclass(frozen=True, eq=False)
class Series:
    key: str
    cell: Cell
    settings: dict[str, Any]
    learner: Learner
    model: tuple[int, int]  # its point among the model's, and its instance
    run_bytes: int  # working memory, the model included
    result_bytes: int
    seconds: float  # a guess at the time of a run, on the high side


def _model_bytes(mdp: PeriodicMDP) -> int:
    return 12 * mdp.matrix.nnz + getattr(mdp.transitions, "nbytes", 0) + 32 * mdp.rewards.size + 4096


def _key(setup: Setup, seed: int) -> str:
    name = setup.learner.identity()
    digest = hashlib.sha256(json.dumps([setup.mdp.hash, name, setup.engine, seed], sort_keys=True).encode())
    digest.update(setup.times.astype("<i8").data)
    return digest.hexdigest()[:24]


class Grid:
    """cells: in the study's order. series: the distinct ones, by key. hashes: of each (model point, instance)."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.points = study.points(study.model_keys)
        self.cells: list[Cell] = []
        self.series: dict[str, Series] = {}
        self.hashes: dict[tuple[int, int], str] = {}
        self.diameter_work: dict[tuple[int, int], float] = {}
        self._kept: dict[tuple[int, int], PeriodicMDP] = {}
        self._kept_bytes = 0
        self._last: tuple[tuple[int, int], PeriodicMDP] | None = None

        variants = []
        for label, keys in study.varied.items():
            for point in study.points(keys):
                with blamed(repr(Cell(label, point, [], []))):
                    overrides = {key.removeprefix(LEARNER): value for key, value in point.items()}
                    variants.append((label, point, learners.make(label, overrides)))
        for place, point in enumerate(self.points):
            group = []
            for length, (label, options, learner) in itertools.product(study.lengths, variants):
                values = {study.length: length} | point | options
                cell = Cell(label, {key: values[key] for key in study.grid if key in values}, [], [])
                group.append((cell, learner, length))
                self.cells.append(cell)
            for instance in range(study.instances):
                mdp = self.model((place, instance))
                self.diameter_work[place, instance] = hitting.work(mdp)
                for cell, learner, length in group:
                    with blamed(repr(cell)):
                        horizon = whole("horizon", length * (mdp.period if study.length == "cycles" else 1))
                        self._add(cell, self._setup(mdp, learner, horizon), (place, instance))

    def times(self, horizon: int) -> Array:
        """The checkpoints for one horizon. Of a list, those beyond it are left out."""
        given = self.study.checkpoints
        return checkpoint_times([t for t in given if t <= horizon] if isinstance(given, list) else given, horizon)

    def _setup(self, mdp: PeriodicMDP, learner: Learner, horizon: int) -> Setup:
        return Setup(mdp, learner, self.times(horizon), self.study.engine)

    def _add(self, cell: Cell, setup: Setup, model: tuple[int, int]) -> None:
        seed = self.study.seed + model[1] * 2**64  # instances must not share random streams
        key, settings = _key(setup, seed), describe(setup, cell.learner, seed)
        cell.keys.append(key)
        cell.settings.append(settings)
        seconds = 1e-8 * setup.horizon * (20 if setup.history else 1) + 1e-6 * setup.mdp.matrix.nnz + 3e-4
        if isinstance(setup.learner, Custom):
            seconds += 1
        sizes = (setup.run_bytes() + 3 * _model_bytes(setup.mdp), setup.result_bytes())
        self.series.setdefault(key, Series(key, cell, settings, setup.learner, model, *sizes, seconds))

    def model(self, model: tuple[int, int]) -> PeriodicMDP:
        if model in self._kept:
            return self._kept[model]
        if self._last is None or self._last[0] != model:
            point = self.points[model[0]]
            with blamed(f"the model at {spelled(point)}" if point else "the model"):
                mdp = self.study.model(point, model[1])
                if self.hashes.setdefault(model, mdp.hash) != mdp.hash:
                    raise InputError("it has changed since the sweep began")
            self._last = (model, mdp)
            if self._kept_bytes + _model_bytes(mdp) <= _KEPT_BYTES:
                self._kept[model] = mdp
                self._kept_bytes += _model_bytes(mdp)
        return self._last[1]

    def setup(self, series: Series) -> Setup:
        return self._setup(self.model(series.model), series.learner, series.settings["horizon"])

    def origin(self, series: Series) -> dict[str, Any]:
        """What is stored with a series, so that a later sweep can tell whether it continues the same study."""
        study, (place, instance) = self.study, series.model
        return {
            "seed": study.seed,
            "source": study.source,
            "options": study.options | self.points[place],
            "varied": study.model_keys,
            "instance": instance,
            "model_hash": self.hashes[series.model],
        }

    def conflict(self, origins: list[dict[str, Any]]) -> str | None:
        """Why stored results with these origins do not belong to this study, if they do not."""
        study, defaults = self.study, self.study.defaults()

        def identity(options: dict[str, Any], instance: int) -> str:
            return repr((sorted((defaults | options).items()), instance))

        known = {identity(study.options | self.points[place], i): h for (place, i), h in self.hashes.items()}
        for old in origins:
            if old["seed"] != study.seed:
                return f"results from seed {old['seed']}, and this study has seed {study.seed}"
            if old["source"] != study.source:
                return f"results from another model: {old['source']}, and now {study.source}"
            then, now = defaults | old["options"], defaults | study.options
            for key in (then | now).keys() - {*old["varied"], *study.model_keys}:
                if then.get(key) != now.get(key):
                    return f"results from a model that has changed: {key} was {then.get(key)}, and is {now.get(key)}"
            if known.get(identity(old["options"], old["instance"]), old["model_hash"]) != old["model_hash"]:
                return "results from a model whose transitions, rewards or settings have since changed"
        return None
