"""A chain that is reduced by eliminating its nodes one by one, with the rules to expand it again.

The method is that of Athènes and Bulatov (2014). Every node may also stop the walk, with a tiny chance. Once some
nodes are eliminated, an edge i → j stands for all the ways from i to j through those alone. Eliminating x gives each
i → x → j the rule

    (i → j) = the edge that was there, or else (i → x), x's loop, (x → j)

and x's loop is a geometric number of (x → x). Nothing is subtracted, so a chance of 1e-15 keeps its digits.
Symbols are numbered so that a rule uses lower ones only: first the plays, then the stops, then the rules.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import Record, fields, helper, inline, record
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


class ReducedChain(NamedTuple):
    state: Record
    owner: Array  # int64[plays + nodes] the node of each play and of each stop
    rules: Array  # _RULE[capacity] by symbol
    edges: Array  # _EDGE[capacity]; an eliminated node keeps those that it had then
    nodes: Array  # _NODE[nodes + 1]; the last is where a stopped walk goes
    alive: Array  # int64[nodes]


def new_reduced_chain(layout: Layout, capacity: int) -> ReducedChain:
    nodes = np.arange(layout.site.size)
    owner = np.append(np.repeat(nodes, np.diff(layout.region)), nodes)
    rules, edges = np.empty(capacity, _RULE), np.empty(capacity, _EDGE)
    return ReducedChain(record(_STATE), owner, rules, edges, np.zeros(nodes.size + 1, _NODE), nodes)


@inline
def _new_rule(reduced: ReducedChain, direct: int, way: tuple[int, int, int], yes: float, no: float) -> int:
    rule = reduced.rules[reduced.state.symbols]
    rule.direct = direct
    rule.first, rule.loop, rule.last = way
    rule.yes, rule.no = yes, no
    reduced.state.symbols += 1
    return reduced.state.symbols - 1


@inline
def _new_edge(reduced: ReducedChain, source: int, target: int) -> int:
    nodes, at = reduced.nodes, reduced.state.edges
    reduced.state.edges += 1
    edge = reduced.edges[at]
    edge.source, edge.target = source, target
    edge.symbol, edge.weight = NONE, 0.0
    edge.next_out, edge.next_in = nodes[source].out, nodes[target].into
    nodes[source].out = nodes[target].into = nodes[target].edge = at
    if source != target:
        nodes[source].outs += 1
        nodes[target].ins += 1
    return at


@helper
def _add_way(reduced: ReducedChain, source: int, target: int, way: tuple[int, int, int], weight: float) -> None:
    """Add a way (first, loop, last) to an edge. `nodes[target].edge` is that edge, if the source has it."""
    at = reduced.nodes[target].edge
    if at == NONE or reduced.edges[at].source != source:
        at = _new_edge(reduced, source, target)
    edge = reduced.edges[at]
    if edge.symbol == NONE and way[2] == NONE:
        edge.symbol = way[0]
    else:
        edge.symbol = _new_rule(reduced, edge.symbol, way, weight, edge.weight)
    edge.weight += weight


@helper
def _mark_edges(reduced: ReducedChain, source: int) -> None:
    """Note each edge of a node at its target, and unlink those to eliminated nodes."""
    nodes, edges = reduced.nodes, reduced.edges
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
def _bypass(reduced: ReducedChain, into: int, leaving: float) -> None:
    """Join an edge i → x with each x → j. `leaving` is the sum of the latter's weights."""
    edges, edge = reduced.edges, reduced.edges[into]
    node = reduced.nodes[edge.target]
    _mark_edges(reduced, edge.source)
    at = node.out
    while at != NONE:
        weight = edge.weight * (edges[at].weight / leaving)
        if weight > _TINY:
            _add_way(reduced, edge.source, edges[at].target, (edge.symbol, node.loop, edges[at].symbol), weight)
        at = edges[at].next_out


@helper
def _eliminate(reduced: ReducedChain, x: int, lap: int) -> None:
    nodes, edges = reduced.nodes, reduced.edges
    node = nodes[x]
    _mark_edges(reduced, x)
    own = node.edge
    node.gone = True
    _mark_edges(reduced, x)

    leaving, at = 0.0, node.out
    while at != NONE:
        leaving += edges[at].weight
        nodes[edges[at].target].ins -= 1
        nodes[edges[at].target].busy = lap
        at = edges[at].next_out
    if own != NONE and edges[own].source == x:
        node.loop = _new_rule(reduced, NONE, (edges[own].symbol, NONE, LOOP), edges[own].weight, leaving)

    into = node.into
    while into != NONE:
        source = nodes[edges[into].source]
        if not source.gone:
            source.outs -= 1
            source.busy = lap
            _bypass(reduced, into, leaving)
        into = edges[into].next_in


@inline
def _add_steps(reduced: ReducedChain, chain: Chain) -> None:
    """Start from the chain itself: an edge for each step, and one for each stop."""
    layout, stopped = chain.layout, chain.row.size
    for x in range(stopped + 1):
        node = reduced.nodes[x]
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
                _add_way(reduced, x, target, (symbol, NONE, NONE), weight)
        reduced.alive[x] = x


@helper
def build(reduced: ReducedChain, chain: Chain, limit: int) -> bool:
    """Reduce the chain of the present policy. Return False if it would pass `limit` symbols.

    Each lap eliminates the nodes with the fewest ways through them, but no two neighbours, which keeps it shallow.
    """
    state, nodes = reduced.state, reduced.nodes
    state.symbols, state.edges = reduced.owner.size, 0
    if 2 * reduced.owner.size > limit:
        return False
    _add_steps(reduced, chain)
    alive = chain.row.size
    for lap in range(chain.row.size):  # each eliminates at least one node
        fewest = np.inf
        for i in range(alive):
            fewest = min(fewest, nodes[reduced.alive[i]].ins * nodes[reduced.alive[i]].outs)
        kept = 0
        for i in range(alive):
            x = reduced.alive[i]
            ways = nodes[x].ins * nodes[x].outs
            if nodes[x].busy == lap or ways > _NEARLY_FEWEST * fewest:
                reduced.alive[kept] = x
                kept += 1
            elif max(state.symbols, state.edges) + ways + 1 > limit:
                return False
            else:
                _eliminate(reduced, x, lap)
        poll(chain.interrupts, alive)
        alive = kept
    return True
