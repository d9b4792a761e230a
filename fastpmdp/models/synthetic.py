"""The paper's example, and random models."""

import math

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import building

_MAX_PERIOD = 10**7
_MAX_VP = 1e100
_PERIODIC = 1e-9  # how far β_t may differ from one period to the next
_COSINE_RANGE = (-0.8, 1.2)  # what the rewards reach at some period, so that every period has the same
_LONG_ROW = 32  # more successors than this are quicker to draw row by row


def cosine(period: int = 5, vp: float = 0.4, noise: str = "none") -> PeriodicMDP:
    """The example of the paper's Section IV-B: action 0 stays, action 1 switches state with probability β_t.

    β_t = 0.5 + 0.3 sin(5 vp π t / N), and the rewards are 0.2 + [[0.3, 1], [-1, -0.3]] cos(2π t / N).

    Parameters
    ----------
    period : int, default 5
        N.
    vp : float, default 0.4
        The paper's V_p. A value for which β_t does not repeat every N steps is refused.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.cosine(period=15)
    PeriodicMDP(period=15, n_states=2, n_actions=2)
    """
    period = checks.whole("period", period, high=_MAX_PERIOD)
    vp = checks.real("vp", vp, -_MAX_VP, _MAX_VP)
    t = np.arange(1, 3 * period + 1).reshape(3, period)  # the second and third periods must repeat the first
    angles = 5 * vp * np.pi * t / period
    if np.ptp(0.3 * np.sin(angles), axis=0).max() > _PERIODIC:
        raise InputError(f"with vp = {vp}, β_t is not periodic with period {period}; use a multiple of 0.4")
    beta = 0.5 + 0.3 * building.each(math.sin, angles[0])
    transitions = np.zeros((period, 2, 2, 2))
    for s in (0, 1):
        transitions[:, s, 0, s] = 1
        transitions[:, s, 1, s] = 1 - beta
        transitions[:, s, 1, 1 - s] = beta
    wave = building.each(math.cos, 2 * np.pi * t[0] / period)
    rewards = 0.2 + wave[:, None, None] * np.array([[0.3, 1], [-1, -0.3]])
    return PeriodicMDP(transitions, rewards, _COSINE_RANGE, noise)


def garnet(
    states: int, actions: int, period: int, branching: int | None = None, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """A random, communicating model: uniform rewards, and Dirichlet(1) rows over `branching` random successors.

    Parameters
    ----------
    states : int
        S.
    actions : int
        A.
    period : int
        N.
    branching : int, optional
        The successors of each pair. The model is dense if every state is one (the default), and sparse otherwise.
    seed : int, default 0
        Of the random tables.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.garnet(states=10, actions=2, period=4, branching=3).matrix.nnz
    240
    """
    period = checks.whole("period", period)
    states = checks.whole("states", states)
    actions = checks.whole("actions", actions)
    branching = states if branching is None else checks.whole("branching", branching, 1, states)
    shape = (period, states, actions)
    pairs = math.prod(shape)
    arrays.require_room(pairs, pairs * branching * (1 if branching == states else 2))

    rng = np.random.default_rng(building.check_seed(seed))
    rewards = rng.random(shape)
    weights = rng.dirichlet(np.ones(branching), pairs)
    if branching == states:
        return PeriodicMDP(weights.reshape(*shape, states), rewards, noise=noise)
    successors = _successors(rng, shape, branching)
    first = np.arange(0, weights.size + 1, branching, dtype=successors.dtype)
    transitions = sparse.csr_array((weights.ravel(), successors.ravel(), first), shape=(pairs, states))
    return PeriodicMDP(transitions, rewards, noise=noise)


def _successors(rng: np.random.Generator, shape: tuple[int, int, int], branching: int) -> Array:
    """[N·S·A, branching]: each pair's anchor, and then distinct other states, all equally likely."""
    anchors = _anchors(rng, shape)
    successors = _offsets(rng, anchors.size, shape[1], branching)
    successors += anchors[:, None]
    successors %= shape[1]
    return successors


def _anchors(rng: np.random.Generator, shape: tuple[int, int, int]) -> Array:
    """One random successor per pair [N·S·A], among which runs a cycle through every (phase, state)."""
    period, states, actions = shape
    anchors = rng.integers(states, size=shape)
    tour = rng.permuted(np.tile(np.arange(states), (period, 1)), axis=1).T.ravel()
    anchors[np.arange(tour.size) % period, tour, rng.integers(actions, size=tour.size)] = np.roll(tour, -1)
    return anchors.ravel()


def _offsets(rng: np.random.Generator, pairs: int, states: int, branching: int) -> Array:
    """[pairs, branching]: 0, then distinct uniform numbers from 1 to S - 1."""
    offsets = np.zeros((pairs, branching), sparse.get_index_dtype(maxval=max(pairs * branching, 2 * states)))
    if branching > _LONG_ROW:
        for row in offsets:
            row[1:] = 1 + rng.choice(states - 1, branching - 1, replace=False)
        return offsets
    for k in range(1, branching):  # Floyd's sampling, for all pairs at once
        top = states - branching + k
        pick = rng.integers(1, top + 1, size=pairs)
        taken = np.zeros(pairs, bool)
        for earlier in range(1, k):
            taken |= offsets[:, earlier] == pick
        offsets[:, k] = np.where(taken, top, pick)
    return offsets
