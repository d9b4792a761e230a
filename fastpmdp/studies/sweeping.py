"""`sweep`: check a study, find what its folder lacks, compute that, and save it as it comes."""

import contextlib
import dataclasses
import re
from collections import deque
from pathlib import Path
from typing import Any

from ..core import checks, memory
from ..core.checks import InputError
from ..core.files import PathLike
from ..core.version import __version__
from ..models.mdp import load_model
from ..simulation.parallel import count_jobs
from . import spec
from .cells import Grid
from .pools import DaskPool, Pool, ProcessPool
from .progress import Progress, say
from .results import StudyResults
from .resuming import Past
from .scheduler import BLOCK_BYTES, Scheduler, Work
from .store import Store, gaps

_PROCESS_BYTES = 250 * 2**20  # Python, Numba and the kernels
_DIAMETER_WORK, _DIAMETERS_WORK = 2e9, 3e10  # for one model and for all: some seconds, and about a minute


class SweepError(RuntimeError):
    """Some cells failed, and all the others were finished and saved. `failures` has the cause for each."""

    def __init__(self, failures: dict[str, str]) -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        named = "; ".join(f"{cell} ({cause})" for cell, cause in list(self.failures.items())[:10])
        return f"{len(self.failures)} of the cells failed, and the rest are saved: {named}"


def _shard(shard: Any) -> tuple[int, int]:
    if isinstance(shard, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)):
        shard = (int(match[1]), int(match[2]))
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise InputError(f"shard must be I/K, such as 1/4, not {shard!r}")
    count = checks.whole("K in shard I/K", shard[1], 1, 10**6)
    return checks.whole("I in shard I/K", shard[0], 1, count), count


def _shares(grid: Grid, shard: tuple[int, int]) -> dict[str, range]:
    """A shard's runs: a K-th of each series, in rotation, so that shards cost the same whatever the cells do."""
    (index, count), runs = shard, grid.study.runs
    parts = {key: (index + j) % count for j, key in enumerate(grid.series)}
    return {key: range(part * runs // count, (part + 1) * runs // count) for key, part in parts.items()}


def _plan(study: spec.StudyLike, store: Store | None) -> Grid:
    """Check a study and its folder in full, without changing anything."""
    checked = spec.read(study)
    if store and store.folder.exists() and not store.folder.is_dir():
        raise InputError(f"{store.folder} is a file, not a folder")
    grid = Grid(checked, Past(store))
    for note in grid.past.notes:
        say(note)
    return grid


def _missing(grid: Grid, store: Store, shares: dict[str, range]) -> list[Work]:
    """Read every stored run of these shares, and remove the files that are damaged."""
    work = []
    for key, share in shares.items():
        damaged: dict[Path, str] = {}
        held = [(path, runs) for path, _, runs, _ in store.blocks(key, share, damaged)]
        for path, cause in damaged.items():
            say(f"{path} is damaged, and its runs will be computed again: {cause}")
            path.unlink(missing_ok=True)
        if todo := gaps(share, [runs for path, runs in held if path not in damaged]):
            work.append(Work(grid.series[key], deque(todo)))
        else:
            store.merge(key, grid.study.runs)
    return work


def _keep_models(grid: Grid, store: Store) -> None:
    """Store the models whose diameter is affordable, so that a report needs neither their files nor their code."""
    costs, spent = grid.diameter_work, 0.0
    for model in sorted(costs, key=costs.__getitem__):
        spent += costs[model]
        if costs[model] > _DIAMETER_WORK or spent > _DIAMETERS_WORK:
            break
        path = store.model_path(grid.hashes[model])
        if path.exists():
            try:
                load_model(path)
                continue
            except InputError as error:
                say(f"A stored model is damaged, and will be written again: {error}")
        path.parent.mkdir(exist_ok=True)
        grid.model(model).save(path)


def _job_bytes(grid: Grid) -> int:
    return _PROCESS_BYTES + 4 * BLOCK_BYTES + max(series.run_bytes for series in grid.series.values())


def estimate(study: Any, out: PathLike | None = None, n_jobs: int | None = -1, shard: Any = (1, 1)) -> str:
    """What a sweep would do, in words. The study is checked in full, and nothing is written."""
    jobs, shard = count_jobs(n_jobs), _shard(shard)
    grid = _plan(study, store := None if out is None else Store(out))
    shares = _shares(grid, shard)
    total = new = sum(map(len, shares.values()))
    if store:
        new = sum(len(gap) for key, share in shares.items() for gap in gaps(share, store.files(key).values()))
    disk = sum(len(share) * grid.series[key].result_bytes + 8192 for key, share in shares.items())
    jobs = memory.jobs_that_fit(jobs, _job_bytes(grid), 0, "the largest cell")
    return (
        f"{total:,} runs in {len(grid.cells):,} cells, of which {new:,} runs are still to do\n"
        f"memory: up to {memory.size(_job_bytes(grid))} per job, with {jobs} jobs\n"
        f"disk: about {memory.size(disk)}"
    )


def sweep(
    study: Any,
    out: PathLike,
    n_jobs: int | None = -1,
    shard: Any = (1, 1),
    dask: str | None = None,
    wait: float = 60,
    progress: bool = True,
) -> StudyResults:
    """Compute what the folder `out` lacks of a study, which is a TOML file or a dict of the same shape.

    shard: "I/K" or (I, K), to do only the I-th of K equal parts. dask: the address of a Dask scheduler.
    wait: seconds to bear with a Dask cluster that has no worker.
    If cells fail, the rest are finished, and then `SweepError` names them.
    """
    jobs, shard, wait = count_jobs(n_jobs), _shard(shard), checks.real("wait", wait, 0)
    grid = _plan(study, store := Store(out))
    jobs = 1 if dask else memory.jobs_that_fit(jobs, _job_bytes(grid), 0, "the largest cell")
    pool = DaskPool(dask, wait, say) if dask else ProcessPool(jobs) if jobs > 1 else Pool()
    with contextlib.closing(pool):
        cells = [dataclasses.asdict(cell) for cell in grid.cells]
        summary = {"runs": grid.study.runs, "grid": grid.study.keys, "cells": cells}
        grid.past.claim()
        store.write_manifest({"study": grid.study.definition, **summary})
        _keep_models(grid, store)
        shares = _shares(grid, shard)
        work = _missing(grid, store, shares)
        new = sum(item.left for item in work)
        if progress:
            say(f"{sum(map(len, shares.values())) - new:,} runs are stored already, and {new:,} are to do")
        with contextlib.closing(Progress(new, progress)) as bar:
            for item in Scheduler(grid, work, pool, say).finished():
                if item:
                    _save(grid, store, *item)
                bar.add(len(item[2]) if item else 0)
    if failures := {repr(item.series.cell): item.error for item in work if item.error}:
        raise SweepError(failures)
    return StudyResults(out)


def _save(grid: Grid, store: Store, work: Work, first: int, block: Any) -> None:
    series = work.series
    header = {
        "origin": series.origin,
        "times": grid.times(series.settings["horizon"]).tolist(),
        "version": __version__,
    }
    store.save(series.key, first, block, header)
    if not work.left:
        store.merge(series.key, grid.study.runs)
