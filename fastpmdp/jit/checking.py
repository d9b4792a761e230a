"""The way through Numba for users' code: its usual passes, with ours among them."""

import functools
import operator
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import analysis, ir, ir_utils
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NativeLowering, NopythonRewrites, NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate
from numba.core.untyped_passes import MakeFunctionToJitFunction
from numba.extending import overload, register_jitable

from ..arrays import Array
from . import arithmetic, guards, origins, structs, typed
from .typed import called, is_whole, number_type, statements

wider: dict[tuple[str, str], type] = {}
"""By (token, field): the type for a field that starts as a flag or an integer, and is then given more."""

_OPTIONS = {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_OPERATORS = {pow: operator.pow} | {
    function: function
    for function in (operator.pow, operator.add, operator.sub, operator.mul, operator.lshift, operator.rshift)
}


def checked(function: FunctionType, like_python: bool = True, error_model: str = "python") -> Any:
    """A function for compiled code to call. It checks indices and recursion, and its errors have their lines.

    With `like_python` it also gives Python's numbers or an error. Without, its arithmetic is Numba's.
    """
    pipeline = _PythonCompiler if like_python else _GuardedCompiler
    return numba.njit(pipeline_class=pipeline, error_model=error_model, _nrt=True, **_OPTIONS)(function)


class _GuardedCompiler(CompilerBase):
    like_python = False

    def compile_extra(self, function: FunctionType) -> Any:
        """Only this setting reaches into Numba's versions of NumPy's functions, and overrules NUMBA_BOUNDSCHECK=0."""
        before = numba.config.BOUNDSCHECK
        if not origins.is_ours(function):
            numba.config.BOUNDSCHECK = 1  # no other thread compiles meanwhile
        try:
            return super().compile_extra(function)
        finally:
            numba.config.BOUNDSCHECK = before

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_BeforeTyping, MakeFunctionToJitFunction)
        passes.add_pass_after(_AfterTyping, NopythonTypeInference)
        ours = (
            {NativeLowering: _Lowering, NopythonRewrites: _Fusing} if self.like_python else {NativeLowering: _Guarding}
        )
        passes.passes = [(ours.get(step, step), text) for step, text in passes.passes]
        passes.finalize()
        return [passes]


class _PythonCompiler(_GuardedCompiler):
    like_python = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Guarding(NativeLowering):
    _name = "fastpmdp_guarding"
    lowering_class = guards.Guarded


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "fastpmdp_lowering"
    lowering_class = arithmetic.LikePython


@register_pass(mutates_CFG=True, analysis_only=False)
class _Fusing(NopythonRewrites):
    """Numba fuses an expression of arrays into one loop of scalars, which runs where the expression ends.

    That follows NumPy only for floats, and only if no call within the expression changes an array.
    """

    _name = "fastpmdp_fusing"

    def run_pass(self, state: Any) -> bool:
        for statement in statements(state.func_ir):
            if isinstance(statement, ir.Assign) and _is_whole_array_arithmetic(statement, state.typemap):
                return False
        if any(_calls_within_arithmetic(block, state.typemap) for block in state.func_ir.blocks.values()):
            return False
        return super().run_pass(state)


def _calls_within_arithmetic(block: Any, typemap: Any) -> bool:
    """Whether a function of the user's is called, or an `out` is written, while a part of an expression waits."""
    waiting: set[str] = set()
    for assignment in block.find_insts(ir.Assign):
        value, target = assignment.value, assignment.target
        operation = getattr(value, "op", None)
        waiting -= {variable.name for variable in (value.list_vars() if operation else assignment.list_vars())}
        function = called(value, typemap) if operation == "call" else None
        is_ufunc = isinstance(function, np.ufunc)
        if waiting and operation == "call" and (function is None or (is_ufunc and len(value.args) > function.nin)):
            return True
        is_arithmetic = is_ufunc or operation in ("binop", "unary")
        if is_arithmetic and target.is_temp and isinstance(typemap[target.name], types.Array):
            waiting.add(target.name)
    return False


def _is_whole_array_arithmetic(assignment: Any, typemap: Any) -> bool:
    kind = typemap[assignment.target.name]
    is_operation = getattr(assignment.value, "op", None) in ("binop", "unary", "call")
    return is_operation and isinstance(kind, types.Array) and is_whole(kind.dtype)


@register_pass(mutates_CFG=True, analysis_only=False)
class _BeforeTyping(FunctionPass):
    _name = "fastpmdp_before_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        _check_lambdas(function, state.pipeline.like_python)
        if state.pipeline.like_python:
            _spell_out_operators(function)
            _make_negative_powers_real(function)
            _check_unbound_variables(function)
            _replace_operators(function, _FOR_FLAGS)
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


def _check_lambdas(function: Any, like_python: bool) -> None:
    """Numba has just made each lambda that is passed on a compiled function of the ordinary, unchecked kind."""
    for statement in statements(function):
        value = getattr(statement, "value", None)
        if isinstance(value, ir.Global) and hasattr(value.value, "py_func") and not _is_checked(value.value):
            is_lambda = value.name not in function.func_id.func.__globals__
            if is_lambda:
                statement.value = ir.Global(value.name, checked(value.value.py_func, like_python), value.loc)


def _is_checked(dispatcher: Any) -> bool:
    return issubclass(dispatcher._compiler.pipeline_class, _GuardedCompiler)


def _spell_out_operators(function: Any) -> None:
    """Turn `pow(a, b)` into `a ** b`, and likewise the functions of the module `operator`."""
    for statement in statements(function):
        call: Any = getattr(statement, "value", None)
        if getattr(call, "op", None) == "call" and len(call.args) == 2 and not (call.kws or call.vararg):
            callee = _constant(function, call.func)
            if callable(callee) and callee in _OPERATORS:
                statement.value = ir.Expr.binop(_OPERATORS[callee], *call.args, call.loc)


def _keeping_flags(operation: Any) -> Any:
    """An operator to stand in for `operation` while types are found, which makes a flag of two flags.

    In NumPy their sum or product is a flag again, so that `a * b + c` is as doubtful as `a + c`.
    """

    class Typing(AbstractTemplate):
        key = operation

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            signature = self.context.resolve_function_type(self.context.resolve_value_type(operation), arguments, {})
            are_flags = all(types.unliteral(argument) == types.boolean for argument in arguments)
            return signature.replace(return_type=types.boolean) if are_flags else signature

    return types.Function(Typing)


_FOR_FLAGS = {op: _keeping_flags(op) for op in (operator.add, operator.iadd, operator.mul, operator.imul)}


def _replace_operators(function: Any, replacements: dict[Any, Any]) -> None:
    for statement in statements(function):
        value: Any = getattr(statement, "value", None)
        if getattr(value, "op", None) in ("binop", "inplace_binop"):
            value.fn = replacements.get(value.fn, value.fn)


def _constant(function: Any, variable: Any) -> Any:
    """The value of a constant, a global, or a module's attribute. For any other variable, None."""
    definition = ir_utils.guard(ir_utils.get_definition, function, variable)
    if isinstance(definition, ir.Const | ir.Global | ir.FreeVar):
        return definition.value
    if getattr(definition, "op", None) == "getattr":
        return getattr(_constant(function, definition.value), definition.attr, None)
    return None


def _make_negative_powers_real(function: Any) -> None:
    """Turn `a ** -k` into `a ** (-k * 1.0)`. In Python it is a float, and in Numba it would be the whole number 0."""
    for block in function.blocks.values():
        for statement in list(block.body):
            power: Any = getattr(statement, "value", None)
            is_power = getattr(power, "op", None) in ("binop", "inplace_binop")
            if is_power and power.fn in (operator.pow, operator.ipow) and _has_minus_sign(function, power.rhs):
                one = _insert(block, statement, ir.Const(1.0, power.loc))
                power.rhs = _insert(block, statement, ir.Expr.binop(operator.mul, power.rhs, one, power.loc))
                power.static_rhs = ir.UNDEFINED


def _has_minus_sign(function: Any, variable: Any) -> bool:
    definition = ir_utils.guard(ir_utils.get_definition, function, variable)
    if getattr(definition, "op", None) == "unary":
        return definition.fn is operator.neg
    value = _constant(function, variable)
    return isinstance(value, int) and value < 0


def _insert(block: Any, before: Any, value: Any, target: Any = None) -> Any:
    """Assign a value to a variable, by default a new one, just before a statement."""
    target = target or block.scope.redefine("$checking", before.loc)
    position = next(i for i, statement in enumerate(block.body) if statement is before)
    block.body.insert(position, ir.Assign(value, target, before.loc))
    return target


@register_jitable
def _check_bound(is_bound: bool) -> None:
    if not is_bound:
        raise UnboundLocalError("a local variable is read before it has been given a value")


def _check_unbound_variables(function: Any) -> None:
    """Give a flag to each variable that some path reads before it is set. Numba would read it as 0."""
    blocks = function.blocks
    entry = blocks[min(blocks)]
    for name in sorted(name for name in _read_before_set(blocks) if not name.startswith("$")):
        flag = entry.scope.redefine(f"{name}_is_bound", entry.loc)
        for block in blocks.values():
            for statement in list(block.body):
                if _reads(statement, name):
                    check = _insert(block, statement, ir.Global("check_bound", _check_bound, statement.loc))
                    _insert(block, statement, ir.Expr.call(check, [flag], (), statement.loc))
                if isinstance(statement, ir.Assign) and statement.target.name == name:
                    _insert(block, statement, ir.Const(True, statement.loc), flag)
        _insert(entry, entry.body[0], ir.Const(False, entry.loc), flag)


def _read_before_set(blocks: Any) -> set[str]:
    uses = analysis.compute_use_defs(blocks)
    needed = {label: set(names) for label, names in uses.usemap.items()}  # on entering each block
    for _ in blocks:  # each pass carries a name at least one block further back
        for label, block in blocks.items():
            for following in block.terminator.get_targets():
                needed[label] |= needed[following] - uses.defmap[label]
    return needed[min(blocks)]


def _reads(statement: Any, name: str) -> bool:
    if not isinstance(statement, ir.Assign):
        return any(variable.name == name for variable in statement.list_vars())
    if isinstance(statement.value, ir.Var):  # from Python 3.12 a comprehension sets its variable aside, bound or not
        is_set_aside = statement.target.is_temp and not statement.target.name.startswith("$phi")
        return statement.value.name == name and not is_set_aside
    return isinstance(statement.value, ir.Expr) and any(v.name == name for v in statement.value.list_vars())


@register_pass(mutates_CFG=True, analysis_only=False)
class _AfterTyping(FunctionPass):
    _name = "fastpmdp_after_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        typed.refuse_unsafe(state.func_ir, state.typemap)
        if state.pipeline.like_python:
            _replace_operators(state.func_ir, {stand_in: op for op, stand_in in _FOR_FLAGS.items()})
            typed.refuse_unlike_python(state.func_ir, state.typemap, state.calltypes)
            _part_operands_from_targets(state)
        _check_fields(state.func_ir, state.typemap)
        return True


@register_jitable(_nrt=True)
def _may_overlap(one: Array, other: Array) -> bool:
    reach = 0  # bytes from their first elements within which both lie
    for axis in range(one.ndim):
        reach += abs(one.strides[axis]) * one.shape[axis]
    for axis in range(other.ndim):
        reach += abs(other.strides[axis]) * other.shape[axis]
    return bool(abs(np.int64(one.ctypes.data) - np.int64(other.ctypes.data)) < reach)


def _apart(target: Array, operand: Array) -> Array:
    """An operand, copied if writing `target` could change it, as NumPy does it. The copy has the same layout."""
    raise NotImplementedError


@overload(_apart, strict=False, jit_options={"_nrt": True, "forceinline": True})
def _compiled_apart(target: Any, operand: Any) -> Any:
    if operand.layout == "F":
        return lambda target, operand: operand.T.copy().T if _may_overlap(target, operand) else operand
    return lambda target, operand: operand.copy() if _may_overlap(target, operand) else operand


def _part_operands_from_targets(state: Any) -> None:
    """NumPy reads every operand before it writes an array, as in `a[1:] += a[:-1]`. Numba reads as it writes."""
    apart = state.typingctx.resolve_value_type(_apart)

    def parted(block: Any, statement: Any, target: Any, operand: Any) -> Any:
        kinds = state.typemap[target.name], state.typemap[operand.name]
        if not all(isinstance(kind, types.Array) for kind in kinds):
            return operand
        function = _insert(block, statement, ir.Global("apart", _apart, statement.loc))
        call = ir.Expr.call(function, [target, operand], (), statement.loc)
        separate = _insert(block, statement, call)
        state.typemap[function.name], state.typemap[separate.name] = apart, kinds[1]
        state.calltypes[call] = apart.get_call_type(state.typingctx, kinds, {})
        return separate

    for block in state.func_ir.blocks.values():
        for statement in list(block.body):
            part = functools.partial(parted, block, statement)
            value: Any = getattr(statement, "value", None)
            operation = getattr(value, "op", None)
            if isinstance(statement, ir.SetItem):
                statement.value, statement.index = (
                    part(statement.target, value),
                    part(statement.target, statement.index),
                )
            elif operation == "inplace_binop":
                value.rhs = part(value.lhs, value.rhs)
            elif operation == "call":
                outputs = _outputs(value, state.typemap, state.calltypes[value])
                for output in outputs.values():
                    value.args = [x if i in outputs else part(output, x) for i, x in enumerate(value.args)]
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)


def _outputs(call: Any, typemap: Any, signature: Any) -> dict[object, Any]:
    """The arguments into which a function of NumPy's writes its result, by their place or keyword."""
    function, arguments = called(call, typemap), dict(enumerate(call.args)) | dict(call.kws)
    if isinstance(function, np.ufunc):
        places = list(range(function.nin, function.nargs))
    else:
        names = signature.pysig.parameters if function and signature.pysig else ()
        places = [place for place, name in enumerate(names) if name == "out"]
    return {place: arguments[place] for place in (*places, "out") if function and place in arguments}


def _check_fields(function: Any, typemap: Any) -> None:
    """Numba would round `self.total += 0.5` to the integer that the field started as. Note a type that holds it."""
    faults = []
    for statement in statements(function):
        if isinstance(statement, ir.SetAttr) and isinstance(owner := typemap[statement.target.name], structs.Struct):
            field, given = owner.members[statement.attr], types.unliteral(typemap[statement.value.name])
            if not owner.changes:
                raise typed.refusal(f"{statement.attr} is a field of a NamedTuple; keep it in an array", statement)
            if _can_hold(field, given):
                continue
            if isinstance(field, types.Array):
                raise typed.refusal(structs.REPLACED.format(statement.attr), statement)
            if _is_number(field) and _is_number(given):
                wider[owner.token, statement.attr] = int if is_whole(given) else float
            reason = f"self.{statement.attr} starts as {field} and is given {given}; start it as what it will hold"
            faults.append(typed.refusal(reason, statement))
    if faults:
        raise faults[0]


def _is_number(kind: Any) -> bool:
    return number_type(kind) == kind


def _can_hold(field: Any, given: Any) -> bool:
    if _is_number(field) and _is_number(given):
        if isinstance(field, types.Float) or given in (field, types.boolean):
            return True
        return field == types.int64 and is_whole(given)
    if isinstance(field, types.Array) and isinstance(given, types.Array):  # `self.q *= 2` assigns the same array
        return field in (given, given.copy(layout="A"))
    return isinstance(field, types.BaseTuple) and field == given
