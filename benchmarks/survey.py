"""A search for slow corners: every learner on every kind of model, ranked by its time for the size of its job.

A job's size is episodes × entries, plus the steps of a short run. A checkpoint counts as an episode, since it ends a
leap too. A cell's *excess* is its time for its size, over the median of that for the same work on all models. A trial
that reaches its cap counts with the part that it has done.

    python -m benchmarks.survey [WORK ...] [--seed SEED] [--periods N ...] [--cap SECONDS]
"""

import _thread
import argparse
import contextlib
import functools
import importlib
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import fastpmdp as fp
from fastpmdp.jit import kernels
from fastpmdp.models.changing import Model, pieces_of
from fastpmdp.simulation.runs import Run, Runner
from fastpmdp.simulation.simulate import prepare

from .own import Doubling
from .problems import TRAITS, random_model

PERIODS = (1, 16, 256)
SHORT, LONG = 10**6, 10**12
CAP = 2.0  # seconds
QUICK = 0.05  # seconds. A quicker cell is no corner, however small its job
TOO_SLOW = 10  # times the median
CHECKPOINTS = 200
RANDOM_MODELS = 4
OTHER_WORKS = ("solve", "trace", "pucrl2:period=unknown", "python")
_MOST_TRIES = 10
_MAZE = ["S..#.", ".#...", "...#G"]


def built_in(name: str, period: int, seed: int) -> Model:
    wave = np.sin(2 * np.pi * np.arange(period) / min(period, 24))
    noise = np.random.default_rng(seed).normal(size=period)
    options: dict[str, dict[str, Any]] = {
        "cosine": {"period": period},
        "shifting_cosine": {"period": period},
        "garnet": {"states": 10, "actions": 3, "period": period, "seed": seed},
        "storage": {"prices": 40 + 20 * wave + 3 * noise},
        "inventory": {"demand": 2 + 1.5 * wave},
        "deep_sea": {"size": next(size for size in (9, 10, 11) if math.gcd(size, period) == 1), "period": period},
        "grid": {"rows": _MAZE, "period": period, "seed": seed},
    }
    return fp.models.REGISTRY[name](**options.get(name, {"period": period, "seed": seed}))


def models(periods: Sequence[int], seed: int) -> Iterator[tuple[str, Model]]:
    rng = np.random.default_rng(seed)
    for period in periods:
        for name in fp.models.REGISTRY:
            yield name, built_in(name, period, seed)
        for _ in range(RANDOM_MODELS):
            traits = [trait for trait in TRAITS if rng.random() < 0.5]
            shape = (period, int(rng.integers(3, 30)), int(rng.integers(2, 5)))
            yield " ".join(["{1}/{2}".format(*shape), *traits]), random_model(rng, shape, traits)


@functools.cache
def _kept_models(periods: tuple[int, ...], seed: int) -> list[tuple[str, Model]]:
    return list(models(periods, seed))


def capped(job: Callable[[], object], cap: float) -> tuple[float, bool]:
    """The processor seconds of a job, and whether it was stopped, as by Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    timer = threading.Timer(cap, _thread.interrupt_main)
    start = time.process_time()
    try:
        timer.start()
        job()
    except KeyboardInterrupt:
        return time.process_time() - start, True
    finally:
        timer.cancel()
    return time.process_time() - start, False


def played(runner: Runner, seed: int, cap: float) -> tuple[Run, float, bool]:
    """A run, its processor seconds, and whether it was stopped. It is never stopped while it compiles."""

    def watch(steps: int) -> None:
        if time.process_time() > start + cap:
            raise TimeoutError

    run = Run(runner, seed, 0, watch)
    start = time.process_time()
    with contextlib.suppress(TimeoutError):
        run.play()
    return run, time.process_time() - start, run.engine.t < run.engine.horizon


def trial(work: str, mdp: Model, horizon: int, seed: int, cap: float) -> dict[str, Any]:
    """One cell: its seconds, the size of its job, and how far it got."""
    entries = pieces_of(mdp)[0].matrix.nnz
    if work == "solve":
        seconds, stopped = capped(lambda: fp.solve(mdp), cap)
        return {"seconds": seconds, "size": entries, "stopped": stopped}
    learner = {"trace": "pucrl2", "python": Doubling()}.get(work, work)
    setup = prepare(mdp, learner, horizon, 1, CHECKPOINTS, "auto")
    run, seconds, stopped = played(Runner(setup), seed, cap)
    if work == "trace" and not stopped:  # the run has given its size
        seconds, stopped = capped(lambda: fp.trace(mdp, learner, horizon, seed=seed), cap)
    steps, episodes = run.engine.t, int(run.engine.terms["episode"])
    size = steps if setup.needs.stepwise else (episodes + int(run.engine.clock["checkpoint"])) * entries
    if horizon <= SHORT and not setup.needs.stepwise:
        size += steps
    return {"seconds": seconds, "size": max(size, 1), "stopped": stopped, "reached": steps, "episodes": episodes}


def horizons(work: str, short: int, long: int) -> list[int]:
    """The long one is for what leaps. A rule with some √T episodes does not get there."""
    if work == "solve":
        return [0]
    if work in OTHER_WORKS:
        return [short, long]
    learner = fp.learners.make(work)
    needs = learner.needs((1, 2, 2), long)
    leaps = not (needs.stepwise or needs.window or learner.options().get("rule") == "dynamic")
    return [short, long] if leaps else [short]


def warm_trial(*arguments: Any) -> dict[str, Any]:
    """A trial, made again for as long as it meets a kernel that this process has not yet loaded."""
    for _ in range(_MOST_TRIES):
        loaded = _kernels_loaded()
        cell = trial(*arguments)
        if _kernels_loaded() == loaded:
            return cell
    raise RuntimeError(f"{arguments[0]} keeps compiling")


def _kernels_loaded() -> int:
    return sum(len(kernel.overloads) for kernel in kernels.KERNELS)


def cells(work: str, periods: Sequence[int], seed: int, cap: float, tiny: bool) -> list[dict[str, Any]]:
    found = []
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for horizon in horizons(work, *((100, 10**4) if tiny else (SHORT, LONG))):
            for name, mdp in _kept_models(tuple(periods), seed):
                try:
                    cell = warm_trial(work, mdp, horizon, seed, cap)
                except fp.InputError:  # a mask made a trap or leaves a blind learner no action, or it is no one model
                    continue
                found.append({"work": work, "horizon": horizon, "model": name, "N": mdp.period, **cell})
    return found


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The cells with their excess, the worst first."""
    cost = table["seconds"] / table["size"]
    median = cost.groupby([table["work"], table["horizon"]]).transform("median")
    return table.assign(ns=1e9 * cost, excess=cost / median).sort_values("excess", ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"a learner, or one of {', '.join(OTHER_WORKS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--periods", type=int, nargs="+", default=PERIODS)
    parser.add_argument("--cap", type=float, default=CAP)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--tiny", action="store_true", help="only check that it works")
    parser.add_argument("--out", type=Path, default=Path("results", "benchmarks"))
    options = parser.parse_args()
    works = options.works or [*(name for name in fp.learners.REGISTRY if name != "fixed"), *OTHER_WORKS]
    jobs = (joblib.delayed(cells)(work, options.periods, options.seed, options.cap, options.tiny) for work in works)
    table = ranked(pd.DataFrame([cell for part in joblib.Parallel(options.jobs)(jobs) for cell in part]))
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "survey.csv", index=False)

    slow = table[table["seconds"] > QUICK]
    print(slow.head(30).to_string(index=False, float_format="{:.3g}".format))
    corners = np.count_nonzero(slow["excess"] > TOO_SLOW)
    print(f"{corners} of {len(table):,} cells take over {TOO_SLOW} times the median.")
    print(f"{table['stopped'].sum()} were stopped by the cap.")


if __name__ == "__main__":
    importlib.import_module(__spec__.name).main()  # workers can find its functions only by that name
