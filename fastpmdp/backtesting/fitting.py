"""A series as a periodic curve with a Markov chain of bands round it, and the MDP that this makes with a device.

That MDP's state is (band, the device's state). The band is that of this step's value if the device sees it, and else
that of the last step's. A schedule has one band. Arrays have the axes phase N, band K, level J of the value, device
state S and action A. See docs/reference/backtests.md.
"""

import math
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
_DAYS_A_WEEK = (5, 6, 7)
_ALIKE_DAYS = 0.5  # the share of the variance between phases that the shape of a day must explain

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


def day_shown(clock: Array, values: Array, period: int) -> int:
    """The steps in a day, if the values [T] show the period to be a week of days with one shape. Else the period."""
    week = _means(clock % period, values / (np.abs(values).max() or 1), np.ones(values.size))
    days = [period // count for count in _DAYS_A_WEEK if period % count == 0]
    explained = {day: week.reshape(-1, day).mean(axis=0).var() for day in days}
    alike = [day for day in days if explained[day] > _ALIKE_DAYS * week.var() + _LEAST_SCALE**2]
    return max(alike, key=explained.__getitem__, default=period)


class Candidate(NamedTuple):
    """How to fit a series: by so many `levels` (J), and with weights that halve every `memory` periods (m).

    A policy that `reacts` has a band for each level. A schedule allows for them all, and cannot tell them apart.
    """

    levels: int
    memory: float
    reacts: bool

    @property
    def bands(self) -> int:
        return self.levels if self.reacts else 1


@dataclass(frozen=True)
class Bands:
    """What a series is expected to do in N phases: it takes J levels, which are K = J bands or lie in one.

    Attributes
    ----------
    limits : float[N, K - 1]
        Band k holds the values above `limits[n, k - 1]`, up to `limits[n, k]`.
    values : float[N, J]
        The value that a level stands for.
    moves : float[N, K, J]
        The chance that band k in phase n is followed by level j.
    """

    limits: Array
    values: Array
    moves: Array

    def of(self, clock: Array, values: Array) -> Array:
        """The band [T] of each of the values [T] at the steps `clock` [T]."""
        return (values[:, None] > self.limits[clock % len(self.limits)]).sum(axis=1)


def fit_bands(clock: Array, values: Array, cycle: Seasons, candidate: Candidate) -> Bands:
    """The candidate's fit to the values [T] at the rising steps `clock` [T], which must cover every phase."""
    phase = clock % cycle.period
    slot = clock % cycle.slots
    slot_of_phase = np.arange(cycle.period) % cycle.slots
    age = (clock[-1] - clock) / (cycle.period * candidate.memory)
    weight = _halved(age)

    slow = _means(phase, values, _halved(age / SLOW))
    curve = slow + _means(slot, values - slow[phase], weight)[slot_of_phase]

    deviation = values - curve[phase]
    least = _LEAST_SCALE * np.abs(values).max() or 1.0
    scale = np.maximum(_means(slot, np.abs(deviation), weight), least)[slot_of_phase]
    score = deviation / scale[phase]

    cuts = _cuts(score, weight, candidate.levels)
    level = np.searchsorted(cuts, score)
    if candidate.reacts:
        scores = _means(level, score, weight)
        moves = _moves(clock, level, weight, cycle.slots)[slot_of_phase]
    else:  # each slot has its own levels, so that their mean is the curve
        shape = (cycle.slots, cuts.size + 1)
        mass, total = (_sums((slot, level), each, shape)[slot_of_phase] for each in (weight, weight * score))
        scores = total / np.where(mass > 0, mass, 1)
        moves = np.roll(mass / mass.sum(axis=1, keepdims=True), -1, axis=0)[:, None]
        cuts = cuts[:0]
    typical = np.clip(curve[:, None] + scale[:, None] * scores, values.min(), values.max())
    return Bands(curve[:, None] + scale[:, None] * cuts, typical, moves)


def _halved(age: Array) -> Array:
    return np.exp2(-np.minimum(age, _OLDEST))


def _means(group: Array, values: Array, weight: Array) -> Array:
    return np.bincount(group, weight * values) / np.bincount(group, weight)


def _sums(index: tuple[Array, ...], weight: Array, shape: tuple[int, ...]) -> Array:
    """An array of this shape, to which each weight [T] is added at its index."""
    return np.bincount(np.ravel_multi_index(index, shape), weight, math.prod(shape)).reshape(shape)


def _cuts(score: Array, weight: Array, count: int) -> Array:
    """The weighted quantiles that cut the scores into `count` levels, or fewer where ties would leave one empty."""
    order = np.argsort(score)
    below = np.cumsum(weight[order])
    cuts = np.unique(score[order[np.searchsorted(below, np.arange(1, count) / count * below[-1])]])
    return cuts[cuts < score.max()]


def _moves(clock: Array, band: Array, weight: Array, slots: int) -> Array:
    """float[D, K, K]: the shares of the moves between bands from each slot, over consecutive steps."""
    count = int(band.max()) + 1
    first = np.flatnonzero(np.diff(clock) == 1)
    counts = _sums((clock[first] % slots, band[first], band[first + 1]), weight[first + 1], (slots, count, count))

    pooled = counts.sum(axis=0, dtype=float)
    never_left = pooled.sum(axis=1) == 0
    pooled[never_left] = np.bincount(band, weight)
    smoothed = counts + POOLED_MOVES * pooled / pooled.sum(axis=1, keepdims=True)
    return smoothed / smoothed.sum(axis=2, keepdims=True)


class Control:
    """The MDP of a device on the fitted `bands`, kept in factors: the band moves by chance, and the device does not.

    `next_state` and `reward` [N, J, S, A] are what the device does when this step's value is at level j.
    Of tied actions, it takes the highest in `ranks` [N, S, A].
    """

    def __init__(self, device: Device, bands: Bands, ranks: Array) -> None:
        self.device = device
        self.bands = bands
        self.ranks = ranks
        period, count, levels = bands.moves.shape
        self.shape = (period, count, len(device.states), len(device.actions))
        self.sees_level = device.sees_value and count == levels
        self.next_state, reward = device.table(np.arange(period)[:, None], bands.values)
        self.allowed = _allowed(device, reward)
        self.reward = np.where(self.allowed[:, None], reward, 0)
        self._barred = np.where(self.allowed, 0, -np.inf)
        band = np.arange(levels) % count
        self._successor = band[:, None, None] * len(device.states) + self.next_state  # in a flat [K, S]

    def action_values(self, phase: int, reward: Array, later: Array) -> Array:
        """[K, S, A]: this phase's `reward` [J, S, A], plus the expected value `later` [K, S] of what follows."""
        successor = self._successor[phase]
        if self.sees_level:
            expected = self.bands.moves[phase] @ later
            return reward + expected.take(successor) + self._barred[phase]
        by_level = reward + later.take(successor)
        expected = self.bands.moves[phase - 1] @ by_level.reshape(len(reward), -1)
        return expected.reshape(self.shape[1:]) + self._barred[phase]

    def solve(self) -> Array:
        """int[N, K, S]: a best action in every state, by value iteration over whole periods.

        `fp.solve` would not do: it treats only what the model can reach, and real values lead to other states too.
        """
        period = len(self.reward)
        q = np.moveaxis(np.empty((self.shape[3], *self.shape[:3])), 0, 3)  # so laid out, its maxima are quick
        start = np.zeros(self.shape[1:3])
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
        return best_actions(q, self.ranks[:, None], TIED * typical)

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
        period, count = self.shape[:2]
        states = [f"band {band}: {state}" for band in range(count) for state in self.device.states]
        return {
            "phase": phases or arrays.numbers(period),
            "state": states if count > 1 else self.device.states,
            "action": self.device.actions,
        }

    def model(self, phases: Sequence[str] | None) -> PeriodicMDP:
        """The same MDP written out, with state k·S + s. It starts in the middle band."""
        period, count, states, actions = self.shape
        shape = (period, count * states, actions)
        arrays.require_room(self.reward.size, 3 * self.reward.size * count)
        allowed = np.broadcast_to(self.allowed[:, None], self.shape)

        sees = self.sees_level
        moves = self.bands.moves if sees else np.roll(self.bands.moves, 1, axis=0)
        possible = allowed[..., None] & (moves > 0)[:, :, None, None, :]
        phase, band, state, action, level = np.nonzero(possible)
        pair = np.ravel_multi_index((phase, band, state, action), self.shape)
        played = (phase, band if sees else level, state, action)
        successor = level % count * states + self.next_state[played]
        chance = moves[phase, band, level]

        return PeriodicMDP(
            arrays.from_entries(pair, successor, chance, shape),
            self.reward.reshape(shape) if sees else Outcomes(pair, successor, chance, self.reward[played], shape),
            start=count // 2 * states + self.device.start,
            labels=arrays.beyond_numbers(self.names(phases)),
            allowed=allowed.reshape(shape),
        )


def best_actions(q: Array, ranks: Array, tolerance: float = 0) -> Array:
    """int[...]: of the actions whose values `q` [..., A] are within the tolerance of the best, the highest ranked."""
    return np.where(q >= q.max(axis=-1, keepdims=True) - tolerance, ranks, -1).argmax(axis=-1)


def _allowed(device: Device, reward: Array) -> Array:
    """bool[N, S, A], from rewards [N, J, S, A] that are -inf where an action is forbidden."""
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
