"""Extended value iteration, written once for every confidence set.

A confidence set is a NamedTuple with a method `backup(phase, u, q, sweep)`. Given the next phase's values
u [S], shifted so that their maximum is 0, it writes q[s·A + a] = r̃ + max_p Σ p(s') u(s'). With L for that
backup followed by the maximum over actions, both methods stop at an h with span(L h - h) <= ε.
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.jit import Array, Record, fields, helper, inline, method, record

RUNNING, CONVERGED, CAPPED = 0, 1, 2
TIE = 1e-12  # values closer than this share of their size are equal to rounding

_STATE = fields("status sweeps cap", "epsilon tau span gain")
_backup = method("backup")


class Planner(NamedTuple):
    state: Record  # tau is 0 for the cyclic method
    u: Array  # [N, S] the values that the last sweep read
    fresh: Array  # [N, S] the values that it wrote; the cyclic method keeps only phase 0 here
    shift: Array  # [N] what was subtracted from each phase to bring its maximum to 0
    later: Array  # [S] the next phase's values, as handed to the backup
    q: Array  # [S·A]
    visits: Array  # int64[N·S·A], which break ties
    policy: Array  # int64[N·S]


def default_cap(period: int) -> int:
    """Sweeps before a planner gives up. Algorithm 2 needs on the order of N² of them."""
    return 10**6 + 100 * period**2


def new_planner(shape: tuple[int, int, int], visits: Array, policy: Array, tau: float, cap: int) -> Planner:
    period, states, actions = shape
    u, fresh = np.zeros((2, period, states))
    state = record(_STATE, status=CONVERGED, tau=tau, cap=cap)
    return Planner(state, u, fresh, np.zeros(period), np.zeros(states), np.zeros(states * actions), visits, policy)


@inline
def restart(planner: Planner, epsilon: float) -> None:
    """Start from u = 0, so that a plan depends on the statistics alone."""
    state = planner.state
    state.status, state.sweeps, state.epsilon, state.span = RUNNING, 0, epsilon, np.inf
    for n in range(planner.u.shape[0]):
        for s in range(planner.u.shape[1]):
            planner.u[n, s] = 0.0


@helper
def _greedy(q: Array, later: Array, visits: Array, policy: Array, value: Array) -> None:
    """value[s] = max_a q. Within rounding of it, the policy takes the least visited action, then the lowest."""
    actions = q.size // value.size
    size = 0.0
    for s in range(value.size):
        size = max(size, -later[s])
    for s in range(value.size):
        first = np.uint64(s * actions)
        best = q[first]
        for a in range(1, actions):
            best = max(best, q[first + np.uint64(a)])
        enough = best - TIE * (abs(best) + size)
        choice, fewest = 0, 2**62
        for a in range(actions):
            count = visits[first + np.uint64(a)] | ((q[first + np.uint64(a)] < enough) << 62)
            choice, fewest = (a if count < fewest else choice), min(count, fewest)
        value[s], policy[s] = best, choice


@helper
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
    if state.span <= state.epsilon:
        state.status = CONVERGED
    elif state.sweeps >= state.cap:
        state.status = CAPPED
    else:
        anchor = weight * fresh[0, 0] + (1 - weight) * u[0, 0]
        for n in range(phases):
            for s in range(states):
                u[n, s] = weight * fresh[n, s] + (1 - weight) * u[n, s] - anchor


@inline
def sweep(planner: Planner, sets: Any) -> None:
    """Update every (phase, state) once, from phase N - 1 down to 0.

    Algorithm 2 reads only the old values: u'(n, s) = max_a {r̃ + τ max_p p·u(n + 1)} + (1 - τ) u(n, s).
    The cyclic method reads the values just written, and so applies the N-step operator to phase 0.
    """
    u, later, tau = planner.u, planner.later, planner.state.tau
    period, states = u.shape
    pairs = planner.q.size
    for n in range(period - 1, -1, -1):
        source = u[n + 1 if n + 1 < period else 0]
        top = source[0]
        for s in range(states):
            top = max(top, source[s])
        for s in range(states):
            later[s] = (source[s] - top) * (tau if tau > 0 else 1.0)
        planner.shift[n] = top
        _backup(sets, n, later, planner.q, planner.state.sweeps)
        value = u[n] if tau == 0 and n > 0 else planner.fresh[n]
        _greedy(planner.q, later, planner.visits[n * pairs :], planner.policy[n * states :], value)
        if tau > 0:
            for s in range(states):
                value[s] += tau * top + (1 - tau) * u[n, s]
    _conclude(planner)


def bias(planner: Planner) -> Array:
    """[N, S]: the h with span(L h - h) <= ε for which the policy is greedy, 0 at phase 0, state 0."""
    if (tau := planner.state["tau"]) > 0:
        return tau * planner.u
    h = planner.u.copy()
    h[1:] += np.cumsum(planner.shift[:0:-1] - planner.state["gain"])[::-1, None]
    return h
