"""python -m benchmarks: print the table, and write it as JSON with a plot of time and memory."""

import argparse
import dataclasses
import json
import os
import platform
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import fastpmdp as fp

from . import (
    backtests,
    changing,
    corners,
    coverage,
    horizon,
    leaping,
    logs,
    own,
    peers,
    periods,
    planning,
    processes,
    reports,
    scaling,
    sharing,
    stepping,
    studies,
)
from .measure import draw, table, write_into_manual

TABLES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        stepping,
        planning,
        leaping,
        corners,
        changing,
        periods,
        sharing,
        own,
        logs,
        backtests,
        processes,
        studies,
        reports,
        coverage,
        peers,
    )
}
PARTS = [*TABLES, "scaling", "horizon"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[])
    parser.add_argument("--tiny", action="store_true", help="only check that it works; the figures mean nothing")
    parser.add_argument("--write", action="store_true", help="also write the tables into the manual")
    parser.add_argument("--out", type=Path, default=Path("results", "benchmarks"))
    options = parser.parse_args()
    parts = [part for part in options.only if part not in options.skip]
    options.out.mkdir(parents=True, exist_ok=True)

    versions = {module.__name__: module.__version__ for module in (fp, numba, np)}
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "draw_seconds": draw(), **versions}
    print(machine, "Garnets are named S/A/N." + " Tiny sizes: the figures mean nothing." * options.tiny, sep="\n")
    record: dict = {"machine": machine, "tiny": options.tiny, "rows": []}
    with threadpool_limits(1):
        for part in parts:
            if part == "scaling":
                record["scaling"] = scaling.curves(options.tiny)
                scaling.draw(record["scaling"], options.out / "scaling")
            elif part == "horizon":
                record["horizon"] = horizon.curves(options.tiny, "peers" not in options.skip)
                horizon.draw(record["horizon"], options.out / "horizon")
            else:
                rows = []
                for row in TABLES[part].rows(options.tiny):
                    print(row, flush=True)
                    rows.append(row)
                record["rows"] += [dataclasses.asdict(row) | {"verdict": row.verdict} for row in rows]
                if options.write:
                    write_into_manual(part, table(rows))
            (options.out / "benchmarks.json").write_text(json.dumps(record, indent=1))
    print(f"Wrote to {options.out}")


if __name__ == "__main__":
    main()
