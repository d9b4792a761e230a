"""Differential Q-learning (Wan, Naik and Sutton 2021)."""

from dataclasses import dataclass

import numpy as np

from ..inputs import checks
from .options import option
from .protocols import Task, compiled
from .stepwise import Stepwise, choose, largest

_DIVERGED = 1e300


@compiled
class DifferentialQAgent:
    def __init__(self, step: float, eta: float, epsilon: float) -> None:
        self.step, self.eta = step, eta
        self.epsilon = epsilon

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        self.q = np.where(task.allowed, 0.0, -np.inf)
        self.rate = 0.0  # r̄
        self.period = task.period

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int:
        return choose(self.q[phase, state], self.epsilon, rng)

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        """d = r - r̄ + max Q(s', ·) - Q(s, a); Q(s, a) += step·d; r̄ += eta·step·d."""
        later = phase + 1 if phase + 1 < self.period else 0
        error = reward - self.rate + largest(self.q[later, next_state]) - self.q[phase, state, action]
        if not abs(error) < _DIVERGED:
            raise OverflowError("differential Q-learning has diverged; use a smaller step or eta")
        self.q[phase, state, action] += self.step * error
        self.rate += self.eta * self.step * error


@dataclass(frozen=True, kw_only=True)
class PDifferentialQ(Stepwise):
    """Q-learning for the average reward, which it learns at eta times the step. It is epsilon-greedy."""

    name = "pdifferentialq"

    step: float = option(0.1, "The step size of Q.", checks.real, 0, 1, "(]")
    eta: float = option(0.1, "η: the average reward is learnt at η times the step.", checks.real, 0, 1e6, "(]")
    epsilon: float = option(0.1, "The chance of a random action.", checks.real, 0, 1)

    def agent(self) -> DifferentialQAgent:
        return DifferentialQAgent(self.step, self.eta, self.epsilon)


class DifferentialQ(PDifferentialQ):
    """PDifferentialQ blind to the period."""

    name = "differentialq"
    blind = True
