"""Elementary functions without branches or calls, so that a loop over them runs by vectors."""

import numpy as np

from .kernels import inline, signed

_MANTISSA = 2**52 - 1
_LN2 = 0.6931471805599453


@inline
def _bits(x: float) -> int:
    return signed(np.float64(x).view(np.int64))


@inline
def _double(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@inline
def unit(word: int) -> float:
    """A uniform double strictly between 0 and 1, from a word's low 52 bits."""
    return _double((word & _MANTISSA) | (1023 << 52)) - (1 - 2.0**-53)


@inline
def whole(x: float) -> int:
    """A whole number from 0 to 2**51, as an integer."""
    return _bits(x + 2.0**52) & _MANTISSA


@inline
def lowest_bit(marks: int) -> int:
    """The place of the lowest set bit, below 63, read from the exponent of a double."""
    return (_bits(float(marks & -marks)) >> 52) - 1023


@inline
def log_ratio(a: float, b: float, difference: float) -> float:
    """ln(a/b) for positive a and b. Where they are close, it is as precise as their `difference` a - b.

    b is scaled by a power of two to within a half of a, and then ln(a/b) = 2 atanh((a - b)/(a + b)).
    """
    steps = (_bits(a) - _bits(b) + 2**51) & ~_MANTISSA
    b = _double(_bits(b) + steps)
    power = _double(signed((np.uint64(steps) ^ np.uint64(2**63)) >> np.uint64(52)) | (1075 << 52)) - (2.0**52 + 2048)
    v = (a - b if steps else difference) / (a + b)
    w = v * v
    x = w * w
    even = 1 + x * (1 / 5 + x * (1 / 9 + x * (1 / 13 + x * (1 / 17 + x * (1 / 21)))))
    odd = 1 / 3 + x * (1 / 7 + x * (1 / 11 + x * (1 / 15 + x * (1 / 19 + x * (1 / 23)))))
    return power * _LN2 + 2 * v * (even + w * odd)


@inline
def exp_minus(x: float) -> float:
    """e^-x for 0 <= x <= 10, as the 32nd power of a Taylor series."""
    y = x * (-1 / 32)
    z = y * y
    even = 1 + z * (1 / 2 + z * (1 / 24 + z * (1 / 720 + z * (1 / 40320 + z * (1 / 3628800 + z * (1 / 479001600))))))
    odd = 1 + z * (1 / 6 + z * (1 / 120 + z * (1 / 5040 + z * (1 / 362880 + z * (1 / 39916800)))))
    value = even + y * odd
    value *= value
    value *= value
    value *= value
    value *= value
    return value * value
