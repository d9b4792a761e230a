"""Flags that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any

from ..core.specs import parse_value

Add = Callable[[str, Callable[[argparse.Namespace], None], str], argparse.ArgumentParser]
"""Adds a command, given its name, its function and a line of help."""

MODEL = "a spec such as cosine:period=15, an .npz or .csv file, or module:function"


def times(text: str) -> Any:
    return parse_value(f"[{text.strip('[]')}]" if "," in text else text)


def add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--jobs", type=parse_value, default=-1, metavar="N", help="cores to use (default: all)")


def add_runs(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--runs", type=parse_value, default=30, help="runs per learner (default: 30)")
    command.add_argument("--seed", type=parse_value, default=0, help="(default: 0)")
    add_jobs(command)
    command.add_argument("--out", metavar="DIR", help=f"where to write (default: {out})")
