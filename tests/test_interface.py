"""The public names: their docstrings' examples, and what a type checker makes of them."""

import doctest
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot

import fastpmdp as fp
import support

PLUMBING = {"band", "escape", "frame", "panels", "styles"}  # what the figures are made of
FOR_BUILD = {"new_boxes", "new_kl_balls", "new_l1_balls"}  # only a learner's `build` can call these
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fp, fp.models, fp.plot, fp.learners, fp.planning)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_function_is_documented_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing, runner = PUBLIC[name], doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    if inspect.isfunction(thing) and thing.__name__ not in PLUMBING:
        assert "Parameters" in thing.__doc__ and ("Examples" in thing.__doc__ or thing.__name__ in FOR_BUILD)
    for example in doctest.DocTestFinder().find(thing, globs={"fp": fp, "np": np}):
        runner.run(example)
    pyplot.close("all")
    assert thing.__doc__ and runner.failures == 0


def test_a_type_checker_sees_real_types_and_rejects_a_slip(tmp_path):
    pytest.importorskip("mypy")
    uses = ["fp.models.cosine().period", "fp.plot.regret", "fp.report", "fp.trace('cosine', 'pucrl2', 9).result.gain"]
    lines = ["import fastpmdp as fp", *(f"reveal_type({use})" for use in uses), "fp.simulat"]
    (tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--ignore-missing-imports", "user.py"]
    env = os.environ | {"MYPYPATH": str(support.TESTS.parent)}
    period, regret, report, gain, slip, _ = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True
    ).stdout.splitlines()
    assert period.endswith('int"') and regret.endswith('Axes"') and report.endswith('str"') and gain.endswith('float"')
    assert 'no attribute "simulat"' in slip
