"""Playing a device on the real values of a series: by policies fitted to earlier rows, or with perfect foresight."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .devices import Device, Response
from .fitting import Bands, Candidate, Control, Seasons, best_actions, fit_bands, forbidden_by_value

_TABLE_ENTRIES = 2**18  # how many outcomes the device is asked for at once, which bounds the memory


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

    def fit(self, rows: int, candidate: Candidate, ranks: Array) -> Control:
        """The MDP that the first `rows` rows suggest."""
        return Control(self.device, fit_bands(self.clock[:rows], self.values[:rows], self.cycle, candidate), ranks)

    def stretches(self, rows: range, refit: float) -> list[range]:
        """The rows, cut every `refit` periods."""
        elapsed = self.clock[rows.start : rows.stop] - self.clock[rows.start]
        stretch = np.floor(elapsed / (refit * self.cycle.period))
        cuts = rows.start + 1 + np.flatnonzero(np.diff(stretch))
        return [range(*ends) for ends in itertools.pairwise([rows.start, *cuts.tolist(), rows.stop])]

    def replay(
        self, rows: range, candidate: Candidate, refit: float, ranks: Array, tick: Callable[[], object]
    ) -> Replay:
        """Play the rows from the device's start. Every `refit` periods, fit to all earlier rows and call `tick`."""
        state = self.device.start
        parts = []
        for stretch in self.stretches(rows, refit):
            control = self.fit(stretch.start, candidate, ranks)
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

    def foresight(self, rows: range, ranks: Array) -> Array:
        """The rewards [T] of the best actions for one who knows every value."""
        best_next = np.empty((len(rows), len(self.device.states)), np.int32)
        best_reward = np.empty(best_next.shape)
        for piece, phase, (next_state, reward), q in self._hindsight(rows):
            best = best_actions(q, ranks[phase])[..., None]
            best_next[piece - rows.start] = np.take_along_axis(next_state, best, axis=2)[..., 0]
            best_reward[piece - rows.start] = np.take_along_axis(reward, best, axis=2)[..., 0]
        return best_reward[np.arange(len(rows)), _walk(best_next, self.device.start)]

    def ranks(self, rows: int) -> Array:
        """int[N, S, A]: how the first `rows` rows rank the actions, from 0 for the worst. This settles every tie.

        The better action was worth more in hindsight, or else paid sooner, or else led to a lower state. What a
        phase's own rows leave open, those of all phases decide, and only then the order of the actions.
        """
        totals = np.zeros((3, self.cycle.period, len(self.device.states), len(self.device.actions)))
        for _, phase, (next_state, reward), q in self._hindsight(range(rows)):
            for total, merit in zip(totals, (-1.0 * next_state, reward, q), strict=True):
                np.add.at(total, phase, merit)
        overall = totals.sum(axis=1, keepdims=True)
        keys = np.broadcast_arrays(-np.arange(len(self.device.actions)), *overall, *totals)  # the last comes first
        return np.lexsort(keys).argsort()

    def _hindsight(self, rows: range) -> Iterator[tuple[Array, Array, Response, Array]]:
        """Backward induction on the real values, in which the last state is worth nothing.

        From the last piece to the first: its rows and phases [T], and the actions' outcomes and values [T, S, A].
        """
        value = np.zeros(len(self.device.states))
        for piece in reversed(self._pieces(rows)):
            phase = self.clock[piece] % self.cycle.period
            table = self.device.table(phase, self.values[piece])
            q = np.empty(table.reward.shape)
            for row in reversed(range(piece.size)):
                q[row] = table.reward[row] + value[table.next_state[row]]
                value = q[row].max(axis=1)
            yield piece, phase, table, q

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
