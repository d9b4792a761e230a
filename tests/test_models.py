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
