"""Getting a set-up to a worker with the user's code as the sweep loaded it, whatever files the worker sees.

Classes and functions travel by value. The source of the user's modules goes along for what cannot: an import
inside a function, or an object that pickles by name.
"""

import contextlib
import importlib.abc
import importlib.util
import pickle
import sys
import uuid
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from ..jit import sources
from ..learners import Learner
from ..simulation.runs import Setup
from .entries import blamed

_PROCESS = uuid.uuid4().hex


class _Source(NamedTuple):
    path: str
    text: bytes


class _Shipped(importlib.abc.SourceLoader):
    """Imports the modules that came with the work."""

    def __init__(self) -> None:
        self.modules: dict[str, _Source] = {}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        return importlib.util.spec_from_file_location(name, self.modules[name].path, loader=self)

    def get_filename(self, name: str) -> str:
        return self.modules[name].path

    def get_data(self, path: str) -> bytes:
        return next(source.text for source in self.modules.values() if source.path == path)

    def install(self, modules: dict[str, _Source]) -> None:
        if modules != self.modules:  # a cluster outlives a sweep, and the files may be edited between two
            for name in self.modules | modules:
                sys.modules.pop(name, None)
            self.modules = modules
        if modules and self not in sys.meta_path:
            sys.meta_path.insert(0, self)


_shipped = _Shipped()


def _file(module: ModuleType | None) -> Path | None:
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return Path(path) if path and path.endswith(".py") else None


class Shipper:
    """Packs the set-ups of these learners. Their files are read once, now."""

    def __init__(self, learners: Iterable[Learner]) -> None:
        used = {name for learner in learners if learner.code() for name in sources.modules_used(*learner.code())}
        files = {name: path for name, module in list(sys.modules.items()) if (path := _file(module))}
        folders = {files[name].parent for name in used & files.keys()}
        packages = {name.partition(".")[0] for name in used}
        self.by_value = [sys.modules[name] for name in used & files.keys()]
        self.modules = {}
        for name, path in files.items():
            related = path.parent in folders or name.partition(".")[0] in packages
            if related and not name.startswith("__") and sources.is_users(name):
                with contextlib.suppress(OSError):
                    self.modules[name] = _Source(str(path), path.read_bytes())

    def pack(self, setup: Setup) -> bytes:
        try:
            with contextlib.ExitStack() as stack:
                for module in self.by_value:
                    if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                        cloudpickle.register_pickle_by_value(module)
                        stack.callback(cloudpickle.unregister_pickle_by_value, module)
                pickled = cloudpickle.dumps(setup)
        except (TypeError, pickle.PicklingError):  # a module holds a lock or an open file: the worker imports its own
            with blamed("it cannot be sent to a worker"):
                pickled = cloudpickle.dumps(setup)
        return pickle.dumps((_PROCESS, self.modules, pickled))


def unpack(parcel: bytes) -> Setup:
    """Open what the sweep's own `Shipper` packed."""
    process, modules, pickled = pickle.loads(parcel)
    if process != _PROCESS:
        _shipped.install(modules)
    return pickle.loads(pickled)
