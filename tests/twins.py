"""Slow, obvious twins of the newer learners and tests, and models that they are tried on."""

import math

import numpy as np
from scipy import optimize, sparse

import fastpmdp as fp
import naive


def masked():
    """A sparse model in which the forbidden pairs would pay most, and state 4 has no action and is never reached."""
    base = fp.models.garnet(4, 3, 2, seed=3)
    allowed = np.random.default_rng(0).random((2, 5, 3)) < 0.4
    allowed[:, np.arange(4), np.arange(4) % 3], allowed[:, 4] = True, False
    transitions = np.pad(base.transitions, ((0, 0), (0, 1), (0, 0), (0, 1))).reshape(-1, 5)
    rewards = np.where(allowed, np.pad(base.rewards, ((0, 0), (0, 1), (0, 0))), 9)
    return fp.PeriodicMDP(sparse.csr_array(transitions), rewards, allowed=allowed)


def paid_by_transition(states=4, actions=2, period=3):
    """A model whose rewards depend on the next state, and those rewards [N, S, A, S]. Its range is (0, 1)."""
    transitions = fp.models.garnet(states, actions, period, seed=1).transitions
    rewards = np.random.default_rng(2).random(transitions.shape)
    return fp.PeriodicMDP(transitions, rewards, (0, 1)), rewards


class Tabular:
    def __init__(self, period=None):
        self.period = period

    def choose(self, values, rng, epsilon=0):
        explores = epsilon and rng.random() < epsilon
        return rng.choice(np.flatnonzero(values > -np.inf if explores else values == values.max()))

    def later(self, table, phase):
        return table[(phase + 1) % len(table)]


class QLearning(Tabular):
    def reset(self, task, rng):
        self.q, self.n = np.full(task.shape, 1 / (1 - 0.99)), np.zeros(task.shape)

    def act(self, phase, state, rng):
        return self.choose(self.q[phase, state], rng)

    def observe(self, phase, state, action, reward, next_state):
        pair = phase, state, action
        self.n[pair] += 1
        self.q[pair] += 1 / self.n[pair] * (reward + 0.99 * self.later(self.q, phase)[next_state].max() - self.q[pair])


class OptimisticQ(Tabular):
    def reset(self, task, rng):
        self.h = 0.99 / (1 - 0.99)
        self.q, self.hat, self.n = np.full(task.shape, self.h), np.full(task.shape, self.h), np.zeros(task.shape)

    def act(self, phase, state, rng):
        return self.choose(self.hat[phase, state], rng)

    def observe(self, phase, state, action, reward, next_state):
        pair = phase, state, action
        self.n[pair] += 1
        alpha, value = (self.h + 1) / (self.h + self.n[pair]), self.later(self.hat, phase)[next_state].max()
        self.q[pair] = (1 - alpha) * self.q[pair] + alpha * (reward + math.sqrt(self.h / self.n[pair]) + 0.99 * value)
        self.hat[pair] = min(self.hat[pair], self.q[pair])


class DifferentialQ(Tabular):
    def reset(self, task, rng):
        self.q, self.rate = np.zeros(task.shape), 0.0

    def act(self, phase, state, rng):
        return self.choose(self.q[phase, state], rng, 0.1)

    def observe(self, phase, state, action, reward, next_state):
        d = reward - self.rate + self.later(self.q, phase)[next_state].max() - self.q[phase, state, action]
        self.q[phase, state, action] += 0.1 * d
        self.rate += 0.1 * 0.1 * d


def imed_indices(log, steps, shape, authors):
    """IMED-RL's index of each action after the first `steps` of a log, from an exact bias and a general optimiser."""
    period, states, actions = shape
    pair = ((log["step"][:steps] - 1) % period, log["state"][:steps], log["action"][:steps])
    counts, sums = np.zeros((*shape, states)), np.zeros(shape)
    np.add.at(counts, (*pair, log["next_state"][:steps]), 1)
    np.add.at(sums, pair, log["reward"][:steps])
    n = counts.sum(-1)
    p, r = (counts + 1 / states) / (n[..., None] + 1), (sums + 0.5) / (n + 1)
    skeleton = n >= np.log(np.maximum(n.max(-1, keepdims=True), 1)) ** 2
    h = fp.solve(fp.PeriodicMDP(p, r, allowed=skeleton)).bias[(steps + 1) % period]
    h, here = h - h.min(), (steps % period, log["state"][steps])
    means, top, indices = r[here] + p[here] @ h, 1 + h.max(), []
    for a in range(actions):
        paid = np.append(log["reward"][:steps][(np.transpose(pair) == (*here, a)).all(axis=1)], 0.5)
        excess, count = paid[:, None] + h - means.max(), n[here][a]
        found = optimize.minimize_scalar(
            lambda x: -(np.log1p(-x * excess) @ p[here][a]).mean(),  # noqa: B023
            bounds=(0, 1 / (top - means.max())),
            options={"xatol": 1e-10},
        )
        k = 0 if means[a] == means.max() else -found.fun + authors * math.log(top)
        indices.append(count * k + math.log(count) if count else -np.inf)
    return np.array(indices)


def tucrl_gain(counts, sums, t, here, delta=0.05):
    """TUCRL's optimistic gain from counts [M, S, A, S] and rewards without noise, by plain value iteration."""
    n, (period, states, _) = counts.sum(-1), sums.shape
    ratio = np.log(6 * n.size * np.maximum(n, 1) / delta) / np.maximum(n, 1)
    p = counts / np.maximum(n, 1)[..., None]
    width = 2 * np.sqrt(p * (1 - p) * ratio[..., None]) + 6 * ratio[..., None]
    lower, upper, reward = (
        np.maximum(p - width, 0),
        np.minimum(p + width, 1),
        np.minimum(sums / np.maximum(n, 1) + 6 * ratio, 1),
    )
    seen, trusted = n.any(-1), n - 1 > math.sqrt(t / n.size)
    seen[here] = True
    kept, u = seen if trusted[seen].all() else np.ones_like(seen), np.zeros((period, states))
    for _ in range(10**5):
        q = np.empty(n.shape)
        for m, s, a in np.ndindex(n.shape):
            later = (m + 1) % period
            support = np.flatnonzero(seen[later]) if trusted[m, s, a] else np.flatnonzero(kept[later])
            q[m, s, a] = reward[m, s, a] + naive.box_step(lower[m, s, a], upper[m, s, a], u[later], support)
        change = (q.max(-1) - u)[kept]
        if np.ptp(change) < 0.1 / math.sqrt(t):
            return change.mean()
        u = (u + q.max(-1)) / 2
    raise AssertionError("no convergence")
