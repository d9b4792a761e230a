"""Stepping a small chain by bytes.

The first byte of the 62 random bits nearly always decides the next node. So a guide lists that node for each byte,
a step is a single load, and the other 54 bits are drawn only when they are needed.
"""

import numpy as np

from ...jit.kernels import helper, inline, signed
from ...sampling.rng import load_state, sfc64, store_state
from ..aliases import place_of
from ..chain import BYTE, Chain, entries_of
from ..layout import Layout, entry_for, next_phase, phase_of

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
def step_by_bytes(chain: Chain, until: int) -> None:
    """Step towards t = `until` in whole groups of eight steps, or to just before a play that has no budget left."""
    layout, path = chain.layout, chain.path.entry
    _write_guide(chain)
    rng = load_state(chain.rng)
    node, t = chain.clock.node, chain.clock.t
    spent = False
    for _ in range((until - t) // _STEPS_PER_WORD):
        word, rng = sfc64(rng)
        for _ in range(_STEPS_PER_WORD):
            budget = layout.budget[node]
            spent = chain.left[budget] == 0
            if spent:
                break
            chain.left[budget] -= 1
            byte = signed(word & np.uint64(BYTE - 1))
            word >>= np.uint64(8)
            chain.tally[byte, node] += 1
            following = signed(chain.guide[byte, node])
            if following == _UNDECIDED or path.size:
                row, random = chain.row[node], byte << _LOW_BITS
                if following == _UNDECIDED:
                    rest, rng = sfc64(rng)
                    random |= signed(rest >> np.uint64(64 - _LOW_BITS))
                entry = entry_for(layout, node, row, random)
                if following == _UNDECIDED:
                    chain.counts[layout.region[node] + entry] += 1
                    following = _following(layout, node, row, entry)
                if path.size:
                    path[t] = layout.first[row] + entry
                    t += 1
            node = following
        if spent:
            break
    store_state(chain.rng, rng)
    chain.clock.node = node
    chain.clock.t += _count_tally(chain)
