"""Putting pinned state back as it was, which is much quicker than making and pinning it again."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Array
from .links import KernelLink
from .structs import Pinned


def _parts(items: Iterable[object]) -> Iterator[Array | KernelLink]:
    """The links, and the arrays that kernels can write to, within arrays, records and NamedTuples, pinned or not."""
    for item in items:
        if isinstance(item, np.void):
            item = item.base
        if isinstance(item, KernelLink) or (isinstance(item, np.ndarray) and item.flags.writeable and item.size):
            yield item
        elif isinstance(item, Pinned):
            yield from _parts(field for _, field in item.kept)
        elif isinstance(item, tuple):
            yield from _parts(item)


class Snapshot:
    """A copy of all that kernels can write to through the `roots`, but for what they can through those `kept`."""

    def __init__(self, roots: Iterable[object], kept: Iterable[object] = ()) -> None:
        parts = {id(part): part for part in _parts(roots)}.values()
        spared = [part for part in _parts(kept) if isinstance(part, np.ndarray)]
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        arrays = [array for array in arrays if not any(np.may_share_memory(array, other) for other in spared)]
        memories = [array.view(np.uint8) if array.dtype.names else array for array in arrays]  # records copy slowly
        self._copies = [(memory, memory.copy()) for memory in memories]
        self._links = [part for part in parts if isinstance(part, KernelLink)]

    def restore(self) -> None:
        for memory, copy in self._copies:
            memory[...] = copy
        for link in self._links:
            link.forget()
