"""A learner's options. Each is declared once, with its default, its meaning and its check."""

import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from ..inputs import checks
from ..jit.origins import is_ours

_HELP_WIDTH = 100
ASSIGNED = "_assigned"  # in an object: what its class has assigned to the names of options, which `__init__` overwrites


class Option(NamedTuple):
    meaning: str
    check: Callable[..., Any]
    limits: tuple[Any, ...]
    optional: bool
    yields: bool  # to anything of that name in a user's subclass, which then keeps its own meaning

    def checked(self, name: str, value: object) -> object:
        return None if value is None and self.optional else self.check(name, value, *self.limits)


def option(default: Any, meaning: str, check: Callable[..., Any], *limits: Any, yields: bool = False) -> Any:
    """A dataclass field whose value must pass `check(name, value, *limits)`. None may stand if it is the default."""
    declaration = Option(meaning, check, limits, default is None, yields)
    return dataclasses.field(default=default, metadata={"option": declaration})


@functools.lru_cache(maxsize=256)
def declared(cls: type) -> dict[str, Option]:
    """The options of a class, and then of its bases: a subclass that gives one another default keeps its check."""
    found: dict[str, Option] = {}
    taken = {
        name for base in cls.__mro__ if not is_ours(base) for name in (*vars(base), *inspect.get_annotations(base))
    }
    for base in cls.__mro__:
        for name in inspect.get_annotations(base):
            field = vars(base).get("__dataclass_fields__", {}).get(name)
            if field and "option" in field.metadata:
                found.setdefault(name, field.metadata["option"])
    return {name: option for name, option in found.items() if not (option.yields and name in taken)}


def yielding(cls: Any) -> list[str]:
    """The options of a class that would yield their names."""
    return [name for name, option in declared(cls).items() if option.yields]


def let_subclasses_assign(cls: Any) -> None:
    """A frozen class lets a plain subclass assign to any name but a field's. Those that yield are no exception."""
    refuse, names = cls.__setattr__, yielding(cls)

    def assign(self: object, name: str, value: object) -> None:
        if name in names and not is_ours(type(self)):
            vars(self)[name] = vars(self).setdefault(ASSIGNED, {})[name] = value
        else:
            refuse(self, name, value)

    cls.__setattr__ = assign


def yielded(cls: Any) -> list[str]:
    """The fields that a user's class inherits, but whose names it uses for something else."""
    inherited = [field.name for field in dataclasses.fields(cls) if "option" in field.metadata]
    return [name for name in inherited if name not in declared(cls)]


def document(cls: Any) -> None:
    """Add every option to a learner's docstring, so that `help` shows the inherited ones too."""
    lines = []
    for name, option in declared(cls).items():
        kind = cls.__dataclass_fields__[name].type
        kind = " or ".join(map(repr, option.limits[0])) if option.check is checks.choice else _type_name(kind)
        lines.append(f"{name} : {kind}, default {getattr(cls, name)!r}")
        lines.append(textwrap.fill(option.meaning, _HELP_WIDTH, initial_indent="    ", subsequent_indent="    "))
    if lines and cls.__doc__:
        cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__), "", "Parameters", "----------", *lines])


def _type_name(kind: object) -> str:
    return getattr(kind, "__name__", str(kind).replace(" | ", " or "))
