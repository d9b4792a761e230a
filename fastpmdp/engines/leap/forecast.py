"""Forecasts that tell the leap engine how many cards it can turn without overshooting.

Nothing here affects the distribution of a run: a bad forecast only costs time. Time is counted in cycles of
the chain, each of L steps. The gate is the phase that the leap starts from.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.jit import Array, Record, fields, helper, record
from ..chain import Chain
from ..layout import ONE, Layout

_STATE = fields("entries", "reach dispersion damping margin")
_MAX_WORK = 5e7
_PATIENCE = 32


class Forecast(NamedTuple):
    # reach: cycles for which the rates hold, or 0. dispersion: variance of a visit count over its mean.
    # margin: deviations of safety. entries: transitions in use.
    state: Record
    rate: Array  # [L·S] visits per cycle
    offset: Array  # [L·S] what the tokens' present places add to rate × cycles
    demand: Array  # [2, M·S] the same two by budget
    gamble: Array  # bool[M·S] budgets too small for any safe forecast
    vectors: Array  # [3, S]


def new_forecast(layout: Layout, budgets: int, margin: float) -> Forecast:
    rate, offset = np.zeros((2, layout.link.size))
    state = record(_STATE, margin=margin)
    return Forecast(state, rate, offset, np.zeros((2, budgets)), np.zeros(budgets, bool), np.zeros((3, layout.states)))


@helper
def _carry(forecast: Forecast, chain: Chain, layout: Layout, gate: int, flow: Array) -> float:
    """Carry vectors[0] once round from the gate, adding what passes each node to `flow`, both with damping.

    Return the L1 size of the undamped change.
    """
    mass, now, then = forecast.vectors[0], forecast.vectors[1], forecast.vectors[2]
    states, weight, entries = layout.states, forecast.state.damping, 0
    for s in range(states):
        now[s] = mass[s]
    for passed in range(0, flow.size, states):
        first = gate + passed - (flow.size if gate + passed >= flow.size else 0)
        for s in range(states):
            then[s] = 0.0
        for s in range(states):
            if now[s] != 0:
                flow[first + s] += weight * now[s]
                row, share = chain.row[first + s], now[s] / ONE
                for k in range(np.uint64(layout.first[row]), np.uint64(layout.first[row + 1])):
                    then[np.uint32(layout.successor[k])] += share * layout.weight[k]
                entries += layout.first[row + 1] - layout.first[row]
        now, then = then, now
    change = 0.0
    for s in range(states):
        change += abs(now[s] - mass[s])
        mass[s] += weight * (now[s] - mass[s])
        if abs(mass[s]) < 1e-100:  # subnormal numbers are slow
            mass[s] = 0.0
    forecast.state.entries = entries
    chain.clock.work += 2 * entries + 6 * flow.size + 30
    return change


@helper
def _by_budget(layout: Layout, by_node: Array, out: Array) -> None:
    for x in range(out.size):
        out[x] = 0.0
    for node in range(by_node.size):
        out[layout.budget[node]] += by_node[node]


@helper
def find_rates(forecast: Forecast, chain: Chain, layout: Layout, cycles: float) -> None:
    """Set the visit rates, good for `cycles` if that is affordable, by power iteration from the current node.

    A chain that leaves its present region once in 1e9 steps looks settled long before then. It gets the
    region's own rates, and a `reach` below 1e9.
    """
    state, node = forecast.state, chain.clock.node
    gate = node - node % layout.states
    for s in range(layout.states):
        forecast.vectors[0, s] = s == node - gate
    target = max(0.1 / cycles, 1e-14)
    allowed = chain.clock.work + min(_MAX_WORK, 2000 + cycles * forecast.rate.size / layout.states)
    state.damping, change, earlier, rounds = 1.0, 4.0, 4.0, 0
    while change > target and (rounds < 3 or chain.clock.work < allowed):
        for x in range(forecast.rate.size):
            forecast.rate[x] = 0.0
        work, previous, weight = chain.clock.work, change, state.damping
        change = _carry(forecast, chain, layout, gate, forecast.rate)
        rounds += 1
        if change > 0.9 * previous:
            state.damping = 2 / 3  # the chain may be periodic
        if rounds % _PATIENCE == 0:
            affordable = (allowed - chain.clock.work) / (chain.clock.work - work)
            if change * min(1.0, change / earlier) ** (affordable / _PATIENCE) > target:
                break
            earlier = change
    for x in range(forecast.rate.size):
        forecast.rate[x] /= weight
    _by_budget(layout, forecast.rate, forecast.demand[0])
    state.reach = 0.3 / max(change, 1e-30) if change <= max(target, 1e-5) else 0.0
    relaxation = (rounds - 1) / math.log(8 / max(change, 1e-16))
    state.dispersion = (1 + 2 * relaxation) * forecast.rate.size / forecast.gamble.size


@helper
def find_offsets(forecast: Forecast, chain: Chain, layout: Layout, gate: int, balance: Array) -> None:
    """offset = Σ_k (balance - rate) P^k, for the tokens less the debts at the gate, balance [S]."""
    mass, size = forecast.vectors[0], 0.0
    for s in range(layout.states):
        mass[s] = balance[s] - forecast.rate[gate + s]
        size += abs(mass[s])
    for x in range(forecast.offset.size):
        forecast.offset[x] = 0.0
    left = size
    for _ in range(int(8 + 4 * forecast.state.dispersion)):  # what is left then only eats into the margin
        if left <= max(2.0, 0.03 * size):
            break
        _carry(forecast, chain, layout, gate, forecast.offset)
        left = 0.0
        for s in range(layout.states):
            left += abs(mass[s])
    _by_budget(layout, forecast.offset, forecast.demand[1])


@helper
def place_bets(forecast: Forecast, left: Array, worthwhile: float) -> float:
    """Mark the small budgets that are spent so rarely that a leap is worth the risk, and return the cycles to risk."""
    cycles = np.inf
    for x in range(left.size):
        risked = 0.3 * (left[x] + 1) / forecast.demand[0, x]
        forecast.gamble[x] = left[x] < 2 * forecast.state.margin**2 * forecast.state.dispersion and risked > worthwhile
        if forecast.gamble[x]:
            cycles = min(cycles, risked)
    return cycles


@helper
def time_left(forecast: Forecast, left: Array, limit: float) -> tuple[float, float]:
    """The cycles until a budget or `limit` runs out: as expected, and at the least."""
    expected = least = limit
    for x in range(left.size):
        rate = forecast.demand[0, x]
        if rate > 0 and not forecast.gamble[x]:
            plays = max(0.0, left[x] - forecast.demand[1, x])
            expected = min(expected, plays / rate)
            least = min(least, (plays - forecast.state.margin * math.sqrt(forecast.state.dispersion * plays)) / rate)
    return expected, least


@helper
def sure_visits(forecast: Forecast, node: int, expected: float, least: float) -> int:
    """Visits that a node will almost surely get in the time that is left."""
    rate = forecast.rate[node]
    mean, gross = rate * expected + forecast.offset[node], rate * expected + abs(forecast.offset[node])
    scatter = (rate * (expected - least)) ** 2 + forecast.state.margin**2 * forecast.state.dispersion * gross
    return int(max(0.0, mean - math.sqrt(scatter)))
