"""Posterior sampling (Osband, Russo and Van Roy 2013), and TSDE (Ouyang, Gagrani, Nayyar and Jain 2017)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.order import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import helper, inline
from ..planning.confidence.rows import Rows
from ..sampling.rng import gamma, uniform
from .base import Episodic
from .learner import Needs
from .options import option
from .protocols import Task

EXACT = 1e-6  # the precision of a plan, until 1/t is finer
_LEAST_LOG = -300.0  # of a weight against the largest, so that none is subnormal


@helper
def dirichlet(rng: Array, p: Array, small: bool) -> None:
    """Replace the weights p [S] by a draw from Dirichlet(p). `small` allows weights below 1.

    For those Gamma(a) = Gamma(a + 1)·U^(1/a), in logarithms, since all of a row's draws could underflow.
    """
    if small:
        top = -np.inf
        for s in range(p.size):
            p[s] = math.log(gamma(rng, p[s] + 1)) + math.log(uniform(rng)) / p[s]
            top = max(top, p[s])
        for s in range(p.size):
            p[s] = math.exp(max(p[s] - top, _LEAST_LOG))
    else:
        for s in range(p.size):
            p[s] = gamma(rng, p[s])
    total = 0.0
    for s in range(p.size):
        total += p[s]
    for s in range(p.size):
        p[s] /= total


class Sample(NamedTuple):
    """One model from the posterior: a confidence set with a single member."""

    rows: Rows
    rng: Array
    transitions: Array  # [pairs, S]
    reward: Array  # [pairs]
    prior: float

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        for j in range(q.size):
            pair = phase * q.size + j
            p = self.transitions[pair]
            if sweep == 0:  # drawn on first use, while the row is in the cache anyway
                _draw_row(self, pair, p)
            value = 0.0
            for s in range(p.size):
                value += p[s] * u[s]
            q[j] = self.reward[pair] + value


@inline
def _draw_row(sample: Sample, pair: int, p: Array) -> None:
    """Draw p [S] from Dirichlet(prior + counts)."""
    rows = sample.rows
    for s in range(p.size):
        p[s] = sample.prior
    for k in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
        p[rows.state[k]] += rows.weight[k]
    dirichlet(sample.rng, p, sample.prior < 1)


class PSRLAgent(NamedTuple):
    sets: Sample

    def prepare(self, stats: Statistics, t: int) -> tuple[float, int, int]:
        """Draw the mean rewards from Beta(1 + Σr, 1 + visits - Σr)."""
        visited = 0
        for pair in range(stats.visits.size):
            wins = gamma(self.sets.rng, 1 + stats.reward_sums[pair])
            losses = gamma(self.sets.rng, 1 + max(0.0, stats.visits[pair] - stats.reward_sums[pair]))
            self.sets.reward[pair] = wins / (wins + losses)
            visited += stats.visits[pair] > 0
        return min(EXACT, 1 / t), NEVER, visited


@dataclass(frozen=True, kw_only=True)
class PPSRL(Episodic):
    """Posterior sampling: each episode, play the best policy of one model that is drawn from the posterior."""

    name = "ppsrl"

    rule: str = "geometric"
    prior: float = option(1.0, "The Dirichlet weight of each next state.", checks.real, 1e-6, 1e12)

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return super().needs(shape, horizon)._replace(memory=8 * math.prod(shape) * shape[1])  # the sample is dense

    def build(self, stats: Statistics, task: Task) -> PSRLAgent:
        pairs = stats.visits.size
        return PSRLAgent(Sample(stats.rows, task.stream, np.empty((pairs, task.n_states)), np.empty(pairs), self.prior))


class PSRL(PPSRL):
    """PPSRL blind to the period."""

    name = "psrl"
    blind = True


@dataclass(frozen=True, kw_only=True)
class PTSDE(PPSRL):
    """Thompson sampling with dynamic episodes: PPSRL with rule=dynamic."""

    name = "ptsde"

    rule: str = "dynamic"


class TSDE(PTSDE):
    """PTSDE blind to the period."""

    name = "tsde"
    blind = True
