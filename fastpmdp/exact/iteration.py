"""The two solvers of a known model: value iteration, and policy iteration where that is too slow.

Value iteration takes a whole period at a sweep. Policy iteration is the multichain one (Puterman 1994, Section 9.2).
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp.arrays import entry_rows
from .chains import Reduction, densify_if_full, one_period

TOLERANCE = 2e-13  # on the bracket round the gain, as a share of the spread of the rewards

_SWEEP_ROUNDING = 4e-15  # of the values: what a sweep's change may be off by
_MAX_SWEEPS = 500  # and, for each state,
_MAX_SWEEPS_PER_STATE = 20
_REVIEW = 32  # sweeps between two looks at the progress
_WORTHWHILE_REVIEWS = 10  # so many more, and one sweep for each state, cost about what policy iteration does
_GOOD_PROGRESS = 0.9  # a sweep that shrinks the bracket to this share is taken whole
_DAMPING = 2 / 3  # else only this share of it is, since the chain of whole periods may itself be periodic

_GAIN_TIE = 2e-14  # gains that are this close count as equal
_GAINS_DIFFER = 1e-6  # no further pass could bring gains together that are so far apart
_SMALL_BIAS = 10  # it hides no digit that matters
_MAX_BIAS = 1e17  # beyond it, rounding in the bias's drift reaches the twelfth digit of the gain
_PASSES = 10
_MAX_IMPROVEMENTS = 1000  # and one for each (phase, state)
_FEW_IMPROVEMENTS = 12
_SCORE_ROUNDING = 64 * np.finfo(float).eps  # of a score, as a share of the terms in it


class Values(NamedTuple):
    gain: float | None  # None if the sweeps were too slow
    bias: Array  # [N, S]
    action_values: Array  # [N, S, A]


def value_iteration(phases: Sequence[Any], rewards: Array, live: Array, start: int, patient: bool) -> Values:
    """Sweep backwards through the phases: u_n(s) = max_a r_n(s, a) + Σ p_n(s' | s, a) u_{n+1}(s').

    The least and the greatest change of u_0 in a sweep bracket N·ρ*, so a gain that is returned is certain.

    phases: the N matrices (S·A, S). rewards: [N, S, A] in [0, 1], or -inf. live: bool[S], what phase 0 can reach.
    patient: where the sweeps are slow, go on until the policy has long been still.
    """
    period, states, actions = rewards.shape
    q = np.empty_like(rewards)
    u = np.empty((period, states))
    before = np.zeros(states)
    previous_span = math.inf
    progress = _Review(states, TOLERANCE * period)
    for sweep in range(1, _MAX_SWEEPS + _MAX_SWEEPS_PER_STATE * states):
        later = before
        for n in reversed(range(period)):
            np.add(rewards[n], (phases[n] @ later).reshape(states, actions), out=q[n])
            later = q[n].max(axis=1, out=u[n])
        change = u[0] - before
        low, high = change[live].min(), change[live].max()
        span = high - low
        rounding = _SWEEP_ROUNDING * np.abs(before[live]).max()
        if span + rounding <= TOLERANCE * period:
            gain = (low + high) / (2 * period)
            return Values(gain, u - gain * np.arange(period, 0, -1)[:, None], q)
        if span <= rounding:  # no sweep can help
            break
        if sweep % _REVIEW == 0:
            progress.review(sweep, span, q.argmax(axis=2))
            if progress.is_too_slow and (progress.is_still or not patient):
                break
        share = 1 if span < _GOOD_PROGRESS * previous_span else _DAMPING
        before = before + share * change
        before -= before[start]
        previous_span = span
    return Values(None, u, q)


class _Review:
    """The bracket and the policy at the last review."""

    def __init__(self, states: int, goal: float) -> None:
        self.reviews_ahead = _WORTHWHILE_REVIEWS + states / _REVIEW
        self.goal = goal
        self.span = math.inf
        self.policy = np.empty(0)
        self.last_change = 0  # the sweep at which the policy was last seen to change
        self.is_too_slow = self.is_still = False

    def review(self, sweep: int, span: float, policy: Array) -> None:
        if not np.array_equal(policy, self.policy):
            self.last_change = sweep
        rate = min(1.0, span / self.span)
        self.span = span
        self.policy = policy
        self.is_too_slow = span * rate**self.reviews_ahead > self.goal
        self.is_still = sweep > 2 * self.last_change


class PolicyIteration:
    """Policy iteration on the reachable (phase, state), numbered 0 … X - 1 in that order.

    matrix: CSR transitions (N·S·A, S). reachable: bool[N, S]. A forbidden pair has an empty row and the reward -inf.
    """

    def __init__(self, matrix: sparse.csr_array, reachable: Array) -> None:
        period, states = reachable.shape
        self.actions = matrix.shape[0] // reachable.size
        self.bounds = np.append(0, np.cumsum(reachable.sum(axis=1)))  # [N + 1] where each phase begins
        pairs = np.flatnonzero(np.repeat(reachable.ravel(), self.actions))
        rows = matrix[pairs]
        # For each transition: its pair, and the numbers of the (phase, state) that it leaves and enters.
        self.pair = entry_rows(rows)
        next_phase = (pairs[self.pair] // (states * self.actions) + 1) % period
        self.source = self.pair // self.actions
        self.target = (np.cumsum(reachable) - 1)[next_phase * states + rows.indices]
        self.rows = sparse.csr_array((rows.data, self.target, rows.indptr), (pairs.size, self.bounds[-1]))
        self.phases = [slice(*ends) for ends in itertools.pairwise(self.bounds)]
        self._latest_policy = np.empty(0)

    def _mean(self, per_entry: Array) -> Array:
        """[X, A]: the expectation of a quantity that is given per transition."""
        return np.bincount(self.pair, self.rows.data * per_entry, self.rows.shape[0]).reshape(-1, self.actions)

    def drift(self, value: Array) -> Array:
        """[X, A]: E[value(next) - value(now)]. Subtracting first keeps the digits of large, close values."""
        return self._mean(value[self.target] - value[self.source])

    def _reduced(self, policy: Array) -> tuple[list[Any], Reduction]:
        """A policy's steps by phase, and the reduction of a whole period. The latest are kept for the next pass."""
        if not np.array_equal(policy, self._latest_policy):
            chain = self.rows[np.arange(policy.size) * self.actions + policy]
            turns = itertools.pairwise([*self.phases, self.phases[0]])
            steps = [densify_if_full(chain[now, then]) for now, then in turns]
            self._latest_policy, self._latest = policy, (steps, Reduction(one_period(steps)))
        return self._latest

    def evaluate(self, rewards: Array, policy: Array) -> tuple[Array, Array]:
        """The gain [X] and bias [X] of a policy [X], through the chain that one whole period makes."""
        phases, reward = self.phases, rewards[np.arange(policy.size), policy]
        steps, reduction = self._reduced(policy)

        def backwards(income: Array, final: Array) -> Array:
            """[X]: the income to the end of the period, and then the value `final` of phase 0."""
            value = np.empty(policy.size)
            for phase, step in zip(reversed(phases), reversed(steps), strict=True):
                final = value[phase] = income[phase] + step @ final
            return value

        def per_cycle(income: Array) -> Array:
            return backwards(income, np.zeros(self.bounds[1]))[phases[0]]

        gain = backwards(np.zeros(policy.size), reduction.average(per_cycle(reward)) / len(phases))
        return gain, backwards(reward - gain, reduction.bias(per_cycle(reward - gain)))

    def improve(self, rewards: Array, policy: Array, gain: Array, bias: Array) -> Array:
        """A policy [X] that leads to a higher gain or, if there is none, to a higher bias. Ties keep their action."""
        everywhere = np.arange(policy.size)
        rise = gain[self.target] - gain[self.source]
        rise[np.abs(rise) < _GAIN_TIE] = 0
        # Per move that changes the gain, so that a rare way to a better class still counts.
        climb = self._mean(rise) / np.maximum(self._mean(rise != 0), np.finfo(float).tiny)
        climb[everywhere, policy] = 0
        if climb.max() > _GAIN_TIE:
            return np.where(climb.max(axis=1) > _GAIN_TIE, climb.argmax(axis=1), policy)

        score = np.where(climb < -_GAIN_TIE, -np.inf, rewards + self.drift(bias))
        best = score.argmax(axis=1)
        scale = np.abs(rewards) + self._mean(np.abs(bias)[self.target])
        noise = _SCORE_ROUNDING * (1 + scale[everywhere, policy] + scale[everywhere, best])
        return np.where(score[everywhere, best] > score[everywhere, policy] + noise, best, policy)

    def heading_for(self, distance: Array, action_values: Array) -> Array:
        """The policy [X] that most shortens a distance [X] in the mean. Where none does better, it is greedy."""
        nearing = np.where(action_values > -np.inf, self.drift(np.minimum(distance, distance.size)), np.inf)
        is_nearest = nearing <= nearing.min(axis=1, keepdims=True)
        return np.where(is_nearest, action_values, -np.inf).argmax(axis=1)

    def improved(self, rewards: Array, policy: Array) -> Array | None:
        """The best policy [X], if a few improvements lead there from `policy`."""
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_FEW_IMPROVEMENTS):
                gain, bias = self.evaluate(rewards, policy)
                if not np.ptp(bias) < _MAX_BIAS:
                    break
                earlier, policy = policy, self.improve(rewards, policy, gain, bias)
                if np.array_equal(earlier, policy):
                    return policy
        return None

    def optimise(self, rewards: Array, policy: Array) -> tuple[Array, Array, Array]:
        """The optimal gain [X], a bias [X] and a policy [X] for rewards [X, A], starting from `policy`."""
        cap = _MAX_IMPROVEMENTS + policy.size
        seen = set()
        for _ in range(cap):
            gain, bias = self.evaluate(rewards, policy)
            seen.add(policy.tobytes())
            improved = self.improve(rewards, policy, gain, bias)
            if improved.tobytes() in seen:  # unchanged, or circling among policies that tie to rounding
                return gain, bias, policy
            policy = improved
        raise RuntimeError(f"policy iteration reached its cap of {cap} improvements")

    def solve(self, rewards: Array, policy: Array) -> tuple[Array, Array, Array]:
        """The optimal gain [X], a bias [X] and action values [X, A] for rewards [X, A] in [0, 1].

        A bias of 1e7 hides differences below 1e-9 between actions. Adding its drift to the rewards changes no
        gain and leaves a problem with a smaller bias, so further passes find the remaining digits.
        """
        gain_so_far = 0.0
        bias_so_far = np.zeros(policy.size)
        for done in range(_PASSES):
            with np.errstate(over="ignore", invalid="ignore"):
                gain, bias, policy = self.optimise(rewards, policy)
            if done == 0 and np.ptp(gain) > _GAINS_DIFFER:
                return gain, bias, rewards
            if not np.ptp(bias) < _MAX_BIAS:
                break
            bias_so_far += bias
            if np.ptp(bias) < _SMALL_BIAS:
                return gain_so_far + gain, bias_so_far, rewards + self.drift(bias)
            gain_so_far += gain.max()
            rewards = rewards - gain.max() + self.drift(bias)
        raise InputError(
            "the model mixes too slowly to be solved in double precision: "
            f"some of its states take over {_MAX_BIAS:.0e} steps to leave or to reach"
        )
