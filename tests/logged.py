"""A slow, obvious simulator of logs."""

import bisect

import numpy as np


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
