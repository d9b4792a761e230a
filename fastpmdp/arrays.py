"""The type of an array, and read-only ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


def frozen(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A read-only C-ordered array. joblib makes large arguments read-only, which must not change their type."""
    array = np.ascontiguousarray(array, dtype)
    array.flags.writeable = False
    return array
