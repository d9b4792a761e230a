"""A leap on the stacks: guess the cursors, repair the guess, and step to the stop on the same draws.

The stop is a spent budget or a time, both fixed before any draw was seen. Until it is reached no seen draw may
be dropped, since that would favour the draws which suited the guess. So a guess that cannot be repaired is taken
back whole, and a shorter one is made on the same stacks.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import PER_LINE, Record, fields, helper, inline, prefetch, record
from ...jit.structs import pin
from ...sampling.rng import bits62
from ..chain import Chain, can_play, spend
from ..layout import entry_for
from . import costs
from .costs import Tuning
from .forecast import Forecast, cycles_to_first_budget, find_rates
from .guessing import Guess, guess_cursors, new_guess
from .stacks import (
    HEADER,
    NO_PILE,
    SEEN,
    Stacks,
    drop_all,
    free_words,
    is_certain,
    last_target,
    move,
    rebase,
    take_back,
    take_one,
    target,
    tidy,
)

_SHRINK, _GROW = 3.0, 1.5  # the cycles to try, after a guess that failed and after one that held
_EXTRA_NODES = 30  # added to a chain's own in reckoning the patience, for the sake of tiny chains
_TAIL = 3.0  # times the shortest worthwhile leap: the steps within which the stop should follow a guess
_ALLOWANCE = 2.0  # times its forecast visits: what a leap may spend of a budget, beside `Tuning.spare`
_AHEAD, _FETCHED_CELLS = 8, 40  # phases, and about the alias cells of a small one
_STRETCH = 2**12  # steps between two polls


class Walker(NamedTuple):
    stacks: Stacks
    forecast: Forecast
    guess: Guess
    repair: "Repair"
    tuning: Tuning
    withheld: Array  # int64[M·S] the part of each budget that this leap may not spend


def new_walker(stacks: Stacks, forecast: Forecast, tuning: Tuning) -> Walker:
    guess, withheld = new_guess(stacks, forecast, tuning), np.zeros_like(stacks.chain.left)
    return pin(Walker(stacks, forecast, guess, new_repair(stacks), tuning, withheld))


@inline
def worthwhile_steps(walker: Walker) -> float:
    """The shortest leap that is quicker than stepping."""
    chain = walker.stacks.chain
    cost = costs.short_leap_cost(chain, walker.forecast.state.dispersion)
    return walker.tuning.thrift * cost / (costs.step_cost(chain) - costs.DRAW)


@inline
def _patience(walker: Walker) -> float:
    """The draws that a repair may take back. A budget that k nodes share is overshot by √k times as much."""
    chain = walker.stacks.chain
    per_node = walker.tuning.patience * walker.forecast.state.dispersion * math.sqrt(chain.row.size / chain.left.size)
    return per_node * (chain.row.size + _EXTRA_NODES)


@inline
def _fetch_ahead(chain: Chain, node: int) -> None:
    """Ask for the tables of the same state some phases on. With few states, the walk's own will lie beside them."""
    layout = chain.layout
    near = min(node + _AHEAD * layout.states, chain.row.size - 1)
    far = min(near + _AHEAD * layout.states, chain.row.size - 1)
    prefetch(layout.table, chain.row[far])
    prefetch(layout.first, chain.row[far])
    prefetch(chain.counts, layout.region[far])
    for cell in range(0, _FETCHED_CELLS, PER_LINE):
        prefetch(layout.cells, layout.table[chain.row[near]] + cell)
    prefetch(layout.successor, layout.first[chain.row[near]])


@helper
def step_on_stacks(stacks: Stacks, until: int) -> None:
    """Step until t = `until` or a spent budget, on the seen draws first."""
    chain = stacks.chain
    layout, clock = chain.layout, chain.clock
    is_large = costs.fetch_cost(chain) > 0
    while clock.t < until and can_play(chain):
        node, t = clock.node, clock.t
        stop = min(until, t + _STRETCH)
        while t < stop and chain.left[layout.budget[node]] > 0:
            if is_large:
                _fetch_ahead(chain, node)
            if stacks.top[node, SEEN] != NO_PILE:
                entry = take_one(stacks, node, SEEN)
            elif is_large and is_certain(stacks, node):
                entry = 0
            else:
                entry = entry_for(layout, node, chain.row[node], bits62(chain.rng))
            spend(chain, node, 1)
            chain.counts[layout.region[node] + entry] += 1
            node = target(stacks, node, entry)
            t += 1
        steps = t - clock.t
        clock.node, clock.t = node, t
        stacks.meter.work += costs.SINGLE * steps
        poll(chain.interrupts, steps)


@inline
def walk_on_stacks(walker: Walker, until: int) -> None:
    """Play to t = `until` or a spent budget. It may end sooner where no seen draw is left, and so none is dropped."""
    stacks, forecast = walker.stacks, walker.forecast
    chain, tuning = stacks.chain, walker.tuning
    clock, length = chain.clock, chain.row.size // chain.layout.states
    trust = np.inf  # the most cycles to try
    began = stacks.meter.work
    rebase(stacks)
    while True:  # every pass makes a step
        start, work = clock.t, stacks.meter.work
        worthwhile = worthwhile_steps(walker)
        cycles = min(float((until - start) // length), min(trust, forecast.state.reach))
        expected = cycles_to_first_budget(forecast, cycles)
        if cycles >= 1 and expected * length >= worthwhile:
            guessed = guess_cursors(walker.guess, cycles)
            if not make_true(walker.repair, until, _patience(walker)):
                retreat(stacks)
                trust = max(1.0, min(guessed, cycles)) / _SHRINK
            elif (clock.t - start) * _SHRINK < expected * length:  # the same guess might well fall short again
                trust = expected / _SHRINK
            else:
                trust *= _GROW
        else:
            trust = _GROW * max(1.0, trust)

        steps = 1 + _TAIL * worthwhile
        if trust * length < worthwhile * _SHRINK:  # guesses keep failing, so bound the share of work that they waste
            steps += tuning.penalty * (stacks.meter.work - work) / costs.SINGLE
        step_on_stacks(stacks, min(until, clock.t + int(steps)))
        if clock.t == until or not can_play(chain):
            return
        rebase(stacks)
        if not tidy(stacks):
            return
        # The allowance grows, or a forecast that is too short for any guess would leave all to single steps.
        allowed = tuning.penalty * costs.long_leap_cost(chain, 1.0) + stacks.meter.work - began
        find_rates(forecast, max(1.0, min(trust, (until - clock.t) / length)), allowed)


@helper
def leap_on_stacks(walker: Walker, until: int) -> None:
    """`walk_on_stacks` on fresh stacks, with the budgets cut down to about what the forecast needs.

    A walk that leaves its region then soon stops, and is free of the draws that were seen there.
    """
    chain, forecast = walker.stacks.chain, walker.forecast
    cycles = (until - chain.clock.t) * chain.layout.states / chain.row.size
    spare = 1 + walker.tuning.spare * forecast.state.dispersion
    for x in range(chain.left.size):
        walker.withheld[x] = max(0, chain.left[x] - int(_ALLOWANCE * cycles * forecast.budget_rate[x] + spare))
        chain.left[x] -= walker.withheld[x]
    drop_all(walker.stacks)
    walk_on_stacks(walker, until)
    for x in range(chain.left.size):
        chain.left[x] += walker.withheld[x]


# The repair: taking draws back until the cursors are those of a first part of the true walk, whatever was guessed
#
# Once no node has used more draws than have arrived there, one token is left, at a node z. The used draws are then
# those of the walk up to a visit to z, and besides a circulation that avoids z. A circulation would contain a cycle of
# last draws. So when those form a tree with the root z, there is none. docs/reference/leaping.md has the proof.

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
    poll(repair.stacks.chain.interrupts, 1)
    return take_back(repair.stacks, node)


@helper
def _follow_hole(repair: Repair, node: int) -> None:
    """Take back a node's last draw, and then that of each node which this leaves with a hole."""
    hole = _take_back(repair, node)
    while repair.stacks.held[hole] < 0 and repair.state.allowed > 0:
        hole = _take_back(repair, hole)


@inline
def _keep_to_budgets(repair: Repair) -> None:
    """Each hole is followed at once, which may itself give back enough.

    Of the many nodes that share a budget, any one may have been visited long ago, and all since then would be undone.
    So there the walk is wound back from the busiest node, by about a cycle at a time.
    """
    stacks, chain = repair.stacks, repair.stacks.chain
    is_shared = chain.left.size < stacks.used.size
    busiest = _largest(stacks.used) if is_shared else 0
    for node in range(stacks.used.size):
        while chain.left[chain.layout.budget[node]] < 0 and stacks.used[node] > 0 and repair.state.allowed > 0:
            _follow_hole(repair, busiest if is_shared and stacks.used[busiest] > 0 else node)


@inline
def _fill_holes(repair: Repair) -> None:
    held = repair.stacks.held
    for node in range(held.size):
        while held[node] < 0 and repair.state.allowed > 0:
            _follow_hole(repair, node)


@inline
def _largest(counts: Array) -> int:
    """The node with the largest count."""
    found, most = 0, counts[0]
    for node in range(counts.size):
        if counts[node] > most:
            found, most = node, counts[node]
    return found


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
    _fill_holes(repair)
    _keep_to_budgets(repair)
    root = _largest(stacks.held)  # the one token that is left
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
            poll(stacks.chain.interrupts, stacks.tally.size)
    stacks.meter.work += costs.long_leap_cost(stacks.chain, 0.0) / 2
