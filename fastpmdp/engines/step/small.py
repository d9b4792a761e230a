"""Stepping a small chain by bytes.

The first byte of the 62 random bits nearly always decides the next node. So a guide lists that node for each byte,
a step is a single load, and the other 54 bits are drawn only when they are needed.
"""

import numpy as np

from ...jit.kernels import helper, inline, signed
from ...sampling.rng import sfc64
from ..chain import STEP_COST, Chain
from ..layout import Layout, entry_for, next_phase, phase_of

_SPLIT = 255  # in the guide: one byte does not decide the next node
_LOW_BITS = 54


@inline
def _following(layout: Layout, node: int, row: int, entry: int) -> int:
    return next_phase(layout, phase_of(layout, node)) + layout.successor[np.uint64(layout.first[row] + entry)]


@helper
def step_by_bytes(chain: Chain, layout: Layout, until: int) -> None:
    """Step towards t = `until` in whole groups of eight steps, or to just before a play that has no budget left."""
    guide, tally, left, budget_of, rng, path = (
        chain.guide,
        chain.tally,
        chain.left,
        layout.budget,
        chain.rng,
        chain.path,
    )
    for x in range(chain.row.size):
        row, shift = chain.row[x], layout.shift[x]
        for byte in range(256):
            low, high = byte << _LOW_BITS, ((byte + 1) << _LOW_BITS) - 1
            threshold = layout.threshold[layout.table[row] + (low >> shift)]
            whole = (
                low >> shift == high >> shift
                and not low < threshold <= high
                and layout.first[row + 1] > layout.first[row]
            )
            guide[byte, x] = _following(layout, x, row, entry_for(layout, x, row, low)) if whole else _SPLIT
            tally[byte, x] = 0
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    node, spent, t = np.uint64(chain.clock.node), False, chain.clock.t
    for _ in range((until - t) // 8):
        word, a, b, c, counter = sfc64(a, b, c, counter)
        for _ in range(8):
            budget, top = np.uint64(budget_of[node]), word & np.uint64(255)
            spent = left[budget] == 0
            if spent:
                break
            left[budget] -= 1
            tally[top, node] += 1
            following = np.uint64(guide[top, node])
            if following == _SPLIT or path.size:
                row, random = chain.row[node], signed(top << np.uint64(_LOW_BITS))
                if following == _SPLIT:
                    rest, a, b, c, counter = sfc64(a, b, c, counter)
                    random |= signed(rest >> np.uint64(64 - _LOW_BITS))
                entry = entry_for(layout, signed(node), row, random)
                chain.counts[layout.region[node] + entry] += following == _SPLIT
                following = np.uint64(_following(layout, signed(node), row, entry))
                if path.size:
                    path[t], t = layout.first[row] + entry, t + 1
            node, word = following, word >> np.uint64(8)
        if spent:
            break
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    steps = 0
    for x in range(chain.row.size):
        for byte in range(256):
            count = signed(tally[byte, x])
            chain.visits[x] += count
            steps += count
            if guide[byte, x] != _SPLIT:
                chain.counts[layout.region[x] + entry_for(layout, x, chain.row[x], byte << _LOW_BITS)] += count
    chain.clock.work += STEP_COST / 2 * steps
    chain.clock.node, chain.clock.t = node, chain.clock.t + steps
