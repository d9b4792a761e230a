"""PUCRL2 (Aniket and Chattopadhyay 2022), and UCRL2 (Jaksch, Ortner and Auer 2010), which is its case M = 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..engines.chain import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import inline
from ..planning.confidence.l1 import L1Balls, count_informed, new_balls
from .base import Episodic, Optimistic
from .protocols import Task


@inline
def transition_radius(t: int, n: float, dimension: int, actions: int, delta: float) -> float:
    """The paper's Eq. 1: ‖p - p̂‖₁ <= √(14 d ln(2At/δ)/n), with d = S·N."""
    return math.sqrt(14 * dimension * math.log(2.0 * actions * t / delta) / n)


@inline
def reward_radius(t: int, n: float, states: int, actions: int, delta: float) -> float:
    """The paper's Eq. 2: |r - r̂| <= √(7 ln(2SAt/δ)/(2n))."""
    return math.sqrt(3.5 * math.log(2.0 * states * actions * t / delta) / n)


class UCRL2Agent(NamedTuple):
    sets: L1Balls
    shape: tuple[int, int, int]
    delta: float
    scale: float
    dimension: int  # d in the L1 radius, or 0 for the Laplace radii
    ceiling: float  # of the optimistic reward

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """Both radii fall as 1/√n, so they are found once, for n = 1."""
        period, states, actions = self.shape
        balls, total = self.sets, stats.rows.total
        if self.dimension:
            l1 = self.scale * transition_radius(t, 1.0, self.dimension, actions, self.delta)
            bonus = self.scale * reward_radius(t, 1.0, states, actions, self.delta)
            sums, rewards, slack, ceiling = stats.reward_sums, balls.reward, balls.slack, self.ceiling
            for pair in range(total.size):
                n = total[pair] if total[pair] > 1 else 1.0
                root = math.sqrt(n)
                reward = (sums[pair] + bonus * root) / n
                rewards[pair], slack[pair] = (reward if reward < ceiling else ceiling), l1 * root / 2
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
