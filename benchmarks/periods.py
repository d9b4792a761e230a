"""An unknown period: whether it is found, and what the search costs."""

from collections.abc import Iterator

import fastpmdp as fp
from tests.chains import day_within_week

from .measure import Row, best, in_draws, simulation, timed

SEEKER = "pucrl2:period=unknown"


def rows(tiny: bool) -> Iterator[Row]:
    job = simulation(fp.models.cosine(15), SEEKER, 1e4 if tiny else 1e12, 3, "auto")
    yield in_draws("Unknown period, cosine, N = 15, T = 1e12", timed(job), 5e8, runs=3, budget=3)

    garnet = fp.models.garnet(20 if tiny else 1000, 2, 4, branching=5)
    jobs = [simulation(garnet, learner, 1e3 if tiny else 1e5, 1, "auto") for learner in (SEEKER, "pucrl2")]
    for job in jobs:
        job()  # a run of this length needs kernels that a short one does not load
    seeking, told = best(*jobs, budget=5)
    work = "Unknown period, garnet 1,000/2/4, branching 5, T = 1e5"
    yield Row(work, seeking / told, "x told", 18, detail=f"{seeking:.3g} s")

    horizon, runs = (1e3, 1) if tiny else (1e9, 10)
    for noise in ("none", "bernoulli"):
        models = {"cosine, N = 48": fp.models.cosine(48, noise=noise), "a day in a week": day_within_week(noise)}
        for name, mdp in models.items():
            found = fp.simulate(mdp, SEEKER, horizon, runs, progress=False).periods == mdp.period
            yield Row(f"Period found by T = 1e9, {name}, noise {noise}", found.mean(), "of runs", at_least=1)

    horizon, runs = (1e3, 2) if tiny else (1e5, 200)
    stationary = fp.models.garnet(5, 2, 1, noise="bernoulli")
    false = fp.simulate(stationary, SEEKER, horizon, runs, progress=False).periods != 1
    yield Row("A false period, stationary garnet 5/2/1, T = 1e5", false.mean(), "of runs", 0.05)
