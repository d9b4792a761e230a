"""A series as a periodic curve with a Markov chain of bands round it, and the MDP that this makes with a device.

That MDP's state is (band, the device's state). The band is that of this step's value if the device sees it, and else
that of the last step's. Arrays have the axes phase N, band K, device state S and action A.
See docs/reference/backtests.md.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import Outcomes
from .devices import Device

SLOW = 8  # how many times longer the shape of a period is remembered than the level of a slot
POOLED_MOVES = 3  # pseudo-counts that a slot's moves borrow from all slots
_OLDEST = 500  # half-lives; the weight of anything older would underflow
_LEAST_SCALE = 1e-9  # as a share of the largest value: smaller deviations are rounding

# Shares of a typical value, which a huge penalty in a few states does not change.
SETTLED = 1e-11  # gains that differ by less are equal
TIED = 1e-8  # and so are actions, which must stay well above what value iteration leaves unsettled
_ROUNDING = 1e-13  # as a share of the largest value
MAX_BACKUPS = 200_000  # phases backed up in one solution, or MIN_SWEEPS whole periods if that is more
MIN_SWEEPS = 200
_DAMPING = 0.7  # the share of a sweep's change that is taken, once the change has stopped shrinking quickly
_QUICK = 0.7  # a sweep is quick if it shrinks the spread of the change to this share


class Seasons(NamedTuple):
    """Step i is in phase i mod `period` (N) and in slot i mod `slots` (D, the steps in a day), which divides N."""

    period: int
    slots: int


@dataclass(frozen=True)
class Bands:
    """What a series is expected to do, in N phases and K bands.

    Attributes
    ----------
    limits : float[N, K - 1]
        Band k holds the values above `limits[n, k - 1]`, up to `limits[n, k]`.
    values : float[N, K]
        The value that a band stands for.
    moves : float[N, K, K]
        The chance that band k in phase n is followed by band k'.
    """

    limits: Array
    values: Array
    moves: Array

    def of(self, clock: Array, values: Array) -> Array:
        """The band [T] of each of the values [T] at the steps `clock` [T]."""
        return (values[:, None] > self.limits[clock % len(self.limits)]).sum(axis=1)


def fit_bands(clock: Array, values: Array, cycle: Seasons, count: int, memory: float) -> Bands:
    """At most `count` bands for the values [T] at the rising steps `clock` [T], which must cover every phase.

    A row's weight halves every `memory` periods, which may be infinite.
    """
    phase = clock % cycle.period
    slot = clock % cycle.slots
    slot_of_phase = np.arange(cycle.period) % cycle.slots
    age = (clock[-1] - clock) / (cycle.period * memory)
    weight = _halved(age)

    slow = _means(phase, values, _halved(age / SLOW))
    curve = slow + _means(slot, values - slow[phase], weight)[slot_of_phase]

    deviation = values - curve[phase]
    least = _LEAST_SCALE * np.abs(values).max() or 1.0
    scale = np.maximum(_means(slot, np.abs(deviation), weight), least)[slot_of_phase]
    score = deviation / scale[phase]

    cuts = _cuts(score, weight, count)
    band = np.searchsorted(cuts, score)
    typical = curve[:, None] + scale[:, None] * _means(band, score, weight)
    return Bands(
        limits=curve[:, None] + scale[:, None] * cuts,
        values=np.clip(typical, values.min(), values.max()),
        moves=_moves(clock, band, weight, cycle.slots)[slot_of_phase],
    )


def _halved(age: Array) -> Array:
    return np.exp2(-np.minimum(age, _OLDEST))


def _means(group: Array, values: Array, weight: Array) -> Array:
    return np.bincount(group, weight * values) / np.bincount(group, weight)


def _cuts(score: Array, weight: Array, count: int) -> Array:
    """The weighted quantiles that cut the scores into `count` bands, or into fewer where ties would leave one empty."""
    if count == 1:
        return np.empty(0)
    cuts = np.unique(_quantiles(score, weight, np.arange(1, count) / count))
    return cuts[cuts < score.max()]


def _quantiles(score: Array, weight: Array, shares: Array) -> Array:
    """For each share, the least score at or below which lies that share of the weight."""
    order = np.argsort(score)
    below = np.cumsum(weight[order])
    return score[order[np.searchsorted(below, shares * below[-1])]]


def _moves(clock: Array, band: Array, weight: Array, slots: int) -> Array:
    """float[D, K, K]: the shares of the moves between bands from each slot, over consecutive steps."""
    count = int(band.max()) + 1
    first = np.flatnonzero(np.diff(clock) == 1)
    move = np.ravel_multi_index((clock[first] % slots, band[first], band[first + 1]), (slots, count, count))
    counts = np.bincount(move, weight[first + 1], slots * count * count).reshape(slots, count, count)

    pooled = counts.sum(axis=0, dtype=float)
    never_left = pooled.sum(axis=1) == 0
    pooled[never_left] = np.bincount(band, weight)
    smoothed = counts + POOLED_MOVES * pooled / pooled.sum(axis=1, keepdims=True)
    return smoothed / smoothed.sum(axis=2, keepdims=True)


class Control:
    """The MDP of a device on the fitted `bands`, kept in factors: the band moves by chance, and the device does not.

    `next_state` and `reward` [N, K, S, A] are what the device does when this step's value lies in band k.
    """

    def __init__(self, device: Device, bands: Bands) -> None:
        self.device = device
        self.bands = bands
        period, count = bands.values.shape
        self.next_state, reward = device.table(np.arange(period)[:, None], bands.values)
        self.allowed = _allowed(device, reward)
        self.reward = np.where(self.allowed[:, None], reward, 0)
        self._barred = np.where(self.allowed, 0, -np.inf)
        self._successor = np.arange(count)[:, None, None] * len(device.states) + self.next_state  # in a flat [K, S]

    def action_values(self, phase: int, reward: Array, later: Array) -> Array:
        """[K, S, A]: this phase's `reward` [K, S, A], plus the expected value `later` [K, S] of what follows."""
        successor = self._successor[phase]
        if self.device.sees_value:
            expected = self.bands.moves[phase] @ later
            return reward + expected.take(successor) + self._barred[phase]
        by_band = reward + later.take(successor)
        expected = self.bands.moves[phase - 1] @ by_band.reshape(len(later), -1)
        return expected.reshape(reward.shape) + self._barred[phase]

    def solve(self) -> Array:
        """int[N, K, S]: a best action in every state, by value iteration over whole periods.

        `fp.solve` would not do: it treats only what the model can reach, and real values lead to other states too.
        """
        period = len(self.reward)
        q = np.empty(self.reward.shape)
        start = np.zeros(self.reward.shape[1:3])
        last_change = np.full(start.shape, np.inf)
        last_spread = np.inf
        for _ in range(max(MIN_SWEEPS, MAX_BACKUPS // period)):
            value = start
            for phase in reversed(range(period)):
                q[phase] = self.action_values(phase, self.reward[phase], value)
                value = q[phase].max(axis=2)
            change = value - start
            spread = np.ptp(change)
            typical = np.median(np.abs(value))
            tolerance = SETTLED * typical + _ROUNDING * np.abs(value).max()
            if spread <= tolerance:
                break
            if np.abs(change - last_change).max() <= tolerance and self._are_gains(change, tolerance):
                break
            # Undamped, the values of a device that cycles over several periods would swing for ever.
            start = value if spread < _QUICK * last_spread else start + _DAMPING * change
            start = start - start.max()
            last_change = change
            last_spread = spread
        else:
            warnings.warn(
                "A fitted model mixes so slowly that its policy was not proven best. It was played all the same.",
                stacklevel=2,
            )
        return (q >= q.max(axis=3, keepdims=True) - TIED * typical).argmax(axis=3)  # the first of tied actions

    def _are_gains(self, change: Array, tolerance: float) -> bool:
        """Whether a settled change [K, S] that differs by state is the gain, as it is where a device can be stuck.

        Then no action leads to a state with a higher one (Puterman 1994, Section 9.1).
        """
        nothing = np.zeros(self.reward.shape[1:])
        best = change
        for phase in reversed(range(len(self.reward))):
            best = self.action_values(phase, nothing, best).max(axis=2)
        return bool((best - change).max() <= tolerance * TIED / SETTLED)

    def names(self, phases: Sequence[str] | None) -> arrays.Names:
        """The names along the model's axes. Its K·S states go band by band."""
        period, count = self.reward.shape[:2]
        states = [f"band {band}: {state}" for band in range(count) for state in self.device.states]
        return {
            "phase": phases or arrays.numbers(period),
            "state": states if count > 1 else self.device.states,
            "action": self.device.actions,
        }

    def model(self, phases: Sequence[str] | None) -> PeriodicMDP:
        """The same MDP written out, with state k·S + s. It starts in the middle band."""
        period, count, states, actions = self.reward.shape
        shape = (period, count * states, actions)
        arrays.require_room(self.reward.size, 3 * self.reward.size * count)
        allowed = np.broadcast_to(self.allowed[:, None], self.reward.shape)

        sees = self.device.sees_value
        moves = self.bands.moves if sees else np.roll(self.bands.moves, 1, axis=0)
        possible = allowed[..., None] & (moves > 0)[:, :, None, None, :]
        phase, band, state, action, next_band = np.nonzero(possible)
        pair = np.ravel_multi_index((phase, band, state, action), self.reward.shape)
        played = (phase, band if sees else next_band, state, action)
        successor = next_band * states + self.next_state[played]
        chance = moves[phase, band, next_band]

        return PeriodicMDP(
            arrays.from_entries(pair, successor, chance, shape),
            self.reward.reshape(shape) if sees else Outcomes(pair, successor, chance, self.reward[played], shape),
            start=count // 2 * states + self.device.start,
            labels=arrays.beyond_numbers(self.names(phases)),
            allowed=allowed.reshape(shape),
        )


def _allowed(device: Device, reward: Array) -> Array:
    """bool[N, S, A], from rewards [N, K, S, A] that are -inf where an action is forbidden."""
    by_band = reward > -np.inf
    allowed = np.asarray(by_band.all(axis=1))
    varies = allowed != by_band.any(axis=1)
    if varies.any():
        _, state, action = np.argwhere(varies)[0]
        raise forbidden_by_value(device, state, action)
    stuck = ~allowed.any(axis=2)
    if stuck.any():
        phase, state = np.argwhere(stuck)[0]
        raise InputError(
            f"the device forbids every action in phase {phase}, state {checks.shown(device.states[state])}"
        )
    return allowed


def forbidden_by_value(device: Device, state: int, action: int) -> InputError:
    return InputError(
        f"the device forbids the action {checks.shown(device.actions[action])} in state "
        f"{checks.shown(device.states[state])} at some values only, which no policy can be sure to avoid; "
        "cut the action to what is possible, or give it a finite penalty"
    )
