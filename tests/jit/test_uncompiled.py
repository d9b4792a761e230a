"""With NUMBA_DISABLE_JIT=1 every kernel runs as Python, without a warning, and gives the compiled numbers."""

import subprocess
import sys

import numpy as np

import fastpmdp as fp
import support

MODEL = "garnet:states=4,actions=2,period=3,noise=bernoulli"
RUNS = [
    *((name, 300, "step") for name in fp.learners.REGISTRY if name != "fixed"),
    ("pucrl2:planner=modified", 300, "step"),
    ("pucrl2:period=unknown", 20_000, "step"),
    ("pucrl2", 1e9, "leap"),
]


def outcomes():
    results = [fp.simulate(MODEL, spec, horizon, runs=1, engine=engine, n_jobs=1) for spec, horizon, engine in RUNS]
    return np.array([[*one.visits.ravel(), *one.episodes, *one.periods, one.reward[0, -1]] for one in results])


def test_every_learner_plays_the_same_run(tmp_path):
    command = [sys.executable, "-W", "error", __file__, tmp_path / "plain.npy"]
    done = subprocess.run(command, env=support.ENV | {"NUMBA_DISABLE_JIT": "1"}, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    for run, plain, compiled in zip(RUNS, np.load(tmp_path / "plain.npy"), outcomes(), strict=True):
        np.testing.assert_array_equal(plain, compiled, str(run))


if __name__ == "__main__":
    np.save(sys.argv[1], outcomes())
