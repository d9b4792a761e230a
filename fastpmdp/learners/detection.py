"""`restart=detect`: the project's own test for a change, which keeps to δ however long it runs.

With a steps since the last restart, play pauses after every ⌈8√a⌉ steps. Pause j keeps the counts as *mark* j, for
4·2^z pauses, where 2^z is the largest power of two that divides j. Each pair has two vectors of counts: (Σr, n - Σr),
and its next states. If one was b at mark j and is c now, the evidence of a change is

    ln KT(b) + ln KT(c - b) - ln ML(c),

where KT is a sequence's probability under the Dirichlet(½) mixture, and ML its largest under any one law. The learner
restarts when any evidence exceeds ln(2·pairs·j(j + 1)/δ). docs/changing.md has the argument.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.statistics import Statistics, counts_of
from ..jit.kernels import Record, fields, helper, inline, kernel, record
from ..jit.structs import pin

SPACING = 8  # times √a: the steps between two pauses
_ALIVE = 2  # marks of each z: they come every 2·2^z pauses, and stay for 4·2^z
_STIRLING = 1e6  # from this count on the series is more exact than a difference of huge logarithms
_HALF_LOG_2PI, _HALF_LOG_PI = math.log(2 * math.pi) / 2, math.log(math.pi) / 2
_STATE = fields("origin pauses", "level")  # level: ln(2·pairs/δ)


class Detector(NamedTuple):
    """Row 0 of the copies is the start, and so a history, which is not tested. The marks follow."""

    stats: Statistics
    state: Record
    number: Array  # int64[copies] each mark's j, or 0 for none
    level: Array  # [copies] the evidence that it must exceed
    visits: Array  # int64[copies, pairs]
    reward_sums: Array  # [copies, pairs]
    counts: Array  # [copies, as `stats.counts`]
    before: Array  # [max(2, S)] scratch: b
    after: Array  # the same: c - b


def most_marks(horizon: int) -> int:
    """With the start. From pause to pause √a grows by more than 2, so a run has fewer than √T/2 + 1."""
    return 1 + _ALIVE * (math.isqrt(horizon) // 2 + 1).bit_length()


def new_detector(stats: Statistics, delta: float, horizon: int) -> Detector:
    copies, pairs = most_marks(horizon), stats.visits.size
    before, after = np.zeros((2, max(2, stats.shape[1])))
    detector = Detector(
        stats=stats,
        state=record(_STATE, level=math.log(2 * pairs / delta)),
        number=np.zeros(copies, np.int64),
        level=np.zeros(copies),
        visits=np.zeros((copies, pairs), np.int64),
        reward_sums=np.zeros((copies, pairs)),
        counts=np.zeros((copies, stats.counts.size)),
        before=before,
        after=after,
    )
    return pin(detector)


@helper
def _keep(detector: Detector, copy: int) -> None:
    stats = detector.stats
    for pair in range(stats.visits.size):
        detector.visits[copy, pair] = stats.visits[pair]
        detector.reward_sums[copy, pair] = stats.reward_sums[pair]
    for k in range(stats.counts.size):
        detector.counts[copy, k] = stats.counts[k]


@kernel
def begin(detector: Detector, t: int) -> int:
    """Start the test after t steps. Return the t of the first pause."""
    detector.state.origin, detector.state.pauses = t, 0
    for copy in range(detector.number.size):
        detector.number[copy] = 0
    _keep(detector, 0)
    return t + SPACING


@kernel
def pause(detector: Detector, t: int) -> int:
    """Test every mark, and make a new one. Return the t of the next pause or, if there has been a change, this one."""
    for mark in range(1, detector.number.size):
        if detector.number[mark] and _shows_change(detector, mark):
            return t

    state = detector.state
    j = state.pauses = state.pauses + 1
    z = 0
    while not j >> z & 1:
        z += 1
    mark = 1 + _ALIVE * z + (j >> (z + 1)) % _ALIVE  # that of j - 4·2^z, which is dropped
    detector.number[mark] = j
    detector.level[mark] = state.level + math.log(j * (j + 1.0))
    _keep(detector, mark)
    return t + math.ceil(SPACING * math.sqrt(t - state.origin))


@inline
def _shows_change(detector: Detector, mark: int) -> bool:
    stats, level = detector.stats, detector.level[mark]
    before, after = detector.before, detector.after
    for pair in range(stats.visits.size):
        earlier = detector.visits[mark, pair] - detector.visits[0, pair]
        later = stats.visits[pair] - detector.visits[mark, pair]
        if earlier == 0 or later == 0:  # the evidence is then at most 0
            continue

        before[0] = min(detector.reward_sums[mark, pair] - detector.reward_sums[0, pair], earlier)
        after[0] = min(stats.reward_sums[pair] - detector.reward_sums[mark, pair], later)
        before[1], after[1] = earlier - before[0], later - after[0]
        if exceeds(before[:2], after[:2], 2, level):
            return True

        listed = 0
        start, stop, stride = counts_of(stats, pair)
        for k in range(start, stop, stride):
            before[listed] = detector.counts[mark, k] - detector.counts[0, k]
            after[listed] = stats.counts[k] - detector.counts[mark, k]
            listed += 1
        if exceeds(before[:listed], after[:listed], stats.shape[1], level):
            return True
    return False


@inline
def exceeds(before: Array, after: Array, outcomes: int, level: float) -> bool:
    """Whether the evidence is above a level. Counts of 0 may be left out of the two vectors, among so many `outcomes`.

    The evidence is the log likelihood ratio of the two parts against the whole, less each part's `_price`. That ratio
    is at most Pearson's χ², which needs no logarithm and settles nearly every test.
    """
    m = n = 0.0
    for k in range(before.size):
        m += before[k]
        n += after[k]
    pearson = 0.0
    for k in range(before.size):
        if before[k] + after[k] > 0:
            pearson += (before[k] * n - after[k] * m) ** 2 / (before[k] + after[k])
    pearson /= m * n
    if pearson <= level:
        return False
    least_prices = _price_of_sum(m, outcomes) + _price_of_sum(n, outcomes) - before.size * math.log(2)
    return pearson - least_prices > level and evidence(before, after, m, n, outcomes) > level


@helper
def evidence(before: Array, after: Array, m: float, n: float, outcomes: int) -> float:
    """ln KT(before) + ln KT(after) - ln ML(before + after), for counts that sum to m and n, up to 1e15."""
    ratio = 0.0
    for k in range(before.size):
        share = (before[k] + after[k]) / (m + n)
        ratio += _deviance(before[k], m * share) + _deviance(after[k], n * share)
    return ratio - _price(before, m, outcomes) - _price(after, n, outcomes)


@inline
def _deviance(count: float, expected: float) -> float:
    """count·ln(count/expected) - (count - expected). The last terms sum to 0, and take the rounding with them."""
    return count * math.log1p((count - expected) / expected) - (count - expected) if count > 0 else expected


@helper
def _price(counts: Array, total: float, outcomes: int) -> float:
    """ln ML - ln KT: what the mixture pays for not knowing the law. Each count takes off less than ½ ln 2."""
    price = _price_of_sum(total, outcomes)
    for count in counts:
        price -= _excess(count, 0.5) - _HALF_LOG_PI
    return price


@inline
def _price_of_sum(total: float, outcomes: int) -> float:
    return _excess(total, outcomes / 2) - math.lgamma(outcomes / 2)


@helper
def _excess(x: float, a: float) -> float:
    """ln Γ(x + a) - (x ln x - x)."""
    if x >= _STIRLING:
        return (a - 0.5) * math.log(x) + (x + a - 0.5) * math.log1p(a / x) - a + _HALF_LOG_2PI + 1 / (12 * (x + a))
    return math.lgamma(x + a) + x - (x * math.log(x) if x > 0 else 0.0)
