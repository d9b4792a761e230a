"""The leap engine: choosing between loans, elimination and single steps.

Work is counted, never timed, so a run is reproducible. Whenever leaps have cost more than the steps that they
saved, a stretch of stepping follows, which bounds the waste on chains that defeat them.
"""

import numpy as np

from ...jit.kernels import QUOTA, helper, inline, kernel, record
from ...jit.structs import pin
from ..chain import STEP_COST, Chain, can_play
from ..layout import Layout
from ..step.stepping import step_cost
from . import elimination
from .cards import drop_urns, hide_urns, new_cards, show_urns, step_through_urns
from .forecast import find_rates, new_forecast
from .loans import STATE, Leap, Tuning, attempt, loan_cost
from .rough import new_rough
from .tokens import new_tokens

RETURN_COST = 10_000.0  # of going through Python, in the units of `clock.work`
_MAX_FORECAST = 5e7  # work for one forecast: more would resolve slower chains, and delay Ctrl-C
_SWITCH_LOANS = 20  # loans that it takes to get past a rare change of region
_STRETCHES = 30  # into which checkpoints usually cut a long episode
_URN_STEPS = 500  # slow steps that cost as much as the return to Python for fast ones
_TAIL = 60  # visits per node, times the dispersion, that loans leave to be stepped

# Fields of the state. slow: this episode's chain mixes so slowly that elimination is the cheapest way.
# credit: work saved. price: work for one elimination, as last counted. wait: the work that loans would take instead.


def capacity(entries: int) -> int:
    """Room for several loans, each of which may turn every kind of card once."""
    return 2**21 + 16 * entries


@inline
def _is_slow(leap: Leap, cycles: float) -> bool:
    """Whether elimination would get through these cycles for less than loans and steps."""
    chain, forecast = leap.chain, leap.forecast.state
    wait = STEP_COST * cycles * chain.row.size / leap.layout.states
    if forecast.reach > 0:
        stretches = 1 + _SWITCH_LOANS * cycles / forecast.reach * (forecast.reach < cycles)
        wait = min(wait, stretches * (5 * loan_cost(leap) + _TAIL * STEP_COST * forecast.dispersion * chain.row.size))
    leap.state.wait = wait
    price = leap.tuning.elimination * leap.state.price  # without a forecast, loans are only a last resort
    return leap.cards.state.pooled == 0 and price < (wait if forecast.reach > 0 else np.inf)


@helper
def choose_and_leap(leap: Leap) -> bool:
    """Leap on towards the deadline or the end of a budget. Return True to hand over to elimination."""
    state, chain, layout, cards, forecast = leap.state, leap.chain, leap.layout, leap.cards, leap.forecast
    clock, cost, length = chain.clock, step_cost(chain), chain.row.size // layout.states
    if state.episode != clock.episodes:
        state.episode, state.trust, state.slow, forecast.state.reach = clock.episodes, np.inf, 0, 0.0
        drop_urns(cards)
    show_urns(cards, chain, layout)
    state.credit -= RETURN_COST
    # Good leaps may pay for the bad ones that it takes to get past a rare event, but not for endless ones.
    bank = 50 * (RETURN_COST + 4 * loan_cost(leap)) + min(0.2 * cost * clock.t, 1e8)
    while clock.work < QUOTA and clock.leap_from <= clock.t < clock.deadline and can_play(chain, layout):
        t, work, budgets = clock.t, clock.work, 0.0
        for x in range(chain.left.size):
            budgets += chain.left[x]
        limit = min(float(clock.deadline - t), budgets) / length
        # Urns would bar elimination, so judge by the long stretches that the episode may have before any are made.
        ahead = max(limit, min(float(min(clock.episode_end, clock.horizon) - t), budgets) / (_STRETCHES * length))
        stale = forecast.state.reach < min(limit, state.trust) or forecast.rate[clock.node] * limit < 1
        if leap.tuning.forecasts and stale and not state.slow:
            allowed = min(_MAX_FORECAST, min(2000 + ahead * length, leap.tuning.elimination * state.price))
            find_rates(forecast, chain, layout, max(ahead, 1.0), allowed)
        if state.slow or _is_slow(leap, ahead):
            state.slow, clock.leaping = 1, 0
            if STEP_COST * limit * length > leap.tuning.elimination * state.price:
                return True
            clock.leap_from = clock.deadline
            break
        pause = attempt(leap, limit)
        state.credit = min(bank, state.credit + cost * (clock.t - t) - (clock.work - work))
        penalty = leap.tuning.penalty * max(0.0, -state.credit) / cost
        state.credit = max(0.0, state.credit)
        clock.leap_from = clock.t + int(min(max(pause, penalty), 2.0**60))
    until = min(clock.deadline, clock.leap_from)
    step_through_urns(cards, chain, layout, min(until, clock.t + _URN_STEPS + chain.row.size))
    clock.leaping = cards.state.pooled > 0  # while there are urns, nothing else may step
    if clock.leaping and clock.t < until and can_play(chain, layout):
        hide_urns(cards, chain, layout)
    return False


leap = kernel(choose_and_leap)


class Leaper:
    """The leap engine for one run on one layout."""

    def __init__(self, chain: Chain, layout: Layout, tuning: Tuning) -> None:
        entries, budgets = chain.counts.size, chain.left.size
        state = record(STATE, excursions=4, price=elimination.least_price(entries, chain.row.size))
        cards = new_cards(layout, tuning.capacity or capacity(entries))
        forecast = new_forecast(layout, budgets, tuning.margin)
        self.parts = Leap(
            state, tuning, chain, layout, new_tokens(layout, new_rough(layout, tuning.rough)), cards, forecast
        )
        self.pinned = pin(self.parts)
        self.eliminator: elimination.Eliminator | None = None

    def leap(self) -> None:
        """Play on towards the deadline or the end of a budget, for a bounded amount of work."""
        if leap(self.pinned):
            self._eliminate()

    def _eliminate(self) -> None:
        state, tuning, clock = self.parts.state, self.parts.tuning, self.parts.chain.clock
        self.eliminator = self.eliminator or elimination.Eliminator(self.parts.chain, self.parts.layout)
        t, work = int(clock["t"]), clock["work"]
        price = self.eliminator.play(state["wait"] / tuning.elimination if tuning.elimination else np.inf)
        state["price"] = (state["price"] + price) / 2 if clock["t"] > t else price
        state["slow"] = clock["t"] > t
        # A stretch that a budget cut short would have been cheaper by steps, and so may the next be.
        loss = clock["work"] - work - STEP_COST * (clock["t"] - t)
        clock["leap_from"] = clock["t"] + int(min(2.0, tuning.penalty) * max(0.0, loss) / STEP_COST)
