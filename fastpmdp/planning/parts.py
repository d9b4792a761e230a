"""One phase's optimistic backup and the tie-break, on plain arrays, for planners that are written in Python."""

from typing import Any

import numpy as np

from ..arrays import ROW_TOLERANCE, Array
from ..inputs.checks import InputError
from ..jit.kernels import kernel
from ..mdp import arrays
from ..mdp.validation import clean_rewards, clean_transitions
from .bellman import choose_actions
from .confidence.l1 import l1_step


@kernel
def _backup(p_hat: Array, rewards: Array, radius: Array, values: Array, worst_first: Array, q: Array) -> bool:
    """Fill in q [S, A]. Return whether every row is a distribution or 0, and every other number is valid."""
    states, actions = q.shape
    top = values[worst_first[states - 1]]
    valid = np.isfinite(top) and np.isfinite(values[worst_first[0]])
    for s in range(states):
        values[s] -= top
    for s in range(states):
        for a in range(actions):
            row, total = p_hat[s, a], 0.0
            for z in range(states):
                total += row[z]
                valid &= row[z] >= 0
            valid &= total == 0 or abs(total - 1) <= ROW_TOLERANCE
            valid &= radius[s, a] >= 0 and rewards[s, a] < np.inf
            q[s, a] = rewards[s, a] + top
            if total > 0:
                q[s, a] += l1_step(row, total, radius[s, a], values, worst_first, None)
    return valid


def _floats(name: str, value: Any, shape: tuple[int, ...], axes: str) -> Array:
    """A fresh C array, so that one compiled kernel serves every input."""
    array = arrays.numeric(name, value)
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {axes} = {shape}, not {array.shape}")
    return np.array(array, float, order="C")


def backup(transitions: Any, rewards: Any, radius: Any, values: Any) -> Array:
    """The optimistic action values of one phase: q(s, a) = r(s, a) + max {p·values : ‖p - p̂(s, a)‖₁ <= radius(s, a)}.

    Parameters
    ----------
    transitions : [S, A, S]
        p̂, the centres of the balls. A row of zeros is an unvisited pair, which may go anywhere.
    rewards : [S, A]
        The optimistic rewards, with -inf for a pair that is not allowed.
    radius : [S, A], or one number
    values : [S]
        The values of the next phase.

    Returns
    -------
    q : [S, A]

    Examples
    --------
    >>> p_hat = np.full((2, 1, 2), 0.5)
    >>> fp.planning.backup(p_hat, np.zeros((2, 1)), [[0.0], [0.5]], [0, 10]).tolist()
    [[5.0], [7.5]]
    """
    shape = arrays.numeric("rewards", rewards).shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"rewards must have the shape [S, A] of one phase, not {shape}")
    p_hat = _floats("transitions", transitions, (*shape, shape[0]), "[S, A, S]")
    rewards = _floats("rewards", rewards, shape, "[S, A]")
    radius = arrays.numeric("radius", radius)
    radius = _floats("radius", np.full(shape, radius) if radius.ndim == 0 else radius, shape, "[S, A]")
    values = _floats("values", values, shape[:1], "[S]")
    q = np.empty(shape)
    if _backup(p_hat, rewards, radius, values.copy(), values.argsort(), q):
        return q
    if not np.isfinite(values).all():
        raise InputError("values must be finite")
    if not (radius >= 0).all():
        raise InputError(f"a radius is {radius[~(radius >= 0)][0]}; it must be 0 or more")
    rewards = clean_rewards(rewards[None])[0]
    mended = clean_transitions(p_hat[None], (1, *shape), empty=True)[0]  # or it names the fault
    _backup(np.array(mended), np.array(rewards), radius, values.copy(), values.argsort(), q)
    return q


def checked_visits(visits: Any, shape: tuple[int, ...]) -> Array:
    """Counts of this shape, as flat int64. None stands for equal ones."""
    if visits is None:
        return np.zeros(shape, np.int64).ravel()
    counts = arrays.numeric("visits", visits)
    if counts.shape != shape:
        raise InputError(f"visits must have the shape {shape}, not {counts.shape}")
    if not (counts.min() >= 0 and counts.max() < 2**53) or (counts.dtype.kind == "f" and (counts % 1).any()):
        raise InputError("visits must be whole numbers, 0 or more")
    return counts.astype(np.int64).ravel()


_choose_actions = kernel(choose_actions)


def greedy(q: Any, visits: Any = None) -> Array:
    """The best actions, with the built-in learners' tie-break: the least visited action, and then the lowest.

    Parameters
    ----------
    q : [..., A]
        Action values, with -inf for a pair that is not allowed. Those within rounding of the best are tied.
    visits : int[..., A], optional
        By default all actions count as equally visited.

    Returns
    -------
    policy : int64[...]

    Examples
    --------
    >>> fp.planning.greedy([[0.3, 0.1 + 0.2], [1, 2]], visits=[[4, 9], [0, 9]]).tolist()
    [0, 1]
    """
    values = np.array(arrays.numeric("q", q), float, order="C")
    if values.ndim == 0 or values.size == 0 or not values.max() < np.inf:
        raise InputError("q must be an array [..., A] of numbers below inf, with -inf for a pair that is not allowed")
    best = values.max(axis=-1)
    finite = best[np.isfinite(best)]
    size = float(np.ptp(finite)) if finite.size else 0.0
    policy = np.empty(best.size, np.int64)
    counts = checked_visits(visits, values.shape)
    _choose_actions(values.ravel(), counts, values.shape[-1], size, np.empty(best.size), policy)
    return policy.reshape(best.shape)
