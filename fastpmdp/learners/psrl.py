"""Posterior sampling (Osband, Russo and Van Roy 2013), TSDE (Ouyang et al. 2017), and the project's own guard.

A run that leaps draws only some 64·ln t models, so a best action that the posterior gives little chance may never be
tried again. The guard widens the posterior, so that this chance stays large enough.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import Record, fields, helper, inline, record
from ..planning.bellman import dot
from ..planning.rows import Rows
from ..sampling.dirichlet import any_gamma, dirichlet, gamma
from .base import Episodic
from .learner import Needs
from .loop import Prepared
from .options import option
from .protocols import Task

EXACT = 1e-6  # the precision of a plan, until 1/t is finer
TEMPER = 6.0  # counts are tempered once ln(t + 2) exceeds this. With 10, rare runs still failed
PUBLISHED_RULES = ("doubling", "dynamic")

# temper: multiplies all counts. few: a pair with fewer plays is hoped to pay 1.
_GUARD = fields(floats="temper few")


class Posterior(NamedTuple):
    """How a pair's counts become a mean reward and a row of chances."""

    rng: Array
    prior: float
    thin_prior: float  # for a pair that has been played
    guarded: bool
    guard: Record


def new_posterior(task: Task, prior: float, guarded: bool) -> Posterior:
    thin_prior = prior / task.n_states if guarded else prior
    return Posterior(task.stream, prior, thin_prior, guarded, record(_GUARD, temper=1.0))


@inline
def set_guard(posterior: Posterior, t: int, period: int) -> None:
    """For an episode that starts at step t, by when each phase has come up t/M times."""
    if posterior.guarded:
        posterior.guard.temper = min(1.0, TEMPER / math.log(t + 2))
        posterior.guard.few = min(math.log(t + 2), math.sqrt(t / period))


@helper
def draw_reward(posterior: Posterior, wins: float, losses: float) -> float:
    """Beta(1 + wins, 1 + losses). Under the guard max(r̂, Beta(1 + temper·wins, temper·losses)), or 1 after few plays.

    A loss in the prior would weigh on tempered counts, and make a reward near 1 look low for a very long time.
    """
    rng, guard = posterior.rng, posterior.guard
    if not posterior.guarded:
        high, low = gamma(rng, 1 + wins), gamma(rng, 1 + losses)
        return high / (high + low)
    if wins + losses < guard.few or losses == 0:
        return 1.0
    high, low = gamma(rng, 1 + guard.temper * wins), any_gamma(rng, guard.temper * losses)
    return max(high / (high + low), wins / (wins + losses))


@inline
def draw_row(posterior: Posterior, p: Array, plays: float) -> None:
    """Replace the counts p [S], whose sum is `plays`, by a draw from Dirichlet(prior + temper·p)."""
    temper = posterior.guard.temper
    for s in range(p.size):
        p[s] *= temper
    dirichlet(posterior.rng, p, posterior.thin_prior if plays >= 1 else posterior.prior)


class Sample(NamedTuple):
    """One model from the posterior: a confidence set with a single member."""

    rows: Rows
    posterior: Posterior
    transitions: Array  # [pairs, S]
    reward: Array  # [pairs]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        for j in range(q.size):
            pair = phase * q.size + j
            p = self.transitions[pair]
            if sweep == 0:  # drawn on first use, while the row is in the cache anyway
                _read_row(self.rows, pair, p)
                draw_row(self.posterior, p, self.rows.total[pair])
            q[j] = self.reward[pair] + dot(p, u)


@inline
def _read_row(rows: Rows, pair: int, counts: Array) -> None:
    for s in range(counts.size):
        counts[s] = 0.0
    for k in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
        counts[rows.state[k]] = rows.weight[k]


class PSRLAgent(NamedTuple):
    sets: Sample

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """Draw the mean rewards. The rows are drawn in the plan's first sweep."""
        set_guard(self.sets.posterior, t, stats.shape[0])
        visited = 0
        for pair in range(stats.visits.size):
            wins = stats.reward_sums[pair]
            self.sets.reward[pair] = draw_reward(self.sets.posterior, wins, max(0.0, stats.visits[pair] - wins))
            visited += stats.visits[pair] > 0
        return Prepared(epsilon=min(EXACT, 1 / t), deadline=NEVER, informed=visited)


@dataclass(frozen=True, kw_only=True)
class Sampling(Episodic):
    """The base of a learner that plays the best policy of a model drawn from its `Posterior`."""

    rule: str = "geometric"
    guard: bool | None = option(
        None,
        "Widen the posterior, so that no run gives up on the best action for good. The guard is this project's own. "
        "None means false under the published rules 'doubling' and 'dynamic', and otherwise true.",
        checks.flag,
    )

    @property
    def guarded(self) -> bool:
        return self.default("guard") if self.guard is None else self.guard

    def default(self, name: str) -> Any:
        if name == "guard" and type(self).guard is None:
            return self.rule not in PUBLISHED_RULES
        return super().default(name)

    def options(self) -> dict[str, Any]:
        return super().options() | {"guard": self.guarded}


@dataclass(frozen=True, kw_only=True)
class PPSRL(Sampling):
    """Posterior sampling: each episode, play the best policy of one model that is drawn from the posterior."""

    name = "ppsrl"

    prior: float = option(1.0, "The Dirichlet weight of each next state.", checks.real, 1e-6, 1e12)

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return super().needs(shape, horizon)._replace(memory=8 * math.prod(shape) * shape[1])  # the sample is dense

    def build(self, stats: Statistics, task: Task) -> PSRLAgent:
        pairs = stats.visits.size
        posterior = new_posterior(task, self.prior, self.guarded)
        return PSRLAgent(Sample(stats.rows, posterior, np.empty((pairs, task.n_states)), np.empty(pairs)))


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
