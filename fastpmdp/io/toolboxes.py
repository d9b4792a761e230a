"""The arrays of other tools: one matrix per action (the MDP toolboxes), or one row per pair (QuantEcon)."""

import math

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import arrays


def _matrices(name: str, value: object) -> list[sparse.csr_array] | Array:
    """A list of CSR matrices if `value` is a list or cell array that holds matrices, else one dense array."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.size and np.ndim(value.flat[0]) == 2:
        value = list(value.flat)
    if isinstance(value, list | tuple) and any(map(sparse.issparse, value)):
        return [_matrix(f"{name}[{a}]", item) for a, item in enumerate(value)]
    if isinstance(value, sparse.sparray | sparse.spmatrix):
        arrays.require_room(0, math.prod(value.shape))
        value = value.toarray()
    return arrays.numeric(name, value)


def _matrix(name: str, value: object) -> sparse.csr_array:
    matrix = value if isinstance(value, sparse.sparray | sparse.spmatrix) else arrays.numeric(name, value).astype(float)
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a matrix, but has the shape {matrix.shape}")
    return arrays.canonical(matrix, name)


def _by_state(name: str, matrices: list[sparse.csr_array] | Array) -> sparse.csr_array:
    """CSR (S·A, S) with rows by state and then action, from A matrices (S, S)."""
    if isinstance(matrices, np.ndarray):
        shape = matrices.shape
        if len(shape) != 3 or shape[1] not in (shape[0], shape[2]) or 0 in shape:
            raise InputError(f"{name} must be [A, S, S] or a list of A matrices [S, S], but has the shape {shape}")
        arrays.require_room(0, 2 * matrices.size)
        ordered = matrices.transpose((1, 0, 2) if shape[1] == shape[2] else (0, 2, 1))  # MATLAB's is [S, S, A]
        return _matrix(name, ordered.reshape(-1, shape[1]))
    states = matrices[0].shape[0]
    for a, matrix in enumerate(matrices):
        if matrix.shape != (states, states) or states == 0:
            raise InputError(f"{name}[{a}] must have the shape [S, S] = {(states, states)}, not {matrix.shape}")
    return sparse.vstack(matrices, format="csr")[np.arange(states * len(matrices)).reshape(-1, states).T.ravel()]


def _means(matrix: sparse.csr_array, paid: sparse.csr_array) -> Array:
    """[S·A]: the mean of a reward per transition, which is not read where the probability is 0."""
    row, column = matrix.nonzero()
    with np.errstate(invalid="ignore", over="ignore"):  # the constructor names what is not finite
        sums = matrix.sum(axis=1)
        total = np.bincount(row, matrix[row, column] * paid[row, column], sums.size) if row.size else sums
        return total / np.where(sums > 0, sums, 1)


def _tables(matrix: sparse.csr_array, pairs: Array, shape: tuple[int, int, int]) -> arrays.Transitions:
    """Transitions in which row k of `matrix` belongs to the pair numbered pairs[k]."""
    return arrays.from_entries(np.repeat(pairs, np.diff(matrix.indptr)), matrix.indices, matrix.data, shape)


def by_action(transitions: object, rewards: object) -> tuple[arrays.Transitions, Array]:
    """Our transitions and rewards, from a toolbox's P and R."""
    if sparse.issparse(transitions):
        raise InputError("P must be a list of A sparse matrices [S, S], one per action, not a single one")
    matrix, paid = _by_state("P", _matrices("P", transitions)), _matrices("R", rewards)
    states = matrix.shape[1]
    shape = (1, states, matrix.shape[0] // states)
    if isinstance(paid, list) or paid.ndim == 3:
        if (each := _by_state("R", paid)).shape != matrix.shape:
            raise InputError(f"R per transition must have P's shape, with A = {shape[2]} and S = {states}")
        means = _means(matrix, each).reshape(shape)
    elif paid.shape in (shape[1:], (states,), (states, 1), (1, states)):
        means = np.broadcast_to(paid.reshape(1, states, -1), shape)
    else:
        raise InputError(f"R must have the shape [S, A] = {shape[1:]}, [S] or [A, S, S], not {paid.shape}")
    return _tables(matrix, np.arange(means.size), shape), means


def _column(name: str, value: object, rows: int) -> Array:
    column = arrays.numeric(name, value)
    if column.shape != (rows,):
        raise InputError(f"{name} must have one entry for each of the {rows} rows of transitions, not {column.shape}")
    return column


def _indices(name: str, value: object, rows: int, count: float = 1e12) -> Array:
    column = _column(name, value, rows).astype(float)
    for k in np.flatnonzero(~((column >= 0) & (column < count) & (column == np.floor(column))))[:1]:
        raise InputError(f"{name}[{k}] is {column[k]:g}; it must be a whole number from 0 to {count - 1:g}")
    return column.astype(np.int64)


def by_pair(
    states: object, actions: object, transitions: object, rewards: object, phases: object
) -> tuple[arrays.Transitions, Array]:
    """Our transitions and rewards, from one row per allowed pair."""
    matrix = _matrix("transitions", transitions)
    rows, size = matrix.shape
    if rows == 0:
        raise InputError("a model needs at least one pair")
    phase = np.zeros(rows, int) if phases is None else _indices("phases", phases, rows)
    index = (phase, _indices("states", states, rows, size), _indices("actions", actions, rows))
    shape = (int(phase.max()) + 1, size, int(index[2].max()) + 1)
    arrays.require_room(math.prod(shape), matrix.nnz)
    pairs = np.ravel_multi_index(index, shape)
    order = np.argsort(pairs, kind="stable")
    for k in np.flatnonzero(np.diff(pairs[order]) == 0)[:1]:
        where = arrays.numbered([axis[order[k]] for axis in index])
        raise InputError(f"rows {order[k]} and {order[k + 1]} both belong to {where}")
    means = np.full(shape, -np.inf)
    means[index] = _column("rewards", rewards, rows)
    return _tables(matrix, pairs, shape), means
