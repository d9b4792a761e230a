"""Seeded runs under engine="step" that no change may alter. `recorded.npz` holds what release 0.1.0 gave."""

import itertools

import fastpmdp as fp

MODELS = {
    "cosine:noise=bernoulli": 3e5,
    "riverswim:period=2": 2e5,
    "garnet:states=5,actions=2,period=3": 2e5,
    "garnet:states=24,actions=3,period=4,noise=bernoulli": 1e5,
    "garnet:states=40,actions=2,period=3,branching=3": 1e5,
}
LEARNERS = [
    *("pucrl2", "ucrl2", "pucrlb", "ucrl2b", "pucrl3", "ucrl3", "pklucrl", "klucrl", "swucrl2", "borl", "optimal"),
    *("ppsrl:precision=coarse", "psrl:precision=coarse", "pucrl2:scale=0.02", "pucrl2:radius=laplace,period=2"),
    *("pucrl2:planner=modified,radius=phase,scale=0.1,clip=true", "pucrl3:trust_repeats=true"),
    *("swucrl2:scale=0.02,window=500", "borl:scale=0.02", "support:Random"),
]
CASES = list(itertools.product(MODELS, LEARNERS))
FIELDS = ("reward", "episodes", "visits", "informed", "capped", "regret", "gap_regret", "gain")


def play(model, learner):
    horizon = MODELS[model] / (10 if learner.startswith(("borl", "swucrl2")) else 1)
    return fp.simulate(model, learner, horizon, runs=2, seed=11, checkpoints=6, engine="step", n_jobs=1)
