import csv
import json
import os
import random

import numpy as np
import pytest

import fastpmdp as fp
from support import TESTS, assert_same

ROWS = """phase,state,action,next_state,probability,reward
0,0,0,0,0.25,1.5
0,0,0,1,0.75,0.5
0,1,0,0,1,-2
1,0,0,1,1,0
1,1,0,1,0.5,3
1,1,0,0,0.5,3
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    return fp.load_model(tmp_path / "m.csv")


@pytest.mark.parametrize("suffix", ["npz", "csv"])
@pytest.mark.parametrize(
    "spec", ["cosine:noise=bernoulli", "inventory", "storage", "garnet:states=5,actions=2,period=3,branching=2"]
)
def test_round_trip(tmp_path, spec, suffix):
    mdp = fp.models.make(spec)
    mdp.save(path := tmp_path / f"m.{suffix}")
    again = fp.load_model(path)
    assert again.hash == mdp.hash and again.labels == mdp.labels


def test_plain_savez_is_a_model_and_nothing_is_unpickled(tmp_path, mdp):
    np.savez(path := tmp_path / "m.npz", transitions=mdp.transitions, rewards=mdp.rewards)
    assert fp.models.make(str(path)).hash == mdp.hash
    assert fp.models.make(f"{path}:start=2").start == 2

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(path, transitions=np.array([Trap()]), rewards=mdp.rewards)
    for load in (fp.load_model, fp.load):
        with pytest.raises(ValueError, match="plain arrays"):
            load(path)
    assert not (tmp_path / "sprung").exists()
    np.savez(path, P=mdp.transitions, R=mdp.rewards)
    with pytest.raises(ValueError, match="no array named 'transitions', only P, R"):
        fp.load_model(path)


def test_csv_rewards_are_weighted(tmp_path):
    mdp = read(tmp_path, ROWS)
    assert mdp.rewards[..., 0].tolist() == [[0.75, -2], [0, 3]]
    assert mdp.transitions[0, 0, 0].tolist() == [0.25, 0.75]


def shuffled(text):
    header, *rows = text.splitlines()
    random.Random(0).shuffle(rows)
    return "\n".join([header, *rows])


def from_one(text):
    header, *rows = csv.reader(text.splitlines())
    return "\n".join(map(",".join, [header, *([str(int(x) + 1) for x in row[:4]] + row[4:] for row in rows)]))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "My model, 2 phases,,,,\n,,,,,\n" + text,
        lambda text: text.replace("phase,state,action,next_state", "Phase, STATE ,Action,Next State"),
        lambda text: text.replace("\n", "\n\n,,,,,\n"),
        lambda text: text.replace("0.25", "25%").replace("0.75", "3/4"),
        lambda text: text.replace("0.25", '"0,25"'),
        shuffled,
        from_one,
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, save):
    assert read(tmp_path, save(ROWS)).hash == read(tmp_path, ROWS).hash


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("1,0,0,1,1,0\n", "", "no action is allowed at phase 1, state 0"),
        ("0.75", "0.7", "phase 0, state 0, action 0 sum to 0.95"),
        ("0.75", "x", "line 3"),
        ("0.75", "0,75", "line 3: it has more cells"),
        ("0,1,0,0,1,-2", "0,1,0,7,1,-2", "line 4: the next state '7'"),
        ("1,-2", "1,", "line 4: reward is empty"),
        ("1,-2", '1,"1,234"', "thousands"),
        ("probability", "odds", "lacks probability"),
        ("reward", "reward,notes,nosie", "'nosie' looks like 'noise'"),
        ("reward", "reward,Start state", "looks like 'start'"),
        ("phase", "phse", "'phse' looks like 'phase'"),
        ("probability", "p,prob", "the probability may be in any of 'p', 'prob'"),
        ("0,1,0,0,1,-2\n", "0,1,0,0,1,-2\n" * 2, "line 5 repeats line 4"),
        ("1,-2", "1,inf", "line 4: the reward 'inf' is not a finite number"),
        ("1,-2", "1,1_0", "line 4: the reward '1_0' is not a finite number"),
        ("0,1,0,0,1", '0,"1,0,0,1', r'line 4: a quote \("\) opens here'),
        ("1,-2", '1,"-2', "line 4: a quote"),
        ("0,0.5,3\n", "0,0.5,3\nTotal,,,,4,6\n", "line 8: 'Total' looks like a total row"),
        ("0,0.5,3\n", "0,0.5,3\n,,,,4,6\n", "line 8: it has numbers but no labels, like a total row"),
        ("0,0.5,3\n", "0,0.5,3\n# checked, twice\n", "line 8: '# checked' looks like a comment"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no row for")
def test_csv_errors_name_the_place(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, ROWS.replace(old, new))


@pytest.mark.parametrize("cell", ["-1,234.5", "-1.234,5", "-1\xa0234,5", "(1'234.5)"])
def test_csv_with_thousands_that_cannot_be_mistaken(tmp_path, cell):
    assert read(tmp_path, ROWS.replace("-2", f'"{cell}"')).rewards[0, 1, 0] == -1234.5


def test_csv_in_another_encoding(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        read(tmp_path, ROWS, "utf-16")


def test_labels_stay_text(tmp_path, mdp):
    names = ("=1+1", "@é", "-x", "'quoted, too")
    fp.PeriodicMDP(mdp.transitions, mdp.rewards, start=2, labels={"state": names}).save(path := tmp_path / "m.csv")
    with open(path, encoding="utf-8") as file:
        assert all(row["state"].startswith("'") for row in csv.DictReader(file))
    again = fp.load_model(path)
    assert again.names("state") == names and again.start == 2
    assert fp.load_model(path, start="@é").start == 1


def test_a_result_round_trip(tmp_path, mdp):
    result = fp.simulate(mdp, "pucrl2:delta=0.1", 500, runs=3, seed=5)
    result.save(path := tmp_path / "r.npz")
    again = fp.load(path)
    assert_same(again, result)
    assert again.settings == json.loads(json.dumps(result.settings))
    assert (again.model_hash, again.version, again.settings["options"]["delta"]) == (mdp.hash, fp.__version__, 0.1)

    with np.load(path) as arrays:
        np.savez(tmp_path / "new.npz", **dict(arrays) | {"format_version": 99})
    with pytest.raises(ValueError, match="format version 99"):
        fp.load(tmp_path / "new.npz")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="not a readable"):
        fp.load(path)


def test_files_of_format_1_open():
    """These were written once, and must never be written again."""
    folder = TESTS / "stored" / "format1"
    model = fp.load_model(folder / "model.npz")
    result = fp.load(folder / "result.npz")
    assert model.hash == result.model_hash == fp.load_model(folder / "model.csv").hash
    assert result.visits.sum() == 2 * 100 and model.names("action") == ("hold", "buy 1", "sell 1")
    assert_same(fp.load_study(folder / "study").result(), result)
