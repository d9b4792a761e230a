"""python -m benchmarks.reference: our learners beside published figures. The tests run a short form of it."""

import argparse
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fastpmdp as fp
from fastpmdp.analysis.tables import aligned

RIVER, SERVERS = "riverswim:version=ucrl3", "access_control:release_first=true"
THEIR_RUNS = 30  # taken for the noise of a published mean


class Case(NamedTuple):
    learner: str
    model: str
    horizon: int
    published: float = math.nan
    measure: str = "regret"  # or "rate": the reward a step
    slack: float = 0.0  # a known difference, as a share of the published figure


CASES = [
    # Bourel, Maillard and Talebi (2020), read from Figure 3.
    Case("ucrl2:clip=true", RIVER, 990_000, 76_300),
    Case("ucrl2b:delta=0.0167", RIVER, 990_000, 8_290),  # their code divides δ by three times as much
    Case("ucrl2b", RIVER, 990_000),
    Case("klucrl", RIVER, 990_000, 6_000, slack=0.1),
    Case("ucrl3:trust_repeats=true", RIVER, 990_000, 810),
    Case("ucrl3:trust_repeats=true,support=observed", RIVER, 990_000, 810),
    Case("ucrl3", RIVER, 990_000),
    Case("psrl:rule=doubling", RIVER, 990_000, 290),
    Case("psrl", RIVER, 990_000),
    Case("tucrl", RIVER, 990_000),
    Case("tsde", "riverswim", 100_000),
    # Pesquerel and Maillard (2022), read from a figure.
    Case("imedrl:index=code", f"{RIVER},prize=0.99", 5_000, 78),
    Case("imedrl", f"{RIVER},prize=0.99", 5_000),
    Case("qlearning", f"{RIVER},prize=0.99", 10_000),
    Case("optimisticq", "jump_riverswim", 5_000_000),
    # Wan, Naik and Sutton (2021). Their reward for accepting is random, and ours is its mean: 1% of the rate.
    *(
        Case(f"differentialq:eta=0.011,step={step}", SERVERS, 80_000, rate, "rate", slack=0.012)
        for step, rate in ((0.025, 2.494), (0.1, 2.547), (0.4, 2.463))
    ),
]


def compare(case: Case, runs: int) -> tuple[np.ndarray, float]:
    """Our runs, and by how many standard errors their mean differs from the published one, beyond the slack."""
    result = fp.simulate(case.model, case.learner, case.horizon, runs, checkpoints=1)
    values = result.regret[:, -1] if case.measure == "regret" else result.reward[:, -1] / case.horizon
    excess = np.maximum(abs(values.mean() - case.published) - case.slack * case.published, 0)
    return values, float(excess / (values.std(ddof=1) * math.sqrt(1 / runs + 1 / THEIR_RUNS)))


def _published(runs: int) -> Iterator[list[object]]:
    yield ["learner", "model", "T", "published", "ours ± sd of a run", "quartiles", ""]
    for case in CASES:
        (values, z), spell = compare(case, runs), "{:.3f}".format if case.measure == "rate" else "{:,.0f}".format
        ours = [
            f"{spell(values.mean())} ± {spell(values.std(ddof=1))}",
            " to ".join(map(spell, np.percentile(values, [25, 75]))),
        ]
        verdict = "" if math.isnan(z) else f"agrees, z = {z:.1f}" if z < 3 else "DIFFERS"
        yield [
            case.learner,
            case.model,
            f"{case.horizon:,}",
            "" if math.isnan(z) else spell(case.published),
            *ours,
            verdict,
        ]


def _cosine(runs: int) -> Iterator[list[object]]:
    yield ["reward on cosine, T = 6,000", "N = 5", "N = 15"]
    for learner in [
        *(name for name in fp.learners.REGISTRY if name.startswith("p") and name != "psrl"),
        "ucrl2",
        "ucrl3",
        "borl",
        "optimal",
    ]:
        rewards = (fp.simulate(fp.models.cosine(period), learner, 6000, runs).reward[:, -1] for period in (5, 15))
        yield [learner, *(f"{values.mean():,.0f} ± {values.std(ddof=1):,.0f}" for values in rewards)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference", description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    published = list(_published(runs))
    print(aligned(published, left=2), aligned(list(_cosine(runs))), sep="\n\n")
    return int(any(row[-1] == "DIFFERS" for row in published))


if __name__ == "__main__":
    raise SystemExit(main())
