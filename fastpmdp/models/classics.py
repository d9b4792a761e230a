"""Small test problems from papers and textbooks."""

import math

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP
from . import building
from .building import Move

_PRIORITIES = np.array([1, 2, 4, 8])
_RELEASE = 0.06
_FIRE = 0.1


def two_state(
    delta: float = 0.1, epsilon: float = 0.02, period: int = 1, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """The two states behind the lower bound of Jaksch, Ortner and Auer (2010). The gain is (δ + ε)/(2δ + ε).

    Parameters
    ----------
    delta : float
        The chance δ of changing state. State 1 pays 1, and state 0 nothing.
    epsilon : float
        What action 1 adds to the chance of leaving state 0.
    period, seed : int
        With a period above 1, every (phase, state) has its own relabelling of the actions, drawn from the seed.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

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
    moves: list[Move] = [(0, both, 1, rise), (0, both, 0, 1 - rise), (1, both, 0, delta), (1, both, 1, 1 - delta)]
    rewards = np.array([[0.0, 0], [1, 1]])
    return building.relabelled(moves, rewards, building.checked_period(period, 4, 2), seed, noise, {})


def three_state(delta: float = 0.005, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The three states of Fruit et al. (2018): the diameter is about 1/δ, while the bias span stays small.

    Parameters
    ----------
    delta : float
        The chance δ of entering state 1. At 0 that state cannot be reached.
    period, seed : int
        With a period above 1, every (phase, state) has its own relabelling of the actions, drawn from the seed.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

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
    moves: list[Move] = [(0, both, 1, delta), (0, both, 2, 1 - delta), (1, both, 0, 1.0)]
    moves += [(2, 0, 1, delta), (2, 0, 0, 1 - delta), (2, 1, 2, 1.0)]
    rewards = np.array([[0, 0], [1, 1], [2, 2]]) / 3
    return building.relabelled(moves, rewards, building.checked_period(period, 6, 2), seed, noise, {})


def access_control(
    servers: int = 10, release_first: bool = False, period: int = 1, seed: int = 0, noise: str = "none"
) -> PeriodicMDP:
    """The queue of Sutton and Barto's Example 10.2: reject or accept customers of priority 1, 2, 4 or 8.

    State 4·f + k has f free servers and a customer of priority 2^k, which accepting earns if a server is free.

    Parameters
    ----------
    servers : int
        Up to 1,000. All are free at the start, and each busy one frees with chance 0.06 a step.
    release_first : bool
        Free servers before the customer is served, as Wan, Naik and Sutton (2021) do, and not after.
    period, seed : int
        With a period above 1, every (phase, state) has its own relabelling of the actions, drawn from the seed.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.access_control()).gain, 6)
    2.747642
    """
    servers = checks.whole("servers", servers, 1, 1000)
    release_first = checks.flag("release_first", release_first)
    states = 4 * (servers + 1)
    period = building.checked_period(period, 2 * states, states)
    release = np.zeros((servers + 1, servers + 1))  # [free before, free after]
    for busy in range(servers + 1):
        chances = [math.comb(busy, k) * _RELEASE**k * (1 - _RELEASE) ** (busy - k) for k in range(busy + 1)]
        release[servers - busy, servers - busy :] = chances

    free = np.arange(servers + 1)
    taken = np.maximum(free - 1, 0)
    if release_first:
        accept, served = np.zeros_like(release), 1 - release[:, 0]
        np.add.at(accept.T, taken, release.T)
    else:
        accept, served = release[taken], (free > 0).astype(float)
    s = np.arange(states)
    moves = [(s[:, None], a, s, after[s[:, None] // 4, s // 4] / 4) for a, after in enumerate((release, accept))]
    rewards = np.column_stack([np.zeros(states), np.outer(served, _PRIORITIES).ravel()])
    labels = {"state": [f"{f} free priority {p}" for f in free for p in _PRIORITIES], "action": ["reject", "accept"]}
    return building.relabelled(moves, rewards, period, seed, noise, labels, start=4 * servers)


def forest(states: int = 3, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """The forest of the MDP toolboxes: wait for it to grow, at the risk of a fire, or cut it.

    Parameters
    ----------
    states : int
        The number of ages. Waiting pays 4 at the oldest; cutting pays 2 there, 0 at age 0 and 1 between.
    period, seed : int
        With a period above 1, every (phase, state) has its own relabelling of the actions, drawn from the seed.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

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
    moves: list[Move] = [(age, 0, 0, _FIRE), (age, 0, np.minimum(age + 1, states - 1), 1 - _FIRE), (age, 1, 0, 1.0)]
    rewards = np.zeros((states, 2))
    rewards[1:, 1], rewards[-1] = 1, (4, 2)
    return building.relabelled(moves, rewards, period, seed, noise, {"action": ["wait", "cut"]})


def deep_sea(size: int = 10, period: int = 1, seed: int = 0, noise: str = "none") -> PeriodicMDP:
    """Deep Sea (Osband et al., bsuite): only going right at every step of a dive, at a small cost, finds the prize.

    Parameters
    ----------
    size : int
        The rows of the triangle. The row is itself a clock, so the size must be coprime to the period.
    period, seed : int
        With a period above 1, every (phase, state) has its own relabelling of the actions, drawn from the seed.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.deep_sea(size=5, period=2)).gain, 6)
    0.198
    """
    size = checks.whole("size", size, 2, 10**6)
    period = building.checked_period(period, size * (size + 1), 1)
    if math.gcd(size, period) > 1:
        raise InputError(
            f"deep_sea needs a size coprime to the period, not {size} and {period}: "
            "the row is itself a clock, so some rows would never meet some phases"
        )
    row, column = np.tril_indices(size)
    s, below = np.arange(row.size), (row + 1) * (row + 2) // 2
    onward = (np.maximum(column - 1, 0), column + 1)
    moves = [(s, a, np.where(row < size - 1, below + onward[a], 0), 1.0) for a in (0, 1)]
    rewards = np.tile([0, -0.01 / size], (s.size, 1))
    rewards[-1, 1] += 1
    labels = {"state": [f"r{r}c{c}" for r, c in zip(row, column, strict=True)], "action": ["left", "right"]}
    return building.relabelled(moves, rewards, period, seed, noise, labels)
