"""Slips and limits: each gives one short line that names the cause. Any input gives a result or an `InputError`."""

import contextlib
import io
import os
import sys
import warnings
import zipfile

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastpmdp as fp
import support
from fastpmdp import files, version
from fastpmdp.cli import describe, main
from fastpmdp.cli import studies as study_command
from fastpmdp.inputs import memory, specs
from fastpmdp.studies import spec, worker

LOUD = "\x1b[2J\n" + "x" * 100_000
STUDY = "learners = ['uniform']\nhorizon = 9\nmodels = ['cosine']\n"
RUN = ["run", "cosine", "uniform", "--horizon"]


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def refusal(*arguments, code=2):
        assert main(arguments) == code
        line = capsys.readouterr().err.splitlines()[-1]
        assert line.startswith("fastpmdp: ") and line.isprintable() and len(line) < 900
        return line

    return refusal


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([*RUN, "1,000,000"], "takes no comma"),
        ([*RUN, "9e3", "--checkpoints", "1,000"], "takes no comma"),
        (["run", "cosine", "pucrl2:delta=0,05", "--horizon", "9"], "in 'delta=0,05', a number takes no comma"),
        (["run", "cosine", "uniform", "--horizn", "9"], "did you mean '--horizon'"),
        ([*RUN, "9", "--rusn=3"], "did you mean '--runs'"),
        ([*RUN, "9", "–runs", "3"], "did you mean '--runs'"),
        (["--verison"], "did you mean '--version'"),
        (["solve", "cosine:period=" + "[" * 500 + "]" * 500], "nested"),
        ([*RUN, "[" * 500 + "]" * 500], "nested"),
        ([*RUN, "9" * 5000], "whole number"),
        ([*RUN, LOUD], "whole number"),
        ([*RUN, "9", "--engine", LOUD], "unknown engine"),
        (["solve", f"cosine:{LOUD}=1"], "unknown cosine option"),
        (["solve", f"cosine:{LOUD}"], "name=value"),
        (["solve", "cosine:period"], "name=value"),
        (["run", "cosine", LOUD, "--horizon", "9"], "unknown learner"),
        (["sweep", LOUD, "--dry-run"], "no such study file"),
        ([LOUD], "unknown command"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_typed_slips(refusal, arguments, message):
    assert message in refusal(*arguments)


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_folder_below_a_file(refusal, tmp_path, flags):
    (tmp_path / "s.toml").write_text(STUDY)
    assert "s.toml is a file" in refusal("sweep", "s.toml", "--out", "s.toml/a/b", *flags)


@pytest.mark.parametrize(
    "line, message",
    [
        ("runs =\xa03", "line 4, column 7"),
        ("engine = “step”", "straight quotes"),
        (r'model.file = "C:\Users\me.csv"', "Windows path"),
        ("runs = 1,000  # “many”", "no comma"),
        ("horizon = 3", "Cannot overwrite"),
        ("grid.period = " + "[" * 5000 + "]" * 5000, "recursion"),
        ("grid.period = " + "[" * 200 + "]" * 200, "period must be a whole number"),
    ],
    ids=lambda value: value[:20],
)
def test_slips_in_a_study_file(refusal, tmp_path, line, message):
    (tmp_path / "s.toml").write_text(STUDY + line, encoding="utf-8")
    assert message in refusal("sweep", "s.toml", "--dry-run")


@pytest.mark.parametrize("kind, shape", [("<U0", (10**10,)), ("<U1", (10**10,)), ("<f8", (0, 10**30)), ("<f8", (-1,))])
def test_an_array_that_declares_an_absurd_shape(tmp_path, kind, shape):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": kind, "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("labels.npy", header.getvalue())
    with pytest.raises(fp.InputError, match="not a readable .npz"):
        files.read_npz(tmp_path / "a.npz", 1)


@pytest.mark.parametrize(
    "code, ending",
    [
        ("x = 1\ny = 1 / 0", "ZeroDivisionError: division by zero (at slipped.py:2)"),
        ("x = 1\ndef f(:", "(at slipped.py:2)"),
        ("import json\ndef load():\n  json.loads('')\nclass Own:\n  def __init__(self): load()", "(at slipped.py:3)"),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass Own:\n  def __post_init__(self): [][0]",
            "(at slipped.py:4)",
        ),
        ("import numpy\nclass Own:\n  def __init__(self):\n    numpy.stack([])", "(at slipped.py:4)"),
    ],
)
def test_an_error_in_a_users_code_ends_in_its_own_line(refusal, tmp_path, code, ending):
    (tmp_path / "slipped.py").write_text(code)
    (tmp_path / "s.toml").write_text(STUDY.replace("uniform", "slipped:Own"))
    line = refusal("sweep", "s.toml", "--dry-run")
    sys.modules.pop("slipped", None)
    assert line.endswith(ending) and line.count("(at ") == 1


def test_a_built_in_does_not_shadow_a_users_module(tmp_path, monkeypatch):
    (tmp_path / "inventory.py").write_text("from support import labelled as mine")
    monkeypatch.syspath_prepend(tmp_path)
    assert fp.models.make("inventory:mine:period=3").hash == support.labelled(3).hash
    assert fp.models.make("inventory:capacity=2").n_states == 3
    del sys.modules["inventory"]


def test_a_warning_is_one_note(monkeypatch, capsys):
    def warn(_):
        for _ in range(2):
            warnings.warn("two\nlines", stacklevel=1)

    monkeypatch.setattr(describe, "register", lambda add: add("warn", warn, ""))
    assert main(["warn"]) == 0 and capsys.readouterr().err == "Note: two lines\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is read on Linux alone")
def test_an_address_space_limit_is_not_divided_among_processes(monkeypatch):
    limit = psutil.Process().memory_info().vms + 2**27
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    assert memory.jobs_that_fit(4, 2**26, 0, "it") == 1 and memory.jobs_that_fit(4, 2**26, 0, "it", 2**20) == 4
    with pytest.raises(fp.InputError, match="too large"):
        memory.jobs_that_fit(4, 2**28, 0, "it", 2**20)


def test_the_guard_notices_other_code_under_one_version(tmp_path):
    builds = []
    for text in (b"x = 1\n", b"x = 1\r\n", b"x = 2\n"):
        (tmp_path / "a.py").write_bytes(text)
        builds.append(version.build(tmp_path))
    assert builds[0] == builds[1] != builds[2]
    assert f"and the sweep has {builds[2]}" in worker.play(builds[2], "", None, 0, range(1), 1)
    assert f"version: {fp.__version__}\n" in (support.TESTS.parent / "CITATION.cff").read_text()


def test_files_in_use_as_on_windows(tmp_path, monkeypatch):
    """Every file is denied its first replacement, and none can be deleted."""
    denied, replace = set(), os.replace

    def busy(draft, path):
        if draft not in denied:
            denied.add(draft)
            raise PermissionError(13, "in use", str(draft))
        replace(draft, path)

    def locked(path, **_):
        raise PermissionError(13, "in use", str(path))

    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    monkeypatch.setattr(os, "replace", busy)
    monkeypatch.setattr(files.Path, "unlink", locked)
    for runs in (1, 2, 3):
        study = fp.sweep({"learners": ["uniform"], "horizon": 9, "models": ["cosine"], "runs": runs}, tmp_path, 1)
    support.assert_same(study.result(), fp.simulate("cosine", "uniform", 9, 3))


def test_the_hint_is_quoted_for_the_systems_shell(monkeypatch):
    assert study_command._quoted("my runs") == "'my runs'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert [*map(study_command._quoted, (r"C:\runs", "C:\\my runs\\", "a&b"))] == [r"C:\runs", r'"C:\my runs"', '"a&b"']


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["paper", "a b"])
PIECES = [*":,=[]. -\n\x00é", "period", "delta", "noise", "0", "3", "1e400", "0.5", "nan", "true", "None", "seed"]
OPTIONS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
VALUES = st.recursive(SCALARS | OPTIONS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(OPTIONS, inner))


@contextlib.contextmanager
def refused_briefly():
    try:
        yield
    except fp.InputError as error:
        assert str(error).isprintable() and len(str(error)) < 1000


@given(st.dictionaries(st.sampled_from("abc"), st.recursive(SCALARS, st.lists)))
def test_options_read_back_as_they_are_spelled(options):
    assert specs.parse_options(",".join(f"{key}={specs.spell(value)}" for key, value in options.items())) == options


@settings(max_examples=300)
@given(st.sampled_from(["", "period=", "delta=", "noise="]), OPTIONS)
def test_any_spec(start, options):
    with refused_briefly():
        assert fp.learners.make(f"pucrl2:{start}{options}").spec.startswith("pucrl2")
    with refused_briefly():
        assert specs.resolve("model", f"cosine:{start}{options}", fp.models.REGISTRY)[0] is fp.models.cosine


@settings(max_examples=200)
@given(st.sampled_from([*spec.KEYS, "grid.learner", "grid.learner.delta", "grid.noise", "grid.cycles"]), VALUES)
def test_any_study(key, value):
    study = {"learners": ["pucrl2"], "horizon": 9, "model" if key == "model" else "models": ["cosine"]}
    with refused_briefly():
        study |= {"grid": {key[5:]: value}} if "." in key else {key: value}
        assert "cells" in str(fp.dry_run(study, n_jobs=1, trials=0.01))


@settings(max_examples=200)
@given(st.integers(0, len(STUDY)), st.integers(0, 3), st.text("[]{}=.,'\"\\#\n\r\x00\xa0“1e-", max_size=4))
def test_any_study_file(tmp_path_factory, place, lost, typed):
    path = tmp_path_factory.getbasetemp() / "typed.toml"
    path.write_bytes((STUDY[:place] + typed + STUDY[place + lost :]).encode())
    with refused_briefly():
        assert spec.read(path).learners


def test_too_many_checkpoints_are_refused_without_reading_them_all():
    times = iter(range(1, 10**7))
    with pytest.raises(fp.InputError, match="at most 1,000,000"):
        fp.simulate("cosine", "pucrl2", 1e7, checkpoints=times)
    assert next(times) < 2 * 10**6
