"""Checks on single values, with errors that name the cause."""

import contextlib
import difflib
import importlib
import math
import numbers
import os
import re
import reprlib
import traceback
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]
MAX_HORIZON = 10**15  # below 2**53, so every count and time is exact as a double
COMMA = "a number takes no comma: write 1000000 or 1e6, and 0.05"
_MAX_NUMBER = 10**300  # a larger integer would overflow a double
_MAX_DIGITS = 30  # of a whole number in text, so that "1e999999999" is never spelled out
_NAME_WIDTH = 40
_LINE_WIDTH = 1500
_SIMILAR = 0.5  # how alike, by difflib, a valid name must be to be offered
_INTERACTIVE = ("<ipython", "<stdin", "<python-input")  # names of code that has no file, yet is the user's
_PACKAGE = Path(__file__).parent.parent
_STANDARD = Path(traceback.__file__).parent
_DEPENDENCIES = {"joblib", "llvmlite", "numba", "numpy", "scipy"}


class InputError(ValueError):
    """Input that fastpmdp refuses."""


def shown(value: object, width: int = 60) -> str:
    """A user's value for a message: on one line, with control characters escaped, and cut if it is long."""
    try:
        text = repr(str(value[:width])) if isinstance(value, str) else " ".join(reprlib.repr(value).split())
    except ValueError:  # Python refuses to spell it
        return "a number of thousands of digits"
    text = printable(text, len(text))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def printable(value: object, width: int = 60) -> str:
    """A name or a path for a message, without quotes: control characters are escaped, and a long one is cut."""
    text = str(value)
    if len(text) > width:
        text = f"{text[: width - width // 3 - 1]}…{text[-(width // 3) :]}"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(names: Iterable[object], width: int = 500) -> str:
    """Names for a message: as many as fit, and the number of the rest."""
    names = list(names)
    parts = []
    for name in names:
        parts.append(printable(name, _NAME_WIDTH))
        width -= len(parts[-1]) + len(", ")
        if width < 0:
            break
    text = ", ".join(parts) or "none"
    return f"{text} and {len(names) - len(parts):,} more" if len(names) > len(parts) else text


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a wrong name, with the nearest valid one."""
    valid = list(valid)
    typed = printable(name if isinstance(name, str) else shown(name))
    near = difflib.get_close_matches(typed.lower(), valid, n=1, cutoff=_SIMILAR)
    hint = f"did you mean {shown(near[0])}? " if near else ""
    return InputError(f"unknown {kind} {shown(name)}; {hint}valid: {listed(valid)}")


def _users_line(error: BaseException) -> tuple[str, int] | None:
    """The innermost line of the user's own files or, for a learner that is installed, of its package."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno and not error.filename.startswith("<"):
        return Path(error.filename).name, error.lineno
    own = None
    installed: dict[str, tuple[str, int]] = {}  # by package, the outermost first
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        generated = path.name.startswith("<") and not path.name.startswith(_INTERACTIVE)
        if generated or path.is_relative_to(_PACKAGE) or package in _DEPENDENCIES:
            continue
        if {"site-packages", "dist-packages"} & set(path.parts):
            installed[package] = (path.name, line)
        elif not path.is_relative_to(_STANDARD):
            own = (path.name, line)
    return own or next(iter(installed.values()), None)


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Note on an error where in the user's own code it arose, which then survives the trip from a worker."""
    try:
        yield
    except Exception as error:
        place = _users_line(error)
        if place is not None:
            note = f"at {place[0]}:{place[1]}"
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)
        raise


def one_line(text: object) -> str:
    """A message from elsewhere, safe to print."""
    return printable(" ".join(str(text).splitlines()), _LINE_WIDTH)


def explain(error: BaseException) -> str:
    """An error in one line."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    message = error.msg if isinstance(error, SyntaxError) and notes else error  # whose own text repeats the place
    return one_line(f"{kind}{message}{notes}")


def choice(name: str, value: object, valid: Iterable[str]) -> str:
    """One of the `valid` words."""
    valid = list(valid)
    if not isinstance(value, str) or value not in valid:
        raise unknown(name, value, valid)
    return value


def flag(name: str, value: object) -> bool:
    """True or false, and nothing that merely counts as such."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {shown(value)}")
    return bool(value)


def _is_number(value: object) -> bool:
    if isinstance(value, numbers.Rational):
        return not isinstance(value, bool) and abs(int(value.numerator)) < _MAX_NUMBER * int(value.denominator)
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _comma(value: object) -> str:
    """A hint, if the value is a number that was written with a comma."""
    return f"; {COMMA}" if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+,[\d.,e]+", value[:100]) else ""


def whole(name: str, value: Any, low: int = 1, high: int = MAX_HORIZON) -> int:
    """A whole number from `low` to `high`, which may be written like 1e9."""
    if not _is_number(value) or value != int(value):
        hint = "; in a study, a list of values goes under [grid]" if isinstance(value, list) else ""
        raise InputError(f"{name} must be a whole number, not {shown(value)}{hint or _comma(value)}")
    if value < low:
        raise InputError(f"{name} must be at least {low}, not {printable(value, 30)}")
    if value > high:
        raise InputError(f"{name} must be at most {Decimal(high).normalize():.16g}, not {printable(value, 30)}")
    return int(value)


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> float:
    """A finite number between `low` and `high`; `ends` says which of them are allowed, as in "(]"."""
    if not _is_number(value):
        raise InputError(f"{name} must be a finite number, not {shown(value)}{_comma(value)}")
    too_low = value <= low if ends[0] == "(" else value < low
    too_high = value >= high if ends[1] == ")" else value > high
    if too_low or too_high:
        raise InputError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {printable(value, 30)}")
    return float(value)


def as_whole(text: str) -> int | None:
    """The whole number that `text` spells ("3", "03", "3.0"), if any."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or abs(number.adjusted()) >= _MAX_DIGITS:
        return None
    return int(number) if number == int(number) else None


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}: run pip install ".[{name}]" in the fastpmdp folder') from error
