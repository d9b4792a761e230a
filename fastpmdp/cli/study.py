"""The commands `sweep` and `report`."""

import argparse
import shlex

from ..checks import InputError
from ..studies.sweeping import estimate, sweep


def run_sweep(options: argparse.Namespace) -> None:
    if options.dry_run:
        print(estimate(options.study, options.out, options.jobs, options.shard))
        return
    if not options.out:
        raise InputError("sweep needs --out DIR")
    sweep(options.study, options.out, options.jobs, options.shard, options.dask, options.wait)
    done = "Done" if options.shard == "1/1" else f"Shard {options.shard} is done"
    print(f"{done}. For tables and figures, run: fastpmdp report {shlex.quote(options.out)}")


def run_report(options: argparse.Namespace) -> None:
    from ..studies.reporting import report  # brings in Matplotlib, which a sweep does not need

    print(report(options.folder))
