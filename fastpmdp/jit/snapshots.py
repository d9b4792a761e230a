"""Putting pinned state back as it was, which for a short run is much quicker than making and pinning it again."""

import numpy as np

from ..arrays import Array
from .links import KernelLink
from .structs import Pinned


class Snapshot:
    """A copy of all that kernels can write to through these arrays, records and pinned NamedTuples."""

    def __init__(self, *roots: object) -> None:
        self._copies: dict[int, tuple[Array, Array]] = {}
        self._links: list[KernelLink] = []
        for root in roots:
            self._add(root)

    def _add(self, item: object) -> None:
        if isinstance(item, np.void):
            item = item.base
        if isinstance(item, np.ndarray):
            if item.flags.writeable and item.size:
                memory = item.view(np.uint8) if item.dtype.names else item  # records are slow to copy
                self._copies[id(item)] = memory, memory.copy()
        elif isinstance(item, KernelLink):
            self._links.append(item)
        elif isinstance(item, Pinned):
            for _, field in item.kept:
                self._add(field)

    def restore(self) -> None:
        for memory, copy in self._copies.values():
            memory[...] = copy
        for link in self._links:
            link.forget()
