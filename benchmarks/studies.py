"""A study of 100,000 short runs against one of 10,000, and against `simulate` itself."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fastpmdp as fp

from .measure import Row, best, in_fresh_process, peak_mib

PERIODS = list(range(2, 12))
HORIZON = 1000


def short_runs(runs: int, swept: bool, jobs: int) -> tuple[float, float, int]:
    """Seconds, peak MiB and files, for `runs` runs in ten cells."""
    fp.simulate("cosine", "pucrl2", 10, runs=1)
    each = runs // len(PERIODS)
    study = {"learners": ["pucrl2"], "horizon": HORIZON, "runs": each, "model": {"name": "cosine"}}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        if swept:
            fp.sweep(study | {"grid": {"period": PERIODS}}, folder, n_jobs=jobs, progress=False)
        else:
            for period in PERIODS:
                fp.simulate(fp.models.cosine(period), "pucrl2", HORIZON, runs=each, n_jobs=jobs, progress=False)
        return time.perf_counter() - start, peak_mib(), sum(path.is_file() for path in Path(folder).rglob("*"))


def _small_cells(count: int) -> Row:
    """What a cell costs beyond its runs: naming it, and saving it safely."""
    specs = [f"pucrl2:delta={(i + 1) / (count + 1)}" for i in range(count)]
    mdp = fp.models.cosine()

    def swept() -> None:
        with tempfile.TemporaryDirectory() as folder:
            fp.sweep({"learners": specs, "horizon": HORIZON, "runs": 2, "model": mdp}, folder, n_jobs=1, progress=False)

    def direct() -> None:
        for spec in specs:
            fp.simulate(mdp, spec, HORIZON, runs=2, n_jobs=1, progress=False)

    slow, fast = best(swept, direct, repeats=3)
    return Row("Sweep, a cell of two short runs: time beyond simulate", 1000 * (slow - fast) / count, "ms")


def rows(tiny: bool) -> Iterator[Row]:
    runs = 100 if tiny else 100_000
    sides = [(runs // 10, True, 1), (runs, True, 1), (runs, False, 1), (runs, True, 2)]
    # The sides take turns, so that a slow spell of the machine hits them all.
    rounds = [[in_fresh_process(short_runs, *side) for side in sides] for _ in range(1 if tiny else 2)]
    small, large, direct, both = (min(side) for side in zip(*rounds, strict=True))
    yield Row("Sweep, 100,000 runs against 10,000: time", large[0] / small[0], "x", 12, detail=f"{large[0]:.3g} s")
    yield Row("  peak memory", large[1] / small[1], "x", 1.1, detail=f"{large[1]:.0f} MiB")
    yield Row("  files", large[2] / small[2], "x", 1, detail=f"{large[2]} files for 10 cells")
    yield Row("  time against simulate", large[0] / direct[0], "x", 1.2)
    yield Row("  two jobs against one", large[0] / both[0], "x faster")
    yield _small_cells(5 if tiny else 500)
