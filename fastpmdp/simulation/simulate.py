"""`simulate`: many runs of one learner on one model, in parallel."""

import contextlib
import functools
import math
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numba
import numpy as np
from tqdm import tqdm

from .. import learners, models
from ..arrays import Array
from ..engines.chain import NO_PATH, new_chain, new_clock
from ..engines.layout import new_layout
from ..engines.leap.costs import Tuning
from ..engines.leap.leaping import PACE, leap, new_leap
from ..engines.play import play
from ..inputs import checks, memory
from ..jit import kernels
from ..jit.interrupts import new_interrupts
from ..jit.kernels import record
from ..learners import Optimal
from ..learners.base import Planning
from ..mdp.model import model_notes
from ..models import ModelLike
from ..models.changing import pieces_of
from ..sampling.rng import streams
from ..version import __version__
from .diagnostics import true_periods
from .probes import runner_for
from .result import Result, join
from .runs import Runner
from .scheduler import Job, JoblibPool, Parcel, Scheduler, active_backend, count_jobs, play_block
from .setup import MAX_RUNS, MAX_SEED, Setup, checkpoint_times

_BLOCKS_PER_JOB = 12  # and the scheduler cuts the last ones smaller
_BAR_DELAY = 2  # seconds
_COMPILING_SECONDS = 300  # what a second process has not compiled by then is compiled when it is needed


Checkpoints: TypeAlias = float | Iterable[float]


class _Stopped(Exception):
    """Raised in a worker thread to abandon a run that nobody waits for any more."""


def describe(setup: Setup, label: str, seed: int) -> dict[str, Any]:
    """The `settings` of a result."""
    mdp, stretches = setup.mdp, setup.stretches
    solutions = [stretch.solution for stretch in stretches]
    further = {
        "notes": model_notes(stretches[0].mdp) + _unmet_changes(setup),
        "changes": list(setup.changes),
        "gains": [solution.gain for solution in solutions] if setup.changes else None,
        "forgetting": setup.forgetting.given(),
        "history": 0 if setup.past is None else int((setup.past.next_state >= 0).sum()),
        "true_periods": true_periods(setup.distinct, setup.reachable) if setup.seeks else None,
        **setup.tailoring,
    }
    return {name: value for name, value in further.items() if value} | {
        "learner": label,
        "options": setup.learner.options(),
        "horizon": setup.horizon,
        "seed": seed,
        "engine": setup.engine,
        "period": mdp.period,
        "states": mdp.n_states,
        "actions": mdp.n_actions,
        "gain": math.fsum(each.steps / setup.horizon * each.solution.gain for each in stretches),
        "bias_span": math.fsum(solution.span for solution in solutions),
        "unreachable": max(int((~solution.reachable).sum()) for solution in solutions),
        "transient": max(int(solution.transient.sum()) for solution in solutions),
        "model_hash": mdp.hash,
        "version": __version__,
    }


def _unmet_changes(setup: Setup) -> list[str]:
    count, met = len(pieces_of(setup.mdp)), len(setup.stretches)
    return [f"Only {met:,} of the model's {count:,} pieces come into force within the horizon."] if met < count else []


def prepare(
    mdp: ModelLike,
    learner: object,
    horizon: float,
    runs: float,
    checkpoints: Checkpoints,
    engine: str,
    history: Any = None,
) -> Setup:
    """Check the arguments of `simulate`, and that one job fits in memory."""
    runs = checks.whole("runs", runs, 1, MAX_RUNS)
    times = checkpoint_times(checkpoints, checks.whole("horizon", horizon))
    model = models.make(mdp)
    past = None
    if history is not None:
        from ..logs.reading import read_history

        past = read_history(history, pieces_of(model)[0])
    setup = Setup(model, learners.make(learner), times, engine, past)
    _jobs_that_fit(setup, runs, 1)
    return setup


def _jobs_that_fit(setup: Setup, runs: int, jobs: int) -> int:
    what = f"a simulation of {runs:,} runs of {setup.learner.spec} on {setup.mdp}"
    return memory.jobs_that_fit(jobs, setup.run_bytes(), 2 * runs * setup.result_bytes(), what)


def simulate(
    mdp: ModelLike,
    learner: object,
    horizon: float = 6000,
    runs: int = 30,
    seed: int = 0,
    n_jobs: int | None = -1,
    checkpoints: Checkpoints = 200,
    engine: str = "auto",
    progress: bool | None = None,
    history: Any = None,
) -> Result:
    """Run a learner on a model. Run i depends on the arguments and i alone, not on `runs`, `n_jobs` or the backend.

    Parameters
    ----------
    mdp : PeriodicMDP, Changing, spec or path
        The model, such as "cosine:period=15".
    learner : spec or object
        A built-in one, such as "pucrl2:delta=0.01", or your own.
    horizon : int, default 6000
        The steps of each run, up to 1e15. It may be written like 1e9.
    runs : int, default 30
    seed : int, default 0
    n_jobs : int or None, default -1
        The runs to make at once, as in joblib: -1 is one for each core. They are threads, unless
        `joblib.parallel_config` says otherwise.
    checkpoints : list of times, or a count, default 200
        When the curves are recorded. Half of a count are spaced evenly and half geometrically. The last is always
        the horizon.
    engine : "auto", "step" or "leap", default "auto"
        All three give the same distribution, by different random draws.
    progress : bool, optional
        Show a bar once the work has lasted two seconds. By default only on a terminal.
    history : log, optional
        The learner starts from its counts. The clock, the start, `visits` and regret are as without it.

    Returns
    -------
    Result

    Examples
    --------
    >>> result = fp.simulate("cosine:period=15", "pucrl2", horizon=1e9, runs=3, checkpoints=10)
    >>> result.regret.shape, result.periods.tolist()
    ((3, 10), [15, 15, 15])
    """
    setup = prepare(mdp, learner, horizon, runs, checkpoints, engine, history)
    label = learner if isinstance(learner, str) else setup.label
    return simulate_prepared(setup, label, int(runs), seed, n_jobs, progress)


def simulate_prepared(
    setup: Setup, label: str, runs: int, seed: int, n_jobs: int | None, progress: bool | None = None
) -> Result:
    """`simulate`, after `prepare`."""
    seed, jobs = checks.whole("seed", seed, 0, MAX_SEED), count_jobs(n_jobs)
    runner = new_runner(setup, jobs)
    jobs = _jobs_that_fit(setup, runs, min(jobs, runs))
    hidden = None if progress is None else not progress
    options: dict[str, Any] = {"unit": " steps", "unit_scale": True, "delay": _BAR_DELAY, "leave": False}
    with tqdm(desc=label, total=float(runs * setup.horizon), disable=hidden, **options) as bar:
        result = join(setup.times, _play_blocks(runner, seed, runs, jobs, bar), describe(setup, label, seed))
    warn_of_caps(result)
    return result


def warn_of_caps(result: Result) -> None:
    if result.capped.any():
        warnings.warn(next(note for note in result.notes() if "its cap" in note), RuntimeWarning, stacklevel=3)


def _play_blocks(runner: Runner, seed: int, runs: int, jobs: int, bar: tqdm) -> list[dict[str, Array]]:
    pool = JoblibPool(jobs, active_backend()[0])
    if jobs == 1 or (runner.alone and not pool.remote):
        return [runner.play(seed, range(runs), bar.update)]

    abandoned, counting = threading.Event(), threading.Lock()

    def watch(steps: int) -> None:
        if abandoned.is_set():  # Ctrl-C reaches only the main thread
            raise _Stopped
        if not bar.disable:
            with counting:
                bar.update(steps)

    parcel = Parcel(
        play=functools.partial(play_block, runner, seed, bool if pool.remote else watch),
        seconds=math.inf,  # nothing is saved on the way, so no block need end early
        most_runs=math.ceil(runs / (jobs * _BLOCKS_PER_JOB)),
    )
    job = Job(runner.setup.learner.spec, [range(runs)], lambda: parcel)
    blocks = {}
    try:
        for _, played, arrays in Scheduler([job], pool).finished():
            blocks[played.start] = arrays
            if pool.remote:
                bar.update(len(played) * runner.setup.horizon)
    finally:
        abandoned.set()
    return [blocks[start] for start in sorted(blocks)]


@contextlib.contextmanager
def beside(code: str) -> Iterator[None]:
    """Run `code`, with this very package as `fp`, in another process meanwhile. It only fills the cache."""
    start = "import sys; sys.path.insert(0, sys.argv[1]); import fastpmdp as fp; "
    command = [sys.executable, "-P", "-c", start + code, str(Path(__file__).parents[2])]
    process = None
    with contextlib.suppress(OSError):
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    try:
        yield
        if process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_COMPILING_SECONDS)
    finally:
        if process:
            process.kill()
            process.wait()


def compile_leap() -> None:
    """Compile the leap engine for the types that runs hand it."""
    layout = new_layout(models.cosine(), 1)
    chain = new_chain(
        layout, np.zeros(layout.states, np.int64), new_clock(0), streams(0, 0)[0], NO_PATH, new_interrupts()
    )
    leap.compile((numba.typeof(new_leap(chain, record(PACE), Tuning())), numba.int64))  # type: ignore[attr-defined]


def new_runner(setup: Setup, jobs: int) -> Runner:
    """On the first run ever that leaps, compile the learner here and, with `jobs` to spare, the leap beside it.

    Numba compiles on one core, so a second process halves that first wait.
    """
    if jobs > 1 and setup.leaps and kernels.is_cold(leap) and kernels.is_cold(play):
        learner = setup.learner if isinstance(setup.learner, Planning) else Optimal()
        with beside(f"from {__name__} import compile_leap; compile_leap()"):
            Runner(Setup(setup.mdp, learner, checkpoint_times(1, 1), "step")).play(0, [0])
    return runner_for(setup)
