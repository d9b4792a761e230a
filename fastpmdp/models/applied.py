"""Problems with a natural period: a day of electricity prices, a week of demand."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from ..arrays import Array
from ..io import series
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from . import building

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _curve(name: str, values: Sequence[float] | Array | PathLike) -> Array:
    """One finite number per phase, from a list or a file."""
    if isinstance(values, str | os.PathLike):
        values = series.read(Path(values), name)
    if isinstance(values, list | tuple):
        for phase, value in enumerate(values):
            if isinstance(value, str):
                raise InputError(f"{name} must be numbers, but has the text {checks.shown(value)} in phase {phase}")
    curve = arrays.numeric(name, values).astype(float)
    if curve.ndim == 0 or curve.size == 0 or curve.size != max(curve.shape):
        raise InputError(f"{name} must be a file or a list of numbers, one per phase, but has the shape {curve.shape}")
    curve = curve.ravel()
    for phase in np.flatnonzero(~np.isfinite(curve))[:1].tolist():
        raise InputError(f"{name} must be finite, but is {curve[phase]} in phase {phase}")
    return curve


def storage(
    capacity: int = 4,
    rate: int = 1,
    prices: Sequence[float] | Array | PathLike | None = None,
    efficiency: float = 0.9,
    failure: float = 0.05,
    noise: str = "none",
) -> PeriodicMDP:
    """A battery that trades against a daily price curve. The state is its charge, from 0 to `capacity`.

    The actions are hold, buy 1 … `rate` units and sell 1 … `rate`, cut to what the battery can take or give.

    Parameters
    ----------
    capacity, rate : int
        The units that the battery holds, and that it can trade in a step.
    prices : list of float, or path, optional
        One per phase, or a file of them. Default: 24 made-up hourly prices, with peaks at 8:00 and 19:00.
    efficiency : float
        The share of a discharged unit that is sold.
    failure : float
        The chance that an order is not filled, so that no energy or money moves.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> round(fp.solve(fp.models.storage(capacity=1, prices=[10, 50], efficiency=0.8, failure=0)).gain, 6)
    15.0
    """
    capacity = checks.whole("capacity", capacity)
    rate = checks.whole("rate", rate, 1, capacity)
    efficiency = checks.real("efficiency", efficiency, 0, 1, "(]")
    failure = checks.real("failure", failure, 0, 1, "[)")
    if prices is None:
        bumps = ((3, 2.5, -15), (8, 1.5, 20), (13, 2, -8), (19, 2, 40))  # hour, width, height
        hours = np.arange(24)
        price = 40 + sum(top * building.each(math.exp, -0.5 * ((hours - at) / width) ** 2) for at, width, top in bumps)
    else:
        price = _curve("prices", prices)
    shape = (np.size(price), capacity + 1, 2 * rate + 1)
    arrays.require_room(shape[0] * shape[1] * shape[2], 8 * shape[0] * shape[1] * shape[2])

    n, charge, action = np.indices(shape)
    orders = np.r_[0 : rate + 1, -1 : -rate - 1 : -1]  # the smallest first, which wins a tie with one that is cut
    after = np.clip(charge + orders[action], 0, capacity)
    bought = after - charge
    rewards = (1 - failure) * np.take(price, n) * -np.where(bought > 0, bought, efficiency * bought)
    pair = np.tile(np.arange(n.size), 2)
    transitions = arrays.from_entries(pair, np.append(after, charge), np.repeat([1 - failure, failure], n.size), shape)
    actions = [f"sell {-k}" if k < 0 else f"buy {k}" if k else "hold" for k in orders]
    return PeriodicMDP(transitions, rewards, noise=noise, labels={"action": actions})


def inventory(
    capacity: int = 8,
    max_order: int | None = None,
    demand: Sequence[float] | Array | PathLike = (1, 1, 1, 2, 3, 5, 2),
    price: float = 4.0,
    cost: float = 2.0,
    delivery: float = 2.0,
    holding: float = 0.2,
    noise: str = "none",
) -> PeriodicMDP:
    """A shop with Poisson demand whose mean, `demand`, follows the week. The state is the stock in the morning.

    Action a orders a units, cut to the free space, which arrive at once. Demand beyond the stock is lost.

    Parameters
    ----------
    capacity : int
        The most that the shop can stock.
    max_order : int, optional
        The largest order, by default the capacity.
    demand : list of float, or path
        The mean demand in each phase, or a file of them.
    price, cost : float
        Of one unit, sold and ordered.
    delivery : float
        The cost of placing an order.
    holding : float
        The cost of each unit left overnight.
    noise : {"none", "bernoulli"}
        As for `PeriodicMDP`.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.inventory(capacity=3, demand=[1, 4])
    PeriodicMDP(period=2, n_states=4, n_actions=4)
    """
    capacity = checks.whole("capacity", capacity)
    max_order = capacity if max_order is None else checks.whole("max_order", max_order, 1, capacity)
    mean = _curve("demand", demand)
    if mean.min() < 0:
        raise InputError(f"demand must not be negative, but is {mean.min()} in phase {mean.argmin()}")
    for name, value in (("price", price), ("cost", cost), ("delivery", delivery), ("holding", holding)):
        checks.real(name, value, 0)
    pairs = mean.size * (capacity + 1) * (max_order + 1)
    arrays.require_room(pairs, pairs * (capacity + 1))

    level = np.arange(capacity + 1)
    mass = building.each(math.exp, special.xlogy(level, mean[:, None]) - mean[:, None] - special.gammaln(level + 1))
    sold = level[:, None] - level
    overnight = np.where(sold >= 0, mass[:, np.abs(sold)], 0)  # [n, stock after delivery, stock at night]
    overnight[:, 1:, 0] = special.gammainc(level[1:], mean[:, None])  # P(demand >= stock)
    overnight[:, 0, 0] = 1
    remaining = np.cumsum(overnight * level, axis=2)[..., -1]  # BLAS adds in an order that depends on the processor

    stocked = np.minimum(level[:, None] + np.arange(max_order + 1), capacity)
    ordered = stocked - level[:, None]
    income = price * (level - remaining) - holding * remaining
    rewards = income[:, stocked] - cost * ordered - delivery * (ordered > 0)
    labels = {"action": [f"order {k}" for k in range(max_order + 1)]}
    if mean.size == len(WEEKDAYS):
        labels["phase"] = list(WEEKDAYS)
    return PeriodicMDP(overnight[:, stocked], rewards, noise=noise, labels=labels)
