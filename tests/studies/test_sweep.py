"""Studies in one process: the grid, resuming, refusals and damage."""

import json

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.cli import main
from fastpmdp.studies import scheduler, worker
from fastpmdp.studies.sweeping import estimate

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
        played.append(0 if outcome.block is None else len(outcome.block))
        return outcome

    def sweep(change=None, **options):
        played.clear()
        fp.sweep(STUDY | (change or {}), tmp_path / "out", n_jobs=1, **options)
        return sum(played)

    monkeypatch.setattr(worker, "play", counting)
    monkeypatch.setattr(scheduler, "BLOCK_BYTES", 11_000)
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
    np.savez(path, **arrays | {"format_version": 3})
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="format version 3"):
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


@pytest.mark.parametrize(
    "change, message",
    [
        ({"horizen": 5}, "'horizen'; did you mean 'horizon'"),
        ({"runs": "30"}, "runs must be a whole number"),
        ({"learners": []}, "learners must be a list"),
        ({"learners": "pucrl2"}, "learners must be a list"),
        ({"learners": ["pucrl2", "ppsrll"]}, "did you mean 'ppsrl'"),
        ({"learners": ["borl"], "engine": "leap"}, "cannot leap"),
        ({"cycles": 5}, "not both"),
        ({"model": "cosine"}, "model must be a table"),
        ({"model": {"name": "garnet", "states": 4, "actons": 2}}, "did you mean 'actions'"),
        ({"model": {"file": "nothing.csv"}}, "model.file: unknown file"),
        ({"model": {"name": "cosine"}, "instances": 2}, "random model"),
        ({"grid": {"periods": [2]}}, "did you mean 'period'"),
        ({"grid": {"period": []}}, "grid.period must be a list"),
        ({"grid": {"period": [2, 2.0]}}, "twice"),
        ({"grid": {"period": [2, 0]}}, "period=0"),
        ({"grid": {"period": [2], "learner.detla": [0.1]}}, "did you mean 'learner.delta'"),
        ({"grid": {"period": [2], "learner.delta": [0.1, 7]}}, "learner.delta=7"),
        ({"grid": {"period": [2], "learner.delta": [0.1]}, "learners": ["pucrl2:delta=0.2"]}, "fixes delta"),
        ({"grid": dict.fromkeys(("period", "states", "actions"), list(range(1, 1000)))}, "10,000,000"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(sweep, tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        sweep(change)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shard", ["0/2", "3/2", "half", (1, 0)])
def test_a_bad_shard(sweep, shard):
    with pytest.raises(ValueError, match="shard"):
        sweep(shard=shard)


def test_a_dry_run(sweep, tmp_path, capsys):
    for name, runs in (("small", "160"), ("large", "24,000")):
        assert (
            main(["sweep", str(support.TESTS.parent / f"examples/{name}.toml"), "--dry-run", "--out", str(tmp_path)])
            == 0
        )
        assert capsys.readouterr().out.startswith(f"{runs} runs") and not list(tmp_path.iterdir())
    sweep()
    assert "of which 4 runs" in (text := estimate(STUDY | {"runs": 7}, tmp_path / "out")) and "disk" in text
    assert json.loads((tmp_path / "out/study.json").read_text())["format_version"] == 2
