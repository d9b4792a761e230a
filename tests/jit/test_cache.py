"""Compiled code is cached between processes, and is never stale."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastpmdp

SCRIPT = """
import logging, sys, fastpmdp
logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("fastpmdp.compile").setLevel(logging.INFO)
from fastpmdp.jit.probe import probe
print(probe())
"""


@pytest.fixture
def probe(tmp_path):
    """A copy of the package with one small kernel, and a function that runs it in a new process."""
    package = shutil.copytree(Path(fastpmdp.__file__).parent, tmp_path / "fastpmdp", ignore=lambda *_: ["__pycache__"])
    (package / "jit/probe.py").write_text(
        "from .kernels import kernel\nfrom .callee import f\n@kernel\ndef probe(): return f()"
    )

    def run(value, first=""):
        if value is not None:
            (package / "jit/callee.py").write_text(f"from .kernels import helper\n@helper\ndef f(): return {value}")
        env = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        done = subprocess.run(
            [sys.executable, "-B", "-c", first + SCRIPT], cwd=tmp_path, env=env, text=True, capture_output=True
        )
        assert done.returncode == 0 and ("compiling" in done.stdout) == ("Compiling kernels" in done.stderr), (
            done.stderr
        )
        return done.stdout.split()[::2], done.stderr

    return package / "jit/__pycache__", run


def test_an_edit_to_a_callee_in_another_file_is_seen_and_damage_heals(probe):
    folder, run = probe
    assert run(1)[0] == ["compiling", "1"] and run(1)[0] == ["1"] and run(2)[0] == ["compiling", "2"]
    (path,) = folder.glob("kernels-*/probe-*")
    for spoil in (lambda data: b"", lambda data: data[:-500] + bytes(500)):
        path.write_bytes(spoil(path.read_bytes()))
        assert run(2)[0] == ["compiling", "2"] and run(2)[0] == ["2"]


SLOWLY = """
import time, numba.core.event as event
class Slow(event.Listener):
    def on_start(self, _): time.sleep(1)
    def on_end(self, _): pass
event.register("numba:compile", Slow())
"""


def test_workers_that_start_together_compile_once(probe):
    folder, run = probe
    (folder.parent / "callee.py").write_text("from .kernels import helper\n@helper\ndef f(): return 4")
    with ThreadPoolExecutor(2) as pool:
        printed = sorted(pool.map(lambda _: run(None, SLOWLY)[0], range(2)))
    assert printed == [["4"], ["compiling", "4"]]


STUCK = """
import fcntl, pathlib, fastpmdp.jit.kernels as kernels
kernels._QUIET, kernels._PATIENCE = 0.1, 0.2
(path,) = pathlib.Path().glob("fastpmdp/jit/__pycache__/kernels-*/.probe-*.lock")
fcntl.flock(held := open(path), fcntl.LOCK_EX)
"""


def test_a_process_that_keeps_its_turn_holds_up_others_only_for_a_while(probe):
    folder, run = probe
    run(5)
    printed, said = run(None, STUCK)
    assert printed == ["5"] and "Waiting" not in said  # what is in the cache needs no turn
    next(folder.glob("kernels-*/probe-*")).unlink()
    printed, said = run(None, STUCK)
    assert printed == ["compiling", "5"] and "Waiting up to 0.2 s for another process" in said


def test_without_file_locks_as_on_windows_it_still_caches(probe):
    first = "import sys, subprocess, joblib\nsys.modules['fcntl'] = None"
    assert probe[1](6, first)[0] == ["compiling", "6"] and probe[1](None, first)[0] == ["6"]
