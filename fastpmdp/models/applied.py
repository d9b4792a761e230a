"""Problems with a natural period: a day of electricity prices, a week of demand."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..core import checks
from ..core.checks import InputError
from ..core.jit import Array
from . import arrays
from .mdp import PeriodicMDP

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _curve(name: str, values: Sequence[float]) -> Array:
    curve = arrays.numeric(name, values).astype(float)
    if curve.ndim != 1 or curve.size == 0 or not np.isfinite(curve).all():
        raise InputError(f"{name} must be a list of finite numbers, one per phase, not {values!r}")
    return curve


def storage(
    capacity: int = 4,
    rate: int = 1,
    prices: Sequence[float] | None = None,
    efficiency: float = 0.9,
    failure: float = 0.05,
    noise: str = "none",
) -> PeriodicMDP:
    """A battery that trades against a daily price curve. The state is its charge, from 0 to `capacity`.

    The actions are hold, buy 1 … `rate` units and sell 1 … `rate`, cut to what the battery can take or give.
    prices: one per phase. Default: 24 made-up hourly prices, low at night, with peaks at 8:00 and 19:00.
    efficiency: the share of a discharged unit that is sold.
    failure: the chance that an order is not filled, so that no energy or money moves.
    """
    capacity = checks.whole("capacity", capacity)
    rate = checks.whole("rate", rate, 1, capacity)
    efficiency = checks.real("efficiency", efficiency, 0, 1, "(]")
    failure = checks.real("failure", failure, 0, 1, "[)")
    if prices is None:
        bumps = ((3, 2.5, -15), (8, 1.5, 20), (13, 2, -8), (19, 2, 40))  # hour, width, height
        price = 40 + sum(top * np.exp(-0.5 * ((np.arange(24) - hour) / width) ** 2) for hour, width, top in bumps)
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
    demand: Sequence[float] = (1, 1, 1, 2, 3, 5, 2),
    price: float = 4.0,
    cost: float = 2.0,
    delivery: float = 2.0,
    holding: float = 0.2,
    noise: str = "none",
) -> PeriodicMDP:
    """A shop with Poisson demand whose mean, `demand`, follows the week. The state is the stock in the morning.

    Action a orders a units (up to `max_order`, by default the capacity), cut to the free space. They arrive at
    once, at `cost` each plus `delivery` per order. Sales earn `price`, demand beyond the stock is lost, and
    each unit left overnight costs `holding`.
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
    mass = np.exp(special.xlogy(level, mean[:, None]) - mean[:, None] - special.gammaln(level + 1))
    sold = level[:, None] - level
    overnight = np.where(sold >= 0, mass[:, np.abs(sold)], 0)  # [n, stock after delivery, stock at night]
    overnight[:, 1:, 0] = special.gammainc(level[1:], mean[:, None])  # P(demand >= stock)
    overnight[:, 0, 0] = 1
    remaining = overnight @ level

    stocked = np.minimum(level[:, None] + np.arange(max_order + 1), capacity)
    ordered = stocked - level[:, None]
    income = price * (level - remaining) - holding * remaining
    rewards = income[:, stocked] - cost * ordered - delivery * (ordered > 0)
    labels = {"action": [f"order {k}" for k in range(max_order + 1)]}
    if mean.size == len(WEEKDAYS):
        labels["phase"] = list(WEEKDAYS)
    return PeriodicMDP(overnight[:, stocked], rewards, noise=noise, labels=labels)
