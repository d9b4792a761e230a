"""Where runs are played: in this process, in worker processes or threads, or on a Dask cluster.

Each pool is a `concurrent.futures` executor that also says how many tasks it can take, and how a worker's death shows.
"""

import contextlib
import math
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

import joblib

from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.parallel import count_jobs
from . import worker
from .progress import say

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CENSUS_SECONDS = 0.5  # between two counts of a cluster's workers
_CLOSING_SECONDS = 5


class _AtOnce(Executor):
    """Runs each task in the calling thread, where Ctrl-C reaches it."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **options))
        return future


class Pool:
    """An executor in this process, which runs `jobs` tasks side by side."""

    remote = False  # whether arguments are pickled
    deaths: tuple[type[BaseException], ...] = ()  # what a future raises if a worker died
    retries = False  # whether the executor has by then tried the task again itself

    def __init__(self, executor: Any, jobs: int) -> None:
        self.executor = executor
        self.jobs = jobs

    def slots(self) -> int:
        return self.jobs

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self.executor.submit(function, *arguments)

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)
        worker.release()


def _loky(jobs: int) -> Any:
    import loky

    arguments = (os.getpid(), loky.backend.get_context().Semaphore(1))
    return loky.ProcessPoolExecutor(jobs, initializer=worker.serve, initargs=arguments, env=_ONE_THREAD)


class Processes(Pool):
    """One worker's death breaks loky's executor with all its tasks. The next task then starts a new one."""

    remote = True
    deaths = (BrokenExecutor,)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with contextlib.suppress(BrokenExecutor):
            return super().submit(function, *arguments)
        self.close()
        self.executor = _loky(self.jobs)
        return super().submit(function, *arguments)

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)


class Cluster(Pool):
    """Dask itself retries a task whose worker died, and in the end blames every task that shared those workers."""

    remote = True
    retries = True

    def __init__(self, address: str, wait: float) -> None:
        distributed = checks.extra("distributed", "dask")
        try:
            self.client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = checks.printable(error, 200)
            raise InputError(f"no Dask scheduler answers at {checks.printable(address)}: {cause}") from error
        super().__init__(self.client.get_executor(pure=False), jobs=0)
        self.deaths = (distributed.KilledWorker, CancelledError)
        self.wait = wait
        self.counted_at = -math.inf
        self.empty_since: float | None = None

    def slots(self) -> int:
        if time.monotonic() > self.counted_at + _CENSUS_SECONDS:
            self._count_workers()
        return self.jobs

    def _count_workers(self) -> None:
        if self.client.status != "running":
            raise ConnectionError("the Dask scheduler was lost")
        self.jobs = sum(self.client.nthreads().values())
        self.counted_at = time.monotonic()
        if self.jobs:
            self.empty_since = None
        elif self.empty_since is None:
            say(f"The Dask cluster has no worker; waiting up to {self.wait:g} s (--wait).")
            self.empty_since = self.counted_at
        elif self.counted_at > self.empty_since + self.wait:
            raise TimeoutError(f"the Dask cluster has had no worker for {self.wait:g} s")

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # such a block lasts longer, to make up for it
            return super().submit(function, *arguments)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.client.close(timeout=_CLOSING_SECONDS)


def local_jobs(n_jobs: int | None) -> int:
    """`n_jobs` as a count. In a daemon process it counts threads, of which joblib allows more than one."""
    if not multiprocessing.current_process().daemon:
        return count_jobs(n_jobs)
    with joblib.parallel_config("threading"):
        return count_jobs(n_jobs)


def local_pool(jobs: int) -> Pool:
    if jobs == 1:
        return Pool(_AtOnce(), 1)
    if multiprocessing.current_process().daemon:  # which may have no children; the kernels release the GIL
        return Pool(ThreadPoolExecutor(jobs), jobs)
    return Processes(_loky(jobs), jobs)
