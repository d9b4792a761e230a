"""Whole processes: the first run, `fastpmdp paper`, and a large sparse model."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .measure import ROOT, Row, best, in_draws, in_fresh_process
from .scaling import one_run

RELEASE = "cd90fee"  # 0.1.0
_FIRST_RUN = "import fastpmdp; fastpmdp.simulate('cosine', 'pucrl2', 1e12, runs=1, n_jobs={})"


def _python(*arguments: str, home: Path = ROOT, cache: Path | None = None) -> Callable[[], None]:
    """A job that starts Python in `home`. With `cache`, that folder is emptied first, as after a fresh install."""

    def job() -> None:
        env = os.environ | {"PYTHONPATH": str(home)} | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
        if cache:
            shutil.rmtree(cache, ignore_errors=True)
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=env, cwd=home)

    return job


def _first_run(folder: Path) -> Iterator[Row]:
    (earlier := folder / "earlier").mkdir()
    try:
        archive = subprocess.run(["git", "archive", RELEASE, "fastpmdp"], cwd=ROOT, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        print("The first run is not compared: that needs git, and a clone with the history of release 0.1.0.")
        return
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=earlier, check=True)
    sides = ((ROOT, -1), (ROOT, 1), (earlier, -1))
    now, alone, then = best(
        *(_python("-c", _FIRST_RUN.format(jobs), home=home, cache=folder / "cache") for home, jobs in sides),
        repeats=2,
        budget=100,
    )
    yield Row(
        "First run ever, cosine, T = 1e12",
        now / then,
        "x release 0.1.0",
        0.5,
        detail=f"{now:.3g} s against {then:.3g} s",
    )
    yield Row("  with n_jobs=1, and so in one process", alone / then, "x release 0.1.0", detail=f"{alone:.3g} s")


def rows(tiny: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ("-m", "fastpmdp", "paper", "--out", name)
        if not tiny:  # the tiny size spares itself the waits for the compiler
            yield from _first_run(folder)
            _python(*command)()
        sides = (_python(*command), _python(*command, cache=None if tiny else folder / "cache"))
        base, warm, cold = best(
            _python("-c", "import numba, matplotlib.pyplot"), *sides, repeats=1 if tiny else 3, budget=60
        )
    yield Row("fastpmdp paper, warm", warm / base, "x the imports", 4, detail=f"{warm:.3g} s")
    yield Row("fastpmdp paper, first run ever", cold / base, "x the imports", 30, detail=f"{cold:.3g} s")

    peaks = []

    def large() -> float:
        seconds, peak = in_fresh_process(one_run, *((20, 4, 1e4) if tiny else (1000, 100, 1e7)), "step")
        peaks.append(peak)
        return seconds

    if not tiny:  # a model this large has a kernel of its own, and the compiler's time and memory must not count
        in_fresh_process(one_run, 1000, 100, 1e6, "step")
    yield in_draws("PUCRL2, garnet 1000/4/100, branching 5, T = 1e7", large, 3e9, budget=0 if tiny else 10)
    yield Row("  peak memory", max(peaks), "MiB", 300)
