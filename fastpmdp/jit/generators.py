"""A NumPy `Generator` in users' compiled code, with the draws that it gives in Python.

Numba has most of its methods. This adds `integers(n)` and `choice`, spares a single integer an allocation, and lists
the conditions on parameters that NumPy checks and Numba does not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.extending import intrinsic, overload_method, register_model
from numba.np.random.generator_core import next_uint32

_MAX_REJECTIONS = 10_000  # each try succeeds with probability above 1/2
_TOLERANCE = 2.0**-26  # NumPy's, on a sum of probabilities
_NUMBAS = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class _Borrowed(types.NumPyRandomGeneratorType):
    """Numba's generator, without a reference count."""


TYPE = _Borrowed("Generator")
TYPE.name = "Generator"
register_model(_Borrowed)(type(default_manager.lookup(_NUMBAS)))


def _positive(parameter: float) -> None:
    if not parameter > 0:
        raise ValueError("a parameter of a distribution must be above 0")


def _not_negative(parameter: float) -> None:
    if not parameter >= 0:
        raise ValueError("a parameter of a distribution must not be negative, or NaN")


def _above_one(parameter: float) -> None:
    if not parameter > 1:
        raise ValueError("a parameter of a distribution must be above 1")


def _finite(parameter: float) -> None:
    if not abs(parameter) < np.inf:
        raise OverflowError("a parameter of a distribution must be finite")


def _chance(parameter: float) -> None:
    if not 0 <= parameter <= 1:
        raise ValueError("a probability must lie in [0, 1]")


def _positive_chance(parameter: float) -> None:
    if not 0 < parameter <= 1:
        raise ValueError("a probability must lie in (0, 1]")


def _rate(parameter: float) -> None:
    if not 0 <= parameter < 2.0**63:
        raise ValueError("a Poisson mean must not be negative, NaN, or too large for 64 bits")


CONDITIONS: dict[str, dict[str, Callable[[float], None] | None]] = {
    "rng.beta": {"a": _positive, "b": _positive},
    "rng.binomial": {"n": _not_negative, "p": _chance},
    "rng.chisquare": {"df": _positive},
    "rng.exponential": {"scale": _not_negative},
    "rng.f": {"dfnum": _positive, "dfden": _positive},
    "rng.gamma": {"shape": _not_negative, "scale": _not_negative},
    "rng.geometric": {"p": _positive_chance},
    "rng.laplace": {"loc": None, "scale": _not_negative},
    "rng.logistic": {"loc": None, "scale": _not_negative},
    "rng.lognormal": {"mean": None, "sigma": _not_negative},
    "rng.negative_binomial": {"n": _positive, "p": _positive_chance},
    "rng.normal": {"loc": None, "scale": _not_negative},
    "rng.pareto": {"a": _positive},
    "rng.poisson": {"lam": _rate},
    "rng.power": {"a": _positive},
    "rng.rayleigh": {"scale": _not_negative},
    "rng.standard_gamma": {"shape": _not_negative},
    "rng.standard_t": {"df": _positive},
    "rng.uniform": {"low": _finite, "high": _finite},
    "rng.wald": {"mean": _positive, "scale": _positive},
    "rng.weibull": {"a": _not_negative},
    "rng.zipf": {"a": _above_one},
}
"""For each method, its parameters in order, with the check of each. Numba's would return nonsense, or never."""


def address(rng: np.random.Generator) -> int:
    """Where NumPy's C struct `bitgen_t` lies."""
    return rng.bit_generator.ctypes.bit_generator.value


def borrow(context: Any, builder: Any, pointer: Any) -> Any:
    """The generator whose `bitgen_t` lies at `pointer`."""
    words = builder.bitcast(pointer, ir.IntType(64).as_pointer())
    bits = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bit_generator"))(context, builder)
    for i, name in enumerate(("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")):
        word = builder.load(builder.gep(words, [ir.IntType(64)(i)]))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        setattr(bits, name, word)
    generator = cgutils.create_struct_proxy(TYPE)(context, builder)
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


@intrinsic
def _numbas(typing: Any, rng: Any) -> Any:
    return _NUMBAS(rng), lambda context, builder, signature, arguments: arguments[0]


def _absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@overload_method(_Borrowed, "integers", strict=False, jit_options={"_nrt": True})
def _integers(rng: Any, low: Any, high: Any = None, size: Any = None, endpoint: Any = False) -> Any:
    if _absent(high):
        return lambda rng, low, high=None, size=None, endpoint=False: rng.integers(0, low, size, endpoint)
    if not _absent(size):
        return lambda rng, low, high=None, size=None, endpoint=False: _numbas(rng).integers(
            low, high, size, np.int64, endpoint
        )

    def lemire(rng: Any, low: int, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        """Lemire's (2019) method on 32 bits, which NumPy uses for such ranges."""
        count = np.int64(high) - np.int64(low) + endpoint
        if not 1 < count < 2**32:
            return np.int64(low) if count == 1 else _numbas(rng).integers(low, high, None, np.int64, endpoint)
        for _ in range(_MAX_REJECTIONS):
            product = np.uint64(next_uint32(rng.bit_generator)) * np.uint64(count)
            rest = np.int64(product & np.uint64(2**32 - 1))
            if rest >= count or rest >= 2**32 % count:
                return np.int64(low) + np.int64(product >> np.uint64(32))
        raise RuntimeError("the integer sampler reached its cap on rejections")

    return lemire


@overload_method(_Borrowed, "choice", strict=False, jit_options={"_nrt": True})
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    if not isinstance(a, types.Integer):
        return lambda rng, a, p=None: a[rng.choice(len(a), p=p)]
    if _absent(p):
        return lambda rng, a, p=None: rng.integers(0, a)

    def weighted(rng: Any, a: int, p: Any = None) -> int:
        running = np.cumsum(p)
        if len(p) != a or a == 0 or not abs(running[-1] - 1) <= _TOLERANCE or np.min(p) < 0:
            raise ValueError("p must hold a probability for each choice, and sum to 1")
        return int(np.searchsorted(running / running[-1], rng.random(), side="right"))

    return weighted
