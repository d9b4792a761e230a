"""The commands and their flags."""

import argparse
import importlib
import re
from collections.abc import Callable
from typing import Any, NoReturn

from ..checks import InputError, unknown
from ..specs import parse_value
from ..version import __version__

_COMMANDS = ("paper", "run", "solve", "sweep", "report", "list")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if match := re.search(r"invalid choice: '(.*?)'", message):
            raise unknown("command", match[1], _COMMANDS)
        raise InputError(f"{message}; see {self.prog} --help")


def _command(module: str, name: str) -> Callable[[argparse.Namespace], None]:
    """Import a command when it is run, since only some need Matplotlib."""
    return lambda options: getattr(importlib.import_module(f".{module}", __package__), name)(options)


def _times(text: str) -> Any:
    return parse_value(f"[{text.strip('[]')}]" if "," in text else text)


def _add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--jobs", type=parse_value, default=-1, metavar="N", help="cores to use (default: all)")


def _add_runs(command: argparse.ArgumentParser, out: str) -> None:
    command.add_argument("--runs", type=parse_value, default=30, help="runs per learner (default: 30)")
    command.add_argument("--seed", type=parse_value, default=0, help="(default: 0)")
    _add_jobs(command)
    command.add_argument("--out", metavar="DIR", help=f"where to write (default: {out})")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="fastpmdp", description="Simulate online reinforcement learning in periodic MDPs.")
    top.add_argument("--version", action="version", version=f"fastpmdp {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, module: str, function: str, text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(command=_command(module, function))
        return command

    model = "a spec such as cosine:period=15, an .npz or .csv file, or module:function"
    command = add("paper", "compare", "paper", "the paper's Figure 2")
    command.add_argument("--all", action="store_true", help="add the other learners that are told the period")
    _add_runs(command, "results/paper")

    command = add("run", "compare", "run", "compare learners on one model")
    command.add_argument("model", metavar="MODEL", help=model)
    command.add_argument("learners", metavar="LEARNER", nargs="+", help="a spec such as pucrl2:delta=0.01")
    command.add_argument("--horizon", type=parse_value, required=True, metavar="T", help="steps per run, such as 1e7")
    command.add_argument("--engine", default="auto", metavar="E", help="auto (default), step or leap")
    command.add_argument("--checkpoints", type=_times, default=200, metavar="C", help="a count, or times: 1e3,1e4")
    command.add_argument("--log", action="store_true", help="draw regret on log axes")
    command.add_argument("--bound", action="store_true", help="add Theorem 1's bound, on log axes")
    _add_runs(command, "a new folder results/run-1, results/run-2, ...")

    command = add("solve", "describe", "show_solution", "a model's optimal gain, bias span and policy")
    command.add_argument("model", metavar="MODEL", help=model)
    command.add_argument("--json", action="store_true", help="print a JSON object")

    command = add("sweep", "study", "run_sweep", "run a study, or what is left of it")
    command.add_argument("study", metavar="STUDY.toml")
    command.add_argument("--out", metavar="DIR", help="the study's folder; needed unless --dry-run")
    _add_jobs(command)
    command.add_argument("--shard", default="1/1", metavar="I/K", help="do only the I-th of K parts, counting from 1")
    command.add_argument("--dask", metavar="ADDRESS", help="run on this Dask scheduler")
    command.add_argument("--wait", type=parse_value, default=60, metavar="S", help="seconds to wait for Dask workers")
    command.add_argument("--dry-run", action="store_true", help="check the study, and estimate runs, memory and disk")

    command = add("report", "study", "run_report", "write a study's tables and figures")
    command.add_argument("folder", metavar="DIR")

    add("list", "describe", "show_registries", "the models and learners, with their options")
    return top
