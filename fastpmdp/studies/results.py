"""A study's folder, read back: results with their full curves, and tables."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.tables import RUN_COLUMNS, run_rows
from ..arrays import Array
from ..inputs import checks, memory, specs
from ..inputs.checks import InputError, PathLike
from ..simulation.result import CURVES, Result, join
from .cells import Cell
from .store import Store

if TYPE_CHECKING:
    from pandas import DataFrame

_NAMING = ("learner", "period", "horizon")


class StudyResults:
    """The study that was last swept into a folder, finished or not. Runs are read when they are asked for.

    Parameters
    ----------
    folder : path
        What `sweep` wrote to.

    Attributes
    ----------
    cells : list of Cell
        Each has its `learner` and its `point` in the grid.
    keys : list of str
        The grid keys, after "model" if the study lists `models`.
    runs : int
        The runs wanted per cell and instance.
    study : dict
        The study as last swept, with objects replaced by their labels.

    Examples
    --------
    >>> plan = {"models": ["cosine", "riverswim"], "learners": ["uniform"], "horizon": 100, "runs": 2}
    >>> study = fp.sweep(plan, "both", n_jobs=1, progress=False)
    >>> study.select(model="riverswim")
    [uniform at model=riverswim]
    >>> study.result(model="cosine").runs
    2
    """

    def __init__(self, folder: PathLike) -> None:
        self.store = Store(folder)
        content = self.store.read_manifest()
        self.study: dict[str, Any] = content["study"]
        self.keys: list[str] = content["grid"]
        self.runs: int = content["runs"]
        self.cells = [Cell(**cell) for cell in content["cells"]]
        self.damaged: dict[Path, str] = {}
        self._extra = [key for key in self.keys if key not in _NAMING[1:]]

    def __repr__(self) -> str:
        return f"StudyResults({str(self.store.folder)!r}, {len(self.cells)} cells, grid {self.keys})"

    def blocks(self, cell: Cell, instance: int) -> Iterator[tuple[Array, range, Array]]:
        """The stored runs of one series: (times, run numbers, one record per run)."""
        for _, header, runs, block in self.store.blocks(cell.keys[instance], range(self.runs), self.damaged):
            yield np.array(header["times"], np.int64), runs, block

    def select(self, learner: str | None = None, **point: object) -> list[Cell]:
        """The cells of a learner, or of all, at these grid values. Write learner.OPTION as learner_OPTION."""
        spellings = {key.replace(".", "_"): key for key in self.keys} | {key: key for key in self.keys}
        wanted = {spellings[checks.choice("grid key", key, spellings)]: value for key, value in point.items()}
        if "model" in wanted and "models" in self.study:
            checks.choice("model", wanted["model"], self.study["models"])
        if learner is not None:
            checks.choice("learner", learner, dict.fromkeys(cell.learner for cell in self.cells))
        cells = [cell for cell in self.cells if learner in (None, cell.learner)]
        return [cell for cell in cells if all(cell.point.get(key, value) == value for key, value in wanted.items())]

    def result(self, learner: str | Cell | None = None, instance: int = 0, **point: object) -> Result:
        """The stored runs of one cell, which is given itself or as for `select`, on one model instance.

        Its `version` is that of the package that made the runs, or several with commas between them.
        """
        cells = [learner] if isinstance(learner, Cell) else self.select(learner, **point)
        if len(cells) != 1:
            values = {key: dict.fromkeys(str(c.point[key]) for c in self.cells if key in c.point) for key in self.keys}
            grid = "".join(f"; {key}: {checks.listed(found, 200)}" for key, found in values.items())
            raise InputError(f"{len(cells)} cells match: name a learner, and one value of each grid key{grid}")
        cell = cells[0]
        instance = checks.whole("instance", instance, 0, len(cell.keys) - 1)
        memory.require(2 * sum(path.stat().st_size for path in self.store.files(cell.keys[instance])), repr(cell))
        found = list(self.store.blocks(cell.keys[instance], range(self.runs), self.damaged))
        self._warn(sum(len(block) for *_, block in found), self.runs, repr(cell))
        if not found:
            raise InputError(f"no run of {cell} is stored yet")
        headers = [header for _, header, _, _ in found]
        settings = cell.settings[instance] | {"version": ", ".join(dict.fromkeys(x["version"] for x in headers))}
        return join(np.array(headers[0]["times"], np.int64), [block for *_, block in found], settings)

    def _warn(self, found: int, wanted: int, what: str) -> None:
        if 0 < found < wanted:
            warnings.warn(f"{what} has {found:,} of its {wanted:,} runs; the rest are missing or damaged", stacklevel=3)

    def cell_columns(self) -> list[str]:
        taken = (*_NAMING, "instance", "t", *RUN_COLUMNS)
        return [*_NAMING, *(f"model.{key}" if key in taken else key for key in self._extra)]

    def cell_values(self, cell: Cell) -> list[object]:
        """A cell's `cell_columns`. A key that does not apply to its learner is None."""
        values = [cell.point.get(key) for key in self._extra]
        spelled = [specs.spell(value) if isinstance(value, list | dict) else value for value in values]
        return [cell.learner, cell.settings[0]["period"], cell.settings[0]["horizon"], *spelled]

    def to_pandas(self, curves: bool = False) -> "DataFrame":
        """A table with one row per run as in `runs.csv`, or with `curves` one per run and checkpoint `t`."""
        pandas = checks.extra("pandas", "pandas")
        header = [*self.cell_columns(), "instance"]
        tables, found, wanted = [], 0, 0
        for cell in self.cells:
            for instance in range(len(cell.keys)):
                wanted += self.runs
                naming = dict(zip(header, [*self.cell_values(cell), instance], strict=True))
                for times, runs, block in self.blocks(cell, instance):
                    found += len(runs)
                    columns: dict[str, Any]
                    if curves:
                        memory.require(200 * (self.runs - runs.start) * times.size, "the table of curves")
                        columns = {"run": np.repeat(runs, times.size), "t": np.tile(times, len(runs))}
                        columns |= {name: block[name].ravel() for name in CURVES}
                    else:
                        columns = dict(zip(RUN_COLUMNS, zip(*run_rows(block, runs), strict=True), strict=True))
                    tables.append(
                        pandas.DataFrame({k: np.nan if v is None else v for k, v in naming.items()} | columns)
                    )
        self._warn(found, wanted, "the study")
        return pandas.concat(tables, ignore_index=True) if tables else pandas.DataFrame(columns=[*header, *RUN_COLUMNS])


def load_study(folder: PathLike) -> StudyResults:
    """Open the folder of a sweep, finished or not. None of the study's files or code is needed.

    Parameters
    ----------
    folder : path
        What `sweep` wrote to.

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
