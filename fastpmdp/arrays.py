"""The type of an array, read-only ones, and the rounding that probabilities may have."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]

ROW_TOLERANCE = 1e-6  # a sum of probabilities that is this close to 1 is always taken
DUST = 1e-15  # what 1 - a - b can leave below a probability of 0


def frozen(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A read-only C-ordered array. joblib makes large arguments read-only, which must not change their type."""
    array = np.ascontiguousarray(array, dtype)
    array.flags.writeable = False
    return array
