"""`check_learner` finds each kind of fault. tests/learners runs it over every built-in learner."""

import time

import numpy as np
import pytest

import fastpmdp as fp
import support


class Swapped:
    def plan(self, stats, rng):
        return np.zeros(stats.shape[1::-1], int)


class NeedsTwoActions:
    def plan(self, stats, rng):
        return (stats.visits[..., 1] < stats.visits[..., 0]).astype(int)


class DividesByLogT(support.Varied):
    def reset(self, task, rng):
        super().reset(task, rng)
        self.rate = 1 / float(np.log(task.horizon))


class Unseeded(support.Varied):
    def plan(self, stats, rng):
        return super().plan(stats, np.random.default_rng())


class Timed(support.Greedy):
    def act(self, phase, state, rng):
        return time.perf_counter_ns() // 1000 % 2


class Sharing(support.Varied):
    plans = [0]

    def plan(self, stats, rng):
        self.plans[0] += 1
        return fp.Episode(self.allowed.argmax(axis=2), steps=self.plans[0])


@pytest.mark.parametrize(
    "learner, message",
    [
        (Swapped, r"Swapped fails on a model with N = 3 .* \(3, 4\), not \(4, 3\)"),
        (NeedsTwoActions, r"with one action.*IndexError.*test_contract.py:\d+"),
        (DividesByLogT, r"at a horizon of 1: ZeroDivisionError.*test_contract.py:\d+"),
        (support.Random, "with forbidden actions.*task.allowed forbids it"),
        (Unseeded, "the same seed gives different runs"),
        (Timed, "the same seed gives different runs"),
        (Sharing, "not be independent.*Sharing.plans"),
        (object(), "a learner is a spec, or an object with"),
    ],
)
def test_a_fault_is_named(learner, message):
    with pytest.raises(fp.InputError, match=message):
        fp.check_learner(learner)


def test_a_learner_for_some_models_is_checked_on_those(mdp):
    assert fp.check_learner(NeedsTwoActions(), models=["cosine", mdp]) is None
    with pytest.raises(fp.InputError, match=r"on models\[1\].*IndexError"):
        fp.check_learner(NeedsTwoActions(), models=[mdp, fp.models.garnet(4, 1, 3)])
    for none in ([], "cosine", mdp):
        with pytest.raises(fp.InputError, match="a list of at least one model"):
            fp.check_learner("uniform", models=none)
