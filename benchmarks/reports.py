"""`report` on studies of 100 and 1,000 cells."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastpmdp as fp

from .measure import ROOT, Row, best


def plan(periods: int, sizes: int) -> dict[str, object]:
    """A study of 4 × periods × sizes cells."""
    return {
        "learners": ["pucrl2", "ucrl2", "pucrl2:scale=0.1", "uniform"],
        "horizon": 10_000,
        "runs": 10,
        "model": {"name": "garnet", "actions": 2},
        "grid": {"period": list(range(2, 2 + periods)), "states": list(range(3, 3 + sizes))},
    }


def _report(folder: Path) -> None:
    """In a new interpreter, as a user of the command line does."""
    subprocess.run([sys.executable, "-m", "fastpmdp", "report", folder], check=True, capture_output=True, cwd=ROOT)


def rows(tiny: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "small")
        large = Path(scratch, "large")
        fp.sweep(plan(1, 1) if tiny else plan(5, 5), small, progress=False)
        fp.sweep(plan(2, 1) if tiny else plan(25, 10), large, progress=False)
        seconds = best(lambda: _report(small), lambda: _report(large), repeats=1 if tiny else 2, budget=30)
    yield Row("Report on 100 cells", seconds[0], "s")
    yield Row("  1,000 cells against 100", seconds[1] / seconds[0], "x", 10, detail=f"{seconds[1]:.3g} s")
