"""One learner on one model: the tables that its runs share, and the playing of a block of runs."""

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import checks, rng
from ..core.checks import InputError
from ..core.jit import Array, frozen, record
from ..engines.chain import NEVER, STEP_COST, new_chain
from ..engines.episode import FINISHED, LEAP, Run, new_ledger
from ..engines.layout import measure, new_layout, new_scores
from ..engines.leap import leaping
from ..engines.statistics import new_slots, new_statistics
from ..exact.optimum import Solution, solve
from ..learners import Learner, Optimal
from ..learners.base import DIAGNOSIS, Planning, Task
from ..models.mdp import PeriodicMDP
from .result import PER_RUN

ENGINES = ("auto", "step", "leap")
MAX_CHECKPOINTS = 10**6
MAX_RUNS = 10**7
MAX_SEED = 2**128

_solutions: "weakref.WeakKeyDictionary[PeriodicMDP, Solution]" = weakref.WeakKeyDictionary()
_solving = threading.Lock()


def solution_of(mdp: PeriodicMDP) -> Solution:
    """`solve`, remembered for as long as the model lives."""
    with _solving:
        if mdp not in _solutions:
            _solutions[mdp] = solve(mdp)
        return _solutions[mdp]


def checkpoint_times(checkpoints: Any, horizon: int) -> Array:
    """int64[c], rising to the horizon: the given times, or so many, half spaced evenly and half geometrically."""
    if np.iterable(checkpoints) and not isinstance(checkpoints, str):
        times = sorted({checks.whole("a checkpoint", time, 1, horizon) for time in checkpoints} | {horizon})
        checks.whole("the number of checkpoints", len(times), 1, MAX_CHECKPOINTS)
        return frozen(times, np.int64)
    count = min(checks.whole("checkpoints", checkpoints, 1, MAX_CHECKPOINTS), horizon)
    parts, others = (count + 1) // 2, count // 2
    k = np.arange(1, parts + 1)
    even = horizon // parts * k + horizon % parts * k // parts
    # The geometric times are numbered among those that the even ones leave free, and kept distinct.
    wanted = np.rint(np.geomspace(1, horizon - parts + 1, others + 1)[:-1]).astype(np.int64)
    free = np.minimum(np.maximum.accumulate(wanted - np.arange(others)), horizon - count + 1) + np.arange(others)
    return frozen(np.sort(np.append(even, free + np.searchsorted(even - k, free))), np.int64)


class Setup:
    """A checked combination of model, learner, checkpoints and engine."""

    def __init__(self, mdp: PeriodicMDP, learner: Learner, times: Array, engine: str) -> None:
        self.mdp, self.learner, self.times = mdp, learner, times
        self.engine = checks.choice("engine", engine, ENGINES)
        self.horizon = int(times[-1])
        self.shape = (learner.modelled_period(mdp.period), mdp.n_states, mdp.n_actions)
        self.history = learner.history(self.shape, self.horizon)
        if self.history and engine == "leap":
            raise InputError(
                f"{learner.spec} cannot leap: its sliding window needs the order of events; use engine step or auto"
            )
        self.nodes, self.cells = measure(mdp, self.shape[0], learner.mixed)
        self.solution = solution_of(mdp)  # travels to a worker, whose own could differ in the last digit
        # Auto steps at first, for long enough that setting up the leap engine is a small loss at worst.
        self.leap_from = 0 if engine == "leap" else int(25 * leaping.RETURN_COST) + 50 * self.cells
        if engine == "step" or self.history or self.horizon <= self.leap_from:
            self.leap_from = NEVER

    def run_bytes(self) -> int:
        """The working memory of one run, at most."""
        mdp, pairs = self.mdp, math.prod(self.shape)
        entries = min(pairs * mdp.n_states, mdp.matrix.nnz * self.nodes // (mdp.period * mdp.n_states))
        leaps = 64 * leaping.capacity(self.cells) if self.leap_from < NEVER else 0
        tables = 40 * self.cells + 64 * self.nodes + 100 * pairs + 64 * entries + 24 * self.history
        return tables + leaps + self.learner.memory(self.shape) + self.result_bytes()

    def result_bytes(self) -> int:
        """The size of one run's results."""
        return 8 * (3 * self.times.size + self.mdp.rewards.size + 3)


class Stopped(Exception):
    """Raised in a worker thread to abandon a run that nobody waits for any more."""


class Player:
    """The read-only tables of a `Setup`, from which any number of threads can play runs."""

    def __init__(self, setup: Setup, tuning: leaping.Tuning | None = None) -> None:
        mdp, learner, solution = setup.mdp, setup.learner, setup.solution
        self.setup = setup
        self.layout = new_layout(mdp, setup.shape[0], learner.mixed)
        self.scores = new_scores(mdp, solution.gain, solution.gaps)
        self.slots = new_slots(mdp, setup.shape[0])
        self.policy = solution.policy.ravel() if isinstance(learner, Optimal) else np.zeros(math.prod(setup.shape[:2]))
        self.tabled = learner.tabled and math.prod(setup.shape) * mdp.n_states <= 4 * self.slots.first[-1]
        self.tuning = tuning or leaping.Tuning()
        self.shortest_leap = 1 if setup.engine == "leap" else int(4 * leaping.RETURN_COST / STEP_COST)

    def new_run(self, seed: int, index: int) -> tuple[Run, Task]:
        setup, layout = self.setup, self.layout
        moves, noise, own = rng.streams(seed, index)
        run = Run(
            layout,
            new_chain(layout, self.policy.size, setup.mdp.start, moves, setup.leap_from),
            new_ledger(layout, self.scores, frozen(setup.times), noise),
            new_statistics(setup.shape, self.slots.first, self.tabled, setup.history),
            self.policy.astype(np.int64),
            setup.learner.doubling,
            self.slots.slot,
            np.zeros(self.slots.first[-1], np.int32),
            self.shortest_leap,
        )
        return run, Task(setup.shape, setup.horizon, own)

    def finish(self, run: Run, task: Task, watch: Callable[[int], None] | None = None) -> tuple[float, int]:
        """Play a run to its horizon. Return the share of informed pairs and the number of capped plans.

        `watch` is told of the steps made since its last call, after every bounded stretch of work.
        """
        diagnosis, clock = record(DIAGNOSIS), run.chain.clock
        advance = self.setup.learner.start(run, task, diagnosis)
        leaper, status, reported = None, None, 0
        while status != FINISHED:  # every pass spends steps of the horizon or sweeps of a capped plan
            clock["work"] = 0
            status = advance()
            if status == LEAP:
                leaper = leaper or leaping.new_leaper(self.layout, run.policy.size, self.tuning)
                leaping.leap(leaper, run.chain, self.layout)
            if watch:
                watch(int(clock["t"]) - reported)
                reported = int(clock["t"])
        judged = isinstance(self.setup.learner, Planning) and task.shape[1] > 1
        return diagnosis["informed"] if judged else math.nan, diagnosis["capped"]

    def play(
        self, seed: int, indices: Any, watch: Callable[[int], None] | None = None, enough: Callable[[], bool] = bool
    ) -> dict[str, Array]:
        """The per-run arrays of a `Result`, for the runs with these indices, or for the first ones until `enough`."""
        count, shape = len(indices), self.setup.mdp.rewards.shape
        curves, visits = np.empty((3, count, self.setup.times.size)), np.empty((count, *shape), np.int64)
        episodes, informed, capped = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
        for i, index in enumerate(indices):
            run, task = self.new_run(seed, int(index))
            informed[i], capped[i] = self.finish(run, task, watch)
            curves[:, i], visits[i] = run.ledger.curves, run.ledger.visits.reshape(shape)
            episodes[i] = run.chain.clock["episodes"]
            if enough():
                count = i + 1
                break
        arrays = (*curves, episodes, visits, informed, capped)
        return {name: array[:count] for name, array in zip(PER_RUN, arrays, strict=True)}
