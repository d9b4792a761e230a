"""What a worker does: play a block of runs. It reads and writes no file of the study."""

import os
import pickle
import signal
import threading
import time
from typing import NamedTuple

import psutil

from ..core import memory
from ..core.checks import explain
from ..core.jit import Array
from ..core.version import __version__
from ..simulation.runs import Player, Setup
from .store import pack

BLOCK_SECONDS = 1.0  # about this much finished work is at risk in each worker

_local = threading.local()


class Outcome(NamedTuple):
    block: Array | None  # the first runs of those asked for
    seconds: float = 0.0
    error: str = ""


def play(token: str, setup: Setup | bytes, seed: int, runs: range, version: str) -> Outcome:
    """Play runs until they are done or `BLOCK_SECONDS` have passed. `setup` may come pickled from the sweep."""
    try:
        if version != __version__:
            raise RuntimeError(f"the worker has fastpmdp {__version__}, and the sweep has {version}")
        if getattr(_local, "token", None) != token:
            release()
            ready = pickle.loads(setup) if isinstance(setup, bytes) else setup
            memory.require(ready.run_bytes(), "a run")
            _local.player, _local.token = Player(ready), token
        start = time.monotonic()
        arrays = _local.player.play(seed, runs, enough=lambda: time.monotonic() - start > BLOCK_SECONDS)
        return Outcome(pack(arrays), time.monotonic() - start)
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way, and as text it always travels
        return Outcome(None, error=explain(error))


def release() -> None:
    """Drop the tables that this thread keeps for the next block of the same series."""
    vars(_local).clear()


def serve(parent: int) -> None:
    """Start a local worker process. The sweep answers Ctrl-C for it, and it ends if the sweep is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while psutil.Process().ppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
