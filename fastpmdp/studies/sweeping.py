"""`sweep`: check a study, find what its folder lacks, compute that, and save it as it comes."""

import contextlib
import re
from collections import deque
from pathlib import Path

from ..arrays import Array
from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike
from ..io.files import check_folder, discard
from ..io.model_files import load_model
from ..version import __version__
from . import spec
from .cells import Grid
from .pools import DaskPool, local_jobs, local_pool
from .progress import COMPILING, Progress, say
from .results import StudyResults
from .resuming import Past
from .scheduler import BLOCK_BYTES, Scheduler, Work
from .shipping import Shipper
from .store import Store, gaps

Shard = str | tuple[int, int]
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


def _shard(shard: Shard) -> tuple[int, int]:
    if isinstance(shard, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)):
        shard = (int(match[1]), int(match[2]))
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise InputError(f"shard must be I/K, such as 1/4, not {checks.shown(shard)}")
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
    if store:
        check_folder(store.folder)
    grid = Grid(checked, Past(store))
    for note in grid.past.notes:
        say(note)
    return grid


def _missing(store: Store, key: str, share: range, repair: bool) -> list[range]:
    """The runs of a share that are not stored, found by reading all that are. `repair` removes damaged files."""
    damaged: dict[Path, str] = {}
    held = [(path, runs) for path, _, runs, _ in store.blocks(key, share, damaged)]
    for path, cause in damaged.items():
        say(f"{path} is damaged, and its runs will be computed again: {cause}")
        if repair:
            discard(path)
    return gaps(share, [runs for path, runs in held if path not in damaged])


def _work(grid: Grid, store: Store, shares: dict[str, range]) -> list[Work]:
    work = []
    for key, share in shares.items():
        if todo := _missing(store, key, share, repair=True):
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
    return 4 * BLOCK_BYTES + max(series.run_bytes for series in grid.series.values())


def estimate(study: spec.StudyLike, out: PathLike | None = None, n_jobs: int | None = -1, shard: Shard = (1, 1)) -> str:
    """What a sweep would do, in words. The study is checked in full, and nothing is written."""
    jobs, shard = local_jobs(n_jobs), _shard(shard)
    grid = _plan(study, store := None if out is None else Store(out))
    shares = _shares(grid, shard)
    total = new = sum(map(len, shares.values()))
    if store:
        new = sum(len(gap) for key, share in shares.items() for gap in _missing(store, key, share, repair=False))
    disk = sum(len(share) * grid.series[key].result_bytes + 8192 for key, share in shares.items())
    jobs = memory.jobs_that_fit(jobs, _job_bytes(grid), 0, "the largest cell", _PROCESS_BYTES)
    return (
        f"{total:,} runs in {len(grid.cells):,} cells, of which {new:,} runs are still to do\n"
        f"memory: up to {memory.size(_PROCESS_BYTES + _job_bytes(grid))} per job, with {jobs} jobs\n"
        f"disk: about {memory.size(disk)}"
    )


def sweep(
    study: spec.StudyLike,
    out: PathLike,
    n_jobs: int | None = -1,
    shard: Shard = (1, 1),
    dask: str | None = None,
    wait: float = 60,
    progress: bool = True,
) -> StudyResults:
    """Compute what a folder lacks of a study. Whatever stops it, the same call carries on.

    Parameters
    ----------
    study : path or dict
        A TOML file, or a dict of the same shape, whose `models` and `learners` may also hold objects.
    out : path
        The study's folder.
    n_jobs : int or None
        Worker processes, as in joblib. Fewer are used if memory is short.
    shard : str or (int, int)
        "I/K" or (I, K), to do only the I-th of K equal parts.
    dask : str, optional
        The address of a Dask scheduler to run on.
    wait : float
        Seconds to bear with a Dask cluster that has no worker.
    progress : bool
        Whether to show how many runs are done.

    Returns
    -------
    StudyResults

    Raises
    ------
    SweepError
        If cells failed. It comes once the others are finished and saved.

    Examples
    --------
    >>> plan = {"models": ["cosine"], "learners": ["uniform"], "horizon": 100, "runs": 2, "grid": {"period": [2, 3]}}
    >>> fp.sweep(plan, "periods", n_jobs=1, progress=False).result(period=3).visits.shape
    (2, 3, 2, 2)
    """
    jobs, shard, wait = local_jobs(n_jobs), _shard(shard), checks.real("wait", wait, 0)
    grid = _plan(study, store := Store(out))
    jobs = 1 if dask else memory.jobs_that_fit(jobs, _job_bytes(grid), 0, "the largest cell", _PROCESS_BYTES)
    shipper = Shipper({id(series.learner): series.learner for series in grid.series.values()}.values())
    pool = DaskPool(dask, wait, say, shipper) if dask else local_pool(jobs, shipper)
    with contextlib.closing(pool):
        cells = [vars(cell) for cell in grid.cells]
        summary = {"runs": grid.study.runs, "grid": grid.study.keys, "cells": cells}
        grid.past.claim()
        store.write_manifest({"study": grid.study.definition, **summary})
        _keep_models(grid, store)
        shares = _shares(grid, shard)
        work = _work(grid, store, shares)
        new = sum(item.left for item in work)
        if progress:
            say(f"{sum(map(len, shares.values())) - new:,} runs are stored already, and {new:,} are to do")
        told = False
        with contextlib.closing(Progress(new, progress)) as bar:
            for item in Scheduler(grid, work, pool, say).finished():
                if not told and (told := pool.compiled()):
                    say(COMPILING)
                if item:
                    _save(grid, store, *item)
                bar.add(len(item[2]) if item else 0)
    if failures := {repr(item.series.cell): item.error for item in work if item.error}:
        raise SweepError(failures)
    return StudyResults(out)


def _save(grid: Grid, store: Store, work: Work, first: int, block: Array) -> None:
    series = work.series
    header = {
        "origin": series.origin,
        "times": grid.times(series.settings["horizon"]).tolist(),
        "version": __version__,
    }
    store.save(series.key, first, block, header)
    if not work.left:
        store.merge(series.key, grid.study.runs)
