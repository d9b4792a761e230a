"""Where a table starts in a file, below any title lines: at the first line that has the columns we need."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..inputs.checks import InputError
from . import roles
from .roles import Wanted, listed
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

MAX_TITLE_LINES = 100


class HeaderError(InputError):
    """No line has the required columns. `header` is the nearest."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


class Record(NamedTuple):
    """One of a file's first rows: its cells without padding, and its first and last lines, counted from 1."""

    cells: list[str]
    first: int
    last: int


class Header(NamedTuple):
    """The names of a table's columns, the last line above its rows, and what separates its cells."""

    names: list[str]
    line: int
    delimiter: str


Head = Mapping[str, Sequence[Record]]
"""A file's first rows, as each delimiter would split them."""


def find(head: Head, wanted: Wanted) -> Header:
    """The first line that has the required columns."""
    lines = [Header(row.cells, row.last, mark) for mark, rows in head.items() for row in rows if any(row.cells)]
    if not lines:
        raise HeaderError("the file is empty")
    lines.sort(key=lambda line: line.line)
    for line in lines:
        if not wanted.lacking(line.names):
            return line
    nearest = min(lines, key=lambda line: (len(wanted.lacking(line.names)), -len(line.names))).names
    found = f"the nearest line has {listed(nearest)} and lacks {lacking(nearest, wanted)}"
    raise HeaderError(f"the header needs the columns {', '.join(wanted.required)}; {found}", nearest)


def lacking(header: Sequence[str], wanted: Wanted) -> str:
    """What a header lacks, in words."""
    missing = wanted.lacking(header)
    can_name = wanted.takes_choice and missing[0] in wanted.required
    return ", ".join(missing) + (f"; name yours, as in {roles.argument(missing[0], ['…'])}" if can_name else "")


def table_under(header: Header, frame: "pd.DataFrame") -> Table:
    """The rows of a frame that is indexed by line, without empty ones and repeats of the header."""
    names = header.names + [""] * (frame.shape[1] - len(header.names))
    for pattern in ([""] * len(names), names):
        rows = frame
        for i in np.argsort([kind.kind == "O" for kind in frame.dtypes], kind="stable"):  # numbers are the quicker
            name = pattern[i]
            cells = rows[i]
            matches = cells.isna() & (name == "")
            if cells.dtype.kind == "O":
                matches |= cells.isin([name, f"{name} ", f"{name}\t", f"{name}\xa0", f"\ufeff{name}"])
            rows = rows.iloc[np.flatnonzero(matches)]
        if len(rows):
            frame = frame.drop(index=rows.index)
    if frame.empty:
        raise InputError("there are no rows under the header")
    return Table(names, [cells for _, cells in frame.items()], frame.index.to_numpy(), header.delimiter)
