"""One attempt at a leap: lend each state of the gate the visits that it will surely get, and collect the debts.

Of K tokens lent, about √K are left over or still owed after a lap, so a few loans use up nearly all the time that
is left. An attempt that breaks a budget or the deadline is put back.
"""

from typing import NamedTuple

from ...core.jit import Record, fields, helper, inline
from ..chain import STEP_COST, Chain
from ..layout import Layout, phase_of
from .cards import CARD_COST, POISSON_COST, Cards, put_back
from .forecast import Forecast, find_offsets, place_bets, sure_visits, time_left
from .tokens import COMPLETE, OPEN, Tokens, go_round

_MAX_LOANS = 12  # each leaves about the square root of the time before it

# excursions: how many to try without a forecast. trust: the most cycles to try with one. The rest: see `leaping`.
STATE = fields("episode excursions slow", "trust credit price wait")


class Tuning(NamedTuple):
    """Choices that affect speed alone. Tests push them to extremes."""

    penalty: float = 8.0  # after wasted work, step for this many times as long
    margin: float = 4.0  # deviations of safety: fewer leave less to step, and overshoot more often
    thrift: float = 1.0  # a loan must save this many times its cost
    rough_from: float = 400.0  # visits per state from which a loan may be turned roughly, and needs another; 0: all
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
def loan_cost(chain: Chain) -> float:
    """Rough nanoseconds for a large loan."""
    return (POISSON_COST + 5) * chain.counts.size + 100 * chain.row.size + 500


@inline
def _least_loan(leap: Leap, per_node: float) -> float:
    """The cycles below which a loan saves too little over stepping, if it costs this much `per_node`."""
    chain = leap.chain
    cost = 2 * chain.counts.size + per_node * chain.row.size + 500
    return max(1.0, leap.tuning.thrift * cost / ((STEP_COST - CARD_COST) * (chain.row.size // leap.layout.states)))


@inline
def _has_strayed(tokens: Tokens, forecast: Forecast, gate: int) -> bool:
    """Whether a token stands where the forecast hardly ever puts one, as it does once it has entered a trap."""
    strayed = False
    for i in range(tokens.state.occupied):
        strayed |= forecast.rate[gate + tokens.where[i]] < 1e-4
    return strayed


@helper
def attempt(leap: Leap, limit: float) -> float:
    """Try one leap of at most `limit` cycles. Return the number of steps for which another would be pointless."""
    state, chain, layout, tokens, forecast = leap.state, leap.chain, leap.layout, leap.tokens, leap.forecast
    clock, states = chain.clock, layout.states
    length, gate = chain.row.size // states, phase_of(layout, clock.node)
    tokens.held[clock.node], tokens.state.owing, tokens.state.moves = 1, 0, 0
    limit, outcome, roughly = min(limit, state.trust), OPEN, False
    first, enough = _least_loan(leap, 400.0), _least_loan(leap, 80.0)  # the first also brings debts to collect
    guided = forecast.state.reach > 0
    if guided:
        limit = min(min(limit, forecast.state.reach), place_bets(forecast, chain.left, first))
    for _ in range(_MAX_LOANS if guided else 1):
        if guided:
            find_offsets(forecast, chain, layout, gate, tokens.held, roughly)
            cycles = max(0.0, limit - tokens.state.moves / length - forecast.state.extra)
            # Turning roughly lets the number of tokens wander from phase to phase.
            rough = leap.tuning.rough_from == 0 or (chain.counts.size > 3 * chain.row.size and length <= 8 * states)
            dispersion = forecast.state.dispersion + rough * length / states
            expected, least = time_left(forecast, chain.left, cycles, dispersion)
            total = 0
            for s in range(states):
                tokens.loan[s] = sure_visits(forecast, gate + s, expected, least, dispersion)
                total += tokens.loan[s]
            clock.work += 8 * chain.row.size
            if total < (first if tokens.state.moves == 0 else 1 if roughly else enough):
                if tokens.state.moves:
                    break
                tokens.held[clock.node], state.trust = 0, 2 * state.trust
                return length * (1 + 1.5 * expected + enough / 4)
            roughly = rough and total >= leap.tuning.rough_from * states
        else:  # whole excursions from the current node need no forecast
            for s in range(states):
                tokens.loan[s] = 0
            room = min(chain.left[layout.budget[clock.node]] // 2, int(limit / 2))
            tokens.loan[clock.node - gate] = state.excursions = 1 + max(1, min(state.excursions, room))
        outcome = go_round(tokens, leap.cards, chain, layout, gate, 1, True, roughly)
        if outcome != OPEN:
            break

    # The last debt may lie at a rare state, and a long leap is worth a long wait for it, unless a token has strayed.
    patience = 256 + int(64 * states * (forecast.state.dispersion if guided else 1.0))
    for wait in range(1 + tokens.state.moves // (100 * length * patience)):
        if outcome != OPEN or (wait and _has_strayed(tokens, forecast, gate)):
            break
        outcome = go_round(tokens, leap.cards, chain, layout, gate, patience, False, False)
    if outcome == COMPLETE:
        leap.cards.state.logged = 0
        clock.t += tokens.state.moves
        clock.node = gate + tokens.where[0]
        tokens.held[clock.node] = 0
        state.trust, state.excursions = max(state.trust, 1.5 * tokens.state.moves / length), 2 * state.excursions
        return 0.0
    put_back(leap.cards, chain, layout)
    for node in range(tokens.held.size):
        tokens.held[node], tokens.unsquare[node] = 0, False
    if guided:
        state.trust = max(1.0, min(state.trust, time_left(forecast, chain.left, limit, 1.0)[0]) / 3)
    state.excursions, forecast.state.reach = max(1, state.excursions // 4), 0.0
    return 1.0
