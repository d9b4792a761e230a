"""Rewards so large that they swamp the others, since a solver's error is a share of the spread of all rewards."""

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP

_DUST = 1e-14  # what rounding leaves of a reward of 0
_SMALL = 1e-9  # the same, in large units
_HARMLESS = 1e3  # a spread, or a ratio of sizes, that costs too few digits to matter
_PENALTY = 1e4  # times the best rewards: from here on it is worth solving without it
_DEPTHS = (2, 1e2, _PENALTY)  # times the best rewards: how far below 0 the floors lie
_CLOSE_DEPTH = 1e2  # times their spread: how far below them it lies, if they have a large common part
_SWAMPED = 1e6  # times the gain and the ordinary rewards: fewer than seven digits would be left


def _ordinary_size(rewards: Array) -> float:
    """The size of the rewards that are no outliers: the median, or the last before a wide gap if that is less."""
    sizes = np.unique(np.abs(rewards[np.abs(rewards) > _SMALL]))
    if sizes.size < 2:
        return float(sizes.min(initial=1))
    median = (sizes.size - 1) // 2
    before_gaps = np.flatnonzero(sizes[1:] > _HARMLESS * sizes[:-1])
    return float(sizes[before_gaps.min(initial=median)])


def floors(mdp: PeriodicMDP, reachable: Array) -> list[float]:
    """Levels to which penalties may be raised, the highest first.

    If the best policy of the raised model plays no raised pair, it is the best of the true one, with the same bias.
    """
    best = mdp.rewards[reachable].max(axis=1)
    rewards = mdp.rewards[reachable[..., None] & mdp.allowed]
    size = np.abs(best).max()
    if rewards.min() >= -_PENALTY * size:
        return []
    if size <= _DUST:
        size = min(1.0, _ordinary_size(rewards))
    levels = []
    if 0 < np.ptp(best) < size / _HARMLESS:
        levels.append(best.min() - _CLOSE_DEPTH * np.ptp(best))
    if rewards.min() < -_PENALTY * size:
        levels += [-depth * size for depth in _DEPTHS]
    return levels


def require_digits(mdp: PeriodicMDP, usable: Array, floor: float, gain: float) -> None:
    """Refuse a gain that was found among rewards (those of `usable` [N, S, A], raised to `floor`) which dwarf it."""
    rewards = np.maximum(mdp.rewards[usable], floor)
    spread = np.ptp(rewards)
    if spread > max(_HARMLESS, _SWAMPED * abs(gain)) and spread > _SWAMPED * _ordinary_size(rewards):
        index = np.argwhere(usable)[np.abs(rewards).argmax()]
        raise InputError(
            f"the reward of {mdp.rewards[tuple(index)]:g} at {mdp.place(index)} swamps the others, so the gain would "
            "lose its digits. To rule an action out, forbid it, and those that lead to a state with no other, "
            "with `allowed` or a reward of -inf"
        )
