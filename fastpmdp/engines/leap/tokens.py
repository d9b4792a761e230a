"""Moving tokens round the cycle in bulk, and knowing when their moves add up to a walk.

One token stands on the current node. A node *fires* by turning cards, and sends one token along each. It may
turn more cards than it holds tokens, and is then in debt, or fewer. Its firing is *square* if it turned exactly as
many as it held. Once every node's last firing is square, one token is left, and the cards turned are exactly
those that stepping would have used, in as many steps, to end where that token stands (docs/engines.md has the proof).
"""

from typing import NamedTuple

import numpy as np

from ...core.jit import Array, Record, fields, helper, inline, record, signed
from ..chain import STEP_COST, Chain, spend
from ..layout import Layout, next_phase
from .cards import Cards, label, turn

BROKEN, OPEN, COMPLETE = -1, 0, 1
# moves: cards turned in this leap. occupied: length of `where`. owing: nodes that are `unsquare`.
# listed: all tokens lie in the phase that fires next, at the states in `where`.
_STATE = fields("moves occupied owing listed")


class Tokens(NamedTuple):
    state: Record
    held: Array  # int64[L·S] negative for a debt
    unsquare: Array  # bool[L·S]
    loan: Array  # int64[S] cards that the gate's states turn in the next lap, if they hold fewer tokens
    where: Array  # int64[S + 1] the states that fire next; the last place is spare
    firing: Array  # int64[S] those states while they fire
    holding: Array  # int64[S] and what they held


def new_tokens(layout: Layout) -> Tokens:
    loan, where, firing, holding = np.zeros((4, layout.states + 1), np.int64)
    nodes = layout.site.size
    return Tokens(record(_STATE), np.zeros(nodes, np.int64), np.zeros(nodes, bool), loan, where, firing, holding)


@inline
def _deliver(tokens: Tokens, words: Array, counted: bool, successor: Array, counts: Array, held: Array) -> None:
    """Count a batch, and add its tokens to `held` [S] of the next phase."""
    if tokens.state.listed:
        occupied = tokens.state.occupied
        for i in range(words.size):
            kind, count = (i, words[i]) if counted else (words[i], 1)
            s = np.uint32(successor[np.uint64(kind)])
            tokens.where[np.uint64(occupied)] = s  # kept only if the state is new, which spares a branch
            occupied += (held[s] <= 0) & (held[s] + count > 0)
            held[s] += count
            counts[np.uint64(kind)] += count
        tokens.state.occupied = occupied
    elif counted:
        for j in range(words.size):
            counts[j] += words[j]
            held[np.uint32(successor[j])] += words[j]
    else:
        for i in range(words.size):
            counts[np.uint64(words[i])] += 1
            held[np.uint32(successor[np.uint64(words[i])])] += 1


@inline
def _fire(
    tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, node: int, wanted: int, onward: int, roughly: bool
) -> int:
    """Turn about `wanted` cards of a node, and send their tokens on. Return how many, or -1 if the log is full."""
    successor = layout.successor[layout.first[np.uint64(chain.row[np.uint64(node)])] :]
    turned, urn = 0, True
    while urn and turned < wanted:  # each batch from an urn holds at least one card
        urn = cards.top[np.uint64(node)] != 0
        batch, start = turn(cards, chain, layout, node, wanted - turned, roughly), cards.state.logged
        if batch.cards < 0:
            return -1
        words, counts = cards.log[start : start + batch.words], chain.counts[layout.region[np.uint64(node)] :]
        _deliver(tokens, words, batch.counted, successor, counts, tokens.held[onward:])
        cards.log[np.uint64(start + batch.words)] = label(node, batch)
        cards.state.logged += batch.words + 1
        spend(chain, layout, node, batch.cards)
        turned += batch.cards
        chain.clock.work += 3 * STEP_COST + 1.5 * batch.words
    return turned


@inline
def _list_tokens(tokens: Tokens, phase: int, states: int, lending: bool) -> None:
    occupied = 0
    for s in range(states):
        tokens.where[np.uint64(occupied)] = s
        occupied += (tokens.held[np.uint64(phase + s)] > 0) | (lending & (tokens.loan[s] > 0))
    tokens.state.occupied = occupied


@helper
def go_round(
    tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, gate: int, laps: int, lending: bool, roughly: bool
) -> int:
    """Fire every phase in turn, for up to `laps` laps from the gate. `lending` and `roughly` are for a single lap.

    Return COMPLETE as soon as the leap is, BROKEN as soon as it breaks a budget, the deadline or the log, else OPEN.
    """
    state, held, room = tokens.state, tokens.held, chain.clock.deadline - chain.clock.t
    if lending:
        state.listed = 0
    for _ in range(laps):
        phase = gate
        for _ in range(0, held.size, layout.states):
            borrows, onward = lending and phase == gate, next_phase(layout, phase)
            if not state.listed:
                _list_tokens(tokens, phase, layout.states, borrows)
            sources, state.occupied = state.occupied, 0
            for i in range(sources):  # a phase fires at once, even if it is also the next
                node = np.uint64(phase + tokens.where[i])
                tokens.firing[i], tokens.holding[i], held[node] = tokens.where[i], held[node], 0
            for i in range(sources):
                s, holding = tokens.firing[i], tokens.holding[i]
                wanted, at = (max(holding, tokens.loan[s]) if borrows else holding), np.uint64(phase + s)
                turned = _fire(tokens, cards, chain, layout, phase + s, wanted, onward, roughly)
                state.moves += turned
                if turned < 0 or chain.left[np.uint64(layout.budget[at])] < 0 or state.moves > room:
                    return BROKEN
                held[at] += holding - turned
                state.owing += signed(turned != holding) - signed(tokens.unsquare[at])
                tokens.unsquare[at] = turned != holding
            phase = onward
        if not state.listed:
            _list_tokens(tokens, gate, layout.states, False)
            state.listed = not (lending or roughly)
        if state.owing == 0:  # then no debt is left either, and so one token
            return COMPLETE
    return OPEN
