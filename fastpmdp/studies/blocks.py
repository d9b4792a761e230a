"""Cutting series into blocks of runs, so that no worker idles while runs remain and no failure stops the others.

Time decides only how runs are grouped, never their numbers.
"""

import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import NamedTuple

from ..arrays import Array
from ..inputs.checks import InputError, explain
from ..simulation.setup import Setup
from ..version import BUILD
from . import shipping, worker
from .cells import Place, Series
from .pools import Pool
from .progress import say

BLOCK_SECONDS = 1.0  # about this much finished work is at risk in each worker
BLOCK_BYTES = 2**22  # of results
TRIES = 3  # at a block whose worker dies. The last is made alone, so that no other block can be to blame
# The set-up travels with each block. So a large one makes its blocks last longer, up to a limit.
_PARCEL_BYTES_A_SECOND = 2**21
_LONGEST_BLOCK_SECONDS = 60.0
_POLL_SECONDS = 0.2


class Job:
    """The runs that a series lacks. todo: those that nobody is playing. left: how many are not finished."""

    def __init__(self, series: Series, todo: list[range]) -> None:
        self.series = series
        self.todo = deque(todo)
        self.left = sum(map(len, todo))
        self.seconds = series.seconds  # per run: first the guess, then as measured
        self.parcel: Setup | bytes | None = None
        self.token = uuid.uuid4().hex
        self.lost_a_worker = False
        self.error: str | None = None

    @property
    def parcel_bytes(self) -> int:
        return len(self.parcel) if isinstance(self.parcel, bytes) else 0

    @property
    def block_seconds(self) -> float:
        return min(BLOCK_SECONDS + self.parcel_bytes / _PARCEL_BYTES_A_SECOND, _LONGEST_BLOCK_SECONDS)

    def take(self, most: float) -> range:
        """The next block: at least one run, and no more than suit its time, its size and `most`."""
        by_time = self.block_seconds / self.seconds
        by_size = max(BLOCK_BYTES, self.parcel_bytes) / self.series.result_bytes
        size = max(1, int(min(by_time, by_size, most)))
        runs = self.todo.popleft()
        if runs[size:]:
            self.todo.appendleft(runs[size:])
        return runs[:size]


class _Task(NamedTuple):
    job: Job
    runs: range
    attempt: int = 1


def _costliest_first(jobs: list[Job]) -> list[Job]:
    """Short blocks then fill the end. A model's series stay together, since it may not be kept in memory."""
    cost: dict[Place, float] = defaultdict(float)
    for job in jobs:
        cost[job.series.model] = max(cost[job.series.model], job.seconds)
    return sorted(jobs, key=lambda job: (-cost[job.series.model], job.series.model, -job.seconds))


class Dealer:
    """Keeps a pool supplied with the blocks of these jobs."""

    def __init__(self, jobs: list[Job], setup_of: Callable[[Series], Setup], pool: Pool) -> None:
        self.setup_of = setup_of
        self.pool = pool
        self.waiting = deque(_costliest_first(jobs))
        self.undealt = sum(job.left for job in jobs)
        self.retries: deque[_Task] = deque()
        self.running: dict[futures.Future[worker.Played | str], _Task] = {}

    def finished(self) -> Iterator[tuple[Job, range, Array]]:
        """Each block as it is finished, with one record per run. A job that fails gets an `error`."""
        while self.waiting or self.retries or self.running:  # each pass finishes runs, spends a try, or waits
            self._deal()
            if not self.running:  # as on a cluster without workers
                time.sleep(_POLL_SECONDS)
            done = futures.wait(self.running, _POLL_SECONDS, futures.FIRST_COMPLETED).done
            for future in done:
                task = self.running.pop(future)
                records = self._collect(task, future)
                if self.running:
                    self._deal()  # so that the worker plays on while its block is saved
                if records is not None:
                    yield task.job, task.runs[: len(records)], records

    def _deal(self) -> None:
        slots = self.pool.slots()
        while len(self.running) < slots and not any(task.attempt == TRIES for task in self.running.values()):
            task = self._next(slots)
            if task is None:
                return
            job = task.job
            arguments = (job.token, job.parcel, job.series.settings["seed"], task.runs, job.block_seconds)
            self.running[self.pool.submit(worker.play, BUILD, *arguments)] = task

    def _next(self, slots: int) -> _Task | None:
        if self.retries:
            must_wait = self.retries[0].attempt == TRIES and self.running
            return None if must_wait else self.retries.popleft()
        while self.waiting:
            job = self.waiting[0]
            try:
                self._prepare(job)
            except InputError as error:
                self._fail(job, explain(error))
                continue
            runs = job.take(most=self.undealt / slots)
            self.undealt -= len(runs)
            if not job.todo:
                self.waiting.popleft()
            return _Task(job, runs)
        return None

    def _prepare(self, job: Job) -> None:
        if job.parcel is None:
            setup = self.setup_of(job.series)
            job.parcel = shipping.pack(setup) if self.pool.remote else setup

    def _collect(self, task: _Task, future: futures.Future[worker.Played | str]) -> Array | None:
        job = task.job
        try:
            played = future.result()
        except self.pool.deaths:
            self._retry(task)
            return None
        except Exception as error:  # as from a worker that cannot import fastpmdp
            played = explain(error)
        if isinstance(played, str):
            self._fail(job, played)
            return None
        count = len(played.records)
        job.seconds = max(played.seconds / count, 1e-9)
        job.left -= count
        if task.runs[count:] and job.error is None:  # the worker's time was up
            if not job.todo:
                self.waiting.appendleft(job)
            job.todo.appendleft(task.runs[count:])
            self.undealt += len(task.runs) - count
        if not job.left:
            job.parcel = None
        return played.records

    def _retry(self, task: _Task) -> None:
        job = task.job
        if task.attempt == TRIES:
            self._fail(job, "it kills its worker, by a crash or for lack of memory")
        elif job.error is None:
            if not job.lost_a_worker:
                say(f"A worker died while {job.series.cell} was being played; trying again.")
            job.lost_a_worker = True
            self.retries.append(task._replace(attempt=TRIES if self.pool.retries else task.attempt + 1))

    def _fail(self, job: Job, error: str) -> None:
        if job.error is not None:
            return
        say(f"Failed: {job.series.cell}: {error}")
        job.error = error
        job.parcel = None
        self.retries = deque(task for task in self.retries if task.job is not job)
        if job.todo:
            self.waiting.remove(job)
            self.undealt -= sum(map(len, job.todo))
