"""What all of a model's code shares: users' values as arrays, CSR matrices, and the names along each axis."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs import checks, memory
from ..inputs.checks import InputError, shown

MAX_ROUNDING = 1e-3  # a sum of probabilities that is further from 1 is never taken, however many entries are rounded
LAST_BITS = 2e-15  # a sum that is this close to 1 is as right as doubles allow
MAX_REWARD = 1e290  # a sum over the longest horizon must not overflow
DENSE_ENTRIES = 2**22  # a model that we build is dense up to this size
AXES = ("phase", "state", "action", "next state")

_ENTRY_BYTES, _PAIR_BYTES = 24, 64  # while a model is checked
_LISTED = 6  # labels in a message

Place = Callable[[Sequence[Any]], str]
"""Puts an index (n, s, a, s'), or the start of one, in words."""
Transitions: TypeAlias = Array | sparse.csr_array
"""Dense [N, S, A, S], or CSR (N·S·A, S)."""

LABELLED = ("phase", "state", "action")
Labels: TypeAlias = dict[str, tuple[str, ...]]
"""The names along some of the axes."""
Names: TypeAlias = Mapping[str, Sequence[str]]
"""The names along "phase", "state" and "action"."""
MISSING = -1
"""In place of an action: the policy says nothing here."""


def label(name: object, width: int = 40) -> str:
    """A user's label for a message: as it is if that is short and harmless."""
    text = str(name)
    return text if len(text) <= width and text.isprintable() else shown(text, width)


def listed(names: Sequence[object]) -> str:
    """The first few of a user's labels."""
    text = ", ".join(map(label, names[:_LISTED]))
    return f"{text}, …" if len(names) > _LISTED else text


def numbered(index: Sequence[Any]) -> str:
    """The `Place` that names each axis and gives its number or label."""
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


def require_room(pairs: int, entries: int) -> None:
    """Refuse a model of this size if it cannot fit in memory."""
    needed = _ENTRY_BYTES * entries + _PAIR_BYTES * pairs
    memory.require(needed, f"a model with {pairs:,} pairs and {entries:,} transition entries")


def canonical(matrix: Any, name: str = "transitions") -> sparse.csr_array:
    """A checked float64 CSR copy of a matrix, with sorted rows, no repeated entries, and 32-bit indices if they do."""
    numeric(name, np.empty(0, matrix.dtype))
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    try:
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this test on a matrix with no entries
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from error
    index = sparse.get_index_dtype(maxval=max(matrix.nnz, *matrix.shape))
    matrix.indices = matrix.indices.astype(index, copy=False)
    matrix.indptr = matrix.indptr.astype(index, copy=False)
    matrix.sum_duplicates()
    return matrix


def from_entries(pair: Any, successor: Any, probability: Any, shape: tuple[int, int, int]) -> Any:
    """Transitions from a list of entries, in which repeats add up: dense if that is small, else CSR."""
    matrix = sparse.csr_array((probability, (pair, successor)), shape=(math.prod(shape), shape[1]), dtype=float)
    return matrix.toarray().reshape(*shape, -1) if math.prod(matrix.shape) <= DENSE_ENTRIES else matrix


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


def numbers(count: int) -> list[str]:
    """The names of an axis that has no labels."""
    return list(map(str, range(count)))


def beyond_numbers(names: Names) -> Names:
    """The axes whose names are more than their numbers, which are all that a model keeps as labels."""
    return {axis: given for axis, given in names.items() if list(given) != numbers(len(given))}


def as_probabilities(policy: Array, actions: int) -> Array:
    """[N, S, A], from those or from actions [N, S]. They are all 0 where the action is `MISSING`."""
    return policy if policy.ndim == 3 else (policy[..., None] == np.arange(actions)).astype(float)


def clean_labels(labels: Mapping[str, Sequence[Any]], shape: tuple[int, ...]) -> Labels:
    """As text, with as many distinct names on each axis as `shape` = (N, S, A) says."""
    if not isinstance(labels, Mapping):
        raise InputError(f'labels must be a dict such as {{"state": names}}, not {checks.shown(labels)}')
    clean = {}
    for axis, given in labels.items():
        count = shape[LABELLED.index(checks.choice("axis in labels", axis, LABELLED))]
        if not isinstance(given, Iterable):
            raise InputError(f"labels needs a list of names for {axis}, not {checks.shown(given)}")
        names = tuple(map(str, itertools.islice(given, count + 1)))
        if len(names) != count:
            found = "more" if len(names) > count else len(names)
            raise InputError(f"labels needs {count} distinct names for {axis}, but has {found}")
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise InputError(f"labels needs {count} distinct names for {axis}, but repeats {checks.shown(name)}")
        clean[axis] = names
    return clean


def start_number(start: int | str, labels: Labels, states: int) -> int:
    """The number of the start, which is given by that or by its name."""
    if isinstance(start, str) and "state" in labels:
        if start not in labels["state"]:
            raise InputError(f"unknown start {checks.shown(start)}; the states are {listed(labels['state'])}")
        return labels["state"].index(start)
    return checks.whole("start", start, 0, states - 1)


def place_in_words(labels: Labels, index: Sequence[Any]) -> str:
    """An index (n, s, a, s'), or the start of one, in words."""
    axes = zip((*LABELLED, "state"), index, strict=False)
    return numbered([labels[axis][i] if axis in labels else i for axis, i in axes])
