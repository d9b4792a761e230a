"""Whether a user's transitions and rewards have shapes that fit, and what a wrong shape may have been meant as."""

import math
from typing import Any

from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from .arrays import numeric, require_room

_BY_ACTION = "for one matrix per action, [A, S, S] as in the MDP toolboxes, use PeriodicMDP.from_toolbox"


def shapes_agree(transitions: Any, rewards: Any) -> tuple[Any, Any, tuple[int, int, int]]:
    """Both as arrays or sparse matrices, and (N, S, A).

    Transitions are [N, S, A, S] or sparse (N·S·A, S). Rewards are [N, S, A] or [N, S, A, S]. All may be sparse.
    """
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        raise InputError(f"transitions must be one array or one sparse matrix, not a list of them; {_BY_ACTION}")
    if not sparse.issparse(rewards):
        rewards = numeric("rewards", rewards)
    elif rewards.ndim == 3:
        require_room(math.prod(rewards.shape), 0)
        rewards = numeric("rewards", rewards.toarray())
    if sparse.issparse(transitions) and transitions.ndim == 4:
        shape = _from_transitions(transitions, rewards)
        transitions = transitions.reshape(math.prod(shape), shape[1])
    elif sparse.issparse(transitions):
        shape = _from_rewards(transitions, rewards)
    else:
        transitions = numeric("transitions", transitions)
        shape = _from_transitions(transitions, rewards)
    if 0 in shape:
        raise InputError(f"a model needs at least one phase, state and action, but has the shape {shape}")
    require_room(math.prod(shape), transitions.size)
    return transitions, rewards, shape


def shaped(transitions: Any, rewards: object) -> tuple[Any, Array]:
    """Check that the shapes agree: transitions [N, S, A, S] or sparse (N·S·A, S), and mean rewards [N, S, A]."""
    transitions, means, shape = shapes_agree(transitions, numeric("rewards", rewards))
    if means.shape != shape:
        raise InputError(f"rewards must have the shape [N, S, A] = {shape} to match transitions, not {means.shape}")
    return transitions, means


def _from_transitions(transitions: Any, rewards: Any) -> tuple[int, int, int]:
    if transitions.ndim != 4 or transitions.shape[1] != transitions.shape[3]:
        raise InputError(
            f"transitions must have the shape [N, S, A, S] (phase, state, action, next state), "
            f"not {transitions.shape}{_layout_hint(transitions.shape)}"
        )
    shape = transitions.shape[:3]
    other_form = (math.prod(shape), shape[1]) if sparse.issparse(rewards) else shape
    if rewards.shape not in (transitions.shape, other_form):
        raise InputError(
            f"rewards must have the shape [N, S, A] = {shape} to match transitions, or [N, S, A, S], "
            f"not {rewards.shape}; the axes are phase, state, action, next state"
        )
    return shape


def _from_rewards(transitions: Any, rewards: Any) -> tuple[int, int, int]:
    if sparse.issparse(rewards) and rewards.ndim != 4:
        raise InputError(
            f"sparse rewards must have the shape [N, S, A, S], not {rewards.shape}, as sparse transitions do not "
            "tell N from A; pass scipy.sparse.coo_array(rewards).reshape(N, S, A, S)"
        )
    by_transition = rewards.ndim == 4 and rewards.shape[1] == rewards.shape[3]
    if rewards.ndim != 3 and not by_transition:
        raise InputError(
            f"rewards must have the shape [N, S, A] or [N, S, A, S], not {rewards.shape}, and row (n·S + s)·A + a of "
            "sparse transitions belongs to phase n, state s and action a. "
            f"A vstack by action has another order: {_BY_ACTION}"
        )
    shape = rewards.shape[:3]
    if transitions.shape != (math.prod(shape), shape[1]):
        raise InputError(
            f"sparse transitions must have the shape (N·S·A, S) = {(math.prod(shape), shape[1])} "
            f"to match rewards, not {transitions.shape}"
        )
    return shape


def _layout_hint(shape: tuple[int, ...]) -> str:
    """What dense transitions of a wrong shape may be. A cube can be read in both ways, so both are named."""
    hints = []
    if len(shape) in (3, 4) and shape[-2] == shape[-1]:
        hints.append(_BY_ACTION)
    if len(shape) == 3 and shape[0] == shape[2]:
        hints.append("only if the axes are state, action, next state, add a first axis to make it a stationary model")
    if len(shape) == 4 and shape[3] in (shape[0], shape[2]):
        hints.insert(0, "two axes may be swapped")
    return "".join(f"; {hint}" for hint in hints)
