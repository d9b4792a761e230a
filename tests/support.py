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


def assert_same(one, other, runs=slice(None), other_runs=None):
    for name in PER_RUN:
        np.testing.assert_array_equal(getattr(one, name)[runs], getattr(other, name)[other_runs or runs], name)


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


class Greedy:
    """ε-greedy Q-learning, which learns at every step."""

    def __init__(self, epsilon=0.1, period=None):
        self.epsilon, self.period = epsilon, period

    def reset(self, task, rng):
        self.q, self.steps = np.where(task.allowed, 10.0, -np.inf), 0

    def act(self, phase, state, rng):
        if rng.random() < self.epsilon:
            action = rng.integers(0, self.q.shape[2])
            if self.q[phase, state, action] > -np.inf:
                return action
        return np.argmax(self.q[phase, state])

    def observe(self, phase, state, action, reward, next_state):
        self.steps += 1
        target = reward + 0.9 * self.q[(phase + 1) % self.q.shape[0], next_state].max()
        self.q[phase, state, action] += 0.1 * (target - self.q[phase, state, action])


@fp.compiled
class QuickGreedy(Greedy):
    pass


class Varied:
    """Episodes of every kind in turn, on allowed actions: own budgets, a length, and a random policy."""

    def __init__(self, period=None):
        self.period = period

    def reset(self, task, rng):
        self.allowed = task.allowed

    def plan(self, stats, rng):
        weights = self.allowed * rng.random(stats.shape)
        if stats.episode % 3 == 0:
            return fp.Episode(weights.argmax(axis=2), budgets=0.7 * stats.visits)
        if stats.episode % 3 == 1:
            return fp.Episode(weights.argmax(axis=2), steps=stats.t // 2 + 1, budgets=3 * stats.visits + 1)
        return fp.Episode(weights / weights.sum(axis=2, keepdims=True), steps=stats.t)
