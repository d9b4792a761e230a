"""One learner on one model: the tables that its runs share, and the playing of a block of runs."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, frozen
from ..data.history import Steps
from ..engines.chain import NEVER, STEP_COST
from ..engines.engine import Engine, Needs, Pace, World
from ..engines.episode import ENDED, FINISHED, LEAP
from ..engines.layout import measure, new_scores
from ..engines.leap import leaping
from ..engines.leap.loans import Tuning
from ..engines.statistics import Tally
from ..exact.optimum import Solution, solve
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.kernels import record
from ..learners import Fixed, Learner, Optimal
from ..learners.learner import DIAGNOSIS
from ..learners.period import PeriodTest, search_bytes
from ..mdp.model import PeriodicMDP
from ..mdp.policies import as_policy
from ..sampling import rng
from . import tasks
from .result import CURVES, PER_RUN

ENGINES = ("auto", "step", "leap")
MAX_CHECKPOINTS = 10**6
MAX_RUNS = 10**7
MAX_SEED = 2**128
_TESTED = 2**15  # steps that are taped at a time for the search for a period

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
    """A checked combination of model, learner, checkpoints, engine and past steps."""

    def __init__(
        self, mdp: PeriodicMDP, learner: Learner, times: Array, engine: str, past: Steps | None = None
    ) -> None:
        self.mdp, self.learner, self.times, self.past = mdp, learner, times, past
        self.engine = checks.choice("engine", engine, ENGINES)
        self.horizon = int(times[-1])
        period = learner.modelled_period(mdp.period)
        self.seeks = period is None
        self.shape = (period or learner.search()[0], mdp.n_states, mdp.n_actions)  # the largest that it may use
        self.history = learner.history(self.shape, self.horizon)
        self.steps_only = bool(self.history or learner.stepwise())
        if self.steps_only and engine == "leap":
            why = "its sliding window needs the order of events" if self.history else "it learns at every step"
            raise InputError(f"{learner.spec} cannot leap: {why}; use engine step or auto")
        periods = [period] if period else range(1, self.shape[0] + 1)
        longest = mdp.period if learner.stepwise() else max(periods, key=lambda m: math.lcm(m, mdp.period))
        self.nodes, self.cells = measure(mdp, longest)
        self.solution = solution_of(mdp)  # travels to a worker, whose own could differ in the last digit
        self.periods = tasks.possible_periods(mdp, self.solution.reachable, periods, learner.spec)
        if past is not None:
            tasks.check_past(past, learner, periods)
        # Only here does a learner get anything from the model: the policy that it is to follow.
        self.acting = Fixed(self.solution.policy) if isinstance(learner, Optimal) else learner
        if isinstance(learner, Fixed):
            self.acting = Fixed(as_policy(mdp, learner.policy))
        # Auto steps at first, for long enough that setting up the leap engine is a small loss at worst.
        self.leap_from = 0 if engine == "leap" else int(25 * leaping.RETURN_COST) + 50 * self.cells
        if engine == "step" or self.steps_only or self.horizon <= self.leap_from:
            self.leap_from = NEVER

    def run_bytes(self) -> int:
        """The working memory of one run, at most."""
        mdp, pairs = self.mdp, math.prod(self.shape)
        entries = min(pairs * mdp.n_states, mdp.matrix.nnz * self.nodes // (mdp.period * mdp.n_states))
        leaps = 40 * leaping.capacity(self.cells) if self.leap_from < NEVER else 0
        tables = 40 * self.cells + 64 * self.nodes + 100 * pairs + 64 * entries + 64 * self.history
        kinds = min(mdp.matrix.nnz, mdp.n_states**2 * mdp.n_actions, self.horizon)
        search = search_bytes(*self.shape[1:], self.shape[0], kinds) if self.seeks else 0
        return tables + leaps + search + self.learner.memory(self.shape) + self.result_bytes()

    def result_bytes(self) -> int:
        """The size of one run's results."""
        return 8 * (3 * self.times.size + self.mdp.rewards.size + 5)


class Stopped(Exception):
    """Raised in a worker thread to abandon a run that nobody waits for any more."""


class Player:
    """The read-only tables of a `Setup`, from which any number of threads can play runs."""

    def __init__(self, setup: Setup, tuning: Tuning | None = None) -> None:
        self.setup, learner = setup, setup.acting
        self.scores = new_scores(setup.mdp, setup.solution.gain, setup.solution.gaps)
        shortest = 1 if setup.engine == "leap" else int(4 * leaping.RETURN_COST / STEP_COST)
        self.pace = Pace(setup.leap_from, shortest, tuning or Tuning())
        self.needs = Needs(learner.wants_table(), setup.history or _TESTED * setup.seeks, bool(setup.history))
        self._worlds: dict[int, tuple[World, tasks.Masks]] = {}
        self.world(setup.periods[0])

    def world(self, period: int) -> tuple[World, tasks.Masks]:
        """The tables for a period, and what it allows. Two threads may both build them, which only wastes time."""
        if (found := self._worlds.get(period)) is None:
            setup, mdp = self.setup, self.setup.mdp
            past = None if setup.past is None else tasks.tally(setup.past, mdp, period)
            world = World(mdp, mdp.period if setup.acting.stepwise() else period, past)
            found = self._worlds[period] = world, tasks.masks(mdp, setup.solution.reachable, period)
        return found

    def play(
        self,
        seed: int,
        indices: Sequence[int],
        watch: Callable[[int], None] | None = None,
        enough: Callable[[], bool] = bool,
    ) -> dict[str, Array]:
        """The per-run arrays of a `Result`, for the runs with these indices, or for the first ones until `enough`.

        `watch` is told of the steps made since its last call, after every bounded stretch of work.
        """
        arrays: dict[str, Array] = {}
        for i, index in enumerate(indices):
            game, reported = Game(self, seed, int(index)), 0
            while game.advance() != FINISHED:  # every pass spends steps of the horizon or sweeps of a capped plan
                if watch:
                    watch(game.engine.t - reported)
                    reported = game.engine.t
            if watch:
                watch(game.engine.t - reported)
            for name, value in game.outcome().items():
                if i == 0:
                    arrays[name] = np.empty((len(indices), *value.shape), value.dtype)
                arrays[name][i] = value
            if enough():
                return {name: array[: i + 1] for name, array in arrays.items()}
        return arrays


class Game:
    """One run: an engine, a learner and, if that is not told the period, the search for it."""

    def __init__(self, player: Player, seed: int, index: int, logged: bool = False) -> None:
        setup, self.player, streams = player.setup, player, rng.streams(seed, index)
        self.engine = Engine(player.scores, frozen(setup.times), setup.mdp.start, streams, player.pace, logged)
        self.actor, self.stream = setup.acting.actor(streams[2]), streams[2]
        self.diagnosis, self.search = record(DIAGNOSIS, informed=math.nan), None
        self.tests_until = 0
        if setup.seeks:
            self.search = PeriodTest(*setup.shape[1:], *setup.acting.search(), setup.periods)
            self.engine.clock["pausing"] = 1
        self._turn_to(setup.periods[0], None)

    def _turn_to(self, period: int, tested: Tally | None) -> None:
        setup, (world, masks), self.period = self.player.setup, self.player.world(period), period
        self.engine.enter(world, self.player.needs, tasks.merged(tested, world.history))
        self.actor.attach(self.engine, tasks.new_task(setup.mdp, masks, setup.horizon, self.stream), self.diagnosis)
        self.between = True

    def advance(self) -> int:
        """Do a bounded amount of work, and return a status of `engines.episode.play`."""
        engine = self.engine
        engine.clock["work"] = 0
        status = self._seek(self.search) if self.search else self.actor.advance()
        if status == LEAP:
            engine.leap()
        return status

    def _seek(self, search: PeriodTest) -> int:
        """Play as usual, but judge the candidates before each episode, and tape its first stretch for them."""
        engine, clock, start = self.engine, self.engine.clock, self.engine.t
        if self.between:
            if search.judge() != self.period:
                self._turn_to(search.period, search.tally())
            self.tests_until, self.between = search.tests_until(start), False
        pause = int(clock["pause_at"])
        if start >= self.tests_until:
            status = self.actor.advance()
        elif clock["playing"]:
            clock["pause_at"] = min(pause, self.tests_until, start + _TESTED)
            status = engine.play(taped=True)
            search.add(engine.stats.tape, start, engine.t)
        else:
            clock["pause_at"] = start  # plan, and come back before the first step
            status = self.actor.advance()
        clock["pause_at"], self.between = pause, status == ENDED
        return status

    def outcome(self) -> dict[str, Array]:
        """The run's part of each per-run array of a `Result`."""
        ledger, diagnosis = self.engine.ledger, self.diagnosis
        visits = ledger.visits.reshape(self.player.setup.mdp.rewards.shape)
        counts = (self.engine.clock["episodes"], visits, diagnosis["informed"], diagnosis["capped"])
        found = (self.period, bool(self.search and self.search.misfit))
        values = (*(getattr(ledger, name) for name in CURVES), *counts, *found)
        return {name: np.asarray(value) for name, value in zip(PER_RUN, values, strict=True)}
