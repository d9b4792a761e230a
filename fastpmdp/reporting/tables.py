"""Results as rows: for `runs.csv`, for pandas and for the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..simulation.result import CURVES

RUN_COLUMNS = ("run", *CURVES, "episodes", "vacuous")


def run_rows(arrays: Any, runs: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """The `RUN_COLUMNS` at the horizon, from the per-run arrays of a result, by name."""
    columns = (*(arrays[name][:, -1] for name in CURVES), arrays["episodes"], arrays["informed"] == 0)
    return zip(runs, *(column.tolist() for column in columns), strict=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.4g}"


def plus_minus(mean: Any, half_width: Any) -> str:
    return number(mean) if math.isnan(half_width) else f"{number(mean)} ± {number(float(f'{half_width:.2g}'))}"


def aligned(rows: Sequence[Sequence[Any]], left: int = 1) -> str:
    """Rows as text in columns, the first `left` of them flush left."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if i < left else '>'}{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)
