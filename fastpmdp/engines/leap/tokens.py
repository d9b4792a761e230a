"""Moving tokens round the cycle, and knowing when their moves add up to a walk.

One token stands on the current node. A node *fires* by turning cards, and sends one token along each. It may turn
more cards than it holds tokens, and then *owes* until it has fired without doing so. Once no node owes, one token
is left, and the cards turned are exactly those that stepping would have used, in as many steps, to end where that
token stands (docs/engines.md has the proof).
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, method, record
from ...sampling.rng import sfc64
from ..chain import STEP_COST, Chain, spend
from ..layout import Layout, is_full, next_phase
from ..step.packed import take
from .cards import Batch, Cards, has_room, label, turn, turn_one
from .rough import Exact, Rough

_STATE = fields("moves owing counted")  # moves: cards turned in this leap. counted: the log's end, as far as counted
_UNCOUNTED = 256  # single cards that may wait in the log before their budgets are looked at
_draw = method("draw")


class Tokens(NamedTuple):
    state: Record
    held: Array  # int64[L·S] negative for a debt
    owes: Array  # bool[L·S]
    loan: Array  # int64[S] cards that the gate's states turn in the next lap, if they hold fewer tokens
    holding: Array  # int64[S] what the phase that fires held
    wanted: Array  # int64[S] and the cards that it turns
    rough: Rough | Exact
    single: Array  # int64[most] the states of the tokens that move one by one


def new_tokens(layout: Layout, rough: Rough | Exact) -> Tokens:
    loan, holding, wanted = np.zeros((3, layout.states), np.int64)
    held, owes = np.zeros(layout.site.size, np.int64), np.zeros(layout.site.size, bool)
    return Tokens(
        record(_STATE), held, owes, loan, holding, wanted, rough, np.empty(256 + 64 * layout.states, np.int64)
    )


@inline
def _next_batch(
    tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, node: int, wanted: int, ahead: int
) -> Batch:
    if ahead < 0:
        return turn(cards, chain, layout, node, wanted)
    row, words, drawn, total = (
        chain.row[np.uint64(node)],
        cards.log[cards.state.logged :],
        tokens.rough.counts[ahead:],
        0,
    )
    length = layout.first[row + 1] - layout.first[row]
    if not has_room(cards, length):
        return Batch(-1, 0, False)
    for j in range(length):
        words[j] = drawn[j]
        total += drawn[j]
    return Batch(total, length, True)


@inline
def _fire(
    tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, node: int, wanted: int, ahead: int, onward: int
) -> int:
    """Turn about `wanted` cards of a node, and send their tokens on. Return how many, or -1 if the log is full."""
    successor = layout.successor[layout.first[np.uint64(chain.row[np.uint64(node)])] :]
    counts, held, turned, urn = chain.counts[layout.region[np.uint64(node)] :], tokens.held[onward:], 0, True
    while urn and turned < wanted:  # each batch from an urn holds at least one card
        urn = cards.top[np.uint64(node)] != 0
        batch, words = (
            _next_batch(tokens, cards, chain, layout, node, wanted - turned, ahead),
            cards.log[cards.state.logged :],
        )
        if batch.cards < 0:
            return -1
        if batch.counted and is_full(layout, batch.words):
            for j in range(batch.words):
                counts[j] += words[j]
                held[j] += words[j]
        else:
            for i in range(batch.words):
                kind, count = (i, words[i]) if batch.counted else (words[i], 1)
                counts[np.uint64(kind)] += count
                held[np.uint32(successor[np.uint64(kind)])] += count
        words[np.uint64(batch.words)] = label(node, batch)
        cards.state.logged += batch.words + 1
        spend(chain, layout, node, batch.cards)
        turned += batch.cards
        chain.clock.work += 6 * STEP_COST + 1.5 * batch.words
    return turned


@helper
def go_round(tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, gate: int, rough_from: float) -> bool:
    """Fire every phase once, in bulk, from the gate, whose states take their loans. False if the leap has broken."""
    state, held, phase = tokens.state, tokens.held, gate
    for _ in range(0, held.size, layout.states):
        onward = next_phase(layout, phase)
        for s in range(layout.states):  # a phase fires at once, even if it is also the next
            tokens.holding[s], held[np.uint64(phase + s)] = held[np.uint64(phase + s)], 0
            tokens.wanted[s] = max(tokens.holding[s], tokens.loan[s] * (phase == gate))
        _draw(tokens.rough, cards, chain, layout, phase, tokens.wanted, rough_from)
        for s in range(layout.states):
            holding, at, turned = tokens.holding[s], np.uint64(phase + s), 0
            if tokens.wanted[s] > 0:
                turned = _fire(tokens, cards, chain, layout, phase + s, tokens.wanted[s], tokens.rough.start[s], onward)
                state.moves += turned
                if turned < 0 or chain.left[np.uint64(layout.budget[at])] < 0:
                    return False
            if turned:
                state.owing += int(turned > holding) - int(tokens.owes[at])
                tokens.owes[at] = turned > holding
            held[at] += holding - turned
        phase = onward
    chain.clock.work += 4 * held.size
    return state.moves <= chain.clock.deadline - chain.clock.t


@inline
def _count_singles(tokens: Tokens, cards: Cards, chain: Chain) -> bool:
    """Count the single cards at the log's end. Return whether the budgets and the deadline still hold."""
    log, start, least = cards.log, tokens.state.counted, 0
    place, following = ~log[start], ~log[start + 1]
    for i in range(start, cards.state.logged):  # read ahead, as in `step.packed`
        later, budget = ~log[np.uint64(i + 2)], np.uint64(place >> 32)
        chain.left[budget] -= 1
        least |= chain.left[budget]
        chain.counts[np.uint32(place)] += 1
        place, following = following, later
    tokens.state.moves += cards.state.logged - start
    chain.clock.work += 1.5 * STEP_COST * (cards.state.logged - start)
    tokens.state.counted = cards.state.logged
    return least >= 0 and tokens.state.moves <= chain.clock.deadline - chain.clock.t


@inline
def _move_singles(tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, phase: int, moving: int) -> int:
    """Move each single token on from a phase, unless a debt there takes it. Return how many are left."""
    single, log, rng, kept, logged = tokens.single, cards.log, chain.rng, 0, cards.state.logged
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    for i in range(moving):
        node = np.uint64(phase + single[i])
        if tokens.owes[node]:
            if tokens.held[node] < 0:
                tokens.held[node] += 1
                continue
            tokens.owes[node] = False
            tokens.state.owing -= 1
        if cards.state.pooled and cards.top[node]:
            rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
            kind = turn_one(cards, rng, phase + single[i])
            a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
            state, place = int(layout.successor[layout.first[chain.row[node]] + kind]), layout.place[node] + kind
        else:
            word, a, b, c, counter = sfc64(a, b, c, counter)
            state, place = take(chain, layout, phase, single[i], word, False)
        single[np.uint64(kept)], log[np.uint64(logged + kept)] = state, ~place
        kept += 1
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    cards.state.logged += kept
    return kept


@helper
def collect(tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, gate: int, patience: float) -> int:
    """Move the tokens one by one, on the packed tables, until no node owes, or for `patience` moves.

    The first lap picks up those that lie along the way. Return the last token's node, or -1 if the leap has broken.
    """
    state, held, single, phase, moving = tokens.state, tokens.held, tokens.single, gate, 0
    state.counted, allowed, unswept = cards.state.logged, state.moves + patience, held.size
    while unswept > 0 or state.owing:  # every pass moves a token, or sweeps a phase
        for s in range(layout.states if unswept > 0 else 0):
            for _ in range(min(held[np.uint64(phase + s)], single.size - moving)):
                single[np.uint64(moving)], moving = s, moving + 1
                held[np.uint64(phase + s)] -= 1
            if held[np.uint64(phase + s)] > 0:  # the rest wait for the next lap
                unswept = held.size + layout.states
        unswept -= layout.states
        if not has_room(cards, moving) or state.moves > allowed:
            break
        moving, phase = _move_singles(tokens, cards, chain, layout, phase, moving), next_phase(layout, phase)
        if cards.state.logged > state.counted + _UNCOUNTED and not _count_singles(tokens, cards, chain):
            return -1
    whole = _count_singles(tokens, cards, chain) and unswept <= 0 and state.owing == 0
    return phase + single[0] if whole else -1
