"""Moving a cursor over fresh draws: singly, or as one multinomial batch."""

from ...jit.kernels import helper, prefetch, signed
from ...sampling.rng import binomial, bits62, fill
from ..aliases import choose_entry, place_of
from ..chain import entries_of
from ..layout import RANDOM_BITS
from . import costs
from .cursors import use_batch, use_string
from .stacks import USED, Stacks, new_batch, new_string

_LEADING = 16  # bits of a draw that nearly always decide it, so that one word serves four
_REST = RANDOM_BITS - _LEADING
_PER_LINE = 8  # cells in a line of the processor's cache


@helper
def draw_singly(stacks: Stacks, node: int, count: int) -> None:
    layout, rng = stacks.chain.layout, stacks.chain.rng
    cells, shift = layout.cells[layout.table[stacks.chain.row[node]] :], layout.shift[node] & 63
    string = stacks.draws[new_string(stacks, node, USED, count) :]
    for j in range(0, min(1 << RANDOM_BITS - shift, _PER_LINE * count), _PER_LINE):
        prefetch(cells, j)
    fill(rng, stacks.random, (count + 3) >> 2)
    # The other bits matter only if these are the threshold's too, or do not even tell the cell.
    telling = place_of(-1, shift) >> _REST << _REST
    for i in range(count):
        random = signed(stacks.leading[i]) << _REST
        cell = cells[random >> shift]
        if (cell ^ random) & telling == 0:
            random |= bits62(rng) >> _LEADING
            cell = cells[random >> shift]
        string[i] = choose_entry(cell, random, shift)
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
