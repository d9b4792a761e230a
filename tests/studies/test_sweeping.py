"""Studies in one process: the grid, resuming, refusals and damage."""

import errno
import io
import json
import shutil
import zipfile

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.cli import main
from fastpmdp.studies import folder, worker

STUDY = {
    "learners": ["pucrl2", "uniform"],
    "horizon": 500,
    "runs": 6,
    "seed": 3,
    "model": {"name": "garnet", "states": 4, "actions": 2},
    "grid": {"period": [2, 3]},
}


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Sweep into one folder in blocks of two runs, and return how many runs were played."""
    played, play = [], worker.play

    def counting(*arguments):
        outcome = play(*arguments)
        played.append(0 if isinstance(outcome, str) else len(outcome.arrays["episodes"]))
        return outcome

    def sweep(change=None, **options):
        played.clear()
        fp.sweep(STUDY | (change or {}), tmp_path / "out", n_jobs=1, **options)
        return sum(played)

    monkeypatch.setattr(worker, "play", counting)
    monkeypatch.setattr(worker, "BLOCK_BYTES", 11_000)
    return sweep


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_complete(folder, runs=6):
    study = fp.load_study(folder)
    for cell in study.cells:
        direct = fp.simulate(fp.models.garnet(4, 2, cell.point["period"]), cell.learner, 500, runs, seed=3)
        support.assert_same(study.result(cell), direct)
        assert study.result(cell).settings == direct.settings


def test_only_what_is_new_is_computed(sweep, tmp_path):
    assert sweep() == 24 and sweep() == 0
    assert sweep({"runs": 9}) == 12 and sweep({"runs": 4}) == 0
    assert_complete(tmp_path / "out", 4)
    more = {"runs": 9, "learners": ["optimal", "uniform", "pucrl2", "pucrl2:delta=0.05"], "grid": {"period": [5, 3, 2]}}
    assert sweep(more) == 9 * (9 - 4)
    assert_complete(tmp_path / "out", 9)
    assert len(list(tmp_path.glob("out/cells/*/*"))) == 9


def test_shards_share_the_runs_out(sweep, tmp_path):
    counts = [sweep(shard=f"{i}/4") for i in (3, 1, 4, 2)]
    assert counts == [6] * 4 and sweep() == 0
    assert_complete(tmp_path / "out")


@pytest.mark.parametrize("key", ['"learner.delta"', "learner.delta"])
def test_a_toml_file_with_learner_options_cycles_and_a_model_file(tmp_path, mdp, key):
    mdp.save(tmp_path / "mine.csv")
    text = f"learners = ['pucrl2', 'uniform']\nruns = 2\n[model]\nfile = 'mine.csv'\n[grid]\n{key} = [0.1, 0.5]\n"
    (tmp_path / "s.toml").write_bytes(("\ufeff" + text + "cycles = [1e2, 200]").replace("\n", "\r\n").encode())
    study = fp.sweep(tmp_path / "s.toml", tmp_path / "out", n_jobs=1)
    assert len(study.cells) == 6
    support.assert_same(
        study.result("pucrl2", learner_delta=0.5, cycles=200), fp.simulate(mdp, "pucrl2:delta=0.5", 600, 2)
    )
    table = study.to_pandas()
    assert len(table) == 12 and table["learner.delta"].isna().sum() == 4 and set(table["horizon"]) == {300, 600}
    curves = study.to_pandas(curves=True)
    np.testing.assert_array_equal(curves[curves.t == curves.horizon].regret, table.regret)

    before = contents(tmp_path / "out")
    fp.models.garnet(4, 2, 3, seed=9).save(tmp_path / "mine.csv")
    with pytest.raises(ValueError, match="since changed"):
        fp.sweep(tmp_path / "s.toml", tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_instances_are_other_models_on_other_streams(sweep, tmp_path):
    sweep()
    assert sweep({"instances": 2}) == 24
    second = fp.load_study(tmp_path / "out").result("pucrl2", instance=1, period=3)
    support.assert_same(second, fp.simulate(fp.models.garnet(4, 2, 3, seed=1), "pucrl2", 500, 6, seed=3 + 2**64))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"seed": 4}, "seed 3"),
        ({"model": {"name": "garnet", "states": 4, "actions": 3}}, "actions was 2"),
        ({"model": {"name": "garnet", "states": 4, "actions": 2, "seed": 1}}, "seed was 0"),
        ({"model": {"name": "cosine"}}, "another model"),
    ],
)
def test_another_studys_folder_is_refused_untouched(sweep, tmp_path, change, message):
    sweep()
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        sweep(change)
    assert contents(tmp_path) == before


def test_a_fixed_option_can_join_the_grid(sweep):
    sweep()
    assert sweep({"grid": {"period": [2, 3], "actions": [2, 3]}}) == 24


def test_a_newer_format_is_left_alone(sweep, tmp_path):
    sweep()
    path = next(tmp_path.glob("out/cells/*/*.npz"))
    with np.load(path) as stored:
        arrays = dict(stored)
    np.savez(path, **arrays | {"format_version": folder.FORMAT + 1})
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"format version {folder.FORMAT + 1}"):
        sweep()
    assert contents(tmp_path) == before


def flipped(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: data[: len(data) // 2], flipped])
@pytest.mark.parametrize("pattern, lost", [("cells/*/*", 6), ("study.json", 0), ("models/*", 0)])
def test_a_damaged_file_is_reported_and_made_again(sweep, tmp_path, capsys, pattern, lost, spoil):
    sweep()
    path = next((tmp_path / "out").glob(pattern))
    path.write_bytes(spoil(path.read_bytes()))
    assert sweep() == lost
    assert any("damaged" in line and path.name in line for line in capsys.readouterr().err.splitlines())
    assert_complete(tmp_path / "out")
    assert sweep() == 0 and "damaged" not in capsys.readouterr().err


def test_a_failing_cell_does_not_stop_the_rest(sweep, tmp_path):
    with pytest.raises(fp.SweepError, match=r"support:FailsAtThree at period=3.*no luck.*support.py:\d+") as caught:
        sweep({"learners": ["support:FailsAtThree", "uniform"]})
    assert len(caught.value.failures) == 1
    with pytest.warns(UserWarning, match="18 of its 24 runs"):
        assert len(fp.load_study(tmp_path / "out").to_pandas()) == 18


@pytest.mark.parametrize("shard", ["0/2", "3/2", "half", (1, 0)])
def test_a_bad_shard(sweep, shard):
    with pytest.raises(ValueError, match="shard"):
        sweep(shard=shard)


def test_a_dry_run(sweep, tmp_path, capsys):
    for name, runs in (("small", "160"), ("large", "24,000")):
        study = str(support.TESTS.parent / f"examples/{name}.toml")
        assert main(["sweep", study, "--dry-run", "--trials=0", "--out", str(tmp_path)]) == 0
        assert capsys.readouterr().out.startswith(f"{runs} runs") and not list(tmp_path.iterdir())
    sweep()
    assert "of which 4 runs" in (text := str(fp.dry_run(STUDY | {"runs": 7}, tmp_path / "out"))) and "disk" in text
    assert json.loads((tmp_path / "out/study.json").read_text())["format_version"] == folder.FORMAT


def test_all_instances_are_pooled_unless_one_is_named(sweep, tmp_path):
    sweep({"instances": 3})
    study = fp.load_study(tmp_path / "out")
    pooled = study.result("pucrl2", period=3)
    each = [study.result("pucrl2", instance=i, period=3) for i in range(3)]
    np.testing.assert_array_equal(pooled.regret, np.concatenate([result.regret for result in each]))
    assert pooled.settings["instances"] == [6, 6, 6] and "instances" not in each[0].settings
    assert pooled.gain == pytest.approx(np.mean([result.gain for result in each]))
    assert pooled.model_hash not in {result.model_hash for result in each}

    shutil.rmtree(tmp_path / "out/cells" / study.select("pucrl2", period=3)[0].keys[0])
    with pytest.warns(UserWarning, match="12 of its 18 runs"):
        assert study.result("pucrl2", period=3).gain == pytest.approx((each[1].gain + each[2].gain) / 2)


def test_instances_of_different_sizes_are_not_pooled(tmp_path):
    study = {"models": [lambda seed=0: fp.models.cosine(2 + seed)], "learners": ["uniform"], "horizon": 9}
    with pytest.raises(fp.InputError, match="give instance"):
        fp.sweep(study | {"instances": 2, "runs": 1}, tmp_path, 1).result()


@pytest.mark.parametrize(
    "other",
    [
        {"learners": ["optimal"]},
        {"horizon": 70},
        {"seed": 4},
        {"model": {"name": "cosine"}},
        {"model": {"name": "garnet", "states": 5, "actions": 2}},
    ],
)
def test_two_sweeps_that_begin_at_once_each_get_their_own(tmp_path, monkeypatch, other):
    """The second runs from start to end just before the first saves anything."""
    found = {}
    save = folder.Store.save

    def interrupted(*arguments):
        monkeypatch.setattr(folder.Store, "save", save)
        found["second"] = fp.sweep(STUDY | other, tmp_path / "both", 1)
        save(*arguments)

    monkeypatch.setattr(folder.Store, "save", interrupted)
    found["first"] = fp.sweep(STUDY, tmp_path / "both", 1)
    assert found["second"].folder == tmp_path / "both" != found["first"].folder
    for name, study in (("first", STUDY), ("second", STUDY | other)):
        alone = fp.sweep(study, tmp_path / name, 1).to_pandas()
        assert found[name].to_pandas().equals(alone)
        assert fp.load_study(found[name].folder).to_pandas().equals(alone)
        assert fp.dry_run(study, tmp_path / "both", trials=0).todo == 0


def test_an_earlier_study_of_the_folder_stays_open(sweep, tmp_path):
    sweep()
    sweep({"learners": ["optimal"]})
    (earlier,) = fp.load_study(tmp_path / "out").others()
    assert earlier.study["learners"] == STUDY["learners"]
    assert_complete(earlier.folder)


def test_a_users_file_in_the_folder_is_not_lost(sweep, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/study.json").write_text("mine")
    sweep()
    assert b"mine" in contents(tmp_path / "out").values()


class Flaky(io.FileIO):
    """A file on a disk that fails the reads whose numbers are in `failing`."""

    reads, failing, code = 0, (), errno.EIO

    def read(self, *arguments):
        Flaky.reads += 1
        if Flaky.reads in self.failing:
            raise OSError(self.code, "the disk failed")
        return super().read(*arguments)


@pytest.fixture
def flaky(sweep, tmp_path, monkeypatch):
    """Sweep one cell, and put its folder on a `Flaky` disk. Returns a function that sweeps it again."""
    small = {"learners": ["uniform"], "grid": {"period": [2]}}
    sweep(small)
    opened = io.open

    def opening(file, mode="r", *arguments, **options):
        if mode == "rb" and str(file).startswith(str(tmp_path)):
            return Flaky(file)
        return opened(file, mode, *arguments, **options)

    monkeypatch.setattr(io, "open", opening)
    monkeypatch.setattr("builtins.open", opening)
    monkeypatch.setattr(folder, "_PAUSES", (0, 0))

    def again(failing, code=errno.EIO):
        for name, value in {"reads": 0, "failing": failing, "code": code}.items():
            monkeypatch.setattr(Flaky, name, value)
        return sweep(small)

    return again


def test_whichever_read_fails_once_nothing_is_taken_for_damage(flaky, tmp_path, capsys):
    flaky(())
    reads, before = Flaky.reads, contents(tmp_path)
    assert reads > 20
    for failing in range(1, reads + 1):
        assert flaky({failing}, (errno.EIO, errno.ESTALE)[failing % 2]) == 0
    Flaky.failing = ()
    assert contents(tmp_path) == before and "damaged" not in capsys.readouterr().err


def test_a_disk_that_keeps_failing_stops_the_sweep_and_costs_no_file(flaky, tmp_path):
    before = contents(tmp_path)
    for first in (1, 4, 8):
        with pytest.raises(OSError, match="the disk failed"):
            flaky(range(first, 10**6))
    Flaky.failing = ()
    assert contents(tmp_path) == before


def test_a_merge_that_does_not_fit_is_skipped_and_made_later(sweep, tmp_path, monkeypatch):
    add = zipfile.ZipFile.open

    def full(archive, name, mode="r", *others, **options):
        if mode == "w" and name[0].isdigit() and len(archive.namelist()) > 2:  # a second block
            raise OSError(errno.ENOSPC, "No space left on device")
        return add(archive, name, mode, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "open", full)
        assert sweep() == 24 and sweep() == 0
    assert len(list(tmp_path.glob("out/cells/*/*.npz"))) == 12 and not list(tmp_path.rglob("*.tmp"))
    assert_complete(tmp_path / "out")
    assert sweep() == 0 and len(list(tmp_path.glob("out/cells/*/*"))) == 4


def test_a_worker_whose_time_is_up_hands_back_the_rest(sweep, tmp_path, monkeypatch):
    play = worker.play
    monkeypatch.setattr(worker, "play", lambda *arguments: play(*arguments[:-1], -1.0))
    assert sweep() == 24
    assert_complete(tmp_path / "out")
