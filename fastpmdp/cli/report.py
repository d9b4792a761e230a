"""The command `report`."""

import argparse

from . import flags


def run_report(options: argparse.Namespace) -> None:
    from ..studies.reporting import report  # brings in Matplotlib, which other commands do not need

    print(report(options.folder))


def register(add: flags.Add) -> None:
    command = add("report", run_report, "write a study's tables and figures")
    command.add_argument("folder", metavar="DIR")
