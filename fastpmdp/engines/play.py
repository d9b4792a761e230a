"""The door between a learner and an engine. An order goes in, and counts come out.

`play` steps or leaps from checkpoint to checkpoint, and books the counts.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.interrupts import poll
from ..jit.kernels import Record, fields, helper, inline, kernel, record
from ..jit.links import Link, call
from .chain import Chain, adopt, can_play
from .layout import pair_index
from .rewards import Ledger, Sums, add_to_curves
from .statistics import Statistics
from .stepping import CHUNK, recount_visits

NEVER = 2**62
"""A step that no run reaches: the deadline of an episode that has none, or a budget that cannot be spent."""

# episode: its number, from 1. deadline: the last step that it may play. Once it has ended, that is its last step.
# overtime: a spent budget ends it after one more play, and not before that play.
# origin: the steps before the learner's latest restart, from which its t and its deadlines count.
_TERMS = fields("episode deadline overtime origin")


class Order(NamedTuple):
    """One episode. It ends just before a play that has no budget left, or at its deadline."""

    policy: Array  # int64[M·S]
    budgets: Array  # int64[M·S] the plays that are left to each (phase, state)
    terms: Record


def new_terms() -> Record:
    return record(_TERMS)


def new_order(places: int, terms: Record) -> Order:
    return Order(np.zeros(places, np.int64), np.zeros(places, np.int64), terms)


@inline
def open_episode(order: Order, t: int, deadline: int) -> None:
    """Begin the order for an episode whose first step is t. Its policy and budgets are set apart."""
    if deadline < t:
        raise InputError("an episode's deadline lies before its first step; return t or more from prepare")
    order.terms.episode += 1
    order.terms.deadline = deadline
    order.terms.overtime = False


# All that the engines hold of one run


class Style(Protocol):
    """How steps are made and booked: `Counting`, `Mixture` or `Taping`."""

    def step(self, run: "RunState", until: int) -> None:
        """Step until t = `until`, or to just before a play that has no budget left."""

    def settle(self, run: "RunState") -> None:
        """Book all plays since the last call."""


class RunState(NamedTuple):
    order: Order
    chain: Chain
    ledger: Ledger
    stats: Statistics
    style: Style
    slot: Array  # see `Slots`
    found: Array  # see `find_place`
    pace: Record  # see `leap.leaping.PACE`
    leap: Link  # to `leap.leaping.leap`
    pause: Link  # looks at the statistics in mid-episode. Given t, it returns when to pause next, or t itself to stop


@inline
def seen_as(run: RunState, node: int) -> int:
    """The learner's pair that is played at a node."""
    place = run.chain.layout.budget[node]
    return pair_index(run.chain.layout, place, run.order.policy[place])


# Playing an order


@inline
def _walk(run: RunState, until: int) -> None:
    """Go on until t = `until`, or to just before a play that has no budget left."""
    clock, pace = run.chain.clock, run.pace
    while clock.t < until and can_play(run.chain):  # a leap that makes no step puts off the next one
        start = clock.t
        if start >= pace.leap_from and until - start >= pace.shortest:
            call(run.leap, until)
        else:
            stop = min(until, start + CHUNK)
            run.style.step(run, min(stop, pace.leap_from) if start < pace.leap_from else stop)
            poll(run.chain.interrupts, clock.t - start)


@helper
def _play_within_budgets(run: RunState, until: int) -> None:
    clock, ledger = run.chain.clock, run.ledger
    while clock.t < min(until, clock.stop) and can_play(run.chain):
        k = clock.checkpoint
        _walk(run, min(until, clock.stop, clock.pause, ledger.times[k]))
        recount_visits(run.chain)
        run.style.settle(run)
        poll(run.chain.interrupts, run.chain.row.size)
        if clock.t == ledger.times[k] and k + 1 < ledger.times.size:
            add_to_curves(ledger, k + 1, Sums(ledger.reward[k], ledger.regret[k], ledger.gap_regret[k]))
            clock.checkpoint += 1
        if clock.t == clock.pause:
            clock.pause = call(run.pause, clock.t)
            if clock.pause == clock.t:
                clock.stop = clock.t


@inline
def _may_end_in_opening(run: RunState) -> bool:
    """Whether a budget could be spent within an episode's opening steps. Each comes up once in M steps at most."""
    budgets = run.order.budgets
    least = NEVER
    for place in range(budgets.size):
        least = min(least, budgets[place])
    return least <= run.pace.opening // run.stats.shape[0]


@kernel
def play(run: RunState, until: int) -> int:
    """Play the order's episode to its end, or only as far as t = `until`. Return the steps left to the next stop."""
    chain, terms = run.chain, run.order.terms
    clock = chain.clock
    if chain.state.episode != terms.episode:
        adopt(chain, run.order.policy, terms.episode)
        if run.pace.leap_from < clock.t + run.pace.opening and _may_end_in_opening(run):
            run.pace.leap_from = clock.t + run.pace.opening

    until = min(until, terms.origin + terms.deadline)
    _play_within_budgets(run, until)
    if clock.t < min(until, clock.stop):  # a budget is spent
        if terms.overtime:
            chain.left[chain.layout.budget[clock.node]] = 1
            _play_within_budgets(run, clock.t + 1)
        terms.deadline = clock.t - terms.origin

    run.stats.now.t = clock.t + 1 - terms.origin
    run.stats.now.place = chain.layout.budget[clock.node]
    return clock.stop - clock.t
