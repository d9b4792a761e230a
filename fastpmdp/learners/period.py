"""Finding the period from the steps that were played: a sequential test on each candidate M = 1 … K.

For each, `fit` is the log-likelihood of the best model of that period in hindsight, and `code` is that of Krichevsky
and Trofimov's mixture. A candidate is dropped once any code exceeds its fit by ln(K/δ), which befalls a true period
with chance at most δ (docs/learners.md has the argument).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..engines.slots import Tally
from ..engines.statistics import Tape
from ..inputs import memory
from ..jit.kernels import Record, fields, inline, kernel, record, signed
from ..jit.structs import pin

_SAME = 1e-9  # rewards in [0, 1] that differ by less are one value, to rounding
_GROWTH = 1 + 1 / 16  # of the tested steps between two tests: less finds the period sooner, at more cost
_SLOWING = 1 / 8  # once not all steps are tested, their number grows as this power of t
_STATE = fields("kinds graded")  # kinds: of transition seen. graded: a reward was neither 0 nor 1
_REWARDS = fields("", "total squares low high")


class _Counts(NamedTuple):
    """Only candidates above K/2 are counted, side by side in columns. The others are sums of those."""

    state: Record
    periods: Array  # int64[c] those candidates
    first: Array  # int64[c] the column of each one's phase 0
    column: Array  # int64[c] scratch
    kind_of: Array  # int32[S·A, S] 1 + the row of each transition (s, a, s') that was seen
    kinds: Array  # int64[capacity] each row's (s·A + a)·S + s'
    moves: Array  # int32[capacity, columns]
    rewards: Array  # _REWARDS[S·A, columns]


@kernel
def _count(counts: _Counts, tape: Tape, start: int, stop: int) -> int:
    """Add the steps start … stop - 1 of the tape. Return where it stopped, which is sooner if the rows are full."""
    (pairs, states), column = counts.kind_of.shape, counts.column
    for i in range(column.size):
        column[i] = counts.first[i] + start % counts.periods[i]
    for t in range(start, stop):
        at = np.uint64(t & (tape.pair.size - 1))
        pair, state, reward = np.uint32(tape.pair[at]) % np.uint32(pairs), np.uint64(tape.state[at]), tape.reward[at]
        if counts.kind_of[pair, state] == 0:
            if counts.state.kinds == counts.kinds.size:
                return t
            counts.kinds[counts.state.kinds] = signed(pair) * states + signed(state)
            counts.kind_of[pair, state] = counts.state.kinds = counts.state.kinds + 1
        counts.state.graded |= (reward > 0) & (reward < 1)
        moves, rewards = counts.moves[np.uint64(counts.kind_of[pair, state] - 1)], counts.rewards[pair]
        for i in range(column.size):
            j = column[i]
            moves[np.uint64(j)] += 1
            sums = rewards[np.uint64(j)]
            sums.total += reward
            sums.squares += reward * reward
            sums.low, sums.high = (
                (reward if reward < sums.low else sums.low),
                (reward if reward > sums.high else sums.high),
            )
            column[i] = j + 1 if j + 1 < counts.first[i] + counts.periods[i] else counts.first[i]
    return stop


@inline
def _entropy_term(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0


@kernel
def _score(counts: _Counts, period: int, first: int, stop: int, visits: Array) -> tuple[float, float, float]:
    """One of `PeriodTest.scores`, from the columns first … stop - 1 of a multiple of the period."""
    (pairs, states), half = counts.kind_of.shape, math.lgamma(0.5)
    fit = code = spread = 0.0
    for phase in range(period):
        for pair in range(pairs):
            visits[pair] = 0.0
        for row in range(counts.state.kinds):
            count = 0.0
            for j in range(first + phase, stop, period):
                count += counts.moves[row, j]
            if count:
                visits[counts.kinds[row] // states] += count
                fit, code = fit + _entropy_term(count), code + math.lgamma(count + 0.5) - half
        for pair in range(pairs):
            n, wins, low, high = visits[pair], 0.0, np.inf, -np.inf
            if n:
                for j in range(first + phase, stop, period):
                    sums = counts.rewards[pair, j]
                    wins, low, high = wins + sums.total, min(low, sums.low), max(high, sums.high)
                losses, spread = max(0.0, n - wins), max(spread, high - low)
                fit += _entropy_term(wins) + _entropy_term(losses) - 2 * _entropy_term(n)
                code += math.lgamma(states / 2) - math.lgamma(n + states / 2)
                code += math.lgamma(wins + 0.5) + math.lgamma(losses + 0.5) - math.lgamma(n + 1) - 2 * half
    return fit, code, spread


def search_bytes(states: int, actions: int, longest: int, kinds: int) -> int:
    """The memory of a `PeriodTest` that sees this many kinds of transition."""
    return (3 * longest**2 // 8 + longest) * (32 * states * actions + 12 * kinds) + 4 * states**2 * actions


class PeriodTest:
    """The candidates of one run. `period` is the one to plan with, and `misfit` says that all were dropped."""

    def __init__(self, states: int, actions: int, longest: int, delta: float, possible: list[int]) -> None:
        self.longest, self.threshold = longest, math.log(longest / delta)
        self.possible, self.left, self.period = possible, list(possible), possible[0]
        self.tested = self.judged = 0
        self.all_until = min(2**26, 2**21 + 1000 * longest * states * actions)
        periods = np.arange(longest // 2 + 1, longest + 1)
        rewards = np.zeros((states * actions, periods.sum()), _REWARDS)
        rewards["low"], rewards["high"] = np.inf, -np.inf
        kind_of, moves = np.zeros((states * actions, states), np.int32), np.zeros((0, periods.sum()), np.int32)
        columns = (periods, np.cumsum(periods) - periods, np.zeros_like(periods))
        self.counts = _Counts(record(_STATE), *columns, kind_of, np.zeros(0, np.int64), moves, rewards)
        self._grow()

    @property
    def misfit(self) -> bool:
        return not self.left

    def _grow(self) -> None:
        more = max(16, self.counts.kinds.size)
        memory.require(8 * more * self.counts.moves.shape[1], "the search for the period")
        moves, kinds = np.pad(self.counts.moves, ((0, more), (0, 0))), np.pad(self.counts.kinds, (0, more))
        self.counts = self.counts._replace(moves=moves, kinds=kinds)
        self.pinned = pin(self.counts)

    def tests_until(self, t: int) -> int:
        """The end of the stretch to test, in an episode that follows t steps. It is chosen before it is played."""
        return max(self.all_until, t + int(self.all_until * (2 * t / self.all_until) ** _SLOWING) - self.tested)

    def add(self, tape: Tape, start: int, stop: int) -> None:
        self.tested += stop - start
        while (start := _count(self.pinned, tape, start, stop)) < stop:  # each pass doubles the rows
            self._grow()

    def _columns(self, period: int) -> tuple[int, int]:
        multiple = self.longest // period * period
        first = int(self.counts.first[multiple - self.longest // 2 - 1])
        return first, first + multiple

    def scores(self) -> dict[int, tuple[float, float, float]]:
        """Each candidate's fit and code, and the widest spread of rewards within one of its pairs."""
        visits = np.empty(len(self.counts.kind_of))
        return {m: _score(self.pinned, m, *self._columns(m), visits) for m in range(1, self.longest + 1)}

    def judge(self) -> int:
        """Drop the candidates that the steps so far refute, and return the period to plan with."""
        if self.tested > self.judged * _GROWTH:
            self.judged, scores = self.tested, self.scores()
            best = max(code for _, code, _ in scores.values())
            # A reward is its mean, or else 0 or 1. Once one lay between those, a pair with two values is not one pair.
            widest = _SAME if self.counts.state["graded"] else math.inf
            self.left = [m for m in self.left if best - scores[m][0] <= self.threshold and scores[m][2] <= widest]
            self.period = self.left[0] if self.left else max(self.possible, key=lambda m: scores[m][1])
        return self.period

    def tally(self) -> Tally:
        """The tested steps by the pairs of `period`."""
        counts, period, columns = self.counts, self.period, slice(*self._columns(self.period))
        (pairs, states), seen = counts.kind_of.shape, counts.state["kinds"]
        moves = counts.moves[:seen, columns].reshape(seen, (columns.stop - columns.start) // period, period).sum(axis=1)
        row, phase = np.nonzero(moves)
        pair, state = np.divmod(counts.kinds[row], states)
        transitions = sparse.csr_array((moves[row, phase], (phase * pairs + pair, state)), (period * pairs, states))
        rewards = counts.rewards[:, columns].reshape(pairs, -1, period)
        total, squares = (rewards[name].sum(axis=1).T.ravel() for name in ("total", "squares"))
        varied = (rewards["high"].max(axis=1) > rewards["low"].min(axis=1)).T.ravel()
        scatter = np.maximum(squares - total**2 / np.maximum(transitions.sum(axis=1), 1), 0) * varied
        return Tally(transitions, total, scatter)
