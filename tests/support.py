"""What several test files share: comparisons, subprocesses, and users' own learners and models."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import fastpmdp as fp
from fastpmdp.simulation.result import PER_RUN

TESTS = Path(__file__).parent
ENV = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent)])}


def assert_same(one, other, runs=slice(None)):
    for name in PER_RUN:
        np.testing.assert_array_equal(getattr(one, name)[runs], getattr(other, name)[runs], name)


def start(*arguments, **options):
    """The command line as a process in a group of its own."""
    command = [sys.executable, "-m", "fastpmdp", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=ENV, start_new_session=True, **pipes, **options)


def finish(process, timeout=240):
    try:
        output = process.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    return process.returncode, output


def wait_for(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Random:
    """A fresh random policy in each episode."""

    def __init__(self, period=None, nap=0.0):
        self.period, self.nap = period, nap

    def plan(self, stats, rng):
        if stats.t == 1:
            time.sleep(self.nap)
        return rng.integers(stats.shape[2], size=stats.shape[:2])


class FailsAtThree(Random):
    def plan(self, stats, rng):
        if stats.shape[0] == 3:
            raise ZeroDivisionError("no luck at period 3")
        return super().plan(stats, rng)


class Killer:
    def plan(self, stats, rng):
        os.kill(os.getpid(), signal.SIGKILL)


def labelled(period=2, tag="plain", power=1.0):
    """A model with an option that is free text."""
    mdp = fp.models.cosine(period)
    return fp.PeriodicMDP(mdp.transitions, mdp.rewards * power * (1 + len(tag)))
