"""Guarded posterior sampling learns in every run."""

import dataclasses

import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.learners import psrl
from fastpmdp.sampling.rng import streams
from support import TESTS

GUARDED = ["ppsrl", "sharedpsrl"]


@pytest.mark.parametrize(
    "spec, shortest, guarded",
    [
        ("ppsrl:guard=true", "ppsrl", True),
        ("sharedpsrl:guard=false", "sharedpsrl:guard=false", False),
        ("psrl:rule=doubling,guard=false", "psrl:rule=doubling", False),
        ("psrl:rule=vanishing", "psrl:rule=vanishing", True),
        ("ptsde", "ptsde", False),
        ("tsde:guard=true", "tsde:guard=true", True),
    ],
)
def test_the_guard_is_on_except_under_the_published_rules(spec, shortest, guarded):
    learner = fp.learners.make(spec)
    assert (learner.spec, learner.options()["guard"]) == (shortest, guarded)


def test_the_default_follows_a_change_of_rule():
    assert dataclasses.replace(fp.learners.PPSRL(), rule="doubling").spec == "ppsrl:rule=doubling"


@pytest.mark.parametrize("learner", GUARDED)
def test_no_run_wears_its_machine_out_for_ever(learner):
    mdp = fp.load_model(TESTS / "stored" / "cases" / "wear.csv")
    guarded, bare = (fp.simulate(mdp, spec, 1e12, runs=10) for spec in (learner, f"{learner}:guard=false"))
    assert guarded.gap_regret[:, -1].max() < 10_000 and not guarded.carried
    assert bare.gap_regret[:, -1].max() > 1e10 and bare.carried


@pytest.mark.parametrize("learner", GUARDED)
@pytest.mark.parametrize("start", [0, 2])
def test_it_chases_no_state_that_is_out_of_reach(learner, start):
    """State 2 pays most, and is never entered."""
    cosine = fp.models.cosine(4)
    transitions = np.pad(cosine.transitions, ((0, 0), (0, 1), (0, 0), (0, 1)))
    transitions[:, 2, :, 0] = 1
    rewards = np.pad(cosine.rewards, ((0, 0), (0, 1), (0, 0)), constant_values=1.2)
    result = fp.simulate(fp.PeriodicMDP(transitions, rewards, start=start), learner, 1e12, runs=6)
    assert result.gap_regret[:, -1].max() < 10_000


def test_the_verdict_between_ppsrl_and_pucrl3_is_right():
    """The means of 420 runs are 19,600 and 16,200. Without the guard most samples show 5,000, for a mean of 5.4e6."""
    model = "garnet:states=6,actions=3,period=16,branching=3,seed=2"
    results = [fp.simulate(model, learner, 1e12, runs=8) for learner in ("ppsrl", "pucrl3", "ppsrl:guard=false")]
    assert results[0].gap_regret[:, -1].mean() == pytest.approx(19_600, rel=0.15)
    winners = {pair["better"] for pair in fp.compare(results).differences if pair["significant"]}
    assert winners <= {"pucrl3"}


def test_a_reward_near_the_top_is_not_held_down_by_the_prior():
    """After 2 losses in 24 plays at t = 1e7, the draw must often pass a rival's 0.99. Beta(1, 1) seldom does."""
    task = fp.Task(1, 1, 1, 1, 0, (0, 1), np.ones((1, 1, 1), bool), np.zeros((1, 1), bool), streams(0, 0)[0])
    posterior = psrl.new_posterior(task, 1.0, guarded=True)
    psrl.set_guard(posterior, 10**7, 1)
    with np.errstate(over="ignore"):  # the generator's words wrap round
        draws = np.array([psrl.draw_reward(posterior, 22.0, 2.0) for _ in range(500)])
    assert (draws > 0.99).mean() > 0.1 and draws.min() == 22 / 24
