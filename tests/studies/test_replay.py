"""`study.trace` plays the very run that is stored, or refuses."""

import shutil

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.simulation.result import PER_RUN

PLAN = {
    "learners": ["pucrl2", "ppsrl"],
    "model": {"name": "garnet", "states": 4, "actions": 2, "seed": 5, "noise": "bernoulli"},
    "runs": 3,
    "instances": 2,
    "seed": 7,
    "checkpoints": [10, 50, 1e6],
    "grid": {"period": [2, 3], "learner.delta": [0.1, 0.5], "horizon": [300, 1e7]},
}


def swept(plan, folder):
    return fp.sweep(plan, folder, n_jobs=1, progress=False)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return swept(PLAN, tmp_path_factory.mktemp("study"))


def assert_is_run(trace, result, run):
    assert trace.result.learner == result.learner and trace.starts.size == result.episodes[run]
    for name in PER_RUN:
        np.testing.assert_array_equal(getattr(trace.result, name)[0], getattr(result, name)[run])


def test_every_cell_is_played_as_stored(study):
    for cell in study.cells:
        assert_is_run(study.trace(cell, run=2, instance=1), study.result(cell, instance=1), 2)
    place = {"instance": 1, "period": 3, "horizon": 300, "learner_delta": 0.5}
    trace = study.trace("pucrl2", run=1, log=True, stats=True, **place)
    assert_is_run(trace, study.result("pucrl2", **place), 1)
    assert trace.log["step"].size == 300 and trace.covered.all()


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"learner": None}, "3 cells match.*learner: pucrl2, ppsrl; learner.delta: 0.1, 0.5$"),
        ({"period": 4}, "0 cells match.*period: 2, 3"),
        ({"learner": "psrl"}, "ppsrl"),
        ({"instance": None}, "2 instances: give instance, from 0 to 1"),
        ({"instance": 2}, "instance"),
        ({"run": 3}, "run must be"),
        ({"model": "garnet:seed=6"}, "not that of ppsrl at period=2"),
        ({"perod": 2}, "period"),
    ],
)
def test_a_slip_gets_the_choices(study, arguments, words):
    with pytest.raises(fp.InputError, match=words):
        study.trace(**{"learner": "ppsrl", "instance": 0, "period": 2, "horizon": 300} | arguments)


def test_a_built_in_model_that_the_folder_lacks_is_built_again(study, tmp_path):
    shutil.copytree(study.folder, tmp_path / "bare", ignore=shutil.ignore_patterns("models"))
    bare, place = fp.load_study(tmp_path / "bare"), {"instance": 1, "horizon": 300}
    stored = study.result("ppsrl", period=3, **place)
    assert_is_run(bare.trace("ppsrl", period=3, **place), stored, 0)
    assert_is_run(bare.trace("ppsrl", period=3, model=fp.models.garnet, **place), stored, 0)
    assert_is_run(bare.trace("ppsrl", model=fp.models.garnet(4, 2, 3, seed=6, noise="bernoulli"), **place), stored, 0)


def test_it_takes_what_the_folder_lacks(mdp, tmp_path):
    own = [support.Greedy, support.Random(period=2), "support:Varied"]
    plan = {"models": {"mine": mdp, "made": support.labelled}, "learners": own, "horizon": 200, "runs": 2}
    study = swept(plan | {"grid": {"learner.epsilon": [0.3]}}, tmp_path)
    shutil.rmtree(tmp_path / "models")
    for given, label in zip([*own, support.Varied], [*study.study["learners"], "support:Varied"], strict=True):
        assert_is_run(study.trace(given, run=1, model=mdp), study.result(label, model="mine"), 1)
    assert_is_run(study.trace(own[2], model=support.labelled), study.result(own[2], model="made"), 0)
    with pytest.raises(fp.InputError, match="lacks the model of .* as model="):
        study.trace(own[2], model="mine")
    with pytest.raises(fp.InputError, match="none of mine, made"):
        study.trace(own[2], model="mien")
    with pytest.raises(fp.InputError, match="lacks the learner .* class or object"):
        study.trace("Greedy", model=mdp)
    with pytest.raises(fp.InputError, match="lacks the learner"):  # a folder alone never has code imported
        study.trace(study.select(own[2], model="mine")[0], model=mdp)


def test_a_tailored_learner_needs_no_function_if_it_made_a_built_in_one(mdp, tmp_path):
    made = [fp.tailored(lambda m, t: f"pucrl2:delta={1 / t}"), fp.tailored(lambda m, t: support.Random())]
    study = swept({"model": mdp, "learners": made, "horizon": 200, "runs": 1}, tmp_path)
    first, second = study.study["learners"]
    assert_is_run(study.trace(first), study.result(first), 0)
    assert_is_run(study.trace(made[1]), study.result(second), 0)


def test_a_run_that_comes_out_otherwise_or_is_missing_is_refused(mdp, tmp_path):
    plan = {"model": mdp, "learners": [support.Random()], "horizon": 200, "runs": 2}
    study = fp.sweep(plan, tmp_path, n_jobs=1, shard="1/2", progress=False)
    stored = next(study.blocks(study.cells[0], 0))[1].start

    class Random(support.Varied):
        pass

    with pytest.raises(fp.InputError, match="does not come out as stored, in .*visits.*learner has changed"):
        study.trace(Random(), run=stored)
    with pytest.raises(fp.InputError, match="is not stored"):
        study.trace(support.Random(), run=1 - stored)
