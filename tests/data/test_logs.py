"""Reading logs, and counting models from them."""

import collections
import datetime as dt
import zoneinfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastpmdp as fp
from fastpmdp.cli import main
from fastpmdp.data.history import read_history
from fastpmdp.inputs.checks import InputError
from fastpmdp.io import sheets
from fastpmdp.plot.estimates import evidence
from logged import play
from support import TESTS


@pytest.fixture
def log(mdp):
    return play(mdp, 3000, noise=0.2)


def without(log, *names):
    return {name: column for name, column in log.items() if name not in names}


def from_text(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text)
    return fp.estimate_model(tmp_path / "log.csv", **options)


def noted(estimate, words):
    return any(words in note for note in estimate.notes())


def clocked(times, rewards):
    """One state and action, so that only the clock matters."""
    return {"time": times, "state": ["s"] * len(rewards), "action": ["a"] * len(rewards), "reward": rewards}


def test_the_smallest_case():
    estimate = fp.estimate_model(TESTS / "stored" / "cases" / "log.csv")
    assert estimate.period == 1 and fp.solve(estimate.model).gain == pytest.approx(1)
    assert noted(estimate, "in doubt") and noted(estimate, "fewer than 5 visits")


def test_counts_match_a_plain_loop(log):
    estimate, seen = fp.estimate_model(log), collections.defaultdict(list)
    for step, state, action, reward, successor in zip(*log.values(), strict=True):
        seen[(step - 1) % 3, state, action].append((reward, successor))
    assert estimate.visits.shape == (3, 4, 2) and estimate.model.allowed.sum() == len(seen)
    for pair, outcomes in seen.items():
        rewards, successors = zip(*outcomes, strict=True)
        assert estimate.visits[pair] == len(outcomes)
        assert estimate.model.rewards[pair] == pytest.approx(np.mean(rewards))
        assert estimate.model.transitions[pair] == pytest.approx(np.bincount(successors, minlength=4) / len(outcomes))
    assert estimate.model.reward_range == (log["reward"].min(), log["reward"].max())
    assert estimate.policy.sum(axis=2) == pytest.approx(np.ones((3, 4)))


def test_every_form_gives_one_model(tmp_path, log):
    frame = pd.DataFrame(log)
    untidy = pd.concat([frame, frame[100:200]]).sample(frac=1, random_state=0)
    untidy.to_csv(tmp_path / "untidy.csv", sep=";", decimal=",")
    forms = [
        frame.set_index("step"),
        untidy,
        tmp_path / "untidy.csv",
        without(log, "step"),
        {name: column.tolist() for name, column in log.items()},
        without(log, "step") | {"time": log["step"] + 2},
        without(log, "step") | {"phase": (log["step"] - 1) % 3},
        without(log, "reward") | {"Cost": -log["reward"]},
        log | {"state": log["state"].astype(float)},
    ]
    assert {fp.estimate_model(form, max_period=9).model.hash for form in forms} == {fp.estimate_model(log).model.hash}
    assert noted(fp.estimate_model(untidy), "100 left out")


def test_no_move_is_invented_across_a_gap():
    step = np.delete(np.arange(1, 101), [10, 50, 51])
    estimate = fp.estimate_model({"step": step, "state": step % 5, "action": 0 * step, "reward": 0 * step})
    assert estimate.model.transitions[0, :, 0].tolist() == np.roll(np.eye(5), 1, axis=1).tolist()
    assert estimate.visits.sum() == 94 and noted(estimate, "2 gaps")


def test_a_dead_end_is_left_out_here_and_in_history():
    log = {"state": [*"nababab", "broken"], "action": [*"xxxxxxy", "x"], "reward": [0, 1, 3, 1, 3, 1, 9, 0]}
    estimate = fp.estimate_model(log, period=1)
    assert fp.solve(estimate.model).gain == pytest.approx(2) and noted(estimate, "to phase 0, state broken")
    assert estimate.model.names("state")[estimate.model.start] == "a"
    assert read_history(log, estimate.model).reward.tolist() == [0, 1, 3, 1, 3, 1]


@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=40),
    st.integers(1, 3),
)
def test_any_log_is_solvable_or_says_why(rows, period):
    jump, state, action = np.array(rows).T
    log = {"step": jump.cumsum(), "state": state, "action": action, "reward": state - 0.5 * action}
    try:
        estimate = fp.estimate_model(log, period)
    except InputError as error:
        assert "next state" in str(error) or "never comes back" in str(error)
    else:
        assert np.isfinite(fp.solve(estimate.model).gain)
        assert np.array_equal(estimate.model.allowed, estimate.visits > 0)
        assert read_history(log, estimate.model).state.size >= estimate.visits.sum()


@pytest.mark.parametrize("form", ["aware", "text", "naive", "index"])
def test_the_phase_follows_the_local_clock_through_summer_time(form):
    times = pd.date_range("2025-03-01", "2025-11-15", freq="h", tz=zoneinfo.ZoneInfo("Europe/Berlin"))
    column = {"text": [time.isoformat() for time in times], "naive": times.tz_localize(None)}.get(form, times)
    frame = pd.DataFrame(clocked(column, times.hour + 0.001 * (np.arange(times.size) % 2 if form == "naive" else 0)))
    frame = frame.sample(frac=1, random_state=0)
    estimate = fp.estimate_model(frame.set_index("time") if form == "index" else frame, max_period=100)
    assert (estimate.period, estimate.every, estimate.model.names("phase")[7]) == (24, "1h", "07:00")
    assert estimate.model.rewards.ravel() == pytest.approx(np.arange(24), abs=0.001)
    assert estimate.visits.sum() == times.size - (5 if form == "naive" else 1)
    assert not noted(estimate, "time zones")


def test_mixed_time_zones_are_noted():
    times = [f"2025-01-06T{hour:02}:00{'Z' if hour < 9 else '+01:00'}" for hour in (6, 7, 8, 10, 11)]
    assert noted(fp.estimate_model(clocked([*times, "2025-01-06T11:00Z"], [0] * 6)), "time zones")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y 9:30", "%m/%d/%Y 9:30 PM", "%Y/%m/%d"])
def test_days_are_counted_from_a_monday(spelling):
    days = [dt.date(2025, 1, 1) + dt.timedelta(k) for k in range(70)]
    model = fp.estimate_model(clocked([day.strftime(spelling) for day in days], [day.weekday() for day in days])).model
    assert model.rewards.ravel().tolist() == list(range(7)) and model.names("phase")[::6] == ("Mon", "Sun")


def test_months_jitter_and_unix_time():
    months = pd.date_range("2011-04-01", periods=120, freq="ME")
    model = fp.estimate_model(clocked(months, months.month)).model
    assert model.rewards.ravel().tolist() == list(range(1, 13)) and model.names("phase")[0] == "Jan"

    hours = pd.date_range("2025-01-01", periods=480, freq="h")
    late = pd.to_timedelta(np.random.default_rng(0).uniform(-30, 30, 480), "s")
    assert fp.estimate_model(clocked(hours + late, hours.hour)).model.rewards.ravel().tolist() == list(range(24))

    unix = clocked(hours.as_unit("s").asi8, hours.hour)
    with pytest.raises(InputError, match="every=3600"):
        fp.estimate_model(unix)
    assert fp.estimate_model(unix, every=3600).model.rewards.ravel().tolist() == list(range(24))


def test_a_phase_column_beats_the_step():
    log = {"step": range(30), "phase": ["Wed", "Thu", "Fri"] * 10} | without(clocked(None, [1, 2, 3] * 10), "time")
    model = fp.estimate_model(log).model
    assert model.names("phase") == ("Wed", "Thu", "Fri") and model.rewards.ravel().tolist() == [1, 2, 3]
    steps = read_history(log, model)
    assert steps.period == 3 and steps.clock.tolist() == [0, 1, 2] * 10


@pytest.mark.parametrize(
    "rows, options, message",
    [
        ("1,a,x,0\n2,a,x,0\n2,b,x,0", {}, "line 4: the time '2' is the same step as line 3, but the rows differ"),
        ("1,a,x,0\n2.5,a,x,0", {}, "line 3: the time '2.5' is not a whole number"),
        ("1,a,x,0\n2,a,x,nan", {}, "line 3: the reward 'nan'"),
        ("1,a,x,0\n2,,x,1", {}, "line 3: state is empty"),
        ("1,a,x,0\n2,b,x,1\n3,c,x,1", {}, "never comes back"),
        ("1,a,x,0\n3,a,x,1", {}, "no row directly follows another"),
        ("1,a,x,0\n2,a,x,1", {"every": "1h"}, "does not fit the column time"),
        ("1,a,x,0\n2,a,x,1", {"period": "weekly"}, "period must be"),
        ("2025-01-06,a,x,0\n2025-01-07,a,x,1", {"period": 7}, "6 phases have no step .* first being Tue"),
        ("2025-01-06,a,x,0\n2025-01-07,a,x,1", {"every": "1w"}, "one row a step of 1w"),
        ("2025-01-06,a,x,0\n2025-01-07,a,x,1", {"every": "often"}, "every must be a length"),
        ("2025-01-06,a,x,0\n2025-01-32,a,x,1", {}, "line 3: the time '2025-01-32' is not a date"),
        ("01/02/2025,a,x,0\n01/03/2025,a,x,1", {}, "line 2: .* day or the month first"),
        ("2025-01-06T01:00Z,a,x,0\n2025-01-06T02:00,a,x,1", {}, "line 3: this time has no offset"),
    ],
)
def test_refusals_name_the_cause(tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, f"time,state,action,reward\n{rows}\n", **options)


@pytest.mark.parametrize("slip", ["Buy 1", "buy\xa01", "buy 1."])
def test_labels_that_look_alike_are_noted(slip):
    assert noted(fp.estimate_model({"state": [0] * 3, "action": ["buy 1", slip, "x"], "reward": [0] * 3}), "look alike")


def test_a_next_state_that_disagrees_is_noted(log):
    assert noted(fp.estimate_model(log | {"next_state": log["state"]}, 1, 1), "'next_state' gave the next state")


def test_a_model_is_not_taken_for_a_log(log):
    assert fp.estimate_model(without(log, "step") | {"probability": [0.5] * 3000}, max_period=9).period == 3
    with pytest.raises(InputError, match="load_model"):
        fp.estimate_model(TESTS / "stored" / "cases" / "from_to_header.csv")


def test_history_in_the_models_indices(mdp, log):
    names = {"state": [*"dcba"], "action": ["up", "down"]}
    model = fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), labels=names)
    named = without(log, "next_state") | {axis: np.array(names[axis])[log[axis]] for axis in names}
    for form in (log, {name: column[::-1] for name, column in named.items()}):
        steps = read_history(form, model)
        assert steps.period == 0 and np.array_equal(steps.clock, np.arange(3000))
        assert all(np.array_equal(getattr(steps, name)[:-1], log[name][:-1]) for name in without(log, "step"))
    assert steps.next_state[-1] == -1

    with pytest.raises(InputError, match=r"row \d+ .* outside the model's reward_range \(0, 1\)"):
        read_history(log, mdp)
    with pytest.raises(InputError, match="row 0 .*no action 'left'"):
        read_history(named | {"action": ["left"] * 3000}, model)
    with pytest.raises(InputError, match="action 1 is not allowed"):
        read_history(log, fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), allowed=[[True, False]] * 4))


def test_history_maps_back_to_a_model_that_lacks_some_numbers(log):
    log |= {name: 2 * log[name] + 1 for name in ("state", "next_state")}
    assert np.array_equal(read_history(log, fp.estimate_model(log).model).state, log["state"] // 2)


def test_history_tells_indices_from_labels_that_are_numbers(mdp, log):
    def model(states):
        return fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), labels={"state": states})

    assert np.array_equal(read_history(log, model([1, 2, 3, 4])).state, log["state"])
    with pytest.raises(InputError, match="labels or their indices"):
        read_history(log, model([3, 2, 1, 0]))
    assert np.array_equal(
        read_history(log | {"state": log["state"].astype(str)}, model([3, 2, 1, 0])).state, 3 - log["state"]
    )


def test_the_command(tmp_path, log, capsys):
    pd.DataFrame(log).to_csv(path := tmp_path / "log.csv", index=False)
    assert main(["estimate", str(path), "--out", str(tmp_path / "m.csv"), "--max-period", "12"]) == 0
    assert "period 3, 4 states, 2 actions, from 3,000 steps" in capsys.readouterr().out
    assert fp.load_model(tmp_path / "m.csv").hash == fp.estimate_model(log).model.hash
    assert (tmp_path / "m-evidence.png").read_bytes().startswith(b"\x89PNG")
    before = path.read_bytes()
    assert main(["estimate", str(path), "--out", str(path)]) == 2 and path.read_bytes() == before


def test_the_plot_shows_every_score(log):
    estimate = fp.estimate_model(log, max_period=12)
    ax = evidence(estimate)
    assert ax.lines[1].get_xydata().tolist() == [list(item) for item in estimate.evidence.items()]
    assert ax.texts[-1].get_text() == "period 3"


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv(index=False),
        lambda frame: frame.to_csv(lineterminator="\r\n", quoting=1),
        lambda frame: frame.to_csv(index=False, sep=";", decimal=",") + ";;;;\n",
        lambda frame: frame.to_csv(index=False, sep="\t") * 2,
        lambda frame: frame.to_csv(index=False).replace("\n5,", "\n\n5,"),
    ],
)
def test_long_files_are_read_as_short_ones_are(tmp_path, monkeypatch, log, save):
    frame = pd.DataFrame(log | {"action": np.array(["go, go", "01"])[log["action"]]}).drop(index=2000)
    short = from_text(tmp_path, save(frame), max_period=4)
    monkeypatch.setattr(sheets, "LONG", 0)
    long = fp.estimate_model(tmp_path / "log.csv", max_period=4)
    assert (long.model.hash, long.model.labels, long.notes()) == (short.model.hash, short.model.labels, short.notes())
