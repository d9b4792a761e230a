"""What a worker does: play a block of runs. It reads and writes no file of the study."""

import contextlib
import os
import signal
import threading
import time
from typing import Any, NamedTuple

import psutil

from ..arrays import Array
from ..inputs import memory
from ..inputs.checks import InputError, explain
from ..jit import kernels
from ..simulation.runs import Player
from ..simulation.setup import Setup
from ..version import BUILD
from . import shipping
from .progress import say, warnings_as_notes
from .store import as_records

_WATCH_SECONDS = 0.2
_local = threading.local()


class Played(NamedTuple):
    """records: of the first runs of those that were asked for."""

    records: Array
    seconds: float


def play(build: str, token: str, parcel: Setup | bytes, seed: int, runs: range, seconds: float) -> Played | str:
    """Play runs until they are done or `seconds` have passed. A failure comes back as text, which always travels.

    `token` names the parcel, so that a thread which gets the same one again can keep its tables.
    """
    try:
        if build != BUILD:
            raise InputError(f"the worker has fastpmdp {BUILD}, and the sweep has {build}")
        if getattr(_local, "token", None) != token:
            release()
            setup = shipping.unpack(parcel) if isinstance(parcel, bytes) else parcel
            memory.require(setup.run_bytes(), "a run")
            _local.player = Player(setup)
            _local.token = token
        start = time.monotonic()
        arrays = _local.player.play(seed, runs, enough=lambda: time.monotonic() - start > seconds)
        return Played(as_records(arrays), time.monotonic() - start)
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way
        return explain(error)


def release() -> None:
    """Drop the tables that this thread keeps for the next block of the same series."""
    vars(_local).clear()


def _end_with(parent: int) -> None:
    """psutil knows a process by its id and time of birth. On Windows, an orphan's parent id never changes."""
    with contextlib.suppress(psutil.NoSuchProcess):
        sweep = psutil.Process(parent)
        while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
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
