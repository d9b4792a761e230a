"""Guards in users' compiled code: no index, recursion or loop ends or hangs the process, and an error has its line.

The line, the depth of recursion and a listener are kept for each thread, in Python's thread-specific storage, which
needs no GIL. A line is noted only on the way out with an error, so code that does not fail pays nothing.

A user's loop may never end, and the cost of one pass is unknown. So a thread counts ticks of the clock, every loop
looks at that count, and after a tick it calls the listener. Python can then answer Ctrl-C.
"""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler import Flags
from numba.core.lowering import Lower

from ..arrays import Array
from . import origins
from .links import call_python
from .typed import called, place, refusal

_MAX_RECURSION = 1000  # Python's own default
_TICK = 0.2  # seconds

_POINTER, _WORD = cgutils.voidptr_t, llvm.IntType(64)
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
        return module.globals.get(self.name) or llvm.GlobalVariable(module, llvm.IntType(8), self.name)

    def load(self, builder: Any) -> Any:
        kind = llvm.FunctionType(_POINTER, [_POINTER])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyThread_tss_get")
        return builder.call(function, [self._key(builder)])

    def store(self, builder: Any, value: Any) -> None:
        kind = llvm.FunctionType(llvm.IntType(32), [_POINTER, _POINTER])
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
        count = builder.module.globals.get(self.name) or llvm.GlobalVariable(builder.module, _WORD, self.name)
        return builder.load_atomic(count, "monotonic", align=8)  # an ordinary load would be taken out of the loop


_ticker = _Ticker()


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


def _new_watch(builder: Any) -> Any:
    """Write a variable that holds the count of ticks as the function starts."""
    seen = cgutils.alloca_once(builder, _WORD)
    with builder.goto_entry_block():
        builder.store(_ticker.load(builder), seen)
    return seen


@contextlib.contextmanager
def _after_a_tick(builder: Any, seen: Any) -> Iterator[Any]:
    """Write code that runs only if the clock has ticked. It is given the `id` of the thread's listener."""
    now = _ticker.load(builder)
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", now, builder.load(seen))):
        builder.store(now, seen)
        yield builder.ptrtoint(_listener.load(builder), _WORD)


def _call_listener(listener: int) -> None:
    if listener != 0:
        call_python(listener, 0)


def _note_place(context: Any, caller: Any, where: str) -> None:
    """Write code that notes a place, unless a function that was called from there has noted its own."""
    function = cgutils.get_or_insert_function(
        caller.module, llvm.FunctionType(llvm.VoidType(), [_POINTER]), "fastpmdp_note_place"
    )
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("cold")
        function.attributes.add("noinline")
        builder = llvm.IRBuilder(function.append_basic_block())
        with builder.if_then(cgutils.is_null(builder, _place.load(builder))):
            _place.store(builder, function.args[0])
        builder.ret_void()
    caller.call(function, [context.insert_const_string(caller.module, where)])


@contextlib.contextmanager
def _one_level_deeper(context: Any, builder: Any) -> Iterator[None]:
    """Write code that counts the recursive call written within, and raises before the stack could run out."""
    depth = _depth.load(builder)
    too_deep = builder.icmp_unsigned(">=", builder.ptrtoint(depth, _WORD), _WORD(_MAX_RECURSION))
    with cgutils.if_unlikely(builder, too_deep):
        context.call_conv.return_user_exc(builder, RecursionError, ("maximum recursion depth exceeded",))
    _depth.store(builder, builder.inttoptr(builder.add(builder.ptrtoint(depth, _WORD), _WORD(1)), _POINTER))
    yield
    _depth.store(builder, depth)


def _refuse_wrong_shape(target: Array, operand: Array) -> None:
    """Before an operation writes into `target`."""
    for axis in range(1, operand.ndim + 1):
        size = operand.shape[-axis]
        if axis > target.ndim or (size != 1 and size != target.shape[-axis]):
            raise ValueError("the shape of an operand does not match the array that is written")


def _refuse_wrong_mask(mask: Array, size: int) -> None:
    if len(mask) != size:
        raise IndexError("the length of a boolean index does not match the array")


class Guarded(Lower):
    """Writes a function's machine code with the guards in it. Its arithmetic is Numba's.

    Our own functions have no endless loops, and leave the line to the user's code that called them.
    """

    def init(self) -> None:
        super().init()
        self.is_users = not origins.is_ours(self.func_ir.func_id.func)
        self.watch = None
        self.jumps_back = {  # every loop has one
            id(block.terminator)
            for label, block in self.blocks.items()
            if any(target <= label for target in block.terminator.get_targets())
        }

    def lower_inst(self, statement: Any) -> None:
        blocks = self.builder.function.blocks
        current, known = self.builder.block, len(blocks)
        self.check_before(statement)
        if self.is_users and id(statement) in self.jumps_back:
            self._let_python_in()
        super().lower_inst(statement)
        if isinstance(statement, ir.Return) or not self.is_users:
            return
        for block in (current, *blocks[known:]):
            if isinstance(block.terminator, llvm.Ret):  # which can only be a way out with an error
                builder = llvm.IRBuilder()
                builder.position_before(block.terminator)
                _note_place(self.context, builder, place(self.loc.filename, self.loc.line))

    def _let_python_in(self) -> None:
        self.watch = self.watch or _new_watch(self.builder)
        with _after_a_tick(self.builder, self.watch) as listener:
            self.run(_call_listener, types.none, (types.int64, listener))

    def check_before(self, statement: Any) -> None:
        """Write the checks that Numba leaves out even when it checks bounds."""
        expr: Any = getattr(statement, "value", None)
        operation = getattr(expr, "op", None)
        if isinstance(statement, ir.SetItem):
            self._check_masks(statement.target, statement.index)
        elif operation == "getitem":
            self._check_masks(expr.value, expr.index)
        elif operation == "inplace_binop":
            self._check_broadcast(expr.lhs, [expr.rhs])
        elif operation == "call" and isinstance(function := called(expr, self.fndesc.typemap), np.ufunc):
            for output in expr.args[function.nin :]:
                self._check_broadcast(output, expr.args[: function.nin])

    def _check_broadcast(self, target: ir.Var, operands: list[ir.Var]) -> None:
        for operand in operands:
            if self._is_array(target) and self._is_array(operand) and self.kind(operand).ndim:
                self.run(_refuse_wrong_shape, types.none, self.typed(target), self.typed(operand))

    def _check_masks(self, array: ir.Var, index: ir.Var) -> None:
        if not self._is_array(array):
            return
        kind, value = self.typed(index)
        several = isinstance(kind, types.BaseTuple)
        kinds = list(kind) if several else [kind]
        if not any(isinstance(part, types.Array) and part.dtype == types.boolean for part in kinds):
            return
        values = cgutils.unpack_tuple(self.builder, value) if several else [value]
        shape = self.context.make_array(self.kind(array))(self.context, self.builder, self.loadvar(array.name)).shape
        sizes, axis = cgutils.unpack_tuple(self.builder, shape), 0
        for position, (part, item) in enumerate(zip(kinds, values, strict=True)):
            if isinstance(part, types.Array) and part.dtype == types.boolean:
                self.run(_refuse_wrong_mask, types.none, (part, item), (types.int64, sizes[axis]))
            if part == types.ellipsis:
                axis = len(sizes) - sum(later != types.none for later in kinds[position + 1 :])
            elif part != types.none:
                axis += 1

    def _lower_call_RecursiveCall(self, callee: Any, expr: Any, signature: Any) -> Any:
        """Numba's own leaves such a call to be linked at run time, which crashes a kernel that comes from the cache."""
        dispatcher = callee.dispatcher_type.dispatcher
        if finished := dispatcher.overloads.get(signature.args):
            self.context.add_linking_libs([finished.library])
            target = finished.fndesc
        elif dispatcher.py_func is self.func_ir.func_id.func and signature.args == self.fndesc.argtypes:
            target = self.fndesc
        else:
            raise refusal("calls go round in a ring; a function may only call itself, on like types", expr)
        arguments = self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws)
        self._let_python_in()
        with _one_level_deeper(self.context, self.builder):
            return self.context.call_internal(self.builder, target, signature, arguments)

    def kind(self, variable: ir.Var) -> Any:
        return types.unliteral(self.typeof(variable.name))

    def _is_array(self, variable: ir.Var) -> bool:
        return isinstance(self.kind(variable), types.Array)

    def typed(self, variable: ir.Var, kind: Any = None) -> tuple[Any, Any]:
        """A variable's type and value, converted to `kind` if that is given."""
        own = self.typeof(variable.name)
        kind = kind or types.unliteral(own)
        return kind, self.context.cast(self.builder, self.loadvar(variable.name), own, kind)

    def run(self, function: Callable[..., Any], result: Any, *arguments: tuple[Any, Any]) -> Any:
        """Compile a Python function into this place, with these (type, value) as its arguments."""
        kinds, values = zip(*arguments, strict=True)
        flags = Flags()
        flags.nrt = flags.forceinline = True
        signature = result(*kinds)
        compiled = self.context.compile_subroutine(self.builder, function, signature, flags=flags)
        return self.context.call_internal(self.builder, compiled.fndesc, signature, values)
