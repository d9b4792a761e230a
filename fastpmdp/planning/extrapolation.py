"""Hurrying value iteration along where the model mixes slowly.

Once its quick modes have died away, each sweep adds nearly the same change to the values, for as many sweeps as the
model takes to mix. So add a multiple of that change at once, as a secant suggests, sweep again until the quick modes
have died, and go back if that made things worse. The stopping rule is untouched, and so a plan is as good as ever.
"""

from typing import NamedTuple

import numpy as np

from ..core.jit import Array, Record, fields, helper, record

# Plans that are coarse or quick are left alone, so that they are those of plain value iteration.
FINE, PATIENCE = 3e-4, 200
_REST = 16  # sweeps after a jump, at first: fewer leave more of the quick modes in the next one
_GROWTH = 8.0  # of the stride from one jump to the next, at most
_LARGEST = 1e13  # values beyond this many times the first change no longer tell actions apart

# due: the sweep of the next jump. stride: the last jump, in sweeps. trust: the longest to try. best: the least span.
_STATE = fields("due rest hopeless", "stride trust best unit")


class Extrapolation(NamedTuple):
    state: Record
    origin: Array  # [S] the values before the last jump
    change: Array  # [S] and a sweep's change there, less its mean


def new_extrapolation(states: int) -> Extrapolation:
    return Extrapolation(record(_STATE), np.zeros(states), np.zeros(states))


@helper
def extrapolate(memory: Extrapolation, plan: Record, u: Array, fresh: Array) -> bool:
    """After a sweep from u [S] to `fresh`, move u by a jump if one is due. Return whether it was."""
    state = memory.state
    if plan.sweeps == 1:
        state.due, state.rest, state.hopeless = PATIENCE, _REST, 0
        state.stride, state.trust, state.best, state.unit = 0.0, float(PATIENCE), np.inf, max(1.0, plan.span)
    if plan.sweeps < state.due or plan.epsilon > FINE:
        return False
    if plan.span > 2 * state.best:  # the jump stirred up more than it gained
        state.trust = state.stride = state.stride / 4
        state.rest = min(2 * state.rest, 64 * _REST)
    else:
        mean = along = across = 0.0
        for s in range(u.size):
            mean += (fresh[s] - u[s]) / u.size
        for s in range(u.size):
            change = fresh[s] - u[s] - mean
            along += memory.change[s] * (memory.change[s] - change)
            across += (memory.change[s] - change) ** 2
            memory.origin[s], memory.change[s] = u[s], change
        lifetime = (state.stride + state.rest) * along / across if state.stride and along > 0 else np.inf
        state.trust, state.best = max(state.trust, _GROWTH * state.stride), min(state.best, plan.span)
        state.stride = max(1.0, min(state.trust, lifetime))
    for s in range(u.size):
        u[s] = memory.origin[s] - memory.origin[0] + state.stride * (memory.change[s] - memory.change[0])
    state.due, state.hopeless = plan.sweeps + state.rest, plan.size > _LARGEST * state.unit
    return True
