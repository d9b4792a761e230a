"""From a series and a device to a policy, against plain loops."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.backtesting import devices, fitting
from fastpmdp.backtesting.fitting import Candidate, Seasons, fit_bands
from fastpmdp.backtesting.replay import Scenario
from fastpmdp.cli import main
from fastpmdp.inputs.checks import InputError
from logged import wandering

DEVICES = {"sees": "storage:capacity=3", "blind": "inventory:capacity=4,max_order=2,unit=5"}
TEST_FROM = "2025-05-05"


def series(weeks=24, seed=0):
    """Two values a day, so that N = 14 and D = 2, with a few rows missing."""
    times = pd.date_range("2025-01-01", periods=14 * weeks, freq="12h")
    usual = np.where(times.hour > 0, 12, 8) - 3 * (times.day_of_week > 4)
    values = usual + 2 * wandering(np.random.default_rng(seed), 0.7, times.size)
    return pd.Series(values, times).drop(times[[20, 21, 50]])


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return devices.make(DEVICES[request.param])


@pytest.fixture(scope="module")
def tested(device):
    return fp.backtest(series(), device, TEST_FROM)


@pytest.mark.parametrize("count, memory", [(1, math.inf), (3, 2), (11, 1)])
def test_a_fit_against_plain_loops(count, memory):
    rng = np.random.default_rng(0)
    i = np.delete(np.arange(5, 205), [30, 31, 90])
    x = rng.lognormal(size=i.size) + i % 6
    age = (i[-1] - i) / (6 * memory)
    w = 2.0**-age

    def mean(values, rows, weights=w):
        return np.average(values[rows], weights=weights[rows])

    slow = np.array([mean(x, i % 6 == n, 2 ** (-age / 8)) for n in range(6)])
    curve = np.array([slow[n] + mean(x - slow[i % 6], i % 2 == n % 2) for n in range(6)])
    scale = np.array([mean(abs(x - curve[i % 6]), i % 2 == n % 2) for n in range(6)])
    z = (x - curve[i % 6]) / scale[i % 6]
    cuts = sorted({min(c for c in z if w[z <= c].sum() >= k / count * w.sum()) for k in range(1, count)})
    band = np.array([sum(value > c for c in cuts) for value in z])
    size = len(cuts) + 1
    moves = np.zeros((2, size, size))
    for t in range(i.size - 1):
        if i[t + 1] == i[t] + 1:
            moves[i[t] % 2, band[t], band[t + 1]] += w[t + 1]
    moves += 3 * moves.sum(axis=0) / moves.sum(axis=(0, 2))[:, None]
    values = [[curve[n] + scale[n] * mean(z, band == k) for k in range(size)] for n in range(6)]

    fitted = fit_bands(i, x, Seasons(6, 2), Candidate(count, memory, reacts=True))
    assert fitted.values == pytest.approx(np.clip(values, x.min(), x.max()))
    assert fitted.moves == pytest.approx(np.tile(moves / moves.sum(axis=2, keepdims=True), (3, 1, 1)))
    assert fitted.limits == pytest.approx(curve[:, None] + scale[:, None] * np.array(cuts))

    schedule = fit_bands(i, x, Seasons(6, 2), Candidate(count, memory, reacts=False))
    assert schedule.limits.shape == (6, 0)
    for n, k in np.ndindex(6, size):
        rows = (i % 2 == n % 2) & (band == k)
        assert schedule.moves[n - 1, 0, k] == pytest.approx(w[rows].sum() / w[i % 2 == n % 2].sum())
        if rows.any():
            assert schedule.values[n, k] == pytest.approx(np.clip(curve[n] + scale[n] * mean(z, rows), min(x), max(x)))


@pytest.mark.parametrize("reacts", [False, True])
def test_the_policy_is_the_best_of_an_ordinary_model(device, reacts):
    values = series().to_numpy()
    problem = Scenario(device, np.arange(values.size), values, Seasons(14, 2))
    fitted = problem.fit(values.size, Candidate(11, 4, reacts), problem.ranks(values.size))
    model = fitted.model(None)
    best = fp.solve(model)
    gaps = np.take_along_axis(best.gaps, fitted.solve().reshape(14, -1, 1), axis=2)[..., 0]
    assert model.n_states == (11 if reacts else 1) * len(device.states) and gaps[best.reachable].max() < 1e-6
    assert (model.transition_rewards is None) == (reacts and device.sees_value)


def solved(step, states, actions):
    problem = Scenario(fp.Device(step, states, actions), np.arange(8), np.ones(8), Seasons(2, 2))
    return problem.fit(8, Candidate(1, 1, reacts=False), problem.ranks(8)).solve()


def test_every_state_is_solved():
    """State 0 keeps to itself and earns nothing, 1 may invest to reach 2, and 3 is a trap that earns 0.5."""

    def step(phase, state, action, value):
        invests = (state == 1) & (action == 1)
        return np.where(invests, 2, state), np.array([0, 0, 1, 0.5])[state] - 50 * invests + 0.1 * action * (state == 3)

    assert solved(step, 4, 2)[:, 0].tolist() == [[0, 1, 0, 1]] * 2


def test_a_device_that_cycles_or_has_a_huge_penalty_is_solved():
    def step(phase, state, action, value):
        return (state + 1) % 3, 1.0 * (state == 0) + 1e-3 * (action == 1) - 1e12 * (action == 2)

    assert (solved(step, 3, 3) == 1).all()


def test_a_cap_is_not_silent(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_BACKUPS", 1)
    monkeypatch.setattr(fitting, "MIN_SWEEPS", 1)
    with pytest.warns(UserWarning, match="not proven best"):
        solved(devices.storage(9).step, 10, 3)


def test_the_log_is_what_the_device_did(device, tested):
    log = tested.log
    assert log["time"].tolist() == series()[TEST_FROM:].index.tolist()
    state = device.start
    for row in log.itertuples():
        assert row.state == state
        state, reward = device.step(0, state, device.actions.index(row.action), row.value)
        assert row.reward == pytest.approx(reward)
    figures = [tested.reward, tested.fixed, tested.refitted, tested.foresight]
    assert figures == pytest.approx(log[["reward", "fixed", "refitted", "foresight"]].mean())
    assert max(tested.fixed, tested.refitted, tested.reward) < tested.foresight
    assert tested.trials["reward"][tested.trials["chosen"]].item() == tested.trials["reward"].max()


def test_the_policy_gains_by_reacting_and_says_when_it_does_not():
    reacting = fp.backtest(series(), "storage", TEST_FROM, refit=3)
    assert reacting.bands == 11 and reacting.reward > reacting.fixed
    assert "not clearly better" in fp.backtest([10, 50] * 30, "storage", period=2).notes()[0]


@pytest.mark.parametrize("schedule, name", [("fixed", "margin"), ("refitted", "refitted_margin")])
def test_the_margin_is_students_over_blocks(schedule, name):
    test = fp.backtest(series(), "storage", TEST_FROM, refit=3)
    leads = [block.mean() for block in np.array_split((test.log["reward"] - test.log[schedule]).to_numpy(), 6)]
    margin = getattr(test, name)
    assert len(test.log) // 14 == 6 and 0 < margin == pytest.approx(2.5706 * np.std(leads, ddof=1) / 6**0.5, 1e-4)
    assert f"policy - {schedule} {test.reward - getattr(test, schedule):.4g} ± {margin:.2g}" in " ".join(
        str(test).split()
    )


def test_foresight_is_the_best_of_all_plans(device):
    values = series().to_numpy()[:6]
    totals = []
    for plan in itertools.product(range(3), repeat=6):
        state, total = device.start, 0
        for action, value in zip(plan, values, strict=True):
            state, reward = device.step(0, state, action, value)
            total += reward
        totals.append(total)
    problem = Scenario(device, np.arange(6), values, Seasons(2, 2))
    assert problem.foresight(range(6), problem.ranks(6)).sum() == pytest.approx(max(totals))


@pytest.mark.parametrize("row", [0, 14, 33])
def test_no_later_value_changes_an_earlier_action(device, tested, row):
    """A device that does not see its value must not react to this row's either."""
    changed = series()
    later = changed.index >= tested.log["time"][row + device.sees_value]
    changed[later] = 60 - 4 * changed[later]
    again = fp.backtest(changed, device, TEST_FROM)
    assert again.trials.equals(tested.trials)
    assert again.log[["band", "action"]][: row + 1].equals(tested.log[["band", "action"]][: row + 1])
    assert again.log[["fixed", "refitted"]][:row].equals(tested.log[["fixed", "refitted"]][:row])
    assert not again.log["action"].equals(tested.log["action"])


def test_act_and_the_policy_file_go_on_as_the_replay_would(device, tested, tmp_path):
    last_fit = tested.log["time"][70]
    before = fp.backtest(series()[: last_fit - pd.Timedelta("1h")], device, TEST_FROM)
    before.save_policy(tmp_path / "policy.csv")
    table = pd.read_csv(tmp_path / "policy.csv").fillna({"value_above": -np.inf, "value_up_to": np.inf})
    known = tested.log["value"].shift(0 if device.sees_value else 1)
    for row in tested.log[70:84].itertuples():
        value = known[row.Index]
        assert before.act(row.time, row.state, value) == row.action
        place = (table["phase"] == row.time.strftime("%a %H:%M")) & (table["device_state"] == row.state)
        assert (
            table["action"][place & (table["value_above"] < value) & (value <= table["value_up_to"])].item()
            == row.action
        )
    gain = fp.solve(before.model).gain
    for policy in (before.policy, tmp_path / "policy.csv"):
        assert fp.evaluate(before.model, policy).gain == pytest.approx(gain)


def test_a_learner_runs_on_the_model(tested):
    result = fp.simulate(tested.model, "pucrl2", 1000, runs=1, progress=False)
    assert result.gain == pytest.approx(fp.solve(tested.model).gain)


def test_forbidden_actions_are_never_played():
    def step(phase, charge, action, price):
        after = charge + np.array([0, 1, -1])[action]
        allowed = (after >= 0) & (after <= 3)
        return after, np.where(allowed, np.where(action == 2, 0.9, 1) * (charge - after) * price, -np.inf)

    masked = fp.backtest(series(), fp.Device(step, 4, 3), TEST_FROM, refit=4)
    cut = fp.backtest(series(), "storage:capacity=3", TEST_FROM, refit=4)
    assert masked.log["reward"].tolist() == pytest.approx(cut.log["reward"].tolist())
    assert masked.foresight == pytest.approx(cut.foresight) and not masked.model.allowed[:, 0, 2].any()


@pytest.mark.parametrize("freq, period", [("MS", 12), ("D", 7), ("B", 5), ("6h", 28)])
def test_the_period_is_a_week_or_a_year(freq, period):
    times = pd.date_range("2001-01-01", periods=6 * period, freq=freq)
    test = fp.backtest(pd.Series(np.where(np.arange(times.size) % period == 2, 50, 10), times), "storage:capacity=1")
    assert test.period == period and len(test.log) == 2 * period
    assert [test.reward, test.fixed, test.foresight] == pytest.approx([35 / period] * 3)


@pytest.mark.parametrize("value", [0, 7, 1e200])
def test_a_constant_series(value):
    test = fp.backtest([value] * 30, "storage", period=3)
    assert (test.reward, test.margin, test.bands) == (0, 0, 1)


@pytest.mark.parametrize(
    "values, options, message",
    [
        (series(5), {}, "has 67 rows, and a backtest needs at least 70"),
        (series(), {"test_from": "2025-01-20"}, "only 36 rows come before .* needs at least 56"),
        (series(), {"test_from": "2026-01-01"}, "only 0 rows come from .* at least 14"),
        (
            series()[lambda s: s.index.strftime("%a %H") != "Wed 12"],
            {"every": "12h"},
            "no value in 1 of the 14 phases.* Wed 12:00",
        ),
        (series().to_numpy(), {}, "no dates, so give its period"),
        (series()[::14].iloc[5:], {}, "give the period in steps"),
        (series(), {"refit": 0}, "refit must be at least 1"),
        (np.arange(10**6), {"period": 2}, r"over half an hour; give refit=\d+"),
    ],
)
def test_refusals_say_what_is_needed(values, options, message):
    with pytest.raises(InputError, match=message):
        fp.backtest(values, "storage", **options)


def test_the_figure_ends_at_the_totals(tested):
    ends = [line.get_ydata()[-1] / len(tested.log) + tested.fixed for line in fp.plot.backtest(tested).lines[:3]]
    assert ends == pytest.approx([tested.foresight, tested.reward, tested.refitted])


def test_the_command(tmp_path, capsys):
    path, out = tmp_path / "policy.csv", tmp_path / "out"
    series().rename("spot").rename_axis("when").to_frame().assign(volume=1).to_csv(path)
    command = [
        "backtest",
        str(path),
        "storage:capacity=3",
        "--test-from",
        TEST_FROM,
        "--column",
        "spot",
        "--refit",
        "3",
    ]
    assert main([*command, "--out", str(out), "--save-model"]) == 0
    test = fp.backtest(series(), "storage:capacity=3", TEST_FROM, refit=3)
    printed = "".join(capsys.readouterr())
    assert str(test) in printed and "spot" in printed and "2025-06-17" in printed
    assert str(test) in (out / "backtest.txt").read_text("utf-8")
    means = pd.read_csv(out / "replay.csv")[["reward", "refitted"]].mean()
    assert means.tolist() == pytest.approx([test.reward, test.refitted])
    assert fp.evaluate(out / "model.npz", out / "policy.csv").gain == pytest.approx(fp.solve(test.model).gain)
    assert (out / "backtest.png").read_bytes().startswith(b"\x89PNG")

    before = path.read_bytes(), (out / "backtest.txt").read_bytes()
    assert main([*command, "--out", str(tmp_path)]) == 2
    assert main([*command, "--out", str(out), "--refit", "inf"]) == 0
    assert (path.read_bytes(), (out / "earlier" / "1" / "backtest.txt").read_bytes()) == before
    assert (out / "earlier" / "1" / "model.npz").exists() and not (out / "model.npz").exists()
