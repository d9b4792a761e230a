"""Agents that learn at every step, in plain Python and compiled."""

import importlib
import sys

import joblib
import numba
import numpy as np
import pytest
from scipy import stats

import fastpmdp as fp
import naive
import support


def halve(x):
    return x / 2


class Trail:
    def __init__(self):
        self.sum = 0  # an integer at first, and then given fractions

    def add(self, reward):
        self.sum += halve(reward)


class Busy:
    """Uses what people write: other methods, objects and functions, flags, text, tuples and many kinds of draw."""

    mode = "soft"
    period = 2
    t = 0

    def reset(self, task, rng):
        self.task, self.q, self.trail = task, rng.random(task.shape), Trail()
        self.last, self.bold, self.rng, self.unused = (0, 0), False, rng, {"any": "thing"}

    def weights(self, phase, state, least=0.1):
        weights = self.q[phase, state] + least
        return weights / (weights[0] + weights[1])

    def act(self, phase, state, rng):
        self.t += 1
        if rng.random() < 50 * self.t**-1 + 2**-self.t:
            return 0
        draw, q = rng.integers(5), self.q[phase, state]
        if draw == 0 and self.mode == "soft":
            return rng.choice(self.task.n_actions, p=self.weights(state=state, phase=phase))
        if draw == 1:
            return rng.choice(np.flatnonzero(q == q.max()))
        if draw == 2:
            return int(rng.normal() + self.trail.sum % 1 > rng.beta(2.0, 3.0))
        return self.last[1] if self.bold else self.rng.integers(0, 1, endpoint=True)

    def observe(self, phase, state, action, reward, next_state):
        self.q *= 0.999
        self.q[phase, state, action] += reward
        self.last, self.bold = (state, action), not self.bold
        self.trail.add(reward)


@pytest.mark.parametrize("plain", [support.Greedy, Busy])
def test_the_decorator_changes_no_draw(plain):
    mdp, quick = fp.models.garnet(4, 2, 3, noise="bernoulli"), fp.compiled(type("Quick", (plain,), {}))
    one, other = (fp.simulate(mdp, cls(), 9000, runs=2, n_jobs=1) for cls in (plain, quick))
    support.assert_same(one, other)
    assert (one.visits > 0).all() and not np.array_equal(*one.visits)


def test_an_agent_sees_the_steps_of_the_model():
    class Witness:
        period, runs = 2, []

        def reset(self, task, rng):
            self.seen = []
            self.runs.append(self.seen)

        def act(self, phase, state, rng):
            return rng.integers(2)

        def observe(self, *step):
            self.seen.append(step)

    base = fp.models.garnet(4, 2, 3)
    mdp = fp.PeriodicMDP(base.transitions, 10 * base.rewards - 5, (-5, 5), "bernoulli", start=2)
    result = fp.simulate(mdp, Witness(), 30_000, runs=1)
    phase, state, action, reward, following = map(np.array, zip(*max(Witness.runs, key=len), strict=True))  # no probe
    t = np.arange(30_000)
    assert (phase == t % 2).all() and state[0] == 2 and (state[1:] == following[:-1]).all()
    np.testing.assert_allclose(result.reward[0], np.cumsum(10 * reward - 5)[result.times - 1])
    counts, wins = np.zeros((3, 4, 2, 4)), np.zeros((3, 4, 2))
    np.add.at(counts, (t % 3, state, action, following), 1)
    np.add.at(wins, (t % 3, state, action), reward)
    np.testing.assert_array_equal(visits := counts.sum(-1), result.visits[0])
    assert stats.chisquare(counts.ravel(), (visits[..., None] * naive.dense(mdp)).ravel(), ddof=23).pvalue > 1e-3
    for chance, fits in ((base.rewards, True), (0.95 * base.rewards, False)):
        square = ((wins - visits * chance) ** 2 / (visits * chance * (1 - chance))).sum()
        assert (stats.chi2(24).sf(square) > 1e-3) == fits


SOURCE = """
import math, numba
import numpy as np
import fastpmdp as fp
CHOICE = {choice}
@numba.njit
def poke(array, i):
    array[i] = 1
@fp.compiled
class Agent:
    def reset(self, task, rng):
        vars(self).update(q=np.zeros(3), table={{}}, none=None, t=10**5, small=np.zeros(3, "f4"), grid=np.eye(2, 3))
    def act(self, phase, state, rng):
        return {act}
    def observe(self, phase, {parameters}, reward, next_state):
        {observe}
    def forever(self):
        return self.forever()
def endless(depth):
    return 0 if depth < 0 else 1 + endless(depth + 1)
def pick(left=0, right=0):
    return right
def even(n):
    return 1 if n == 0 else odd(n - 1)
def odd(n):
    return 0 if n == 0 else even(n - 1)
"""


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Write the module `own_agent`, and load it afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(**parts):
        usual = {"act": "CHOICE", "observe": "pass", "choice": 0, "parameters": "state, action"}
        (tmp_path / "own_agent.py").write_text(SOURCE.format(**usual | parts))
        sys.modules.pop("own_agent", None)
        importlib.invalidate_caches()
        return "own_agent:Agent"

    return write


@pytest.mark.parametrize(
    "code, error, message",
    [
        ({"act": "2"}, fp.InputError, "returned 2 at step 1; an action is an integer from 0 to 1"),
        ({"act": "-1"}, fp.InputError, "returned -1"),
        ({"act": "0.5"}, fp.InputError, r"must return an integer.*own_agent.py:13"),
        ({"observe": "self.q[state] = 1"}, IndexError, r"own_agent.py:16"),
        ({"observe": "self.q[np.arange(4)] = 1.0"}, IndexError, r"own_agent.py:16"),
        ({"observe": "poke(self.q, 10**9)"}, IndexError, r"own_agent.py:\d+"),
        ({"observe": "self.q.flat[7] = 1"}, fp.InputError, r"no bounds check.*own_agent.py:16"),
        ({"observe": "self.q = np.ones(3)"}, TypeError, r"cannot replace the array self.q"),
        ({"observe": "self.grid = self.grid.T"}, fp.InputError, r"cannot replace the array self.grid.*own_agent.py:16"),
        ({"observe": "self.grid = self.grid.reshape(3, 2)"}, TypeError, r"cannot replace the array self.grid"),
        ({"observe": "self.table[state] = 1"}, fp.InputError, r"table is \{\}.*own_agent.py:16"),
        ({"observe": "self.none = state"}, fp.InputError, r"self.none starts as none.*own_agent.py:16"),
        ({"observe": "self.q[0] = self.qq[0]"}, fp.InputError, r"self.qq is not a field.*own_agent.py:16"),
        ({"observe": "self.q[0] = self.t**4"}, OverflowError, r"64 bits.*own_agent.py:16"),
        ({"observe": "self.q[0] = math.log(state)"}, ValueError, r"domain.*own_agent.py:16"),
        ({"act": "int(np.nan * state)"}, ValueError, r"NaN.*own_agent.py:14"),
        ({"observe": "self.small[0] += 0.1"}, fp.InputError, r"float32.*own_agent.py:16"),
        ({"act": "endless(0)"}, RecursionError, r"own_agent.py:20"),
        ({"act": "even(state)"}, fp.InputError, r"in a ring.*own_agent.py:26"),
        ({"act": "self.forever()"}, fp.InputError, r"calls itself.*own_agent.py:18"),
        ({"observe": "open('file')"}, fp.InputError, r"open.*own_agent.py:16"),
        ({"observe": "np.apply_over_axes(np.sum, self.q, 0)"}, fp.InputError, r"apply_over_axes.*own_agent.py:16"),
    ],
)
def test_faults_are_short_errors_with_their_line(mdp, written, code, error, message):
    with pytest.raises(error, match=f"(?s){message}") as caught:
        fp.simulate(mdp, written(**code), 500, runs=1)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("action", [2, -1, 0.0, None, np.array([1])])
def test_a_bad_action_in_plain_python(mdp, action):
    class Bad(support.Greedy):
        def act(self, phase, state, rng):
            return action

    with pytest.raises(fp.InputError, match="an action is an integer from 0 to 1"):
        fp.simulate(mdp, Bad(), 10)


@pytest.mark.parametrize(
    "common, edit",
    [
        ({}, {"choice": 1}),
        ({"act": "pick(left=1)"}, {"act": "pick(right=1)"}),
        ({"act": "self.t > 1", "observe": "self.t = state"}, {"parameters": "action, state"}),
    ],
    ids=str,
)
def test_an_edit_takes_effect_at_once(mdp, written, common, edit):
    before, after = (fp.simulate(mdp, written(**code), 99, runs=1).visits for code in (common, common | edit))
    assert not np.array_equal(before, after)


def test_a_class_from_a_script_runs_on_processes_and_in_a_study(mdp, tmp_path):
    alone = fp.simulate(mdp, support.QuickGreedy(), 2000, runs=4, n_jobs=1)
    local = fp.compiled(type("Local", (support.Greedy,), {"__module__": "__main__"}))
    with joblib.parallel_config(prefer="processes"):
        support.assert_same(alone, fp.simulate(mdp, local(), 2000, runs=4, n_jobs=2))
    study = {"learners": [local()], "horizon": 2000, "runs": 4, "models": [mdp]}
    support.assert_same(alone, fp.sweep(study, tmp_path, n_jobs=2).result())


@pytest.mark.parametrize(
    "change, message",
    [({"engine": "leap"}, "cannot leap"), ({"learner": "support:Greedy:period=unknown"}, "find its period")],
)
def test_what_an_agent_cannot_do(mdp, change, message):
    with pytest.raises(fp.InputError, match=message):
        fp.simulate(**{"mdp": mdp, "learner": support.Greedy(), "horizon": 10} | change)
    with pytest.raises(fp.InputError, match="act and observe"):
        fp.compiled(support.Random)


def test_numbas_own_generator_is_left_alone():
    draw = numba.njit(lambda rng: rng.integers(0, 9, 5))
    np.testing.assert_array_equal(draw(np.random.default_rng(0)), np.random.default_rng(0).integers(0, 9, 5))
