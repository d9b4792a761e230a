"""Whole processes: `fastpmdp paper`, and the memory of a large sparse model."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from .measure import Row, best, in_fresh_process
from .scaling import one_run


def rows(tiny: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        # An empty cache makes the first run the first ever. The tiny size spares itself that wait.
        cache = os.path.join(folder, "cache")
        env = os.environ | ({} if tiny else {"NUMBA_CACHE_DIR": cache})

        def python(*arguments: str) -> None:
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=env)

        def paper() -> None:
            python("-m", "fastpmdp", "paper", "--out", folder)

        def imports() -> None:
            python("-c", "import numba, matplotlib.pyplot")

        repeats = 1 if tiny else 3
        cold = np.inf
        for _ in range(repeats):
            shutil.rmtree(cache, ignore_errors=True)
            cold = min(cold, best(paper, repeats=1)[0])
        base, warm = best(imports, paper, repeats=repeats)
    yield Row("fastpmdp paper, warm", warm / base, "x the imports", 4, detail=f"{warm:.3g} s")
    yield Row("fastpmdp paper, first run ever", cold / base, "x the imports", 30, detail=f"{cold:.3g} s")

    seconds, peak = in_fresh_process(one_run, *((20, 4, 1e4) if tiny else (1000, 100, 1e7)), "step")
    yield Row("PUCRL2, garnet 1000/4/100, branching 5, T = 1e7", peak, "MiB", 1024, detail=f"{seconds:.3g} s")
