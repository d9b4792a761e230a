"""One learner on one model: the tables that its runs share, and the playing of each."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numba
import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..engines.engine import Engine, Piece, Settings, World
from ..engines.play import NEVER
from ..engines.rewards import new_scores
from ..engines.statistics import Tally
from ..jit.interrupts import new_interrupts
from ..jit.kernels import record
from ..jit.snapshots import Snapshot
from ..jit.stopwatch import working_seconds
from ..learners.base import PlanningActor
from ..learners.learner import DIAGNOSIS
from ..learners.protocols import Task
from ..learners.restarts import Memory
from ..learners.unknown_period import Search
from ..learners.user import independent_actor
from ..mdp.rewards import to_unit
from ..models.changing import Model
from ..sampling import rng
from .setup import History, Masks, Setup, Stretch, masks

_TAPE = 2**15  # steps that are taped at a time for the search for a period
_LEAST_REUSES, _REUSED_BYTES = 3, 2**20  # for fewer runs or larger ones, a snapshot would not pay


class Observer(Protocol):
    """What looks inside a run."""

    def planned(self) -> None:
        """An episode has been ordered, and is about to be played."""

    def played(self) -> None:
        """Its steps have been booked, up to a checkpoint or its end."""


def _pieces(stretches: Sequence[Stretch]) -> list[Piece]:
    distinct = {id(each.solution): each for each in stretches}
    scores = {key: new_scores(each.mdp, each.solution.gain, each.solution.gaps) for key, each in distinct.items()}
    return [Piece(each.mdp, scores[id(each.solution)], each.last) for each in stretches]


class Runner:
    """The read-only tables of a `Setup`, from which any number of threads can play runs."""

    alone = False  # whether its runs share something, and so must take turns

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.settings = Settings(
            pieces=_pieces(setup.stretches),
            times=frozen(setup.times),
            start=setup.mdp.start,
            leaps=setup.leaps,
            table=setup.needs.table,
            tape=_TAPE if setup.seeks else setup.needs.window,
            always_taped=setup.needs.window > 0,
        )
        self._worlds: dict[int, tuple[World, Masks]] = {}
        self.world(setup.periods[0])

    def world(self, period: int) -> tuple[World, Masks]:
        """The tables for a period, and what it allows. Two threads may both build them, which only wastes time."""
        if period not in self._worlds:
            setup, mdp = self.setup, self.setup.mdp
            past = None if setup.past is None else tally(setup.past, mdp, period)
            world = World((each.mdp for each in setup.stretches), mdp.period if setup.needs.stepwise else period, past)
            self._worlds[period] = world, masks(mdp, setup.reachable, period)
        return self._worlds[period]

    def play(
        self,
        seed: int,
        indices: Sequence[int],
        watch: Callable[[int], object] = bool,
        enough: Callable[[], bool] = bool,
    ) -> dict[str, Array]:
        """The per-run arrays of a `Result`, for the runs with these indices, or for the first ones until `enough`.

        `watch` is called several times a second with the steps made since its last call, and may raise to stop.
        """
        arrays: dict[str, Array] = {}
        for i, outcomes in enumerate(self._outcomes(seed, indices, watch)):
            for name, outcome in outcomes.items():
                value = np.asarray(outcome)
                if i == 0:
                    arrays[name] = np.empty((len(indices), *value.shape), value.dtype)
                arrays[name][i] = value
            if enough():
                return {name: array[: i + 1] for name, array in arrays.items()}
        return arrays

    def _outcomes(self, seed: int, indices: Sequence[int], watch: Callable[[int], object]) -> Iterator[dict[str, Any]]:
        """Play each run. Where it can, one `Run` serves for all, and is put back to its start each time."""
        reuse_pays = len(indices) >= _LEAST_REUSES and self.setup.run_bytes() <= _REUSED_BYTES
        start = None
        for index in map(int, indices):
            if start is None:
                run = Run(self, seed, index, watch)
                start = run.snapshot() if reuse_pays else None
            else:
                run.become(start, seed, index)
            yield run.play()
            if start is None:
                del run  # before the next one takes its memory


class _Progress:
    """Tells `watch` of a run's steps. It holds the clock alone, so that a finished run is freed at once."""

    def __init__(self, watch: Callable[[int], object]) -> None:
        self.watch = watch
        self.clock: np.void | None = None
        self.reported = 0

    def __call__(self) -> None:
        t = 0 if self.clock is None else int(self.clock["t"])
        self.watch(t - self.reported)
        self.reported = t


class Run:
    """One run: an engine, a learner and, if that is not told the period, the search for it."""

    def __init__(
        self, runner: Runner, seed: int, index: int, watch: Callable[[int], object] = bool, logged: bool = False
    ) -> None:
        self.began = working_seconds()
        setup, streams = runner.setup, rng.streams(seed, index)
        self.runner = runner
        self.streams, self.stream = streams, streams[2]
        self.progress = _Progress(watch)
        self.engine = Engine(runner.settings, streams, new_interrupts(self.progress), logged)
        self.progress.clock = self.engine.clock
        self.actor = independent_actor(setup.acting, self.stream)
        self.diagnosis = record(DIAGNOSIS, informed=math.nan)
        self.search = setup.new_search() if setup.seeks else None
        self._turn_to(setup.periods[0], None)
        self.memory = Memory(setup.forgetting, self.engine, setup.learner.search()[1])

    def snapshot(self) -> Snapshot | None:
        """Before `play`, all that it will change, or None if some of that lies in Python."""
        setup = self.runner.setup
        stops = self.search or setup.changes or setup.forgetting.given()
        if not isinstance(self.actor, PlanningActor) or stops or numba.config.DISABLE_JIT:
            return None
        return Snapshot((self.actor.learning, self.engine.run(), self.diagnosis))

    def become(self, start: Snapshot, seed: int, index: int) -> None:
        """Become another run."""
        self.began = working_seconds()
        start.restore()
        self.streams[:] = rng.streams(seed, index)
        self.progress.reported = 0

    def _turn_to(self, period: int, tested: Tally | None) -> None:
        setup = self.runner.setup
        world, known = self.runner.world(period)
        self.period = period
        self.engine.enter(world, merged(tested, world.history))
        self.actor.start(self.engine, new_task(setup.mdp, known, setup.horizon, self.stream), self.diagnosis)

    def play(self, observer: Observer | None = None) -> dict[str, object]:
        """Play to the horizon, and return the run's part of each per-run array of a `Result`."""
        engine = self.engine
        try:
            self._play_to_stop(observer)
            while engine.t < engine.horizon:
                self._meet_stop()
                self._play_to_stop(observer)
        finally:  # a probe ends by an exception
            self.actor.finish()
        self.progress()

        ledger = engine.ledger
        return {
            "reward": ledger.reward,
            "regret": ledger.regret,
            "gap_regret": ledger.gap_regret,
            "episodes": self.engine.terms["episode"],
            "visits": engine.visits.reshape(self.runner.setup.mdp.allowed.shape),
            "informed": self.diagnosis["informed"],
            "capped": self.diagnosis["capped"],
            "periods": self.period,
            "misfit": bool(self.search and self.search.misfit),
            "restarts": self.memory.restarts,
            "seconds": working_seconds() - self.began,
        }

    def _play_to_stop(self, observer: Observer | None) -> None:
        """Play until the model changes, the learner forgets, or its search turns to another period."""
        engine = self.engine
        engine.clock["stop"] = min(engine.horizon, engine.piece.last, self.memory.due)
        if self._play_on(observer) > 0:  # an episode runs on through a change
            self.actor.learn(functools.partial(self._play_episode, observer) if self.search or observer else None)
        if observer:
            observer.played()

    def _meet_stop(self) -> None:
        if self.engine.t == self.engine.piece.last:
            self.engine.change()
        if self.search and self.search.period != self.period:
            self.actor.finish()
            self._turn_to(self.search.period, self.search.tested.tally(self.search.period))
        if self.memory.restart():
            self.actor.forget(everything=True)
        elif self.memory.slide():
            self.actor.forget(everything=False)

    def _play_episode(self, observer: Observer | None) -> int:
        if observer:
            observer.planned()
        return self._play_on(observer)

    def _play_on(self, observer: Observer | None) -> int:
        """`Engine.play`, with pauses for the observer and the search. Return the steps left to the next stop."""
        engine, search = self.engine, self.search
        while not engine.episode_over and engine.steps_left > 0:
            until = int(engine.ledger.times[engine.clock["checkpoint"]]) if observer else NEVER
            if search:
                self._play_for(search, until)
            else:
                engine.play(until)
            if observer:
                observer.played()
            if search and search.period != self.period:
                return 0
        return engine.steps_left

    def _play_for(self, search: Search, until: int) -> None:
        """Play up to the search's next round or, on tape, a part of that round."""
        engine, start = self.engine, self.engine.t
        if start < search.round.start:
            engine.play(min(until, search.round.start))
            return
        engine.play(min(until, search.round.stop, start + _TAPE), taped=True)
        search.tested.add(engine.stats.tape, start, engine.t)
        if engine.t == search.round.stop:
            search.judge()


def new_task(mdp: Model, known: Masks, horizon: int, stream: Array) -> Task:
    period, states, actions = known.allowed.shape
    return Task(period, states, actions, horizon, mdp.start, mdp.reward_range, known.allowed, known.closed, stream)


def tally(past: History, mdp: Model, period: int) -> Tally:
    """The logged steps whose next state is known, with rewards mapped by the model's range."""
    known = past.next_state >= 0
    pair = ((past.clock % period * mdp.n_states + past.state) * mdp.n_actions + past.action)[known]
    pairs = period * mdp.n_states * mdp.n_actions
    reward = to_unit(past.reward[known], mdp.reward_range)
    transitions = sparse.csr_array((np.ones(pair.size), (pair, past.next_state[known])), (pairs, mdp.n_states))
    sums = np.bincount(pair, reward, pairs)
    means = sums / np.maximum(np.bincount(pair, minlength=pairs), 1)
    return Tally(transitions, sums, np.bincount(pair, (reward - means[pair]) ** 2, pairs))


def merged(one: Tally | None, other: Tally | None) -> Tally | None:
    if one is None or other is None:
        return one or other
    m, n = one.transitions.sum(axis=1), other.transitions.sum(axis=1)
    between = (one.reward_sums * n - other.reward_sums * m) ** 2 / np.maximum(1.0, 1.0 * m * n * (m + n))
    scatter = one.reward_scatter + other.reward_scatter + between
    return Tally(one.transitions + other.transitions, one.reward_sums + other.reward_sums, scatter)
