"""The steps on which periods are tested. Each is kept as the number of its outcome, in four bytes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..engines.statistics import Tally, Tape
from ..jit.kernels import inline, kernel
from ..jit.structs import pin

OUTCOME = np.dtype((np.record, [("pair", "i8"), ("state", "i8"), ("reward", "f8"), ("first", "i8")]))
"""What a step showed: s·A + a, the next state and the reward. first: the step that first showed it, counted from 0."""


class Stretch(NamedTuple):
    """Steps in a row."""

    start: int
    outcome: Array  # int32[steps]


class PhaseCounts(NamedTuple):
    """How often each outcome was seen at each phase of some period. Only those that were seen are listed."""

    phase: Array
    outcome: Array
    times: Array


class _Index(NamedTuple):
    """A hash table of the outcomes, which is never more than half full."""

    outcomes: Array  # OUTCOME[room]
    buckets: Array  # int32[2·room, a power of 2] 1 + the number of an outcome, or 0 if empty
    pairs: int  # S·A


@inline
def _bucket(index: _Index, pair: int, state: int, reward: float) -> int:
    """The bucket that holds this outcome, or else the empty one where it belongs."""
    last = index.buckets.size - 1
    scrambled = pair * 663_608_943 + state * 444_758_425 + int(reward * 999_999_937) * 786_033_569
    bucket = (scrambled >> 8) & last
    while index.buckets[bucket]:
        held = index.outcomes[index.buckets[bucket] - 1]
        if held.pair == pair and held.state == state and held.reward == reward:
            break
        bucket = (bucket + 1) & last
    return bucket


@kernel
def _fill_buckets(index: _Index, seen: int) -> None:
    for number in range(seen):
        outcome = index.outcomes[number]
        index.buckets[_bucket(index, outcome.pair, outcome.state, outcome.reward)] = number + 1


@kernel
def _number(index: _Index, seen: int, tape: Tape, start: int, numbers: Array) -> int:
    """Write the `numbers` of the tape's outcomes from step `start` on. Return how many outcomes have been seen."""
    for i in range(numbers.size):
        at = (start + i) & (tape.pair.size - 1)
        pair, state, reward = tape.pair[at] % index.pairs, tape.state[at], tape.reward[at]
        bucket = _bucket(index, pair, state, reward)
        if index.buckets[bucket] == 0:
            new = index.outcomes[seen]
            new.pair, new.state, new.reward, new.first = pair, state, reward, start + i
            seen += 1
            index.buckets[bucket] = seen
        numbers[i] = index.buckets[bucket] - 1
    return seen


class Tested:
    """All the tested steps of one run."""

    def __init__(self, states: int, actions: int) -> None:
        self.states, self.pairs = states, states * actions
        self._parts: dict[int, list[Array]] = {}  # of each stretch, by its start
        self._start = self._stop = 0  # of the latest stretch
        self._seen = 0
        self._index = _Index(np.zeros(0, OUTCOME), np.zeros(0, np.int32), self.pairs)

    @property
    def outcomes(self) -> Array:
        """OUTCOME[outcomes], in the order in which they were first seen."""
        return self._index.outcomes[: self._seen]

    @property
    def stretches(self) -> list[Stretch]:
        """The steps, in order. Parts that were added in a row are joined now, and not at each addition."""
        for start, parts in self._parts.items():
            if len(parts) > 1:
                self._parts[start] = [np.concatenate(parts)]
        return [Stretch(start, parts[0]) for start, parts in self._parts.items()]

    def add(self, tape: Tape, start: int, stop: int) -> None:
        """Copy the steps start … stop - 1 from the tape."""
        most = self._seen + stop - start
        if most > self._index.outcomes.size:
            self._grow(1 << most.bit_length())
        numbers = np.empty(stop - start, np.int32)
        self._seen = _number(self._pinned, self._seen, tape, start, numbers)
        if start > self._stop:
            self._start = start
        self._parts.setdefault(self._start, []).append(numbers)
        self._stop = stop

    def _grow(self, room: int) -> None:
        outcomes = np.zeros(room, OUTCOME)
        outcomes[: self._seen] = self.outcomes
        self._index = _Index(outcomes, np.zeros(2 * room, np.int32), self.pairs)
        self._pinned = pin(self._index)
        _fill_buckets(self._pinned, self._seen)

    def counts(self, period: int) -> PhaseCounts:
        """The counts by the phases of a period. They serve for its divisors too."""
        parts = []
        for start, outcome in self.stretches:
            phase = np.arange(start, start + outcome.size) % period
            parts.append(np.unique(phase * self._seen + outcome, return_counts=True))
        keys, count = map(np.concatenate, zip(*parts, strict=True))
        keys, place = np.unique(keys, return_inverse=True)
        return PhaseCounts(*np.divmod(keys, self._seen), np.bincount(place, count))

    def tally(self, period: int) -> Tally:
        """The steps as a learner with this period would have counted them."""
        phase, outcome, count = self.counts(period)
        seen, pairs = self.outcomes[outcome], period * self.pairs
        pair = phase * self.pairs + seen["pair"]
        transitions = sparse.csr_array((count, (pair, seen["state"])), (pairs, self.states))
        sums = np.bincount(pair, count * seen["reward"], pairs)
        means = sums / np.maximum(np.bincount(pair, count, pairs), 1)
        return Tally(transitions, sums, np.bincount(pair, count * (seen["reward"] - means[pair]) ** 2, pairs))
