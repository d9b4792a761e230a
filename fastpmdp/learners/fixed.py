"""The yardsticks, which do not learn."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


@dataclass(frozen=True, eq=False)
class Timetabled(Learner):
    """What the simulation plays for `Fixed`, and for `Optimal`, which has an episode for each piece of the model."""

    episodes: Sequence[Episode] = field(kw_only=False)

    def actor(self, stream: Array) -> PlanActor:
        return PlanActor(lambda: _Follower(self.episodes), Fixed.name, stream)


class _Follower(NamedTuple):
    episodes: Sequence[Episode]

    def plan(self, stats: Stats, rng: np.random.Generator) -> Episode:
        return self.episodes[stats.episode]


class _Coin:
    def reset(self, task: Task, rng: np.random.Generator) -> None:
        self.episode = Episode(task.allowed / task.allowed.sum(axis=2, keepdims=True))

    def plan(self, stats: Stats, rng: np.random.Generator) -> Episode:
        return self.episode


class Optimal(Learner):
    """The optimal policy of the true model, or of the piece in force."""

    name = "optimal"


class Uniform(Learner):
    """An allowed action, drawn uniformly at every step."""

    name = "uniform"

    def actor(self, stream: Array) -> PlanActor:
        return PlanActor(_Coin, self.name, stream)
