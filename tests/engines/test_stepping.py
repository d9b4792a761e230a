"""The tables that steps are drawn from."""

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import chains
import fastpmdp as fp
from fastpmdp.engines import chain, layout, stepping
from fastpmdp.jit.interrupts import new_interrupts
from fastpmdp.sampling import rng


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_alias_tables_give_each_entry_its_exact_weight(seed, states):
    p = np.random.default_rng(seed).dirichlet(np.full(states, 0.05), (1, states, 2))
    mdp = chains.with_rewards(p)
    tables = layout.new_layout(mdp, 1)
    for row in range(2 * states):
        entries, cells = slice(*tables.first[row : row + 2]), slice(*tables.table[row : row + 2])
        width, length = cells.stop - cells.start, entries.stop - entries.start
        alias, own = np.divmod(tables.cells[cells], layout.ONE // width)
        np.add.at(mass := own.copy(), alias, layout.ONE // width - own)
        assert mass.min() >= 0 and mass.sum() == layout.ONE and not mass[length:].any()
        np.testing.assert_allclose(mass[:length] / layout.ONE, mdp.matrix.data[entries], rtol=0, atol=1e-15)


def test_the_guide_resolves_what_one_byte_cannot():
    p = np.array([0.5 - 1e-4, 1e-4, 0.001, 0.499])
    mdp = chains.with_rewards(np.broadcast_to(p, (1, 4, 1, 4)))
    visits = fp.simulate(mdp, "optimal", 3e7, runs=1, engine="step", checkpoints=1).visits.ravel()
    assert stats.chisquare(visits, 3e7 * p).pvalue > 1e-3
    assert stats.chisquare(visits, 3e7 * (p + [1e-5, -1e-5, 0, 0])).pvalue < 1e-3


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
        left, stream = np.full(2 * states, 4000), rng.streams(seed, 0)[0]
        walk = chain.new_chain(tables, left, chain.new_clock(0), stream, chain.NO_PATH, new_interrupts())
        take_steps(walk, by_packed)
        found.append((walk.counts, walk.visits, walk.clock["t"], walk.clock["node"]))
    np.testing.assert_equal(*found)


@numba.njit
def take_steps(walk, by_packed):
    chain.adopt(walk, np.zeros(walk.left.size, np.int64), 1)
    walk.state.direct = 5 if by_packed else 10**9
    stepping.step_by_aliases(walk, 30_000)
    stepping.recount_visits(walk)
