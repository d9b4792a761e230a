"""Posterior sampling in which each phase borrows the counts of phases like it. docs/sharing.md has the method."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import fields, helper, inline
from ..planning.bellman import dot
from .learner import Needs
from .loop import Prepared
from .options import option
from .protocols import Task
from .psrl import EXACT, Posterior, Sampling, draw_reward, draw_row, new_posterior, set_guard
from .sharing import Cycle, Limits, borrow, choose_limits, evidence, new_cycle, support

_LIMITS = fields("day", "across within")
RENEWAL = 9 / 8  # loans are renewed when the run, or the visits of their (state, action), have grown by this factor
FEW_VISITS = 8  # or when one phase has doubled its visits and made so many more, for they may refute its loan


class Lending(NamedTuple):
    """Rewards, as (wins, losses), or next states. The cycle holds those of one (state, action) at a time."""

    cycle: Cycle
    limits: Array  # [S·A] the `Limits` chosen for each (state, action)
    loans: Array  # [S·A, M, K] the borrowed counts that passed the audit

    def score(self) -> float:
        """Σ_m L(c_m | b_m): how well each phase is predicted by the others."""
        total = 0.0
        for m in range(len(self.cycle.counts)):
            total += evidence(self.cycle.counts[m], self.cycle.borrowed[m], 1.0)
        return total


@helper
def _renew_loans(outcomes: Lending, j: int, choose_again: bool, bar: float) -> None:
    """Borrow for the j-th (state, action). The audit: a phase keeps a loan only if L(c | b) - L(c | 0) ≥ `bar`."""
    cycle, limits = outcomes.cycle, outcomes.limits[j]
    if choose_again:
        limits.day, limits.across, limits.within = choose_limits(outcomes)
    borrow(cycle, Limits(limits.day, limits.across, limits.within))
    for m in range(len(cycle.counts)):
        borrowed = cycle.borrowed[m]
        passed = support(cycle.counts[m], borrowed) >= bar
        for k in range(borrowed.size):
            outcomes.loans[j, m, k] = borrowed[k] if passed else 0.0


@inline
def _pooled(outcomes: Lending, j: int, m: int, k: int) -> float:
    """c_m + b_m: a phase's own count of the k-th outcome, and the borrowed one."""
    return outcomes.cycle.counts[m, k] + outcomes.loans[j, m, k]


@helper
def _read_counts(stats: Statistics, j: int, rewards: Array, moves: Array) -> None:
    """Put the counts of the j-th (state, action) in rewards [M, 2] and moves [M, S]."""
    rows = stats.rows
    period, states = moves.shape
    width = stats.visits.size // period
    for m in range(period):
        pair = m * width + j
        rewards[m, 0] = stats.reward_sums[pair]
        rewards[m, 1] = max(0.0, stats.visits[pair] - stats.reward_sums[pair])
        for s in range(states):
            moves[m, s] = 0.0
        for entry in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
            moves[m, rows.state[entry]] = rows.weight[entry]


class Schedule(NamedTuple):
    """What each (state, action) had seen when its loans were last renewed, and its limits last chosen.

    Renewing in every episode would gain little, and nearly double the time of a long run.
    """

    renewed_steps: Array  # int64[S·A] the steps of the run
    renewed_visits: Array  # int64[S·A, M] its visits in each phase
    chosen_visits: Array  # int64[S·A] its visits in all phases together


@helper
def _limits_due(schedule: Schedule, j: int, visits: Array) -> bool:
    """Whether the visits [M] have doubled in sum since the limits were chosen. If so, start counting again."""
    total = _sum(visits)
    if total < max(1, 2 * schedule.chosen_visits[j]):
        return False
    schedule.chosen_visits[j] = total
    return True


@helper
def _loans_due(schedule: Schedule, j: int, visits: Array, steps: int, new_limits: bool) -> bool:
    """Whether the limits are new, or the steps or the visits [M] have grown enough. If so, start counting again."""
    due = new_limits or steps >= RENEWAL * schedule.renewed_steps[j]
    due |= _sum(visits) > RENEWAL * _sum(schedule.renewed_visits[j])
    for m in range(visits.size):
        due |= visits[m] >= 2 * schedule.renewed_visits[j, m] + FEW_VISITS
    if due:
        schedule.renewed_steps[j] = steps
        for m in range(visits.size):
            schedule.renewed_visits[j, m] = visits[m]
    return due


@helper
def _sum(visits: Array) -> int:
    total = 0
    for count in visits:
        total += count
    return total


class Drawn(NamedTuple):
    """One model from the posterior: a confidence set with a single member."""

    rewards: Array  # [M, S·A]
    transitions: Array  # [M, S·A, S]

    def backup(self, phase: int, u: Array, q: Array, sweep: int) -> None:
        for j in range(q.size):
            q[j] = self.rewards[phase, j] + dot(self.transitions[phase, j], u)


class SharedPSRLAgent(NamedTuple):
    sets: Drawn
    rewards: Lending
    moves: Lending
    schedule: Schedule
    allowed: Array  # bool[M, S·A]
    audit: float
    posterior: Posterior

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """Share, audit, and draw a model."""
        period, width = self.allowed.shape
        steps = 1 + _sum(stats.visits)  # t, and the steps of a history
        bar = math.log(self.audit * math.sqrt(steps) / period)
        set_guard(self.posterior, t, period)
        informed = 0
        for j in range(width):
            _read_counts(stats, j, self.rewards.cycle.counts, self.moves.cycle.counts)
            visits = stats.visits[j::width]
            new_limits = _limits_due(self.schedule, j, visits)
            if _loans_due(self.schedule, j, visits, steps, new_limits):
                _renew_loans(self.rewards, j, new_limits, bar)
                _renew_loans(self.moves, j, new_limits, bar)
            for m in range(period):
                if self.allowed[m, j]:
                    informed += _draw_pair(self, j, m)
        return Prepared(epsilon=min(EXACT, 1 / t), deadline=NEVER, informed=informed)


@inline
def _draw_pair(agent: SharedPSRLAgent, j: int, m: int) -> bool:
    """Draw the j-th (state, action) of phase m. Return whether it had any counts, own or borrowed."""
    wins, losses = _pooled(agent.rewards, j, m, 0), _pooled(agent.rewards, j, m, 1)
    agent.sets.rewards[m, j] = draw_reward(agent.posterior, wins, losses)
    p = agent.sets.transitions[m, j]
    plays = 0.0
    for s in range(p.size):
        p[s] = _pooled(agent.moves, j, m, s)
        plays += p[s]
    draw_row(agent.posterior, p, plays)
    return plays > 0


@dataclass(frozen=True, kw_only=True)
class SharedPSRL(Sampling):
    """Posterior sampling in which each phase borrows the counts of phases like it.

    It borrows from its neighbours, and from the same time of other days if the period holds a shorter cycle. How
    much is chosen from the data. The method is this project's own, and has no regret bound.
    """

    name = "sharedpsrl"

    audit: float = option(
        0.125,
        "How soon a phase must stand on its own data. It may borrow while the borrowed counts make its own at least "
        "audit·√t/M times as likely. A smaller value trusts the other phases for longer.",
        checks.real,
        1e-12,
        1e12,
    )

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        period, states, actions = shape
        memory = 8 * period * (states + 2) * (2 * states * actions + 3)  # the drawn model, the loans and the cycles
        return super().needs(shape, horizon)._replace(memory=memory)

    def build(self, stats: Statistics, task: Task) -> SharedPSRLAgent:
        period, states, actions = task.shape
        width = states * actions
        return SharedPSRLAgent(
            sets=Drawn(np.zeros((period, width)), np.zeros((period, width, states))),
            rewards=Lending(new_cycle(period, 2), np.zeros(width, _LIMITS), np.zeros((width, period, 2))),
            moves=Lending(new_cycle(period, states), np.zeros(width, _LIMITS), np.zeros((width, period, states))),
            schedule=Schedule(np.zeros(width, int), np.zeros((width, period), int), np.zeros(width, int)),
            allowed=task.allowed.reshape(period, width),
            audit=self.audit,
            posterior=new_posterior(task, 1.0, self.guarded),
        )
