"""Results as rows: for `runs.csv`, for pandas and for the terminal."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..arrays import Array
from ..simulation.result import CURVES

RUN_COLUMNS = ("run", *CURVES, "episodes", "vacuous")


def run_rows(arrays: Mapping[str, Array] | Array, runs: Sequence[int]) -> Iterator[tuple[object, ...]]:
    """The `RUN_COLUMNS` at the horizon, from the per-run arrays of a result, by name."""
    finals = [arrays[name][:, -1] for name in CURVES]
    columns = [*finals, arrays["episodes"], arrays["informed"] == 0]
    return zip(runs, *(column.tolist() for column in columns), strict=True)


def rounded(value: float, digits: int) -> float:
    """A value to so many significant digits."""
    return float(f"{value:.{digits}g}")


def number(value: float) -> str:
    """A value such as "0.01234", "12,345" or "1.234e+12"."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.4g}"


def plus_minus(mean: float | Array, half_width: float | Array) -> str:
    """A mean with its interval, such as "156.2 ± 26", or alone if the half-width is NaN."""
    if math.isnan(half_width):
        return number(float(mean))
    return f"{number(float(mean))} ± {number(rounded(float(half_width), 2))}"


def aligned(rows: Sequence[Sequence[object]], left: int | Collection[int] = 1) -> str:
    """Rows as text in columns, the first `left` of them flush left, or those that `left` lists."""
    left = range(left) if isinstance(left, int) else left
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"<{width}" if i in left else f">{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)
