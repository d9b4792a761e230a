"""Leaping by elimination, at a cost that does not depend on how slowly the chain mixes.

Each symbol of the `reduced_chain` has a stack of independent choices, and the walk is a function of those stacks.
Expanding a symbol makes its choices in bulk, from the highest symbol down, and gives the counts of a stretch of the
walk. If the stretch breaks a budget or the deadline, it is split in two, given its counts, until the first step that
does so is found. What lies beyond is dropped, which is unbiased, since the walk up to there decides that step.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import Record, fields, helper, inline, kernel, record
from ...jit.structs import pin
from ...sampling.counts import hypergeometric, poisson
from ...sampling.dirichlet import gamma
from ...sampling.rng import binomial, uniform
from ..chain import Chain, can_play, spend
from . import costs
from .reduced_chain import LOOP, NONE, ReducedChain, build, new_reduced_chain

MAX_SYMBOLS = 2**20  # 136 bytes each
_MAX_SPLITS = 200  # for one symbol; at least every third split halves its count
_HALVING = 3
_STATE = fields("until built")  # built: the reduced chain is whole, and is that of `rows`


class Passage(NamedTuple):
    """A part of the walk, by symbol."""

    uses: Array  # int64[symbols] how often it is expanded
    yeses: Array  # int64[symbols] how often its rule then says yes


class Elimination(NamedTuple):
    chain: Chain
    meter: Record
    state: Record
    reduced: ReducedChain
    rows: Array  # int64[L·S] the reduced chain is kept for as long as the policy is
    whole: Passage  # holds the step that is looked for
    part: Passage  # its beginning
    need: Array  # int64[M·S] scratch, all 0 between uses


def new_elimination(chain: Chain, meter: Record) -> Elimination:
    nodes = chain.row.size
    capacity = min(MAX_SYMBOLS, 2 * (chain.counts.size + nodes) + nodes * (nodes + 1) ** 2)
    whole, part = (Passage(*np.zeros((2, capacity), np.int64)) for _ in range(2))
    reduced, rows = new_reduced_chain(chain.layout, capacity), np.zeros_like(chain.row)
    return pin(Elimination(chain, meter, record(_STATE), reduced, rows, whole, part, np.zeros_like(chain.left)))


@helper
def _draw(elimination: Elimination, symbol: int, uses: int, splitting: bool) -> int:
    """The yeses among a symbol's next `uses` expansions: fresh ones, or the first of those in the whole."""
    rule, rng = elimination.reduced.rules[symbol], elimination.chain.rng
    if rule.no == 0:
        return uses
    total, yeses = elimination.whole.uses[symbol], elimination.whole.yeses[symbol]
    if splitting and (uses == total or yeses == 0):
        return yeses
    elimination.meter.work += costs.SYMBOL_DRAW
    if rule.last != LOOP:
        return hypergeometric(rng, total, yeses, uses) if splitting else binomial(rng, uses, rule.yes, rule.no)
    share = gamma(rng, float(uses))
    if splitting:  # a beta-binomial
        return binomial(rng, yeses, share, gamma(rng, float(total - uses)))
    return poisson(rng, share * rule.yes / rule.no)  # a negative binomial


@helper
def _expand(elimination: Elimination, top: int, count: int, splitting: bool) -> None:
    """Set `part` to `count` expansions of the symbol `top`, which if `splitting` are the first ones of the whole."""
    uses, yeses = elimination.part.uses, elimination.part.yeses
    leaves = elimination.reduced.owner.size
    for symbol in range(max(top + 1, leaves)):
        uses[symbol] = yeses[symbol] = 0
    uses[top] = count
    for symbol in range(top, leaves - 1, -1):
        if uses[symbol]:
            rule = elimination.reduced.rules[symbol]
            yeses[symbol] = yes = _draw(elimination, symbol, uses[symbol], splitting)
            uses[rule.first] += yes
            if rule.direct != NONE:
                uses[rule.direct] += uses[symbol] - yes
            if rule.loop != NONE:
                uses[rule.loop] += yes
            if rule.last not in (NONE, LOOP):
                uses[rule.last] += yes
    elimination.meter.work += costs.SYMBOL_PASS * (top + leaves)
    poll(elimination.chain.interrupts, top + leaves)


@helper
def _share_that_fits(elimination: Elimination, stretch: Passage) -> float:
    """inf if a stretch keeps to the budgets and the deadline. Else the share of it that would, if it were even."""
    chain, need = elimination.chain, elimination.need
    layout, steps = chain.layout, 0
    for node in range(chain.row.size):
        for play in range(layout.region[node], layout.region[node + 1]):
            need[layout.budget[node]] += stretch.uses[play]
            steps += stretch.uses[play]
    room = elimination.state.until - chain.clock.t
    share = room / steps if steps > room else np.inf
    for x in range(need.size):
        if need[x] > chain.left[x]:
            share = min(share, chain.left[x] / need[x])
        need[x] = 0
    return share


@inline
def _play_part(elimination: Elimination) -> None:
    chain, owner = elimination.chain, elimination.reduced.owner
    for leaf in range(owner.size):
        uses = elimination.part.uses[leaf]
        if leaf < chain.counts.size:
            chain.counts[leaf] += uses
            spend(chain, owner[leaf], uses)
            chain.clock.t += uses
        elif uses:
            chain.clock.node = owner[leaf]  # the walk was stopped here


@helper
def _take(elimination: Elimination, top: int, count: int, splitting: bool) -> bool:
    """Expand `count` times `top`. If that fits, play it, and take it out of the whole. If not, it becomes the whole."""
    whole, part = elimination.whole, elimination.part
    _expand(elimination, top, count, splitting)
    fits = _share_that_fits(elimination, part) == np.inf
    for symbol in range(max(top + 1, elimination.reduced.owner.size)):
        whole.uses[symbol] = whole.uses[symbol] - part.uses[symbol] if fits else part.uses[symbol]
        whole.yeses[symbol] = whole.yeses[symbol] - part.yeses[symbol] if fits else part.yeses[symbol]
    if fits:
        _play_part(elimination)
    return fits


@inline
def _narrow_to_one(elimination: Elimination, symbol: int, count: int) -> None:
    """The whole is `count` expansions of a symbol. Play those that fit, and leave the first that does not."""
    half = count
    for split in range(_MAX_SPLITS):
        if count == 1:
            return
        share = _share_that_fits(elimination, elimination.whole)
        if split % _HALVING == _HALVING - 1:  # one long stay among many short ones defeats interpolation
            if 2 * count > half:
                share = 0.5
            half = count // 2
        first = max(1, min(count - 1, int(share * count)))
        count = count - first if _take(elimination, symbol, first, True) else first
    raise RuntimeError("the search for the end of an episode reached its cap")


@helper
def _descend(elimination: Elimination, symbol: int) -> None:
    """The whole is one expansion of `symbol`, and does not fit. Play it up to the first step that does not."""
    reduced = elimination.reduced
    while symbol >= reduced.owner.size:  # symbols only fall
        rule, count = reduced.rules[symbol], elimination.whole.yeses[symbol]
        if rule.last == LOOP:
            symbol = rule.first
            _narrow_to_one(elimination, symbol, count)
        elif count == 0:
            symbol = rule.direct
        elif rule.last == NONE or not _take(elimination, rule.first, 1, True):
            symbol = rule.first
        elif rule.loop != NONE and not _take(elimination, rule.loop, 1, True):
            symbol = rule.loop
        else:
            symbol = rule.last
    elimination.chain.clock.node = reduced.owner[symbol]


@helper
def _leave(reduced: ReducedChain, rng: Array, node: int) -> int:
    """One of the edges that a node had when it was eliminated, drawn by weight."""
    edges = reduced.edges
    total, at = 0.0, reduced.nodes[node].out
    while at != NONE:
        total += edges[at].weight
        at = edges[at].next_out
    mark, at = uniform(rng) * total, reduced.nodes[node].out
    while edges[at].next_out != NONE and mark >= edges[at].weight:
        mark -= edges[at].weight
        at = edges[at].next_out
    return at


@inline
def _walk(elimination: Elimination) -> None:
    """A walk is a node's loop, an edge to a node that was eliminated later, and so on."""
    chain, reduced = elimination.chain, elimination.reduced
    clock = chain.clock
    while clock.t < elimination.state.until and can_play(chain):
        edge = reduced.edges[_leave(reduced, chain.rng, clock.node)]
        for symbol in (reduced.nodes[clock.node].loop, edge.symbol):
            if symbol != NONE and not _take(elimination, symbol, 1, False):
                _descend(elimination, symbol)
                return
        if edge.target < chain.row.size:
            clock.node = edge.target


@kernel
def eliminate(elimination: Elimination, until: int) -> int:
    """Play to t = `until` or a spent budget. Return the reduced's symbols, or 0 if they would pass `meter.symbols`."""
    chain, reduced = elimination.chain, elimination.reduced
    for node in range(chain.row.size):
        if elimination.rows[node] != chain.row[node]:
            elimination.rows[node] = chain.row[node]
            elimination.state.built = False
    if not elimination.state.built:
        elimination.state.built = build(reduced, chain, min(elimination.meter.symbols, reduced.rules.size))
        elimination.meter.work += costs.SYMBOL_BUILD * reduced.state.symbols
    if not elimination.state.built:
        return 0
    elimination.state.until = until
    _walk(elimination)
    return reduced.state.symbols
