"""A user's table, be it a model, a policy, a series or a log: its columns by name, as labels or as numbers."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike, shown
from . import labels, numerals

TOTAL = re.compile(r"(grand |sub)?totals?\b|(sum|summe|gesamt|average|mean)\b", re.IGNORECASE)
OTHER_NAMES = {
    "state": "s from fromstate statefrom idstatefrom source src sourcestate currentstate idstate obs observation",
    "action": "a act idaction decision",
    "next_state": "s' s2 sp sprime snext next to tostate stateto idstateto statenext newstate target targetstate dst "
    "dest destination successor nextobs nextobservation",
    "probability": "p pr prob proba transitionprobability",
    "reward": "r rew payoff profit",
    "cost": "costs",
    "time": "t timestamp datetime",
    "step": "timestep",
}

Column = list[str] | Array


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        name = str(path)
        raise InputError(f"{name if name.isprintable() and len(name) < 200 else shown(name)}: {error}") from error


def listed(names: Sequence[str], most: int = 8) -> str:
    """A few of a user's names, for a message."""
    return ", ".join(shown(name, 24) for name in names[:most]) + (", …" if len(names) > most else "")


def recognise(header: Sequence[str], wanted: Iterable[str]) -> dict[str, list[int]]:
    """The columns that may be each wanted one. Its own name beats another usual name, or one with a unit."""
    keys = [re.sub(r"[\s_.-]", "", cell.lower()) for cell in header]
    bare = [re.sub(r"^#|[(\[].{0,20}[)\]]$", "", key[:60]) for key in keys]
    found = {}
    for name in wanted:
        own = name.replace("_", "")
        others = (own, *OTHER_NAMES.get(name, "").split())
        columns = [i for i, key in enumerate(keys) if key == own] or [i for i, key in enumerate(bare) if key in others]
        if columns:
            found[name] = columns
    return found


def lacking(header: Sequence[str], required: Sequence[str]) -> list[str]:
    """The required columns that a header lacks. `cost` stands in for `reward`."""
    found = recognise(header, (*required, "cost"))
    return [name for name in required if name not in found and not (name == "reward" and "cost" in found)]


class Table:
    """Columns of raw cells. `lines` are the rows' lines in a file; a table from memory has none."""

    def __init__(
        self, header: Sequence[str], columns: Sequence[Column], lines: Sequence[int] = (), delimiter: str = ","
    ) -> None:
        self.header, self.columns, self.lines, self.delimiter = list(header), columns, lines, delimiter
        self.index: dict[str, int] = {}
        self._marks: set[str] = set()  # decimal marks that cannot be thousands separators
        self._doubtful: dict[str, tuple[str, int]] = {}
        self._unscanned: list[str] = []

    def __len__(self) -> int:
        return len(self.columns[0])

    def __contains__(self, name: str) -> bool:
        return name in self.index

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.index[name]]

    def find(self, wanted: Iterable[str]) -> None:
        """Make the wanted columns that are present available by name."""
        for name, columns in recognise(self.header, wanted).items():
            if len(columns) > 1:
                raise InputError(f"the column {name!r} appears twice, as {listed([self.header[i] for i in columns])}")
            self.index[name] = columns[0]

    def others(self) -> dict[int, str]:
        """The named columns that were not asked for, by position."""
        return {i: name for i, name in enumerate(self.header) if name and i not in self.index.values()}

    def where(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row} (counted from 0)"

    def cell(self, name: str, row: int) -> str:
        return str(self[name][row]).strip()

    def fault(self, row: int, message: str) -> InputError:
        """The error for a row, which gives the true cause if the row is no data at all."""
        filled = [cell for column in self.columns if (cell := str(column[row]).strip())]
        if self.lines and filled:
            if TOTAL.match(filled[0]) and len(filled) < len(self.columns):
                message = f"{shown(filled[0], 30)} looks like a total row; remove it"
            elif not any(str(self[name][row]).strip() for name in ("state", "action") if name in self) and (
                "state" in self and all(not math.isnan(numerals.parse(cell)[0]) for cell in filled)
            ):
                message = "it has numbers but no labels, like a total row; remove it or fill it in"
            elif row == 0 and not re.search(r"\d", "".join(filled)) and message.endswith(("empty", "units")):
                message += "; if this row holds units or a comment, remove it"
            elif filled[0].startswith(("# ", "//")) or (len(filled) == 1 and len(self.columns) > 2):
                message = f"{shown(filled[0], 30)} looks like a comment, not a full row; remove it"
        return InputError(f"{self.where(row)}: {message}")

    def distinct(self, name: str, empty: bool = False) -> tuple[list[str], Array]:
        """A column's distinct raw cells, and each row's index among them. Empty cells are refused unless `empty`."""
        cells, codes = factorise(self[name])
        for k, cell in enumerate(cells):
            if not empty and not cell.strip():
                raise self.fault(int(np.argmax(codes == k)), f"{name} is empty")
        return cells, codes

    def indices(self, name: str, names: Sequence[str], distinct: tuple[list[str], Array] | None = None) -> Array:
        """Each row's index among a model's labels. If the column's `distinct` cells are given, an empty one is -1."""
        cells, codes = distinct or self.distinct(name)
        indices = np.array(labels.match(cells, names))
        for k in np.flatnonzero(indices < 0):
            if cells[k].strip():
                message = f"the model has no {name.removeprefix('next_')} {shown(cells[k])}, only {listed(names)}"
                raise self.fault(int(np.argmax(codes == k)), message)
        return indices[codes]

    def values(self, name: str) -> Array:
        """A column as numbers, with NaN where a cell is none. Call `check_marks` after the last such column."""
        column = self[name]
        if isinstance(column, np.ndarray):
            return column.astype(float)
        with contextlib.suppress(ValueError):
            values = np.fromiter(map(float, column), float, len(column))
            if "_" not in "".join(column):
                self._unscanned.append(name)
                return values
        return self._scan(name)

    def numbers(self, name: str, infinity: float = math.nan) -> Array:
        """A column as finite numbers, or the one `infinity` that it may hold."""
        values = self.values(name)
        for row in np.flatnonzero(~np.isfinite(values) & (values != infinity))[:1]:
            cell = self.cell(name, row)
            problem = f"the {name} {shown(cell)} is not a finite number without units" if cell else f"{name} is empty"
            raise self.fault(row, problem)
        return values

    def _scan(self, name: str) -> Array:
        cells, codes = factorise(self[name])
        values = np.empty(len(cells))
        for k, cell in enumerate(cells):
            values[k], text = numerals.parse(cell)
            if mark := "," if "," in text else "." if "." in text else "":
                if name == "probability" or not numerals.DOUBTFUL.fullmatch(text):
                    self._marks.add(mark)
                elif mark not in self._doubtful:
                    self._doubtful[mark] = (cell, int(np.argmax(codes == k)))
        return values[codes]

    def check_marks(self) -> None:
        """Refuse a number like 1,234 unless the rest of the file shows what its mark means."""
        if self.delimiter == ";" or self._marks or self._doubtful:  # else every mark is a plain point
            for name in self._unscanned:
                self._scan(name)
        for mark, (cell, row) in self._doubtful.items():
            if self._marks != {mark} and (self._marks or mark != ("," if self.delimiter == ";" else ".")):
                raise InputError(
                    f"{self.where(row)}: {shown(cell)} may have a decimal mark or a thousands separator; "
                    "use one decimal mark throughout, and no thousands separators"
                )


def factorise(column: Column) -> tuple[list[str], Array]:
    """The distinct cells as text, and each row's index among them. Text keeps the order of first appearance."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "i" and column.min() >= 0 and column.max() < column.size:
            seen = np.bincount(column) > 0
            return list(map(str, np.flatnonzero(seen))), (np.cumsum(seen) - 1)[column]
        values, codes = np.unique(column, return_inverse=True)
        return ["" if value != value else str(value) for value in values.tolist()], codes
    index = dict(zip(dict.fromkeys(column), itertools.count()))
    return list(index), np.fromiter(map(index.__getitem__, column), np.int64, len(column))


def from_columns(columns: Mapping[str, Column], required: Sequence[str], optional: Sequence[str]) -> Table:
    """A table from columns in memory."""
    header = list(columns)
    if missing := lacking(header, required):
        raise InputError(f"the columns are {listed(header) or 'none'}, and lack {', '.join(missing)}")
    table = Table(header, list(columns.values()))
    for name, column in columns.items():
        if len(column) != len(table):
            raise InputError(f"the column {shown(name)} has {len(column)} rows, but {shown(header[0])} {len(table)}")
    if not len(table):
        raise InputError("there are no rows")
    table.find((*required, *optional))
    return table
