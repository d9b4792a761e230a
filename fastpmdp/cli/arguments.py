"""The parser. Each file in this folder that has a function `register` adds its own commands to it."""

import argparse
import importlib
import pkgutil
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ..inputs import checks
from ..inputs.checks import InputError
from ..version import __version__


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

    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = importlib.import_module(f".{found.name}", __package__)
        if hasattr(module, "register"):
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
