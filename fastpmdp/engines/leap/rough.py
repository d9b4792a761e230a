"""Moving cursors roughly: over a Poisson number of fresh draws, whose counts by entry are independent Poisson counts.

Those are drawn for many nodes at once, by vectors, at a fifth of the cost of a multinomial. The mean falls a little
short of what a node wants. The rest waits for the next sweep, and its successors are told to expect it.
"""

import math
from typing import NamedTuple

from ...arrays import Array
from ...jit.kernels import inline, kernel
from ...jit.structs import pin
from ...sampling.counts import Poissons, new_poissons, poissons
from ..chain import entries_of
from ..layout import is_full
from . import costs
from .cursors import use_batch
from .stacks import USED, Stacks, new_batch

_GROUP = 400  # entries that are drawn together, so that the sampler's arrays stay in the first cache


class Rough(NamedTuple):
    stacks: Stacks
    nodes: Array  # int64[S] those that wait
    wanted: Array  # [L·S] see `guessing.Guess`
    due: Array  # [L·S] likewise
    shortfall: float
    room: Poissons


def new_rough(stacks: Stacks, nodes: Array, wanted: Array, due: Array, shortfall: float) -> Rough:
    return pin(Rough(stacks, nodes, wanted, due, shortfall, new_poissons(_GROUP + stacks.tally.size)))


@inline
def _set_means(rough: Rough, node: int, start: int) -> int:
    """Write a node's means from `start` on, and return where they end."""
    first, length = entries_of(rough.stacks.chain, node)
    chance, means = rough.stacks.chain.layout.chance[first:], rough.room.means[start:]
    wanted = rough.wanted[node]
    mean = max(wanted - rough.shortfall * math.sqrt(wanted), wanted / 2)
    for j in range(length):
        means[j] = mean * chance[j]
    return start + length


@inline
def _use_counts(rough: Rough, node: int, start: int) -> int:
    """Make a batch of a node's counts, which lie from `start` on, and return where they end."""
    stacks, layout = rough.stacks, rough.stacks.chain.layout
    first, length = entries_of(stacks.chain, node)
    drawn, size = rough.room.counts[start:], 0
    for j in range(length):
        size += drawn[j]
    if size > 0:
        counts = stacks.words[new_batch(stacks, node, USED, size, length) :]
        for j in range(length):
            counts[j] = drawn[j]
        use_batch(stacks, node, drawn, size, 1)

    rough.wanted[node] -= size
    rest, chance = rough.wanted[node], layout.chance[first:]
    due = rough.due[stacks.onward[node] :]
    if is_full(layout, length):
        for j in range(length):
            due[j] += rest * chance[j]
    else:
        for j in range(length):
            due[layout.successor[first + j]] += rest * chance[j]
    return start + length


@kernel
def draw_roughly(rough: Rough, waiting: int) -> int:
    """Move the cursors of the first `waiting` of `rough.nodes`. Return the number of counts that were drawn."""
    done = drawn = 0
    while done < waiting:
        end, size = done, 0
        while end < waiting and size < _GROUP:
            size = _set_means(rough, rough.nodes[end], size)
            end += 1
        poissons(rough.stacks.chain.rng, rough.room, size)
        drawn += size
        size = 0
        for i in range(done, end):
            size = _use_counts(rough, rough.nodes[i], size)
        done = end
    rough.stacks.meter.work += costs.POISSON * drawn
    return drawn
