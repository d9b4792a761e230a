"""Hurrying value iteration along where the model mixes slowly.

Once its quick modes have died away, a sweep adds nearly the same change to the values for as many sweeps as the model
takes to mix. So jump, and sweep again until the quick modes have died. Each jump shows how the change depends on the
values, and the next cancels as much of the change as those secants explain (Anderson 1965). A jump that made things
worse is taken back. The stopping rule is untouched, and so a plan is as good as ever.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import Record, fields, helper, inline, kernel, record
from .bellman import extent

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


@inline
def _dot(one: Array, other: Array) -> float:
    total = 0.0
    for s in range(one.size):
        total += one[s] * other[s]
    return total


@helper
def _explain(memory: Extrapolation, secant: int) -> None:
    """Take a kept secant's share out of the spare one."""
    move, effect = memory.moves[_SPARE], memory.effects[_SPARE]
    share = _dot(effect, memory.effects[secant])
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
    whole = math.sqrt(_dot(effect, effect))
    for secant in range(min(state.kept, _SECANTS)):
        if secant != oldest:
            _explain(memory, secant)
    norm = math.sqrt(_dot(effect, effect))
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
    sweeps = max(_SHORTEST, math.sqrt(_dot(move, move) / _dot(memory.change, memory.change)))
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
