"""The decorators for kernels, their cache on disk, and the records that they work on.

Kernels release the GIL, check no bounds and cannot allocate: reference counting is off, because its atomic
updates cost more than the work in a small kernel. Their state lives in NamedTuples of arrays, which Python
hands over through `structs.pin`, and their mutable scalars in one `record`. An index that is computed must not be
negative: see `pipeline`.

Numba's own cache watches only a kernel's file, so it keeps stale callees. It also shares one index between signatures,
which two processes that compile at once can leave pointing at the wrong code. Ours has one checksummed file for
each signature, in a folder that is named after all the source that kernels are made from. Processes that need
the same kernel take turns, so that only the first compiles it.
"""

import contextlib
import functools
import gc
import hashlib
import logging
import pickle
import shutil
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.extending import intrinsic, register_jitable
from tqdm import tqdm

from . import pipeline

Record = Any
F = TypeVar("F", bound=Callable[..., Any])

signed = cast(Callable[[Any], int], np.int64)
"""In a kernel, an unsigned or narrow integer as an ordinary one. Mixed with a signed one it would give a float."""

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = _OPTIONS | {"pipeline_class": pipeline.ForHelpers, "fastmath": False, "forceinline": False, "nogil": False}
INLINE_OPTIONS = _HELPER | {"forceinline": True}
_ONE_WAIT = 5.0  # seconds between two compilations, within which one message covers both
# A kernel may read constants of these folders alone, so an edit elsewhere cannot make it stale.
_COMPILED_LAYERS = ("jit", "sampling", "exact", "planning", "engines", "learners")
_CHECKSUM = hashlib.sha256().digest_size
# Seconds of waiting for another process's turn: between two looks, until the user is told, and at most.
_LOOK, _QUIET, _PATIENCE = 0.05, 2.0, 60.0
_log = logging.getLogger("fastpmdp.compile")
PER_LINE = 8  # words in a line of the processor's cache
KERNELS: set[Any] = set()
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
        if (dispatcher := event.data["dispatcher"]) in KERNELS:
            _log.info("compiling %s", dispatcher.__name__)
            if time.monotonic() > self.last + _ONE_WAIT:
                announce("Compiling kernels, which takes some seconds each. They are cached for next time.")
            self.collecting = gc.isenabled()
            gc.disable()

    def on_end(self, event: Any) -> None:
        if event.data["dispatcher"] in KERNELS:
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
    _cache_on_disk(dispatcher)
    KERNELS.add(dispatcher)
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


def _source_digest() -> str:
    digest = hashlib.sha256()
    for layer in _COMPILED_LAYERS:
        for path in sorted((Path(__file__).parent.parent / layer).rglob("*.py")):
            if path.is_file():  # editors leave dangling links as lock files
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_FOLDER = f"kernels-{_source_digest()}"


class _Files:
    """Stands in for the index and data files of Numba's `FunctionCache`."""

    def __init__(self, root: str, name: str) -> None:
        self.folder, self.name = Path(root) / _FOLDER, name

    def _path(self, key: object) -> Path:
        variant = repr((key, numba.__version__, numba.config.BOUNDSCHECK, sys.implementation.cache_tag))
        return self.folder / f"{self.name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}"

    def load(self, key: object) -> object:
        """What was saved, or None. A file that is damaged, or still being written, is a miss, and is written again."""
        try:
            content = self._path(key).read_bytes()
            if hashlib.sha256(content[_CHECKSUM:]).digest() != content[:_CHECKSUM]:
                return None
            saved_key, data = pickle.loads(content[_CHECKSUM:])
        except (OSError, ImportError, AttributeError):  # no such file, or it names a class that has gone
            return None
        return data if saved_key == key else None

    def save(self, key: object, data: object) -> None:
        for old in self.folder.parent.glob("kernels-*"):
            if old != self.folder:
                shutil.rmtree(old, ignore_errors=True)
        content = dumps((key, data))
        with contextlib.suppress(OSError):  # a full disk costs only the cache
            self.folder.mkdir(exist_ok=True)
            self._path(key).write_bytes(hashlib.sha256(content).digest() + content)

    @contextlib.contextmanager
    def turn(self, key: object) -> Iterator[None]:
        """Wait while another process compiles this kernel, but not for ever, since it may have been suspended."""
        path = self._path(key)
        with contextlib.ExitStack() as held:
            with contextlib.suppress(ImportError, OSError):  # where files cannot be locked, each process compiles
                self.folder.mkdir(exist_ok=True)
                lock = held.enter_context(open(path.with_name(f".{path.name}.lock"), "ab"))

                def may_go() -> bool:
                    return _try_to_lock(lock) or self.load(key) is not None

                if not _wait(may_go, _QUIET):
                    announce(f"Waiting up to {_PATIENCE:g} s for another process, which is compiling the same kernel.")
                    _wait(may_go, _PATIENCE)
            yield

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.name}-*"):
            path.unlink(missing_ok=True)


def _try_to_lock(file: IO[bytes]) -> bool:
    import fcntl  # which Windows lacks

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(_LOOK)
    return holds


@functools.cache
def _say_uncached() -> None:
    warnings.warn(
        "fastpmdp runs without its cache, so every process compiles afresh: no folder can be written; "
        "set NUMBA_CACHE_DIR",
        stacklevel=2,
    )


def _cache_on_disk(dispatcher: Any) -> None:
    try:
        cache = dispatcher._cache = FunctionCache(dispatcher.py_func)
    except RuntimeError:
        _say_uncached()
        return
    files = cache._cache_file = _Files(cache.cache_path, dispatcher.py_func.__name__)
    load_or_compile = dispatcher.compile

    def compile_once(signature: object) -> object:
        with global_compiler_lock, files.turn(cache._index_key(signature, dispatcher.targetctx.codegen())):
            return load_or_compile(signature)

    dispatcher.compile = compile_once


def is_cold(dispatcher: object) -> bool:
    """Whether a kernel has a disk cache, and that is still empty."""
    files = getattr(getattr(dispatcher, "_cache", None), "_cache_file", None)
    return isinstance(files, _Files) and not any(files.folder.glob(f"{files.name}-*"))
