"""Calls from a kernel to code that is not compiled with it: another kernel, by its address, or a Python function.

So each engine is compiled once for all learners, and what few runs need is compiled when a run first needs it.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from .kernels import INLINE_OPTIONS
from .structs import Pinned, Struct

_WORD = ir.IntType(64)
_LINK = Struct("Link", (("address", types.int64), ("state", types.int64), ("itself", types.int64)), mutable=True)
_FIELDS = struct.Struct("=qqq")


class Link(Pinned):
    """A function from an integer to an integer, for kernels to `call`. What it raises passes through them."""

    def __init__(self) -> None:
        super().__init__(_LINK, _FIELDS.pack(0, 0, id(self)), [])

    def __call__(self, value: int) -> int:
        raise NotImplementedError


class PythonLink(Link):
    def __init__(self, function: Callable[[int], int]) -> None:
        super().__init__()
        self.function = function

    def __call__(self, value: int) -> int:
        return self.function(value)


class KernelLink(Link):
    """`kernel(state, value)`, for kernels to `call`. The first call makes the pinned state and loads the kernel."""

    def __init__(self, kernel: Callable[[Any, int], int], make_state: Callable[[], Any]) -> None:
        super().__init__()
        self.kernel = kernel
        self.make_state = make_state
        self.state: Any = None

    def forget(self) -> None:
        """Let the next call make the state again."""
        self.state = None
        _FIELDS.pack_into(self.block, 0, 0, 0, id(self))

    def __call__(self, value: int) -> int:
        if self.state is None:
            self.state = self.make_state()
        if not numba.config.DISABLE_JIT:
            address = _address(self.kernel, self.state._numba_type_)
            _FIELDS.pack_into(self.block, 0, address, self.state.address, id(self))
        return self.kernel(self.state, value)


@functools.cache
def _address(kernel: Any, state: Struct) -> int:
    arguments = (state, types.int64)
    kernel.compile(arguments)
    compiled = kernel.overloads[arguments]
    if types.unliteral(compiled.signature.return_type) != types.int64:
        raise TypeError(f"a linked kernel must return an integer, and {kernel.__name__} does not")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def _call_kernel(typing: Any, address: Any, state: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kinds = (types.voidptr, types.int64)
        function = builder.inttoptr(arguments[0], convention.get_function_type(types.int64, kinds).as_pointer())
        values = (builder.inttoptr(arguments[1], cgutils.voidptr_t), arguments[2])
        status, result = convention.call_function(builder, function, types.int64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64, types.int64), write


@intrinsic
def call_python(typing: Any, function: Any, value: Any) -> Any:
    """In a kernel, call the Python function whose `id` is `function`."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        result = cgutils.alloca_once(builder, _WORD)
        lock = python.gil_ensure()
        argument = python.long_from_longlong(arguments[1])
        answer = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [argument])
        python.decref(argument)
        raised = cgutils.is_null(builder, answer)
        with builder.if_then(builder.not_(raised)):
            builder.store(python.long_as_longlong(answer), result)
            python.decref(answer)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, raised):
            context.call_conv.return_exc(builder)
        return builder.load(result)

    return types.int64(types.int64, types.int64), write


def call(link: Link, value: int) -> int:
    """Call a link, from a kernel or from Python."""
    return link(value)


@overload(call, strict=False, jit_options=INLINE_OPTIONS)
def _compiled_call(link: Any, value: Any) -> Any:
    def choose(link: Any, value: Any) -> Any:
        if link.address != 0:
            return _call_kernel(link.address, link.state, value)
        return call_python(link.itself, value)

    return choose
