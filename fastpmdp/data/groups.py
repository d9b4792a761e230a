"""Rows in groups, which whole numbers name. Counting replaces sorting wherever the numbers are small."""

import numpy as np

from ..arrays import Array

_SPARSE = 4  # possible keys a row, above which sorting is the quicker
_NARROW = 2**30  # below it, the difference of two numbers fits in 32 bits too


def narrow(values: Array) -> Array:
    """Whole numbers in 32 bits if they fit, which halves the memory that each pass goes through."""
    return values.astype(np.int32) if max(values.max(), -values.min()) < _NARROW else values


def remainder(values: Array, divisor: int) -> Array:
    """`values % divisor`, three times as fast: NumPy has vector code for division by a constant, but not for this."""
    whole = values // divisor
    whole *= divisor
    return np.subtract(values, whole, out=whole)


def compact(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, in order, and each key's index among them."""
    if bound > _SPARSE * keys.size:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    if distinct.size == bound:
        return distinct, keys
    index = np.empty(bound, np.int64)
    index[distinct] = np.arange(distinct.size)
    return distinct, index[keys]


def numbered(keys: Array) -> Array:
    """The same groups, numbered from 0 without a gap."""
    return compact(keys, int(keys.max()) + 1)[1]


def tally(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, and how often each occurs."""
    if bound > keys.size:  # without the inverse, sorting is quick
        seen, counts = np.unique(keys.astype(np.min_scalar_type(bound)), return_counts=True)
        return seen.astype(np.int64), counts
    counts = np.bincount(keys)
    seen = np.flatnonzero(counts > 0)  # of a mask, that is several times as fast
    return seen, counts[seen]


def means(group: Array, values: Array) -> Array:
    """The mean of each group, and 0 for an empty one. A constant comes back exactly."""
    counts = np.bincount(group)
    anchor = np.zeros(counts.size)
    anchor[group] = values
    return anchor + np.bincount(group, values - anchor[group]) / np.maximum(counts, 1)


def in_order(group: Array, rows: Array) -> Array:
    """The `rows`, sorted by their groups and within each as they were."""
    smallest = np.min_scalar_type(int(group.max()))  # NumPy sorts short integers by counting
    return rows[np.argsort(group.astype(smallest)[rows], kind="stable")]


def ranks(group: Array, values: Array, by_value: Array) -> Array:
    """Each value's rank in its group, as a share in (0, 1) with mean ½. Equal values share the middle of theirs."""
    order = in_order(group, by_value)
    sizes = np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    first = first_of_equals(values[order], starts)
    ties = np.diff(first, append=order.size)

    different = np.diff(np.searchsorted(first, starts), append=first.size)
    middle = (first + ties / 2 - np.repeat(starts, different)) / np.repeat(sizes, different)
    shares = np.empty(order.size)
    shares[order] = np.repeat(middle, ties)
    return shares


def first_of_equals(values: Array, starts: Array) -> Array:
    """Where each run of equal values begins, in values that are sorted within groups which begin at `starts`."""
    is_new = np.r_[True, values[1:] != values[:-1]]
    is_new[starts] = True
    return np.flatnonzero(is_new)


def dispersion(values: Array, width: int) -> float:
    """The variance of sums of `width` consecutive values, as a multiple of what it would be were they independent.

    The values [T] have mean 0, and are not all 0. This is Bartlett's estimate.
    """
    totals = np.cumsum(np.pad(values, width))
    sums = totals[width:] - totals[:-width]
    return float(sums @ sums / (width * (values @ values)))
