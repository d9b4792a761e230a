"""The step engine and the learners."""

from collections.abc import Iterator

import numpy as np

import fastpmdp as fp
from tests import naive

from .measure import Row, best, in_draws, simulation, timed


def rows(tiny: bool) -> Iterator[Row]:
    def stepped(work: str, mdp: object, learner: str, horizon: float, runs: int, limit: float) -> Row:
        horizon = 1e3 if tiny else horizon
        return in_draws(work, timed(simulation(mdp, learner, horizon, runs)), limit, horizon, runs)

    river, horizon, runs = fp.models.riverswim(), 1e4 if tiny else 1e7, 30
    yield stepped("UCRL2, RiverSwim, T = 1e7, 30 runs", river, "ucrl2", horizon, runs, 2)
    short = int(horizon / 50)
    yield in_draws(
        "  plain NumPy, T = 2e5",
        timed(lambda: naive.pucrl2(river, short, np.random.default_rng(0))),
        None,
        short,
        budget=1,
    )
    for size, limit in (((20, 4, 16), 2), ((50, 4, 24), 5)):
        yield stepped(
            "PUCRL2, garnet {}/{}/{}, T = 1e8".format(*size), fp.models.garnet(*size), "pucrl2", 1e8, 1, limit
        )
    for learner, limit in (("swucrl2", 10), ("borl", 40)):
        yield stepped(f"{learner}, cosine, T = 1e6", fp.models.cosine(), learner, 1e6, 10, limit)

    garnet, short = fp.models.garnet(20, 4, 16), 100 if tiny else 10**5
    for scale in (1, 0.01):
        job = simulation(garnet, f"pucrl2:scale={scale}", short, 10)
        yield in_draws(f"PUCRL2, garnet 20/4/16, T = 1e5, scale={scale}", timed(job), 4e6, runs=10)
    plain = timed(lambda: naive.pucrl2(garnet, short, np.random.default_rng(0)))
    yield in_draws("  plain NumPy, scale=1", plain, None, budget=0)

    many = 10 if tiny else 1000
    job = simulation(fp.models.cosine(), "pucrl2", 1000, many, "auto")
    yield in_draws("PUCRL2, cosine, T = 1,000, 1,000 runs", timed(job), 7.4e4, runs=many)

    rivals = ("ucrl2b",) if tiny else ("ucrl2b", "ucrl3", "klucrl", "psrl")
    base, *others = best(*(simulation(river, learner, horizon, 5) for learner in ("ucrl2", *rivals)))
    for learner, seconds in zip(rivals, others, strict=True):
        yield Row(f"{learner}, RiverSwim, T = 1e7", seconds / base, "x UCRL2", 3)

    one, two = best(*(simulation(river, "ucrl2", horizon, runs, jobs=jobs) for jobs in (1, 2)))
    yield Row("Two jobs against one, RiverSwim, T = 1e7", one / two, "x faster", at_least=1.7)
