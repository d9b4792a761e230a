"""One run's Markov chain under its current policy, and the step engine."""

from typing import NamedTuple

import numpy as np

from ..jit import Array, Record, fields, helper, inline, record
from ..rng import bits62, sfc64
from .layout import Layout, pair_index

NEVER = 2**62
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


def new_chain(layout: Layout, budgets: int, start: int, rng: Array, leap_from: int = NEVER) -> Chain:
    nodes, cells = layout.link.size, layout.region[-1]
    clock = record(_CLOCK, node=start, episode_end=NEVER, leap_from=leap_from)
    counts = (np.zeros(size, np.int64) for size in (budgets, nodes, (3, cells), (cells, 2)))
    return Chain(clock, rng, np.full(nodes, -1, np.int64), *counts)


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
            first, last = layout.first[row], layout.first[row + 1] - 1
            table, region = layout.table[row], layout.region[node]
            for j in range(layout.table[row + 1] - table):
                own = links[layout.successor[min(first + j, last)]]
                chain.cells[0, region + j] = layout.threshold[table + j]
                chain.cells[1, region + j] = own
                chain.cells[2, region + j] = own ^ links[layout.successor[first + layout.alias[table + j]]]


@inline
def can_play(chain: Chain, layout: Layout) -> bool:
    return chain.left[layout.budget[chain.clock.node]] > 0


@helper
def step(chain: Chain, link_of: Array, budget_of: Array, until: int) -> None:
    """Step until t = `until`, or to just before a play that has no budget left.

    Each step waits for the one before, so its cost is the latency from one link to the next: a shift, one
    load and a select without a branch. Unsigned indices spare Numba's test for negative ones.
    """
    threshold, own, flip = chain.cells[0], chain.cells[1], chain.cells[2]
    left, visits, hits, rng = chain.left, chain.visits, chain.hits, chain.rng
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    link, t = link_of[chain.clock.node], chain.clock.t
    while t < until:
        node = np.uint64(link) >> np.uint64(38)
        budget = np.uint64(budget_of[node])
        if left[budget] == 0:
            break
        left[budget] -= 1
        visits[node] += 1
        word, a, b, c, counter = sfc64(a, b, c, counter)
        random = np.int64(word >> np.uint64(2))
        cell = np.uint64(((link >> 6) & 0xFFFFFFFF) + (random >> (link & 63)))
        aliased = (threshold[cell] - (random + 1)) >> 63  # all ones or all zeros
        link = own[cell] ^ (flip[cell] & aliased)
        hits[cell, aliased & 1] += 1
        t += 1
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    chain.clock.work += STEP_COST * (t - chain.clock.t)
    chain.clock.node, chain.clock.t = link >> 38, t


@inline
def draw(rng: Array, layout: Layout, node: int, row: int) -> int:
    """One random entry of a node's row, counted from the row's first."""
    random = bits62(rng)
    j = random >> (layout.link[node] & 63)
    cell = np.uint64(layout.table[row] + j)
    return j ^ ((j ^ layout.alias[cell]) & ((layout.threshold[cell] - (random + 1)) >> 63))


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
