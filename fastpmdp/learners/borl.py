"""BORL (Cheung, Simchi-Levi and Zhu 2020): block by block, EXP3.P picks the window and widening of SWUCRL2-CW."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.statistics import Statistics
from ..jit.kernels import Record, fields, helper, record
from ..planning.bellman import extent
from ..planning.l1 import L1Balls, new_l1_balls
from ..sampling.rng import uniform
from .learner import Needs
from .loop import Prepared
from .protocols import Task
from .swucrl2 import Sliding, floor, natural_window, new_window, slide

_BANDIT = fields("arm", "alpha beta gamma")
_BLOCK = fields("length counted", "reward")


class Exp3P(NamedTuple):
    state: Record
    score: Array  # [K] q
    chance: Array  # [K] w
    rng: Array


def new_bandit(arms: int, rounds: int, rng: Array) -> Exp3P:
    """α = 0.95√(ln K/(KJ)), β = √(ln K/(KJ)) and γ = min(1, 1.05√(K ln K/J))."""
    beta = math.sqrt(math.log(arms) / (arms * rounds))
    state = record(_BANDIT, alpha=0.95 * beta, beta=beta, gamma=min(1, 1.05 * arms * beta))
    return Exp3P(state, np.zeros(arms), np.zeros(arms), rng)


@helper
def pull(bandit: Exp3P) -> int:
    """Draw arm i with chance w_i = (1 - γ) softmax(αq)_i + γ/K."""
    state = bandit.state
    score, chance = bandit.score, bandit.chance
    _, top = extent(score)
    total = 0.0
    for i in range(score.size):
        chance[i] = math.exp(state.alpha * (score[i] - top))
        total += chance[i]
    for i in range(score.size):
        chance[i] = (1 - state.gamma) * chance[i] / total + state.gamma / score.size

    mark = uniform(bandit.rng)
    for i in range(score.size):
        state.arm = i
        mark -= chance[i]
        if mark < 0:
            break
    return state.arm


@helper
def credit(bandit: Exp3P, reward: float) -> None:
    """q_i += (β + [i was drawn]·reward)/w_i, for a reward in [0, 1]."""
    for i in range(bandit.score.size):
        seen = reward if i == bandit.state.arm else 0.0
        bandit.score[i] += (bandit.state.beta + seen) / bandit.chance[i]


class BORLAgent(NamedTuple):
    sets: L1Balls
    window: Record
    block: Record  # its length H, and its reward over the steps counted so far
    bandit: Exp3P
    arms: Array  # [K, 2] window and widening

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        block, window = self.block, self.window
        for step in range(block.counted, t - 1):
            block.reward += stats.tape.reward[step & (stats.tape.reward.size - 1)]
        block.counted = t - 1

        block_has_ended = t - 1 == window.origin + block.length
        if block_has_ended:
            credit(self.bandit, block.reward / block.length)
        if block_has_ended or t == 1:  # start a fresh SWUCRL2-CW
            arm = pull(self.bandit)
            block.reward = 0.0
            window.origin = t - 1
            window.length = int(self.arms[arm, 0])
            window.widening = self.arms[arm, 1]

        epsilon, end, informed = slide(window, self.sets, stats, t)
        return Prepared(epsilon=epsilon, deadline=min(end, window.origin + block.length), informed=informed)


def _block_length(shape: tuple[int, int, int], horizon: int) -> int:
    """H = ⌊3 (M·S)^(2/3) A^(1/2) T^(1/2)⌋."""
    return natural_window(shape, horizon, 3)


def arms(shape: tuple[int, int, int], horizon: int) -> Array:
    """[K, 2]: every W_j = ⌊H^(j/Δ_W)⌋ with every η_l = (M·S)^(1/3) A^(1/4) Φ^(l/Δ_η), where Φ = 1/(2√T)."""
    block, phi = _block_length(shape, horizon), 1 / (2 * math.sqrt(horizon))
    windows = [floor(block**power) for power in np.linspace(0, 1, int(math.log(block)) + 1)]
    widest = (shape[0] * shape[1]) ** (1 / 3) * shape[2] ** (1 / 4)
    widenings = widest * phi ** np.linspace(0, 1, int(-math.log(phi)) + 1)
    return np.array([(window, widening) for window in windows for widening in widenings])


@dataclass(frozen=True, kw_only=True)
class PBORL(Sliding):
    """Bandit over reinforcement learning: a fresh PSWUCRL2 for each block of ⌊3 (M·S)^(2/3) A^(1/2) T^(1/2)⌋ steps."""

    name = "pborl"
    tabled = True

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return super().needs(shape, horizon)._replace(window=min(horizon, _block_length(shape, horizon)))

    def build(self, stats: Statistics, task: Task) -> BORLAgent:
        length, choices = _block_length(task.shape, task.horizon), arms(task.shape, task.horizon)
        bandit = new_bandit(len(choices), math.ceil(task.horizon / length), task.stream)
        balls = new_l1_balls(stats, ceiling=1.0)
        return BORLAgent(balls, new_window(self, task), record(_BLOCK, length=length), bandit, choices)


class BORL(PBORL):
    """PBORL blind to the period, as it was published."""

    name = "borl"
    blind = True
