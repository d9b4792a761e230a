"""The one reader and writer of CSV text, as spreadsheets and other programs save it."""

import csv
import io
import itertools
import re
import warnings
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..inputs import memory
from ..inputs.checks import InputError, PathLike, shown
from . import labels
from .files import atomic
from .table import Table, lacking, listed, recognise

MAX_TITLE_LINES = 100
DELIMITERS = ",;\t|"
LONG = 2**18  # characters; shorter files gain nothing from NumPy's reader, and keep every cell's text for messages


class HeaderError(InputError):
    """No line has the required columns. `header` is the nearest."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


def text_of(path: PathLike) -> io.StringIO:
    """A file's text, with its line ends as they are."""
    if not Path(path).is_file():
        raise InputError("no such file")
    memory.require(20 * Path(path).stat().st_size, "the file")
    try:
        return io.StringIO(Path(path).read_bytes().decode("utf-8-sig"), newline="")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'line {line} is not UTF-8 text; save the file as "CSV UTF-8"') from error


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line, or none if it is not CSV."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def read(
    path: PathLike, required: Sequence[str], optional: Sequence[str] = (), numeric: Mapping[str, type] | None = None
) -> Table:
    """The table under the first line that has the required columns.

    Columns named in `numeric` may come as arrays of that type, int or float, rather than as text.
    """
    text = text_of(path)
    nearest: list[str] = []
    missing = list(required)
    for number, line in enumerate(itertools.islice(text, MAX_TITLE_LINES), 1):
        for delimiter in DELIMITERS:
            header = split(line, delimiter)
            absent = lacking(header, required)
            if not absent:
                table = _plain_body(text, header, number, delimiter, numeric or {}) or body(
                    text, header, number, delimiter
                )
                table.find((*required, *optional))
                _check_unnamed(table)
                return table
            if (len(absent), -len(header)) < (len(missing), -len(nearest)):
                nearest, missing = header, absent
    found = f"the nearest line has {listed(nearest)} and lacks {', '.join(missing)}" if nearest else "the file is empty"
    raise HeaderError(f"the header needs the columns {', '.join(required)}; {found}", nearest)


def _too_many(line: int) -> InputError:
    return InputError(f"line {line} has more cells than the header; is a decimal comma not quoted?")


def _unclosed(line: int) -> InputError:
    return InputError(f'line {line}: a quote (") opens here and is not closed on this line')


def _check_unnamed(table: Table) -> None:
    """A cell in a column with no name, after the columns that count, has probably been pushed there."""
    for i in range(max(table.index.values()), len(table.header)):
        if not table.header[i]:
            for line in itertools.compress(table.lines, map(str.strip, table.columns[i])):
                raise _too_many(line)


def body(text: Iterable[str], header: list[str], line: int, delimiter: str) -> Table:
    """The rows that follow `line`, without empty ones and repeats of the header."""
    reader = csv.reader(itertools.chain(text, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    width, above = len(header), line
    odd_starts = _odd_starts(header)
    cells: list[str] = []
    lines, row = array("q"), [""]
    try:
        for row in reader:
            line += 1
            end = above + reader.line_num
            if len(row) != width or end != line or row[0] in odd_starts:
                if end != line and _swallows_rows(row, header, delimiter):
                    raise _unclosed(line)
                bare = [cell.strip().lstrip("\ufeff") for cell in row]
                if any(bare) and bare != header:
                    if any(bare[width:]) and not bare[0].startswith("#"):
                        raise _too_many(line)
                    cells += (row + [""] * width)[:width]
                    lines.append(line)
                line = end
            else:
                cells += row
                lines.append(line)
    except csv.Error as error:
        if above + reader.line_num > line + 1:
            raise _unclosed(line + 1) from error
        raise InputError(f"line {line + 1} is not readable as CSV: {error}") from error
    if row:  # the empty line added above has gone into a cell
        raise _unclosed(lines[-1] if lines else line)
    if not lines:
        raise InputError("there are no rows under the header")
    return Table(header, [cells[i::width] for i in range(width)], lines, delimiter)


def _plain_body(
    text: io.StringIO, header: list[str], line: int, delimiter: str, numeric: Mapping[str, type]
) -> Table | None:
    """What `body` gives, several times as fast, for a long file in which every line is a full row. Else None."""
    start = text.tell()
    rest = text.read().rstrip("\r\n")
    text.seek(start)
    if len(rest) < LONG or f"{delimiter} " in rest or rest.count('"') % 2:
        return None
    lines = rest.split("\n")
    kinds: list[type] = [object] * len(header)
    first = dict(enumerate(split(lines[0], delimiter)))
    for name, columns in recognise(header, numeric).items():
        for i in columns:
            if numeric[name] is int and re.fullmatch(r"[0-9]+", first.get(i, "")):
                kinds[i] = np.int64
            elif numeric[name] is float and delimiter == "," and re.fullmatch(r"[-+0-9.e]+", first.get(i, "")):
                kinds[i] = float
    for attempt in (kinds, [object] * len(header)):
        try:
            with warnings.catch_warnings(action="error"):  # older NumPy only warns as it cuts 1.5 to a whole number
                rows = np.loadtxt(lines, [("", kind) for kind in attempt], None, delimiter, quotechar='"', ndmin=1)
        except (ValueError, Warning):
            continue
        cells = [rows[f"f{i}"].tolist() if kind is object else rows[f"f{i}"].copy() for i, kind in enumerate(attempt)]
        if len(rows) == len(lines) and (set(attempt) != {object} or _odd_starts(header).isdisjoint(cells[0])):
            return Table(header, cells, range(line + 1, line + 1 + len(rows)), delimiter)
    return None


def _odd_starts(header: list[str]) -> set[str]:
    """First cells that may begin an empty row, or the header again where files were joined."""
    return {"", "\t", "\xa0", header[0], f"\ufeff{header[0]}"}


def _swallows_rows(row: list[str], header: list[str], delimiter: str) -> bool:
    """Whether a row that runs over several lines comes of a stray quote, rather than of a cell with a line break."""
    if len(row) != len(header):
        return True
    written_by_us = "format_version" in header
    return not written_by_us and any("\n" in cell and cell.count(delimiter) >= len(header) - 1 for cell in row)


def cells_for(names: Sequence[str]) -> list[str]:
    """Labels as cells that read back unchanged."""
    for name in names:
        if len(name) >= csv.field_size_limit() or re.search("[\ud800-\udfff]", name):
            raise InputError(f"the label {shown(name)} is too long for a CSV file, or is not valid Unicode")
    return [labels.shielded(name) for name in names]


def write(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows whose labels come from `cells_for`."""
    with atomic(Path(path), "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([header], rows))
