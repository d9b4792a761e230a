"""Q-learning (Watkins and Dayan 1992) with an optimistic start, as in statisticalRL."""

from dataclasses import dataclass

import numpy as np

from ..inputs import checks
from .options import option
from .protocols import Task, compiled
from .stepwise import Stepwise, choose, largest


@compiled
class QAgent:
    def __init__(self, gamma: float, epsilon: float) -> None:
        self.gamma, self.epsilon = gamma, epsilon

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        self.q = np.where(task.allowed, 1 / (1 - self.gamma), -np.inf)
        self.visits = np.zeros(task.shape)
        self.period = task.period

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int:
        return choose(self.q[phase, state], self.epsilon, rng)

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        """Q += (r + γ max Q(s', ·) - Q)/n."""
        self.visits[phase, state, action] += 1
        step = 1 / self.visits[phase, state, action]
        later = phase + 1 if phase + 1 < self.period else 0
        target = reward + self.gamma * largest(self.q[later, next_state])
        self.q[phase, state, action] += step * (target - self.q[phase, state, action])


@dataclass(frozen=True, kw_only=True)
class PQLearning(Stepwise):
    """Discounted Q-learning from Q = 1/(1 - gamma), with steps of 1/n, and a random action with chance epsilon."""

    name = "pqlearning"

    gamma: float = option(0.99, "γ, the discount.", checks.real, 0, 1, "[)")
    epsilon: float = option(0.0, "The chance of a random action.", checks.real, 0, 1)

    def agent(self) -> QAgent:
        return QAgent(self.gamma, self.epsilon)


class QLearning(PQLearning):
    """PQLearning blind to the period."""

    name = "qlearning"
    blind = True
