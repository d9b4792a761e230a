"""What a sweep sends to a worker, and what that does with it. A worker reads and writes no file of the study."""

import functools
import threading
import uuid

from ..inputs import memory
from ..inputs.checks import InputError, explain
from ..simulation.probes import runner_for
from ..simulation.scheduler import Parcel, Played, play_block
from ..simulation.setup import Setup
from ..version import BUILD
from . import shipping

BLOCK_SECONDS = 1.0  # about this much finished work is at risk in each worker
BLOCK_BYTES = 2**22  # of results
# The set-up travels with each block. So a large one makes its blocks last longer, up to a limit.
_SENT_BYTES_A_SECOND = 2**21
_LONGEST_BLOCK_SECONDS = 60.0

_local = threading.local()


def parcel(setup: Setup, seed: int, remote: bool) -> Parcel:
    """How the blocks of one series are played. For a `remote` worker the set-up is pickled, once for them all."""
    sent = shipping.pack(setup) if remote else setup
    sent_bytes = len(sent) if isinstance(sent, bytes) else 0
    return Parcel(
        play=functools.partial(play, BUILD, uuid.uuid4().hex, sent, seed),
        seconds=min(BLOCK_SECONDS + sent_bytes / _SENT_BYTES_A_SECOND, _LONGEST_BLOCK_SECONDS),
        most_runs=max(BLOCK_BYTES, sent_bytes) / setup.result_bytes(),
    )


def play(build: str, token: str, sent: Setup | bytes, seed: int, runs: range, seconds: float) -> Played | str:
    """Play one block. A failure comes back as text, which always travels.

    `token` names the set-up, so that a thread which gets the same one again can keep its tables.
    """
    try:
        if build != BUILD:
            raise InputError(f"the worker has fastpmdp {BUILD}, and the sweep has {build}")
        if getattr(_local, "token", None) != token:
            release()
            setup = shipping.unpack(sent) if isinstance(sent, bytes) else sent
            memory.require(setup.run_bytes(), "a run")
            _local.runner = runner_for(setup)
            _local.token = token
        return play_block(_local.runner, seed, bool, runs, seconds)
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way
        return explain(error)


def release() -> None:
    """Drop the tables that this thread keeps for the next block of the same series."""
    vars(_local).clear()
