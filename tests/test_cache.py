"""Compiled code is cached between processes, and is never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fastpmdp

SCRIPT = """
import logging, sys, fastpmdp
logging.basicConfig(stream=sys.stdout, format="%(message)s")
logging.getLogger("fastpmdp.compile").setLevel(logging.INFO)
from fastpmdp.core.probe import probe
print(probe())
"""


def test_an_edit_to_a_callee_in_another_file_is_seen(tmp_path):
    package = shutil.copytree(Path(fastpmdp.__file__).parent, tmp_path / "fastpmdp", ignore=lambda *_: ["__pycache__"])
    (package / "core/probe.py").write_text(
        "from .jit import kernel\nfrom .callee import f\n@kernel\ndef probe(): return f()"
    )

    def run(value):
        (package / "core/callee.py").write_text(f"from .jit import helper\n@helper\ndef f(): return {value}")
        env = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        return subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path, env=env, text=True).split()

    assert run(1)[::2] == ["compiling", "1"]
    assert run(1) == ["1"]
    assert run(2)[::2] == ["compiling", "2"]
    assert len(list(package.glob("core/__pycache__/kernels-*"))) == 1
