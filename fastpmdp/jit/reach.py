"""All that some classes, functions or objects can reach, as a digest for each variable.

The user's functions count by their whole code, and lead on to the variables that they name. The user's classes lead
to their attributes. A library's functions and classes count by name. Every other object counts by what pickle would
store of it, and one that pickle cannot store is reported as unseen.
"""

import collections
import contextlib
import copyreg
import enum
import functools
import hashlib
import io
import random
import sys
import threading
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import origins
from .mentions import Import, mentions

GIVEN = "the object itself"
"""The label of the things that the search starts from."""

_ATOMS = {type(None), type(...), bool, int, float, complex, str, bytes, range}
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_RECORDS = (type(None), int, float, str, list, dict, set, collections.deque, np.ndarray, np.generic)
_ANY_GLOBAL = {"globals", "eval", "exec"}  # with these, code can read a variable without naming it
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter", "getmembers"}
_ANY_MODULE = {"import_module", "__import__"}
_PICKLE_PROTOCOL = 4
NUMPYS_GENERATOR: Any = np.random.random.__self__  # type: ignore[attr-defined]
PYTHONS_GENERATOR: Any = random.random.__self__  # type: ignore[attr-defined]


class _Variable(NamedTuple):
    label: str  # for messages, such as "Agent.q"
    name: str
    value: object
    hidden: bool  # it counts only if code names it, as is so for what a module holds


class Reach:
    """The search, which is complete once the object is made.

    Attributes
    ----------
    digests : {label: set of str}
        A digest of each variable's value. Logs, which the code adds to and never reads, are left out.
    unseen : list
        The objects that could not be seen into.
    read, texts : set of str
        The names that the code reads, and the strings in the code and in the values.
    codes : list
        The code of the user's functions.
    """

    def __init__(self, things: tuple[object, ...]) -> None:
        self._search(things)
        if any(len(vars(module)) != size for module, size in self._modules):
            self._search(things)  # following an import has added to a package whose variables were listed already

    def _search(self, things: tuple[object, ...]) -> None:
        self.digests: dict[str, set[str]] = collections.defaultdict(set)
        self.unseen: list[object] = []
        self.read: set[str] = set()
        self.texts: set[str] = set()
        self.codes: list[CodeType] = []
        self.uses_pythons_generator = False
        self._written: set[str] = set()
        self._labels: dict[int, tuple[str, object]] = {}  # by id; the object is kept, so that the id stays its own
        self._namesakes: collections.Counter[str] = collections.Counter()
        self._globals: set[tuple[int, str]] = set()
        self._modules: list[tuple[ModuleType, int]] = []  # each with the number of its variables
        self._waiting: list[_Variable] = []
        self._home = _home(things)
        self._take(_Variable(GIVEN, "", things, False))
        while due := self._due():  # each pass takes a variable, and each is listed once
            for variable in due:
                self._take(variable)

    def _due(self) -> list[_Variable]:
        """The variables to take next. What may be a log waits until all the code that could read it is known."""
        for is_due in (self._is_used, self._may_be_used):
            due, waiting = [], []
            for variable in self._waiting:
                if is_due(variable):
                    due.append(variable)
                else:
                    waiting.append(variable)
            if due:
                self._waiting = waiting
                return due
        return []

    def _is_used(self, variable: _Variable) -> bool:
        if variable.name in self.read or variable.name in self.texts:
            return True
        if isinstance(variable.value, _RECORDS):
            return False
        return variable.name in self._written or not variable.hidden

    def _may_be_used(self, variable: _Variable) -> bool:
        if variable.name in self._written:
            return False
        if variable.hidden:
            return not _is_dunder(variable.name) and not _ANY_ATTRIBUTE.isdisjoint(self.read)
        return True

    def _take(self, variable: _Variable) -> None:
        try:
            spelled = repr(self._spell(variable.value, {}))
        except RecursionError:
            spelled = repr(self._unseen(variable.value))
        self.digests[variable.label].add(hashlib.sha256(spelled.encode()).hexdigest())

    def _list(self, owner: str, name: str, value: object, hidden: bool = False) -> None:
        self._waiting.append(_Variable(f"{owner}.{name}", name, value, hidden))

    def _follows(self, module: str | None) -> bool:
        return origins.is_users(module) or origins.package_of(module) == self._home

    def _unseen(self, item: object) -> object:
        self.unseen.append(item)
        return "unseen", type(item).__qualname__

    def _spell(self, item: Any, seen: dict[int, tuple[int, object]]) -> object:
        """A value as nested tuples, lists and atoms. `seen` numbers the objects met so far, which may recur."""
        kind = type(item)
        if kind in _ATOMS:
            if kind is str:
                self.texts.add(item)
            return item
        if kind is tuple:
            return tuple(self._spell(part, seen) for part in item)
        if isinstance(item, np.generic | np.dtype):
            return _spell_scalar(item)
        if isinstance(item, PurePath):
            return "path", self._spell(str(item), seen)
        if isinstance(item, FunctionType | type | ModuleType):
            return self._spell_code(item)
        if id(item) in seen:
            return "again", seen[id(item)][0]
        seen[id(item)] = (len(seen), item)
        if kind is list:
            return [self._spell(part, seen) for part in item]
        if kind is dict or kind is MappingProxyType:
            return "dict", [self._spell(pair, seen) for pair in list(item.items())]
        if isinstance(item, set | frozenset):  # whose order differs between processes
            members = sorted(repr(self._spell(part, {id(item): (0, item)})) for part in list(item))
            return self._spell_code(kind), members, self._spell(getattr(item, "__dict__", None), seen)
        if kind in (np.ndarray, np.memmap) and not item.dtype.hasobject:
            data = np.ascontiguousarray(item).reshape(-1).view(np.uint8)
            return "array", item.shape, repr(item.dtype), hashlib.sha256(data.data).hexdigest()
        try:
            parts = self._parts(item)
        except Exception:  # whatever keeps pickle from storing it
            return self._unseen(item)
        return "object", self._spell(parts, seen)

    def _parts(self, item: Any) -> object:
        """What an object is made of: what pickle stores, unless that is less than the whole, or has a cache in it."""
        kind = type(item)
        if item is PYTHONS_GENERATOR:
            self.uses_pythons_generator = True
        if item is NUMPYS_GENERATOR or item is PYTHONS_GENERATOR or isinstance(item, _LOCKS) or _is_output(item):
            return kind.__name__
        if isinstance(item, MethodType):
            return item.__func__, item.__self__
        if isinstance(item, staticmethod | classmethod):
            return kind, item.__func__
        if isinstance(item, property):
            return kind, item.fget, item.fset, item.fdel
        if isinstance(item, enum.Enum):
            return kind, item.name, item.value
        if origins.package_of(kind.__module__) == "numba" and (function := _python_function(item)):
            return kind, function, sorted(map(str, getattr(item, "targetoptions", {}).items()))
        if kind.__module__.startswith("scipy.sparse.") and hasattr(item, "tocoo"):
            entries = item.tocoo(copy=True)
            entries.sum_duplicates()
            return kind, entries.shape, entries.coords, entries.data
        if isinstance(getattr(item, "__self__", None), list | set | collections.deque) and _adds(item):
            return item.__qualname__  # a log's `append`
        reducer = copyreg.dispatch_table.get(kind)
        parts = reducer(item) if reducer else item.__reduce_ex__(_PICKLE_PROTOCOL)
        if isinstance(parts, str):  # pickle would look it up by this name
            module = getattr(item, "__module__", None) or kind.__module__
            if self._follows(module) and hasattr(item, "__wrapped__"):
                return kind, item.__wrapped__
            return parts, origins.edition(module)
        parts = [list(part) if isinstance(part, Iterator) else part for part in parts]
        if self._follows(kind.__module__):  # the user's own __getstate__ may leave something out
            parts.append(getattr(item, "__dict__", None))
        return kind, [_without_caches(kind, part) for part in parts]

    def _spell_code(self, item: FunctionType | type | ModuleType) -> object:
        """A name for a function, class or module. The first time, its variables are listed."""
        if isinstance(item, ModuleType):
            return self._module(item)
        if isinstance(item, type):
            return self._class(item)
        return self._function(item)

    def _label(self, item: object, name: str) -> tuple[str, bool]:
        """A label that tells an object from others of its name, and whether the object is new to the search."""
        if id(item) in self._labels:
            return self._labels[id(item)][0], False
        self._namesakes[name] += 1
        label = name if self._namesakes[name] == 1 else f"{name}#{self._namesakes[name]}"
        self._labels[id(item)] = label, item
        return label, True

    def _module(self, module: ModuleType) -> object:
        if module is random:
            self.uses_pythons_generator = True
        if not self._follows(module.__name__):
            return module.__name__, origins.edition(module.__name__)
        label, is_new = self._label(module, module.__name__)
        if is_new:
            variables = list(vars(module).items())
            self._modules.append((module, len(variables)))
            for name, value in variables:
                self._list(label, name, value, hidden=name != "__getattr__")
        return label

    def _class(self, cls: type) -> object:
        if not self._follows(cls.__module__):
            return cls.__qualname__, origins.edition(cls.__module__)
        label, is_new = self._label(cls, cls.__qualname__.rpartition("<locals>.")[2])
        if is_new:
            self._list(label, "__bases__", (type(cls), *cls.__bases__))
            for name, value in list(vars(cls).items()):
                if not _is_bookkeeping(name, value):
                    self._list(label, name, value)
        return label

    def _function(self, function: FunctionType) -> object:
        module = function.__globals__.get("__name__")
        follows = self._follows(module)
        if not follows and _is_published(function, module):
            return function.__qualname__, origins.edition(module)
        facts = mentions(function.__code__)
        label, is_new = self._label(function, function.__qualname__.rpartition("<locals>.")[2] + "()")
        if is_new:
            if function.__defaults__ or function.__kwdefaults__:
                self._list(label, "__defaults__", (function.__defaults__, function.__kwdefaults__))
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # not bound yet
                    self._list(label, name, cell.cell_contents)
            for name, value in list(vars(function).items()):
                self._list(label, name, value)
            if follows:
                self._list_names(function, module or "")
        return label, facts.digest

    def _list_names(self, function: FunctionType, module: str) -> None:
        """Note the names that a function of the user's has in it, and list its global variables and its imports."""
        facts, scope = mentions(function.__code__), function.__globals__
        self.codes.append(function.__code__)
        self.read |= facts.read
        self.texts |= facts.texts
        self._written |= facts.written
        names = set(facts.globals)
        if not _ANY_GLOBAL.isdisjoint(facts.globals):
            names.update(name for name in scope if not _is_dunder(name))
        for name in sorted(names):
            if name in scope and (id(scope), name) not in self._globals:
                self._globals.add((id(scope), name))
                self._list(module, name, _folder_free(name, scope[name]))
        if not _ANY_MODULE.isdisjoint(facts.read) or {"sys", "modules"} <= facts.read:
            self._unseen(function)
        for statement in facts.imports:
            self._list(module, f"import {statement.module}", _imported(statement, scope))


def _home(things: tuple[object, ...]) -> str | None:
    """The package of the first thing, whose code is the user's even if it has been installed."""
    if not things:
        return None
    first = things[0] if isinstance(things[0], type | FunctionType) else type(things[0])
    return None if origins.is_foundation(first.__module__) else origins.package_of(first.__module__)


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_bookkeeping(name: str, value: object) -> bool:
    """Whether a class's attribute is one that Python keeps for itself, and may fill in later."""
    if name == "_abc_impl" or name.startswith("__annotate"):
        return True
    return _is_dunder(name) and not (callable(value) or isinstance(value, bool | classmethod | property))


def _is_published(function: FunctionType, module: str | None) -> bool:
    """Whether a library has a function under its name. One that it has made may wrap a function of the user's."""
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    wraps_users = function.__module__ != module and origins.is_users(function.__module__)
    return getattr(found, "__func__", found) is function and not wraps_users


def _is_output(item: object) -> bool:
    """Whether it is a stream that can only be written, and so can tell the code nothing."""
    return item is sys.stdout or item is sys.stderr or (isinstance(item, io.IOBase) and not item.readable())


def _adds(method: object) -> bool:
    return getattr(method, "__name__", None) in ("append", "extend", "add")


def _python_function(compiled: object) -> FunctionType | None:
    """The function behind one of Numba's, which `vectorize` keeps one level further down."""
    return getattr(getattr(compiled, "_dispatcher", compiled), "py_func", None)


def _spell_scalar(item: np.generic | np.dtype) -> object:
    if isinstance(item, np.dtype):
        return "dtype", repr(item)
    return repr(item.dtype), repr(item.item())


def _without_caches(cls: type, state: object) -> object:
    """An object's fields, but for those that a `cached_property` has derived from the others."""
    if type(state) is not dict:
        return state
    caches = {name for name in state if isinstance(getattr(cls, str(name), None), functools.cached_property)}
    return {name: value for name, value in state.items() if name not in caches}


def _folder_free(name: str, value: object) -> object:
    """A project's folder may be moved, or be another on a cluster."""
    return Path(value).name if name == "__file__" and isinstance(value, str) else value


def _imported(statement: Import, scope: dict[str, Any]) -> ModuleType | None:
    try:
        return __import__(statement.module, scope, None, statement.names or (), statement.level)
    except Exception:  # the code itself will say so, if it ever gets there
        return None
