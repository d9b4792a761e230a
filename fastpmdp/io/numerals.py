"""Numbers as people type them: either decimal mark, thousands separators, per cents and fractions."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from ..arrays import Array

MISSING = re.compile(r"|nan|#?n/?a|<na>|nat|null|none|[-–]", re.IGNORECASE)  # how tools write that there is no value
_DOUBTFUL = r"[-+(]?[$€£¥]? ?[1-9]\d{0,2}[.,]\d{3} ?[$€£¥%]?[-)]?"  # 1,234 is a whole number or a fraction
_GROUPED = r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?"
_SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf"})


def parse(cells: Sequence[str] | Array, thousands: str = "") -> Array:
    """The value of each cell, or NaN. A lone point or comma is a decimal mark, unless it is `thousands`."""
    import pandas as pd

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
    import pandas as pd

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


def doubtful(cells: Sequence[str], mark: str) -> str | None:
    """The first cell in which `mark` may be a decimal mark or a thousands separator."""
    return next((cell for cell in cells if mark in cell and re.fullmatch(_DOUBTFUL, cell.strip())), None)


def shows_decimal(cells: Sequence[str], mark: str) -> bool:
    """Whether `mark` is surely the decimal mark of some cell, as the comma is in 0,25."""
    ending = re.compile(rf"[^{mark}]*[{mark}]\d[^.,]*")
    return any(mark in cell and ending.fullmatch(cell) and not re.fullmatch(_DOUBTFUL, cell.strip()) for cell in cells)


def shows_thousands(cells: Sequence[str], mark: str) -> bool:
    """Whether `mark` surely separates thousands in some cell, as the comma does in 1,234.5."""
    return re.search(rf"\d[{mark}]\d{{3}}[.,]\d", "\n".join(cells)) is not None
