"""A user's table, be it a model, a policy, a series or a log: its columns by role, as labels or as numbers.

Numbers are read as people type them: with either decimal mark, thousands separators, per cents and fractions.
"""

import contextlib
import logging
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs.checks import InputError, printable, shown
from . import labels
from .labels import listed

_TOTAL = r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\b"
_COMMENT = "# |//|```"
_NUMERIC_ROLES = ("probability", "reward", "cost", "value", "reward_min", "reward_max")
_EXACT = 2**53  # beyond it a float does not tell neighbouring whole numbers apart

Key = str | int
"""A role, or a column's position."""

_NO_VALUE = re.compile(r"|nan|#?n/?a|<na>|nat|null|none|[-–]", re.IGNORECASE)  # how tools write that there is no value
_DOUBTFUL = r"[-+(]?[$€£¥]? ?[1-9]\d{0,2}[.,]\d{3} ?[$€£¥%]?[-)]?"  # 1,234 is a whole number or a fraction
_GROUPED = r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?"
_SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf"})


def name_of(source: object, otherwise: str) -> str:
    """A file's name for a message, or `otherwise` for a table in memory."""
    return printable(source, 200) if isinstance(source, str | os.PathLike) else otherwise


@contextlib.contextmanager
def naming(source: object, otherwise: str = "the table") -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of(source, otherwise)}: {error}") from error


def report(source: object, otherwise: str, table: "Table", extent: str) -> None:
    """Say which columns were read and how far the rows reach. Commands print what is logged here."""
    columns = (f"{role} from {' and '.join(map(table.quoted, keys))}" for role, keys in table.roles.items())
    description = f"Read {name_of(source, otherwise)}: {', '.join(columns)}; {printable(extent, 400)}."
    logging.getLogger("fastpmdp.reading").info(description)


def column_names(header: Sequence[str]) -> list[str]:
    """What to call the columns. One without a name of its own is called by its number."""
    count = Counter(header)
    return [name if name and count[name] == 1 else f"{name} column {i + 1}".lstrip() for i, name in enumerate(header)]


class Table:
    """Columns under a header, and the role of each.

    `columns` are pandas Series of any type. `lines` are the rows' lines in a file, and `delimiter` is a CSV file's.
    `roles` gives the positions of each role's columns, and `of_index` those that were a DataFrame's index.
    """

    def __init__(
        self, header: Sequence[str], columns: Sequence[pd.Series], lines: Array | None = None, delimiter: str = ""
    ) -> None:
        self.header = list(header)
        self._names = column_names(header)
        self.columns = list(columns)
        self.lines = lines
        self.delimiter = delimiter
        self.roles: dict[str, list[int]] = {}
        self.of_index: Sequence[int] = ()
        self._rows = np.arange(len(self))
        self._known: dict[int, tuple[Array, pd.Index]] = {}

    def __len__(self) -> int:
        return len(self.columns[0])

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, key: Key) -> pd.Series:
        return self.columns[self._position(key)]

    def _position(self, key: Key) -> int:
        return self.roles[key][0] if isinstance(key, str) else key

    def name(self, key: Key) -> str:
        """A column's name in the header."""
        return self._names[self._position(key)]

    def names(self, keys: Sequence[Key]) -> list[str]:
        return [self.name(key) for key in keys]

    def quoted(self, *keys: Key) -> str:
        """The whole names of some columns, for a message."""
        return listed(self.names(keys))

    def others(self) -> list[int]:
        """The columns that have no role."""
        taken = {i for columns in self.roles.values() for i in columns}
        return [i for i in range(len(self.columns)) if i not in taken]

    def as_read(self) -> dict[str, str | list[str]]:
        """{role: column}, in the form of `columns=`."""
        return {role: self.names(keys) if len(keys) > 1 else self.name(role) for role, keys in self.roles.items()}

    def where(self, row: int) -> str:
        return f"row {self._rows[row]} (counted from 0)" if self.lines is None else f"line {self.lines[row]}"

    def only(self, kept: Array | slice) -> "Table":
        """Some of the rows, which messages still call by their places in the whole."""
        lines = None if self.lines is None else self.lines[kept]
        part = Table(self.header, [cells.iloc[kept] for cells in self.columns], lines, self.delimiter)
        part.roles = dict(self.roles)
        part.of_index = self.of_index
        part._rows = self._rows[kept]
        return part

    def cell(self, key: Key, row: int) -> str:
        cell = self[key].iloc[row : row + 1]
        return "" if cell.isna().any() else str(cell.iloc[0]).strip()

    def cells(self, role: str, row: int) -> str:
        """A row's cells in all the columns of a role, such as a date and an hour."""
        return " ".join(self.cell(i, row) for i in self.roles[role])

    def fault(self, row: int, message: str) -> InputError:
        """The error for a row, which gives the true cause if the row is no data at all."""
        return InputError(f"{self.where(row)}: {self._not_data(row, message) or message}")

    def refuse(self, wrong: Array, problem: Callable[[int], str]) -> None:
        """Raise the `fault` of the first row that is `wrong`, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.fault(row, problem(row))

    def refuse_remarks(self, among: Array) -> None:
        """Refuse a total or a comment `among` rows that would otherwise pass for data."""
        if self.lines is not None and among.any() and self[0].dtype.kind == "O":
            remarks = self.text(0).str.match(f"({_TOTAL}|{_COMMENT})", case=False)
            self.refuse(among & remarks.to_numpy(bool), lambda _: "it is no data")

    def _not_data(self, row: int, message: str) -> str | None:
        filled = [cell for i in range(len(self.columns)) if (cell := self.cell(i, row))]
        if self.lines is None or not filled:
            return None
        if re.match(_TOTAL, filled[0], re.IGNORECASE):
            return f"{shown(filled[0], 30)} looks like a total row; remove it"
        if re.match(_COMMENT, filled[0]):
            return f"{shown(filled[0], 30)} looks like a comment, not a full row; remove it"
        unlabelled = "state" in self and not self.cell("state", row) and not self.cell("action", row)
        if unlabelled and not np.isnan(parse_numbers(filled)).any():
            return "it has numbers but no labels, like a total row; remove it or fill it in"
        if row == 0 and not re.search(r"\d", "".join(filled)) and message.endswith(("empty", "units")):
            return f"{message}; if this row holds units or a comment, remove it"
        return None

    def text(self, key: Key) -> pd.Series:
        """A column as text, which is empty for a missing cell."""
        cells = self[key].reset_index(drop=True)
        return cells.astype(str).mask(cells.isna(), "")

    def distinct(self, key: Key) -> tuple[list[str], Array]:
        """A column's distinct cells as raw text, in order of appearance, and each row's index among them."""
        codes, cells = self._factorised(self._position(key))
        missing = cells.isna().tolist()
        return ["" if gap else str(cell) for cell, gap in zip(cells.tolist(), missing, strict=True)], codes

    def _factorised(self, column: int) -> tuple[Array, pd.Index]:
        if column not in self._known:
            try:
                codes, cells = pd.factorize(self[column], use_na_sentinel=False)
            except TypeError:  # cells that are lists or arrays
                codes, cells = pd.factorize(self[column].map(str))
            self._known[column] = codes, cells.to_flat_index()
        return self._known[column]

    def variety(self, column: int) -> int:
        """The number of distinct cells in a column."""
        return len(self._factorised(column)[1])

    def groups(self, columns: Iterable[int], within: Array | None = None) -> Array:
        """For each row a number from 0, which is the same where all `columns` are, and `within` too."""
        group = np.zeros(len(self), np.int64) if within is None else within
        for column in columns:
            codes, cells = self._factorised(column)
            group = pd.factorize(group * len(cells) + codes)[0]
        return group

    def repeats(self, columns: Iterable[int], within: Array | None = None) -> int:
        """The number of rows that are the same as an earlier one in `columns`."""
        return len(self) - 1 - int(self.groups(columns, within).max())

    def labels(self, role: str, may_be_empty: bool | Array = False) -> tuple[list[str], Array]:
        """`distinct` for a column of labels. An empty cell is refused, unless that row's `may_be_empty`."""
        if self[role].dtype.kind == "f" and (self[role].abs() > _EXACT).any():
            raise InputError(f"{role} has floats too large to tell labels apart; give it as text or as Int64")
        cells, codes = self.distinct(role)
        empty = np.array([not cell.strip() for cell in cells])[codes] & np.logical_not(may_be_empty)
        self.refuse(empty, lambda _: f"{role} is empty")
        return cells, codes

    def indices(self, role: str, names: Sequence[str], distinct: tuple[list[str], Array] | None = None) -> Array:
        """Each row's index among a model's labels. If the column's `distinct` cells are given, an empty one is -1."""
        cells, codes = distinct or self.labels(role)
        indices = np.array(labels.match(cells, names))
        unknown = (indices < 0) & [bool(cell.strip()) for cell in cells]
        axis = role.removeprefix("next_")
        self.refuse(
            unknown[codes], lambda row: f"the model has no {axis} {shown(cells[codes[row]])}, only {listed(names)}"
        )
        return indices[codes]

    def values(self, key: Key) -> Array:
        """A column as floats, with NaN where a cell is no number."""
        if self[key].dtype.kind in "biuf":
            return self[key].to_numpy(float, na_value=np.nan)
        cells, codes = self.distinct(key)
        is_amount = key in _NUMERIC_ROLES and key != "probability"
        return parse_numbers(cells, self._thousands(cells, codes) if is_amount else "")[codes]

    def numbers(self, role: str, infinity: float = math.nan, may_be_missing: bool = False) -> Array:
        """A column as finite numbers, or the one `infinity` that it may hold, or NaN where it `may_be_missing`."""
        values = self.values(role)
        wrong = ~np.isfinite(values) & (values != infinity)
        if may_be_missing and wrong.any():
            cells, codes = self.only(wrong).distinct(role)
            wrong[wrong.copy()] = np.array([not _NO_VALUE.fullmatch(cell.strip()) for cell in cells])[codes]
        self.refuse_cells(role, role, wrong, "a finite number without units")
        return values

    def refuse_cells(self, key: Key, what: str, wrong: Array, expected: str) -> None:
        """Refuse the first cell of a column that is `wrong`, as empty or as not what was `expected`."""

        def problem(row: int) -> str:
            cell = self.cell(key, row)
            return f"the {what} {shown(cell)} is not {expected}" if cell else f"{what} is empty"

        self.refuse(wrong, problem)

    def _thousands(self, cells: Sequence[str], codes: Array) -> str:
        """The mark that separates thousands in a cell like 1,234. It is refused unless the table shows which it is."""
        found = ""
        for mark, other in (",.", ".,"):
            cell = _first_doubtful(cells, mark)
            if cell is None:
                continue
            evidence = [text for role in _NUMERIC_ROLES if role in self for text in self.distinct(role)[0]]
            usual = "," if self.delimiter == ";" else "."
            is_decimal = _shows_decimal(evidence, mark)
            if _shows_thousands(evidence, mark) and not is_decimal:
                found = mark
            elif _shows_decimal(evidence, other) or not (is_decimal or mark == usual):
                raise InputError(
                    f"{self.where(int(np.argmax(codes == cells.index(cell))))}: {shown(cell)} may have a decimal mark "
                    "or a thousands separator; use one decimal mark throughout, and no thousands separators"
                )
        return found


def parse_numbers(cells: Sequence[str] | Array, thousands: str = "") -> Array:
    """The value of each cell, or NaN. A lone point or comma is a decimal mark, unless it is `thousands`."""
    text = pd.Series(cells, dtype=object)
    if thousands:
        doubtful = text.str.strip().str.fullmatch(_DOUBTFUL)
        text = text.mask(doubtful, text.str.replace(thousands, ""))
    values = _plain(text.str.replace(",", ".").to_numpy())
    typed = np.isnan(values)
    if not typed.any():
        return values

    text = text[typed].str.normalize("NFKC").str.translate(_SIGNS).str.strip().str.removeprefix("'")
    text = text.str.replace(r" ?[$€£¥] ?", "", regex=True)
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)  # an accountant's minus
    per_cent = text.str.endswith("%").to_numpy(bool)
    text = text.str.removesuffix("%").str.replace(f"^{_GROUPED}$", _ungrouped, regex=True).str.replace(",", ".")
    top, slash, bottom = text.str.partition("/").to_numpy().T
    divisor = np.where(slash == "", 1, _plain(bottom)) * np.where(per_cent, 100, 1)
    with np.errstate(all="ignore"):
        values[typed] = np.where(divisor == 0, np.nan, _plain(top) / divisor)
    return values


def _plain(cells: Array) -> Array:
    """Numbers as programs write them, to the last bit, which `pandas.to_numeric` does not give."""
    if "_" not in "".join(cells):  # Python alone reads 1_0 as ten
        with contextlib.suppress(ValueError):
            return cells.astype(float)
    values = np.array(pd.to_numeric(cells, errors="coerce"), float)
    readable = ~np.isnan(values)
    with contextlib.suppress(ValueError):
        values[readable] = cells[readable].astype(float)
    return values


def _ungrouped(number: re.Match[str]) -> str:
    return number[0] if re.fullmatch(_DOUBTFUL, number[0]) else number[0].replace(number["mark"], "")


def _first_doubtful(cells: Sequence[str], mark: str) -> str | None:
    """The first cell in which `mark` may be a decimal mark or a thousands separator."""
    return next((cell for cell in cells if mark in cell and re.fullmatch(_DOUBTFUL, cell.strip())), None)


def _shows_decimal(cells: Sequence[str], mark: str) -> bool:
    """Whether `mark` is surely the decimal mark of some cell, as the comma is in 0,25."""
    ending = re.compile(rf"[^{mark}]*[{mark}]\d[^.,]*")
    return any(mark in cell and ending.fullmatch(cell) and not re.fullmatch(_DOUBTFUL, cell.strip()) for cell in cells)


def _shows_thousands(cells: Sequence[str], mark: str) -> bool:
    """Whether `mark` surely separates thousands in some cell, as the comma does in 1,234.5."""
    return re.search(rf"\d[{mark}]\d{{3}}[.,]\d", "\n".join(cells)) is not None
