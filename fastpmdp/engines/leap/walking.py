"""A leap on the stacks: guess the cursors, repair the guess, and step to the stop on the same draws.

The stop is a spent budget or a time, both fixed before any draw was seen. Until it is reached no seen draw may
be dropped, since that would favour the draws which suited the guess. So a guess that cannot be repaired is taken
back whole, and a shorter one is made on the same stacks.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import helper, inline
from ...jit.pulse import beat
from ...jit.structs import pin
from ...sampling.rng import bits62
from ..chain import can_play, spend
from ..layout import entry_for
from . import costs
from .costs import Tuning
from .cursors import target
from .forecast import Forecast, cycles_to_first_budget, find_rates
from .guessing import Guess, guess_cursors, new_guess
from .repair import Repair, make_true, new_repair, retreat
from .stacks import NO_PILE, SEEN, Stacks, drop_all, rebase, take_one, tidy

_SHRINK, _GROW = 3.0, 1.5  # the cycles to try, after a guess that failed and after one that held
_EXTRA_NODES = 30  # added to a chain's own in reckoning the patience, for the sake of tiny chains
_TAIL = 3.0  # times the shortest worthwhile leap: the steps within which the stop should follow a guess
_ALLOWANCE = 2.0  # times its forecast visits: what a leap may spend of a budget, beside `Tuning.spare`
_STRETCH = 2**12  # steps between two beats


class Walker(NamedTuple):
    stacks: Stacks
    forecast: Forecast
    guess: Guess
    repair: Repair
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


@helper
def step_on_stacks(stacks: Stacks, until: int) -> None:
    """Step until t = `until` or a spent budget, on the seen draws first."""
    chain = stacks.chain
    layout, clock = chain.layout, chain.clock
    while clock.t < until and can_play(chain):
        node, t = clock.node, clock.t
        stop = min(until, t + _STRETCH)
        while t < stop and chain.left[layout.budget[node]] > 0:
            if stacks.top[node, SEEN] != NO_PILE:
                entry = take_one(stacks, node, SEEN)
            else:
                entry = entry_for(layout, node, chain.row[node], bits62(chain.rng))
            spend(chain, node, 1)
            chain.counts[layout.region[node] + entry] += 1
            node = target(stacks, node, entry)
            t += 1
        steps = t - clock.t
        clock.node, clock.t = node, t
        stacks.meter.work += costs.SINGLE * steps
        beat(chain.pulse, steps)


@inline
def walk_on_stacks(walker: Walker, until: int) -> None:
    """Play to t = `until` or a spent budget. It may end sooner where no seen draw is left, and so none is dropped."""
    stacks, forecast = walker.stacks, walker.forecast
    chain, tuning = stacks.chain, walker.tuning
    clock, length = chain.clock, chain.row.size // chain.layout.states
    trust = np.inf  # the most cycles to try
    rebase(stacks)
    while True:  # every pass makes a step
        start, work = clock.t, stacks.meter.work
        worthwhile = worthwhile_steps(walker)
        cycles = min(float((until - start) // length), min(trust, forecast.state.reach))
        expected = cycles_to_first_budget(forecast, cycles)
        if cycles >= 1 and expected * length >= worthwhile:
            guessed = guess_cursors(walker.guess, cycles)
            patience = tuning.patience * forecast.state.dispersion * (chain.row.size + _EXTRA_NODES)
            if not make_true(walker.repair, until, patience):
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
        allowed = tuning.penalty * costs.long_leap_cost(chain, 1.0)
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
