"""What a worker does: play a block of runs. It reads and writes no file of the study."""

import contextlib
import logging
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from ..arrays import Array
from ..inputs import memory
from ..inputs.checks import InputError, explain
from ..jit import kernels as jit
from ..simulation.runs import Player, Setup
from ..version import BUILD
from . import shipping
from .progress import warnings_as_notes
from .store import pack

BLOCK_SECONDS = 1.0  # about this much finished work is at risk in each worker

_local = threading.local()


class Outcome(NamedTuple):
    block: Array | None  # the first runs of those asked for
    seconds: float = 0.0
    error: str = ""


def play(token: str, setup: Setup | bytes | None, seed: int, runs: range, build: str) -> Outcome:
    """Play runs until they are done or `BLOCK_SECONDS` have passed.

    `setup` may come packed, and may be left out if this thread's last block had the same `token`.
    """
    try:
        if build != BUILD:
            raise InputError(f"the worker has fastpmdp {BUILD}, and the sweep has {build}")
        if getattr(_local, "token", None) != token:
            release()
            ready = shipping.unpack(setup) if isinstance(setup, bytes) else setup
            assert ready
            memory.require(ready.run_bytes(), "a run")
            _local.player, _local.token = Player(ready), token
        start = time.monotonic()
        arrays = _local.player.play(seed, runs, enough=lambda: time.monotonic() - start > BLOCK_SECONDS)
        return Outcome(pack(arrays), time.monotonic() - start)
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way, and as text it always travels
        return Outcome(None, error=explain(error))


class _Relay(logging.Handler):
    tell: Callable[[], object] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.tell:
            with contextlib.suppress(OSError):
                self.tell()


_relay = _Relay()


def watch_compiler(tell: Callable[[], object]) -> None:
    """Call `tell` whenever this process has to compile, so that the sweep says it once for all its workers."""
    _relay.tell = tell
    jit.announce = lambda message: None
    log = logging.getLogger("fastpmdp.compile")
    log.setLevel(logging.INFO)
    log.addHandler(_relay)


def play_on_dask(topic: str, token: str, parcel: bytes, seed: int, runs: range, build: str) -> Outcome:
    """`play`, with word of any compiling sent to the sweep under `topic`."""
    from distributed import get_worker

    host = get_worker()
    watch_compiler(lambda: host.log_event(topic, "compiling"))
    return play(token, parcel, seed, runs, build)


def release() -> None:
    """Drop the tables that this thread keeps for the next block of the same series."""
    vars(_local).clear()


def lives(process: psutil.Process) -> bool:
    """By its id and time of birth: on Windows, an orphan's parent id never changes, and can be given out again."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def serve(parent: int, compiling: Path) -> None:
    """Start a local worker process. The sweep answers Ctrl-C for it, and it ends if the sweep is killed.

    It makes the file `compiling` when it has to compile.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings_as_notes()
    watch_compiler(compiling.touch)

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(parent)
            while lives(sweep):
                time.sleep(0.2)
        shutil.rmtree(compiling.parent, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
