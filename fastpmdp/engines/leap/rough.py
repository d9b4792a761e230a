"""Turning a phase's cards roughly: each node turns a Poisson number, so that its kinds are independent Poisson counts.

Those are drawn for the whole phase at once, by vectors, at a quarter of the cost of a multinomial.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...sampling.counts import Poissons, new_poissons, poissons
from ..chain import Chain
from ..layout import Layout
from .cards import POISSON_COST, Cards

LONG_ROW = 8
_LONG_CYCLE = 8  # phases per state


class Rough(NamedTuple):
    start: Array  # int64[S] where each state's batch begins in `counts`, or -1 if it has none
    counts: Array
    room: Poissons

    def draw(self, cards: Cards, chain: Chain, layout: Layout, phase: int, wanted: Array, least: float) -> None:
        """Draw the batches of the phase's nodes that have only fresh cards, and want at least `least` of them."""
        size = 0
        for s in range(layout.states):
            self.start[s] = size if wanted[s] >= least and not cards.top[np.uint64(phase + s)] else -1
            if self.start[s] >= 0:
                row, mean = chain.row[np.uint64(phase + s)], float(wanted[s])
                chance, means = layout.chance[layout.first[row] : layout.first[row + 1]], self.room.means[size:]
                for j in range(chance.size):
                    means[j] = mean * chance[j]
                size += chance.size
        if size:
            poissons(chain.rng, self.room, size)
            chain.clock.work += POISSON_COST * size + 200


class Exact(NamedTuple):
    """In place of `Rough` where that does not pay, so that it need not be compiled."""

    start: Array
    counts: Array

    def draw(self, cards: Cards, chain: Chain, layout: Layout, phase: int, wanted: Array, least: float) -> None:
        """No batch is drawn ahead."""


def new_rough(layout: Layout, reluctance: float) -> Rough | Exact:
    """Short rows gain little, and their nodes' rates are too uneven to pay the debts that rough turning leaves. On a
    long cycle the number of tokens would wander far on the way round. A `reluctance` of 0 overrides both."""
    nodes, start = layout.site.size, np.full(layout.states, -1)
    if reluctance and (layout.region[-1] < reluctance * LONG_ROW * nodes or nodes > _LONG_CYCLE * layout.states**2):
        return Exact(start, np.empty(0, np.int64))
    room = new_poissons(int(np.diff(layout.region[:: layout.states]).max()))
    return Rough(start, room.counts, room)
