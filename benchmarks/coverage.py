"""How often the 95% interval from 30 runs holds the mean gap regret of 1,000, for every episodic learner.

The samples of 30 are drawn from those runs, with replacement. One run to 1e12 serves all three horizons. A learner
goes as far as it can leap, which is decided by counting its episodes, since each costs a plan and a leap.

`python -m benchmarks.coverage [LEARNER ...] [--episodes MOST]` measures only the learners that are named.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

import fastpmdp as fp
from fastpmdp.analysis.intervals import mean_interval
from fastpmdp.arrays import Array
from fastpmdp.simulation.kinds import NOT_LEARNING

from .measure import Row

MODELS = ("cosine", "riverswim")
HORIZONS = (10**6, 10**9, 10**12)
RUNS = 1000
SAMPLE = 30
SAMPLES = 4000
TARGET = 85  # per cent
MOST_EPISODES = 2e4  # in one run. TSDE has about √(2T), and takes an hour to reach 1e9 with --episodes 1e5


def coverage(values: Array) -> float:
    """The share of samples from the values [run] whose interval holds the mean of all."""
    samples = np.random.default_rng(0).choice(values, (SAMPLE, SAMPLES))
    mean, half_width = mean_interval(samples)
    rounding = 1e-12 * abs(values.mean())
    return float(np.mean(np.abs(mean - values.mean()) <= half_width + rounding))


def episodic_learners() -> list[str]:
    """The built-in learners that plan by episodes."""
    learning = [name for name in fp.learners.REGISTRY if name not in NOT_LEARNING]
    return [name for name in learning if not fp.learners.make(name).needs((1, 2, 2), HORIZONS[0]).stepwise]


def reach(model: str, learner: str, horizons: Sequence[int], most_episodes: float) -> list[int]:
    """The first of the horizons, to which any learner can step, and those to which this one can leap."""
    first = horizons[0]
    try:
        early, late = (_episodes(model, learner, horizon) for horizon in (first // 100, first))
    except fp.InputError:  # its sliding window needs the order of events
        return [first]
    growth = np.log(late / early) / np.log(100)  # an exponent, which only falls later
    return [first] + [horizon for horizon in horizons[1:] if late * (horizon / first) ** growth <= most_episodes]


def _episodes(model: str, learner: str, horizon: int) -> int:
    return int(fp.simulate(model, learner, horizon, runs=1, engine="leap", progress=False).episodes[0])


def rows(tiny: bool, learners: Sequence[str] = (), most_episodes: float = MOST_EPISODES) -> Iterator[Row]:
    learners = learners or episodic_learners()
    for learner in learners[:1] if tiny else learners:
        for model in MODELS:
            horizons = reach(model, learner, (10**3, 10**4) if tiny else HORIZONS, most_episodes)
            runs = SAMPLE if tiny else RUNS
            result = fp.simulate(model, learner, horizons[-1], runs, n_jobs=-1, checkpoints=horizons, progress=False)
            for horizon, values in zip(horizons, result.gap_regret.T, strict=True):
                work = f"Coverage of {learner} on {model}, T = {horizon:.0e}"
                detail = f"mean {values.mean():.4g}, median {np.median(values):.4g}, worst {values.max():.4g}"
                yield Row(work, 100 * coverage(values), "%", at_least=TARGET, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER")
    parser.add_argument("--episodes", type=float, default=MOST_EPISODES, metavar="MOST")
    options = parser.parse_args()
    for row in rows(False, options.learners, options.episodes):
        print(row, flush=True)
