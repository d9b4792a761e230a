"""Forecasts of how often each node will be visited. A bad one only costs time.

Time is counted in cycles of the chain, each of L steps. The gate is the phase that a leap starts from.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import Record, fields, helper, inline, record
from ...jit.structs import pin
from ..chain import Chain, entries_of
from ..layout import is_full, next_phase, phase_of
from . import costs

# settled: the rates have converged, at least within the walk's present region. reach: cycles for which they hold.
# dispersion: the variance of a count of visits over its mean. damping: the weight of each new lap.
_STATE = fields("settled", "reach dispersion damping")
_NEGLIGIBLE = 1e-100  # a smaller mass is not carried, since subnormal numbers are slow
_DRIFT = 0.1  # the change in a lap, times the cycles to be covered, at which the rates are good enough
_FINEST = 1e-14  # change that rounding lets one see
_SETTLED = 1e-5  # a change this small may be a slow leak to another region
_REACH = 0.3  # the chance of such a leak within the reach
_STALLED, _DAMPING = 0.9, 2 / 3  # a change that shrinks less than so may come from a periodic chain
_LEAST_LAPS = 3
_PATIENCE = 32  # laps between two looks at whether the rates will settle in time
_FAR = 4.0  # more than any change between two distributions
_SPREAD_LAPS, _SPREAD_PER_DISPERSION = 8, 4  # laps over which a surplus is followed, at most
_SPREAD_LEFT = 0.03  # the share of it that may be left over


class Forecast(NamedTuple):
    chain: Chain
    meter: Record
    state: Record
    rate: Array  # [L·S] visits per cycle
    budget_rate: Array  # [M·S] the same by budget
    at_gate: Array  # [S] the mass that is being carried round
    now: Array  # [S] the same in the phase that it has reached
    then: Array  # [S] and in the next


def for_budgets(chain: Chain, by_node: Array) -> Array:
    """Room for `sum_by_budget`. Where each node has a budget of its own, that is the array itself."""
    return by_node if chain.left.size == by_node.size else np.zeros(chain.left.size)


def new_forecast(chain: Chain, meter: Record) -> Forecast:
    rate = np.zeros(chain.row.size)
    at_gate, now, then = np.zeros((3, chain.layout.states))
    return pin(Forecast(chain, meter, record(_STATE), rate, for_budgets(chain, rate), at_gate, now, then))


@helper
def sum_by_budget(chain: Chain, by_node: Array, by_budget: Array) -> None:
    if by_budget.size == by_node.size:
        return
    for x in range(by_budget.size):
        by_budget[x] = 0.0
    for node in range(by_node.size):
        by_budget[chain.layout.budget[node]] += by_node[node]


@inline
def _carry(forecast: Forecast, phase: int) -> int:
    """Move the mass `now` on by one step, from the phase that begins with this node. Return the entries used."""
    layout = forecast.chain.layout
    now, then = forecast.now, forecast.then
    entries = 0
    for s in range(now.size):
        mass = now[s]
        if abs(mass) > _NEGLIGIBLE:
            first, length = entries_of(forecast.chain, phase + s)
            entries += length
            if is_full(layout, length):
                chance = layout.chance[first:]
                for z in range(length):
                    then[z] += mass * chance[z]
            else:
                for k in range(first, first + length):
                    then[layout.successor[k]] += mass * layout.chance[k]
    for s in range(now.size):
        now[s] = then[s]
        then[s] = 0.0
    return entries


@inline
def _charge(forecast: Forecast, entries: int, nodes: int) -> None:
    forecast.meter.work += costs.FORECAST_ENTRY * entries + costs.FORECAST_NODE * (nodes + 2)
    poll(forecast.chain.interrupts, entries + nodes)


@inline
def _close_lap(forecast: Forecast) -> float:
    """Take the mass that has come round as the gate's, with damping. Return the L1 size of the undamped change."""
    at_gate, now = forecast.at_gate, forecast.now
    change = 0.0
    for s in range(now.size):
        change += abs(now[s] - at_gate[s])
        at_gate[s] += forecast.state.damping * (now[s] - at_gate[s])
        now[s] = at_gate[s]
    return change


@inline
def _lap_of_rates(forecast: Forecast, gate: int, enough: float) -> tuple[float, float]:
    """Carry the rates round, or only to a phase where they change by `enough` or less: the rest would be as it is.

    Return the last change, and the share of a lap that was made.
    """
    now, rate = forecast.now, forecast.rate
    phase, entries = gate, 0
    for nodes in range(0, rate.size, now.size):
        change = 0.0
        for s in range(now.size):
            change += abs(now[s] - rate[phase + s])
            rate[phase + s] = now[s]
        if change < enough:
            _charge(forecast, entries, nodes)
            return change, nodes / rate.size
        entries += _carry(forecast, phase)
        phase = next_phase(forecast.chain.layout, phase)
    _charge(forecast, entries, rate.size)
    return _close_lap(forecast), 1.0


@helper
def find_rates(forecast: Forecast, cycles: float, work: float) -> None:
    """Set the visit rates, good for `cycles` if `work` allows, by power iteration from the current node.

    A chain that leaves its present region once in 1e9 steps looks settled long before then. It gets the
    region's own rates, and a `reach` below 1e9.
    """
    chain, state = forecast.chain, forecast.state
    meter, gate = forecast.meter, phase_of(chain.layout, chain.clock.node)
    for s in range(forecast.now.size):
        forecast.now[s] = forecast.at_gate[s] = gate + s == chain.clock.node
    target, limit = max(_DRIFT / cycles, _FINEST), meter.work + work
    state.damping = 1.0
    change = earlier = _FAR
    rounds, laps = 0, 0.0
    while change > target and (rounds < _LEAST_LAPS or meter.work < limit):
        spent, previous = meter.work, change
        may_stop_early = rounds > 0 and state.damping == 1
        change, share = _lap_of_rates(forecast, gate, target if may_stop_early else 0.0)
        rounds += 1
        laps += share
        if change > _STALLED * previous:
            state.damping = _DAMPING
        if rounds % _PATIENCE == 0:
            affordable = (limit - meter.work) / (meter.work - spent)
            if change * min(1.0, change / earlier) ** (affordable / _PATIENCE) > target:
                break
            earlier = change
    sum_by_budget(chain, forecast.rate, forecast.budget_rate)
    state.settled = change <= max(target, _SETTLED)
    state.reach = _REACH / max(change, _NEGLIGIBLE)
    relaxation = max(0.0, laps - 1) / math.log(2 * _FAR / max(change, _FINEST))
    state.dispersion = 1 + 2 * relaxation


@helper
def spread_surplus(forecast: Forecast, gate: int, visits: Array) -> None:
    """Add Σ_k now·P^k to visits [L·S]: those that follow from a surplus `now` [S] at the gate, which sums to 0."""
    now, weight = forecast.now, forecast.state.damping
    size = 0.0
    for s in range(now.size):
        forecast.at_gate[s] = now[s]
        size += abs(now[s])
    # What is left then is less than the noise of the sweep that it is for.
    enough = max(2.0, min(_SPREAD_LEFT * size, math.sqrt(size * now.size) / 4))
    phase = gate
    laps = int(_SPREAD_LAPS + _SPREAD_PER_DISPERSION * forecast.state.dispersion)
    for _ in range(0, laps * visits.size, now.size):
        left = 0.0
        for s in range(now.size):
            visits[phase + s] += weight * now[s]
            left += abs(now[s])
        if left <= enough:
            break
        _charge(forecast, _carry(forecast, phase), now.size)
        phase = next_phase(forecast.chain.layout, phase)
        if phase == gate:
            _close_lap(forecast)


@inline
def cycles_to_first_budget(forecast: Forecast, most: float) -> float:
    """The cycles after which some budget is expected to be spent, or else `most`."""
    left, rate = forecast.chain.left, forecast.budget_rate
    for x in range(left.size):
        if left[x] + 0.5 < most * rate[x]:
            most = (left[x] + 0.5) / rate[x]
    return most
