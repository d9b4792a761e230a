"""Taking draws back until the cursors are those of a first part of the true walk, whatever was guessed.

Once no node has used more draws than have arrived there, one token is left, at a node z. The used draws are then
those of the walk up to a visit to z, and besides a circulation that avoids z. A circulation would contain a cycle of
last draws. So when those form a tree with the root z, there is none. docs/reference/leaping.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, record
from ...jit.pulse import beat
from ...jit.structs import pin
from . import costs
from .cursors import last_target, move, take_back
from .stacks import HEADER, Stacks, free_words

_UNSEEN, _ON_PATH, _IN_TREE = range(3)
_WORDS_PER_DRAW = 2 * (HEADER + 1)  # to take one back, and to look at the one before it
_STATE = fields("allowed")  # draws that may still be taken back


class Repair(NamedTuple):
    stacks: Stacks
    state: Record
    mark: Array  # uint8[L·S]
    path: Array  # int64[L·S] the nodes that are _ON_PATH, in order


def new_repair(stacks: Stacks) -> Repair:
    nodes = stacks.used.size
    return pin(Repair(stacks, record(_STATE), np.zeros(nodes, np.uint8), np.zeros(nodes, np.int64)))


@helper
def _take_back(repair: Repair, node: int) -> int:
    repair.state.allowed -= 1
    beat(repair.stacks.chain.pulse, 1)
    return take_back(repair.stacks, node)


@inline
def _keep_to_budgets(repair: Repair) -> None:
    stacks, chain = repair.stacks, repair.stacks.chain
    for node in range(stacks.used.size):
        while chain.left[chain.layout.budget[node]] < 0 and stacks.used[node] > 0 and repair.state.allowed > 0:
            _take_back(repair, node)


@inline
def _fill_holes(repair: Repair) -> int:
    """Follow each hole along the last draws, taking them back, until it meets a token. Return the last token's node."""
    held = repair.stacks.held
    for node in range(held.size):
        while held[node] < 0 and repair.state.allowed > 0:
            hole = _take_back(repair, node)
            while held[hole] < 0 and repair.state.allowed > 0:
                hole = _take_back(repair, hole)
    root = 0
    for node in range(held.size):
        if held[node] > 0:
            root = node
    return root


@inline
def _pop_cycles(repair: Repair, root: int) -> None:
    """Follow the last draws from each node, and take back every cycle that they close (as in Wilson 1996)."""
    stacks, mark = repair.stacks, repair.mark
    for node in range(mark.size):
        mark[node] = _UNSEEN
    mark[root] = _IN_TREE
    for start in range(mark.size):
        node, length = start, 0
        while mark[node] != _IN_TREE and stacks.used[node] > 0 and repair.state.allowed > 0:
            if mark[node] == _UNSEEN:
                mark[node] = _ON_PATH
                repair.path[length] = node
                length += 1
                node = last_target(stacks, node)
            else:
                while mark[node] == _ON_PATH and repair.state.allowed > 0:
                    length -= 1
                    mark[repair.path[length]] = _UNSEEN
                    _take_back(repair, repair.path[length])
        for i in range(length):
            mark[repair.path[i]] = _IN_TREE


@helper
def make_true(repair: Repair, until: int, patience: float) -> bool:
    """Make the cursors a first part of the walk, and set the clock to its end.

    Return False, with the clock as it was, if that takes back more than `patience` draws or ends after `until`.
    """
    stacks, clock = repair.stacks, repair.stacks.chain.clock
    allowed = int(min(patience, free_words(stacks) // _WORDS_PER_DRAW - stacks.used.size))
    repair.state.allowed = allowed
    _keep_to_budgets(repair)
    root = _fill_holes(repair)
    _pop_cycles(repair, root)
    stacks.meter.work += costs.SINGLE * (stacks.used.size + allowed - repair.state.allowed)

    steps = 0
    for node in range(stacks.used.size):
        steps += stacks.used[node]
    if repair.state.allowed <= 0 or clock.t + steps > until:
        return False
    clock.t += steps
    clock.node = root
    return True


@helper
def retreat(stacks: Stacks) -> None:
    """The way out: move all cursors back to 0. That takes whole piles, and every draw stays on its stack."""
    for node in range(stacks.used.size):
        if stacks.used[node] > 0:
            move(stacks, node, -stacks.used[node])
            beat(stacks.chain.pulse, stacks.tally.size)
    stacks.meter.work += costs.long_leap_cost(stacks.chain, 0.0) / 2
