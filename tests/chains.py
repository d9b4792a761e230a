"""Models that are hard on a solver or on the leap engine."""

import numpy as np

import fastpmdp as fp


def with_rewards(transitions, seed=0, **options):
    return fp.PeriodicMDP(transitions, np.random.default_rng(seed).random(transitions.shape[:3]), **options)


def sticky(chance):
    """State 2 is entered with this chance, and left with it."""
    transitions = np.zeros((4, 3, 2, 3))
    transitions[:, :2, 0] = [0.7 - chance, 0.3, chance]
    transitions[:, :2, 1] = [0.2, 0.8 - chance, chance]
    transitions[:, 2] = [chance, 0, 1 - chance]
    return with_rewards(transitions)


def lost_start():
    transitions = np.zeros((3, 4, 2, 4))
    transitions[..., 1:] = np.random.default_rng(1).dirichlet(np.ones(3), (3, 4, 2))
    return with_rewards(transitions)


def cycle(states, period):
    """Both actions go round the states without chance."""
    return with_rewards(np.broadcast_to(np.roll(np.eye(states), 1, axis=1)[:, None], (period, states, 2, states)))


def climb(penalty=-np.inf, **options):
    """Climbing from the top is ruled out. The best policy climbs and then rests, for a gain of 8/3."""
    transitions = [[[[1, 0], [0.5, 0.5]], [[0.25, 0.75], [0, 1]]]]
    labels = {"state": ["low", "high"], "action": ["rest", "climb"]}
    return fp.PeriodicMDP(transitions, [[[1, 0], [4, penalty]]], labels=labels, **options)


def random_mask(shape, seed):
    """bool[N, S, A], with about half the pairs forbidden and at least one action left everywhere."""
    draws = np.random.default_rng(seed).random(shape)
    return (draws > 0.6) | (draws == draws.max(axis=2, keepdims=True))


AWKWARD = {
    "a start that never recurs": lost_start(),
    "sticky at 1e-4": sticky(1e-4),
    "sticky at 1e-6": sticky(1e-6),
    "sticky at 1e-9": sticky(1e-9),
    "a deterministic cycle": cycle(7, 3),
    "a long river": fp.models.riverswim(30, 4),
}


def two_blocks(e):
    a, b = 0.9 * (1 - e), 0.1 * (1 - e)
    rows = np.array([[a, b, e, 0], [a, b, e, 0], [e, 0, a, b], [e, 0, a, b]])
    return fp.PeriodicMDP(rows[None, :, None], np.array([0, 0, 1, 1])[None, :, None])


def cosine_and_a_ghost(period=5):
    """`cosine` with a third state that nothing leads to."""
    base, transitions = fp.models.cosine(period), np.zeros((period, 3, 2, 3))
    transitions[:, :2, :, :2], transitions[:, 2, :, 0] = base.transitions, 1
    return fp.PeriodicMDP(transitions, np.pad(base.rewards, ((0, 0), (0, 1), (0, 0))), base.reward_range)


def day_within_week(noise="none", weekend=0.3):
    """The paper's example with N = 24, seven times over. On two days of the seven, staying put pays more."""
    day = fp.models.cosine(24)
    rewards = 0.7 * np.tile(day.rewards, (7, 1, 1))
    rewards[5 * 24 :, :, 0] += weekend
    return fp.PeriodicMDP(np.tile(day.transitions, (7, 1, 1, 1)), rewards, (-1, 1.5), noise)
