"""Learners that are built outside the package, from public names alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import fastpmdp as fp
import support
import twins
from examples.pucrl2 import PUCRL2


@pytest.mark.parametrize(
    "model, horizon", [("cosine:period=15", 6000), ("garnet:states=4,actions=2,period=3,noise=bernoulli", 1e12)]
)
def test_the_example_plays_the_episodes_of_the_built_in_learner(model, horizon):
    ours, built_in = (fp.trace(model, learner, horizon) for learner in (PUCRL2(), "pucrl2:planner=modified"))
    np.testing.assert_array_equal(ours.starts, built_in.starts)
    np.testing.assert_array_equal(ours.policies, built_in.policies)
    np.testing.assert_array_equal(ours.result.regret, built_in.result.regret)
    np.testing.assert_allclose(ours.optimistic_gains, built_in.optimistic_gains)
    assert fp.trace(model, PUCRL2(delta=0.5), horizon).starts.tolist() != ours.starts.tolist()


def test_the_example_keeps_the_contract():
    fp.check_learner(PUCRL2())


class Counted(NamedTuple):
    """The built-in balls, with a constant added to every action value."""

    balls: fp.planning.L1Balls
    extra: float

    def backup(self, phase, u, q, sweep):
        self.balls.backup(phase, u, q, sweep)
        for j in range(q.size):
            q[j] += self.extra

    def holds(self, pairs, p):
        return self.balls.holds(pairs, p)

    @property
    def reward(self):
        return self.balls.reward


class WrappingAgent(NamedTuple):
    sets: Counted
    delta: float

    def prepare(self, stats, t):
        period, states, actions = stats.shape
        balls, informed = self.sets.balls, 0
        for pair in range(stats.visits.size):
            n = max(1, stats.visits[pair])
            balls.radius[pair] = fp.planning.transition_radius(t, n, states * period, actions, self.delta)
            bonus = fp.planning.reward_radius(t, n, states, actions, self.delta)
            balls.reward[pair] = stats.reward_sums[pair] / n + bonus
            informed += balls.radius[pair] < 2
        return t**-0.5, fp.learners.NEVER, informed


@dataclass(frozen=True, kw_only=True)
class Wrapping(fp.learners.Episodic, fp.learners.Optimistic):
    extra: float = 0.0

    def build(self, stats, task):
        return WrappingAgent(Counted(fp.planning.new_l1_balls(stats), self.extra), self.delta)


@pytest.mark.parametrize("options", [{}, {"period": "unknown"}, {"delta": 0.3, "rule": "geometric", "period": 6}])
def test_a_compiled_set_that_wraps_the_built_in_balls_is_pucrl2(mdp, options):
    for model in (mdp, twins.masked()):
        own, built_in = (fp.simulate(model, cls(**options), 1e9, runs=1) for cls in (Wrapping, fp.learners.PUCRL2))
        support.assert_same(own, built_in)


def test_its_own_backup_counts_and_its_sets_are_traced(mdp):
    plain, raised = (fp.trace(mdp, Wrapping(extra=extra), 1e12, stats=True) for extra in (0.0, 1.0))
    assert raised.optimistic_gains[-1] == pytest.approx(plain.optimistic_gains[-1] + 1, abs=1e-3)
    assert plain.covered.all()
    with pytest.raises(fp.InputError, match="NaN or inf"):
        fp.simulate(mdp, Wrapping(extra=np.nan), 10, runs=1)
    fp.check_learner(Wrapping())


def test_a_class_with_two_bases_that_is_no_dataclass_is_told_so():
    class Plain(fp.learners.Episodic, fp.learners.Optimistic):
        pass

    with pytest.raises(fp.InputError, match="needs @dataclass"):
        Plain()
