"""What a given policy earns in the long run, and where it spends its time."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .. import models
from ..arrays import Array
from ..mdp import graph, policies
from ..mdp.model import PeriodicMDP
from .chains import limit

_FEW_STATES = 64  # up to so many, dense steps are the quicker


@dataclass(frozen=True)
class Evaluation:
    """A policy's long run, from the model's start.

    Attributes
    ----------
    gain : float
        The reward a step, in the model's units.
    occupancy : array [N, S, A]
        The share of all steps that is spent on each pair. It sums to 1.
    """

    gain: float
    occupancy: Array


def evaluate(mdp: models.ModelLike, policy: policies.PolicyLike) -> Evaluation:
    """The long-run reward a step of a policy from the start, lim (1/T) E Σ r_t, and its occupancy.

    If chance decides in which of several closed classes the policy ends, both are means over that.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        The model.
    policy : array-like or path
        Actions [S] or [N, S], as numbers or names; probabilities [N, S, A]; or a policy file. A policy that `solve`
        found for another model is matched by its labels, or refused.

    Returns
    -------
    Evaluation
        Its `gain` and `occupancy`.

    Examples
    --------
    >>> value = fp.evaluate("forest", ["wait", "cut", "cut"])
    >>> round(value.gain, 4), value.occupancy[0].sum(axis=1).round(4).tolist()
    (0.4737, [0.5263, 0.4737, 0.0])
    """
    mdp = models.unchanging(mdp, "value of a policy")
    weights = policies.as_weights(mdp, policies.as_policy(mdp, policy)) * mdp.allowed
    steps = _steps(mdp, weights)
    shares = np.empty(weights.shape[:2])
    share = limit(steps, np.zeros(mdp.n_states), mdp.start)[1]
    for n, step in enumerate(steps):
        shares[n] = share
        share = share @ step
    occupancy = shares[..., None] * weights
    occupancy /= occupancy.sum()
    return Evaluation(float(np.sum(occupancy[mdp.allowed] * mdp.rewards[mdp.allowed])), occupancy)


def policy_gains(mdp: PeriodicMDP, policy: Array) -> Array:
    """[L, S]: the long-run reward a step from every (phase, state) of the chain of period L = lcm(M, N).

    `policy` is actions [M, S] or probabilities [M, S, A], and is not checked. The gain is NaN wherever the policy
    can come to play a forbidden pair.
    """
    weights = policies.as_weights(mdp, policy)
    by_cycle = weights.reshape(-1, *mdp.rewards.shape)
    plays_forbidden = (by_cycle * ~mdp.allowed).any(axis=3)
    faulty = np.asarray(plays_forbidden | ~by_cycle.any(axis=3)).reshape(weights.shape[:2])
    rewards = (by_cycle * np.where(mdp.allowed, mdp.rewards, 0)).sum(axis=3).reshape(faulty.shape)
    weights[faulty] = 0
    steps = _steps(mdp, weights)

    scale = np.abs(rewards).max() or 1.0  # so that a sum over a long period cannot overflow
    value = np.zeros(mdp.n_states)
    for step, reward in zip(steps[::-1], rewards[::-1] / scale, strict=True):
        value = reward + step @ value
    value = limit(steps, value, mdp.start)[0] * (scale / len(steps))
    gains = np.empty(faulty.shape)
    for n in reversed(range(len(steps))):
        value = gains[n] = steps[n] @ value
    if faulty.any():
        gains[graph.leading_to(policies.moves(mdp, weights), faulty)] = np.nan
    return gains


def _steps(mdp: PeriodicMDP, weights: Array) -> list[Array | sparse.csr_array]:
    """The chain's transitions (S, S) in each of the L phases."""
    states = mdp.n_states
    if states <= _FEW_STATES and not sparse.issparse(mdp.transitions):
        chain = np.einsum("knsa,nsaz->knsz", weights.reshape(-1, *mdp.rewards.shape), mdp.transitions)
        return list(chain.reshape(-1, states, states))
    moves = policies.moves(mdp, weights)
    if states <= _FEW_STATES:
        return list(moves.toarray().reshape(-1, states, states))
    return [moves[first : first + states] for first in range(0, moves.shape[0], states)]
