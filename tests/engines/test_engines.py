"""Both engines against the exact law, against each other, and against formulas at T = 1e12."""

import functools
import math
from collections import Counter

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import chains
import fastpmdp as fp
import naive
import support
import twins
from fastpmdp.engines import chain, layout, mixture
from fastpmdp.engines.leap import cards, elimination, grammar, leaping
from fastpmdp.engines.leap.loans import Tuning
from fastpmdp.engines.step import packed, small, stepping
from fastpmdp.jit import structs
from fastpmdp.sampling import rng

SAMPLES = 40_000


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_alias_tables_give_each_entry_its_exact_weight(seed, states):
    p = np.random.default_rng(seed).dirichlet(np.full(states, 0.05), (1, states, 2))
    mdp = chains.with_rewards(p)
    tables = layout.new_layout(mdp, 1)
    for row in range(2 * states):
        entries, cells = slice(*tables.first[row : row + 2]), slice(*tables.table[row : row + 2])
        width = cells.stop - cells.start
        own = tables.threshold[cells] - np.arange(width) * (layout.ONE // width)
        np.add.at(mass := own.copy(), tables.alias[cells], layout.ONE // width - own)
        assert mass.tolist() == tables.weight[entries].tolist() + [0] * (width - entries.stop + entries.start)
        np.testing.assert_allclose(tables.weight[entries] / layout.ONE, mdp.matrix.data[entries], rtol=0, atol=1e-15)


METHODS = ["direct", "packed", "bytes", "leap", "switch", "throw away", "eliminate"]
DIRECT, PACKED, BYTES, LEAP, SWITCH, THROW_AWAY, ELIMINATE = range(len(METHODS))


@numba.njit
def episodes(leap, search, budgets, horizon, method, out):
    """One episode per row of `out`: its counts by entry, its end state, and how often it overshot."""
    walk, tables = leap.chain, leap.layout
    clock = walk.clock
    chain.adopt(walk, tables, np.zeros(budgets.size, np.int64))
    packed.pack(walk, tables)
    clock.direct = -1
    grammar.build(search.grammar, walk, tables)
    for sample in out:
        clock.t = clock.node = clock.leap_from = clock.deadline = 0
        clock.episodes += 1
        walk.left[:], walk.counts[:], walk.visits[:] = budgets, 0, 0
        while clock.t < horizon and chain.can_play(walk, tables):
            if clock.t == clock.deadline:  # a checkpoint, half the time
                clock.deadline = min(horizon, clock.t + 1 + rng.below(walk.rng, 2 * horizon))
            if method == PACKED:
                packed.step_packed(walk, tables, clock.deadline)
            elif method == ELIMINATE:
                elimination.walk(search)
            elif method in (DIRECT, BYTES):
                if method == BYTES:
                    small.step_by_bytes(walk, tables, clock.deadline)
                stepping.step_directly(walk, tables, clock.deadline)
            else:
                clock.work = leaping.QUOTA - 1  # so that it returns after each attempt
                clock.leap_from = clock.t + (method == SWITCH) * rng.below(walk.rng, 3)
                before = clock.t
                leaping.choose_and_leap(leap)
                cards.show_urns(leap.cards, walk, tables)
                sample[-1] += leap.cards.state.pooled > 0
                if method == THROW_AWAY:
                    cards.drop_urns(leap.cards)
                if clock.t == before:
                    cards.step_through_urns(leap.cards, walk, tables, before + 1)
                if clock.t == before:
                    stepping.step_directly(walk, tables, before + 1)
        sample[:-2], sample[-2] = walk.counts, clock.node % tables.states


TINY = {
    "two states": ([[[0.6, 0.4], [0.3, 0.7]]], [[30, 34]], 60),
    "three states": ([[[0.2, 0.5, 0.3], [0.6, 0, 0.4], [0.5, 0.5, 0]]], [[5, 4, 4]], 12),
    "two phases": ([[[0.8, 0.2], [0.5, 0.5]], [[0.1, 0.9], [0.7, 0.3]]], [[5, 6], [6, 5]], 19),
    "a wrong period": ([[[0.8, 0.2], [0, 1]], [[0, 1], [0.7, 0.3]]], [[3, 4], [3, 5], [2, 4]], 16),
    "a lost start": ([[[0.7, 0.3, 0], [0, 0.5, 0.5], [0, 0.9, 0.1]]], [[5, 12, 7]], 20),
}
TINY |= {
    "two blocks": (
        [[[0.5, 0.45, 0.05, 0], [0.95, 0, 0.05, 0], [0, 0, 0.4, 0.6], [0.1, 0, 0.9, 0]]],
        [[7, 5, 6, 9]],
        14,
    ),
    "a length alone": ([[[0.8, 0.2], [0.5, 0.5]], [[0.1, 0.9], [0.7, 0.3]]], [[chain.NEVER] * 2], 17),
    "own budgets": ([[[0.2, 0.5, 0.3], [0.95, 0, 0.05], [0.5, 0.5, 0]]], [[chain.NEVER, 7, 1]], 14),
}
RANDOM = "a random policy"
BASE = Tuning(penalty=0.0, margin=0.0, thrift=0.0, capacity=4096, elimination=math.inf, rough=math.inf)
RECKLESS = {
    "loans": BASE,
    "rough loans": BASE._replace(rough=0.0),
    "excursions": BASE._replace(forecasts=False),
    "a full log": BASE._replace(capacity=24),
}


@functools.cache
def tiny_episode(name):
    """The layout, budgets and length of an episode, and its law over (counts by entry, end state)."""
    if name == RANDOM:
        p, chances = np.array([[[[0.7, 0.3], [0, 1]], [[0.9, 0.1], [0.5, 0.5]]]]), np.array([[0.6, 0.4], [0.2, 0.8]])
        tables, entries = mixture.mix(layout.new_layout(chains.with_rewards(p), 1), chances)
        weights = (chances[..., None] * p[0]).ravel()
        law = twins.walk_law(weights, np.arange(8) // 4, np.arange(8) % 2, 9)
        order = 2 * entries.pair + tables.successor
        return tables, np.full(2, chain.NEVER), 9, {(tuple(np.take(c, order)), s): x for (c, s), x in law.items()}
    p, budgets, horizon = np.array(TINY[name][0]), np.array(TINY[name][1]), TINY[name][2]
    tables = layout.new_layout(chains.with_rewards(p[:, :, None]), len(budgets))
    order = np.flatnonzero(p[np.arange(tables.site.size // tables.states) % len(p)])
    law = naive.episode_law(p, 0, budgets, horizon)
    return tables, budgets.ravel(), horizon, {(tuple(np.take(c, order)), s): x for (c, s), x in law.items()}


def against_the_law(name, method, tuning=BASE):
    """The p-value of a chi-square test on (counts, end state), and the overshoots per episode."""
    tables, budgets, horizon, law = tiny_episode(name)
    walk = chain.new_chain(
        tables, budgets.copy(), chain.new_clock(0, 10**6), rng.streams(1, 0)[0], np.empty(0, int), np.empty(0)
    )
    out, eliminator = np.zeros((SAMPLES, walk.counts.size + 2), np.int64), elimination.Eliminator(walk, tables)
    eliminator.search.grammar.state["limit"] = len(eliminator.search.grammar.rules)
    episodes(
        leaping.Leaper(walk, tables, tuning).pinned, eliminator.pinned, budgets, horizon, METHODS.index(method), out
    )
    seen = Counter((tuple(row[:-2]), row[-2]) for row in out.tolist())
    assert seen.keys() <= law.keys()
    observed, expected = np.array([(seen[key], SAMPLES * chance) for key, chance in law.items()]).T
    bins = np.cumsum(expected >= 10) * (expected >= 10)  # the rare outcomes share bin 0
    observed, expected = np.bincount(bins, observed), np.bincount(bins, expected)
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue, out[:, -1].mean()


@pytest.mark.parametrize("method", ["direct", "packed", "bytes", "eliminate"])
@pytest.mark.parametrize("name", [*TINY, RANDOM])
def test_stepping_and_elimination_have_the_exact_law(name, method):
    assert against_the_law(name, method)[0] > 1e-4


@pytest.mark.parametrize("method", ["leap", "switch"])
@pytest.mark.parametrize("tuning", RECKLESS)
@pytest.mark.parametrize("name", [*TINY, RANDOM])
def test_leaping_has_the_exact_law(name, tuning, method):
    p_value, overshoots = against_the_law(name, method, RECKLESS[tuning])
    assert p_value > 1e-4 and overshoots > 0.3


@pytest.mark.parametrize("tuning", ["loans", "excursions"])
def test_throwing_overshoots_away_fails_that_test(tuning):
    assert against_the_law("two phases", "throw away", RECKLESS[tuning])[0] < 1e-12


def test_the_guide_resolves_what_one_byte_cannot():
    p = np.array([0.5 - 1e-4, 1e-4, 0.001, 0.499])
    mdp = chains.with_rewards(np.broadcast_to(p, (1, 4, 1, 4)))
    visits = fp.simulate(mdp, "optimal", 3e7, runs=1, engine="step", checkpoints=1).visits.ravel()
    assert stats.chisquare(visits, 3e7 * p).pvalue > 1e-3
    assert stats.chisquare(visits, 3e7 * (p + [1e-5, -1e-5, 0, 0])).pvalue < 1e-3


def features(result):
    middle = result.times.size // 2
    curves = [getattr(result, name)[:, c] for name in ("reward", "regret", "gap_regret") for c in (middle, -1)]
    return [
        *np.round(curves, 4),
        result.episodes,
        *result.visits.reshape(result.runs, -1).T[:: result.visits[0].size // 4],
    ]


def least_p_value(one, other):
    pairs = zip(features(one), features(other), strict=True)
    return min(stats.ks_2samp(x, y, method="asymp").pvalue for x, y in pairs)


@pytest.mark.parametrize(
    "model, learner",
    [
        ("cosine:noise=bernoulli", "pucrl2"),
        ("cosine:period=4", "pucrl2:period=6"),
        ("garnet:states=5,actions=2,period=3,branching=2", "ppsrl"),
        ("garnet:states=5,actions=2,period=3", "uniform"),
        ("riverswim:period=2", "ucrl3"),
        ("riverswim", "optimal"),
        ("garnet:states=5,actions=2,period=3,noise=bernoulli", "support:Varied:period=2"),
        ("garnet:states=12,actions=2,period=2", "pucrl2:scale=0.1"),
        ("cosine", "pucrlb:rule=vanishing"),
        *((name, "pucrl2") for name in chains.AWKWARD),
    ],
)
def test_whole_runs_have_the_same_law_on_both_engines(model, learner):
    mdp = chains.AWKWARD.get(model, model)
    step = fp.simulate(mdp, learner, 3e5, runs=400, seed=1, checkpoints=4, engine="step")
    assert least_p_value(step, fp.simulate(mdp, learner, 3e5, runs=400, seed=2, checkpoints=4, engine="leap")) > 1e-4


def test_auto_has_that_law_and_the_test_can_fail():
    def runs(learner, seed, engine):
        return fp.simulate("cosine", learner, 2e6, runs=300, seed=seed, checkpoints=4, engine=engine)

    step = runs("pucrl2", 1, "step")
    assert least_p_value(step, runs("pucrl2", 2, "auto")) > 1e-4
    assert least_p_value(step, runs("pucrl2:scale=1.05", 2, "auto")) < 1e-6


class Watcher(support.Random):
    counts = []

    def plan(self, stats, rng):
        self.counts.append((stats.t, stats.transition_counts))
        return super().plan(stats, rng)


@pytest.mark.parametrize("horizon", [10**12, 10**15])
def test_flow_is_conserved_at_long_horizons(mdp, horizon):
    Watcher.counts.clear()
    result = fp.simulate(mdp, Watcher(), horizon, runs=1)
    t, counts = Watcher.counts[-1]
    surplus = np.roll(counts.sum(axis=(1, 2)), 1, axis=0) - counts.sum(axis=(2, 3))
    surplus[0, 0] += 1
    assert t > horizon / 10 and np.abs(surplus).sum() == 1 == surplus[(t - 1) % 3].sum()
    assert result.visits.sum(axis=(0, 2, 3)).tolist() == [(horizon + 2 - n) // 3 for n in range(3)]
    expected = counts.sum(-1, keepdims=True) * mdp.transitions
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=23).pvalue > 1e-4


@pytest.mark.parametrize("spec", ["cosine:period=15", "garnet:states=6,actions=2,period=8", "riverswim"])
def test_episodes_keep_to_the_papers_bound_at_1e12(spec):
    result = fp.simulate(spec, "pucrl2", 1e12, runs=4)
    pairs = result.visits[0].size
    assert math.log2(1e12 / pairs) < result.episodes.min() <= result.episodes.max() <= pairs * math.log2(8e12 / pairs)
    assert (result.visits.sum(axis=(1, 2, 3)) == 10**12).all()


@pytest.mark.parametrize("learner", ["optimal", "uniform"])
def test_a_fixed_policys_visits_have_their_mean_and_variance_at_1e12(mdp, learner):
    chosen = np.take_along_axis(mdp.transitions, fp.solve(mdp).policy[..., None, None], 2)[:, :, 0]
    p = chosen if learner == "optimal" else mdp.transitions.mean(2)
    visits = fp.simulate(mdp, learner, 1e12, runs=3000, checkpoints=2).visits.sum(-1).reshape(3000, -1)
    for node in range(12):
        mean, variance = naive.visit_moments(p, node)
        z = (visits[:, node] - 1e12 * mean) / math.sqrt(1e12 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(3000) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 3000))


def test_regret_keeps_its_precision():
    """On a deterministic cycle the optimal policy's regret after whole turns is exactly 0."""
    result = fp.simulate(chains.cycle(7, 3), "optimal", 21e13, runs=1)
    assert abs(result.regret[0, -1]) < 21e13 * 1e-14 and not result.gap_regret.any()


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([3, 70, 300, 5000]))
def test_packed_tables_take_the_steps_of_the_full_ones(seed, states):
    """One row is far longer than the rest."""
    draws = np.random.default_rng(seed)
    p = sparse.lil_array((2 * states, states))
    for row in range(2 * states):
        p[row, draws.choice(min(states, 9), 3, replace=False)] = draws.dirichlet([0.5] * 3)
    p[0] = draws.dirichlet(np.ones(states))
    tables, found = layout.new_layout(fp.PeriodicMDP(p.tocsr(), np.zeros((2, states, 1))), 2), []
    for by_packed in (False, True):
        left, path = np.full(2 * states, 4000), (np.empty(0, int), np.empty(0))
        walk = chain.new_chain(tables, left, chain.new_clock(0, 10**6), rng.streams(seed, 0)[0], *path)
        take_steps(structs.pin(walk), structs.pin(tables), by_packed)
        found.append((walk.counts, walk.visits, walk.clock["t"], walk.clock["node"]))
    np.testing.assert_equal(*found)


@numba.njit
def take_steps(walk, tables, by_packed):
    chain.adopt(walk, tables, np.zeros(walk.left.size, np.int64))
    walk.clock.direct = 5 if by_packed else 10**9
    stepping.step_by_aliases(walk, tables, 30_000)
    packed.recount_visits(walk, tables)


@pytest.mark.parametrize("chance", [1e-3, 1e-8])
def test_slow_mixing_keeps_the_mean_and_variance_of_visits_at_1e12(chance):
    mdp = chains.two_blocks(chance)
    visits = fp.simulate(mdp, "optimal", 1e12, runs=1500, checkpoints=3).visits.reshape(1500, -1)
    for node in range(4):
        mean, variance = naive.visit_moments(mdp.transitions[:, :, 0], node)
        z = (visits[:, node] - 1e12 * mean) / math.sqrt(1e12 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(1500) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 1500))


def test_large_rough_loans_keep_the_mean_and_variance_of_visits():
    mdp = fp.models.garnet(12, 1, 3)
    visits = fp.simulate(mdp, "optimal", 1e11, runs=2000, checkpoints=2).visits.reshape(2000, -1)
    for node in range(0, 36, 5):
        mean, variance = naive.visit_moments(mdp.transitions[:, :, 0], node)
        z = (visits[:, node] - 1e11 * mean) / math.sqrt(1e11 * variance)
        assert abs(z.mean()) < 4 / math.sqrt(2000) and z.var() == pytest.approx(1, abs=4 * math.sqrt(2 / 2000))
