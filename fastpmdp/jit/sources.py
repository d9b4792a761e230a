"""Telling users' code from ours and from libraries', and noticing when it has been edited."""

import dis
import functools
import hashlib
import importlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

_INSTALLED = {"site-packages", "dist-packages"}
_LIBRARIES = {*sys.stdlib_module_names, "fastpmdp", "numba", "numpy", "scipy"}
_MAX_DEPTH = 100
# Containers that were empty when first seen: logs and caches that code fills, and not settings. Kept so that ids last.
_scratch: dict[int, object] = {}


def is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == __name__.partition(".")[0]


def is_users(module: str) -> bool:
    """Whether a loaded module is a script, a notebook or a file of the user's, and not an installed library."""
    if module.partition(".")[0] in _LIBRARIES:
        return False
    return not _INSTALLED & set(Path(getattr(sys.modules.get(module), "__file__", None) or ".").parts)


def codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def names_in(function: FunctionType) -> set[str]:
    """The global names and the attributes that a function mentions."""
    return {name for code in codes(function.__code__) for name in code.co_names}


class _Reader:
    """Spells out code and what it refers to, as far as that is the user's own, or in the package `home`."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.seen: dict[object, object] = {}
        self.modules: set[str] = set()

    def follows(self, module: str | None) -> bool:
        module = module or ""
        if followed := is_users(module) or module.partition(".")[0] == self.home != "fastpmdp":
            self.modules.add(module)
        return followed

    def first_time(self, item: object, *detail: object) -> bool:
        fresh = (id(item), *detail) not in self.seen
        self.seen[id(item), *detail] = item
        return fresh

    def spell(self, item: object, names: tuple[str, ...] = (), depth: int = 0) -> object:
        """`names` are those that the referring function uses, and so all that it can read of a module."""
        onward = functools.partial(self.spell, names=names, depth=depth + 1)
        if depth > _MAX_DEPTH:
            raise RecursionError(f"the code refers to things nested more than {_MAX_DEPTH} deep")
        if isinstance(item, type(None) | int | float | complex | str | bytes | range | np.generic | np.dtype | Path):
            return repr(item)
        if isinstance(item, np.ndarray):
            data = onward(item.tolist()) if item.dtype.hasobject else hashlib.sha256(item.tobytes()).hexdigest()
            return item.shape, str(item.dtype), data
        if isinstance(item, list | dict | set) and (not item or id(item) in _scratch):
            _scratch[id(item)] = item
            return "scratch"
        if isinstance(item, frozenset | set):
            return sorted(repr(onward(part)) for part in item)
        if isinstance(item, tuple):
            return [onward(part) for part in (*item, *[type(item)] * (type(item) is not tuple))]
        if isinstance(item, ModuleType):
            if not (self.follows(item.__name__) and self.first_time(item, names)):
                return item.__name__
            return [(name, onward(vars(item)[name])) for name in names if name in vars(item)]
        if not self.first_time(item):
            return "again"
        if isinstance(item, list | dict):
            return [onward(part) for part in (item.items() if isinstance(item, dict) else item)]
        if isinstance(item, FunctionType) and self.follows(item.__module__):
            return self.function(item, depth + 1)
        if isinstance(item, type) and self.follows(item.__module__):
            return self.members(item, depth + 1)
        if isinstance(item, FunctionType | type):
            return item.__qualname__
        if isinstance(item, functools.partial):
            return onward((item.func, item.args, tuple(item.keywords.items())))
        for wrapped in ("py_func", "__func__", "fget", "func", "__wrapped__"):
            if isinstance(inner := getattr(item, wrapped, None), FunctionType):
                return onward(inner)
        if self.follows(type(item).__module__):
            return onward((type(item), tuple(getattr(item, "__dict__", {}).items())))
        return getattr(item, "__name__", type(item).__qualname__)

    def members(self, cls: type, depth: int) -> object:
        own = [
            (name, self.spell(value, depth=depth))
            for name, value in vars(cls).items()
            if isinstance(value, FunctionType) or not re.fullmatch(r"__\w+__|_abc_impl", name)
        ]
        return own, [self.spell(base, depth=depth) for base in cls.__bases__]

    def function(self, function: FunctionType, depth: int) -> object:
        steps = [step for code in codes(function.__code__) for step in dis.get_instructions(code)]
        names = tuple(sorted(names_in(function)))
        onward = functools.partial(self.spell, names=names, depth=depth)
        written = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        spelled: list[object] = [onward(function.__defaults__), onward(tuple((function.__kwdefaults__ or {}).items()))]
        for step in steps:
            spelled += [step.opname, None if isinstance(step.argval, CodeType) else onward(step.argval)]
            if step.opname == "LOAD_GLOBAL" and step.argval not in written:
                spelled.append(onward(function.__globals__.get(step.argval)))
            elif step.opname == "IMPORT_NAME" and step.argval:
                try:
                    spelled.append(onward(importlib.import_module(step.argval)))
                except ImportError:  # the code itself will say so, if it ever gets there
                    spelled.append("missing")
        for cell in function.__closure__ or ():
            try:
                spelled.append(onward(cell.cell_contents))
            except ValueError:  # not bound yet
                spelled.append("unbound")
        return spelled


def _read(things: tuple[object, ...]) -> tuple[object, set[str]]:
    first = things[0] if isinstance(things[0], type | FunctionType) else type(things[0])
    reader = _Reader(first.__module__.partition(".")[0])
    return reader.spell(things), reader.modules


def fingerprint(*things: object) -> str:
    """A digest of classes, functions or objects, with the user's own functions and constants that they use.

    It reads the loaded bytecode, so comments, docstrings and the rest of the file do not count, and a notebook's
    classes are no special case. It changes with Python's minor version.
    """
    return hashlib.sha256(repr(_read(things)[0]).encode()).hexdigest()[:24]


def modules_used(*things: object) -> set[str]:
    """The names of the user's own modules that these classes, functions or objects draw on."""
    return {name for name in _read(things)[1] if name in sys.modules and is_users(name)}
