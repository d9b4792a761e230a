"""The search of one run: which steps are tested, when the period in use is judged, and what takes its place."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engines.order import NEVER
from .evidence import Channel, channels, code, fit, margin
from .rivals import rivals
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


class Terms(NamedTuple):
    """What the searches of all runs have in common."""

    first: int  # the period to start with
    longest: int  # to turn to
    playable: Callable[[int], bool]  # whether a period can be turned to at all
    delta: float  # the chance that a true period may ever be refuted
    horizon: int


class _Trial(NamedTuple):
    """A rival's case against the divisors of `joint`."""

    joint: int
    channels: list[Channel]
    counts: Counts  # by the phases of `joint`
    bars: list[float]  # for each channel: the rival's code, less its margin

    def refutes(self, period: int) -> bool:
        fits = [fit(channel, self.counts, period) for channel in self.channels]
        return bool(np.less(fits, self.bars).any())

    def total_code(self, period: int) -> float:
        return sum(code(channel, self.counts, period) for channel in self.channels)


class Search:
    """`period` is the one to plan with, and `misfit` says that the latest round refuted it and found no other."""

    def __init__(self, states: int, actions: int, terms: Terms) -> None:
        self.terms = terms
        self.period, self.misfit = terms.first, False
        self.tested = Tested(states, actions)
        self._rng = np.random.default_rng(0)  # it only scrambles symbols, so every run may have the same
        self.round = Round(0, 0, 0)
        self._open_round(in_doubt=False)

    def _open_round(self, in_doubt: bool) -> None:
        self.round = next_round(self.round, self.tested.pairs, in_doubt)
        if self.round.stop >= self.terms.horizon:  # its verdict would come too late
            self.round = _NO_ROUND

    def judge(self) -> None:
        """End the round, whose steps have all been added to `tested`, and open the next."""
        limit = longest_rival(self.round.tested)
        both = channels(self.tested.outcomes)
        self.misfit = in_doubt = False
        for channel in both:
            picked = rivals(self.tested, channel, self.period, limit, self._rng)
            if not picked:
                continue
            rival = max(picked, key=lambda period: code(channel, self.tested.counts(period), period))
            trial = self._trial(rival, both)
            in_doubt |= trial.joint <= self.terms.longest
            if trial.refutes(self.period):
                self._replace(trial, limit)
        self._open_round(in_doubt)

    def _trial(self, rival: int, both: list[Channel]) -> _Trial:
        """The rival may explain all that the period in use does, or only the rest, so their joint period runs too."""
        joint = math.lcm(self.period, rival)
        counts = self.tested.counts(joint)
        bars = [
            max(code(channel, counts, period) - margin(period, self.terms.delta) for period in {rival, joint})
            for channel in both
        ]
        return _Trial(joint, both, counts, bars)

    def _replace(self, trial: _Trial, limit: int) -> None:
        """Turn to the shortest divisor of the joint period that is not refuted, or else to that with the best code."""
        lengths = np.arange(1, min(max(limit, self.period), self.terms.longest) + 1)
        candidates = list(filter(self.terms.playable, lengths[trial.joint % lengths == 0].tolist()))
        for candidate in candidates:
            if not trial.refutes(candidate):
                self.period, self.misfit = candidate, False
                return
        self.period, self.misfit = max(candidates, key=trial.total_code), True
