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
from ..chain import Chain
from ..layout import Layout, next_phase, phase_of

STOP = 2.0**-46  # the chance per step: a walk then stays below 2**53 steps, where counts are exact as doubles
NONE, LOOP = -1, -2
# A choice takes first, loop and last at odds yes : no, and else `direct`. If `last` is LOOP, it repeats `first`
# for as long as the odds say yes.
_RULE = fields("direct first loop last", "yes no")
_EDGE = fields("source target symbol next_out next_in", "weight")
# out, into: the first of its edges. loop: its loop's symbol. outs, ins: its degrees among the nodes that are left.
_NODE = fields("out into loop outs ins gone busy edge")
_STATE = fields("symbols edges limit")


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
def _new_rule(grammar: Grammar, direct: int, first: int, loop: int, last: int, yes: float, no: float) -> int:
    rule = grammar.rules[grammar.state.symbols]
    rule.direct, rule.first, rule.loop, rule.last, rule.yes, rule.no = direct, first, loop, last, yes, no
    grammar.state.symbols += 1
    return grammar.state.symbols - 1


@helper
def _add_way(grammar: Grammar, source: int, target: int, way: tuple[int, int, int], weight: float) -> None:
    """Add a way (first, loop, last) to an edge. `nodes[target].edge` is that edge, if the source has it."""
    nodes, edges, at = grammar.nodes, grammar.edges, grammar.nodes[target].edge
    if at == NONE or edges[at].source != source:
        at = nodes[target].edge = grammar.state.edges
        grammar.state.edges += 1
        edge = edges[at]
        edge.source, edge.target, edge.symbol, edge.weight = source, target, NONE, 0.0
        edge.next_out, edge.next_in = nodes[source].out, nodes[target].into
        nodes[source].out = nodes[target].into = at
        nodes[source].outs += source != target
        nodes[target].ins += source != target
    edge = edges[at]
    alone = edge.symbol == NONE and way[2] == NONE
    edge.symbol = way[0] if alone else _new_rule(grammar, edge.symbol, way[0], way[1], way[2], weight, edge.weight)
    edge.weight += weight


@helper
def _mark_edges(grammar: Grammar, source: int) -> None:
    """Note each edge of a node at its target, and unlink those to eliminated nodes."""
    nodes, edges, before, at = grammar.nodes, grammar.edges, NONE, grammar.nodes[source].out
    while at != NONE:
        if not nodes[edges[at].target].gone:
            nodes[edges[at].target].edge, before = at, at
        elif before == NONE:
            nodes[source].out = edges[at].next_out
        else:
            edges[before].next_out = edges[at].next_out
        at = edges[at].next_out


@helper
def _eliminate(grammar: Grammar, x: int, lap: int) -> None:
    nodes, edges, node = grammar.nodes, grammar.edges, grammar.nodes[x]
    _mark_edges(grammar, x)
    own, node.gone = node.edge, 1
    _mark_edges(grammar, x)
    leaving, at = 0.0, node.out
    while at != NONE:
        leaving += edges[at].weight
        nodes[edges[at].target].ins -= 1
        nodes[edges[at].target].busy, at = lap, edges[at].next_out
    if own != NONE and edges[own].source == x:
        node.loop = _new_rule(grammar, NONE, edges[own].symbol, NONE, LOOP, edges[own].weight, leaving)
    into = node.into
    while into != NONE:
        source = edges[into].source
        if not nodes[source].gone:
            _mark_edges(grammar, source)
            nodes[source].outs -= 1
            nodes[source].busy, at = lap, node.out
            while at != NONE:
                weight = edges[into].weight * (edges[at].weight / leaving)
                if weight > 1e-290:  # a smaller one could not be told from 0
                    way = (edges[into].symbol, node.loop, edges[at].symbol)
                    _add_way(grammar, source, edges[at].target, way, weight)
                at = edges[at].next_out
        into = edges[into].next_in


@helper
def build(grammar: Grammar, chain: Chain, layout: Layout) -> bool:
    """Make the grammar of the chain's policy. Return False if it would pass `state.limit` symbols.

    Each lap eliminates the nodes with the fewest ways through them, but no two neighbours, which keeps it shallow.
    """
    state, nodes, count = grammar.state, grammar.nodes, chain.row.size
    state.symbols, state.edges = grammar.owner.size, 0
    if 2 * grammar.owner.size > state.limit:
        return False
    for x in range(count + 1):
        node = nodes[x]
        node.out = node.into = node.loop = node.edge = node.busy = NONE
        node.outs = node.ins = node.gone = 0
    for x in range(count):
        first, onward = layout.first[chain.row[x]], next_phase(layout, phase_of(layout, x))
        for j in range(layout.first[chain.row[x] + 1] - first + 1):
            if first + j == layout.first[chain.row[x] + 1]:
                target, symbol, weight = count, chain.counts.size + x, STOP
            else:
                target, symbol, weight = (
                    onward + layout.successor[first + j],
                    layout.region[x] + j,
                    layout.chance[first + j],
                )
            if weight > 0:
                _add_way(grammar, x, target, (symbol, NONE, NONE), weight)
        grammar.alive[x] = x
    for lap in range(chain.row.size):  # each eliminates at least one node
        fewest, kept = 2**62, 0
        for i in range(count):
            fewest = min(fewest, nodes[grammar.alive[i]].ins * nodes[grammar.alive[i]].outs)
        for i in range(count):
            x = grammar.alive[i]
            ways = nodes[x].ins * nodes[x].outs
            if nodes[x].busy == lap or ways > 1.5 * fewest:
                grammar.alive[kept], kept = x, kept + 1
            elif max(state.symbols, state.edges) + ways + 1 > state.limit:
                return False
            else:
                _eliminate(grammar, x, lap)
        chain.clock.work += 4 * count
        count = kept
    chain.clock.work += 30 * state.symbols
    return True
