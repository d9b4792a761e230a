"""Turning users' typed code into machine code that fails where Numba's would crash, or give another number."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler import Flags
from numba.core.lowering import Lower

from . import arithmetic, failures, generators, origins, refusals
from .typed import called, is_whole, narrow_variables, number_type

_INT, _FLOAT = types.int64, types.float64
_WITH_OVERFLOW = {
    operator.add: "sadd_with_overflow",
    operator.sub: "ssub_with_overflow",
    operator.mul: "smul_with_overflow",
}
_WHOLE = {
    operator.pow: arithmetic.whole_power,
    operator.lshift: arithmetic.shift_left,
    operator.rshift: arithmetic.shift_right,
    operator.floordiv: arithmetic.floor_divide,
}
_TO_WHOLE = (int, round, math.floor, math.ceil, math.trunc)
_QUICKER = {
    np.argmax: arithmetic.first_largest,
    "array.argmax": arithmetic.first_largest,
    np.max: arithmetic.largest,
    "array.max": arithmetic.largest,
}


class Guarded(Lower):
    """Numba's arithmetic, but no index, recursion or loop can end or hang the process, and an error has its line.

    Our own functions have no endless loops, and leave the line to the user's code that called them.
    """

    def init(self) -> None:
        super().init()
        self.is_users = not origins.is_ours(self.func_ir.func_id.func)
        self.watch = None
        self.jumps_back = {  # every loop has one
            id(block.terminator)
            for label, block in self.blocks.items()
            if any(target <= label for target in block.terminator.get_targets())
        }

    def lower_inst(self, statement: Any) -> None:
        blocks = self.builder.function.blocks
        current, known = self.builder.block, len(blocks)
        self.check_before(statement)
        if self.is_users and id(statement) in self.jumps_back:
            self._let_python_in()
        super().lower_inst(statement)
        if isinstance(statement, ir.Return) or not self.is_users:
            return
        for block in (current, *blocks[known:]):
            if isinstance(block.terminator, llvm.Ret):  # which can only be a way out with an error
                builder = llvm.IRBuilder()
                builder.position_before(block.terminator)
                failures.note_place(self.context, builder, failures.place(self.loc.filename, self.loc.line))

    def _let_python_in(self) -> None:
        self.watch = self.watch or failures.new_watch(self.builder)
        with failures.after_a_tick(self.builder, self.watch) as listener:
            self.run(failures.call_listener, types.none, (_INT, listener))

    def check_before(self, statement: Any) -> None:
        """Write the checks that Numba leaves out even when it checks bounds."""
        expr: Any = getattr(statement, "value", None)
        operation = getattr(expr, "op", None)
        if isinstance(statement, ir.SetItem):
            self._check_masks(statement.target, statement.index)
        elif operation == "getitem":
            self._check_masks(expr.value, expr.index)
        elif operation == "inplace_binop":
            self._check_broadcast(expr.lhs, [expr.rhs])
        elif operation == "call" and isinstance(function := called(expr, self.fndesc.typemap), np.ufunc):
            for output in expr.args[function.nin :]:
                self._check_broadcast(output, expr.args[: function.nin])

    def _check_broadcast(self, target: ir.Var, operands: list[ir.Var]) -> None:
        for operand in operands:
            if self._is_array(target) and self._is_array(operand) and self.kind(operand).ndim:
                self.run(arithmetic.check_broadcast, types.none, self.typed(target), self.typed(operand))

    def _check_masks(self, array: ir.Var, index: ir.Var) -> None:
        if not self._is_array(array):
            return
        kind, value = self.typed(index)
        several = isinstance(kind, types.BaseTuple)
        kinds = list(kind) if several else [kind]
        if not any(isinstance(part, types.Array) and part.dtype == types.boolean for part in kinds):
            return
        values = cgutils.unpack_tuple(self.builder, value) if several else [value]
        shape = self.context.make_array(self.kind(array))(self.context, self.builder, self.loadvar(array.name)).shape
        sizes, axis = cgutils.unpack_tuple(self.builder, shape), 0
        for position, (part, item) in enumerate(zip(kinds, values, strict=True)):
            if isinstance(part, types.Array) and part.dtype == types.boolean:
                self.run(arithmetic.check_mask, types.none, (part, item), (_INT, sizes[axis]))
            if part == types.ellipsis:
                axis = len(sizes) - sum(later != types.none for later in kinds[position + 1 :])
            elif part != types.none:
                axis += 1

    def _lower_call_RecursiveCall(self, callee: Any, expr: Any, signature: Any) -> Any:
        """Numba's own leaves such a call to be linked at run time, which crashes a kernel that comes from the cache."""
        dispatcher = callee.dispatcher_type.dispatcher
        if finished := dispatcher.overloads.get(signature.args):
            self.context.add_linking_libs([finished.library])
            target = finished.fndesc
        elif dispatcher.py_func is self.func_ir.func_id.func and signature.args == self.fndesc.argtypes:
            target = self.fndesc
        else:
            raise refusals.refusal("calls go round in a ring; a function may only call itself, on like types", expr)
        arguments = self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws)
        self._let_python_in()
        with failures.one_level_deeper(self.context, self.builder):
            return self.context.call_internal(self.builder, target, signature, arguments)

    def kind(self, variable: ir.Var) -> Any:
        return types.unliteral(self.typeof(variable.name))

    def _is_array(self, variable: ir.Var) -> bool:
        return isinstance(self.kind(variable), types.Array)

    def typed(self, variable: ir.Var, kind: Any = None) -> tuple[Any, Any]:
        """A variable's type and value, converted to `kind` if that is given."""
        own = self.typeof(variable.name)
        kind = kind or types.unliteral(own)
        return kind, self.context.cast(self.builder, self.loadvar(variable.name), own, kind)

    def run(self, function: Callable[..., Any], result: Any, *arguments: tuple[Any, Any]) -> Any:
        """Compile a Python function into this place, with these (type, value) as its arguments."""
        kinds, values = zip(*arguments, strict=True)
        flags = Flags()
        flags.nrt = flags.forceinline = True
        signature = result(*kinds)
        compiled = self.context.compile_subroutine(self.builder, function, signature, flags=flags)
        return self.context.call_internal(self.builder, compiled.fndesc, signature, values)


class LikePython(Guarded):
    """Also gives the number that Python gives, or an error."""

    def init(self) -> None:
        super().init()
        self.narrow = narrow_variables(self.func_ir, self.fndesc.typemap)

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
            self.call_conv.return_user_exc(self.builder, OverflowError, (arithmetic.TOO_LARGE,))

    def _check_fits(self, number: tuple[Any, Any], kind: Any) -> None:
        bounds = [(_INT, self.context.get_constant(_INT, x)) for x in (kind.minval, min(kind.maxval, _INT.maxval))]
        check = arithmetic.check_all_fit if isinstance(number[0], types.Array) else arithmetic.check_fits
        self.run(check, types.none, number, *bounds)

    def _check_conversion(self, variable: ir.Var, kind: Any) -> None:
        """Before a variable becomes a number of this type."""
        given = self._number(variable)
        if not isinstance(kind, types.Integer) or given in (None, kind, types.boolean):
            return
        if isinstance(given, types.Float):
            self.run(arithmetic.check_convertible, types.none, self.typed(variable, _FLOAT))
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
                self.run(arithmetic.check_flags, types.none, self.typed(expr.lhs, left), self.typed(expr.rhs, right))
            return self._whole_result(plain, self._whole(expr.lhs), self._whole(expr.rhs), kind)
        if plain is operator.pow and left and right:
            power = self.run(arithmetic.real_power, _FLOAT, self.typed(expr.lhs, _FLOAT), self.typed(expr.rhs, _FLOAT))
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
            self.run(arithmetic.check_exponents, types.none, self.typed(exponent))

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
            self.run(arithmetic.check_math, types.none, (_FLOAT, value), x, y)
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
            raise refusals.refusal(f"this NumPy does not offer its sampler for rng.{name} to compiled code", expr)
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
        draws = self.run(arithmetic.new_array, result, given["size"], (number, context.get_constant(number, 0)))
        array = context.make_array(result)(context, builder, draws)
        with cgutils.for_range(builder, array.nitems) as loop:
            builder.store(draw(), builder.gep(array.data, [loop.index]))
        return draws
