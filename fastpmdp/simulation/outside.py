"""What a user's learner reads and changes outside its own copy: files, the environment, and shared variables.

Files and the environment are seen as they are read, and shared variables by a `Digest` before and after.
"""

import contextlib
import functools
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Number
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple
from urllib.parse import urlparse

import numpy as np

from ..jit import origins
from ..jit.digest import Digest, Location, Variable, hashed

Inputs = dict[str, str | None]
"""Digests of files by their paths, and of the environment's variables by "$NAME". None stands for a missing one."""

_VARIABLE = "$"
_LARGE_FILE = 2**20  # bytes, above which a file is read again only if its size or its times have changed
_FILE_NAME = re.compile(r"[^\n\0]{1,1000}\.(?!py$)\w{1,10}")
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_FOR_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_LOADERS = ("importlib._bootstrap", "linecache", "numba.")  # they read code, which the digest covers
_MAPPINGS = ("os", "collections.abc", "_collections_abc")  # through which code reads os.environ


def content(name: str) -> str | None:
    """The present digest of one of the `Inputs`."""
    if name.startswith(_VARIABLE):
        value = os.environ.get(name.removeprefix(_VARIABLE))
        return None if value is None else hashed(value)
    if not os.path.isfile(name) or not os.access(name, os.R_OK):
        return None
    status = os.stat(name)
    if status.st_size < _LARGE_FILE:
        return origins.file_digest(name)
    return _large_content(os.path.abspath(name), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _large_content(path: str, *marks: int) -> str:
    return origins.file_digest(path)


def differing(inputs: Inputs) -> Inputs:
    """Those that have another content now, with that."""
    return {name: now for name, then in inputs.items() if (now := content(name)) != then}


def _from(folder: Path, name: str) -> str:
    """One spelling for one of the `Inputs`. A path starts from `folder` if the file lies within it."""
    if name.startswith(_VARIABLE):
        return name
    if Path(name).is_relative_to(folder):
        name = str(Path(name).relative_to(folder))
    return os.path.join(os.curdir, os.path.normpath(name))


def _named_files(digest: Digest) -> Inputs:
    """The files that its strings name, here or beside the code."""
    folders = {os.curdir, *(os.path.dirname(function.__code__.co_filename) for function in digest.functions)}
    names = [os.path.expanduser(text) for text in digest.names if _FILE_NAME.fullmatch(text)]
    paths = [os.path.join(os.curdir, folder, name) for name in names for folder in folders]
    return {path: content(path) for path in paths if os.path.isfile(path)}


class _Change(NamedTuple):
    """What runs have made of a shared variable."""

    owner: object  # kept, so that its id stays its own
    now: Variable
    original: Variable | None  # None if it did not exist
    inputs: Inputs  # read meanwhile, of which it may hold a copy


_changes: dict[Location, _Change] = {}


def _standing(digest: Digest) -> dict[Location, _Change]:
    """The changes that runs have made to these variables, unless the user has set them since."""
    known = {location: _changes[location] for location in digest.variables if location in _changes}
    return {
        location: change for location, change in known.items() if change.now.digest == digest.variables[location].digest
    }


def _originals(digest: Digest) -> dict[Location, Variable | None]:
    return digest.variables | {location: change.original for location, change in _standing(digest).items()}


def original_digest(digest: Digest) -> str:
    """All the variables in one, as they were before any run changed them. So logs and memos do not count."""
    return hashed(sorted(repr(variable) for variable in _originals(digest).values() if variable))


def fingerprint(*things: object) -> str:
    """For telling whether stored runs are those of this code. If any of it cannot be seen into, that never recurs."""
    digest = Digest(*things)
    is_seen = all(variable.digest for variable in _originals(digest).values() if variable)
    return original_digest(digest) if is_seen else uuid.uuid4().hex


def is_shared(digest: Digest) -> bool:
    """Whether runs have changed any of its variables, or could do so unseen."""
    return any(location in _changes or variable.digest is None for location, variable in digest.variables.items())


def kept_inputs(digest: Digest) -> Inputs:
    """What earlier runs have read into its variables, so that later ones need not read it again."""
    return {name: then for change in _standing(digest).values() for name, then in change.inputs.items()}


def _tables(values: list[Any]) -> list[Any]:
    """The arrays, lists and dicts within these values."""
    found = {id(value): value for value in values}
    for value in (waiting := list(found.values())):  # it grows, by each container once
        fields = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None)
        if isinstance(fields, dict | list | tuple) and not callable(value) and not isinstance(value, ModuleType):
            for part in fields.values() if isinstance(fields, dict) else fields:
                if not isinstance(part, Number | str) and id(part) not in found:
                    found[id(part)] = part
                    waiting.append(part)
    is_array = {key for key, value in found.items() if type(value) is np.ndarray and value.dtype.kind in "iuf"}
    return [value for key, value in found.items() if key in is_array or isinstance(value, dict | list)]


def _moved(table: Any, before: Any) -> list[Any]:
    """The indices of the numbers in a table that differ from those in an earlier copy."""
    if isinstance(table, np.ndarray):
        return list(map(tuple, np.argwhere((table < before) | (table > before))))
    keys = [key for key in before if key in table] if isinstance(table, dict) else range(min(len(table), len(before)))
    numbers = [key for key in keys if isinstance(before[key], Number) and isinstance(table[key], Number)]
    return [key for key in numbers if table[key] != before[key]]


@contextlib.contextmanager
def scrambled(watch: "Watch", play_again: Callable[[], object]) -> Iterator[None]:
    """For a while, reverse the order of the shared numbers that add up from run to run.

    Those are the ones that change when the watched run is played again at once, which leaves out memos and scratch
    space. A log is none the worse. But a learner that reads them acts otherwise, even if they had long settled.
    """
    tables = _tables([watch.after.listed[location].value for location in watch.changed])
    copies = [table.copy() for table in tables]
    play_again()
    moved = [(table, _moved(table, before)) for table, before in zip(tables, copies, strict=True)]
    kept = [(table, keys, [table[key] for key in keys]) for table, keys in moved]
    try:
        for table, keys, values in kept:
            for key, value in zip(keys, reversed(values), strict=True):
                table[key] = value
        yield
    finally:
        for table, keys, values in kept:
            with contextlib.suppress(IndexError):  # a list that the run has cut short
                for key, value in zip(keys, values, strict=True):
                    table[key] = value


class Watch:
    """What this thread does to the world outside a learner's copies, within a `with`.

    Attributes
    ----------
    inputs : Inputs
        What was read and left as it was. A file within `folder` goes by its path from there.
    named : Inputs
        The files that the code names, and left as they were. A C library would read them unseen.
    rewritten : list of str
        The files that were both read and changed.
    changed : {Location: str}
        The shared variables that were changed, with their labels.
    after : Digest
        Of the learner's code, at the end.
    """

    def __init__(self, code: tuple[object, ...], folder: Path, before: Digest | None = None) -> None:
        self.code, self.folder = code, folder
        self.before = self.after = before or Digest(*code)
        self.inputs: Inputs = {}
        self.named = _named_files(self.before)
        self.rewritten: list[str] = []
        self.changed: dict[Location, str] = {}
        self._read: Inputs = {}
        self._written: set[str] = set()
        self._copying: tuple[int, int] | None = None  # the instruction that is copying the whole environment

    def __enter__(self) -> "Watch":
        _listen()
        self._token = _watch.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _watch.reset(self._token)
        self.inputs, self.named = self._left_alone(self._read), self._left_alone(self.named)
        self.rewritten = [name for name in self._read if _from(self.folder, name) not in self.inputs]
        self._note_changes()

    def _left_alone(self, inputs: Inputs) -> Inputs:
        same = {_from(self.folder, name): then for name, then in inputs.items() if content(name) == then}
        return {name: then for name, then in same.items() if name not in self._written}

    def _note_changes(self) -> None:
        before, originals = self.before, _originals(self.before)
        self.after = Digest(*self.code)
        owners = {owner for owner, _ in before.listed}
        for location, now in self.after.variables.items():
            is_new = location not in before.listed and location[0] in owners
            if is_new or now.digest != before.variables.get(location, now).digest:
                self.changed[location] = now.label
                kept = _changes[location].inputs if location in _changes else {}
                owner = self.after.listed[location].owner
                _changes[location] = _Change(owner, now, originals.get(location), kept | self.inputs)

    def forget_inputs(self) -> None:
        """Take what was changed for logs, which hold no copy of what was read."""
        for location in self.changed:
            _changes[location].inputs.clear()

    def _is_own(self, frame: FrameType) -> bool:
        return self.before.follows(frame.f_globals.get("__name__"))

    def opened(self, path: str, frame: FrameType, reads: bool) -> None:
        """A file counts if the user's code asks for it, through any library, and it is no part of one."""
        if path.startswith(_SYSTEM_FOLDERS) or origins.is_librarys_file(path, self.before.home):
            return
        for caller in _callers(frame):
            module = str(caller.f_globals.get("__name__"))
            if module.startswith(_LOADERS) or module == _RUNNER:
                return
            if self._is_own(caller):
                break
        if reads:
            self._note(os.path.join(os.curdir, path))
        else:
            self._written.add(_from(self.folder, os.path.join(os.curdir, path)))

    def looked_up(self, variable: str | None, frame: FrameType) -> None:
        """A variable counts if the user's code asks for it by name. None stands for listing all of them."""
        caller = next(caller for caller in _callers(frame) if caller.f_globals.get("__name__") not in _MAPPINGS)
        instruction = id(caller), caller.f_lasti
        if variable is None:
            self._copying = instruction
            with _unwatched():
                named = self.before.names.intersection(os.environ) if self._is_own(caller) else ()
            for name in named:  # which it may look up in its copy
                self._note(_VARIABLE + name)
        elif instruction != self._copying and frame.f_code.co_name != "__iter__" and self._is_own(caller):
            self._note(_VARIABLE + variable)

    def _note(self, name: str) -> None:
        if name not in self._read:
            with _unwatched():
                self._read[name] = content(name)


_RUNNER = f"{__package__}.probes"  # the frames beyond it are those of whoever asked for the runs
_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    token = _watch.set(None)
    try:
        yield
    finally:
        _watch.reset(token)


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or not (watch := _watch.get()):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # a file that is open already
        return
    path = os.fsdecode(arguments[0])
    if event == "open":
        watch.opened(path, sys._getframe(1), reads=not arguments[2] & _FOR_WRITING)
    else:
        watch.opened(urlparse(path).path if path.startswith("file:") else path, sys._getframe(1), reads=True)


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    """Python raises no audit event when the environment is read."""

    def __getitem__(self, name: str) -> str:
        if watch := _watch.get():
            watch.looked_up(name, sys._getframe(1))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if watch := _watch.get():
            watch.looked_up(None, sys._getframe(1))
        return super().__iter__()


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added only once a user's learner is played."""
    sys.addaudithook(_audit)
    os.environ.__class__ = _WatchedEnvironment
