"""The step engine: one transition after another, until a budget or a deadline runs out.

It steps directly on the shared tables at first, and then on packed tables or, if the chain is small, by bytes.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..jit.kernels import helper, inline, prefetch, signed
from ..sampling.rng import bits62, load_state, sfc64, store_state
from .chain import BLOCK, BYTE, Chain, can_play, entries_of, spend
from .layout import ONE, RANDOM_BITS, Layout, entry_for, next_phase, phase_of, place_of

CHUNK = 2**21  # the most steps in one call
_GUIDE_STEPS = 512  # per node: the steps that would have paid for a guide


@helper
def step_directly(chain: Chain, until: int) -> None:
    """Step on the shared tables until t = `until`, or to just before a play that has no budget left."""
    layout, clock = chain.layout, chain.clock
    node, t = clock.node, clock.t
    phase = phase_of(layout, node)
    while t < until and chain.left[layout.budget[node]] > 0:
        row = chain.row[node]
        first = layout.first[row]
        prefetch(layout.successor, first)
        entry = entry_for(layout, node, row, bits62(chain.rng))
        spend(chain, node, 1)
        chain.counts[layout.region[node] + entry] += 1
        if chain.path.entry.size:
            chain.path.entry[t] = first + entry
        phase = next_phase(layout, phase)
        node = phase + layout.successor[first + entry]
        t += 1
    clock.node, clock.t = node, t


@helper
def step_by_aliases(chain: Chain, until: int) -> None:
    """As `step_directly`, by the same draws, and on packed tables once `state.direct` steps have been made."""
    clock, state = chain.clock, chain.state
    if not state.packed:
        start = clock.t
        step_directly(chain, until if chain.path.entry.size else min(until, start + state.direct))
        state.direct = max(0, state.direct - (clock.t - start))
        if clock.t == until or not can_play(chain):
            return
        pack(chain)
    step_packed(chain, until)


@helper
def step(chain: Chain, until: int) -> None:
    """Step until t = `until`, at most `CHUNK` ahead, or to just before a play that has no budget left."""
    trial = _GUIDE_STEPS * chain.row.size
    if chain.guide.size and until - chain.clock.t > 2 * trial:
        step_by_aliases(chain, chain.clock.t + trial)
        if can_play(chain):
            step_by_bytes(chain, until)
    step_by_aliases(chain, until)


# Stepping on a run's own alias tables, packed so that a large model's stay in the processor's cache
#
# A cell is one word: the leading bits of its threshold, its alias, and its own outcome. An outcome is an entry and
# its state. Where the leading bits do not decide, the step falls back on the full tables, with the same random number.
# Cells lie in the order (phase, cell, state), so that the lines which a step may need are known before its state is.

_FINE = 8  # bits of the threshold: each more halves the falls back, and takes room from the outcomes
_TOO_LONG = -1  # the cell of a row that does not fit: all ones, which no outcome is
_FIRST_BLOCK = 32  # steps; blocks then double, so that a short episode wastes few


@inline
def _width(cells: Array) -> int:
    """The bits of an outcome."""
    return (8 * cells.itemsize - _FINE) // 2


@inline
def _pack_node(chain: Chain, phase: int, state: int) -> None:
    """Write one node's cells. A short row's cells are cut into equal parts."""
    layout, node = chain.layout, phase + state
    bits, wide = layout.bits, _width(chain.cells)
    first, length = entries_of(chain, node)
    table, full = layout.table[chain.row[node]], ONE >> bits
    shift = layout.shift[node]
    parts = shift + bits - RANDOM_BITS
    fits = parts >= 0 and 0 < length <= 1 << (wide - layout.state_bits)
    for i in range(1 << bits):
        cell = _TOO_LONG
        if fits:
            j = i >> parts
            threshold = j << shift | place_of(layout.cells[table + j], shift)
            share = min(max(threshold - i * full, 0), full - 1) >> (RANDOM_BITS - bits - _FINE)
            own, other = min(j, length - 1), layout.cells[table + j] >> shift
            own = own << layout.state_bits | layout.successor[first + own]
            other = other << layout.state_bits | layout.successor[first + other]
            cell = (share << wide | other) << wide | own
        chain.cells[(phase << bits) + i * layout.states + state] = cell


@helper
def pack(chain: Chain) -> None:
    """Rewrite the cells of the nodes whose row has changed."""
    states = chain.layout.states
    for phase in range(0, chain.row.size, states):
        for s in range(states):
            if chain.packed[phase + s] != chain.row[phase + s]:
                chain.packed[phase + s] = chain.row[phase + s]
                _pack_node(chain, phase, s)
    chain.state.packed = True


@inline
def _take(chain: Chain, phase: int, state: int, word: Any) -> tuple[int, int]:
    """The next state, and the place of the budget and count, that a random word gives at the node `phase + state`.

    A walk waits for each state in turn, so its cost is the latency from one to the next: one load, and a select
    without a branch.
    """
    layout, cells = chain.layout, chain.cells
    bits, low = layout.bits & 63, layout.state_bits & 63  # masked, so that no shift needs a test
    wide, node = _width(cells), phase + state
    first = (phase << bits) + signed(word >> np.uint64(64 - bits)) * layout.states
    prefetch(cells, first)
    prefetch(cells, first + layout.states - 1)
    cell = cells[first + state]
    excess = signed(cell >> np.uint64(2 * wide)) - signed((word << np.uint64(bits)) >> np.uint64(64 - _FINE))
    outcome = signed(cell >> np.uint64(wide & ((excess - 1) >> 63))) & ((1 << wide) - 1)
    state, entry = outcome & ((1 << low) - 1), outcome >> low
    if excess == 0 or outcome == (1 << wide) - 1:
        row = chain.row[node]
        entry = entry_for(layout, node, row, signed(word >> np.uint64(64 - RANDOM_BITS)))
        state = signed(layout.successor[layout.first[row] + entry])
    return state, layout.place[node] + entry


@inline
def _walk(chain: Chain, steps: int) -> None:
    """Write the next steps into `chain.buffer`, whatever the budgets: the node, and the place."""
    nodes, places = chain.buffer[0], chain.buffer[1]
    rng = load_state(chain.rng)
    phase = phase_of(chain.layout, chain.clock.node)
    state = chain.clock.node - phase
    for i in range(steps):
        word, rng = sfc64(rng)
        nodes[i] = phase + state
        state, places[i] = _take(chain, phase, state, word)
        phase = next_phase(chain.layout, phase)
    nodes[steps] = phase + state
    store_state(chain.rng, rng)


@inline
def _count(chain: Chain, steps: int) -> int:
    """Count the buffer's steps up to the first that has no budget left. Return how many that are.

    Some processors hold every load until the earlier stores' addresses are known, so these are read well ahead.
    """
    places = chain.buffer[1]
    place, following = places[0], places[1]
    for i in range(steps):
        later, budget = places[i + 2], place >> 32
        if chain.left[budget] == 0:
            return i
        chain.left[budget] -= 1
        chain.counts[np.uint32(place)] += 1
        place, following = following, later
    return steps


@helper
def step_packed(chain: Chain, until: int) -> None:
    """Step until t = `until`, or to just before a play that has no budget left, a block at a time.

    It leaves `chain.visits` to `recount_visits`.
    """
    clock, block = chain.clock, _FIRST_BLOCK
    while clock.t < until:
        steps = min(block, until - clock.t)
        before = load_state(chain.rng)
        _walk(chain, steps)
        made = _count(chain, steps)
        clock.t += made
        clock.node = chain.buffer[0, made]
        if made < steps:  # give back the random numbers that were not used
            store_state(chain.rng, before)
            for _ in range(made):
                bits62(chain.rng)
            break
        block = min(2 * block, BLOCK)


@inline
def recount_visits(chain: Chain) -> None:
    """Bring `chain.visits` up to date, if there have been packed steps."""
    if not chain.state.packed:
        return
    region = chain.layout.region
    for node in range(chain.row.size):
        total = 0
        for k in range(region[node], region[node + 1]):
            total += chain.counts[k]
        chain.visits[node] = total


# Stepping a small chain by bytes
#
# The first byte of the 62 random bits nearly always decides the next node. So a guide lists that node for each byte,
# a step is a single load, and the other 54 bits are drawn only when they are needed.

_UNDECIDED = 255  # in the guide: one byte does not decide the next node
_LOW_BITS = 54
_STEPS_PER_WORD = 8


@inline
def _following(layout: Layout, node: int, row: int, entry: int) -> int:
    return next_phase(layout, phase_of(layout, node)) + layout.successor[layout.first[row] + entry]


@inline
def _write_guide(chain: Chain) -> None:
    layout = chain.layout
    for node in range(chain.row.size):
        row, shift = chain.row[node], layout.shift[node]
        has_entries = entries_of(chain, node)[1] > 0
        for byte in range(BYTE):
            low, high = byte << _LOW_BITS, ((byte + 1) << _LOW_BITS) - 1
            threshold = place_of(layout.cells[layout.table[row] + (low >> shift)], shift)
            is_split = place_of(low, shift) < threshold <= place_of(high, shift)
            if has_entries and low >> shift == high >> shift and not is_split:
                chain.guide[byte, node] = _following(layout, node, row, entry_for(layout, node, row, low))
            else:
                chain.guide[byte, node] = _UNDECIDED
            chain.tally[byte, node] = 0


@inline
def _count_tally(chain: Chain) -> int:
    """Add the tally to the chain's counts, and return its sum. Undecided steps have counted their entries already."""
    layout, steps = chain.layout, 0
    for node in range(chain.row.size):
        for byte in range(BYTE):
            count = signed(chain.tally[byte, node])
            chain.visits[node] += count
            steps += count
            if chain.guide[byte, node] != _UNDECIDED:
                chain.counts[layout.region[node] + entry_for(layout, node, chain.row[node], byte << _LOW_BITS)] += count
    return steps


@helper
def _step_in_full(chain: Chain, node: int, byte: int) -> int:
    """The next node, where a step's entry is needed: because the byte does not decide it, or for the path."""
    layout, row = chain.layout, chain.row[node]
    is_undecided = chain.guide[byte, node] == _UNDECIDED
    rest = bits62(chain.rng) >> RANDOM_BITS - _LOW_BITS if is_undecided else 0
    entry = entry_for(layout, node, row, byte << _LOW_BITS | rest)
    chain.counts[layout.region[node] + entry] += is_undecided
    if chain.path.entry.size:
        chain.path.entry[chain.clock.t] = layout.first[row] + entry
        chain.clock.t += 1
    return _following(layout, node, row, entry)


@helper
def _walk_by_bytes(chain: Chain, words: int) -> None:
    """The loop alone, with its arrays as locals, so that all of it stays in registers."""
    budgets, left = chain.layout.budget, chain.left
    guide, tally = chain.guide, chain.tally
    first_in_full = 0 if chain.path.entry.size else _UNDECIDED
    node = chain.clock.node
    for _ in range(words):
        word, rng = sfc64(load_state(chain.rng))
        store_state(chain.rng, rng)
        for _ in range(_STEPS_PER_WORD):
            budget = budgets[node]
            if left[budget] == 0:
                chain.clock.node = node
                return
            left[budget] -= 1
            byte = signed(word & np.uint64(BYTE - 1))
            word >>= np.uint64(8)
            tally[byte, node] += 1
            following = signed(guide[byte, node])
            node = following if following < first_in_full else _step_in_full(chain, node, byte)
    chain.clock.node = node


@inline
def step_by_bytes(chain: Chain, until: int) -> None:
    """Step towards t = `until` in whole groups of eight steps, or to just before a play that has no budget left."""
    start = chain.clock.t
    _write_guide(chain)
    _walk_by_bytes(chain, (until - start) // _STEPS_PER_WORD)
    chain.clock.t = start + _count_tally(chain)
