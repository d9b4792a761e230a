"""The command `report`."""

import argparse

from . import flags


def run_report(options: argparse.Namespace) -> None:
    from ..studies.reporting import report

    print(report(options.folder, bound=options.bound, fit=options.fit))


def register(add: flags.Add) -> None:
    command = add("report", run_report, "write a study's tables and figures")
    command.add_argument("folder", metavar="DIR")
    command.add_argument("--bound", action="store_true", help="draw Theorem 1's bound in the figures")
    fit = "also fit an exponent to a learner's option, such as learner.delta"
    command.add_argument("--fit", action="append", default=[], metavar="KEY", help=fit)
