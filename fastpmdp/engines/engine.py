"""The engines as Python sees them: the tables that runs share, and the door through which one run is played."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.structs import pin
from ..mdp.model import PeriodicMDP
from .booking import new_ledger
from .chain import NEVER, new_chain, new_clock
from .episode import Counting, Run, Style, play_from_python
from .layout import Layout, Scores, new_layout
from .leap.leaping import Leaper
from .leap.loans import Tuning
from .mixture import NO_MIXTURE, Mixture, mix
from .statistics import Tally, load, new_slots, new_statistics
from .step.taping import Taping

_NO_PATH = np.empty(0, np.int64)


class Needs(NamedTuple):
    """What a learner asks of the statistics."""

    tabled: bool = False  # `Statistics.table`, if the counts are dense
    tape: int = 0  # this many of the latest steps
    always_taped: bool = False  # and not only when it says so


class World:
    """The read-only tables for learners with one period, from which any number of threads can play runs."""

    def __init__(self, mdp: PeriodicMDP, period: int, history: Tally | None = None) -> None:
        self.mdp, self.history = mdp, history
        self.shape = (period, mdp.n_states, mdp.n_actions)
        self.layout = new_layout(mdp, period)
        self.slots = new_slots(mdp, period, None if history is None else history.transitions)
        self.dense = math.prod(self.shape) * mdp.n_states <= 4 * self.slots.first[-1]
        self._mixed: tuple[Array, Layout, Mixture] | None = None

    def mixed(self, probabilities: Array) -> tuple[Layout, Mixture]:
        """The tables for a random policy [M, S, A]. The latest are kept for the next episode or run."""
        kept = self._mixed
        if kept is None or not np.array_equal(kept[0], probabilities):
            kept = self._mixed = (probabilities.copy(), *mix(self.layout, probabilities.reshape(-1, self.shape[2])))
        return kept[1:]


class Pace(NamedTuple):
    """When to leap."""

    leap_from: int = NEVER
    shortest_leap: int = 1
    tuning: Tuning = Tuning()


class _Track:
    """A run on one layout, pinned for the kernels when first needed."""

    def __init__(self, run: Run, mixture: Mixture) -> None:
        self.run, self.mixture = run, mixture
        self.pinned = pin(run)
        self.taped: Any = None
        self.leaper: Leaper | None = None


class Engine:
    """One run. A learner reads `stats`, gives an `order`, and calls `play` until the episode has ended.

    A compiled learner does the same from inside a kernel, on `kernel_run`.
    """

    def __init__(self, scores: Scores, times: Array, start: int, streams: Array, pace: Pace, logged: bool) -> None:
        self.clock = new_clock(start, times[-1], pace.leap_from)
        self.ledger = new_ledger(scores, times, streams[1])
        self.moves, self.pace = streams[0], pace
        self.path = np.empty(times[-1], np.int64) if logged else _NO_PATH
        self.paid = np.full(self.path.size, np.nan)  # rewards in [0, 1], where they are drawn step by step

    def enter(self, world: World, needs: Needs, known: Tally | None = None) -> None:
        """Count by this world's phases from now on, starting from `known`. Call it between episodes."""
        layout, clock, places = world.layout, self.clock, math.prod(world.shape[:2])
        self.world, self.needs = world, needs
        self.stats = new_statistics(world.shape, world.slots.first, needs.tabled and world.dense, needs.tape)
        self.policy, self.budgets = np.zeros((2, places), np.int64)
        self.probabilities: Array | None = None
        self._found = np.zeros(self.stats.rows.state.size, np.int32)
        if known is not None:
            load(self.stats, self._found, world.slots, world.mdp.matrix, known)
        clock["node"] = int(clock["t"]) * layout.states % layout.site.size + self.state
        self.stats.here[0] = layout.budget[clock["node"]]
        self._plain = self._track = self._new_track(layout, NO_MIXTURE, self.policy)
        self._mixed: _Track | None = None
        self.kernel_run = self._plain.pinned

    def _new_track(self, layout: Layout, mixture: Mixture, policy: Array) -> _Track:
        style: Style = Counting() if mixture is NO_MIXTURE else mixture
        style = Taping(mixture) if self.needs.always_taped else style
        chain = new_chain(layout, self.budgets, self.clock, self.moves, self.path, self.paid)
        rest = (policy, self.world.slots.slot, self._found, self.pace.shortest_leap)
        return _Track(Run(layout, chain, self.ledger, self.stats, style, *rest), mixture)

    @property
    def t(self) -> int:
        """The steps made so far."""
        return int(self.clock["t"])

    @property
    def state(self) -> int:
        return int(self.clock["node"]) % self.world.shape[1]

    @property
    def origin(self) -> Array | None:
        """The model's entry for each that `path` may now name, if those differ."""
        return None if self._track is self._plain else self._track.mixture.origin

    def order(self, policy: Array, budgets: Array | None, steps: int) -> None:
        """Set the next episode: valid actions [M, S] with the plays allowed [M, S], or probabilities [M, S, A]."""
        self.clock["episode_end"] = min(self.t + steps, NEVER)
        self.budgets[:] = NEVER if budgets is None else budgets.ravel()
        if policy.ndim == 2:
            self.policy[:], self.probabilities, self._track = policy.ravel(), None, self._plain
            return
        layout, mixture = self.world.mixed(policy)
        if self._mixed is None or self._mixed.mixture is not mixture:
            self._mixed = self._new_track(layout, mixture, np.zeros_like(self.policy))
        self.probabilities, self._track = policy, self._mixed

    def play(self, taped: bool = False) -> int:
        """A bounded stretch of the episode, and a status of `episode.play`. Taped stretches must come first."""
        track = self._track
        if taped and track.taped is None:
            track.taped = pin(track.run._replace(style=Taping(track.mixture), shortest_leap=NEVER))
        return play_from_python(track.taped if taped else track.pinned)

    def leap(self) -> None:
        """Answer the status LEAP."""
        track = self._track
        track.leaper = track.leaper or Leaper(track.run.chain, track.run.layout, self.pace.tuning)
        track.leaper.leap()
