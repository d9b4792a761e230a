"""Questions about users' code once Numba has found its types."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.np.numpy_support import as_dtype, from_dtype

_KEEPING_THE_TYPE = (abs, max, min, sum)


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


def narrow_variables(function: Any, typemap: Any) -> dict[str, Any]:
    """The variables to which NumPy may give a narrow type such as int32 where Numba gives a wider one, by name.

    In NumPy, `n + 1` is as narrow as n, and wraps round. Checking that the value fits keeps the two the same.
    """
    narrow = {name: number_type(kind) for name, kind in typemap.items() if _is_narrow(number_type(kind))}
    derived: dict[str, Any] = {}
    assignments = [statement for statement in statements(function) if isinstance(statement, ir.Assign)]
    for _ in assignments:  # each pass but the last adds a variable
        known = len(derived)
        for assignment in assignments:
            name, kind = assignment.target.name, number_type(typemap[assignment.target.name])
            kinds = [narrow[operand.name] for operand in _operands(assignment.value, typemap) if operand.name in narrow]
            if kinds and isinstance(kind, types.Integer) and name not in derived:
                common = from_dtype(np.result_type(*map(as_dtype, kinds)))
                if _is_narrow(common):
                    narrow[name] = derived[name] = common
        if len(derived) == known:
            break
    return derived


def _is_narrow(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and kind != types.int64


def _operands(value: Any, typemap: Any) -> list[Any]:
    """The variables whose type NumPy passes on to this value."""
    if isinstance(value, ir.Var):
        return [value]
    operation = getattr(value, "op", None)
    if operation in ("binop", "inplace_binop"):
        return [value.lhs, value.rhs]
    if operation == "unary" or (operation in ("getitem", "static_getitem") and number_type(typemap[value.value.name])):
        return [value.value]
    if operation == "call":
        function = called(value, typemap)
        return list(value.args) if function in _KEEPING_THE_TYPE or isinstance(function, np.ufunc) else []
    return []
