"""One attempt at a leap: lend each state of the gate the visits that it will surely get, and collect the debts.

Of K tokens lent, about √K are left over or still owed after a lap, so a few loans use up nearly all the time that
is left. An attempt that breaks a budget or the deadline is put back.
"""

from typing import NamedTuple

import numpy as np

from ...jit.kernels import Record, fields, helper, inline
from ..chain import STEP_COST, Chain
from ..layout import Layout, phase_of
from ..step.packed import pack
from .cards import BINOMIAL_COST, CARD_COST, POISSON_COST, Cards, put_back
from .forecast import Forecast, find_offsets, place_bets, sure_visits, time_left
from .tokens import Tokens, collect, go_round

_MAX_LOANS = 12  # each leaves about the square root of the time before it

# excursions: how many to try without a forecast. trust: the most cycles to try with one. The rest: see `leaping`.
STATE = fields("episode excursions slow", "trust credit price wait")


class Tuning(NamedTuple):
    """Choices that affect speed alone. Tests push them to extremes."""

    penalty: float = 8.0  # after wasted work, step for this many times as long
    margin: float = 4.0  # deviations of safety: fewer leave less to step, and overshoot more often
    thrift: float = 1.0  # a loan must save this many times its cost
    rough: float = 1.0  # multiplies the cost of turning roughly: 0 for always, and inf for never
    forecasts: bool = True
    capacity: int = 0  # words in the log and rows of urns together; 0 for `leaping.capacity`
    elimination: float = 1.0  # multiplies its price: 0 for always, and inf for never


class Leap(NamedTuple):
    state: Record
    tuning: Tuning
    chain: Chain
    layout: Layout
    tokens: Tokens
    cards: Cards
    forecast: Forecast


@inline
def _is_rough(leap: Leap) -> bool:
    return leap.tokens.rough.counts.size > 0


@inline
def loan_cost(leap: Leap) -> float:
    """Rough nanoseconds for a large loan, with its forecast."""
    entries, nodes = leap.chain.counts.size, leap.chain.row.size
    return (
        (POISSON_COST * entries if _is_rough(leap) else BINOMIAL_COST * (entries - nodes))
        + 3 * entries
        + 60 * nodes
        + 300
    )


@helper
def attempt(leap: Leap, limit: float) -> float:
    """Try one leap of at most `limit` cycles. Return the number of steps for which another would be pointless."""
    state, chain, layout, tokens, forecast = leap.state, leap.chain, leap.layout, leap.tokens, leap.forecast
    clock, states, rough, guided = chain.clock, layout.states, _is_rough(leap), forecast.state.reach > 0
    length, gate, limit = chain.row.size // states, phase_of(layout, clock.node), min(limit, state.trust)
    tokens.held[clock.node], tokens.state.owing, tokens.state.moves = 1, 0, 0
    enough = max(1.0, leap.tuning.thrift * loan_cost(leap) / (STEP_COST * length))  # cycles that pay for a loan
    # Turning roughly adds its own scatter, and lets the number of tokens wander from phase to phase.
    dispersion, rough_from, sound = forecast.state.dispersion + rough * (1 + length / states), np.inf, True
    if guided:
        limit = min(min(limit, forecast.state.reach), place_bets(forecast, chain.left, enough))
    for _ in range(_MAX_LOANS if guided else 1):
        if guided:
            find_offsets(forecast, chain, layout, gate, tokens.held, rough_from < np.inf)
            cycles = max(0.0, limit - tokens.state.moves / length - forecast.state.extra)
            expected, least = time_left(forecast, chain.left, cycles, dispersion)
            total = 0
            for s in range(states):
                tokens.loan[s] = sure_visits(forecast, gate + s, expected, least, dispersion)
                total += tokens.loan[s]
            clock.work += 8 * chain.row.size
            if total < enough and tokens.state.moves:
                break
            if total < enough:
                tokens.held[clock.node], state.trust = 0, 2 * state.trust
                return length * (1 + 1.5 * expected + enough / 4)
            # A node may run into a debt of 4√cards only if the time that this loan leaves will pay it.
            safe = max(
                (4 * total / max(1.0, expected - total)) ** 2,
                POISSON_COST / CARD_COST * chain.counts.size / chain.row.size,
            )
            rough_from = max(1.0, leap.tuning.rough * safe) if rough else np.inf
        else:  # whole excursions from the current node need no forecast
            for s in range(states):
                tokens.loan[s] = 0
            room = min(chain.left[layout.budget[clock.node]] // 2, int(limit / 2))
            tokens.loan[clock.node - gate] = state.excursions = 1 + max(1, min(state.excursions, room))
        sound = go_round(tokens, leap.cards, chain, layout, gate, rough_from)
        if not sound:
            break

    end = -1
    if sound:  # the last debt may lie at a rare state, and a long leap is worth a long wait for it
        pack(chain, layout)
        patience = length * (256 + 256 * states * forecast.state.dispersion) + tokens.state.moves
        end = collect(tokens, leap.cards, chain, layout, gate, patience)
    if end >= 0:
        leap.cards.state.logged, clock.t, clock.node = 0, clock.t + tokens.state.moves, end
        state.trust = max(state.trust, 1.5 * tokens.state.moves / length)
        state.excursions = min(2 * state.excursions, 2**50)
        return 0.0
    put_back(leap.cards, chain, layout)
    for node in range(tokens.held.size):
        tokens.held[node], tokens.owes[node] = 0, False
    if guided:
        state.trust = max(1.0, min(state.trust, time_left(forecast, chain.left, limit, 1.0)[0]) / 3)
    state.excursions, forecast.state.reach = max(1, state.excursions // 4), 0.0
    return 1.0
