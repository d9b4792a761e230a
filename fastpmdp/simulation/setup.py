"""A checked combination of model, learner, checkpoints and engine, and the actions that it leaves the learner."""

import itertools
import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..engines.engine import TABLE_WASTE
from ..engines.layout import measure, model_entries
from ..engines.leap import stacks
from ..exact.optimum import Solution, solve_pieces
from ..inputs import checks
from ..inputs.checks import InputError
from ..learners import Fixed, Learner, Optimal
from ..learners.fixed import Timetabled
from ..learners.learner import Needs
from ..learners.protocols import Episode
from ..learners.restarts import DETECT
from ..learners.unknown_period import Search, Terms, search_bytes
from ..mdp.model import PeriodicMDP
from ..mdp.policies import as_policy
from ..models.changing import Model, blend, pieces_of, timetable
from .diagnostics import divisors
from .result import CURVES, RECORDED
from .tailoring import Tailored

ENGINES = ("auto", "step", "leap")
MAX_CHECKPOINTS = 10**6
MAX_RUNS = 10**7
MAX_SEED = 2**128

# The engine "auto" leaps if the horizon is above so many steps, which take as long as setting up the leap engine.
_SHORT_RUN, _SHORT_RUN_PER_CELL = 600_000, 20
# A run's memory in bytes, at most, for each of these.
_CELL_BYTES, _NODE_BYTES = 40, 200
_PAIR_BYTES, _ENTRY_BYTES = 100, 64
_TAPED_STEP_BYTES = 64
_STRAY_CELLS = 2**21  # in the chain of a period that a search turns to, unless that divides the model's

_solutions: "weakref.WeakKeyDictionary[Model, list[Solution]]" = weakref.WeakKeyDictionary()
_solving = threading.Lock()


def solutions_of(model: Model) -> list[Solution]:
    """`solve_pieces`, remembered for as long as the model lives."""
    with _solving:
        if model not in _solutions:
            _solutions[model] = solve_pieces(model)
        return _solutions[model]


class Stretch(NamedTuple):
    """A piece of the model that is in force within the horizon. A model that does not change has one."""

    mdp: PeriodicMDP
    solution: Solution  # it travels to a worker, whose own could differ in the last digit
    last: int  # its last step
    steps: int


def stretches(model: Model, horizon: int) -> list[Stretch]:
    pieces, solutions, lasts = pieces_of(model), solutions_of(model), timetable(model, horizon)
    steps = np.diff([0, *lasts.values()]).tolist()
    return [Stretch(pieces[k], solutions[k], lasts[k], count) for k, count in zip(lasts, steps, strict=True)]


def checkpoint_times(checkpoints: Any, horizon: int) -> Array:
    """int64[c], rising to the horizon: the given times, or so many, half spaced evenly and half geometrically."""
    if np.iterable(checkpoints) and not isinstance(checkpoints, str):
        given = list(itertools.islice(checkpoints, MAX_CHECKPOINTS + 1))
        if len(given) > MAX_CHECKPOINTS:
            raise InputError(f"the number of checkpoints must be at most {MAX_CHECKPOINTS:,}")
        return frozen(sorted({checks.whole("a checkpoint", time, 1, horizon) for time in given} | {horizon}), np.int64)
    count = min(checks.whole("checkpoints", checkpoints, 1, MAX_CHECKPOINTS), horizon)
    parts, others = (count + 1) // 2, count // 2
    k = np.arange(1, parts + 1)
    even = horizon // parts * k + horizon % parts * k // parts
    # The geometric times are numbered among those that the even ones leave free, and kept distinct.
    wanted = np.rint(np.geomspace(1, horizon - parts + 1, others + 1)[:-1]).astype(np.int64)
    free = np.minimum(np.maximum.accumulate(wanted - np.arange(others)), horizon - count + 1) + np.arange(others)
    return frozen(np.sort(np.append(even, free + np.searchsorted(even - k, free))), np.int64)


class Masks(NamedTuple):
    """See `Task`."""

    allowed: Array
    closed: Array


def _meeting(mdp: Model, reachable: Array, period: int) -> Masks:
    """The masks for the first gcd(M, N) phases. A learner's phase m meets the model's n = m mod gcd(M, N)."""
    shape = (-1, math.gcd(period, mdp.period), mdp.n_states, mdp.n_actions)
    allowed = np.asarray((mdp.allowed | ~reachable[..., None]).reshape(shape).all(axis=0))
    return Masks(allowed, np.asarray(~mdp.allowed.reshape(shape).any(axis=(0, 3))))


def masks(mdp: Model, reachable: Array, period: int) -> Masks:
    met = _meeting(mdp, reachable, period)
    return Masks(*(frozen(mask[np.arange(period) % len(mask)]) for mask in met))


def possible_periods(mdp: Model, reachable: Array, periods: Sequence[int], label: str) -> list[int]:
    """Those that leave each state an action. If some also lose no allowed action, only those."""
    if mdp.allowed.all():
        return list(periods)
    met = {period: _meeting(mdp, reachable, period).allowed for period in periods}
    if not (possible := [period for period, allowed in met.items() if allowed.any(axis=2).all()]):
        state = np.argwhere(~met[periods[-1]].any(axis=2))[0, 1]
        raise InputError(
            f"with period {periods[-1]}, {label} has no action for state {mdp.names('state')[state][:40]!r}: none is "
            f"allowed in all the phases that it cannot tell apart. Use a multiple of the model's period, {mdp.period}"
        )
    phases = np.arange(mdp.period)
    whole = [m for m in possible if (met[m][phases % len(met[m])] == mdp.allowed)[reachable].all()]
    return whole or possible


class History(NamedTuple):
    """Logged steps in time order, as arrays of one length.

    A step is in phase `clock` mod M for a learner of any period M if `period` is 0. Otherwise only phases modulo
    `period`, the model's, are known. An unknown `next_state` is -1, and `reward` is in the user's units.
    """

    clock: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array
    period: int


def check_past(past: History, label: str, needs: Needs, periods: Sequence[int]) -> None:
    if not needs.counts_only:
        raise InputError(f"{label} cannot use a history: only a learner that plans from counts can")
    if past.period and any(past.period % period for period in periods):
        raise InputError(
            f"the history gives only phases of the period {past.period}, which do not tell those of {label}; "
            "give it a column step or time"
        )


class Setup:
    """All that decides the runs of a simulation, but the seed. `past` is a history to start from."""

    def __init__(self, mdp: Model, learner: Learner, times: Array, engine: str, past: History | None = None) -> None:
        self.label = learner.spec
        self.tailoring: dict[str, Any] = {}  # what results say of a learner that was made for this problem
        if isinstance(learner, Tailored):
            learner, self.tailoring = learner.fit(mdp, int(times[-1]))
        self.mdp, self.learner = mdp, learner
        self.times, self.horizon = times, int(times[-1])
        self.engine = checks.choice("engine", engine, ENGINES)
        self.past = past
        self.probe: Any = None  # in a sweep, the `Probe` that a user's learner must repeat

        period = learner.modelled_period(mdp.period)
        self.seeks = period is None
        longest = period or learner.search()[0]
        # A search ends on a divisor of the model's period, but for a rare stray that `is_playable` keeps small.
        periods = [period] if period else [m for m in divisors(mdp.period) if m <= longest]
        self.shape = (periods[-1], mdp.n_states, mdp.n_actions)
        self.needs = learner.needs(self.shape, self.horizon)
        self.distinct = list(dict.fromkeys(pieces_of(mdp)))
        sizes = [measure(piece, mdp.period if self.needs.stepwise else periods[-1]) for piece in self.distinct]
        self.nodes, self.cells = max(sizes)
        self.leaps = self._leaps()
        self.forgetting = learner.how_it_forgets()
        if self.forgetting.restart == DETECT and periods[-1] % mdp.period:
            raise InputError(
                f"{learner.spec} models a period of {periods[-1]}, and restart=detect needs a multiple of the model's, "
                f"{mdp.period}: it would take the turn of the phases for a change"
            )

        self.stretches = stretches(mdp, self.horizon)
        self.changes = tuple(stretch.last for stretch in self.stretches[:-1])
        self.reachable = solutions_of(mdp)[-1].reachable  # by any piece
        self.periods = possible_periods(mdp, self.reachable, periods, learner.spec)
        if past is not None:
            check_past(past, learner.spec, self.needs, periods if period else range(1, longest + 1))
        self.acting = self._acting()

    def _acting(self) -> Learner:
        """Only here does a learner get anything from the model: the policy that it is to follow."""
        if isinstance(self.learner, Optimal):
            return Timetabled([Episode(np.asarray(each.solution.policy), each.steps) for each in self.stretches])
        if isinstance(self.learner, Fixed):
            return Timetabled([Episode(as_policy(blend(self.mdp), self.learner.policy))])
        return self.learner.as_it_plays(self.forgetting) if self.forgetting.given() else self.learner

    def _leaps(self) -> bool:
        if self.needs.stepwise or self.needs.window:
            if self.engine == "leap":
                why = "its sliding window needs the order of events" if self.needs.window else "it learns at every step"
                raise InputError(f"{self.learner.spec} cannot leap: {why}; use engine step or auto")
            return False
        is_short = self.horizon <= _SHORT_RUN + _SHORT_RUN_PER_CELL * self.cells
        return self.engine == "leap" or (self.engine == "auto" and not is_short)

    def new_search(self) -> Search:
        """The search of one run, for a learner that is not told the period."""
        longest, delta = self.learner.search()
        return Search(*self.shape[1:], Terms(self.periods[0], longest, self.is_playable, delta, self.horizon))

    def is_playable(self, period: int) -> bool:
        """Whether a search may turn to this period: it keeps the allowed actions, and its chain can be simulated."""
        common = math.gcd(period, self.mdp.period)
        repeats = period // common
        is_small = repeats == 1 or repeats * self.cells <= _STRAY_CELLS
        return common in self.periods and is_small

    def run_bytes(self) -> int:
        """The working memory of one run, at most."""
        mdp, pairs = self.mdp, math.prod(self.shape)
        transitions = sum(piece.matrix.nnz for piece in self.distinct)
        entries = min(pairs * mdp.n_states, transitions * self.nodes // (mdp.period * mdp.n_states))
        total = _CELL_BYTES * self.cells + _NODE_BYTES * self.nodes + _PAIR_BYTES * pairs + _ENTRY_BYTES * entries
        total += _TAPED_STEP_BYTES * self.needs.window + self.needs.memory + self.result_bytes()
        total += self.forgetting.bytes(pairs, entries * (TABLE_WASTE if self.needs.table else 1), self.horizon)
        if self.leaps:
            total += 2 * 8 * stacks.capacity(self.cells, self.nodes)
        if self.seeks:
            outcomes = sum(model_entries(piece).successor.size for piece in self.distinct)
            outcomes *= 2 if mdp.noise == "bernoulli" else 1
            total += search_bytes(mdp.n_states * mdp.n_actions, self.horizon, outcomes)
        return total

    def result_bytes(self) -> int:
        """The size of one run's results."""
        return 8 * (len(CURVES) * self.times.size + self.mdp.allowed.size + len(RECORDED))
