"""A chain's walks as a grammar, made by eliminating its nodes one by one (Athènes and Bulatov 2014).

Every node may also stop the walk, with a tiny chance. Once some nodes are eliminated, an edge i → j stands for all
the ways from i to j through those alone. Eliminating x gives each i → x → j the rule

    (i → j) = the edge that was there, or else (i → x), x's loop, (x → j)

and x's loop is a geometric number of (x → x). Nothing is subtracted, so a chance of 1e-15 keeps its digits.
Symbols are numbered so that a rule uses lower ones only: first the plays, then the stops, then the rules.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, record
from ...jit.pulse import beat
from ..chain import Chain, entries_of
from ..layout import Layout, next_phase, phase_of

STOP = 2.0**-46  # the chance per step: a walk then stays below 2**53 steps, where counts are exact as doubles
NONE, LOOP = -1, -2
# A choice takes first, loop and last at odds yes : no, and else `direct`. If `last` is LOOP, it repeats `first`
# for as long as the odds say yes.
_RULE = fields("direct first loop last", "yes no")
_EDGE = fields("source target symbol next_out next_in", "weight")
# out, into: the first of its edges. loop: its loop's symbol. outs, ins: its degrees among the nodes that are left.
# busy: the last lap in which a neighbour was eliminated. edge: the one to it from the node that was marked last.
_NODE = fields("out into loop outs ins gone busy edge")
_STATE = fields("symbols edges")
_TINY = 1e-290  # a smaller weight could not be told from 0
_NEARLY_FEWEST = 1.5  # a lap eliminates the nodes with up to so many times the fewest ways through them


class Grammar(NamedTuple):
    state: Record
    owner: Array  # int64[plays + nodes] the node of each play and of each stop
    rules: Array  # _RULE[capacity] by symbol
    edges: Array  # _EDGE[capacity]; an eliminated node keeps those that it had then
    nodes: Array  # _NODE[nodes + 1]; the last is where a stopped walk goes
    alive: Array  # int64[nodes]


def new_grammar(layout: Layout, capacity: int) -> Grammar:
    nodes = np.arange(layout.site.size)
    owner = np.append(np.repeat(nodes, np.diff(layout.region)), nodes)
    rules, edges = np.empty(capacity, _RULE), np.empty(capacity, _EDGE)
    return Grammar(record(_STATE), owner, rules, edges, np.zeros(nodes.size + 1, _NODE), nodes)


@inline
def _new_rule(grammar: Grammar, direct: int, way: tuple[int, int, int], yes: float, no: float) -> int:
    rule = grammar.rules[grammar.state.symbols]
    rule.direct = direct
    rule.first, rule.loop, rule.last = way
    rule.yes, rule.no = yes, no
    grammar.state.symbols += 1
    return grammar.state.symbols - 1


@inline
def _new_edge(grammar: Grammar, source: int, target: int) -> int:
    nodes, at = grammar.nodes, grammar.state.edges
    grammar.state.edges += 1
    edge = grammar.edges[at]
    edge.source, edge.target = source, target
    edge.symbol, edge.weight = NONE, 0.0
    edge.next_out, edge.next_in = nodes[source].out, nodes[target].into
    nodes[source].out = nodes[target].into = nodes[target].edge = at
    if source != target:
        nodes[source].outs += 1
        nodes[target].ins += 1
    return at


@helper
def _add_way(grammar: Grammar, source: int, target: int, way: tuple[int, int, int], weight: float) -> None:
    """Add a way (first, loop, last) to an edge. `nodes[target].edge` is that edge, if the source has it."""
    at = grammar.nodes[target].edge
    if at == NONE or grammar.edges[at].source != source:
        at = _new_edge(grammar, source, target)
    edge = grammar.edges[at]
    if edge.symbol == NONE and way[2] == NONE:
        edge.symbol = way[0]
    else:
        edge.symbol = _new_rule(grammar, edge.symbol, way, weight, edge.weight)
    edge.weight += weight


@helper
def _mark_edges(grammar: Grammar, source: int) -> None:
    """Note each edge of a node at its target, and unlink those to eliminated nodes."""
    nodes, edges = grammar.nodes, grammar.edges
    before, at = NONE, nodes[source].out
    while at != NONE:
        if not nodes[edges[at].target].gone:
            nodes[edges[at].target].edge = before = at
        elif before == NONE:
            nodes[source].out = edges[at].next_out
        else:
            edges[before].next_out = edges[at].next_out
        at = edges[at].next_out


@inline
def _bypass(grammar: Grammar, into: int, leaving: float) -> None:
    """Join an edge i → x with each x → j. `leaving` is the sum of the latter's weights."""
    edges, edge = grammar.edges, grammar.edges[into]
    node = grammar.nodes[edge.target]
    _mark_edges(grammar, edge.source)
    at = node.out
    while at != NONE:
        weight = edge.weight * (edges[at].weight / leaving)
        if weight > _TINY:
            _add_way(grammar, edge.source, edges[at].target, (edge.symbol, node.loop, edges[at].symbol), weight)
        at = edges[at].next_out


@helper
def _eliminate(grammar: Grammar, x: int, lap: int) -> None:
    nodes, edges = grammar.nodes, grammar.edges
    node = nodes[x]
    _mark_edges(grammar, x)
    own = node.edge
    node.gone = True
    _mark_edges(grammar, x)

    leaving, at = 0.0, node.out
    while at != NONE:
        leaving += edges[at].weight
        nodes[edges[at].target].ins -= 1
        nodes[edges[at].target].busy = lap
        at = edges[at].next_out
    if own != NONE and edges[own].source == x:
        node.loop = _new_rule(grammar, NONE, (edges[own].symbol, NONE, LOOP), edges[own].weight, leaving)

    into = node.into
    while into != NONE:
        source = nodes[edges[into].source]
        if not source.gone:
            source.outs -= 1
            source.busy = lap
            _bypass(grammar, into, leaving)
        into = edges[into].next_in


@inline
def _add_steps(grammar: Grammar, chain: Chain) -> None:
    """Start from the chain itself: an edge for each step, and one for each stop."""
    layout, stopped = chain.layout, chain.row.size
    for x in range(stopped + 1):
        node = grammar.nodes[x]
        node.out = node.into = node.loop = node.edge = node.busy = NONE
        node.outs = node.ins = node.gone = 0
    for x in range(stopped):
        first, length = entries_of(chain, x)
        onward = next_phase(layout, phase_of(layout, x))
        for j in range(length + 1):
            if j < length:
                target, symbol = onward + layout.successor[first + j], layout.region[x] + j
                weight = layout.chance[first + j]
            else:
                target, symbol = stopped, chain.counts.size + x
                weight = STOP
            if weight > 0:
                _add_way(grammar, x, target, (symbol, NONE, NONE), weight)
        grammar.alive[x] = x


@helper
def build(grammar: Grammar, chain: Chain, limit: int) -> bool:
    """Make the grammar of the chain's policy. Return False if it would pass `limit` symbols.

    Each lap eliminates the nodes with the fewest ways through them, but no two neighbours, which keeps it shallow.
    """
    state, nodes = grammar.state, grammar.nodes
    state.symbols, state.edges = grammar.owner.size, 0
    if 2 * grammar.owner.size > limit:
        return False
    _add_steps(grammar, chain)
    alive = chain.row.size
    for lap in range(chain.row.size):  # each eliminates at least one node
        fewest = np.inf
        for i in range(alive):
            fewest = min(fewest, nodes[grammar.alive[i]].ins * nodes[grammar.alive[i]].outs)
        kept = 0
        for i in range(alive):
            x = grammar.alive[i]
            ways = nodes[x].ins * nodes[x].outs
            if nodes[x].busy == lap or ways > _NEARLY_FEWEST * fewest:
                grammar.alive[kept] = x
                kept += 1
            elif max(state.symbols, state.edges) + ways + 1 > limit:
                return False
            else:
                _eliminate(grammar, x, lap)
        beat(chain.pulse, alive)
        alive = kept
    return True
