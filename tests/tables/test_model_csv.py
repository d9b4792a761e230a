"""Model files as other tools write them. Formatting and the messages for slips are in test_files.py."""

import datetime
import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import fastpmdp as fp
from fastpmdp.inputs.checks import InputError
from support import TESTS

CASES = TESTS / "stored" / "cases"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def load(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    return fp.load_model(tmp_path / "m.csv")


def gain(mdp):
    return pytest.approx(fp.solve(mdp).gain)


def cycle(phases):
    """One state, whose reward is the row's number."""
    rows = (f"{phase},s,a,s,1,{k}\n" for k, phase in enumerate(phases))
    return "phase,state,action,next_state,probability,reward\n" + "".join(rows)


@pytest.mark.parametrize(
    "name, value", [("from_to_header", 8 / 3), ("thirds_six_decimals", 1), ("underscore_labels", 2)]
)
def test_cases_that_just_load(name, value):
    assert gain(fp.load_model(CASES / f"{name}.csv")) == value


def test_a_pair_left_out_is_forbidden():
    with pytest.warns(UserWarning, match="no row for phase 0, state high, action climb, so that pair is not allowed"):
        mdp = fp.load_model(CASES / "action_not_everywhere.csv")
    assert gain(mdp) == 8 / 3 and mdp.allowed.tolist() == [[[True, True], [True, False]]]


def test_a_slip_in_a_label_is_pointed_at(tmp_path):
    text = (CASES / "big_penalty.csv").read_text().replace("0,low,rest", "0,low,rset")
    with pytest.warns(UserWarning, match="only line 2 has the action 'rset'"):
        load(tmp_path, text.replace("-1e20", "0"))


@pytest.mark.parametrize("cell", ["-inf", "-Inf", "-Infinity", "−∞"])
def test_minus_infinity_forbids(tmp_path, cell):
    mdp = load(tmp_path, (CASES / "big_penalty.csv").read_text().replace("-1e20", cell))
    assert gain(mdp) == 8 / 3 and mdp.reward_range == (0, 4) and not mdp.allowed[0, 1, 1]


def test_costs_are_negative_rewards(tmp_path):
    mdp = load(tmp_path, "From,Action,To,Prob,Cost (EUR)\na,x,b,1,2\na,y,a,1,inf\nb,x,a,1,4\nb,y,b,1,7\n")
    assert mdp.rewards.tolist() == [[[-2, -np.inf], [-4, -7]]]
    assert load(tmp_path, "s,a,s',p,reward,cost\n0,0,0,1,5,1\n").rewards.item() == 5


def test_a_column_that_repeats_the_model_is_named(tmp_path):
    with pytest.raises(InputError, match="the column 'idoutcome' repeats the model for its 2 values"):
        fp.load_model(CASES / "two_outcomes.csv")
    with pytest.raises(InputError, match="the column 'hour' repeats .* rename it to phase"):
        load(tmp_path, cycle(range(3)).replace("phase", "hour"))


def test_clock_times_sorted_as_text():
    with pytest.warns(UserWarning, match="calendar order"):
        mdp = fp.load_model(CASES / "clock_labels_sorted_as_text.csv")
    assert gain(mdp) == 2 and mdp.names("phase") == ("0:00", "6:00", "12:00", "18:00")


@pytest.mark.parametrize(
    "phases, order",
    [
        ("Fri,Mon,Sat,Sun,Thu,Tue,Wed", [0, 2, 3, 1, 5, 6, 4]),
        ("April,February,January,March", [0, 2, 1, 3]),
        ("12 AM,12 PM,6 AM,6 PM", [0, 2, 1, 3]),
        ("Mon 0:00,Sun 12:00,Mon 12:00,Sun 0:00", [0, 2, 3, 1]),
    ],
)
def test_calendar_phases_are_put_in_order_from_the_first(tmp_path, phases, order):
    with pytest.warns(UserWarning, match="calendar order"):
        assert load(tmp_path, cycle(phases.split(","))).rewards.ravel().tolist() == order


@pytest.mark.parametrize(
    "phases",
    [
        "Sat,Sun,Mon",
        "18:00,0:00,6:00",
        "0,6,12,18",
        "night,day,Mon",
        "May,Mon,Mar",
        "h22,h23,h0,h1",
        "3 left,2 left,1 left",
    ],
)
def test_phases_in_an_order_of_their_own_stay(tmp_path, phases):
    assert load(tmp_path, cycle(phases.split(","))).names("phase") == tuple(phases.split(","))


@pytest.mark.parametrize("pattern, step", [("h{}", 1), ("{:.1f}", 0.5), ("week {} of 12", 1), ("d{0} h{0}", 1)])
def test_phases_with_numbers_that_were_sorted_as_text(tmp_path, pattern, step):
    phases = [pattern.format(k * step) for k in range(24)]
    with pytest.warns(UserWarning, match="the order of their numbers"):
        mdp = load(tmp_path, cycle(sorted(phases)))
    assert mdp.names("phase") == tuple(phases)
    assert mdp.rewards.ravel().tolist() == [sorted(phases).index(phase) for phase in phases]


@pytest.mark.parametrize("shuffle", [lambda names: sorted(names)[::-1], lambda names: names[::2] + names[1::2]])
def test_counted_phases_in_any_other_jumble(tmp_path, shuffle):
    phases = [f"h{k}" for k in range(24)]
    with pytest.warns(UserWarning, match="the order of their numbers"):
        assert load(tmp_path, cycle(shuffle(phases))).names("phase") == tuple(phases)


def test_numbers_that_count_nothing_give_no_order(tmp_path):
    phases = ("price 30", "price 12", "price 55", "price 20")
    with pytest.warns(UserWarning, match="played as they first appear"):
        assert load(tmp_path, cycle(phases)).names("phase") == phases


def test_each_row_pays_its_own_reward_and_is_saved(tmp_path):
    rows = "a,x,a,0.3,-10\na,x,b,0.3,11\na,x,b,0.1,-4\na,x,b,0.3,11\nb,x,a,1,0.5\n"
    mdp = load(tmp_path, f"state,action,next_state,probability,reward\n{rows}")
    outcomes = mdp.outcomes()
    assert (outcomes.successor.tolist(), outcomes.reward.tolist()) == ([0, 1, 1, 0], [-10, -4, 11, 0.5])
    assert outcomes.probability == pytest.approx([0.3, 0.1, 0.6, 1]) and mdp.reward_range == (-10, 11)
    mdp.save(tmp_path / "again.csv")
    assert fp.load_model(tmp_path / "again.csv").hash == mdp.hash


def test_a_missing_phase():
    with pytest.raises(InputError, match="phase 2 is missing"):
        fp.load_model(CASES / "missing_phase.csv")


def without(names, *left_out):
    return [name for k, name in enumerate(names) if k not in left_out]


HOURS = [f"{hour:02}:00" for hour in range(24)]
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
GAPS = [
    (without([str(hour) for hour in range(24)], 2), "phase 2 is missing|between '1' and '3'"),
    (without([f"h{hour}" for hour in range(24)], 5, 6), "between 'h4' and 'h7'"),
    (without([f"{k / 2}" for k in range(6)], 3), "between '1.0' and '2.0'"),
    (without(HOURS, 2), "between '01:00' and '03:00'"),
    (without(HOURS, 23), "between '22:00' and '00:00'"),
    (without(HOURS[6:] + HOURS[:6], 18), "between '23:00' and '01:00'"),
    (without(DAYS, 2), "between 'Tue' and 'Thu'"),
    (without([f"{day} {hour}" for day in DAYS[:5] for hour in HOURS[9:17]], 11), "'Tue 11:00' and 'Tue 13:00'"),
    (without([f"{datetime.date(2025, month, 1):%b}" for month in range(1, 13)], 2), "between 'Feb' and 'Apr'"),
]


@pytest.mark.parametrize("phases, gap", GAPS)
def test_a_missing_phase_is_refused_and_the_advice_works(tmp_path, phases, gap):
    for order in (phases, sorted(phases), phases[::2] + phases[1::2]):
        with pytest.raises(InputError, match=f"({gap}).*format_version that holds 2"):
            load(tmp_path, cycle(order))
    header, *rows = cycle(phases).splitlines()
    mdp = load(tmp_path, "\n".join([f"{header},format_version", *(f"{row},2" for row in rows)]))
    mdp.save(tmp_path / "saved.csv")
    assert fp.load_model(tmp_path / "saved.csv").names("phase") == tuple(phases)


@pytest.mark.parametrize(
    "times, gap",
    [
        *GAPS,
        (without(2 * HOURS, 26), "after line 27"),
        (without(2 * list(range(24)), 23), "after line 24"),
        (2 * without(HOURS, 2), "between '01:00' and '03:00'"),
        (without([f"2025-03-03 {hour}" for hour in HOURS], 2), "03 01:00' and '2025-03-03 03:00'"),
        (without([f"2025-{month:02}-01" for month in range(1, 13)], 6, 7), "'2025-06-01' and '2025-09-01'"),
    ],
)
def test_a_curve_of_prices_that_lacks_a_phase_is_refused(tmp_path, times, gap):
    path = tmp_path / "prices.csv"
    path.write_text("time,price\n" + "".join(f"{time},{k % 5}.5\n" for k, time in enumerate(times)))
    with pytest.raises(InputError, match=f"({gap}).*delete 'time'"):
        fp.models.storage(prices=path)


@pytest.mark.parametrize(
    "phases",
    [HOURS[9:17], DAYS[:6], ["00:00", "07:00", "17:00", "22:00"], [f"{d} {h}" for d in DAYS[:5] for h in HOURS[9:17]]],
)
def test_closing_times_and_uneven_blocks_are_no_gaps(tmp_path, phases):
    assert load(tmp_path, cycle(phases)).names("phase") == tuple(phases)


def test_a_week_with_a_closed_day_that_was_saved_in_format_1_opens():
    mdp = fp.load_model(TESTS / "stored" / "format1" / "closed-on-wednesdays.csv")
    assert mdp.names("phase") == tuple(without(DAYS, 2)) and mdp.rewards.ravel().tolist() == [0, 1, 3, 4, 5, 6]


@pytest.mark.parametrize("name, size", [("lunch-break", 14), ("hours-that-skip", 6)])
def test_gaps_that_were_saved_in_format_1_open_and_typed_ones_do_not(tmp_path, name, size):
    """The samples were written by 0.3.0, and must never be written again."""
    path = TESTS / "stored" / "format1" / f"{name}.csv"
    assert fp.load_model(path).rewards.ravel().tolist() == list(range(size))
    saved = path.read_bytes().decode()
    for typed in (saved.replace("\r", ""), saved.replace("1.0", "1")):
        with pytest.raises(InputError, match="a phase is missing"):
            load(tmp_path, typed)
    with pytest.raises(InputError, match="phase 2 is missing"):
        load(tmp_path, cycle([0, 1, 3]).replace(",1,", ",1.0,").replace("\n", ".0\r\n").replace("reward.0", "reward"))


def test_a_log_is_sent_to_estimate_model():
    with pytest.raises(InputError, match="estimate_model"):
        fp.load_model(CASES / "log.csv")


def test_underscores_and_accents(tmp_path):
    mdp = load(tmp_path, "state,action,next_state,probability,reward\n1_0,a,10,1,1\n10,a,1_0,1,3\n")
    assert mdp.names("state") == ("1_0", "10") and gain(mdp) == 2
    mdp = load(tmp_path, "state,action,next_state,probability,reward\ncaf\xe9,a,cafe\u0301,1,1\n")
    assert mdp.names("state") == ("caf\xe9",)
    mdp = load(tmp_path, "state,action,next_state,probability,reward\n007,a,7,1,1\n7,a,007,1,3\n")
    assert mdp.names("state") == ("007", "7") and gain(mdp) == 2


AWKWARD = [
    "-1.0",
    "0.0",
    "1.0",
    "-1",
    "+1",
    "1",
    "01",
    "2",
    "3",
    " a",
    "a ",
    "a",
    "",
    "'",
    "'a",
    "=1",
    "e\u0301",
    "\xe9",
]
AWKWARD += ["Mon", "Wed", "Tue", "a\nb,,,,,,,\n", '"', "\r", "phase", "state", "#", "Total", "\ufeff", "\t"]
LABELS = st.sampled_from(AWKWARD) | st.text(max_size=3).filter(lambda label: "\0" not in label)


@given(*(st.lists(LABELS, min_size=size, max_size=size, unique=True) for size in (3, 4, 2)), st.integers(0, 3))
@example(["Mon", "Wed", "Tue"], ["3", "1", "2", "0"], ["-1", "+1"], 0)
@example(["0", "1", "3"], ["-1.0", "0.0", "1.0", "2.0"], ["0", "1"], 2)
def test_any_labels_and_mask_read_back(tmp_path_factory, phases, states, actions, start):
    base = fp.models.garnet(states=4, actions=2, period=3, seed=1)
    allowed = np.ones((3, 4, 2), bool)
    allowed[0, :, 0] = allowed[2, 1, 1] = False
    names = {"phase": phases, "state": states, "action": actions}
    mdp = fp.PeriodicMDP(base.transitions, base.rewards, start=start, labels=names, allowed=allowed)
    mdp.save(path := tmp_path_factory.getbasetemp() / "labels.csv")
    again = fp.load_model(path)
    assert again.hash == mdp.hash and all(again.names(axis) == mdp.names(axis) for axis in names)


def test_format_2_opens_and_a_later_one_is_refused(tmp_path):
    """The sample was written once, and must never be written again."""
    mdp = fp.load_model(path := TESTS / "stored" / "format2" / "labels.csv")
    assert [mdp.names(axis) for axis in ("phase", "state", "action")] == [("2", "1"), (" a",), ("-1.0", "+1")]
    assert mdp.rewards.tolist() == [[[1, -np.inf]], [[2, 3]]]
    with pytest.raises(InputError, match="format version 3"):
        load(tmp_path, path.read_text().replace(",2\n", ",3\n"))


@pytest.mark.parametrize(
    "text", ["{}", cycle(["0"]) + "0,s,a,{},1,0", cycle(["0"]) + "0,s,a,s,1,{}", cycle(["0", "{}"] * 2)]
)
def test_messages_are_short_and_escaped(tmp_path, text):
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError) as caught:
        load(tmp_path, text.replace("{}", "\x1b[2J" * 20_000))
    assert len(str(caught.value)) < 300 + len(str(tmp_path)) and str(caught.value).isprintable()


def test_a_huge_penalty_is_solved_or_sent_to_allowed():
    try:
        assert gain(fp.load_model(CASES / "big_penalty.csv")) == 8 / 3
    except InputError as error:
        assert "allowed" in str(error)
