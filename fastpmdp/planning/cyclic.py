"""The default planner. It meets Algorithm 2's stopping rule in a few sweeps, where that takes some N² of them.

It sweeps the phases backwards, each from the values just found, and so applies the N-step operator to phase 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import Record, fields, helper, inline, kernel, record
from ..jit.links import KernelLink, Link, call
from ..jit.structs import pin
from .bellman import Bellman, ConfidenceSet, apply, dot, extent, meets_stopping_rule

_SETTLED = 1e-14  # a phase that a sweep changes by less than this share leaves the earlier phases as they are
_NEGLIGIBLE = 1e-3  # if the change is also less than this share of ε
_YOUNG = 8  # sweeps in which that is used; over many, the changes that it ignores would add up
_STALLED = 0.9  # a span that shrinks by less than this factor may come from a periodic N-step chain
_DAMPING = 2 / 3  # the weight of the new values then. It would slow every other case
_QUICK = 8  # sweeps. A plan that takes no more has nothing to gain from the last one

_MEMORY = fields("cold_sweeps")  # of the last plan that started from 0


class CyclicEVI(NamedTuple):
    bellman: Bellman
    memory: Record
    u: Array  # [N, S]; u[0] is what the last sweep started from
    fresh: Array  # [S] the values of phase 0 that it found
    shift: Array  # [N] what was taken from each phase's values
    value: Array  # [S]
    jump: Link  # to `jump`

    def plan(self, sets: ConfidenceSet, epsilon: float) -> None:
        outcome, start = self.bellman.outcome, self.u[0]
        is_cold = not _may_start_warm(self, epsilon)
        if is_cold:
            for s in range(start.size):
                start[s] = 0.0
        outcome.sweeps, outcome.span = 0, np.inf
        next_jump = PATIENCE

        while True:  # until the cap
            earlier_span = outcome.span
            _sweep(self, sets, epsilon)
            if meets_stopping_rule(self.bellman, self.fresh, start, epsilon) or outcome.sweeps >= self.bellman.cap:
                break
            if epsilon <= FINE and outcome.sweeps >= next_jump:
                next_jump = call(self.jump, outcome.sweeps)
                if next_jump <= outcome.sweeps:
                    break
            else:
                weight = _DAMPING if outcome.span > _STALLED * earlier_span else 1.0
                anchor = weight * self.fresh[0] + (1 - weight) * start[0]
                for s in range(start.size):
                    start[s] = weight * self.fresh[s] + (1 - weight) * start[s] - anchor

        if is_cold:
            self.memory.cold_sweeps = outcome.sweeps
        for n in range(self.shift.size):
            outcome.gain += self.shift[n]
        outcome.gain /= self.shift.size

    def bias(self, gain: float) -> Array:
        h = self.u.copy()
        h[1:] += np.cumsum(self.shift[:0:-1] - gain)[::-1, None]
        return h


@inline
def _may_start_warm(planner: CyclicEVI, epsilon: float) -> bool:
    """Whether to start from the last plan's values: if the chain is slow, and that has not yet done harm.

    A coarse plan always starts from 0, since its policy depends on where it starts.
    """
    last, cold_sweeps = planner.bellman.outcome, planner.memory.cold_sweeps
    return epsilon <= FINE and last.converged != 0 and cold_sweeps > _QUICK and last.sweeps <= cold_sweeps


@inline
def _sweep(planner: CyclicEVI, sets: ConfidenceSet, epsilon: float) -> None:
    """Update the phases N - 1, …, 0. Where one comes out as it was, so would all before it."""
    u, value = planner.u, planner.value
    period, states = u.shape
    may_settle = 0 < planner.bellman.outcome.sweeps < _YOUNG
    for n in range(period - 1, -1, -1):
        following = n + 1 if n + 1 < period else 0
        planner.shift[n], size = apply(planner.bellman, sets, n, u[following], value)
        target = u[n] if n > 0 else planner.fresh
        settled = may_settle and _span_of_change(target, value) <= min(_SETTLED * size, _NEGLIGIBLE * epsilon)
        for s in range(states):
            target[s] = value[s]
        if settled and n > 0:
            planner.shift[n - 1] = extent(value)[1]
            break


@inline
def _span_of_change(old: Array, new: Array) -> float:
    """It overwrites `old`."""
    for s in range(old.size):
        old[s] = new[s] - old[s]
    low, high = extent(old)
    return high - low


def new_cyclic(bellman: Bellman) -> CyclicEVI:
    states = bellman.centred.size
    period = bellman.policy.size // states
    u, fresh = np.empty((period, states)), np.empty(states)
    link = KernelLink(jump, lambda: pin(new_extrapolation(u[0], fresh)))
    return CyclicEVI(bellman, record(_MEMORY), u, fresh, np.empty(period), np.empty(states), link)


# Jumps, which hurry it along where the model mixes slowly
#
# Once its quick modes have died away, a sweep adds nearly the same change to the values for as many sweeps as the model
# takes to mix. So jump, and sweep again until the quick modes have died. Each jump shows how the change depends on the
# values, and the next cancels as much of the change as those secants explain (Anderson 1965). A jump that made things
# worse is taken back. The stopping rule is untouched, and so a plan is as good as ever.

# Plans that are coarse or quick are left alone, so that they are those of plain value iteration.
FINE = 3e-4  # the ε from which on a plan may jump
PATIENCE = 200  # sweeps before its first jump
_REST = 12  # sweeps after a jump, at first: fewer leave more of the quick modes in the next one
_LONGEST_REST = 64 * _REST
_SECANTS = 8  # more tell apart more time scales, and go stale when the policy changes
_SPARE = _SECANTS  # the row in which a new secant is made
_GROWTH = 8.0  # of a jump's length from one to the next, at most
_RETREAT = 4.0  # by which it is shortened after two failures in a row
_WORSE = 1.5  # a jump has failed if it leaves this many times the least span yet
_BETTER = 0.9  # and has helped if it leaves less than this share of it
_NOISE = 1e-14  # a secant that changes less than this share of the values shows only rounding
_NOVEL = 1e-3  # the share of a secant that the kept ones must leave unexplained
_SHORTEST = 1e-9  # jump, in sweeps' worth
_LARGEST = 1e13  # values beyond this many times the first change no longer tell actions apart

# kept: secants so far. failures: in a row. idle: jumps since one helped. stride: the last jump, in sweeps' worth.
# trust: the longest to try. best: the least span yet. unit: the first.
_STATE = fields("rest kept failures idle", "stride trust best unit")


class Extrapolation(NamedTuple):
    """All vectors are [S]. The last four have their mean taken out."""

    state: Record
    u: Array  # the planner's values of phase 0, which a jump moves
    fresh: Array  # and what its last sweep made of them
    origin: Array  # the values before the last jump
    change: Array  # and a sweep's change there
    moves: Array  # [_SECANTS + 1, S] differences of values
    effects: Array  # [_SECANTS + 1, S] and those of the change, made orthonormal


def new_extrapolation(u: Array, fresh: Array) -> Extrapolation:
    moves, effects = np.zeros((2, _SECANTS + 1, u.size))
    return Extrapolation(record(_STATE), u, fresh, np.zeros(u.size), np.zeros(u.size), moves, effects)


@helper
def _explain(memory: Extrapolation, secant: int) -> None:
    """Take a kept secant's share out of the spare one."""
    move, effect = memory.moves[_SPARE], memory.effects[_SPARE]
    share = dot(effect, memory.effects[secant])
    for s in range(effect.size):
        effect[s] -= share * memory.effects[secant, s]
        move[s] -= share * memory.moves[secant, s]


@inline
def _measure_secant(memory: Extrapolation, accepted: bool) -> None:
    """Put the secant from the origin to u in the spare row. If `accepted`, u becomes the origin."""
    u, fresh = memory.u, memory.fresh
    level = drift = 0.0
    for s in range(u.size):
        level += u[s] / u.size
        drift += (fresh[s] - u[s]) / u.size
    for s in range(u.size):
        memory.moves[_SPARE, s] = u[s] - level - memory.origin[s]
        memory.effects[_SPARE, s] = fresh[s] - u[s] - drift - memory.change[s]
        if accepted:
            memory.origin[s] = u[s] - level
            memory.change[s] = fresh[s] - u[s] - drift


@inline
def _keep_secant(memory: Extrapolation, size: float) -> None:
    """Keep the spare secant in place of the oldest. If it says nothing new, start afresh."""
    state, effect = memory.state, memory.effects[_SPARE]
    oldest = state.kept % _SECANTS
    whole = math.sqrt(dot(effect, effect))
    for secant in range(min(state.kept, _SECANTS)):
        if secant != oldest:
            _explain(memory, secant)
    norm = math.sqrt(dot(effect, effect))
    noise = _NOISE * (1 + size)
    if state.kept > 0 and norm <= max(noise, _NOVEL * whole) < whole:
        state.kept = 0
    elif norm > noise:
        for s in range(effect.size):
            memory.moves[oldest, s] = memory.moves[_SPARE, s] / norm
            memory.effects[oldest, s] = effect[s] / norm
        state.kept += 1


@inline
def _leave_origin(memory: Extrapolation) -> None:
    """Set u to where the secants say that the change vanishes, or as far towards there as they are trusted."""
    state = memory.state
    move, effect = memory.moves[_SPARE], memory.effects[_SPARE]
    for s in range(move.size):
        move[s] = 0.0
        effect[s] = memory.change[s]
    for secant in range(min(state.kept, _SECANTS)):
        _explain(memory, secant)
    for s in range(move.size):
        move[s] += state.trust * effect[s]  # what no secant explains has yet to be explored
    sweeps = max(_SHORTEST, math.sqrt(dot(move, move) / dot(memory.change, memory.change)))
    state.stride = min(state.trust, sweeps)
    for s in range(move.size):
        memory.u[s] = memory.origin[s] + state.stride / sweeps * move[s]


@kernel
def jump(memory: Extrapolation, sweeps: int) -> int:
    """After so many sweeps, move u by a jump. Return the sweep of the next one, which is this one to give up."""
    state, change = memory.state, memory.effects[_SPARE]
    for s in range(change.size):
        change[s] = memory.fresh[s] - memory.u[s]
    low, high = extent(change)
    span = high - low
    low, high = extent(memory.u)
    size = high - low
    if sweeps == PATIENCE:  # a plan's first jump
        state.rest = _REST
        state.kept = state.failures = 0
        state.stride, state.trust = 0.0, float(PATIENCE)
        state.best, state.unit = np.inf, max(1.0, span)

    accepted = span <= _WORSE * state.best
    _measure_secant(memory, accepted)
    if state.stride > 0:
        _keep_secant(memory, size)
    state.idle = 0 if span < _BETTER * state.best else state.idle + 1
    if state.idle == _SECANTS:  # they are those of another policy, and could undo the sweeps' progress for ever
        state.kept = state.idle = 0
    state.best = min(state.best, span)
    state.failures = 0 if accepted else state.failures + 1
    if accepted:
        state.trust = max(state.trust, _GROWTH * state.stride)
    elif state.failures > 1:
        state.trust = max(1.0, state.stride / _RETREAT)
        state.rest = min(state.rest + state.rest // 2, _LONGEST_REST)
    _leave_origin(memory)
    return sweeps + state.rest if size <= _LARGEST * state.unit else sweeps
