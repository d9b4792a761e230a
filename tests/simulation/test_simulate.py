import multiprocessing
import os
import signal
import subprocess
import sys

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chains
import fastpmdp as fp
import support
from fastpmdp.engines.leap.leaping import leap
from fastpmdp.inputs import memory
from fastpmdp.jit import interrupts, links, structs
from fastpmdp.simulation import runs
from fastpmdp.simulation import simulate as simulation
from fastpmdp.simulation.setup import checkpoint_times


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing", "sequential"])
def test_run_i_is_the_same_everywhere(mdp, backend):
    alone = fp.simulate(mdp, fp.learners.PUCRL2(delta=0.1), 3e6, runs=3, seed=7, n_jobs=1)
    with joblib.parallel_config(backend=backend):
        support.assert_same(alone, fp.simulate(mdp, "pucrl2:delta=0.1", 3e6, runs=5, seed=7, n_jobs=2), slice(3))
    assert len({*alone.regret[:, -1], *fp.simulate(mdp, "pucrl2:delta=0.1", 3e6, runs=3, seed=8).regret[:, -1]}) == 6


@given(st.integers(1, 400), st.integers(1, 500) | st.integers(1, 10**15))
def test_checkpoints(count, horizon):
    times = checkpoint_times(count, horizon)
    assert times.size == min(count, horizon) and times[0] >= 1 and times[-1] == horizon and (np.diff(times) > 0).all()


def test_checkpoints_serve_both_kinds_of_axis(mdp):
    times = checkpoint_times(200, 10**9)
    assert np.diff(times).max() <= 10**7 and (times[1:] / times[:-1]).max() <= 2
    result = fp.simulate(mdp, "pucrl2", 1000, runs=2, checkpoints=[500, 1e1])
    assert result.times.tolist() == [10, 500, 1000]
    np.testing.assert_allclose(result.reward[:, 1], fp.simulate(mdp, "pucrl2", 500, runs=2).reward[:, -1])


@pytest.mark.parametrize("engine", ["step", "leap"])
def test_bernoulli_noise(mdp, engine):
    noisy = fp.PeriodicMDP(mdp.transitions, 5 * mdp.rewards - 1, (-1, 4), "bernoulli")
    result = fp.simulate(noisy, "uniform", 3000, runs=2000, checkpoints=2, engine=engine)
    noise = result.reward[:, -1] + result.regret[:, -1] - 3000 * result.gain
    z = noise / np.sqrt(np.tensordot(result.visits, 25 * mdp.rewards * (1 - mdp.rewards), 3))
    assert abs(z.mean()) < 0.09 and z.std() == pytest.approx(1, abs=0.06)
    assert ((result.reward[:, -1] + 3000) % 5 == 0).all()


def test_learners_do_not_see_the_units(mdp):
    wide = fp.PeriodicMDP(mdp.transitions, 1024 * mdp.rewards, (0, 1024))
    one, other = (fp.simulate(model, "pucrl2", 5000, runs=2) for model in (mdp, wide))
    np.testing.assert_allclose(1024 * one.regret, other.regret)
    assert not fp.simulate(fp.PeriodicMDP(mdp.transitions, np.full((3, 4, 2), 7)), "pucrl2", 99).regret.any()


def test_unreachable_states_are_reported(mdp):
    assert "2 unreachable" in fp.simulate(chains.lost_start(), "pucrl2", 10).notes()[-1]
    once = fp.PeriodicMDP([[[[0, 1]], [[0, 1]]]], [[[1], [0]]])
    assert "1 (phase, state) that can be left" in fp.simulate(once, "pucrl2", 10).notes()[-1]
    assert not any("chase" in note for model in (mdp, "riverswim") for note in fp.simulate(model, "pucrl2", 10).notes())
    assert not fp.simulate(mdp, "optimal", 10).notes() + fp.simulate("riverswim", "optimal", 10).notes()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 1e16}, r"at most 1e\+15"),
        ({"horizon": 10.5}, "whole number"),
        ({"learner": "purcl2"}, "did you mean 'pucrl2'"),
        ({"learner": "pucrl2:detla=0.1"}, "did you mean 'delta'"),
        ({"learner": "pucrl2:delta=2"}, "delta"),
        ({"learner": "pucrl2:period=9999991"}, "too large"),
        ({"learner": object()}, "plan"),
        ({"learner": "borl", "engine": "leap"}, "cannot leap"),
        ({"learner": "swucrl2", "engine": "leap"}, "cannot leap"),
        ({"engine": "leep"}, "did you mean 'leap'"),
        ({"checkpoints": [5, 200]}, "checkpoint"),
        ({"runs": 0}, "runs"),
        ({"runs": 10**7, "horizon": 1e9, "checkpoints": 10**6}, "too large"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "jobs"),
    ],
)
def test_bad_arguments(mdp, change, message):
    with pytest.raises(ValueError, match=message):
        fp.simulate(**{"mdp": mdp, "learner": "pucrl2", "horizon": 100} | change)


def test_memory_limits_jobs_and_refuses_psrl(monkeypatch):
    mdp = fp.models.garnet(1000, 4, 10, branching=2)  # PSRL's sample takes 320 MB
    setup = simulation.prepare(mdp, "ppsrl", 10, 8, 1, "step")
    monkeypatch.setattr(memory, "available", lambda **_: 10**9)
    assert simulation._jobs_that_fit(setup, 8, 8) == 2
    monkeypatch.setattr(memory, "available", lambda **_: 10**8)
    with pytest.raises(ValueError, match="too large"):
        fp.simulate(mdp, "ppsrl", 10)
    assert fp.simulate(mdp, "pucrl2", 10, runs=1).visits.sum() == 10


@pytest.mark.parametrize(
    "learner, engine", [("pucrl2", "step"), ("pucrl2", "leap"), ("pucrl2:planner=modified", "step")]
)
def test_kernels_return_to_python_after_bounded_work(learner, engine, monkeypatch):
    mdp = fp.models.cosine(100) if "modified" in learner else fp.models.garnet(40, 2, 9)
    runner = runs.Runner(simulation.prepare(mdp, learner, 3e4 if "modified" in learner else 1e8, 1, 1, engine))
    work = []  # the last piece of it before each call, which follows less than one BETWEEN_POLLS of other work
    listener = links.PythonLink(lambda operations: work.append(operations) or 0)
    monkeypatch.setattr(
        runs, "new_interrupts", lambda _: structs.pin(interrupts.Interrupts(np.zeros(1, np.int64), listener))
    )
    runner.play(0, [0])
    assert len(work) > 5 and max(work) < 9 * interrupts.BETWEEN_POLLS


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_a_run_that_would_take_days(jobs):
    script = f"""
import threading, fastpmdp as fp
fp.simulate("cosine", "optimal", 10)
threading.Timer(0.5, lambda: print("busy", flush=True)).start()
fp.simulate("cosine", "optimal", 1e14, engine="step", n_jobs={jobs})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen([sys.executable, "-c", script], env=support.ENV, start_new_session=True, **pipes)
    assert process.stdout.readline() == "busy\n"
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in support.finish(process, 60)[1]


def test_the_leap_that_a_second_process_compiles_is_the_one_that_runs_use(mdp):
    """That process's errors are not shown, so a slip there would only make the first run slower."""
    fp.simulate(mdp, "pucrl2", 1e9, runs=1)
    used = set(leap.signatures)
    simulation.compile_leap()
    assert set(leap.signatures) == used


def test_the_users_preference_for_processes_counts(mdp):
    class Where(support.Random):
        def plan(self, stats, rng):
            is_away = stats.t > 40 and os.getpid() != self.home  # after the probes, which must agree
            return fp.Episode(np.full(stats.shape[:2], is_away), steps=1)

    (learner := Where()).home = os.getpid()
    assert not fp.simulate(mdp, learner, 50, runs=4, n_jobs=2).visits[..., 1].any()
    with joblib.parallel_config(prefer="processes", n_jobs=2):
        assert fp.simulate(mdp, learner, 50, runs=4, n_jobs=None).visits[..., 1].sum() == 4 * 10


def test_a_process_in_which_a_learner_acts_otherwise_is_refused(mdp):
    class Where:
        home = os.getpid()

        def plan(self, stats, rng):
            return np.full(stats.shape[:2], os.getpid() != self.home)

    with joblib.parallel_config(prefer="processes"), pytest.raises(fp.InputError, match="its actions differ"):
        fp.simulate(mdp, Where(), 9, runs=4, n_jobs=2)


@pytest.mark.filterwarnings("error")
def test_a_daemon_process_keeps_its_threads(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert simulation.count_jobs(2) == 2


def test_regret_that_is_still_linear_gets_a_note():
    blind, told = (fp.simulate("cosine", learner, 1e8, runs=2).notes() for learner in ("ucrl2", "pucrl2"))
    assert "still linear" in blind[0] and not told
