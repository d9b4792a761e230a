"""Models that change, drawn at random, and what their logged steps add up to."""

import numpy as np

import fastpmdp as fp

SHAPE = PERIOD, STATES, ACTIONS = 3, 4, 2


def random_pieces(seed, noise="none", masked=False):
    """Sparse and dense, with other supports and ranges, and one that pays by transition."""
    rng = np.random.default_rng(seed)
    allowed = np.ones(SHAPE, bool)
    allowed[:, 1, 0] = not masked
    dense = fp.models.garnet(STATES, ACTIONS, PERIOD, seed=seed)
    rows = rng.dirichlet(np.ones(2), SHAPE)
    ring = np.zeros((*SHAPE, STATES))
    for s in range(STATES):
        ring[:, s, :, s], ring[:, s, :, (s + 1) % STATES] = rows[:, s, :, 0], rows[:, s, :, 1]
    sparse = fp.PeriodicMDP(ring, dense.rewards).matrix
    tables = [(sparse, rng.random(SHAPE) - 0.5), (dense.transitions, 2 * rng.random((*SHAPE, STATES)))]
    tables.append(((ring + ring[..., ::-1]) / 2, rng.random(SHAPE)))
    return [fp.PeriodicMDP(p, r, noise=noise, allowed=allowed) for p, r in tables]


def in_force(model, horizon):
    """int[T]: the number of each step's piece, from the definition."""
    count = len(model.pieces)
    at = model.at or [np.ceil(k * horizon / count) for k in range(1, count)]
    return np.searchsorted(at, np.arange(horizon), side="right")


def counted(log, steps, shape, reward_range):
    """Transition counts [M, S, A, S], and sums of rewards in [0, 1] and of their squares, over some steps from 0."""
    steps = np.asarray(steps, int)
    pair = (steps % shape[0], log["state"][steps], log["action"][steps])
    reward = (log["reward"][steps] - reward_range[0]) / np.ptp(reward_range)
    counts, sums, squares = np.zeros((*shape, shape[1]), int), np.zeros(shape), np.zeros(shape)
    np.add.at(counts, (*pair, log["next_state"][steps]), 1)
    np.add.at(sums, pair, reward)
    np.add.at(squares, pair, reward**2)
    return counts, sums, squares
