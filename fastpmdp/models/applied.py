"""Problems with a natural period: a day of electricity prices, a week of demand."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import from_outcomes
from . import building

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_BASE_PRICE = 40
_PRICE_BUMPS = ((3, 2.5, -15), (8, 1.5, 20), (13, 2, -8), (19, 2, 40))  # hour, width, height
_ENTRIES_PER_ORDER = 8  # its two outcomes, and their copies while the model is built


def _curve(name: str, values: Sequence[float] | Array | PathLike) -> Array:
    """One finite number per phase, from a list or a file."""
    if isinstance(values, str | os.PathLike):
        from ..tables import series

        values = series.read(Path(values), name)
    if isinstance(values, list | tuple):
        for phase, value in enumerate(values):
            if isinstance(value, str):
                raise InputError(f"{name} must be numbers, but has the text {checks.shown(value)} in phase {phase}")
    curve = arrays.numeric(name, values).astype(float)
    if curve.ndim == 0 or curve.size == 0 or curve.size != max(curve.shape):
        raise InputError(f"{name} must be a file or a list of numbers, one per phase, but has the shape {curve.shape}")
    curve = curve.ravel()
    if not np.isfinite(curve).all():
        phase = np.isfinite(curve).argmin()
        raise InputError(f"{name} must be finite, but is {curve[phase]} in phase {phase}")
    return curve


def _made_up_prices() -> Array:
    hours = np.arange(24)
    bumps = (top * building.each(math.exp, -0.5 * ((hours - at) / width) ** 2) for at, width, top in _PRICE_BUMPS)
    return np.asarray(_BASE_PRICE + sum(bumps))


def _order_name(units: int) -> str:
    if units == 0:
        return "hold"
    return f"buy {units}" if units > 0 else f"sell {-units}"


def storage(
    capacity: int = 4,
    rate: int = 1,
    prices: Sequence[float] | Array | PathLike | None = None,
    efficiency: float = 0.9,
    failure: float = 0.05,
    noise: str = "none",
    realised: bool = False,
) -> PeriodicMDP:
    """A battery that trades against a daily price curve. The state is its charge, from 0 to `capacity`.

    The actions are hold, buy 1 … `rate` units and sell 1 … `rate`, cut to what the battery can take or give.

    Parameters
    ----------
    capacity : int, default 4
        The units that the battery holds.
    rate : int, default 1
        The units that it can trade in a step.
    prices : list of float, or path, optional
        One per phase, or a file of them. Default: 24 made-up hourly prices, with peaks at 8:00 and 19:00.
    efficiency : float, default 0.9
        The share of a discharged unit that is sold.
    failure : float, default 0.05
        The chance that an order is not filled, which leaves the charge as it was and earns nothing.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.
    realised : bool, default False
        Whether a step pays the money that moved, and so 0 for a failed order. Otherwise it pays the order's mean.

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
    price = _made_up_prices() if prices is None else _curve("prices", prices)
    shape = (price.size, capacity + 1, 2 * rate + 1)
    pairs = math.prod(shape)
    arrays.require_room(pairs, _ENTRIES_PER_ORDER * pairs)

    n, charge, action = np.indices(shape)
    orders = np.r_[0 : rate + 1, -1 : -rate - 1 : -1]  # the smallest first, which wins a tie with one that is cut
    after = np.clip(charge + orders[action], 0, capacity)
    bought = after - charge
    delivered = -np.where(bought > 0, bought, efficiency * bought)  # to the market

    # Every pair has two outcomes: first all the filled orders, and then all the failed ones.
    pair = np.tile(np.arange(pairs), 2)
    successor = np.append(after, charge)
    chance = np.repeat([1 - failure, failure], pairs)
    labels = {"action": [_order_name(units) for units in orders]}
    if checks.flag("realised", realised):
        money = np.append(price[n] * delivered, np.zeros(pairs))
        return PeriodicMDP(*from_outcomes(pair, successor, chance, money, shape), noise=noise, labels=labels)
    means = (1 - failure) * price[n] * delivered
    return PeriodicMDP(arrays.from_entries(pair, successor, chance, shape), means, noise=noise, labels=labels)


def inventory(
    capacity: int = 8,
    max_order: int | None = None,
    demand: Sequence[float] | Array | PathLike = (1, 1, 1, 2, 3, 5, 2),
    price: float = 4.0,
    cost: float = 2.0,
    delivery: float = 2.0,
    holding: float = 0.2,
    noise: str = "none",
    realised: bool = False,
) -> PeriodicMDP:
    """A shop with Poisson demand whose mean, `demand`, follows the week. The state is the stock in the morning.

    Action a orders a units, cut to the free space, which arrive at once. Demand beyond the stock is lost.

    Parameters
    ----------
    capacity : int, default 8
        The most that the shop can stock.
    max_order : int, optional
        The largest order, by default the capacity.
    demand : list of float, or path, default (1, 1, 1, 2, 3, 5, 2)
        The mean demand in each phase, or a file of them. Seven phases are named Mon to Sun.
    price : float, default 4.0
        Of a unit that is sold.
    cost : float, default 2.0
        Of a unit that is ordered.
    delivery : float, default 2.0
        The cost of placing an order.
    holding : float, default 0.2
        The cost of each unit left overnight.
    noise : {"none", "bernoulli"}, default "none"
        The second pays only the two ends of the reward range, with the same mean.
    realised : bool, default False
        Whether a step pays the profit on what was sold that day. Otherwise it pays the mean profit.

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
    overnight = _overnight(mean, level)
    stocked = np.minimum(level[:, None] + np.arange(max_order + 1), capacity)  # [S, A] after delivery
    ordered = stocked - level[:, None]
    if checks.flag("realised", realised):
        sold = stocked[..., None] - level  # [S, A, S]
        profit = price * sold - holding * level - (cost * ordered + delivery * (ordered > 0))[..., None]
        rewards = np.broadcast_to(profit, (mean.size, *profit.shape))
    else:
        remaining = np.cumsum(overnight * level, axis=2)[..., -1]  # BLAS adds in an order that depends on the processor
        income = price * (level - remaining) - holding * remaining
        rewards = income[:, stocked] - cost * ordered - delivery * (ordered > 0)
    labels = {"action": [f"order {k}" for k in range(max_order + 1)]}
    if mean.size == len(WEEKDAYS):
        labels["phase"] = list(WEEKDAYS)
    return PeriodicMDP(overnight[:, stocked], rewards, noise=noise, labels=labels)


def _overnight(mean: Array, level: Array) -> Array:
    """[N, S, S]: the chance of each stock at night, given the stock after delivery, under Poisson demand."""
    mean = mean[:, None]
    demanded = building.each(math.exp, special.xlogy(level, mean) - mean - special.gammaln(level + 1))
    sold = level[:, None] - level
    chances = np.where(sold >= 0, demanded[:, np.abs(sold)], 0)
    chances[:, 1:, 0] = special.gammainc(level[1:], mean)  # P(demand >= stock)
    chances[:, 0, 0] = 1
    return chances
