"""How a kernel that runs for long answers Ctrl-C and reports progress: now and then it calls Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .kernels import inline
from .links import Link, PythonLink, call
from .structs import pin

BETWEEN_POLLS = 2**20  # operations. One takes from 1 to 200 ns, so Ctrl-C acts within a fifth of a second


class Interrupts(NamedTuple):
    done: Array  # int64[1] operations since the last call
    listener: Link


def new_interrupts(listener: Callable[[], object] = bool) -> Interrupts:
    """Pinned. Python handles signals as soon as it is called, so the listener need not do anything."""

    def hear(operations: int) -> int:
        listener()
        return 0

    return pin(Interrupts(np.zeros(1, np.int64), PythonLink(hear)))


@inline
def poll(interrupts: Interrupts, operations: int) -> None:
    """Count steps made or numbers touched. This raises whatever the listener or a signal's handler raises."""
    interrupts.done[0] += operations
    if interrupts.done[0] >= BETWEEN_POLLS:
        interrupts.done[0] = 0
        call(interrupts.listener, operations)
