"""Clocks, and the rows of the table."""

import functools
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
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

    def to_markdown(self) -> str:
        """A line of the manual's table, which gives no limits."""
        work = self.work.replace("  ", "… ", 1)
        value = f"{self.value:,.0f}" if 1000 <= self.value < 1e5 else f"{self.value:.3g}"
        unit = f"×{self.unit[1:]}" if self.unit.partition(" ")[0] == "x" else f" {self.unit}"
        detail = f" ({self.detail})" if self.detail else ""
        return re.sub(r"(?<=\d)e\+?(-?)0?(?=\d)", r"e\1", f"| {work} | {value}{unit}{detail} |")

    def __str__(self) -> str:
        sign, limit = ("<=", self.at_most) if self.at_least is None else (">=", self.at_least)
        target = f"{sign} {limit:g}" if self.verdict else ""
        return f"{self.work:<62} {self.value:>9.3g} {self.unit:<13} {target:<9} {self.verdict:<5} {self.detail}"


def turns(*sides: Callable[[], float], repeats: int = 5, budget: float = 20) -> list[float]:
    """The least of the seconds that each side reports. They take turns, equally often, so that a slow spell of the
    machine hits them all. After `budget` seconds no further round begins."""
    least, deadline = [np.inf] * len(sides), time.perf_counter() + budget
    for _ in range(repeats):
        least = [min(seconds, side()) for seconds, side in zip(least, sides, strict=True)]
        if time.perf_counter() > deadline:
            break
    return least


def timed(job: Callable[[], object]) -> Callable[[], float]:
    def side() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return side


def best(*jobs: Callable[[], object], repeats: int = 5, budget: float = 20) -> list[float]:
    """The least time of each job, by `turns`."""
    return turns(*map(timed, jobs), repeats=repeats, budget=budget)


@functools.cache
def _filling() -> Callable[[], Any]:
    return functools.partial(np.random.default_rng(0).random, out=np.empty(10**5))


def draw() -> float:
    """The seconds that NumPy takes to fill one double, over 1e7 of them."""
    return timed(lambda: [_filling()() for _ in range(100)])() / 10**7


def in_draws(
    work: str, side: Callable[[], float], limit: float | None, steps: float = 0, runs: int = 1, budget: float = 8
) -> Row:
    """A row for the seconds that `side` reports, in draws a run or, given the `steps` of each run, a step."""
    seconds, unit = turns(side, draw, budget=budget)
    seconds /= runs * (steps or 1)
    detail = f"{1 / seconds:.3g} steps/s" if steps else f"{seconds:.3g} s"
    return Row(work, seconds / unit, "draws/step" if steps else "draws/run", limit, detail=detail)


def simulation(mdp: Any, learner: Any, horizon: float, runs: int = 1, engine: str = "step", jobs: int = 1) -> Any:
    """A job that calls `simulate`, with its kernels loaded and its model solved."""
    fp.simulate(mdp, learner, 10, runs=1, engine=engine)
    if engine != "step":
        _load_leaps()
    return lambda: fp.simulate(mdp, learner, horizon, runs=runs, n_jobs=jobs, engine=engine, progress=False)


@functools.cache
def _load_leaps() -> None:
    for mdp in (fp.models.two_state(1e-7, 1e-8), fp.models.garnet(10, 1, 2)):  # elimination, and rough batches
        fp.simulate(mdp, "optimal", 1e12, runs=1)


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


def write_into_manual(part: str, text: str, docs: Path = ROOT / "docs") -> None:
    """Replace what stands between `<!-- benchmark: PART -->` and `<!-- end -->` on any page."""
    place = re.compile(rf"(<!-- benchmark: {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in docs.rglob("*.md"):
        old = page.read_text(encoding="utf-8")
        new = place.sub(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", old)
        if new != old:
            page.write_text(new, encoding="utf-8")


def table(rows: Iterable[Row]) -> str:
    return "\n".join(["| Work | Measured |", "|---|---|", *(row.to_markdown() for row in rows)])
