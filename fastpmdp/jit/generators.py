"""A NumPy `Generator` in users' compiled code, with the draws that it gives in Python.

Numba's samplers are copies of older ones of NumPy's, and some give other numbers or never return. So a distribution
is drawn by NumPy's own C function, which its C API exports, after the check of parameters that NumPy makes in Python.
This also adds `integers(n)` and `choice`, and spares a single integer an allocation.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.extending import intrinsic, overload_method, register_model
from numba.np.random.generator_core import next_uint32

_MAX_REJECTIONS = 10_000  # each try succeeds with probability above 1/2
_TOLERANCE = 2.0**-26  # NumPy's, on a sum of probabilities
_LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5  # NumPy's, for a Poisson count
_BITGEN = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")  # what samplers read of `bitgen_t`
_BINOMIAL_WORDS = 32  # room for NumPy's `binomial_t`, a scratch struct of 17
_WORD = ir.IntType(64)
_BITS = types.NumPyRandomBitGeneratorType("bit_generator")
_NUMBAS = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class _Borrowed(types.NumPyRandomGeneratorType):
    """Numba's generator, without a reference count."""


TYPE = _Borrowed("Generator")
TYPE.name = "Generator"
register_model(_Borrowed)(type(default_manager.lookup(_NUMBAS)))


CONDITIONS: dict[str, Callable[..., bool]] = {
    "beta": lambda a, b: a > 0 and b > 0,
    "binomial": lambda n, p: n >= 0 and 0 <= p <= 1,
    "chisquare": lambda df: df > 0,
    "exponential": lambda scale: scale >= 0,
    "f": lambda dfnum, dfden: dfnum > 0 and dfden > 0,
    "gamma": lambda shape, scale: shape >= 0 and scale >= 0,
    "geometric": lambda p: 0 < p <= 1,
    "laplace": lambda loc, scale: scale >= 0,
    "logistic": lambda loc, scale: scale >= 0,
    "lognormal": lambda mean, sigma: sigma >= 0,
    "logseries": lambda p: 0 <= p < 1,
    "negative_binomial": lambda n, p: n > 0 and 0 < p <= 1 and (1 - p) / p * (n + 10 * np.sqrt(n)) <= _LARGEST_MEAN,
    "noncentral_chisquare": lambda df, nonc: df > 0 and nonc >= 0,
    "noncentral_f": lambda dfnum, dfden, nonc: dfnum > 0 and dfden > 0 and nonc >= 0,
    "normal": lambda loc, scale: scale >= 0,
    "pareto": lambda a: a > 0,
    "poisson": lambda lam: 0 <= lam <= _LARGEST_MEAN,
    "power": lambda a: a > 0,
    "rayleigh": lambda scale: scale >= 0,
    "standard_gamma": lambda shape: shape >= 0,
    "standard_t": lambda df: df > 0,
    "triangular": lambda left, mode, right: left <= mode <= right and left < right,
    "uniform": lambda low, high: 0 <= high - low < np.inf,
    "wald": lambda mean, scale: mean > 0 and scale > 0,
    "weibull": lambda a: a >= 0,
    "zipf": lambda a: a > 1,
}
"""For each distribution that has parameters, whether NumPy takes them."""

_LIBRARY = ctypes.CDLL(np.random._generator.__file__)
EXPORTED = [name for name in CONDITIONS if hasattr(_LIBRARY, f"random_{name}")]
for _name in EXPORTED:  # compiled code finds them by name, so that a kernel can be cached
    binding.add_symbol(f"fastpmdp_{_name}", ctypes.cast(_LIBRARY[f"random_{_name}"], ctypes.c_void_p).value)


def draw(context: Any, builder: Any, name: str, rng: Any, parameters: list[Any], result: Any) -> Any:
    """Write one draw from a distribution, as a number of the LLVM type `result`."""
    generator = cgutils.create_struct_proxy(TYPE)(context, builder, value=rng)
    bits = cgutils.create_struct_proxy(_BITS)(context, builder, value=generator.bit_generator)
    bitgen = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, [getattr(bits, word) for word in _BITGEN]))
    if name == "uniform":
        low, high = parameters
        parameters = [low, builder.fsub(high, low)]
    elif name == "binomial":
        n, p = parameters
        parameters = [p, n, cgutils.alloca_once(builder, ir.ArrayType(_WORD, _BINOMIAL_WORDS), zfill=True)]
    arguments = [bitgen, *parameters]
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"fastpmdp_{name}"), arguments)


def address(rng: np.random.Generator) -> int:
    """Where NumPy's C struct `bitgen_t` lies."""
    return rng.bit_generator.ctypes.bit_generator.value


def borrow(context: Any, builder: Any, pointer: Any) -> Any:
    """The generator whose `bitgen_t` lies at `pointer`."""
    words = builder.bitcast(pointer, _WORD.as_pointer())
    bits = cgutils.create_struct_proxy(_BITS)(context, builder)
    for i, name in enumerate(_BITGEN):
        word = builder.load(builder.gep(words, [_WORD(i)]))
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
