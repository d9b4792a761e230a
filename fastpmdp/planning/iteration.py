"""Extended value iteration, written once for every confidence set.

With L for a confidence set's backup followed by the maximum over actions, both methods stop at an h with
span(L h - h) <= ε.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..jit.kernels import Record, fields, helper, inline, kernel, method, record, reduction
from .extrapolation import FINE, PATIENCE, Extrapolation, extrapolate, new_extrapolation

RUNNING, JUMP, CONVERGED, CAPPED = range(4)
"""The status of a plan. JUMP asks for a call to `jump`, which few plans need, and so is compiled apart."""
TIE = 1e-12  # values closer than this share of their size are equal to rounding
_ROUNDING = 2e-15
_SETTLED = 1e-14  # a phase that a sweep changes by less than this share leaves the earlier phases as they are
_YOUNG = 8  # sweeps in which that is used; over many, the changes that it ignores would add up

# due: the sweep of the next jump. pending: for the caller, to note a plan that it has not used yet.
# tau is 0 for the cyclic method. size: the largest span of the values. floor: the share of it below which no ε counts.
_STATE = fields("status sweeps cap due pending", "epsilon tau floor span gain size")
_backup = method("backup")


class ConfidenceSet(Protocol):
    """A NamedTuple that holds a set of rewards and transitions for each pair."""

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        """Write q[s·A + a] = r̃ + max_p Σ p(s') u(s'), for the next phase's values u [S], whose maximum is 0."""


class Planner(NamedTuple):
    state: Record
    actions: int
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
    state = record(_STATE, status=CONVERGED, tau=tau, cap=cap, due=PATIENCE)
    shift, later, value, q = (np.zeros(size) for size in (period, states, states, states * actions))
    mask, memory = np.empty(0, bool) if allowed.all() else allowed.flatten(), new_extrapolation(states)
    return Planner(state, actions, u, fresh, shift, later, value, q, visits, policy, mask, void, memory)


@inline
def restart(planner: Planner, epsilon: float, floor: float) -> None:
    """Start from u = 0, so that a plan depends on the statistics alone."""
    state, u = planner.state, planner.u
    state.due = PATIENCE
    state.status, state.sweeps, state.epsilon, state.floor, state.span = RUNNING, 0, epsilon, floor, np.inf
    for n in range(u.shape[0] if state.tau else 1):
        for s in range(u.shape[1]):
            u[n, s] = 0.0


@inline
def rounding_floor(period: int) -> float:
    """The share of the values that a sweep's rounding can move. A learner asks for no finer precision."""
    return _ROUNDING * math.sqrt(period)


@inline
def _choose(planner: Planner, phase: int, size: float, actions: int) -> None:
    q, value = planner.q, planner.value
    visits, policy = planner.visits[phase * q.size :], planner.policy[phase * value.size :]
    for s in range(value.size):
        first = np.uint64(s * actions)
        best = q[first]
        for a in range(1, actions):
            best = q[first + np.uint64(a)] if q[first + np.uint64(a)] > best else best
        relative, absolute = TIE * (abs(best) + size), 1e-6 + _ROUNDING * (abs(best) + size)
        enough, choice, fewest = best - (relative if relative < absolute else absolute), 0, 2**62
        for a in range(actions):
            count = visits[first + np.uint64(a)] | ((q[first + np.uint64(a)] < enough) << 62)
            choice, fewest = (a, count) if count < fewest else (choice, fewest)
        value[s], policy[s] = best, choice


@inline
def _greedy(planner: Planner, phase: int, size: float) -> None:
    """value[s] = max_a q. Within rounding of it, the policy takes the least visited action, then the lowest."""
    q = planner.q
    for j in range(q.size if planner.allowed.size else 0):
        q[j] = q[j] if planner.allowed[phase * q.size + j] else -np.inf
    if planner.actions == 4:  # as a constant, it lets the loop run by vectors
        _choose(planner, phase, size, 4)
    else:
        _choose(planner, phase, size, planner.actions)


@reduction
def _extent(values: Array) -> tuple[float, float]:
    """The least and the greatest."""
    low = high = values[0]
    for s in range(values.size):
        low, high = (values[s] if values[s] < low else low), (values[s] if values[s] > high else high)
    return low, high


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
    elif cyclic and state.epsilon <= FINE and state.sweeps >= state.due:
        state.status = JUMP
    else:
        anchor = weight * fresh[0, 0] + (1 - weight) * u[0, 0]
        for n in range(phases):
            for s in range(states):
                u[n, s] = weight * fresh[n, s] + (1 - weight) * u[n, s] - anchor


@kernel
def jump(planner: Planner) -> None:
    """Answer the status JUMP."""
    hopeful = extrapolate(planner.extrapolation, planner.state, planner.u[0], planner.fresh[0])
    planner.state.status = RUNNING if hopeful else CAPPED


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
        bottom, top = _extent(source)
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
        target, moved = (u[n] if tau == 0 and n > 0 else planner.fresh[n]), np.inf
        if tau == 0 and 0 < state.sweeps < _YOUNG:
            for s in range(states):
                later[s] = value[s] - target[s]
            low, high = _extent(later)
            moved = high - low
        for s in range(states):
            target[s] = value[s]
        state.size = max(state.size, size)
        settled = moved <= min(_SETTLED * size, 1e-3 * state.epsilon)
    _conclude(planner)


def bias(planner: Planner) -> Array:
    """[N, S]: the h with span(L h - h) <= ε for which the policy is greedy, 0 at phase 0, state 0."""
    if (tau := planner.state["tau"]) > 0:
        return tau * planner.u
    h = planner.u.copy()
    h[1:] += np.cumsum(planner.shift[:0:-1] - planner.state["gain"])[::-1, None]
    return h
