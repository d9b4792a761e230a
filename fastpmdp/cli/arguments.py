"""The parser. Each file in this folder that has a function `register` adds its own commands to it."""

import argparse
import difflib
import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from ..inputs.checks import InputError, printable, shown, unknown
from ..version import __version__


class _Parser(argparse.ArgumentParser):
    commands: tuple[str, ...] = ()  # of the top parser alone
    given: tuple[str, ...] = ()

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        self.given = tuple(sys.argv[1:] if args is None else args)
        options, rest = super().parse_known_args(self.given, namespace)
        if rest:  # refused here, where the command's own flags are known
            self.error(f"unrecognized arguments: {' '.join(rest)}")
        return options, rest

    def error(self, message: str) -> NoReturn:
        if message.startswith("argument COMMAND: invalid choice") and not self.given[0].startswith("-"):
            raise unknown("command", self.given[0], self.commands)
        valid = [*re.findall(r"--[\w-]+", self.format_usage()), "--help"]
        for word in self.given[:1] if self.commands else self.given:
            if flag := re.match(r"(--?|[–—])([^\W\d][\w-]+)(=|$)", word):
                if flag[1] == "--" and any(name.startswith(f"--{flag[2]}") for name in valid):
                    continue
                near = difflib.get_close_matches(flag[2][:60].lower(), [name[2:] for name in valid], n=1)
                hint = f"did you mean '--{near[0]}'? " if near else ""
                raise InputError(f"unknown flag {shown(flag[1] + flag[2])}; {hint}valid: {', '.join(valid)}")
        if isinstance(cause := getattr(sys.exception(), "__context__", None), InputError):
            message = f"{message.partition(':')[0]}: {cause}"  # of a flag's value, argparse says only "invalid"
        raise InputError(f"{printable(message, 200)}; see {self.prog} --help")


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
    top.commands = tuple(commands.choices)
    return top
