"""python -m benchmarks.reference: our learners beside published figures and an independent implementation's.

The published regrets are read from Figure 3 of Bourel, Maillard and Talebi (2020). The independent figures, a mean
and the deviation of one run, are from a separate prototype of the definitions in docs/learners.md.
"""

import argparse
import math

import numpy as np

import fastpmdp as fp
from fastpmdp.reporting.tables import aligned

RIVER = {
    "ucrl2:clip=true": ("76,300 (70,700-81,500)", 77_000, 8_600),
    "ucrl2b": ("8,290 (7,500-8,900)", 7_480, 1_020),
    "klucrl": ("6,000 (5,270-7,070)", 5_600, 750),
    "ucrl3:trust_repeats=true": ("810 (270-1,480)", 910, 740),
    "ucrl3": ("", 2_340, 820),
    "psrl": ("290 (100-430)", 320, 770),
}
BLIND = dict.fromkeys(("ucrl2", "ucrl2b", "ucrl3", "klucrl", "psrl"), (1200, 25))
COSINE = {
    5: {"pucrl2": (1810, 65), "pucrlb": (1660, 75), "pucrl3": (2430, 40), "pklucrl": (2465, 35), "ppsrl": (2820, 25)},
    15: {"pucrl2": (1580, 70), "pucrlb": (1225, 75), "pucrl3": (2720, 50), "pklucrl": (2570, 60), "ppsrl": (3340, 45)},
}
THEIR_RUNS = 30  # not recorded; the paper's number


def _compare(values: np.ndarray, mean: float, deviation: float) -> list[str]:
    """Ours, theirs, and their difference in standard errors, which must be under 3."""
    z = (values.mean() - mean) / math.sqrt(values.var(ddof=1) / values.size + deviation**2 / THEIR_RUNS)
    ours = f"{values.mean():,.0f} ± {values.std(ddof=1):,.0f}"
    return [ours, f"{mean:,} ± {deviation:,}", f"{z:+.1f}", "agrees" if abs(z) < 3 else "DIFFERS"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference", description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    heading = ["ours ± sd", "independent ± sd", "z", ""]

    river = [["regret, RiverSwim, T = 990,000", "published (quartiles)", "our quartiles", *heading]]
    for learner, (published, *theirs) in RIVER.items():
        regret = fp.simulate("riverswim:version=ucrl3", learner, 990_000, runs, checkpoints=1).regret[:, -1]
        quartiles = "{:,.0f} to {:,.0f}".format(*np.percentile(regret, [25, 75]))
        river.append([learner, published, quartiles, *_compare(regret, *theirs)])
    cosine = [["reward, cosine, T = 6,000", "N", *heading]]
    for period, table in COSINE.items():
        mdp = fp.models.cosine(period)
        for learner, theirs in (table | BLIND).items():
            reward = fp.simulate(mdp, learner, 6000, runs, checkpoints=1).reward[:, -1]
            cosine.append([learner, period, *_compare(reward, *theirs)])
        cosine.append(["optimum", period, f"{6000 * fp.solve(mdp).gain:,.0f}", "", "", ""])
    print(aligned(river), aligned(cosine), sep="\n\n")
    return int(any(row[-1] == "DIFFERS" for row in river + cosine))


if __name__ == "__main__":
    raise SystemExit(main())
