"""Forecasts that tell the leap engine how many cards it can turn without overshooting.

Nothing here affects the distribution of a run: a bad forecast only costs time. Time is counted in cycles of
the chain, each of L steps. The gate is the phase that the leap starts from.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, record
from ..chain import Chain
from ..layout import Layout, is_full, next_phase, phase_of

# reach: cycles for which the rates hold, or 0. dispersion: variance of a visit count over its mean.
# margin: deviations of safety. extra: cycles that the offsets add in all.
_STATE = fields("", "reach dispersion damping margin extra")
_PATIENCE = 32  # rounds between two looks at whether the rates will settle in time


class Forecast(NamedTuple):
    state: Record
    rate: Array  # [L·S] visits per cycle
    offset: Array  # [L·S] what the tokens' present places add to rate × cycles
    budget_rate: Array  # [M·S] the same two by budget
    budget_offset: Array
    gamble: Array  # bool[M·S] budgets too small for any safe forecast
    at_gate: Array  # [S] the mass that is being carried round
    now: Array  # [S] the same in the phase that it has reached
    then: Array  # [S] and in the next


def new_forecast(layout: Layout, budgets: int, margin: float) -> Forecast:
    by_node, by_budget, by_state = (
        np.zeros(shape) for shape in ((2, layout.site.size), (2, budgets), (3, layout.states))
    )
    rest = (np.zeros(budgets, bool), *by_state)
    return Forecast(record(_STATE, margin=margin), by_node[0], by_node[1], by_budget[0], by_budget[1], *rest)


@helper
def _carry(forecast: Forecast, chain: Chain, layout: Layout, phase: int) -> None:
    """Move the mass `now` on by one step, from the phase that begins with this node."""
    now, then, states, entries = forecast.now, forecast.then, layout.states, 0
    for s in range(states):
        then[s] = 0.0
    for s in range(states):
        mass = now[s]
        if abs(mass) > 1e-100:  # subnormal numbers are slow
            row = np.uint64(chain.row[np.uint64(phase + s)])
            first, last = layout.first[row], layout.first[row + np.uint64(1)]
            entries += last - first
            if is_full(layout, last - first):
                chance = layout.chance[first:]
                for z in range(states):
                    then[z] += mass * chance[z]
            else:
                for k in range(np.uint64(first), np.uint64(last)):
                    then[np.uint32(layout.successor[k])] += mass * layout.chance[k]
    for s in range(states):
        now[s] = then[s]
    chain.clock.work += entries + 6 * states + 10


@helper
def _by_budget(layout: Layout, by_node: Array, out: Array) -> None:
    for x in range(out.size):
        out[x] = 0.0
    for node in range(by_node.size):
        out[np.uint64(layout.budget[node])] += by_node[node]


@inline
def _close_lap(forecast: Forecast) -> float:
    """Take the mass that has come round as the gate's, with damping. Return the L1 size of the undamped change."""
    change = 0.0
    for s in range(forecast.now.size):
        change += abs(forecast.now[s] - forecast.at_gate[s])
        forecast.at_gate[s] += forecast.state.damping * (forecast.now[s] - forecast.at_gate[s])
        forecast.now[s] = forecast.at_gate[s]
    return change


@helper
def find_rates(forecast: Forecast, chain: Chain, layout: Layout, cycles: float, work: float) -> None:
    """Set the visit rates, good for `cycles` if `work` allows, by power iteration from the current node.

    A chain that leaves its present region once in 1e9 steps looks settled long before then. It gets the
    region's own rates, and a `reach` below 1e9.
    """
    state, now, rate, states = forecast.state, forecast.now, forecast.rate, layout.states
    gate = phase_of(layout, chain.clock.node)
    for s in range(states):
        now[s] = forecast.at_gate[s] = s == chain.clock.node - gate
    target, allowed = max(0.1 / cycles, 1e-14), chain.clock.work + work
    state.damping, change, earlier, rounds, laps = 1.0, 4.0, 4.0, 0, 0.0
    while change > target and (rounds < 3 or chain.clock.work < allowed):
        spent, previous, phase = chain.clock.work, change, gate
        for _ in range(0, rate.size, states):
            change = 0.0
            for s in range(states):
                change += abs(now[s] - rate[np.uint64(phase + s)])
                rate[np.uint64(phase + s)] = now[s]
            if change <= target and rounds and state.damping == 1:  # the rest of the lap would repeat the last
                break
            _carry(forecast, chain, layout, phase)
            phase, laps = next_phase(layout, phase), laps + states / rate.size
        else:
            change = _close_lap(forecast)
        rounds += 1
        if change > 0.9 * previous:
            state.damping = 2 / 3  # the chain may be periodic
        if rounds % _PATIENCE == 0:
            affordable = (allowed - chain.clock.work) / (chain.clock.work - spent)
            if change * min(1.0, change / earlier) ** (affordable / _PATIENCE) > target:
                break
            earlier = change
    _by_budget(layout, rate, forecast.budget_rate)
    state.reach = 0.3 / max(change, 1e-30) if change <= max(target, 1e-5) else 0.0
    relaxation = max(0.0, laps - 1) / math.log(8 / max(change, 1e-16))
    state.dispersion = (1 + 2 * relaxation) * rate.size / forecast.gamble.size


@helper
def find_offsets(forecast: Forecast, chain: Chain, layout: Layout, gate: int, tokens: Array, scattered: bool) -> None:
    """offset = Σ_k (tokens - rate at the gate) P^k, for tokens [L·S] that lie at the gate unless `scattered`."""
    now, offset, states, size, total = forecast.now, forecast.offset, layout.states, 0.0, 0.0
    for x in range(offset.size):
        offset[x] = 0.0
    for s in range(states):
        now[s] = forecast.at_gate[s] = tokens[gate + s] - forecast.rate[gate + s]
        size += abs(now[s])
    for lap in range(int(8 + 4 * forecast.state.dispersion)):  # what is left then only eats into the margin
        phase, gathering = gate, scattered and lap == 0
        weight = 1.0 if gathering else forecast.state.damping
        for _ in range(0, offset.size, states):
            left = 0.0
            for s in range(states):
                now[s] += tokens[np.uint64(phase + s)] if gathering and phase != gate else 0
                left += abs(now[s])
                offset[np.uint64(phase + s)] += weight * now[s]
                total += weight * now[s]
            if not gathering and left <= max(2.0, min(0.03 * size, math.sqrt(size * states) / 4)):
                break
            _carry(forecast, chain, layout, phase)
            phase = next_phase(layout, phase)
        else:
            for s in range(states if gathering else 0):
                forecast.at_gate[s] = now[s]
            _close_lap(forecast)
            continue
        break
    forecast.state.extra = total * states / offset.size
    _by_budget(layout, offset, forecast.budget_offset)


@helper
def place_bets(forecast: Forecast, left: Array, worthwhile: float) -> float:
    """Mark the small budgets that are spent so rarely that a leap is worth the risk, and return the cycles to risk."""
    cycles, small = np.inf, 2 * forecast.state.margin**2 * forecast.state.dispersion
    for x in range(left.size):
        risked = 0.3 * (left[x] + 1) / forecast.budget_rate[x] if left[x] < small else 0.0
        forecast.gamble[x] = risked > worthwhile
        if forecast.gamble[x]:
            cycles = min(cycles, risked)
    return cycles


@helper
def time_left(forecast: Forecast, left: Array, limit: float, dispersion: float) -> tuple[float, float]:
    """The cycles until a budget or `limit` runs out: as expected, and at the least."""
    expected = least = limit
    spread = forecast.state.margin**2 * dispersion
    for x in range(left.size):
        rate, plays = forecast.budget_rate[x], max(0.0, left[x] - forecast.budget_offset[x])
        spare = plays - rate * least
        if (
            (spare < 0 or spare * spare < spread * plays or plays < rate * expected)
            and rate > 0
            and not forecast.gamble[x]
        ):
            expected = min(expected, plays / rate)
            least = min(
                least, max(0.0, math.sqrt(plays) - math.sqrt(spread) / 2) ** 2 / rate
            )  # a count's root is normal
    return expected, least


@inline
def sure_visits(forecast: Forecast, node: int, expected: float, least: float, dispersion: float) -> int:
    """Visits that a node will almost surely get in the time that is left."""
    rate = forecast.rate[node]
    mean, gross = rate * expected + forecast.offset[node], rate * expected + abs(forecast.offset[node])
    scatter = (rate * (expected - least)) ** 2 + forecast.state.margin**2 * dispersion * gross
    return int(max(0.0, mean - math.sqrt(scatter)))
