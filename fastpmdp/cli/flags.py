"""Flags that several commands share."""

import argparse
import re
import warnings
from collections.abc import Callable

from ..inputs.checks import COMMA, InputError, shown
from ..inputs.specs import parse_value

Add = Callable[[str, Callable[[argparse.Namespace], None], str], argparse.ArgumentParser]
"""Adds a command, given its name, its function and a line of help."""

MODEL = "a spec such as cosine:period=15, an .npz or .csv file, or module:function"


def times(text: str) -> object:
    """A count, or times with commas between them."""
    if re.search(r"\d,0\d\d(?!\d)", text):
        raise InputError(f"in {shown(text)}, {COMMA}")
    if re.fullmatch(r"\d{1,2},\d{3}", text):
        warnings.warn(f"{text} is read as two times; for one number, leave out the comma", stacklevel=2)
    return parse_value(f"[{text.strip('[]')}]" if "," in text else text)


def add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--jobs", type=parse_value, default=-1, metavar="N", help="cores to use (default: all)")


def add_runs(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--runs", type=parse_value, default=30, help="runs per learner (default: 30)")
    command.add_argument("--seed", type=parse_value, default=0, help="(default: 0)")
    add_jobs(command)
    command.add_argument("--out", metavar="DIR", help=f"where to write (default: {out})")
