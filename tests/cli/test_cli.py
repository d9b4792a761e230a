import csv
import json
from pathlib import Path

import numpy as np
import pytest

import fastpmdp as fp
import support
from fastpmdp.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_paper(tmp_path, capsys):
    assert main(["paper", "--out", "p", "--all", "--runs", "4"]) == 0
    assert {path.name for path in (tmp_path / "p").iterdir()} == {"paper.png", "paper.pdf", "runs.csv"}
    table = rows("p/runs.csv")
    assert len(table) == 2 * 8 * 4 and {(row["period"], row["horizon"]) for row in table} == {
        ("5", "6000"),
        ("15", "6000"),
    }
    assert "ppsrl:rule=doubling" in {row["learner"] for row in table}
    notes = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Note:")]
    assert sum("Transition data was never used by pucrl2" in note for note in notes) == 1 and len(notes) <= 3


def test_run_keeps_earlier_results(mdp):
    np.savez("mine.npz", transitions=mdp.transitions, rewards=mdp.rewards)
    arguments = ["run", "mine.npz", "pucrl2:delta=0.1,clip=true", "support:Random", "--horizon", "1e3", "--runs", "3"]
    assert main(arguments) == main([*arguments, "--bound", "--checkpoints", "10,1e2"]) == 0
    expected = fp.simulate(mdp, "pucrl2:delta=0.1,clip=true", 1000, 3)
    support.assert_same(fp.load("results/run-1/1-pucrl2.npz"), expected)
    assert fp.load("results/run-2/2-Random.npz").times.tolist() == [10, 100, 1000]
    table = rows("results/run-1/runs.csv")
    assert [float(row["regret"]) for row in table if row["learner"] == expected.learner] == list(expected.regret[:, -1])


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_run_moves_its_earlier_results_aside_and_nothing_else(tmp_path):
    def run(model, *learners):
        return main(["run", model, *learners, "--horizon", "50", "--runs", "2", "--out", "r"])

    assert run("cosine", "uniform", "optimal", "support:Random:period=2") == 0
    first = contents(tmp_path / "r")
    assert run("cosine", "uniformm") == 2 and contents(tmp_path / "r") == first
    assert run("cosine", "uniform", "optimal", "support:Random:period=2") == 0 and contents(tmp_path / "r") == first
    (tmp_path / "r/2-mine.npz").write_text("the user's own")
    assert run("riverswim", "optimal") == 0
    assert contents(tmp_path / "r/earlier/1") == first
    assert {path.name for path in tmp_path.glob("r/*.npz")} == {"1-optimal.npz", "2-mine.npz"}


def test_run_keeps_what_was_finished_when_a_learner_fails(tmp_path):
    assert main(["run", "cosine:period=3", "uniform", "support:FailsAtThree", "--horizon", "9", "--out", "r"]) == 1
    assert contents(tmp_path / "r").keys() == {"1-uniform.npz", "runs.csv"}


def test_a_second_trace_keeps_the_first_with_its_log(tmp_path):
    assert main(["trace", "cosine", "uniform", "--horizon", "50", "--log", "--out", "d"]) == 0
    first = contents(tmp_path / "d")
    assert main(["trace", "cosine", "uniform", "--horizon", "60", "--out", "d"]) == 0
    assert contents(tmp_path / "d/earlier/1") == first and not (tmp_path / "d/log.csv").exists()


def test_solve_keeps_the_file_that_it_replaces(tmp_path):
    (tmp_path / "best.csv").write_text("mine")
    assert main(["solve", "cosine", "--out", "best.csv"]) == 0
    assert (tmp_path / "earlier/1/best.csv").read_text() == "mine"
    assert fp.evaluate("cosine", "best.csv").gain == pytest.approx(fp.solve("cosine").gain)


@pytest.mark.parametrize(
    "name, command",
    [
        ("log.csv", "trace cosine pucrl2 --horizon 9 --history d/log.csv --log --out d"),
        ("policies.csv", "trace cosine fixed:policy=d/policies.csv --horizon 9 --out d/../d"),
        ("runs.csv", "run cosine pucrl2 --horizon 9 --history d/runs.csv --out d"),
        ("1-uniform.npz", "run d/1-uniform.npz:start=1 uniform --horizon 9 --out d"),
        ("model.csv", "solve d/model.csv --out d/model.csv"),
    ],
)
def test_no_command_overwrites_its_input(tmp_path, capsys, name, command):
    (tmp_path / "d").mkdir()
    if name in ("1-uniform.npz", "model.csv"):
        fp.models.cosine().save(f"d/{name}")
    else:
        (tmp_path / "d" / name).write_text("step,state,action,reward,next_state\n1,0,0,0.3,1\n2,1,0,0.3,0\n")
    before = contents(tmp_path)
    assert main(command.split()) == 2
    assert "which this command reads" in capsys.readouterr().err and contents(tmp_path) == before


def test_run_starts_from_a_log(tmp_path):
    lines = [f"{step},0,{step % 2},0.3,{step % 2}\n" for step in range(1, 60)]
    (tmp_path / "log.csv").write_text("".join(["step,state,action,reward,next_state\n", *lines]))
    assert (
        main(["run", "cosine", "pucrl2", "--horizon", "300", "--runs", "2", "--history", "log.csv", "--out", "."]) == 0
    )
    found = fp.load("1-pucrl2.npz")
    support.assert_same(found, fp.simulate("cosine", "pucrl2", 300, runs=2, history="log.csv"))
    assert found.settings["history"] == 59


@pytest.mark.parametrize("command", ["run cosine pucrl2 ucrl2 --runs 1", "trace cosine pucrl2"])
def test_a_history_takes_the_reading_flags_and_is_described_once(tmp_path, capsys, command):
    lines = [f"0{day}/02/2025,{hour},0,1,0.3,0\n" for day in (1, 2) for hour in range(24)]
    (tmp_path / "log.csv").write_text("".join(["d,h,state,action,takings,next_state\n", *lines]))
    flags = "--horizon 9 --out o --history log.csv --columns time=d+h,reward=takings --dayfirst --every 1h"
    assert main(f"{command} {flags}".split()) == 0
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "log.csv" in line]
    assert "takings" in line and "2025-02-01" in line and "2025-02-02" in line
    assert fp.load(next(tmp_path.glob("o/*.npz"))).settings["history"] == 48


def test_a_series_in_a_spec_is_described(tmp_path, capsys):
    (tmp_path / "prices.csv").write_text("hour,spot\n0,10\n1,30\n2,20\n")
    assert main(["solve", "storage:prices=prices.csv,capacity=1", "--json"]) == 0
    printed = capsys.readouterr()
    assert "spot" in printed.err and json.loads(printed.out)["gain"] > 0


def test_compare_and_report_take_the_way_of_tuning(capsys):
    plan = {"models": ["cosine", "riverswim"], "learners": ["pucrl2", "uniform"], "horizon": 300, "runs": 3}
    study = fp.sweep(plan | {"checkpoints": 5, "grid": {"learner.scale": [0.01, 1]}}, "s", 1, progress=False)
    for tune in ("shared", "leave-one-out"):
        assert main(["compare", "s", "--tune", tune, "--table", "wide", "--format", "latex"]) == 0
        assert capsys.readouterr().out == fp.compare(study, tune=tune).to_latex("wide")
    assert main(["report", "s", "--tune", "shared"]) == 0
    assert Path("s/compare.md").read_text(encoding="utf-8") == fp.compare(study, tune="shared").to_markdown()
    assert main(["run", "cosine", "uniform", "--horizon", "9", "--out", "s"]) == 2


def test_a_module_in_the_current_folder(tmp_path):
    (tmp_path / "own.py").write_text("from support import Random as Mine, labelled as model")
    code, output = support.finish(support.start("run", "own:model:period=3", "own:Mine:period=2", "--horizon", 99))
    assert code == 0 and "own:Mine:period=2" in output and (tmp_path / "results/run-1/regret.png").exists()


def test_an_error_in_a_users_learner_names_its_line(capsys):
    assert main(["run", "cosine:period=3", "support:FailsAtThree", "--horizon", "9"]) == 1
    assert "ZeroDivisionError: no luck at period 3 (at support.py:" in capsys.readouterr().err


def test_solve_keeps_names(capsys):
    fp.models.inventory().save("shop.csv")
    assert main(["solve", "shop.csv"]) == 0
    assert any(line.startswith("Sat") and "order 8" in line for line in capsys.readouterr().out.splitlines())
    assert main(["solve", "shop.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["gain"] == pytest.approx(fp.solve("inventory").gain)


def test_list(capsys):
    assert main(["list"]) == 0
    text = capsys.readouterr().out
    assert all(name in text for name in (*fp.models.REGISTRY, *fp.learners.REGISTRY, "trust_repeats=false"))


@pytest.mark.parametrize(
    "command, message",
    [
        ("run cosine pucrl2 ucrl22 --horizon 1e14 --engine step", "did you mean 'ucrl2'"),
        ("run cosine pucrl2 borl --horizon 1e6 --engine leap", "cannot leap"),
        ("run cosine pucrl2 --horizon 0", "at least 1"),
        ("run cosine pucrl2 --horizon ten", "whole number"),
        ("run cosine pucrl2 --horizon 9 --seed x", "seed"),
        ("run cosine pucrl2", "--horizon"),
        ("run cosine pucrl2 --horizon 9 --every 1h", "--history, which is not given"),
        ("run cosine pucrl2 --horizon 9 --history x.csv --columns time", "ROLE=COLUMN"),
        ("trace cosine pucrl2 --horizon 0 --out d", "at least 1"),
        ("compare . --tune all", "leave-one-out"),
        ("solve nothing.csv", "no such model file"),
        ("solve shop.ods", "must end in .npz, .csv"),
        ("slove cosine", "did you mean 'solve'"),
        ("sweep nothing.toml --out x", "no such study file"),
        ("report .", "not the folder of a sweep"),
    ],
)
def test_bad_input_is_one_line_before_any_work(tmp_path, capsys, command, message):
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())
