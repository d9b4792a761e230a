import csv
import json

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
    assert "pucrl2 never used its transition data in 4 of 4 runs" in capsys.readouterr().out


def test_run_keeps_earlier_results(mdp):
    np.savez("mine.npz", transitions=mdp.transitions, rewards=mdp.rewards)
    arguments = ["run", "mine.npz", "pucrl2:delta=0.1,clip=true", "support:Random", "--horizon", "1e3", "--runs", "3"]
    assert main(arguments) == main([*arguments, "--bound", "--checkpoints", "10,1e2"]) == 0
    expected = fp.simulate(mdp, "pucrl2:delta=0.1,clip=true", 1000, 3)
    support.assert_same(fp.load("results/run-1/1-pucrl2.npz"), expected)
    assert fp.load("results/run-2/2-Random.npz").times.tolist() == [10, 100, 1000]
    table = rows("results/run-1/runs.csv")
    assert [float(row["regret"]) for row in table if row["learner"] == expected.learner] == list(expected.regret[:, -1])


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
        ("solve nothing.csv", "no such model file"),
        ("solve shop.xlsx", "must end in .npz or .csv"),
        ("slove cosine", "did you mean 'solve'"),
        ("sweep nothing.toml --out x", "no such study file"),
        ("report .", "not the folder of a sweep"),
    ],
)
def test_bad_input_is_one_line_before_any_work(tmp_path, capsys, command, message):
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())
