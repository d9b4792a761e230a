"""The paper's example and random models, each also in a form that changes."""

import math

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import building
from .changing import MAX_PIECES, Changing, each_once

_MAX_PERIOD = 10**7
_PAPERS_VP, _MAX_VP = 0.4, 1e100
_PERIODIC = 1e-9  # how far β_t may differ from one period to the next
_COSINE_RANGE = (-0.8, 1.2)  # what the rewards reach at some period, so that every period has the same
_LONG_ROW = 32  # more successors than this are quicker to draw row by row


def cosine(period: int = 5, vp: float = _PAPERS_VP, noise: str = "none") -> PeriodicMDP:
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
    return _cosine(checks.whole("period", period, high=_MAX_PERIOD), checks.real("vp", vp, -_MAX_VP, _MAX_VP), noise)


def _cosine(period: int, vp: float, noise: str, shift: float = 0) -> PeriodicMDP:
    t = shift + np.arange(1, 3 * period + 1).reshape(3, period)  # the second and third periods must repeat the first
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


def shifting_cosine(period: int = 8, changes: int = 3, shift: float = 3, noise: str = "none") -> Changing:
    """The paper's example, which jumps some phases on at evenly spaced times.

    Piece k has t + k·shift for t in the formulas of `cosine`. Many fractional shifts are a clock that runs fast.

    Parameters
    ----------
    period : int, default 8
        N.
    changes : int, default 3
        The number of jumps.
    shift : float, default 3
        The phases by which it jumps.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    Changing

    Examples
    --------
    >>> fp.models.shifting_cosine().changes(1e6)
    (250000, 500000, 750000)
    """
    period = checks.whole("period", period, high=_MAX_PERIOD)
    count = 1 + checks.whole("changes", changes, 0, MAX_PIECES - 1)
    shift = checks.real("shift", shift, -_MAX_PERIOD, _MAX_PERIOD)
    shifts = [k * shift % period for k in range(count)]
    arrays.require_room(len(set(shifts)) * 4 * period, len(set(shifts)) * 8 * period)
    return Changing(each_once(lambda by: _cosine(period, _PAPERS_VP, noise, by), shifts))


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
    rewards, weights = _random_tables(rng, shape, branching)
    if branching == states:
        return PeriodicMDP(weights.reshape(*shape, states), rewards, noise=noise)
    successors = _successors(rng, shape, branching)
    first = np.arange(0, weights.size + 1, branching, dtype=successors.dtype)
    transitions = sparse.csr_array((weights.ravel(), successors.ravel(), first), shape=(pairs, states))
    return PeriodicMDP(transitions, rewards, noise=noise)


def changing_garnet(
    states: int = 4,
    actions: int = 2,
    period: int = 4,
    changes: int = 3,
    size: float = 1,
    seed: int = 0,
    noise: str = "none",
) -> Changing:
    """A random, dense model, which at evenly spaced times is mixed with a new one.

    Piece k is (1 - size) times piece k - 1, plus `size` times a new `garnet`. The reward range is (0, 1).

    Parameters
    ----------
    states : int, default 4
        S.
    actions : int, default 2
        A.
    period : int, default 4
        N.
    changes : int, default 3
        The number of changes.
    size : float, default 1
        The weight of the new garnet, from 0 to 1.
    seed : int, default 0
        Of the random tables. Two seeds share no garnet.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    Changing

    Examples
    --------
    >>> fp.models.changing_garnet(changes=99, size=0.1)
    Changing(pieces=100, period=4, n_states=4, n_actions=2)
    """
    shape = (checks.whole("period", period), checks.whole("states", states), checks.whole("actions", actions))
    count = 1 + checks.whole("changes", changes, 0, MAX_PIECES - 1)
    size, seed = checks.real("size", size, 0, 1), building.check_seed(seed)
    pairs, states = math.prod(shape), shape[1]
    arrays.require_room(count * pairs, count * pairs * states)
    pieces: list[PeriodicMDP] = []
    for k in range(count):
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(k,)))
        rewards, weights = _random_tables(rng, shape, states)
        transitions = weights.reshape(*shape, states)
        if pieces:
            transitions = (1 - size) * pieces[-1].transitions + size * transitions
            rewards = (1 - size) * pieces[-1].rewards + size * rewards
        pieces.append(PeriodicMDP(transitions, rewards, (0, 1), noise))
    return Changing(pieces)


def _random_tables(rng: np.random.Generator, shape: tuple[int, int, int], branching: int) -> tuple[Array, Array]:
    """Uniform rewards [N, S, A], and Dirichlet(1) weights [N·S·A, branching]."""
    return rng.random(shape), rng.dirichlet(np.ones(branching), math.prod(shape))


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
