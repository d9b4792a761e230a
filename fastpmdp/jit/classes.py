"""Compiling the methods of an ordinary Python class, with bounds checks, and saying briefly why not.

`self` is pinned: its arrays are shared with Python, and its numbers live in the block while compiled code runs.
"""

import dis
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numba
import numpy as np
from numba import types
from numba.core import errors, ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import NopythonTypeInference
from numba.extending import overload_method

from ..inputs.checks import InputError, shown, users_code
from . import sources, structs
from .mentions import codes

_UNCHECKED = ("flat", "ctypes", "as_strided", "nditer")  # ways round Numba's bounds checks
_MAX_DEPTH = 20
_wider: dict[tuple[str, str], type] = {}  # fields that start as an integer or a flag, and are then given more
_with_kernels: set[str] = set()  # classes that call compiled functions, which in plain Python would check no bounds
_compiled: dict[tuple[str, FunctionType], Any] = {}


@register_pass(mutates_CFG=False, analysis_only=True)
class _Assignments(AnalysisPass):
    """Numba would round `self.total += 0.5` to the integer that the field started as."""

    _name = "fastpmdp_assignments"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        fault = None
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.SetAttr):
                owner, given = state.typemap[statement.target.name], state.typemap[statement.value.name]
                if not isinstance(owner, structs.Struct):
                    continue
                field, given = owner.members[statement.attr], types.unliteral(given)
                numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in (field, given))
                if numbers and _rank(given) > _rank(field):
                    _wider[owner.token, statement.attr] = (bool, int, float)[_rank(given)]
                elif (
                    numbers or isinstance(field, types.Array) or (field == given and isinstance(field, types.BaseTuple))
                ):
                    continue
                reason = f"self.{statement.attr} starts as {field} and is given {given}; start it as what it will hold"
                fault = errors.TypingError(reason, loc=statement.loc)
        if fault:
            raise fault
        return False


def _rank(kind: Any) -> int:
    return 0 if isinstance(kind, types.Boolean) else 1 if isinstance(kind, types.Integer) else 2


class _Checking(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Assignments, NopythonTypeInference)
        passes.finalize()
        return [passes]


def _names_in(function: FunctionType) -> set[str]:
    return {name for code in codes(function.__code__) for name in code.co_names}


def _plain(value: object, home: str) -> FunctionType | None:
    """The Python function behind a value, if it is the user's own or lies in the module `home`."""
    function = getattr(value, "py_func", value)
    if isinstance(function, FunctionType) and (sources.is_users(function.__module__) or function.__module__ == home):
        return function
    return None


def _used(function: FunctionType) -> Iterator[FunctionType]:
    """The user's functions that one calls by name, or through a module of the user's."""
    names, values = _names_in(function), [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in values if isinstance(value, ModuleType) and sources.is_users(value.__name__)]:
        values += [vars(module)[name] for name in names if name in vars(module)]
    yield from filter(None, (_plain(value, function.__module__) for value in values))


def _dispatcher(token: str, function: FunctionType) -> Any:
    """A function compiled with bounds checks, and so are the user's functions that it calls."""
    if (token, function) not in _compiled:
        names, scope = _names_in(function), dict(function.__globals__)
        cells = tuple(type(cell)() for cell in function.__closure__ or ())
        copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        options = {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        _compiled[token, function] = numba.njit(pipeline_class=_Checking, error_model="python", _nrt=True, **options)(
            copy
        )

        def checked(value: Any) -> Any:
            if isinstance(value, ModuleType) and sources.is_users(value.__name__):
                module = ModuleType(value.__name__)
                vars(module).update({k: checked(v) for k, v in vars(value).items() if k in names and v is not value})
                return module
            if hasattr(value, "py_func"):
                _with_kernels.add(token)
            return _dispatcher(token, plain) if (plain := _plain(value, function.__module__)) else value

        scope.update({name: checked(scope[name]) for name in names if name in scope})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = checked(original.cell_contents)
    return _compiled[token, function]


def _method(cls: type, name: str) -> FunctionType | None:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return found if isinstance(found, FunctionType) else None


@functools.cache
def _offer(name: str) -> None:
    """Let compiled code call the method of this name on any pinned object that has one."""

    @overload_method(structs.Struct, name, strict=False, jit_options={"forceinline": True})
    def choose(self: Any, *arguments: Any) -> Any:
        if function := _method(self.instance_class, name):
            compiled = _dispatcher(self.token, function)
            return lambda self, *arguments: compiled(self, *arguments)
        return None


def _reach(classes: frozenset[type], entries: tuple[str, ...]) -> dict[str, str]:
    """Every attribute that these methods, and what they call, may use, with the first place where one does."""
    names, done = dict.fromkeys(entries, ""), set()
    todo = [method for cls in classes for name in entries if (method := _method(cls, name))]
    for function in todo:  # it grows, by each function once
        if function not in done:
            done.add(function)
            for name, line in _attributes(function.__code__):
                names.setdefault(name, _where(function.__code__.co_filename, line))
                todo += filter(None, (_method(cls, name) for cls in classes))
            todo += _used(function)
    for name in names.keys() & _UNCHECKED:
        raise InputError(f"compiled code cannot use .{name}, which has no bounds check ({names[name]})")
    return dict(sorted(names.items()))


@functools.cache
def _attributes(code: CodeType) -> list[tuple[str, object]]:
    steps = (step for inner in codes(code) for step in dis.get_instructions(inner))
    return [
        (step.argval, step.positions and step.positions.lineno)
        for step in steps
        if step.opname.endswith(("_ATTR", "_METHOD"))
    ]


def _where(file: str, line: object) -> str:
    return f"at {Path(file).name}:{line}"


def _is_usable(value: object) -> bool:
    """Whether compiled code can hold a value: a plain one, or an object with fields of its own."""
    if structs.is_plain(value) or hasattr(value, "_fields"):
        return True
    return hasattr(value, "__dict__") and not (callable(value) or np.iterable(value) or isinstance(value, ModuleType))


class Compiled:
    """An object whose methods `entries` kernels can call. `pinned` is what to hand them."""

    def __init__(self, instance: object, entries: tuple[str, ...], token: str) -> None:
        self.instance, self.token, self.widths = instance, token, dict(_wider)
        classes, self.unusable = {type(instance)}, dict[str, str]()
        for _ in range(_MAX_DEPTH):  # the methods of an object that it holds may use further names
            self.names, self.parts = _reach(frozenset(classes), entries), dict[int, tuple[Any, Any]]()
            self.pinned = self._pin(("self", instance), 0)
            if classes == (classes := classes | {type(part) for part, _ in self.parts.values()}):
                return
        raise InputError(f"{type(instance).__name__} holds objects that are nested more than {_MAX_DEPTH} deep")

    def _pin(self, item: tuple[str, Any], depth: int) -> structs.Pinned:
        value = item[1]
        if depth > _MAX_DEPTH:
            raise InputError(f"{type(self.instance).__name__} holds objects in a ring, or over {_MAX_DEPTH} deep")
        if id(value) not in self.parts:  # an object that is held twice is still one
            token = self.token if depth == 0 else structs.token(type(value))
            items = []
            for field in self.names:
                if _method(type(value), field):
                    _offer(field)
                elif isinstance(getattr(type(value), field, None), property):
                    self.unusable[field] = "a property"  # its value could change, so it cannot be read once for all
                elif hasattr(value, field) and not _is_usable(getattr(value, field)):
                    self.unusable[field] = shown(getattr(value, field))
                elif hasattr(value, field):
                    found = getattr(value, field)
                    items.append((field, _wider[token, field](found) if (token, field) in _wider else found))
            nested = functools.partial(self._pin, depth=depth + 1)
            self.parts[id(value)] = value, structs.pin_fields(token, items, nested, True)
        return self.parts[id(value)][1]

    def has_widened(self) -> bool:
        """Whether compiling has found fields that need a wider type, so that a new `Compiled` may succeed."""
        return _wider != self.widths

    def diagnose(self, signatures: dict[str, tuple[Any, ...]], results: dict[str, Any]) -> None:
        """Compile each method on its own, and raise a short error for the first that fails or returns a wrong type."""
        cls = type(self.instance)
        for entry, arguments in signatures.items():
            if (function := _method(cls, entry)) is None:
                raise InputError(f"{cls.__name__}.{entry} must be an ordinary method, to be compiled") from None
            try:
                dispatcher, signature = _dispatcher(self.token, function), (self.pinned._numba_type_, *arguments)
                result = types.Dispatcher(dispatcher).get_call_type(dispatcher.typingctx, signature, {}).return_type
            except Exception as error:  # Numba fails in many ways on what it cannot read
                raise InputError(_reason(cls, function, error, self.unusable)) from None
            if not isinstance(result, results.get(entry, object)):
                where = _where(function.__code__.co_filename, function.__code__.co_firstlineno)
                raise InputError(
                    f"{cls.__name__}.{entry} must return an integer on every path, not {result} ({where})"
                ) from None

    def blame(self, error: Exception, entry: str, arguments: tuple[Any, ...]) -> NoReturn:
        """Raise an error from compiled code with its line, which only making the call again in Python can tell."""
        for part, pinned in self.parts.values():
            for field, kind in pinned._numba_type_.members.items():
                if isinstance(kind, types.Number | types.Boolean | types.BaseTuple) and field in getattr(
                    part, "__dict__", ()
                ):
                    vars(part)[field] = pinned.read(field)
        method = getattr(self.instance, entry)
        for cls, name in itertools.product({type(part) for part, _ in self.parts.values()}, self.names):
            if function := _method(cls, name):
                _dispatcher(self.token, function)  # a cached kernel has not looked at them
        try:
            with users_code(), np.errstate(all="ignore"):
                if self.token not in _with_kernels:
                    method(*arguments)
        except Exception as again:
            if isinstance(again, type(error)):
                raise again from None
        error.add_note(f"in {entry}, {_where(method.__code__.co_filename, method.__code__.co_firstlineno)}")
        raise error


def _reason(cls: type, function: FunctionType, error: Exception, unusable: dict[str, str]) -> str:
    """One line from Numba's pages: the innermost cause, and its place in the user's code."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    places = [
        (file, line) for file, line in re.findall(r'File "(.*?)", line (\d+)', text) if "numba" not in Path(file).parts
    ]
    places = [place for place in places if Path(place[0]).parent != Path(__file__).parent]
    where = _where(*(places[0] if places else (function.__code__.co_filename, function.__code__.co_firstlineno)))
    head = text.partition('File "')[0] if places else text
    lines = [line.strip() for line in head.splitlines() if line.strip() and "mode pipeline" not in line]
    calls = [line for line in lines if line.startswith(">>> ")]
    causes = [
        line for line in lines if re.match(r"Unknown attribute|Untyped global|self\.\w+ starts|Use of unsup", line)
    ]
    cause = causes[0] if causes else f"Numba has no {calls[-1][4:]}" if calls else lines[0] if lines else repr(error)
    if field := re.search(r"(?:Unknown attribute|Cannot resolve setattr:.*\)\.)\W*(\w+)", text):
        if field[1] in unusable:
            cause = f"{field[1]} is {unusable[field[1]]}; use numbers, NumPy arrays, or tuples of numbers"
        elif re.search(rf"{cls.__name__}_[0-9a-f]{{16}}", cause):
            cause = f"self.{field[1]} is not a field that __init__ or reset has set"
    return f"{cls.__name__}.{function.__name__} cannot be compiled: {cause[:200]} ({where})"
