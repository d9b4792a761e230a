"""The command `sweep`, which fills a study's folder."""

import argparse
import re
import shlex
import sys

from ..inputs.checks import InputError
from ..studies.forecast import dry_run
from ..studies.sweeping import sweep
from . import flags


def _quoted(path: str) -> str:
    """A path as one word for this system's shell."""
    path = f"./{path}" if path.startswith("-") else path
    if sys.platform != "win32":
        return shlex.quote(path)
    return path if re.fullmatch(r"[\w.:/\\-]+", path) else '"' + path.rstrip("\\") + '"'


def run_sweep(options: argparse.Namespace) -> None:
    if options.dry_run:
        print(dry_run(options.study, options.out, options.jobs, options.shard, options.trials))
        return
    if not options.out:
        raise InputError("sweep needs --out DIR")
    study = sweep(options.study, options.out, options.jobs, options.shard, options.dask, options.wait)
    done = "Done" if options.shard == "1/1" else f"Shard {options.shard} is done"
    print(f"{done}. For tables and figures, run: fastpmdp report {_quoted(str(study.folder))}")


def register(add: flags.Add) -> None:
    command = add("sweep", run_sweep, "run a study, or what is left of it")
    command.add_argument("study", metavar="STUDY.toml")
    command.add_argument("--out", metavar="DIR", help="the study's folder; needed unless --dry-run")
    flags.add_jobs(command)
    command.add_argument("--shard", default="1/1", metavar="I/K", help="do only the I-th of K parts, counting from 1")
    command.add_argument("--dask", metavar="ADDRESS", help="run on this Dask scheduler")
    command.add_argument("--wait", type=flags.value, default=60, metavar="S", help="seconds to wait for Dask workers")
    command.add_argument(
        "--dry-run", action="store_true", help="check the study, and estimate its time, memory and disk"
    )
    trials = "seconds for the trials of a dry run; 0 for none (default: up to 6, or 15 before a long sweep)"
    command.add_argument("--trials", type=flags.value, metavar="S", help=trials)
