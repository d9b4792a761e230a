"""Whole processes: `fastpmdp paper`, the first run and the first sweep, and a large sparse model."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .measure import ROOT, Row, best, in_draws, in_fresh_process, turns
from .scaling import one_run

_FIRST_RUN = "import fastpmdp; fastpmdp.simulate('cosine', 'pucrl2', 1e12, runs=1, n_jobs={})"
_FURTHER = (
    "import time, fastpmdp; fastpmdp.simulate('cosine', 'pucrl2', runs=1); start = time.perf_counter(); "
    "fastpmdp.simulate('cosine', 'pucrlb', runs=1); print(time.perf_counter() - start)"
)
_SWEEP = (
    "import sys, fastpmdp; "
    "fastpmdp.sweep(dict(models=['cosine'], learners=['pucrl2'], horizon=1e12, runs=8), sys.argv[1], {})"
)


def _output(*arguments: str, cache: Path | None) -> bytes:
    """Start Python, with its kernels in `cache` if that is given."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=env, cwd=ROOT).stdout


def _python(*arguments: str, cache: Path | None = None) -> Callable[[], None]:
    """A job that starts Python. With `cache`, that folder is emptied first, as after a fresh install."""

    def job() -> None:
        if cache:
            shutil.rmtree(cache, ignore_errors=True)
        _output(*arguments, cache=cache)

    return job


def _first_run(cache: Path, imports: float) -> Iterator[Row]:
    jobs = (_python("-c", _FIRST_RUN.format(n_jobs), cache=cache) for n_jobs in (-1, 1))
    both, alone = best(*jobs, repeats=2, budget=100)
    yield Row("First run ever, cosine, T = 1e12", both / imports, "x the imports", detail=f"{both:.3g} s")
    yield Row("  with n_jobs=1, and so in one process", alone / imports, "x the imports", detail=f"{alone:.3g} s")


def _further_learner(cache: Path, imports: float) -> Row:
    """After `_first_run`, whose kernels are still in the cache."""
    seconds = float(_output("-c", _FURTHER, cache=cache))
    return Row(
        "Compiling a further learner, pucrlb", seconds / imports, "x the imports", 3.2, detail=f"{seconds:.3g} s"
    )


def _cold_sweep(folder: Path) -> Row:
    """The processor time of a sweep that is nearly all compiling. It would be four times as much if each worker did."""

    def side(n_jobs: int) -> float:
        shutil.rmtree(folder / "study", ignore_errors=True)
        before = os.times()
        _python("-c", _SWEEP.format(n_jobs), str(folder / "study"), cache=folder / "cache")()
        after = os.times()
        return after.children_user - before.children_user

    four, one = turns(lambda: side(4), lambda: side(1), repeats=2, budget=100)
    return Row("Sweep with a cold cache, four workers against one", four / one, "x the CPU", 2, detail=f"{four:.3g} s")


def _waits(folder: Path, tiny: bool) -> Iterator[Row]:
    """The tiny size spares itself the waits for the compiler."""
    paper = ("-m", "fastpmdp", "paper", "--out", str(folder / "paper"))
    if not tiny:
        _python(*paper)()
    sides = (
        _python("-c", "import numba, matplotlib.pyplot"),
        _python(*paper),
        _python(*paper, cache=None if tiny else folder / "cache"),
    )
    imports, warm, cold = best(*sides, repeats=1 if tiny else 3, budget=60)
    yield Row("fastpmdp paper, warm", warm / imports, "x the imports", 4, detail=f"{warm:.3g} s")
    yield Row("fastpmdp paper, first run ever", cold / imports, "x the imports", 30, detail=f"{cold:.3g} s")
    if not tiny:
        yield from _first_run(folder / "cache", imports)
        yield _further_learner(folder / "cache", imports)
        yield _cold_sweep(folder)


def rows(tiny: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _waits(Path(folder), tiny)

    peaks = []

    def large() -> float:
        seconds, peak = in_fresh_process(one_run, *((20, 4, 1e4) if tiny else (1000, 100, 1e7)), "step")
        peaks.append(peak)
        return seconds

    if not tiny:  # a model this large has a kernel of its own, and the compiler's time and memory must not count
        in_fresh_process(one_run, 1000, 100, 1e6, "step")
    yield in_draws("PUCRL2, garnet 1000/4/100, branching 5, T = 1e7", large, 3e9, budget=0 if tiny else 10)
    yield Row("  peak memory", max(peaks), "MiB", 300)
