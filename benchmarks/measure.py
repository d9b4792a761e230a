"""Clocks, and the rows of the table."""

import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastpmdp as fp

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Row:
    """A figure, with its limit if it has one."""

    work: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return "pass" if self.value <= self.at_most else "MISS"
        if self.at_least is not None:
            return "pass" if self.value >= self.at_least else "MISS"
        return ""

    def __str__(self) -> str:
        sign, limit = ("<=", self.at_most) if self.at_least is None else (">=", self.at_least)
        target = f"{sign} {limit:g}" if self.verdict else ""
        return f"{self.work:<62} {self.value:>9.3g} {self.unit:<13} {target:<9} {self.verdict:<5} {self.detail}"


def best(*jobs: Callable[[], Any], repeats: int = 5, budget: float = 20) -> list[float]:
    """The least time of each job. They take turns, so that a slow spell of the machine hits them all."""
    least, deadline = [np.inf] * len(jobs), time.perf_counter() + budget
    for _ in range(repeats):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            least[i] = min(least[i], time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return least


@functools.cache
def _filling() -> Callable[[], Any]:
    return functools.partial(np.random.default_rng(0).random, out=np.empty(10**5))


def draw() -> float:
    """The seconds that NumPy takes to fill one double."""
    return best(_filling(), repeats=100)[0] / 10**5


def simulation(mdp: Any, learner: str, horizon: float, runs: int = 1, engine: str = "step", jobs: int = 1) -> Any:
    """A job that calls `simulate`, with its kernels loaded and its model solved."""
    fp.simulate(mdp, learner, 10, runs=1, engine="leap" if engine != "step" else engine)
    return lambda: fp.simulate(mdp, learner, horizon, runs=runs, n_jobs=jobs, engine=engine, progress=False)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of this package in a new interpreter, so that its peak memory is its own."""
    call = (
        f"from {function.__module__} import {function.__name__} as f; import json; print(json.dumps(f(*{arguments})))"
    )
    return json.loads(subprocess.run([sys.executable, "-c", call], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def peak_mib() -> float:
    """This process's peak memory. Linux's getrusage would count the parent's too."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
