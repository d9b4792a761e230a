"""Stepping on a run's own alias tables, packed so that a large model's stay in the processor's cache.

A cell is one word: the leading bits of its threshold, its alias, and its own outcome. An outcome is an entry and
its state. Where the leading bits do not decide, the step falls back on the full tables, with the same random number.
Cells lie in the order (phase, cell, state), so that the lines which a step may need are known before its state is.
The layout of a cell belongs to this file alone.
"""

from typing import Any

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper, inline, prefetch, signed
from ...sampling.rng import bits62, sfc64
from ..chain import BLOCK, STEP_COST, Chain
from ..layout import ONE, Layout, entry_for, next_phase, phase_of

_FINE = 8  # bits of the threshold: each more halves the falls back, and takes room from the outcomes


@inline
def _width(cells: Array) -> int:
    """The bits of an outcome."""
    return (8 * cells.itemsize - _FINE) // 2


@helper
def pack(chain: Chain, layout: Layout) -> None:
    """Rewrite the cells of the nodes whose row has changed. A short row's cells are cut into equal parts."""
    chain.clock.direct = -1
    cells, bits, states, wide, full = chain.cells, layout.bits, layout.states, _width(chain.cells), ONE >> layout.bits
    for phase in range(0, chain.row.size, states):
        for s in range(states):
            row = chain.row[phase + s]
            if row == chain.packed[phase + s]:
                continue
            chain.packed[phase + s], parts = row, layout.shift[phase + s] + bits - 62
            last, table = layout.first[row + 1] - 1 - layout.first[row], layout.table[row]
            successor, threshold, alias = (
                layout.successor[layout.first[row] :],
                layout.threshold[table:],
                layout.alias[table:],
            )
            fits = parts >= 0 and 0 <= last < 1 << (wide - layout.state_bits)
            for i in range(1 << bits):
                cell = -1  # a row that is too long: all ones, which no outcome is
                if fits:
                    j = np.uint64(i >> parts)
                    share = min(max(threshold[j] - i * full, 0), full - 1) >> (62 - bits - _FINE)
                    own, other = min(i >> parts, last), signed(alias[j])
                    own, other = (
                        own << layout.state_bits | successor[np.uint64(own)],
                        other << layout.state_bits | successor[np.uint64(other)],
                    )
                    cell = (share << wide | other) << wide | own
                cells[np.uint64((phase << bits) + i * states + s)] = cell


@inline
def take(chain: Chain, layout: Layout, phase: int, state: int, word: Any, ahead: bool) -> tuple[int, int]:
    """The next state, and the place of the budget and count, that a random word gives at the node `phase + state`.

    A walk waits for each state in turn, so its cost is the latency from one to the next: one load, and a select
    without a branch. It fetches `ahead`. Unsigned indices spare Numba's test for negative ones.
    """
    cells, bits, wide, low = chain.cells, layout.bits & 63, _width(chain.cells), layout.state_bits & 63
    first = (phase << bits) + signed(word >> np.uint64(64 - bits)) * layout.states
    if ahead:
        prefetch(cells, first)
        prefetch(cells, first + layout.states - 1)
    node, cell = np.uint64(phase + state), cells[np.uint64(first + state)]
    excess = signed(cell >> np.uint64(2 * wide)) - signed((word << np.uint64(bits)) >> np.uint64(64 - _FINE))
    outcome = signed(cell >> np.uint64(wide & ((excess - 1) >> 63))) & ((1 << wide) - 1)
    state, entry = outcome & ((1 << low) - 1), outcome >> low
    if excess == 0 or outcome == (1 << wide) - 1:
        row = chain.row[node]
        entry = entry_for(layout, signed(node), row, signed(word >> np.uint64(2)))
        state = signed(layout.successor[np.uint64(layout.first[np.uint64(row)] + entry)])
    return state, layout.place[node] + entry


@inline
def _walk(chain: Chain, layout: Layout, steps: int) -> None:
    """Write the next steps into `chain.block`, whatever the budgets: the node, and the place."""
    rng, nodes, places = chain.rng, chain.block[0], chain.block[1]
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    phase = phase_of(layout, chain.clock.node)
    state = chain.clock.node - phase
    for i in range(steps):
        word, a, b, c, counter = sfc64(a, b, c, counter)
        nodes[i] = phase + state
        state, places[i] = take(chain, layout, phase, state, word, True)
        phase = next_phase(layout, phase)
    nodes[steps] = phase + state
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter


@inline
def _count(chain: Chain, steps: int) -> int:
    """Count the block's steps up to the first that has no budget left. Return how many that are.

    Some processors hold every load until the earlier stores' addresses are known, so these are read well ahead.
    """
    places, left, counts = chain.block[1], chain.left, chain.counts
    place, following = places[0], places[1]
    for i in range(steps):
        later, budget = places[np.uint64(i + 2)], np.uint64(place >> 32)
        if left[budget] == 0:
            return i
        left[budget] -= 1
        counts[np.uint32(place)] += 1
        place, following = following, later
    return steps


@helper
def step_packed(chain: Chain, layout: Layout, until: int) -> None:
    """Step until t = `until`, or to just before a play that has no budget left, a block at a time.

    It leaves `chain.visits` to `recount_visits`.
    """
    clock, rng, steps, start = chain.clock, chain.rng, 16, chain.clock.t
    while clock.t < until:
        steps, before = min(min(2 * steps, BLOCK), until - clock.t), (rng[0], rng[1], rng[2], rng[3])
        _walk(chain, layout, steps)
        made = _count(chain, steps)
        clock.t, clock.node = clock.t + made, chain.block[0, made]
        if made < steps:  # give back the random numbers that were not used
            rng[0], rng[1], rng[2], rng[3] = before
            for _ in range(made):
                bits62(rng)
            break
    clock.work += STEP_COST * (clock.t - start)


@inline
def recount_visits(chain: Chain, layout: Layout) -> None:
    """Bring `chain.visits` up to date, if there have been packed steps."""
    for node in range(chain.row.size if chain.clock.direct < 0 else 0):
        total = 0
        for k in range(np.uint64(layout.region[node]), np.uint64(layout.region[node + 1])):
            total += chain.counts[k]
        chain.visits[node] = total
