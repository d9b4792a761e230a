"""Watching users' compiled code as it runs: where it failed, how deep it has recursed, and whether it should stop.

Each is kept for each thread, in Python's thread-specific storage, which needs no GIL. A line is noted only on the
way out with an error, so code that does not fail pays nothing.

A user's loop may never end, and the cost of one pass is unknown. So a thread counts ticks of the clock, every loop
looks at that count, and after a tick it calls Python, which can then answer Ctrl-C.
"""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

from .links import call_python

MAX_RECURSION = 1000  # Python's own default
_TICK = 0.2  # seconds

_POINTER, _WORD = cgutils.voidptr_t, ir.IntType(64)
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))
_create = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("PyThread_tss_create", ctypes.pythonapi))
_get_text = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(("PyThread_tss_get", ctypes.pythonapi))
_get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("PyThread_tss_get", ctypes.pythonapi))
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
_listener = _Slot("fastpmdp_listener")


class _Ticker:
    """The count of ticks, and the thread that keeps it."""

    name = "fastpmdp_ticks"

    def __init__(self) -> None:
        self.count = ctypes.c_int64()
        self.thread = threading.Thread()
        binding.add_symbol(self.name, ctypes.addressof(self.count))

    def start(self) -> None:
        if not self.thread.is_alive():  # it never was, or this process is a fork
            self.thread = threading.Thread(target=self._run, name=self.name, daemon=True)
            self.thread.start()

    def _run(self) -> None:
        while True:  # as long as the process lives
            time.sleep(_TICK)
            self.count.value += 1

    def load(self, builder: Any) -> Any:
        count = builder.module.globals.get(self.name) or ir.GlobalVariable(builder.module, _WORD, self.name)
        return builder.load_atomic(count, "monotonic", align=8)  # an ordinary load would be taken out of the loop


_ticker = _Ticker()


def new_watch(builder: Any) -> Any:
    """Write a variable that holds the count of ticks as the function starts."""
    seen = cgutils.alloca_once(builder, _WORD)
    with builder.goto_entry_block():
        builder.store(_ticker.load(builder), seen)
    return seen


@contextlib.contextmanager
def after_a_tick(builder: Any, seen: Any) -> Iterator[Any]:
    """Write code that runs only if the clock has ticked. It is given the `id` of the thread's listener."""
    now = _ticker.load(builder)
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", now, builder.load(seen))):
        builder.store(now, seen)
        yield builder.ptrtoint(_listener.load(builder), _WORD)


def call_listener(listener: int) -> None:
    if listener != 0:
        call_python(listener, 0)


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


@contextlib.contextmanager
def users_lines(listener: Callable[[int], int] = lambda _: 0) -> Iterator[None]:
    """Call a kernel that runs users' code within this, and its errors carry the user's line.

    Its long loops call `listener` a few times a second, and end with whatever that or a signal's handler raises.
    """
    _ticker.start()
    outer = _get(_listener.key)
    _set(_listener.key, id(listener))
    try:
        yield
    except BaseException as error:
        if where := _get_text(_place.key):
            error.add_note(where.decode())
        _set(_place.key, None)
        _set(_depth.key, None)
        raise
    finally:
        _set(_listener.key, outer)
