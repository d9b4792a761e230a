"""Getting a set-up to another process with the user's code as the sweep loaded it, whatever files that process sees.

cloudpickle sends the user's classes and functions by value. Libraries, and fastpmdp, go by name.
"""

import contextlib
import functools
import importlib
import io
import pickle
import sys
import uuid
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from ..jit.digest import CACHED_FUNCTION, uses
from ..jit.origins import is_users
from ..simulation.probes import TURN
from ..simulation.setup import Setup
from .entries import blamed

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


class _Pickler(cloudpickle.Pickler):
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
        pickler = _Pickler(file)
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
