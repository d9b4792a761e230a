"""Pricing a policy on a log that it has not seen."""

import collections

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastpmdp as fp
from fastpmdp.cli import main
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import off_policy
from fastpmdp.logs.steps import Steps
from logged import of_one_pair, play, wandering
from support import TESTS

CASES = TESTS / "stored" / "cases"


def plainly(rows, policy):
    """The method of the manual, on rows (place, action, reward, next place) and `policy[place][action]`."""
    while any(row[3] not in {other[0] for other in rows} for row in rows):
        rows = [row for row in rows if row[3] in {other[0] for other in rows}]
    if not rows:
        return None
    places = sorted({row[0] for row in rows})
    pairs = collections.defaultdict(list)
    for x, a, r, y in rows:
        pairs[places.index(x), a].append((r, places.index(y)))
    size = len(places)
    stays, c, P, R, pi = np.zeros(size), np.zeros(size), np.zeros((size, size)), np.zeros(size), {}
    for (x, a), seen in pairs.items():
        stays[x] += len(seen)
        c[x] += policy[places[x]][a]
    for (x, a), seen in pairs.items():
        pi[x, a] = policy[places[x]][a] + (1 - c[x]) * len(seen) / stays[x]
        for r, y in seen:
            P[x, y] += pi[x, a] / len(seen)
            R[x] += pi[x, a] * r / len(seen)
    e = 1 / len(rows)
    inverse = np.linalg.inv(np.eye(size) - (1 - e) * P)
    d = e * stays / len(rows) @ inverse
    h = inverse @ (R - d @ R)
    ss = {pair: len(seen) * np.var([r + (1 - e) * h[y] for r, y in seen]) for pair, seen in pairs.items()}
    if len(rows) == len(pairs):
        return d @ R, np.inf, d @ c
    pooled = sum(ss.values()) / (len(rows) - len(pairs))
    variance = sum((d[x] * pi[x, a]) ** 2 * (ss[x, a] + pooled) / len(seen) ** 2 for (x, a), seen in pairs.items())
    return d @ R, 1.96 * np.sqrt(variance), d @ c


@given(st.lists(st.tuples(*(st.integers(0, top) for top in (1, 3, 2, 5, 3))), min_size=1, max_size=30))
def test_against_the_plain_method(rows):
    policy = np.random.default_rng(0).dirichlet([0.5] * 3, (2, 4))
    phase, state, action, reward, successor = np.array(rows).T
    expected = plainly([((n, s), a, r, (1 - n, z)) for n, s, a, r, z in rows], policy)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(off_policy, "CLEAR", np.inf)
        arguments = Steps(phase, state, action, successor, 1.0 * reward), policy[phase, state, action], 2
        if expected is None:
            with pytest.raises(InputError, match="never comes back"):
                off_policy.judge_steps(*arguments)
        else:
            found = off_policy.judge_steps(*arguments)
            assert (found.gain, found.margin, found.coverage) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("iterations", [300, 3])
def test_a_large_chain_is_solved_as_a_small_one_is(mdp, monkeypatch, iterations):
    log = play(mdp, 2000, noise=1)
    small = fp.judge(log, fp.solve(mdp).policy)
    monkeypatch.setattr(off_policy, "DIRECT", 0)
    monkeypatch.setattr(off_policy, "_ITERATIONS", iterations)
    large = fp.judge(log, fp.solve(mdp).policy)
    assert (large.gain, large.margin) == pytest.approx((small.gain, small.margin))


def test_no_bias_and_an_interval_that_holds():
    truth = fp.models.garnet(6, 3, 8, seed=1)
    errors, own_errors, held = [], [], []
    for seed in range(100):
        early = fp.estimate_model(play(truth, 1000, 2 * seed, noise=1), 8, max_period=8)
        best = fp.solve(early.model)
        gain = fp.evaluate(truth, best.policy).gain
        found = fp.judge(play(truth, 1000, 2 * seed + 1, noise=1), best.policy, period=8)
        errors.append(found.gain - gain)
        own_errors.append(best.gain - gain)
        held.append(abs(found.gain - gain) <= found.margin)
    assert abs(np.mean(errors)) < 0.03 and 0.9 <= np.mean(held) <= 0.99
    assert np.mean(own_errors) > 0.2  # the bias that the test could catch


def test_the_interval_holds_under_correlated_rewards():
    found = [fp.judge(of_one_pair(wandering(np.random.default_rng(s), 0.9, 4000)), [0], 1) for s in range(100)]
    assert 0.9 <= np.mean([abs(each.gain) <= each.margin for each in found]) <= 0.99
    assert "Nearby steps err alike" in found[0].notes()[0]


def test_actions_are_matched_by_label():
    policy = fp.solve(fp.estimate_model(CASES / "heldout_early.csv", 1).model).policy
    found = fp.judge(CASES / "heldout_late_shifted.csv", policy)
    assert (found.gain, found.coverage, found.notes()) == (pytest.approx(2), pytest.approx(1), [])
    assert found.logged == pytest.approx(-1.5) and str(found).startswith("The policy earns 2 ± 0")


def test_a_thin_log_gives_an_answer_with_its_coverage():
    policy = fp.solve(fp.estimate_model(CASES / "heldout_thin_early.csv", 1).model).policy
    found = fp.judge(CASES / "heldout_thin_late.csv", policy, period=1)
    assert (found.gain, found.coverage) == pytest.approx((2, 0.5), rel=0.01)
    assert "not the policy's" in found.notes()[0] and str(found).startswith("A mixture")


def test_the_logs_own_rule_earns_what_the_log_did(mdp):
    log = play(mdp, 3000, noise=1)
    found = fp.judge(log, fp.estimate_model(log).policy)
    assert found.gain == pytest.approx(found.logged, abs=1e-3) and found.coverage == pytest.approx(1)


def test_a_stationary_policy_is_judged_in_the_logs_period(tmp_path):
    """The shop mostly opens by day, when it pays. Always opening would not earn a day's takings."""
    by_day = np.arange(4000) % 2 == 0
    is_open = np.random.default_rng(0).random(4000) < np.where(by_day, 0.9, 0.1)
    log = {"state": ["shop"] * 4000, "action": np.where(is_open, "open", "shut"), "reward": is_open * (8 * by_day - 2)}
    (tmp_path / "rule.csv").write_text("state,action\nshop,open\n")
    found = fp.judge(log, tmp_path / "rule.csv")
    assert found.period == 2 and found.gain == pytest.approx(2, abs=0.01)


def test_phases_are_matched_by_name(tmp_path):
    days = pd.date_range("2025-01-01", periods=140)
    action = np.tile(["a", "b"], 70)
    log = {
        "time": days,
        "state": ["s"] * 140,
        "action": action,
        "reward": 7 * (action == "b") * (days.day_of_week == 6),
    }
    rows = [f"{day},s,{'b' if day == 'Sun' else 'a'}" for day in ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")]
    (tmp_path / "policy.csv").write_text("\n".join(["phase,state,action", *rows]))
    assert fp.judge(log, tmp_path / "policy.csv").gain == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "policy, options, message",
    [
        ([0], {}, "a plain array does not say"),
        (fp.solve("forest").policy, {}, "its states are s, but the policy is for"),
        (fp.solve("cosine").policy, {"period": 7}, "no multiple of the policy's period"),
        ([[[0.5, 0.2]]], {}, "sum to 0.7, not 1"),
        ([0.5, 1], {}, "is 0.5; .* a whole number from 0 to 1"),
        (None, {}, "a policy is a file"),
    ],
)
def test_refusals_name_the_cause(policy, options, message):
    with pytest.raises(InputError, match=message):
        fp.judge(CASES / "heldout_early.csv", policy, **options)


def test_the_command(tmp_path, capsys):
    model, policy = str(tmp_path / "model.csv"), str(tmp_path / "policy.csv")
    assert main(["estimate", str(CASES / "heldout_early.csv"), "--out", model]) == 0
    assert main(["solve", model, "--out", policy]) == 0
    capsys.readouterr()
    assert main(["judge", str(CASES / "heldout_late_shifted.csv"), "--policy", policy]) == 0
    assert "The policy earns 2 ± 0 a step, where the log earned -1.5 (coverage 100%" in capsys.readouterr().out


def test_labels_that_look_alike_are_noted():
    log = {"state": ["low"] * 20 + ["LOW", "low"], "action": ["a"] * 22, "reward": [1] * 22}
    policy = fp.solve(fp.estimate_model(log).model).policy
    assert any("look alike" in note for note in fp.judge(log, policy).notes())
