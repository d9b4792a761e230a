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
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba

# A kernel may read constants of these folders alone, so an edit elsewhere cannot make it stale.
_COMPILED_LAYERS = ("jit", "sampling", "exact", "planning", "engines", "learners")
_CHECKSUM = hashlib.sha256().digest_size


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
        from numba.core.serialize import dumps

        for old in self.folder.parent.glob("kernels-*"):
            if old != self.folder:
                shutil.rmtree(old, ignore_errors=True)
        content = dumps((key, data))
        with contextlib.suppress(OSError):  # a full disk costs only the cache
            self.folder.mkdir(exist_ok=True)
            self._path(key).write_bytes(hashlib.sha256(content).digest() + content)

    @contextlib.contextmanager
    def turn(self, signature: object) -> Iterator[None]:
        """Wait while another process compiles this signature. Where files cannot be locked, each process compiles."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(ImportError, OSError):
                import fcntl

                self.folder.mkdir(exist_ok=True)
                lock = held.enter_context(open(self.folder / f".{self._path(signature).name}.lock", "ab"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.name}-*"):
            path.unlink(missing_ok=True)


@functools.cache
def _say_uncached(reason: str) -> None:
    warnings.warn(f"fastpmdp runs without its cache, so every process compiles afresh: {reason}", stacklevel=2)


def attach(dispatcher: Any) -> None:
    """Cache a kernel on disk. That takes private parts of Numba, so go without if they are not as expected."""
    try:
        from numba.core.caching import FunctionCache
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.serialize import dumps  # noqa: F401

        cache = FunctionCache(dispatcher.py_func)
        dispatcher._cache.load_overload, cache._cache_file.load  # noqa: B018
        files = cache._cache_file = _Files(cache.cache_path, dispatcher.py_func.__name__)
        dispatcher._cache = cache
        load_or_compile = dispatcher.compile

        def compile_once(signature: object) -> object:
            with global_compiler_lock, files.turn(signature):
                return load_or_compile(signature)

        dispatcher.compile = compile_once
    except RuntimeError:
        _say_uncached("no folder can be written; set NUMBA_CACHE_DIR")
    except (ImportError, AttributeError, TypeError):
        _say_uncached(f"Numba {numba.__version__} lacks parts that it relies on")


def is_cold(dispatcher: object) -> bool:
    """Whether a kernel has a disk cache, and that is still empty."""
    files = getattr(getattr(dispatcher, "_cache", None), "_cache_file", None)
    return isinstance(files, _Files) and not any(files.folder.glob(f"{files.name}-*"))
