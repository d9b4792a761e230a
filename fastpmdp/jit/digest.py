"""A digest of users' code and of the values that it names: what pickle would store if it stored that code by value.

The user's functions count by their loaded code, which a notebook or a worker has without the source, and lead on to
the variables that they name. The user's classes lead to their attributes. A library's code counts by name and version.
Comments do not count, and the digest is the same in every process of one minor version of Python.
"""

import collections
import contextlib
import dis
import functools
import hashlib
import io
import pickle
import random
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from . import origins

GIVEN = "the object itself"
"""The label of the things that a digest starts from."""
GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
NUMPYS_GENERATOR: Any = np.random.random.__self__  # type: ignore[attr-defined]
PYTHONS_GENERATOR: Any = random.random.__self__  # type: ignore[attr-defined]
CACHED_FUNCTION = type(functools.cache(len))

_DIGITS = 24
_PICKLE_PROTOCOL = 4
_PROCESS = uuid.uuid4().hex
# All that Python keeps of a function's code, but for its constants and for where it stands in its file.
_CODE_FIELDS = (
    *("co_code", "co_exceptiontable", "co_flags", "co_name"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars"),
)
# With these, code can read a variable without naming it.
_ANY_GLOBAL = {"globals", "eval", "exec"}
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter", "getmembers"}
_ANY_MODULE = {"import_module", "__import__"}
_WITHOUT_CONTENT = (type(threading.Lock()), type(threading.RLock()), tqdm, weakref.WeakKeyDictionary)
_NEVER_IN_KERNELS = (list, dict, set, collections.deque)
_kept: dict[int, object] = {}  # so that no other object takes an id that is part of a revision

Location = tuple[int, str]
"""Where a variable lives: the id of its owner, and its name."""


def hashed(content: object) -> str:
    """A digest of plain values, by their `repr`."""
    return hashlib.sha256(repr(content).encode()).hexdigest()[:_DIGITS]


class Import(NamedTuple):
    """The arguments of `__import__` for one import statement."""

    module: str
    names: tuple[str, ...] | None
    level: int


class Uses(NamedTuple):
    """What a function's code names, with the functions and comprehensions inside it."""

    digest: str
    names: frozenset[str]  # of variables and attributes, and its strings, which may be such names too
    globals: frozenset[str]
    imports: tuple[Import, ...]


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _steps(step.argval)
        elif step.opname != "EXTENDED_ARG":
            yield step


def _spelled(constant: object) -> object:
    """A constant in a form whose `repr` is the same in every process."""
    if isinstance(constant, CodeType):
        return [getattr(constant, field) for field in _CODE_FIELDS], _spelled(constant.co_consts)
    if isinstance(constant, tuple):
        return tuple(map(_spelled, constant))
    if isinstance(constant, frozenset):
        return sorted(repr(_spelled(part)) for part in constant)
    return constant


@functools.lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    steps = list(_steps(code))
    names = {step.argval for step in steps if isinstance(step.argval, str) and "_FAST" not in step.opname}
    global_names = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    imports = [
        Import(step.argval, steps[i - 1].argval, steps[i - 2].argval)  # the other two are loaded just before
        for i, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]
    return Uses(hashed(_spelled(code)), frozenset(names), frozenset(global_names), tuple(imports))


class Variable(NamedTuple):
    """digest: of its value, or None if pickle cannot store that."""

    label: str  # for messages, such as "Agent.q"
    digest: str | None


class _Listed(NamedTuple):
    label: str
    owner: object  # kept, so that its id stays its own
    value: object


class Digest:
    """All that some classes, functions or objects can reach, variable by variable.

    Attributes
    ----------
    variables : {Location: Variable}
    listed : {Location: ...}
        These, and the other variables of the modules that were met, which no code names.
    names : set of str
        The names in the code, and the strings in the code and in the values.
    functions, caches : list
        The user's functions, and the wrappers that `functools.cache` has put on them.
    uses_pythons_generator : bool
    """

    def __init__(self, *things: object) -> None:
        self.variables: dict[Location, Variable] = {}
        self.listed: dict[Location, _Listed] = {}
        self.functions: list[FunctionType] = []
        self.caches: list[Any] = []
        self.uses_pythons_generator = False
        self.home = _home(things[0])
        self.names: set[str] = set()
        self._due: collections.deque[Location] = collections.deque()
        self._modules: list[ModuleType] = []
        self._labels: dict[int, tuple[str, object]] = {}
        self._namesakes: collections.Counter[str] = collections.Counter()
        self._list(things[0], "", things, GIVEN)
        while self._due:  # each pass takes further variables, of which there are only so many
            self._take_due()
            for module in self._modules:  # last, when the imports have been followed, which add to packages
                self._list_module(module)
            self._due.extend(
                location for location in self.listed if location not in self.variables and self._is_named(location)
            )

    def _list(self, owner: object, name: str, value: object, label: str, if_named: bool = False) -> None:
        self.listed.setdefault((id(owner), name), _Listed(label, owner, value))
        if not if_named:
            self._due.append((id(owner), name))

    def _is_named(self, location: Location) -> bool:
        _, name = location
        if _is_dunder(name):
            return name == "__getattr__" or name in self.names
        return name in self.names or not _ANY_ATTRIBUTE.isdisjoint(self.names)

    def _take_due(self) -> None:
        while self._due:
            location = self._due.popleft()
            if location not in self.variables:
                label, _, value = self.listed[location]
                self.variables[location] = Variable(label, self._of_value(value, is_given=label == GIVEN))

    def _of_value(self, value: object, is_given: bool) -> str | None:
        try:
            return _Pickler(self, is_given).digest(value)
        except Exception:  # whatever keeps pickle from storing it
            return None

    def follows(self, module: str | None) -> bool:
        return origins.is_users(module) or origins.package_of(module) == self.home

    def _label(self, item: object, name: str) -> tuple[str, bool]:
        """A label that tells an object from others of its name, and whether the object is met for the first time."""
        if id(item) in self._labels:
            return self._labels[id(item)][0], False
        name = name.rpartition("<locals>.")[2]
        self._namesakes[name] += 1
        label = name if self._namesakes[name] == 1 else f"{name}#{self._namesakes[name]}"
        self._labels[id(item)] = label, item
        return label, True

    def name_module(self, module: ModuleType) -> object:
        self.uses_pythons_generator |= module is random
        if not self.follows(module.__name__):
            return module.__name__, origins.edition(module.__name__)
        label, is_new = self._label(module, module.__name__)
        if is_new:
            self._modules.append(module)
        return label

    def _list_module(self, module: ModuleType) -> None:
        for name in list(vars(module)):
            self._list_global(vars(module), name, if_named=True)

    def _list_global(self, scope: dict[str, Any], name: str, if_named: bool = False) -> None:
        value = scope.get(name, NotImplemented)  # a run may be the first to set it
        if name == "__file__" and isinstance(value, str):  # a project may be moved
            value = Path(value).name
        self._list(scope, name, value, f"{scope.get('__name__')}.{name}", if_named)

    def name_class(self, cls: type) -> object:
        if not self.follows(cls.__module__):
            return cls.__qualname__, origins.edition(cls.__module__)
        label, is_new = self._label(cls, cls.__qualname__)
        if is_new:
            self._list(cls, "__bases__", (type(cls), *cls.__bases__), f"{label}.__bases__")
            for name, value in list(vars(cls).items()):
                if not _is_bookkeeping(name, value):
                    self._list_attribute(cls, name, value, f"{label}.{name}")
        return label

    def _list_attribute(self, cls: type, name: str, value: object, label: str) -> None:
        self._list(cls, name, value, label)

    def name_function(self, function: FunctionType) -> object:
        module = function.__globals__.get("__name__")
        if not self.follows(module) and _is_published(function, module):
            return function.__qualname__, origins.edition(module)
        label, is_new = self._label(function, f"{function.__qualname__}()")
        if is_new:
            defaults = function.__defaults__, function.__kwdefaults__
            self._list(function, "__defaults__", defaults, f"a default argument of {label}")
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # not bound yet
                    self._list(cell, name, cell.cell_contents, f"{label}.{name}")
            for name, value in list(vars(function).items()):
                self._list(function, name, value, f"{label}.{name}")
            if self.follows(module):
                self._list_uses(function, label)
        return label, uses(function.__code__).digest

    def _list_uses(self, function: FunctionType, label: str) -> None:
        used, scope = uses(function.__code__), function.__globals__
        self.functions.append(function)
        self.names |= used.names
        names = set(used.globals)
        if not _ANY_GLOBAL.isdisjoint(names):
            names.update(name for name in scope if not _is_dunder(name))
        for name in sorted(names):
            self._list_global(scope, name)
        modules = tuple(_imported(statement, scope) for statement in used.imports)
        self._list(function, "<imports>", modules, label)
        if not _ANY_MODULE.isdisjoint(used.names) or {"sys", "modules"} <= used.names:
            self._list(function, "<any module>", function.__code__, label)  # which pickle refuses


class _Pickler(pickle.Pickler):
    """Pickles one value into a hash. For a function, a class or a module it writes the name that `search` gives it."""

    def __init__(self, search: Digest, is_given: bool) -> None:
        self.search, self.is_given = search, is_given
        self.hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.hash.update), _PICKLE_PROTOCOL)

    def digest(self, value: object) -> str:
        self.dump(value)
        return self.hash.hexdigest()

    def persistent_id(self, item: Any) -> bytes | None:
        """What stands for an object that pickle would refuse, store by name, or write differently in each process."""
        if type(item) is str:
            self.search.names.add(item)
            return item.encode(errors="surrogatepass")
        if isinstance(item, FunctionType):
            name = self.search.name_function(item)
        elif isinstance(item, type):
            name = self.search.name_class(item)
        elif isinstance(item, ModuleType):
            name = self.search.name_module(item)
        elif isinstance(item, set | frozenset):
            members = sorted(self._apart(member) for member in list(item))
            name = members, self._apart((type(item), getattr(item, "__dict__", None)))
        elif isinstance(item, np.dtype):
            name = item
        elif self._has_no_content(item):
            name = type(item).__name__
        else:
            return None
        return repr(name).encode()

    def _apart(self, value: object) -> str:
        return _Pickler(self.search, self.is_given).digest(value)

    def _has_no_content(self, item: object) -> bool:
        """Whether an object can tell the code nothing, or is a generator whose state plays no part in a run."""
        if isinstance(item, GENERATORS):
            self.search.uses_pythons_generator |= item is PYTHONS_GENERATOR
            return self.is_given or item is PYTHONS_GENERATOR or item is NUMPYS_GENERATOR
        is_output = item is sys.stdout or item is sys.stderr or (isinstance(item, io.IOBase) and not item.readable())
        return is_output or isinstance(item, _WITHOUT_CONTENT)

    def reducer_override(self, item: Any) -> Any:
        parts = self._parts(item)
        return NotImplemented if parts is None else (type(item), (), parts)  # never loaded; a state may refer to itself

    def _parts(self, item: Any) -> object:
        """What an object is made of, where pickle would store less than the whole, or a cache too."""
        kind = type(item)
        if isinstance(item, MethodType):
            return item.__func__, item.__self__
        if isinstance(item, staticmethod | classmethod):
            return [item.__func__]
        if isinstance(item, property):
            return item.fget, item.fset, item.fdel
        if isinstance(item, functools.cached_property):
            return [item.func]
        if kind is MappingProxyType:
            return dict(item)
        if isinstance(item, np.ndarray) and not item.dtype.hasobject and kind in (np.ndarray, np.memmap):
            return item.dtype, item.shape, hashlib.sha256(np.ascontiguousarray(item).view(np.uint8).data).digest()
        if kind.__module__.startswith("scipy.sparse.") and hasattr(item, "tocoo"):
            entries = item.tocoo(copy=True)
            entries.sum_duplicates()
            return entries.shape, entries.coords, entries.data
        fields = getattr(item, "__dict__", None)
        if type(fields) is not dict:
            return None
        if "__wrapped__" in fields and not self.search.follows(kind.__module__):  # such as njit, vectorize and cache
            if kind is CACHED_FUNCTION and self.search.follows(item.__module__):
                self.search.caches.append(item)
            options = getattr(item, "targetoptions", {}).items()
            return item.__wrapped__, sorted(map(str, options)), str(getattr(item, "otypes", None))
        derived = _cached_properties(kind)
        if self.search.follows(kind.__module__) or (derived and origins.is_ours(kind)):
            reduced = item.__reduce_ex__(_PICKLE_PROTOCOL)
            parts = [reduced] if isinstance(reduced, str) else [*reduced, fields]  # a __getstate__ may leave some out
            return [_without(derived, part) for part in parts]
        return None


def _cached_properties(kind: type) -> set[str]:
    attributes = (item for cls in kind.__mro__ for item in vars(cls).items())
    return {name for name, value in attributes if isinstance(value, functools.cached_property)}


def _without(names: set[str], part: object) -> object:
    if isinstance(part, Iterator):
        return list(part)
    return {name: value for name, value in part.items() if name not in names} if type(part) is dict else part


def _home(thing: object) -> str | None:
    """The package of a learner, whose code is the user's even if it has been installed."""
    module = (thing if isinstance(thing, type | FunctionType) else type(thing)).__module__
    return None if origins.is_foundation(module) else origins.package_of(module)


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


def _imported(statement: Import, scope: dict[str, Any]) -> ModuleType | None:
    try:
        return __import__(statement.module, scope, None, statement.names or (), statement.level)
    except Exception:  # the code itself will say so, if it ever gets there
        return None


class _KernelDigest(Digest):
    """Leaves out what no kernel can read, so that a log which each run adds to does not compile it again."""

    def __init__(self, cls: type) -> None:
        self.bases = cls.__mro__ if hasattr(cls, "act") and hasattr(cls, "observe") else ()
        super().__init__(cls)

    def _list_attribute(self, cls: type, name: str, value: object, label: str) -> None:
        if cls in self.bases and name in ("reset", "__init__") and isinstance(value, FunctionType):
            self._list(cls, f"<{name}>", uses(value.__code__).digest, label)
            self._list(cls, name, value, label, if_named=True)
        else:
            self._list(cls, name, value, label, if_named=cls in self.bases and not hasattr(value, "__get__"))

    def _of_value(self, value: object, is_given: bool) -> str | None:
        is_log = isinstance(value, _NEVER_IN_KERNELS)
        return type(value).__name__ if is_log else super()._of_value(value, is_given)


def revision(cls: type) -> str:
    """A digest of a class, for telling whether a compiled kernel is its own.

    It covers line numbers too, which a kernel keeps for its errors. A value that pickle cannot store counts as itself,
    within this process alone.
    """
    digest = _KernelDigest(cls)
    codes = [function.__code__ for function in digest.functions]
    lines = [(Path(code.co_filename).name, code.co_firstlineno, code.co_linetable) for code in codes]
    unseen = [
        digest.listed[location].value for location, variable in digest.variables.items() if variable.digest is None
    ]
    _kept.update((id(value), value) for value in unseen)
    return hashed((sorted(map(repr, digest.variables.values())), sorted(lines), [(_PROCESS, id(x)) for x in unseen]))
