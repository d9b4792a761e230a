"""Python's arithmetic in users' compiled code. Where Numba's differs, this gives Python's number, or raises."""

import functools
import inspect
import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.np.numpy_support import as_dtype, from_dtype

from ..arrays import Array
from . import generators
from .guards import Guarded
from .typed import called, is_whole, number_type, refusal, statements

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


def new_array(size: Any, like: Any) -> Array:
    return np.full(size, like)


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


_INT, _FLOAT = types.int64, types.float64
_WITH_OVERFLOW = {
    operator.add: "sadd_with_overflow",
    operator.sub: "ssub_with_overflow",
    operator.mul: "smul_with_overflow",
}
_WHOLE = {
    operator.pow: whole_power,
    operator.lshift: shift_left,
    operator.rshift: shift_right,
    operator.floordiv: floor_divide,
}
_TO_WHOLE = (int, round, math.floor, math.ceil, math.trunc)
_QUICKER = {
    np.argmax: first_largest,
    "array.argmax": first_largest,
    np.max: largest,
    "array.max": largest,
}
_KEEPING_THE_TYPE = (abs, max, min, sum)


def _narrow_variables(function: Any, typemap: Any) -> dict[str, Any]:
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


class LikePython(Guarded):
    """Writes a function's machine code with the guards, and with the functions above in place of Numba's operations."""

    def init(self) -> None:
        super().init()
        self.narrow = _narrow_variables(self.func_ir, self.fndesc.typemap)

    def check_before(self, statement: Any) -> None:
        super().check_before(statement)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem) and self._is_array(statement.target):
            self._check_conversion(statement.value, self.kind(statement.target).dtype)

    def _number(self, variable: ir.Var) -> Any:
        """The type of a variable that holds one number, or else None."""
        return None if self._is_array(variable) else number_type(self.kind(variable))

    def _whole(self, variable: ir.Var) -> tuple[Any, Any]:
        kind, value = self.typed(variable, _INT)
        if self._number(variable) == types.uint64:
            self._raise_if(self.builder.icmp_signed("<", value, value.type(0)))
        return kind, value

    def _raise_if(self, overflows: Any) -> None:
        with cgutils.if_unlikely(self.builder, overflows):
            self.call_conv.return_user_exc(self.builder, OverflowError, (TOO_LARGE,))

    def _check_fits(self, number: tuple[Any, Any], kind: Any) -> None:
        bounds = [(_INT, self.context.get_constant(_INT, x)) for x in (kind.minval, min(kind.maxval, _INT.maxval))]
        check = check_all_fit if isinstance(number[0], types.Array) else check_fits
        self.run(check, types.none, number, *bounds)

    def _check_conversion(self, variable: ir.Var, kind: Any) -> None:
        """Before a variable becomes a number of this type."""
        given = self._number(variable)
        if not isinstance(kind, types.Integer) or given in (None, kind, types.boolean):
            return
        if isinstance(given, types.Float):
            self.run(check_convertible, types.none, self.typed(variable, _FLOAT))
        number = self._whole(variable)
        if kind != _INT:
            self._check_fits(number, kind)

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        value = super().lower_assign(kind, statement)
        narrow = self.narrow.get(statement.target.name)
        if narrow and getattr(statement.value, "op", None) in ("binop", "inplace_binop", "unary", "call"):
            kind = types.unliteral(kind)
            if isinstance(kind, types.Array):
                self._check_fits((kind, value), narrow)
            else:
                self._check_fits((_INT, self.context.cast(self.builder, value, kind, _INT)), narrow)
        return value

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        if expr.op == "unary" and expr.fn is operator.neg and is_whole(self._number(expr.value)):
            zero = (_INT, self.context.get_constant(_INT, 0))
            return self._whole_result(operator.sub, zero, self._whole(expr.value), kind)
        return super().lower_expr(kind, expr)

    def lower_binop(self, kind: Any, expr: Any, operation: Any) -> Any:
        plain = expr.immutable_fn if expr.op == "inplace_binop" else expr.fn
        left, right = self._number(expr.lhs), self._number(expr.rhs)
        if is_whole(left) and is_whole(right) and (plain in _WITH_OVERFLOW or plain in _WHOLE):
            if plain is operator.add and left == right == types.boolean:
                self.run(check_flags, types.none, self.typed(expr.lhs, left), self.typed(expr.rhs, right))
            return self._whole_result(plain, self._whole(expr.lhs), self._whole(expr.rhs), kind)
        if plain is operator.pow and left and right:
            power = self.run(real_power, _FLOAT, self.typed(expr.lhs, _FLOAT), self.typed(expr.rhs, _FLOAT))
            return self.context.cast(self.builder, power, _FLOAT, kind)
        if plain is operator.pow:
            self._check_exponents(expr.lhs, expr.rhs)
        return super().lower_binop(kind, expr, operation)

    def _whole_result(self, operation: Any, left: tuple[Any, Any], right: tuple[Any, Any], kind: Any) -> Any:
        if operation in _WITH_OVERFLOW:
            pair = getattr(self.builder, _WITH_OVERFLOW[operation])(left[1], right[1])
            self._raise_if(self.builder.extract_value(pair, 1))
            result = self.builder.extract_value(pair, 0)
        else:
            result = self.run(_WHOLE[operation], _INT, left, right)
        return self.context.cast(self.builder, result, _INT, kind)

    def _check_exponents(self, base: ir.Var, exponent: ir.Var) -> None:
        if is_whole(number_type(self.kind(base))) and is_whole(number_type(self.kind(exponent))):
            self.run(check_exponents, types.none, self.typed(exponent))

    def lower_call(self, kind: Any, expr: Any) -> Any:
        function, arguments = called(expr, self.fndesc.typemap), expr.args
        result = self.fndesc.calltypes[expr].return_type
        if function in (max, min) and result == _FLOAT and (numbers := self._listed(expr)):
            return self.context.cast(self.builder, self._extreme(function, numbers), _FLOAT, kind)
        if function in _QUICKER and (row := self._only_row(expr)):
            return self.context.cast(self.builder, self.run(_QUICKER[function], result, row), result, kind)
        if arguments and (function in _TO_WHOLE or isinstance(function, types.Integer)):
            self._check_conversion(arguments[0], result)
        elif function is np.power:
            self._check_exponents(*arguments[:2])
        elif isinstance(function, str) and (name := function.removeprefix("rng.")) in generators.CONDITIONS:
            return self.context.cast(self.builder, self._draw(name, expr), result, kind)
        value = super().lower_call(kind, expr)
        if getattr(function, "__module__", None) == "math" and kind == _FLOAT and 1 <= len(arguments) <= 2:
            x, y = self.typed(arguments[0], _FLOAT), self.typed(arguments[-1], _FLOAT)
            self.run(check_math, types.none, (_FLOAT, value), x, y)
        elif function is abs and kind == _INT:
            self._raise_if(self.builder.icmp_signed("<", value, value.type(0)))
        return value

    def _listed(self, expr: Any) -> list[Any]:
        """As floats, the numbers of `max(a, b)` or of `max((a, b))`. For any other call, none."""
        if len(expr.args) > 1 and not expr.vararg:
            return [self.typed(argument, _FLOAT)[1] for argument in expr.args]
        if len(expr.args) + bool(expr.vararg) > 1:
            return []
        kind, value = self.typed(expr.vararg or expr.args[0])
        if not isinstance(kind, types.BaseTuple):
            return []
        parts = zip(cgutils.unpack_tuple(self.builder, value), kind, strict=True)
        return [self.context.cast(self.builder, part, own, _FLOAT) for part, own in parts]

    def _extreme(self, function: Any, numbers: list[Any]) -> Any:
        """Python keeps the first number until a later one beats it, and so passes over a later NaN."""
        best = numbers[0]
        for number in numbers[1:]:
            beats = self.builder.fcmp_ordered(">" if function is max else "<", number, best)
            best = self.builder.select(beats, number, best)
        return best

    def _only_row(self, expr: Any) -> tuple[Any, Any] | None:
        """The array of `f(row)` or `row.f()`, if it is a row of floats."""
        callee = self.typeof(expr.func.name)
        if expr.kws or expr.vararg:
            return None
        if isinstance(callee, types.BoundFunction):
            operands = [(callee.this, self.loadvar(expr.func.name)), *map(self.typed, expr.args)]
        else:
            operands = list(map(self.typed, expr.args))
        kind = operands[0][0]
        is_row = isinstance(kind, types.Array) and kind.ndim == 1 and kind.dtype == _FLOAT
        return operands[0] if is_row and len(operands) == 1 else None

    def _draw(self, name: str, expr: Any) -> Any:
        """`rng.name(parameters, size)`, by NumPy's own sampler."""
        if name not in generators.EXPORTED:
            raise refusal(f"this NumPy does not offer its sampler for rng.{name} to compiled code", expr)
        context, builder = self.context, self.builder
        signature, condition = self.fndesc.calltypes[expr], generators.CONDITIONS[name]
        values = self.fold_call_args(self.typeof(expr.func.name), signature, expr.args, expr.vararg, expr.kws)
        given = dict(zip(signature.pysig.parameters, zip(signature.args, values, strict=True), strict=True))
        parameters = []
        for parameter in inspect.signature(condition).parameters:
            own, value = given[parameter]
            taken = _INT if (name, parameter) == ("binomial", "n") else _FLOAT
            if isinstance(own, types.Omitted):
                own, value = taken, context.get_constant(taken, own.value)
            parameters.append((taken, context.cast(builder, value, own, taken)))
        with cgutils.if_unlikely(builder, builder.not_(self.run(condition, types.boolean, *parameters))):
            message = f"rng.{name} is given a parameter that is NaN, or outside its range"
            self.call_conv.return_user_exc(builder, ValueError, (message,))

        result, number = signature.return_type, number_type(signature.return_type)
        rng, numbers = self.loadvar(expr.func.name), [value for _, value in parameters]
        draw = functools.partial(generators.draw, context, builder, name, rng, numbers, context.get_value_type(number))
        if result == number:
            return draw()
        draws = self.run(new_array, result, given["size"], (number, context.get_constant(number, 0)))
        array = context.make_array(result)(context, builder, draws)
        with cgutils.for_range(builder, array.nitems) as loop:
            builder.store(draw(), builder.gep(array.data, [loop.index]))
        return draws
