"""Advice in a message, spelled for the interface that the user called.

A message names the options that would help, and their values. It never spells them itself.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

Options = Mapping[str, Any]
Spelling = Callable[[Options], str]


def as_arguments(options: Options) -> str:
    """As in a call from Python."""
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


_SPELLING: ContextVar[Spelling] = ContextVar("spelling", default=as_arguments)


def option(**options: Any) -> str:
    """What the user must give for these options to have these values. It reads well after the word "give"."""
    return _SPELLING.get()(options)


@contextlib.contextmanager
def spelled(spelling: Spelling, only_in_python: bool = False) -> Iterator[None]:
    """Spell advice in this way for a while."""
    outer = _SPELLING.get()
    token = _SPELLING.set(outer if only_in_python and outer is not as_arguments else spelling)
    try:
        yield
    finally:
        _SPELLING.reset(token)
