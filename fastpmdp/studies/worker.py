"""What a sweep sends to a worker, and what that does with it. A worker reads and writes no file of the study.

It gets the user's code as the sweep loaded it, whatever files it sees: cloudpickle sends the user's classes and
functions by value. Libraries, and fastpmdp, go by name.
"""

import contextlib
import functools
import importlib
import io
import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ..inputs import memory
from ..inputs.checks import InputError, explain
from ..jit.digest import CACHED_FUNCTION, uses
from ..jit.origins import is_users
from ..simulation.probes import TURN, ProbedRunner, runner_for
from ..simulation.scheduler import Parcel, Played, play_block
from ..simulation.setup import Setup
from ..version import BUILD
from .spec import blamed

BLOCK_SECONDS = 1.0  # about this much finished work is at risk in each worker
BLOCK_BYTES = 2**22  # of results
# The set-up travels with each block. So a large one makes its blocks last longer, up to a limit.
_SENT_BYTES_A_SECOND = 2**21
_LONGEST_BLOCK_SECONDS = 60.0

_local = threading.local()
_PROCESS = uuid.uuid4().hex


def _users_modules() -> dict[str, ModuleType]:
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and file.endswith(".py") and module.__name__ == name != "__main__" and is_users(name):
            found[name] = module
    return found


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**options)(function)


class _Packer(cloudpickle.Pickler):
    """packages: those that the user's functions import only when they run, as far as it has met them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.packages: set[str] = set()

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, FunctionType | CACHED_FUNCTION) and is_users(item.__module__ or ""):
            if isinstance(item, CACHED_FUNCTION):  # which cloudpickle would send by name
                return _cached, (item.__wrapped__, item.cache_parameters())
            for statement in uses(item.__code__).imports:
                self.packages.add(statement.module.partition(".")[0])
                self.packages.add((item.__globals__.get("__package__") or "").partition(".")[0])  # if it is relative
        return super().reducer_override(item)


def _by_value(setup: Setup, modules: dict[str, ModuleType]) -> bytes:
    """A row of pickles: the set-up, and then each module that code in the earlier ones imports as it runs."""
    with contextlib.ExitStack() as stack:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        file = io.BytesIO()
        pickler = _Packer(file)
        pickler.dump(setup)
        unsent = dict(modules)
        while wanted := [name for name in unsent if name.partition(".")[0] in pickler.packages]:
            for name in wanted:
                pickler.dump(unsent.pop(name))
    return file.getvalue()


def pack(setup: Setup) -> bytes:
    modules = _users_modules() if setup.learner.code() else {}
    try:
        return pickle.dumps((_PROCESS, [], _by_value(setup, modules)))
    except (TypeError, pickle.PicklingError):  # a module holds a lock or an open file, so the worker must import it
        with blamed("it cannot be sent to a worker"):
            return pickle.dumps((_PROCESS, list(modules), cloudpickle.dumps(setup)))


def unpack(parcel: bytes) -> Setup:
    """Open what the sweep itself packed."""
    with TURN:  # a class that this process has met already gets its attributes anew
        return _unpack(*pickle.loads(parcel))


def _unpack(sender: str, to_import: list[str], pickles: bytes) -> Setup:
    file = io.BytesIO(pickles)
    unpickler = pickle.Unpickler(file)
    if sender == _PROCESS:
        return unpickler.load()
    for name in to_import:  # a cluster outlives a sweep, and the files may have been edited since the last
        sys.modules.pop(name, None)
    importlib.invalidate_caches()
    setup = unpickler.load()
    with contextlib.suppress(EOFError):
        while module := unpickler.load():
            sys.modules[module.__name__] = module
    return setup


def parcel(setup: Setup, seed: int, remote: bool) -> Parcel:
    """How the blocks of one series are played. For a `remote` worker the set-up is pickled, once for them all."""
    sent = pack(setup) if remote else setup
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
            setup = unpack(sent) if isinstance(sent, bytes) else sent
            memory.require(setup.run_bytes(), "a run")
            _local.runner = runner_for(setup)
            _local.token = token
        return play_block(_local.runner, seed, bool, runs, seconds)
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way
        return explain(error)


def release() -> None:
    """Drop the tables that this thread keeps for the next block of the same series."""
    vars(_local).clear()


def probe(sent: Setup | bytes, runs: range, seconds: float) -> Played | str:
    """A probe, in the form of a block of one run."""
    try:
        probe = ProbedRunner(unpack(sent) if isinstance(sent, bytes) else sent).probe
    except (Exception, SystemExit) as error:  # a user's learner can fail in any way
        return explain(error)
    return Played({"episodes": np.fromiter([probe], object)}, seconds)
