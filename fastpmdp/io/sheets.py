"""Tables from CSV, Excel and Parquet files and from memory, all through pandas, and the writing of labels to CSV."""

import csv
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike, printable, shown
from . import delimited, headers, labels
from .files import atomic
from .headers import Head, Header, Record
from .roles import Wanted, listed
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL, *PARQUET)
_BYTES_IN_MEMORY = 20  # for each byte of a file


def read(source: object, wanted: Wanted, labelled: Sequence[str] | None = None) -> Table:
    """The table in a file, a DataFrame or a dict of columns, with the roles of its columns.

    A CSV file's cells stay text. If the `labelled` roles are given, only theirs do, which is faster.
    """

    def as_text(header: list[str]) -> Sequence[int]:
        if labelled is None:
            return range(len(header))
        return [i for role, columns in wanted.find(header).items() if role in labelled for i in columns]

    table = load(source, lambda head: headers.find(head, wanted), as_text)
    if wanted.lacking(table.header):
        raise InputError(f"the columns are {listed(table.header)}, and lack {headers.lacking(table.header, wanted)}")
    table.roles = wanted.find(table.header)
    if table.delimiter:
        delimited.refuse_pushed_cells(table, max(map(max, table.roles.values())))
    return table


def load(source: Any, find_header: Callable[[Head], Header], as_text: Callable[[list[str]], Sequence[int]]) -> Table:
    """A table without roles. `find_header` is asked where it starts in a CSV file or a worksheet."""
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source)
    if not os.path.isfile(source):
        raise InputError("no such file")
    path = Path(source)
    suffix = path.suffix.lower()
    memory.require(_BYTES_IN_MEMORY * path.stat().st_size, "the file")
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError("this kind of workbook is not read; save it as .xlsx or as CSV")
    if suffix in PARQUET:
        return _from_memory(_with_reader("read_parquet", path, "pyarrow", "parquet"))
    if suffix in EXCEL:
        return _from_workbook(path, find_header)
    return delimited.read(path, find_header, as_text)


def _with_reader(function: str, path: Path, package: str, extra: str, **options: Any) -> Any:
    """Call a reader of pandas that needs a further package."""
    import pandas as pd

    checks.extra(package, extra)
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that are not read
        try:
            return getattr(pd, function)(file, engine=package, **options)
        except Exception as error:  # each reader has kinds of its own for a damaged file
            raise InputError(f"it is not a readable {path.suffix} file ({printable(error, 150)})") from error


def _from_workbook(path: Path, find_header: Callable[[Head], Header]) -> Table:
    """The table of the one worksheet that has one."""
    workbook = _with_reader(
        "read_excel", path, "openpyxl", "excel", sheet_name=None, header=None, dtype=object, na_filter=False
    )
    tables, refusals = {}, []
    for name, sheet in workbook.items():
        if sheet.empty:
            continue
        sheet = sheet.map(str).astype(object)
        sheet.index += 1
        first_rows = sheet.iloc[: headers.MAX_TITLE_LINES + 1].iterrows()
        try:
            header = find_header({"": [Record([cell.strip() for cell in row], line, line) for line, row in first_rows]})
            tables[name] = headers.table_under(header, sheet.iloc[header.line :])
        except InputError as refusal:
            refusals.append(refusal)
    if len(tables) > 1:
        raise InputError(f"the sheets {listed(list(tables))} each hold such a table; save the one to read on its own")
    if not tables:
        raise refusals[0] if refusals else InputError("the file is empty")
    return tables.popitem()[1]


def _from_memory(source: Any) -> Table:
    """The columns of a DataFrame, with its index, or of a dict."""
    import pandas as pd

    index = []
    if isinstance(source, pd.DataFrame):
        index = _index_columns(source)
        named = [*source.items(), *index]
    elif isinstance(source, Mapping) or hasattr(source, "columns"):
        named = [(name, _column(name, source[name])) for name in getattr(source, "columns", source)]
    else:
        raise InputError(f"it must be a file's path, a DataFrame or a dict of columns, not {shown(source)}")
    if not any(len(column) for _, column in named):
        raise InputError("there are no rows")
    first, rows = named[0][0], len(named[0][1])
    for name, column in named:
        if len(column) != rows:
            raise InputError(f"the column {shown(name)} has {len(column)} rows, but {shown(first)} {rows}")
    table = Table([str(name).strip() for name, _ in named], [column for _, column in named])
    table.of_index = range(len(named) - len(index), len(named))
    return table


def _index_columns(frame: "pd.DataFrame") -> list[tuple[str, "pd.Series"]]:
    """The levels of an index, named as `reset_index` does, but not pandas' own row numbers nor copies of columns."""
    index = frame.index
    if index.names == [None] and index.dtype.kind in "iu":
        return []
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{k}" for k in range(index.nlevels)]
    names = [other if name is None else name for name, other in zip(index.names, unnamed, strict=True)]
    return [(name, index.get_level_values(k).to_series()) for k, name in enumerate(names) if name not in frame.columns]


def _column(name: object, values: Any) -> "pd.Series":
    import pandas as pd

    if isinstance(values, list | tuple):
        column = pd.Series(values, dtype=object)
        return column if column.hasnans else column.infer_objects()  # a gap would make floats of whole numbers
    if np.ndim(values) != 1:
        raise InputError(f"the column {shown(name)} must have one value a row, not the shape {np.shape(values)}")
    return pd.Series(values)


def cells_for(names: Sequence[str]) -> list[str]:
    """Labels as cells that read back unchanged."""
    for name in names:
        if len(name) >= csv.field_size_limit() or re.search("[\0\ud800-\udfff]", name):
            raise InputError(f"the label {shown(name)} is too long for a CSV file, or is not plain Unicode text")
    return [labels.shielded(name) for name in names]


def write(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows whose labels come from `cells_for`."""
    with atomic(Path(path), "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([header], rows))
