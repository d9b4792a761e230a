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


def cosine(period: int = 5, vp: float = 0.4, noise: str = "none") -> PeriodicMDP:
    """The example of the paper's Section IV-B: action 0 stays, action 1 switches state with probability β_t.

    β_t = 0.5 + 0.3 sin(5 vp π t / N), and the rewards are 0.2 + [[0.3, 1], [-1, -0.3]] cos(2π t / N).

    Parameters
    ----------
    period : int
        N.
    vp : float
        The paper's V_p. A value for which β_t does not repeat every N steps is refused.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.cosine(period=15)
    PeriodicMDP(period=15, n_states=2, n_actions=2)
    """
    period = checks.whole("period", period, high=10**7)
    vp = checks.real("vp", vp, -1e100, 1e100)
    t = np.arange(1, 3 * period + 1).reshape(3, period)
    angles = 5 * vp * np.pi * t / period
    if np.ptp(0.3 * np.sin(angles), axis=0).max() > 1e-9:
        raise InputError(f"with vp = {vp}, β_t is not periodic with period {period}; use a multiple of 0.4")
    beta = 0.5 + 0.3 * building.each(math.sin, angles[0])
    transitions = np.zeros((period, 2, 2, 2))
    for s in (0, 1):
        transitions[:, s, 0, s] = 1
        transitions[:, s, 1, s] = 1 - beta
        transitions[:, s, 1, 1 - s] = beta
    wave = building.each(math.cos, 2 * np.pi * t[0] / period)
    rewards = 0.2 + wave[:, None, None] * np.array([[0.3, 1], [-1, -0.3]])
    return PeriodicMDP(transitions, rewards, (-0.8, 1.2), noise)


def garnet(
    states: int, actions: int, period: int, branching: int | None = None, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """A random, communicating model: uniform rewards, and Dirichlet(1) rows over `branching` random successors.

    Parameters
    ----------
    states, actions, period : int
        S, A and N.
    branching : int, optional
        The successors of each pair. The model is dense if every state is one (the default), and sparse otherwise.
    seed : int
        Of the random tables.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.garnet(states=10, actions=2, period=4, branching=3).matrix.nnz
    240
    """
    shape = (checks.whole("period", period), checks.whole("states", states), checks.whole("actions", actions))
    states, pairs = shape[1], math.prod(shape)
    branching = states if branching is None else checks.whole("branching", branching, 1, states)
    rng = np.random.default_rng(building.check_seed(seed))
    arrays.require_room(pairs, pairs * branching * (1 if branching == states else 2))
    rewards = rng.random(shape)
    weights = rng.dirichlet(np.ones(branching), pairs)
    transitions: arrays.Transitions
    if branching == states:
        transitions = weights.reshape(*shape, states)
    else:
        successors = (_anchors(rng, shape)[:, None] + _offsets(rng, pairs, states, branching)) % states
        parts = (weights.ravel(), successors.ravel(), branching * np.arange(pairs + 1))
        transitions = sparse.csr_array(parts, shape=(pairs, states))
    return PeriodicMDP(transitions, rewards, noise=noise)


def _anchors(rng: np.random.Generator, shape: tuple[int, int, int]) -> Array:
    """One random successor per pair [N·S·A], among which runs a cycle through every (phase, state)."""
    period, states, actions = shape
    anchors = rng.integers(states, size=shape)
    tour = rng.permuted(np.tile(np.arange(states), (period, 1)), axis=1).T.ravel()
    anchors[np.arange(tour.size) % period, tour, rng.integers(actions, size=tour.size)] = np.roll(tour, -1)
    return anchors.ravel()


def _offsets(rng: np.random.Generator, pairs: int, states: int, branching: int) -> Array:
    """[pairs, branching]: 0, then distinct uniform numbers from 1 to S - 1."""
    offsets = np.zeros((pairs, branching), int)
    if branching > 32:
        for row in offsets:
            row[1:] = 1 + rng.choice(states - 1, branching - 1, replace=False)
        return offsets
    for k in range(1, branching):  # Floyd's sampling, for all pairs at once
        top = states - branching + k
        pick = rng.integers(1, top + 1, size=pairs)
        offsets[:, k] = np.where((offsets[:, :k] == pick[:, None]).any(axis=1), top, pick)
    return offsets
