"""The door between `loop.learn` and an agent that a user's `build` has made.

The agent and all that it holds are compiled with checks, as a `@compiled` class is. The loop and the planner have
none. So the agent can only read the statistics, and its answers are checked before they are passed on.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from ..arrays import Array
from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit import classes, guards
from ..jit.interrupts import Interrupts
from ..jit.kernels import record
from ..jit.structs import pin, unpinned
from ..planning.bellman import ConfidenceSet
from .loop import Learning, PlanningAgent, learn
from .protocols import Task

_LARGEST_VALUE = 1e100  # so that no sum of values overflows
_BAD_VALUE = "backup left an action value that is unset, NaN or inf, or larger than 1e100"
_NO_ACTION = "backup gave -inf to every allowed action of a state"
_BAD_PRECISION = "prepare must return a precision of 0 or more"
_BAD_DEADLINE = "an episode's deadline lies before its first step; return t or more from prepare"
_VALUES = types.float64[::1]


class CheckedSets(NamedTuple):
    sets: ConfidenceSet
    allowed: Array  # bool[M, S, A]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        _, states, actions = self.allowed.shape
        for j in range(q.size):
            q[j] = math.nan
        self.sets.backup(phase, u, q, sweep)
        for s in range(states):
            has_action = False
            for a in range(actions):
                j = s * actions + a
                if not self.allowed[phase, s, a]:
                    q[j] = -math.inf
                elif abs(q[j]) <= _LARGEST_VALUE:
                    has_action = True
                elif q[j] != -math.inf:
                    raise InputError(_BAD_VALUE)
            if not has_action:
                raise InputError(_NO_ACTION)


class CheckedAgent(NamedTuple):
    agent: PlanningAgent
    sets: CheckedSets
    stats: Statistics  # read-only

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        self.stats.now.t, self.stats.now.place = stats.now.t, stats.now.place
        epsilon, deadline, informed = self.agent.prepare(self.stats, t)
        if not epsilon >= 0:
            raise InputError(_BAD_PRECISION)
        if not deadline >= t:
            raise InputError(_BAD_DEADLINE)
        return float(epsilon), int(min(deadline, NEVER)), int(informed)


def _read_only(value: Any) -> Any:
    """A view of a NamedTuple and all its arrays. A record cannot be read-only, so a blank one takes its place."""
    value = unpinned(value)
    if hasattr(value, "_fields"):
        return value._make(map(_read_only, value))
    if isinstance(value, np.void):
        return record(value.dtype)
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _check_shape(agent: Any, task: Task) -> None:
    if not (hasattr(agent, "_fields") and hasattr(agent, "sets")):
        raise InputError(f"build must return a NamedTuple with a field `sets`, not {checks.shown(agent)}")
    if not hasattr(agent.sets, "_fields"):
        raise InputError(f"the agent's sets must be a NamedTuple, not {checks.shown(agent.sets)}")
    for name in ("void", "unseen"):
        flags = getattr(agent, name, task.closed.ravel())
        if not (isinstance(flags, np.ndarray) and flags.dtype == bool and flags.shape == (task.closed.size,)):
            raise InputError(f"an agent's field `{name}` must be an array with a flag for each (phase, state)")


class OwnSets:
    """What a user's `build` makes for one run: `agent` is as it was returned, and `checked` is for the loop."""

    def __init__(
        self, build: Callable[[Statistics, Task], PlanningAgent], stats: Statistics, task: Task, interrupts: Interrupts
    ) -> None:
        self.listener = interrupts.listener
        stats = _read_only(stats)
        stats.now["t"] = 1
        with checks.users_code():
            self.agent = build(stats, task)
        _check_shape(self.agent, task)
        agent = pin(self.agent, trusted=False)
        self.sets = pin(unpinned(self.agent.sets), trusted=False)
        self.checked = CheckedAgent(agent, CheckedSets(self.sets, task.allowed), pin(stats, trusted=False))

    def learn(self, learning: Learning) -> None:
        """`loop.learn`, with errors that are short and name the user's line."""
        kernel: Any = learn
        if not numba.config.DISABLE_JIT and (signature := (numba.typeof(learning),)) not in kernel.overloads:
            try:
                kernel.compile(signature)
            except Exception:  # Numba fails in many ways on what it cannot read
                self._diagnose()
                raise
        with checks.users_code(), self._naming_the_method(), guards.users_lines(self.listener):
            kernel(learning)

    def _diagnose(self) -> None:
        classes.diagnose(self.sets, "backup", (types.int64, _VALUES, _VALUES, types.int64))
        answer = classes.diagnose(self.checked.agent, "prepare", (numba.typeof(self.checked.stats), types.int64))
        parts = answer if isinstance(answer, types.BaseTuple) else ()
        if len(parts) != 3 or not all(isinstance(part, types.Integer | types.Float | types.Boolean) for part in parts):
            cls = type(self.agent)
            where = classes.start_of(cls, "prepare")
            raise InputError(f"{cls.__name__}.prepare must return three numbers, not {answer} ({where})") from None

    @contextlib.contextmanager
    def _naming_the_method(self) -> Iterator[None]:
        """A wrong answer is found only after the method has returned, so its place is the method's first line."""
        try:
            yield
        except InputError as error:
            if str(error) in (_BAD_VALUE, _NO_ACTION):
                error.add_note(classes.start_of(type(unpinned(self.agent.sets)), "backup"))
            elif str(error) in (_BAD_PRECISION, _BAD_DEADLINE):
                error.add_note(classes.start_of(type(self.agent), "prepare"))
            raise
