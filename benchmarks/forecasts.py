"""How well a dry run foretells a sweep's time, on the example studies and on two that its constants were not set by.

The true time is the sum of `Result.seconds`, scaled up from a sweep with fewer runs and instances.

    python -m benchmarks.forecasts [STUDY ...]
"""

import argparse
import tempfile
import time
import tomllib
import warnings
from collections.abc import Iterator
from typing import Any

from threadpoolctl import threadpool_limits

import fastpmdp as fp

from .measure import ROOT, Row

FACTOR = 3
SHARE, SECONDS = 0.1, 10  # a dry run may take the longer of these
OTHER = {
    "learners": ["pucrl3", "pklucrl", "ptsde", "psrl", "pucrl2:rule=vanishing", "ptucrl:period=unknown", "pqlearning"],
    "models": ["forest", "access_control", "garnet:states=14,actions=3"],
    "runs": 50,
    "grid": {"period": [3, 12], "horizon": [2e4, 1e7]},
}
DRIFT = {
    "learners": ["pucrl2", "pucrl2:restart=1e9", "pucrlb:window=3e10", "ppsrl:restart=1e10"],
    "models": ["shifting_cosine", "changing_garnet:states=8"],
    "horizon": 1e12,
    "runs": 50,
    "grid": {"changes": [3, 300]},
}
STUDIES = {"other": OTHER, "drift": DRIFT}
SAMPLES = {  # the part of each study that is swept
    "small": {},
    "large": {"runs": 1, "instances": 2},
    "suite": {"runs": 1},
    "other": {"runs": 1},
    "drift": {"runs": 1},
}


def true_seconds(study: dict[str, Any], sample: dict[str, int]) -> dict[str, float]:
    """For each cell."""
    runs = study["runs"] * study.get("instances", 1)
    with tempfile.TemporaryDirectory() as folder:
        swept = fp.sweep(study | sample, folder, n_jobs=1, progress=False)
        return {repr(cell): runs * swept.result(cell).seconds.mean() for cell in swept.cells}


def rows(name: str) -> Iterator[Row]:
    study = STUDIES.get(name) or tomllib.loads((ROOT / "examples" / f"{name}.toml").read_text())
    truth = true_seconds(study, SAMPLES[name])  # first, so that the kernels are compiled
    start = time.perf_counter()
    forecast = fp.dry_run(study, n_jobs=1)
    taken = time.perf_counter() - start

    total = sum(truth.values())
    detail = f"{forecast.seconds:.3g} s against {total:.3g} s"
    error = max(forecast.seconds / total, total / forecast.seconds)
    yield Row(f"Dry run, {name}: off by", error, "x", FACTOR, detail=detail)
    yield Row("  its own time", taken, "s", max(SECONDS, SHARE * total))
    named = next(iter(forecast.cell_seconds))
    yield Row("  the slowest cell against the one that it names", max(truth.values()) / truth[named], "x", detail=named)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forecasts", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(SAMPLES)}")
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in parser.parse_args().studies or SAMPLES:
            for row in rows(name):
                print(row, flush=True)


if __name__ == "__main__":
    main()
