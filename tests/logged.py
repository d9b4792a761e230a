"""A slow, obvious simulator of logs."""

import bisect

import numpy as np
from scipy import signal


def play(mdp, steps, seed=0, noise=0.0):
    """Uniformly random allowed actions, with normal noise on the rewards."""
    rng = np.random.default_rng(seed)
    cumulative = mdp.matrix.toarray().reshape(*mdp.rewards.shape, -1).cumsum(axis=3).tolist()
    options = [[np.flatnonzero(row).tolist() for row in phase] for phase in mdp.allowed]
    states, actions, period = [mdp.start], [], mdp.period
    for t, (u, v) in enumerate(rng.random((steps, 2)).tolist()):
        allowed = options[t % period][states[-1]]
        actions.append(allowed[int(u * len(allowed))])
        states.append(bisect.bisect(cumulative[t % period][states[-1]][actions[-1]], v))
    step, state, action = np.arange(1, steps + 1), np.array(states), np.array(actions)
    reward = mdp.rewards[(step - 1) % period, state[:-1], action] + noise * rng.normal(size=steps)
    return {"step": step, "state": state[:-1], "action": action, "reward": reward, "next_state": state[1:]}


def hourly_prices(weekend=1.0):
    """A week of prices from Monday 00:00, with two peaks a day."""
    hour = np.arange(168) % 24
    price = 40 + 20 * np.exp(-0.5 * ((hour - 8) / 1.5) ** 2) + 40 * np.exp(-0.5 * ((hour - 19) / 2) ** 2)
    return price * np.where(np.arange(168) >= 120, weekend, 1)


def wandering(rng, rho, size):
    """AR(1) with correlation `rho` from step to step, and innovations of variance 1."""
    return signal.lfilter([1], [1, -rho], rng.normal(size=size + 1000))[1000:]


def _by_day(size):
    return np.abs(np.arange(size) % 24 - 13.5) < 6


def _daily(size):
    return np.sin(2 * np.pi * np.arange(size) / 24)


# Hourly rewards of one pair, from a generator and their number.
STATIONARY = {
    "correlation 0.9": lambda rng, n: wandering(rng, 0.9, n),
    "correlation 0.99": lambda rng, n: wandering(rng, 0.99, n),
    "correlation -0.9": lambda rng, n: wandering(rng, -0.9, n),
    "a slow level under noise": lambda rng, n: 0.1 * wandering(rng, 0.995, n) + rng.normal(size=n),
    "a random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "skewed": lambda rng, n: rng.lognormal(0, 2, n),
    "skewed and correlated": lambda rng, n: np.exp(0.4 * wandering(rng, 0.97, n)),
    "rare": lambda rng, n: 1000.0 * (rng.random(n) < 0.01),
    "rare, in bursts": lambda rng, n: 1.0 * (wandering(rng, 0.97, n) > 8),
    "rare, skewed and correlated": lambda rng, n: np.expm1(np.maximum(wandering(rng, 0.9, n) - 3, 0)),
}
DAILY = {
    "a sine under correlation 0.97": lambda rng, n: _daily(n) + wandering(rng, 0.97, n),
    "a sine under correlation 0.99, skewed": lambda rng, n: np.exp(0.2 * (2 * _daily(n) + wandering(rng, 0.99, n))),
    "sales at 30 by day and 10 by night": lambda rng, n: (rng.random(n) < 0.3) * np.where(_by_day(n), 30.0, 10.0),
    "takings with jackpots": lambda rng, n: np.where(rng.random(n) < 0.01, 1000.0, np.where(_by_day(n), 5, -2)),
    "rare, and more often by day": lambda rng, n: 1.0 * (rng.random(n) < np.where(_by_day(n), 0.06, 0.01)),
    "rare, skewed and correlated": lambda rng, n: np.expm1(np.maximum(2 * _daily(n) + wandering(rng, 0.9, n) - 4, 0)),
}


def of_one_pair(reward):
    return {"state": np.zeros(len(reward), int), "action": np.zeros(len(reward), int), "reward": reward}
