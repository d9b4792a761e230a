"""RiverSwim and its variants. Action 0 is left, and a move off an end stays there."""

import math

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import building
from .building import Move

LEFT, RIGHT = 0, 1
_LABELS = {"action": ("left", "right")}
# Probabilities of (back, forward) under RIGHT: at the left end, in an inner state, at the right end.
_RIVERS = {"classic": ((0, 0.6), (0.05, 0.35), (0.4, 0)), "ucrl3": ((0, 0.4), (0.05, 0.4), (0.05, 0))}
_NEAR_REWARD = 0.005  # for going left at the left end
_MAX_AMPLITUDE = 0.65  # the strongest current that leaves every chance below 1
_JUMP = 0.01


def _swim(states: int, action: int, back: Array | float, stay: Array | float, forward: Array | float) -> list[Move]:
    """An action's moves, from its chances, each of which is a number, [S] or [N, S]."""
    s = np.arange(states)
    behind = np.maximum(s - 1, 0)
    ahead = np.minimum(s + 1, states - 1)
    return [(s, action, behind, back), (s, action, s, stay), (s, action, ahead, forward)]


def _ends(states: int, left: float, right: float) -> Array:
    """Rewards [S, 2] for going outwards at the two ends."""
    rewards = np.zeros((states, 2))
    rewards[0, LEFT] = left
    rewards[-1, RIGHT] = right
    return rewards


def riverswim(
    states: int = 6,
    period: int = 1,
    version: str = "classic",
    amplitude: float = 0.5,
    noise: str = "none",
    shuffle: bool = False,
    seed: int = 0,
    prize: float = 1,
) -> PeriodicMDP:
    """RiverSwim: left is safe and earns 0.005 at the left end; right is hard and earns the prize at the right end.

    Parameters
    ----------
    states : int, default 6
        S, the length of the river.
    period : int, default 1
        N.
    version : {"classic", "ucrl3"}, default "classic"
        The second has the probabilities of the UCRL3 paper's experiments.
    amplitude : float, default 0.5
        If N > 1, the chance to advance in phase n is multiplied by 1 + amplitude·cos(2πn/N). At most 0.65.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.
    shuffle : bool, default False
        If N > 1, give every (phase, state) its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    prize : float, default 1
        The reward for going right at the right end.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.riverswim(period=4, amplitude=0, shuffle=True)).gain, 6)
    0.428622
    """
    states = checks.whole("states", states, 2)
    period = building.checked_period(period, 2 * states, 2)
    left, inner, right = _RIVERS[checks.choice("version", version, _RIVERS)]
    amplitude = checks.real("amplitude", amplitude, 0, _MAX_AMPLITUDE)
    rewards = _ends(states, _NEAR_REWARD, checks.real("prize", prize, -arrays.MAX_REWARD, arrays.MAX_REWARD))
    back, forward = np.vstack([left, np.tile(inner, (states - 2, 1)), right]).T
    if period > 1:
        current = 1 + amplitude * building.each(math.cos, 2 * np.pi * np.arange(period) / period)
        forward = current[:, None] * forward

    s = np.arange(states)
    moves = [(s, LEFT, np.maximum(s - 1, 0), 1.0), *_swim(states, RIGHT, back, 1 - back - forward, forward)]
    shuffled_phases = period if checks.flag("shuffle", shuffle) else 1
    numbers = building.relabelling((shuffled_phases, states, 2), building.check_seed(seed))
    return PeriodicMDP(*building.tables(moves, rewards, np.broadcast_to(numbers, (period, states, 2))), noise=noise)


def jump_riverswim(states: int = 6, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """JumpRiverSwim (Wei et al. 2020): a river in which every move has a chance of 0.01 to land anywhere.

    Parameters
    ----------
    states : int, default 6
        The length of the river.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.jump_riverswim()).gain, 6)
    0.209603
    """
    states = checks.whole("states", states, 2)
    period = building.checked_period(period, 2 * states, states)
    s = np.arange(states)
    last = s == states - 1
    moves = _swim(states, LEFT, back=1 - _JUMP, stay=0, forward=0)
    moves += _swim(states, RIGHT, back=np.where(last, 0.7, 0.1), stay=np.where(last, 0, 0.6), forward=0.29)
    moves += [(s[:, None], action, s, _JUMP / states) for action in (LEFT, RIGHT)]
    return building.relabelled(moves, _ends(states, left=0.2, right=1), period, seed, noise, _LABELS)


def ergodic_riverswim(states: int = 6, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The river of Pesquerel and Maillard (2022), in which even going left may advance.

    Parameters
    ----------
    states : int, default 6
        The length of the river.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.ergodic_riverswim()).gain, 6)
    0.866253
    """
    states = checks.whole("states", states, 2)
    period = building.checked_period(period, 2 * states, 3)
    moves = _swim(states, LEFT, back=0.999, stay=0.0005, forward=0.0005)
    moves += _swim(states, RIGHT, back=0.05, stay=0.55, forward=0.4)
    return building.relabelled(moves, _ends(states, left=_NEAR_REWARD, right=0.99), period, seed, noise, _LABELS)
