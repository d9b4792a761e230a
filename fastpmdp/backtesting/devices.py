"""Devices: things to control, whose rewards depend on the value of a series. See docs/backtest.md."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..mdp.arrays import MAX_REWARD

MAX_NAMES = 100_000  # of states, and of actions
_SPOT_CHECKS = 5  # entries of a table that are asked for again, one at a time
_CACHED_ENTRIES = 2**15  # of a table that are asked for at once, so that they stay in the processor's cache
MISFIT = 0.25  # a shop is cautioned if it cannot stock, or rounds to nothing, more than this share of the demands

StepFunction = Callable[[Any, Any, Any, Any], tuple[ArrayLike, ArrayLike]]


class Response(NamedTuple):
    """What a device does: two arrays of one shape. A forbidden action has the reward -inf and keeps the state."""

    next_state: Array
    reward: Array


class Device:
    """Something to control, such as a battery, a shop or a reservoir, for `backtest`.

    Parameters
    ----------
    step : function
        `step(phase, state, action, value)` returns `(next_state, reward)`. It is given NumPy arrays of one shape, and
        must treat each entry on its own, so write `np.minimum` and `np.where` for `min` and `if`. Phases, states and
        actions are numbers from 0, and `value` is the series' value in that step. A reward of -inf forbids an
        action, and that may depend on the phase and the state, but not on the value.
    states, actions : int or list of names
        How many there are, or their names.
    sees_value : bool, default True
        Whether a step's value is known before acting, as a price is and a demand is not.
    start : int or str, default 0
        The first state, by its number or its name.

    Examples
    --------
    >>> def step(phase, charge, action, price):
    ...     after = np.clip(charge + np.array([0, 1, -1])[action], 0, 4)
    ...     return after, (charge - after) * price
    >>> fp.Device(step, states=5, actions=["hold", "buy", "sell"])
    Device(step, states=5, actions=3, sees_value=True)
    """

    wants: str | None = None  # "price" or "demand": the column that a built-in device takes, if there are several
    misfit: Callable[[Array], str | None] = staticmethod(lambda values: None)  # why its sizes do not suit these values

    def __init__(
        self,
        step: StepFunction,
        states: int | Sequence[Any],
        actions: int | Sequence[Any],
        sees_value: bool = True,
        start: int | str = 0,
    ) -> None:
        if not callable(step):
            raise InputError(f"step must be a function of phase, state, action and value, not {checks.shown(step)}")
        self.step = step
        self.states = _names("states", states)
        self.actions = _names("actions", actions)
        self.sees_value = checks.flag("sees_value", sees_value)
        self.start = self.state_number(start, "start")

    def __repr__(self) -> str:
        name = getattr(self.step, "__name__", "step")
        return f"Device({name}, states={len(self.states)}, actions={len(self.actions)}, sees_value={self.sees_value})"

    def state_number(self, state: int | str, what: str = "state") -> int:
        """The number of a state that is given by its number or its name."""
        if isinstance(state, str):
            return self.states.index(checks.choice(what, state, self.states))
        return checks.whole(what, state, 0, len(self.states) - 1)

    def __call__(self, phase: ArrayLike, state: ArrayLike, action: ArrayLike, value: ArrayLike) -> Response:
        """`step` on arguments that broadcast, with its answer checked."""
        given = np.broadcast_arrays(phase, state, action, np.asarray(value, float))
        next_state, reward = self._ask(given)

        allowed = reward != -np.inf
        bad_reward = allowed & ~(np.abs(reward) <= MAX_REWARD)
        if bad_reward.any():
            at = int(bad_reward.argmax())
            raise InputError(
                f"the device's step gives the reward {reward.flat[at]} {self._where(given, at)}; "
                "it must be finite, or -inf to forbid the action"
            )
        next_state = np.where(allowed, next_state, given[1])
        is_state = (next_state >= 0) & (next_state < len(self.states)) & (next_state == np.floor(next_state))
        if not is_state.all():
            at = int(is_state.argmin())
            raise InputError(
                f"the device's step gives the next state {next_state.flat[at]:g} {self._where(given, at)}; "
                f"it must be a whole number from 0 to {len(self.states) - 1}"
            )
        return Response(next_state.astype(np.int64), reward)

    def table(self, phase: Array, value: Array) -> Response:
        """The outcomes [T, ..., S, A] of every state and action, for phases and values [T, ...] that broadcast."""
        states = np.arange(len(self.states))[:, None]
        actions = np.arange(len(self.actions))
        length = max(1, _CACHED_ENTRIES // (value[0].size * states.size * actions.size))
        pieces = [slice(first, first + length) for first in range(0, len(value), length)]
        parts = [self(phase[at, ..., None, None], states, actions, value[at, ..., None, None]) for at in pieces]
        return Response(*map(np.concatenate, zip(*parts, strict=True)))

    def require_entrywise(self, phase: Array, value: Array) -> None:
        """Refuse a step whose answer for one of these rows [T] depends on the others, or on chance.

        One that used `value.mean()`, say, would see the future.
        """
        rng = np.random.default_rng(0)
        state = rng.integers(len(self.states), size=value.size)
        action = rng.integers(len(self.actions), size=value.size)
        given = (phase, state, action, value)
        together = np.array(self(*given))
        for rows in np.array_split(np.arange(value.size), min(_SPOT_CHECKS, value.size)):
            apart = np.array(self(*(part[rows] for part in given)))
            differs = ~np.isclose(apart, together[:, rows], rtol=1e-9, atol=0).all(axis=0)
            if differs.any():
                raise InputError(
                    f"the device's step gave two answers {self._where(given, rows[differs.argmax()])}. It must treat "
                    "each entry of its arrays on its own, and use no random numbers and no memory"
                )

    def _ask(self, given: Sequence[Array]) -> tuple[Array, Array]:
        """The user's answer, as two arrays of floats with the shape of the arguments."""
        try:
            with checks.users_code():
                answer = self.step(*(part.copy() for part in given))  # so that it may write to them
        except Exception as error:
            raise InputError(
                f"the device's step failed: {checks.explain(error)}. It is called as step(phase, state, action, value) "
                "on NumPy arrays, so write np.minimum for min, np.where for if, and np.array(list)[action]"
            ) from error
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise InputError(f"the device's step must return (next_state, reward), not {checks.shown(answer)}")
        try:
            next_state, reward = (np.broadcast_to(np.asarray(part, float), given[0].shape) for part in answer)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the device's step must return numbers in the shape of its arguments, with states counted from 0: "
                f"{checks.one_line(error)}"
            ) from error
        return next_state, reward

    def _where(self, given: Sequence[Array], at: int) -> str:
        phase, state, action, value = (part.flat[at] for part in given)
        return (
            f"for phase {phase}, state {checks.printable(self.states[state])}, "
            f"action {checks.printable(self.actions[action])} and value {value:g}"
        )


def _names(what: str, given: int | Sequence[Any]) -> tuple[str, ...]:
    if isinstance(given, numbers.Real):
        return tuple(map(str, range(checks.whole(what, given, 1, MAX_NAMES))))
    if isinstance(given, str | set) or not isinstance(given, Iterable) or not hasattr(given, "__len__"):
        raise InputError(f"{what} must be a number or a list of names, not {checks.shown(given)}")
    checks.whole(f"the number of {what}", len(given), 1, MAX_NAMES)
    names = tuple(map(str, given))
    if len(set(names)) < len(names):
        raise InputError(f"the names of the {what} must differ: {checks.listed(names)}")
    return names


def storage(capacity: int = 4, rate: int = 1, efficiency: float = 0.9) -> Device:
    """A battery that sees each step's price. The state is its charge, from 0 to `capacity`.

    The actions are hold, buy 1 … `rate` units and sell 1 … `rate`, cut to what the battery can take or give.

    Parameters
    ----------
    capacity : int, default 4
        The units that the battery holds.
    rate : int, default 1
        The units that it can trade in a step.
    efficiency : float, default 0.9
        The share of a discharged unit that is sold.
    """
    capacity = checks.whole("capacity", capacity, 1, MAX_NAMES - 1)
    rate = checks.whole("rate", rate, 1, capacity)
    efficiency = checks.real("efficiency", efficiency, 0, 1, "(]")
    sizes = np.arange(1, rate + 1)
    orders = np.concatenate(([0], sizes, -sizes))  # the smallest first, so that it wins a tie with one that is cut

    def trade(phase: Array, charge: Array, action: Array, price: Array) -> tuple[Array, Array]:
        after = np.clip(charge + orders[action], 0, capacity)
        bought = np.maximum(after - charge, 0)
        sold = np.maximum(charge - after, 0)
        return after, price * (efficiency * sold - bought)

    actions = ["hold", *(f"buy {size}" for size in sizes), *(f"sell {size}" for size in sizes)]
    device = Device(trade, capacity + 1, actions, sees_value=True)
    device.wants = "price"
    return device


def inventory(
    capacity: int = 8,
    max_order: int | None = None,
    price: float = 4.0,
    cost: float = 2.0,
    delivery: float = 2.0,
    holding: float = 0.2,
    unit: float = 1.0,
) -> Device:
    """A shop that orders before it sees a step's demand. The state is its stock, from 0 to `capacity`.

    Action a orders a units, cut to the free space, which arrive at once. Demand beyond the stock is lost.

    Parameters
    ----------
    capacity : int, default 8
        The most that the shop can stock.
    max_order : int, optional
        The largest order, by default the capacity.
    price, cost : float, default 4 and 2
        Of one unit, sold and ordered.
    delivery : float, default 2
        The cost of placing an order.
    holding : float, default 0.2
        The cost of each unit that is left at the end of a step.
    unit : float, default 1
        How much of the series makes one unit of stock. A demand is rounded to whole units, and is never below 0.
    """
    capacity = checks.whole("capacity", capacity, 1, MAX_NAMES - 1)
    max_order = capacity if max_order is None else checks.whole("max_order", max_order, 1, capacity)
    for name, amount in (("price", price), ("cost", cost), ("delivery", delivery), ("holding", holding)):
        checks.real(name, amount, 0)
    unit = checks.real("unit", unit, 0, ends="(]")

    def units(demand: Array) -> Array:
        return np.floor(demand / unit + 0.5)

    def restock(phase: Array, stock: Array, action: Array, demand: Array) -> tuple[Array, Array]:
        ordered = np.minimum(action, capacity - stock)
        sold = np.clip(units(demand), 0, stock + ordered)
        left = stock + ordered - sold
        return left, price * sold - cost * ordered - delivery * (ordered > 0) - holding * left

    def misfit(demand: Array) -> str | None:
        wanted = units(demand[demand > 0])
        faults = {
            f"exceeds the capacity of {capacity} units": (wanted > capacity, "Raise `unit` or `capacity`"),
            "is rounded to 0 units": (wanted == 0, "Lower `unit`"),
        }
        for fault, (rows, advice) in faults.items():
            if rows.sum() > MISFIT * rows.size:
                return f"With unit={unit:g}, the demand {fault} in {rows.sum():,} test rows. {advice}."
        return None

    device = Device(restock, capacity + 1, [f"order {size}" for size in range(max_order + 1)], sees_value=False)
    device.wants = "demand"
    device.misfit = misfit
    return device


REGISTRY: dict[str, Callable[..., Device]] = {"storage": storage, "inventory": inventory}


def make(device: Device | str) -> Device:
    """The device that a spec names: a built-in one, or `module:name` for a Device or a function that returns one."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise InputError(f'a device is an fp.Device or a spec such as "storage:capacity=4", not {checks.shown(device)}')
    target, options = specs.resolve("device", device, REGISTRY)
    if isinstance(target, Device):
        if options:
            raise InputError(f"{checks.shown(device)} gives options, so it must name a function that returns a Device")
        return target
    try:
        made = specs.call(target, options)
    except InputError as error:
        if len(specs.parameters(target)) == 4 and not options:
            raise InputError(f"{error}; if that is a step function, name fp.Device(step, ...) instead") from error
        raise
    if not isinstance(made, Device):
        raise InputError(f"the device {checks.shown(device)} must return an fp.Device, not {type(made).__name__}")
    return made
