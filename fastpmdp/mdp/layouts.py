"""Other layouts: functions of the time, a matrix per action (MDP toolboxes), or a row per pair (QuantEcon)."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from . import arrays

_CHECKED_PERIODS = 2  # that must repeat the first
_ROUNDING = 1e-7  # of the largest value, as of sin(2πt/N) in float32

Matrices: TypeAlias = list[sparse.csr_array] | Array
Rewards: TypeAlias = Array | sparse.coo_array
"""[N, S, A], or sparse [N, S, A, S]."""

_MAX_INDEX = 1e12  # of a phase or an action, so that it is exact as a double
_SUM_SLACK = 0.01  # enough to tell which axis holds the distributions, however they were rounded


def by_time(name: str, function: Callable[[int], ArrayLike], period: int) -> Array:
    """The values at t = 1 … period, stacked, after checking that two more periods repeat them."""
    shape = arrays.numeric(f"{name}_at(1)", function(1)).shape
    arrays.require_room(period, period * math.prod(shape))

    def at(t: int) -> Array:
        value = arrays.numeric(f"{name}_at({t})", function(t))
        if value.shape != shape:
            raise InputError(f"{name}_at({t}) has the shape {value.shape}, but {name}_at(1) has {shape}")
        return value.astype(float)

    values = np.array([at(t) for t in range(1, period + 1)])
    scale = np.abs(values[np.isfinite(values)]).max(initial=0)
    for t in range(period + 1, (1 + _CHECKED_PERIODS) * period + 1):
        value, first = at(t), values[(t - 1) % period]
        if not np.allclose(value, first, rtol=0, atol=_ROUNDING * scale, equal_nan=True):
            differs = ~np.isclose(value, first, rtol=0, atol=0, equal_nan=True)
            raise InputError(
                f"{name} are not periodic with period {period}: t = {t} differs from "
                f"t = {(t - 1) % period + 1} by {np.abs(value[differs] - first[differs]).max():.3g}"
            )
    return values


def by_action(transitions: object, rewards: object) -> tuple[arrays.Transitions, Rewards]:
    """Our transitions and rewards, from a toolbox's P and R."""
    if sparse.issparse(transitions):
        raise InputError("P must be a list of A sparse matrices [S, S], one per action, not a single one")
    given = _matrices("P", transitions)
    action_last = _has_action_last(given)
    matrix = _by_state("P", given, action_last)
    states = matrix.shape[1]
    shape = (1, states, matrix.shape[0] // states)
    pairs = np.arange(matrix.shape[0])

    paid = _matrices("R", rewards)
    if isinstance(paid, list) or paid.ndim == 3:
        table = _by_state("R", paid, action_last)
        if table.shape != matrix.shape:
            raise InputError(f"R per transition must have P's shape, with A = {shape[2]} and S = {states}")
        return _transitions(matrix, pairs, shape), _by_transition(table, pairs, shape)
    if _is_by_action(transitions, rewards, paid, shape):
        paid = paid.T
    if paid.shape not in (shape[1:], (states,), (states, 1), (1, states)):
        raise InputError(f"R must have the shape [S, A] = {shape[1:]}, [S] or [A, S, S], not {paid.shape}")
    return _transitions(matrix, pairs, shape), np.broadcast_to(paid.reshape(1, states, -1), shape)


def _matrices(name: str, value: object) -> Matrices:
    """A list of CSR matrices if `value` is a list or cell array that holds matrices, else one dense array."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.size and np.ndim(value.flat[0]) == 2:
        value = list(value.flat)
    if isinstance(value, list | tuple) and any(map(sparse.issparse, value)):
        return [_matrix(f"{name}[{a}]", item) for a, item in enumerate(value)]
    if isinstance(value, sparse.sparray | sparse.spmatrix):
        arrays.require_room(0, math.prod(value.shape))
        value = value.toarray()
    return arrays.numeric(name, value)


def _matrix(name: str, value: Any) -> sparse.csr_array:
    matrix = value if sparse.issparse(value) else arrays.numeric(name, value).astype(float)
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a matrix, but has the shape {matrix.shape}")
    return arrays.canonical(matrix, name)


def _has_action_last(transitions: Matrices) -> bool:
    """Whether P is MATLAB's [S, S, A]. If S = A, only the axis along which it sums to 1 can tell."""
    if isinstance(transitions, list) or transitions.ndim != 3:
        return False
    if len(set(transitions.shape)) > 1:
        return transitions.shape[1] != transitions.shape[2]
    with np.errstate(over="ignore", invalid="ignore"):
        as_matlab = np.allclose(transitions.sum(axis=1), 1, atol=_SUM_SLACK)
        as_python = np.allclose(transitions.sum(axis=2), 1, atol=_SUM_SLACK)
    from_matlab = np.isfortran(transitions)  # as scipy.io.loadmat leaves it
    if as_matlab and as_python and from_matlab and not np.array_equal(transitions, np.moveaxis(transitions, 2, 0)):
        raise InputError(
            "P is a model both as [A, S, S] and as MATLAB's [S, S, A]; pass a list with one matrix per action, "
            "which for MATLAB's is list(np.moveaxis(P, 2, 0)), and R per transition likewise"
        )
    return as_matlab and not as_python


def _is_by_action(transitions: object, rewards: object, paid: Array, shape: tuple[int, int, int]) -> bool:
    """Whether R is one vector [S] per action, as a pymdptoolbox solver keeps it, and not a table [S, A]."""
    _, states, actions = shape
    vectors = isinstance(rewards, list | tuple) and all(isinstance(item, np.ndarray) for item in rewards)
    if not vectors or paid.shape != (actions, states):
        return False
    from_solver = isinstance(transitions, tuple) and isinstance(rewards, tuple)
    if states != actions or from_solver or np.array_equal(paid, paid.T):
        return True
    raise InputError(
        f"R is {states} vectors and S = A, so each may belong to a state or to an action; "
        "pass np.vstack(R) if it is a state, and np.column_stack(R) if it is an action"
    )


def _by_state(name: str, matrices: Matrices, action_last: bool) -> sparse.csr_array:
    """CSR (S·A, S) with rows by state and then action, from A matrices (S, S). `action_last` settles a cube."""
    if isinstance(matrices, np.ndarray):
        shape = matrices.shape
        if len(shape) != 3 or shape[1] not in (shape[0], shape[2]) or 0 in shape:
            raise InputError(f"{name} must be [A, S, S] or a list of A matrices [S, S], but has the shape {shape}")
        arrays.require_room(0, 2 * matrices.size)
        if len(set(shape)) > 1:
            action_last = shape[1] != shape[2]
        ordered = np.moveaxis(matrices, 2 if action_last else 0, 1)
        return _matrix(name, ordered.reshape(-1, shape[1]))
    states = matrices[0].shape[0]
    for a, matrix in enumerate(matrices):
        if matrix.shape != (states, states) or states == 0:
            raise InputError(f"{name}[{a}] must have the shape [S, S] = {(states, states)}, not {matrix.shape}")
    order = np.arange(states * len(matrices)).reshape(-1, states).T.ravel()
    return sparse.vstack(matrices, format="csr")[order]


def _transitions(matrix: sparse.csr_array, pairs: Array, shape: tuple[int, int, int]) -> arrays.Transitions:
    """Transitions in which row k of `matrix` belongs to the pair numbered pairs[k]."""
    return arrays.from_entries(pairs[arrays.entry_rows(matrix)], matrix.indices, matrix.data, shape)


def _by_transition(table: sparse.csr_array, pairs: Array, shape: tuple[int, int, int]) -> sparse.coo_array:
    """Rewards [N, S, A, S] in which row k of `table` belongs to the pair numbered pairs[k]. Others are forbidden."""
    absent = np.setdiff1d(np.arange(math.prod(shape)), pairs, assume_unique=True)
    pair = np.append(pairs[arrays.entry_rows(table)], absent)
    successor = np.append(table.indices, np.zeros_like(absent))
    paid = np.append(table.data, np.full(absent.size, -np.inf))
    return sparse.coo_array((paid, (*np.unravel_index(pair, shape), successor)), shape=(*shape, shape[1]))


def by_pair(
    states: object, actions: object, transitions: object, rewards: Any, phases: object
) -> tuple[arrays.Transitions, Rewards]:
    """Our transitions and rewards, from one row per allowed pair."""
    matrix = _matrix("transitions", transitions)
    rows, n_states = matrix.shape
    if rows == 0:
        raise InputError("a model needs at least one pair")
    phase = np.zeros(rows, int) if phases is None else _indices("phases", phases, rows)
    state = _indices("states", states, rows, n_states)
    action = _indices("actions", actions, rows)
    shape = (int(phase.max()) + 1, n_states, int(action.max()) + 1)
    arrays.require_room(math.prod(shape), matrix.nnz)
    pairs = np.ravel_multi_index((phase, state, action), shape)
    _require_distinct(pairs, shape)

    paid = rewards if sparse.issparse(rewards) else arrays.numeric("rewards", rewards)
    if paid.ndim == 2:
        if paid.shape != matrix.shape:
            raise InputError(f"rewards by transition must have the shape {matrix.shape}, not {paid.shape}")
        return _transitions(matrix, pairs, shape), _by_transition(_matrix("rewards", paid), pairs, shape)
    means = np.full(shape, -np.inf)
    means.flat[pairs] = _column("rewards", paid, rows)
    return _transitions(matrix, pairs, shape), means


def _column(name: str, value: object, rows: int) -> Array:
    column = arrays.numeric(name, value)
    if column.shape != (rows,):
        raise InputError(f"{name} must have one entry for each of the {rows} rows of transitions, not {column.shape}")
    return column


def _indices(name: str, value: object, rows: int, count: float = _MAX_INDEX) -> Array:
    column = _column(name, value, rows).astype(float)
    valid = (column >= 0) & (column < count) & (column == np.floor(column))
    if not valid.all():
        k = valid.argmin()
        raise InputError(f"{name}[{k}] is {column[k]:g}; it must be a whole number from 0 to {count - 1:g}")
    return column.astype(np.int64)


def _require_distinct(pairs: Array, shape: tuple[int, int, int]) -> None:
    order = np.argsort(pairs, kind="stable")
    repeats = np.diff(pairs[order]) == 0
    if repeats.any():
        k = repeats.argmax()
        where = arrays.numbered(np.unravel_index(pairs[order[k]], shape))
        raise InputError(f"rows {order[k]} and {order[k + 1]} both belong to {where}")
