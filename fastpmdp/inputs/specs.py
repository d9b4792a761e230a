"""Specs: "name:option=value,…" for a built-in, "package.module:Name:option=value,…" for a user's own."""

import contextlib
import importlib
import inspect
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

from .checks import COMMA, InputError, explain, listed, printable, shown, unknown, users_code

MAX_DEPTH = 20  # of lists within lists
_WORDS = {"true": True, "false": False}
_IMPORT = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(?::(?P<options>.*))?", re.DOTALL)


def _split(text: str) -> list[str]:
    """The parts between commas, but for those within a pair of brackets."""
    commas: list[int] = []
    opened: list[int] = []  # for each open bracket, the number of commas before it
    for mark in re.finditer(r"[,\[\]]", text):
        if mark[0] == ",":
            commas.append(mark.start())
        elif mark[0] == "[":
            opened.append(len(commas))
        elif opened:
            del commas[opened.pop() :]
    parts = (text[start + 1 : stop].strip() for start, stop in itertools.pairwise([-1, *commas, len(text)]))
    return [part for part in parts if part]


def parse_value(text: str, depth: int = 0) -> Any:
    """A number, true or false, a list such as [1, 2], or else the text itself."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        if depth == MAX_DEPTH:
            raise InputError(f"a value has lists nested more than {MAX_DEPTH} deep")
        return [parse_value(item, depth + 1) for item in _split(text[1:-1])]
    for convert in (int, float):
        with contextlib.suppress(ValueError):
            return convert(text)
    return None if text == "None" else _WORDS.get(text.lower(), text)


def parse_options(text: str) -> dict[str, Any]:
    """The options in "name=value,name=value"."""
    options = {}
    for before, item in itertools.pairwise(["", *_split(text)]):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals and before[-1:].isdigit() and item[0].isdigit():
            raise InputError(f"in {shown(f'{before},{item}')}, {COMMA}; a list goes in brackets")
        if not (key and equals and value):
            raise InputError(f"the option {shown(item)} must be written name=value")
        if key in options:
            raise InputError(f"the option {shown(key)} is given twice")
        options[key] = parse_value(value)
    return options


def spell(value: object) -> str:
    """The inverse of `parse_value`."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def resolve(
    kind: str, spec: str, registry: Mapping[str, Callable[..., Any]]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """What makes the thing that a spec names, and its options. "module:Name" is never a built-in with options."""
    name, _, options = (part.strip() for part in spec.partition(":"))
    imported = _IMPORT.fullmatch(spec.strip())
    is_built_in = name.lower() in registry
    if not imported:
        if not is_built_in:
            raise unknown(kind, name, registry)
        return registry[name.lower()], parse_options(options)

    importlib.invalidate_caches()  # the file may have been written a moment ago
    try:
        with users_code():
            module = importlib.import_module(imported["module"])
    except (Exception, SystemExit) as error:  # the user's module can fail in any way
        if is_built_in and isinstance(error, ModuleNotFoundError) and error.name == name:
            raise InputError(
                f"the option {shown(imported['name'])} must be written name=value, or else the module {name} is missing"
            ) from error
        raise InputError(f"cannot import the {kind} {shown(spec)}: {explain(error)}") from error
    target = getattr(module, imported["name"], None)
    if target is None or inspect.ismodule(target):
        file = getattr(module, "__file__", None) or name
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"name in {printable(file, 100)}:", imported["name"], public)
    if not callable(target):
        target = _giving(target, imported["module"], imported["name"])
    return target, parse_options(imported["options"] or "")


def _giving(thing: object, module: str, name: str) -> Callable[[], object]:
    """An object that a module has made already, as a function of that name without options."""

    def give() -> object:
        return thing

    give.__module__, give.__name__ = module, name
    return give


def _signature(target: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        found = list(inspect.signature(target).parameters.values())
    except ValueError as error:
        raise InputError(f"the options of {shown(target)} cannot be read; wrap it in a Python function") from error
    passes_on = [p.kind for p in found] == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
    if passes_on and isinstance(target, type) and inspect.isfunction(own := inspect.getattr_static(target, "__init__")):
        return [p for p in _signature(own) if p.name != "self"]  # it was that of a __new__ which takes anything
    return found


def parameters(target: Callable[..., Any]) -> dict[str, Any]:
    """The named options of a class or function, with their defaults."""
    return {p.name: p.default for p in _signature(target) if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def accepts(target: Callable[..., Any], option: str) -> bool:
    """Whether a class or function takes this option, by name or among its **options."""
    return option in parameters(target) or any(p.kind == p.VAR_KEYWORD for p in _signature(target))


def check_options(target: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Refuse an option that a class or function does not take, or the lack of one that it needs."""
    name = printable(getattr(target, "name", getattr(target, "__name__", target)))
    valid = parameters(target)
    for option in options:
        if not accepts(target, option):
            raise unknown(f"{name} option", option, valid)
    if missing := [key for key, value in valid.items() if value is inspect.Parameter.empty and key not in options]:
        raise InputError(f"{name} needs a value for {listed(missing)}")


def call(target: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Call a class or function, which may be the user's, with checked options."""
    check_options(target, options)
    with users_code():
        return target(**options)
