"""Posterior sampling (Osband, Russo and Van Roy 2013), with episodes by the doubling rule."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core import checks
from ..core.jit import Array
from ..core.rng import gamma
from ..engines.chain import NEVER
from ..engines.statistics import Statistics
from ..planning.confidence.rows import Rows
from .base import Episodic, Task


class Sample(NamedTuple):
    """One model from the posterior: a confidence set with a single member."""

    rows: Rows
    rng: Array
    transitions: Array  # [pairs, S]
    reward: Array  # [pairs]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        rows = self.rows
        for j in range(q.size):
            pair = phase * q.size + j
            p = self.transitions[pair]
            if sweep == 0:  # draw Dirichlet(1 + counts) on first use, while the row is in the cache anyway
                total = 0.0
                for s in range(p.size):
                    p[s] = 1.0
                for k in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
                    p[rows.state[k]] += rows.weight[k]
                for s in range(p.size):
                    p[s] = gamma(self.rng, p[s])
                    total += p[s]
                for s in range(p.size):
                    p[s] /= total
            value = 0.0
            for s in range(p.size):
                value += p[s] * u[s]
            q[j] = self.reward[pair] + value


class PSRLAgent(NamedTuple):
    sets: Sample
    power: float  # it plans to precision t^-power

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """Draw the mean rewards from Beta(1 + Σr, 1 + visits - Σr)."""
        visited = 0
        for pair in range(stats.visits.size):
            wins = gamma(self.sets.rng, 1 + stats.reward_sums[pair])
            losses = gamma(self.sets.rng, 1 + max(0.0, stats.visits[pair] - stats.reward_sums[pair]))
            self.sets.reward[pair] = wins / (wins + losses)
            visited += stats.visits[pair] > 0
        return (1 / math.sqrt(t) if self.power < 1 else 1 / t), NEVER, visited


@dataclass(frozen=True, kw_only=True)
class PPSRL(Episodic):
    """Each episode, play the best policy of one model drawn from the posterior. That model is dense."""

    name = "ppsrl"

    precision: str = "exact"
    prior: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("precision", checks.choice, ("exact", "coarse"))
        self._set("prior", checks.real, 1, 1)

    def identity(self) -> Any:
        return [super().identity(), "revised"]

    def former_identity(self) -> Any:
        return None if self.code() else self.spec

    def memory(self, shape: tuple[int, int, int]) -> int:
        return 8 * math.prod(shape) * shape[1]

    def build(self, stats: Statistics, task: Task) -> PSRLAgent:
        pairs = stats.visits.size
        return PSRLAgent(
            Sample(stats.rows, task.rng, np.empty((pairs, task.shape[1])), np.empty(pairs)),
            1.0 if self.precision == "exact" else 0.5,
        )


class PSRL(PPSRL):
    """PPSRL blind to the period."""

    name = "psrl"
    blind = True
