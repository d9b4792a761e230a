"""What a user should know about a model before learners play it."""

import numpy as np

from .model import PeriodicMDP

_SQUEEZE = 100  # times the size of all the rewards above it, from which on a negative reward is a penalty
_DUST = 1e-14  # what rounding leaves of a reward of 0


def model_notes(mdp: PeriodicMDP) -> list[str]:
    """Sentences on the model's forbidden pairs, and on a penalty that hides its other rewards from learners."""
    return [note for note in (_forbidden(mdp), _penalty(mdp)) if note]


def _forbidden(mdp: PeriodicMDP) -> str | None:
    count = mdp.allowed.size - np.count_nonzero(mdp.allowed)
    if count == 0:
        return None
    first = mdp.place(np.unravel_index(mdp.allowed.argmin(), mdp.allowed.shape))
    if count == 1:
        return f"One pair is missing or not allowed, and is never played: {first}."
    return (
        f"{count:,} of the {mdp.allowed.size:,} pairs are missing or not allowed, and are never played. "
        f"The first is {first}."
    )


def _penalty(mdp: PeriodicMDP) -> str | None:
    """A penalty is a negative reward far larger in size than all the rewards above it, of which there are several."""
    paid = mdp.rewards[mdp.allowed] if mdp.transition_rewards is None else mdp.outcomes().reward
    if paid.min() >= 0:
        return None
    values = np.unique(paid)
    sizes = np.maximum(np.abs(values[1:-1]), abs(values[-1]))  # of the rewards above each one
    cliffs = np.flatnonzero((values[:-2] <= -_SQUEEZE * sizes) & (sizes > _DUST))
    if cliffs.size == 0:
        return None
    outcomes = mdp.outcomes()
    worst = mdp.place(np.unravel_index(outcomes.pair[outcomes.reward.argmin()], outcomes.shape))
    share = (values[-1] - values[cliffs[-1] + 1]) / (mdp.reward_range[1] - mdp.reward_range[0])
    return (
        f"The penalty of {values[0]:g} at {worst} squeezes the ordinary rewards into {share:.1g} of the range that "
        "learners see, so they will learn very slowly. If it only forbids an action, use `allowed` or a reward of -inf."
    )
