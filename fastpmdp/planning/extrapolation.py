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
from ..jit.kernels import Record, fields, helper, inline, record

# Plans that are coarse or quick are left alone, so that they are those of plain value iteration.
FINE, PATIENCE = 3e-4, 200
_REST = 12  # sweeps after a jump, at first: fewer leave more of the quick modes in the next one
_SECANTS = 8  # more tell apart more time scales, and go stale when the policy changes
_GROWTH = 8.0  # of a jump's length from one to the next, at most
_NOISE = 1e-14  # a secant that changes less than this share of the values shows only rounding
_LARGEST = 1e13  # values beyond this many times the first change no longer tell actions apart

# kept: secants so far. failures: in a row. stride: the last jump, in sweeps' worth.
# trust: the longest to try. best: the least span yet. unit: the first.
_STATE = fields("rest kept failures", "stride trust best unit")


class Extrapolation(NamedTuple):
    """All vectors are [S], less their mean."""

    state: Record
    origin: Array  # the values before the last jump
    change: Array  # and a sweep's change there
    moves: Array  # [_SECANTS + 1, S] differences of values
    effects: Array  # [_SECANTS + 1, S] and those of the change, made orthonormal


def new_extrapolation(states: int) -> Extrapolation:
    moves, effects = np.zeros((2, _SECANTS + 1, states))
    return Extrapolation(record(_STATE), np.zeros(states), np.zeros(states), moves, effects)


@helper
def _explain(memory: Extrapolation, skipped: int) -> float:
    """Take the kept secants' share out of the spare one, which is the last. Return the norm of its effect then."""
    move, effect, norm = memory.moves[_SECANTS], memory.effects[_SECANTS], 0.0
    for k in range(min(memory.state.kept, _SECANTS)):
        share = 0.0
        for s in range(effect.size if k != skipped else 0):
            share += effect[s] * memory.effects[k, s]
        for s in range(effect.size):
            effect[s] -= share * memory.effects[k, s]
            move[s] -= share * memory.moves[k, s]
    for s in range(effect.size):
        norm += effect[s] ** 2
    return math.sqrt(norm)


@inline
def _learn(memory: Extrapolation, plan: Record, u: Array, fresh: Array, accepted: bool) -> None:
    """Keep the secant from the origin to u, in place of the oldest. If `accepted`, u becomes the origin."""
    state, move, effect = memory.state, memory.moves[_SECANTS], memory.effects[_SECANTS]
    level = drift = whole = 0.0
    for s in range(u.size):
        level, drift = level + u[s] / u.size, drift + (fresh[s] - u[s]) / u.size
    for s in range(u.size):
        move[s], effect[s] = u[s] - level - memory.origin[s], fresh[s] - u[s] - drift - memory.change[s]
        whole += effect[s] ** 2
        if accepted:
            memory.origin[s], memory.change[s] = u[s] - level, fresh[s] - u[s] - drift
    if state.stride == 0:
        return
    norm, noise = _explain(memory, state.kept % _SECANTS), _NOISE * (1 + plan.size)
    if norm <= max(noise, 1e-3 * math.sqrt(whole)) < math.sqrt(whole) and state.kept:  # nothing new: start afresh
        state.kept = 0
    elif norm > noise:
        for s in range(u.size):
            memory.moves[state.kept % _SECANTS, s] = move[s] / norm
            memory.effects[state.kept % _SECANTS, s] = effect[s] / norm
        state.kept += 1


@helper
def extrapolate(memory: Extrapolation, plan: Record, u: Array, fresh: Array) -> bool:
    """After a sweep from u [S] to `fresh`, move u by a jump, and say when the next is due. Return False to give up."""
    state, move, effect = memory.state, memory.moves[_SECANTS], memory.effects[_SECANTS]
    if plan.due == PATIENCE:
        state.rest, state.kept, state.failures = _REST, 0, 0
        state.stride, state.trust, state.best, state.unit = 0.0, float(PATIENCE), np.inf, max(1.0, plan.span)
    accepted = plan.span <= 1.5 * state.best
    _learn(memory, plan, u, fresh, accepted)
    state.best, state.failures = min(state.best, plan.span), 0 if accepted else state.failures + 1
    if accepted:
        state.trust = max(state.trust, _GROWTH * state.stride)
    elif state.failures > 1:
        state.trust, state.rest = max(1.0, state.stride / 4), min(state.rest + state.rest // 2, 64 * _REST)
    size = length = 0.0
    for s in range(u.size):
        move[s], effect[s] = 0.0, memory.change[s]
        size += memory.change[s] ** 2
    _explain(memory, -1)
    for s in range(u.size):
        move[s] += state.trust * effect[s]  # what no secant explains has yet to be explored
        length += move[s] ** 2
    sweeps = max(1e-9, math.sqrt(length / size))
    state.stride = min(state.trust, sweeps)
    for s in range(u.size):
        u[s] = memory.origin[s] + state.stride / sweeps * move[s]
    plan.due = plan.sweeps + state.rest
    return plan.size <= _LARGEST * state.unit
