"""One run's Markov chain under its current policy."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import Record, fields, helper, inline, record
from .layout import Layout, pair_index

NEVER = 2**62
SMALL = 64  # nodes whose guide fits in the processor's first cache
BLOCK = 256  # steps that are walked before their budgets are looked at: more waste more when one runs out
STEP_COST = 5.0  # rough nanoseconds, the unit of `clock.work`

# t: steps made. episode_end: the learner's deadline, as a value of t. deadline: that or the next checkpoint.
# overtime: a spent budget ends the episode after one more play, and not before it.
# pause_at, pausing: return to Python at this t, and after every episode.
# leap_from: step until this t. leaping: only the leap engine may go on.
# hiding: it has taken some budgets away, and wants to be called when one stops the steps. direct: see `adopt`.
_CLOCK = fields(
    "t horizon node episodes playing checkpoint episode_end deadline overtime pause_at pausing "
    "leap_from leaping hiding direct",
    "work",
)


class Chain(NamedTuple):
    clock: Record
    rng: Array  # uint64[4]
    row: Array  # int64[L·S] the row that each node draws from
    left: Array  # int64[M·S] the budgets: plays left in this episode
    visits: Array  # int64[L·S] plays that are not booked yet
    counts: Array  # int64[entries by `region`] the same by entry
    cells: Array  # uint32 or uint64[L·S·2**bits] each node's packed alias table, see `step.packed`
    packed: Array  # int64[L·S] the row that each node's cells were made from
    block: Array  # int64[2, BLOCK + 2] steps that are not counted yet
    guide: Array  # uint8[256, SMALL] for a small chain, see `step.small`; else empty
    tally: Array  # uint32[256, SMALL] how often each place of the guide was used
    path: Array  # int64[T] the entry that each step took, if that is wanted; else empty
    paid: Array  # [T] and its reward in [0, 1], where that is drawn step by step


def new_clock(start: int, horizon: int, leap_from: int = NEVER) -> Record:
    return record(_CLOCK, node=start, horizon=horizon, episode_end=NEVER, pause_at=NEVER, leap_from=leap_from)


def new_chain(layout: Layout, left: Array, clock: Record, rng: Array, path: Array, paid: Array) -> Chain:
    nodes = layout.site.size
    row, packed = np.full((2, nodes), -1, np.int64)
    visits, counts = np.zeros(nodes, np.int64), np.zeros(layout.region[-1], np.int64)
    cells = np.zeros(nodes << layout.bits, np.uint32 if layout.state_bits + layout.bits <= 12 else np.uint64)
    small = nodes <= SMALL and int((1 << 62 - layout.shift).sum()) <= 16 * nodes
    guide, tally = (np.empty((256 * small, SMALL), kind) for kind in (np.uint8, np.uint32))
    block = np.zeros((2, BLOCK + 2), np.int64)
    return Chain(clock, rng, row, left, visits, counts, cells, packed, block, guide, tally, path, paid)


@helper
def adopt(chain: Chain, layout: Layout, policy: Array) -> None:
    """Switch to a policy [M·S]. Its tables are packed after as many steps as would have paid for that."""
    stale = 0
    for node in range(chain.row.size):
        chain.row[node] = row = pair_index(layout, layout.site[node], policy[np.uint64(layout.budget[node])])
        stale += row != chain.packed[node]
    chain.clock.direct = stale + ((stale << layout.bits) >> 3)


@inline
def can_play(chain: Chain, layout: Layout) -> bool:
    return chain.left[np.uint64(layout.budget[np.uint64(chain.clock.node)])] > 0


@inline
def spend(chain: Chain, layout: Layout, node: int, count: int) -> None:
    """Count plays of a node, or with a negative count take them back."""
    chain.visits[np.uint64(node)] += count
    chain.left[np.uint64(layout.budget[np.uint64(node)])] -= count
