"""Counting a model from a log."""

import collections
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastpmdp as fp
import naive
from fastpmdp.cli import main
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import counting
from fastpmdp.logs.reading import read_history
from logged import of_one_pair, play
from support import TESTS

CASES = TESTS / "stored" / "cases"


@pytest.fixture
def log(mdp):
    return play(mdp, 3000, noise=0.2)


def noted(estimate, words):
    return any(words in note for note in estimate.notes())


def paid(model, pair):
    """The rewards that a pair can pay, and their chances."""
    outcomes = model.outcomes()
    own = outcomes.pair == np.ravel_multi_index(pair, model.rewards.shape)
    return outcomes.reward[own], outcomes.probability[own]


def test_the_smallest_case():
    estimate = fp.estimate_model(CASES / "log.csv")
    assert estimate.period == 1 and fp.solve(estimate.model).gain == pytest.approx(1)
    assert noted(estimate, "in doubt") and noted(estimate, "fewer than 5 visits") and estimate.held_out is None


def test_counts_match_a_plain_loop(log):
    estimate = fp.estimate_model(log)
    seen = collections.defaultdict(list)
    for step, state, action, reward, successor in zip(*log.values(), strict=True):
        seen[(step - 1) % 3, state, action].append((reward, successor))
    assert estimate.visits.shape == (3, 4, 2) and estimate.model.allowed.sum() == len(seen)
    for pair, outcomes in seen.items():
        rewards, successors = zip(*outcomes, strict=True)
        assert estimate.visits[pair] == len(outcomes)
        assert estimate.model.rewards[pair] == pytest.approx(np.mean(rewards))
        assert estimate.model.transitions[pair] == pytest.approx(np.bincount(successors, minlength=4) / len(outcomes))
        values, chances = paid(estimate.model, pair)
        for power in (2, 3):
            assert chances @ values**power == pytest.approx(np.mean(np.power(rewards, power)))
    assert estimate.model.reward_range == (log["reward"].min(), log["reward"].max())
    assert np.asarray(estimate.policy).sum(axis=2) == pytest.approx(np.ones((3, 4)))
    assert estimate.columns == {name: name for name in log}


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([*range(12), 1e-9, 1e6, -1e6])), min_size=1, max_size=90))
def test_a_summary_keeps_three_moments_and_stays_in_range(rows):
    group = np.unique([row[0] for row in rows], return_inverse=True)[1]
    reward = np.array([row[1] for row in rows], float)
    law = counting.reward_law(group, reward)
    for own in range(group.max() + 1):
        logged = reward[group == own]
        values, steps = law.reward[law.group == own], law.steps[law.group == own]
        assert values.size <= counting.MOST_REWARDS and logged.min() <= values.min() <= values.max() <= logged.max()
        for power in range(4):
            assert steps @ values**power == pytest.approx(
                np.sum(logged**power), abs=1e-9 * np.sum(abs(logged) ** power)
            )


def test_a_few_rewards_are_paid_as_they_were():
    model = fp.estimate_model(of_one_pair([0, 0, 10, 30, 0] * 4 + [0]), period=1).model
    assert [part.tolist() for part in paid(model, (0, 0, 0))] == [[0, 10, 30], [0.6, 0.2, 0.2]]


@pytest.mark.parametrize("share", [False, True])
def test_coins_stay_coins(mdp, log, share):
    means = mdp.rewards[(log["step"] - 1) % 3, log["state"], log["action"]]
    heads = np.random.default_rng(1).random(3000) < means
    model = fp.estimate_model(log | {"reward": np.where(heads, 5, -2)}, 3, share=share).model
    assert (model.noise, model.reward_range) == ("bernoulli", (-2, 5))
    assert np.abs(naive.unit_rewards(model) - mdp.rewards).mean() < 0.05


def test_no_noise_is_invented(mdp, log):
    exact = fp.estimate_model(play(mdp, 3000), 3).model
    assert exact.noise == "none" and exact.transition_rewards is None and np.array_equal(exact.rewards, mdp.rewards)
    by_move = fp.estimate_model(log | {"reward": log["next_state"] == 2}, 3).model
    assert by_move.noise == "none" and np.array_equal(by_move.transition_rewards, by_move.matrix.indices == 2)


def test_no_move_is_invented_across_a_gap():
    step = np.delete(np.arange(1, 101), [10, 50, 51])
    estimate = fp.estimate_model({"step": step, "state": step % 5, "action": 0 * step, "reward": 0 * step})
    assert estimate.model.transitions[0, :, 0].tolist() == np.roll(np.eye(5), 1, axis=1).tolist()
    assert estimate.visits.sum() == 94 and noted(estimate, "2 gaps")


@pytest.mark.parametrize("share", [False, True])
def test_a_dead_end_is_left_out_here_and_in_history(share):
    log = {"state": [*"nababab", "broken"], "action": [*"xxxxxxy", "x"], "reward": [0, 1, 3, 1, 3, 1, 9, 0]}
    estimate = fp.estimate_model(log, period=2, share=share)
    assert fp.solve(estimate.model).gain == pytest.approx(2) and noted(estimate, "to phase 1, state broken")
    assert estimate.model.names("state")[estimate.model.start] == "b"
    assert read_history(log, estimate.model).reward.tolist() == [0, 1, 3, 1, 3, 1]


@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=40),
    st.integers(1, 3),
    st.booleans(),
)
def test_any_log_is_solvable_or_says_why(rows, period, share):
    jump, state, action = np.array(rows).T
    log = {"step": jump.cumsum(), "state": state, "action": action, "reward": state - 0.5 * action + jump}
    try:
        estimate = fp.estimate_model(log, period, share=share)
    except InputError as error:
        assert "next state" in str(error) or "never comes back" in str(error)
    else:
        assert np.isfinite(fp.solve(estimate.model).gain)
        seen = estimate.visits > 0
        assert (estimate.model.allowed == (seen.any(axis=0) if share else seen)).all()
        assert read_history(log, estimate.model).state.size >= estimate.visits.sum()
        assert estimate.held_out is None or 0.5 <= estimate.held_out.gain <= 5


def test_sharing_rescues_thin_phases():
    truth = fp.models.cosine(168)
    best = fp.solve(truth).gain
    room = best - fp.evaluate(truth, np.full(truth.rewards.shape, 0.5)).gain
    lost = collections.Counter()
    for seed in range(3):
        log = play(truth, 12 * 168, seed, noise=0.3)
        for share in (False, True):
            estimate = fp.estimate_model(log, 168, share=share)
            lost[share] += (best - fp.evaluate(truth, fp.solve(estimate.model).policy).gain) / room / 3
    assert lost[True] < 0.05 and lost[False] > 0.1
    values, chances = paid(estimate.model, (5, 0, 1))
    assert np.sqrt(chances @ (values - estimate.model.rewards[5, 0, 1]) ** 2) == pytest.approx(0.3, rel=0.15)
    assert noted(estimate, "rest on other phases alone")


def test_held_out_is_the_first_halfs_policy_judged_on_the_second(log):
    frame = pd.DataFrame(log)
    policy = fp.solve(fp.estimate_model(frame[:1500], 3).model).policy
    judged = fp.judge(frame[1500:], policy)
    held_out = pickle.loads(pickle.dumps(fp.estimate_model(log))).held_out
    assert (held_out.gain, held_out.margin, held_out.steps) == pytest.approx((judged.gain, judged.margin, 1500))


def test_a_fleet_is_held_out_by_date():
    days = np.arange("2025-01-01", "2025-02-10", dtype="M8[D]")
    log = of_one_pair(np.tile(np.repeat([1, 5], 20), 2)) | {"time": np.tile(days, 2), "run": np.repeat([0, 1], 40)}
    assert fp.estimate_model(log, period=1).held_out.gain == pytest.approx(5)


def test_a_policy_meets_another_estimate_by_label():
    early, late = (fp.estimate_model(CASES / f"heldout_{name}.csv", 1) for name in ("early", "late_shifted"))
    assert fp.evaluate(late.model, fp.solve(early.model).policy).gain == pytest.approx(2)


@pytest.mark.parametrize("unused", [0, 2])
def test_a_policy_meets_the_true_model_although_an_action_was_never_logged(unused):
    truth = fp.models.garnet(4, 3, 2, seed=2)
    without = fp.PeriodicMDP(truth.transitions, truth.rewards, allowed=[np.arange(3) != unused] * 4)
    estimate = fp.estimate_model(play(without, 20_000), 2)
    assert fp.evaluate(truth, fp.solve(estimate.model).policy).gain == pytest.approx(fp.solve(without).gain, abs=1e-3)
    assert fp.evaluate(truth, estimate.policy).occupancy[..., unused].sum() == 0


@pytest.mark.parametrize(
    "columns, options, message",
    [
        ({"state": [*"abc"]}, {}, "never comes back"),
        ({"step": [1, 3, 5]}, {}, "no row directly follows another"),
        ({}, {"period": "weekly"}, "period must be"),
        ({}, {"period": 3, "max_period": 2}, "above max_period"),
        ({}, {"share": "yes"}, "share must be true or false"),
        ({"time": ["2025-01-06", "2025-01-07", "2025-01-08"]}, {"period": 7}, "5 phases have no step .* being Wed"),
        ({"phase": [0, 1, 2]}, {"period": 2}, "3 phases, which does not fit period 2"),
    ],
)
def test_refusals_name_the_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        fp.estimate_model(of_one_pair([0, 1, 1]) | columns, **options)


@pytest.mark.parametrize("slip", ["Buy 1", "buy\xa01", "buy 1."])
def test_labels_that_look_alike_are_noted(slip):
    assert noted(fp.estimate_model({"state": [0] * 3, "action": ["buy 1", slip, "x"], "reward": [0] * 3}), "look alike")


def test_the_command(tmp_path, log, capsys):
    path = tmp_path / "log.csv"
    pd.DataFrame(log).rename(columns={"reward": "takings"}).to_csv(path, index=False)
    command = ["estimate", str(path), "--columns", "reward=takings", "--max-period", "12", "--out"]
    assert main([*command, str(tmp_path / "m.csv")]) == 0
    printed = "".join(capsys.readouterr())
    estimate = fp.estimate_model(log)
    assert "period 3, 4 states, 2 actions, from 3,000 steps" in printed
    assert "takings" in printed and str(estimate.held_out) in printed
    assert fp.load_model(tmp_path / "m.csv").rewards == pytest.approx(estimate.model.rewards)
    assert (tmp_path / "m-evidence.png").read_bytes().startswith(b"\x89PNG")

    before = path.read_bytes()
    assert main([*command, str(path)]) == 2 and path.read_bytes() == before
    assert main([*command, str(tmp_path / "m.csv"), "--share"]) == 0
    assert fp.load_model(tmp_path / "earlier" / "1" / "m.csv").rewards == pytest.approx(estimate.model.rewards)
    assert fp.load_model(tmp_path / "m.csv").rewards != pytest.approx(estimate.model.rewards)


def test_the_plot_shows_every_score(log):
    estimate = fp.estimate_model(log, max_period=12)
    ax = fp.plot.evidence(estimate)
    assert ax.lines[1].get_xydata().tolist() == [list(item) for item in estimate.evidence.items()]
    assert ax.texts[-1].get_text() == "period 3"
