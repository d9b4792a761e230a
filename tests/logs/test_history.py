"""A log in the phases and indices of a given model."""

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs.reading import read_history
from logged import play
from tabled import CASES, clocked, plain

WEEK = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"]


@pytest.fixture
def log(mdp):
    return play(mdp, 300, noise=0.2)


def with_phases(phases):
    """One state and one action."""
    size = (len(phases), 1, 1)
    labels = {"phase": phases, "state": ["s"], "action": ["a"]}
    return fp.PeriodicMDP(np.ones((*size, 1)), np.zeros(size), (0, 1000), labels=labels)


def test_steps_come_in_the_models_indices(mdp, log):
    names = {"state": [*"dcba"], "action": ["up", "down"]}
    model = fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), labels=names)
    named = pd.DataFrame(log | {axis: np.array(names[axis])[log[axis]] for axis in names}).drop(columns="next_state")
    for form in (log, named[::-1]):
        steps = read_history(form, model)
        assert steps.period == 0 and np.array_equal(steps.clock, np.arange(300))
        assert all(np.array_equal(getattr(steps, name)[:-1], log[name][:-1]) for name in log if name != "step")
    assert steps.next_state[-1] == -1

    with pytest.raises(InputError, match=r"row \d+ .* outside the model's reward_range \(0, 1\)"):
        read_history(log, mdp)
    with pytest.raises(InputError, match="row 0 .*no action 'left'"):
        read_history(named.assign(action="left"), model)
    with pytest.raises(InputError, match="action 1 is not allowed"):
        read_history(log, fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), allowed=[[True, False]] * 4))


def test_a_model_that_lacks_some_numbers(log):
    log |= {name: 2 * log[name] + 1 for name in ("state", "next_state")}
    assert np.array_equal(read_history(log, fp.estimate_model(log, 3).model).state, log["state"] // 2)


def test_indices_are_told_from_labels_that_are_numbers(mdp, log):
    def model(states):
        return fp.PeriodicMDP(mdp.transitions, mdp.rewards, (-1, 2), labels={"state": states})

    assert np.array_equal(read_history(log, model([1, 2, 3, 4])).state, log["state"])
    with pytest.raises(InputError, match="labels or their indices"):
        read_history(log, model([3, 2, 1, 0]))
    as_text = log | {"state": log["state"].astype(str)}
    assert np.array_equal(read_history(as_text, model([3, 2, 1, 0])).state, 3 - log["state"])


@pytest.mark.parametrize(
    "phases, start, freq, pattern",
    [
        (WEEK, "2025-01-01", "D", "%a"),
        (WEEK[1:6], "2025-01-01", "B", "%a"),
        (["06:00", "14:00", "22:00"], "2025-01-01 14:00", "8h", "%H:%M"),
        ([f"{(6 + k) % 24:02}:00" for k in range(24)], "2025-01-01", "h", "%H:%M"),
        ([f"{day} {hour}:00" for day in WEEK for hour in ("00", "12")], "2025-01-01", "12h", "%a %H:%M"),
        (["Apr", "Jul", "Oct", "Jan"], "2025-01-01", "QS", "%b"),
    ],
)
@pytest.mark.parametrize("size", [2, 30])
def test_dates_land_in_the_phases_of_their_names(phases, start, freq, pattern, size):
    times = pd.date_range(start, periods=size, freq=freq)
    steps = read_history(clocked(times), with_phases(phases))
    assert [phases[n] for n in steps.clock % len(phases)] == times.strftime(pattern).tolist()
    assert steps.period == 0 and (np.diff(steps.clock) == 1).all()


def test_working_days_on_a_model_of_the_whole_week_have_gaps():
    steps = read_history(clocked(pd.bdate_range("2025-01-06", periods=10)), with_phases(WEEK))
    assert (steps.clock % 7).tolist() == [1, 2, 3, 4, 5] * 2 and steps.next_state[4] == -1


@pytest.mark.parametrize(
    "phases, freq, message",
    [
        (["day", "night"], "12h", "do not tell which of the phases 'day', 'night'"),
        (["06:00", "07:00", "17:00"], "8h", "not in a step of 1h on Mon-Sun 06:00-08:00 17:00-18:00"),
        (["Jan", "Feb", "Jul"], "MS", "do not go through the phases"),
        (WEEK, "h", "one row a step of 1d"),
        (WEEK[1:6], "D", "not in a step of 1workday"),
        (range(7), "B", "does not fit period 7"),
    ],
)
def test_dates_that_do_not_fit_the_phases_are_refused(phases, freq, message):
    with pytest.raises(InputError, match=message):
        read_history(clocked(pd.date_range("2025-01-01", periods=30, freq=freq)), with_phases(phases))


def test_a_log_with_options_on_its_own_estimate():
    log = clocked(15 * np.arange(30), reward=[1, 2, 3] * 10, next_state=["s"] * 30)
    model = fp.estimate_model(log, 3, every=15).model
    with pytest.raises(InputError, match=r"fp.LogFile\(log, every=15\)"):
        read_history(log, model)
    steps = read_history(fp.LogFile(log, every=15), model)
    assert np.array_equal(model.rewards.ravel()[steps.clock % 3], steps.reward)


@pytest.mark.parametrize("name, period", [("working_days", 5), ("fleet_dated", 1), ("episodes_with_goal", 1)])
def test_a_history_has_the_counts_of_its_own_estimate(name, period):
    estimate = fp.estimate_model(CASES / f"{name}.csv", period)
    steps = read_history(CASES / f"{name}.csv", estimate.model)
    visits = np.zeros_like(estimate.visits)
    np.add.at(visits, (steps.clock % period, steps.state, steps.action), steps.next_state >= 0)
    assert np.array_equal(visits, estimate.visits)


def test_a_phase_column_tells_only_the_models_period():
    steps = read_history(plain(4, phase=["night", "day"] * 2), with_phases(["day", "night"]))
    assert steps.period == 2 and steps.clock.tolist() == [1, 0, 1, 0]
