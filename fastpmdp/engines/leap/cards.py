"""Each node's stack of independent next-state cards, from which cards can be turned in bulk and put back.

The trajectory is a function of the stacks. Turning a batch reveals how many cards of each kind it holds, but
not their order, so a batch that is put back is an urn in uniformly random order. A stack is thus a list of
urns above endless fresh cards.
"""

from typing import NamedTuple

import numpy as np

from ...core.jit import Array, Record, fields, helper, inline, record
from ...core.rng import below, binomial
from ..chain import STEP_COST, Chain, can_play, draw, next_phase, spend
from ..layout import ONE, Layout
from ..step.stepping import step

BINOMIAL_COST = 12 * STEP_COST
_DRAWS_PER_BINOMIAL = 10
_MAX_SPLITS = 10_000  # each split leaves about the square root of the mismatch before it

_STATE = fields("logged pooled fresh free")
_KIND, _COUNT, _LAST, _NEXT = range(4)
_NODE = _NEXT


class Cards(NamedTuple):
    """A heap is some cards of one kind: (entry of the row, count, whether it ends its batch, link)."""

    state: Record  # heaps in the log and in urns; the pool's first unused row, and its list of freed ones
    log: Array  # int64[capacity, 4] what this leap has turned, oldest first; the link is the node
    pool: Array  # int64[capacity + 1, 4] the urns; the link is the heap below, and row 0 stands for none
    top: Array  # int64[L·S]
    tally: Array  # int64[longest row]
    withheld: Array  # int64[L·S] budgets, while `step_on` hides them


def new_cards(layout: Layout, capacity: int) -> Cards:
    log, pool = np.empty((capacity, 4), np.int64), np.empty((capacity + 1, 4), np.int64)
    tally = np.zeros(np.diff(layout.first).max(), np.int64)
    top, withheld = np.zeros((2, layout.link.size), np.int64)
    return Cards(record(_STATE), log, pool, top, tally, withheld)


@helper
def drop_urns(cards: Cards) -> None:
    """Forget the unused cards. That is unbiased only at the end of an episode, which they did not decide."""
    cards.state.pooled = cards.state.fresh = cards.state.free = 0
    for node in range(cards.top.size):
        cards.top[node] = 0


@inline
def _has_room(cards: Cards, heaps: int) -> bool:
    """Whether these heaps fit, and with them the whole log if it must be put back."""
    return cards.state.logged + cards.state.pooled + heaps <= len(cards.log)


@inline
def _push(cards: Cards, node: int, kind: int, count: int, last: int) -> None:
    state, pool = cards.state, cards.pool
    heap = state.free
    if heap:
        state.free = pool[heap, _NEXT]
    else:
        heap = state.fresh = state.fresh + 1
    pool[heap, _KIND], pool[heap, _COUNT], pool[heap, _LAST], pool[heap, _NEXT] = kind, count, last, cards.top[node]
    cards.top[node] = heap
    state.pooled += 1


@inline
def _size(pool: Array, heap: int) -> int:
    """The number of cards in the urn that starts at `heap`."""
    size = pool[heap, _COUNT]
    while not pool[heap, _LAST]:
        heap = pool[heap, _NEXT]
        size += pool[heap, _COUNT]
    return size


@helper
def _pop(cards: Cards, node: int) -> None:
    """Remove a node's top urn, and those below it that a split has left empty."""
    state, pool = cards.state, cards.pool
    done = False
    while not done:
        heap = cards.top[node]
        below_it = cards.top[node] = pool[heap, _NEXT]
        done = pool[heap, _LAST] != 0 and (below_it == 0 or _size(pool, below_it) > 0)
        pool[heap, _NEXT], state.free = state.free, heap
        state.pooled -= 1


@inline
def _turn_one(cards: Cards, rng: Array, node: int) -> int:
    """The next card of a node's top urn."""
    pool, heap = cards.pool, cards.top[node]
    size = _size(pool, heap)
    pick = below(rng, size)
    while pick >= pool[heap, _COUNT]:
        pick -= pool[heap, _COUNT]
        heap = pool[heap, _NEXT]
    pool[heap, _COUNT] -= 1
    if size == 1:
        _pop(cards, node)
    return pool[heap, _KIND]


@helper
def _split(cards: Cards, rng: Array, node: int, wanted: int, size: int) -> None:
    """Cut the top urn in two, with about `wanted` cards above.

    Give each card a uniform position in [0, 1]: those before wanted/size are a binomial share of each kind.
    """
    pool, heap, moved, last = cards.pool, cards.top[node], 0, 0
    while not last:
        share = binomial(rng, pool[heap, _COUNT], float(wanted), float(size - wanted))
        if share > 0:
            pool[heap, _COUNT] -= share
            _push(cards, node, pool[heap, _KIND], share, moved == 0)
            moved += share
        last, heap = pool[heap, _LAST], pool[heap, _NEXT]


@inline
def _note(cards: Cards, node: int, kind: int, count: int, last: int) -> None:
    entry = cards.log[np.uint64(cards.state.logged)]
    entry[_KIND], entry[_COUNT], entry[_LAST], entry[_NODE] = kind, count, last, node
    cards.state.logged += 1


@helper
def _turn_urns(cards: Cards, rng: Array, node: int, count: int, length: int) -> int:
    """Log up to `count` cards from a node's urns. Return how many are still wanted, or -1 if the log is full."""
    pool = cards.pool
    for _ in range(_MAX_SPLITS + cards.state.pooled):
        heap = cards.top[node]
        if count == 0 or heap == 0:
            return count
        if not _has_room(cards, length):
            return -1
        size = _size(pool, heap)
        if size <= count:
            last = 0
            while not last:
                if pool[heap, _COUNT]:
                    _note(cards, node, pool[heap, _KIND], pool[heap, _COUNT], 0)
                last, heap = pool[heap, _LAST], pool[heap, _NEXT]
            cards.log[cards.state.logged - 1, _LAST] = 1
            _pop(cards, node)
            count -= size
        elif count <= 2:
            _note(cards, node, _turn_one(cards, rng, node), 1, 1)
            count -= 1
        else:
            _split(cards, rng, node, count, size)
    raise RuntimeError("splitting an urn reached its cap")


@inline
def turn(cards: Cards, chain: Chain, layout: Layout, node: int, count: int) -> bool:
    """Turn a node's next `count` cards into the log. Return False, having turned fewer, if the log is full."""
    row, rng = chain.row[node], chain.rng
    first = layout.first[row]
    length = layout.first[row + 1] - first
    if cards.top[node]:
        chain.clock.work += BINOMIAL_COST * min(count, 4 * length)
        count = _turn_urns(cards, rng, node, count, length)
    if count <= 0 or not _has_room(cards, length):
        return count == 0
    if count <= length:
        for _ in range(count):
            _note(cards, node, draw(rng, layout, node, row), 1, 1)
        return True
    if count < _DRAWS_PER_BINOMIAL * (length - 1):
        chain.clock.work += STEP_COST * count
        for _ in range(count):
            cards.tally[np.uint64(draw(rng, layout, node, row))] += 1
        for j in range(length):
            if cards.tally[j]:
                _note(cards, node, j, cards.tally[j], 0)
                cards.tally[j] = 0
    else:
        chain.clock.work += BINOMIAL_COST * (length - 1)
        rest = ONE
        for j in range(length):  # a multinomial, as each kind's binomial share of what the kinds before it left
            rest -= layout.weight[first + j]
            share = binomial(rng, count, float(layout.weight[first + j]), float(rest))
            if share:
                _note(cards, node, j, share, 0)
                count -= share
    cards.log[cards.state.logged - 1, _LAST] = 1
    return True


@inline
def logged(cards: Cards, i: int) -> tuple[int, int]:
    """The kind and count of heap i in the log."""
    return cards.log[np.uint64(i), _KIND], cards.log[np.uint64(i), _COUNT]


@helper
def put_back(cards: Cards, chain: Chain, layout: Layout) -> None:
    """Undo the plays in the log, and return its batches to their stacks, last first."""
    for i in range(cards.state.logged - 1, -1, -1):
        node, (kind, count) = cards.log[i, _NODE], logged(cards, i)
        spend(chain, layout, node, -count)
        chain.hits[layout.region[node] + kind, 0] -= count
        _push(cards, node, kind, count, cards.log[i, _LAST])
    chain.clock.work += 2 * STEP_COST * cards.state.logged
    cards.state.logged = 0


@helper
def _step_through_urns(cards: Cards, chain: Chain, layout: Layout, until: int) -> None:
    """Single steps that take cards from the urns first, for as long as there are any."""
    clock = chain.clock
    start, onward = clock.t, next_phase(layout, clock.node)
    while clock.t < until and cards.state.pooled and can_play(chain, layout):
        node = clock.node
        row = chain.row[node]
        kind = _turn_one(cards, chain.rng, node) if cards.top[node] else draw(chain.rng, layout, node, row)
        spend(chain, layout, node, 1)
        chain.hits[layout.region[node] + kind, 0] += 1
        clock.node = onward + layout.successor[layout.first[row] + kind]
        onward = onward + layout.states if onward + layout.states < chain.row.size else 0
        clock.t += 1
    clock.work += 4 * STEP_COST * (clock.t - start)


@helper
def step_on(cards: Cards, chain: Chain, layout: Layout, until: int) -> None:
    """Some single steps towards t = `until`, with the cards of the urns first.

    Urns can linger at rare nodes. Hiding those nodes' budgets makes the fast step engine stop before them.
    """
    left, nodes = chain.left, chain.row.size if cards.state.pooled else 0
    _step_through_urns(cards, chain, layout, min(until, chain.clock.t + 256 + 4 * nodes))
    for node in range(nodes):
        cards.withheld[node] = left[layout.budget[node]] if cards.top[node] else 0
        left[layout.budget[node]] -= cards.withheld[node]
    step(chain, layout.link, layout.budget, until)
    for node in range(nodes):
        left[layout.budget[node]] += cards.withheld[node]
