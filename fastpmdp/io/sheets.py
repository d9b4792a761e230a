"""Tables from CSV, Excel and Parquet files and from memory, all through pandas, and the writing of CSV."""

import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike, printable, shown
from . import labels, roles
from .files import atomic
from .roles import Wanted, listed
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL, *PARQUET)
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_COLUMNS = 20_000  # more than a worksheet holds
_BYTES_IN_MEMORY = 20  # for each byte of a file


class HeaderError(InputError):
    """No line has the required columns. `header` is the nearest."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


class Record(NamedTuple):
    """One of a file's first rows: its cells without padding, and the line on which it ends."""

    cells: list[str]
    line: int


class Header(NamedTuple):
    """The names of a table's columns, the last line above its rows, and what separates its cells."""

    names: list[str]
    line: int
    delimiter: str


Head = Mapping[str, Sequence[Record]]
"""A file's first rows, as each delimiter would split them."""


def read(source: object, wanted: Wanted, settle: bool = False, numeric: Sequence[str] = ()) -> Table:
    """The table in a file, a DataFrame or a dict of columns, with the roles of its columns.

    With `settle`, refusals point to `columns=`. pandas may itself parse the columns of the roles in `numeric`.
    """

    def find_header(head: Head) -> Header:
        return _header_with(head, wanted, settle)

    def parsed(header: Sequence[str]) -> list[int]:
        return [i for role, columns in wanted.find(header, settle).items() if role in numeric for i in columns]

    table = load(source, find_header, parsed)
    if missing := wanted.lacking(table.header):
        raise HeaderError(f"the columns are {listed(table.header) or 'none'}, and lack {_needs(missing, settle)}")
    table.roles = wanted.find(table.header, settle)
    if table.lines is not None:
        _refuse_pushed_cells(table, max(max(columns) for columns in table.roles.values()))
    return table


def load(
    source: Any, find_header: Callable[[Head], Header], parsed: Callable[[Sequence[str]], list[int]] = lambda _: []
) -> Table:
    """A table without roles. `find_header` is asked where it starts in a CSV file or a worksheet."""
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source)
    path = Path(source)
    if not os.path.isfile(path):
        raise InputError("no such file")
    memory.require(_BYTES_IN_MEMORY * path.stat().st_size, "the file")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError("this kind of workbook is not read; save it as .xlsx or as CSV")
    if path.suffix.lower() in PARQUET:
        return _from_memory(_with_reader("read_parquet", path, "pyarrow", "parquet"))
    if path.suffix.lower() in EXCEL:
        return _from_workbook(path, find_header)
    text = _text(path)
    header = find_header({delimiter: _records(text, delimiter) for delimiter in DELIMITERS})
    return _from_text(text, header, parsed(header.names) if header.delimiter == "," else [])


def _needs(missing: Sequence[str], settle: bool) -> str:
    advice = f"; name yours, as in {roles.argument(missing[0], ['…'])}" if settle and missing[0][0].isalpha() else ""
    return ", ".join(missing) + advice


def _header_with(head: Head, wanted: Wanted, settle: bool) -> Header:
    """The first line that has the required columns."""
    lines = [
        Header(row.cells, row.line, delimiter) for delimiter, rows in head.items() for row in rows if any(row.cells)
    ]
    if not lines:
        raise HeaderError("the file is empty")
    lines.sort(key=lambda line: line.line)
    for line in lines:
        if not wanted.lacking(line.names):
            return line
    nearest = min(lines, key=lambda line: (len(wanted.lacking(line.names)), -len(line.names))).names
    needed = ", ".join(wanted.required)
    found = f"the nearest line has {listed(nearest)} and lacks {_needs(wanted.lacking(nearest), settle)}"
    raise HeaderError(f"the header needs the columns {needed}; {found}", nearest)


def _text(path: Path) -> str:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'line {line} is not UTF-8 text; save the file as "CSV UTF-8"') from error
    if "\0" in text:  # pandas would cut the cell short there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f'line {line} has a NUL character; save the file as "CSV UTF-8"')
    return text if "\n" in text else text.replace("\r", "\n")  # pandas misreads some rows that end in \r alone


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _records(text: str, delimiter: str) -> list[Record]:
    """The first rows, one by one, since title lines and the table differ in width."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    records = []
    try:
        for cells in itertools.islice(reader, MAX_TITLE_LINES + 1):
            records.append(Record([cell.strip() for cell in cells], reader.line_num))
    except csv.Error:  # a cell without end, which the reading of the rows will report
        records.append(Record(["…"], reader.line_num))
    return records


def _from_text(text: str, header: Header, parsed: Sequence[int]) -> Table:
    import pandas as pd

    width = len(header.names)
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and at most {MAX_COLUMNS:,} are read")
    body = text[sum(map(len, itertools.islice(_lines(text), header.line))) :].rstrip("\r\n")
    spare = max((len(row.cells) for row in _records(body, header.delimiter)), default=0) - width
    columns = range(width + min(max(spare, 0), MAX_COLUMNS))  # some programs end every row with a delimiter
    rounds = np.lib.NumpyVersion(pd.__version__) < "3.1.0"  # the last bit of a float, unless it is told not to
    exactly = {"float_precision": "round_trip"} if rounds else {}
    try:
        frame = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=header.delimiter,
            names=columns,
            dtype={i: object for i in columns if i not in parsed},
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **exactly,
        )
    except pd.errors.ParserError as error:
        raise _unreadable(str(error), header.line) from error

    breaks = np.zeros(len(frame), np.int64)  # inside each row's quoted cells
    if '"' in body and body.count("\n") >= len(frame):
        for _, cells in frame.select_dtypes(exclude=["number", "bool"]).items():
            inside = cells.astype(str).str.count("\n").to_numpy()
            swallowed = (inside > 0) & (
                cells.astype(str).str.count(re.escape(header.delimiter)) >= inside * (width - 1)
            )
            if swallowed.any() and "format_version" not in header.names:
                raise _unclosed(header.line + 1 + int(swallowed.argmax()))
            breaks += inside
    frame.index = header.line + 1 + np.arange(len(frame)) + np.cumsum(breaks) - breaks
    table = _under(header, frame)
    _refuse_pushed_cells(table, width - 1)
    return table


def _unreadable(complaint: str, above: int) -> InputError:
    """pandas' complaint about the rows, with the line in the whole file."""
    if found := re.search(r"Expected \d+ fields in line (\d+)", complaint):
        return _too_many(above + int(found[1]))
    if found := re.search(r"EOF inside string starting at row (\d+)", complaint):
        return _unclosed(above + int(found[1]) + 1)
    return InputError(f"it is not readable as CSV: {printable(complaint.strip(), 150)}")


def _too_many(line: int) -> InputError:
    return InputError(f"line {line} has more cells than the header; is a decimal comma not quoted?")


def _unclosed(line: int) -> InputError:
    return InputError(f'line {line}: a quote (") opens here and is not closed on this line')


def _refuse_pushed_cells(table: Table, last: int) -> None:
    """A cell in a column with no name, after the `last` column that counts, has probably been pushed there."""
    for i in range(last + 1, len(table.header)):
        if not table.header[i]:
            filled = (table[i].str.strip() != "").to_numpy()
            if filled.any():
                row = int(filled.argmax())
                raise table.fault(row, "it has more cells than the header; is a decimal comma not quoted?")


def _under(header: Header, frame: "pd.DataFrame") -> Table:
    """The rows of a frame that is indexed by line, without empty ones and repeats of the header."""
    names = header.names + [""] * (frame.shape[1] - len(header.names))
    for pattern in ([""] * len(names), names):
        rows = frame
        for i, name in enumerate(pattern):
            if rows[i].dtype.kind != "O":
                rows = rows[:0]
                break
            rows = rows[rows[i].isin([name, f"{name} ", f"\ufeff{name}", f"{name}\t", f"{name}\xa0"])]
        frame = frame.drop(index=rows.index) if len(rows) else frame
    if frame.empty:
        raise InputError("there are no rows under the header")
    return Table(names, [cells for _, cells in frame.items()], frame.index.to_numpy(), header.delimiter)


def _with_reader(function: str, path: Path, package: str, extra: str, **options: Any) -> Any:
    """Call a reader of pandas that needs a further package."""
    import pandas as pd

    checks.extra(package, extra)
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that are not read
            return getattr(pd, function)(file, engine=package, **options)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each reader has its own kinds for a damaged file
        raise InputError(f"it is not a readable {path.suffix} file ({printable(error, 150)})") from error


def _from_workbook(path: Path, find_header: Callable[[Head], Header]) -> Table:
    """The table of the one worksheet that has one."""
    workbook = _with_reader(
        "read_excel", path, "openpyxl", "excel", sheet_name=None, header=None, dtype=object, na_filter=False
    )
    tables, refusals = {}, []
    for name, sheet in workbook.items():
        sheet = sheet.map(str).astype(object)
        sheet.index += 1
        first = sheet[: MAX_TITLE_LINES + 1].iterrows()
        try:
            header = find_header({"": [Record([cell.strip() for cell in row], line) for line, row in first]})
            tables[name] = _under(header, sheet[header.line :])
        except InputError as refusal:
            refusals.append(refusal)
    if len(tables) > 1:
        raise InputError(f"the sheets {listed(list(tables))} each hold such a table; save the one to read on its own")
    if not tables:
        raise refusals[0]
    return tables.popitem()[1]


def _from_memory(source: Any) -> Table:
    """The columns of a DataFrame, with its index, or of a dict."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        named = [*source.items(), *_index_columns(source)]
    elif isinstance(source, Mapping) or hasattr(source, "columns"):
        named = [(name, _column(name, source[name])) for name in getattr(source, "columns", source)]
    else:
        raise InputError(f"it must be a file's path, a DataFrame or a dict of columns, not {shown(source)}")
    if not named or not len(named[0][1]):
        raise InputError("there are no rows")
    first, rows = named[0][0], len(named[0][1])
    for name, column in named:
        if len(column) != rows:
            raise InputError(f"the column {shown(name)} has {len(column)} rows, but {shown(first)} {rows}")
    return Table([str(name).strip() for name, _ in named], [column for _, column in named])


def _index_columns(frame: "pd.DataFrame") -> Iterator[tuple[str, "pd.Series"]]:
    """The levels of an index, but for the row numbers that pandas itself gives and copies of columns."""
    header = list(map(str, frame.columns))
    for k, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(k)
        if name is None and level.inferred_type in ("datetime64", "datetime", "date", "period"):
            name = "index" if roles.recognise(header, "date") else "date"
        elif name is None and frame.index.nlevels > 1:
            name = f"level_{k}"
        elif name is None and level.dtype.kind not in "iu":
            name = "index"
        if name is not None and name not in header:
            yield name, level.to_series()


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
