"""Logs in every form: their columns, labels, runs and missing cells."""

import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import reading
from logged import play
from tabled import CASES, plain, written


@pytest.fixture
def frame(mdp):
    return pd.DataFrame(play(mdp, 300, noise=0.2))


def steps(source, period=3, **options):
    log = reading.read(source, **options)
    return [column.tolist() for column in (log.time.clock % period, log.state, log.action, log.reward, log.next_state)]


def test_every_form_gives_the_same_steps(tmp_path, frame):
    untidy = pd.concat([frame, frame[100:200]]).sample(frac=1, random_state=0)
    untidy.to_csv(tmp_path / "untidy.csv", sep=";", decimal=",")
    frame.to_csv(tmp_path / "quoted.csv", lineterminator="\r\n", quoting=1)
    frame.set_index("step").to_parquet(tmp_path / "log.parquet")
    forms = [
        frame.set_index("step"),
        untidy,
        *tmp_path.iterdir(),
        written(tmp_path, frame.to_csv(index=False, sep="\t") * 2, "joined.tsv"),
        written(tmp_path, frame.to_csv(index=False).replace("\n5,", "\n\n ,,\n5,").replace("\n", "\r"), "gaps.txt"),
        frame.drop(columns="step"),
        frame.to_dict("list"),
        frame.drop(columns="step").assign(time=frame["step"] + 2),
        frame.drop(columns="step").assign(phase=(frame["step"] - 1) % 3),
        frame.drop(columns="reward").assign(Cost=-frame["reward"]),
        frame.astype({"state": float, "action": "category", "reward": "Float64"}),
    ]
    expected = [((frame["step"] - 1) % 3).tolist(), *frame.drop(columns="step").to_dict("list").values()]
    for form in forms:
        assert steps(form) == expected
    assert "100 left out" in reading.read(untidy).time.notes[0]


def test_the_user_names_columns_and_is_told_what_was_read(tmp_path, caplog):
    rows = "2025-01-06,6,low,buy,3,9\n2025-01-06,12,high,buy,4,9\n"
    path = written(tmp_path, f"My shop\nDay,At,Stock,action,takings,reward\n{rows}")
    with pytest.raises(InputError, match=r"lacks state; give columns=\{'state': '…'\}"):
        reading.read(path)
    with caplog.at_level(logging.INFO, "fastpmdp.reading"):
        log = reading.read(path, columns={"state": "stock", "cost": "takings", "time": ["Day", "At"]})
    assert log.columns == {"state": "Stock", "action": "action", "cost": "takings", "time": ["Day", "At"]}
    assert log.reward.tolist() == [-3, -4]
    (said,) = caplog.messages
    assert said.endswith("'Day' and 'At'; 2 rows, every 6h, from 2025-01-06 06:00 to 2025-01-06 12:00.")
    assert steps(path, columns=log.columns) == steps(path, columns=log.columns | {"run": None})


@pytest.mark.parametrize(
    "log, columns, message",
    [
        (plain(2), {"rewrad": "x"}, "did you mean 'reward'"),
        (plain(2), {"reward": "takings"}, "lack 'takings'"),
        (plain(2), {"state": ["state", "action"]}, "it takes one"),
        (plain(2), "state", "columns must be a dict"),
        (plain(2, t=[1, 2], timestamp=[3, 4]), None, r"'t', 'timestamp'; give columns=\{'time': 't'\}"),
        (plain(2, reward=[1, "x"]), None, "row 1 .*the reward 'x' is not a finite number"),
        (plain(2, reward=[None, None]), None, "reward is empty in every row"),
        (plain(2, state=["s", None]), None, "row 1 .*state is empty"),
        (plain(2, state=["s", "#N/A"]), None, "the state is missing"),
        (plain(2, state=np.array([1, 2.0**60])), None, "too large to tell labels apart"),
        (plain(2, state=["s"]), None, "has 2 rows, but 'state' 1"),
        (plain(2, state=np.zeros((2, 2))), None, "one value a row"),
        (plain(2, done=["no", "almost"]), None, "'almost' is not true or false"),
        ([1, 2], None, "a DataFrame or a dict"),
        (CASES / "from_to_header.csv", None, "load_model"),
    ],
    ids=range(15),
)
def test_refusals_name_the_cause(log, columns, message):
    with pytest.raises(InputError, match=message):
        reading.read(log, columns=columns)


@pytest.mark.parametrize("name, gain", [("fleet_joined", -3), ("fleet_dated", -3), ("episodes_with_goal", 5)])
def test_stored_cases(name, gain):
    assert fp.solve(fp.estimate_model(CASES / f"{name}.csv", 1).model).gain == pytest.approx(gain)


@pytest.mark.parametrize("name", ["fleet_joined", "fleet_dated"])
def test_units_under_a_name_that_we_do_not_know(name):
    frame = pd.read_csv(CASES / f"{name}.csv").rename(columns={"unit": "bus"})
    with pytest.raises(InputError, match=r"columns=\{'run': 'bus'\}"):
        reading.read(frame)
    assert steps(frame, columns={"run": "bus"}) == steps(CASES / f"{name}.csv")


def test_rows_follow_one_another_only_within_a_run():
    log = plain(6, state=[*"abcdef"], unit=[*"xyxyxy"], episode=[1, 1, 1, 1, 2, 1])
    clock, state, _, _, next_state = steps(log, 9)
    assert (clock, state, next_state) == ([0, 1, 0, 1, 2, 0], [0, 2, 1, 3, 5, 4], [2, -1, 3, 5, -1, -1])
    with pytest.raises(InputError, match="'user_id' may tell units or episodes apart"):
        reading.read(plain(6, user_id=[*"xyxyxy"]))
    assert reading.read(plain(6, user_id=[*"xyxyxy"]), columns={"run": None}).time.follows.all()
    assert reading.read(plain(3, run=[1, 2, 3], unit=["EUR"] * 3)).time.follows.all()


def test_play_restarts_after_done_and_breaks_off_after_truncated():
    log = plain(5, state=[*"abcab"], terminated=[0, 1, 0, 0, 1], truncated=[0, 0, 1, 0, 0])
    assert steps(log)[4] == [1, 2, -1, 1, 0]
    assert reading.read(log | {"next_state": ["b", "goal", "c", "b", "goal"]}).states == ["a", "b", "c"]


def test_a_period_is_refused_if_the_clock_restarts_with_each_episode():
    step = [1, 2, 1, 2, 3, 4] * 5
    log = plain(30, episode=np.cumsum(np.equal(step, 1)), step=step, done=np.equal(np.roll(step, -1), 1))
    assert fp.estimate_model(log, 2).visits.sum() == 30
    with pytest.raises(InputError, match="its clock starts again with each episode"):
        fp.estimate_model(log, 3)


@pytest.mark.parametrize("cell", ["", "NaN", "NA", "#N/A"])
def test_a_row_without_a_reward_still_shows_where_the_last_led(tmp_path, cell):
    log = reading.read(written(tmp_path, f"state,action,reward\na,x,1\nb,y,{cell}\nc,x,3\na,,\n"))
    assert (log.reward.tolist(), log.next_state.tolist(), log.time.clock.tolist()) == ([1, 3], [1, 0], [0, 2])
    assert (
        log.actions == ["x"] and not log.time.follows[0] and "left out: 2, the first being line 3" in log.time.notes[0]
    )


@pytest.mark.parametrize(
    "rows, message",
    [("-,-,\na,x,1", "line 2: .* units"), ("a,x,1\n# checked", "line 3: .* comment"), ("a,x,1\nTotal,,1", "total")],
)
def test_a_row_that_is_no_step_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        reading.read(written(tmp_path, f"state,action,reward\n{rows}\n"))


def test_line_breaks_in_quoted_cells(tmp_path):
    text = 'state,action,"reward\n(EUR)",note\na,x,1,"late, again\nand wet"\na,x,2,\n'
    log = reading.read(written(tmp_path, text))
    assert log.reward.tolist() == [1, 2] and [log.where(0), log.where(1)] == ["line 3", "line 5"]
    with pytest.raises(InputError, match="line 2: a quote"):
        reading.read(written(tmp_path, 'state,action,reward,note\na,x,1,"late\na,x,2,\na,x,3,wet"\n'))


def test_labels_that_only_look_like_one_number(tmp_path):
    assert reading.read(written(tmp_path, "state,action,reward\n007,1,0\n7,1.0,0\n")).states == ["7", "007"]
    assert reading.read(plain(2, state=["007", "8"], next_state=[8.0, 7.0])).states == ["7", "8"]
    ids = [2**53, 2**53 + 1, 2**53 + 2]
    for successors in (pd.array([*ids[1:], None], "Int64"), [*ids[1:], None]):
        log = reading.read(plain(3, state=ids, next_state=successors))
        assert log.states == list(map(str, ids)) and log.next_state.tolist() == [1, 2, -1]


def test_a_state_may_be_a_tuple_or_be_called_none():
    assert reading.read(plain(2, state=[(0, 1), (1, 0)])).states == ["(0, 1)", "(1, 0)"]
    assert steps(plain(2, state=["None", "a"], next_state=["a", "None"]))[4] == [1, 0]


def test_a_next_state_that_disagrees_is_noted(frame):
    assert "'next_state' gave the next state" in reading.read(frame.assign(next_state=frame["state"])).time.notes[0]


def test_probabilities_of_logged_actions_do_not_make_a_model(frame):
    assert steps(frame.drop(columns="step").assign(probability=0.5)) == steps(frame)


def test_pandas_is_imported_only_when_a_table_is_read():
    subprocess.run([sys.executable, "-c", "import sys, fastpmdp; assert 'pandas' not in sys.modules"], check=True)
