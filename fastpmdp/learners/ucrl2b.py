"""UCRL2B (Fruit, Pirotta and Lazaric 2020) and its periodic form PUCRLB: an empirical Bernstein interval per entry."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..jit.kernels import inline
from ..planning.box import Boxes, count_informed, new_boxes
from .base import Episodic, Optimistic
from .loop import Prepared
from .protocols import Task

_NOT_YET = -1  # visits that no pair has


@inline
def half_width(variance: float, ratio: float) -> float:
    """2√(variance·L/n) + 6L/n, with ratio = L/n."""
    return 2 * math.sqrt(variance * ratio) + 6 * ratio


class UCRL2BAgent(NamedTuple):
    sets: Boxes
    known: Array  # int64[pairs] the visits behind each pair's intervals, which depend on nothing else
    delta: float
    scale: float

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        for pair in range(self.known.size):
            if self.known[pair] != stats.visits[pair]:
                self.known[pair] = stats.visits[pair]
                _set_intervals(self, stats, pair)
        return Prepared(epsilon=1 / math.sqrt(t), deadline=NEVER, informed=count_informed(self.sets))


@inline
def _set_intervals(agent: UCRL2BAgent, stats: Statistics, pair: int) -> None:
    """One pair's intervals, cut to [0, 1], with L = ln(6XAn/δ)."""
    boxes, rows = agent.sets, stats.rows
    n = max(1.0, rows.total[pair])
    ratio = math.log(6 * stats.visits.size * n / agent.delta) / n

    r_hat = stats.reward_sums[pair] / n
    variance = stats.reward_scatter[pair] / n
    boxes.reward[pair] = r_hat + agent.scale * half_width(variance, ratio)

    for k in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
        p_hat = rows.weight[k] / n
        width = agent.scale * half_width(p_hat * (1 - p_hat), ratio)
        boxes.lower[k] = max(0.0, p_hat - width)
        boxes.upper[k] = min(1.0, p_hat + width)
    if stats.visits[pair] > 0:  # the next states that were never seen have p̂ = 0
        boxes.cap[pair] = min(1.0, agent.scale * half_width(0.0, ratio))


@dataclass(frozen=True, kw_only=True)
class PUCRLB(Episodic, Optimistic):
    """UCRL2B for each phase: optimism over empirical Bernstein intervals for each chance and reward."""

    name = "pucrlb"

    def build(self, stats: Statistics, task: Task) -> UCRL2BAgent:
        boxes = new_boxes(stats)
        return UCRL2BAgent(boxes, np.full(stats.visits.size, _NOT_YET), self.delta, self.scale)


class UCRL2B(PUCRLB):
    """PUCRLB blind to the period."""

    name = "ucrl2b"
    blind = True
