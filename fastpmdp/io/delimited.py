"""CSV text. The standard library splits its first lines, which differ in width, and pandas reads the rows."""

import codecs
import csv
import importlib.util
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, printable
from . import headers
from .headers import Head, Header, Record
from .table import Table

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = ",;\t|"
MAX_COLUMNS = 20_000  # more than a worksheet holds
_PUSHED = "it has more cells than the header; is a decimal comma not quoted?"


def read(path: Path, find_header: Callable[[Head], Header], as_text: Callable[[list[str]], Sequence[int]]) -> Table:
    """The table under the header. pandas parses plain numbers, but for the columns that are to stay `as_text`."""
    data = _utf8(path)
    header = find_header({delimiter: _first_rows(data, delimiter) for delimiter in DELIMITERS})
    start = sum(map(len, itertools.islice(_lines(data), header.line)))
    body = data[start:]
    frame = _rows(body, header, as_text(header.names))
    frame.index = _line_numbers(body, frame, header)
    table = headers.table_under(header, frame)
    refuse_pushed_cells(table, len(header.names) - 1)
    return table


def refuse_pushed_cells(table: Table, last: int) -> None:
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
        for cells in itertools.islice(reader, headers.MAX_TITLE_LINES + 1):
            records.append(Record([cell.strip() for cell in cells], first, reader.line_num))
            first = reader.line_num + 1
    except csv.Error:  # a cell too long for a header
        records.append(Record(["…"], first, reader.line_num))
    return records


def _rows(body: bytes, header: Header, as_text: Sequence[int]) -> "pd.DataFrame":
    import pandas as pd

    # Some programs end every row with a delimiter, so the rows may be wider than the header.
    width = max([len(header.names), *(len(row.cells) for row in _first_rows(body, header.delimiter))])
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and at most {MAX_COLUMNS:,} are read")
    rounds = np.lib.NumpyVersion(pd.__version__) < "3.1.0"  # the last bit of a float, unless it is told not to
    # pandas 3.1 fills Arrow's text columns directly, but those of `str` by way of Python objects.
    text = str if rounds or not importlib.util.find_spec("pyarrow") else "large_string[pyarrow]"
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # `Table` takes any mix
            return pd.read_csv(
                io.BytesIO(body),
                sep=header.delimiter,
                decimal="," if header.delimiter == ";" else ".",
                names=range(width),
                dtype=dict.fromkeys(as_text, text),
                keep_default_na=False,
                na_values={i: [""] for i in range(width) if i not in as_text},
                skip_blank_lines=False,
                skipinitialspace=True,
                **({"float_precision": "round_trip"} if rounds else {}),
            ).astype({} if text is str else dict.fromkeys(as_text, str))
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


def _line_numbers(body: bytes, frame: "pd.DataFrame", header: Header) -> Array:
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
