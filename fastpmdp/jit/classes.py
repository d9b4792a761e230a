"""Letting kernels call the methods of a user's object, and saying briefly why they cannot.

The object is pinned: its arrays are shared with Python, and its numbers live in the block while compiled code runs.
`checking` compiles a copy of each method, and of each function that they call. Our own functions trust their
arguments, so those that a user's code reaches are copied and checked too.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, is_jitted, lower_builtin

from ..inputs.checks import InputError, shown
from . import checking, origins, structs, typed
from .kernels import helpers

_MAX_DEPTH = 20  # of objects within objects
_MAX_CAUSE = 200  # characters of Numba's message
_PREAMBLE = re.compile("mode pipeline|Resolution failure")  # lines of Numba's that tell nothing
_dispatchers: dict[tuple[str, object, bool], Any] = {}


def _names_in(code: CodeType) -> set[str]:
    """The global variables and the attributes that some code uses, with the functions inside it."""
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_own(value: object, home: str) -> bool:
    """Whether a value is a function that is the user's, lies in the module `home`, or has been given to Numba."""
    if not isinstance(value, FunctionType):
        return is_jitted(value)
    if origins.is_users(value.__module__) or value.__module__ == home:
        return True
    return not origins.is_foundation(home) and origins.package_of(value.__module__) == origins.package_of(home)


def _is_followed(value: object) -> bool:
    """Whether a value is a module whose functions may be copied: one of the user's, of ours, or of a library's."""
    if not isinstance(value, ModuleType):
        return False
    return not origins.is_foundation(value.__name__) or origins.package_of(value.__name__) == origins.package_of(
        __name__
    )


def _callees(function: FunctionType) -> Iterator[FunctionType]:
    """The user's functions that one calls by name, or through a module of the user's."""
    names = _names_in(function.__code__)
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    modules = set()
    for value in values:  # it grows, by each module's names once
        if _is_followed(value) and value not in modules:
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
        elif _is_own(value, function.__module__):
            yield getattr(value, "py_func", value)


def _dispatcher(token: str, original: Any, built_in: bool) -> Any:
    """A checked copy of a function, in whose scope the user's other functions are checked copies too.

    One that the user has given to Numba keeps Numba's arithmetic, which it has in the plain class as well.
    An agent that is `built_in` calls our helpers as they are.
    """
    key = token, original, built_in
    if key in _dispatchers:
        return _dispatchers[key]
    function = getattr(original, "py_func", original)
    scope = dict(function.__globals__)
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    like_python = function is original and not origins.is_ours(function)
    error_model = getattr(original, "targetoptions", {}).get("error_model", "python")
    if origins.is_ours(function) and not built_in:
        error_model = "numpy"  # as in a kernel
    dispatcher = _dispatchers[key] = checking.checked(copy, like_python, error_model)

    names = _names_in(function.__code__)
    modules: dict[ModuleType, ModuleType] = {}

    def stand_in(value: Any) -> Any:
        if not _is_followed(value):
            is_helper = isinstance(value, FunctionType) and value in helpers
            is_copied = _is_own(value, function.__module__) or (is_helper and not built_in)
            return _dispatcher(token, value, built_in) if is_copied else value
        if value not in modules:
            modules[value] = ModuleType(value.__name__)
            vars(modules[value])["__getattr__"] = functools.partial(getattr, value)  # for what it loads late
            vars(modules[value]).update({name: stand_in(vars(value)[name]) for name in names if name in vars(value)})
        return modules[value]

    scope.update({name: stand_in(scope[name]) for name in names if name in scope})
    for cell, own in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = stand_in(own.cell_contents)
    return dispatcher


def _method(cls: type, name: str) -> FunctionType | None:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return found if isinstance(found, FunctionType) else None


def _method_type(owner: structs.Struct, name: str) -> Any:
    """The type of a pinned object's method as a function, or None if it has no such method."""
    function = None if isinstance(owner, structs.Trusted) else _method(owner.instance_class, name)
    built_in = owner.changes and origins.is_ours(owner.instance_class)
    return function and types.Dispatcher(_dispatcher(owner.token, function, built_in))


@infer_getattr
class _Methods(AttributeTemplate):
    """Lets compiled code call a pinned object's methods, as Numba's `jitclass` does: with keywords and defaults."""

    key = structs.Struct

    def generic_resolve(self, owner: structs.Struct, name: str) -> Any:
        function = _method_type(owner, name)
        if function is None:
            return None
        _teach_to_call(name)

        class Call(AbstractTemplate):
            key = (structs.Struct, name)

            def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                return function.get_call_type(self.context, (owner, *arguments), keywords).as_method()

        return types.BoundFunction(Call, owner)


@functools.cache
def _teach_to_call(name: str) -> None:
    @lower_builtin((structs.Struct, name), structs.Struct, types.VarArg(types.Any))
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        call = context.get_function(_method_type(signature.args[0], name), signature)
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)


@functools.lru_cache(maxsize=256)
def _reach(tokens: frozenset[tuple[type, str]], entries: tuple[str, ...]) -> list[str]:
    """Every name that these methods may use, with what they call in these (class, token)."""
    names = set(entries)
    todo = [method for cls, _ in tokens for name in entries if (method := _method(cls, name))]
    done = set()
    for function in todo:  # it grows, by each function once
        if function not in done:
            done.add(function)
            names |= _names_in(function.__code__)
            todo += [
                method for cls, _ in tokens for name in _names_in(function.__code__) if (method := _method(cls, name))
            ]
            todo += _callees(function)
    return sorted(name for name in names if not name.startswith("__"))


def _is_usable(value: object) -> bool:
    """Whether compiled code can hold a value: a plain one, or an object with fields of its own."""
    parts = value if type(value) is tuple else (value,)
    if any(type(part) is int and not types.int64.minval <= part <= types.int64.maxval for part in parts):
        return False
    if isinstance(value, np.ndarray) and value.dtype.char in "eg":  # on some machines longdouble == float64
        return False
    if structs.is_plain(value) or hasattr(value, "_fields"):
        return True
    return hasattr(value, "__dict__") and not (callable(value) or np.iterable(value) or isinstance(value, ModuleType))


class Compiled:
    """An object whose methods `entries` kernels can call. `pinned` is what to hand them.

    Call such a kernel within `guards.users_lines()`. If it does not compile, try again with a new `Compiled` for
    as long as `has_widened()`, and then `diagnose` each method.
    """

    def __init__(self, instance: object, entries: tuple[str, ...], token: str) -> None:
        self.instance, self.token = instance, token
        self.widths = dict(checking.wider)
        self.unusable: dict[str, str] = {}  # by name, the fields that compiled code cannot hold
        self.tokens = {type(instance): token}
        for _ in range(_MAX_DEPTH):  # the methods of an object that it holds may use further names
            known = len(self.tokens)
            self.names = _reach(frozenset(self.tokens.items()), entries)
            self.parts: dict[int, structs.Pinned] = {}
            self.pinned = self._pin(("self", instance), 0)
            if len(self.tokens) == known:
                return
        raise InputError(f"{type(instance).__name__} holds objects that are nested more than {_MAX_DEPTH} deep")

    def _pin(self, item: tuple[str, Any], depth: int) -> structs.Pinned:
        _, value = item
        if depth > _MAX_DEPTH:
            raise InputError(f"{type(self.instance).__name__} holds objects in a ring, or over {_MAX_DEPTH} deep")
        if id(value) not in self.parts:  # an object that is held twice is still one
            if type(value) not in self.tokens:
                self.tokens[type(value)] = structs.token(type(value))
            token = self.tokens[type(value)]
            nested = functools.partial(self._pin, depth=depth + 1)
            self.parts[id(value)] = structs.pin_fields(token, self._fields(value, token), nested, True)
        return self.parts[id(value)]

    def _fields(self, owner: object, token: str) -> Iterator[tuple[str, Any]]:
        """The fields of an object that compiled code may use."""
        cls = type(owner)
        for name in self.names:
            if _method(cls, name):
                if name in getattr(owner, "__dict__", ()):
                    raise InputError(f"compiled code cannot follow {cls.__name__}.{name}, a method that is set on self")
            elif isinstance(getattr(cls, name, None), property):
                self.unusable[name] = "a property"  # its value could change, so it cannot be read once for all
            elif hasattr(owner, name):
                value = getattr(owner, name)
                if not _is_usable(value):
                    self.unusable[name] = "a function, and no ordinary method" if callable(value) else shown(value)
                else:
                    yield name, _widened(value, checking.wider.get((token, name)))

    def has_widened(self) -> bool:
        """Whether compiling has found fields that need a wider type, so that a new `Compiled` may succeed."""
        return checking.wider != self.widths


def diagnose(pinned: Any, name: str, arguments: tuple[Any, ...], unusable: dict[str, str] | None = None) -> Any:
    """Compile a method on its own for these types, and return the type of its result, or raise a short error."""
    owner = pinned._numba_type_
    cls, method = owner.instance_class, _method_type(owner, name)
    if method is None:
        raise InputError(f"{cls.__name__}.{name} must be an ordinary method, to be compiled") from None
    try:
        return method.get_call_type(method.dispatcher.typingctx, (owner, *arguments), {}).return_type
    except Exception as error:  # Numba fails in many ways on what it cannot read
        reason = _reason(cls, name, error, unusable or {})
        raise InputError(f"{cls.__name__}.{name} cannot be compiled: {reason}") from None


def _widened(value: Any, kind: type | None) -> Any:
    """A field's first value, in the type that it will need. Another object of the class may start with a wider one."""
    if kind is None or not isinstance(value, int | np.integer | np.bool_):
        return value
    return kind(value)


def start_of(cls: type, name: str) -> str:
    """The place of a method's first line."""
    code = getattr(cls, name).__code__
    return typed.place(code.co_filename, code.co_firstlineno)


def _reason(cls: type, name: str, error: Exception, unusable: dict[str, str]) -> str:
    """One line from Numba's pages: the innermost cause, and its place in the user's code."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # without colours
    if reason := typed.reason_in(text):
        return reason
    places = [place for place in re.findall(r'File "(.*?)", line (\d+)', text) if not _is_plumbing(Path(place[0]))]
    where = typed.place(*places[0]) if places else start_of(cls, name)
    cause = _cause(text.partition('File "')[0] if places else text) or repr(error)
    if field := re.search(r"(?:Unknown attribute|Cannot resolve setattr:.*\)\.)\W*(\w+)", text):
        if field[1] in unusable:
            cause = f"{field[1]} is {unusable[field[1]]}; use numbers, NumPy arrays, or tuples of numbers"
        elif re.search(rf"{cls.__name__}_[0-9a-f]{{16}}", cause):
            origin = f"of {cls.__name__}" if issubclass(cls, tuple) else "that __init__ or reset has set"
            cause = f"self.{field[1]} is not a field {origin}"
    return f"{cause[:_MAX_CAUSE]} ({where})"


def _is_plumbing(file: Path) -> bool:
    return "numba" in file.parts or file.is_relative_to(Path(__file__).parents[1])


def _cause(text: str) -> str | None:
    """The most telling line of a message of Numba's."""
    if "compiler re-entrant" in text:
        return "a method calls itself; only a plain function may"
    lines = [line.strip() for line in text.splitlines() if line.strip() and not _PREAMBLE.search(line)]
    for line in lines:
        if line.startswith(("Unknown attribute", "Untyped global", "Use of unsupported")):
            return line
    for line in reversed(lines):
        if line.startswith(">>> "):
            return f"Numba has no {line.removeprefix('>>> ')}"
    return lines[0] if lines else None
