"""Flags that several commands share."""

import argparse
import os
import re
import shlex
import warnings
from collections.abc import Callable
from typing import Any

from ..inputs.advice import Options
from ..inputs.checks import COMMA, InputError, shown
from ..inputs.specs import parse_value

Add = Callable[[str, Callable[[argparse.Namespace], None], str], argparse.ArgumentParser]
"""Adds a command, given its name, its function and a line of help."""

MODEL = "a spec such as cosine:period=15, an .npz or .csv file, or module:function"
LEARNER = "a spec such as pucrl2:delta=0.01, or module:Class"
_READING = ("columns", "every", "timezone", "dayfirst")


def value(text: str) -> Any:
    """A flag's value, read as in a spec. Whatever uses it checks it."""
    try:
        return parse_value(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _times(text: str) -> object:
    """A count, or times with commas between them."""
    if re.search(r"\d,0\d\d(?!\d)", text):
        raise argparse.ArgumentTypeError(f"in {shown(text)}, {COMMA}")
    if re.fullmatch(r"\d{1,2},\d{3}", text):
        warnings.warn(f"{text} is read as two times; for one number, leave out the comma", stacklevel=2)
    return value(f"[{text.strip('[]')}]" if "," in text else text)


def _columns(text: str) -> dict[str, str | list[str] | None]:
    """From "time=date+hour,reward=takings" to {"time": ["date", "hour"], "reward": "takings"}."""
    columns: dict[str, str | list[str] | None] = {}
    for item in re.split(r",(?=\s*\w+\s*=)", text):  # a column's name may hold a comma
        role, equals, name = (part.strip() for part in item.partition("="))
        if not equals or role in columns:
            raise argparse.ArgumentTypeError(f"give each role once, as ROLE=COLUMN, not {shown(item)}")
        if role in ("time", "run") and "+" in name:
            columns[role] = [part.strip() for part in name.split("+")]
        else:
            columns[role] = name or None  # "run=" says that there is no such column
    return columns


def as_flags(options: Options) -> str:
    """Options of the Python functions as a shell takes them, for advice."""
    words = []
    for name, given in options.items():
        flag = name.replace("_", "-")
        if isinstance(given, bool):
            words.append(f"--{flag}" if given else f"--no-{flag}")
            continue
        if name == "columns":
            chosen = {role: names if isinstance(names, list) else [names or ""] for role, names in given.items()}
            given = ",".join(f"{role}={'+'.join(names)}" for role, names in chosen.items())
        words.append(f"--{flag}{'=' if str(given).startswith('-') else ' '}{shlex.quote(str(given))}")
    return " ".join(words)


def files_in(*specs: str | None) -> list[str]:
    """The files that these paths or specs name, as in "mine.csv:start=2" and "storage:prices=prices.csv"."""
    names = []
    for spec in filter(None, specs):
        names += [spec, spec.rpartition(":")[0], *re.findall(r"=([^,]+)", spec)]
    paths = [os.path.expanduser(name.strip()) for name in names]
    return [path for path in paths if os.path.isfile(path)]


def add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--jobs", type=value, default=-1, metavar="N", help="cores to use (default: all)")


def add_seed(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=value, default=0, help="the seed of all random draws (default: 0)")


def add_runs(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--runs", type=value, default=30, help="runs per learner (default: 30)")
    add_seed(command)
    add_jobs(command)
    command.add_argument("--out", metavar="DIR", help=f"where to write (default: {out})")


def add_simulation(command: argparse.ArgumentParser) -> None:
    """What `run` and `trace` both take."""
    command.add_argument("--horizon", type=value, required=True, metavar="T", help="steps per run, such as 1e7")
    command.add_argument("--engine", default="auto", metavar="E", help="auto (default), step or leap")
    checkpoints = "how many times to record (default: 200), or the times themselves: 1e3,1e4"
    command.add_argument("--checkpoints", type=_times, default=200, metavar="C", help=checkpoints)
    command.add_argument("--history", metavar="LOG", help="a log of steps, from whose counts the learner starts")
    add_reading(command)


def add_reading(command: argparse.ArgumentParser) -> None:
    """How to read a log or a series."""
    group = command.add_argument_group("reading a log or a series")
    columns = "what the columns mean, such as time=date+hour,reward=takings"
    group.add_argument("--columns", type=_columns, action="append", metavar="ROLE=COLUMN,...", help=columns)
    every = "the length of a step, such as 15min, 1workday or '1h on Mon-Fri 09:00-17:00' (default: as the times show)"
    group.add_argument("--every", metavar="STEP", help=every)
    group.add_argument("--timezone", metavar="ZONE", help="the clock that phases follow, such as Europe/Berlin")
    group.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02 is 1 February")


def reading(options: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_reading` that were given, as keyword arguments."""
    given = {name: getattr(options, name) for name in _READING if getattr(options, name) is not None}
    if "columns" in given:  # advice may add the flag a second time
        given["columns"] = {role: names for each in given["columns"] for role, names in each.items()}
    return given


def history(options: argparse.Namespace) -> Any:
    """The `LogFile` that `--history` names, with the way to read it, or None."""
    if options.history is not None:
        from ..logs.reading import LogFile

        return LogFile(options.history, **reading(options))
    if reading(options):
        raise InputError(f"--{next(iter(reading(options)))} says how to read the log in --history, which is not given")
    return None
