"""The commands `report`, `compare` and `exponents`, which read a study's folder."""

import argparse
from typing import Any

from ..analysis import comparison, summary
from ..analysis.scaling import exponents
from ..inputs.checks import InputError, choice
from ..inputs.specs import parse_value
from ..studies.results import StudyResults, load_study
from . import flags


def run_report(options: argparse.Namespace) -> None:
    from ..studies.reporting import report

    print(report(options.folder, bound=options.bound, fit=options.fit, tune=options.tune, figures=options.figures))


def run_compare(options: argparse.Namespace) -> None:
    study = load_study(options.folder)
    asked = _chosen(study, options) | {"at": options.at, "statistic": options.statistic, "tune": options.tune}
    _print(comparison.compare(study, options.measure, **asked), options, part=options.table)


def run_exponents(options: argparse.Namespace) -> None:
    study = load_study(options.folder)
    _print(exponents(study, options.key, options.of, **_chosen(study, options)), options)


def _chosen(study: StudyResults, options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of a table: its learners and labels, and the grid values to keep to."""
    point = {}
    for key, value in options.where:
        point[choice("grid key", key, study.keys)] = value if key == "model" else parse_value(value)
    return point | {"learners": options.learners, "labels": dict(options.label)}


def _print(table: Any, options: argparse.Namespace, **arguments: object) -> None:
    if options.digits is not None:
        arguments["digits"] = options.digits
    if options.bare:
        if options.format != "latex":
            raise InputError("--bare is for --format latex")
        arguments["bare"] = True
    text = table.to_csv() if options.format == "csv" else getattr(table, f"to_{options.format}")(**arguments)
    print(text.replace("\r\n", "\n").rstrip("\n"))


def _add_tune(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--tune",
        choices=("each", "shared", "leave-one-out", "none"),
        default="each",
        help="choose a learner's options from the grid on each problem (default), once for all problems, "
        "on the other problems, or not at all",
    )


def _add_table(command: argparse.ArgumentParser) -> None:
    pairs: dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    command.add_argument("--learners", nargs="+", metavar="SPEC", help="the learners to show, in this order")
    command.add_argument("--label", metavar=("SPEC", "NAME"), help="a name for a learner or a model", **pairs)
    command.add_argument("--where", metavar=("KEY", "VALUE"), help="keep to one value of a grid key", **pairs)
    formats = ("text", "markdown", "latex", "csv")
    command.add_argument("--format", choices=formats, default="text", help="(default: text)")
    command.add_argument("--digits", type=flags.value, metavar="D", help="significant digits")
    command.add_argument("--bare", action="store_true", help="in LaTeX, give the title and the notes only as comments")


def register(add: flags.Add) -> None:
    folder: dict[str, Any] = {"metavar": "DIR", "help": "the folder of a sweep"}

    command = add("report", run_report, "write a study's tables and figures")
    command.add_argument("folder", **folder)
    _add_tune(command)
    command.add_argument("--bound", action="store_true", help="draw Theorem 1's bound in the figures")
    fit = "also fit an exponent to a learner's option, such as learner.delta"
    command.add_argument("--fit", action="append", default=[], metavar="KEY", help=fit)
    command.add_argument("--no-figures", dest="figures", action="store_false", help="write the tables alone")

    command = add("compare", run_compare, "print a table that ranks a study's learners")
    command.add_argument("folder", **folder)
    _add_tune(command)
    table = "ranks on each problem, scores over all, learners by problems (wide), or all (default)"
    command.add_argument("--table", choices=comparison.PARTS, default="all", help=table)
    measure = "(default: gap_regret, where it stands in for regret)"
    command.add_argument("--measure", choices=comparison.MEASURES, help=measure)
    command.add_argument("--at", type=flags.value, metavar="T", help="a checkpoint (default: the horizon)")
    statistic = "mean (default), median, or the level of a quantile, such as 0.95"
    command.add_argument("--statistic", type=flags.value, default="mean", metavar="S", help=statistic)
    _add_table(command)

    command = add("exponents", run_exponents, "print a table of a study's exponents")
    command.add_argument("folder", **folder)
    command.add_argument("key", metavar="KEY", help="a grid key such as period, or T for the end of each curve")
    command.add_argument("--of", choices=summary.MEASURES, default="peak", help="(default: peak)")
    _add_table(command)
