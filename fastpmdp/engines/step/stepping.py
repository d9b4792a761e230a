"""The step engine: one transition after another, until a budget or a deadline runs out."""

from typing import Any

import numpy as np

from ...core.jit import Array, helper, inline
from ...core.rng import sfc64
from ..chain import STEP_COST, Chain

CHUNK = 2**21  # the most steps in one call
_SPLIT = 255  # in the guide: one byte does not decide the next node
_LOW_BITS = 54


@helper
def step_by_aliases(chain: Chain, link_of: Array, budget_of: Array, until: int) -> None:
    """Step until t = `until`, or to just before a play that has no budget left.

    Each step waits for the one before, so its cost is the latency from one link to the next: a shift, one
    load and a select without a branch. Unsigned indices spare Numba's test for negative ones.
    """
    threshold, own, flip = chain.cells[0], chain.cells[1], chain.cells[2]
    left, visits, hits, rng = chain.left, chain.visits, chain.hits, chain.rng
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    link, t = link_of[chain.clock.node], chain.clock.t
    while t < until:
        node = np.uint64(link) >> np.uint64(38)
        budget = np.uint64(budget_of[node])
        if left[budget] == 0:
            break
        left[budget] -= 1
        visits[node] += 1
        word, a, b, c, counter = sfc64(a, b, c, counter)
        random = np.int64(word >> np.uint64(2))
        cell = np.uint64(((link >> 6) & 0xFFFFFFFF) + (random >> (link & 63)))
        aliased = (threshold[cell] - (random + 1)) >> 63  # all ones or all zeros
        link = own[cell] ^ (flip[cell] & aliased)
        hits[cell, aliased & 1] += 1
        t += 1
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    chain.clock.work += STEP_COST * (t - chain.clock.t)
    chain.clock.node, chain.clock.t = link >> 38, t


@inline
def _look_up(chain: Chain, link: int, random: Any) -> tuple[int, int, int]:
    """The alias cell that 62 random bits choose, whether they choose its alias, and the next node."""
    cell = ((link >> 6) & 0xFFFFFFFF) + (random >> (link & 63))
    aliased = int(random >= chain.cells[0, cell])
    return cell, aliased, (chain.cells[1, cell] ^ (chain.cells[2, cell] & -aliased)) >> 38


@helper
def step_by_bytes(chain: Chain, link_of: Array, budget_of: Array, until: int) -> None:
    """As `step_by_aliases`, for a small chain, in whole groups of eight steps.

    The first byte of the 62 random bits nearly always decides the next node. So a guide lists that node for each
    byte, a step is a single load, and the other 54 bits are drawn only when they are needed.
    """
    guide, tally, left, rng = chain.guide, chain.tally, chain.left, chain.rng
    for byte in range(256):
        for x in range(link_of.size):
            first = _look_up(chain, link_of[x], byte << _LOW_BITS)
            last = _look_up(chain, link_of[x], ((byte + 1) << _LOW_BITS) - 1)
            guide[byte, x], tally[byte, x] = (first[2] if first == last else _SPLIT), 0
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    node, spent = np.uint64(chain.clock.node), False
    for _ in range((until - chain.clock.t) // 8):
        word, a, b, c, counter = sfc64(a, b, c, counter)
        for _ in range(8):
            budget, top = np.uint64(budget_of[node]), word & np.uint64(255)
            spent = left[budget] == 0
            if spent:
                break
            left[budget] -= 1
            tally[top, node] += 1
            following = np.uint64(guide[top, node])
            if following == _SPLIT:
                low, a, b, c, counter = sfc64(a, b, c, counter)
                random = np.int64(top << np.uint64(_LOW_BITS) | low >> np.uint64(64 - _LOW_BITS))
                cell, aliased, found = _look_up(chain, link_of[node], random)
                chain.hits[cell, aliased] += 1
                following = np.uint64(found)
            node, word = following, word >> np.uint64(8)
        if spent:
            break
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter
    steps = 0
    for byte in range(256):
        for x in range(link_of.size):
            count = int(tally[byte, x])
            chain.visits[x] += count
            steps += count
            if guide[byte, x] != _SPLIT:
                cell, aliased, _ = _look_up(chain, link_of[x], byte << _LOW_BITS)
                chain.hits[cell, aliased] += count
    chain.clock.work += STEP_COST / 2 * steps
    chain.clock.node, chain.clock.t = node, chain.clock.t + steps


@helper
def step(chain: Chain, link_of: Array, budget_of: Array, until: int) -> None:
    """Step until t = `until`, at most `CHUNK` ahead, or to just before a play that has no budget left.

    A guide is built only after as many steps as would have paid for it.
    """
    trial = 512 * link_of.size
    if chain.guide.size and until - chain.clock.t > 2 * trial:
        step_by_aliases(chain, link_of, budget_of, chain.clock.t + trial)
        if chain.left[budget_of[chain.clock.node]] > 0:
            step_by_bytes(chain, link_of, budget_of, until)
    step_by_aliases(chain, link_of, budget_of, until)


@inline
def step_cost(chain: Chain) -> float:
    return STEP_COST / 2 if chain.guide.size else STEP_COST
