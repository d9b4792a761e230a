"""PUCRL2 (Aniket and Chattopadhyay 2022), and UCRL2 (Jaksch, Ortner and Auer 2010), which is its case M = 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..core import checks
from ..engines.chain import NEVER
from ..engines.statistics import Statistics
from ..planning.confidence.l1 import L1Balls, count_informed, new_balls
from .base import Episodic, Optimistic, Task


class UCRL2Agent(NamedTuple):
    sets: L1Balls
    shape: tuple[int, int, int]
    delta: float
    scale: float
    dimension: int  # d in the L1 radius, or 0 for the Laplace radii
    ceiling: float  # of the optimistic reward

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """The paper's Eq. 1 and 2: radii √(14 d ln(2At/δ)/n) in L1, and √(3.5 ln(2SAt/δ)/n) for the reward."""
        period, states, actions = self.shape
        balls, total = self.sets, stats.rows.total
        if self.dimension:
            l1 = self.scale * math.sqrt(14 * self.dimension * math.log(2.0 * actions * t / self.delta))
            bonus = self.scale * math.sqrt(3.5 * math.log(2.0 * states * actions * t / self.delta))
            for pair in range(total.size):
                root = math.sqrt(max(1.0, total[pair]))
                reward = (stats.reward_sums[pair] + bonus * root) / max(1.0, total[pair])
                balls.reward[pair], balls.slack[pair] = min(self.ceiling, reward), l1 * root / 2
        else:
            level = math.log(2 * period * states * actions / self.delta)
            subsets = states * math.log(2) + math.log1p(-(2.0 ** (1 - states))) if states > 1 else 0.0  # ln(2^S - 2)
            for pair in range(total.size):
                n = max(1.0, total[pair])
                peeled = level + 0.5 * math.log(n + 1)
                bonus = self.scale * math.sqrt((1 + 1 / n) * (peeled + math.log(2)) / (2 * n))
                balls.reward[pair] = min(self.ceiling, stats.reward_sums[pair] / n + bonus)
                balls.slack[pair] = n * self.scale * math.sqrt(2 * (1 + 1 / n) * (peeled + subsets) / n) / 2
        return 1 / math.sqrt(t), NEVER, count_informed(total, balls.slack, balls.informed)


@dataclass(frozen=True, kw_only=True)
class PUCRL2(Episodic, Optimistic):
    """The paper's Algorithm 1: L1 balls round the estimates of each (phase, state, action).

    radius: "paper" (d = M·S), "phase" (d = S, the paper's Remark) or "laplace" (time-uniform, and far smaller).
    planner: "cyclic", or "modified" for the paper's Algorithm 2 with `tau`.
    clip: cap the optimistic reward at 1.
    """

    name = "pucrl2"
    tabled = True

    radius: str = "paper"
    planner: str = "cyclic"
    tau: float = 0.9
    clip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("radius", checks.choice, ("paper", "phase", "laplace"))
        self._set("planner", checks.choice, ("cyclic", "modified"))
        self._set("tau", checks.real, 0, 1, "()")
        self._set("clip", checks.flag)

    def aperiodicity(self) -> float:
        return self.tau if self.planner == "modified" else 0.0

    def build(self, stats: Statistics, task: Task) -> UCRL2Agent:
        period, states, _ = task.shape
        dimension = {"paper": period * states, "phase": states, "laplace": 0}[self.radius]
        balls = new_balls(stats.rows, stats.table, task.shape)
        return UCRL2Agent(balls, task.shape, self.delta, self.scale, dimension, 1.0 if self.clip else math.inf)


class UCRL2(PUCRL2):
    """PUCRL2 blind to the period."""

    name = "ucrl2"
    blind = True
