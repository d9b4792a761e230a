"""The parser. Each file in this folder that has a function `register` adds its own commands to it."""

import argparse
import importlib
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ..core.checks import InputError, unknown
from ..core.version import __version__


class _Parser(argparse.ArgumentParser):
    commands: list[str]

    def error(self, message: str) -> NoReturn:
        if match := re.search(r"argument COMMAND: invalid choice: '(.*?)'", message):
            raise unknown("command", match[1], self.commands)
        raise InputError(f"{message}; see {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="fastpmdp", description="Simulate online reinforcement learning in periodic MDPs.")
    top.add_argument("--version", action="version", version=f"fastpmdp {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, function: Callable[[argparse.Namespace], None], text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(command=function)
        return command

    for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if register := getattr(importlib.import_module(f".{found.name}", __package__), "register", None):
            register(add)
    top.commands = list(commands.choices)
    return top
