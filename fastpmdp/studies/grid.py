"""A study's grid, expanded and checked in full: every model built and solved, and every learner made and probed."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..analysis.study import split
from ..arrays import Array
from ..exact import hitting
from ..inputs.checks import InputError, whole
from ..learners import Learner
from ..models.changing import Changing, Model, pieces_of
from ..simulation.probes import Probe
from ..simulation.setup import Setup, checkpoint_times
from ..simulation.simulate import describe
from .folder import Cell, Manifest, place
from .resuming import Past, learner_on_model, probe_all, probed_key, series_key
from .spec import Options, Study, blamed, digest, learner_digest

_KEPT_BYTES = 2**27  # models beyond this much memory are built again when their turn comes
_KEPT_HORIZONS = 8  # whose checkpoints are remembered
_MODEL_COPIES = 3  # in a worker: as it arrived, unpacked, and as the engine's tables
_STREAMS = 2**64  # between the seeds of two instances, so that they share no random stream
# A guess at the time of a run, on the high side. It sizes a series' first block, and then measurement takes over.
_SECONDS_A_RUN = 3e-4
_SECONDS_A_STEP = 3e-8
_SECONDS_A_TRANSITION = 1e-6
_SECONDS_OF_USERS_CODE = 1.0


class Instance(NamedTuple):
    """One instance of a model: its position in `Grid.points`, and its number there."""

    position: int
    number: int


class Variant(NamedTuple):
    """A learner with the options of one point of the grid."""

    label: str
    point: Options
    learner: Learner
    identity: str


@dataclass(frozen=True, eq=False)
class Series:
    """The runs of one cell on one instance of its model."""

    key: str
    cell: Cell
    settings: dict[str, Any]
    learner: Learner
    model: Instance
    run_bytes: int  # working memory, the model included
    result_bytes: int
    seconds: float
    probe: Probe | None = None  # of a user's learner


def _model_bytes(model: Model) -> int:
    total = 0
    for mdp in set(pieces_of(model)):
        total += mdp.matrix.data.nbytes + mdp.matrix.indices.nbytes
        total += getattr(mdp.transitions, "nbytes", 0) + 4 * mdp.rewards.nbytes
    return total


def _guess_seconds(setup: Setup) -> float:
    seconds = _SECONDS_A_STEP * setup.horizon
    seconds += sum(_SECONDS_A_RUN + _SECONDS_A_TRANSITION * each.mdp.matrix.nnz for each in setup.stretches)
    return seconds + _SECONDS_OF_USERS_CODE if setup.learner.code() else seconds


def _variants(study: Study) -> list[Variant]:
    found = []
    for entry in study.learners:
        for point in study.points(study.learner_keys(entry)):
            _, overrides = split(point)
            with blamed(place(entry.label, point)):
                learner = entry.make(overrides)
                found.append(Variant(entry.label, point, learner, entry.identity(learner, overrides)))
    return found


class Grid:
    """cells: in the study's order. series: the distinct ones, by key. hashes: those of the models.

    Users' learners are probed in up to `jobs` other processes, or with 0 in this one.
    """

    def __init__(self, study: Study, past: Past, jobs: int = 0) -> None:
        self.study, self.past = study, past
        self.points = [(entry, point) for entry in study.models for point in study.points(study.model_keys(entry))]
        self.cells: list[Cell] = []
        self.series: dict[str, Series] = {}
        self.hashes: dict[Instance, str] = {}
        self.diameter_work: dict[Instance, float] = {}
        self.changing_bytes: dict[Instance, float] = {}  # of the models that change, which have no diameter
        self._names: dict[str, str] = {}
        self._kept: dict[Instance, Model] = {}
        self._kept_bytes = 0
        self.times = functools.lru_cache(_KEPT_HORIZONS)(self._times)
        self._drafts: list[tuple[Series, str]] = []  # with its learner's digest; a probe may yet change its key
        variants = _variants(study)
        for position in range(len(self.points)):
            self._add_point(position, variants)
        users = {series.key: series for series, _ in self._drafts if series.learner.code()}
        setups = {key: functools.partial(self.setup, series) for key, series in users.items()}
        probes = probe_all(setups, jobs, max((series.run_bytes for series in users.values()), default=0))
        for series, learner in self._drafts:
            self._file(series, learner, probes.get(series.key))

    def _add_point(self, position: int, variants: list[Variant]) -> None:
        """Add the cells of one model at one point of the grid."""
        study = self.study
        entry, point = self.points[position]
        cells = []
        for length, variant in itertools.product(study.lengths, variants):
            values = {"model": entry.label, study.length: length} | point | variant.point
            cell = Cell(variant.label, {key: values[key] for key in study.keys if key in values}, [], [])
            cells.append((cell, variant, length))
            self.cells.append(cell)
        for instance in range(study.instances_of(entry)):
            model = Instance(position, instance)
            mdp = self.model(model)
            self._names[entry.name(point, instance)] = mdp.hash
            if isinstance(mdp, Changing):
                self.changing_bytes[model] = _model_bytes(mdp)
            else:
                self.diameter_work[model] = hitting.work(mdp)
            for cell, variant, length in cells:
                with blamed(repr(cell)):
                    horizon = whole("horizon", length * mdp.period if study.length == "cycles" else length)
                    self._add_series(cell, variant, model, horizon)

    def _add_series(self, cell: Cell, variant: Variant, model: Instance, horizon: int) -> None:
        setup = self._setup(model, variant.learner, horizon)
        seed = self.study.seed + model.number * _STREAMS
        identity = learner_digest(setup.learner, {}) if setup.tailoring else variant.identity
        learner = learner_on_model(identity, setup.learner, setup.mdp)
        key = series_key(learner, setup, seed)
        settings = describe(setup, cell.learner, seed)
        run_bytes = setup.run_bytes() + _MODEL_COPIES * _model_bytes(setup.mdp)
        sizes = (run_bytes, setup.result_bytes(), _guess_seconds(setup))
        self._drafts.append((Series(key, cell, settings, setup.learner, model, *sizes), learner))

    def _file(self, series: Series, learner: str, probe: Probe | None) -> None:
        """Enter a series in its cell, under its final key."""
        if probe:
            key, marks = probed_key(series.key, probe, self.past.store)
            series = dataclasses.replace(series, key=key, probe=probe)
            learner = digest([learner, marks])
        cell = series.cell
        cell.identity = cell.identity or learner
        cell.keys.append(series.key)
        cell.settings.append(series.settings)
        self.series.setdefault(series.key, series)

    def _times(self, horizon: int) -> Array:
        """The checkpoints for one horizon. Of a list, those beyond it are left out."""
        given = self.study.checkpoints
        return checkpoint_times([t for t in given if t <= horizon] if isinstance(given, list) else given, horizon)

    def model(self, model: Instance) -> Model:
        """Built when it is needed. The first ones stay in memory as far as they fit, and so does the latest."""
        if model not in self._kept:
            if self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= _model_bytes(self._kept.popitem()[1])
            self._kept[model] = self._build(model)
            self._kept_bytes += _model_bytes(self._kept[model])
        return self._kept[model]

    def _build(self, model: Instance) -> Model:
        entry, point = self.points[model.position]
        where = place(f"the model {entry.label}" if entry.label else "the model", point)
        with blamed(where):
            mdp = entry.make(point, model.number if self.study.instances_of(entry) > 1 else None)
        mdp = self.past.model(entry.name(point, model.number), entry.label, mdp)
        if self.hashes.setdefault(model, mdp.hash) != mdp.hash:
            raise InputError(f"{where}: it has changed since the sweep began")
        return mdp

    def _setup(self, model: Instance, learner: Learner, horizon: int) -> Setup:
        return Setup(self.model(model), learner, self.times(horizon), self.study.engine)

    def setup(self, series: Series) -> Setup:
        """What a worker needs to play a series."""
        setup = self._setup(series.model, series.learner, series.settings["horizon"])
        setup.probe = series.probe
        return setup

    def manifest(self) -> Manifest:
        study = self.study
        return Manifest(study.definition, study.runs, study.keys, self.cells, self._names, study.only_model())
