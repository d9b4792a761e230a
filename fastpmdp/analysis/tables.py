"""Results as rows: for `runs.csv`, for pandas and for the terminal."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..arrays import Array
from ..simulation.result import CURVES

RUN_COLUMNS = ("run", *CURVES, "episodes", "vacuous")


def run_rows(arrays: Mapping[str, Array] | Array, runs: Sequence[int]) -> Iterator[tuple[object, ...]]:
    """The `RUN_COLUMNS` at the horizon, from the per-run arrays of a result, by name."""
    columns = (*(arrays[name][:, -1] for name in CURVES), arrays["episodes"], arrays["informed"] == 0)
    return zip(runs, *(column.tolist() for column in columns), strict=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.4g}"


def plus_minus(mean: float | Array, half_width: float | Array) -> str:
    mean, half_width = float(mean), float(half_width)
    return number(mean) if math.isnan(half_width) else f"{number(mean)} ± {number(float(f'{half_width:.2g}'))}"


def aligned(rows: Sequence[Sequence[object]], left: int | Collection[int] = 1) -> str:
    """Rows as text in columns, the first `left` of them flush left, or those that `left` lists."""
    left = range(left) if isinstance(left, int) else left
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if i in left else '>'}{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)
