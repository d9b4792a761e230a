"""The leap engine, and `auto` against the faster engine."""

from collections.abc import Iterator

import fastpmdp as fp
from tests.chains import AWKWARD

from .measure import Row, best, draw, simulation


def rows(tiny: bool) -> Iterator[Row]:
    targets = {
        "cosine, N = 15": (fp.models.cosine(15), 1e8),
        "garnet 6/2/8": (fp.models.garnet(6, 2, 8), 5e8),
        "garnet 10/4/16": (fp.models.garnet(10, 4, 16), 2e9),
        "garnet 20/4/16": (fp.models.garnet(20, 4, 16), 5e9),
        "RiverSwim": (fp.models.riverswim(), None),
    }
    for name, (mdp, limit) in targets.items():
        run = best(simulation(mdp, "pucrl2", 1e4 if tiny else 1e12, 3, "leap"), repeats=2)[0] / 3
        yield Row(f"Leap, PUCRL2, {name}, T = 1e12", run / draw(), "draws/run", limit, detail=f"{run:.3g} s")

    for name, (mdp, _) in targets.items():
        # RiverSwim's long runs differ in cost by a factor of 2.5, so two of them would compare luck and not engines.
        ratios, many = [], 64 if name == "RiverSwim" else 2
        for horizon in (1e3,) if tiny else (1e3, 1e4, 1e5, 3e5, 1e6, 3e6, 1e7, 1e8, 1e10):
            runs = 1 if tiny else 8 if horizon < 1e8 else 2 if horizon == 1e8 else many
            engines = ("auto", "leap", "step") if horizon <= 1e8 else ("auto", "leap")
            auto, *others = best(*(simulation(mdp, "pucrl2", horizon, runs, e) for e in engines), repeats=7, budget=2)
            ratios.append((auto / min(others), horizon))
        ratio, horizon = max(ratios)
        yield Row(f"auto, {name}, T = 1e3 to 1e10", ratio, "x the faster", 1.3, detail=f"worst at T = {horizon:g}")

    for name, mdp in AWKWARD.items():
        jobs = (simulation(mdp, "pucrl2", 1e3 if tiny else 1e8, 2, engine) for engine in ("leap", "step"))
        leap, step = best(*jobs, repeats=2)
        yield Row(f"Leap, {name}, T = 1e8", leap / step, "x stepping", 1.5)
