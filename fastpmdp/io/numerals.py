"""Numbers as people type them: either decimal mark, thousands separators, per cents and fractions."""

import math
import re

DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # may be either a whole number or a fraction
_PLAIN = str.maketrans({"−": "-", "–": "-", "－": "-", "．": ".", "∞": "inf"})
_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def parse(cell: str) -> tuple[float, str]:
    """The value of a cell, or NaN, and its text without thousands separators."""
    text = cell.strip().removeprefix("'").translate(_PLAIN)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    if (match := _GROUPS.fullmatch(text)) and not DOUBTFUL.fullmatch(text):
        text = text.replace(match[1], "")
    if "_" in text:  # Python alone reads 1_0 as ten
        return math.nan, text
    try:
        top, slash, bottom = text.removesuffix("%").replace(",", ".").partition("/")
        return float(top) / (float(bottom) if slash else 1) / (100 if text.endswith("%") else 1), text
    except (ValueError, ZeroDivisionError):
        return math.nan, text
