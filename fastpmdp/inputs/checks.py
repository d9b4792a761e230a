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
    names, parts = list(names), list[str]()
    for name in names:
        parts.append(printable(name, 40))
        if (width := width - len(parts[-1]) - 2) < 0:
            break
    return (", ".join(parts) or "none") + f" and {len(names) - len(parts):,} more" * (len(names) > len(parts))


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a wrong name, with the nearest valid one."""
    valid = list(valid)
    near = difflib.get_close_matches(
        printable(name if isinstance(name, str) else shown(name)).lower(), valid, n=1, cutoff=0.5
    )
    hint = f"did you mean {shown(near[0])}? " if near else ""
    return InputError(f"unknown {kind} {shown(name)}; {hint}valid: {listed(valid)}")


def _users_line(error: BaseException) -> tuple[str, int] | None:
    """The innermost line of the user's own files or, for a learner that is installed, of its package."""
    own, installed, home = [], [], None
    for frame, line in traceback.walk_tb(error.__traceback__):
        path, package = Path(frame.f_code.co_filename), str(frame.f_globals.get("__name__")).partition(".")[0]
        generated = path.name.startswith("<") and not path.name.startswith(("<ipython", "<stdin", "<python-input"))
        if generated or path.is_relative_to(_PACKAGE) or package in _DEPENDENCIES:
            continue
        if {"site-packages", "dist-packages"} & set(path.parts):
            if package == (home := home or package):
                installed.append((path.name, line))
        elif not path.is_relative_to(_STANDARD):
            own.append((path.name, line))
    if isinstance(error, SyntaxError) and error.filename and error.lineno and not error.filename.startswith("<"):
        own.append((Path(error.filename).name, error.lineno))
    return (own or installed)[-1] if own or installed else None


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Note on an error where in the user's own code it arose, which then survives the trip from a worker."""
    try:
        yield
    except Exception as error:
        if (place := _users_line(error)) and (note := f"at {place[0]}:{place[1]}") not in getattr(
            error, "__notes__", ()
        ):
            error.add_note(note)
        raise


def one_line(text: object) -> str:
    """A message from elsewhere, safe to print."""
    return printable(" ".join(str(text).splitlines()), 1500)


def explain(error: BaseException) -> str:
    """An error in one line."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return one_line(f"{kind}{error.msg if isinstance(error, SyntaxError) and notes else error}{notes}")


def choice(name: str, value: object, valid: Iterable[str]) -> str:
    valid = list(valid)
    if not isinstance(value, str) or value not in valid:
        raise unknown(name, value, valid)
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {shown(value)}")
    return bool(value)


def _is_number(value: object) -> bool:
    if isinstance(value, numbers.Rational):
        return not isinstance(value, bool) and abs(int(value.numerator)) < 10**300 * int(value.denominator)
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _comma(value: object) -> str:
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
    if not low <= value <= high or (ends[0] == "(" and value == low) or (ends[1] == ")" and value == high):
        raise InputError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {printable(value, 30)}")
    return float(value)


def as_whole(text: str) -> int | None:
    """The whole number that `text` spells ("3", "03", "3.0"), if any."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return int(number) if number.is_finite() and abs(number.adjusted()) < 30 and number == int(number) else None


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}: run pip install ".[{name}]" in the fastpmdp folder') from error
