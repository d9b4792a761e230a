"""A study's folder, read back: results with their full curves, and tables."""

import dataclasses
import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.finals import RUN_COLUMNS, final_rows
from ..analysis.study import spelled_value
from ..arrays import Array
from ..inputs import checks, memory, specs
from ..inputs.checks import InputError, PathLike
from ..models.changing import Model
from ..simulation.result import CURVES, RECORDED, Result, join, per_run
from ..simulation.tracing import Trace
from . import replay, spec
from .folder import (
    MANIFEST,
    Block,
    Cell,
    Store,
    as_records,
    manifest_text,
    manifest_texts,
    own_folder,
    parse_manifest,
    root_of,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_NAMING = ("learner", "period", "horizon")
_AVERAGED = ("gain", "bias_span")
_ROW_BYTES = 200


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # a running sweep has just merged it
        return 0


def _gains_after(steps: list[int], settings: dict[str, Any]) -> Array:
    """The optimal gain that is in force after each number of steps."""
    pieces = np.searchsorted(settings.get("changes", []), steps, "right")
    return np.array(settings.get("gains", [settings["gain"]]))[pieces]


def _pooled(cell: Cell, counts: dict[int, int]) -> dict[str, Any]:
    """The `settings` of a result that has `counts[i]` runs of instance i."""
    each = [cell.settings[i] for i in counts]
    if len({(settings["period"], settings["states"], settings["actions"]) for settings in each}) > 1:
        raise InputError(f"the instances of {cell} differ in size, so their runs cannot be pooled; give instance")
    runs = list(counts.values())
    means = {name: float(np.average([settings[name] for settings in each], weights=runs)) for name in _AVERAGED}
    worst = {name: max(settings[name] for settings in each) for name in ("unreachable", "transient")}
    models = hashlib.sha256(" ".join(settings["model_hash"] for settings in each).encode()).hexdigest()
    pooled = each[0] | means | worst | {"model_hash": models, "instances": runs}
    if changes := {steps for settings in each for steps in settings.get("changes", ())}:
        pooled["changes"] = sorted(changes)
        gains = [_gains_after([0, *sorted(changes)], settings) for settings in each]
        pooled["gains"] = np.average(gains, axis=0, weights=runs).tolist()
    return pooled


def _instance(cell: Cell, instance: int | None) -> int:
    last = len(cell.keys) - 1
    if instance is None and last:
        raise InputError(f"{cell} has {last + 1} instances: give instance, from 0 to {last}")
    return checks.whole("instance", instance or 0, 0, last)


def _run_columns(runs: range, records: Array, settings: dict[str, Any]) -> dict[str, Any]:
    rows = final_rows(records, settings, 0, runs)
    return {name: rows[name] for name in RUN_COLUMNS}


def _curve_columns(times: Array, runs: range, records: Array) -> dict[str, Any]:
    columns = {"run": np.repeat(runs, times.size), "t": np.tile(times, len(runs))}
    return columns | {name: records[name].ravel() for name in CURVES}


class StudyResults:
    """A study that was swept into a folder, finished or not. Runs are read when they are asked for.

    Parameters
    ----------
    folder : path
        What `sweep` wrote to, for the study that was last swept there, or the `folder` of an earlier one.
    text : bytes, optional
        The content of `study.json`, if it has been read already.

    Attributes
    ----------
    cells : list of Cell
        Each has its `learner` and its `point` in the grid.
    keys : list of str
        The grid keys, after "model" if the study lists `models`.
    runs : int
        The runs wanted per cell and instance.
    study : dict
        The study as it was given, with objects replaced by their labels.
    version : str
        The release that swept it.

    Examples
    --------
    >>> plan = {"models": ["cosine", "riverswim"], "learners": ["uniform"], "horizon": 100, "runs": 2}
    >>> study = fp.sweep(plan, "both", n_jobs=1, progress=False)
    >>> study.select(model="riverswim")
    [uniform at model=riverswim]
    >>> study.result(model="cosine").runs
    2
    """

    def __init__(self, folder: PathLike, text: bytes | None = None) -> None:
        self._opened = Path(folder)
        found = manifest_text(self._opened) if text is None else text
        if found is None:
            raise InputError(f"{folder} is not the folder of a sweep: it has no {MANIFEST}")
        self._text = found
        sweep = parse_manifest(found, self._opened)
        self.store = Store(root_of(self._opened))
        self.study = sweep.study
        self.keys = sweep.grid
        self.runs = sweep.runs
        self.cells = sweep.cells
        self.version = sweep.version
        self.damaged: dict[Path, str] = {}
        self._extra = [key for key in self.keys if key not in ("period", "horizon")]

    def __repr__(self) -> str:
        return f"StudyResults({str(self.folder)!r}, {len(self.cells)} cells, grid {self.keys})"

    @property
    def folder(self) -> Path:
        """Where this sweep opens, and where its report goes. Once another follows it, that is its own in sweeps/."""
        if manifest_text(self._opened) == self._text:
            return self._opened
        return own_folder(self.store.folder, self._text)

    def others(self) -> list["StudyResults"]:
        """The other studies that were swept into the folder, such as this one before an edit or an upgrade."""
        texts = manifest_texts(self.store.folder)
        return [StudyResults(folder, text) for folder, text in texts.items() if text != self._text]

    def blocks(self, cell: Cell, instance: int) -> Iterator[tuple[Array, range, Array]]:
        """The stored runs of a `cell` on one `instance`, in blocks: (times, run numbers, one record per run)."""
        for block in self._blocks(cell, instance):
            records = block.records
            if not set(RECORDED) <= set(records.dtype.names or ()):  # an earlier release stored them
                records = as_records(per_run(records, cell.settings[instance]))
            yield np.array(block.header["times"], np.int64), block.runs, records

    def _blocks(self, cell: Cell, instance: int) -> Iterator[Block]:
        return self.store.blocks(cell.keys[instance], range(self.runs), self.damaged)

    def select(self, learner: str | None = None, **point: object) -> list[Cell]:
        """Find cells.

        Parameters
        ----------
        learner : str, optional
            A learner's label. By default, all of them.
        **point
            Values of grid keys. Write learner.OPTION as learner_OPTION. A key that does not apply to a cell
            does not rule it out.

        Returns
        -------
        list of Cell
        """
        spellings = {key.replace(".", "_"): key for key in self.keys} | {key: key for key in self.keys}
        wanted = {spellings[checks.choice("grid key", key, spellings)]: value for key, value in point.items()}
        if "model" in wanted and "models" in self.study:
            checks.choice("model", wanted["model"], self.study["models"])
        cells = self.cells
        if learner is not None:
            cells = [cell for cell in cells if cell.learner == learner]
            if not cells:
                raise checks.unknown("learner", learner, self.study["learners"])
        return [cell for cell in cells if all(cell.point.get(key, value) == value for key, value in wanted.items())]

    def _only_cell(self, cells: list[Cell]) -> Cell:
        """If there is none or more than one, the error lists the choices."""
        if len(cells) == 1:
            return cells[0]
        message = f"{len(cells)} cells match: name a learner, and one value of each grid key"
        points = [{"learner": cell.learner} | cell.point for cell in cells or self.cells]
        for key in ("learner", *self.keys):
            values = dict.fromkeys(spelled_value(point[key]) for point in points if key in point)
            if len(values) > 1 or not cells:
                message += f"; {key}: {checks.listed(values, 200)}"
        raise InputError(message)

    def result(self, learner: str | Cell | None = None, instance: int | None = None, **point: object) -> Result:
        """The stored runs of one cell, with their full curves.

        Parameters
        ----------
        learner : str or Cell, optional
            A cell, or a learner's label. It may be left out if the study has one learner.
        instance : int, optional
            One instance of a random model, from 0. By default the runs of all instances are pooled, one instance
            after another. Their mean is then the Bayesian regret, `gain` is the instances' mean, and
            `settings["instances"]` has the number of runs of each.
        **point
            Values of grid keys, as for `select`.

        Returns
        -------
        Result
        """
        cell = learner if isinstance(learner, Cell) else self._only_cell(self.select(learner, **point))
        instances = range(len(cell.keys))
        if instance is not None:
            first = _instance(cell, instance)
            instances = range(first, first + 1)
        files = [path for i in instances for path in self.store.files(cell.keys[i])]
        memory.require(2 * sum(map(_size, files)), repr(cell))

        found = {i: list(self._blocks(cell, i)) for i in instances}
        counts = {i: sum(len(block.runs) for block in blocks) for i, blocks in found.items() if blocks}
        if not counts:
            raise InputError(f"no run of {cell} is stored yet")
        self._warn(sum(counts.values()), self.runs * len(instances), repr(cell))
        blocks = [block for i in counts for block in found[i]]
        settings = cell.settings[instances[0]] if len(instances) == 1 else _pooled(cell, counts)
        versions = ", ".join(dict.fromkeys(block.header["version"] for block in blocks))
        times = np.array(blocks[0].header["times"], np.int64)
        return join(times, [block.records for block in blocks], settings | {"version": versions})

    def trace(
        self,
        learner: object = None,
        run: int = 0,
        instance: int | None = None,
        model: object = None,
        log: bool = False,
        stats: bool = False,
        **point: object,
    ) -> Trace:
        """`fp.trace` of one stored run. It is played again, and refused if it comes out otherwise than stored.

        Parameters
        ----------
        learner : str, Cell, class or object, optional
            A label or a cell, as for `result`. The folder holds no code, so for a learner of your own give its spec
            "module:name", its class or the object.
        run : int, default 0
            Which run on its instance, from 0.
        instance : int, optional
            Which instance of a random model, from 0. It is needed if there are several.
        model : str, model or function, optional
            A label among the study's `models`. Where the folder lacks the model, the model or what makes it.
        log, stats : bool, default False
            As for `fp.trace`. Only a run that stepped can have a log.
        **point
            Values of grid keys, as for `select`.

        Returns
        -------
        Trace
        """
        is_label = isinstance(model, str) and model in self.study.get("models", ())
        if isinstance(learner, Cell):
            cells, learner = [learner], None
        else:
            is_named = learner is None or isinstance(learner, str)
            label: Any = learner if is_named else replay.label_among(learner, self.study["learners"])
            cells = self.select(label, **point | ({"model": model} if is_label else {}))
        if model is None or is_label:
            cell = self._only_cell(cells)
            number = _instance(cell, instance)
            mdp = replay.model_of(self.store, self.study, cell, number, is_label)
        else:
            cell, number, mdp = self._cell_on(model, cells, instance)

        index = checks.whole("run", run, 0, self.runs - 1)
        stored = next(self.store.blocks(cell.keys[number], range(index, index + 1), self.damaged), None)
        if stored is None:
            raise InputError(f"run {index} of {cell} is not stored, or is damaged; the same sweep computes it")
        return replay.replay(mdp, replay.learner_of(cell, number, learner), cell.settings[number], stored, log, stats)

    def _cell_on(self, model: object, cells: list[Cell], instance: int | None) -> tuple[Cell, int, Model]:
        """The one among `cells` that was played on the caller's model, with its instance and that model."""
        listed = self.study.get("models")
        with spec.blamed(f"model, if it is none of {checks.listed(listed, 200)}" if listed else "model"):
            entry = spec.listed_model(model, Path())
            if isinstance(self.study.get("model"), dict):  # its options are those of [model], unless it says otherwise
                options = {key: value for key, value in self.study["model"].items() if key not in ("name", "file")}
                options = {key: value for key, value in options.items() if specs.accepts(entry.function, key)}
                entry = dataclasses.replace(entry, options=options | entry.options)
        found = {}
        for cell in cells or [self._only_cell(cells)]:
            number = _instance(cell, instance)
            mdp = replay.build(entry, cell, number)
            if mdp.hash == cell.settings[number]["model_hash"]:
                found[cell] = number, mdp
        if not found:
            raise InputError(f"the model given is not that of {checks.listed(map(repr, cells), 300)}")
        cell = self._only_cell(list(found))
        return cell, *found[cell]

    def _warn(self, found: int, wanted: int, what: str) -> None:
        if 0 < found < wanted:
            warnings.warn(f"{what} has {found:,} of its {wanted:,} runs; the rest are missing or damaged", stacklevel=3)

    def cell_columns(self) -> list[str]:
        """The columns that name a cell in a table."""
        taken = (*_NAMING, "instance", "t", *RUN_COLUMNS)
        return [*_NAMING, *(f"model.{key}" if key in taken else key for key in self._extra)]

    def cell_values(self, cell: Cell) -> list[object]:
        """A cell's `cell_columns`. A key that does not apply to its learner is None."""
        values = [cell.point.get(key) for key in self._extra]
        spelled = [specs.spell(value) if isinstance(value, list | dict) else value for value in values]
        return [cell.learner, cell.settings[0]["period"], cell.settings[0]["horizon"], *spelled]

    def to_pandas(self, curves: bool = False) -> "DataFrame":
        """All stored runs as a table.

        Parameters
        ----------
        curves : bool, default False
            Give a row for each run and checkpoint `t`, and not one for each run at the horizon as in `runs.csv`.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas

        header = [*self.cell_columns(), "instance"]
        tables = []
        found = 0
        for cell in self.cells:
            for instance in range(len(cell.keys)):
                values = [np.nan if value is None else value for value in self.cell_values(cell)]
                naming = dict(zip(header, [*values, instance], strict=True))
                for times, runs, records in self.blocks(cell, instance):
                    found += len(runs)
                    if curves:
                        memory.require(_ROW_BYTES * (self.runs - runs.start) * times.size, "the table of curves")
                    columns = (
                        _curve_columns(times, runs, records)
                        if curves
                        else _run_columns(runs, records, cell.settings[instance])
                    )
                    tables.append(pandas.DataFrame(naming | columns))
        self._warn(found, self.runs * sum(len(cell.keys) for cell in self.cells), "the study")
        return pandas.concat(tables, ignore_index=True) if tables else pandas.DataFrame(columns=[*header, *RUN_COLUMNS])


def load_study(folder: PathLike) -> StudyResults:
    """Open the folder of a sweep, finished or not. None of the study's files or code is needed.

    Parameters
    ----------
    folder : path
        What `sweep` wrote to, for the study that was last swept there, or the `folder` of an earlier one.

    Returns
    -------
    StudyResults

    Examples
    --------
    >>> plan = {"models": ["cosine"], "learners": ["uniform"], "horizon": 100, "runs": 2}
    >>> _ = fp.sweep(plan, "kept", n_jobs=1, progress=False)
    >>> fp.load_study("kept").result("uniform").horizon
    100
    """
    return StudyResults(folder)
