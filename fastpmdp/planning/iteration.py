"""Extended value iteration, written once for every confidence set.

With L for a confidence set's backup followed by the maximum over actions, both methods stop at an h with
span(L h - h) <= ε.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..core.jit import Array, Record, fields, helper, inline, method, record, signed
from .extrapolation import Extrapolation, extrapolate, new_extrapolation

RUNNING, CONVERGED, CAPPED = 0, 1, 2
TIE = 1e-12  # values closer than this share of their size are equal to rounding
_ROUNDING = 2e-15
_SETTLED = 1e-14  # a phase that a sweep changes by less than this share leaves the earlier phases as they are
_YOUNG = 8  # sweeps in which that is used; over many, the changes that it ignores would add up

# tau is 0 for the cyclic method. size: the largest span of the values. floor: the share of it below which no ε counts.
_STATE = fields("status sweeps cap", "epsilon tau floor span gain size")
_backup = method("backup")


class ConfidenceSet(Protocol):
    """A NamedTuple that holds a set of rewards and transitions for each pair."""

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        """Write q[s·A + a] = r̃ + max_p Σ p(s') u(s'), for the next phase's values u [S], whose maximum is 0."""


class Planner(NamedTuple):
    state: Record
    u: Array  # [N, S] the values that the last sweep read
    fresh: Array  # [N, S] the values that it wrote; the cyclic method keeps only phase 0 here
    shift: Array  # [N] what was subtracted from each phase to bring its maximum to 0
    later: Array  # [S] the next phase's values, as handed to the backup
    value: Array  # [S] this phase's
    q: Array  # [S·A]
    visits: Array  # int64[N·S·A], which break ties
    policy: Array  # int64[N·S]
    allowed: Array  # bool[N·S·A]; empty if all are
    void: Array  # bool[N·S] the nodes to leave out of the plan; empty if there can be none
    extrapolation: Extrapolation


def default_cap(period: int) -> int:
    """Sweeps before a planner gives up. Algorithm 2 needs on the order of N² of them."""
    return 10**6 + 100 * period**2


def new_planner(allowed: Array, void: Array, visits: Array, policy: Array, tau: float, cap: int) -> Planner:
    """A planner for the pairs `allowed` [N, S, A]. It reads `void` and `visits`, and writes `policy`."""
    period, states, actions = allowed.shape
    u, fresh = np.zeros((2, period, states))
    state = record(_STATE, status=CONVERGED, tau=tau, cap=cap)
    scratch = (np.zeros(period), np.zeros(states), np.zeros(states), np.zeros(states * actions))
    mask = np.empty(0, bool) if allowed.all() else allowed.flatten()
    return Planner(
        state,
        u,
        fresh,
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        visits,
        policy,
        mask,
        void,
        new_extrapolation(states),
    )


@inline
def restart(planner: Planner, epsilon: float, floor: float) -> None:
    """Start from u = 0, so that a plan depends on the statistics alone."""
    state, u = planner.state, planner.u
    state.status, state.sweeps, state.epsilon, state.floor, state.span = RUNNING, 0, epsilon, floor, np.inf
    for n in range(u.shape[0] if state.tau else 1):
        for s in range(u.shape[1]):
            u[n, s] = 0.0


@inline
def rounding_floor(period: int) -> float:
    """The share of the values that a sweep's rounding can move. A learner asks for no finer precision."""
    return _ROUNDING * math.sqrt(period)


@inline
def _greedy(planner: Planner, phase: int, size: float) -> None:
    """value[s] = max_a q. Within rounding of it, the policy takes the least visited action, then the lowest."""
    q, value = planner.q, planner.value
    actions = signed(np.uint32(q.size) // np.uint32(value.size))
    visits, policy = planner.visits[phase * q.size :], planner.policy[phase * value.size :]
    for j in range(q.size if planner.allowed.size else 0):
        q[j] = q[j] if planner.allowed[phase * q.size + j] else -np.inf
    for s in range(value.size):
        first = np.uint64(s * actions)
        best = q[first]
        for a in range(1, actions):
            best = q[first + np.uint64(a)] if q[first + np.uint64(a)] > best else best
        enough = best - min(TIE * (abs(best) + size), 1e-6 + _ROUNDING * (abs(best) + size))
        choice, fewest = 0, 2**62
        for a in range(actions):
            count = visits[first + np.uint64(a)] | ((q[first + np.uint64(a)] < enough) << 62)
            choice, fewest = (a if count < fewest else choice), min(count, fewest)
        value[s], policy[s] = best, choice


@inline
def _leave_out(void: Array, value: Array) -> None:
    """Give void nodes the least value of the others, so that no optimism leads there and none delays the stop."""
    least = np.inf
    for s in range(value.size):
        least = least if void[s] else min(least, value[s])
    for s in range(value.size):
        value[s] = least if void[s] and least < np.inf else value[s]


@inline
def _conclude(planner: Planner) -> None:
    """Test the stopping rule on the sweep just made and, unless it is met, move u on."""
    state, u, fresh = planner.state, planner.u, planner.fresh
    period, states = u.shape
    cyclic = state.tau == 0
    phases = 1 if cyclic else period
    low, high = np.inf, -np.inf
    for n in range(phases):
        for s in range(states):
            low, high = min(low, fresh[n, s] - u[n, s]), max(high, fresh[n, s] - u[n, s])
    # The N-step chain may be periodic. Damping cures that, but slows every other case.
    weight = 2 / 3 if cyclic and high - low > 0.9 * state.span else 1.0
    state.span, state.gain = high - low, (high + low) / 2
    if cyclic:
        for n in range(period):
            state.gain += planner.shift[n]
        state.gain /= period
    state.sweeps += 1
    if state.span <= max(state.epsilon, state.floor * (1 + state.size)):
        state.status = CONVERGED
    elif state.sweeps >= state.cap:
        state.status = CAPPED
    elif not (cyclic and extrapolate(planner.extrapolation, state, u[0], fresh[0])):
        anchor = weight * fresh[0, 0] + (1 - weight) * u[0, 0]
        for n in range(phases):
            for s in range(states):
                u[n, s] = weight * fresh[n, s] + (1 - weight) * u[n, s] - anchor
    elif planner.extrapolation.state.hopeless:
        state.status = CAPPED


@helper
def sweep(planner: Planner, sets: ConfidenceSet) -> None:
    """Update every (phase, state) once, from phase N - 1 down to 0.

    Algorithm 2 reads only the old values: u'(n, s) = max_a {r̃ + τ max_p p·u(n + 1)} + (1 - τ) u(n, s).
    The cyclic method reads the values just written, and so applies the N-step operator to phase 0.
    """
    state, u, later, value, tau = planner.state, planner.u, planner.later, planner.value, planner.state.tau
    period, states = u.shape
    state.size, settled = 0.0, False
    for n in range(period - 1, -1, -1):
        source = u[np.uint64(n + 1 if n + 1 < period else 0)]
        top = bottom = source[0]
        for s in range(states):
            top, bottom = max(top, source[s]), min(bottom, source[s])
        planner.shift[n], size = top, (top - bottom) * (tau if tau > 0 else 1.0)
        if settled:
            break
        for s in range(states):
            later[s] = (source[s] - top) * (tau if tau > 0 else 1.0)
        _backup(sets, n, later, planner.q, state.sweeps)
        _greedy(planner, n, size)
        for s in range(states if tau > 0 else 0):
            value[s] += tau * top + (1 - tau) * u[n, s]
        if planner.void.size:
            _leave_out(planner.void[n * states :], value)
        target, low, high = (u[n] if tau == 0 and n > 0 else planner.fresh[n]), np.inf, -np.inf
        for s in range(states):
            low, high = min(low, value[s] - target[s]), max(high, value[s] - target[s])
            target[s] = value[s]
        state.size = max(state.size, size)
        settled = tau == 0 and 0 < state.sweeps < _YOUNG and high - low <= min(_SETTLED * size, 1e-3 * state.epsilon)
    _conclude(planner)


def bias(planner: Planner) -> Array:
    """[N, S]: the h with span(L h - h) <= ε for which the policy is greedy, 0 at phase 0, state 0."""
    if (tau := planner.state["tau"]) > 0:
        return tau * planner.u
    h = planner.u.copy()
    h[1:] += np.cumsum(planner.shift[:0:-1] - planner.state["gain"])[::-1, None]
    return h
