"""`window=W`: statistics of the present block of ⌈W/8⌉ steps, and of the 7 before it.

A block needs only its counts, and not the order of its steps, so a learner with this window leaps. The statistics are
summed afresh from the blocks that stay, since subtracting the one that goes would leave its rounding behind for good.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.statistics import Statistics, add_rewards, counts_of
from ..jit.kernels import helper, inline, kernel
from ..jit.structs import pin

BLOCKS = 8


class Blocks(NamedTuple):
    """Each block's own part of the statistics. That of the present block is 0 until it ends."""

    stats: Statistics
    found: Array  # see `find_place`
    present: Array  # int64[1] its place in the ring
    visits: Array  # int64[pairs, BLOCKS]
    reward_sums: Array  # [pairs, BLOCKS]
    reward_scatter: Array  # [pairs, BLOCKS]
    counts: Array  # [as `stats.counts`, BLOCKS]
    moved: Array  # int32[S + 1] scratch: `found` after a row has closed its ranks, by `found` before


def new_blocks(stats: Statistics, found: Array) -> Blocks:
    by_pair = (stats.visits.size, BLOCKS)
    blocks = Blocks(
        stats=stats,
        found=found,
        present=np.zeros(1, np.int64),
        visits=np.zeros(by_pair, np.int64),
        reward_sums=np.zeros(by_pair),
        reward_scatter=np.zeros(by_pair),
        counts=np.zeros((stats.counts.size, BLOCKS)),
        moved=np.zeros(stats.shape[1] + 1, np.int32),
    )
    return pin(blocks)


def empty(blocks: Blocks) -> None:
    for array in (blocks.visits, blocks.reward_sums, blocks.reward_scatter, blocks.counts):
        array.fill(0)


@helper
def _sum_rewards(blocks: Blocks, pair: int) -> None:
    """Set a pair's visits and rewards in the statistics to those of the blocks."""
    stats = blocks.stats
    stats.visits[pair] = 0
    stats.rows.total[pair] = stats.reward_sums[pair] = stats.reward_scatter[pair] = 0.0
    for b in range(BLOCKS):
        if blocks.visits[pair, b]:
            add_rewards(
                stats, pair, blocks.visits[pair, b], blocks.reward_sums[pair, b], blocks.reward_scatter[pair, b]
            )


@inline
def _close_rewards(blocks: Blocks, pair: int, present: int) -> None:
    """The present block has what the others lack of the statistics: `add_rewards`, solved for its batch."""
    stats = blocks.stats
    visits, total, scatter = stats.visits[pair], stats.reward_sums[pair], stats.reward_scatter[pair]
    _sum_rewards(blocks, pair)
    count = visits - stats.visits[pair]
    if count:
        own = min(max(total - stats.reward_sums[pair], 0.0), count)
        add_rewards(stats, pair, count, own, 0.0)
        blocks.visits[pair, present], blocks.reward_sums[pair, present] = count, own
        blocks.reward_scatter[pair, present] = max(0.0, scatter - stats.reward_scatter[pair])


@inline
def _close_ranks(blocks: Blocks, pair: int) -> None:
    """A row lists only the successors that were seen, so take out those that have been forgotten."""
    rows, moved = blocks.stats.rows, blocks.moved
    first, length = rows.first[pair], 0
    for j in range(rows.length[pair]):
        moved[j + 1] = 0
        if rows.weight[first + j] > 0:
            rows.state[first + length], rows.weight[first + length] = rows.state[first + j], rows.weight[first + j]
            for b in range(BLOCKS):
                blocks.counts[first + length, b] = blocks.counts[first + j, b]
            length += 1
            moved[j + 1] = length
    if length == rows.length[pair]:
        return
    for k in range(first + length, first + rows.length[pair]):
        rows.weight[k] = 0.0
        for b in range(BLOCKS):
            blocks.counts[k, b] = 0.0
    for slot in range(first, rows.first[pair + 1]):
        blocks.found[slot] = moved[blocks.found[slot]]
    rows.length[pair] = length


@kernel
def slide(blocks: Blocks) -> None:
    """End the present block, and drop the oldest."""
    stats, present = blocks.stats, blocks.present[0]
    oldest = blocks.present[0] = (present + 1) % BLOCKS
    for pair in range(stats.visits.size):
        _close_rewards(blocks, pair, present)
        blocks.visits[pair, oldest] = 0
        _sum_rewards(blocks, pair)

        start, stop, stride = counts_of(stats, pair)
        for k in range(start, stop, stride):  # whole numbers, and so exact
            own = stats.counts[k]
            for b in range(BLOCKS):
                own -= blocks.counts[k, b]
            blocks.counts[k, present] = own
            stats.counts[k] -= blocks.counts[k, oldest]
            blocks.counts[k, oldest] = 0.0
        if not stats.table.size:
            _close_ranks(blocks, pair)
