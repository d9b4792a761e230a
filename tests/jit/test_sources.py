"""Every edit that could change a run changes the fingerprint, and an unchanged learner keeps it in a new process."""

import importlib
import subprocess
import sys
import types

import pytest

import support
from fastpmdp.jit import sources

SOURCE = """
import argparse, dataclasses, functools, os, types
import numpy as np, pandas as pd, scipy.sparse, scipy.stats
import fastpmdp as fp
@dataclasses.dataclass(slots=True)
class Slots:
    width: float
def pick(left=0.0, right=0.0):
    return left - right
CFG = {value}
class Agent:
    def plan(self, {parameters}):
        return {body}
"""
VALUES = [
    "types.SimpleNamespace(width=WIDTH)",
    "argparse.Namespace(width=WIDTH)",
    "Slots(WIDTH)",
    "pd.Series([WIDTH], ['width'])",
    "pd.DataFrame({'width': [0.0] * 500 + [WIDTH] + [0.0] * 500})",
    "scipy.stats.norm(scale=WIDTH)",
    "scipy.sparse.csr_array([[WIDTH]])",
    "fp.PeriodicMDP(np.ones((1, 1, 1, 1)), [[[WIDTH]]], (0, 10))",
    "np.array([{'a': {WIDTH, 'b', 'c'}}])",
    "functools.partial(pick, WIDTH)",
    "(lambda width: lambda: width)(WIDTH)",
    "functools.cache(lambda: WIDTH)",
]


def source(value="None", parameters="stats, rng", body="CFG"):
    return SOURCE.format(value=value, parameters=parameters, body=body)


def load(text):
    module = types.ModuleType("own")
    exec(compile(text, "own.py", "exec"), vars(module))
    return module.Agent


@pytest.fixture(autouse=True)
def own_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "own", types.ModuleType("own"))  # a dataclass looks for its module


def fingerprint(**parts):
    return sources.fingerprint(load(source(**parts)))


@pytest.mark.parametrize("value", VALUES)
def test_an_edited_value_counts(value):
    first, again, edited = (fingerprint(value=value.replace("WIDTH", width)) for width in ("1.0", "1.0", "10.0"))
    assert first == again != edited


@pytest.mark.parametrize(
    "before, after",
    [
        ({"parameters": "a, b", "body": "a - b"}, {"parameters": "b, a", "body": "a - b"}),
        ({"parameters": "a, b", "body": "a - b"}, {"parameters": "b, a", "body": "b - a"}),
        ({"parameters": "a=1"}, {"parameters": "a=1.0"}),
        ({"parameters": "*, a=1"}, {"parameters": "*, a=2"}),
        ({"body": "pick(left=1.0)"}, {"body": "pick(right=1.0)"}),
        ({"body": "stats[1:3]"}, {"body": "stats[1:4]"}),
        ({"body": "np.min(stats)"}, {"body": "np.max(stats)"}),
        ({"body": "[x + 1 for x in stats]"}, {"body": "[x - 1 for x in stats]"}),
        ({"body": "globals()['CFG']", "value": "1"}, {"body": "globals()['CFG']", "value": "2"}),
    ],
    ids=str,
)
def test_edited_code_counts(before, after):
    assert fingerprint(**before) == fingerprint(**before) != fingerprint(**after)


def test_a_file_or_a_variable_of_the_environment_that_it_reads_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = []
    for in_file, in_environment in ("11", "11", "21", "12"):
        (tmp_path / "widths.txt").write_text(in_file)
        monkeypatch.setenv("OWN_WIDTH", in_environment)
        found.append(fingerprint(body="np.loadtxt('widths.txt') * float(os.environ['OWN_WIDTH'])"))
    assert found[0] == found[1] and len(set(found)) == 3


def test_a_module_that_is_imported_late_counts_from_the_start(tmp_path, monkeypatch):
    files = {
        "__init__": "def plan():\n    from . import late\n    return late.action()",
        "late": "def action():\n    from .parity import odd\n    return odd",
        "parity": "odd = 1",
    }
    (tmp_path / "lazy").mkdir()
    for name, text in files.items():
        (tmp_path / f"lazy/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    plan = importlib.import_module("lazy").plan
    first = sources.fingerprint(plan)
    assert plan() == 1 and sources.fingerprint(plan) == first
    sys.modules["lazy.parity"].odd = 3
    assert sources.fingerprint(plan) != first


def test_comments_and_unused_values_count_only_for_a_kernels_line_numbers():
    plain = source(value="1", body="pick(2.0)")
    one, other = load(plain), load("# A comment.\n" + plain.replace("CFG = 1", "CFG = 2"))
    assert sources.fingerprint(one) == sources.fingerprint(other)
    assert sources.revision(one) == sources.revision(load(plain)) != sources.revision(other)


def test_what_cannot_be_seen_into_is_never_taken_as_unchanged():
    one, other = (load(source(value="memoryview(b'1')")) for _ in range(2))
    assert sources.fingerprint(one) != sources.fingerprint(one)
    assert sources.revision(one) == sources.revision(one) != sources.revision(other)


def test_a_fingerprint_is_the_same_in_another_process():
    value = f"[{', '.join(VALUES)}]".replace("WIDTH", "1.0")
    code = f"import test_sources as t; t.sys.modules['own'] = t.types.ModuleType('own'); print(t.fingerprint({value=}))"
    env = support.ENV | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=support.TESTS / "jit", text=True)
    assert printed.strip() == fingerprint(value=value)
