"""How often the 95% interval from 30 runs holds the mean gap regret of 300, on problems drawn at random.

The samples of 30 are drawn from those runs, with replacement. A sample that is marked as carried makes no claim, and so
does not count as a miss. One run serves all horizons, and a row gives the worst of them.

`python -m benchmarks.coverage [LEARNER ...] [--seed SEED]` measures only the learners that are named.
"""

import argparse
from collections.abc import Iterator

import numpy as np

import fastpmdp as fp
from fastpmdp.analysis.intervals import mean_interval
from fastpmdp.arrays import Array
from fastpmdp.simulation.diagnostics import LINEAR, carried_by_one, has_rare_runs

from .measure import Row
from .problems import draw_problems

SEED = 2  # the guard was tuned on 0 and 1
PROBLEMS = 12
HORIZONS = (10**6, 10**9, 10**12)
RUNS = 300
SAMPLE = 30
SAMPLES = 1000
TARGET = 85  # per cent


def shares(values: Array) -> tuple[float, float]:
    """Of the samples from the values [run], the shares that miss the mean of all unmarked, and that are marked."""
    samples = np.random.default_rng(0).choice(values, (SAMPLE, SAMPLES))
    mean, half_width = mean_interval(samples)
    rounding = 1e-12 * abs(values.mean())
    missed = np.abs(mean - values.mean()) > half_width + rounding
    marked = np.array([carried_by_one(sample) for sample in samples.T])
    return float(np.mean(missed & ~marked)), float(marked.mean())


def episodic_learners() -> list[str]:
    """The built-in learners that plan from counts, and so can leap."""
    return [name for name, learner in fp.learners.REGISTRY.items() if issubclass(learner, fp.learners.Episodic)]


def measure(name: str, mdp: fp.PeriodicMDP, learner: str, tiny: bool, jobs: int) -> Row:
    has_many_episodes = fp.learners.make(learner).options()["rule"] in ("dynamic", "vanishing")  # some √T
    horizons = [10**3] if tiny else HORIZONS[:1] if has_many_episodes else HORIZONS
    times = sorted({*horizons, horizons[-1] // 10})
    runs = SAMPLE if tiny else RUNS
    result = fp.simulate(mdp, learner, times[-1], runs, n_jobs=jobs, checkpoints=times, progress=False)
    missed, marked = max(shares(result.gap_regret[:, times.index(horizon)]) for horizon in horizons)
    before, final = result.gap_regret[:, -2:].T
    linear = np.count_nonzero(final > 10**LINEAR * before)
    detail = f"{marked:.0%} marked; mean {final.mean():.3g}, median {np.median(final):.3g}, worst {final.max():.3g}"
    if linear:
        stranded = result.settings["unreachable"] + result.settings["transient"]
        detail += f"; {linear} runs still linear, with {stranded} (phase, state) out of reach"
    if result.capped.any():
        detail += f"; {result.capped.sum()} plans capped"
    is_always_marked = has_rare_runs(result.settings)
    if is_always_marked:
        detail += "; every sample is marked, whatever it shows"
    target = None if is_always_marked else TARGET
    return Row(f"Coverage of {learner} on {name}", 100 * (1 - missed), "%", at_least=target, detail=detail)


def by_problem(learner: str, tiny: bool, seed: int, jobs: int) -> Iterator[Row]:
    for name, mdp in draw_problems(seed, 2 if tiny else PROBLEMS):
        yield measure(name, mdp, learner, tiny, jobs)


def rows(tiny: bool) -> Iterator[Row]:
    """Each learner's worst problem."""
    for learner in episodic_learners()[: 1 if tiny else None]:
        yield min(by_problem(learner, tiny, SEED, -1), key=lambda row: row.value)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("learners", nargs="*", metavar="LEARNER")
    parser.add_argument("--seed", type=int, default=SEED, help="of the problems")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for learner in options.learners or episodic_learners():
        for row in by_problem(learner, False, options.seed, options.jobs):
            print(row, flush=True)
