"""Value iteration on a known model, a whole period at a sweep. It gives up if policy iteration would be quicker."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array

TOLERANCE = 2e-13  # on the bracket round the gain, as a share of the spread of the rewards

_ROUNDING = 4e-15  # of the values: what a sweep's change may be off by
_MAX_SWEEPS = 500  # and, for each state,
_MAX_SWEEPS_PER_STATE = 20
_REVIEW = 32  # sweeps between two looks at the progress
_WORTHWHILE_REVIEWS = 10  # so many more, and one sweep for each state, cost about what policy iteration does
_GOOD_PROGRESS = 0.9  # a sweep that shrinks the bracket to this share is taken whole
_DAMPING = 2 / 3  # else only this share of it is, since the chain of whole periods may itself be periodic


class Values(NamedTuple):
    gain: float | None  # None if the sweeps were too slow
    bias: Array  # [N, S]
    action_values: Array  # [N, S, A]


def value_iteration(phases: Sequence[Any], rewards: Array, live: Array, start: int) -> Values:
    """Sweep backwards through the phases: u_n(s) = max_a r_n(s, a) + Σ p_n(s' | s, a) u_{n+1}(s').

    The least and the greatest change of u_0 in a sweep bracket N·ρ*, so a gain that is returned is certain.

    phases: the N matrices (S·A, S). rewards: [N, S, A] in [0, 1], or -inf. live: bool[S], what phase 0 can reach.
    """
    period, states, actions = rewards.shape
    q = np.empty_like(rewards)
    u = np.empty((period, states))
    before = np.zeros(states)
    previous_span = math.inf
    progress = _Progress(states, TOLERANCE * period)
    for sweep in range(1, _MAX_SWEEPS + _MAX_SWEEPS_PER_STATE * states):
        later = before
        for n in reversed(range(period)):
            np.add(rewards[n], (phases[n] @ later).reshape(states, actions), out=q[n])
            later = q[n].max(axis=1, out=u[n])
        change = u[0] - before
        low, high = change[live].min(), change[live].max()
        span = high - low
        if span + _ROUNDING * np.abs(before[live]).max() <= TOLERANCE * period:
            gain = (low + high) / (2 * period)
            return Values(gain, u - gain * np.arange(period, 0, -1)[:, None], q)
        if sweep % _REVIEW == 0 and progress.is_too_slow(sweep, span, q.argmax(axis=2)):
            break
        share = 1 if span < _GOOD_PROGRESS * previous_span else _DAMPING
        before = before + share * change
        before -= before[start]
        previous_span = span
    return Values(None, u, q)


class _Progress:
    """The bracket and the policy at the last review."""

    def __init__(self, states: int, goal: float) -> None:
        self.reviews_ahead = _WORTHWHILE_REVIEWS + states / _REVIEW
        self.goal = goal
        self.span = math.inf
        self.policy = np.empty(0)
        self.last_change = 0  # the sweep at which the policy was last seen to change

    def is_too_slow(self, sweep: int, span: float, policy: Array) -> bool:
        """Policy iteration is quickest from a good policy, so the sweeps go on until the policy has long been still."""
        if not np.array_equal(policy, self.policy):
            self.last_change = sweep
        rate = span / self.span if span < self.span else 1.0
        self.span = span
        self.policy = policy
        return span * rate**self.reviews_ahead > self.goal and sweep > 2 * self.last_change
