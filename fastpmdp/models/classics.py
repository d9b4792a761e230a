"""Small test problems from papers and textbooks."""

import math

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP
from . import building
from .building import Move

_PRIORITIES = np.array([1, 2, 4, 8])  # of customers, who are equally likely to have each
_RELEASE = 0.06  # the chance that a busy server frees in a step
_MAX_SERVERS = 1000  # beyond it, the binomial coefficients overflow a double
_FIRE = 0.1  # the chance that a waiting forest burns down in a step
_OLDEST_PAYS = (4, 2)  # for waiting and for cutting
_DIVE_COST = 0.01  # of going right at every step of a dive
_MAX_DEPTH = 10**6


def two_state(
    delta: float = 0.1, epsilon: float = 0.02, period: int = 1, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """The two states behind the lower bound of Jaksch, Ortner and Auer (2010). The gain is (δ + ε)/(2δ + ε).

    Parameters
    ----------
    delta : float, default 0.1
        The chance δ of changing state. State 1 pays 1, and state 0 nothing.
    epsilon : float, default 0.02
        What action 1 adds to the chance of leaving state 0.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.diameter(fp.models.two_state(delta=0.05)), 6)
    20.0
    """
    delta = checks.real("delta", delta, 0, 1, "(]")
    epsilon = checks.real("epsilon", epsilon, 0, 1)
    rise = np.array([delta, checks.real("delta + epsilon", delta + epsilon, 0, 1)])
    both = np.arange(2)
    moves: list[Move] = [
        (0, both, 1, rise),
        (0, both, 0, 1 - rise),
        (1, both, 0, delta),
        (1, both, 1, 1 - delta),
    ]
    rewards = np.array([[0.0, 0], [1, 1]])
    return building.relabelled(moves, rewards, building.checked_period(period, 4, 2), seed, noise, {})


def three_state(delta: float = 0.005, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The three states of Fruit et al. (2018): the diameter is about 1/δ, while the bias span stays small.

    Parameters
    ----------
    delta : float, default 0.005
        The chance δ of entering state 1. At 0 that state cannot be reached.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.three_state()).gain, 6)
    0.666667
    """
    delta = checks.real("delta", delta, 0, 1, "[)")
    both = np.arange(2)
    moves: list[Move] = [
        (0, both, 1, delta),
        (0, both, 2, 1 - delta),
        (1, both, 0, 1.0),
        (2, 0, 1, delta),
        (2, 0, 0, 1 - delta),
        (2, 1, 2, 1.0),
    ]
    rewards = np.array([[0, 0], [1, 1], [2, 2]]) / 3
    return building.relabelled(moves, rewards, building.checked_period(period, 6, 2), seed, noise, {})


def access_control(
    servers: int = 10, release_first: bool = False, period: int = 1, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """The queue of Sutton and Barto's Example 10.2: reject or accept customers of priority 1, 2, 4 or 8.

    State 4·f + k has f free servers and a customer of priority 2^k, which accepting earns if a server is free.

    Parameters
    ----------
    servers : int, default 10
        Up to 1,000. All are free at the start, and each busy one frees with chance 0.06 a step.
    release_first : bool, default False
        Free servers before the customer is served, as Wan, Naik and Sutton (2021) do, and not after. Accepting
        with no server free then earns the priority times the chance that one frees in time.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.access_control()).gain, 6)
    2.747642
    """
    servers = checks.whole("servers", servers, 1, _MAX_SERVERS)
    release_first = checks.flag("release_first", release_first)
    kinds = _PRIORITIES.size
    states = kinds * (servers + 1)
    period = building.checked_period(period, 2 * states, states)
    release = np.zeros((servers + 1, servers + 1))  # [free before, free after]
    for busy in range(servers + 1):
        chances = [math.comb(busy, k) * _RELEASE**k * (1 - _RELEASE) ** (busy - k) for k in range(busy + 1)]
        release[servers - busy, servers - busy :] = chances

    free = np.arange(servers + 1)
    taken = np.maximum(free - 1, 0)
    if release_first:
        accept = np.zeros_like(release)
        np.add.at(accept.T, taken, release.T)
        served = 1 - release[:, 0]
    else:
        accept = release[taken]
        served = (free > 0).astype(float)
    now, then = np.arange(states)[:, None], np.arange(states)
    moves = [(now, a, then, after[now // kinds, then // kinds] / kinds) for a, after in enumerate((release, accept))]
    rewards = np.column_stack([np.zeros(states), np.outer(served, _PRIORITIES).ravel()])
    labels = {"state": [f"{f} free priority {p}" for f in free for p in _PRIORITIES], "action": ["reject", "accept"]}
    return building.relabelled(moves, rewards, period, seed, noise, labels, start=kinds * servers)


def forest(states: int = 3, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The forest of the MDP toolboxes: wait for it to grow, at the risk of a fire, or cut it.

    Parameters
    ----------
    states : int, default 3
        The number of ages. Waiting pays 4 at the oldest; cutting pays 2 there, 0 at age 0 and 1 between.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.forest()).gain, 6)
    3.24
    """
    states = checks.whole("states", states, 2)
    period = building.checked_period(period, 2 * states, 2)
    age = np.arange(states)
    wait, cut = 0, 1
    moves: list[Move] = [
        (age, wait, 0, _FIRE),
        (age, wait, np.minimum(age + 1, states - 1), 1 - _FIRE),
        (age, cut, 0, 1.0),
    ]
    rewards = np.zeros((states, 2))
    rewards[1:, cut] = 1
    rewards[-1] = _OLDEST_PAYS
    return building.relabelled(moves, rewards, period, seed, noise, {"action": ["wait", "cut"]})


def deep_sea(size: int = 10, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """Deep Sea (Osband et al., bsuite): only going right at every step of a dive, at a small cost, finds the prize.

    Parameters
    ----------
    size : int, default 10
        The rows of the triangle. The row is itself a clock, so the size must be coprime to the period.
    period : int, default 1
        N. Above 1, every (phase, state) has its own relabelling of the actions, so that the phase matters.
    seed : int, default 0
        Of the relabelling.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.deep_sea(size=5, period=2)).gain, 6)
    0.198
    """
    size = checks.whole("size", size, 2, _MAX_DEPTH)
    period = building.checked_period(period, size * (size + 1), 1)
    if math.gcd(size, period) > 1:
        raise InputError(
            f"deep_sea needs a size coprime to the period, not {size} and {period}: "
            "the row is itself a clock, so some rows would never meet some phases"
        )
    row, column = np.tril_indices(size)
    s = np.arange(row.size)
    below = (row + 1) * (row + 2) // 2  # the first state of the next row
    onward = (np.maximum(column - 1, 0), column + 1)
    moves = [(s, a, np.where(row < size - 1, below + onward[a], 0), 1.0) for a in (0, 1)]
    rewards = np.tile([0, -_DIVE_COST / size], (s.size, 1))
    rewards[-1, 1] += 1
    labels = {"state": [f"r{r}c{c}" for r, c in zip(row, column, strict=True)], "action": ["left", "right"]}
    return building.relabelled(moves, rewards, period, seed, noise, labels)
