"""The inner maxima, and extended value iteration."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import chains
import fastpmdp as fp
import naive
import support
import twins
from fastpmdp.planning import box, kl, l1, rows

seeds = st.integers(0, 10**6)


def random_counts(rng, states, actions=3):
    """[S·A, S], with rows that are empty, sparse and full."""
    shape = (states * actions, states)
    return rng.integers(1, 30, shape) * (rng.random(shape) < rng.uniform(-0.2, 1.2, (shape[0], 1))).astype(float)


def as_rows(counts):
    matrix = sparse.csr_array(counts)
    first = matrix.indptr.astype(np.int64)
    return rows.Rows(first, np.diff(first), matrix.indices, matrix.data, counts.sum(1))


def as_counts(counts, tabled=False):
    """What a set is built from, for one phase."""
    pairs, states = counts.shape
    table = counts.T[None].copy() if tabled else np.empty((0, 0, 0))
    return SimpleNamespace(shape=(1, states, pairs // states), rows=as_rows(counts), table=table)


def values(rng, states):
    u = rng.random(states)
    return u - u.max()


def backup(sets, u):
    """Called from Python, the kernels' own source runs as Python, with its bounds checked."""
    q = np.empty(sets.reward.size)
    sets.backup(0, u, q, 0)
    return q


@given(seeds, st.integers(1, 150))
def test_ranking(seed, states):
    rng = np.random.default_rng(seed)
    state = rng.permutation(states)[: rng.integers(states + 1)]
    row = rows.Rows(np.array([0]), np.array([state.size]), state, None, None)
    ranking = rows.new_ranking(row, 1, states)
    for _ in range(2):
        rows.rank_states(ranking, 0, u := rng.integers(40, size=states).astype(float))
        assert sorted(ranking.order[0]) == list(range(states)) and (np.diff(u[ranking.order[0]]) >= 0).all()
        rows.rank_entries(ranking, row, 0)
        assert u[state[ranking.entries]].tolist() == sorted(u[state])


@given(seeds, st.integers(1, 7), st.booleans(), st.sampled_from([2.5, 40]))
def test_the_l1_step_agrees_with_a_linear_programme(seed, states, tabled, widest):
    rng = np.random.default_rng(seed)
    counts, u = random_counts(rng, states), values(rng, states)
    total, radius = counts.sum(1), rng.uniform(0, widest, len(counts))
    balls = l1.new_l1_balls(as_counts(counts, tabled))
    balls.radius[:] = radius
    p, q = counts / np.maximum(total, 1)[:, None], backup(balls, u)
    np.testing.assert_allclose(q, naive.l1_step(p, radius, u), atol=1e-13)
    for j in np.flatnonzero(total)[:3]:
        assert q[j] == pytest.approx(naive.l1_by_lp(p[j], radius[j], u), abs=1e-8)


@given(seeds, st.integers(1, 12), st.sampled_from([box.EVERY, box.SELECTED, box.OBSERVED]))
def test_the_box_step_and_support_selection(seed, states, select):
    rng = np.random.default_rng(seed)
    counts, u = random_counts(rng, states), values(rng, states)
    p, seen = counts / np.maximum(counts.sum(1, keepdims=True), 1), counts > 0
    boxes = box.new_boxes(as_counts(counts), select)
    boxes.reward[:], boxes.cap[:] = 0, np.where(seen.any(1), rng.random(len(p)) ** 2, 1)
    lower = p * rng.random(p.shape)
    upper = np.where(seen, np.minimum(1, p + rng.random(p.shape) / 3), boxes.cap[:, None])
    boxes.lower[:], boxes.upper[:] = lower[seen], upper[seen]
    boxes.kappa[0] = rng.random() ** 3
    for j, value in enumerate(backup(boxes, u)):
        if select == box.OBSERVED:
            support = {*np.flatnonzero(seen[j]), *sorted(np.flatnonzero(~seen[j]), key=u.__getitem__)[-1:]}
            assert value == pytest.approx(u.min() + naive.box_step(lower[j], upper[j], u - u.min(), support))
        elif select == box.SELECTED:
            kappa = boxes.kappa[0] * np.ptp(u) * seen[j].sum()
            assert value == pytest.approx(naive.selected_step(lower[j], upper[j], u, np.flatnonzero(seen[j]), kappa))
        else:
            assert value == pytest.approx(u.min() + naive.box_step(lower[j], upper[j], u - u.min(), range(states)))
            if j < 3:
                best = optimize.linprog(-u, A_eq=[np.ones(states)], b_eq=[1], bounds=np.c_[lower[j], upper[j]])
                assert value == pytest.approx(-best.fun, abs=1e-8)


@given(seeds, st.integers(2, 5))
def test_the_kl_step_agrees_with_an_optimiser(seed, states):
    rng = np.random.default_rng(seed)
    counts, u = random_counts(rng, states, 1), values(rng, states)
    balls = kl.new_kl_balls(as_counts(counts))
    balls.radius[:] = 10 ** rng.uniform(-3, 0.3, states)
    for row, d, value in zip(counts, balls.radius, backup(balls, u), strict=True):
        assert value == pytest.approx(naive.kl_by_optimiser(row / row.sum(), d, u) if row.any() else 0, abs=2e-6)


@pytest.mark.parametrize("d", [1e-10, 1e-14, 1e3])
def test_the_kl_step_at_extreme_radii(d):
    p, u = np.array([0.2, 0.5, 0.3]), np.array([-1.0, -0.3, 0.0])
    expected = min(0, p @ u + np.sqrt(2 * d * (p @ u**2 - (p @ u) ** 2)))
    assert kl.maximise(np.arange(3), p, u, d, 0.0, np.empty((2, 4)))[0] == pytest.approx(
        expected, abs=min(d, 1e-9) + 1e-15
    )


@given(seeds, st.sampled_from(["cyclic", "modified"]), st.sampled_from([(3, 4, 2), (1, 5, 3), (4, 1, 2), (2, 70, 1)]))
def test_both_planners_meet_the_stopping_rule(seed, method, shape):
    rng, (period, states, actions) = np.random.default_rng(seed), shape
    mdp = fp.models.garnet(states, actions, period, min(2, states), seed)
    p, radius = naive.dense(mdp), rng.uniform(0, rng.choice([0.1, 3, 40]), shape)
    p[0, 0, 0] = 0  # an unvisited pair
    plan = fp.extended_value_iteration(p, mdp.rewards, radius, 1e-7, method)
    q = naive.optimistic_values(p, mdp.rewards, radius, plan.bias)
    change = q.max(-1) - plan.bias
    assert plan.converged and np.ptp(change) <= 1e-7 + 1e-12
    assert change.min() - 1e-12 <= plan.gain <= change.max() + 1e-12
    np.testing.assert_allclose(np.take_along_axis(q, plan.policy[..., None], 2)[..., 0], q.max(-1), atol=1e-10)

    thin = fp.extended_value_iteration(sparse.csr_array(p.reshape(-1, states)), mdp.rewards, radius, 1e-7, method)
    assert (thin.policy == plan.policy).all() and thin.sweeps == plan.sweeps


@pytest.mark.parametrize("tau", [0.5, 0.9])
def test_modified_is_algorithm_2_sweep_for_sweep(mdp, tau):
    radius = np.full(mdp.rewards.shape, 0.3)
    plan = fp.extended_value_iteration(mdp.transitions, mdp.rewards, radius, 1e-5, "modified", tau)
    q, u, sweeps = naive.modified_evi(mdp.transitions, mdp.rewards, radius, 1e-5, tau)
    assert plan.sweeps == sweeps and (plan.policy == q.argmax(-1)).all()
    np.testing.assert_allclose(plan.bias, tau * (u - u[0, 0]), atol=1e-12)


def test_the_cyclic_planner_converges_on_a_periodic_chain():
    mdp = chains.cycle(5, 3)
    plan = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0, 1e-9)
    assert plan.gain == pytest.approx(fp.solve(mdp).gain, abs=1e-9)


def test_reaching_the_cap_is_not_silent(mdp):
    with pytest.warns(RuntimeWarning, match="cap of 2 sweeps"):
        assert not fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0.1, 1e-12, max_sweeps=2).converged
    with pytest.warns(RuntimeWarning, match="reached its cap"):
        assert fp.simulate(mdp, "pucrl2:max_sweeps=1", 1000, runs=2).capped.all()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"radius": -1}, "0 or more"),
        ({"radius": np.ones((3, 2, 4))}, "shape"),
        ({"epsilon": 0}, "epsilon"),
        ({"method": "cyclical"}, "did you mean 'cyclic'"),
        ({"method": "modified", "tau": 1}, "tau"),
        ({"transitions": np.full((3, 4, 2, 4), 0.3)}, "sum to 1.2"),
        ({"transitions": np.full((3, 4, 2, 4), np.nan)}, "is nan"),
        ({"transitions": np.broadcast_to([1, 0.5, -0.5, 0], (3, 4, 2, 4))}, "is -0.5"),
    ],
)
def test_bad_input(mdp, change, message):
    with pytest.raises(ValueError, match=message):
        fp.extended_value_iteration(**{"transitions": mdp.transitions, "rewards": mdp.rewards, "radius": 0.1} | change)


SLOW = {
    "two blocks": chains.two_blocks(1e-8),
    "sticky": chains.sticky(1e-7),
    "a long river": fp.models.riverswim(40, 3),
    "three time scales": chains.with_rewards(
        np.array(
            [
                [1 - 1e-3, 1e-3, 0, 0],
                [1e-3, 1 - 1e-3 - 1e-5, 1e-5, 0],
                [0, 1e-5, 1 - 1e-5 - 1e-7, 1e-7],
                [0, 0, 1e-7, 1 - 1e-7],
            ]
        )[None, :, None]
    ),
}


@pytest.mark.parametrize("radius", [0, 1e-7])
@pytest.mark.parametrize("name", SLOW)
def test_slow_mixing_takes_few_sweeps_and_meets_the_stopping_rule(name, radius):
    mdp = SLOW[name]
    plan = fp.extended_value_iteration(mdp.transitions, mdp.rewards, radius, 1e-6)
    q = naive.optimistic_values(mdp.transitions, mdp.rewards, np.full(mdp.rewards.shape, radius), plan.bias)
    assert plan.sweeps < 20_000 and np.ptp(q.max(-1) - plan.bias) <= 1.1e-6


def test_jumps_do_not_undo_the_sweeps_for_ever():
    """A posterior's sample, whose best policy changes after some 600 sweeps. Plain sweeps need 1,000."""
    mdp = fp.load_model(support.TESTS / "stored" / "cases" / "stale_secants.npz")
    plan = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0, 1e-6)
    assert plan.sweeps < 1000 and plan.gain == pytest.approx(fp.solve(mdp).gain, abs=1e-6)


def test_a_model_with_two_gains_is_not_called_converged():
    with pytest.warns(RuntimeWarning, match="cap"):
        assert not fp.extended_value_iteration(np.eye(2)[None, :, None], [[[0], [1]]], 0).converged


def test_forbidden_pairs_are_never_planned():
    mdp = twins.masked()
    plan, best = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0, 1e-10), fp.solve(mdp)
    assert plan.gain == pytest.approx(best.gain) and (plan.policy == best.policy)[best.reachable].all()


def test_a_slow_plan_owes_nothing_to_the_call_before():
    river = fp.models.riverswim(30)
    first, again = (fp.extended_value_iteration(river.transitions, river.rewards, 0.01) for _ in range(2))
    assert first.sweeps == again.sweeps > 100


def test_a_learners_warm_plans_promise_what_cold_ones_do():
    run = fp.trace("riverswim:states=12", "ucrl2", 1e10, stats=True)
    late = np.flatnonzero(run.starts > 2e7)  # where ε is fine enough for a warm start
    assert late.size > 10
    for k in late:
        stats, t = run.stats[k], run.starts[k]
        n = np.maximum(stats.visits, 1)
        rewards = stats.reward_sums / n + fp.planning.reward_radius(t, n, 12, 2, 0.05)
        radius = fp.planning.transition_radius(t, n, 12, 2, 0.05)
        cold = fp.extended_value_iteration(stats.transition_counts / n[..., None], rewards, radius, 1e-9)
        assert run.optimistic_gains[k] == pytest.approx(cold.gain, abs=t**-0.5)


def test_a_plan_owes_nothing_to_the_call_before(mdp):
    other = fp.models.garnet(states=4, actions=2, period=3, seed=2)
    first = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0.3)
    kept = (first.gain, first.bias.copy(), first.policy.copy())
    fp.extended_value_iteration(other.transitions, -other.rewards, 0.1, visits=np.arange(24).reshape(3, 4, 2))
    again = fp.extended_value_iteration(mdp.transitions, mdp.rewards, 0.3)
    for plan in (first, again):
        np.testing.assert_equal((plan.gain, plan.bias, plan.policy), kept)
