"""A run's own alias tables, packed so that a large model's stay in the processor's cache.

A cell is one word: the leading bits of its threshold, then its alias's state, then its own. Its hits are counted in
two bytes. Where the leading bits do not decide, the step falls back on the full tables, with the same random number.
The layout of a cell belongs to this file alone.
"""

import numpy as np

from ...core.jit import helper, inline, signed
from ...core.rng import sfc64
from ..chain import STEP_COST, Chain
from ..layout import ONE, Layout, entry_for, next_phase, phase_of


@inline
def _widths(chain: Chain, layout: Layout) -> tuple[int, int]:
    """The bits for a state, and for the threshold. The state of all ones marks a row that is too long to pack."""
    if chain.cells.itemsize == 8:
        return 25, 13
    return (8, 16) if layout.states < 2**8 else (12, 8)


@inline
def _entry(layout: Layout, node: int, row: int, cell: int, aliased: int) -> int:
    """The entry that a node's packed cell yields."""
    j = cell >> (layout.shift[np.uint64(node)] + layout.bits - 62)
    return j + aliased * (layout.alias[np.uint64(layout.table[np.uint64(row)] + j)] - j)


@helper
def pack(chain: Chain, layout: Layout) -> None:
    """Rewrite the cells of the nodes whose row has changed. A short row's cells are cut into equal parts."""
    bits, (wide, fine) = layout.bits, _widths(chain, layout)
    full = ONE >> bits
    for node in range(chain.row.size):
        row = chain.row[node]
        if row == chain.packed[node]:
            continue
        chain.packed[node], cells = row, chain.cells[node << bits :]
        first, last, table = layout.first[row], layout.first[row + 1] - 1, layout.table[row]
        parts = layout.shift[node] + bits - 62
        for i in range(1 << bits):
            if parts < 0 or last < first:
                cells[i] = (1 << 2 * wide) - 1
                continue
            cell = np.uint64(table + (i >> parts))
            share = min(max(layout.threshold[cell] - i * full, 0), full - 1) >> (62 - bits - fine)
            own = signed(layout.successor[np.uint64(min(first + (i >> parts), last))])
            alias = signed(layout.successor[np.uint64(first + layout.alias[cell])])
            cells[i] = (share << wide | alias) << wide | own


@helper
def step_packed(chain: Chain, layout: Layout, until: int) -> None:
    """Step until t = `until`, or to just before a play that has no budget left.

    Each step waits for the one before, so its cost is the latency from one state to the next: one load, and a
    select without a branch. Unsigned indices spare Numba's test for negative ones.
    """
    cells, hits, left, visits, budget_of, rng = (
        chain.cells,
        chain.hits,
        chain.left,
        chain.visits,
        layout.budget,
        chain.rng,
    )
    bits, (wide, fine) = layout.bits & 63, _widths(chain, layout)
    mask = (1 << wide) - 1
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    phase, t = phase_of(layout, chain.clock.node), chain.clock.t
    state = chain.clock.node - phase
    while t < until:
        node = np.uint64(phase + state)
        budget = np.uint64(budget_of[node])
        if left[budget] == 0:
            break
        left[budget] -= 1
        visits[node] += 1
        word, a, b, c, counter = sfc64(a, b, c, counter)
        random = signed(word >> np.uint64(2))
        index = (state << bits) + ((phase << bits) | (random >> (62 - bits)))
        cell = signed(cells[np.uint64(index)])
        excess = cell - (((random >> (62 - bits - fine)) & ((1 << fine) - 1)) << 2 * wide)
        aliased = excess >> 63  # all ones or all zeros
        state = (cell >> (wide & aliased)) & mask
        hit = np.uint64(2 * index - aliased)
        if (excess >> 2 * wide) == 0 or state == mask or hits[hit] == 255:
            row = chain.row[node]
            entry = entry_for(layout, signed(node), row, random)
            carried = 0
            if (excess >> 2 * wide) != 0 and state != mask:
                carried, hits[hit] = signed(hits[hit]), 0
            chain.counts[np.uint64(layout.region[node] + entry)] += 1 + carried
            state = signed(layout.successor[np.uint64(layout.first[np.uint64(row)] + entry)])
        else:
            hits[hit] += 1
        phase = next_phase(layout, phase)
        t += 1
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    chain.clock.work += STEP_COST * (t - chain.clock.t)
    chain.clock.node, chain.clock.t = phase + state, t


@inline
def gather_hits(chain: Chain, layout: Layout, node: int) -> None:
    """Move a node's hits into `chain.counts`."""
    row, counts = chain.packed[node], chain.counts[layout.region[node] :]
    hits = chain.hits[(2 * node) << layout.bits :]
    for start in range(0, 2 << layout.bits, 8):
        some = 0
        for i in range(8):
            some |= hits[np.uint64(start + i)]
        if some:
            for i in range(start, start + 8):
                # A cell past the row's end never yields its own entry, and so adds nothing to entry 0.
                hit = signed(hits[np.uint64(i)])
                counts[np.uint64(_entry(layout, node, row, i >> 1, i & 1) * (hit > 0))] += hit
                hits[np.uint64(i)] = 0
