"""The manual's examples, the notebooks and the benchmark all run."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import support
from benchmarks import measure
from fastpmdp.cli import main

ROOT = support.TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A fenced block, and the block of plain text that follows it at once, which shows what it prints.
EXAMPLE = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
NUMBER = r"-?\d[\d,]*(?<!,)(?:\.\d+)?(?:e[-+]?\d+)?"
ESTIMATE = re.compile(rf"{NUMBER} +(?:± +{NUMBER}|\[{NUMBER}, {NUMBER}\])")
VARIES = "<!-- The estimates of the next example depend on the processor. -->\n"


def run_example(language, code, scope):
    """Run a `python` block, or the fastpmdp commands of a `console` block. A block may name a file to be."""
    if name := re.match(r"# (\w+\.\w+)\n", code):
        Path(name[1]).write_text(code, encoding="utf-8")
    elif language == "python":
        exec(code, scope)
    elif language == "console":
        for command in re.findall(r"^\$ fastpmdp (.*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0


def numbers_in(text):
    return [float(number.replace(",", "")) for number in re.findall(NUMBER, text)]


def agree(shown, printed):
    """Whether two outputs are the same, but for estimates that lie within the interval that the page shows."""
    if ESTIMATE.sub("±", shown).split() != ESTIMATE.sub("±", printed).split():
        return False
    for then, now in zip(ESTIMATE.findall(shown), ESTIMATE.findall(printed), strict=True):
        value, *interval = numbers_in(then)
        low, high = interval if len(interval) == 2 else (value - interval[0], value + interval[0])
        if not low <= numbers_in(now)[0] <= high:
            return False
    return True


def test_outputs_agree_only_within_their_intervals():
    shown = "pucrl2  1,200 ± 40  0.64 [0.62, 0.67]  30 runs"
    assert agree(shown, "pucrl2  1,239 ± 35   0.66 [0.63, 0.70]  30 runs")
    for old, new in (("1,200", "1,241"), ("0.64 ", "0.61 "), ("30", "31"), ("pucrl2", "ucrl2")):
        assert not agree(shown, shown.replace(old, new))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_and_links(page, tmp_path, monkeypatch, capsys):
    """With FASTPMDP_REFRESH=1, what the examples print is written into the page."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "example"}
    refresh = os.environ.get("FASTPMDP_REFRESH")

    def with_its_output(example):
        language, code, shown = example.groups()
        run_example(language, code, scope)
        printed = capsys.readouterr().out
        if shown is None or language not in ("python", "console"):
            return example[0]
        if text[: example.start()].endswith(VARIES):
            assert refresh or agree(shown, printed), printed
        else:
            assert refresh or printed == shown
        return f"```{language}\n{code}```\n\n```text\n{printed}```\n"

    refreshed = EXAMPLE.sub(with_its_output, text)
    if refresh:
        page.write_text(refreshed, encoding="utf-8")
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


def test_the_survey_at_a_tiny_size(tmp_path):
    command = [sys.executable, "-m", "benchmarks.survey", "pucrl2", "solve"]
    command += ["--tiny", "--periods", "2", "--out", tmp_path]
    printed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert "times the median" in printed and (tmp_path / "survey.csv").read_text().count("riverswim") == 9


def test_the_benchmark_writes_its_table_into_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- benchmark: own -->\nstale\n<!-- end -->\nAfter\n")
    measure.write_into_manual("own", measure.table([measure.Row("A run", 2.5e6, "draws", at_most=1)]), tmp_path)
    table = "| Work | Measured |\n|---|---|\n| A run | 2.5e6 draws |"
    assert page.read_text() == f"Before\n<!-- benchmark: own -->\n\n{table}\n\n<!-- end -->\nAfter\n"
