"""The leap engine: the exact counts of a long stretch of an episode, from a few bulk draws.

One token stands on the current node. A leap lends further tokens to the nodes of its phase, the gate, and
moves all tokens round the cycle in bulk; those that return repay the debts. It is complete when one token is
left, and each node that borrowed has since sent on a token of its own. The cards turned are then exactly those
that stepping would have used, in as many steps, to end where that token stands (docs/engines.md has the proof).
A leap that breaks a budget or the deadline is put back.
"""

from typing import NamedTuple

import numpy as np

from ...core.jit import QUOTA, Array, Record, fields, helper, kernel, record
from ..chain import STEP_COST, Chain, can_play, spend
from ..layout import Layout
from ..step.stepping import CHUNK, step_cost
from .cards import BINOMIAL_COST, Cards, drop_urns, logged, new_cards, put_back, step_on, turn
from .forecast import Forecast, find_offsets, find_rates, new_forecast, place_bets, sure_visits, time_left

RETURN_COST = 20_000.0  # of going through Python, in the units of `clock.work`
_MAX_LOANS = 12  # each leaves about the square root of the time before it

_STATE = fields("episode moves occupied owing excursions", "trust credit")


class Tuning(NamedTuple):
    """Choices that affect speed alone. Tests push them to extremes."""

    penalty: float = 8.0  # after wasted work, step for this many times as long
    margin: float = 4.0  # deviations of safety in a forecast
    thrift: float = 1.5  # a loan must save this many times its cost
    forecasts: bool = True
    capacity: int = 0  # heaps in the log and the urns together; 0 for `capacity(cells)`


class Tokens(NamedTuple):
    # moves: cards turned in this leap. occupied: length of `where`. owing: states that are `indebted`.
    # excursions: how many to try without a forecast. trust: the most cycles to try with one. credit: work saved.
    state: Record
    heap: Array  # int64[S] tokens by state, in the phase that they have reached
    where: Array  # int64[S] the states that hold tokens
    moving: Array  # int64[2, S] those states and their heaps, while they move
    debt: Array  # int64[S] at the gate
    indebted: Array  # bool[S] the state's last batch held borrowed tokens
    balance: Array  # int64[S] heap - debt


class Leaper(NamedTuple):
    tuning: Tuning
    tokens: Tokens
    cards: Cards
    forecast: Forecast


def capacity(cells: int) -> int:
    """Room for several loans, each of which may turn every kind of card once."""
    return 2**21 + 8 * cells


def new_leaper(layout: Layout, budgets: int, tuning: Tuning) -> Leaper:
    heap, where, debt, balance = np.zeros((4, layout.states + 1), np.int64)  # `where` needs one spare place
    moving, indebted = np.zeros((2, layout.states), np.int64), np.zeros(layout.states, bool)
    tokens = Tokens(record(_STATE, excursions=4), heap, where, moving, debt, indebted, balance)
    cards = new_cards(layout, tuning.capacity or capacity(int(layout.region[-1])))
    return Leaper(tuning, tokens, cards, new_forecast(layout, budgets, tuning.margin))


@helper
def _lend(tokens: Tokens, s: int, count: int) -> None:
    if tokens.heap[s] == 0:
        tokens.where[tokens.state.occupied] = s
        tokens.state.occupied += 1
    tokens.heap[s] += count
    tokens.debt[s] += count
    tokens.state.owing += not tokens.indebted[s]
    tokens.indebted[s] = True


@helper
def _go_round(tokens: Tokens, cards: Cards, chain: Chain, layout: Layout, gate: int, rounds: int) -> int:
    """Move all tokens round the cycle, up to `rounds` times.

    Return 1 as soon as the leap is complete, -1 as soon as it breaks a budget, the deadline or the log, else 0.
    """
    state, heap, where, moving = tokens.state, tokens.heap, tokens.where, tokens.moving
    nodes, room = chain.row.size, chain.clock.deadline - chain.clock.t
    for _ in range(rounds):
        for i in range(state.occupied):
            if tokens.indebted[where[i]] and tokens.debt[where[i]] == 0:
                tokens.indebted[where[i]] = False
                state.owing -= 1
        for passed in range(0, nodes, layout.states):
            first = gate + passed - (nodes if gate + passed >= nodes else 0)
            sources, occupied, broken = state.occupied, 0, False
            for i in range(sources):
                moving[0, i], moving[1, i] = first + where[i], heap[where[i]]
                heap[where[i]] = 0
            for i in range(sources):
                node, start, turned = moving[0, i], cards.state.logged, 0
                broken = not turn(cards, chain, layout, node, moving[1, i])
                successors, hits = layout.successor[layout.first[chain.row[node]] :], chain.hits[layout.region[node] :]
                for k in range(start, cards.state.logged):
                    kind, count = logged(cards, k)
                    s = np.uint32(successors[np.uint64(kind)])
                    where[np.uint64(occupied)] = s  # kept only if the state is new, which spares a branch
                    occupied += heap[s] == 0
                    heap[s] += count
                    hits[np.uint64(kind), 0] += count
                    turned += count
                spend(chain, layout, node, turned)
                state.moves += turned
                chain.clock.work += 3 * STEP_COST * (1 + cards.state.logged - start)
                if broken or chain.left[layout.budget[node]] < 0 or state.moves > room:
                    return -1
            state.occupied = occupied
        occupied = 0
        for i in range(state.occupied):
            s = where[i]
            repaid = min(heap[s], tokens.debt[s])
            heap[s] -= repaid
            tokens.debt[s] -= repaid
            where[occupied] = s
            occupied += heap[s] > 0
        state.occupied = occupied
        if state.owing == 0:  # then no debt is left either, and so one token
            return 1
    return 0


@helper
def _lend_by_forecast(leaper: Leaper, chain: Chain, layout: Layout, gate: int, limit: float, enough: float) -> float:
    """Lend each gate state its sure visits in the next `limit` cycles, if they come to `enough`.

    Return -1 if so, and otherwise the cycles that are expected to be left.
    """
    tokens, forecast = leaper.tokens, leaper.forecast
    for s in range(layout.states):
        tokens.balance[s] = tokens.heap[s] - tokens.debt[s]
    find_offsets(forecast, chain, layout, gate, tokens.balance)
    expected, least = time_left(forecast, chain.left, limit)
    total = 0
    for s in range(layout.states):
        tokens.balance[s] = max(0, sure_visits(forecast, gate + s, expected, least) - tokens.heap[s])
        total += tokens.balance[s]
    chain.clock.work += 20 * chain.row.size
    if total < enough:
        return expected
    for s in range(layout.states):
        if tokens.balance[s] > 0:
            _lend(tokens, s, tokens.balance[s])
    return -1.0


@helper
def _has_strayed(tokens: Tokens, forecast: Forecast, gate: int) -> bool:
    """Whether a token stands where the forecast hardly ever puts one, as it does once it has entered a trap."""
    strayed = False
    for i in range(tokens.state.occupied):
        strayed |= forecast.rate[gate + tokens.where[i]] < 1e-4
    return strayed


@helper
def _attempt(leaper: Leaper, chain: Chain, layout: Layout) -> float:
    """Try one leap. Return the number of steps for which another attempt would be pointless."""
    tokens, forecast, clock, state = leaper.tokens, leaper.forecast, chain.clock, leaper.tokens.state
    length, here = chain.row.size // layout.states, clock.node % layout.states
    gate = clock.node - here
    for s in range(layout.states):
        tokens.heap[s], tokens.debt[s], tokens.indebted[s] = s == here, 0, False
    tokens.where[0], state.occupied, state.owing, state.moves = here, 1, 0, 0

    budgets = 0.0
    for x in range(chain.left.size):
        budgets += chain.left[x]
    limit = min(min(float(clock.deadline - clock.t), budgets) / length, state.trust)
    if leaper.tuning.forecasts and (forecast.state.reach < limit or forecast.rate[clock.node] * limit < 1):
        find_rates(forecast, chain, layout, max(limit, 1.0))

    outcome, cycles = 0, 0.0
    if forecast.state.reach > 0:
        loan_cost = BINOMIAL_COST * forecast.state.entries + 200 * STEP_COST
        enough = max(1.0, leaper.tuning.thrift * loan_cost / (STEP_COST * length))
        limit = min(limit, forecast.state.reach, place_bets(forecast, chain.left, enough))
        for _ in range(_MAX_LOANS):
            cycles = _lend_by_forecast(leaper, chain, layout, gate, max(0.0, limit - state.moves / length), enough)
            if cycles >= 0:
                break
            outcome = _go_round(tokens, leaper.cards, chain, layout, gate, 1)
            if outcome:
                break
        if state.moves == 0 and outcome == 0:
            state.trust *= 2
            return length * (1 + 1.5 * cycles + enough / 4)
        patience = 256 + int(64 * layout.states * forecast.state.dispersion)
    else:  # whole excursions from the current node need no forecast
        _lend(tokens, here, max(1, min(state.excursions, chain.left[layout.budget[clock.node]] // 2, int(limit / 2))))
        state.excursions = tokens.debt[here]
        patience = 256 + 64 * layout.states

    # The last debt may lie at a rare state, and a long leap is worth a long wait for it, unless a token has strayed.
    for wait in range(1 + state.moves // (100 * length * patience)):
        if outcome or (wait and _has_strayed(tokens, forecast, gate)):
            break
        outcome = _go_round(tokens, leaper.cards, chain, layout, gate, patience)
    if outcome == 1:
        leaper.cards.state.logged = 0
        clock.t += state.moves
        clock.node = gate + tokens.where[0]
        state.trust, state.excursions = max(state.trust, 1.5 * state.moves / length), 2 * state.excursions
    else:
        put_back(leaper.cards, chain, layout)
        if forecast.state.reach > 0:
            state.trust = max(1.0, min(state.trust, time_left(forecast, chain.left, limit)[0]) / 3)
        state.excursions, forecast.state.reach = max(1, state.excursions // 4), 0.0
    return 0.0 if outcome == 1 else 1.0


@kernel
def leap(leaper: Leaper, chain: Chain, layout: Layout) -> None:
    """Play on towards the deadline or the end of a budget, by leaps where they pay and by steps elsewhere.

    Work is counted, never timed, so a run is reproducible. Whenever leaps have cost more than the steps that
    they saved, a stretch of stepping follows, which bounds the waste on chains that defeat them.
    """
    clock, state, cards = chain.clock, leaper.tokens.state, leaper.cards
    if state.episode != clock.episodes:
        state.episode, state.trust, leaper.forecast.state.reach = clock.episodes, np.inf, 0.0
        drop_urns(cards)
    state.credit -= RETURN_COST
    cost = step_cost(chain)
    # Good leaps may pay for the bad ones that it takes to get past a rare event, but not for endless ones.
    bank = 50 * (RETURN_COST + BINOMIAL_COST * len(chain.hits)) + min(0.2 * cost * clock.t, 1e8)
    while clock.work < QUOTA and clock.t < clock.deadline and can_play(chain, layout):
        t, work, pause, stepping = clock.t, clock.work, 0.0, clock.t < clock.leap_from
        if stepping:
            step_on(cards, chain, layout, min(clock.deadline, clock.leap_from, t + CHUNK))
        else:
            pause = _attempt(leaper, chain, layout)
        state.credit = min(bank, state.credit + cost * (clock.t - t) - (clock.work - work))
        if not stepping:
            penalty = leaper.tuning.penalty * max(0.0, -state.credit) / cost
            state.credit = max(0.0, state.credit)
            clock.leap_from = clock.t + int(min(max(pause, penalty), 2.0**60))
    clock.leaping = cards.state.pooled > 0  # while there are urns, nothing else may step
