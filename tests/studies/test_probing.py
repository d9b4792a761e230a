"""What a user's learner reads is part of its cells' keys, and what it only writes is not."""

import contextlib
import shutil
import sqlite3
import sys

import numpy as np
import pytest

import fastpmdp as fp
from fastpmdp.simulation import probes

LEARNER = """
import functools, glob, os, sqlite3, subprocess
from pathlib import Path
import numpy as np
import fastpmdp as fp

HERE, NAME = Path(__file__).parent, "action"
MEMO, LOG = dict(), []

@functools.cache
def cached():
    return (HERE / "data/action.txt").read_text()

def memo():
    if not MEMO:
        MEMO["action"] = (Path(__file__).parent / "data/action.txt").read_text()
    return MEMO["action"]

class Own:
    def reset(self, task, rng):
        self.ready = True
        {reset}

    def plan(self, stats, rng):
        is_late = stats.episode >= 40  # which no probe reaches
        return fp.Episode(np.full(stats.shape[:2], is_late and int({late})), steps=1 + 99 * is_late)
"""
STUDY = "models = ['cosine']\nlearners = ['reader:Own']\nhorizon = 50\nruns = 2\n[grid]\nperiod = [2, 3]"
READS = [
    "(Path(__file__).parent / 'data' / 'action.txt').read_text()",
    "np.loadtxt(os.path.join(os.path.dirname(__file__), 'data', NAME + '.txt'))",
    "Path(f'{HERE}/data/{NAME}.txt').read_text()",
    "np.loadtxt(glob.glob('data/*.txt')[0])",
    "sqlite3.connect(HERE / 'data/action.db').execute('select * from actions').fetchone()[0]",
    "fp.solve('m.npz').policy[0, 0]",
    "os.environ['MY_' + NAME]",
    "os.getenv('MY_' + NAME)",
    "dict(os.environ)['MY_action']",
    "subprocess.check_output(['cat', 'data/action.txt'])",  # as a C library would read it
    "cached()",
    "memo()",
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a study of the learner in reader.py."""
    (tmp_path / "project/data").mkdir(parents=True)
    (tmp_path / "project/s.toml").write_text(STUDY)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(probes, "_refusals", {})
    yield tmp_path / "project"
    sys.modules.pop("reader", None)


@pytest.fixture
def choose(project, monkeypatch):
    """Put an action in every place that a learner of `READS` looks at."""

    def choose(action):
        (project / "data/action.txt").write_text(str(action))
        (project / "data/action.db").unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(project / "data/action.db")) as database:
            database.execute(f"create table actions as select {action}")
        fp.PeriodicMDP(np.ones((1, 1, 2, 1)), [[[1 - action, action]]]).save(project / "m.npz")
        monkeypatch.setenv("MY_action", str(action))

    return choose


@pytest.fixture
def sweep(project, capsys):
    """Returns the number of new runs, and how often each cell's runs played action 1."""

    def sweep(anew=True, n_jobs=1, **options):
        if anew:  # as in a new process
            sys.modules.pop("reader", None)
        study = fp.sweep("s.toml", "out", n_jobs=n_jobs, **options)
        new = int(capsys.readouterr().err.split(" are to do")[0].split()[-1])
        return new, [int(study.result(cell).visits[..., 1].sum()) for cell in study.cells]

    return sweep


def write(project, reset="pass", late="self.action"):
    (project / "reader.py").write_text(LEARNER.format(reset=reset, late=late))


@pytest.mark.parametrize("when", ["in reset", "after the probe's end"])
@pytest.mark.parametrize("read", READS)
def test_an_edit_to_what_it_reads_is_computed_again(project, choose, sweep, read, when):
    write(project, reset=f"self.action = {read}") if when == "in reset" else write(project, late=read)
    for action, new in ((0, 4), (1, 4), (0, 0)):
        choose(action)
        assert sweep() == (new, [20 * action] * 2)
        assert sweep(anew=False)[0] == 0


OTHER_KINDS = """
from pathlib import Path
import fastpmdp as fp
import support

def action():
    return int((Path(__file__).parent / "data" / ("action" + ".txt")).read_text())

class Compiled(support.QuickGreedy):
    def reset(self, task, rng):
        super().reset(task, rng)
        self.epsilon = 0.1 + 1e-9 * action()

class Sets(fp.learners.PUCRL2):
    def build(self, stats, task):
        return fp.learners.PUCRL2(scale=1 + 1e-9 * action()).build(stats, task)
"""


@pytest.mark.parametrize("kind", ["Compiled", "Sets"])
def test_compiled_learners_are_treated_alike_even_if_an_edit_changes_no_action(project, choose, sweep, kind):
    (project / "reader.py").write_text(OTHER_KINDS)
    (project / "s.toml").write_text(STUDY.replace("Own", kind))
    for action, new in ((0, 4), (1, 4), (0, 0)):
        choose(action)
        assert sweep()[0] == new


def test_what_no_watch_can_see_counts_by_the_probes_actions(project, sweep):
    write(project, reset="self.action = os.path.exists('flag')")
    (project / "reader.py").write_text((project / "reader.py").read_text().replace(">= 40", ">= 0"))
    assert sweep() == (4, [0, 0])
    (project / "flag").touch()
    assert sweep() == (4, [100, 100])


@pytest.mark.parametrize(
    "reset",
    [
        "with open('log.txt', 'a') as log: log.write('reset')",
        "with open('log.txt', 'a+') as log: log.write('reset')",
        "log = Path('log.txt'); log.write_text(log.read_text() + '.' if log.exists() else '')",
        "LOG.append(rng.random())",
        "self.environment = dict(os.environ), os.environ.copy(), [x for x in os.environ.items()]",
    ],
)
def test_a_learner_with_a_log_resumes(project, sweep, monkeypatch, reset):
    write(project, reset, late="self.ready and not print(1, file=open('late.txt', 'a'))")
    assert sweep() == (4, [20, 20])
    monkeypatch.setenv("UNRELATED", "1")
    assert sweep(anew=False)[0] == sweep()[0] == 0


@pytest.mark.parametrize("read", [READS[0], "memo()"])
def test_a_study_resumes_in_another_folder_and_in_other_processes(project, choose, sweep, monkeypatch, read):
    write(project, f"self.action = {read}; LOG.append(1)")
    choose(1)
    assert sweep() == (4, [20, 20])
    sys.path.remove(str(project))
    monkeypatch.chdir(shutil.move(project, project.with_name("moved")))
    assert sweep(n_jobs=2)[0] == 0


@pytest.mark.filterwarnings("ignore:.*of its 2 runs")
@pytest.mark.parametrize("place", [{"reset": "self.action = os.environ['MY_action']"}, {"late": "cached()"}])
def test_shards_that_read_something_else_are_kept_apart(project, choose, sweep, place):
    write(project, **place)
    for action, shard in enumerate(("1/2", "2/2")):
        choose(action)
        assert sweep(shard=shard) == (2, [10 * action] * 2)
    assert sweep() == (2, [20, 20])


def test_a_learner_whose_runs_are_not_independent_fails_its_cells(project, sweep):
    write(project, "LOG.append(1)", late="len(LOG) % 5 == 0 or len(LOG) % 2")
    (project / "reader.py").write_text((project / "reader.py").read_text().replace(">= 40", ">= 0"))
    with pytest.raises(fp.SweepError, match="2 of the cells failed.*reader.LOG"):
        sweep()
    assert not list(project.glob("out/cells/*/*"))
