"""The disk cache of compiled kernels.

Numba's own watches only a kernel's file, so it keeps stale callees. It also shares one index between signatures,
which two processes that compile at once can leave pointing at the wrong code. Ours has one checksummed file for
each signature, in a folder that is named after all the source that kernels are made from. Processes that need
the same kernel take turns, so that only the first compiles it.
"""

import contextlib
import functools
import hashlib
import pickle
import shutil
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

# A kernel may read constants of these folders alone, so an edit elsewhere cannot make it stale.
_COMPILED_LAYERS = ("jit", "sampling", "exact", "planning", "engines", "learners")
_CHECKSUM = hashlib.sha256().digest_size
# Seconds of waiting for another process's turn: between two looks, until the user is told, and at most.
_LOOK, _QUIET, _PATIENCE = 0.05, 2.0, 60.0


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
    def turn(self, key: object, announce: Callable[[str], None]) -> Iterator[None]:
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


def attach(dispatcher: Any, announce: Callable[[str], None]) -> None:
    """Cache a kernel on disk. `announce` tells the user of a wait."""
    try:
        cache = dispatcher._cache = FunctionCache(dispatcher.py_func)
    except RuntimeError:
        _say_uncached()
        return
    files = cache._cache_file = _Files(cache.cache_path, dispatcher.py_func.__name__)
    load_or_compile = dispatcher.compile

    def compile_once(signature: object) -> object:
        with global_compiler_lock, files.turn(cache._index_key(signature, dispatcher.targetctx.codegen()), announce):
            return load_or_compile(signature)

    dispatcher.compile = compile_once


def is_cold(dispatcher: object) -> bool:
    """Whether a kernel has a disk cache, and that is still empty."""
    files = getattr(getattr(dispatcher, "_cache", None), "_cache_file", None)
    return isinstance(files, _Files) and not any(files.folder.glob(f"{files.name}-*"))
