"""Resuming: edited learners, and the folders of earlier releases."""

import dataclasses
import shutil
import sys
import warnings

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.studies import resuming, spec


@pytest.fixture
def sweep(tmp_path, capsys, monkeypatch):
    """Sweep a study in a copy of the stored folders, as a new process would. Returns the new runs and the messages."""
    for stored in (support.TESTS / "stored").glob("studies*"):
        shutil.copytree(stored, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__py*"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def sweep(name, **options):
        try:
            fp.sweep(tmp_path / f"{name}.toml", tmp_path / name, n_jobs=1, **options)
        finally:
            sys.modules.pop("veteran", None)
        said = capsys.readouterr().err
        return int(said.split(" are to do")[0].split()[-1]), said

    return sweep


def edit(path, old, new):
    assert old in (text := path.read_text())
    path.write_text(text.replace(old, new))


STEADY, IDLE = "veteran:Steady:action=1", ("return rng.", "return 0 * rng.")


def test_shards_before_and_after_an_edit_are_not_mixed(sweep, tmp_path):
    shutil.rmtree(tmp_path / "mixed")
    edit(tmp_path / "mixed.toml", '"pucrl2", "pucrl3", "ppsrl", ', "")
    sweep("mixed", shard="1/2")
    edit(tmp_path / "veteran.py", *IDLE)
    assert "was edited" in sweep("mixed", shard="2/2")[1]
    with pytest.warns(UserWarning, match="1 of its 2 runs"):
        assert not fp.load_study(tmp_path / "mixed").result().visits[..., 1].any()
    assert sweep("mixed")[0] == 1


def test_a_huge_penalty_hides_no_change(tmp_path, mdp):
    rewards = mdp.rewards.copy()
    rewards[0, 0, 0] = -1e15
    study = {"learners": ["optimal"], "horizon": 9, "runs": 1}
    with warnings.catch_warnings(action="ignore"):
        fp.sweep(study | {"model": fp.PeriodicMDP(mdp.transitions, rewards, (-1e15, 2))}, tmp_path, 1)
        rewards[1, 1, 1] += 1e-3
        with pytest.raises(ValueError, match="since changed"):
            fp.sweep(study | {"model": fp.PeriodicMDP(mdp.transitions, rewards, (-1e15, 2))}, tmp_path, 1)


def test_a_dry_run_counts_damaged_runs_and_changes_nothing(sweep, tmp_path):
    shutil.rmtree(tmp_path / "inventory")
    sweep("inventory")
    path = next(tmp_path.glob("inventory/cells/*/*"))
    path.write_bytes(b"")
    assert fp.dry_run(tmp_path / "inventory.toml", tmp_path / "inventory", trials=0).todo == 2 and path.exists()
    assert sweep("inventory")[0] == 2


def test_a_policy_file_lies_beside_the_study_and_counts_by_its_content(sweep, tmp_path):
    (tmp_path / "s.toml").write_text("models = ['cosine']\nlearners = ['fixed:policy=p.csv']\nhorizon = 50\nruns = 2")
    for action, new in ((0, 2), (0, 0), (1, 2)):
        (tmp_path / "p.csv").write_text(f"state,action\n0,{action}\n1,{action}\n")
        assert sweep("s")[0] == new and fp.load_study(tmp_path / "s").result().visits[..., action].sum() == 100


def test_an_edited_learner_is_computed_again_and_its_old_runs_are_kept(sweep, tmp_path):
    shutil.rmtree(tmp_path / "mixed")
    edit(tmp_path / "mixed.toml", '"pucrl2", "pucrl3", "ppsrl"', '"uniform"')
    assert sweep("mixed")[0] == 4 and sweep("mixed")[0] == 0
    edit(tmp_path / "veteran.py", *IDLE)
    new, said = sweep("mixed")
    assert new == 2 and f"{STEADY} are computed again: it was edited" in said and said.count("again") == 1
    study = fp.load_study(tmp_path / "mixed")
    assert not study.result(STEADY).visits[..., 1].any() and study.others()[0].result(STEADY).visits[..., 1].any()
    edit(tmp_path / "veteran.py", *IDLE[::-1])
    assert sweep("mixed")[0] == 0


def test_a_model_that_differs_by_rounding_is_the_same(tmp_path, mdp):
    study = {"learners": ["uniform"], "horizon": 9, "runs": 1}
    paid = np.broadcast_to(mdp.rewards[..., None], mdp.transitions.shape) + np.arange(4) / 10
    for name, rewards in (("means", mdp.rewards), ("by transition", paid)):
        one, other = (fp.PeriodicMDP(mdp.transitions, r, (0, 2)) for r in (rewards, np.nextafter(rewards, 3)))
        assert one.hash != other.hash
        fp.sweep(study | {"model": one}, tmp_path / name, 1)
        assert fp.dry_run(study | {"model": other}, tmp_path / name, trials=0).todo == 0
    means = fp.PeriodicMDP(mdp.transitions, one.rewards, (0, 2))
    with pytest.raises(ValueError, match="since changed"):
        fp.dry_run(study | {"model": means}, tmp_path / name)


def leaking(chance, reward=1.0):
    """State 0 pays nothing, and is left for good with this chance."""
    return fp.PeriodicMDP(np.array([[[[1 - chance, chance]], [[0, 1.0]]]]), [[[0.0], [reward]]], (0, 1))


@pytest.mark.parametrize("then, now", [(1e-14, 9e-14), (1e-16, 2e-16), (1e-12, 1.01e-12), (0.5, 0.5 + 1e-11)])
def test_an_edit_to_a_chance_is_no_rounding(tmp_path, then, now):
    study = {"learners": ["uniform"], "horizon": 9, "runs": 1}
    fp.sweep(study | {"model": leaking(then)}, tmp_path, 1)
    with pytest.raises(ValueError, match="since changed"):
        fp.sweep(study | {"model": leaking(now)}, tmp_path, 1)


def test_a_model_that_differs_in_its_last_digit_plays_the_stored_copy(tmp_path):
    one, other = leaking(0.3, 0.7), leaking(np.nextafter(0.3, 1), np.nextafter(0.7, 1))
    study = {"learners": ["uniform"], "horizon": 1000}
    fp.sweep(study | {"model": one, "runs": 1}, tmp_path, 1)
    result = fp.sweep(study | {"model": other, "runs": 3}, tmp_path, 1).result()
    support.assert_same(result, fp.simulate(one, "uniform", 1000, 3))
    assert result.model_hash == one.hash
    assert not np.array_equal(result.reward, fp.simulate(other, "uniform", 1000, 3).reward)


def test_a_changed_default_is_another_learner():
    learner = fp.learners.make("pucrl2")
    changed = dataclasses.replace(learner, delta=0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(learner), "delta", 0.1)
        patch.setattr(type(learner), "spec", "pucrl2")
        assert spec.learner_digest(changed, {}) != spec.learner_digest(learner, {})


def test_another_release_is_computed_again(sweep, monkeypatch):
    assert sweep("several")[0] == 4 and sweep("several")[0] == 0
    monkeypatch.setattr(resuming, "__version__", "99.0")
    assert sweep("several")[0] == 4


STORED = {path.stem: path for path in (support.TESTS / "stored").glob("studies*/*.toml")}


@pytest.mark.parametrize("name", sorted(STORED))
def test_every_stored_folder_opens_whole(name):
    folder = STORED[name].with_suffix("")
    study = fp.load_study(folder)
    for cell in study.cells:
        for instance, key in enumerate(cell.keys):
            result = study.result(cell, instance)
            with np.load(folder / "cells" / key / "0-2.npz") as file:
                stored = np.concatenate([file[block] for block in file.files if block[0].isdigit()])
            np.testing.assert_array_equal(result.regret, stored["regret"])
            assert result.visits.sum() == 2 * 200 and result.learner == cell.learner
    assert len(study.to_pandas()) == 2 * sum(len(cell.keys) for cell in study.cells)
    assert [other.runs for other in study.others()] == ([1] if name == "instances" else [])


def test_old_cells_are_named_for_what_they_were():
    study = fp.load_study(STORED["defaults"].with_suffix(""))
    doubling, unknown, vanishing = (cell.learner for cell in study.cells)
    assert study.study["learners"] == [doubling, unknown, vanishing]
    with pytest.raises(ValueError, match="unknown learner 'ppsrl'.*rule=doubling"):
        study.result("ppsrl")
    assert study.result(doubling).learner == doubling == "ppsrl:rule=doubling"
    assert unknown == "pucrl2:period=unknown,max_period=32,release=0.2.0" and "release=" in vanishing


@pytest.mark.parametrize("name, runs", [("inventory", 2), ("storage", 2), ("several", 4)])
def test_an_old_folder_is_computed_again_and_loses_nothing(sweep, tmp_path, name, runs):
    before = fp.load_study(tmp_path / name).to_pandas(curves=True)
    new, said = sweep(name)
    study = fp.load_study(tmp_path / name)
    (old,) = study.others()
    assert new == runs and f"of fastpmdp {old.version}" in said and str(old.folder) in said
    assert {study.result(cell).version for cell in study.cells} == {fp.__version__}
    assert fp.load_study(old.folder).to_pandas(curves=True).equals(before)
    new, said = sweep(name)
    assert new == 0 and "again" not in said


READER = """
from types import SimpleNamespace
import numpy as np

CFG = SimpleNamespace(action=0)

class Own:
    def plan(self, stats, rng):
        return np.full(stats.shape[:2], CFG.action)
"""


def test_an_edited_value_that_a_learner_reads_is_computed_again(sweep, tmp_path):
    (tmp_path / "s.toml").write_text("models = ['cosine']\nlearners = ['veteran:Own']\nhorizon = 50\nruns = 2")
    for action, new in ((0, 2), (0, 0), (1, 2), (0, 0)):
        (tmp_path / "veteran.py").write_text(READER.replace("action=0", f"action={action}"))
        assert sweep("s")[0] == new and fp.load_study(tmp_path / "s").result().visits[..., action].sum() == 100
