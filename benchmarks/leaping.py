"""The leap engine, and `auto` against the faster engine."""

import itertools
from collections.abc import Iterator

import fastpmdp as fp
from tests import chains
from tests.chains import AWKWARD

from .measure import Row, best, in_draws, simulation, timed


def rows(tiny: bool) -> Iterator[Row]:
    def to_1e12(work: str, mdp: fp.PeriodicMDP, learner: str, limit: float | None, runs: int = 3) -> Row:
        return in_draws(
            f"{work}, T = 1e12",
            timed(simulation(mdp, learner, 1e4 if tiny else 1e12, runs, "auto")),
            limit,
            runs=runs,
            budget=3,
        )

    targets = {
        "cosine, N = 15": (fp.models.cosine(15), 1e8),
        "garnet 6/2/8": (fp.models.garnet(6, 2, 8), 5e8),
        "garnet 10/4/16": (fp.models.garnet(10, 4, 16), 2e9),
        "garnet 20/4/16": (fp.models.garnet(20, 4, 16), 1.9e8),
        "RiverSwim": (fp.models.riverswim(), None),
    }
    large = {
        "garnet 50/4/24": (fp.models.garnet(50, 4, 24), 3e9),
        "garnet 100/4/24, branching 5": (fp.models.garnet(100, 4, 24, 5), 7e9),
        "cosine, N = 4,096": (fp.models.cosine(4096), 5e9),
    }
    for name, (mdp, limit) in (targets | large).items():
        yield to_1e12(f"PUCRL2, {name}", mdp, "pucrl2", limit, 1 if name in large else 3)
    for power in range(2, 9):
        yield to_1e12(f"PUCRL2, two blocks, e = 1e-{power}", chains.two_blocks(10.0**-power), "pucrl2", 5e8, 1)
    slow = {"two blocks, e = 1e-5": chains.two_blocks(1e-5)} | {
        name: AWKWARD[name] for name in ("sticky at 1e-6", "a long river")
    }
    for (name, mdp), learner in itertools.product(slow.items(), ("pucrl2", "optimal", "ppsrl")):
        if not (learner == "pucrl2" and "blocks" in name):
            yield to_1e12(f"{learner}, {name}", mdp, learner, None, 1)
    for learner in ("pucrlb", "pucrl3", "pklucrl"):
        yield to_1e12(f"{learner}, cosine and an unreachable state", chains.cosine_and_a_ghost(), learner, 1e9, 1)

    rivals = ("pucrlb",) if tiny else ("pucrlb", "pucrl3", "pklucrl", "ppsrl", "ppsrl:rule=doubling", "ptucrl")
    for name in ("garnet 20/4/16", "garnet 50/4/24"):
        jobs = (
            simulation((targets | large)[name][0], x, 1e3 if tiny else 1e12, 1, "auto") for x in ("pucrl2", *rivals)
        )
        base, *others = best(*jobs, repeats=3, budget=10)
        for learner, seconds in zip(rivals, others, strict=True):
            yield Row(f"{learner}, {name}, T = 1e12", seconds / base, "x PUCRL2", 2, detail=f"{seconds:.3g} s")

    for name, (mdp, _) in targets.items():
        # RiverSwim's long runs differ in cost by a factor of 2.5, so two of them would compare luck and not engines.
        ratios, many = [], 64 if name == "RiverSwim" else 2
        for horizon in (1e3,) if tiny else (1e3, 1e4, 1e5, 3e5, 1e6, 3e6, 1e7, 1e8, 1e10):
            runs = 1 if tiny else 8 if horizon < 1e8 else 2 if horizon == 1e8 else many
            engines = ("auto", "leap", "step") if horizon <= 1e8 else ("auto", "leap")
            auto, *others = best(*(simulation(mdp, "pucrl2", horizon, runs, e) for e in engines), repeats=7, budget=1)
            ratios.append((auto / min(others), horizon))
        ratio, horizon = max(ratios)
        yield Row(f"auto, {name}, T = 1e3 to 1e10", ratio, "x the faster", 1.3, detail=f"worst at T = {horizon:g}")

    for name, mdp in AWKWARD.items():
        jobs = (simulation(mdp, "pucrl2", 1e3 if tiny else 1e8, 2, engine) for engine in ("leap", "step"))
        leap, step = best(*jobs, repeats=2)
        yield Row(f"Leap, {name}, T = 1e8", leap / step, "x stepping", 1.5)
