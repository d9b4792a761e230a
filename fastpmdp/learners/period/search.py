"""The search of one run: which steps are tested, when the period in use is judged, and what takes its place."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engines.order import NEVER
from .evidence import Channel, channels, code, fit, margin
from .rivals import rival
from .tested import Counts, Tested

_FIRST_ROUND = 32  # steps
_GROWTH = math.sqrt(2)  # of the tested steps, in a round: less finds the period sooner, at more cost
_OPENING, _OPENING_PER_PAIR = 2**20, 2**13  # every step is tested at first: so many, and more for each (s, a)
_MOST_IN_A_ROW = 2**23  # tested steps, after which rounds no longer follow each other at once
_SLOWING = 8  # after the opening, t grows as this power of the tested steps
# The memory in bytes, at most, for each tested step, each step of the latest stretch, and each count.
_STEP_BYTES, _LATEST_STEP_BYTES, _COUNT_BYTES = 4, 48, 150


class Round(NamedTuple):
    """The steps start … stop - 1 are tested, and then the period is judged."""

    start: int
    stop: int
    tested: int  # in this round and all before it


_NO_ROUND = Round(NEVER, NEVER, 0)


def _opening(pairs: int) -> int:
    return min(_OPENING + _OPENING_PER_PAIR * pairs, _MOST_IN_A_ROW)


def next_round(last: Round, pairs: int, in_doubt: bool) -> Round:
    """The round after `last`, on a model with S·A = `pairs`. While the period is `in_doubt`, it follows at once."""
    tested = max(_FIRST_ROUND, int(last.tested * _GROWTH))
    steps = tested - last.tested
    start = last.stop
    if not (in_doubt and tested <= _MOST_IN_A_ROW):
        due = int(_opening(pairs) * (tested / _opening(pairs)) ** _SLOWING)
        start = max(start, due - steps)
    return Round(start, start + steps, tested)


def longest_rival(tested: int) -> int:
    """The longest period that is tried after so many tested steps. It grows without bound."""
    return min(tested // 4, 16 * math.isqrt(tested))


def search_bytes(pairs: int, horizon: int, counts: int) -> int:
    """The memory of a search that can meet so many distinct (phase, outcome), at most."""
    due = _opening(pairs) * (horizon / _opening(pairs)) ** (1 / _SLOWING)
    tested = min(horizon, max(due, _MOST_IN_A_ROW))
    stretch = min(horizon, max(due * (1 - 1 / _GROWTH), _MOST_IN_A_ROW))
    return int(_STEP_BYTES * tested + _LATEST_STEP_BYTES * stretch + _COUNT_BYTES * min(counts, tested))


class Search:
    """`period` is the one to plan with, and `misfit` says that the latest round refuted it and found no other.

    It starts from the M of `shape`, which is (M, S, A), and turns only to periods that are `usable`.
    """

    def __init__(self, shape: tuple[int, int, int], horizon: int, delta: float, usable: Callable[[int], bool]) -> None:
        self.period, states, actions = shape
        self.misfit = False
        self.horizon, self.delta, self.usable = horizon, delta, usable
        self.tested = Tested(states, actions)
        self._rng = np.random.default_rng(0)  # it only scrambles symbols, so every run may have the same
        self.round = Round(0, 0, 0)
        self._open_round(in_doubt=False)

    def _open_round(self, in_doubt: bool) -> None:
        self.round = next_round(self.round, self.tested.pairs, in_doubt)
        if self.round.stop >= self.horizon:  # its verdict would come too late
            self.round = _NO_ROUND

    def judge(self) -> None:
        """End the round, whose steps have all been added to `tested`, and open the next."""
        limit = longest_rival(self.round.tested)
        self.misfit = in_doubt = False
        both = channels(self.tested.outcomes)
        for channel in both:
            other = rival(self.tested, channel, self.period, limit, self._rng)
            if other is None:
                continue
            # The rival may explain all that the period in use does, or only the rest, as a week does beside a day.
            joint = math.lcm(self.period, other)
            in_doubt |= self.usable(joint)
            counts = self.tested.counts(joint)
            bars = [max(code(each, counts, k) - margin(k, self.delta) for k in {other, joint}) for each in both]
            if _is_refuted(self.period, both, counts, bars):
                self._replace(joint, limit, both, counts, bars)
        self._open_round(in_doubt)

    def _replace(self, joint: int, limit: int, both: list[Channel], counts: Counts, bars: list[float]) -> None:
        """Turn to the shortest divisor of `joint` that is not refuted, or else to the one with the best code."""
        lengths = np.arange(1, max(limit, self.period) + 1)
        candidates = [m for m in lengths[joint % lengths == 0].tolist() if self.usable(m)]
        for candidate in candidates:
            if not _is_refuted(candidate, both, counts, bars):
                self.period, self.misfit = candidate, False
                return
        self.period = max(candidates, key=lambda m: sum(code(channel, counts, m) for channel in both))
        self.misfit = True


def _is_refuted(period: int, both: list[Channel], counts: Counts, bars: list[float]) -> bool:
    return any(fit(channel, counts, period) < bar for channel, bar in zip(both, bars, strict=True))
