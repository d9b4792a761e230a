"""One learner on one model: the tables that its runs share, and the playing of each."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numba
import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..engines.engine import Engine, Settings, World
from ..engines.play import NEVER
from ..engines.rewards import new_scores
from ..engines.statistics import Tally
from ..jit.interrupts import new_interrupts
from ..jit.kernels import record
from ..jit.links import KernelLink
from ..jit.stopwatch import working_seconds
from ..jit.structs import Pinned
from ..learners.base import PlanningActor
from ..learners.learner import DIAGNOSIS
from ..learners.protocols import Task
from ..learners.unknown_period import Search
from ..learners.user import independent_actor
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import to_unit
from ..sampling import rng
from .setup import History, Masks, Setup, masks

_TAPE = 2**15  # steps that are taped at a time for the search for a period
_LEAST_REUSES, _REUSED_BYTES = 3, 2**20  # for fewer runs or larger ones, a snapshot would not pay


class Observer(Protocol):
    """What looks inside a run."""

    def planned(self) -> None:
        """An episode has been ordered, and is about to be played."""

    def played(self) -> None:
        """Its steps have been booked, up to a checkpoint or its end."""


class Snapshot:
    """A copy of all that kernels can write to through these arrays, records and pinned NamedTuples.

    For a short run, putting that back is much quicker than making and pinning it again.
    """

    def __init__(self, *roots: object) -> None:
        self._copies: dict[int, tuple[Array, Array]] = {}
        self._links: list[KernelLink] = []
        for root in roots:
            self._add(root)

    def _add(self, item: object) -> None:
        if isinstance(item, np.void):
            item = item.base
        if isinstance(item, np.ndarray):
            if item.flags.writeable and item.size:
                memory = item.view(np.uint8) if item.dtype.names else item  # records are slow to copy
                self._copies[id(item)] = memory, memory.copy()
        elif isinstance(item, KernelLink):
            self._links.append(item)
        elif isinstance(item, Pinned):
            for _, field in item.kept:
                self._add(field)

    def restore(self) -> None:
        for memory, copy in self._copies.values():
            memory[...] = copy
        for link in self._links:
            link.forget()


class Runner:
    """The read-only tables of a `Setup`, from which any number of threads can play runs."""

    alone = False  # whether its runs share something, and so must take turns

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.settings = Settings(
            scores=new_scores(setup.mdp, setup.solution.gain, setup.solution.gaps),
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
            world = World(mdp, mdp.period if setup.needs.stepwise else period, past)
            self._worlds[period] = world, masks(mdp, setup.solution.reachable, period)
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
                run.restart(start, seed, index)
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

    def snapshot(self) -> Snapshot | None:
        """Before `play`, all that it will change, or None if some of that lies in Python."""
        if not isinstance(self.actor, PlanningActor) or self.search or numba.config.DISABLE_JIT:
            return None
        return Snapshot(self.actor.learning, self.engine.run(), self.diagnosis)

    def restart(self, start: Snapshot, seed: int, index: int) -> None:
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
        if self.search is None and observer is None:
            self.actor.learn(None)
        else:
            self.actor.learn(lambda: self._play_episode(observer))
            while self.search and self.engine.t < self.engine.horizon:  # it has stopped for another period
                self._turn_to(self.search.period, self.search.tested.tally(self.search.period))
                self.actor.learn(lambda: self._play_episode(observer))
        self.progress()

        ledger = self.engine.ledger
        return {
            "reward": ledger.reward,
            "regret": ledger.regret,
            "gap_regret": ledger.gap_regret,
            "episodes": self.engine.terms["episode"],
            "visits": ledger.visits.reshape(self.runner.setup.mdp.rewards.shape),
            "informed": self.diagnosis["informed"],
            "capped": self.diagnosis["capped"],
            "periods": self.period,
            "misfit": bool(self.search and self.search.misfit),
            "restarts": 0,
            "seconds": working_seconds() - self.began,
        }

    def _play_episode(self, observer: Observer | None) -> int:
        """`Engine.play`, with pauses for the observer and the search. Return the steps left under this period."""
        engine, search = self.engine, self.search
        if observer:
            observer.planned()
        while not engine.episode_over:
            until = int(engine.ledger.times[engine.clock["checkpoint"]]) if observer else NEVER
            if search:
                self._play_for(search, until)
            else:
                engine.play(until)
            if observer:
                observer.played()
            if search and search.period != self.period:
                return 0
        return engine.horizon - engine.t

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


def new_task(mdp: PeriodicMDP, known: Masks, horizon: int, stream: Array) -> Task:
    period, states, actions = known.allowed.shape
    return Task(period, states, actions, horizon, mdp.start, mdp.reward_range, known.allowed, known.closed, stream)


def tally(past: History, mdp: PeriodicMDP, period: int) -> Tally:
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
