"""The period of a log: whether knowing the phase helps to predict next states and rewards.

See docs/reference/logs.md.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array
from . import groups
from .steps import Steps
from .surprises import Split

STEPS_PER_CELL = 20  # with fewer, telling cells apart by a further detail costs more data than it removes noise
CORRELATED = 0.2  # the correlation of consecutive rewards above which their innovations are looked at too
MOST_CHECKED = 12  # candidates of a round that get a held-out check
_KEPT_BITS = 40  # of a reward's 53: what differs only in the rest is rounding

Splits = Callable[[int], Iterator[Split]]
"""From the period found so far, the ways to ask whether a multiple of it explains more, in the order to try them."""


class Evidence(NamedTuple):
    """`scores[M - 1]` for M = 1…K, and the periods of rewards and of transitions apart."""

    scores: Array
    of_rewards: int
    of_transitions: int


def weigh(steps: Steps, largest: int) -> Evidence:
    """Score the periods 1…`largest`."""
    pair = groups.numbered(steps.state * (int(steps.action.max()) + 1) + steps.action)
    with ThreadPoolExecutor(1) as beside:  # the two searches share nothing, and NumPy releases the GIL
        transitions = beside.submit(_search, _of_transitions(steps, pair), largest)
        parts = [_search(_of_rewards(steps, pair), largest), transitions.result()]
    return Evidence(_combined(parts, largest), *(max(part, key=part.__getitem__) for part in parts))


def price(factor: Array | int) -> Array:
    """Minus the log prior odds of a period `factor` times as long. They sum to less than 0.01 over all factors."""
    return np.log(100.0 * np.square(factor))


def _search(splits: Splits, largest: int) -> dict[int, float]:
    """Scores of some periods. Each round asks whether a multiple of the best so far explains what that leaves."""
    scores = {1: 0.0}
    base = 1
    while 2 * base <= largest:
        gains: dict[int, float] = {}
        for split in splits(base):
            for factor, gain in _gains(split, largest // base).items():
                gains[factor] = max(gain, gains.get(factor, gain))
            if max(gains.values(), default=0) > 0:
                break
        for factor, gain in gains.items():
            scores[base * factor] = max(scores[base] + gain, scores.get(base * factor, -np.inf))
        if max(gains.values(), default=0) <= 0:
            break
        base *= max(gains, key=gains.__getitem__)
    return scores


def _gains(split: Split, largest: int) -> dict[int, float]:
    """What some factors add to the score. The best is above 0 only if it predicts rows that it was not fitted to."""
    factors = np.array(split.shortlist(largest), np.int64)
    evidence = np.array([split.log_bayes_factor(factor) for factor in factors.tolist()])
    dispersion = 1.0
    checked: list[int] = []
    while factors.size:
        gains = np.minimum(evidence, evidence / dispersion) - price(factors)
        best = int(gains.argmax())
        if gains[best] <= 0 or best in checked:
            return dict(zip(factors.tolist(), gains.tolist(), strict=True))
        if len(checked) == MOST_CHECKED:  # one leader after another has failed, so none is trusted
            break
        checked.append(best)
        check = split.check(int(factors[best]))
        dispersion = max(dispersion, check.dispersion)
        if check.held_out_gain <= 0:
            evidence[best] = 0
    return {}


def _split(clock: Array, base: int, cell: Array, outcome: Array) -> Split:
    if (clock[1:] < clock[:-1]).any():  # several runs
        order = np.argsort(clock, kind="stable")
        return Split(clock[order] // base, cell[order], outcome[order])
    return Split(clock // base, cell, outcome)


def _cells(group: Array, clock: Array, base: int) -> Array:
    if base == 1:
        return groups.numbered(group)
    return groups.numbered(group * base + groups.remainder(clock, base))


def _refined(group: Array, detail: Array) -> Array:
    """The groups told apart by a detail too, if that leaves them enough steps."""
    finer = groups.numbered(group * (int(detail.max()) + 1) + detail)
    return finer if finer.size >= STEPS_PER_CELL * (finer.max() + 1) else group


def _of_transitions(steps: Steps, pair: Array) -> Splits:
    """A step's outcome is its next state."""
    known = steps.next_state >= 0
    clock = steps.clock[known]

    def splits(base: int) -> Iterator[Split]:
        if known.any():
            yield _split(clock, base, _cells(pair[known], clock, base), steps.next_state[known])

    return splits


def _of_rewards(steps: Steps, pair: Array) -> Splits:
    """A step's outcome is the quarter of its cell in which its reward lies, or else its innovation."""
    group = _refined(pair, steps.next_state + 1)
    fraction, exponent = np.frexp(steps.reward)
    reward = np.ldexp(np.round(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS)
    by_reward = np.argsort(reward)

    def splits(base: int) -> Iterator[Split]:
        cell = _cells(group, steps.clock, base)
        rank = groups.ranks(cell, reward, by_reward)
        yield _split(steps.clock, base, cell, _quarters(cell, rank))

        rows, innovation = _innovations(steps.clock, rank)
        if rows.size:
            # How much is new depends on what the step before revealed, which a periodic rule would make periodic.
            cell = _cells(_refined(group[rows], pair[rows - 1]), steps.clock[rows], base)
            rank = groups.ranks(cell, innovation, np.argsort(innovation))
            yield _split(steps.clock[rows], base, cell, _quarters(cell, rank))

    return splits


def _quarters(cell: Array, rank: Array) -> Array:
    """Bins 0…3: each cell is halved, and each half again, with ties kept together.

    So where most rewards are 0, the others still get two bins.
    """
    upper = rank > 0.5
    half = 2 * cell + upper
    return 2 * upper + (rank > groups.means(half, rank)[half])


def _innovations(clock: Array, rank: Array) -> tuple[Array, Array]:
    """Steps, and their rewards' normal scores less what the step before predicts. None, if that is little."""
    score = special.ndtri(rank)
    rows = 1 + np.flatnonzero((np.diff(clock) == 1) & (score[:-1] != 0))  # a constant reward predicts nothing
    before = score[rows - 1]
    slope = score[rows] @ before / (before @ before or 1)
    if abs(slope) < CORRELATED:
        return rows[:0], before[:0]
    return rows, score[rows] - slope * before


def _combined(parts: Sequence[dict[int, float]], largest: int) -> Array:
    """Each part takes the best of a candidate's divisors. A candidate longer than those need pays for its length."""
    best = np.zeros((len(parts), largest))
    divisor = np.ones((len(parts), largest), np.int64)
    for k, part in enumerate(parts):
        for period in sorted(part, key=part.__getitem__):
            if part[period] > 0:
                multiples = slice(period - 1, None, period)
                best[k, multiples] = part[period]
                divisor[k, multiples] = period
    total = best.sum(axis=0)
    surplus = np.arange(1, largest + 1) // np.lcm.reduce(divisor)
    scores = total - np.where(surplus > 1, price(surplus), 0)
    for k, part in enumerate(parts):  # a candidate that nearly earned its price stays close
        for period, score in part.items():
            scores[period - 1] = max(scores[period - 1], total[period - 1] - best[k, period - 1] + score)
    return scores
