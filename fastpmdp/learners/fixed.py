"""The yardsticks, which do not learn. Each plays one episode, to the horizon."""

import hashlib
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from .learner import Learner
from .protocols import Episode, Stats, Task
from .python_plans import PlanActor


@dataclass(frozen=True, eq=False)
class Fixed(Learner):
    """A policy of your own, which never changes.

    Parameters
    ----------
    policy : array or path
        Actions [S] or [N, S], probabilities [N, S, A], or a policy file. It has no default.
    """

    name = "fixed"

    policy: Any = field(kw_only=False)
    __eq__, __hash__ = object.__eq__, object.__hash__

    def options(self) -> dict[str, Any]:
        """The policy's file, or a digest of its numbers and labels."""
        if isinstance(self.policy, str | os.PathLike):
            return {"policy": os.fspath(self.policy)}
        content = (np.asarray(self.policy, object).tolist(), getattr(self.policy, "labels", None))
        return {"policy": hashlib.sha256(repr(content).encode()).hexdigest()[:8]}

    def actor(self, stream: Array) -> PlanActor:
        """The simulation has by now put a checked table in the place of the policy."""
        return PlanActor(_Follower(self.policy), self.name, stream)


class _Follower:
    def __init__(self, policy: Array | None) -> None:
        self.policy = policy

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        uniform = task.allowed / task.allowed.sum(axis=2, keepdims=True)
        self.episode = Episode(uniform if self.policy is None else self.policy)

    def plan(self, stats: Stats, rng: np.random.Generator) -> Episode:
        return self.episode


class Optimal(Learner):
    """The optimal policy of the true model."""

    name = "optimal"


class Uniform(Learner):
    """An allowed action, drawn uniformly at every step."""

    name = "uniform"

    def actor(self, stream: Array) -> PlanActor:
        return PlanActor(_Follower(None), self.name, stream)
