"""Users' code once Numba has found its types: what it does, and what it may not do.

Code is refused where no check at run time could make it safe, or make it agree with Python.
"""

import operator
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, ir
from numba.core.unsafe import eh

_GLOBAL_GENERATORS = (np.random.RandomState, random.Random)
_UNCHECKED = ("flat", "ctypes", "as_strided", "nditer", "carray", "farray")  # ways round the bounds checks
_STABLE = ("stable", "mergesort")
_REFUSAL = re.compile("«(.*?)»")


def statements(function: Any) -> Iterator[Any]:
    """All the statements in a function's IR, in the order of its code."""
    for _, block in sorted(function.blocks.items()):
        yield from block.body


def number_type(kind: Any) -> Any:
    """The type of a real number or flag, or of an array's elements. For anything else, None."""
    kind = types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)
    kind = kind.dtype if isinstance(kind, types.Array) else kind
    return kind if isinstance(kind, types.Integer | types.Float | types.Boolean) else None


def is_whole(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def called(call: Any, typemap: Any) -> Any:
    """What a call calls: a function, a type such as int32, a name such as "array.max" or "rng.beta", or None."""
    callee = typemap[call.func.name]
    if isinstance(callee, types.NumberClass):
        return callee.instance_type
    if isinstance(callee, types.BoundFunction):
        key = callee.typing_key
        name = key[1] if isinstance(key, tuple) else str(key).rpartition(".")[2]
        if isinstance(callee.this, types.NumPyRandomGeneratorType):
            return f"rng.{name}"
        return f"array.{name}" if isinstance(callee.this, types.Array) else None
    return callee.typing_key if isinstance(callee, types.Function) else None


def place(file: str, line: object) -> str:
    return f"at {Path(file).name}:{line}"


def refusal(reason: str, statement: Any) -> Exception:
    """An error that `reason_in` finds again, however Numba wraps it."""
    return errors.TypingError(f"«{reason} ({place(statement.loc.filename, statement.loc.line)})»")


def reason_in(text: str) -> str | None:
    found = _REFUSAL.search(text)
    return found[1] if found else None


def refuse_unsafe(function: Any, typemap: Any) -> None:
    """For all of the user's code, that which is compiled by Numba in the plain class too."""
    for statement in statements(function):
        value: Any = getattr(statement, "value", None)
        operation = getattr(value, "op", None)
        callee = called(value, typemap) if operation == "call" else None
        name = value.attr if operation == "getattr" else getattr(callee, "__name__", None)
        is_field = operation == "getattr" and hasattr(typemap[value.value.name], "members")
        if name in _UNCHECKED and not is_field:
            raise refusal(f"{name} has no bounds check", statement)
        if _draws_globally(callee) or _is_global_generator(value):
            raise refusal("it uses a global generator; draw from `rng`, which act is given", statement)


def _draws_globally(function: Any) -> bool:
    is_method = isinstance(getattr(function, "__self__", None), _GLOBAL_GENERATORS)
    return is_method or str(getattr(function, "__module__", "")).startswith("numpy.random")


def _is_global_generator(value: Any) -> bool:
    return isinstance(value, ir.Global | ir.FreeVar) and isinstance(value.value, np.random.Generator)


def refuse_unlike_python(function: Any, typemap: Any, calltypes: Any) -> None:
    """For the code that the plain class runs in Python."""
    for statement in statements(function):
        if reason := _unlike_python(statement, typemap, calltypes):
            raise refusal(reason, statement)


def _unlike_python(statement: Any, typemap: Any, calltypes: Any) -> str | None:
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        return _item_reason(typemap[statement.target.name], typemap[statement.value.name])
    if not isinstance(statement, ir.Assign):
        return None
    kind, value = typemap[statement.target.name], statement.value
    if isinstance(number := number_type(kind), types.Float) and number != types.float64:
        return f"it computes in {number}, which NumPy and Numba round differently; use float64"
    if isinstance(kind, types.Set):
        return "Python and Numba keep a set in different orders; use an array of flags"
    if isinstance(value, ir.Global) and value.value is eh.exception_check:
        return "`try` would also catch errors that Python does not raise; test with `if`"
    operation = getattr(value, "op", None)
    if operation == "unary" and value.fn is operator.invert and types.unliteral(kind) == types.boolean:
        return "~True is -2 in Python, and False in NumPy; write `not`"
    if operation == "call":
        return _call_reason(value, typemap, calltypes[value])
    return None


def _item_reason(container: Any, item: Any) -> str | None:
    held = container.value_type if isinstance(container, types.DictType) else getattr(container, "dtype", None)
    if isinstance(container, types.Array) or not is_whole(held):
        return None
    given = number_type(item)
    if isinstance(given, types.Float) or (held == types.boolean and given != held):
        return f"a list or dict that starts with {held} is given {given}; start it with what it will hold"
    return None


def _call_reason(call: Any, typemap: Any, signature: Any) -> str | None:
    function, named = called(call, typemap), dict(call.kws)
    if function is round and len(call.args) + len(named) > 1:
        return "Python and NumPy round to decimals differently; use np.round"
    if function is abs and types.unliteral(typemap[call.args[0].name]) == types.boolean:
        return "abs(True) is 1 in Python, and True in NumPy; write int(...)"
    if function in (np.argsort, "array.argsort"):
        order = typemap[named["kind"].name] if "kind" in named else None
        if getattr(order, "literal_value", None) not in _STABLE:
            return 'NumPy and Numba sort ties differently; give argsort kind="mergesort"'
    if function is np.argpartition:
        return 'NumPy and Numba partition differently; use argsort with kind="mergesort"'
    for argument, taken in zip(call.args, signature.args, strict=False):
        if isinstance(typemap[argument.name], types.Float) and is_whole(taken):
            return "a float is given where a whole number is needed"
    return None
