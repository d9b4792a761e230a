"""The schedules that a policy is set against: that they are fair, how ties are settled, and when no figure tells."""

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.backtesting import devices
from fastpmdp.backtesting.fitting import day_shown

PERIOD = 5
FIGURES = ("reward", "fixed", "refitted", "foresight", "margin", "refitted_margin", "bands", "memory")


def drifting_prices(periods=36):
    """A curve that wanders, so that it pays to fit again."""
    rng = np.random.default_rng(3)
    curves = 50 + rng.normal(0, 4, (periods, PERIOD)).cumsum(axis=0)
    prices = (curves + rng.normal(0, 3, curves.shape)).ravel()
    prices[:2] = 0, 100  # so wide a range cuts no level
    return prices


def planned(device, prices, first, memory, refit):
    """A battery's rewards from row `first` on, if it plans far ahead on the weighted mean prices of earlier rows."""
    state, rewards = device.start, []
    for row in range(first, prices.size):
        if (row - first) % (refit * PERIOD) == 0:
            weight = 2.0 ** (np.arange(-row, 0) / (PERIOD * memory))
            curve = [np.average(prices[n:row:PERIOD], weights=weight[n::PERIOD]) for n in range(PERIOD)]
            worth, plan = [0] * len(device.states), {}
            for phase in reversed(list(range(PERIOD)) * 8):
                outcomes = [[device.step(phase, s, a, curve[phase]) for a in range(3)] for s in range(len(worth))]
                q = [[reward + worth[after] for after, reward in each] for each in outcomes]
                worth, plan[phase] = np.max(q, axis=1), np.argmax(q, axis=1)
        state, reward = device.step(row % PERIOD, state, plan[row % PERIOD][state], prices[row])
        rewards.append(reward)
    return rewards


@pytest.mark.parametrize("refit", [1, 3])
def test_the_schedules_against_plain_loops(refit):
    prices, device = drifting_prices(), devices.storage(1)
    test = fp.backtest(prices, device, 120, period=PERIOD, refit=refit)
    trials = {memory: np.mean(planned(device, prices[:120], 60, memory, refit)) for memory in (np.inf, 4, 1)}
    assert test.trials["reward"][:3].tolist() == pytest.approx(list(trials.values()))
    assert test.log["refitted"].tolist() == pytest.approx(
        planned(device, prices, 120, max(trials, key=trials.get), refit)
    )
    assert test.log["fixed"].tolist() == pytest.approx(planned(device, prices, 120, np.inf, np.inf))
    assert test.refitted > test.fixed


@pytest.mark.parametrize("sees_value", [False, True])
def test_the_refitted_schedule_learns_of_a_value_at_the_next_fit_only(sees_value):
    """Only action 0 pays nothing, so the log gives the actions away."""
    guess = fp.Device(lambda n, s, a, x: (s, a * (x - 50)), 1, 2, sees_value)

    def actions(prices):
        return (fp.backtest(prices, guess, 120, period=PERIOD, refit=2).log["refitted"] != 0).tolist()

    prices = drifting_prices()
    changed = np.concatenate([prices[:130], 50 - 20 * (prices[130:] - 50)])
    before, after = actions(prices), actions(changed)
    assert before[:20] == after[:20] and before[20:30] != after[20:30]


def test_allowing_for_chance_is_not_counted_as_reacting():
    """Independent demands give nothing to react to. Yet a plan for their mean stocks far too little."""
    demand = np.random.default_rng(0).poisson(4, 1500)
    test = fp.backtest(demand, "inventory:capacity=12,price=10,delivery=0", period=3, refit=25)
    assert test.reward - test.fixed > max(3, test.margin)
    assert abs(test.reward - test.refitted) < 0.1
    assert "Reacting to the value is not shown to pay" in test.notes()[0]


def reservoir(phase, level, action, inflow):
    water = level + np.floor(inflow + 0.5)
    released = np.minimum(action, water)
    return np.minimum(water - released, 6), -((4 - released) ** 2)


def crews(phase, crews, wanted, demand):
    return wanted, np.minimum(demand, wanted) - 0.5 * wanted - 0.5 * abs(wanted - crews)


def reordered(device, order):
    def step(phase, state, action, value):
        return device.step(phase, state, order[action], value)

    return fp.Device(step, device.states, len(order), device.sees_value)


@pytest.mark.parametrize(
    "device",
    [
        devices.inventory(),
        devices.inventory(6, 4, delivery=0, holding=0),
        devices.storage(3, 2, efficiency=1),
        fp.Device(reservoir, 7, 5),
        fp.Device(crews, 6, 6, sees_value=False),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_no_figure_depends_on_the_order_of_the_actions(device, seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(np.resize(rng.uniform(1, 4, 4), 96))
    count = len(device.actions)
    first, *others = (
        fp.backtest(values, reordered(device, order), period=4, refit=3)
        for order in (np.arange(count), np.arange(count)[::-1], rng.permutation(count))
    )
    for other in others:
        assert [getattr(other, name) for name in FIGURES] == [getattr(first, name) for name in FIGURES]
        assert other.trials.equals(first.trials)
        assert other.log.drop(columns="action").equals(first.log.drop(columns="action"))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_training_rows_settle_a_tie(order):
    """At the mean of 4 both actions pay 4. On the training rows the sure one pays more, and on the test rows less."""
    device = fp.Device(lambda n, s, a, x: (s, np.where(a == 1, 4, np.minimum(x, 5))), 1, 2)
    values = [0, 0, 8, 8] * 6 + [9] * 8
    assert fp.backtest(values, reordered(device, np.array(order)), 24, period=2).fixed == 4


@pytest.mark.parametrize(
    "device, words",
    [
        ("inventory", "exceeds the capacity of 8 units in 23 test rows. Raise `unit` or `capacity`"),
        ("inventory:unit=1000", "rounded to 0 units in 23 test rows. Lower `unit`"),
        ("inventory:capacity=60,max_order=3", "Check that the device's sizes suit the values"),
        ("storage:efficiency=0.1", "Check that the device's sizes suit the values"),
        (fp.Device(crews, 6, 6), "Check that the device's sizes suit the values"),
        ("inventory:unit=10", None),
        ("inventory:capacity=45", None),
        ("storage", None),
    ],
)
def test_a_device_that_does_not_suit_the_values_gets_a_note(device, words):
    demand = pd.Series(np.random.default_rng(0).poisson(30, 70), pd.date_range("2025-01-06", periods=70))
    notes = [note for note in fp.backtest(demand, device).notes() if "unit" in note or "sizes" in note]
    assert [words in note for note in notes] == ([True] if words else [])


@pytest.mark.parametrize("days, steps", [(5, 8), (6, 10), (7, 24), (7, 30)])
def test_values_show_a_day_only_if_the_days_are_alike(days, steps):
    rng = np.random.default_rng(days)
    period = days * steps
    clock = np.arange(6 * period)
    noise = rng.normal(0, 0.5, clock.size)
    assert day_shown(clock, rng.normal(size=steps)[clock % steps] + noise, period) == steps
    for values in (rng.normal(size=period)[clock % period] + noise, noise, np.full(clock.size, 0.1)):
        assert day_shown(clock, values, period) == period
