import ast
import inspect
import re
import sys

import numpy as np
import pytest

import fastpmdp as fp
import naive


@pytest.mark.parametrize(
    "spec, gain, digits",
    [
        ("cosine", 0.4816236826662, 13),
        ("cosine:period=15", 0.5906622330420, 13),
        ("riverswim", 0.4286224338, 10),
        ("riverswim:version=ucrl3", 0.8750033379, 10),
    ],
)
def test_reference_gains(spec, gain, digits):
    assert fp.solve(spec).gain == pytest.approx(gain, abs=10**-digits)


@pytest.mark.parametrize(
    "spec, diameter", [("riverswim", 14.72), ("riverswim:states=12", 34.72), ("riverswim:version=ucrl3", 13.88)]
)
def test_reference_diameters(spec, diameter):
    assert fp.diameter(spec) == pytest.approx(diameter, abs=0.005)


def test_the_current_follows_the_phase():
    forward = fp.models.riverswim(5, 4).transitions[:, 2, 1, 3]
    np.testing.assert_allclose(forward, [0.525, 0.35, 0.175, 0.35])


@pytest.mark.parametrize("actions, branching", [(1, 1), (2, 1), (3, 2), (2, 35)])
def test_garnets_communicate_and_branch(actions, branching):
    for seed in range(3):
        mdp = fp.models.garnet(40, actions, 4, branching, seed)
        assert (np.diff(mdp.transitions.indptr) == branching).all()
        assert np.isfinite(fp.diameter(mdp))


@pytest.mark.parametrize(
    "spec, message",
    [
        ("cosin", "did you mean 'cosine'"),
        ("cosine:periode=3", "did you mean 'period'"),
        ("cosine:period=2.5", "whole number"),
        ("cosine:vp=0.5", "not periodic"),
        ("cosine:period", "name=value"),
        ("garnet:states=3", "actions, period"),
        ("missing.npz", "no such model file"),
        ("support:labeled", "did you mean 'labelled'"),
        ("support:Random", "must return a PeriodicMDP"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(ValueError, match=message):
        fp.models.make(spec)


def orders(mdp):
    """[N, S]: the units that the optimal policy buys, or sells if negative."""
    change = naive.dense(mdp).argmax(-1) - np.arange(mdp.n_states)[:, None]
    return np.take_along_axis(change, fp.solve(mdp).policy[..., None], 2)[..., 0]


def test_storage_buys_cheap_and_sells_dear():
    bought = orders(fp.models.storage())
    assert bought.shape == (24, 5)
    assert (bought[3, :-1] == 1).all() and (bought[19, 1:] == -1).all()
    two = fp.models.storage(capacity=1, prices=[10, 50], efficiency=0.8, failure=0)
    assert fp.solve(two).gain == pytest.approx((0.8 * 50 - 10) / 2)


@pytest.mark.parametrize("prices, efficiency", [([30] * 24, 0.9), ([30] * 24, 1), ([30, 32, 31], 0.9)])
def test_storage_gains_nothing_without_a_spread(prices, efficiency):
    assert fp.solve(fp.models.storage(prices=prices, efficiency=efficiency)).gain == pytest.approx(0, abs=1e-9)


def test_a_larger_battery_earns_more():
    assert np.all(np.diff([fp.solve(fp.models.storage(capacity)).gain for capacity in (1, 2, 4)]) > 0)


def test_inventory_economics():
    shop = fp.models.inventory()
    best = fp.solve(shop)
    assert shop.period == 7 and 0 < best.gain < (4 - 2) * np.mean([1, 1, 1, 2, 3, 5, 2])
    assert best.policy[5, 3] > 0 == best.policy[0, 3]  # stock up for Saturday, not for Monday
    assert fp.solve(fp.models.inventory(price=1.9)).gain == pytest.approx(0, abs=1e-9)


def test_inventory_against_simulated_days():
    sold = np.minimum(np.random.default_rng(0).poisson(5, 200_000), 2 + 4)
    shop = fp.models.inventory()
    np.testing.assert_allclose(shop.transitions[5, 2, 4], np.bincount(6 - sold, minlength=9) / sold.size, atol=0.004)
    assert shop.rewards[5, 2, 4] == pytest.approx(np.mean(4 * sold - 0.2 * (6 - sold)) - 2 * 4 - 2, abs=0.05)


@pytest.mark.parametrize("model", [fp.models.storage, fp.models.inventory])
def test_realised_rewards_have_the_same_means(model):
    means, realised = model(), model(realised=True)
    assert np.array_equal(means.transitions, realised.transitions) and means.transition_rewards is None
    np.testing.assert_allclose(realised.rewards, means.rewards, atol=1e-13)


def test_realised_rewards_are_the_money_that_moved():
    battery = fp.models.storage(capacity=1, prices=[10], efficiency=0.8, realised=True).outcomes()
    assert battery.reward[battery.pair == 1].tolist() == [0, -10] and battery.reward.max() == 8
    shop = fp.models.inventory(capacity=2, demand=[1], realised=True).outcomes()
    np.testing.assert_allclose(shop.reward[shop.pair == 2], [8 - 6, 4 - 0.2 - 6, -0.4 - 6])  # order 2, and sell 2, 1, 0


@pytest.mark.parametrize("model", fp.models.REGISTRY.values())
def test_help_gives_every_option_with_its_default(model):
    for name, option in inspect.signature(model).parameters.items():
        kind = re.search(rf"^{name} : (.+)\n +\S", inspect.getdoc(model), re.MULTILINE)[1]
        if option.default is None:
            assert kind.endswith("optional")
        elif option.default is not option.empty:
            assert ast.literal_eval(kind.partition(", default ")[2]) == option.default


TABLE = {
    "jump_riverswim": (0.2096026667, 22.7893),
    "ergodic_riverswim": (0.8662533045, 13.8776),
    "two_state": (0.12 / 0.22, 10),
    "two_state:delta=0.25,epsilon=0.5": (0.75, 4),
    "three_state": (2 / 3, 200),
    "access_control": (2.7476419506, 50.8366),
    "access_control:release_first=true": (2.7432181823, 50.8366),
    "forest": (3.24, 2.34568),
    "deep_sea": (0.099, 18),
    "deep_sea:size=4": (0.99 / 4, 6),
    "four_room": (0.0748693639, 12.223),
    "two_room": (0.0468331950, 21.1389),
    "riverswim:shuffle=true,amplitude=0,prize=2": (2 * 0.42862243380, 14.7223),
}


@pytest.mark.parametrize("spec", TABLE)
def test_the_fields_problems(spec):
    gain, diameter = TABLE[spec]
    assert fp.solve(spec).gain == pytest.approx(gain, abs=1e-10)
    assert fp.diameter(spec) == pytest.approx(diameter, rel=5e-6)


@pytest.mark.parametrize("spec", TABLE)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_phase_matters_but_leaves_the_gain(spec, seed):
    period = 3 if "deep_sea" in spec else 2 + seed
    mdp = fp.models.make(f"{spec}{',' if ':' in spec else ':'}period={period},seed={seed}")
    best = fp.solve(mdp)
    assert mdp.period == period and best.gain == pytest.approx(TABLE[spec][0], abs=1e-10)
    # In some state that the best policy keeps visiting, no one action is best in all phases.
    visited = fp.evaluate(mdp, best.policy).occupancy.sum(axis=2) > 1e-6
    assert ((best.gaps * visited[..., None]).max(axis=0).min(axis=1) > 1e-6).any()


def test_the_seed_sets_the_relabelling():
    assert len({fp.models.four_room(3, seed).hash for seed in (0, 0, 1)}) == 2
    assert fp.models.forest(seed=5).hash == fp.models.forest().hash


@pytest.mark.parametrize(
    "text", ["S.#\n..G", "\ufeffS.#\r\n..G\r\n\r\n", "\n  S.# \n  ..G\t\n"], ids=["plain", "notepad", "indented"]
)
def test_a_grid_from_a_file(tmp_path, text):
    (tmp_path / "map.txt").write_bytes(text.encode())
    mdp = fp.models.make(f"grid:rows={tmp_path / 'map.txt'}")
    assert mdp.hash == fp.models.grid(["S.#", "..G"]).hash
    np.testing.assert_allclose(mdp.transitions[0, 1, 1], [0.1, 0.2, 0, 0.7, 0])  # down from the top middle


@pytest.mark.parametrize(
    "rows, message",
    [
        (["S.", "G"], "line 2 of the map has 1 cells"),
        (["S.", "Gx"], "line 2 of the map has 'x'"),
        (["SS", "G."], "one start"),
        ([], "one start"),
        ([1, 2], "list of strings"),
        ("nowhere.txt", "no such map file"),
    ],
)
def test_bad_maps(rows, message):
    with pytest.raises(fp.InputError, match=message):
        fp.models.grid(rows)


@pytest.mark.parametrize(
    "spec, start",
    [
        ("cosine:period=15", "419ad3b03d32ec28"),
        ("riverswim", "4b23344383c15182"),
        ("riverswim:period=7,states=12", "a0dc956c7e55a9df"),
        ("garnet:states=4,actions=2,period=6", "bc8af8a2f81878ed"),
        ("garnet:states=40,actions=3,period=2,branching=5", "986e9b21ef4dca49"),
        ("storage", "0a5b905d52f7ef03"),
        ("inventory", "1e822baf2a7f7759"),
    ],
)
def test_hashes_are_those_that_studies_have_stored(spec, start, monkeypatch):
    """They hold even if NumPy's vectorised functions are off in the last bit, as they are with AVX-512."""
    for name in ("exp", "log", "sin", "cos"):
        function = getattr(np, name)
        monkeypatch.setattr(np, name, lambda x, true=function: np.nextafter(true(x), np.inf))
    assert fp.models.make(spec).hash.startswith(start)


def test_series_from_a_file(tmp_path):
    (path := tmp_path / "series.csv").write_text("hour,price\n0,1.5\n1,4\n2,3\n")
    assert fp.models.make(f"storage:prices={path}").hash == fp.models.storage(prices=[1.5, 4, 3]).hash
    assert fp.models.inventory(demand=path).hash == fp.models.inventory(demand=[1.5, 4, 3]).hash


@pytest.mark.parametrize("fault", [np.nan, None, np.inf, "n/a"])
def test_a_fault_in_a_long_series_is_one_line(fault):
    values = [1.0] * 5000 + [fault] + [1.0] * 3759
    for build in (lambda: fp.models.storage(prices=values), lambda: fp.models.inventory(demand=values)):
        with pytest.raises(fp.InputError, match="^.{,80} in phase 5000$"):
            build()


def test_a_users_module_may_share_a_models_name(tmp_path, monkeypatch):
    (tmp_path / "inventory.py").write_text("import fastpmdp as fp\n\ndef mine(n=1):\n    return fp.models.cosine(n)\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert fp.models.make("inventory:mine:n=3").hash == fp.models.cosine(3).hash
        assert fp.models.make("inventory:capacity=2").n_states == 3
    finally:
        sys.modules.pop("inventory", None)
