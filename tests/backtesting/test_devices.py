"""Devices, and what is checked of a user's."""

import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from fastpmdp.backtesting import devices
from fastpmdp.inputs.checks import InputError

SERIES = np.random.default_rng(0).uniform(1, 9, 60)


def test_the_battery_is_the_built_in_model():
    prices = np.array([3.0, -1, 8, 5])
    model = fp.models.storage(5, 2, prices, efficiency=0.8, failure=0)
    device = devices.make("storage:capacity=5,rate=2,efficiency=0.8")
    next_state, reward = device.table(np.arange(4), prices)
    assert device.actions == model.names("action") and device.sees_value
    assert reward == pytest.approx(model.rewards) and np.array_equal(next_state, model.transitions.argmax(axis=3))


def test_the_shop_is_the_built_in_model():
    model = fp.models.inventory(5, 3, demand=[2.5], price=5, cost=1, delivery=3, holding=0.5)
    device = devices.make("inventory:capacity=5,max_order=3,price=5,cost=1,delivery=3,holding=0.5,unit=10")
    demands = np.arange(40)
    next_state, reward = device.table(0 * demands, 10 * demands - 4)
    chance = stats.poisson.pmf(demands, 2.5)
    assert device.actions == model.names("action") and not device.sees_value
    assert np.tensordot(chance, reward, 1) == pytest.approx(model.rewards[0])
    assert np.tensordot(chance, np.eye(6)[next_state], 1) == pytest.approx(model.transitions[0])


@pytest.mark.parametrize(
    "step, message",
    [
        (lambda n, s, a, x: (min(s + a, 2), x), "np.minimum for min"),
        (lambda n, s, a, x: (1 // 0, x), r"ZeroDivisionError.*at test_devices.py:\d+"),
        (lambda n, s, a, x: x, r"must return \(next_state, reward\)"),
        (lambda n, s, a, x: (s + a, x), "next state 3 for phase .*, state 2, action 1"),
        (lambda n, s, a, x: (s / 2, x), "next state 0.5"),
        (lambda n, s, a, x: ("full", x), "states counted from 0"),
        (lambda n, s, a, x: (s, x * np.nan), "reward nan"),
        (lambda n, s, a, x: (s, x - x.mean()), "two answers"),
        (lambda n, s, a, x: (s, np.random.default_rng().random(x.shape)), "two answers"),
        (lambda n, s, a, x: (s, np.where(s == 1, -np.inf, x)), "forbids every action in phase 0, state '1'"),
        (lambda n, s, a, x: (s, np.where((a == 1) & (x > 7), -np.inf, a)), "at some values only"),
    ],
)
def test_a_faulty_step_is_named(step, message):
    with pytest.raises(InputError, match=message):
        fp.backtest(SERIES, fp.Device(step, 3, 2), period=4)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((3, 2, 2), "step must be a function"),
        ((max, 0, 2), "states must be at least 1"),
        ((max, 2, "ab"), "a number or a list of names"),
        ((max, 2, ["a", "a"]), "must differ"),
        ((max, 2, 2, "no"), "sees_value must be true or false"),
        ((max, ["low", "high"], 2, True, "hihg"), "did you mean 'high'"),
    ],
)
def test_a_faulty_device_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fp.Device(*arguments)


def test_specs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_plant.py").write_text(
        "import fastpmdp as fp\n"
        "def step(phase, state, action, value): return action, value\n"
        "def sized(size=2): return fp.Device(step, size, size)\n"
        "def other(): return 3\n"
        "ready = sized(4)\n"
    )
    assert [len(devices.make(f"my_plant:{name}").states) for name in ("ready", "sized", "sized:size=5")] == [4, 2, 5]
    refusals = {"ready:size=1": "must name a function", "step": "name fp.Device", "other": "must return an fp.Device"}
    for name, message in refusals.items():
        with pytest.raises(InputError, match=message):
            devices.make(f"my_plant:{name}")
    with pytest.raises(InputError, match="did you mean 'storage'"):
        devices.make("storge")
