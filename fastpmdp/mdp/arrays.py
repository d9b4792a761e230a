"""Checks that turn users' transition and reward arrays into clean float64 ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import memory
from ..inputs.checks import InputError, shown

ROW_TOLERANCE = 1e-6
MAX_ROUNDING = 1e-3  # of a row's sum, however many rounded entries it has
LAST_BITS = 2e-15  # a sum that is this close to 1 is as right as doubles allow
DUST = 1e-15  # what 1 - a - b can leave below a probability of 0
MAX_REWARD = 1e290  # a sum over the longest horizon must not overflow
DENSE_ENTRIES = 2**22
AXES = ("phase", "state", "action", "next state")

Place = Callable[[Sequence[Any]], str]
Transitions: TypeAlias = Array | sparse.csr_array
"""Dense [N, S, A, S], or CSR (N·S·A, S)."""

_BY_ACTION = "for one matrix per action, [A, S, S] as in the MDP toolboxes, use PeriodicMDP.from_toolbox"


def label(name: object, width: int = 40) -> str:
    """A user's label for a message: as it is if that is short and harmless."""
    text = str(name)
    return text if len(text) <= width and text.isprintable() else shown(text, width)


def listed(names: Sequence[object]) -> str:
    """The first few of a user's labels."""
    return ", ".join(map(label, names[:6])) + ", …" * (len(names) > 6)


def numbered(index: Sequence[Any]) -> str:
    return ", ".join(f"{axis} {label(i)}" for axis, i in zip(AXES, index, strict=False))


def first(found: Array) -> tuple[Any, ...]:
    """The index of the first true entry."""
    return np.unravel_index(found.argmax(), found.shape)


def numeric(name: str, value: object) -> Array:
    """`value` as an array of real numbers, copied only if it was not an array."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries, whose hidden values would be used; fill them with .filled(value)")
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {str(error)[:200]}") from error
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SU" else array.dtype.name
        raise InputError(f"{name} must hold real numbers, not {kind}")
    return array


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


def shapes_agree(transitions: Any, rewards: Any) -> tuple[Any, Any, tuple[int, int, int]]:
    """Both as arrays or sparse matrices, and (N, S, A).

    Transitions are [N, S, A, S] or sparse (N·S·A, S). Rewards are [N, S, A], or [N, S, A, S], which may be sparse.
    """
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        raise InputError(f"transitions must be one array or one sparse matrix, not a list of them; {_BY_ACTION}")
    if not sparse.issparse(rewards):
        rewards = numeric("rewards", rewards)
    if sparse.issparse(transitions):
        shape = _sparse_shape(transitions, rewards)
    else:
        transitions = numeric("transitions", transitions)
        shape = _dense_shape(transitions, rewards)
    if 0 in shape:
        raise InputError(f"a model needs at least one phase, state and action, but has the shape {shape}")
    require_room(math.prod(shape), transitions.size)
    return transitions, rewards, shape


def _dense_shape(transitions: Array, rewards: Any) -> tuple[int, int, int]:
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


def _sparse_shape(transitions: Any, rewards: Any) -> tuple[int, int, int]:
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


def shaped(transitions: Any, rewards: object) -> tuple[Any, Array]:
    """Check that the shapes agree: transitions [N, S, A, S] or sparse (N·S·A, S), and mean rewards [N, S, A]."""
    transitions, means, shape = shapes_agree(transitions, numeric("rewards", rewards))
    if means.shape != shape:
        raise InputError(f"rewards must have the shape [N, S, A] = {shape} to match transitions, not {means.shape}")
    return transitions, means


def entry_rows(matrix: sparse.csr_array) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def row_blocks(matrix: sparse.csr_array, count: int) -> list[sparse.csr_array]:
    """A CSR matrix in `count` blocks of equal height, which share its memory. SciPy's slices would copy it."""
    height = matrix.shape[0] // count
    blocks = []
    for top in range(0, matrix.shape[0], height):
        first = matrix.indptr[top : top + height + 1]
        block = sparse.csr_array((height, matrix.shape[1]))
        block.indptr = first - first[0]
        block.indices = matrix.indices[first[0] : first[-1]]
        block.data = matrix.data[first[0] : first[-1]]
        blocks.append(block)
    return blocks


def entry_index(matrix: sparse.csr_array, shape: tuple[int, ...], entry: int) -> tuple[Any, ...]:
    """(n, s, a, s') of one stored entry of CSR transitions."""
    row = np.searchsorted(matrix.indptr, entry, side="right") - 1
    return (*np.unravel_index(row, shape), matrix.indices[entry])


def require_room(pairs: int, entries: int) -> None:
    memory.require(24 * entries + 64 * pairs, f"a model with {pairs:,} pairs and {entries:,} transition entries")


def clean_mask(allowed: object, shape: tuple[int, ...]) -> Array:
    """bool[N, S, A] from booleans [N, S, A] or [S, A]."""
    mask = numeric("allowed", allowed)
    if mask.shape not in (shape, shape[1:]):
        raise InputError(f"allowed must have the shape [N, S, A] = {shape} or [S, A] = {shape[1:]}, not {mask.shape}")
    for value in mask[(mask != 0) & (mask != 1)][:1]:
        raise InputError(f"allowed must hold true or false for each pair, not {value}")
    return np.broadcast_to(mask != 0, shape)


def clean_rewards(rewards: Array, place: Place = numbered, allowed: Array | None = None) -> Array:
    """A float64 copy of rewards [N, S, A]: finite, or -inf at a forbidden pair."""
    rewards = np.array(rewards, float, order="C")
    if allowed is not None:
        rewards[~allowed] = -np.inf
    bad = ~(np.abs(rewards) <= MAX_REWARD) & (rewards != -np.inf)
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        hint = ". To forbid the pair, use -inf or `allowed`" if not rewards[index] > 0 else ""
        raise InputError(
            f"the reward at {place(index)} is {rewards[index]}; it must be finite, within ±{MAX_REWARD}{hint}"
        )
    return rewards


def canonical(matrix: Any, name: str = "transitions") -> sparse.csr_array:
    """A checked float64 CSR copy of a sparse matrix, with sorted rows and no repeated entries."""
    numeric(name, np.empty(0, matrix.dtype))
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    try:
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this test on a matrix with no entries
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from error
    matrix.sum_duplicates()
    return matrix


def _dense_rows(matrix: Transitions, rows: Array) -> Iterator[tuple[Array, Array]]:
    """The chosen rows of a matrix, as (their numbers, a dense block), in blocks of bounded size."""
    step = 1 + 2**20 // matrix.shape[1]
    for first in range(0, rows.size, step):
        block = matrix[rows[first : first + step]]
        yield rows[first : first + step], block if isinstance(block, np.ndarray) else block.toarray()


def _packed_sums(values: Array, counts: Array) -> Array:
    sums = np.zeros(counts.size)
    sums[counts > 0] = np.add.reduceat(values, (np.cumsum(counts) - counts)[counts > 0])
    return sums


def _row_sums(matrix: Transitions) -> Array:
    """Row sums whose last bit, and so the model's hash, does not depend on whether the matrix is dense or CSR.

    Zeros change the order in which NumPy adds. Full rows, and the inexact rows of small models, are added with
    their zeros, and the others without: that is the form in which each kind usually comes.
    """
    rows, states = matrix.shape
    if isinstance(matrix, np.ndarray):
        sums = matrix.sum(axis=1)
        for chosen, block in _dense_rows(matrix, np.flatnonzero(~matrix.all(axis=1))):
            sums[chosen] = _packed_sums(block[block != 0], np.count_nonzero(block, axis=1))
        again = np.zeros(rows, bool)
    else:
        sums = _packed_sums(matrix.data, np.diff(matrix.indptr))
        again = np.diff(matrix.indptr) == states
    if rows * states <= DENSE_ENTRIES:
        again |= np.abs(sums - 1) > 1e-13
    for chosen, block in _dense_rows(matrix, np.flatnonzero(again)):
        sums[chosen] = block.sum(axis=1)
    return sums


def beyond_rounding(matrix: Transitions, sums: Array) -> Array:
    """The rows (numbers) of a matrix whose `sums` are further from 1 than writing them down can explain.

    That is rounding to six significant digits, or to the four or more decimals that the row shows.
    """
    rows = np.flatnonzero(np.abs(sums - 1) > ROW_TOLERANCE)
    if rows.size == 0 or not abs(sums[rows[0]] - 1) < MAX_ROUNDING:
        return rows
    block, error = sparse.csr_array(matrix[rows]), np.abs(sums[rows] - 1)
    counts, values = np.diff(block.indptr), np.minimum(block.data, 2)
    room = 5e-7 * np.minimum(counts, 10)
    for decimals in range(4, 9):
        longer = _packed_sums(1.0 * (np.abs(values - values.round(decimals)) > 1e-15), counts) > 0
        room = np.maximum(room, np.where(longer, 0, 0.499 * 10.0**-decimals * counts))
    return rows[~(error < np.minimum(room, MAX_ROUNDING))]


def _require_probabilities(matrix: Transitions, shape: tuple[int, ...], place: Place) -> None:
    values = matrix.reshape(-1) if isinstance(matrix, np.ndarray) else matrix.data
    if values.size and not (values.min() >= 0 and values.max() <= 1 + ROW_TOLERANCE):
        values[(values < 0) & (values > -1e-15)] = 0  # what 1 - a - b leaves
        for k in np.flatnonzero(~(values >= 0) | np.isinf(values))[:1]:
            if isinstance(matrix, np.ndarray):
                row, column = divmod(k, shape[1])
            else:
                row, column = np.searchsorted(matrix.indptr, k, side="right") - 1, matrix.indices[k]
            where = place((*np.unravel_index(row, shape), column))
            raise InputError(f"transitions: the probability at {where} is {values[k]}; it must lie in [0, 1]")


def _sum_hint(matrix: Transitions, shape: tuple[int, ...], total: float) -> str:
    if abs(total - 1) <= 0.011:
        return "; if they were rounded, give more digits"
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray) and np.allclose(matrix.reshape(*shape, -1).sum(axis=1), 1):
            return "; the sums over axis 1 are 1, so state and next state look swapped"
    return ""


def clean_transitions(
    transitions: Any, shape: tuple[int, ...], place: Place = numbered, empty: bool = False, allowed: Array | None = None
) -> Any:
    """A float64 copy, dense or CSR as given, whose rows are distributions. `empty` also allows rows of zeros.

    Rows that are not `allowed` [N, S, A] are emptied, whatever they held.
    """
    forbidden = np.zeros(math.prod(shape), bool) if allowed is None else ~allowed.ravel()
    if is_sparse := sparse.issparse(transitions):
        matrix = canonical(transitions)
        matrix.data[np.repeat(forbidden, np.diff(matrix.indptr))] = 0
    else:
        matrix = np.array(transitions, float, order="C").reshape(forbidden.size, -1)
        matrix[forbidden] = 0
    _require_probabilities(matrix, shape, place)
    if is_sparse:
        matrix.eliminate_zeros()

    with np.errstate(over="ignore"):
        sums = _row_sums(matrix)
    sums[(sums == 0) if empty else forbidden] = 1
    for row in beyond_rounding(matrix, sums)[:1]:
        where, hint = place(np.unravel_index(row, shape)), _sum_hint(matrix, shape, sums[row])
        raise InputError(f"transitions: the probabilities at {where} sum to {sums[row]:.10g}, not 1{hint}")

    # Rows that are right to rounding stay untouched, so that saving and loading changes no bit.
    sums[np.abs(sums - 1) < 2e-15] = 1
    if is_sparse:
        matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
        return matrix
    if (sums != 1).any():
        matrix /= sums[:, None]
    return matrix.reshape(*shape, shape[1])


def from_entries(pair: Any, successor: Any, probability: Any, shape: tuple[int, int, int]) -> Any:
    """Transitions from a list of entries, in which repeats add up: dense if that is small, else CSR."""
    matrix = sparse.csr_array((probability, (pair, successor)), shape=(math.prod(shape), shape[1]), dtype=float)
    return matrix.toarray().reshape(*shape, -1) if math.prod(matrix.shape) <= DENSE_ENTRIES else matrix
