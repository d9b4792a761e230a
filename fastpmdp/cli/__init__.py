"""The command line: parse it, run the command, and turn a failure into one line and an exit code."""

import argparse
import contextlib
import gc
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from ..inputs import advice, checks
from ..inputs.checks import InputError, explain, one_line
from ..studies.progress import say, warnings_as_notes
from ..studies.sweeping import SweepError
from ..version import __version__
from . import data, describe, flags, reports, runs, studies

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
_RARE_COLLECTIONS = 200_000  # allocations between two searches for garbage


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{checks.printable(message, 200)}; see {self.prog} --help")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options of a command line. `options.command` is the function that carries it out."""
    top = _Parser(prog="fastpmdp", description="Simulate online reinforcement learning in periodic MDPs.")
    top.add_argument("--version", action="version", version=f"fastpmdp {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, function: Callable[[argparse.Namespace], None], text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(command=function)
        return command

    for module in (runs, describe, studies, reports, data):
        module.register(add)

    chosen: argparse.ArgumentParser = top
    if arguments and not arguments[0].startswith("-"):
        chosen = commands.choices[checks.choice("command", arguments[0], commands.choices)]
    _check_flags(arguments, [*re.findall(r"--[\w-]+", chosen.format_usage()), "--help"])
    return top.parse_args(arguments)


def _check_flags(arguments: Sequence[str], valid: list[str]) -> None:
    """Name the nearest flag to a mistyped one. Word processors turn two hyphens into a dash."""
    for word in arguments:
        flag = word.partition("=")[0]
        if flag == "--":
            return
        if flag.startswith(("--", "–", "—")) and not any(name.startswith(flag) for name in valid):
            raise checks.unknown("flag", flag, valid)


class _EachLineOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = one_line(record.getMessage())
        if line not in self.said:
            self.said.add(line)
            say(line)


@contextlib.contextmanager
def _telling_what_is_read() -> Iterator[None]:
    """Show what the readers of logs and series report: the columns that they took, and the span of time."""
    log = logging.getLogger("fastpmdp.reading")
    level = log.level
    handler = _EachLineOnce()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _fail(message: object, code: int) -> int:
    print(f"fastpmdp: {one_line(message)}", file=sys.stderr)
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label must not crash a console that cannot show it
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for specs that name users' modules
    try:
        with warnings.catch_warnings(), _telling_what_is_read(), advice.spelled(flags.as_flags):
            warnings_as_notes()
            options = parse(sys.argv[1:] if arguments is None else arguments)
            options.command(options)
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {explain(error)}", BAD_INPUT)
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (SweepError, OSError) as error:
        return _fail(f"error: {error}", FAILED)
    except Exception as error:
        if not hasattr(error, "__notes__"):  # not from the user's code, so a bug of ours that deserves its traceback
            raise
        return _fail(f"error: {explain(error)}", FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted; what was finished is saved", INTERRUPTED)
    return 0


def script() -> int:
    """`main` as a whole process, which need not spend a tenth of its time searching Numba's objects for garbage."""
    gc.freeze()
    gc.set_threshold(_RARE_COLLECTIONS)
    try:
        return main()
    finally:
        gc.freeze()
