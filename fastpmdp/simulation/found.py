"""Whether a learner that was not told the period ended on a true one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..mdp.model import PeriodicMDP

_ROUNDING = 1e-9


def divisors(period: int) -> list[int]:
    lengths = np.arange(1, period + 1)
    return lengths[period % lengths == 0].tolist()


def true_periods(mdp: PeriodicMDP, reachable: Array) -> list[int]:
    """The divisors of N after which the model repeats itself, on the (phase, state) that are `reachable` [N, S]."""
    # Two rows of transitions that give a random vector the same mean are the same row.
    probe = np.random.default_rng(0).random(mdp.n_states)
    moves = (mdp.matrix @ probe).reshape(mdp.rewards.shape)
    rewards = np.where(mdp.allowed, mdp.rewards, 0.0)
    rewards = rewards / (np.abs(rewards).max() or 1.0)
    tables = np.concatenate([moves, rewards], axis=2)
    tables[~reachable] = np.nan

    periods = []
    for period in divisors(mdp.period):
        repeats = tables.reshape(mdp.period // period, -1)
        spread = np.fmax.reduce(repeats) - np.fmin.reduce(repeats)
        if not (spread > _ROUNDING).any():
            periods.append(period)
    return periods


def seeks_period(settings: Mapping[str, Any]) -> bool:
    return "true_periods" in settings or settings["options"].get("period") == "unknown"


def missed_period(periods: Array, settings: Mapping[str, Any]) -> Array:
    """bool[run]: the learner sought the period, and its last one, `periods` [run], does not describe the model."""
    if not seeks_period(settings):
        return np.zeros(len(periods), bool)
    period = settings["period"]
    # A learner with the period M cannot tell apart the phases that agree modulo gcd(M, N).
    return ~np.isin(np.gcd(periods, period), settings.get("true_periods", [period]))
