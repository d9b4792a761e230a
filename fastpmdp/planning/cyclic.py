"""The default planner. It meets Algorithm 2's stopping rule in a few sweeps, where that takes some N² of them.

It sweeps the phases backwards, each from the values just found, and so applies the N-step operator to phase 0.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.kernels import inline
from ..jit.links import KernelLink, Link, call
from ..jit.structs import pin
from .bellman import Bellman, ConfidenceSet, apply, extent, meets_stopping_rule
from .extrapolation import FINE, PATIENCE, jump, new_extrapolation

_SETTLED = 1e-14  # a phase that a sweep changes by less than this share leaves the earlier phases as they are
_NEGLIGIBLE = 1e-3  # if the change is also less than this share of ε
_YOUNG = 8  # sweeps in which that is used; over many, the changes that it ignores would add up
_STALLED = 0.9  # a span that shrinks by less than this factor may come from a periodic N-step chain
_DAMPING = 2 / 3  # the weight of the new values then. It would slow every other case


class CyclicEVI(NamedTuple):
    bellman: Bellman
    u: Array  # [N, S]; u[0] is what the last sweep started from
    fresh: Array  # [S] the values of phase 0 that it found
    shift: Array  # [N] what was taken from each phase's values
    value: Array  # [S]
    jump: Link  # to `extrapolation.jump`

    def plan(self, sets: ConfidenceSet, epsilon: float) -> None:
        outcome, start = self.bellman.outcome, self.u[0]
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

        for n in range(self.shift.size):
            outcome.gain += self.shift[n]
        outcome.gain /= self.shift.size

    def bias(self, gain: float) -> Array:
        h = self.u.copy()
        h[1:] += np.cumsum(self.shift[:0:-1] - gain)[::-1, None]
        return h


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
    return CyclicEVI(bellman, u, fresh, np.empty(period), np.empty(states), link)
