"""Tables from CSV, Excel and Parquet files and from memory, and the writing of labels to CSV.

pandas reads the rows. The standard library splits a CSV file's first lines, which differ in width.
"""

import codecs
import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..files import atomic
from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike, printable, shown
from . import labels, roles
from .labels import listed
from .roles import Head, Header, Record, Wanted
from .table import Table

EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
_BYTES_IN_MEMORY = 20  # for each byte of a file

DELIMITERS = ",;\t|"
MAX_COLUMNS = 20_000  # more than a worksheet holds
_PUSHED = "it has more cells than the header; is a decimal comma not quoted?"


def read(source: object, wanted: Wanted, labelled: Sequence[str] | None = None) -> Table:
    """The table in a file, a DataFrame or a dict of columns, with the roles of its columns.

    A CSV file's cells stay text. If the `labelled` roles are given, only theirs do, which is faster.
    """

    def as_text(header: list[str]) -> Sequence[int]:
        if labelled is None:
            return range(len(header))
        return [i for role, columns in wanted.find(header).items() if role in labelled for i in columns]

    table = load(source, lambda head: roles.find_header(head, wanted), as_text)
    if wanted.lacking(table.header):
        raise InputError(
            f"the columns are {listed(table.header)}, and lack {roles.what_is_lacking(table.header, wanted)}"
        )
    table.roles = wanted.find(table.header)
    if table.delimiter:
        _refuse_pushed_cells(table, max(map(max, table.roles.values())))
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
    return _from_csv(path, find_header, as_text)


def _from_csv(
    path: Path, find_header: Callable[[Head], Header], as_text: Callable[[list[str]], Sequence[int]]
) -> Table:
    """The table under the header. pandas parses plain numbers, but for the columns that are to stay `as_text`."""
    data = _utf8(path)
    header = find_header({delimiter: _first_rows(data, delimiter) for delimiter in DELIMITERS})
    start = sum(map(len, itertools.islice(_lines(data), header.line)))
    body = data[start:]
    frame = _rows(body, header, as_text(header.names))
    frame.index = _line_numbers(body, frame, header)
    table = roles.table_under(header, frame)
    _refuse_pushed_cells(table, len(header.names) - 1)
    return table


def _refuse_pushed_cells(table: Table, last: int) -> None:
    """A cell in a column with no name, after the `last` column that counts, has probably been pushed there."""
    for i in range(last + 1, len(table.header)):
        if not table.header[i]:
            cells, codes = table.distinct(i)
            table.refuse(np.array([bool(cell.strip()) for cell in cells])[codes], lambda _: _PUSHED)


def _utf8(path: Path) -> bytes:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f'line {line} is not UTF-8 text; save the file as "CSV UTF-8"') from error
    if b"\0" in data:  # pandas would cut the cell short there
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(f'line {line} has a NUL character; save the file as "CSV UTF-8"')
    return data if b"\n" in data else data.replace(b"\r", b"\n")  # so that lines are counted in one way


def _lines(data: bytes) -> Iterator[bytes]:
    return (line[0] for line in re.finditer(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", data))


def _first_rows(data: bytes, delimiter: str) -> list[Record]:
    reader = csv.reader(map(bytes.decode, _lines(data)), delimiter=delimiter, skipinitialspace=True)
    records: list[Record] = []
    first = 1
    try:
        for cells in itertools.islice(reader, roles.MAX_TITLE_LINES + 1):
            records.append(Record([cell.strip() for cell in cells], first, reader.line_num))
            first = reader.line_num + 1
    except csv.Error:  # a cell too long for a header
        records.append(Record(["…"], first, reader.line_num))
    return records


def _rows(body: bytes, header: Header, as_text: Sequence[int]) -> pd.DataFrame:
    # Some programs end every row with a delimiter, so the rows may be wider than the header.
    width = max([len(header.names), *(len(row.cells) for row in _first_rows(body, header.delimiter))])
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and at most {MAX_COLUMNS:,} are read")
    rounds = np.lib.NumpyVersion(pd.__version__) < "3.1.0"  # the last bit of a float, unless it is told not to
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # `Table` takes any mix
            return pd.read_csv(
                io.BytesIO(body),
                sep=header.delimiter,
                decimal="," if header.delimiter == ";" else ".",
                names=range(width),
                dtype=dict.fromkeys(as_text, str),
                keep_default_na=False,
                na_values={i: [""] for i in range(width) if i not in as_text},
                skip_blank_lines=False,
                skipinitialspace=True,
                **({"float_precision": "round_trip"} if rounds else {}),
            )
    except pd.errors.ParserError as error:
        raise _unreadable(str(error), header.line) from error


def _unreadable(complaint: str, above: int) -> InputError:
    """pandas' complaint about the rows, with the line in the whole file."""
    if found := re.search(r"Expected \d+ fields in line (\d+)", complaint):
        return InputError(f"line {above + int(found[1])}: {_PUSHED}")
    if found := re.search(r"EOF inside string starting at row (\d+)", complaint):
        return _unclosed(above + int(found[1]) + 1)
    return InputError(f"it is not readable as CSV: {printable(complaint.strip(), 150)}")


def _unclosed(line: int) -> InputError:
    return InputError(f'line {line}: a quote (") opens here and is not closed on this line')


def _line_numbers(body: bytes, frame: pd.DataFrame, header: Header) -> Array:
    """The line on which each row starts. A quoted cell may run over several, but not swallow whole rows."""
    lines = header.line + 1 + np.arange(len(frame))
    if b'"' not in body or body.count(b"\n", 0, -1) < len(frame):
        return lines
    breaks = np.zeros(len(frame), np.int64)
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        cells = column.astype(object).fillna("").astype(str)
        inside = cells.str.count("\n").to_numpy()
        delimiters = cells.str.count(re.escape(header.delimiter)).to_numpy()
        swallows = (inside > 0) & (delimiters >= inside * (len(header.names) - 1))
        if swallows.any() and "format_version" not in header.names:  # which only a saved model has
            raise _unclosed(lines[swallows.argmax()])
        breaks += inside
    return lines + np.cumsum(breaks) - breaks


def _with_reader(function: str, path: Path, package: str, extra: str, **options: Any) -> Any:
    """Call a reader of pandas that needs a further package."""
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
        first_rows = sheet.iloc[: roles.MAX_TITLE_LINES + 1].iterrows()
        try:
            header = find_header({"": [Record([cell.strip() for cell in row], line, line) for line, row in first_rows]})
            tables[name] = roles.table_under(header, sheet.iloc[header.line :])
        except InputError as refusal:
            refusals.append(refusal)
    if len(tables) > 1:
        raise InputError(f"the sheets {listed(list(tables))} each hold such a table; save the one to read on its own")
    if not tables:
        raise refusals[0] if refusals else InputError("the file is empty")
    return tables.popitem()[1]


def _from_memory(source: Any) -> Table:
    """The columns of a DataFrame, with its index, or of a dict."""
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


def _index_columns(frame: pd.DataFrame) -> list[tuple[str, pd.Series]]:
    """The levels of an index, named as `reset_index` does, but not pandas' own row numbers nor copies of columns."""
    index = frame.index
    if index.names == [None] and index.dtype.kind in "iu":
        return []
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{k}" for k in range(index.nlevels)]
    names = [other if name is None else name for name, other in zip(index.names, unnamed, strict=True)]
    return [(name, index.get_level_values(k).to_series()) for k, name in enumerate(names) if name not in frame.columns]


def _column(name: object, values: Any) -> pd.Series:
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
