"""One run's Markov chain under its current policy."""

from typing import NamedTuple

import numpy as np

from ..core.jit import Array, Record, fields, helper, inline, record
from ..core.rng import bits62
from .layout import Layout, pair_index

NEVER = 2**62
SMALL = 64  # nodes whose guide fits in the processor's first cache
STEP_COST = 5.0  # rough nanoseconds, the unit of `clock.work`

_CLOCK = fields("t node deadline episode_end episodes playing checkpoint leap_from leaping", "work")


class Chain(NamedTuple):
    clock: Record  # t counts the steps made, and no engine passes `deadline`
    rng: Array  # uint64[4]
    row: Array  # int64[L·S] the row that each node draws from
    left: Array  # int64[M·S] the budgets: plays left in this episode
    visits: Array  # int64[L·S] plays in this episode
    cells: Array  # int64[3, cells] each node's alias table: threshold, its own link, and that xor the alias's link
    hits: Array  # int64[cells, 2] how often each cell gave its own entry, and its alias
    guide: Array  # uint8[256, SMALL] for a small chain, see `stepping`; else empty
    tally: Array  # uint32[256, SMALL] how often each place of the guide was used


def new_chain(layout: Layout, budgets: int, start: int, rng: Array, leap_from: int = NEVER) -> Chain:
    nodes, cells = layout.link.size, layout.region[-1]
    clock = record(_CLOCK, node=start, episode_end=NEVER, leap_from=leap_from)
    left, visits, tables, hits = (np.zeros(size, np.int64) for size in (budgets, nodes, (3, cells), (cells, 2)))
    shape = (256 if nodes <= SMALL and cells <= 16 * nodes else 0, SMALL)
    guide, tally = np.empty(shape, np.uint8), np.empty(shape, np.uint32)
    return Chain(clock, rng, np.full(nodes, -1, np.int64), left, visits, tables, hits, guide, tally)


@inline
def next_phase(layout: Layout, node: int) -> int:
    """The first node of the phase after this node's."""
    first = node - node % layout.states + layout.states
    return first if first < layout.link.size else 0


@helper
def adopt(chain: Chain, layout: Layout, policy: Array) -> None:
    """Switch to a policy [M·S]. A node's table is rewritten only if its action has changed."""
    for node in range(chain.row.size):
        site = layout.site[node]
        row = site if layout.mixed else pair_index(layout, site, policy[layout.budget[node]])
        if row != chain.row[node]:
            chain.row[node] = row
            links = layout.link[next_phase(layout, node) :]
            successor = layout.successor[layout.first[row] : layout.first[row + 1]]
            source, target = slice(layout.table[row], layout.table[row + 1]), layout.region[node]
            threshold, alias = layout.threshold[source], layout.alias[source]
            limit, own, flip = chain.cells[0][target:], chain.cells[1][target:], chain.cells[2][target:]
            for j in range(successor.size):  # the cells past these always yield their alias
                own[j] = links[np.uint32(successor[j])]
            for j in range(alias.size):
                limit[j], flip[j] = threshold[j], own[j] ^ own[np.uint32(alias[j])]


@inline
def can_play(chain: Chain, layout: Layout) -> bool:
    return chain.left[layout.budget[chain.clock.node]] > 0


@inline
def entry_for(layout: Layout, node: int, row: int, random: int) -> int:
    """The entry of a node's row, counted from the row's first, that 62 random bits choose."""
    j = random >> (layout.link[node] & 63)
    cell = np.uint64(layout.table[row] + j)
    return j ^ ((j ^ layout.alias[cell]) & ((layout.threshold[cell] - (random + 1)) >> 63))


@inline
def draw(rng: Array, layout: Layout, node: int, row: int) -> int:
    return entry_for(layout, node, row, bits62(rng))


@inline
def spend(chain: Chain, layout: Layout, node: int, count: int) -> None:
    """Count plays of a node, or with a negative count take them back."""
    chain.visits[node] += count
    chain.left[layout.budget[node]] -= count


@inline
def gather_hits(chain: Chain, layout: Layout, node: int) -> None:
    """Move a node's alias hits to their entries, after which hits[region + j, 0] counts entry j."""
    region, table = layout.region[node], layout.table[chain.row[node]]
    for j in range(layout.region[node + 1] - region):
        chain.hits[region + layout.alias[table + j], 0] += chain.hits[region + j, 1]
        chain.hits[region + j, 1] = 0
