"""`sweep`: check a study, find what its folder lacks, compute that, and save it as it comes."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..files import check_folder, discard
from ..inputs import checks, memory
from ..inputs.checks import InputError, PathLike
from ..simulation.scheduler import Job, Parcel, Pool, Scheduler
from ..version import __version__
from . import spec, worker
from .folder import Block, Store, as_records, gaps, write_manifest
from .grid import Grid, Instance, Series
from .pools import PROCESS_BYTES, Cluster, local_jobs, local_pool
from .progress import Progress, say
from .results import StudyResults
from .resuming import Past, foreign_inputs

Shard = str | tuple[int, int]
_MAX_SHARDS = 10**6
_BLOCK_COPIES = 4  # in memory, between a worker and the disk
_WORK_OF_ONE_DIAMETER = 2e9  # some seconds
_WORK_OF_ALL_DIAMETERS = 3e10  # about a minute
_BYTES_OF_ONE_CHANGING, _BYTES_OF_ALL_CHANGING = 2**24, 2**27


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
    count = checks.whole("K in shard I/K", shard[1], 1, _MAX_SHARDS)
    return checks.whole("I in shard I/K", shard[0], 1, count), count


def _shares(grid: Grid, index: int, count: int) -> dict[str, range]:
    """A shard's runs: a K-th of each series, in rotation, so that shards cost the same whatever the cells do."""
    runs = grid.study.runs
    parts = {key: (index + j) % count for j, key in enumerate(grid.series)}
    return {key: range(part * runs // count, (part + 1) * runs // count) for key, part in parts.items()}


class Backlog:
    """What a sweep has to do. The study and its folder are checked in full, and nothing is changed.

    shares: the runs of each series that fall to this shard. todo: those of them that are not stored.
    """

    def __init__(self, study: spec.StudyLike, store: Store | None, shard: Shard, probing_jobs: int) -> None:
        index, count = _shard(shard)
        checked = spec.read(study)
        if store:
            check_folder(store.folder)
        past = Past(store)
        past.check(checked)
        self.grid = Grid(checked, past, probing_jobs)
        for note in past.notes(self.grid.cells):
            say(note)
        self.shares = _shares(self.grid, index, count)
        self.begun = past.stored & self.shares.keys()
        self.damaged: dict[Path, str] = {}
        self.todo: dict[Series, list[range]] = {}
        for key, share in self.shares.items():
            todo = gaps(share, self._held(store, key) if store and key in self.begun else [])
            if todo:
                self.todo[self.grid.series[key]] = todo
        for path, cause in self.damaged.items():
            say(f"{path} is damaged, and its runs will be computed again: {cause}")
        self.total = sum(map(len, self.shares.values()))
        self.new = sum(len(runs) for todo in self.todo.values() for runs in todo)
        largest = max(series.run_bytes for series in self.grid.series.values())
        self.job_bytes = _BLOCK_COPIES * worker.BLOCK_BYTES + largest

    def _held(self, store: Store, key: str) -> list[range]:
        """The runs of a share that lie in sound files, found by reading them all."""
        known = len(self.damaged)
        held = [block.runs for block in store.blocks(key, self.shares[key], self.damaged)]
        if len(self.damaged) > known:  # count again, without the sound start of a damaged file
            return self._held(store, key)
        return held

    def jobs_that_fit(self, jobs: int) -> int:
        return memory.jobs_that_fit(jobs, self.job_bytes, 0, "the largest cell", PROCESS_BYTES)


def _affordable(costs: dict[Instance, float], most_each: float, most_in_all: float) -> Iterator[Instance]:
    """The cheapest first."""
    spent = 0.0
    for model, cost in sorted(costs.items(), key=lambda item: item[1]):
        spent += cost
        if cost > most_each or spent > most_in_all:
            return
        yield model


def _keep_models(grid: Grid, store: Store) -> None:
    """Store models, so that a report or a trace needs neither their files nor their code.

    A report finds the diameter of each that does not change, so that decides which are kept.
    """
    staying = _affordable(grid.diameter_work, _WORK_OF_ONE_DIAMETER, _WORK_OF_ALL_DIAMETERS)
    changing = _affordable(grid.changing_bytes, _BYTES_OF_ONE_CHANGING, _BYTES_OF_ALL_CHANGING)
    for model in (*staying, *changing):
        path = store.model_path(grid.hashes[model])
        if path.exists():
            try:
                store.model(grid.hashes[model])
                continue
            except InputError as error:
                say(f"A stored model is damaged, and will be written again: {error}")
        path.parent.mkdir(exist_ok=True)
        grid.model(model).save(path)


def _tidy(backlog: Backlog, store: Store) -> None:
    """Clear up after earlier sweeps."""
    for path in backlog.damaged:
        discard(path)
    for key in backlog.begun:
        store.drop_drafts(key)
        store.merge(key, backlog.grid.study.runs)


def _costliest_first(lacking: list[Series]) -> list[Series]:
    """Short blocks then fill the end. A model's series stay together, since it may not be kept in memory."""
    cost: dict[Instance, float] = defaultdict(float)
    for series in lacking:
        cost[series.model] = max(cost[series.model], series.seconds)
    return sorted(lacking, key=lambda series: (-cost[series.model], series.model, -series.seconds))


def _compute(backlog: Backlog, store: Store, pool: Pool, progress: bool) -> dict[str, str]:
    """Play and save the runs that are to do. Return the cause for each cell that failed."""
    grid = backlog.grid

    def pack(series: Series) -> Parcel:
        return worker.parcel(grid.setup(series), series.settings["seed"], pool.remote)

    series_of = {
        Job(repr(series.cell), backlog.todo[series], functools.partial(pack, series), series.seconds): series
        for series in _costliest_first(list(backlog.todo))
    }
    if progress:
        say(f"{backlog.total - backlog.new:,} runs are stored already, and {backlog.new:,} are to do")
    try:
        with contextlib.closing(Progress(backlog.new, progress)) as bar:
            scheduler = Scheduler(list(series_of), pool, say)
            for job, runs, arrays in scheduler.finished():
                records = as_records(arrays)
                if cause := foreign_inputs(records):
                    scheduler.fail(job, cause)
                    continue
                series = series_of[job]
                header = {"times": grid.times(series.settings["horizon"]).tolist(), "version": __version__}
                store.save(series.key, Block(header, runs, records))
                if not job.left:
                    store.merge(series.key, grid.study.runs)
                bar.add(len(runs))
    finally:
        worker.release()
    errors = {series: job.error for job, series in series_of.items() if job.error is not None}
    return {repr(series.cell): errors[series] for series in backlog.todo if series in errors}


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
    n_jobs : int or None, default -1
        Worker processes, as in joblib: -1 is one for each core. Fewer are used if memory is short.
    shard : str or (int, int), default (1, 1)
        "I/K" or (I, K), to do only the I-th of K equal parts.
    dask : str, optional
        The address of a Dask scheduler to run on.
    wait : float, default 60
        Seconds to bear with a Dask cluster that has no worker.
    progress : bool, default True
        Whether to show how many runs are done.

    Returns
    -------
    StudyResults
        This study's own results, whatever else is swept into the folder.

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
    jobs = local_jobs(n_jobs)
    wait = checks.real("wait", wait, 0)
    store = Store(out)
    backlog = Backlog(study, store, shard, jobs if jobs > 1 or dask else 0)
    text = backlog.grid.manifest().text()
    jobs = min(jobs, backlog.new + 1)  # not down to 1 for a last run, whose crash would then end this process
    pool = Cluster(dask, wait) if dask else local_pool(backlog.jobs_that_fit(jobs))
    with contextlib.closing(pool):
        write_manifest(store.folder, text)
        _keep_models(backlog.grid, store)
        _tidy(backlog, store)
        failures = _compute(backlog, store, pool, progress)
    if failures:
        raise SweepError(failures)
    return StudyResults(out, text)
