"""What a piece of loaded code is, and which names it uses. It needs no source, which a notebook or a worker lacks."""

import dis
import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

# All that Python keeps of a function's code, but for where it stands in its file.
_FIELDS = (
    *("co_code", "co_exceptiontable", "co_flags", "co_name"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars"),
)
_ADDING = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault"}
_VARIABLES = {"LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_DEREF", "STORE_DEREF"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"}
_ASSIGNMENTS = {"STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"}
_UNUSED_RESULT = "POP_TOP"


class Import(NamedTuple):
    """The arguments of `__import__` for one import statement."""

    module: str
    names: tuple[str, ...] | None
    level: int


class Mentions(NamedTuple):
    """The facts about a function's code, with that of the functions and comprehensions inside it."""

    digest: str
    read: frozenset[str]  # variables and attributes whose values it may use
    written: frozenset[str]  # those that it assigns or adds to, as in `log.append(x)` and `Spy.calls += 1`
    globals: frozenset[str]  # those of either kind that are global variables or built-in functions
    texts: frozenset[str]  # its string constants
    imports: tuple[Import, ...]


def codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    read: set[str] = set()
    written: set[str] = set()
    global_names: set[str] = set()
    texts: set[str] = set()
    imports = []
    for inner in codes(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        writing = _writing(steps, code.co_freevars)
        for i, step in enumerate(steps):
            if step.offset in writing:
                written.add(step.argval)
            elif step.opcode in dis.hasname or step.opname.endswith("_DEREF"):
                read.add(step.argval)
            if step.opname.endswith(("_GLOBAL", "_NAME")):
                global_names.add(step.argval)
            if step.opname == "IMPORT_NAME":  # its other two arguments are loaded just before it
                imports.append(Import(step.argval, steps[i - 1].argval, steps[i - 2].argval))
        texts.update(_texts(inner.co_consts))
    digest = hashlib.sha256(repr(_spelled(code)).encode()).hexdigest()
    return Mentions(
        digest, frozenset(read), frozenset(written), frozenset(global_names), frozenset(texts), tuple(imports)
    )


def _spelled(constant: object) -> object:
    """A constant in a form whose `repr` is the same in every process."""
    if isinstance(constant, CodeType):
        return [getattr(constant, field) for field in _FIELDS], _spelled(constant.co_consts)
    if isinstance(constant, tuple):
        return tuple(_spelled(part) for part in constant)
    if isinstance(constant, frozenset):
        return sorted(repr(_spelled(part)) for part in constant)
    return constant


def _texts(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for part in constant:
            yield from _texts(part)


def _writing(steps: list[dis.Instruction], outer_variables: tuple[str, ...]) -> set[int]:
    """The offsets of the names that only lead to a place that is written, such as `a` and `b` in `a.b[i] = x`.

    The instructions of such a chain all start at one column. What is not recognised here counts as read.
    """
    chains = defaultdict(list)
    for step in steps:
        if step.positions and step.positions.col_offset is not None:
            chains[step.positions.lineno, step.positions.col_offset].append(step)
    offsets: set[int] = set()
    for chain in chains.values():
        named = [step for step in chain if step.opname in _VARIABLES | _ATTRIBUTES]
        operations = [step.opname for step in chain]
        if not named:
            continue
        assigns = not _ASSIGNMENTS.isdisjoint(operations)
        adds = named[-1].argval in _ADDING and ("CALL", _UNUSED_RESULT) in zip(operations, operations[1:], strict=False)
        from_outside = named[0].opname.endswith("_GLOBAL") or named[0].argval in outer_variables
        sets_own_field = "STORE_ATTR" in operations and not from_outside  # which leaves the class's attribute alone
        if adds or (assigns and not sets_own_field):
            offsets.update(step.offset for step in named)
    return offsets
