"""The commands `sweep`, `report` and `compare`, which fill a study's folder and read it."""

import argparse
import re
import shlex
import sys

from ..analysis.comparison import compare
from ..inputs.checks import InputError
from ..simulation.result import CURVES
from ..studies.results import load_study
from ..studies.sweeping import estimate, sweep
from . import flags


def _quoted(path: str) -> str:
    """A path as one word for this system's shell."""
    path = f"./{path}" if path.startswith("-") else path
    if sys.platform != "win32":
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w.:/\\-]+", path) else '"' + path.rstrip("\\") + '"'


def run_sweep(options: argparse.Namespace) -> None:
    if options.dry_run:
        print(estimate(options.study, options.out, options.jobs, options.shard))
        return
    if not options.out:
        raise InputError("sweep needs --out DIR")
    study = sweep(options.study, options.out, options.jobs, options.shard, options.dask, options.wait)
    done = "Done" if options.shard == "1/1" else f"Shard {options.shard} is done"
    print(f"{done}. For tables and figures, run: fastpmdp report {_quoted(str(study.folder))}")


def run_report(options: argparse.Namespace) -> None:
    from ..studies.reporting import report

    print(report(options.folder, bound=options.bound, fit=options.fit, tune=options.tune))


def run_compare(options: argparse.Namespace) -> None:
    table = compare(load_study(options.folder), options.measure, tune=options.tune)
    writers = {"text": table.to_text, "markdown": table.to_markdown, "latex": table.to_latex}
    print(writers[options.format](options.table).rstrip("\n"))


def _add_study(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="the folder of a sweep")
    command.add_argument(
        "--tune",
        choices=("each", "shared", "leave-one-out", "none"),
        default="each",
        help="choose a learner's options from the grid on each problem (default), once for all problems, "
        "on the other problems, or not at all",
    )


def register(add: flags.Add) -> None:
    command = add("sweep", run_sweep, "run a study, or what is left of it")
    command.add_argument("study", metavar="STUDY.toml")
    command.add_argument("--out", metavar="DIR", help="the study's folder; needed unless --dry-run")
    flags.add_jobs(command)
    command.add_argument("--shard", default="1/1", metavar="I/K", help="do only the I-th of K parts, counting from 1")
    command.add_argument("--dask", metavar="ADDRESS", help="run on this Dask scheduler")
    command.add_argument("--wait", type=flags.value, default=60, metavar="S", help="seconds to wait for Dask workers")
    command.add_argument("--dry-run", action="store_true", help="check the study, and estimate runs, memory and disk")

    command = add("report", run_report, "write a study's tables and figures")
    _add_study(command)
    command.add_argument("--bound", action="store_true", help="draw Theorem 1's bound in the figures")
    fit = "also fit an exponent to a learner's option, such as learner.delta"
    command.add_argument("--fit", action="append", default=[], metavar="KEY", help=fit)

    command = add("compare", run_compare, "print a table that ranks a study's learners")
    _add_study(command)
    table = "ranks on each problem, scores over all, learners by problems (wide), or all (default)"
    command.add_argument("--table", choices=("all", "ranks", "scores", "wide"), default="all", help=table)
    command.add_argument("--format", choices=("text", "markdown", "latex"), default="text", help="(default: text)")
    command.add_argument("--measure", choices=CURVES, help="(default: gap_regret, where it stands in for regret)")
