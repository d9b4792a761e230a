import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import chains
import fastpmdp as fp
import naive
from fastpmdp.exact import hitting, iteration
from fastpmdp.mdp import graph
from tabled import CASES

sizes, seeds = st.integers(1, 5), st.integers(0, 10**6)


@given(sizes, sizes, sizes, sizes, seeds)
def test_gain_and_diameter_agree_with_linear_programmes(states, actions, period, branching, seed):
    mdp = fp.models.garnet(states, actions, period, min(branching, states), seed)
    p, best = naive.dense(mdp), fp.solve(mdp)
    assert best.gain == pytest.approx(naive.gain_by_lp(p, mdp.rewards), abs=1e-8)
    assert fp.diameter(mdp) == pytest.approx(naive.diameter_by_lp(p), rel=1e-6)

    q = mdp.rewards + np.einsum("nsaz,nz->nsa", p, np.roll(best.bias, -1, axis=0))
    np.testing.assert_allclose(best.gain + best.bias[..., None] - q, best.gaps, atol=1e-10 * (1 + best.span))
    assert best.gaps.min() == 0 == np.take_along_axis(best.gaps, best.policy[..., None], 2).max()


@pytest.mark.parametrize("states, period", [(6, 3), (7, 3), (4, 6), (1, 5), (300, 1), (101, 7)])
def test_deterministic_cycles(states, period):
    mdp = chains.cycle(states, period)
    t = np.arange(math.lcm(states, period))
    best = fp.solve(mdp)
    assert best.gain == pytest.approx(mdp.rewards[t % period, t % states].max(-1).mean(), abs=1e-13)
    assert best.reachable.sum() == t.size
    assert np.isnan(best.bias[~best.reachable]).all() and np.isnan(best.gaps[~best.reachable]).all()
    assert not best.policy[~best.reachable].any()
    if states < 10:
        assert fp.diameter(mdp) == (t.size - 1 if best.reachable.all() else math.inf)


@pytest.mark.parametrize("chance", [1e-3, 1e-7, 1e-11])
def test_slow_switching_keeps_twelve_digits(chance):
    rng = np.random.default_rng(0)
    for _ in range(5):
        leave = chance * rng.uniform(1, 9, (3, 2, 2))
        transitions = np.stack([1 - leave, leave], -1)
        transitions[:, 1] = transitions[:, 1, :, ::-1]
        mdp = chains.with_rewards(transitions, seed=rng.integers(99))
        assert fp.solve(mdp).gain == pytest.approx(
            naive.best_gain_by_enumeration(transitions, mdp.rewards, 0), abs=1e-12
        )


def two_wells(states, against):
    """Each half drifts to its own end. Both actions move alike, and the better earns 0.5 on average by symmetry."""
    s = np.arange(states)
    drift = np.where(s < states // 2, -1, 1)
    p = (1 - against) * np.eye(states)[np.clip(s + drift, 0, states - 1)] + against * np.eye(states)[s - drift]
    rewards = (drift > 0)[:, None] - 1e-9 * (s[:, None] % 2 == np.arange(2))
    return fp.PeriodicMDP(np.stack([p, p], 1)[None], rewards[None])


def test_deep_wells_are_solved_rightly_or_refused():
    for states in (20, 40, 60, 80):
        assert fp.solve(two_wells(states, 0.3)).gain == pytest.approx(0.5, abs=1e-13)
    for states, against in ((120, 0.3), (200, 0.3), (400, 0.1), (600, 0.1)):
        with pytest.raises(ValueError, match="double"):
            fp.solve(two_wells(states, against))


def test_a_long_river_takes_few_sweeps_and_few_policies(monkeypatch):
    evaluate, evaluated = iteration.PolicyIteration.evaluate, []
    monkeypatch.setattr(iteration.PolicyIteration, "evaluate", lambda *given: evaluated.append(1) or evaluate(*given))
    monkeypatch.setattr(iteration, "_MAX_SWEEPS_PER_STATE", 0)  # so the news cannot get across by sweeps
    river = fp.models.riverswim(3000, 4, shuffle=True)
    best = fp.solve(river)
    assert len(evaluated) < 10 and fp.evaluate(river, best.policy).gain == pytest.approx(best.gain, abs=1e-12)
    assert best.gain == pytest.approx(fp.solve(fp.models.riverswim(100, 4)).gain, abs=1e-12)


def test_a_long_sparse_river():
    river = fp.models.riverswim(2000)
    mass = np.r_[7.0 ** -np.arange(1997, -1, -1.0).clip(max=300), 0.35 / 0.4]  # detailed balance
    assert sparse.issparse(river.transitions)
    assert fp.solve(river).gain == pytest.approx(mass[-1] / mass.sum(), abs=1e-12)


@pytest.mark.parametrize("scale, shift", [(0, -4), (1, -5), (1e200, 0), (1e-200, 0), (1, 1e9)])
def test_rewards_in_any_units(mdp, scale, shift):
    gain = fp.solve(fp.PeriodicMDP(mdp.transitions, scale * mdp.rewards + shift)).gain
    assert gain == pytest.approx(scale * fp.solve(mdp).gain + shift, rel=1e-15, abs=1e-12 * scale)


@given(seeds)
def test_models_with_traps_are_solved_or_refused_rightly(seed):
    rng = np.random.default_rng(seed)
    transitions = np.eye(3)[rng.integers(3, size=(2, 2, 3, 2))].mean(0)
    transitions[:, 2] = np.eye(3)[2]
    mdp = chains.with_rewards(transitions, seed)
    paths = np.linalg.matrix_power(naive.augmented(transitions).sum(1) + np.eye(6), 6)
    gains = [naive.best_gain_by_enumeration(transitions, mdp.rewards, x) for x in np.flatnonzero(paths[0])]
    if np.ptp(gains) > 1e-9:
        with pytest.raises(ValueError, match="no single optimal gain"):
            fp.solve(mdp)
    else:
        assert fp.solve(mdp).gain == pytest.approx(gains[0], abs=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_quick_look_at_a_large_model_misses_no_place(form):
    """State 7 is cut off in phase 1, or made a trap, in a model that is otherwise full."""
    full = fp.models.garnet(20, 2, 3).transitions

    def solved(transitions):
        transitions = transitions / transitions.sum(axis=3, keepdims=True)
        rows = transitions if form is np.asarray else form(transitions.reshape(-1, 20))
        return fp.solve(fp.PeriodicMDP(rows, np.zeros((3, 20, 2))))

    assert graph.surely_communicating(full.reshape(3, 40, 20), 0)
    cut, trap = full.copy(), full.copy()
    cut[0, :, :, 7] = 0
    trap[:, 7] = np.eye(20)[7]
    assert np.argwhere(~solved(cut).reachable).tolist() == [[1, 7]]
    assert solved(trap).transient.sum() == 3 * 19


def test_a_slow_diameter_shows_progress_and_a_hopeless_one_is_refused(monkeypatch, capsys):
    fp.diameter("riverswim")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(hitting, "_PROGRESS_SECONDS", 0)
    fp.diameter("riverswim")
    assert "diameter:" in (shown := capsys.readouterr().err) and "4/5" in shown
    with pytest.raises(fp.InputError, match="operations; the limit"):
        fp.diameter(fp.models.garnet(3000, 2, 10, branching=3))


def test_theorem_1():
    mdp = fp.models.cosine(3)
    bound = 2 * 34 * fp.diameter(mdp) * 2 * 3 * math.sqrt(2 * 1e6 * math.log(1e6 / 0.1))
    assert fp.regret_bound(mdp, 1e6, delta=0.1) == pytest.approx(bound)
    assert fp.regret_bound(chains.lost_start(), 10) == math.inf


@pytest.mark.parametrize("horizon", [1, 2, 3, 11])
def test_variation_budgets(mdp, horizon):
    phases = np.arange(horizon) % 3
    rewards = np.abs(np.diff(mdp.rewards[phases], axis=0)).max(axis=(1, 2)).sum()
    transitions = np.abs(np.diff(mdp.transitions[phases], axis=0)).sum(-1).max(axis=(1, 2)).sum()
    assert fp.variation_budgets(mdp, horizon) == pytest.approx((rewards, transitions))


def deterministic(successors, rewards, names):
    return fp.PeriodicMDP(np.eye(len(names))[successors], rewards, labels={"state": names})


def test_a_trap_is_named_as_the_cause_of_several_gains():
    with pytest.raises(ValueError, match="open, but 0 from .* shut. No action ever leads out of the state shut"):
        fp.solve(CASES / "trap_state.csv")
    names = ["open", "doomed", "left", "right"]
    with pytest.raises(ValueError, match=r"out of the states left, right\. Add a way back"):
        fp.solve(deterministic([[[0, 1], [2, 2], [3, 3], [2, 2]]], [[[1, 1], [0, 0], [0, 0], [0, 0]]], names))
    with pytest.raises(ValueError, match="No action ever leads from the second to the first"):
        fp.solve(deterministic([[[1, 0], [0, 0]], [[1, 1], [0, 0]]], [[[1, 0], [0, 0]], [[0, 0], [1, 1]]], ["a", "b"]))


def test_rounding_is_blamed_only_where_there_is_a_way_back():
    transitions = [[[[1, 0], [0, 1]], [[1e-300, 1], [1e-300, 1]]]]
    with pytest.raises(ValueError, match="double"):
        fp.solve(fp.PeriodicMDP(transitions, [[[1, 1], [0, 0]]]))
