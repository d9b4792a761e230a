"""Policy and series files, and what all readers of tables promise."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastpmdp as fp
from fastpmdp.backtesting import run
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs import reading
from fastpmdp.logs.reading import read_history
from fastpmdp.mdp.model import names_of
from fastpmdp.mdp.policies import in_own_numbers
from fastpmdp.tables import policy_csv, series
from tabled import CASES


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def named(mdp):
    names = {"phase": ["06:00", "14:00", "22:00"], "state": ["-1.0", " a", "a", "=b"], "action": ["Hold", "sell"]}
    return fp.PeriodicMDP(mdp.transitions, mdp.rewards, labels=names)


def test_policies_read_back(tmp_path, named):
    rng = np.random.default_rng(0)
    random = rng.dirichlet(np.ones(2), (3, 4))
    random[1, 2] = 0
    for policy in (rng.integers(-1, 2, (3, 4)), random):
        policy_csv.write(tmp_path / "p.csv", names_of(named), policy)
        again = policy_csv.read(tmp_path / "p.csv", names_of(named))
        assert np.array_equal(again, policy) and again.dtype == policy.dtype


def test_a_policy_file_carries_its_labels(tmp_path, mdp):
    ours = fp.PeriodicMDP(mdp.transitions, mdp.rewards, labels={"action": ["hold", "sell"]})
    swapped = fp.PeriodicMDP(mdp.transitions[:, :, ::-1], mdp.rewards[..., ::-1], labels={"action": ["sell", "hold"]})
    best = fp.solve(ours)
    for writer in (ours, swapped):
        policy_csv.write(path := tmp_path / "p.csv", names_of(writer), in_own_numbers(writer, best.policy))
        assert fp.evaluate(swapped, path).gain == pytest.approx(best.gain)
        names, weights = policy_csv.read_with_labels(path)
        assert np.array_equal(np.take(names["action"], weights.argmax(axis=2)), np.take(["hold", "sell"], best.policy))


def test_policies_as_people_type_them(file, named):
    assert policy_csv.read(file("State;Action\n-1;SELL\na;hold\n"), names_of(named)).tolist() == [[1, -1, 0, -1]] * 3
    assert policy_csv.read(file("phase,state,action\n2:00 PM,a,1\n"), names_of(named))[:, 2].tolist() == [-1, 1, -1]
    assert policy_csv.read(file("state,action,p\na,hold,1/4\na,sell,75%\n"), names_of(named))[2, 2].tolist() == [
        0.25,
        0.75,
    ]


@pytest.mark.parametrize(
    "text, message",
    [
        ("state,action\na,buy", "line 2: the model has no action 'buy', only 'Hold', 'sell'"),
        ("hour,state,action\n6,a,hold\n14,a,sell", "line 3: line 2 gives another action .* not 'hour'"),
        ("state,action,probability\na,hold,0.5", "line 2: .* sum to 0.5"),
        ("state,choice\na,hold", "lacks action"),
    ],
)
def test_policy_refusals(file, named, text, message):
    with pytest.raises(InputError, match=message):
        policy_csv.read(file(text), names_of(named))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "20.5\n-3\n40",
        "20.5,-3,40\n",
        "\ufeffPrice (EUR/MWh)\r\n20,5\r\n-3\r\n40\r\n\r\n",
        "Tariff of 2025\n\nhour,price\n1,20.5\n2,-3\n3,40\n",
        ",0\n0,20.5\n1,-3\n2,40\n",
        "0,20.5\n1,-3\n2,40\n",
        "time,2025\n08:00,20.5\n09:00,-3\n10:00,40\n",
        "hour,price\n1,20.5\n2,-3\n1,40\n",
        "Stunde;Preis\nh1;20,5\nh2;-3\nh3;40\n",
        "date,price\n01/04/2025,40\n01/03/2025,-3\n01/02/2025,20.5\n",
        "month,price\nMar-25,40\nFeb-25,-3\nJan-25,20.5\n",
        "date,hour,price\n2025-01-07,0,40\n2025-01-06,22,20.5\n2025-01-06,23,-3\n",
        'hour,note,price\n0,"two\nlines",20.5\n1,,-3\n2,,40\n',
        "Mon;20,5\nTue;-3\nWed;40\n",
        "price\ttime\n40\t2025-01-01 02:00\n-3\t2025-01-01 01:00\n20.5\t2025-01-01 00:00\n",
        "time,zone,price\n2025-10-26T01:00+02:00,DE,20.5\n2025-10-26T02:00+02:00,DE,-3\n2025-10-26T02:00+01:00,DE,40\n",
    ],
)
def test_series_as_people_save_them(file, text):
    assert series.read(file(text)).tolist() == [20.5, -3, 40]


@pytest.mark.parametrize(
    "text, message",
    [
        ("price\n" + "1\n" * 5000 + "NaN\n" + "1\n" * 3759, "line 5002: the value of phase 5000 is 'NaN'"),
        ("nan\n1\n2\n", "line 1: the value of phase 0"),
        ("1\n\n2\n", "line 2: the value of phase 1 is empty"),
        ("hour,price\n0,1\n1,\n2,3\n", "line 3: the value of phase 1 is empty"),
        ("20,5\n31,25\n", "line 1: '20,5' may be one number or two columns"),
        ("low,high\n1,2\n3,4\n", "any of 'low', 'high'"),
        ("day,sold\nMon,1\nTue,2\nTotal,3\n", "line 4: 'Total' looks like a total row"),
        ('price\n"1,234"\n2\n', "line 2: .* thousands"),
        ("price\n\n1\n2\n", "line 2: the value of phase 0 is empty"),
        ("price\nabout 3\n1\n2\n", "line 2: the value of phase 0 is 'about 3'"),
        ("hour\n0\n6\n12\n", "no column for the values"),
        ("hub,hour,price\na,0,1\na,1,2\nb,0,3\nb,1,4\n", "a series for each 'hub'"),
        ("date,price\n2025-01-07,1\n2025-01-07,2\n2025-01-06,3\n2025-01-06,4\n", "add a column of hours"),
        ("date,price\n01/02/2025,1\n02/01/2025,2\n", "day or the month first; write the dates year first"),
    ],
    ids=range(14),
)
def test_series_refusals(file, text, message):
    with pytest.raises(InputError, match=message):
        series.read(file(text))


@pytest.mark.parametrize(
    "name, message",
    [
        ("demand_taken_as_price", "any of 'demand', 'spot'"),
        ("two_series_stacked", "a series for each 'hub'"),
        ("blank_spring_hour", "line 4: the value of phase 2 is empty, in 'price'"),
        ("year_by_month", "any of 'Jan', 'Feb', 'Mar'"),
    ],
)
def test_stored_series_that_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        fp.models.storage(prices=CASES / f"{name}.csv")


def test_a_model_takes_the_column_of_its_own_name_in_the_order_of_time(file):
    assert series.read(CASES / "months_newest_first.csv").tolist() == [10, 20, 30, 40]
    path = file("hour,demand,Price (EUR)\n0,1,10\n1,4,50\n")
    assert fp.models.storage(prices=path).hash == fp.models.storage(prices=[10, 50]).hash
    assert fp.models.inventory(demand=path).hash == fp.models.inventory(demand=[1, 4]).hash


def test_a_series_in_uneven_blocks_warns(file):
    with pytest.warns(UserWarning, match="line 4: the times are not evenly spaced"):
        assert series.read(file("hour,price\n0,1\n7,2\n17,3\n22,5\n")).size == 4
    with pytest.warns(UserWarning, match="pandas' header"):
        series.read(file("0\n1.0\n2.5\n"))


CELLS = [
    "",
    " ",
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "0,5",
    "1,234",
    "a",
    '"',
    '""',
    "'",
    "\n",
    "\r",
    "\0",
    "nan",
    "inf",
    "-inf",
]
CELLS += ["1e308", "-1e308", "1e-320", "1e30", "1e99999999999999999999", "9" * 5000, "1/0", "Mon", "8:00", "Total", "#"]
CELLS += ["2025-01-06", "0001-01-01T00:00+14:00", "9999-12-31 23:59", "13/13/13", "٣", "²", "\x1b[2J"]
MODEL = fp.models.garnet(states=3, actions=2, period=4)
SAMPLES = {
    "model": (
        fp.load_model,
        "phase,state,action,next_state,probability,reward,start,reward_min,reward_max,noise,format_version\n"
        "0,0,0,1,1,0,0,0,1,none,1\n0,1,0,0,0.5,1,,,,,\n0,1,0,1,0.5,1,,,,,",
    ),
    "log": (reading.read, "time,state,action,reward,next_state\n0,0,0,1,1\n1,1,0,0,0\n2,0,1,1,1\n3,1,0,0,0"),
    "stamped log": (
        reading.read,
        "time,state,action,reward\n2025-01-06,0,0,1\n2025-01-07,0,0,0\n2025-01-08,0,1,1\n2025-01-09,0,1,1",
    ),
    "phased log": (reading.read, "phase,step,state,action,reward\n0,1,0,0,1\n1,2,0,0,0\n0,3,0,1,1\n1,4,0,1,1"),
    "history": (lambda path: read_history(path, MODEL), "step,state,action,reward\n1,0,0,1\n2,1,0,0\n3,2,1,1"),
    "policy": (
        lambda path: policy_csv.read(path, names_of(MODEL)),
        "phase,state,action,probability\n0,0,0,0.5\n0,0,1,0.5",
    ),
    "series": (series.read, "hour,price\n0,1\n1,2\n2,3"),
    "fleet": (
        reading.read,
        "unit,day,hour,state,action,cost,done\nu,6.1.25,0,0,0,1,0\nu,6.1.25,6,0,0,1,1\nv,6.1.25,0,0,0,1,0",
    ),
    "timed series": (run.read_series, "time,price\n2025-01-06 00:00Z,1\n2025-01-06 01:00Z,2\n2025-01-06 02:00Z,3"),
    "bare series": (series.read, "1\n2\n3"),
}


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(0, 10), st.sampled_from(CELLS) | st.text(max_size=6)), max_size=3
    ),
    st.none() | st.none() | st.text() | st.lists(st.sampled_from([*CELLS, ",", ";", "\n"])).map("".join),
)
def test_any_text_gives_a_result_or_a_short_refusal(tmp_path_factory, kind, changes, other):
    reader, sample = SAMPLES[kind]
    rows = [line.split(",") for line in sample.splitlines()]
    for row, column, cell in changes:
        rows[row % len(rows)][column % len(rows[0])] = cell
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(("\n".join(map(",".join, rows)) if other is None else other).encode())
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            assert reader(path) is not None
        except InputError as error:
            assert len(str(error)) < 500 + len(str(path)) and str(error).isprintable()
            assert changes or other is not None, "the sample itself must be read"


def test_labels_in_a_file_stay_text(file):
    rows = "".join(f"{state},{action},{state},1,0\n" for state in ("1.5", "1.50") for action in ("true", "TRUE"))
    mdp = fp.load_model(file(f"state,action,next_state,probability,reward\n{rows}"))
    assert mdp.names("state") == ("1.5", "1.50") and mdp.names("action") == ("true", "TRUE")
