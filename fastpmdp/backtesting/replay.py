"""Playing a device on the real values of a series: by policies fitted to earlier rows, or with perfect foresight."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .devices import Device
from .fitting import Bands, Control, Seasons, fit_bands, forbidden_by_value

_TABLE_ENTRIES = 2**18  # how many outcomes the device is asked for at once, which bounds the memory


class Candidate(NamedTuple):
    """How to fit a series: with so many bands (K), and weights that halve every `memory` periods (m)."""

    bands: int
    memory: float


class Replay(NamedTuple):
    """What happened in each of the rows that were played: arrays [T]. `state` is the device's."""

    band: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array


@dataclass(frozen=True)
class Scenario:
    """A device, and the `values` [T] of a series at the rising steps `clock` [T]."""

    device: Device
    clock: Array
    values: Array
    cycle: Seasons

    def fit(self, rows: int, candidate: Candidate) -> Control:
        """The MDP that the first `rows` rows suggest."""
        return Control(self.device, fit_bands(self.clock[:rows], self.values[:rows], self.cycle, *candidate))

    def stretches(self, rows: range, refit: float) -> list[range]:
        """The rows, cut every `refit` periods."""
        elapsed = self.clock[rows.start : rows.stop] - self.clock[rows.start]
        stretch = np.floor(elapsed / (refit * self.cycle.period))
        cuts = rows.start + 1 + np.flatnonzero(np.diff(stretch))
        return [range(*ends) for ends in itertools.pairwise([rows.start, *cuts.tolist(), rows.stop])]

    def replay(self, rows: range, candidate: Candidate, refit: float, tick: Callable[[], object]) -> Replay:
        """Play the rows from the device's start. Every `refit` periods, fit to all earlier rows and call `tick`."""
        state = self.device.start
        parts = []
        for stretch in self.stretches(rows, refit):
            control = self.fit(stretch.start, candidate)
            policy = control.solve()
            for piece in self._pieces(stretch):
                parts.append(self._play(piece, control.bands, policy, state))
                state = int(parts[-1].next_state[-1])
            tick()
        return Replay(*map(np.concatenate, zip(*parts, strict=True)))

    def _play(self, rows: Array, fitted: Bands, policy: Array, state: int) -> Replay:
        """Follow a policy [N, K, S] over the rows [T], from `state`."""
        phase = self.clock[rows] % self.cycle.period
        known = rows if self.device.sees_value else rows - 1
        band = fitted.of(self.clock[known], self.values[known])

        # The device answers for every state at once, which is far quicker than asking it row by row.
        action = policy[phase, band]
        every_state = np.arange(len(self.device.states))
        next_state, reward = self.device(phase[:, None], every_state, action, self.values[rows, None])
        path = _walk(next_state, state)
        taken = (np.arange(rows.size), path)

        forbidden = reward[taken] == -np.inf
        if forbidden.any():
            row = forbidden.argmax()
            raise forbidden_by_value(self.device, path[row], action[row, path[row]])
        return Replay(band, path, action[taken], next_state[taken], reward[taken])

    def foresight(self, rows: range) -> Array:
        """The rewards [T] of the best actions for one who knows every value, by backward induction.

        The last state is worth nothing.
        """
        value = np.zeros(len(self.device.states))
        every_state = np.arange(value.size)
        best_next = np.empty((len(rows), value.size), np.int32)
        best_reward = np.empty((len(rows), value.size))
        for piece in reversed(self._pieces(rows)):
            next_state, reward = self.device.table(self.clock[piece] % self.cycle.period, self.values[piece])
            for k in reversed(range(piece.size)):
                q = reward[k] + value[next_state[k]]
                best = (every_state, q.argmax(axis=1))
                value = q[best]
                best_next[piece[k] - rows.start] = next_state[k][best]
                best_reward[piece[k] - rows.start] = reward[k][best]
        return best_reward[np.arange(len(rows)), _walk(best_next, self.device.start)]

    def _pieces(self, rows: range) -> list[Array]:
        length = max(1, _TABLE_ENTRIES // (len(self.device.states) * len(self.device.actions)))
        return [np.arange(first, min(first + length, rows.stop)) for first in rows[::length]]


def _walk(next_state: Array, state: int) -> Array:
    """The state [T] in each row, from `state` in the first, given the next state [T, S] from every state."""
    path = np.empty(len(next_state), np.int64)
    for row in range(len(next_state)):
        path[row] = state
        state = next_state[row, state]
    return path
