"""The optimal gain ρ* and bias h of a known model: ρ* + h(n, s) = max_a r_n(s, a) + Σ p_n(s' | s, a) h(n + 1, s')."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .. import models
from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import graph
from ..mdp.labelled import Policy, labelled
from ..mdp.model import PeriodicMDP
from . import penalties
from .policy_iteration import PolicyIteration

TOLERANCE = 2e-13  # on the bracket round the gain, as a share of the spread of the rewards
_PATIENCE = 32


@dataclass(frozen=True)
class Solution:
    """The optimum of a model, on what can be reached from its start.

    Attributes
    ----------
    gain : float
        ρ*, in the model's units.
    bias : array [N, S]
        h, which is 0 at the start and NaN where it cannot be reached.
    policy : int array [N, S]
        A best action. Where it cannot be reached, the first allowed one. It is a `Policy`, which carries the model's
        labels, so that another model takes it by name.
    gaps : array [N, S, A]
        What each action loses against the best: inf if it is forbidden, and NaN where it cannot be reached.
    reachable, transient : bool arrays [N, S]
        What can be reached from the start, and what of that can be left for good.
    """

    gain: float
    bias: Array
    policy: Policy
    gaps: Array
    reachable: Array
    transient: Array

    @property
    def span(self) -> float:
        """max h - min h over what can be reached."""
        return float(np.ptp(self.bias[self.reachable]))


def solve(mdp: models.ModelLike) -> Solution:
    """The optimal gain, bias and policy of a model. The gain is right to 1e-12 of the reward range.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        It is refused unless all that can be reached from its start has one optimal gain.

    Returns
    -------
    Solution

    Examples
    --------
    >>> best = fp.solve("riverswim")
    >>> round(best.gain, 6), best.policy.tolist()
    (0.428622, [[1, 1, 1, 1, 1, 1]])
    """
    mdp = models.make(mdp)
    reachable, transient = _structure(mdp)
    usable = reachable[..., None] & mdp.allowed
    for floor in penalties.floors(mdp, reachable):
        with contextlib.suppress(InputError):  # it may be a fault of the raised model alone
            best = _solve(mdp, np.where(mdp.allowed, np.maximum(mdp.rewards, floor), -np.inf), reachable, transient)
            if np.take_along_axis(mdp.rewards, best.policy[..., None], axis=2)[reachable].min() >= floor:
                best.gaps[usable] += np.maximum(floor - mdp.rewards[usable], 0)
                break
    else:
        floor, best = -math.inf, _solve(mdp, mdp.rewards, reachable, transient)
    penalties.require_digits(mdp, usable, floor, best.gain)
    return best


def _solve(mdp: PeriodicMDP, means: Array, reachable: Array, transient: Array) -> Solution:
    """The optimum of the model's transitions with the rewards `means` [N, S, A]."""
    usable = reachable[..., None] & mdp.allowed
    low, width = means[usable].min(), np.ptp(means[usable])
    rewards = np.where(reachable[..., None], means - low, 0) / (width or 1)

    gain, bias, q = _value_iteration(mdp, rewards, reachable[0])
    if gain is None:
        solver = PolicyIteration(mdp.matrix, reachable)
        gains, bias[reachable], q[reachable] = solver.solve(rewards[reachable], q[reachable].argmax(axis=1))
        if np.ptp(gains) > 1e-12:
            best, worst = (mdp.place(np.argwhere(reachable)[k]) for k in (gains.argmax(), gains.argmin()))
            raise InputError(
                f"the model has no single optimal gain: it is {low + width * gains.max():.13g} from {best}, but "
                f"{low + width * gains.min():.13g} from {worst}, which has no way back that a double can resolve"
            )
        gain = gains[np.count_nonzero(reachable[0, : mdp.start])]

    policy = q.argmax(axis=2)
    gaps = np.full(q.shape, np.inf)
    gaps[usable] = width * (np.take_along_axis(q, policy[..., None], axis=2) - q)[usable]
    bias = width * (bias - bias[0, mdp.start])
    policy[~reachable], gaps[~reachable], bias[~reachable] = mdp.allowed[~reachable].argmax(axis=1), np.nan, np.nan
    return Solution(float(low + width * gain), bias, labelled(mdp, policy), gaps, reachable, transient)


def _looks_full(mdp: PeriodicMDP) -> bool:
    """Whether the start leads everywhere and back at once. That spares dense models work that outlasts the solve."""
    p = mdp.transitions
    return not sparse.issparse(p) and bool(p[:, mdp.start, 0].all() and p[:, :, 0, mdp.start].all())


def _structure(mdp: PeriodicMDP) -> tuple[Array, Array]:
    """What is reachable and what is transient, both bool[N, S]."""
    shape = mdp.rewards.shape
    if _looks_full(mdp):
        return np.ones(shape[:2], bool), np.zeros(shape[:2], bool)
    reachable = graph.reachable(mdp.matrix, shape, mdp.start)
    return reachable, reachable & graph.transient(mdp.matrix, shape)


def _value_iteration(mdp: PeriodicMDP, rewards: Array, live: Array) -> tuple[float | None, Array, Array]:
    """Backward sweeps: the gain, bias [N, S] and action values [N, S, A]. The gain is None if they are too slow.

    The least and greatest change of a sweep bracket N·ρ*, so a gain that is returned is certain.
    """
    period, states, actions = rewards.shape
    pairs = states * actions
    if sparse.issparse(mdp.transitions) or not (_looks_full(mdp) or rewards.size * states < 8 * mdp.matrix.nnz):
        phases = [mdp.matrix[n * pairs : (n + 1) * pairs] for n in range(period)]
    else:
        phases = mdp.transitions.reshape(period, pairs, states)
    q, u, start = np.empty_like(rewards), np.empty((period, states)), np.zeros(states)
    span = earlier_span = math.inf
    earlier_policy, changed = np.empty(0), 0
    for sweep in range(1, 500 + 20 * states):
        value = start
        for n in reversed(range(period)):
            np.add(rewards[n], (phases[n] @ value).reshape(states, actions), out=q[n])
            value = q[n].max(axis=1, out=u[n])
        change = (value - start)[live]
        previous, span = span, np.ptp(change)
        if span + 4e-15 * np.abs(start[live]).max() <= TOLERANCE * period:
            gain = (change.max() + change.min()) / (2 * period)
            return gain, u - gain * np.arange(period, 0, -1)[:, None], q
        if sweep % _PATIENCE == 0:
            # Policy iteration is quickest from a good policy, so go on until the policy has long been still.
            policy = q.argmax(axis=2)
            outlook = span * min(1, span / earlier_span) ** (10 + states / _PATIENCE) if span else 0
            changed = changed if np.array_equal(policy, earlier_policy) else sweep
            if outlook > TOLERANCE * period and sweep > 2 * changed:
                break
            earlier_span, earlier_policy = span or math.inf, policy
        start = start + (1 if span < 0.9 * previous else 2 / 3) * (value - start)  # the N-step chain may be periodic
        start -= start[mdp.start]
    return None, u, q
