"""A run's time is recorded and kept, and is no part of what the run is. The clocks here are false, and so exact."""

import dataclasses
import threading
import time

import numba
import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.learners.base import PlanningActor
from fastpmdp.simulation.runs import Runner
from fastpmdp.simulation.simulate import prepare
from fastpmdp.studies.folder import Block, as_records
from support import TESTS, Random, assert_same

STORED = TESTS / "stored"


class Clock(threading.local):
    now = 0.0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "thread_time", lambda: clock.now)
    return clock


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_run_has_the_time_of_its_own_thread(mdp, clock, monkeypatch, jobs):

    learn = PlanningActor.learn

    def slowly(self, play):
        learn(self, play)
        clock.now += self.learning.order.terms["episode"]

    monkeypatch.setattr(PlanningActor, "learn", slowly)
    result = fp.simulate(mdp, "pucrl2", 500, runs=6, n_jobs=jobs)
    assert result.seconds.tolist() == pytest.approx(result.episodes.tolist()) and len(set(result.episodes)) > 1


def quarter():
    pass


def test_compiling_takes_no_time(mdp, clock):
    @numba.extending.overload(quarter)
    def compile_slowly():
        clock.now += 1
        return lambda: 0.25

    class Jitting(Random):
        def plan(self, stats, rng):
            if stats.t == 1:
                spent = numba.njit(lambda: quarter())()
                clock.now += spent
            return super().plan(stats, rng)

    seconds = Runner(prepare(mdp, Jitting(), 10, 2, 1, "auto")).play(0, range(2))["seconds"]
    assert clock.now >= 1.5 and seconds.tolist() == pytest.approx([0.25, 0.25])


def test_a_file_keeps_seconds_restarts_and_changes(mdp, tmp_path):
    result = fp.simulate(mdp, "uniform", 1e5, runs=2)
    assert result.restarts.tolist() == [0, 0] and result.changes == () and (result.seconds >= 0).all()
    result = dataclasses.replace(result, restarts=np.array([3, 1]), settings=result.settings | {"changes": [5, 70]})
    result.save(tmp_path / "result.npz")
    again = fp.load(tmp_path / "result.npz")
    assert_same(again, result)
    assert again.changes == (5, 70) and again.seconds.tolist() == result.seconds.tolist()


def test_earlier_runs_have_no_time_and_no_restarts():
    study = fp.load_study(STORED / "studies3" / "instances")
    for result in (fp.load(STORED / "format1" / "result.npz"), study.result(study.cells[0])):
        assert np.isnan(result.seconds).all() and result.restarts.tolist() == [0] * result.runs
        assert result.seconds.shape == (result.runs,) and result.changes == ()
    _, _, records = next(study.blocks(study.cells[0], 0))
    assert np.isnan(records["seconds"]).all()


def test_a_study_goes_on_from_runs_that_have_no_time(tmp_path):
    plan = {
        "model": {"name": "garnet", "states": 4, "actions": 2, "period": 3},
        "learners": ["uniform"],
        "horizon": 100,
        "runs": 2,
        "instances": 2,
    }
    study = fp.sweep(plan, tmp_path, n_jobs=1, progress=False)
    key = study.cells[0].keys[0]
    ((header, runs, records),) = study.store.blocks(key, range(2), {})
    untimed = {name: records[name] for name in records.dtype.names if name not in ("seconds", "restarts")}
    study.store.save(key, Block(header, runs, as_records(untimed)))
    timed = study.result(instance=1).seconds

    pooled = fp.sweep(plan | {"runs": 3}, tmp_path, n_jobs=1, progress=False).result()
    assert np.isnan(pooled.seconds).tolist() == [True, True, False, False, False, False]
    assert pooled.seconds[3:5].tolist() == timed.tolist()
