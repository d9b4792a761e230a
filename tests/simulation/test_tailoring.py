"""A tailored learner plays as the learner that it makes, under its own name."""

import functools
import sys

import joblib
import pytest

import fastpmdp as fp
from fastpmdp.cli import main
from support import Random, assert_same

MINE = """
import fastpmdp as fp

class Steady:
    def __init__(self, action):
        self.action = action

    def plan(self, stats, rng):
        return 0 * stats.visits[..., 0] + self.action

@fp.tailored
def careful(model, horizon, power=1):
    return fp.learners.PUCRL2(delta=1 / horizon**power, scale=1 / model.period)

@fp.tailored
def steady(model, horizon):
    return Steady(model.period % 2)
"""


@fp.tailored
def careful(model, horizon, power=1):
    return fp.learners.PUCRL2(delta=1 / horizon**power, scale=model.period / 10)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "tailor.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("tailor", None)


def swept(plan, folder, jobs=1):
    return fp.sweep({"models": ["cosine"], "horizon": 100, "runs": 2} | plan, folder, n_jobs=jobs, progress=False)


def test_it_plays_as_what_it_makes(mdp, tmp_path):
    spec = "pucrl2:delta=0.001,scale=0.3"
    plain = fp.simulate(mdp, spec, 1000, runs=2)
    fp.simulate(mdp, careful, 1000, runs=2).save(tmp_path / "result.npz")
    for result in (fp.load(tmp_path / "result.npz"), fp.trace(mdp, careful, 1000).result):
        assert_same(result, plain, slice(result.runs))
        assert (result.learner, result.tailored, plain.tailored) == ("careful", spec, None)
        assert result.settings["options"] == plain.settings["options"]
    assert careful(mdp, 1000).spec == spec
    assert fp.simulate(mdp, careful(power=2), 10, runs=1).learner == "careful:power=2"
    fp.check_learner(fp.tailored(lambda model, horizon: Random(period=model.period)), [mdp])


def test_it_is_called_once_for_all_runs(mdp):
    calls = []

    def counted(model, horizon):
        calls.append(horizon)
        return "uniform"

    with joblib.parallel_config("threading"):
        fp.simulate(mdp, fp.tailored(counted), 1e3, runs=4, n_jobs=2)
    assert calls == [1000] and isinstance(calls[0], int)


def nested(model, horizon):
    return next(f"pucrl2:delta={1 / horizon}" for _ in range(1))


def unread(model, horizon):
    del horizon
    return "pucrl2"


@pytest.mark.parametrize(
    "function, reads",
    [
        (careful, True),
        (nested, True),
        (lambda m, t: nested(m, t), True),
        (lambda *problem: nested(*problem), True),
        (functools.partial(nested), True),
        (unread, False),
        (lambda model, horizon: f"pucrl2:scale={model.period}", False),
    ],
)
def test_results_say_whether_it_follows_the_horizon(mdp, function, reads):
    settings = fp.simulate(mdp, fp.tailored(function), 10, runs=1).settings
    assert settings.get("tailored_to_horizon", False) == reads


def test_notes_go_by_what_was_made(mdp):
    assert not fp.simulate(mdp, fp.tailored(lambda model, horizon: "uniform"), 1e4, runs=2).notes()


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda model, horizon: None, "horizon of 10, returned None"),
        (lambda model, horizon: "pucrl22", "returned 'pucrl22'.*pucrl2"),
        (lambda model, horizon: careful, "not made yet"),
        (lambda model, horizon: 1 / 0, "failed: ZeroDivisionError"),
        (lambda model, horizon: fp.learners.PUCRL2(delta=horizon), "failed: .*delta"),
        (lambda model, horizon, size: "pucrl2", "size"),
        (lambda model: "pucrl2", r"function of \(model, horizon\)"),
        ("pucrl2", r"function of \(model, horizon\)"),
    ],
)
def test_a_slip_is_named(mdp, function, words):
    with pytest.raises(fp.InputError, match=words):
        fp.simulate(mdp, fp.tailored(function), 10, runs=1)


def test_cells_keep_its_name_and_have_the_keys_of_what_was_made(tmp_path):
    grid = {"period": [2, 5], "learner.power": [1, 2]}
    study = swept({"learners": [careful, "pucrl2:delta=0.01,scale=0.5"], "grid": grid}, tmp_path)
    cells = study.select("careful")
    assert len({cell.keys[0] for cell in cells}) == 4
    assert cells[2].keys == study.select("pucrl2:delta=0.01,scale=0.5", period=5)[0].keys
    assert study.result("careful", period=2, learner_power=2).tailored == "pucrl2:delta=0.0001,scale=0.2"


def test_an_edit_computes_only_the_cells_that_it_changes(tmp_path):
    grid = {"period": [2, 5]}
    first = swept({"learners": [fp.tailored(lambda m, t: "pucrl2")], "grid": grid}, tmp_path)
    edited = fp.tailored(lambda m, t: "pucrl2" if m.period == 2 else "ucrl2")
    second = swept({"learners": [edited], "grid": grid}, tmp_path)
    assert [one.keys == other.keys for one, other in zip(first.cells, second.cells, strict=True)] == [True, False]


def test_two_lambdas_are_told_apart(tmp_path):
    study = swept({"learners": [fp.tailored(lambda m, t: "uniform"), fp.tailored(lambda m, t: "optimal")]}, tmp_path)
    assert [study.result(label).tailored for label in study.study["learners"]] == ["uniform", "optimal"]


def test_specs_work_with_several_workers_and_on_the_command_line(mine, capsys):
    study = swept({"learners": ["tailor:careful:power=2", "tailor:steady"], "grid": {"period": [2, 3]}}, "out", jobs=2)
    for period in (2, 3):
        assert study.result("tailor:steady", period=period).visits[..., 1 - period % 2].sum() == 0
    assert main(["run", "cosine:period=2", "tailor:careful:power=2", "--horizon=100", "--runs=2", "--out=run"]) == 0
    assert "tailor:careful:power=2" in capsys.readouterr().out
    assert_same(fp.load("run/1-careful.npz"), study.result("tailor:careful:power=2", period=2))
