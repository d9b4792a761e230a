"""Studies of models that change, and of learners that forget."""

import shutil
import sys

import numpy as np
import pytest

import fastpmdp as fp
import support
from support import assert_same

MINE = """
import fastpmdp as fp
import support

drift = fp.Changing(["cosine", "cosine:vp=0.8"], at=[70])
forgetful = fp.forgetting(support.Random(), restart=50)

def shifted(shift=1):
    return fp.models.shifting_cosine(shift=shift)

@fp.tailored
def in_step(model, horizon):
    return fp.forgetting(support.Random(), restart=horizon // len(model.pieces))
"""


def swept(plan, folder, jobs=1):
    return fp.sweep({"learners": ["pucrl2"], "runs": 2} | plan, folder, n_jobs=jobs, progress=False)


def test_a_grid_over_a_family_and_the_horizon_plays_as_simulate(tmp_path):
    plan = {"models": ["shifting_cosine:period=4", "cosine"], "grid": {"changes": [0, 3], "horizon": [100, 1e7]}}
    study = swept(plan | {"learners": ["pucrl2", "optimal"]}, tmp_path)
    assert len(list(tmp_path.glob("models/*.npz"))) == 3
    for cell in study.select(model="shifting_cosine:period=4"):
        model = fp.models.shifting_cosine(4, cell.point["changes"])
        stored, direct = study.result(cell), fp.simulate(model, cell.learner, cell.point["horizon"], runs=2)
        assert_same(stored, direct)
        assert stored.changes == model.changes(stored.horizon) and stored.gains == direct.gains
        assert study.trace(cell, run=1).result.changes == stored.changes
    assert fp.dry_run(plan | {"learners": ["pucrl2"], "runs": 3}, tmp_path).todo == 6


def uneven(seed=0):
    return fp.Changing([fp.models.garnet(4, 2, 3, seed=seed + k) for k in (0, 9)], at=[30 + 40 * seed])


def test_pooled_instances_have_the_mean_gain_of_each_stretch(tmp_path):
    study = swept({"models": [uneven], "instances": 2, "horizon": 100}, tmp_path)
    (a, b), (c, d), pooled = study.result(instance=0).gains, study.result(instance=1).gains, study.result()
    assert pooled.changes == (30, 70)
    assert pooled.gains == pytest.approx([(a + c) / 2, (b + c) / 2, (b + d) / 2])
    assert pooled.gain == pytest.approx(np.dot(pooled.gains, [0.3, 0.4, 0.3]))


def test_an_instance_is_traced_with_or_without_its_copy(tmp_path):
    study = swept({"model": {"name": "changing_garnet", "states": 3}, "instances": 2, "horizon": 500}, tmp_path)
    assert study.result(instance=1).model_hash == fp.models.changing_garnet(3, seed=1).hash
    first = study.trace(run=1, instance=1)
    shutil.rmtree(tmp_path / "models")
    assert_same(study.trace(run=1, instance=1).result, first.result)


def test_a_folder_tells_rounding_from_an_edit(tmp_path):
    def plan(error=0.0, at=40):
        base = fp.models.cosine()
        second = fp.PeriodicMDP(base.transitions, base.rewards * (0.5 + error), base.reward_range)
        return {"model": fp.Changing([base, second], at=[at]), "learners": ["pucrl2"], "horizon": 100, "runs": 2}

    swept(plan(), tmp_path)
    assert plan(1e-15)["model"].hash != plan()["model"].hash and fp.dry_run(plan(1e-15), tmp_path).todo == 0
    for edited in (plan(1e-6), plan(at=41), plan() | {"model": fp.models.cosine()}):
        with pytest.raises(fp.InputError, match="have since changed"):
            swept(edited, tmp_path)


def test_a_grid_holds_every_way_to_restart(tmp_path):
    grid = {"learner.restart": [100, "detect", "jaksch"]}
    study = swept(
        {"models": ["shifting_cosine"], "learners": ["pucrl2:changes=3"], "horizon": 400, "grid": grid}, tmp_path
    )
    for cell, options in zip(study.cells, ["100", "detect", "jaksch,changes=3"], strict=True):
        direct = fp.simulate("shifting_cosine", f"pucrl2:restart={options}", 400, runs=2)
        assert_same(study.result(cell), direct)
        assert study.trace(cell).restarts.size == direct.restarts[0]


def test_a_grids_lengths_are_spelled_as_whole_numbers(tmp_path):
    grid = {"learner.restart": [1e2, 2.5e6]}
    study = swept({"model": {"name": "cosine"}, "learners": ["pucrl2"], "horizon": 400, "grid": grid}, tmp_path)
    assert str(study.cells) == "[pucrl2 at learner.restart=100, pucrl2 at learner.restart=2.5e6]"
    table = fp.compare(study, tune=False, labels={"pucrl2:restart=100": "Often"})
    assert {row["learner"] for row in table.rows} == {"Often", "pucrl2:restart=2.5e6"}
    assert "pucrl2:restart=100: 3" in fp.report(study, figures=False, progress=False)


def test_forgetful_objects_and_fixed_policies_have_their_own_cells(tmp_path):
    own = [fp.forgetting(support.Random(period=8), restart=length) for length in (50, 100)]
    fixed = fp.learners.Fixed(np.ones((8, 2), int))
    plan = {"models": ["shifting_cosine"], "learners": [*own, fixed, "pucrl2"], "horizon": 400}
    study = swept(plan | {"grid": {"learner.window": [64, 128]}}, tmp_path)
    assert [study.result(cell).restarts[0] for cell in study.cells] == [7, 3, 0, 0, 0]
    assert study.trace(own[1]).restarts.tolist() == [100, 200, 300] and study.trace(fixed).result.changes
    assert len({cell.keys[0] for cell in study.cells}) == 5


def test_a_study_file_names_objects_for_several_workers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "drifting", raising=False)
    (tmp_path / "drifting.py").write_text(MINE)
    fp.models.shifting_cosine(changes=1).save(tmp_path / "saved.npz")
    (path := tmp_path / "study.toml").write_text(
        'learners = ["drifting:forgetful", "drifting:in_step"]\nhorizon = 200\nruns = 2\n'
        'models = ["drifting:drift", "drifting:shifted:shift=2", "saved.npz"]'
    )
    study = fp.sweep(path, tmp_path / "out", n_jobs=2, progress=False)
    assert [study.result(cell).restarts[0] for cell in study.cells] == [3, 1, 3, 3, 3, 1]
    direct = fp.simulate("drifting:drift", "drifting:forgetful", 200, runs=2)
    assert_same(study.result("drifting:forgetful", model="drifting:drift"), direct)
    assert study.trace("drifting:in_step", model="saved.npz").restarts.tolist() == [100]
    assert fp.dry_run(path, tmp_path / "out", n_jobs=1).todo == 0
    with pytest.raises(fp.InputError, match="forgetful option 'restart'"):
        fp.learners.make("drifting:forgetful:restart=9")
