"""The yardsticks, which do not learn. Each plays one episode, to the horizon."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from .episodic import PlanActor
from .learner import Learner
from .protocols import Episode, Stats, Task


@dataclass(frozen=True, eq=False)
class Fixed(Learner):
    """A policy of your own: actions [S] or [N, S], probabilities [N, S, A], or a policy file."""

    name = "fixed"

    policy: Any = field(kw_only=False)
    __eq__, __hash__ = object.__eq__, object.__hash__

    def _content(self) -> str:
        """A digest of the policy, or of its file as that is now."""
        try:
            is_file = isinstance(self.policy, str | os.PathLike)
            content = (
                Path(self.policy).read_bytes() if is_file else repr(np.asarray(self.policy, object).tolist()).encode()
            )
        except OSError as error:
            raise InputError(f"cannot read the policy file {self.policy}: {error.strerror}") from error
        return hashlib.sha256(content).hexdigest()[:24]

    def options(self) -> dict[str, Any]:
        return {"policy": os.fspath(self.policy) if isinstance(self.policy, str | os.PathLike) else self._content()[:8]}

    def identity(self) -> object:
        return [super().identity() if self.code() else self.name, self._content()]

    def actor(self, stream: Array) -> PlanActor:
        """The simulation has by now put a checked table in the place of the policy."""
        return PlanActor(_Follower(self.policy), self.name, stream)


class _Follower:
    def __init__(self, policy: Array | None) -> None:
        self.policy = policy

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        self.episode = Episode(
            task.allowed / task.allowed.sum(axis=2, keepdims=True) if self.policy is None else self.policy
        )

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
