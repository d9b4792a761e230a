import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.simulation.diagnostics import carried_by_one, has_rare_runs, missed_period, true_periods


def periods(transitions, rewards):
    mdp = fp.PeriodicMDP(transitions, rewards)
    return true_periods([mdp], fp.solve(mdp).reachable)


def test_a_model_that_repeats_itself_has_shorter_periods(mdp):
    transitions, rewards = np.tile(mdp.transitions, (4, 1, 1, 1)), np.tile(mdp.rewards, (4, 1, 1))
    assert periods(transitions, rewards) == [3, 6, 12]
    assert periods(transitions, rewards * np.repeat([1, 0.5, 1, 0.5], 3)[:, None, None]) == [6, 12]
    transitions[7, 2, 1] = np.roll(transitions[7, 2, 1], 1)
    assert periods(transitions, rewards) == [12]


def test_a_state_that_tells_the_phase_needs_no_period():
    swap = np.broadcast_to([[[0.0, 1.0]], [[1.0, 0.0]]], (2, 2, 1, 2))
    assert periods(swap, [[[0.1], [0.9]], [[0.5], [0.3]]]) == [1, 2]


def test_a_multiple_of_a_true_period_counts_as_found():
    ended = np.array([1, 4, 6, 12, 18, 24])
    settings = {"period": 12, "options": {"period": "unknown"}}
    assert ended[missed_period(ended, settings)].tolist() == [1, 4, 6, 18]
    assert ended[missed_period(ended, settings | {"true_periods": [6, 12]})].tolist() == [1, 4]
    assert not missed_period(ended, {"period": 12, "options": {"period": 4}}).any()


@pytest.mark.parametrize(
    "values, carried",
    [
        ([10, 11, 9, 10, 12, 9, 10, 11, 10, 90], True),
        ([10, 11, 9, np.nan, 10, 12, 9, 1e300], True),
        ([0, 0, 0, 0, 7], True),
        ([10, 10.01, 9.99, 10, 10, 10, 10, 10, 10, 12], False),  # an outlier, but it hardly moves the mean
        ([1, 30, 90, 2, 50], False),  # the mean is uncertain, and its interval says so
        ([1, 1000], False),
        ([0, 0, 0], False),
    ],
)
def test_one_run_carries_a_mean(values, carried):
    assert carried_by_one(np.array(values, float)) is carried


@pytest.mark.parametrize("runs", [3, 8, 30])
def test_ordinary_samples_are_left_alone_and_heavy_tails_are_not(runs):
    rng = np.random.default_rng(0)

    def share(samples):
        return np.mean([carried_by_one(sample) for sample in samples])

    assert share(rng.normal(size=(1000, runs))) < 0.005 and share(rng.gamma(4, size=(1000, runs))) < 0.02
    if runs == 30:
        assert share(rng.pareto(0.7, size=(1000, runs))) > 0.6


@pytest.mark.parametrize(
    "learner, options, horizon, rare",
    [
        ("ppsrl:rule=doubling", {"rule": "doubling", "prior": 1}, 10**9, True),
        ("Mine", {"rule": "doubling", "prior": 1}, 10**9, True),
        ("psrl:rule=doubling,precision=coarse", {}, 10**6, True),
        ("ppsrl:rule=doubling", {"rule": "doubling", "prior": 1}, 10**5, False),
        ("ppsrl", {"rule": "geometric", "prior": 1, "guard": True}, 10**9, False),
        ("ppsrl:guard=false", {"rule": "geometric", "prior": 1}, 10**9, True),
        ("sharedpsrl:guard=false", {"rule": "geometric", "audit": 1, "guard": False}, 10**9, True),
        ("pucrl2", {"rule": "doubling"}, 10**9, False),
    ],
)
def test_who_has_rare_runs(learner, options, horizon, rare):
    assert has_rare_runs({"learner": learner, "options": options, "horizon": horizon}) is rare


def test_no_verdict_rests_on_a_sample_that_may_lack_the_rare_runs():
    """Their true means at 1e12 are hundreds of times PUCRL3's, though most samples show a tenth."""
    specs = ("pucrl3", "ppsrl:rule=doubling", "ppsrl:guard=false", "ppsrl")
    rival, *bare, guarded = (fp.simulate("cosine", spec, 1e12, runs=8, checkpoints=2) for spec in specs)
    for result in bare:
        assert np.median(result.gap_regret[:, -1]) < rival.gap_regret[:, -1].min()
        assert "guard=true" in result.notes()[0]
    assert not guarded.notes()
    pairs = fp.compare([rival, *bare, guarded]).differences
    assert [{pair["better"], pair["worse"]} for pair in pairs if pair["significant"]] == [{"pucrl3", "ppsrl"}]
