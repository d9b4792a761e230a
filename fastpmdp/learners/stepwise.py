"""Running an agent that chooses and learns at every step, and what the built-in ones share."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from numba import types

from ..arrays import Array
from ..engines.agents import Agent, AgentRun, Interpreter, close_piece, interact, new_env
from ..engines.engine import Engine
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit import generators, guards, structs
from ..jit.classes import Compiled, diagnose, start_of
from ..jit.interrupts import BETWEEN_POLLS, poll
from ..jit.kernels import Record, inline
from .learner import Learner, Needs, Planned, told_period
from .protocols import COMPILED, Task

_SIGNATURES = {
    "act": (types.int64, types.int64, generators.TYPE),
    "observe": (types.int64, types.int64, types.int64, types.float64, types.int64),
}
_MAX_WIDENINGS = 100  # each turns at least one field from a flag to an integer, or from that to a float
# An agent's speed is unknown, so the steps of one call follow the clock, to answer Ctrl-C. That changes no number.
_FIRST_STEPS, _MOST_STEPS = 256, 2**22
_QUICK = 0.01  # seconds
_ANY_ALLOWED = -1.7e308  # below every value but -inf


def _compiles(agent: Agent) -> bool:
    return getattr(agent, COMPILED, False) and not numba.config.DISABLE_JIT


def _diagnose(agent: Compiled) -> None:
    """Say which method could not be compiled."""
    action = diagnose(agent.pinned, "act", _SIGNATURES["act"], agent.unusable)
    if not isinstance(action, types.Integer | types.Boolean):
        cls = type(agent.instance)
        where = start_of(cls, "act")
        raise InputError(f"{cls.__name__}.act must return an integer on every path, not {action} ({where})") from None
    diagnose(agent.pinned, "observe", _SIGNATURES["observe"], agent.unusable)


class StepActor:
    """One run of an `Agent`, which `make` gives anew for each restart. It is a single episode."""

    def __init__(self, make: Callable[[], Agent], label: str, stream: Array) -> None:
        self.make, self.label = make, label
        self.agent = make()
        self.rng = np.random.Generator(np.random.SFC64(stream))

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.engine, self.task = engine, task
        self.diagnosis = diagnosis
        engine.terms["episode"] = 1
        self.env = new_env(engine, task.allowed, self.rng)
        self.refusal = functools.partial(_refusal, self.label, engine, task)
        self.interpreter = Interpreter(self.env, self.refusal)
        self._reset()

    def _reset(self) -> None:
        self.compiled: Compiled | None = None  # it holds the agent's numbers once it has begun
        reset = getattr(self.agent, "reset", None)
        if callable(reset):
            with checks.users_code():
                reset(self.task, self.rng)

    def forget(self, everything: bool) -> None:
        self.finish()
        self.agent = self.make()
        self._reset()

    def finish(self) -> None:
        if isinstance(self.agent, Capping):
            self.diagnosis["capped"] += self.agent.capped[0]

    def learn(self, play: Callable[[], int] | None) -> None:
        """It gives no orders, and so has no use for `play`."""
        engine, steps = self.engine, _FIRST_STEPS
        if self.env.ledger is not engine.ledger:  # the model has changed
            close_piece(self.env)
            self.env = new_env(engine, self.task.allowed, self.rng)
            self.interpreter.change(self.env)
        advance = self._compiled_steps() if _compiles(self.agent) else self._interpreted_steps
        while engine.steps_left > 0:
            started = time.perf_counter()
            advance(engine.t + min(engine.steps_left, steps))
            quick = time.perf_counter() - started < _QUICK
            steps = min(4 * steps, _MOST_STEPS) if quick else max(1, steps // 2)
            poll(engine.interrupts, BETWEEN_POLLS)

    def latest(self) -> Planned:
        return Planned()

    def _interpreted_steps(self, until: int) -> None:
        with checks.users_code():
            self.interpreter.interact(self.agent, until)

    def _compiled_steps(self) -> Callable[[int], None]:
        engine = self.engine
        self.compiled = self.compiled or self._compile()
        run = structs.pin(AgentRun(self.env, self.compiled.pinned))

        def advance(until: int) -> None:
            with guards.users_lines(engine.interrupts.listener):
                interact(run, until)
            if engine.t < until:
                raise self.refusal(int(self.env.refused[0]), engine.t % self.task.period, engine.state)

        return advance

    def _compile(self) -> Compiled:
        token = structs.token(type(self.agent))
        for _ in range(_MAX_WIDENINGS):
            compiled = Compiled(self.agent, tuple(_SIGNATURES), token)
            try:
                interact(structs.pin(AgentRun(self.env, compiled.pinned)), 0)
                return compiled
            except Exception:  # Numba fails in many ways on what it cannot read
                if not compiled.has_widened():
                    _diagnose(compiled)
                    raise
        raise InputError(f"the fields of {self.label} changed their types more than {_MAX_WIDENINGS} times")


def _refusal(label: str, engine: Engine, task: Task, action: object, phase: int, state: int) -> InputError:
    where = f"{label}.act returned {checks.shown(np.asarray(action).tolist())} at step {engine.t + 1}"
    if isinstance(action, int | np.integer) and 0 <= action < task.n_actions:
        return InputError(f"{where}, which task.allowed forbids at phase {phase}, state {state}")
    return InputError(f"{where}; an action is an integer from 0 to {task.n_actions - 1}")


class Capping:
    """An agent that counts in `capped`, int64[1], how often its planner reached a cap."""

    capped: Array


@dataclass(frozen=True, kw_only=True)
class Stepwise(Learner):
    """A built-in learner whose `agent` has `reset`, `act` and `observe`, as a user's has."""

    period: int | None = told_period(
        "this learner learns at every step, and only a learner with episodes can find its period"
    )

    def agent(self) -> Agent:
        raise NotImplementedError

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return Needs(stepwise=True)

    def actor(self, stream: Array) -> StepActor:
        return StepActor(self.agent, self.spec, stream)


@inline
def largest(values: Array) -> float:
    best = values[0]
    for a in range(1, values.size):
        best = values[a] if values[a] > best else best
    return best


@inline
def choose(values: Array, epsilon: float, rng: np.random.Generator) -> int:
    """A largest of values [A], drawn at random among ties. With chance epsilon, any that is above -inf."""
    least = _ANY_ALLOWED if epsilon > 0 and rng.random() < epsilon else largest(values)
    choice = ties = 0
    for a in range(values.size):
        choice += a * (values[a] >= least)  # right if there is one alone, and a branch here would be a coin toss
        ties += values[a] >= least
    if ties > 1:
        skipped = int(rng.integers(0, ties))
        for a in range(values.size):
            choice = a if skipped == 0 else choice
            skipped -= values[a] >= least
    return choice
