"""Where blocks of runs are played: in this process, in joblib's worker processes, or on a Dask cluster."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from pathlib import Path
from typing import Any

from joblib.externals import loky

from ..core import checks
from ..core.checks import InputError
from ..core.version import __version__
from ..learners.custom import Custom
from ..simulation.runs import Setup
from . import worker
from .worker import Outcome

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Pool:
    """Plays each block at once, in this process. The other pools have the same methods."""

    lives = 3  # worker deaths after which a block is given up
    isolated = True  # a death is surely the fault of the block that it is reported for

    def slots(self) -> int:
        """How many blocks to keep in flight."""
        return 1

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Any:
        future: Future[Outcome] = Future()
        future.set_result(worker.play(token, setup, seed, runs, __version__))
        return future

    def outcome(self, future: Any) -> Outcome | None:
        """What a finished block gave, or None if its worker died."""
        return future.result()

    def close(self) -> None:
        worker.release()


class ProcessPool(Pool):
    """One joblib executor per worker, since a death breaks an executor with everything that runs on it."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self.idle: list[Any] = []
        self.busy: dict[Any, Any] = {}

    def slots(self) -> int:
        return self.jobs

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Any:
        options = {"initializer": worker.serve, "initargs": (os.getpid(),), "env": _ONE_THREAD}
        executor = self.idle.pop() if self.idle else loky.ProcessPoolExecutor(1, **options)
        try:
            future = executor.submit(worker.play, token, setup, seed, runs, __version__)
        except BrokenExecutor as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        self.busy[future] = executor
        return future

    def outcome(self, future: Any) -> Outcome | None:
        executor, error = self.busy.pop(future), future.exception()
        if isinstance(error, BrokenExecutor):
            executor.shutdown(kill_workers=True)
            return None
        self.idle.append(executor)
        return Outcome(None, error=checks.explain(error)) if error else future.result()

    def close(self) -> None:
        for executor in (*self.idle, *self.busy.values()):
            executor.shutdown(kill_workers=True)


class DaskPool(Pool):
    """Dask's own client, because joblib's Dask backend hangs on a task that Dask has given up.

    Dask retries a block whose worker died, and in the end blames every block that shared those workers.
    """

    lives = 2
    isolated = False

    def __init__(self, address: str, wait: float, say: Callable[[str], None]) -> None:
        self.distributed = checks.extra("distributed", "dask")
        try:
            self.client = self.distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
        self.wait, self.say = wait, say
        self.threads, self.asked, self.staffed = -1, -1.0, time.monotonic()

    def slots(self) -> int:
        if (now := time.monotonic()) > self.asked + 0.5:
            if self.client.status != "running":
                raise ConnectionError("the Dask scheduler was lost")
            threads, self.asked = sum(self.client.nthreads().values()), now
            if threads or self.threads > 0:
                self.staffed = now
            if self.threads and not threads:
                self.say(f"The Dask cluster has no worker; waiting up to {self.wait:g} s (--wait).")
            self.threads = threads
            if now > self.staffed + self.wait:
                raise TimeoutError(f"the Dask cluster has had no worker for {self.wait:g} s")
        return self.threads

    def submit(self, token: str, setup: Setup, seed: int, runs: range) -> Any:
        return self.client.submit(worker.play, token, _pickled(setup), seed, runs, __version__, pure=False)

    def outcome(self, future: Any) -> Outcome | None:
        try:
            return future.result(timeout=max(self.wait, 60))
        except (self.distributed.KilledWorker, CancelledError, TimeoutError):
            return None
        except Exception as error:
            return Outcome(None, error=checks.explain(error))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.client.close(timeout=5)


def _pickled(setup: Setup) -> bytes:
    """A setup for a worker that may share no files: a learner's module goes along, unless it is installed."""
    cloudpickle = checks.extra("cloudpickle", "dask")
    classes = type(setup.learner.template).__mro__ if isinstance(setup.learner, Custom) else ()
    packages = {sys.modules[cls.__module__.partition(".")[0]] for cls in classes}
    paths = {package: Path(getattr(package, "__file__", None) or ".") for package in packages}
    installed = {"site-packages", "dist-packages"}
    own = [
        package
        for package, path in paths.items()
        if package.__name__ not in (*sys.stdlib_module_names, "fastpmdp") and not installed & set(path.parts)
    ]
    with contextlib.ExitStack() as stack:
        for package in own:
            cloudpickle.register_pickle_by_value(package)
            stack.callback(cloudpickle.unregister_pickle_by_value, package)
        return cloudpickle.dumps(setup)
