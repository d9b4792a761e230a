"""The decorators for kernels, and the types of what they work on.

Kernels release the GIL, check no bounds and cannot allocate: reference counting is off, because its atomic
updates cost more than the work in a small kernel. Their state lives in NamedTuples of arrays, which Python
hands over through `structs.pin`, and their mutable scalars in one `record`. An index that is computed must not be
negative: see `pipeline`.
"""

import functools
import gc
import logging
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable
from tqdm import tqdm

from . import cache, pipeline

Record = Any
F = TypeVar("F", bound=Callable[..., Any])

signed = cast(Callable[[Any], int], np.int64)
"""In a kernel, an unsigned or narrow integer as an ordinary one. Mixed with a signed one it would give a float."""

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = _OPTIONS | {"pipeline_class": pipeline.ForHelpers, "fastmath": False, "forceinline": False, "nogil": False}
INLINE_OPTIONS = _HELPER | {"forceinline": True}
_ONE_WAIT = 5.0  # seconds between two compilations, within which one message covers both
_log = logging.getLogger("fastpmdp.compile")
_kernels: set[object] = set()
helpers: set[object] = set()
"""The functions that have been given to `helper`, `inline` or `reduction`."""


def announce(message: str) -> None:
    """Tell the user of a wait for the compiler. A worker replaces this function."""
    tqdm.write(message, file=sys.stderr)
    sys.stderr.flush()


class _Compilations(event.Listener):
    """Announces compilations, and spares them the garbage collector, which would walk Numba's objects in vain."""

    last, collecting = -np.inf, False

    def on_start(self, event: Any) -> None:
        if (dispatcher := event.data["dispatcher"]) in _kernels:
            _log.info("compiling %s", dispatcher.__name__)
            if time.monotonic() > self.last + _ONE_WAIT:
                announce("Compiling kernels, which takes some seconds each. They are cached for next time.")
            self.collecting = gc.isenabled()
            gc.disable()

    def on_end(self, event: Any) -> None:
        if event.data["dispatcher"] in _kernels:
            self.last = time.monotonic()
            if self.collecting:
                gc.enable()


event.register("numba:compile", _Compilations())


def _silent(function: F) -> F:
    """Machine code wraps round and divides by zero without a warning, and kernels rely on that."""

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return cast(F, run)


def kernel(function: F, allocates: bool = False) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    if numba.config.DISABLE_JIT:
        return _silent(function)
    further = {"_nrt": True} if allocates else {"pipeline_class": pipeline.ForKernels}
    dispatcher = numba.njit(nogil=True, **_OPTIONS | further)(function)
    cache.attach(dispatcher, lambda message: announce(message))
    _kernels.add(dispatcher)
    return dispatcher


def helper(function: F, **options: Any) -> F:
    """Compile a function into the kernels that call it. Called from Python, it runs as Python."""
    helpers.add(function)
    return register_jitable(**_HELPER | options)(function)


def inline(function: F) -> F:
    """A `helper` that is too small to be worth a call. LLVM inlines it: Numba's inline="always" miscompiles ours."""
    return helper(function, forceinline=True)


def reduction(function: F) -> F:
    """An `inline` whose sums, minima and maxima may be taken in any order, and so by vectors. It never meets a NaN."""
    return helper(function, forceinline=True, fastmath={"nnan", "nsz", "reassoc"})


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` asks for that element's cache line, without waiting for it."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        call = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [pointer, *[word] * 3]), "llvm.prefetch.p0"
        )
        builder.call(call, [builder.bitcast(builder.gep(data, [arguments[1]]), pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.int64), write


if numba.config.DISABLE_JIT:
    prefetch = lambda array, index: None  # noqa: E731


def fields(integers: str = "", floats: str = "") -> np.dtype:
    """The type of a `record` with these int64 and float64 fields."""
    return np.dtype((np.record, [(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()]))


def record(dtype: np.dtype, **values: float) -> Record:
    """Named scalars, zero unless given, that kernels and Python both change in place."""
    item = np.zeros(1, dtype)[0]
    for name, value in values.items():
        item[name] = value
    return item
