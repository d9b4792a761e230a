"""The paper's example and the field's usual test problems."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..core import checks
from ..core.checks import InputError
from ..core.jit import Array
from . import arrays
from .mdp import PeriodicMDP

# Probabilities of (back, forward) under RIGHT: at the left end, in an inner state, at the right end.
_RIVERS = {"classic": ((0, 0.6), (0.05, 0.35), (0.4, 0)), "ucrl3": ((0, 0.4), (0.05, 0.4), (0.05, 0))}


def cosine(period: int = 5, vp: float = 0.4, noise: str = "none") -> PeriodicMDP:
    """The example of the paper's Section IV-B: action 0 stays, action 1 switches state with probability β_t.

    β_t = 0.5 + 0.3 sin(5 vp π t / N), and the rewards are 0.2 + [[0.3, 1], [-1, -0.3]] cos(2π t / N).
    """
    period = checks.whole("period", period, high=10**7)
    vp = checks.real("vp", vp)
    t = np.arange(1, 3 * period + 1).reshape(3, period)
    betas = 0.5 + 0.3 * np.sin(5 * vp * np.pi * t / period)
    if np.ptp(betas, axis=0).max() > 1e-9:
        raise InputError(f"with vp = {vp}, β_t is not periodic with period {period}; use a multiple of 0.4")
    transitions = np.zeros((period, 2, 2, 2))
    for s in (0, 1):
        transitions[:, s, 0, s] = 1
        transitions[:, s, 1, s] = 1 - betas[0]
        transitions[:, s, 1, 1 - s] = betas[0]
    rewards = 0.2 + np.cos(2 * np.pi * t[0] / period)[:, None, None] * np.array([[0.3, 1], [-1, -0.3]])
    return PeriodicMDP(transitions, rewards, (-0.8, 1.2), noise)


def riverswim(
    states: int = 6, period: int = 1, version: str = "classic", amplitude: float = 0.5, noise: str = "none"
) -> PeriodicMDP:
    """RiverSwim. Action 0 (left) is safe and earns 0.005 at the left end; action 1 (right) earns 1 at the right end.

    version: "classic", or "ucrl3" for the probabilities of the UCRL3 paper's experiments.
    amplitude: if period > 1, the chance to advance in phase n is multiplied by 1 + amplitude·cos(2πn/N).
    """
    states, period = checks.whole("states", states, 2), checks.whole("period", period)
    left, inner, right = _RIVERS[checks.choice("version", version, _RIVERS)]
    amplitude = checks.real("amplitude", amplitude, 0, 0.65)
    arrays.require_room(2 * period * states, 16 * period * states)
    back, forward = np.vstack([left, np.tile(inner, (states - 2, 1)), right]).T
    current = 1 + (period > 1) * amplitude * np.cos(2 * np.pi * np.arange(period) / period)
    forward = current[:, None] * forward

    s = np.arange(states)
    lefts = 2 * np.arange(period * states).reshape(period, states)
    behind, ahead = np.maximum(s - 1, 0), np.minimum(s + 1, states - 1)
    moves = [
        (lefts, behind, 1.0),
        (lefts + 1, behind, back),
        (lefts + 1, s, 1 - back - forward),
        (lefts + 1, ahead, forward),
    ]
    entries = np.concatenate([np.reshape(np.broadcast_arrays(*move), (3, -1)) for move in moves], axis=1)
    shape = (period, states, 2)
    rewards = np.zeros(shape)
    rewards[:, 0, 0], rewards[:, -1, 1] = 0.005, 1
    transitions = arrays.from_entries(entries[0].astype(int), entries[1].astype(int), entries[2], shape)
    return PeriodicMDP(transitions, rewards, noise=noise)


def garnet(
    states: int, actions: int, period: int, branching: int | None = None, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """A random, communicating model: uniform rewards, and Dirichlet(1) rows over `branching` random successors.

    It is dense if every state is a successor (the default), and sparse otherwise.
    """
    shape = (checks.whole("period", period), checks.whole("states", states), checks.whole("actions", actions))
    states, pairs = shape[1], math.prod(shape)
    branching = states if branching is None else checks.whole("branching", branching, 1, states)
    rng = np.random.default_rng(checks.whole("seed", seed, 0, 2**128))
    arrays.require_room(pairs, pairs * branching * (1 if branching == states else 2))
    rewards = rng.random(shape)
    weights = rng.dirichlet(np.ones(branching), pairs)
    transitions: Any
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
