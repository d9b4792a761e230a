"""Every piece of advice in a refusal of a table works when it is followed, from Python and from the command line.

Advice on options is followed as it was printed. Advice to edit the file is followed by a case's `mended` texts.
The source is searched for advice of both kinds, so that none goes without a case.
"""

import ast
import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastpmdp as fp
from fastpmdp import cli
from fastpmdp.backtesting import run
from fastpmdp.cli import flags
from fastpmdp.inputs import advice
from fastpmdp.inputs.checks import InputError
from fastpmdp.logs.reading import read_history
from tabled import CASES, plain

PACKAGE = Path(fp.__file__).parent
SOURCES = [*PACKAGE.glob("tables/*.py"), *PACKAGE.glob("logs/*.py"), PACKAGE / "backtesting" / "run.py"]
VERBS = "give|add|remove|rename|keep|save|write|use|delete|say|name|end|leave|put|fill|call|number|round|set|try|pass"
IMPERATIVE = re.compile(rf"(^|[;.,:] |\bor |\bso )({VERBS}) ", re.IGNORECASE)
BEFORE_AN_OPTION = re.compile(r"(give|as in) $", re.IGNORECASE)
SPELLED_BY_HAND = re.compile(r"\b(columns?|every|timezone|dayfirst|period|share|refit)=|(^| )--[a-z]")


def model(phases):
    size = (len(phases), 1, 1)
    labels = {"phase": phases, "state": ["s"], "action": ["a"]}
    return fp.PeriodicMDP(np.ones((*size, 1)), np.zeros(size), (0, 10**4), labels=labels)


# What reads a file: from Python, and as the words of a command.
READERS = {
    "estimate": (fp.estimate_model, "estimate {} --out m.csv"),
    "judge": (lambda log, **options: fp.judge(log, "policy.csv", **options), "judge {} --policy policy.csv"),
    "backtest": (lambda series, **options: fp.backtest(series, "storage", **options), "backtest {} storage"),
    "history": (
        lambda log, **options: read_history(fp.LogFile(log, **options), fp.load_model("week.npz")),
        "run week.npz pucrl2 --horizon 9 --history {}",
    ),
    "model": (fp.load_model, "solve {}"),
    "policy": (lambda path: fp.evaluate("week.npz", path), "solve week.npz --policy {}"),
    "curve": (lambda path: fp.models.storage(prices=path), "solve storage:prices={}"),
}
ANY_LOG = "estimate judge history"


@dataclass
class Case:
    """A file that `readers` refuse. `blank` is the column that the user puts in for "…"."""

    readers: str
    text: str | bytes
    options: dict = field(default_factory=dict)
    mended: tuple = ()
    blank: str = ""


def csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


def log(**columns):
    return csv(plain(len(next(iter(columns.values()))), **columns))


def prices(**columns):
    return csv(columns | {"price": np.arange(len(next(iter(columns.values())))) % 5 + 0.5})


def edited(readers, text, old, *new):
    assert old in text
    return Case(readers, text, mended=tuple(text.replace(old, each) for each in new))


HOURS = pd.date_range("2025-01-13", periods=6 * 168, freq="h")
DAYS = HOURS[::24]
OPEN = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 18)]
NO_PM = OPEN.strftime("%Y-%m-%d %I:%M")
SPRING = pd.date_range("2025-03-29", periods=72, freq="h")
SHORT_SUNDAYS = pd.date_range("2025-03-22", periods=240, freq="h").delete([47, 215])
SHIFTS = {"date": DAYS.repeat(3), "period": [1, 2, 3] * DAYS.size}
LOST_HOUR = np.delete(np.arange(60) % 6, 8)
MIXED = [time.tz_localize("UTC").tz_convert(["UTC", "Asia/Tokyo"][time.hour % 2]) for time in HOURS[:30]]
RAGGED = HOURS[0] + pd.to_timedelta(np.cumsum([41, 44, 40, 47, 43, 42]), "min")
PAIR = "state,action,next_state,probability,reward"
MODEL = f"{PAIR}\ns,a,s,1,2\n"
CYCLE = f"phase,{PAIR}\n0,s,a,s,1,0\n1,s,a,s,1,0\n3,s,a,s,1,0\n"
HOURLY = f"hour,{PAIR}\n0,s,a,s,1,0\n1,s,a,s,1,0\n"
STACKED = {"date": DAYS.repeat(2), "zone": [1, 2] * DAYS.size}
TWO_PRICES = (CASES / "from_to_long_names.csv").read_text()
BAD_LOG = "state,action,reward\nsort,,\n" + "s,a,1\n" * 9


def cases():
    return [
        # Columns
        Case(ANY_LOG, log(step=range(1, 30)).replace("reward", "takings (£)"), blank="takings"),
        Case(ANY_LOG, log(t=range(30), timestamp=range(30))),
        Case(ANY_LOG, log(a1=DAYS, b1=DAYS[::-1]).replace("a1", "Time (UTC+1)x").replace("b1", "it's, due")),
        Case(ANY_LOG, log(time=range(30), x=range(30)).replace(",x", ",time")),
        Case(ANY_LOG, log(installed=np.random.default_rng(0).permutation(DAYS))),
        Case(ANY_LOG, log(done=["almost"] * 30)),
        Case(ANY_LOG, log(user_id=[*"xy"] * 15)),
        Case(ANY_LOG, log(time=np.arange(30) // 2, bus=[*"xy"] * 15)),
        Case(ANY_LOG, log(time=HOURS[:30].repeat(2), bus=[1, 2] * 30)),
        Case(ANY_LOG, log(time=DAYS.repeat(2), bus=[*"xy"] * DAYS.size)),
        Case("backtest", prices(time=HOURS[:99].repeat(2), zone=[1, 2] * 99), {"period": 2}, (prices(time=DAYS),)),
        Case("estimate", log(time=np.arange(40) // 4, unit=[*"xy"] * 20, lap=[*"ppqq"] * 10)),
        Case(ANY_LOG, log(date=HOURS[:96].date, uur=HOURS[:96].hour)),
        Case(ANY_LOG, log(day=np.delete(np.arange(30), 8))),
        Case("estimate judge", log(hour=LOST_HOUR)),
        Case("estimate", log(when=range(0, 60, 2)), {"every": 2}, blank="when"),
        Case("backtest", prices(hour=LOST_HOUR), {"period": 6}),
        Case("backtest", TWO_PRICES, {"period": 24}),
        Case("backtest", prices(time=DAYS, x=DAYS.day).replace("x,price", ",")),
        Case("backtest", prices(**STACKED).replace("zone", "uur"), {"period": 2}, (prices(date=DAYS),)),
        Case("curve", prices(**STACKED), mended=(prices(date=DAYS),)),
        Case("curve", TWO_PRICES),
        Case("curve", prices(issued=DAYS, due=DAYS[::-1])),
        Case("model", MODEL.replace("probability", "p,prob").replace("1,", "1,1,")),
        Case("policy", "s,obs,action\ns,s,a\n"),
        # Times
        Case(ANY_LOG, log(time=[f"01/01/2025 {hour}:00" for hour in range(24)] + ["01/02/2025 0:00"]), {"every": "1h"}),
        Case(ANY_LOG, log(**SHIFTS)),
        Case("backtest", prices(**SHIFTS)),
        Case(ANY_LOG, log(date=SHORT_SUNDAYS.date, period=SHORT_SUNDAYS.hour + 1)),
        Case(ANY_LOG, log(time=SPRING), {"timezone": "Europe/Berlin"}, (log(time=SPRING.strftime("%FT%RZ")),)),
        Case(ANY_LOG, log(time=MIXED)),
        Case("estimate judge", log(time=["06:00", "18:00"] * 9), mended=(log(time=HOURS[6:200:12]),)),
        Case("backtest", prices(t=["06:00", "18:00"] * 9), {"period": 2, "columns": {"time": "t"}}, (prices(t=DAYS),)),
        Case(ANY_LOG, log(time=range(0, 450, 15))),
        Case(ANY_LOG, log(time=HOURS.as_unit("s").asi8)),
        Case("history", log(time=range(0, 450, 15), next_state=["s"] * 30)),
        Case("history", log(time=RAGGED)),
        Case(ANY_LOG, log(time=DAYS), {"every": "1w"}),
        Case("estimate judge", log(time=NO_PM), mended=(log(time=OPEN), log(time=NO_PM.sort_values()))),
        Case("backtest", prices(time=NO_PM), mended=(prices(time=OPEN), prices(time=NO_PM.sort_values()))),
        Case(
            "backtest",
            prices(date=HOURS.date, part=HOURS.strftime("H%HQ1")),
            mended=(prices(date=DAYS), prices(date=HOURS.date, part=HOURS.strftime("%H:%M"))),
        ),
        # The cycle
        Case("estimate judge", log(time=OPEN), {"period": 24}),
        Case("estimate judge", log(time=OPEN), {"period": 168}),
        Case("estimate judge", log(time=OPEN), {"period": 9, "every": "1h"}),
        Case("estimate", log(time=OPEN[:27]), {"period": 24}),
        Case("history", log(time=pd.bdate_range("2025-01-06", periods=30))),
        Case("backtest", prices(time=OPEN), {"period": 168}),
        Case("backtest", prices(time=OPEN), {"every": "1h"}),
        Case("backtest", prices(time=OPEN), {"every": "1h", "period": 24}),
        Case("backtest", prices(note=["x"] * 120)),
        Case("backtest", prices(time=pd.date_range("2020-01-06", periods=260, freq="7D"))),
        Case("estimate", log(state=[*"abc"] * 2), {"period": 4}),
        # The file
        Case(
            "model",
            CYCLE,
            mended=(CYCLE + "2,s,a,s,1,0\n", CYCLE.replace("0\n", "0,2\n").replace("rd\n", "rd,format_version\n")),
        ),
        Case("model", HOURLY, mended=(HOURLY.replace("hour", "phase"), HOURLY.replace("1,s,a,s,1,0\n", ""))),
        edited(
            "model", f"{PAIR},nosie\ns,a,s,1,0,none\n", "nosie\ns,a,s,1,0,none", "noise\ns,a,s,1,0,none", "\ns,a,s,1,0"
        ),
        edited("model", MODEL + "Total,,,1,2\n", "Total,,,1,2\n", ""),
        edited("model", MODEL + ",,,1,2\n", ",,,1,2\n", "", "s,b,s,1,2\n"),
        edited("model", MODEL + "# checked\n", "# checked\n", ""),
        edited("model", MODEL.replace("2", '"1,234"'), "1,234", "1234"),
        edited("estimate", BAD_LOG, "sort,,\n", ""),
        edited("estimate", log(time=["25-01-30", "25-01-31"], next_state=["s"] * 2), "25-", "2025-"),
        edited(
            "curve",
            "hour,price\n0,1\n1,2\n3,4\n",
            "hour,price\n0,1\n1,2\n3,4",
            "hour,price\n0,1\n1,2\n2,3\n3,4",
            "price\n1\n2\n4",
        ),
        edited(
            "curve", "date,price\n01/02/2025,1\n02/01/2025,2\n", "01/02/2025,1\n02/01/2025", "2025-02-01,1\n2025-01-02"
        ),
        edited("curve", "20,5\n31,25\n", "20,5", "price\n20,5"),
        Case(
            "curve", prices(date=DAYS[1::-1].repeat(2)), mended=(prices(date=DAYS[1::-1].repeat(2), hour=[0, 12] * 2),)
        ),
        Case("model", MODEL.replace("s,a,s", "é,a,é").encode("latin-1"), mended=(MODEL.replace("s,a,s", "é,a,é"),)),
        Case("model", MODEL.encode("utf-16-le"), mended=(MODEL,)),
    ]


def calls():
    """Pairs of a call that is refused and of calls that follow its advice, where more than one file's text changes."""
    days, past = plain(DAYS.size, time=DAYS), plain(9)
    shifts = model(["day", "night"])
    halves = plain(8, time=HOURS[:96:12])
    trace = {"step": [1, 2], "state": [0, 1], "action": [0, 0], "reward": [0.0, 0.0], "next_state": [1, 0]}
    swapped = fp.PeriodicMDP(np.full((1, 2, 1, 2), 0.5), np.zeros((1, 2, 1)), (0, 1), labels={"state": [1, 0]})
    zoned = {"time": DAYS.tz_localize("Asia/Tokyo").astype(str), "price": np.arange(DAYS.size) % 5}
    Path("log.csv").write_text(csv(past))
    Path("model.csv").write_text(MODEL)
    Path("log.xls").write_text("")
    pd.DataFrame(past).to_excel("one.xlsx", index=False)
    with pd.ExcelWriter("two.xlsx") as book:
        for sheet in "ab":
            pd.DataFrame(past).to_excel(book, sheet_name=sheet, index=False)
    estimate, of_past = fp.estimate_model, fp.solve(fp.estimate_model(past).model).policy
    return [
        (lambda: fp.load_model("log.csv"), lambda: estimate("log.csv")),
        (lambda: estimate("model.csv"), lambda: fp.load_model("model.csv")),
        (lambda: estimate("log.xls"), lambda: estimate("one.xlsx"), lambda: estimate("log.csv")),
        (lambda: estimate("two.xlsx"), lambda: estimate("one.xlsx")),
        (lambda: estimate(plain(9, state=np.full(9, 2.0**60))), lambda: estimate(plain(9, state=[str(2**60)] * 9))),
        (lambda: estimate(fp.LogFile(days), every="1d"), lambda: estimate(fp.LogFile(days, every="1d"))),
        (lambda: fp.judge(past, [[0]]), lambda: fp.judge(past, "policy.csv"), lambda: fp.judge(past, of_past)),
        (lambda: read_history(trace, swapped), lambda: read_history(trace | {"state": ["0", "1"]}, swapped)),
        (
            lambda: read_history(halves, shifts),
            lambda: read_history(halves | {"phase": ["night", "day"] * 4}, shifts),
            lambda: read_history(halves, model(["00:00", "12:00"])),
        ),
        (
            lambda: fp.backtest(zoned, "storage", "2025-02-14T00:00Z"),
            lambda: fp.backtest(zoned, "storage", "2025-02-14T09:00+09:00"),
        ),
    ]


class Listener:
    """In place of the spelling in use. It notes each piece of advice: its line in the source, its options and words."""

    def __init__(self, spelling):
        self.set, self.reset, self._spelling = spelling.set, spelling.reset, spelling
        self.heard = []

    def get(self):
        spell, frame = self._spelling.get(), sys._getframe(2)
        if sys._getframe(1).f_code.co_name != "option":
            return spell

        def noting(options):
            self.heard.append(((Path(frame.f_code.co_filename), frame.f_lineno), options, spell(options)))
            return spell(options)

        return noting


def from_python(reader, options, words=""):
    """Call a reader with `options`, and with those that are typed as `words`."""
    typed = eval(f"dict({words})", {"fp": type("fp", (), {"LogFile": lambda _, **given: given}), "log": None})
    if words and reader == "history":
        typed = typed["history"]
    if "columns" in typed:
        typed["columns"] = options.get("columns", {}) | typed["columns"]
    READERS[reader][0]("t.csv", **options | typed)


def command(reader, options, words=""):
    return shlex.split(f"{READERS[reader][1].format('t.csv')} {flags.as_flags(options)} {words}")


def from_flags(reader, options, words):
    """What the command does with these flags, without writing its files and figures."""
    parsed = cli.parse(command(reader, options, words))
    given = {name: getattr(parsed, name) for name in ("period", "column", "refit", "share") if name in parsed}
    READERS[reader][0]("t.csv", **given, **flags.reading(parsed))


def refusal(call):
    with pytest.raises(InputError) as caught:
        call()
    return str(caught.value)


def follow(case, reader, by_flags, listener, capsys):
    """Get the case refused, follow all its advice, and return the message and the lines that gave advice on options."""
    path = Path("t.csv")
    path.write_bytes(case.text if isinstance(case.text, bytes) else case.text.encode())
    listener.heard.clear()
    if by_flags:
        assert cli.main(command(reader, case.options)) == cli.BAD_INPUT
        message = capsys.readouterr().err
    else:
        message = refusal(lambda: from_python(reader, case.options))
    given = [(line, words) for line, _, words in listener.heard if words in message]
    assert given or case.mended, f"there is no advice to follow in: {message}"

    for _, words in given:
        if renaming := re.fullmatch(r"the column '(.*)' the name '(\w+)'", words):
            header, _, rows = case.text.partition("\n")
            cells = [renaming[2] if cell == renaming[1] else cell for cell in header.split(",")]
            path.write_text(f"{','.join(cells)}\n{rows}")
            from_python(reader, case.options)
        else:
            assert reader not in ("model", "policy", "curve"), f"{reader} takes no options, but: {message}"
            assert words.startswith("--") == by_flags
            (from_flags if by_flags else from_python)(reader, case.options, words.replace("…", case.blank))
    for text in () if by_flags else case.mended:
        path.write_text(text, "utf-8")
        from_python(reader, case.options)
    return message, {line for line, _ in given}


def advice_in_the_source():
    """The lines of each call of `option` in a refusal, and each piece of text that tells the user to do something."""
    options, texts = [], []
    for path in SOURCES:
        tree = ast.parse(path.read_text("utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "option":
                options.append((path, node.lineno))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                assert not SPELLED_BY_HAND.search(node.value), f"{path.name}:{node.lineno} must call `option`"
                texts += [node.value] if IMPERATIVE.search(node.value) else []
    return options, texts


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_all_advice_works_when_it_is_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(advice, "_SPELLING", listener := Listener(advice._SPELLING))
    model(range(7)).save("week.npz")
    Path("policy.csv").write_text("state,action\ns,a\n")
    followed, messages, mended, failures = set(), [], [], []

    def try_case(case):
        for reader in case.readers.split():
            for by_flags in (False, True):
                try:
                    message, lines = follow(case, reader, by_flags, listener, capsys)
                except (InputError, AssertionError, pytest.fail.Exception) as error:
                    failures.append(f"{reader}, flags={by_flags}, {case.text[:60]!r}: {error}")
                    continue
                followed.update(lines)
                (mended if case.mended else messages).append(message)

    for case in cases():
        try_case(case)
    with monkeypatch.context() as patch:
        patch.setattr(run, "MAX_WORK", 10**6)  # so that a short series is too much work
        try_case(Case("backtest", prices(time=HOURS[:400]), {"period": 2}))
    for refused, *mends in calls():
        mended.append(refusal(refused))
        for mend in mends:
            mend()
    with pytest.warns(UserWarning) as caught:  # the two pieces of advice that come with a result
        Path("t.csv").write_text("0\n1.0\n2.5\n")
        from_python("curve", {})
    mended.append(str(caught[0].message))
    listener.heard.clear()
    fp.estimate_model(plain(6), 2)
    ((line, options, _),) = listener.heard
    assert fp.estimate_model(plain(6), 2, **options).period == 2
    followed.add(line)

    assert not failures, "\n".join(failures)
    options, texts = advice_in_the_source()
    assert [line for line in options if line not in followed] == []
    for text in texts:
        edits = not BEFORE_AN_OPTION.search(text) or len(IMPERATIVE.findall(text)) > 1
        assert any(text in message for message in (mended if edits else messages + mended)), f"no case for {text!r}"
