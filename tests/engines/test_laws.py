"""Tiny episodes, played through the engines' door, against their laws as found by enumeration."""

import functools
import math
from collections import Counter
from typing import NamedTuple

import numba
import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
from fastpmdp.engines import stepping
from fastpmdp.engines.engine import Engine, Piece, Settings, World
from fastpmdp.engines.leap.costs import Tuning
from fastpmdp.engines.leap.guessing import words_for_phase
from fastpmdp.engines.leap.stacks import NO_PILE, SEEN
from fastpmdp.engines.play import NEVER
from fastpmdp.engines.rewards import new_scores
from fastpmdp.jit.interrupts import new_interrupts
from fastpmdp.jit.links import call
from fastpmdp.mdp.rewards import from_outcomes
from fastpmdp.sampling import rng
from fastpmdp.simulation.runs import Run, Runner
from fastpmdp.simulation.simulate import prepare

SAMPLES = 30_000
INTERRUPTS = new_interrupts()
QUARTERS = 4  # rewards are whole quarters, so that their sums are exact


class Tiny(NamedTuple):
    mdp: fp.PeriodicMDP
    budgets: list  # [M, S]
    horizon: int
    policy: list | None = None  # [M, S, A] chances; None for action 0


def one_action(p, rewards=None):
    p = np.array(p)[:, :, None]
    return fp.PeriodicMDP(p, np.zeros(p.shape[:3]) if rewards is None else np.array(rewards)[:, :, None], (0, 1))


TWO_PHASES = [[[0.8, 0.2], [0.5, 0.5]], [[0.1, 0.9], [0.7, 0.3]]]
THREE_STATES = [[[0.2, 0.5, 0.3], [0.6, 0, 0.4], [0.5, 0.5, 0]]]
BLOCKS = [[[0.5, 0.45, 0.05, 0], [0.95, 0, 0.05, 0], [0, 0, 0.4, 0.6], [0.1, 0, 0.9, 0]]]
CHOICES = np.array([[[[0.7, 0.3], [0, 1]], [[0.9, 0.1], [0.5, 0.5]]]])
MIXED = [[[0.6, 0.4], [0.2, 0.8]]]
LOTTERY = ([0, 0, 0, 1, 1], [0, 1, 1, 0, 1], [0.5, 0.3, 0.2, 0.6, 0.4], [0.25, 0, 1, 0.5, 0.75])
TINY = {
    "two states": Tiny(one_action([[[0.6, 0.4], [0.3, 0.7]]]), [[30, 34]], 60),
    "three states": Tiny(one_action(THREE_STATES), [[5, 4, 4]], 12),
    "two phases": Tiny(one_action(TWO_PHASES), [[5, 6], [6, 5]], 19),
    "shared budgets": Tiny(one_action([[[0.8, 0.2], [0, 1]], [[0, 1], [0.7, 0.3]]]), [[3, 4], [3, 5], [2, 4]], 16),
    "a blind learner": Tiny(one_action(TWO_PHASES), [[9, 8]], 16),
    "a lost start": Tiny(one_action([[[0.7, 0.3, 0], [0, 0.5, 0.5], [0, 0.9, 0.1]]]), [[5, 12, 7]], 20),
    "two blocks": Tiny(one_action(BLOCKS), [[7, 5, 6, 9]], 14),
    "a length alone": Tiny(one_action(TWO_PHASES), [[NEVER] * 2], 17),
    "own budgets": Tiny(one_action([[[0.2, 0.5, 0.3], [0.95, 0, 0.05], [0.5, 0.5, 0]]]), [[NEVER, 7, 1]], 14),
    "a random policy": Tiny(fp.PeriodicMDP(CHOICES, np.zeros((1, 2, 2)), (0, 1)), [[NEVER] * 2], 9, MIXED),
    "rewards by transition": Tiny(one_action(THREE_STATES, [[[0, 1, 0.5], [0.25, 0, 1], [1, 0, 0]]]), [[5, 4, 4]], 12),
    "a lottery": Tiny(fp.PeriodicMDP(*from_outcomes(*map(np.array, LOTTERY), (1, 2, 1)), (0, 1)), [[8, 7]], 14),
    "a random policy paid by transition": Tiny(
        fp.PeriodicMDP(CHOICES, np.arange(8).reshape(1, 2, 2, 2) % 5 / QUARTERS, (0, 1)), [[NEVER] * 2], 8, MIXED
    ),
}


@functools.cache
def law_of(name):
    """The chance of each outcome, as `episodes` writes it: the model's visits, the learner's counts and rewards."""
    mdp, budgets, horizon, policy = TINY[name]
    (period, states, actions), modelled = mdp.rewards.shape, len(budgets)
    policy = np.broadcast_to(np.eye(actions)[0] if policy is None else policy, (modelled, states, actions))
    happens = mdp.outcomes()
    shapes = [(period, states, actions), (modelled, states, states, actions), (modelled, states, actions)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    law, live = Counter(), {((0,) * ends[-1], 0): 1.0}
    for t in range(horizon):
        n, m, following = t % period, t % modelled, Counter()
        for (before, s), chance in live.items():
            if np.reshape(before[ends[0] : ends[1]], shapes[1])[m, :, s].sum() >= budgets[m][s]:
                law[*before, s] += chance
                continue
            for a in np.flatnonzero(policy[m, s]):
                for k in np.flatnonzero(happens.pair == (n * states + s) * actions + a):
                    after, z = np.array(before), int(happens.successor[k])
                    visits, counts, paid = map(np.reshape, np.split(after, ends[:-1]), shapes)
                    visits[n, s, a] += 1
                    counts[m, z, s, a] += 1
                    paid[m, s, a] += round(QUARTERS * happens.reward[k])
                    following[tuple(after.tolist()), z] += chance * policy[m, s, a] * happens.probability[k]
        live = following
    for (before, s), chance in live.items():
        law[*before, s] += chance
    return law


@numba.njit
def restart(chain, order, budgets):
    chain.clock.t = chain.clock.node = 0
    order.budgets[:] = budgets
    order.terms.episode += 1
    order.terms.deadline = NEVER


@numba.njit
def episodes(play, parts, budgets, horizon, out, overshot, redo_overshoots):
    """One episode for each row of `out`. Half of them are interrupted, as by a checkpoint."""
    chain, order, pace, visits, counts, paid, top = parts
    for i in range(len(out)):
        for _ in range(1 + redo_overshoots):
            restart(chain, order, budgets)
            pace.leap_from = 0 if pace.leap_from < NEVER else NEVER
            visits[:], counts[:], paid[:], top[:] = 0, 0, 0, NO_PILE
            call(play, 1 + rng.below(chain.rng, 2 * horizon))
            call(play, horizon)
            overshot[i] = (top[:, SEEN] != NO_PILE).any()
            if not overshot[i]:
                break
        out[i, :-1] = np.concatenate((visits.astype(np.float64), counts, paid * QUARTERS))
        out[i, -1] = chain.clock.node % chain.layout.states


def new_engine(name, tuning):
    mdp, budgets, horizon, policy = TINY[name]
    scores = new_scores(mdp, 0.0, np.zeros(mdp.rewards.shape))
    times = np.array([horizon])
    times.flags.writeable = False
    settings = Settings(
        [Piece(mdp, scores, horizon)], times, 0, leaps=tuning is not None, table=True, tuning=tuning or Tuning()
    )
    engine = Engine(settings, rng.streams(1, 0), INTERRUPTS)
    engine.enter(World([mdp], len(budgets)))
    engine.set_policy(np.zeros(np.shape(budgets), int) if policy is None else np.array(policy))
    return engine


def p_value(name, out):
    law, seen = law_of(name), Counter(map(tuple, out.tolist()))
    assert seen.keys() <= law.keys()
    observed, expected = np.array([(seen[key], SAMPLES * chance) for key, chance in law.items()]).T
    bins = np.cumsum(expected >= 10) * (expected >= 10)  # the rare outcomes share bin 0
    observed, expected = np.bincount(bins, observed), np.bincount(bins, expected)
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue


def against_the_law(name, tuning, redo_overshoots=False):
    """The p-value of a chi-square test, and the share of episodes that ended with draws beyond the stop."""
    engine = new_engine(name, tuning)
    link = engine.link
    run = engine.run()
    run.leap.state = run.leap.make_state()
    counts, top = engine.stats.counts, run.leap.state.walker.stacks.top
    parts = (run.chain, run.order, run.pace, engine.ledger.visits, counts, engine.stats.reward_sums, top)
    out, overshot = np.zeros((SAMPLES, len(next(iter(law_of(name))))), np.int64), np.zeros(SAMPLES, bool)
    episodes(link, parts, np.ravel(TINY[name].budgets), TINY[name].horizon, out, overshot, redo_overshoots)
    return p_value(name, out), overshot.mean()


EAGER = Tuning(opening=0.0, shortest=0.0, thrift=0.0, penalty=0.0, margin=0.0, tolerance=0.0, elimination=math.inf)
RECKLESS = {
    "single draws": EAGER._replace(bulk=math.inf),
    "batches": EAGER._replace(bulk=0.0),
    "rough batches": EAGER._replace(bulk=0.0, rough_entries=0, shortfall=0.0),
    "far overshoots": EAGER._replace(bulk=0.0, margin=-3.0, near=0.0),
    "cut budgets": EAGER._replace(bulk=0.0, spare=0.0),
    "always the way out": EAGER._replace(bulk=0.0, patience=0.0),
    "often the way out": EAGER._replace(bulk=0.0, margin=-3.0, near=0.0, patience=0.05),
}


@pytest.mark.parametrize("tuning", RECKLESS)
@pytest.mark.parametrize("name", TINY)
def test_leaping_has_the_exact_law(name, tuning):
    found, overshoots = against_the_law(name, RECKLESS[tuning])
    assert found > 1e-4 and overshoots > 0.05


@pytest.mark.parametrize("name", ["two states", "three states", "two blocks"])
def test_so_it_has_when_the_stacks_hold_a_single_sweep(name):
    mdp = TINY[name].mdp
    room = words_for_phase(mdp.matrix.nnz, mdp.n_states) + 1
    found, overshoots = against_the_law(name, EAGER._replace(bulk=0.0, margin=-3.0, near=0.0, capacity=room))
    assert found > 1e-4 and overshoots > 0.05


@pytest.mark.parametrize("tuning", ["single draws", "batches"])
def test_redrawing_after_an_overshoot_fails_that_test(tuning):
    assert against_the_law("two phases", RECKLESS[tuning], redo_overshoots=True)[0] < 1e-12


@pytest.mark.parametrize("tuning", [None, EAGER._replace(elimination=1e-9)], ids=["stepping", "elimination"])
@pytest.mark.parametrize("name", TINY)
def test_stepping_and_elimination_have_the_exact_law(name, tuning):
    found, overshoots = against_the_law(name, tuning)
    assert found > 1e-4 and overshoots == 0


@numba.njit
def step_by_tables(chain, budgets, horizon, by_bytes, out):
    """The two quick ways to step, which the door would choose only for longer episodes."""
    stepping.pack(chain)
    for i in range(len(out)):
        chain.clock.t = chain.clock.node = 0
        chain.left[:], chain.counts[:] = budgets, 0
        if by_bytes:
            stepping.step_by_bytes(chain, horizon)
            stepping.step_directly(chain, horizon)
        else:
            stepping.step_packed(chain, horizon)
        out[i, :-1], out[i, -1] = chain.counts, chain.clock.node


@pytest.mark.parametrize("by_bytes", [False, True], ids=["packed", "bytes"])
@pytest.mark.parametrize("name", ["three states", "two phases", "a lost start", "two blocks", "own budgets"])
def test_packed_tables_and_guides_have_the_exact_law(name, by_bytes):
    mdp, budgets, horizon, _ = TINY[name]
    engine = new_engine(name, None)
    engine.terms["episode"] = 1
    engine.play(0)
    chain = engine.run().chain
    drawn = np.zeros((SAMPLES, chain.counts.size + 1), np.int64)
    step_by_tables(chain, np.ravel(budgets), horizon, by_bytes, drawn)

    counts = np.zeros((SAMPLES, *mdp.transitions.shape), np.int64)
    counts[:, mdp.transitions > 0] = drawn[:, :-1]
    visits = counts.sum(axis=-1)
    parts = (visits, np.moveaxis(counts, -1, 2), 0 * visits, drawn[:, -1] % mdp.n_states)
    assert p_value(name, np.hstack([part.reshape(SAMPLES, -1) for part in parts])) > 1e-4


def counted_work(mdp, learner, horizon, seed, **tuning):
    runner = Runner(prepare(mdp, learner, horizon, 1, 200, "leap"))
    runner.settings = runner.settings._replace(tuning=Tuning(**tuning))
    run = Run(runner, seed, 0)
    run.play()
    return run.engine.run().leap.state.meter["work"]


@pytest.mark.parametrize("seed", range(3))
def test_a_failed_guess_does_not_leave_its_draws_to_single_steps(seed):
    """Forecasts that could not grow would take 15 to 80 times as much."""
    reckless = {"elimination": math.inf, "penalty": 0.05, "patience": 0.3}
    assert counted_work(fp.models.riverswim(12, 8), "optimal", 1e9, seed, **reckless) < 4e7


def test_no_run_with_shared_budgets_is_far_dearer_than_the_others():
    """Repairs that began at a rare node would fail, and double the work of one run in three."""
    work = [counted_work(fp.models.riverswim(period=256), "ucrl2", 1e12, seed) for seed in range(8)]
    assert max(work) < 1.4 * min(work)
