"""Playing an order: step or leap from checkpoint to checkpoint, and book the counts."""

from ..jit.kernels import helper, inline, kernel
from ..jit.links import call
from ..jit.pulse import beat
from .booking import Sums, add_to_curves
from .chain import adopt, can_play
from .run import Run
from .stepping import CHUNK, recount_visits


@inline
def _walk(run: Run, until: int) -> None:
    """Go on until t = `until`, or to just before a play that has no budget left."""
    clock, pace = run.chain.clock, run.pace
    while clock.t < until and can_play(run.chain):  # a leap that makes no step puts off the next one
        start = clock.t
        if start >= pace.leap_from and until - start >= pace.shortest:
            call(run.leap, until)
        else:
            stop = min(until, start + CHUNK)
            run.style.step(run, min(stop, pace.leap_from) if start < pace.leap_from else stop)
            beat(run.chain.pulse, clock.t - start)


@helper
def _play_within_budgets(run: Run, until: int) -> None:
    clock, ledger = run.chain.clock, run.ledger
    while clock.t < until and can_play(run.chain):
        k = clock.checkpoint
        _walk(run, min(until, ledger.times[k]))
        recount_visits(run.chain)
        run.style.settle(run)
        beat(run.chain.pulse, run.chain.row.size)
        if clock.t == ledger.times[k] and k + 1 < ledger.times.size:
            add_to_curves(ledger, k + 1, Sums(ledger.reward[k], ledger.regret[k], ledger.gap_regret[k]))
            clock.checkpoint += 1


@kernel
def play(run: Run, until: int) -> int:
    """Play the order's episode to its end, or only as far as t = `until`. Return the steps left to the horizon."""
    chain, terms = run.chain, run.order.terms
    clock, horizon = chain.clock, run.ledger.times[-1]
    if chain.state.episode != terms.episode:
        adopt(chain, run.order.policy, terms.episode)
        run.pace.leap_from = max(run.pace.leap_from, clock.t + run.pace.opening)

    until = min(until, horizon)
    _play_within_budgets(run, min(until, terms.deadline))
    if clock.t < min(until, terms.deadline):  # a budget is spent
        if terms.overtime:
            chain.left[chain.layout.budget[clock.node]] = 1
            _play_within_budgets(run, clock.t + 1)
        terms.deadline = clock.t

    run.stats.now.t = clock.t + 1
    run.stats.now.place = chain.layout.budget[clock.node]
    return horizon - clock.t
