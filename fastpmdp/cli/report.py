"""The commands `report` and `compare`, which read a study's folder."""

import argparse

from ..analysis.comparison import compare
from ..simulation.result import CURVES
from ..studies.results import load_study
from . import flags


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
