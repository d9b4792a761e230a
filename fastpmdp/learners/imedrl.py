"""IMED-RL (Pesquerel and Maillard 2022): play the action whose data least rule out that it is the best."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..jit.kernels import helper
from .learner import Needs
from .options import option
from .protocols import Task, compiled
from .stepwise import Capping, Stepwise, choose

VALUES = 8  # rewards that a pair tells apart; a further one is merged with the nearest, which keeps the mean
PRECISION = 1e-3  # of the bias, as in the authors' code, until 1/√t is finer
MAX_SWEEPS = 10**6
_MAX_STEPS = 200  # bisection alone would need fewer than 50
_TINY = 1e-12  # a bracket this narrow is a point, and a gap this small is a tie
_NEWTON = 1e-10  # the square of the relative step at which Newton's method stops
_TOWARDS_TOP = 8  # a step that leaves the bracket goes to within this share of its upper end, where the root often is
_DAMPING = 0.8
_NONE = -1


@helper
def divergence(p: Array, z: Array) -> float:
    """K = max over 0 <= x <= 1 of Σ p ln(1 - x z), for z = (Y - μ)/(B - μ) <= 1, by Newton's method in a bracket."""
    low, high = 0.0, 1 - _TINY
    x = 0.0
    for _ in range(_MAX_STEPS):
        slope = curvature = 0.0
        for i in range(p.size):
            ratio = z[i] / (1 - x * z[i])
            slope -= p[i] * ratio
            curvature += p[i] * ratio * ratio
        if slope > 0:
            low = x
        else:
            high = x
        if slope * slope <= _NEWTON * x * x * curvature * curvature * (1 - x) ** 2 or high - low < _TINY:
            value = 0.0
            for i in range(p.size):
                value += p[i] * math.log1p(-x * z[i])
            return value
        x += slope / curvature
        if not low < x < high:
            x = high - (high - low) / _TOWARDS_TOP
    raise RuntimeError("the index of IMED-RL reached its cap on steps")


@helper
def _add_reward(rewards: Array, weights: Array, reward: float) -> None:
    """Count a reward among a pair's distinct ones: with its equal, or in a free place, or else with the nearest."""
    nearest = 0
    for k in range(VALUES):
        if weights[k] == 0 or rewards[k] == reward:
            rewards[k] = reward
            weights[k] += 1
            return
        if abs(rewards[k] - reward) < abs(rewards[nearest] - reward):
            nearest = k
    weights[nearest] += 1
    rewards[nearest] += (reward - rewards[nearest]) / weights[nearest]


@compiled
class IMEDAgent(Capping):
    """Every pair starts with one pseudo-sample, with the row 1/S and the reward ½."""

    def __init__(self, authors_index: bool) -> None:
        self.authors_index = authors_index

    def reset(self, task: Task, rng: np.random.Generator) -> None:
        shape = task.shape
        self.period, self.states, self.actions = shape
        self.allowed = task.allowed
        self.skeleton = task.allowed.copy()
        self.t = 1

        self.visits = np.zeros(shape)
        self.counts = np.zeros((*shape, self.states))
        self.successors = np.zeros((*shape, self.states), np.int32)  # those seen so far, in that order
        self.known = np.zeros(shape, np.int64)  # how many they are
        self.reward_sums = np.full(shape, 0.5)
        self.rewards = np.full((*shape, VALUES), 0.5)  # the distinct ones
        self.weights = np.zeros((*shape, VALUES))  # how often each was paid
        self.weights[..., 0] = 1

        # Each phase's bias has the least value 0: h(m, s) + shift(m) = max over the skeleton of r + p·h(m + 1).
        self.h = np.zeros(shape[:2])
        self.shift = np.full(self.period, 0.5)
        self.mean_h = np.zeros(self.period)
        self.stale = _NONE  # the phase whose equations no longer hold

        # Scratch
        self.fresh = np.zeros(self.states)
        self.score = np.zeros(self.actions)
        self.p, self.z = np.zeros((2, VALUES * self.states))
        self.capped = np.zeros(1, np.int64)

    def mean(self, phase: int, state: int, action: int) -> float:
        """E[r + h(s')] under the estimates."""
        later = phase + 1 if phase + 1 < self.period else 0
        total = self.reward_sums[phase, state, action] + self.mean_h[later]
        for k in range(self.known[phase, state, action]):
            successor = self.successors[phase, state, action, k]
            total += self.counts[phase, state, action, successor] * self.h[later, successor]
        return total / (self.visits[phase, state, action] + 1)

    def backup(self, phase: int, state: int) -> float:
        best = -np.inf
        for action in range(self.actions):
            if self.skeleton[phase, state, action]:
                best = max(best, self.mean(phase, state, action))
        return best

    def sweep(self, phase: int) -> float:
        """Back up one phase into `fresh`. Return the largest change to its bias."""
        for state in range(self.states):
            self.fresh[state] = self.backup(phase, state)
        self.shift[phase] = self.fresh.min()
        change = 0.0
        for state in range(self.states):
            self.fresh[state] -= self.shift[phase]
            change = max(change, abs(self.fresh[state] - self.h[phase, state]))
        return change

    def precision(self) -> float:
        return min(PRECISION, self.t**-0.5)

    def update(self, phase: int, weight: float) -> None:
        """Move a phase's bias towards `fresh`."""
        for state in range(self.states):
            self.h[phase, state] += weight * (self.fresh[state] - self.h[phase, state])
        least = self.h[phase].min()
        for state in range(self.states):
            self.h[phase, state] -= least
        self.mean_h[phase] = self.h[phase].mean()

    def solve(self) -> None:
        """Value iteration on the skeleton: carry the stale phase's change backwards until it has died away.

        A change that comes round again is damped, since the chain may be periodic.
        """
        enough = self.precision() / 2
        for lap in range(MAX_SWEEPS):
            phase = self.stale
            if self.sweep(phase) <= enough:
                return
            self.update(phase, _DAMPING if lap > 0 else 1.0)
            for _ in range(self.period - 1):
                phase = phase - 1 if phase > 0 else self.period - 1
                if self.sweep(phase) <= enough:
                    break
                self.update(phase, 1.0)
        self.capped[0] += 1

    def evidence(self, phase: int, state: int, action: int, best: float, top: float) -> float:
        """K, for Y = r + h(s') with r and s' independent."""
        later = (phase + 1) % self.period
        n = self.visits[phase, state, action]
        size = 0
        for k in range(VALUES):
            share = self.weights[phase, state, action, k] / (n + 1) ** 2
            if share == 0:
                continue
            for successor in range(self.states):
                self.p[size] = share * (self.counts[phase, state, action, successor] + 1 / self.states)
                self.z[size] = (self.rewards[phase, state, action, k] + self.h[later, successor] - best) / (top - best)
                size += 1
        return divergence(self.p[:size], self.z[:size])

    def index(self, phase: int, state: int, action: int, best: float, rival: float) -> float:
        """n·K + ln n, where K = 0 for a best action. It is inf if it surely exceeds ln(rival), a best action's."""
        n = self.visits[phase, state, action]
        if n == 0:
            return -np.inf
        top = 1 + self.h[(phase + 1) % self.period].max()  # B
        gap = best - self.score[action]
        index = math.log(n)
        if gap <= _TINY * top:
            return index
        if self.authors_index:
            index += n * math.log(top)
        # K >= 2(gap/B)² by Pinsker's inequality, which often settles it without K.
        if rival == 0 or index + 2 * n * (gap / top) ** 2 > math.log(rival):
            return np.inf
        return index + n * self.evidence(phase, state, action, best, top)

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int:
        """The allowed action with the least index."""
        if self.stale != _NONE:
            self.solve()
        best, rival = -np.inf, np.inf  # the largest mean, and the visits of its action
        for action in range(self.actions):
            self.score[action] = self.mean(phase, state, action) if self.allowed[phase, state, action] else -np.inf
            if self.score[action] > best:
                best = self.score[action]
                rival = self.visits[phase, state, action]
        for action in range(self.actions):
            if self.allowed[phase, state, action]:
                self.score[action] = -self.index(phase, state, action, best, rival)
        return choose(self.score, 0.0, rng)

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None:
        self.t += 1
        pair = (phase, state, action)
        if self.counts[pair][next_state] == 0:
            self.successors[pair][self.known[pair]] = next_state
            self.known[pair] += 1
        self.counts[pair][next_state] += 1
        self.visits[pair] += 1
        self.reward_sums[pair] += reward
        _add_reward(self.rewards[pair], self.weights[pair], reward)

        enough = math.log(self.visits[phase, state].max()) ** 2
        for other in range(self.actions):
            well_known = self.visits[phase, state, other] >= enough
            self.skeleton[phase, state, other] = well_known and self.allowed[phase, state, other]

        # Only this node's equation has changed, so the bias stands for as long as that still holds.
        error = abs(self.backup(phase, state) - self.shift[phase] - self.h[phase, state])
        self.stale = phase if error > self.precision() else _NONE


@dataclass(frozen=True, kw_only=True)
class PIMEDRL(Stepwise):
    """Indexed minimum empirical divergence, for ergodic models. It decides at every step."""

    name = "pimedrl"

    index: str = option(
        "paper", "'code' adds n·ln B to the index, as the authors' code does.", checks.choice, ("paper", "code")
    )

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return Needs(stepwise=True, memory=math.prod(shape) * (12 * shape[1] + 16 * VALUES))

    def agent(self) -> IMEDAgent:
        return IMEDAgent(self.index == "code")


class IMEDRL(PIMEDRL):
    """PIMEDRL blind to the period."""

    name = "imedrl"
    blind = True
