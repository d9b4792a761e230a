"""Specs: "name:option=value,…" for a built-in, "package.module:Name:option=value,…" for a user's own."""

import contextlib
import importlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from .checks import InputError, unknown, users_code

_WORDS = {"true": True, "false": False}
_IMPORT = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)(?::(.*))?", re.DOTALL)


def parse_value(text: str) -> Any:
    """A number, true or false, a list such as [1, 2], or else the text itself."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(item) for item in text[1:-1].split(",") if item.strip()]
    for convert in (int, float):
        with contextlib.suppress(ValueError):
            return convert(text)
    return None if text == "None" else _WORDS.get(text.lower(), text)


def parse_options(text: str) -> dict[str, Any]:
    options = {}
    for item in filter(str.strip, re.split(r",(?![^\[]*\])", text)):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"the option {item.strip()!r} must be written name=value")
        if key in options:
            raise InputError(f"the option {key!r} is given twice")
        options[key] = parse_value(value)
    return options


def spell(value: Any) -> str:
    """The inverse of `parse_value`."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def resolve(kind: str, spec: str, registry: Mapping[str, Callable[..., Any]]) -> tuple[Callable[..., Any], dict]:
    """The class or function that a spec names, and its options."""
    name, _, options = (part.strip() for part in spec.partition(":"))
    imported = _IMPORT.fullmatch(spec.strip())
    if name.lower() in registry:
        return registry[name.lower()], parse_options(options)
    if not imported:
        raise unknown(kind, name, registry)
    try:
        module = importlib.import_module(imported[1])
    except Exception as error:  # the user's module can fail in any way
        raise InputError(f"cannot import the {kind} {spec!r}: {type(error).__name__}: {error}") from error
    if not callable(target := getattr(module, imported[2], None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"name in {imported[1]}", imported[2], public)
    return target, parse_options(imported[3] or "")


def parameters(target: Callable[..., Any]) -> dict[str, Any]:
    """The named options of a class or function, with their defaults."""
    found = inspect.signature(target).parameters.values()
    return {p.name: p.default for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def accepts(target: Callable[..., Any], option: str) -> bool:
    found = inspect.signature(target).parameters.values()
    return option in parameters(target) or any(p.kind == p.VAR_KEYWORD for p in found)


def check_options(target: Callable[..., Any], options: Mapping[str, Any]) -> None:
    name = getattr(target, "name", getattr(target, "__name__", target))
    valid = parameters(target)
    for option in options:
        if not accepts(target, option):
            raise unknown(f"{name} option", option, valid)
    if missing := [key for key, value in valid.items() if value is inspect.Parameter.empty and key not in options]:
        raise InputError(f"{name} needs a value for {', '.join(missing)}")


def call(target: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    check_options(target, options)
    with users_code():
        return target(**options)
