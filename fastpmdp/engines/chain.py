"""One run's Markov chain under its current policy."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.interrupts import Interrupts
from ..jit.kernels import Record, fields, helper, inline, record
from ..jit.structs import pin
from .layout import RANDOM_BITS, Layout, pair_index

SMALL = 64  # nodes whose guide fits in the processor's first cache
BLOCK = 256  # steps that are walked before their budgets are looked at: more waste more when one runs out
BYTE = 256  # values of the random byte that a guide is read by
_GUIDED_CELLS = 16  # per node, at most; with more, one byte decides too few steps
_NARROW_CELL = 12  # bits of an outcome that a packed cell of four bytes can hold
_CELLS_PER_STEP = 8  # that can be packed in the time which a packed step saves

# t: the steps made. node: where they have led. checkpoint: the next one's number. stop: the t at which play returns to
# Python, for a change of the model or of the learner's memory. pause: the t of the next call of `RunState.pause`.
_CLOCK = fields("t node checkpoint stop pause")
# episode: whose policy the rows are. direct: steps to make on the shared tables first. packed: the cells are in use.
_STATE = fields("episode direct packed")


class Path(NamedTuple):
    """Every step of a run, if that is wanted; else both arrays are empty."""

    entry: Array  # int64[T]
    paid: Array  # [T] the reward in [0, 1] where that is drawn step by step, and else NaN


class Chain(NamedTuple):
    layout: Layout
    clock: Record
    state: Record
    rng: Array  # uint64[4]
    row: Array  # int64[L·S] the row that each node draws from
    left: Array  # int64[M·S] the budgets: plays left in this episode
    visits: Array  # int64[L·S] plays that are not booked yet
    counts: Array  # int64[entries by `region`] the same by entry
    cells: Array  # uint32 or uint64[L·S·2**bits] each node's packed alias table, see `stepping`
    packed: Array  # int64[L·S] the row that each node's cells were made from
    buffer: Array  # int64[2, BLOCK + 2] nodes and places that wait to be counted
    guide: Array  # uint8[BYTE, SMALL] for a small chain, see `stepping`; else empty
    tally: Array  # uint32[BYTE, SMALL] how often each place of the guide was used
    path: Path
    interrupts: Interrupts


NO_PATH = pin(Path(np.empty(0, np.int64), np.empty(0)))


def new_path(horizon: int) -> Path:
    return pin(Path(np.empty(horizon, np.int64), np.full(horizon, np.nan)))


def new_clock(start: int) -> Record:
    return record(_CLOCK, node=start)


def new_chain(layout: Layout, left: Array, clock: Record, rng: Array, path: Path, interrupts: Interrupts) -> Chain:
    """A pinned chain that spends the budgets `left`."""
    nodes, bits = layout.site.size, layout.bits
    cell = np.uint32 if layout.state_bits + bits <= _NARROW_CELL else np.uint64
    is_small = nodes <= SMALL and (1 << RANDOM_BITS - layout.shift).sum() <= _GUIDED_CELLS * nodes
    guide_shape = (BYTE if is_small else 0, SMALL)
    chain = Chain(
        layout=layout,
        clock=clock,
        state=record(_STATE),
        rng=rng,
        row=np.empty(nodes, np.int64),
        left=left,
        visits=np.zeros(nodes, np.int64),
        counts=np.zeros(layout.region[-1], np.int64),
        cells=np.empty(nodes << bits, cell),
        packed=np.full(nodes, -1),  # no row yet
        buffer=np.zeros((2, BLOCK + 2), np.int64),
        guide=np.empty(guide_shape, np.uint8),
        tally=np.empty(guide_shape, np.uint32),
        path=path,
        interrupts=interrupts,
    )
    return pin(chain)


@helper
def adopt(chain: Chain, policy: Array, episode: int) -> None:
    """Switch to a policy [M·S]. Its tables are packed after as many steps as would have paid for that."""
    layout, stale = chain.layout, 0
    for node in range(chain.row.size):
        row = pair_index(layout, layout.site[node], policy[layout.budget[node]])
        chain.row[node] = row
        stale += row != chain.packed[node]
    chain.state.episode = episode
    chain.state.direct = stale + (stale << layout.bits) // _CELLS_PER_STEP
    chain.state.packed = False


@inline
def can_play(chain: Chain) -> bool:
    """Whether the current node has budget left."""
    return chain.left[chain.layout.budget[chain.clock.node]] > 0


@inline
def spend(chain: Chain, node: int, count: int) -> None:
    """Count plays of a node, or with a negative count take them back."""
    chain.visits[node] += count
    chain.left[chain.layout.budget[node]] -= count


@inline
def entries_of(chain: Chain, node: int) -> tuple[int, int]:
    """The first entry of the row that a node draws from, and how many it has."""
    first = chain.layout.first
    row = chain.row[node]
    return first[row], first[row + 1] - first[row]
