"""Runs are independent, whatever a learner keeps and wherever it keeps it."""

import functools
import os
import random
import subprocess
import sys
import types

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp import learners
from fastpmdp.simulation import probes
from fastpmdp.simulation.outside import fingerprint

SOURCE = """
import collections, functools, itertools, logging, os, pathlib, random, types
import numba, numpy as np
{module}
class Agent:
    {body}
    def __init__(self):
        {init}
    def reset(self, task, rng):
        {reset}
    def act(self, phase, state, rng):
        {act}
        return int({draw} < 0.5)
    def observe(self, phase, state, action, reward, next_state, memo=[]):
        {observe}
"""


@pytest.fixture
def written(monkeypatch, tmp_path):
    """A module that has the class `Agent`, with these lines in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(probes, "_refusals", {})

    def write(**lines):
        blank = dict.fromkeys(("module", "body", "init", "reset", "act", "observe"), "pass") | {"draw": "rng.random()"}
        module = types.ModuleType("own")
        monkeypatch.setitem(sys.modules, "own", module)
        exec(SOURCE.format(**blank | lines), vars(module))
        return module

    states = np.random.get_state(), random.getstate()  # noqa: NPY002
    yield write
    np.random.set_state(states[0])  # noqa: NPY002
    random.setstate(states[1])


def simulate(module, horizon=300, **options):
    return fp.simulate("riverswim", module.Agent(), horizon, **{"runs": 4, "n_jobs": 1} | options)


@pytest.mark.parametrize(
    "lines",
    [
        {"init": "self.own = np.random.default_rng()"},
        {"init": "self.own = np.random.default_rng(42)"},
        {"init": "self.own = np.random.RandomState(42)"},
        {"init": "self.own = random.Random()"},
        {"reset": "self.own = np.random.default_rng(42)"},
        {"reset": "self.own = np.random.default_rng()"},
        {"init": "self.parent = np.random.default_rng(1)", "act": "self.own = self.parent.spawn(1)[0]"},
        {"act": "self.own = rng.spawn(1)[0]"},
        {"act": "self.own = np.random.default_rng(rng.integers(2**32))"},
        {"act": "self.own = random.Random(int(rng.integers(1000)))"},
        {"init": "self.a = [types.SimpleNamespace(b={1: random.Random(1)})]", "draw": "self.a[0].b[1].random()"},
    ],
    ids=str,
)
def test_a_learners_own_generator_gives_each_run_its_own_repeatable_draws(written, lines):
    module = written(**{"draw": "self.own.random()"} | lines)
    result = simulate(module)
    assert len({visits.tobytes() for visits in result.visits}) == 4
    support.assert_same(result, simulate(module, n_jobs=2))
    assert not np.array_equal(result.visits, simulate(module, seed=1).visits)
    assert len({fingerprint(*learners.make(module.Agent()).code()) for _ in range(2)}) == 1


def test_the_runs_rng_is_left_as_it_is(written):
    support.assert_same(simulate(written()), simulate(written(reset="self.own = rng", draw="self.own.random()")))


CACHED_TABLE = "@functools.cache\ndef table(): return np.zeros((6, 2))"
Q_LEARNING = {
    "observe": "self.q[state, action] += 0.5 * (reward + 0.9 * self.q[next_state].max() - 0.1 - self.q[state, action])",
    "draw": "float(self.q[state, 0] > self.q[state, 1] or rng.random() < 0.05)",
}
IN_A_FILE = {
    "reset": "self.q = np.load('q.npy') if os.path.exists('q.npy') else np.zeros((6, 2)); self.left = task.horizon",
    "act": "self.left -= 1; self.left % 100 or np.save('q.npy', self.q)",
}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "lines, named",
    [
        ({"body": "q = np.zeros(6)", "observe": "self.q[state] += 1", "draw": "self.q[state] % 2"}, "Agent.q"),
        ({"body": "t = 0", "observe": "Agent.t += 1", "draw": "1 / (1 + self.t)"}, "Agent.t"),
        ({"observe": "type(self).t = getattr(self, 't', 0) + 1", "draw": "getattr(self, 't', 0) % 7"}, "Agent.t"),
        ({"module": "SEEN = []", "observe": "SEEN.append(state)", "draw": "len(SEEN) % 2"}, "own.SEEN"),
        ({"module": "T = 0", "observe": "global T; T += 1", "draw": "T % 2"}, "own.T"),
        ({"module": "RNG = np.random.default_rng(0)", "draw": "RNG.random()"}, "own.RNG"),
        ({"body": "own = random.Random(0)", "draw": "self.own.random()"}, "Agent.own"),
        ({"module": "C = types.SimpleNamespace(e=1.0)", "observe": "C.e *= 0.999", "draw": "C.e"}, "own.C"),
        (
            {"observe": "memo.append(0); self.n = len(memo)", "init": "self.n = 0", "draw": "self.n % 7"},
            "default argument",
        ),
        ({"init": "self.n = []; self.f = lambda: self.n.append(0) or len(self.n)", "draw": "self.f() % 7"}, "lambda"),
        ({"module": "G = (t % 2 for t in itertools.count())", "draw": "next(G)"}, "generator"),
        ({"draw": "np.random.rand()"}, "numpy.random"),
        ({"reset": "np.random.seed(0)", "draw": "np.random.rand()"}, "numpy.random"),
        ({"draw": "random.random()"}, "generator of random"),
        ({"module": "from random import uniform", "draw": "uniform(0, 1)"}, "generator of random"),
        ({"act": "self.own = np.random.default_rng(0)"}, "makes a generator"),
        ({"act": "self.own = random.Random(0)"}, "makes a generator"),
        ({"reset": "random.seed(0)", "draw": "random.random()"}, "generator of random"),
        ({"module": CACHED_TABLE, "reset": "self.q = table()"} | Q_LEARNING, "a cached function"),
        (IN_A_FILE | Q_LEARNING, "the file .*q.npy"),
        ({"module": "noise = numba.njit(lambda: np.random.random())", "draw": "noise()"}, "@njit"),
    ],
    ids=str,
)
def test_what_runs_would_share_is_refused_every_time(written, lines, named, jobs):
    module = written(**lines)
    for runs in (4, 4, 1, 1):
        with pytest.raises(fp.InputError, match=f"{named}.*`rng`"):
            simulate(module, n_jobs=jobs, runs=runs)


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "lines, named",
    [
        ({"body": "n = [0]", "observe": "self.n[0] += 1", "draw": "self.t > 2000 and self.n[0] % 97"}, "Agent.n"),
        ({"body": "n = [0]", "observe": "self.n[0] += self.t > 2000", "draw": "self.n[0] % 97"}, "Agent.n"),
        (
            {"body": "n = [0]", "observe": "self.n[0] += self.t > 2000", "draw": "self.t > 2000 and self.n[0] % 97"},
            ".n",
        ),
        ({"module": "C = [1.0]", "observe": "C[0] *= 0.99999", "draw": "rng.random() * C[0]"}, "own.C"),
        ({"module": "G = (t % 7 for t in itertools.count())", "draw": "self.t > 2000 and next(G)"}, "generator"),
        ({"observe": "self.t == 3000 and open('done', 'w').close()", "draw": "os.path.exists('done')"}, "a file"),
        ({"draw": "self.t > 2000 and np.random.rand()"}, "numpy.random"),
        ({"observe": "if self.t == 2000: self.own = np.random.default_rng(0)"}, "makes a generator"),
    ],
    ids=str,
)
def test_what_shows_only_after_a_probes_end_is_refused_too(written, lines, named, jobs):
    module = written(init="self.t = 0", act="self.t += 1", **lines)
    with pytest.raises(fp.InputError, match=named):
        simulate(module, 3000, n_jobs=jobs)


@pytest.mark.parametrize(
    "table, row",
    [
        ("np.zeros((6, 2))", "self.sums[state]"),
        ("[[0, 0] for _ in range(6)]", "self.sums[state]"),
        ("collections.defaultdict(lambda: {0: 0, 1: 0})", "self.sums[state]"),
        ("types.SimpleNamespace(all=np.zeros((6, 2)))", "self.sums.all[state]"),
    ],
)
def test_a_shared_table_is_refused_although_it_has_settled(written, table, row):
    """It explores for longer than a probe, and then commits to a choice that more data would not change."""
    lines = {"init": "self.t = 0", "act": "self.t += 1", "observe": f"{row}[action] += 1 + 9 * action"}
    module = written(body=f"sums = {table}", draw=f"rng.random() if self.t < 1500 else {row}[0] > {row}[1]", **lines)
    with pytest.raises(fp.InputError, match="Agent.sums"):
        simulate(module, 2000, runs=1)


def test_a_refusal_ends_with_the_fault(written):
    shared = {"body": "table = np.zeros((6, 2))", "reset": "self.q = self.table if SHARE else self.table * 0"}
    module = written(module="SHARE = True", **shared, **Q_LEARNING)
    with pytest.raises(fp.InputError, match="Agent.table"):
        simulate(module)
    module.SHARE = False
    support.assert_same(simulate(module), simulate(written(reset="self.q = np.zeros((6, 2))", **Q_LEARNING)))


@pytest.mark.parametrize(
    "lines",
    [
        {"body": "q = np.zeros((6, 2))", "reset": "self.q[:] = 0"},
        {"module": CACHED_TABLE, "reset": "self.q = table(); self.q[:] = 0"},
    ],
    ids=["in the class", "in a cache"],
)
def test_a_shared_table_that_reset_refills_gives_the_right_numbers_on_threads(written, lines):
    right = simulate(written(reset="self.q = np.zeros((6, 2))", **Q_LEARNING), 20_000)
    support.assert_same(right, simulate(written(**lines, **Q_LEARNING), 20_000, n_jobs=2))


@pytest.mark.parametrize(
    "lines",
    [
        {"module": "visits = []", "observe": "visits.append(state)", "reset": "self.visits = 0; self.visits + 1"},
        {"module": "one = functools.singledispatch(lambda x: 1)", "draw": "rng.random() * one(state)"},
        {"module": "one = np.vectorize(lambda x: 1, otypes=[float])", "draw": "rng.random() * one(state)"},
        {"module": "import pandas; W = pandas.Series(1.0, list('abcdef'))", "draw": "rng.random() * W['a']"},
        {"module": "CFG = collections.defaultdict(lambda: 1)", "draw": "rng.random() * CFG[state]"},
        {"module": "MEMO = {}", "act": "MEMO[state] = MEMO.get(state) or 1", "draw": "rng.random() * MEMO[state]"},
        {"module": "from tqdm import tqdm; BAR = tqdm()", "observe": "BAR.update()"},
        {"module": "from tqdm import tqdm", "reset": "self.bar = tqdm()", "observe": "self.bar.update()"},
        {"module": "one = functools.cache(lambda x: 1)", "draw": "rng.random() * one(state)"},
        {"module": "from scipy import sparse; EYE = sparse.eye_array(6).tocsr()", "draw": "rng.random() * EYE.max()"},
        {"module": "LOG = logging.getLogger('own')", "reset": "LOG.debug('reset')"},
        {"module": "CALLS = 0", "observe": "global CALLS; CALLS += 1"},
        {"module": "SEEN = np.zeros((6, 2))", "observe": "SEEN[state, action] += 1"},
        {"module": "RING, AT = np.zeros(7), [0, 0.5]", "observe": "RING[AT[0] % 7] = 1; AT[0] += 1; AT[1] += 0.5"},
        {
            "module": "M = np.zeros(6)",
            "act": "M[state] = M[state] or state",
            "draw": "rng.random() + (M[state] != state)",
        },
        {"module": "AGENTS = []", "reset": "AGENTS.append(self)"},
        {"observe": "type(self).t = getattr(self, 't', 0) + 1; memo.append(len(memo))"},
        {"reset": "print('reset', file=open('log.txt', 'a'))"},
        {"reset": "log = pathlib.Path('log'); log.write_text(log.read_text() + '.' if log.exists() else '')"},
    ],
    ids=str,
)
def test_logs_constants_and_caches_change_neither_the_runs_nor_the_fingerprint(written, lines):
    plain = simulate(written())
    module = written(**lines)
    before = fingerprint(module.Agent())
    for jobs in (1, 2):
        support.assert_same(plain, simulate(module, n_jobs=jobs))
        assert fingerprint(module.Agent()) == before


def test_probes_are_short_and_are_told_the_true_horizon(written, capsys):
    module = written(reset="print(task.horizon, end=' ')", observe="print(end='.')")
    simulate(module, 20_000, runs=2)
    printed = capsys.readouterr().out
    assert printed.replace(".", "").split() == ["20000"] * (2 + 4) and printed.count(".") == 2 * 20_000 + 3999


def test_a_learner_may_simulate_another(mdp):
    class Outer(support.Random):
        def reset(self, task, rng):
            fp.simulate(mdp, support.Random(), 5, runs=2, n_jobs=2)

    support.assert_same(*(fp.simulate(mdp, cls(), 50, runs=2, n_jobs=2) for cls in (Outer, support.Random)))


def test_a_trace_is_refused_too(written):
    module = written(module=CACHED_TABLE, reset="self.q = table()", **Q_LEARNING)
    with pytest.raises(fp.InputError, match="not be independent"):
        fp.trace("riverswim", module.Agent(), 300)


def test_a_built_in_learner_is_neither_probed_nor_watched():
    code = "import os, fastpmdp as fp; fp.simulate('cosine', 'uniform', 9); print(type(os.environ).__module__)"
    assert subprocess.check_output([sys.executable, "-c", code], env=support.ENV, text=True).strip() == os.__name__


def test_a_compiled_agent_is_treated_alike():
    table = functools.cache(lambda shape: np.full(shape, 10.0))

    class Shared(support.QuickGreedy):
        def reset(self, task, rng):
            self.q, self.steps = table(task.shape), 0

    with pytest.raises(fp.InputError, match="a cached function"):
        fp.simulate("cosine", Shared(), 10**12)


@pytest.mark.parametrize("period", [None, "unknown"])
def test_a_learner_with_plan_is_treated_alike(period):
    class Own:
        def __init__(self):
            self.own, self.period = np.random.default_rng(), period

        def plan(self, stats, rng):
            return self.own.integers(2, size=stats.shape[:2])

    class Shared(Own):
        plans = [0]

        def plan(self, stats, rng):
            self.plans[0] += 1
            return np.full(stats.shape[:2], self.plans[0] % 2)

    one, other = (fp.simulate("cosine", Own(), 500, runs=3) for _ in range(2))
    support.assert_same(one, other)
    with pytest.raises(fp.InputError, match="Shared.plans"):
        fp.simulate("cosine", Shared(), 500, runs=3)


def test_a_subclass_with_build_is_treated_alike():
    class Own(learners.PPSRL):
        def __post_init__(self):
            super().__post_init__()
            vars(self)["own"] = np.random.default_rng(0)

        def build(self, stats, task):
            task.stream[:] = self.own.integers(2**63, size=4)
            return super().build(stats, task)

    class Shared(learners.PUCRL2):
        builds = [0]

        def build(self, stats, task):
            self.builds[0] += 1
            return learners.PUCRL2(scale=1 / self.builds[0]).build(stats, task)

    bandit = fp.models.garnet(1, 3, 2)  # without noise, so that only the learner's draws tell runs apart
    result = fp.simulate(bandit, Own(), 500, runs=3, n_jobs=1)
    assert len({visits.tobytes() for visits in result.visits}) == 3
    support.assert_same(result, fp.simulate(bandit, Own(), 500, runs=3, n_jobs=2))
    with pytest.raises(fp.InputError, match="Shared.builds"):
        fp.simulate(bandit, Shared(), 500, runs=3, n_jobs=1)
