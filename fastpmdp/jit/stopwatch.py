"""The clock by which runs are timed: the processor time of one thread, which stands still while Numba is at work."""

import threading
import time

from numba.core import event


class _Compiler(threading.local):
    """What this thread has spent under Numba's lock, where all code is compiled or loaded from a cache."""

    depth = 0  # the lock is taken again by whatever the compiler calls
    since = 0.0
    seconds = 0.0


_compiler = _Compiler()


class _Listener(event.Listener):
    def on_start(self, event: object) -> None:
        if not _compiler.depth:
            _compiler.since = time.thread_time()
        _compiler.depth += 1

    def on_end(self, event: object) -> None:
        _compiler.depth -= 1
        if not _compiler.depth:
            _compiler.seconds += time.thread_time() - _compiler.since


event.register("numba:compiler_lock", _Listener())


def working_seconds() -> float:
    """A reading of the clock. Only the difference of two on one thread means anything."""
    return time.thread_time() - _compiler.seconds
