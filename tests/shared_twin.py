"""`sharedpsrl` in slow, plain NumPy. For the same seed it plays the same episodes as the compiled learner."""

import math

import numpy as np
from scipy.special import gammaln

import fastpmdp as fp
from fastpmdp.sampling.dirichlet import any_gamma, dirichlet

LIMITS = [0, *4.0 ** np.arange(13), np.inf]


def carry(counts, phases, limit):
    carried = np.zeros(counts.shape[1])
    for m in phases:
        carried = carried + counts[m % len(counts)]
        if limit < np.inf:
            carried = carried * limit / (limit + carried.sum())
    return carried


def ring(counts, limit, breaks=()):
    """Each phase on its own, from the nearest break on either side, or else from opposite its half of the ring."""
    size, borrowed = len(counts), np.zeros(counts.shape)
    if limit == 0:
        return borrowed
    for m in range(size):
        if breaks:
            start = max(b for b in range(m - size, m + 1) if b % size in breaks)
            stop = min(b for b in range(m + 1, m + size + 1) if b % size in breaks)
        else:
            half = range(size // 2) if m < size // 2 else range(size // 2, size)
            start = half[0] - (size - len(half)) // 2
            stop = start + size
        borrowed[m] = carry(counts, range(start, m), limit) + carry(counts, range(stop - 1, m, -1), limit)
    return borrowed


def borrow(counts, day, across, within):
    calendar = counts.reshape(-1, day, counts.shape[1])
    breaks = [d for d in range(len(calendar)) if support(calendar[d], calendar[d - 1]).sum() < -3]
    other_days = np.stack([ring(calendar[:, time], across, breaks) for time in range(day)], axis=1)
    other_times = np.stack([ring(row, within) for row in calendar + other_days])
    return (other_days + other_times).reshape(counts.shape)


def support(counts, borrowed):
    return evidence(counts, borrowed) - evidence(counts, 0 * borrowed)


def evidence(counts, borrowed):
    """L(c_m | b_m) for every phase."""
    prior = 1 + borrowed
    each = (gammaln(prior + counts) - gammaln(prior)).sum(axis=1)
    return each + gammaln(prior.sum(axis=1)) - gammaln((prior + counts).sum(axis=1))


def tune(score):
    chosen, chosen_score = 0, score(0)
    for limit in LIMITS[1:]:
        value = score(limit)
        if value > chosen_score + 1:
            chosen, chosen_score = limit, value
        if value < chosen_score - 10:
            break
    return chosen, chosen_score


def choose_limits(counts, judge):
    """(day, across, within), where `judge` scores the borrowed counts."""

    def score(*limits):
        return judge(borrow(counts, *limits))

    period = len(counts)
    within, plain_score = tune(lambda limit: score(period, 0, limit))
    days = [day for day in range(2, period) if period % day == 0]
    if days and within < np.inf:
        day = max(days, key=lambda day: score(day, np.inf, within))
        across, daily_score = tune(lambda limit: score(day, limit, within))
        if daily_score >= plain_score + 3:
            return day, across, tune(lambda limit: score(day, across, limit))[0]
    return period, 0, within


class SharedPSRL:
    def __init__(self, audit=0.125):
        self.audit = audit

    def reset(self, task, rng):
        self.task, self.limits, self.loans, self.chosen, self.renewed = task, {}, {}, {}, {}

    def plan(self, stats, rng):
        period, states, actions = stats.shape
        steps = 1 + stats.visits.sum()
        bar = math.log(self.audit * math.sqrt(steps) / period)
        rewards, transitions = np.zeros(stats.shape), np.full((*stats.shape, states), 1 / states)
        for pair in np.ndindex(states, actions):
            visits, wins = stats.visits[:, *pair], stats.reward_sums[:, *pair]
            both = [np.column_stack([wins, np.maximum(visits - wins, 0)]), 1.0 * stats.transition_counts[:, *pair]]
            self.renew(pair, both, visits, steps, bar)
            for m in np.flatnonzero(self.task.allowed[:, *pair]):
                rewards[m, *pair] = self.reward(both[0][m] + self.loans[pair][0][m], stats.t)
                transitions[m, *pair] = self.row(both[1][m] + self.loans[pair][1][m], stats.t)
        rewards[~self.task.allowed] = -np.inf
        policy = fp.extended_value_iteration(transitions, rewards, 0, 1e-6, visits=1 + stats.visits).policy
        return fp.Episode(np.asarray(policy), steps=math.ceil(stats.t / 64), budgets=np.maximum(stats.visits, 1))

    def renew(self, pair, both, visits, steps, bar):
        new_limits = visits.sum() >= max(1, 2 * self.chosen.get(pair, 0))
        if new_limits:
            self.chosen[pair] = visits.sum()
            self.limits[pair] = [choose_limits(c, lambda b, c=c: evidence(c, b).sum()) for c in both]
        old_steps, old_visits = self.renewed.get(pair, (0, 0))
        grown = steps >= 9 / 8 * old_steps or visits.sum() > 9 / 8 * np.sum(old_visits)
        if new_limits or grown or (visits >= 2 * old_visits + 8).any():
            self.renewed[pair], self.loans[pair] = (steps, visits), []
            for counts, limits in zip(both, self.limits.get(pair, [(len(visits), 0, 0)] * 2), strict=True):
                borrowed = borrow(counts, *limits)
                passed = support(counts, borrowed) >= bar
                self.loans[pair].append(borrowed * passed[:, None])

    @np.errstate(over="ignore")  # the generator's words wrap round
    def reward(self, counts, t):
        if counts.sum() < min(math.log(t + 2), math.sqrt(t / self.task.period)) or counts[1] == 0:
            return 1
        wins, losses = (any_gamma(self.task.stream, shape) for shape in [1, 0] + min(1, 6 / math.log(t + 2)) * counts)
        return max(wins / (wins + losses), counts[0] / counts.sum())

    @np.errstate(over="ignore")
    def row(self, counts, t):
        p = min(1, 6 / math.log(t + 2)) * counts
        dirichlet(self.task.stream, p, 1 / len(p) if counts.sum() >= 1 else 1.0)
        return p
