"""A study's grid, expanded and checked in full: every model built and solved, every learner made.

A cell is one learner at one point of the grid. It has one series of runs per model instance. A series is named
by a hash of all that decides its numbers, so neither its place in the grid nor the rest of the study matters.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..exact import hitting
from ..inputs import checks, specs
from ..inputs.checks import InputError, whole
from ..learners import Learner
from ..mdp.model import PeriodicMDP
from ..simulation.parallel import describe
from ..simulation.runs import Setup, checkpoint_times
from . import state
from .entries import Options, blamed
from .resuming import Past, Variant
from .spec import LEARNER, Study

_KEPT_BYTES = 2**27  # models beyond this much memory are built again when their turn comes

Place = tuple[int, int]
"""A model: its position in `Grid.points`, and its instance."""


def spelled(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={specs.spell(value)}" for key, value in point.items())


@dataclass(frozen=True, eq=False)
class Cell:
    """learner: the spec as given, or an object's label. point: the values of the grid keys that apply to it.

    keys, settings: for each instance, the name of its series and the `settings` of its result.
    """

    learner: str
    point: Options
    keys: list[str]
    settings: list[dict[str, Any]]

    def __repr__(self) -> str:
        return checks.printable(f"{self.learner} at {spelled(self.point)}" if self.point else self.learner, 200)


@dataclass(frozen=True, eq=False)
class Series:
    key: str
    cell: Cell
    settings: dict[str, Any]
    learner: Learner
    model: Place
    origin: dict[str, Any]  # stored with its runs, so that a later sweep can tell whether it continues them
    run_bytes: int  # working memory, the model included
    result_bytes: int
    seconds: float  # a guess at the time of a run, on the high side


def _model_bytes(mdp: PeriodicMDP) -> int:
    return 12 * mdp.matrix.nnz + getattr(mdp.transitions, "nbytes", 0) + 32 * mdp.rewards.size + 4096


class Grid:
    """cells: in the study's order. series: the distinct ones, by key. hashes: what the folder calls each model."""

    def __init__(self, study: Study, past: Past) -> None:
        self.study, self.past = study, past
        self.points = [(entry, point) for entry in study.models for point in study.points(study.model_keys(entry))]
        self.cells: list[Cell] = []
        self.series: dict[str, Series] = {}
        self.hashes: dict[Place, str] = {}
        self.diameter_work: dict[Place, float] = {}
        self._built: dict[Place, str] = {}
        self._kept: dict[Place, PeriodicMDP] = {}
        self._kept_bytes = 0
        self._last: tuple[Place, PeriodicMDP] | None = None

        past.check(study)
        variants = self._variants()
        for place, (entry, point) in enumerate(self.points):
            group = []
            for length, variant in itertools.product(study.lengths, variants):
                values = {"model": entry.label, study.length: length} | point | variant.point
                cell = Cell(variant.label, {key: values[key] for key in study.keys if key in values}, [], [])
                group.append((cell, variant, length))
                self.cells.append(cell)
            for instance in range(study.instances_of(entry)):
                mdp = self.model(model := (place, instance))
                self.hashes[model] = past.model_hash(entry, point, instance, mdp)
                self.diameter_work[model] = hitting.work(mdp)
                for cell, variant, length in group:
                    with blamed(repr(cell)):
                        horizon = whole("horizon", length * (mdp.period if study.length == "cycles" else 1))
                        self._add(cell, variant, self._setup(mdp, variant.learner, horizon), model)

    def _variants(self) -> list[Variant]:
        found = []
        for entry in self.study.learners:
            for point in self.study.points(self.study.learner_keys(entry)):
                with blamed(repr(Cell(entry.label, point, [], []))):
                    learner = entry.make({key.removeprefix(LEARNER): value for key, value in point.items()})
                    found.append(Variant(entry.label, point, learner, entry.state(learner), state.code(learner)))
        return found

    def times(self, horizon: int) -> Array:
        """The checkpoints for one horizon. Of a list, those beyond it are left out."""
        given = self.study.checkpoints
        return checkpoint_times([t for t in given if t <= horizon] if isinstance(given, list) else given, horizon)

    def _setup(self, mdp: PeriodicMDP, learner: Learner, horizon: int) -> Setup:
        return Setup(mdp, learner, self.times(horizon), self.study.engine)

    def _add(self, cell: Cell, variant: Variant, setup: Setup, model: Place) -> None:
        study, (entry, point) = self.study, self.points[model[0]]
        seed = study.seed + model[1] * 2**64  # instances must not share random streams
        key, family = self.past.keys(variant, setup, self.hashes[model], seed)
        settings = describe(setup, cell.learner, seed) | {"model_hash": self.hashes[model]}
        cell.keys.append(key)
        cell.settings.append(settings)
        origin = {
            "seed": study.seed,
            "source": entry.source,
            "listed": study.listed,
            "options": entry.options | point,
            "varied": list(point),
            "instance": model[1],
            "model_hash": self.hashes[model],
            "family": family,
        }
        seconds = 1e-8 * setup.horizon * (20 if setup.steps_only else 1) + 1e-6 * setup.mdp.matrix.nnz + 3e-4
        seconds += bool(variant.code)
        sizes = (setup.run_bytes() + 3 * _model_bytes(setup.mdp), setup.result_bytes())
        self.series.setdefault(key, Series(key, cell, settings, setup.learner, model, origin, *sizes, seconds))

    def model(self, model: Place) -> PeriodicMDP:
        if model in self._kept:
            return self._kept[model]
        if self._last is None or self._last[0] != model:
            entry, point = self.points[model[0]]
            with blamed(repr(Cell(f"the model {entry.label or ''}".strip(), point, [], []))):
                mdp = entry.make(point, model[1] if self.study.instances_of(entry) > 1 else None)
                if self._built.setdefault(model, mdp.hash) != mdp.hash:
                    raise InputError("it has changed since the sweep began")
            self._last = (model, mdp)
            if self._kept_bytes + _model_bytes(mdp) <= _KEPT_BYTES:
                self._kept[model] = mdp
                self._kept_bytes += _model_bytes(mdp)
        return self._last[1]

    def setup(self, series: Series) -> Setup:
        return self._setup(self.model(series.model), series.learner, series.settings["horizon"])
