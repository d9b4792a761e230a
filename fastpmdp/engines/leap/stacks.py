"""Each node's stack of independent draws from its row, with a cursor that moves both ways.

The walk is a function of the stacks: at its k-th visit to a node, it takes that node's k-th draw. The draws behind
the cursor are *used*. Those ahead of it are *seen*, if the cursor has been further, and beyond them lie fresh ones.

Either side of a cursor is a list of piles. A pile is a *string* of single draws in order, or a *batch*, of which
only the count of each entry is known. Given those its order is uniformly random, and is drawn as far as it is needed.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import Record, fields, helper, inline, record, signed
from ...jit.structs import pin
from ...sampling.counts import hypergeometric
from ...sampling.rng import below
from ..chain import Chain, entries_of, spend
from ..layout import is_full
from . import costs

USED, SEEN = 0, 1
NO_PILE = 0
# A pile's words: the next pile away from the cursor, its number of draws, and where they start among `draws`.
# A batch has BATCH there, and its counts follow.
_NEXT, SIZE, START = range(3)
HEADER = 3
BATCH = -1
_BASE_WORDS = 2**21
_PILES = 48  # that each node has room for: a search for a rare event halves its batches some thirty times

_STATE = fields("free end")  # the words that are not in use, within one half of them


class Stacks(NamedTuple):
    chain: Chain  # whose counts and budgets follow the cursors
    meter: Record
    state: Record
    words: Array  # int64[2·capacity] the piles. One half is in use, and `tidy` moves them to the other
    draws: Array  # int32: the same memory, where it holds single draws
    top: Array  # int64[L·S, 2] the piles next to each cursor, on the sides USED and SEEN
    used: Array  # int64[L·S] the cursors
    held: Array  # int64[L·S] arrivals less used draws: so many tokens, or if negative holes
    onward: Array  # int64[L·S] the first node of the next phase
    tally: Array  # int64[the longest row] scratch, all 0 between uses
    sums: Array  # [the longest row] scratch
    random: Array  # int64 scratch, for the longest string of fresh draws
    leading: Array  # uint16: the same memory


def capacity(entries: int, nodes: int) -> int:
    """The words that the piles of one leap may take."""
    return _BASE_WORDS + _PILES * (entries + HEADER * nodes)


def new_stacks(chain: Chain, meter: Record, room: int) -> Stacks:
    nodes, states = chain.row.size, chain.layout.states
    longest = np.diff(chain.layout.region).max()
    words = np.empty(2 * room, np.int64)
    random = np.empty(costs.SINGLES_PER_ENTRY * longest // 4 + 1, np.int64)
    stacks = Stacks(
        chain=chain,
        meter=meter,
        state=record(_STATE),
        words=words,
        draws=words.view(np.int32),
        top=np.zeros((nodes, 2), np.int64),
        used=np.zeros(nodes, np.int64),
        held=np.zeros(nodes, np.int64),
        onward=(np.arange(nodes) // states + 1) * states % nodes,
        tally=np.zeros(longest, np.int64),
        sums=np.empty(longest),
        random=random,
        leading=random.view(np.uint16),
    )
    return pin(stacks)


@inline
def drop_all(stacks: Stacks) -> None:
    """Forget the seen draws. That is unbiased only where the walk has stopped by a rule which was fixed before them."""
    for node in range(stacks.used.size):
        stacks.top[node, SEEN] = NO_PILE
    stacks.state.free = NO_PILE + 1
    stacks.state.end = stacks.words.size // 2


@inline
def rebase(stacks: Stacks) -> None:
    """Count the cursors from here on: the used draws are played for good, and one token stands where they have led."""
    for node in range(stacks.used.size):
        stacks.top[node, USED] = NO_PILE
        stacks.used[node] = stacks.held[node] = 0
    stacks.held[stacks.chain.clock.node] = 1


@inline
def free_words(stacks: Stacks) -> int:
    return stacks.state.end - stacks.state.free


# Piles. Whoever makes one has checked `free_words`.


@inline
def push(stacks: Stacks, node: int, side: int, pile: int) -> None:
    stacks.words[pile + _NEXT] = stacks.top[node, side]
    stacks.top[node, side] = pile


@inline
def pop(stacks: Stacks, node: int, side: int) -> int:
    pile = stacks.top[node, side]
    stacks.top[node, side] = stacks.words[pile + _NEXT]
    return pile


@inline
def _new_pile(stacks: Stacks, node: int, side: int, size: int, start: int, contents: int) -> int:
    pile = stacks.state.free
    stacks.state.free += HEADER + contents
    stacks.words[pile + SIZE] = size
    stacks.words[pile + START] = start
    push(stacks, node, side, pile)
    return pile


@inline
def new_string(stacks: Stacks, node: int, side: int, size: int) -> int:
    """Put a string of single draws next to the cursor, and return where they go in `draws`."""
    start = 2 * (stacks.state.free + HEADER)
    _new_pile(stacks, node, side, size, start, (size + 1) >> 1)
    return start


@inline
def new_batch(stacks: Stacks, node: int, side: int, size: int, length: int) -> int:
    """Put a batch of `size` draws next to the cursor, and return where its `length` counts go in `words`."""
    return _new_pile(stacks, node, side, size, BATCH, length) + HEADER


@helper
def _pick(stacks: Stacks, batch: int, length: int) -> int:
    """Take one draw out of a batch, at random."""
    words = stacks.words
    rank = below(stacks.chain.rng, words[batch + SIZE])
    entry = 0
    for j in range(length - 1):  # to the end, since leaving early would be a branch at random
        rank -= words[batch + HEADER + j]
        entry += rank >= 0
    words[batch + HEADER + entry] -= 1
    words[batch + SIZE] -= 1
    return entry


@helper
def split(stacks: Stacks, node: int, side: int, count: int) -> None:
    """Make the `count` draws next to the cursor a pile of their own. They are a part of the top pile."""
    words, pile = stacks.words, stacks.top[node, side]
    size, start = words[pile + SIZE], words[pile + START]
    _, length = entries_of(stacks.chain, node)
    if start != BATCH:
        # It shares the string's draws. Its one word is what a copy of them may need more: see `tidy`.
        _new_pile(stacks, node, side, count, start if side == SEEN else start + size - count, 1)
        words[pile + SIZE] -= count
        words[pile + START] += count if side == SEEN else 0
    elif costs.picks_pay(count, length):
        string = stacks.draws[new_string(stacks, node, side, count) :]
        for i in range(count):
            string[i] = _pick(stacks, pile, length)
        stacks.meter.work += costs.PICK * count
    else:
        whole, part = words[pile + HEADER :], stacks.words[new_batch(stacks, node, side, count, length) :]
        words[pile + SIZE] -= count
        for j in range(length):
            part[j] = hypergeometric(stacks.chain.rng, size, whole[j], count)
            size -= whole[j]
            count -= part[j]
            whole[j] -= part[j]
        stacks.meter.work += costs.HYPERGEOMETRIC * length
    poll(stacks.chain.interrupts, length)


@inline
def take_one(stacks: Stacks, node: int, side: int) -> int:
    """Remove the draw next to the cursor from a side that has one."""
    words, pile = stacks.words, stacks.top[node, side]
    size, start = words[pile + SIZE], words[pile + START]
    if size == 1:
        pop(stacks, node, side)
    if start == BATCH:
        return _pick(stacks, pile, entries_of(stacks.chain, node)[1])
    words[pile + SIZE] = size - 1
    if side == USED:
        return signed(stacks.draws[start + size - 1])
    words[pile + START] = start + 1
    return signed(stacks.draws[start])


@inline
def _copy_batch(stacks: Stacks, node: int) -> None:
    words, pile = stacks.words, pop(stacks, node, USED)
    _, length = entries_of(stacks.chain, node)
    counts = words[new_batch(stacks, node, SEEN, words[pile + SIZE], length) :]
    for j in range(length):
        counts[j] = words[pile + HEADER + j]


@inline
def _join_strings(stacks: Stacks, node: int) -> None:
    """Copy the strings up to the next batch as one, since a repair leaves a string for each draw."""
    words = stacks.words
    size, pile = 0, stacks.top[node, USED]
    while pile != NO_PILE and words[pile + START] != BATCH:
        size += words[pile + SIZE]
        pile = words[pile + _NEXT]
    string = stacks.draws[new_string(stacks, node, SEEN, size) :]
    while size > 0:
        pile = pop(stacks, node, USED)
        size -= words[pile + SIZE]
        for i in range(words[pile + SIZE]):
            string[size + i] = stacks.draws[words[pile + START] + i]


@helper
def tidy(stacks: Stacks) -> bool:
    """After `rebase`, copy the seen piles to the other half of the words. Return whether there are any."""
    words, state = stacks.words, stacks.state
    half = words.size // 2
    state.end = half if state.end > half else 2 * half
    start = state.free = state.end - half + 1
    for node in range(stacks.used.size):
        while stacks.top[node, SEEN] != NO_PILE:  # turn the list over, so that it can be rebuilt from its far end
            push(stacks, node, USED, pop(stacks, node, SEEN))
        while stacks.top[node, USED] != NO_PILE:
            if words[stacks.top[node, USED] + START] == BATCH:
                _copy_batch(stacks, node)
            else:
                _join_strings(stacks, node)
    poll(stacks.chain.interrupts, state.free - start)
    stacks.meter.work += costs.COPY * (state.free - start)
    return state.free > start


# Moving the cursors. A draw that is used sends a token on to its next state, and one that is taken back sends a hole.


@inline
def target(stacks: Stacks, node: int, entry: int) -> int:
    """The node that a draw leads to."""
    first, _ = entries_of(stacks.chain, node)
    return stacks.onward[node] + stacks.chain.layout.successor[first + entry]


@inline
def _shift_cursor(stacks: Stacks, node: int, count: int) -> None:
    stacks.used[node] += count
    stacks.held[node] -= count
    spend(stacks.chain, node, count)


@inline
def _send(stacks: Stacks, node: int, entry: int, count: int) -> int:
    stacks.chain.counts[stacks.chain.layout.region[node] + entry] += count
    following = target(stacks, node, entry)
    stacks.held[following] += count
    return following


@helper
def use_batch(stacks: Stacks, node: int, counts: Array, size: int, sign: int) -> None:
    """Move the cursor over `size` draws with these counts by entry: forwards if `sign` is 1, and back if it is -1."""
    chain, layout = stacks.chain, stacks.chain.layout
    first, length = entries_of(chain, node)
    played, held = chain.counts[layout.region[node] :], stacks.held[stacks.onward[node] :]
    if is_full(layout, length):
        for j in range(length):
            count = counts[j] if sign > 0 else -counts[j]
            played[j] += count
            held[j] += count
    else:
        for j in range(length):
            played[j] += sign * counts[j]
            held[layout.successor[first + j]] += sign * counts[j]
    _shift_cursor(stacks, node, sign * size)


@inline
def use_string(stacks: Stacks, node: int, string: Array, size: int, sign: int) -> None:
    """As `use_batch`, for single draws."""
    _, length = entries_of(stacks.chain, node)
    if 2 * size < length + 4:
        for i in range(size):
            _send(stacks, node, string[i], sign)
        _shift_cursor(stacks, node, sign * size)
        return
    tally = stacks.tally
    for i in range(0, size - 3, 4):  # read ahead, as in `stepping._count`
        four = (string[i], string[i + 1], string[i + 2], string[i + 3])
        for entry in four:
            tally[entry] += 1
    for i in range(size & -4, size):
        tally[string[i]] += 1
    use_batch(stacks, node, tally, size, sign)
    for j in range(length):
        tally[j] = 0


@helper
def _move_over_piles(stacks: Stacks, node: int, wanted: int) -> int:
    words, sign = stacks.words, 1 if wanted > 0 else -1
    side, other = (SEEN, USED) if wanted > 0 else (USED, SEEN)
    count = abs(wanted)
    while count > 0 and stacks.top[node, side] != NO_PILE:
        if words[stacks.top[node, side] + SIZE] > count:
            split(stacks, node, side, count)
        pile = pop(stacks, node, side)
        push(stacks, node, other, pile)
        size, start = words[pile + SIZE], words[pile + START]
        if start == BATCH:
            use_batch(stacks, node, words[pile + HEADER :], size, sign)
        else:
            use_string(stacks, node, stacks.draws[start:], size, sign)
        count -= size
    return count


@inline
def is_certain(stacks: Stacks, node: int) -> bool:
    """Whether a node has a single entry. Its draws are then all alike, and need no piles."""
    return entries_of(stacks.chain, node)[1] == 1


@inline
def move(stacks: Stacks, node: int, wanted: int) -> int:
    """Move a cursor back, or forwards over the seen draws. Return how many fresh ones are still wanted."""
    if is_certain(stacks, node):
        _send(stacks, node, 0, wanted)
        _shift_cursor(stacks, node, wanted)
        return 0
    if wanted > 0 and stacks.top[node, SEEN] == NO_PILE:
        return wanted
    return _move_over_piles(stacks, node, wanted)


@inline
def take_back(stacks: Stacks, node: int) -> int:
    """Move a cursor back by one draw, and return the node that it had led to."""
    entry = 0
    if not is_certain(stacks, node):
        entry = take_one(stacks, node, USED)
        stacks.draws[new_string(stacks, node, SEEN, 1)] = entry
    _shift_cursor(stacks, node, -1)
    return _send(stacks, node, entry, -1)


@inline
def last_target(stacks: Stacks, node: int) -> int:
    """The node that the last used draw leads to."""
    entry = 0
    if not is_certain(stacks, node):
        pile = stacks.top[node, USED]
        size, start = stacks.words[pile + SIZE], stacks.words[pile + START]
        if start == BATCH:
            entry = take_one(stacks, node, USED)
            stacks.draws[new_string(stacks, node, USED, 1)] = entry
        else:
            entry = signed(stacks.draws[start + size - 1])
    return target(stacks, node, entry)
