"""Resuming: edited learners, and the folders of earlier releases."""

import json
import shutil
import sys
import warnings

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.studies import store
from fastpmdp.studies.sweeping import estimate


@pytest.fixture
def sweep(tmp_path, capsys, monkeypatch):
    """Sweep a study in a copy of the stored folders, as a new process would. Returns the new runs and the messages."""
    shutil.copytree(
        support.TESTS / "stored" / "studies1", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__py*")
    )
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


def test_an_old_folder_resumes_but_for_psrl(sweep, tmp_path):
    before = fp.load_study(tmp_path / "mixed")
    old = {cell.learner: before.result(cell) for cell in before.cells}
    new, said = sweep("mixed")
    assert new == 2 and "The cells of ppsrl are computed again" in said and said.count("again") == 1
    after = fp.load_study(tmp_path / "mixed")
    for learner in old.keys() - {"ppsrl"}:
        support.assert_same(after.result(learner), old[learner])
        assert after.result(learner).version == "0.1.0"
    assert after.result("ppsrl").version == fp.__version__
    new, said = sweep("mixed")
    assert new == 0 and "again" not in said


def test_runs_keep_the_version_that_made_them(sweep, tmp_path):
    for runs in (3, 4):
        edit(tmp_path / "inventory.toml", f"runs = {runs - 1}", f"runs = {runs}")
        assert sweep("inventory")[0] == 1
    result = fp.load_study(tmp_path / "inventory").result()
    assert result.version == f"0.1.0, {fp.__version__}"
    assert {path.name for path in tmp_path.glob("inventory/cells/*/*")} == {"0-2.npz", "2-4.npz"}
    direct = fp.simulate("inventory:capacity=2", "pucrl2", 200, 4, checkpoints=3, engine="step")
    np.testing.assert_array_equal(result.visits, direct.visits)


def test_an_old_learner_is_protected_from_its_first_resume_on(sweep, tmp_path):
    edit(tmp_path / "mixed.toml", '"ppsrl", ', "")
    assert sweep("mixed")[0] == 0
    edit(tmp_path / "veteran.py", "class Steady:", "class Steady:  # a comment is no edit")
    assert sweep("mixed")[0] == 0
    edit(tmp_path / "veteran.py", *IDLE)
    new, said = sweep("mixed")
    assert new == 2 and f"{STEADY} are computed again: it was edited" in said
    assert not fp.load_study(tmp_path / "mixed").result(STEADY).visits[..., 1].any()
    edit(tmp_path / "veteran.py", *IDLE[::-1])
    assert sweep("mixed")[0] == 0 and fp.load_study(tmp_path / "mixed").result(STEADY).version == "0.1.0"


def test_shards_before_and_after_an_edit_are_not_mixed(sweep, tmp_path):
    shutil.rmtree(tmp_path / "mixed")
    edit(tmp_path / "mixed.toml", '"pucrl2", "pucrl3", "ppsrl", ', "")
    sweep("mixed", shard="1/2")
    edit(tmp_path / "veteran.py", *IDLE)
    assert "was edited" in sweep("mixed", shard="2/2")[1]
    with pytest.warns(UserWarning, match="1 of its 2 runs"):
        assert not fp.load_study(tmp_path / "mixed").result().visits[..., 1].any()
    assert sweep("mixed")[0] == 1


def test_runs_that_a_subclass_stored_as_its_parents_are_not_kept(sweep, tmp_path):
    new, said = sweep("subclass")
    assert new == 4 and said.count("did not keep the runs of a subclass apart") == 2
    assert sweep("subclass")[0] == 0
    direct = fp.simulate("cosine", "pucrl2", 200, 2, checkpoints=3, engine="step")
    support.assert_same(fp.load_study(tmp_path / "subclass").result("pucrl2"), direct)


def test_a_subclass_with_a_name_of_its_own_is_kept_until_it_is_edited(sweep, tmp_path):
    assert sweep("named")[0] == sweep("named")[0] == 0
    for old, changed in (("0.02", "0.03"), ("0.03", "0.04")):
        edit(tmp_path / "veteran.py", old, changed)
        new, said = sweep("named")
        assert new == 2 and "it was edited" in said


def test_a_huge_penalty_hides_no_change(tmp_path, mdp):
    rewards = mdp.rewards.copy()
    rewards[0, 0, 0] = -1e15
    study = {"learners": ["optimal"], "horizon": 9, "runs": 1}
    with warnings.catch_warnings(action="ignore"):
        fp.sweep(study | {"model": fp.PeriodicMDP(mdp.transitions, rewards, (-1e15, 2))}, tmp_path, 1)
        rewards[1, 1, 1] += 1e-3
        with pytest.raises(ValueError, match="since changed"):
            fp.sweep(study | {"model": fp.PeriodicMDP(mdp.transitions, rewards, (-1e15, 2))}, tmp_path, 1)


@pytest.mark.parametrize("copy", [True, False])
def test_a_model_that_differs_by_rounding_is_the_same(sweep, tmp_path, copy):
    if not copy:
        shutil.rmtree(tmp_path / "storage/models")
    assert fp.load_study(tmp_path / "storage").result().model_hash != fp.models.storage(capacity=1).hash
    assert sweep("storage")[0] == sweep("storage")[0] == 0


@pytest.mark.parametrize("copy", [True, False])
def test_a_model_that_differs_by_more_is_not(sweep, tmp_path, monkeypatch, copy):
    if not copy:
        shutil.rmtree(tmp_path / "storage/models")
    changed = fp.models.storage(capacity=1, failure=0.0501)
    monkeypatch.setattr(fp.models, "build", lambda *_: changed)
    with pytest.raises(ValueError, match="since changed"):
        sweep("storage")


def test_blocks_with_different_fields_merge_and_load(tmp_path):
    folder = store.Store(tmp_path)
    for first, names in enumerate((["episodes"], ["episodes", "later"])):
        folder.save("key", first, store.pack(dict.fromkeys(names, np.array([first]))), {"version": "1"})
    folder.merge("key", 2)
    assert list(folder.files("key").values()) == [range(2)]
    assert [len(block.dtype) for *_, block in folder.blocks("key", range(2), {})] == [1, 2]


def test_a_dry_run_counts_damaged_runs_and_changes_nothing(sweep, tmp_path):
    path = next(tmp_path.glob("inventory/cells/*/*"))
    path.write_bytes(b"")
    assert "of which 2 runs" in estimate(tmp_path / "inventory.toml", tmp_path / "inventory") and path.exists()
    assert sweep("inventory")[0] == 2


def test_a_policy_file_lies_beside_the_study_and_counts_by_its_content(sweep, tmp_path):
    (tmp_path / "s.toml").write_text("models = ['cosine']\nlearners = ['fixed:policy=p.csv']\nhorizon = 50\nruns = 2")
    for action, new in ((0, 2), (0, 0), (1, 2)):
        (tmp_path / "p.csv").write_text(f"state,action\n0,{action}\n1,{action}\n")
        assert sweep("s")[0] == new and fp.load_study(tmp_path / "s").result().visits[..., action].sum() == 100


def test_the_stored_folder_of_format_2_opens_and_resumes(sweep, tmp_path):
    shutil.copytree(support.TESTS / "stored" / "studies2", tmp_path, dirs_exist_ok=True)
    assert json.loads((tmp_path / "several/study.json").read_text())["format_version"] == 2
    result = fp.load_study(tmp_path / "several").result("pucrl2", model="riverswim:states=4", period=3)
    support.assert_same(
        result, fp.simulate("riverswim:states=4,period=3", "pucrl2", 200, 2, checkpoints=3, engine="step")
    )
    assert sweep("several")[0] == 0 and result.version == "0.2.0"
