"""The step engine and the learners."""

from collections.abc import Iterator

import numpy as np

import fastpmdp as fp
from tests import naive

from .measure import Row, best, draw, simulation


def rows(tiny: bool) -> Iterator[Row]:
    river, horizon, runs = fp.models.riverswim(), 1e4 if tiny else 1e7, 30
    step = best(simulation(river, "ucrl2", horizon, runs))[0] / (runs * horizon)
    yield Row("UCRL2, RiverSwim, T = 1e7, 30 runs", step / draw(), "draws/step", 2, detail=f"{1 / step:.3g} steps/s")
    short = int(horizon / 50)
    plain = best(lambda: naive.pucrl2(river, short, np.random.default_rng(0)), repeats=2)[0] / short
    yield Row("  plain NumPy, T = 2e5", plain / draw(), "draws/step", detail=f"{1 / plain:.3g} steps/s")

    garnet, short = fp.models.garnet(20, 4, 16), 100 if tiny else 10**5
    for scale in (1, 0.01):
        run = best(simulation(garnet, f"pucrl2:scale={scale}", short, 10), repeats=10)[0] / 10
        yield Row(
            f"PUCRL2, garnet 20/4/16, T = 1e5, scale={scale}", run / draw(), "draws/run", 5e6, detail=f"{run:.3g} s"
        )
    plain = best(lambda: naive.pucrl2(garnet, short, np.random.default_rng(0)), repeats=1)[0]
    yield Row("  plain NumPy, scale=1", plain / draw(), "draws/run", detail=f"{plain:.3g} s")

    rivals = ("ucrl2b",) if tiny else ("ucrl2b", "ucrl3", "klucrl", "psrl")
    base, *others = best(*(simulation(river, learner, horizon, 5) for learner in ("ucrl2", *rivals)))
    for learner, seconds in zip(rivals, others, strict=True):
        yield Row(f"{learner}, RiverSwim, T = 1e7", seconds / base, "x UCRL2", 3)

    one, two = best(*(simulation(river, "ucrl2", horizon, runs, jobs=jobs) for jobs in (1, 2)))
    yield Row("Two jobs against one, RiverSwim, T = 1e7", one / two, "x faster", at_least=1.7)
