"""Runs are independent, whatever a learner keeps and wherever it keeps it."""

import random
import sys
import types

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp import learners
from fastpmdp.jit import sources

SOURCE = """
import itertools, random, types
import numpy as np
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
def written(monkeypatch, request):
    """A module that has the class `Agent`, with these lines in it."""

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


def simulate(module, **options):
    return fp.simulate("riverswim", module.Agent(), 300, **{"runs": 4, "n_jobs": 1} | options)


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
    assert len({sources.fingerprint(*learners.make(module.Agent()).code()) for _ in range(2)}) == 1


def test_the_runs_rng_is_left_as_it_is(written):
    support.assert_same(simulate(written()), simulate(written(reset="self.own = rng", draw="self.own.random()")))


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "lines, named",
    [
        ({"body": "q = np.zeros(6)", "observe": "self.q[state] += 1", "draw": "self.q[state] % 2"}, "Agent.q"),
        ({"body": "t = 0", "observe": "Agent.t += 1", "draw": "1 / (1 + self.t)"}, "Agent.t"),
        ({"observe": "type(self).t = getattr(self, 't', 0) + 1"}, "Agent.t"),
        ({"module": "SEEN = []", "observe": "SEEN.append(state)", "draw": "len(SEEN) % 2"}, "own.SEEN"),
        ({"module": "T = 0", "observe": "global T; T += 1", "draw": "T % 2"}, "own.T"),
        ({"module": "RNG = np.random.default_rng(0)", "draw": "RNG.random()"}, "own.RNG"),
        ({"body": "own = random.Random(0)", "draw": "self.own.random()"}, "Agent.own"),
        ({"module": "C = types.SimpleNamespace(e=1.0)", "observe": "C.e *= 0.999", "draw": "C.e"}, "own.C"),
        ({"observe": "memo.append(len(memo))"}, "default argument"),
        ({"init": "self.n = []; self.f = lambda: self.n.append(0) or len(self.n)", "draw": "self.f()"}, "lambda"),
        ({"module": "G = (t % 2 for t in itertools.count())", "draw": "next(G)"}, "generator"),
        ({"draw": "np.random.rand()"}, "numpy.random"),
        ({"reset": "np.random.seed(0)", "draw": "np.random.rand()"}, "numpy.random"),
        ({"draw": "random.random()"}, "generator of random"),
        ({"module": "from random import uniform", "draw": "uniform(0, 1)"}, "generator of random"),
        ({"act": "self.own = np.random.default_rng(0)"}, "makes a generator"),
    ],
    ids=str,
)
def test_what_runs_would_share_is_refused_every_time(written, lines, named, jobs):
    module = written(**lines)
    for _ in range(2):
        with pytest.raises(fp.InputError, match=f"{named}.*`rng`"):
            simulate(module, n_jobs=jobs)


def test_single_runs_in_a_loop_are_refused_too(written):
    module = written(body="q = np.zeros(6)", observe="self.q[state] += 1", draw="self.q[state] % 2")
    simulate(module, runs=1)
    with pytest.raises(fp.InputError, match="Agent.q"):
        simulate(module, runs=1, seed=1)
    module.Agent.q[:] = 0
    assert simulate(module, runs=1).visits.sum() == 300


def test_logs_constants_and_caches_are_allowed(written):
    module = written(
        module="import functools, logging; from scipy import sparse\nBY_STATE = {}; CALLS = 0\n"
        "LOG = logging.getLogger('own'); TABLE = sparse.eye_array(6).tocsr(); twice = functools.cache(lambda x: 2 * x)",
        body="seen = []; resets = 0; weights = np.ones(6)",
        reset="Agent.resets += 1; LOG.debug('reset')",
        observe="global CALLS; CALLS += 1; self.seen.append(state); BY_STATE.setdefault(state, []).append(reward)",
        draw="rng.random() * self.weights[state] * TABLE.max() + twice(state) * 0",
    )
    before = sources.fingerprint(module.Agent)
    assert simulate(module).visits.sum() == len(module.Agent.seen) == module.CALLS == 1200
    assert module.Agent.resets == 4 and sum(map(len, module.BY_STATE.values())) == 1200
    assert sources.fingerprint(module.Agent) == before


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
