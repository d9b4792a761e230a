"""Running a learner whose `plan` is plain Python, and checking what it returns."""

import math

import numpy as np

from ..arrays import Array
from ..engines.chain import NEVER
from ..engines.engine import Engine
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.kernels import Record, kernel
from .protocols import Episode, EpisodicLearner, Stats, Task
from .rules import apply_rule, new_rule

_ROW_TOLERANCE = 1e-6
_apply_rule = kernel(apply_rule)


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
    if not (allowed := _chosen(task.allowed, policy)).all():
        m, s = np.argwhere(~allowed)[0]
        raise InputError(f"{where} has action {policy[m, s]} at phase {m}, state {s}, where task.allowed forbids it")
    return policy


def _chosen(table: Array, policy: Array) -> Array:
    """[M, S]: the entries of a table [M, S, A] at a policy's actions."""
    return table.reshape(policy.size, -1)[np.arange(policy.size), policy.ravel()].reshape(policy.shape)


def _probabilities(policy: Array, task: Task, where: str) -> Array:
    if policy.dtype.kind not in "biuf":
        raise InputError(f"{where} must hold probabilities, not {policy.dtype}")
    policy = np.where((policy < 0) & (policy > -1e-15), 0.0, policy).astype(float)  # what 1 - a - b leaves
    for m, s, a in np.argwhere(~(policy >= 0) | ((policy > 0) & ~task.allowed))[:1]:
        why = "task.allowed forbids it" if policy[m, s, a] > 0 else "a probability must lie in [0, 1]"
        raise InputError(f"{where} gives {policy[m, s, a]:g} to action {a} at phase {m}, state {s}, but {why}")
    sums = policy.sum(axis=2)
    for m, s in np.argwhere(~(np.abs(sums - 1) <= _ROW_TOLERANCE))[:1]:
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


class PlanActor:
    """One run of an `EpisodicLearner`. `rule` ends the episodes for which it returns bare actions."""

    def __init__(self, agent: EpisodicLearner, label: str, stream: Array, rule: str = "doubling") -> None:
        self.agent, self.label, self.rng, self.rule_name = agent, label, np.random.default_rng(stream), rule
        self.gain = math.nan

    def attach(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.engine, self.task, self.rule = engine, task, new_rule(self.rule_name, engine.t)
        if callable(reset := getattr(self.agent, "reset", None)) and takes_task(reset):
            with checks.users_code():
                reset(task, self.rng)

    def advance(self) -> int:
        engine = self.engine
        if not engine.clock["playing"]:
            stats = Stats(engine.stats, self.task, engine.t + 1, engine.state, int(engine.clock["episodes"]))
            with checks.users_code():
                answer = self.agent.plan(stats, self.rng)
            stats.close()
            self._order(answer, f"from {self.label}.plan at step {stats.t}")
        return engine.play()

    def _order(self, answer: object, source: str) -> None:
        engine, task, own = self.engine, self.task, isinstance(answer, Episode)
        episode = answer if isinstance(answer, Episode) else Episode(answer)  # type: ignore[arg-type]
        policy, budgets, steps = _policy(episode.policy, task, f"the policy {source}", own), None, NEVER
        if episode.budgets is not None:
            budgets = _budgets(episode.budgets, policy, task, f"the budgets {source}")
        if episode.steps is not None and not np.array_equal(episode.steps, math.inf):
            steps = int(min(checks.real(f"the steps {source}", np.asarray(episode.steps)[()], 1), NEVER))
        self.gain = math.nan if episode.gain is None else checks.real(f"the gain {source}", episode.gain)
        engine.order(policy, budgets, steps)
        if not own:
            _apply_rule(self.rule, engine.stats.visits, engine.policy, engine.budgets, engine.clock)

    def promise(self) -> float:
        return self.gain


def takes_task(reset: object) -> bool:
    """Whether a `reset` is the protocol's. One without arguments is the learner's own business."""
    code = getattr(reset, "__code__", None)
    return code is None or code.co_argcount > 1 or bool(code.co_flags & 4)  # 4 marks *arguments
