"""`report` on studies of 100 and 1,000 cells.

To compare with another checkout, name it: `python -m benchmarks.reports PATH`. The two then take turns on one study,
which the other checkout sweeps, since a later release opens an earlier one's folder.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import ROOT, Row, timed, turns


def plan(periods: int, sizes: int) -> dict[str, object]:
    """A study of 4 × periods × sizes cells."""
    return {
        "learners": ["pucrl2", "ucrl2", "pucrl2:scale=0.1", "uniform"],
        "horizon": 10_000,
        "runs": 10,
        "model": {"name": "garnet", "actions": 2},
        "grid": {"period": list(range(2, 2 + periods)), "states": list(range(3, 3 + sizes))},
    }


def _python(checkout: Path, call: str) -> None:
    """Make a call in a new interpreter, as a user of the command line does, with the package of this checkout."""
    program = f"import sys; sys.path.insert(0, {str(checkout)!r}); import fastpmdp as fp; {call}"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def _sweep(checkout: Path, study: dict[str, object], folder: Path) -> None:
    _python(checkout, f"fp.sweep({study!r}, {str(folder)!r}, progress=False)")


def _report(checkout: Path, folder: Path) -> None:
    _python(checkout, f"fp.report({str(folder)!r})")


def rows(tiny: bool, other: Path | None = None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        large = Path(scratch, "large")
        _sweep(other or ROOT, plan(1, 1) if tiny else plan(5, 5), small)
        _sweep(ROOT, plan(2, 1) if tiny else plan(25, 10), large)
        sides = [timed(lambda: _report(ROOT, small)), timed(lambda: _report(ROOT, large))]
        if other:
            sides.append(timed(lambda: _report(other, small)))
        seconds = turns(*sides, repeats=1 if tiny else 2, budget=300)  # the first round may have to compile
    yield Row("Report on 100 cells", seconds[0], "s")
    yield Row("  1,000 cells against 100", seconds[1] / seconds[0], "x", 10, detail=f"{seconds[1]:.3g} s")
    if other:
        yield Row(
            f"  100 cells against {other}", seconds[0] / seconds[2], "x", 0.25, detail=f"{seconds[2]:.3g} s there"
        )


if __name__ == "__main__":
    for row in rows(False, Path(sys.argv[1]).resolve() if sys.argv[1:] else None):
        print(row)
