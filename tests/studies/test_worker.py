"""A user's learner reaches a process that has none of the user's files."""

import subprocess
import sys

import pytest

import fastpmdp as fp
import support
from fastpmdp.simulation.simulate import prepare
from fastpmdp.studies import worker
from fastpmdp.studies.spec import learner_digest

FILES = {
    "shipped/__init__.py": "",
    "shipped/numbers.py": """
import functools

@functools.cache
def parity(n):
    return 0 if n == 0 else 1 - parity(n - 1)
""",
    "shipped/late.py": """
def action():
    from .numbers import parity
    return parity(3)
""",
    "shipped/own.py": """
import numpy as np
import fastpmdp as fp

class Planner:
    def plan(self, stats, rng):
        from . import late
        return np.full(stats.shape[:2], late.action())

@fp.compiled
class Agent:
    def __init__(self):
        self.action = 1

    def act(self, phase, state, rng):
        return self.action

    def observe(self, phase, state, action, reward, next_state):
        pass
""",
    "shipped/locked.py": """
import threading
import numpy as np

LOCK = threading.Lock()

class Planner:
    def plan(self, stats, rng):
        with LOCK:
            return np.ones(stats.shape[:2], int)
""",
}
WORKER = """
import sys
from fastpmdp.studies import worker
played = worker.play(worker.BUILD, "token", sys.stdin.buffer.read(), 0, range(2), 100)
print(played if isinstance(played, str) else played.arrays["visits"][..., 1].sum())
"""


@pytest.fixture
def played_elsewhere(tmp_path, monkeypatch):
    """What a worker in the folder `home` prints: how often it played action 1, or its error."""
    (tmp_path / "shipped").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def played(spec, home, hidden=False):
        learner = fp.learners.make(spec)
        learner_digest(learner, {})  # as a sweep does first, which loads what the code imports as it runs
        parcel = worker.pack(prepare("cosine", learner, 50, 2, 3, "step"))
        if hidden:
            (tmp_path / "shipped").rename(tmp_path / "gone")
        command = [sys.executable, "-c", WORKER]
        return subprocess.check_output(command, input=parcel, cwd=home, env=support.ENV).decode().strip()

    yield played
    for name in [name for name in sys.modules if name.partition(".")[0] == "shipped"]:
        del sys.modules[name]


@pytest.mark.parametrize("name", ["Planner", "Agent"])
def test_code_travels_with_all_that_it_imports(played_elsewhere, name):
    assert played_elsewhere(f"shipped.own:{name}", support.TESTS, hidden=True) == "100"


def test_a_module_that_cannot_travel_is_imported_by_the_worker(played_elsewhere, tmp_path):
    assert played_elsewhere("shipped.locked:Planner", tmp_path) == "100"
    assert "No module named 'shipped'" in played_elsewhere("shipped.locked:Planner", support.TESTS)
