"""`estimate_model` on a long log, against merely reading the file with pandas."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import fastpmdp as fp
from tests.logged import play

from .measure import Row, best


def rows(tiny: bool) -> Iterator[Row]:
    steps = 10**4 if tiny else 10**6
    mdp = fp.models.inventory()
    numbered = pd.DataFrame(play(mdp, steps, noise=1))
    times = pd.date_range("2000-01-03", periods=steps, freq="15min", tz="UTC")
    stamped = (
        pd.DataFrame(play(mdp := fp.models.storage(), steps, noise=1)).round(2).drop(columns=["step", "next_state"])
    )
    stamped = stamped.assign(time=times, action=np.array(mdp.names("action"))[stamped["action"]])
    with tempfile.TemporaryDirectory() as folder:
        for name, frame, period in (("numbered steps", numbered, 7), ("time stamps and names", stamped, 24)):
            frame.to_csv(path := Path(folder) / "log.csv", index=False)
            if (found := fp.estimate_model(path).period) != period:
                raise RuntimeError(f"the period of the log with {name} is {period}, not {found}")
            jobs = (functools.partial(function, path) for function in (fp.estimate_model, pd.read_csv))
            ours, theirs = best(*jobs, repeats=3)
            yield Row(f"Model from {steps:,} rows, {name}", ours / theirs, "x read_csv", 10, detail=f"{ours:.3g} s")
