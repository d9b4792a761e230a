"""Sweeps as real processes: interrupted, killed, out of disk, in shards, and on a Dask cluster on loopback."""

import contextlib
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

import fastpmdp as fp
import support
from fastpmdp.studies import folder, worker
from support import finish, start, wait_for

SLOW, RUNS = "support:Random:nap=0.06", 24


@pytest.fixture
def sweep(tmp_path):
    """Start a sweep of these learners on two cells each."""
    fp.simulate("cosine", "support:Random", 300, runs=1)  # compile once, and not in every worker
    started = []

    def sweep(*flags, learners=(SLOW,), **options):
        text = f"learners = {json.dumps(learners)}\nhorizon = 300\nruns = {RUNS}\n[model]\nname = 'cosine'\n"
        if not (path := tmp_path / "study.toml").exists():
            path.write_text(text + "[grid]\nperiod = [2, 3]")
        started.append(start("sweep", path, "--out", tmp_path / "out", *flags, **options))
        return started[-1]

    yield sweep
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def saved(tmp_path):
    return list(tmp_path.glob("out/cells/*/*.npz"))


def assert_complete(tmp_path, learner=SLOW):
    study = fp.load_study(tmp_path / "out")
    for period in (2, 3):
        direct = fp.simulate(fp.models.cosine(period), "support:Random", 300, RUNS)
        support.assert_same(study.result(learner, period=period), direct)


def workers(process):
    return [child for child in psutil.Process(process.pid).children() if "popen_loky" in " ".join(child.cmdline())]


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_an_interrupted_sweep_carries_on(sweep, tmp_path, how):
    process = sweep("--jobs", 2)
    wait_for(lambda: saved(tmp_path))
    children = workers(process)
    os.killpg(process.pid, signal.SIGINT) if how == "ctrl-c" else process.kill()
    code, output = finish(process)
    assert code == (130 if how == "ctrl-c" else -9) and "Traceback" not in output and len(children) == 2
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    code, output = finish(sweep("--jobs", 1))
    assert code == 0 and 0 < int(output.split()[0]) < 2 * RUNS
    assert_complete(tmp_path)


def test_a_dead_worker_costs_nothing(sweep, tmp_path):
    process = sweep("--jobs", 2)
    wait_for(lambda: saved(tmp_path))
    for child in workers(process):
        child.kill()
    code, output = finish(process)
    assert code == 0 and "A worker died" in output and "\r" not in output
    assert_complete(tmp_path)


KILLER = """
import support

class AtTwo(support.Random):
    def plan(self, stats, rng):
        return support.Killer().plan(stats, rng) if stats.shape[0] == 2 else super().plan(stats, rng)
"""


def test_cells_that_raise_or_kill_are_named(sweep, tmp_path):
    (tmp_path / "killer.py").write_text(KILLER)
    code, output = finish(sweep("--jobs", 2, learners=("killer:AtTwo", "support:FailsAtThree", "support:Random")))
    assert code == 1 and "2 of the cells failed" in output and "Traceback" not in output
    assert "killer:AtTwo at period=2: it kills" in output and "support:FailsAtThree at period=3: ZeroDiv" in output
    assert_complete(tmp_path, "support:Random")


def test_a_full_disk(sweep, tmp_path):
    """A limit on file sizes makes a write fail halfway, as a full disk does. The second one stops only the merges."""

    def limited(size):
        return finish(sweep("--jobs", 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))))

    code, output = limited(20_000)
    assert code == 1 and "File too large" in output and "Traceback" not in output
    assert saved(tmp_path) and not list(tmp_path.rglob("*.tmp"))
    code, output = limited(110_000)
    assert code == 0 and "damaged" not in output and len(saved(tmp_path)) > 2
    assert_complete(tmp_path)


def test_shards_write_to_one_folder_at_once(sweep, tmp_path):
    for process in [sweep("--jobs", 1, "--shard", f"{i}/3") for i in (1, 2, 3)]:
        code, output = finish(process)
        assert code == 0 and "16 are to do" in output and "damaged" not in output
    assert_complete(tmp_path)
    assert len(saved(tmp_path)) == 2


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that starts workers. None of them can import the tests' learners."""
    home, processes = tmp_path / "cluster", []
    home.mkdir()
    env = os.environ | {"PYTHONPATH": str(support.TESTS.parent), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    env |= {"MY_ONE": "1", "MY_OTHER": "0"}

    def launch(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, cwd=home, env=env, start_new_session=True))
        return processes[-1]

    def address():
        with contextlib.suppress(OSError, ValueError):
            return json.loads((home / "scheduler.json").read_text())["address"]

    launch("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
    try:
        yield wait_for(address), lambda *flags: launch("worker", address(), "--nthreads", "1", *flags)
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_dask_with_a_worker_killed_mid_sweep(sweep, tmp_path, cluster):
    address, start_worker = cluster
    process, doomed = sweep("--dask", address), start_worker("--no-nanny")
    wait_for(lambda: saved(tmp_path))
    doomed.kill()
    assert process.poll() is None
    start_worker("--no-nanny")
    code, output = finish(process)
    assert code == 0, output
    assert_complete(tmp_path)


def test_dask_with_a_task_that_always_kills_its_worker(sweep, tmp_path, cluster):
    address, start_worker = cluster
    start_worker("--nworkers", "2")
    (tmp_path / "killer.py").write_text(KILLER)
    code, output = finish(sweep("--dask", address, learners=("killer:AtTwo", "support:Random")))
    assert code == 1 and "1 of the cells failed" in output and "it kills its worker" in output
    assert_complete(tmp_path, "support:Random")


def test_dask_does_not_hang_once_its_workers_are_gone(sweep, tmp_path, cluster):
    code, output = finish(sweep("--dask", cluster[0], "--wait", 1))
    assert code == 1 and "no worker for 1 s" in output


HELPED = """
import functools
from aide import ACTION

@functools.cache
def first():
    return ACTION

class Own:
    def plan(self, stats, rng):
        import late
        return late.full(stats.shape[:2], first())
"""


def test_dask_gets_helper_modules_and_their_edits(sweep, tmp_path, cluster):
    address, start_worker = cluster
    start_worker("--no-nanny")
    (tmp_path / "own.py").write_text(HELPED)
    (tmp_path / "late.py").write_text("from numpy import full")
    for action, text in enumerate(("ACTION = 0", "ACTION = 0 + 1")):
        (tmp_path / "aide.py").write_text(text)
        code, output = finish(sweep("--dask", address, learners=("own:Own",)))
        assert code == 0, output
        assert fp.load_study(tmp_path / "out").result(period=2).visits[..., action].sum() == 300 * RUNS
    for flags in (("--dask", address), ("--jobs", 1)):  # unchanged, it resumes in a new process, here or there
        assert "and 0 are to do" in finish(sweep(*flags))[1]


READING = """
import os
import numpy as np
import fastpmdp as fp

class Own:
    def __init__(self, start, name):
        self.start, self.name = start, name

    def plan(self, stats, rng):
        action = stats.episode >= self.start and int(os.environ["MY_" + self.name])
        return fp.Episode(np.full(stats.shape[:2], action), steps=1 if stats.t < 50 else None)
"""


def test_a_dask_worker_with_another_environment_stores_nothing(sweep, tmp_path, cluster, monkeypatch):
    address, worker = cluster
    worker("--no-nanny")  # whose MY_ONE is 1, and whose MY_OTHER is 0
    monkeypatch.setitem(support.ENV, "MY_ONE", "1")
    monkeypatch.setitem(support.ENV, "MY_OTHER", "1")
    (tmp_path / "own.py").write_text(READING)
    learners = [f"own:Own:start={start},name={name}" for name in ("ONE", "OTHER") for start in (0, 40)]
    code, output = finish(sweep("--dask", address, learners=learners))
    assert code == 1 and "4 of the cells failed" in output and "something else in $MY_OTHER" in output, output
    with pytest.warns(UserWarning, match="96 of its 192 runs"):
        assert set(fp.load_study(tmp_path / "out").to_pandas()["learner"]) == set(learners[:2])


SCRIPT = """
import multiprocessing, os, sys, warnings
import numpy as np
import fastpmdp as fp
from fastpmdp.studies import worker
import edited

class Own:
    def __init__(self, action):
        self.action = action

    def plan(self, stats, rng):
        from fastpmdp.jit import kernels
        kernels.announce("Compiling a stand-in")
        return np.full(stats.shape[:2], self.action * edited.one())

def main(**options):
    packed, pack = [], worker.pack
    worker.pack = lambda *arguments: packed.append(1) or pack(*arguments)
    worker.BLOCK_BYTES = 1
    study = {"models": [fp.models.cosine(3)], "learners": [Own(0), Own(1)], "horizon": 300, "runs": 8}
    study = fp.sweep(study, "out", n_jobs=2, **options)
    print("played", [int(study.result(cell).visits[..., 1].sum()) for cell in study.cells], "packed", len(packed))

open("edited.py", "w").write("def one(): return 0 * 1")
if sys.argv[1] == "daemon":
    process = multiprocessing.get_context("fork").Process(target=main, daemon=True)
    process.start()
    process.join()
else:
    main(dask=sys.argv[1] or None)
"""


@pytest.mark.parametrize("where, most", [("processes", 4), ("dask", 4), ("daemon", 0)])
def test_a_scripts_objects_reach_the_workers_once_and_as_they_were_loaded(sweep, tmp_path, request, where, most):
    """Each of the two cells is packed once for its probe and once for its runs, which have a pool each."""
    argument = "daemon" * (where == "daemon")
    if where == "dask":
        argument, start_worker = request.getfixturevalue("cluster")
        start_worker("--no-nanny")
    (tmp_path / "edited.py").write_text("def one(): return 1")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", argument]
    done = subprocess.run(command, cwd=tmp_path, env=support.ENV, capture_output=True, text=True, timeout=240)
    assert done.stdout.startswith("played [0, 2400] packed"), done.stderr
    assert int(done.stdout.split()[-1]) <= most and "Warning" not in done.stderr
    assert where != "processes" or done.stderr.count("Compiling") == 2


def test_a_worker_ends_with_its_sweep_although_its_parent_id_stays():
    """As on Windows: the process that it watches is not the parent that it reports."""
    stand_in = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    serve = f"serve({stand_in.pid}, None); time.sleep(0.5); print(flush=True)"
    code = f"import time; from fastpmdp.studies.pools import serve; {serve}; time.sleep(100)"
    with subprocess.Popen([sys.executable, "-c", code], env=support.ENV, stdout=subprocess.PIPE) as orphan:
        assert orphan.stdout.readline()
        stand_in.communicate(b"\n")
        assert orphan.wait(60) == 1


SPAWNED = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import joblib
from joblib.externals.loky.backend.context import set_start_method
import fastpmdp as fp

def sweep(out):
    study = {"models": ["cosine"], "learners": ["support:Random:nap=0.02"], "horizon": 300, "runs": 8}
    print(fp.sweep(study, out, n_jobs=2, progress=False).result().regret.sum(), flush=True)

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    set_start_method("spawn")
    with ThreadPoolExecutor() as threads:
        list(threads.map(sweep, ["out", "other"]))
    daemon = multiprocessing.Process(target=sweep, args=["third"], daemon=True)
    daemon.start()
    daemon.join()
    with joblib.parallel_config("multiprocessing"):
        print(fp.simulate("cosine", "support:Random", 300, 8, n_jobs=2).regret.sum())
"""


def test_spawned_workers_and_two_sweeps_at_once_in_one_process(tmp_path):
    """Processes start as on macOS and Windows."""
    expected = fp.simulate("cosine", "support:Random", 300, 8, n_jobs=1).regret.sum()
    (tmp_path / "script.py").write_text(SPAWNED)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=support.ENV, capture_output=True, text=True, timeout=240)
    assert [float(word) for word in done.stdout.split()] == pytest.approx([expected] * 4), done.stderr


def test_workers_do_not_run_ahead_of_a_slow_disk(tmp_path, monkeypatch):
    unsaved, counts = [], []
    play, save = worker.play, folder.Store.save

    def playing(*arguments):
        unsaved.append(1)
        return play(*arguments)

    def saving(*arguments):
        time.sleep(0.02)
        counts.append(len(unsaved))
        save(*arguments)
        unsaved.pop()

    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)  # threads see the patches
    monkeypatch.setattr(worker, "BLOCK_BYTES", 1)
    monkeypatch.setattr(worker, "play", playing)
    monkeypatch.setattr(folder.Store, "save", saving)
    fp.sweep({"models": ["cosine"], "learners": ["uniform"], "horizon": 9, "runs": 20}, tmp_path, n_jobs=2)
    assert len(counts) == 20 and max(counts) <= 3


TAILORING = """
import fastpmdp as fp
import support

@fp.tailored
def own(model, horizon):
    return support.Random(period=model.period)
"""


def test_dask_gets_what_a_tailored_learner_made(sweep, tmp_path, cluster):
    address, start_worker = cluster
    start_worker("--no-nanny")
    (tmp_path / "tailor.py").write_text(TAILORING)
    code, output = finish(sweep("--dask", address, learners=("tailor:own",)))
    assert code == 0, output
    assert_complete(tmp_path, "tailor:own")
