"""The manual's examples, the notebooks and the benchmark all run."""

import json
import re
import shlex
import subprocess
import sys

import nbclient
import nbformat
import pytest

import support
from fastpmdp.cli import main

ROOT = support.TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_and_links(page, tmp_path, monkeypatch):
    """Runs its `python` blocks, and the fastpmdp commands in its `console` blocks. A block may name a file to be."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if name := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, scope)
        elif language == "console":
            for command in re.findall(r"^\$ fastpmdp (.*)", code, re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_at_a_small_size(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    assert any("image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))
    monkeypatch.setenv("FASTPMDP_SMALL", "1")
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)


def test_the_benchmark_at_a_tiny_size(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--tiny", "--skip", "peers", "--out", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    rows = json.loads((tmp_path / "benchmarks.json").read_text())["rows"]
    assert sum(row["verdict"] in ("pass", "MISS") for row in rows) > 20 and (tmp_path / "scaling.png").exists()
