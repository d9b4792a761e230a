"""Running a learner whose `plan` is plain Python, and checking what it returns."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..arrays import DUST, ROW_TOLERANCE, Array
from ..engines.engine import Engine
from ..engines.play import NEVER, Order, open_episode
from ..engines.statistics import Statistics
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.kernels import Record, kernel
from ..jit.structs import pin
from .learner import Planned
from .protocols import Episode, EpisodicLearner, Stats, Task
from .rules import Rule, new_rule


def _array(value: object, where: str) -> Array:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"{where} is not a rectangular array") from error


def _policy(given: object, task: Task, where: str, random: bool) -> Array:
    """Valid actions [M, S] or, if `random` allows them, probabilities [M, S, A]."""
    policy = _array(given, where)
    if policy.shape == task.shape and random:
        return _probabilities(policy, task, where)
    if policy.shape != task.shape[:2]:
        found = "None" if given is None else policy.shape
        other = f", or {task.shape} for probabilities" if random else ""
        hint = "; probabilities go in an Episode" if policy.shape == task.shape else ""
        raise InputError(f"{where} must have the shape [period, states] = {task.shape[:2]}{other}, not {found}{hint}")
    if policy.dtype.kind not in "biu":
        raise InputError(f"{where} must hold integers, not {policy.dtype}")
    if policy.min() < 0 or policy.max() >= task.n_actions:
        m, s = np.argwhere((policy < 0) | (policy >= task.n_actions))[0]
        raise InputError(
            f"{where} has action {policy[m, s]} at phase {m}, state {s}; the range is 0 to {task.n_actions - 1}"
        )
    policy = policy.astype(np.int64)
    allowed = _chosen(task.allowed, policy)
    if not allowed.all():
        m, s = np.argwhere(~allowed)[0]
        raise InputError(f"{where} has action {policy[m, s]} at phase {m}, state {s}, where task.allowed forbids it")
    return policy


def _chosen(table: Array, policy: Array) -> Array:
    """[M, S]: the entries of a table [M, S, A] at a policy's actions."""
    return table.reshape(policy.size, -1)[np.arange(policy.size), policy.ravel()].reshape(policy.shape)


def _probabilities(policy: Array, task: Task, where: str) -> Array:
    if policy.dtype.kind not in "biuf":
        raise InputError(f"{where} must hold probabilities, not {policy.dtype}")
    policy = np.where((policy < 0) & (policy > -DUST), 0.0, policy).astype(float)  # what 1 - a - b leaves
    wrong = ~(policy >= 0) | ((policy > 0) & ~task.allowed)
    if wrong.any():
        m, s, a = np.argwhere(wrong)[0]
        why = "task.allowed forbids it" if policy[m, s, a] > 0 else "a probability must lie in [0, 1]"
        raise InputError(f"{where} gives {policy[m, s, a]:g} to action {a} at phase {m}, state {s}, but {why}")
    sums = policy.sum(axis=2)
    wrong = ~(np.abs(sums - 1) <= ROW_TOLERANCE)
    if wrong.any():
        m, s = np.argwhere(wrong)[0]
        raise InputError(f"{where} has probabilities that sum to {sums[m, s]:.10g} at phase {m}, state {s}")
    return policy / sums[..., None]


def _budgets(given: object, policy: Array, task: Task, where: str) -> Array:
    """int64[M, S]: the plays allowed. A count reaches a fractional budget when it reaches the next whole number."""
    if policy.ndim == 3:
        raise InputError(f"{where} cannot go with probabilities; give steps instead")
    budgets = _array(given, where)
    if budgets.shape not in (task.shape, ()) or budgets.dtype.kind not in "iuf":
        raise InputError(f"{where} must be numbers of the shape {task.shape}, not {budgets.dtype} {budgets.shape}")
    budgets = np.broadcast_to(budgets, task.shape)
    if not budgets.min() >= 0:
        m, s, a = np.argwhere(~(budgets >= 0))[0]
        raise InputError(f"{where} have {budgets[m, s, a]} at phase {m}, state {s}, action {a}; they must be 0 or more")
    return np.minimum(np.ceil(_chosen(budgets, policy).astype(float)), NEVER).astype(np.int64)


def _steps(given: object, where: str) -> int:
    if given is None or np.array_equal(given, math.inf):  # type: ignore[arg-type]
        return NEVER
    return int(min(checks.real(where, np.asarray(given)[()], 1), NEVER))


class _Ruling(NamedTuple):
    rule: Rule
    stats: Statistics
    order: Order


@kernel
def _apply_rule(ruling: _Ruling) -> None:
    ruling.rule.limit(ruling.stats, ruling.order)


class PlanActor:
    """One run of the `EpisodicLearner` that `make` gives. `rule` ends an episode for which it returns bare actions."""

    def __init__(self, make: Callable[[], EpisodicLearner], label: str, stream: Array, rule: str = "doubling") -> None:
        self.make, self.label = make, label
        self.agent = make()
        self.rng = np.random.default_rng(stream)
        self.rule = rule
        self.planned = Planned()
        self.earlier_episodes = 0  # before the latest restart

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.engine, self.task = engine, task
        self.ruling = pin(_Ruling(new_rule(self.rule, engine.t + 1), engine.stats, engine.order))
        self._reset()

    def _reset(self) -> bool:
        """Call the agent's `reset`. Return whether it has one."""
        reset = getattr(self.agent, "reset", None)
        if not (callable(reset) and takes_task(reset)):
            return False
        with checks.users_code():
            reset(self.task, self.rng)
        return True

    def forget(self, everything: bool) -> None:
        if everything:
            self.earlier_episodes = int(self.engine.terms["episode"])
            if not self._reset():
                self.agent = self.make()

    def finish(self) -> None:
        pass

    def learn(self, play: Callable[[], int] | None) -> None:
        """Algorithm 1, with steps 1 to 3 left to the agent."""
        engine, steps_left = self.engine, 1
        while steps_left > 0:
            stats = Stats(engine.stats, self.task.reward_range, int(engine.terms["episode"]) - self.earlier_episodes)
            with checks.users_code():
                answer = self.agent.plan(stats, self.rng)
            stats.close()
            source = f"from {self.label}.plan at step {engine.t + 1}"
            if isinstance(answer, Episode):
                self._order_episode(answer, stats.t, source)
            else:
                self._order_actions(answer, stats.t, source)
            steps_left = (play or engine.play)()

    def _order_actions(self, actions: object, t: int, source: str) -> None:
        self.engine.set_policy(_policy(actions, self.task, f"the policy {source}", random=False))
        open_episode(self.engine.order, t, NEVER)
        _apply_rule(self.ruling)
        self.planned = Planned()

    def _order_episode(self, episode: Episode, t: int, source: str) -> None:
        task, order = self.task, self.engine.order
        policy = _policy(episode.policy, task, f"the policy {source}", random=True)
        self.engine.set_policy(policy)
        open_episode(order, t, min(t - 1 + _steps(episode.steps, f"the steps {source}"), NEVER))
        if episode.budgets is None:
            order.budgets[:] = NEVER
        else:
            order.budgets[:] = _budgets(episode.budgets, policy, task, f"the budgets {source}").ravel()
            here = self.engine.stats.now["place"]
            order.budgets[here] = max(1, order.budgets[here])  # every episode plays a step

        gain = math.nan if episode.gain is None else checks.real(f"the gain {source}", episode.gain)
        if episode.record is not None and not isinstance(episode.record, Mapping):
            raise InputError(
                f"the record {source} must be a dict of names and values, not {checks.shown(episode.record)}"
            )
        self.planned = Planned(gain, episode.record)

    def latest(self) -> Planned:
        return self.planned


def takes_task(reset: object) -> bool:
    """Whether a `reset` is the protocol's. One without arguments is the learner's own business."""
    code = getattr(reset, "__code__", None)
    return code is None or code.co_argcount > 1 or bool(code.co_flags & inspect.CO_VARARGS)
