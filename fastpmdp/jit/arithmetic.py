"""Python's arithmetic, where Numba's differs: each function gives Python's number, or raises.

`lowering` compiles these into users' code, in place of Numba's operation or round it.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from ..arrays import Array

LIMIT = 2.0**63  # of the size of a 64-bit integer
TOO_LARGE = "a whole number needs more than 64 bits; make it a float first"
_TOO_LARGE_FOR_TYPE = "a whole number does not fit the NumPy type that holds it; use int64 or float64"
_NEGATIVE_POWER = "a whole number has a negative whole power; make one of them a float"


def whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError(_NEGATIVE_POWER)
    if exponent > 2 and -1 <= base <= 1:
        return base if exponent % 2 else base * base
    power = 1
    for _ in range(exponent):  # it overflows within 63 passes
        if abs(float(power) * base) >= LIMIT:
            raise OverflowError(TOO_LARGE)
        power *= base
    return power


def shift_left(number: int, bits: int) -> int:
    if bits < 0:
        raise ValueError("negative shift count")
    if number == 0:
        return 0
    if bits > 63 or (number << bits) >> bits != number:
        raise OverflowError(TOO_LARGE)
    return number << bits


def shift_right(number: int, bits: int) -> int:
    if bits < 0:
        raise ValueError("negative shift count")
    return number >> min(bits, 63)


def floor_divide(number: int, divisor: int) -> int:
    if divisor == -1 and number < 1 - 2**63:
        raise OverflowError(TOO_LARGE)
    return number // divisor


def real_power(base: float, exponent: float) -> float:
    """By the C library, as in Python. Numba would multiply out a whole exponent, and round at each step."""
    power = math.pow(base, exponent)
    if not math.isfinite(power) and math.isfinite(base) and math.isfinite(exponent):
        if base == 0:
            raise ZeroDivisionError("zero cannot be raised to a negative power")
        if math.isnan(power):
            raise ValueError("a negative number cannot be raised to a fractional power")
        raise OverflowError("a power is too large for a float")
    return power


def check_math(result: float, x: float, y: float) -> None:
    """The rule by which the module `math` raises, for a function of x and y."""
    if math.isfinite(result):
        return
    if math.isnan(result) and not (math.isnan(x) or math.isnan(y)):
        raise ValueError("math domain error")
    if math.isinf(result) and math.isfinite(x) and math.isfinite(y):
        if result > 0 and x > 1:
            raise OverflowError("math range error")
        raise ValueError("math domain error")


def check_convertible(number: float) -> None:
    """Before a float becomes a whole number."""
    if not abs(number) < LIMIT:
        if math.isnan(number):
            raise ValueError("cannot convert float NaN to integer")
        raise OverflowError("a float is too large to become a whole number of 64 bits")


def check_fits(number: int, least: int, most: int) -> None:
    if not least <= number <= most:
        raise OverflowError(_TOO_LARGE_FOR_TYPE)


def check_all_fit(numbers: Array, least: int, most: int) -> None:
    for number in numbers.flat:
        if not least <= number <= most:
            raise OverflowError(_TOO_LARGE_FOR_TYPE)


def check_flags(one: bool, other: bool) -> None:
    """Before two flags are added. Compiled code cannot tell Python's from NumPy's."""
    if one and other:
        raise ValueError("True + True is 2 in Python, and True in NumPy; write int(...) round one of them")


def check_exponents(exponents: Array | int) -> None:
    """Before NumPy raises whole numbers to whole powers."""
    for exponent in np.asarray(exponents).flat:
        if exponent < 0:
            raise ValueError(_NEGATIVE_POWER)


def check_broadcast(target: Array, operand: Array) -> None:
    """Before an operation writes into `target`."""
    for axis in range(1, operand.ndim + 1):
        size = operand.shape[-axis]
        if axis > target.ndim or (size != 1 and size != target.shape[-axis]):
            raise ValueError("the shape of an operand does not match the array that is written")


@register_jitable(_nrt=True)
def _may_overlap(one: Array, other: Array) -> bool:
    reach = 0  # bytes from their first elements within which both lie
    for axis in range(one.ndim):
        reach += abs(one.strides[axis]) * one.shape[axis]
    for axis in range(other.ndim):
        reach += abs(other.strides[axis]) * other.shape[axis]
    return bool(abs(np.int64(one.ctypes.data) - np.int64(other.ctypes.data)) < reach)


def apart(target: Array, operand: Array) -> Array:
    """An operand, copied if writing `target` could change it, as NumPy does it. The copy has the same layout."""
    raise NotImplementedError


@overload(apart, strict=False, jit_options={"_nrt": True, "forceinline": True})
def _apart(target: Any, operand: Any) -> Any:
    if operand.layout == "F":
        return lambda target, operand: operand.T.copy().T if _may_overlap(target, operand) else operand
    return lambda target, operand: operand.copy() if _may_overlap(target, operand) else operand


def new_array(size: Any, like: Any) -> Array:
    return np.full(size, like)


def check_mask(mask: Array, size: int) -> None:
    if len(mask) != size:
        raise IndexError("the length of a boolean index does not match the array")


def check_bound(is_bound: bool) -> None:
    if not is_bound:
        raise UnboundLocalError("a local variable is read before it has been given a value")


def first_largest(values: Array) -> int:
    """`np.argmax` of floats [n], in which NaN counts as the largest. Numba's is a call, and takes twice as long."""
    if values.size == 0:
        raise ValueError("attempt to get the largest of an empty array")
    best, largest = 0, -math.inf
    for i in range(values.size):
        value = values[i]
        if math.isnan(value):
            return i
        best = i if value > largest else best
        largest = value if value > largest else largest
    return best


def largest(values: Array) -> float:
    """`np.max` of floats [n], which is NaN if any is."""
    if values.size == 0:
        raise ValueError("attempt to get the largest of an empty array")
    best = -math.inf
    for i in range(values.size):
        value = values[i]
        if math.isnan(value):
            return value
        best = value if value > best else best
    return best
