"""Handing a nest of Python state to a kernel as one pointer.

Numba passes a NamedTuple as all the words of all its arrays, hundreds in all, through every call. That is slow to
compile and slow to run. A pinned object is one block with a slot for each field, which a kernel reads where it
uses it. Arrays are shared, never copied, and carry no reference count: the `Pinned` keeps them alive.
"""

import ctypes
import functools
import hashlib
import struct
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    overload_method,
    register_model,
    unbox,
)

from ..inputs.checks import InputError
from . import generators, origins
from .digest import revision
from .kernels import INLINE_OPTIONS

REPLACED = "compiled code cannot replace the array self.{0}; write into it, as in self.{0}[:] = ..."
_WORD, _BYTES = ir.IntType(64), ir.IntType(8).as_pointer()
# Words of NumPy's PyArrayObject after the object's header, which its C interface fixes.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + word for word in (0, 2, 3))
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}
# The codes of `struct`, by NumPy's kind and size. NumPy's own codes name C types, whose sizes differ between machines.
_CODES = {
    "b": {1: "?"},
    "i": {1: "b", 2: "h", 4: "i", 8: "q"},
    "u": {1: "B", 2: "H", 4: "I", 8: "Q"},
    "f": {4: "f", 8: "d"},
}
_classes: dict[str, type] = {}
_known: dict[tuple[Any, ...], tuple["Struct", struct.Struct]] = {}


class Struct(types.Type):
    """The type of a pinned object. `token` stands for its class and, if that is a user's, for the class's code.

    Unless it is `Trusted`, its methods are compiled with checks: see `classes`.
    """

    def __init__(self, token: str, members: tuple[tuple[str, Any], ...], mutable: bool) -> None:
        self.token, self.members, self.changes = token, dict(members), mutable
        self.slots, slot = {}, 0
        for name, kind in members:
            self.slots[name], slot = slot, slot + (len(kind) if isinstance(kind, types.BaseTuple) else 1)
        self.size = slot  # in words
        digest = hashlib.sha256(repr((type(self).__name__, token, members, mutable)).encode()).hexdigest()[:16]
        super().__init__(f"{token.partition(' ')[0]}_{digest}")

    @property
    def instance_class(self) -> type:
        return _classes.get(self.token, object)  # a link stands for no class


class Trusted(Struct):
    """The type of a pinned NamedTuple that no user's code has made. A kernel can call its methods, without checks.

    They are chosen when the kernel is compiled, so one loop serves every confidence set at no cost.
    """


class Pinned:
    """What a kernel gets in place of an object."""

    def __init__(self, kind: Struct, content: bytes, kept: list[Any]) -> None:
        self._numba_type_, self.kept = kind, kept
        self.block = bytearray(content or bytes(8))
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.block))


class _PinnedTuple(Pinned):
    """In Python it reads as the NamedTuple does."""

    original: Any

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self).get("original"), name)
        setattr(self, name, value)  # a tuple's fields never change, and the next look is then quick
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return pin, (self.original, isinstance(self._numba_type_, Trusted))


def _format(kind: Any) -> str:
    if isinstance(kind, types.BaseTuple):
        return "".join(map(_format, kind))
    if not isinstance(kind, types.Number | types.Boolean):
        return "Q"
    dtype = numba.np.numpy_support.as_dtype(kind)
    return _CODES[dtype.kind][dtype.itemsize] + "x" * (8 - dtype.itemsize)


def _is_scalar(value: object) -> bool:
    return type(value) in _SCALARS or isinstance(value, np.integer | np.bool_ | np.float32 | np.float64)


def is_plain(value: object) -> bool:
    """Whether a value can be pinned as it is."""
    if isinstance(value, np.ndarray):
        return type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject and value.dtype.isnative
    if type(value) is tuple:
        return bool(value) and all(map(_is_scalar, value))
    return value is None or isinstance(value, str | np.random.Generator) or _is_scalar(value)


def _kind(value: Any) -> Any:
    if isinstance(value, Pinned):
        return value._numba_type_
    if isinstance(value, str):
        return types.literal(value)
    if isinstance(value, tuple):
        return types.Tuple([_kind(part) for part in value])
    return (
        generators.TYPE if isinstance(value, np.random.Generator) else _SCALARS.get(type(value)) or numba.typeof(value)
    )


def token(cls: type) -> str:
    """A name for a class that changes when a user edits it. Numba would otherwise run what was there before."""
    name = f"{cls.__name__} {cls.__module__ if origins.is_ours(cls) else revision(cls)}"
    _classes[name] = cls
    return name


def pin_fields(
    name: str, items: Iterable[tuple[str, Any]], nested: Callable[[Any], Pinned], mutable: bool, trusted: bool = False
) -> Pinned:
    """Pin these (field, value), for the class with this `token`. `nested` pins a value that is an object itself."""
    key: list[Any] = [name, mutable, trusted]
    words: list[Any] = []
    kept = []
    for field, value in items:
        if isinstance(value, np.ndarray):
            key += field, value.dtype, value.ndim, value.flags.num & 0x503  # layout, aligned, writeable
            words.append(id(value))
        elif isinstance(value, Pinned):
            key += field, value._numba_type_.name
            words.append(value.address)
        elif isinstance(value, np.void) and value.base is not None and value.base.size == 1:
            key += field, value.dtype
            words.append(id(value.base))
        elif _is_scalar(value):
            key += field, type(value)
            words.append(value)
        elif type(value) is tuple and is_plain(value):
            key += field, tuple(map(type, value))
            words += value
        elif value is None or isinstance(value, str):
            key += field, (value,)
            words.append(0)
        elif isinstance(value, np.random.Generator):
            key += field, np.random.Generator
            words.append(generators.address(value))
        else:
            value = nested((field, value))
            key += field, value._numba_type_.name
            words.append(value.address)
        kept.append((field, value))
    if (known := _known.get(tuple(key))) is None:
        members = tuple((field, _kind(value)) for field, value in kept)
        kind = _trusted(name, members) if trusted else Struct(name, members, mutable)
        known = _known[tuple(key)] = kind, struct.Struct("=" + "".join(map(_format, kind.members.values())))
    return (Pinned if mutable else _PinnedTuple)(known[0], known[1].pack(*words), kept)


def _trusted(name: str, members: tuple[tuple[str, Any], ...]) -> Trusted:
    for base in _classes[name].__mro__:
        for method, value in vars(base).items():
            if isinstance(value, FunctionType) and not method.startswith("_"):
                _offer(method)
    return Trusted(name, members, False)


@functools.cache
def _offer(name: str) -> None:
    """Let kernels call the method of this name on any pinned NamedTuple that has one."""

    def method(self: Any, *arguments: Any) -> Any:
        return getattr(self, name)(*arguments)

    @overload(method, strict=False, jit_options=INLINE_OPTIONS)
    def find(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name)

    @overload_method(Trusted, name, strict=False, jit_options=INLINE_OPTIONS)
    def forward(self: Any, *arguments: Any) -> Any:
        return lambda self, *arguments: method(self, *arguments)


def _nested(item: tuple[str, Any], trusted: bool) -> Pinned:
    if not hasattr(item[1], "_fields"):
        raise InputError(f"{item[0]} is a {type(item[1]).__name__}; a kernel takes numbers, arrays and NamedTuples")
    return pin(item[1], trusted)


def unpinned(value: Any) -> Any:
    """The NamedTuple that `pin` was given. Any other value is returned as it is."""
    return value.original if isinstance(value, _PinnedTuple) else value


def pin(state: Any, trusted: bool = True) -> Any:
    """A NamedTuple of numbers, arrays, records and NamedTuples, as a kernel's argument. Pin once, and call often.

    A user's class is never `trusted`, and nor is all that it holds.
    """
    if numba.config.DISABLE_JIT:
        return state
    trusted = trusted and origins.is_ours(type(state))
    items = zip(state._fields, state if trusted else map(unpinned, state), strict=True)
    pinned: Any = pin_fields(token(type(state)), items, functools.partial(_nested, trusted=trusted), False, trusted)
    pinned.original = state
    return pinned


register_model(Struct)(models.OpaqueModel)
register_model(Trusted)(models.OpaqueModel)


@unbox(Struct)
def _unbox(kind: Struct, obj: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(obj, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return numba.extending.NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Struct

    def generic_resolve(self, kind: Struct, name: str) -> Any:
        return kind.members.get(name)


@infer_getattr
class _FieldsBeforeMethods(_Fields):
    key = Trusted


def _place(builder: Any, pointer: Any, slot: int, stored: Any) -> Any:
    words = builder.bitcast(pointer, _WORD.as_pointer())
    return builder.bitcast(
        builder.gep(words, [_WORD(slot) if isinstance(slot, int) else slot], inbounds=True), stored.as_pointer()
    )


def _load(builder: Any, pointer: Any, slot: int, stored: Any, fixed: bool = True) -> Any:
    value = builder.load(_place(builder, pointer, slot, stored))
    if fixed:  # so that a loop need not read it again after each write to an array
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _follow(builder: Any, pointer: Any, slot: int, size: int) -> Any:
    """Load a pointer to so many bytes. Knowing that they can be read, LLVM takes their loads out of a loop."""
    target = _load(builder, pointer, slot, _BYTES)
    for name, value in (("dereferenceable", size), ("align", 8)) if size else ():
        target.set_metadata(name, builder.module.add_metadata([_WORD(value)]))
    return target


def _array(context: Any, caller: Any, kind: Any, pointer: Any, slot: int) -> Any:
    """A view of the array in a slot. It is one small function for each type, since kernels read so many."""
    shared = ir.FunctionType(context.get_value_type(kind), [_BYTES, _WORD])
    function = cgutils.get_or_insert_function(
        caller.module, shared, f"fastpmdp_view_{hashlib.sha256(kind.name.encode()).hexdigest()[:12]}"
    )
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        source = _follow(builder, function.args[0], function.args[1], 8 * (_STRIDES + 1))
        array = context.make_array(kind)(context, builder)
        itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        shape, strides = (
            [_load(builder, sizes, axis, _WORD) for axis in range(kind.ndim)]
            for sizes in (_follow(builder, source, word, 8 * kind.ndim) for word in (_SHAPE, _STRIDES))
        )
        for axis in reversed(range(kind.ndim if kind.layout == "C" else 0)):
            strides[axis] = builder.mul(strides[axis + 1], shape[axis + 1]) if axis + 1 < kind.ndim else _WORD(itemsize)
        data = _load(builder, source, _DATA, array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
        builder.ret(array._getvalue())
    return caller.call(function, [pointer, _WORD(slot)])


def _read(context: Any, builder: Any, pointer: Any, slot: int, kind: Any, mutable: bool) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = [_read(context, builder, pointer, slot + i, part, mutable) for i, part in enumerate(kind)]
        return context.make_tuple(builder, kind, parts)
    if isinstance(kind, types.Number | types.Boolean):
        model = context.data_model_manager[kind]
        return model.from_data(builder, _load(builder, pointer, slot, model.get_data_type(), not mutable))
    if isinstance(kind, types.NoneType | types.StringLiteral):
        return context.get_dummy_value()
    if isinstance(kind, types.Array):
        return _array(context, builder, kind, pointer, slot)
    words = kind.size if isinstance(kind, Struct) else 4 if kind == generators.TYPE else _STRIDES + 1
    target = _follow(builder, pointer, slot, 8 * words)
    if isinstance(kind, types.Record):
        return _load(builder, target, _DATA, context.get_value_type(kind))
    return generators.borrow(context, builder, target) if kind == generators.TYPE else target


@lower_getattr_generic(Struct)
def _get(context: Any, builder: Any, kind: Struct, pointer: Any, name: str) -> Any:
    return _read(context, builder, pointer, kind.slots[name], kind.members[name], kind.changes)


@lower_setattr_generic(Struct)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (owner, kind), (pointer, value) = signature.args, arguments
    if not owner.changes:
        raise numba.core.errors.TypingError(f"the field {name} cannot be assigned")
    if isinstance(kind, types.Array):  # `self.q *= 2` ends by assigning the same array
        old, new = (
            context.make_array(kind)(context, builder, x) for x in (_get(context, builder, owner, pointer, name), value)
        )
        other = builder.icmp_unsigned("!=", old.data, new.data)
        for axis in range(kind.ndim):
            sizes, strides = (
                [builder.extract_value(getattr(array, part), axis) for array in (old, new)]
                for part in ("shape", "strides")
            )
            steps = builder.icmp_signed(">", sizes[0], _WORD(1))  # the stride of a single row means nothing
            other = builder.or_(other, builder.icmp_signed("!=", *sizes))
            other = builder.or_(other, builder.and_(steps, builder.icmp_signed("!=", *strides)))
        with cgutils.if_unlikely(builder, other):
            context.call_conv.return_user_exc(builder, TypeError, (REPLACED.format(name),))
        return
    several = isinstance(kind, types.BaseTuple)
    parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True) if several else [(kind, value)]
    for i, (part, item) in enumerate(parts):
        stored = context.data_model_manager[part].as_data(builder, item)
        builder.store(stored, _place(builder, pointer, owner.slots[name] + i, stored.type))
