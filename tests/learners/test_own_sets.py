"""A user's compiled confidence set gives Python's numbers or an error with its line, and never ends the process."""

import importlib
import signal
import sys

import pytest

import fastpmdp as fp
import support

SOURCE = """
import dataclasses, typing, numba, numpy as np, fastpmdp as fp
@numba.njit
def poke(array, i):
    array[i] = 1
def forever():
    print("looping")
    while True: pass
class Sets(typing.NamedTuple):
    inner: object
    spare: np.ndarray
    fault: int
    def backup(self, phase, u, q, sweep):
        self.inner.backup(phase, u, q, sweep)
        if self.fault == 1: self.inner.backup(phase + 1, u, q, sweep)
        if self.fault == 2: self.inner.backup(phase, u, self.spare, sweep)
        if self.fault == 3: self.inner.backup(phase, self.spare, q, sweep)
        if self.fault == 4: q[0] = np.nan
        if self.fault == 5: q[:] = -np.inf
class Agent(typing.NamedTuple):
    sets: Sets
    inner: object
    def prepare(self, stats, t):
        epsilon, deadline, informed = self.inner.prepare(stats, t)
        fault = self.sets.fault
        if fault == 6: poke(self.sets.spare, 10**9)
        if fault == 7: informed = (10**10 * t)**2
        if fault == 8: informed = 1 // (t - 1)
        if fault == 9: self.inner.sets.cap[:] = -1e-9
        if fault == 10: epsilon = np.nan
        if fault == 11: deadline = t - 1
        if fault == 12: forever()
        if fault == 13: self.inner.sets.reward[1::2] += 9 * int(t + 1)**-1
        if fault == 14: self.inner.sets.reward[1::2] += 9 * float(t + 1)**-1.0
        {line}
        return epsilon, deadline, informed
@dataclasses.dataclass(frozen=True, kw_only=True)
class Own(fp.learners.Episodic):
    fault: int = 0
    def build(self, stats, task):
        inner = fp.learners.PUCRLB().build(stats, task)
        return Agent(Sets(inner.sets, np.zeros(10**4), self.fault), inner)
@fp.compiled
class Stepping:
    def act(self, phase, state, rng):
        forever()
        return 0
    def observe(self, phase, state, action, reward, next_state): pass
"""


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Write the module `own_sets`, and load it afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(line="pass"):
        (tmp_path / "own_sets.py").write_text(SOURCE.format(line=line))
        sys.modules.pop("own_sets", None)
        importlib.invalidate_caches()
        return importlib.import_module("own_sets")

    return write


@pytest.mark.parametrize(
    "fault, error, message, line",
    [
        (1, IndexError, "bounds", 15),
        (2, IndexError, "bounds", 16),
        (3, IndexError, "bounds", 17),
        (4, fp.InputError, "NaN or inf", 13),
        (5, fp.InputError, "every allowed action", 13),
        (6, IndexError, "bounds", "[45]"),
        (7, OverflowError, "64 bits", 27),
        (8, ZeroDivisionError, "zero", 28),
        (9, IndexError, "bounds", 14),
        (10, fp.InputError, "precision", 23),
        (11, fp.InputError, "deadline", 23),
    ],
)
def test_a_fault_is_an_error_with_its_line(mdp, written, fault, error, message, line):
    with pytest.raises(error, match=f"(?s){message}.*at own_sets.py:{line}$"):
        fp.simulate(mdp, written().Own(fault=fault), 1000, runs=1)


def test_without_a_fault_it_has_pythons_numbers(mdp, written):
    own = written().Own
    plain, whole, real = (fp.simulate(mdp, own(fault=fault), 1e4, runs=1) for fault in (0, 13, 14))
    support.assert_same(plain, fp.simulate(mdp, "pucrlb", 1e4, runs=1))
    support.assert_same(whole, real)
    assert (whole.visits != plain.visits).any()


@pytest.mark.parametrize(
    "line, message",
    [
        ("stats.rows.length[0] = 10**9", r"Agent.prepare cannot be compiled.*read-?only.*own_sets.py:35"),
        ("self.inner = self.inner", r"field of a NamedTuple.*own_sets.py:35"),
        ("self.sets.spare.flat[10**9] = 1", r"no bounds check.*own_sets.py:35"),
        ("return epsilon, deadline", r"must return three numbers.*own_sets.py:23"),
    ],
)
def test_what_cannot_be_checked_is_refused_in_short(mdp, written, line, message):
    with pytest.raises(fp.InputError, match=message) as caught:
        fp.simulate(mdp, written(line).Own(), 1000, runs=1)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("learner, jobs", [("own_sets:Own:fault=12", 1), ("own_sets:Stepping", 2)])
def test_ctrl_c_ends_a_command_in_an_endless_loop(written, tmp_path, monkeypatch, learner, jobs):
    written()
    monkeypatch.setitem(support.ENV, "PYTHONUNBUFFERED", "1")
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a background job ignores it
    process = support.start("run", "cosine", learner, "--horizon", 100, "--jobs", jobs, cwd=tmp_path, **heeding)
    assert any("looping" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert support.finish(process, timeout=60)[0] in (130, -signal.SIGINT)


@pytest.mark.parametrize("name", ["pklucrl", "ptucrl"])
def test_a_built_in_agent_plays_the_same_run_with_checks(mdp, name):
    class Handing(fp.learners.REGISTRY[name]):
        def build(self, stats, task):
            return super().build(stats, task)

    support.assert_same(*(fp.simulate(mdp, learner, 1e4, runs=3, n_jobs=1) for learner in (Handing(), name)))
