"""PUCRL2 (Aniket and Chattopadhyay 2022), and UCRL2 (Jaksch, Ortner and Auer 2010), which is its case M = 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..planning.bellman import Bellman, Planner
from ..planning.l1 import WHOLE, L1Balls, new_l1_balls, reward_radius, transition_radius
from ..planning.modified import new_modified
from .base import Episodic, Optimistic
from .loop import PlanningAgent, Prepared
from .options import option
from .protocols import Task


class UCRL2Agent(NamedTuple):
    sets: L1Balls
    delta: float
    scale: float
    dimension: int  # S·N in Eq. 1, and S in the paper's Remark

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """Step 2 of Algorithm 1. The balls lie round p̂ = counts/n, which they read from the statistics."""
        _, states, actions = stats.shape
        # Both radii fall as 1/√n, so they are found once, for n = 1.
        eq_1 = self.scale * transition_radius(t, 1.0, self.dimension, actions, self.delta)
        eq_2 = self.scale * reward_radius(t, 1.0, states, actions, self.delta)
        informed = 0
        for pair in range(stats.visits.size):
            visits = stats.rows.total[pair]  # as a float. The loop has no branch, and so runs by vectors
            inverse_n = 1 / (visits if visits > 1 else 1.0)
            r_hat = stats.reward_sums[pair] * inverse_n
            radius = eq_1 * math.sqrt(inverse_n)
            self.sets.radius[pair] = radius
            self.sets.reward[pair] = r_hat + eq_2 * math.sqrt(inverse_n)
            informed += (visits > 0) & (radius < WHOLE)
        return Prepared(epsilon=1 / math.sqrt(t), deadline=NEVER, informed=informed)


@dataclass(frozen=True, kw_only=True)
class PUCRL2(Episodic, Optimistic):
    """The paper's learner: optimism over L1 balls round the estimates of each (phase, state, action)."""

    name = "pucrl2"
    tabled = True

    radius: str = option(
        "paper",
        "'paper' is Eq. 1, 'phase' has S in place of S·N as in the Remark, and 'laplace' is far smaller than both.",
        checks.choice,
        ("paper", "phase", "laplace"),
    )
    planner: str = option(
        "cyclic",
        "'modified' is the paper's Algorithm 2. 'cyclic' meets the same stopping rule in far fewer sweeps.",
        checks.choice,
        ("cyclic", "modified"),
    )
    tau: float = option(0.9, "τ in Algorithm 2.", checks.real, 0, 1, "()")
    clip: bool = option(False, "Cap the optimistic reward at 1.", checks.flag)

    def build(self, stats: Statistics, task: Task) -> PlanningAgent:
        balls = new_l1_balls(stats, ceiling=1.0 if self.clip else math.inf)
        if self.radius == "laplace":
            return LaplaceAgent(balls, self.delta, self.scale)
        dimension = task.n_states * task.period if self.radius == "paper" else task.n_states
        return UCRL2Agent(balls, self.delta, self.scale, dimension)

    def new_planner(self, bellman: Bellman) -> Planner:
        return new_modified(bellman, self.tau) if self.planner == "modified" else super().new_planner(bellman)


class UCRL2(PUCRL2):
    """PUCRL2 blind to the period."""

    name = "ucrl2"
    blind = True


class LaplaceAgent(NamedTuple):
    """`radius=laplace`: radii by the method of mixtures, which are not the paper's."""

    sets: L1Balls
    delta: float
    scale: float

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """With δ' = δ/(2XA): √((1 + 1/n) ln(2√(n + 1)/δ')/(2n)), and in L1 √(2(1 + 1/n) ln(√(n + 1)(2^S - 2)/δ')/n)."""
        states = stats.shape[1]
        level = math.log(2 * stats.visits.size / self.delta)
        subsets = states * math.log(2) + math.log1p(-(2.0 ** (1 - states))) if states > 1 else 0.0  # ln(2^S - 2)
        informed = 0
        for pair in range(stats.visits.size):
            n = max(1.0, stats.rows.total[pair])
            peeled = level + 0.5 * math.log(n + 1)
            bonus = self.scale * math.sqrt((1 + 1 / n) * (peeled + math.log(2)) / (2 * n))
            self.sets.reward[pair] = stats.reward_sums[pair] / n + bonus
            self.sets.radius[pair] = self.scale * math.sqrt(2 * (1 + 1 / n) * (peeled + subsets) / n)
            informed += stats.visits[pair] > 0 and self.sets.radius[pair] < WHOLE
        return Prepared(epsilon=1 / math.sqrt(t), deadline=NEVER, informed=informed)
