"""A dry run's estimate of time. The clock here counts work, so every figure is exact."""

import math
import re

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.simulation import runs
from fastpmdp.studies import forecast, trials
from fastpmdp.studies.trials import Curve, Trial

STEP, EPISODE = 1e-8, 1e-4  # seconds
HOUR = 3600


@pytest.fixture
def played(monkeypatch):
    """The runs so far. Each episode takes a fixed time, and so does each step of a run that does not leap."""
    engines, start = [], runs.Run.__init__

    def noted(self, *arguments, **options):
        start(self, *arguments, **options)
        engines.append(self.engine)

    def clock():
        return sum(EPISODE * e.terms["episode"] + STEP * e.t * (not e.settings.leaps) for e in engines)

    monkeypatch.setattr(runs.Run, "__init__", noted)
    monkeypatch.setattr(runs.Run, "snapshot", lambda self: None)
    for module in (runs, trials, forecast):
        monkeypatch.setattr(module, "working_seconds", clock)
    return clock


def study(*learners, **keys):
    return {"models": ["garnet:states=4,actions=2,period=3"], "learners": list(learners), "runs": 4} | keys


@pytest.mark.parametrize(
    "learner, horizon, most",
    [
        ("pucrl2", 1e12, 5),  # the law for leaps expects episodes to grow dearer, which these do not
        ("ppsrl", 1e12, 5),
        ("pucrl2:restart=1e10", 1e12, 2),
        ("pucrl2:window=1e10", 1e12, 2),
        ("ptsde", 1e7, 1.5),
        ("pqlearning", 3e6, 1.1),
        ("pucrl2", 100, 1.5),
    ],
)
def test_it_foretells_each_kind_of_growth_from_a_part(played, tmp_path, learner, horizon, most):
    plan = study(learner, horizon=horizon)
    truth = fp.sweep(plan, tmp_path, n_jobs=1, progress=False).result().seconds.sum()
    assert 1 / most < fp.dry_run(plan, n_jobs=1, trials=truth / 12).seconds / truth < most


def test_a_thousand_hours_are_told_from_short_trials(played):
    dry = fp.dry_run(study("pucrl2", "pqlearning", horizon=1e14), n_jobs=2, trials=0.5)
    assert dry.seconds == pytest.approx(4 * 1e14 * STEP, rel=0.01) and played() < 1
    assert re.search("time: about 1,100 h on one core, or 5[56]0 h with 2 jobs", str(dry))
    assert "slowest cells:\n   1,100 h  pqlearning at" in str(dry)


def test_only_what_is_not_stored_takes_time(played, tmp_path):
    plan = study("pqlearning", horizon=1e4)
    fp.sweep(plan, tmp_path, n_jobs=1, progress=False)
    each = EPISODE + 1e4 * STEP
    assert fp.dry_run(plan | {"runs": 7}, tmp_path).seconds == pytest.approx(3 * each)
    assert fp.dry_run(plan, shard="1/4").seconds == pytest.approx(each)
    assert fp.dry_run(plan, tmp_path).seconds == 0 and "time" not in str(fp.dry_run(plan, tmp_path))
    assert math.isnan(fp.dry_run(plan, trials=0).seconds)


def test_like_cells_share_trials(played):
    grid = {"horizon": [1e6, 1e9], "learner.epsilon": np.linspace(0.1, 0.5, 50)}
    dry = fp.dry_run(study("pqlearning", grid=grid), n_jobs=1, trials=0.1)
    assert dry.seconds == pytest.approx(4 * 50 * 1.001e9 * STEP, rel=0.1) and played() < 0.2


def test_a_thousand_learners_keep_to_the_time_and_go_by_their_kind(played):
    learners = [f"pqlearning:epsilon={epsilon}" for epsilon in np.linspace(0.1, 0.5, 1000)]
    dry = fp.dry_run(study(*learners, "pucrl2", horizon=1e9), n_jobs=1, trials=0.1)
    assert played() < 0.2 and dry.untried > 900 and f"left out {dry.untried} of the learners" in str(dry)
    assert dry.seconds == pytest.approx(4 * 1000 * 1e9 * STEP, rel=0.1)
    assert list(dry.cell_seconds)[-1].startswith("pucrl2")


@pytest.mark.parametrize("runs, least, most", [(4, 0.01, 0.08), (1000, 0.08, 0.2)])
def test_only_a_sweep_that_is_proved_long_gets_longer_trials(played, monkeypatch, runs, least, most):
    monkeypatch.setattr(forecast, "_USUAL_SECONDS", 0.06)
    monkeypatch.setattr(forecast, "_TRIALS_SECONDS", (0.02, 0.15))
    monkeypatch.setattr(forecast, "_FIRST_CAPS", (0.001, 0.001))
    monkeypatch.setattr(Trial, "seconds_until", lambda self, horizon: HOUR / self.spent)  # far too high, and unsteady
    fp.dry_run(study("pqlearning", horizon=1e9, runs=runs), n_jobs=1)
    assert least < played() < most


def test_a_cell_that_fails_is_named():
    plan = {"models": ["cosine"], "learners": [support.FailsAtThree], "horizon": 9, "grid": {"period": [2, 3]}}
    dry = fp.dry_run(plan, n_jobs=1)
    assert list(dry.cell_seconds) == ["FailsAtThree at model=cosine, period=2"]
    assert "fails: FailsAtThree at model=cosine, period=3: ZeroDivisionError" in str(dry)


LOG = []


class Logging(support.Random):
    def plan(self, stats, rng):
        LOG.append(stats.t)
        return super().plan(stats, rng)


def test_what_trials_log_is_no_edit_of_a_learner(tmp_path):
    plan = study(Logging, horizon=100)
    fp.sweep(plan, tmp_path, n_jobs=1, progress=False)
    assert fp.dry_run(plan | {"runs": 5}, tmp_path, n_jobs=1).todo == 1
    assert fp.dry_run(plan, tmp_path, n_jobs=1).todo == 0


def test_a_run_on_which_leaps_do_not_pay_is_seen_to_be_linear():
    steps = np.append(0, np.geomspace(1, 1e8))
    trial = Trial(Curve(steps, STEP * steps), Curve(steps, np.log1p(steps)), (), nodes=100, leaps=True)
    assert trial.seconds_until(10**12) == pytest.approx(1e12 * STEP)


@pytest.mark.parametrize(
    "seconds, words",
    [(0.0123, "0.012 s"), (119, "120 s"), (150, "2.5 min"), (1234 * HOUR, "1,200 h"), (1e9, "32 years")],
)
def test_a_duration_has_two_digits(seconds, words):
    assert forecast.duration(seconds) == words
