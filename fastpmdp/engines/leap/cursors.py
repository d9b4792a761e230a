"""Moving the cursors of the stacks.

A draw that is used sends a token on to its next state, and one that is taken back sends a hole.
"""

from ...arrays import Array
from ...jit.kernels import helper, inline, signed
from ..chain import entries_of, spend
from ..layout import is_full
from .stacks import BATCH, HEADER, NO_PILE, SEEN, SIZE, START, USED, Stacks, new_string, pop, push, split, take_one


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
    for i in range(0, size - 3, 4):  # read ahead, as in `step.packed`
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
