"""Other machines and other releases of Numba, by stand-ins."""

import configparser
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import fastpmdp as fp
import support
from fastpmdp import jit
from fastpmdp.inputs import memory
from fastpmdp.jit import structs

GIB = 2**30


def test_where_a_long_double_is_a_double_agents_with_floats_run(mdp, monkeypatch):
    expected = fp.simulate(mdp, support.QuickGreedy(), 100, runs=1)
    monkeypatch.setattr(np, "longdouble", np.float64)
    support.assert_same(fp.simulate(mdp, support.QuickGreedy(), 100, runs=1), expected)


@pytest.mark.parametrize("kind", [np.int32, np.uint32])
def test_where_a_c_long_has_32_bits_fields_keep_their_places(monkeypatch, kind):
    def as_on_windows(number):
        dtype = np.dtype(str(number))
        char = {"i": "l", "I": "L", "l": "q"}.get(dtype.char, dtype.char)
        return SimpleNamespace(char=char, kind=dtype.kind, itemsize=dtype.itemsize)

    monkeypatch.setattr(structs.numba.np.numpy_support, "as_dtype", as_on_windows)
    pinned = structs.pin_fields("Narrow", [("small", kind(7)), ("next", 9)], None, mutable=True)
    assert np.frombuffer(pinned.block, np.int64).tolist() == [7, 9]


def test_macos_refuses_only_what_cannot_fit(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(memory, "_cgroup_limits", list)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB, available=GIB, wired=8 * GIB))
    assert memory.jobs_that_fit(4, 20 * GIB, 0, "a run") == 1
    with pytest.raises(fp.InputError, match="a run is too large"):
        memory.require(57 * GIB, "a run")


def declared_releases():
    setup = configparser.ConfigParser()
    setup.read(support.TESTS.parent / "setup.cfg")
    return next(line for line in setup["options"]["install_requires"].splitlines() if line.startswith("numba"))


@pytest.mark.parametrize(
    "change",
    [
        f"numba.__version__ = '{jit.NEWEST[0]}.{jit.NEWEST[1] + 1}.0rc1'",
        "import numba.np.random.generator_core as core; del core.next_uint32",
        "del numba.core.typed_passes.NopythonRewrites",
    ],
)
def test_another_numba_is_refused_in_one_line_with_the_releases_that_pip_admits(change):
    command = [sys.executable, "-c", f"import numba; {change}; import fastpmdp"]
    said = subprocess.run(command, env=support.ENV, text=True, capture_output=True).stderr
    assert said.count("Error") == 1 and said.strip().endswith(f'run pip install "{declared_releases()}"')
