"""The package's only use of Numba's decorators, and the disk cache behind them.

Kernels release the GIL, check no bounds and cannot allocate: reference counting is off, because its atomic
updates cost more than the work in a small kernel. Their state lives in NamedTuples of arrays, and their
mutable scalars in one `record`.
"""

import contextlib
import hashlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any
F = TypeVar("F", bound=Callable[..., Any])

QUOTA = 2e7
"""Work, in rough nanoseconds, after which a kernel returns to Python so that Ctrl-C is answered."""

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# A kernel may read constants of these folders alone, so an edit elsewhere cannot make it stale.
_COMPILED_LAYERS = ("core", "exact", "planning", "engines", "learners")
_log = logging.getLogger("fastpmdp.compile")


def _source_digest() -> str:
    digest = hashlib.sha256()
    for layer in _COMPILED_LAYERS:
        for path in sorted((Path(__file__).parent.parent / layer).rglob("*.py")):
            if path.is_file():  # editors leave dangling links as lock files
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_FOLDER = f"kernels-{_source_digest()}"


class _CacheFiles:
    """One index and one data file per signature, in a folder named after the package's whole source.

    Numba's own cache watches only the kernel's file, so it keeps stale callees. It also shares one index
    between signatures, which two processes that compile at once can leave pointing at the wrong code.
    """

    def __init__(self, root: str, name: str) -> None:
        self.folder = Path(root) / _FOLDER
        self.name = name

    def _file(self, key: Any) -> IndexDataCacheFile:
        variant = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(str(self.folder), f"{self.name}-{variant}", _FOLDER)

    def load(self, key: Any) -> Any:
        data = self._file(key).load(key)
        if data is None:
            _log.info("compiling %s", self.name)
        return data

    def save(self, key: Any, data: Any) -> None:
        for old in self.folder.parent.glob("kernels-*"):
            if old != self.folder:
                shutil.rmtree(old, ignore_errors=True)
        with contextlib.suppress(OSError):  # a full disk costs only the cache
            self.folder.mkdir(exist_ok=True)
            self._file(key).save(key, data)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError):  # no writable folder: run without a cache
            cache = FunctionCache(function)
            cache._cache_file = _CacheFiles(cache.cache_path, cache._impl.filename_base)
            dispatcher._cache = cache
    return dispatcher


def helper(function: F) -> F:
    """Compile a function into the kernels that call it. Called from Python, it runs as Python."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: F) -> F:
    """A `helper` that is too small to be worth a call. LLVM inlines it: Numba's inline="always" miscompiles ours."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def method(name: str) -> Callable[..., Any]:
    """Return f such that, in a kernel, `f(x, ...)` calls the method `name` of the NamedTuple x.

    The method is chosen when the kernel is compiled, so one loop serves every confidence set at no cost.
    """

    def call(self: Any, *args: Any) -> Any:
        return getattr(self, name)(*args)

    @overload(call, strict=False, jit_options=_OPTIONS)
    def choose(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, name)

    return call


def fields(integers: str = "", floats: str = "") -> np.dtype:
    """The type of a `record` with these int64 and float64 fields."""
    return np.dtype((np.record, [(n, "i8") for n in integers.split()] + [(n, "f8") for n in floats.split()]))


def record(dtype: np.dtype, **values: float) -> Record:
    """Named scalars, zero unless given, that kernels and Python both change in place."""
    item = np.zeros(1, dtype)[0]
    for name, value in values.items():
        item[name] = value
    return item


def frozen(array: Any, dtype: Any = None) -> Array:
    """A read-only C-ordered array. joblib makes large arguments read-only, which must not change their type."""
    array = np.ascontiguousarray(array, dtype)
    array.flags.writeable = False
    return array
