"""Every edit that could change a run changes the fingerprint, and an unchanged learner keeps it in a new process."""

import importlib
import subprocess
import sys
import types

import pytest

import support
from fastpmdp.jit.digest import revision
from fastpmdp.simulation import outside

SOURCE = """
import argparse, collections, dataclasses, enum, functools, types
import numba, numpy as np, pandas as pd, scipy.sparse, scipy.stats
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
    "functools.singledispatch(lambda x: WIDTH)",
    "np.vectorize(lambda x: WIDTH, otypes=[float])",
    "numba.njit(lambda: WIDTH)",
    "numba.vectorize(lambda x: WIDTH)",
    "enum.Enum('Widths', {'WIDE': WIDTH}, module='own').WIDE",
    "collections.namedtuple('Pair', 'width', module='own')(WIDTH)",
    "collections.defaultdict(lambda: WIDTH)",
    "np.array(WIDTH)",
    "np.full((3, 2), WIDTH).T",
    "np.random.default_rng(int(WIDTH))",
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
    return outside.fingerprint(load(source(**parts)))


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
    first = outside.fingerprint(plan)
    assert plan() == 1 and outside.fingerprint(plan) == first
    sys.modules["lazy.parity"].odd = 3
    assert outside.fingerprint(plan) != first


def test_comments_and_unused_values_count_only_for_a_kernels_line_numbers():
    plain = source(value="1", body="pick(2.0)")
    one, other = load(plain), load("# A comment.\n" + plain.replace("CFG = 1", "CFG = 2"))
    assert outside.fingerprint(one) == outside.fingerprint(other)
    assert revision(one) == revision(load(plain)) != revision(other)


def test_a_variable_that_is_named_like_an_attribute_does_not_count():
    assert fingerprint(value="1", body="stats.CFG") == fingerprint(value="2", body="stats.CFG")


def test_a_models_cached_properties_do_not_count(mdp):
    before = outside.fingerprint(mdp)
    assert mdp.hash and mdp.allowed.all() and outside.fingerprint(mdp) == before


AGENT = """
LOG, RESETS, WIDTH = [], 0, 1.0
class Agent:
    made = 0
    def reset(self, task, rng):
        global RESETS
        RESETS += 1
        Agent.made += 1
        self.note()
    def note(self):
        LOG.append(1)
    def act(self, phase, state, rng):
        return self.wide()
    def wide(self):
        return WIDTH
    def observe(self, phase, state, action, reward, next_state):
        pass
"""


def test_a_kernel_outlives_what_reset_logs_but_no_value_that_it_reads():
    agent = load(AGENT)
    before = revision(agent)
    agent().reset(None, None)
    assert revision(agent) == before
    agent.act.__globals__["WIDTH"] = 2.0
    assert revision(agent) != before


def test_what_cannot_be_seen_into_is_never_taken_as_unchanged():
    one, other = (load(source(value="memoryview(b'1')")) for _ in range(2))
    assert outside.fingerprint(one) != outside.fingerprint(one)
    assert revision(one) == revision(one) != revision(other)


def test_a_fingerprint_is_the_same_in_another_process():
    value = f"[{', '.join(VALUES)}]".replace("WIDTH", "1.0")
    code = f"import test_digest as t; t.sys.modules['own'] = t.types.ModuleType('own'); print(t.fingerprint({value=}))"
    env = support.ENV | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=support.TESTS / "jit", text=True)
    assert printed.strip() == fingerprint(value=value)
