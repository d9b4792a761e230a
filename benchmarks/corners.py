"""Work that lies beside the usual rows: long rivers, long periods, large rooms, `solve` and `trace`."""

from collections.abc import Callable, Iterator

import numpy as np

import fastpmdp as fp

from .measure import Row, best, simulation

LONG_SEEDS = 4


def year_of_prices(period: int) -> fp.PeriodicMDP:
    """A storage whose prices have a day, a season and noise."""
    hour = np.arange(period)
    waves = 20 * np.sin(2 * np.pi * hour / 24) + 10 * np.sin(2 * np.pi * hour / period)
    return fp.models.storage(prices=40 + waves + np.random.default_rng(0).normal(0, 3, period))


def jobs(tiny: bool) -> Iterator[tuple[str, Callable[[], Callable[[], object]], int]]:
    """Each row's name, what makes its job, and the runs in that."""

    def runs(learner: str, model: str | int, horizon: float, count: int = 1) -> tuple[str, Callable, int]:
        name = f"storage, N = {model:,}" if isinstance(model, int) else f"`{model}`"

        def job() -> Callable[[], object]:
            mdp = year_of_prices(model) if isinstance(model, int) else fp.models.make(model)
            return simulation(mdp, learner, 100 if tiny else horizon, count, "auto")

        return f"`{learner}`, {name}, T = {horizon:.0e}".replace("e+0", "e").replace("e+", "e"), job, count

    def solving(states: int) -> tuple[str, Callable, int]:
        def job() -> Callable[[], object]:
            mdp = fp.models.riverswim(10 if tiny else states, 24)
            return lambda: fp.solve(mdp)

        return f"`solve`, `riverswim:states={states},period=24`", job, 1

    def tracing() -> Callable[[], object]:
        fp.trace("two_room:period=4", "pucrl2", 100)
        return lambda: fp.trace("two_room:period=4", "pucrl2", 100 if tiny else 1e6)

    yield runs("psrl", "riverswim:states=25", 1e12)
    yield solving(1000)
    yield "`trace` of `pucrl2`, `two_room:period=4`, T = 1e6", tracing, 1
    if tiny:
        return
    yield solving(4000)
    yield solving(30000)
    yield runs("pimedrl", "riverswim:period=1024", 2e4)
    for period in (16, 1024, 8192):
        yield runs("pimedrl", f"riverswim:period={period}", 1e6)
    yield runs("ucrl2", "riverswim:states=100", 1e12)
    yield runs("ucrl2", "riverswim:period=8760", 1e12, LONG_SEEDS)
    yield runs("ppsrl:guard=false", "two_room:period=16", 1e6)
    yield runs("ppsrl", "two_room:period=16", 1e6)
    yield runs("pucrl2", "riverswim:states=25,period=64", 1e12)
    yield runs("pucrl2:period=unknown", "storage", 1e12)
    yield runs("pucrl2", 1024, 1e12)
    yield runs("pucrl2:rule=patient", 1024, 1e12)
    yield runs("pucrl2:rule=patient", 8760, 1e12)


def rows(tiny: bool) -> Iterator[Row]:
    for work, make, runs in jobs(tiny):
        (seconds,) = best(make(), repeats=3, budget=10)  # long enough for a turn after one that compiles
        yield Row(work, seconds / runs, "s")
