"""Rows of probabilities: which are distributions, which only miss by rounding, and how they are mended."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import DUST, ROW_TOLERANCE, Array
from ..inputs.checks import InputError
from . import arrays
from .arrays import MAX_ROUNDING, Place, Transitions

_BLOCK = 2**20  # cells of a dense matrix that are copied at a time
_SIX_DIGITS = 5e-7  # the most that rounding a probability to six significant digits changes it
_LARGE_ENTRIES = 10  # of one row, at most, are large enough for that
_DECIMALS = range(4, 9)  # to which a row may have been rounded
_UNDER_HALF = 0.499  # of the last decimal; a slip such as 0.5 + 0.4999 needs exactly half in each
_TWO_DECIMALS = 0.011  # how far thirds that are written as 0.33 are from 1


def clean_transitions(
    transitions: Any,
    shape: tuple[int, ...],
    place: Place = arrays.numbered,
    empty: bool = False,
    allowed: Array | None = None,
) -> Any:
    """A float64 copy, dense or CSR as given, whose rows are distributions. `empty` also allows rows of zeros.

    Rows that are not `allowed` [N, S, A] are emptied, whatever they held.
    """
    forbidden = np.zeros(math.prod(shape), bool) if allowed is None else ~allowed.ravel()
    if sparse.issparse(transitions):
        matrix = arrays.canonical(transitions)
        if forbidden.any():
            matrix.data[np.repeat(forbidden, np.diff(matrix.indptr))] = 0
        _require_probabilities(matrix, shape, place)
        matrix.eliminate_zeros()
        sums = _checked_sums(matrix, shape, place, forbidden | empty)
        if (sums != 1).any():
            matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
        return matrix

    rows = np.array(transitions, float, order="C").reshape(forbidden.size, -1)
    rows[forbidden] = 0
    _require_probabilities(rows, shape, place)
    sums = _checked_sums(rows, shape, place, forbidden | empty)
    if (sums != 1).any():
        rows /= sums[:, None]
    return rows.reshape(*shape, shape[1])


def _require_probabilities(matrix: Transitions, shape: tuple[int, ...], place: Place) -> None:
    """Refuse an entry that is negative or not finite. One that is negative by rounding alone is set to 0."""
    values = matrix.reshape(-1) if isinstance(matrix, np.ndarray) else matrix.data
    if values.size == 0 or (values.min() >= 0 and values.max() < np.inf):
        return
    values[(values < 0) & (values > -DUST)] = 0
    wrong = ~((values >= 0) & (values < np.inf))
    if wrong.any():
        k = int(wrong.argmax())
        if isinstance(matrix, np.ndarray):
            where = place(np.unravel_index(k, (*shape, shape[1])))
        else:
            where = place(arrays.entry_index(matrix, shape, k))
        raise InputError(f"transitions: the probability at {where} is {values[k]}; it must lie in [0, 1]")


def _checked_sums(matrix: Transitions, shape: tuple[int, ...], place: Place, may_be_empty: Array) -> Array:
    """What to divide each row by. It is 1 for a row that is right to its last bits, so that reloading changes none."""
    with np.errstate(over="ignore"):
        sums = _row_sums(matrix)
    sums[(sums == 0) & may_be_empty] = 1
    wrong = beyond_rounding(matrix, sums)
    if wrong.size:
        where = place(np.unravel_index(wrong[0], shape))
        total = sums[wrong[0]]
        raise InputError(
            f"transitions: the probabilities at {where} sum to {total:.10g}, not 1{_hint(matrix, shape, total)}"
        )
    sums[np.abs(sums - 1) < arrays.LAST_BITS] = 1
    return sums


def _row_sums(matrix: Transitions) -> Array:
    """Row sums whose last bit, and so the model's hash, does not depend on whether the matrix is dense or CSR.

    Zeros would change the order in which NumPy adds, so they are left out.
    """
    if not isinstance(matrix, np.ndarray):
        return _packed_sums(matrix.data, np.diff(matrix.indptr))
    height = 1 + _BLOCK // matrix.shape[1]
    blocks = (matrix[top : top + height] for top in range(0, len(matrix), height))
    return np.concatenate([_packed_sums(block[block != 0], np.count_nonzero(block, axis=1)) for block in blocks])


def _packed_sums(values: Array, counts: Array) -> Array:
    """The sums of consecutive runs of values, which have the lengths `counts`."""
    sums = np.zeros(counts.size)
    starts = np.cumsum(counts) - counts
    sums[counts > 0] = np.add.reduceat(values, starts[counts > 0])
    return sums


def beyond_rounding(matrix: Transitions, sums: Array) -> Array:
    """The rows (numbers) of a matrix whose `sums` are further from 1 than writing them down can explain.

    That is rounding to six significant digits, or to the four or more decimals that the row shows.
    """
    error = np.abs(sums - 1)
    rows = np.flatnonzero(error > ROW_TOLERANCE)
    if rows.size == 0 or error[rows[0]] >= MAX_ROUNDING:  # callers name only the first
        return rows
    block = sparse.csr_array(matrix[rows])
    counts = np.diff(block.indptr)
    values = np.minimum(block.data, 2)  # rounding a huge number would overflow
    explained = _SIX_DIGITS * np.minimum(counts, _LARGE_ENTRIES)
    for decimals in _DECIMALS:
        has_more = np.abs(values - values.round(decimals)) > DUST
        was_rounded = _packed_sums(1.0 * has_more, counts) == 0
        explained = np.maximum(explained, np.where(was_rounded, _UNDER_HALF * 10.0**-decimals * counts, 0))
    return rows[error[rows] >= np.minimum(explained, MAX_ROUNDING)]


def _hint(matrix: Transitions, shape: tuple[int, ...], total: float) -> str:
    if abs(total - 1) <= _TWO_DECIMALS:
        return "; if they were rounded, give more digits"
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray) and np.allclose(matrix.reshape(*shape, -1).sum(axis=1), 1):
            return "; the sums over axis 1 are 1, so state and next state look swapped"
    return ""
