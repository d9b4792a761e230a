"""SWUCRL2-CW (Cheung, Simchi-Levi and Zhu 2020): UCRL2 on a sliding window, with widened confidence sets.

Told the period, it has M·S for S in its window and its logarithm.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..engines.statistics import Statistics, remove_reward
from ..inputs import checks
from ..jit.kernels import Record, fields, inline, record
from ..planning.l1 import WHOLE, L1Balls, new_l1_balls
from .base import Optimistic
from .learner import Needs, told_period
from .loop import Prepared
from .options import option
from .protocols import Task

_ROUNDING = 1e-14
_WINDOW = fields("length origin oldest", "widening bonus l1")


def new_window(options: Optimistic, task: Task, length: int = 1, widening: float = 0.0) -> Record:
    """origin: steps before the learner's clock started. oldest: the first step, from 0, still in the statistics.

    The radii are 2√(2 ln(MSAT/δ)/n) for the reward, and 2√(2S ln(MSAT/δ)/n) + widening in L1.
    """
    period, states, actions = task.shape
    bonus = options.scale * 2 * math.sqrt(2 * math.log(period * states * actions * task.horizon / options.delta))
    return record(_WINDOW, length=length, widening=widening, bonus=bonus, l1=bonus * math.sqrt(states))


@inline
def forget(stats: Statistics, start: int, stop: int) -> None:
    """Take the steps start … stop - 1, counted from 0, out of the statistics."""
    tape = stats.tape
    for t in range(start, stop):
        at = t & (tape.pair.size - 1)
        stats.counts[tape.place[at]] -= 1
        remove_reward(stats, tape.pair[at], tape.reward[at])


@inline
def slide(window: Record, balls: L1Balls, stats: Statistics, t: int) -> Prepared:
    """Keep only the last W steps before t, and set the balls. The episode ends when the clock is a multiple of W."""
    oldest = max(window.origin, t - 1 - window.length)
    forget(stats, window.oldest, oldest)
    window.oldest = oldest
    informed = 0
    for pair in range(stats.visits.size):
        n = max(1, stats.visits[pair])
        balls.reward[pair] = stats.reward_sums[pair] / n + window.bonus / math.sqrt(n)
        balls.radius[pair] = window.l1 / math.sqrt(n) + window.widening
        informed += stats.visits[pair] > 0 and balls.radius[pair] < WHOLE
    clock = t - window.origin
    end = window.origin + (clock // window.length + 1) * window.length - 1
    return Prepared(epsilon=1 / math.sqrt(clock), deadline=end, informed=informed)


class SWUCRL2Agent(NamedTuple):
    sets: L1Balls
    window: Record

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        return slide(self.window, self.sets, stats, t)


@dataclass(frozen=True, kw_only=True)
class Sliding(Optimistic):
    """The base of a learner that keeps an exact window of its latest steps, and so cannot leap."""

    period: int | None = told_period(
        "period=unknown cannot go with a sliding window: the search for a period needs all the steps"
    )


@dataclass(frozen=True, kw_only=True)
class PSWUCRL2(Sliding):
    """PUCRL2 on the latest steps alone, with widened confidence sets. It cannot leap."""

    name = "pswucrl2"
    tabled = True

    window: int | None = option(
        None, "W, the steps that it keeps. None means ⌊(M·S)^(2/3) A^(1/2) T^(1/2)⌋.", checks.whole
    )
    widening: float | None = option(
        None, "η, which is added to the L1 radius. None means √(W/T).", checks.real, 0, 1e12
    )

    def length(self, shape: tuple[int, int, int], horizon: int) -> int:
        return self.window or natural_window(shape, horizon)

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        steps = 2 * self.length(shape, horizon)  # the window, and the episode that follows it
        return super().needs(shape, horizon)._replace(window=min(horizon, steps))

    def build(self, stats: Statistics, task: Task) -> SWUCRL2Agent:
        length = self.length(task.shape, task.horizon)
        widening = math.sqrt(length / task.horizon) if self.widening is None else self.widening
        return SWUCRL2Agent(new_l1_balls(stats, ceiling=1.0), new_window(self, task, length, widening))


class SWUCRL2(PSWUCRL2):
    """PSWUCRL2 blind to the period, as it was published."""

    name = "swucrl2"
    blind = True


def floor(value: float) -> int:
    """⌊value⌋ for a product of powers, which rounding may have left just under a whole number."""
    return int(value * (1 + _ROUNDING))


def natural_window(shape: tuple[int, int, int], horizon: int, factor: int = 1) -> int:
    """⌊factor · (M·S)^(2/3) A^(1/2) T^(1/2)⌋."""
    return floor(factor * (shape[0] * shape[1]) ** (2 / 3) * math.sqrt(shape[2] * horizon))
