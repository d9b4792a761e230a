"""KL-UCRL (Filippi, Cappé and Garivier 2010), with the constants of the UCRL3 paper's experiments."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..planning.kl import KLBalls, new_kl_balls
from .base import Episodic, Optimistic
from .loop import Prepared
from .protocols import Task


class KLUCRLAgent(NamedTuple):
    sets: KLBalls
    delta: float
    scale: float

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """KL(p̂‖q) <= S(B + (1 + 1/b) ln b)/n, and the reward radius is √(ln(4XAm/δ)/(1.99n)).

        m = ln max(2, t), B = ln(2e·X·S·A·m/δ) and b = B + 1/m.
        """
        pairs, states = stats.visits.size, stats.shape[1]
        m = math.log(max(2, t))
        big_b = math.log(2 * math.e * pairs * states * m / self.delta)
        b = big_b + 1 / m
        divergence = self.scale * states * (big_b + (1 + 1 / b) * math.log(b))
        bonus = self.scale * math.sqrt(math.log(4 * pairs * m / self.delta) / 1.99)
        visited = 0
        for pair in range(pairs):
            n = max(1, stats.visits[pair])
            self.sets.reward[pair] = stats.reward_sums[pair] / n + bonus / math.sqrt(n)
            self.sets.radius[pair] = divergence / n
            visited += stats.visits[pair] > 0
        return Prepared(epsilon=1 / math.sqrt(t), deadline=NEVER, informed=visited)


@dataclass(frozen=True, kw_only=True)
class PKLUCRL(Episodic, Optimistic):
    """KL-UCRL for each phase: optimism over Kullback-Leibler balls round the estimates."""

    name = "pklucrl"

    def build(self, stats: Statistics, task: Task) -> KLUCRLAgent:
        return KLUCRLAgent(new_kl_balls(stats), self.delta, self.scale)


class KLUCRL(PKLUCRL):
    """PKLUCRL blind to the period."""

    name = "klucrl"
    blind = True
