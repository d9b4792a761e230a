"""Checks that turn users' transition and reward arrays into clean float64 ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..core import memory
from ..core.checks import InputError
from ..core.jit import Array

ROW_TOLERANCE = 1e-6
MAX_REWARD = 1e290  # a sum over the longest horizon must not overflow
DENSE_ENTRIES = 2**22
AXES = ("phase", "state", "action", "next state")

Place = Callable[[Sequence[Any]], str]


def numbered(index: Sequence[Any]) -> str:
    return ", ".join(f"{axis} {i}" for axis, i in zip(AXES, index, strict=False))


def numeric(name: str, value: Any) -> Array:
    """`value` as an array of real numbers, copied only if it was not an array."""
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def shaped(transitions: Any, rewards: Any) -> tuple[Any, Array]:
    """Check that the shapes agree: transitions [N, S, A, S] or sparse (N·S·A, S), rewards [N, S, A]."""
    rewards = numeric("rewards", rewards)
    if not sparse.issparse(transitions):
        transitions = numeric("transitions", transitions)
        if transitions.ndim != 4:
            hint = "; for a stationary model add a first axis of length 1" if transitions.ndim == 3 else ""
            raise InputError(f"transitions must have the shape [N, S, A, S], not {transitions.shape}{hint}")
        if transitions.shape[1] != transitions.shape[3]:
            raise InputError(
                f"transitions must have the shape [N, S, A, S] (phase, state, action, next state), "
                f"not {transitions.shape}; are two axes swapped?"
            )
        if rewards.shape != transitions.shape[:3]:
            raise InputError(
                f"rewards must have the shape [N, S, A] = {transitions.shape[:3]} to match transitions, "
                f"not {rewards.shape}; the axes are phase, state, action"
            )
    elif rewards.ndim != 3:
        raise InputError(f"rewards must have the shape [N, S, A], not {rewards.shape}")
    elif transitions.shape != (rewards.size, rewards.shape[1]):
        raise InputError(
            f"sparse transitions must have the shape (N·S·A, S) = {(rewards.size, rewards.shape[1])} "
            f"to match rewards, not {transitions.shape}"
        )
    if rewards.size == 0:
        raise InputError(f"a model needs at least one phase, state and action, but has the shape {rewards.shape}")
    entries = transitions.nnz if sparse.issparse(transitions) else transitions.size
    require_room(rewards.size, entries)
    return transitions, rewards


def require_room(pairs: int, entries: int) -> None:
    memory.require(24 * entries + 64 * pairs, f"a model with {pairs:,} pairs and {entries:,} transition entries")


def clean_rewards(rewards: Array, place: Place = numbered) -> Array:
    """A float64 copy of rewards [N, S, A], all finite."""
    rewards = np.array(rewards, float, order="C")
    bad = ~(np.abs(rewards) <= MAX_REWARD)
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        raise InputError(f"the reward at {place(index)} is {rewards[index]}; it must be finite, within ±{MAX_REWARD}")
    return rewards


def _canonical(matrix: Any) -> sparse.csr_array:
    numeric("transitions", np.empty(0, matrix.dtype))
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"transitions is not a valid sparse matrix: {error}") from error
    matrix.sum_duplicates()
    return matrix


def clean_transitions(transitions: Any, shape: tuple[int, ...], place: Place = numbered, empty: bool = False) -> Any:
    """A float64 copy, dense or CSR as given, whose rows are distributions. `empty` also allows rows of zeros."""
    if is_sparse := sparse.issparse(transitions):
        matrix = _canonical(transitions)
        values = matrix.data
    else:
        matrix = np.array(transitions, float, order="C").reshape(math.prod(shape), -1)
        values = matrix.reshape(-1)

    if values.size and not (values.min() >= 0 and values.max() <= 1 + ROW_TOLERANCE):
        values[(values < 0) & (values > -1e-15)] = 0  # what 1 - a - b leaves
        for k in np.flatnonzero(~(values >= 0) | np.isinf(values))[:1]:
            if is_sparse:
                row, column = np.searchsorted(matrix.indptr, k, side="right") - 1, matrix.indices[k]
            else:
                row, column = divmod(k, shape[1])
            where = place((*np.unravel_index(row, shape), column))
            raise InputError(f"transitions: the probability at {where} is {values[k]}; it must lie in [0, 1]")

    with np.errstate(over="ignore"):
        sums = matrix.sum(axis=1)
    if empty:
        sums[sums == 0] = 1
    for row in np.flatnonzero(np.abs(sums - 1) > ROW_TOLERANCE)[:1]:
        where = place(np.unravel_index(row, shape))
        swapped = not is_sparse and shape[1] > 1 and np.allclose(matrix.reshape(*shape, -1).sum(axis=1), 1)
        hint = "; the sums over axis 1 are 1, so state and next state look swapped" if swapped else ""
        raise InputError(f"transitions: the probabilities at {where} sum to {sums[row]:.10g}, not 1{hint}")

    # Rows that are right to rounding stay untouched, so that saving and loading changes no bit.
    sums[np.abs(sums - 1) < 2e-15] = 1
    if is_sparse:
        matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
        matrix.eliminate_zeros()
        return matrix
    if (sums != 1).any():
        matrix /= sums[:, None]
    return matrix.reshape(*shape, shape[1])


def from_entries(pair: Any, successor: Any, probability: Any, shape: tuple[int, int, int]) -> Any:
    """Transitions from a list of entries, in which repeats add up: dense if that is small, else CSR."""
    matrix = sparse.csr_array((probability, (pair, successor)), shape=(math.prod(shape), shape[1]), dtype=float)
    return matrix.toarray().reshape(*shape, -1) if math.prod(matrix.shape) <= DENSE_ENTRIES else matrix
