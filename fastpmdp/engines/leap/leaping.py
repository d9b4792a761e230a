"""Choosing between a leap on the stacks, elimination and single steps.

Whenever leaps have cost more than the steps that they saved, a stretch of stepping follows, which bounds the waste
on chains that defeat them.
"""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import Record, fields, inline, kernel, record
from ...jit.links import KernelLink, Link, call
from ...jit.structs import pin
from ..chain import Chain
from . import costs
from .costs import METER, Tuning
from .elimination import MAX_SYMBOLS, eliminate, new_elimination
from .forecast import Forecast, cycles_to_first_budget, find_rates, new_forecast
from .stacks import capacity, new_stacks
from .walking import Walker, leap_on_stacks, new_walker, worthwhile_steps

PACE = fields("leap_from opening shortest")
"""When to leap: from this t on, but neither in an episode's opening steps nor with fewer steps to go."""

_LONGEST_FORECAST = 5e7  # work: more would resolve slower chains
_SHORTEST_FORECAST = 2000.0
_LEAPS_PER_SWITCH = 20  # that it takes to get past a rare change of region
_SAVED_LEAPS = 100  # the credit is at most the cost of so many, and a share of the run's stepping cost
_SAVED_SHARE, _MOST_SAVED = 0.2, 1e8
_PAST_EXPECTED = 1.5  # times the expected end of a short episode: how long to step before looking again
_ELIMINATION_PENALTY = 2.0  # at most: a stretch that a budget cut short says little of the next
_SAFE_DISPERSION = 4.0
_DEAREST_PREMIUM = 2e5  # work. On a larger chain it is cheaper to learn from a failure
_MEMORY = 8  # leaps on the stacks, over which their cost is averaged
_LONGEST_PAUSE = 2.0**60

# credit: the work saved. price: the work for one elimination, as last counted.
# usual: that for one leap on the stacks, as lately counted. On a slow chain it can be far above any forecast.
_STATE = fields("episode", "credit price usual")


class Leap(NamedTuple):
    chain: Chain
    pace: Record
    state: Record
    meter: Record
    tuning: Tuning
    forecast: Forecast
    walker: Walker
    eliminate: Link


def new_leap(chain: Chain, pace: Record, tuning: Tuning) -> Leap:
    """The pinned leap engine for one run on one layout."""
    meter, tuning = record(METER), pin(tuning)
    forecast = new_forecast(chain, meter)
    stacks = new_stacks(chain, meter, tuning.capacity or capacity(chain.counts.size, chain.row.size))
    state = record(_STATE, price=costs.least_elimination_cost(chain))
    link = KernelLink(eliminate, lambda: new_elimination(chain, meter))
    return pin(Leap(chain, pace, state, meter, tuning, forecast, new_walker(stacks, forecast, tuning), link))


@inline
def _most_steps(chain: Chain, until: int) -> float:
    budgets = 0.0
    for x in range(chain.left.size):
        budgets += chain.left[x]
    return min(float(until - chain.clock.t), budgets)


@inline
def _stacks_cost_more(leap: Leap) -> bool:
    """Whether they have lately cost more than elimination, which no forecast need then confirm."""
    return leap.state.usual > leap.state.price and leap.tuning.elimination < np.inf


@inline
def _forecast_cost(leap: Leap) -> float:
    """One leap on the stacks, with a premium on a slow chain, where a repair may fail at a cost without bound."""
    dispersion = leap.forecast.state.dispersion
    cost = costs.long_leap_cost(leap.chain, dispersion)
    return cost + min(cost * max(0.0, dispersion / _SAFE_DISPERSION - 1), _DEAREST_PREMIUM)


@inline
def _work_without_elimination(leap: Leap, steps: float, cycles: float) -> float:
    """What the other ways would take to get through these steps. It brings the forecast up to date if that matters."""
    state, forecast = leap.state, leap.forecast
    stepping = costs.step_cost(leap.chain) * steps
    if _stacks_cost_more(leap):
        return min(stepping, state.usual)
    if forecast.state.reach < cycles or forecast.rate[leap.chain.clock.node] * cycles < 1:
        allowed = min(_SHORTEST_FORECAST + steps, leap.tuning.elimination * state.price)
        find_rates(forecast, cycles, min(allowed, _LONGEST_FORECAST))
    if not forecast.state.settled:  # the stacks are then only a last resort
        return stepping
    reach = forecast.state.reach
    leaps = 1 + (_LEAPS_PER_SWITCH * cycles / reach if reach < cycles else 0.0)
    return min(stepping, leaps * _forecast_cost(leap))


@inline
def _forgive_stacks(leap: Leap, work: float) -> None:
    """After an elimination. The stacks are tried again once they might have saved as much as they had wasted."""
    saving = max(0.0, work - _forecast_cost(leap) / leap.tuning.elimination)
    leap.state.usual = max(0.0, leap.state.usual - saving / _MEMORY)


@inline
def _leap_by_elimination(leap: Leap, until: int, instead: float) -> float:
    """Return the steps to make before the next leap. `instead` is the work that the other ways would take."""
    state, clock = leap.state, leap.chain.clock
    step = costs.step_cost(leap.chain)
    affordable = 2 * instead / leap.tuning.elimination
    leap.meter.symbols = int(min(MAX_SYMBOLS, affordable / costs.SYMBOL))
    start, work = clock.t, leap.meter.work
    if call(leap.eliminate, until) == 0:  # the reduced chain would have more symbols
        state.price = np.inf if leap.meter.symbols == MAX_SYMBOLS else affordable
    else:
        state.price = (state.price + leap.meter.work - work) / 2
    _forgive_stacks(leap, leap.meter.work - work)
    loss = leap.meter.work - work - step * (clock.t - start)
    return min(_ELIMINATION_PENALTY, leap.tuning.penalty) * loss / step


@inline
def _leap_by_forecast(leap: Leap, until: int, length: int) -> float:
    """Return the steps to make before the next leap."""
    start = leap.chain.clock.t
    until = start + int(min(float(until - start), max(1.0, leap.forecast.state.reach) * length))
    expected = cycles_to_first_budget(leap.forecast, (until - start) / length) * length
    worthwhile = worthwhile_steps(leap.walker)
    if expected < worthwhile:
        return length + _PAST_EXPECTED * expected + worthwhile / 4
    work = leap.meter.work
    leap_on_stacks(leap.walker, until)
    leap.state.usual += (leap.meter.work - work - leap.state.usual) / _MEMORY
    return 0.0


@inline
def _pay(leap: Leap, steps: int, work: float) -> float:
    """Set the work of a leap against its steps. Return the steps that are to make up for a loss."""
    chain, state = leap.chain, leap.state
    step = costs.step_cost(chain)
    most = _SAVED_LEAPS * costs.long_leap_cost(chain, 1.0) + min(_SAVED_SHARE * step * chain.clock.t, _MOST_SAVED)
    balance = min(most, state.credit + step * steps - work)
    state.credit = max(0.0, balance)
    return leap.tuning.penalty * max(0.0, -balance) / step


@kernel
def leap(leap: Leap, until: int) -> int:
    """Play on towards t = `until` or a spent budget, and say in `pace` when to leap again. Return the steps made."""
    chain, state = leap.chain, leap.state
    clock, forecast = chain.clock, leap.forecast
    if state.episode != chain.state.episode:
        state.episode = chain.state.episode
        forecast.state.reach = 0.0
    start, work = clock.t, leap.meter.work
    length = chain.row.size // chain.layout.states
    steps = _most_steps(chain, until)
    cycles = max(1.0, steps / length)

    instead = _work_without_elimination(leap, steps, cycles)
    price = leap.tuning.elimination * state.price
    if price < instead:
        pause = _leap_by_elimination(leap, until, instead)
    elif price < np.inf and (_stacks_cost_more(leap) or not forecast.state.settled):
        pause = steps  # too few for an elimination, and the stacks are not to be trusted
    else:
        pause = _leap_by_forecast(leap, until, length)
        if not _stacks_cost_more(leap):
            pause = max(pause, _pay(leap, clock.t - start, leap.meter.work - work))

    if clock.t == start:
        pause = max(pause, 1.0)
    leap.pace.leap_from = clock.t + int(min(max(pause, 0.0), _LONGEST_PAUSE))
    return clock.t - start
