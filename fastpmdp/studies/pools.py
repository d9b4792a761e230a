"""Where blocks of runs are played: in this process, in worker processes or threads, or on a Dask cluster."""

import contextlib
import multiprocessing
import os
import tempfile
import threading
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from pathlib import Path

import joblib
import loky

from ..inputs import checks
from ..inputs.checks import InputError
from ..simulation.parallel import count_jobs
from ..simulation.runs import Setup
from ..version import BUILD
from . import worker
from .shipping import Shipper
from .worker import Outcome

Ticket = Future[Outcome]
"""A block in flight. Dask's futures have the same methods."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Pool:
    """Plays each block at once, in this process. The other pools have the same methods."""

    lives = 3  # worker deaths after which a block is given up
    isolated = True  # a death is surely the fault of the block that it is reported for

    def slots(self) -> int:
        """How many blocks to keep in flight."""
        return 1

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Ticket:
        """Start a block. `token` names its set-up."""
        future: Ticket = Future()
        future.set_result(worker.play(token, setup, seed, runs, BUILD))
        return future

    def outcome(self, future: Ticket) -> Outcome | None:
        """What a finished block gave, or None if its worker died."""
        return future.result()

    def compiled(self) -> bool:
        """Whether a worker in another process has had to compile."""
        return False

    def forget(self, token: str) -> None:
        """No more blocks with this set-up will come."""

    def close(self) -> None:
        worker.release()


class ThreadPool(Pool):
    """For a daemon process, which may have no children. The kernels release the GIL."""

    def __init__(self, jobs: int) -> None:
        self.jobs, self.executor = jobs, ThreadPoolExecutor(jobs)

    def slots(self) -> int:
        return self.jobs

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Ticket:
        return self.executor.submit(worker.play, token, setup, seed, runs, BUILD)

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)


class ProcessPool(Pool):
    """One executor per worker, since a death breaks an executor with everything that runs on it."""

    def __init__(self, jobs: int, shipper: Shipper) -> None:
        self.jobs, self.shipper = jobs, shipper
        self.idle: list[tuple[loky.ProcessPoolExecutor, str]] = []  # with the token of the set-up that each holds
        self.busy: dict[Ticket, tuple[loky.ProcessPoolExecutor, str]] = {}
        self.folder = tempfile.TemporaryDirectory(prefix="fastpmdp-", ignore_cleanup_errors=True)
        self.compiling = Path(self.folder.name, "compiling")

    def slots(self) -> int:
        return self.jobs

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Ticket:
        self.idle.sort(key=lambda pair: pair[1] == token)
        parcel = None if self.idle and self.idle[-1][1] == token else self.shipper.pack(setup)
        options = {"initializer": worker.serve, "initargs": (os.getpid(), self.compiling), "env": _ONE_THREAD}
        executor = self.idle.pop()[0] if self.idle else loky.ProcessPoolExecutor(1, **options)
        try:
            future = executor.submit(worker.play, token, parcel, seed, runs, BUILD)
        except BrokenExecutor as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        self.busy[future] = (executor, token)
        return future

    def outcome(self, future: Ticket) -> Outcome | None:
        (executor, token), error = self.busy.pop(future), future.exception()
        if isinstance(error, BrokenExecutor):
            executor.shutdown(kill_workers=True)
            return None
        outcome = Outcome(None, error=checks.explain(error)) if error else future.result()
        self.idle.append((executor, "" if outcome.block is None else token))
        return outcome

    def compiled(self) -> bool:
        return self.compiling.exists()

    def close(self) -> None:
        for executor, _ in (*self.idle, *self.busy.values()):
            executor.shutdown(kill_workers=True)
        self.folder.cleanup()


def local_jobs(n_jobs: int | None) -> int:
    """`n_jobs` as a count. In a daemon process it counts threads, of which joblib allows more than one."""
    with joblib.parallel_config("threading") if multiprocessing.current_process().daemon else contextlib.nullcontext():
        return count_jobs(n_jobs)


def local_pool(jobs: int, shipper: Shipper) -> Pool:
    if jobs == 1:
        return Pool()
    return ThreadPool(jobs) if multiprocessing.current_process().daemon else ProcessPool(jobs, shipper)


class DaskPool(Pool):
    """Dask's own client, because joblib's Dask backend hangs on a task that Dask has given up.

    Dask retries a block whose worker died, and in the end blames every block that shared those workers.
    """

    lives = 2
    isolated = False

    def __init__(self, address: str, wait: float, say: Callable[[str], None], shipper: Shipper) -> None:
        self.distributed = checks.extra("distributed", "dask")
        try:
            self.client = self.distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {checks.printable(address)}: {checks.printable(error, 200)}"
            ) from error
        self.wait, self.say, self.shipper = wait, say, shipper
        self.parcels: dict[str, Future[bytes]] = {}
        self.workers: dict[str, int] = {}  # their threads, by address
        self.busy: dict[Ticket, tuple[str, str]] = {}  # each block's worker and token
        self.topic, self.compiling = f"fastpmdp-{uuid.uuid4().hex}", threading.Event()
        self.client.subscribe_topic(self.topic, lambda _: self.compiling.set())
        self.threads, self.asked, self.staffed = -1, -1.0, time.monotonic()

    def slots(self) -> int:
        if (now := time.monotonic()) > self.asked + 0.5:
            if self.client.status != "running":
                raise ConnectionError("the Dask scheduler was lost")
            self.workers, self.asked = self.client.nthreads(), now
            threads = sum(self.workers.values())
            if threads or self.threads > 0:
                self.staffed = now
            if self.threads and not threads:
                self.say(f"The Dask cluster has no worker; waiting up to {self.wait:g} s (--wait).")
            self.threads = threads
            if now > self.staffed + self.wait:
                raise TimeoutError(f"the Dask cluster has had no worker for {self.wait:g} s")
        return self.threads

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Ticket:
        if token not in self.parcels:
            # A task and not scattered data, so that the scheduler can make it again when its worker dies.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self.parcels[token] = self.client.submit(bytes, self.shipper.pack(setup), pure=False)
        # Left to itself, Dask queues every block on the worker that has the parcel.
        load = Counter(address for address, _ in self.busy.values())
        address = max(self.workers, key=lambda address: self.workers[address] - load[address])
        arguments = (self.topic, token, self.parcels[token], seed, runs, BUILD)
        future = self.client.submit(
            worker.play_on_dask, *arguments, pure=False, workers=[address], allow_other_workers=True
        )
        self.busy[future] = (address, token)
        return future

    def outcome(self, future: Ticket) -> Outcome | None:
        _, token = self.busy.pop(future)
        try:
            return future.result(timeout=max(self.wait, 60))
        except (self.distributed.KilledWorker, CancelledError, TimeoutError):
            self.forget(token)  # Dask may have given up on the parcel too
            return None
        except Exception as error:
            return Outcome(None, error=checks.explain(error))

    def compiled(self) -> bool:
        return self.compiling.is_set()

    def forget(self, token: str) -> None:
        self.parcels.pop(token, None)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.client.close(timeout=5)
