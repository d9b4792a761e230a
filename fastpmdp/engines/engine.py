"""The engines as Python sees them: the tables that runs share, and the door through which one run is played."""

import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit.interrupts import Interrupts
from ..jit.kernels import record
from ..jit.links import KernelLink, Link, PythonLink
from ..jit.structs import pin
from ..mdp.model import PeriodicMDP
from .chain import NO_PATH, new_chain, new_clock, new_path
from .layout import Layout, new_layout
from .leap.costs import Tuning
from .leap.leaping import PACE, leap, new_leap
from .play import NEVER, RunState, Style, new_order, new_terms, play
from .rewards import Scores, new_ledger
from .statistics import Tally, clear, load, new_slots, new_statistics
from .styles import NO_MIXTURE, Counting, Mixture, Taping, mix

TABLE_WASTE = 4  # a table of counts may have so many times the cells that the rows would
_COUNTING = pin(Counting())
_NO_PAUSE: Link = PythonLink(lambda t: NEVER)


class World:
    """The read-only tables for learners with one period, from which any number of threads can play runs."""

    def __init__(self, pieces: Iterable[PeriodicMDP], period: int, history: Tally | None = None) -> None:
        self.history = history
        self.layouts = {piece: new_layout(piece, period) for piece in dict.fromkeys(pieces)}
        first, *_ = distinct = list(self.layouts)
        self.shape = (period, first.n_states, first.n_actions)
        self.slots = new_slots(distinct, period, None if history is None else history.transitions)
        self.dense = math.prod(self.shape) * first.n_states <= TABLE_WASTE * self.slots.first[-1]
        self._mixed: dict[PeriodicMDP, tuple[Array, Layout, Mixture]] = {}

    def mixed(self, piece: PeriodicMDP, probabilities: Array) -> tuple[Layout, Mixture]:
        """The tables for a random policy [M, S, A]. The latest are kept for the next episode or run."""
        kept = self._mixed.get(piece)
        if kept is None or not np.array_equal(kept[0], probabilities):
            tables = mix(self.layouts[piece], probabilities.reshape(-1, self.shape[2]))
            kept = self._mixed[piece] = (probabilities.copy(), *tables)
        return kept[1:]


class Piece(NamedTuple):
    """A model while it is in force. One that does not change is a single piece."""

    mdp: PeriodicMDP
    scores: Scores
    last: int  # its last step


class Settings(NamedTuple):
    """What all runs of one simulation have in common, beside their `World`."""

    pieces: Sequence[Piece]
    times: Array  # int64[c] the checkpoints
    start: int  # the first state
    leaps: bool = False  # where that pays
    table: bool = False  # keep `Statistics.table`, if the counts are dense
    tape: int = 0  # room for this many of the latest steps
    always_taped: bool = False  # and not only when `play` is told so
    tuning: Tuning = Tuning()


class Engine:
    """One run. A learner reads `stats`, fills in `order`, and calls `play`, or from a kernel `link`."""

    def __init__(self, settings: Settings, streams: Array, interrupts: Interrupts, logged: bool = False) -> None:
        self.settings = settings
        self.interrupts = interrupts
        self.horizon = int(settings.times[-1])
        self.clock = new_clock(settings.start)
        self.clock["stop"], self.clock["pause"] = self.horizon, NEVER
        self.terms = new_terms()
        self.moves, self._noise = streams[:2]
        self.path = new_path(self.horizon) if logged else NO_PATH
        self._won = np.zeros((self.horizon + 1 if logged else 0, 2), np.int64)
        self.pause = _NO_PAUSE
        self.curves = np.zeros((3, settings.times.size))
        self._earlier_visits: Array | int = 0
        self._pieces = iter(settings.pieces)
        self._open_next_piece()

    def _open_next_piece(self) -> None:
        self.piece = next(self._pieces)
        self.ledger = new_ledger(self.piece.scores, self.settings.times, self._noise, self.curves, self._won)

    def enter(self, world: World, known: Tally | None = None) -> None:
        """Count by this world's phases from now on, starting from `known`. It ends the episode."""
        period, states, _ = world.shape
        settings = self.settings
        self.world = world
        self.order = pin(new_order(period * states, self.terms))
        self.probabilities: Array | None = None  # the policy, while it is a random one
        self.stats = new_statistics(world.shape, world.slots.first, settings.table and world.dense, settings.tape)
        self.found = np.zeros(self.stats.rows.state.size, np.int32)
        if known is not None:
            load(self.stats, self.found, world.slots, known)
        node = self.clock["node"] = self.t * states % self.layout.site.size + self.state
        self.stats.now["t"] = self.t + 1
        self.stats.now["place"] = self.layout.budget[node]
        engine = weakref.proxy(self)  # so that a finished run is freed at once
        self.link = KernelLink(play, lambda: engine.run())  # `play`, for a kernel whose policies are not random
        self.end_episode()
        self._drop_runs()

    def _drop_runs(self) -> None:
        self._plain: RunState | None = None
        self._mixed: RunState | None = None
        self._taped: RunState | None = None
        self._mixture = NO_MIXTURE
        self.link.forget()

    def change(self) -> None:
        """Let the next piece take over. The order, its budgets and the statistics stay as they are."""
        self._earlier_visits = self.visits
        self._open_next_piece()
        self._drop_runs()
        if self.probabilities is not None:
            self.set_policy(self.probabilities)

    def end_episode(self) -> None:
        self.terms["deadline"] = 0

    def restart(self) -> None:
        """Empty the statistics, and count the learner's t from here. The phase does not move."""
        clear(self.stats, self.found)
        self.terms["origin"] = self.t
        self.stats.now["t"] = 1
        self.end_episode()

    @property
    def t(self) -> int:
        """The steps made so far."""
        return int(self.clock["t"])

    @property
    def state(self) -> int:
        return int(self.clock["node"]) % self.world.shape[1]

    @property
    def steps_left(self) -> int:
        """Until the next stop."""
        return int(self.clock["stop"]) - self.t

    @property
    def episode_over(self) -> bool:
        return self.t >= self.terms["origin"] + self.terms["deadline"]

    @property
    def layout(self) -> Layout:
        return self.world.layouts[self.piece.mdp]

    @property
    def visits(self) -> Array:
        """int64[N·S·A], over all pieces so far."""
        return self._earlier_visits + self.ledger.visits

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
        layout, mixture = self.world.mixed(self.piece.mdp, policy)
        if mixture is not self._mixture:
            self._mixed, self._mixture = self._new_run(layout, mixture), mixture

    def play(self, until: int = NEVER, taped: bool = False) -> int:
        """Play the order to its end, or as far as t = `until`. Return the steps that are left to the next stop."""
        run = self.run()
        if not taped:
            return play(run, until)
        if self._taped is None or self._taped.chain is not run.chain:
            self._taped = pin(run._replace(style=Taping(self.mixture), pace=record(PACE, leap_from=NEVER)))
        return play(self._taped, until)

    def run(self) -> RunState:
        """The pinned state for the present kind of policy."""
        if self.probabilities is not None and self._mixed is not None:
            return self._mixed
        if self._plain is None:
            self._plain = self._new_run(self.layout, NO_MIXTURE)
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
        slot = self.world.slots.slot[self.piece.mdp]
        return pin(
            RunState(self.order, chain, self.ledger, self.stats, style, slot, self.found, pace, link, self.pause)
        )
