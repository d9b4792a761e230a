"""Each node's stack of independent next-state cards, from which cards can be turned in bulk and put back.

The trajectory is a function of the stacks. Turning a batch reveals how many cards of each kind it holds, but
not their order, so a batch that is put back is an urn in uniformly random order. A stack is thus a list of
urns above endless fresh cards.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, record, signed
from ...sampling.rng import below, binomial, bits62, sfc64
from ..chain import BLOCK, STEP_COST, Chain, can_play, spend
from ..layout import ONE, Layout, choose_entry, entry_for, next_phase, phase_of

# Rough nanoseconds for one kind's share of a batch, and for one card. They decide which way a batch is drawn.
BINOMIAL_COST, POISSON_COST, CARD_COST = 55.0, 16.0, 3.5
_MAX_SPLITS = 10_000  # each split leaves about the square root of the mismatch before it

# logged: words in the log. pooled: rows of the pool in use. fresh: its last used row. free: its list of freed rows.
_STATE = fields("logged pooled fresh free")
# A row of the pool is an urn's cards of one kind. `last` marks the urn's last row, and `below` leads down the stack.
_ROW = fields("kind count last below")


class Cards(NamedTuple):
    """The log holds what this leap has turned, oldest first.

    A batch is its words, and then its `label`. A single card is one word: the complement of its `Layout.place`.
    """

    state: Record
    log: Array  # int64[capacity + 2]
    pool: Array  # _ROW[capacity + 1]; row 0 stands for none
    top: Array  # int64[L·S] each stack's first row
    withheld: Array  # int64[L·S] budgets, between `hide_urns` and `show_urns`


class Batch(NamedTuple):
    cards: int
    words: int
    counted: bool  # its words are a count for each kind, and not the kind of each card


def new_cards(layout: Layout, capacity: int) -> Cards:
    top, withheld = np.zeros((2, layout.site.size), np.int64)
    return Cards(record(_STATE), np.empty(capacity + 2, np.int64), np.empty(capacity + 1, _ROW), top, withheld)


@inline
def label(node: int, batch: Batch) -> int:
    return node << 33 | batch.words << 1 | batch.counted


@inline
def drop_urns(cards: Cards) -> None:
    """Forget the unused cards. That is unbiased only at the end of an episode, which they did not decide."""
    for node in range(cards.top.size if cards.state.pooled else 0):
        cards.top[node] = 0
    cards.state.pooled = cards.state.fresh = cards.state.free = 0


@inline
def has_room(cards: Cards, words: int) -> bool:
    """Whether these words fit, and with them the whole log if it must be put back."""
    return cards.state.logged + cards.state.pooled + words < cards.pool.size - 1


@helper
def _push(cards: Cards, node: int, kind: int, count: int, last: bool) -> None:
    state, at = cards.state, cards.state.free
    if at:
        state.free = cards.pool[at].below
    else:
        at = state.fresh = state.fresh + 1
    row = cards.pool[at]
    row.kind, row.count, row.last, row.below = kind, count, last, cards.top[node]
    cards.top[node] = at
    state.pooled += 1


@helper
def _size(pool: Array, at: int) -> int:
    """The number of cards in the urn that starts at this row."""
    size = pool[at].count
    while not pool[at].last:
        at = pool[at].below
        size += pool[at].count
    return size


@helper
def _pop(cards: Cards, node: int) -> None:
    """Remove a node's top urn, and those below it that a split has left empty."""
    state, pool, done = cards.state, cards.pool, False
    while not done:
        at = cards.top[node]
        under = cards.top[node] = pool[at].below
        done = pool[at].last != 0 and (under == 0 or _size(pool, under) > 0)
        pool[at].below, state.free = state.free, at
        state.pooled -= 1


@helper
def turn_one(cards: Cards, rng: Array, node: int) -> int:
    """The next card of a node's top urn."""
    pool, at = cards.pool, cards.top[node]
    size = _size(pool, at)
    pick = below(rng, size)
    while pick >= pool[at].count:
        pick -= pool[at].count
        at = pool[at].below
    pool[at].count -= 1
    if size == 1:
        _pop(cards, node)
    return pool[at].kind


@helper
def _turn_urn(cards: Cards, rng: Array, node: int, wanted: int, length: int) -> Batch:
    """Turn some of the `wanted` cards from the top urn: all of it, once splits have made it small enough.

    A split gives each card a uniform position in [0, 1]. Those before wanted/size are a binomial share of each kind.
    """
    pool, words = cards.pool, cards.log[cards.state.logged :]
    for _ in range(_MAX_SPLITS):
        if not has_room(cards, 2 * length):
            return Batch(-1, 0, False)
        at, last, moved = cards.top[node], 0, 0
        size = _size(pool, at)
        if size <= wanted:
            for j in range(length):
                words[j] = 0
            while not last:
                words[pool[at].kind] += pool[at].count
                last, at = pool[at].last, pool[at].below
            _pop(cards, node)
            return Batch(size, length, True)
        if wanted <= 2:
            words[0] = turn_one(cards, rng, node)
            return Batch(1, 1, False)
        while not last:
            share = binomial(rng, pool[at].count, float(wanted), float(size - wanted))
            if share > 0:
                pool[at].count -= share
                _push(cards, node, pool[at].kind, share, moved == 0)
                moved += share
            last, at = pool[at].last, pool[at].below
    raise RuntimeError("splitting an urn reached its cap")


@inline
def _tally_cards(chain: Chain, layout: Layout, node: int, count: int, tally: Array) -> None:
    rng, row, kinds = chain.rng, chain.row[node], chain.block[0]
    table, shift = layout.table[row], layout.shift[node]
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    for start in range(0, count, BLOCK):
        for i in range(min(BLOCK, count - start)):
            word, a, b, c, counter = sfc64(a, b, c, counter)
            random = signed(word >> np.uint64(2))
            j = random >> (shift & 63)
            kinds[i] = choose_entry(layout, np.uint64(table + j), j, random)
        kind, following = kinds[0], kinds[1]
        for i in range(min(BLOCK, count - start)):  # read ahead, as in `step.packed`
            later = kinds[np.uint64(i + 2)]
            tally[np.uint64(kind)] += 1
            kind, following = following, later
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter


@inline
def turn(cards: Cards, chain: Chain, layout: Layout, node: int, wanted: int) -> Batch:
    """Turn a node's next `wanted` cards, or from an urn some of them, into the log's free end.

    The batch's `cards` is -1 if the log is full.
    """
    row, rng, words = chain.row[np.uint64(node)], chain.rng, cards.log[cards.state.logged :]
    first = layout.first[np.uint64(row)]
    length = layout.first[np.uint64(row + 1)] - first
    if cards.top[np.uint64(node)]:
        chain.clock.work += BINOMIAL_COST * min(wanted, 4 * length)
        return _turn_urn(cards, rng, node, wanted, length)
    if not has_room(cards, length):
        return Batch(-1, 0, False)
    if wanted <= length:
        for i in range(wanted):
            words[i] = entry_for(layout, node, row, bits62(rng))
        chain.clock.work += 2 * CARD_COST * wanted
        return Batch(wanted, wanted, False)
    singly, exactly = CARD_COST * wanted, BINOMIAL_COST * (length - 1)
    if singly < exactly:
        for j in range(length):
            words[j] = 0
        _tally_cards(chain, layout, node, wanted, words)
        chain.clock.work += singly
    else:
        rest, left = ONE, wanted
        for j in range(length):  # a multinomial, as each kind's binomial share of what the kinds before it left
            weight = layout.weight[np.uint64(first + j)]
            rest -= weight
            words[j] = binomial(rng, left, float(weight), float(rest))
            left -= words[j]
        chain.clock.work += exactly
    return Batch(wanted, length, True)


@helper
def put_back(cards: Cards, chain: Chain, layout: Layout) -> None:
    """Undo the plays in the log, and return its batches to their stacks, last first."""
    chain.clock.work += 2 * STEP_COST * cards.state.logged
    while cards.state.logged:
        mark = cards.log[cards.state.logged - 1]
        if mark < 0:
            place, node, above = ~mark & (2**32 - 1), 0, chain.row.size
            while above - node > 1:  # the node whose region holds it
                middle = (node + above) // 2
                node, above = (middle, above) if layout.region[middle] <= place else (node, middle)
            cards.state.logged -= 1
            chain.counts[place] -= 1
            spend(chain, layout, node, -1)
            _push(cards, node, place - layout.region[node], 1, True)
            continue
        node, words, counted, returned = mark >> 33, (mark >> 1) & (2**32 - 1), mark & 1, 0
        cards.state.logged -= words + 1
        for i in range(words):
            word = cards.log[cards.state.logged + i]
            kind, count = (i, word) if counted else (word, 1)
            if count:
                chain.counts[layout.region[node] + kind] -= count
                _push(cards, node, kind, count, returned == 0)
                returned += count
        spend(chain, layout, node, -returned)


@helper
def step_through_urns(cards: Cards, chain: Chain, layout: Layout, until: int) -> None:
    """Single steps that take cards from the urns first, for as long as there are any."""
    clock = chain.clock
    start, phase = clock.t, phase_of(layout, clock.node)
    while clock.t < until and cards.state.pooled and can_play(chain, layout):
        node = clock.node
        row = chain.row[node]
        kind = turn_one(cards, chain.rng, node) if cards.top[node] else entry_for(layout, node, row, bits62(chain.rng))
        spend(chain, layout, node, 1)
        chain.counts[layout.region[node] + kind] += 1
        phase = next_phase(layout, phase)
        clock.node = phase + layout.successor[layout.first[row] + kind]
        clock.t += 1
    clock.work += 4 * STEP_COST * (clock.t - start)


@inline
def hide_urns(cards: Cards, chain: Chain, layout: Layout) -> None:
    """Take away the budgets of the nodes at which urns linger, so that the step engine stops before them."""
    for node in range(chain.row.size):
        cards.withheld[node] = chain.left[layout.budget[node]] if cards.top[node] else 0
        chain.left[layout.budget[node]] -= cards.withheld[node]
    chain.clock.hiding = 1


@inline
def show_urns(cards: Cards, chain: Chain, layout: Layout) -> None:
    for node in range(chain.row.size if chain.clock.hiding else 0):
        chain.left[layout.budget[node]] += cards.withheld[node]
    chain.clock.hiding = 0
