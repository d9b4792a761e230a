"""The engines as Python sees them: the tables that runs share, and the door through which one run is played."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.interrupts import Interrupts
from ..jit.kernels import record
from ..jit.links import KernelLink, Link
from ..jit.structs import pin
from ..mdp.model import PeriodicMDP
from .chain import NO_PATH, new_chain, new_clock, new_path
from .layout import Layout, new_layout
from .leap.costs import Tuning
from .leap.leaping import PACE, leap, new_leap
from .play import NEVER, RunState, Style, new_order, new_terms, play
from .rewards import Scores, new_ledger
from .statistics import Tally, load, new_slots, new_statistics
from .styles import NO_MIXTURE, Counting, Mixture, Taping, mix

_TABLE_WASTE = 4  # a table of counts may have so many times the cells that the rows would
_COUNTING = pin(Counting())


class World:
    """The read-only tables for learners with one period, from which any number of threads can play runs."""

    def __init__(self, mdp: PeriodicMDP, period: int, history: Tally | None = None) -> None:
        self.history = history
        self.shape = (period, mdp.n_states, mdp.n_actions)
        self.layout = new_layout(mdp, period)
        self.slots = new_slots(mdp, period, None if history is None else history.transitions)
        self.dense = math.prod(self.shape) * mdp.n_states <= _TABLE_WASTE * self.slots.first[-1]
        self._mixed: tuple[Array, Layout, Mixture] | None = None

    def mixed(self, probabilities: Array) -> tuple[Layout, Mixture]:
        """The tables for a random policy [M, S, A]. The latest are kept for the next episode or run."""
        kept = self._mixed
        if kept is None or not np.array_equal(kept[0], probabilities):
            kept = self._mixed = (probabilities.copy(), *mix(self.layout, probabilities.reshape(-1, self.shape[2])))
        return kept[1:]


class Settings(NamedTuple):
    """What all runs of one simulation have in common, beside their `World`."""

    scores: Scores
    times: Array  # int64[c] the checkpoints
    start: int  # the first state
    leaps: bool = False  # where that pays
    table: bool = False  # keep `Statistics.table`, if the counts are dense
    tape: int = 0  # room for this many of the latest steps
    always_taped: bool = False  # and not only when `play` is told so
    tuning: Tuning = Tuning()


class Engine:
    """One run. A learner reads `stats`, fills in `order`, and calls `play`, or from a kernel `link()`."""

    def __init__(self, settings: Settings, streams: Array, interrupts: Interrupts, logged: bool = False) -> None:
        self.settings = settings
        self.interrupts = interrupts
        self.horizon = int(settings.times[-1])
        self.clock = new_clock(settings.start)
        self.terms = new_terms()
        self.moves = streams[0]
        self.ledger = new_ledger(settings.scores, settings.times, streams[1])
        self.path = new_path(self.horizon) if logged else NO_PATH

    def enter(self, world: World, known: Tally | None = None) -> None:
        """Count by this world's phases from now on, starting from `known`. Call it between episodes."""
        period, states, _ = world.shape
        settings, layout = self.settings, world.layout
        self.world = world
        self.order = pin(new_order(period * states, self.terms))
        self.probabilities: Array | None = None  # the policy, while it is a random one
        self.stats = new_statistics(world.shape, world.slots.first, settings.table and world.dense, settings.tape)
        self._found = np.zeros(self.stats.rows.state.size, np.int32)
        if known is not None:
            load(self.stats, self._found, world.slots, known)
        node = self.clock["node"] = self.t * states % layout.site.size + self.state
        self.stats.now["t"] = self.t + 1
        self.stats.now["place"] = layout.budget[node]
        self._plain: RunState | None = None
        self._mixed: RunState | None = None
        self._taped: RunState | None = None
        self._mixture = NO_MIXTURE

    @property
    def t(self) -> int:
        """The steps made so far."""
        return int(self.clock["t"])

    @property
    def state(self) -> int:
        return int(self.clock["node"]) % self.world.shape[1]

    @property
    def episode_over(self) -> bool:
        return self.t >= min(self.terms["deadline"], self.horizon)

    @property
    def mixture(self) -> Mixture:
        """Where the entries that are now being drawn come from. It is empty unless the policy is random."""
        return NO_MIXTURE if self.probabilities is None else self._mixture

    def set_policy(self, policy: Array) -> None:
        """Put valid actions [M, S] or probabilities [M, S, A] in the order."""
        if policy.ndim == 2:
            self.probabilities = None
            self.order.policy[:] = policy.ravel()
            return
        self.probabilities = policy
        self.order.policy[:] = 0  # a mixed layout has one row for each node
        layout, mixture = self.world.mixed(policy)
        if mixture is not self._mixture:
            self._mixed, self._mixture = self._new_run(layout, mixture), mixture

    def play(self, until: int = NEVER, taped: bool = False) -> int:
        """Play the order to its end, or as far as t = `until`. Return the steps that are left to the horizon."""
        run = self.run()
        if not taped:
            return play(run, until)
        if self._taped is None or self._taped.chain is not run.chain:
            self._taped = pin(run._replace(style=Taping(self.mixture), pace=record(PACE, leap_from=NEVER)))
        return play(self._taped, until)

    def link(self) -> Link:
        """`play`, for a kernel whose policies are not random."""
        return KernelLink(play, self.run)

    def run(self) -> RunState:
        """The pinned state for the present kind of policy."""
        if self.probabilities is not None and self._mixed is not None:
            return self._mixed
        if self._plain is None:
            self._plain = self._new_run(self.world.layout, NO_MIXTURE)
        return self._plain

    def _new_run(self, layout: Layout, mixture: Mixture) -> RunState:
        settings = self.settings
        style: Style = _COUNTING if mixture is NO_MIXTURE else mixture
        if settings.always_taped:
            style = Taping(mixture)
        chain = new_chain(layout, self.order.budgets, self.clock, self.moves, self.path, self.interrupts)
        nodes = layout.site.size
        pace = record(
            PACE,
            leap_from=0 if settings.leaps else NEVER,
            opening=int(settings.tuning.opening * nodes),
            shortest=int(settings.tuning.shortest * nodes),
        )
        link = KernelLink(leap, functools.partial(new_leap, chain, pace, settings.tuning))
        return pin(
            RunState(self.order, chain, self.ledger, self.stats, style, self.world.slots.slot, self._found, pace, link)
        )
