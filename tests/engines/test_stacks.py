"""On given stacks a leap must end where the walk does, whatever it guesses. Here its helpers run as Python."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastpmdp as fp
import leap_twin
from fastpmdp.engines import chain, layout
from fastpmdp.engines.leap import forecast, leaping, stacks, walking
from fastpmdp.engines.leap.costs import Tuning
from fastpmdp.jit.interrupts import new_interrupts
from fastpmdp.jit.kernels import record
from fastpmdp.sampling import rng

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # the generator wraps round on purpose
DEPTH = 600
seeds = st.integers(0, 10**6)


class Case:
    """A random chain with random budgets, which a wrong period makes shared, and a stack of draws for each node."""

    def __init__(self, seed, most=40):
        self.draws = draws = np.random.default_rng(seed)
        states, period = draws.integers(2, 6), draws.integers(1, 4)
        modelled = period if draws.random() < 0.6 else draws.integers(1, 4)
        p = draws.dirichlet(np.full(states, draws.choice([0.2, 2])), (period, states, 1))
        p[p < 0.02] = 0
        mdp = fp.PeriodicMDP(p / p.sum(axis=3, keepdims=True), np.zeros(p.shape[:3]))
        self.layout = tables = layout.new_layout(mdp, modelled)
        self.budget_of = np.asarray(tables.budget)
        self.budgets = draws.integers(most // 2, most, modelled * states)

        rows = [slice(*tables.first[site : site + 2]) for site in tables.site]
        self.entries = np.array([draws.choice(row.stop - row.start, DEPTH, p=tables.chance[row]) for row in rows])
        following = np.array([tables.successor[row][drawn] for row, drawn in zip(rows, self.entries, strict=True)])
        self.nodes = len(rows)
        self.stacks = ((np.arange(self.nodes) // states + 1) * states % self.nodes)[:, None] + following
        self.twin = (self.stacks, self.budget_of, self.budgets, 0)

    def walked(self, horizon):
        return leap_twin.walk(*self.twin, np.zeros(self.nodes, int), horizon)

    def engine(self, tuning):
        """The leap engine, which has seen these draws already."""
        stream = rng.streams(0, 0)[0]
        walk = chain.new_chain(
            self.layout, self.budgets.copy(), chain.new_clock(0), stream, chain.NO_PATH, new_interrupts()
        )
        chain.adopt(walk, np.zeros(self.budgets.size, int), 1)
        leap = leaping.new_leap(walk, record(leaping.PACE), tuning)
        piles = leap.walker.stacks
        stacks.drop_all(piles)
        for node in range(self.nodes):
            if not stacks.is_certain(piles, node):
                start = stacks.new_string(piles, node, stacks.SEEN, DEPTH)
                piles.draws[start : start + DEPTH] = self.entries[node]
        stacks.rebase(piles)
        return leap

    def assert_played(self, walk, used, node):
        assert (walk.visits.tolist(), walk.clock.node, walk.clock.t) == (used.tolist(), node, used.sum())
        for x, counts in enumerate(np.split(walk.counts, self.layout.region[1:-1])):
            assert counts.tolist() == np.bincount(self.entries[x, : used[x]], minlength=counts.size).tolist()


def twin_is_right(seed, **options):
    case = Case(seed)
    guess, horizon = case.draws.integers(0, 60, case.nodes), case.draws.integers(1, 300)
    (used, node), (true_used, true_node) = leap_twin.leap(*case.twin, guess, horizon, **options), case.walked(horizon)
    return (used == true_used).all() and node == true_node


@given(seeds)
def test_the_twin_ends_where_the_walk_does(seed):
    assert twin_is_right(seed)


def test_it_would_not_if_it_kept_the_cycles():
    assert not all(twin_is_right(seed, pop_cycles=False) for seed in range(100))


@given(seeds)
def test_a_repair_is_the_twins(seed):
    case = Case(seed)
    guess, walker = case.draws.integers(0, 60, case.nodes), case.engine(Tuning()).walker
    for node, count in enumerate(guess):
        assert stacks.move(walker.stacks, node, count) == 0
    assert walking.make_true(walker.repair, 10**6, math.inf)
    case.assert_played(walker.stacks.chain, *leap_twin.repair(*case.twin, guess))


TUNINGS = {
    "usual": Tuning(thrift=0.01),
    "overshooting": Tuning(thrift=0.01, margin=-3.0, near=0.0, tolerance=20.0),
    "impatient": Tuning(thrift=0.01, margin=-3.0, near=0.0, patience=0.05, penalty=0.0),
}


@pytest.mark.parametrize("tuning", TUNINGS)
@settings(max_examples=15)
@given(seed=seeds)
def test_a_leap_ends_where_the_walk_does(tuning, seed):
    case = Case(seed, most=150)
    horizon, leap = int(case.draws.integers(100, DEPTH - 200)), case.engine(TUNINGS[tuning])
    forecast.find_rates(leap.forecast, horizon, 1e5)
    walking.walk_on_stacks(leap.walker, horizon)
    case.assert_played(leap.chain, *case.walked(horizon))


def test_the_impatient_leap_takes_the_way_out(monkeypatch):
    retreats = []
    retreat = walking.retreat
    monkeypatch.setattr(walking, "retreat", lambda piles: retreats.append(retreat(piles)))
    for seed in range(5):
        case = Case(seed, most=150)
        leap = case.engine(TUNINGS["impatient"])
        forecast.find_rates(leap.forecast, 400, 1e5)
        walking.walk_on_stacks(leap.walker, 400)
        case.assert_played(leap.chain, *case.walked(400))
    assert len(retreats) > 5
