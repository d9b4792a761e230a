"""Running an agent that chooses and learns at every step, and what the built-in ones share."""

import math
import time
from dataclasses import dataclass

import numba
import numpy as np
from numba import types

from ..arrays import Array
from ..engines.engine import Engine
from ..engines.episode import FINISHED, PAUSED
from ..engines.step.agents import ACTING, REFUSED, Agent, Arena, Interpreter, Match, interact, new_call
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit import generators, structs
from ..jit.classes import Compiled
from ..jit.kernels import QUOTA, Record, inline
from .learner import MAX_PERIOD, Learner
from .protocols import COMPILED, Task

_SIGNATURES = {
    "act": (types.int64, types.int64, generators.TYPE),
    "observe": (types.int64, types.int64, types.int64, types.float64, types.int64),
}
_MAX_WIDENINGS = 100  # each turns at least one field from a flag to an integer, or from that to a float


class StepActor:
    """One run of an `Agent`. It is a single episode."""

    def __init__(self, agent: Agent, label: str, stream: Array) -> None:
        self.agent, self.label = agent, label
        self.rng = np.random.Generator(np.random.SFC64(stream))
        self.steps = 256  # in one call; it follows the agent's speed, and changes no number

    def attach(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.task, self.diagnosis, self.clock = task, diagnosis, engine.clock
        if callable(reset := getattr(self.agent, "reset", None)):
            with checks.users_code():
                reset(task, self.rng)
        tables = (engine.world.layout, engine.ledger, engine.clock, engine.moves, task.allowed, not task.allowed.all())
        self.arena = Arena(*tables, self.rng, new_call(), engine.path, engine.paid)
        self.pinned = structs.pin(self.arena)
        self.clock["episodes"] = self.clock["playing"] = 1
        compiles = getattr(self.agent, COMPILED, False) and not numba.config.DISABLE_JIT
        self.compiled = self._compile() if compiles else None
        self.interpreter = None if compiles else Interpreter(self.arena, self.pinned, self._refusal)

    def _compile(self) -> Compiled:
        token = structs.token(type(self.agent))
        for _ in range(_MAX_WIDENINGS):
            compiled = Compiled(self.agent, tuple(_SIGNATURES), token)
            try:
                self.match = structs.pin(Match(self.pinned, compiled.pinned))
                interact(self.match, 0)
                return compiled
            except Exception:  # Numba fails in many ways on what it cannot read
                if not compiled.has_widened():
                    compiled.diagnose(_SIGNATURES, {"act": types.Integer | types.Boolean})
                    raise
        raise InputError(f"the fields of {self.label} changed their types more than {_MAX_WIDENINGS} times")

    def _refusal(self, action: object, phase: int, state: int) -> InputError:
        where = f"{self.label}.act returned {checks.shown(np.asarray(action).tolist())} at step {self.clock['t'] + 1}"
        if isinstance(action, int | np.integer) and 0 <= action < self.task.n_actions:
            return InputError(f"{where}, which task.allowed forbids at phase {phase}, state {state}")
        return InputError(f"{where}; an action is an integer from 0 to {self.task.n_actions - 1}")

    def advance(self) -> int:
        until, started = min(self.task.horizon, int(self.clock["t"]) + self.steps), time.perf_counter()
        if self.interpreter:
            with checks.users_code():
                self.interpreter.interact(self.agent, until)
        elif self.compiled:
            self._run_compiled(self.compiled, until)
        quick = time.perf_counter() - started < QUOTA / 2e9
        self.steps = min(4 * self.steps, 2**22) if quick else max(1, self.steps // 2)
        if self.clock["t"] < self.task.horizon:
            return PAUSED
        if isinstance(self.agent, Capping):
            self.diagnosis["capped"] = self.agent.capped[0]
        return FINISHED

    def _run_compiled(self, compiled: Compiled, until: int) -> None:
        call = self.arena.call
        try:
            interact(self.match, until)
        except Exception as error:  # compiled code knows no lines, so make the call again in Python
            phase, state, action, following = (int(call[name]) for name in ("phase", "state", "action", "next_state"))
            if call["stage"] == ACTING:
                compiled.blame(error, "act", (phase, state, self.rng))
            compiled.blame(error, "observe", (phase, state, action, float(call["reward"]), following))
        if call["stage"] == REFUSED:
            raise self._refusal(int(call["action"]), int(call["phase"]), int(call["state"]))

    def promise(self) -> float:
        return math.nan


class Capping:
    """An agent that counts in `capped`, int64[1], how often its planner reached a cap."""

    capped: Array


@dataclass(frozen=True, kw_only=True)
class Stepwise(Learner):
    """A built-in learner whose `agent` has `reset`, `act` and `observe`, as a user's has."""

    period: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.period, str):
            raise InputError(f"{self.name} learns at every step, and only a learner with episodes can find its period")
        self._set("period", checks.whole, 1, MAX_PERIOD, optional=True)

    def agent(self) -> Agent:
        raise NotImplementedError

    def stepwise(self) -> bool:
        return True

    def actor(self, stream: Array) -> StepActor:
        return StepActor(self.agent(), self.spec, stream)


@inline
def largest(values: Array) -> float:
    best = values[0]
    for a in range(1, values.size):
        best = values[a] if values[a] > best else best
    return best


@inline
def choose(values: Array, epsilon: float, rng: np.random.Generator) -> int:
    """A largest of values [A], drawn at random among ties. With chance epsilon, any that is above -inf."""
    least = -1.7e308 if epsilon > 0 and rng.random() < epsilon else largest(values)
    choice = ties = 0
    for a in range(values.size):
        choice += a * (values[a] >= least)
        ties += values[a] >= least
    if ties > 1:
        skipped = int(rng.integers(0, ties))
        for a in range(values.size):
            choice = a if skipped == 0 else choice
            skipped -= values[a] >= least
    return choice
