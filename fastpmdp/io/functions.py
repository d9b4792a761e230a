"""Tables from functions of the time, which must be periodic."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import arrays

_CHECKED_PERIODS = 2  # that must repeat the first
_ROUNDING = 1e-7  # of the largest value, as of sin(2πt/N) in float32


def sample(name: str, function: Callable[[int], ArrayLike], period: int) -> Array:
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
