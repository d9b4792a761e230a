"""Optimistic Q-learning (Wei, Jafarnia-Jahromi, Luo, Sharma and Jain 2020)."""

import math
from dataclasses import dataclass

import numpy as np

from ..inputs import checks
from .options import option
from .protocols import Task, compiled
from .stepwise import Stepwise, choose, largest


@compiled
class OptimisticQAgent:
    def __init__(self, gamma: float, c: float) -> None:
        self.gamma, self.c = gamma, c
        self.span = gamma / (1 - gamma)  # H

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        self.q = np.full(task.shape, self.span)
        self.q_hat = np.where(task.allowed, self.span, -np.inf)
        self.v_hat = np.full(task.shape[:2], self.span)
        self.visits = np.zeros(task.shape)
        self.period = task.period

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int:
        return choose(self.q_hat[phase, state], 0.0, rng)

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        """With α = (H + 1)/(H + n): Q ← (1 - α)Q + α(r + γV̂(s') + c√(H/n)), Q̂ ← min(Q̂, Q), V̂ ← max Q̂."""
        self.visits[phase, state, action] += 1
        n = self.visits[phase, state, action]
        alpha = (self.span + 1) / (self.span + n)
        later = phase + 1 if phase + 1 < self.period else 0
        target = reward + self.c * math.sqrt(self.span / n) + self.gamma * self.v_hat[later, next_state]
        q = (1 - alpha) * self.q[phase, state, action] + alpha * target
        self.q[phase, state, action] = q
        self.q_hat[phase, state, action] = min(self.q_hat[phase, state, action], q)
        self.v_hat[phase, state] = largest(self.q_hat[phase, state])


@dataclass(frozen=True, kw_only=True)
class POptimisticQ(Stepwise):
    """Q-learning with a bonus of c·√(H/n), for H = gamma/(1 - gamma)."""

    name = "poptimisticq"

    gamma: float = option(0.99, "γ, the discount.", checks.real, 0, 1, "()")
    c: float = option(1.0, "The size of the bonus.", checks.real, 0, 1e12)

    def agent(self) -> OptimisticQAgent:
        return OptimisticQAgent(self.gamma, self.c)


class OptimisticQ(POptimisticQ):
    """POptimisticQ blind to the period."""

    name = "optimisticq"
    blind = True
