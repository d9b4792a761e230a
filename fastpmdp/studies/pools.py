"""The pools of a sweep: worker processes, threads, or a Dask cluster.

They are executors, because `joblib.Parallel` cannot keep a sweep's promises. It runs ahead of a slow disk without
bound, and two calls at once share its processes. Its Dask backend waits for ever for a task that killed its worker or
a cluster that lost them all, and with a single worker it runs the tasks in the client.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import joblib
import psutil
from joblib.externals import loky

from ..inputs import checks
from ..inputs.checks import InputError, explain
from ..jit import kernels
from ..simulation.scheduler import Call, JoblibPool, Lost, Outcome, Pool, count_jobs
from .progress import say, warnings_as_notes

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
PROCESS_BYTES = 250 * 2**20  # Python, Numba and the kernels
_POLL_SECONDS = 0.2
_CENSUS_SECONDS = 0.5  # between two counts of a cluster's workers
_CLOSING_SECONDS = 5


class ExecutorPool:
    """Gives each worker of an executor one call at a time, so that no more is finished than can be saved."""

    deaths: tuple[type[BaseException], ...] = (futures.BrokenExecutor,)  # what a future raises if a worker died
    lost = Lost.ONCE
    remote = False

    def __init__(self, executor: Any, jobs: int) -> None:
        self.executor = executor
        self.jobs = jobs
        self.numbers: dict[futures.Future[Outcome], int] = {}

    def workers(self) -> int:
        return self.jobs

    def has_room(self) -> bool:
        return len(self.numbers) < self.jobs

    def submit(self, number: int, call: Call) -> None:
        self.numbers[self.executor.submit(call)] = number

    def finished(self) -> Iterator[tuple[int, Outcome]]:
        for future in futures.wait(self.numbers, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
            try:
                outcome = future.result()
            except self.deaths:
                outcome = self.lost
            except Exception as error:  # as from a worker that cannot import fastpmdp
                outcome = explain(error)
            yield self.numbers.pop(future), outcome

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)


def _end_with(parent: int) -> None:
    """psutil knows a process by its id and time of birth. On Windows, an orphan's parent id never changes."""
    with contextlib.suppress(psutil.NoSuchProcess):
        sweep = psutil.Process(parent)
        while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    os._exit(1)


def serve(parent: int, first_word: Any) -> None:
    """Start a local worker process. The sweep answers Ctrl-C for it, and it ends if the sweep is killed.

    first_word: a semaphore that one worker can take, so that only that one tells of the wait for the compiler.
    """

    def announce(message: str) -> None:
        if first_word.acquire(False):
            say(message)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings_as_notes()
    kernels.announce = announce
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


class Processes(ExecutorPool):
    """One worker's death breaks loky's executor with all its calls. The next call then starts a new one."""

    remote = True

    def __init__(self, jobs: int) -> None:
        super().__init__(self._start(jobs), jobs)

    @staticmethod
    def _start(jobs: int) -> Any:
        arguments = (os.getpid(), loky.backend.get_context().Semaphore(1))
        return loky.ProcessPoolExecutor(jobs, initializer=serve, initargs=arguments, env=_ONE_THREAD)

    def submit(self, number: int, call: Call) -> None:
        try:
            super().submit(number, call)
        except futures.BrokenExecutor:
            self.close()
            self.executor = self._start(self.jobs)
            super().submit(number, call)

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)


class Cluster(ExecutorPool):
    """Dask itself retries a task whose worker died, and in the end blames every task that shared those workers."""

    lost = Lost.REPEATEDLY
    remote = True

    def __init__(self, address: str, wait: float) -> None:
        distributed = checks.extra("distributed", "dask")
        try:
            self.client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = checks.printable(error, 200)
            raise InputError(f"no Dask scheduler answers at {checks.printable(address)}: {cause}") from error
        super().__init__(self.client.get_executor(pure=False), jobs=0)
        self.deaths = (distributed.KilledWorker, futures.CancelledError)
        self.wait = wait
        self.counted_at = -math.inf
        self.empty_since: float | None = None

    def has_room(self) -> bool:
        if time.monotonic() > self.counted_at + _CENSUS_SECONDS:
            self._count_workers()
        return super().has_room()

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

    def submit(self, number: int, call: Call) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # such a block lasts longer, to make up for it
            super().submit(number, call)

    def finished(self) -> Iterator[tuple[int, Outcome]]:
        if not self.jobs:
            time.sleep(_POLL_SECONDS)
        return super().finished()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.client.close(timeout=_CLOSING_SECONDS)


def local_jobs(n_jobs: int | None) -> int:
    """`n_jobs` as a count. In a daemon process it counts threads, of which joblib allows more than one."""
    if not multiprocessing.current_process().daemon:
        return count_jobs(n_jobs)
    with joblib.parallel_config("threading"):
        return count_jobs(n_jobs)


def local_pool(jobs: int, apart: bool = False) -> Pool:
    if jobs == 1 and not apart:  # in the calling thread, where Ctrl-C reaches a run
        return JoblibPool(1, joblib.parallel.SequentialBackend())
    if multiprocessing.current_process().daemon:  # which may have no children; the kernels release the GIL
        return ExecutorPool(futures.ThreadPoolExecutor(jobs), jobs)
    return Processes(jobs)
