"""The optimistic Bellman operator L, which both planners apply: a set's backup, then the maximum over actions."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.interrupts import Interrupts, poll
from ..jit.kernels import Record, fields, helper, inline, record, reduction
from .rows import fetch_earlier

TIE = 1e-12  # action values closer than this share of their size are equal to rounding
WIDEST_TIE = 1e-6  # unless that is more than this, which a slow chain's huge values would make it
ROUNDING = 2e-15  # the share of a value that one backup's rounding can move
_VECTOR = 4  # doubles
_NOT_TIED = 2**62  # more than any count of visits

# sweeps: made so far. gain: the optimistic one. span: of the last sweep's change. size: the widest span of values.
_OUTCOME = fields("sweeps converged", "gain span size")
_NO_MASK = NO_VOID = np.empty(0, bool)


class ConfidenceSet(Protocol):
    """A NamedTuple that holds a set of rewards and transitions for each pair."""

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        """Write q[s·A + a] = r̃ + max_p Σ p(s') u(s'), for the next phase's values u [S], whose maximum is 0."""


class Bellman(NamedTuple):
    """What L works on, and where a plan's results go."""

    outcome: Record
    policy: Array  # int64[N·S] the greedy actions
    visits: Array  # int64[N·S·A], which break ties
    allowed: Array  # bool[N·S·A]; empty if all are
    void: Array  # bool[N·S] the nodes to leave out of the plan; empty if there can be none
    actions: int
    cap: int  # on sweeps
    floor: float  # the share of the values' size below which no ε counts
    centred: Array  # [S] the next phase's values, less their maximum
    q: Array  # [S·A]
    interrupts: Interrupts


class Planner(Protocol):
    """A NamedTuple that finds an h with span(L h - h) <= ε."""

    @property
    def bellman(self) -> Bellman: ...

    def plan(self, sets: ConfidenceSet, epsilon: float) -> None:
        """Fill in `bellman.policy` and `bellman.outcome`."""

    def bias(self, gain: float) -> Array:
        """h [N, S], which is 0 at phase 0 and state 0."""


def default_cap(period: int) -> int:
    """Sweeps before a planner gives up. Algorithm 2 needs on the order of N² of them."""
    return 10**6 + 100 * period**2


def rounding_floor(period: int) -> float:
    """The share of the values that a sweep's rounding can move. A learner asks for no finer precision."""
    return ROUNDING * math.sqrt(period)


def new_bellman(
    allowed: Array, void: Array, visits: Array, policy: Array, cap: int, floor: float, interrupts: Interrupts
) -> Bellman:
    """L for the pairs `allowed` [N, S, A]. It reads `void` and `visits`, and writes `policy`."""
    _, states, actions = allowed.shape
    mask = _NO_MASK if allowed.all() else allowed.flatten()
    centred, q = np.empty(states), np.empty(states * actions)
    return Bellman(record(_OUTCOME), policy, visits, mask, void, actions, cap, floor, centred, q, interrupts)


@reduction
def extent(values: Array) -> tuple[float, float]:
    """The least and the greatest."""
    low = high = values[0]
    for s in range(values.size):
        low = values[s] if values[s] < low else low
        high = values[s] if values[s] > high else high
    return low, high


@reduction
def dot(one: Array, other: Array) -> float:
    """Σ one·other, for both [S]."""
    total = 0.0
    for s in range(one.size):
        total += one[s] * other[s]
    return total


@inline
def choose_actions(q: Array, visits: Array, actions: int, size: float, value: Array, policy: Array) -> None:
    """value[s] = max_a q[s·A + a]. Within rounding of that, policy[s] is the least visited action, then the lowest.

    `size` is that of the values from which q was summed.
    """
    for s in range(value.size):
        first = s * actions
        best = q[first]
        for a in range(1, actions):
            best = q[first + a] if q[first + a] > best else best
        relative = TIE * (abs(best) + size)
        absolute = WIDEST_TIE + ROUNDING * (abs(best) + size)
        enough = best - (relative if relative < absolute else absolute)
        choice, fewest = 0, _NOT_TIED
        for a in range(actions):
            count = visits[first + a] | _NOT_TIED * (q[first + a] < enough)  # a branch here is a coin toss
            choice = a if count < fewest else choice
            fewest = count if count < fewest else fewest
        value[s] = best
        policy[s] = choice


@inline
def _leave_out(void: Array, value: Array) -> None:
    """Give void nodes the least value of the others, so that no optimism leads there and none delays the stop."""
    least = np.inf
    for s in range(value.size):
        if not void[s]:
            least = min(least, value[s])
    for s in range(value.size):
        if void[s] and least < np.inf:
            value[s] = least


@inline
def apply(bellman: Bellman, sets: ConfidenceSet, phase: int, u: Array, value: Array) -> tuple[float, float]:
    """L for one phase: value[s] + top = max_a {r̃ + max_p p·u}, from the next phase's values u [S].

    Returns top = max u, which is kept apart so that it costs no digits, and the span of u.
    """
    q, states = bellman.q, value.size
    fetch_earlier(bellman.visits, phase, q.size)
    bottom, top = extent(u)
    for s in range(states):
        bellman.centred[s] = u[s] - top
    sets.backup(phase, bellman.centred, q, bellman.outcome.sweeps)
    are_numbers = True
    for j in range(q.size):
        are_numbers &= q[j] < np.inf
    if not are_numbers:  # a user's sets may be at fault, and the policy would then be any, allowed or not
        raise InputError("the backup of a confidence set gave an action value of NaN or inf")
    if bellman.allowed.size:
        for j in range(q.size):
            if not bellman.allowed[phase * q.size + j]:
                q[j] = -np.inf
    visits, policy = bellman.visits[phase * q.size :], bellman.policy[phase * states :]
    if bellman.actions == _VECTOR:  # as a constant it lets the loop run by vectors
        choose_actions(q, visits, _VECTOR, top - bottom, value, policy)
    else:
        choose_actions(q, visits, bellman.actions, top - bottom, value, policy)
    if bellman.void.size:
        _leave_out(bellman.void[phase * states :], value)
    bellman.outcome.size = max(bellman.outcome.size, top - bottom)
    poll(bellman.interrupts, q.size * states)
    return top, top - bottom


@inline
def maximise(bellman: Bellman, sets: ConfidenceSet, phase: int, u: Array, value: Array) -> None:
    """value[s] = max_a {max r + max_p p·u} for one phase, from the next phase's values u [S]."""
    top, _ = apply(bellman, sets, phase, u, value)
    for s in range(value.size):
        value[s] += top


@helper
def meets_stopping_rule(bellman: Bellman, fresh: Array, u: Array, epsilon: float) -> bool:
    """After a sweep from u to `fresh`, both flat: is max(fresh - u) - min(fresh - u) <= ε? The gain lies between."""
    outcome = bellman.outcome
    low, high = np.inf, -np.inf
    for x in range(u.size):
        low = min(low, fresh[x] - u[x])
        high = max(high, fresh[x] - u[x])
    outcome.span = high - low
    outcome.gain = (high + low) / 2
    outcome.converged = outcome.span <= max(epsilon, bellman.floor * (1 + outcome.size))
    outcome.size = 0.0
    outcome.sweeps += 1
    return outcome.converged != 0
