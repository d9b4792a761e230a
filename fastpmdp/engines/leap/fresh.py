"""Moving a cursor over fresh draws: singly, or as one multinomial batch."""

import numpy as np

from ...jit.kernels import helper, signed
from ...sampling.rng import binomial, load_state, sfc64, store_state
from ..chain import entries_of
from ..layout import RANDOM_BITS, choose_entry
from . import costs
from .stacks import USED, Stacks, new_batch, new_string, use_batch, use_string

_LEADING = 16  # bits of a draw that nearly always decide it, so that one word serves four
_PER_WORD = 64 // _LEADING
_REST = RANDOM_BITS - _LEADING
OVERDRAWN = _PER_WORD // 2  # words beyond a string that `draw_singly` may write to


@helper
def draw_singly(stacks: Stacks, node: int, count: int) -> None:
    layout = stacks.chain.layout
    cells, shift = layout.table[stacks.chain.row[node]], layout.shift[node] & 63
    string = stacks.draws[new_string(stacks, node, USED, count) :]
    rng = load_state(stacks.chain.rng)
    for i in range(0, count, _PER_WORD):
        word, rng = sfc64(rng)
        for part in range(_PER_WORD):
            random = signed(np.uint16(word >> np.uint64(_LEADING * part))) << _REST
            j = random >> shift
            if np.uint64(layout.threshold[cells + j] - random - 1) < np.uint64(2**_REST - 1) or shift < _REST:
                rest, rng = sfc64(rng)
                random |= signed(rest >> np.uint64(64 - _REST))
                j = random >> shift
            string[i + part] = choose_entry(layout, cells + j, j, random)
    store_state(stacks.chain.rng, rng)
    use_string(stacks, node, string, count, 1)
    stacks.meter.work += costs.DRAW * count


@helper
def draw_batch(stacks: Stacks, node: int, count: int) -> None:
    """A multinomial, as each entry's binomial share of what the entries after it have left."""
    first, length = entries_of(stacks.chain, node)
    chance = stacks.chain.layout.chance[first:]
    counts = stacks.words[new_batch(stacks, node, USED, count, length) :]
    before = stacks.sums  # sums, and not differences from 1, so that a tiny chance keeps its digits
    before[0] = 0.0
    for j in range(1, length):
        before[j] = before[j - 1] + chance[j - 1]
    left = count
    for j in range(length - 1, 0, -1):
        counts[j] = binomial(stacks.chain.rng, left, chance[j], before[j])
        left -= counts[j]
    counts[0] = left
    use_batch(stacks, node, counts, count, 1)
    stacks.meter.work += costs.BINOMIAL * (length - 1)
