"""Models that change, and learners that forget: their time, and what detection gains."""

from collections.abc import Callable, Iterator

import fastpmdp as fp

from .measure import Row, best, simulation

PARTS = (3, 7, 17, 41, 97)  # the horizon over these are the lengths that detection is set against
REGRET_RUNS, STILL_RUNS = 10, 200


def rows(tiny: bool) -> Iterator[Row]:
    def job(model: str, learner: str, horizon: float) -> Callable[[], object]:
        """It makes and solves the model too."""
        simulation(model, learner, 10, engine="auto")
        return lambda: fp.simulate(model, learner, 100 if tiny else horizon, runs=1, progress=False)

    still, changed = best(job("cosine:period=8", "pucrl2", 1e12), job("shifting_cosine", "pucrl2", 1e12))
    yield Row("Three changes, T = 1e12", changed / still, "x unchanging", 5, detail=f"{changed:.3g} s")
    many = f"shifting_cosine:changes={9 if tiny else 999},shift=0.0137"
    for work, model, learner, horizon, limit in (
        ("1,000 pieces, all different, T = 1e12", many, "pucrl2", 1e12, 2),
        ("`restart=1e9`, T = 1e12", "shifting_cosine", "pucrl2:restart=1e9", 1e12, 5),
        ("`window=1e10`, T = 1e12", "shifting_cosine", "pucrl2:window=1e10", 1e12, 5),
        ("`restart=detect`, T = 1e10", "shifting_cosine", "pucrl2:restart=detect", 1e10, 5),
        ("`restart=detect`, T = 1e12", "shifting_cosine", "pucrl2:restart=detect", 1e12, 20),
        ("`restart=jaksch,changes=3`, T = 1e12", "shifting_cosine", "pucrl2:restart=jaksch,changes=3", 1e12, None),
    ):
        yield Row(work, best(job(model, learner, horizon), repeats=3, budget=5)[0], "s", limit)

    horizon = 1000 if tiny else 10**8
    for family in ("shifting_cosine", "changing_garnet"):

        def lost(option: str, model: str = f"{family}:noise=bernoulli") -> float:
            result = fp.simulate(model, f"pucrl2:radius=laplace,{option}", horizon, 1 if tiny else REGRET_RUNS)
            return result.gap_regret[:, -1].mean()

        fixed = min(lost(f"{option}={horizon // parts}") for option in ("restart", "window") for parts in PARTS)
        detected = lost("restart=detect")
        work = f"Gap regret of detection, `{family}`, T = 1e8"
        yield Row(work, detected / fixed, "x the best length", 1 / 8, detail=f"{detected:,.0f} against {fixed:,.0f}")
    result = fp.simulate("cosine:period=8,noise=bernoulli", "pucrl2:restart=detect", horizon, 1 if tiny else STILL_RUNS)
    yield Row("A false restart, unchanging cosine, T = 1e8", (result.restarts > 0).mean(), "of runs", 0.05)
