"""Leaping by elimination, at a cost that does not depend on how slowly the chain mixes.

Each symbol of the `grammar` has a stack of independent choices, and the walk is a function of those stacks.
Expanding a symbol turns them in bulk, from the highest symbol down, and gives the counts of a stretch of the walk.
If the stretch breaks a budget or the deadline, it is split in two, given its counts, until the first step that
does so is found. What lies beyond is dropped, which is unbiased, since the walk up to there decides that step.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import QUOTA, helper, kernel
from ...jit.structs import pin
from ...sampling.counts import hypergeometric, poisson
from ...sampling.rng import binomial, gamma, uniform
from ..chain import Chain, can_play, spend
from ..layout import Layout
from .grammar import LOOP, NONE, Grammar, build, new_grammar

MAX_SYMBOLS = 2**20  # 136 bytes each
DRAW_COST = 120.0  # rough nanoseconds for one symbol's choices
_SYMBOL_PRICE = 10 * DRAW_COST  # for a whole stretch, in which a symbol is split some ten times
_MAX_SPLITS = 200  # for one symbol; at least every third split halves its count


class Stretch(NamedTuple):
    """A part of the walk, by symbol."""

    uses: Array  # int64[symbols] how often it is expanded
    yeses: Array  # int64[symbols] how often its rule then says yes


class Search(NamedTuple):
    chain: Chain
    layout: Layout
    grammar: Grammar
    whole: Stretch  # holds the step that is looked for
    part: Stretch  # its beginning
    need: Array  # int64[M·S] scratch, all 0 between uses


def least_price(entries: int, nodes: int) -> float:
    """A low guess at the work of one stretch, before any grammar is built."""
    return 10_000 + 3 * _SYMBOL_PRICE * (entries + nodes)


@helper
def _draw(search: Search, symbol: int, uses: int, splitting: bool) -> int:
    """The yeses among a symbol's next `uses` expansions: fresh ones, or the first of those in the whole."""
    rule, rng = search.grammar.rules[symbol], search.chain.rng
    if rule.no == 0:
        return uses
    total, yeses = search.whole.uses[symbol], search.whole.yeses[symbol]
    if splitting and (uses == total or yeses == 0):
        return yeses
    search.chain.clock.work += DRAW_COST
    if rule.last != LOOP:
        return hypergeometric(rng, total, yeses, uses) if splitting else binomial(rng, uses, rule.yes, rule.no)
    share = gamma(rng, float(uses))  # a negative binomial, or given the whole a beta-binomial
    return (
        binomial(rng, yeses, share, gamma(rng, float(total - uses)))
        if splitting
        else poisson(rng, share * rule.yes / rule.no)
    )


@helper
def _expand(search: Search, top: int, count: int, splitting: bool) -> None:
    """Set `part` to `count` expansions of the symbol `top`, which if `splitting` are the first ones of the whole."""
    uses, yeses, leaves = search.part.uses, search.part.yeses, search.grammar.owner.size
    for symbol in range(max(top + 1, leaves)):
        uses[symbol] = yeses[symbol] = 0
    uses[top] = count
    for symbol in range(top, leaves - 1, -1):
        if uses[symbol]:
            rule = search.grammar.rules[symbol]
            yeses[symbol] = yes = _draw(search, symbol, uses[symbol], splitting)
            uses[rule.first] += yes
            if rule.direct >= 0:
                uses[rule.direct] += uses[symbol] - yes
            if rule.loop >= 0:
                uses[rule.loop] += yes
            if rule.last >= 0:
                uses[rule.last] += yes
    search.chain.clock.work += 3 * top + 4 * leaves


@helper
def _share_that_fits(search: Search, stretch: Stretch) -> float:
    """inf if a stretch keeps to the budgets and the deadline. Else the share of it that would, if it were even."""
    chain, layout, need, steps = search.chain, search.layout, search.need, 0
    for node in range(chain.row.size):
        for play in range(layout.region[node], layout.region[node + 1]):
            need[layout.budget[node]] += stretch.uses[play]
            steps += stretch.uses[play]
    room = chain.clock.deadline - chain.clock.t
    share = room / steps if steps > room else np.inf
    for x in range(need.size):
        if need[x] > chain.left[x]:
            share = min(share, chain.left[x] / need[x])
        need[x] = 0
    return share


@helper
def _take(search: Search, top: int, count: int, splitting: bool) -> bool:
    """Expand `count` times `top`. If that fits, play it, and take it out of the whole. If not, it becomes the whole."""
    chain, whole, part, owner = search.chain, search.whole, search.part, search.grammar.owner
    _expand(search, top, count, splitting)
    fits = _share_that_fits(search, part) == np.inf
    for symbol in range(max(top + 1, owner.size)):
        whole.uses[symbol] = whole.uses[symbol] - part.uses[symbol] if fits else part.uses[symbol]
        whole.yeses[symbol] = whole.yeses[symbol] - part.yeses[symbol] if fits else part.yeses[symbol]
    for leaf in range(owner.size if fits else 0):
        if leaf < chain.counts.size:
            chain.counts[leaf] += part.uses[leaf]
            spend(chain, search.layout, owner[leaf], part.uses[leaf])
            chain.clock.t += part.uses[leaf]
        elif part.uses[leaf]:
            chain.clock.node = owner[leaf]  # the walk was stopped here
    return fits


@helper
def _descend(search: Search, symbol: int) -> None:
    """The whole is one expansion of `symbol`, and does not fit. Play it up to the first step that does not."""
    grammar = search.grammar
    while symbol >= grammar.owner.size:  # symbols only fall
        rule, count = grammar.rules[symbol], search.whole.yeses[symbol]
        if rule.last == LOOP:
            symbol, mark = rule.first, count
            for split in range(_MAX_SPLITS):
                if count == 1:
                    break
                share = _share_that_fits(search, search.whole)
                if split % 3 == 2:  # one long stay among many short ones defeats interpolation
                    share, mark = (0.5 if 2 * count > mark else share), count // 2
                first = max(1, min(count - 1, int(share * count)))
                count = count - first if _take(search, symbol, first, True) else first
            if count > 1:
                raise RuntimeError("the search for the end of an episode reached its cap")
        elif count == 0:
            symbol = rule.direct
        elif rule.last == NONE or not _take(search, rule.first, 1, True):
            symbol = rule.first
        elif rule.loop != NONE and not _take(search, rule.loop, 1, True):
            symbol = rule.loop
        else:
            symbol = rule.last
    search.chain.clock.node = grammar.owner[symbol]


@helper
def _leave(grammar: Grammar, rng: Array, node: int) -> int:
    """One of the edges that a node had when it was eliminated, drawn by weight."""
    edges, total, at = grammar.edges, 0.0, grammar.nodes[node].out
    while at != NONE:
        total, at = total + edges[at].weight, edges[at].next_out
    mark, at = uniform(rng) * total, grammar.nodes[node].out
    while edges[at].next_out != NONE and mark >= edges[at].weight:
        mark, at = mark - edges[at].weight, edges[at].next_out
    return at


@helper
def walk(search: Search) -> None:
    """Play to the deadline or the end of a budget. A walk is a node's loop, an edge to a later node, and so on."""
    chain, grammar, clock = search.chain, search.grammar, search.chain.clock
    quota = clock.work + 10 * QUOTA
    while clock.t < clock.deadline and can_play(chain, search.layout) and clock.work < quota:
        edge = grammar.edges[_leave(grammar, chain.rng, clock.node)]
        for symbol in (grammar.nodes[clock.node].loop, edge.symbol):
            if symbol != NONE and not _take(search, symbol, 1, False):
                _descend(search, symbol)
                return
        if edge.target < chain.row.size:
            clock.node = edge.target


@kernel
def _eliminate(search: Search, fresh: bool) -> bool:
    built = not fresh or build(search.grammar, search.chain, search.layout)
    if built:
        walk(search)
    return built


class Eliminator:
    """Elimination for one run on one layout. The grammar is kept for as long as the policy is."""

    def __init__(self, chain: Chain, layout: Layout) -> None:
        nodes = chain.row.size
        capacity = min(MAX_SYMBOLS, 2 * (chain.counts.size + nodes) + nodes * (nodes + 1) ** 2)
        whole, part = (Stretch(*np.zeros((2, capacity), np.int64)) for _ in range(2))
        self.search = Search(chain, layout, new_grammar(layout, capacity), whole, part, np.zeros_like(chain.left))
        self.pinned = pin(self.search)
        self.rows: Array | None = None

    def play(self, affordable: float) -> float:
        """Play a stretch, unless its price would pass `affordable`. Return that price: as counted, or at the least."""
        chain, grammar = self.search.chain, self.search.grammar
        grammar.state["limit"] = limit = int(min(len(grammar.rules), 2 * affordable / _SYMBOL_PRICE))
        work, fresh = chain.clock["work"], self.rows is None or not np.array_equal(self.rows, chain.row)
        if not _eliminate(self.pinned, fresh):
            self.rows = None
            return np.inf if limit == len(grammar.rules) else 2 * affordable
        self.rows = chain.row.copy()
        return chain.clock["work"] - work
