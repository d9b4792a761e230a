"""`estimate_model` on a long log, against merely reading the file with pandas, and against a tenth of the log."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastpmdp as fp
from tests.logged import play

from .measure import Row, best


def rows(tiny: bool) -> Iterator[Row]:
    steps = 10**4 if tiny else 10**6
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder) / "whole.csv"
        tenth = Path(folder) / "tenth.csv"
        for name, make, period in (("numbered steps", numbered, 7), ("time stamps and names", stamped, 24)):
            log = make(steps)
            log.to_csv(whole, index=False)
            log[: steps // 10].to_csv(tenth, index=False)
            if (found := fp.estimate_model(whole).period) != period:
                raise RuntimeError(f"the period of the log with {name} is {period}, not {found}")
            theirs, given, searched, short = best(
                partial(pd.read_csv, whole),
                partial(fp.estimate_model, whole, period),
                partial(fp.estimate_model, whole),
                partial(fp.estimate_model, tenth),
                repeats=3,
            )
            for what, ours in (("Model", given), ("Period and model", searched)):
                yield Row(f"{what} of {steps:,} rows, {name}", ours / theirs, "x read_csv", 10, detail=f"{ours:.3g} s")
            yield Row(f"Time for ten times the rows, {name}", searched / short, "x", 12)
            yield Row(f"Memory for ten times the rows, {name}", peak_bytes(whole) / peak_bytes(tenth), "x", 12)


def numbered(steps: int) -> pd.DataFrame:
    return pd.DataFrame(play(fp.models.inventory(), steps, noise=1))


def stamped(steps: int) -> pd.DataFrame:
    mdp = fp.models.storage()
    log = pd.DataFrame(play(mdp, steps, noise=1)).round(2).drop(columns=["step", "next_state"])
    times = pd.date_range("2000-01-03", periods=steps, freq="15min", tz="UTC")
    return log.assign(time=times, action=np.array(mdp.names("action"))[log["action"]])


def peak_bytes(path: Path) -> int:
    """The most that Python and NumPy hold at once while a model is estimated."""
    tracemalloc.start()
    try:
        fp.estimate_model(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
