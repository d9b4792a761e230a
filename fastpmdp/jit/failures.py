"""Where in the user's file compiled code failed, and how deep it has recursed.

Both are kept for each thread, in Python's thread-specific storage, which needs no GIL. A line is noted only on the
way out with an error, so code that does not fail pays nothing.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

MAX_RECURSION = 1000  # Python's own default

_POINTER, _WORD = cgutils.voidptr_t, ir.IntType(64)
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))
_create = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("PyThread_tss_create", ctypes.pythonapi))
_get_text = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(("PyThread_tss_get", ctypes.pythonapi))
_set = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(("PyThread_tss_set", ctypes.pythonapi))


class _Slot:
    """A pointer for each thread. Compiled code finds it by its name, so that a kernel can be cached."""

    def __init__(self, name: str) -> None:
        self.name, self.key = name, _allocate()
        _create(self.key)
        binding.add_symbol(name, self.key)

    def _key(self, builder: Any) -> Any:
        module = builder.module
        return module.globals.get(self.name) or ir.GlobalVariable(module, ir.IntType(8), self.name)

    def load(self, builder: Any) -> Any:
        kind = ir.FunctionType(_POINTER, [_POINTER])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyThread_tss_get")
        return builder.call(function, [self._key(builder)])

    def store(self, builder: Any, value: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [_POINTER, _POINTER])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyThread_tss_set")
        builder.call(function, [self._key(builder), value])


_place = _Slot("fastpmdp_place")
_depth = _Slot("fastpmdp_depth")


def place(file: str, line: object) -> str:
    return f"at {Path(file).name}:{line}"


def note_place(context: Any, caller: Any, where: str) -> None:
    """Write code that notes a place, unless a function that was called from there has noted its own."""
    function = cgutils.get_or_insert_function(
        caller.module, ir.FunctionType(ir.VoidType(), [_POINTER]), "fastpmdp_note_place"
    )
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("cold")
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        with builder.if_then(cgutils.is_null(builder, _place.load(builder))):
            _place.store(builder, function.args[0])
        builder.ret_void()
    caller.call(function, [context.insert_const_string(caller.module, where)])


@contextlib.contextmanager
def one_level_deeper(context: Any, builder: Any) -> Iterator[None]:
    """Write code that counts the recursive call written within, and raises before the stack could run out."""
    depth = _depth.load(builder)
    too_deep = builder.icmp_unsigned(">=", builder.ptrtoint(depth, _WORD), _WORD(MAX_RECURSION))
    with cgutils.if_unlikely(builder, too_deep):
        context.call_conv.return_user_exc(builder, RecursionError, ("maximum recursion depth exceeded",))
    _depth.store(builder, builder.inttoptr(builder.add(builder.ptrtoint(depth, _WORD), _WORD(1)), _POINTER))
    yield
    _depth.store(builder, depth)


def locate(error: BaseException) -> None:
    """Add the user's line to an error that a kernel has just raised in this thread."""
    where = _get_text(_place.key)
    _set(_place.key, None)
    _set(_depth.key, None)
    if where:
        error.add_note(where.decode())


@contextlib.contextmanager
def users_lines() -> Iterator[None]:
    """Call a kernel that runs users' code within this, and its errors carry the user's line."""
    try:
        yield
    except Exception as error:
        locate(error)
        raise
