"""The period of a log: whether knowing the phase helps to predict next states and rewards.

`PeriodSearch` chooses among the candidates and says what is in doubt. `weigh` scores them, by asking each `Split`
whether its outcomes depend on the phase. See docs/reference/logs.md.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft, special

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from .reading import Log
from .steps import Steps, correlation_factor, group_means, numbered

MAX_PERIOD = 10**6
LONGEST_DEFAULT = 10_080  # a week of minutes
REPEATS = 3  # of a period, and of each (phase, state), for a log to support it
CLEAR = math.log(20)  # a lead in score that leaves no doubt
STEPS_PER_PAIR = 100  # with fewer, finding no period is no sign that there is none

CONCENTRATIONS = 4.0 ** np.arange(-2, 6)  # α: from phases that have nothing in common to phases that barely differ
BUDGET = 2 * 10**6  # rows times factors that are scored; it trades time against trust in the shortlist
FEWEST_SCORED = 4
WINDOWS = 12  # correlation is looked for within a window of this share of the log
_SPARSEST = 8  # the FFT sees at most this many cycles a row
_FEWEST_ECHOES = 8  # of the largest factor, if the log is that long
_ROUNDING = 1e-9

STEPS_PER_CELL = 20  # with fewer, telling cells apart by a further detail costs more data than it removes noise
CORRELATED = 0.2  # the correlation of consecutive rewards above which their innovations are looked at too
MOST_CHECKED = 12  # candidates of a round that get a held-out check
_KEPT_BITS = 40  # of a reward's 53: what differs only in the rest is rounding


class Evidence(NamedTuple):
    """`scores[M - 1]` for M = 1…K, and the periods of rewards and of transitions apart."""

    scores: Array
    of_rewards: int
    of_transitions: int


def checked_period(period: int | str | None) -> int | None:
    """A user's period, or None if it is to be found."""
    if period is None or (isinstance(period, str) and period == "unknown"):
        return None
    if isinstance(period, str):
        raise InputError(f'period must be a whole number or "unknown", not {checks.shown(period)}')
    return checks.whole("period", period, high=MAX_PERIOD)


class PeriodSearch:
    """The period of a log's steps, up to `largest`. One that is `given`, or that a phase column gives, is kept.

    The candidates are weighed only when something depends on them, since that takes as long as all the rest.
    """

    def __init__(self, log: Log, steps: Steps, given: int | None = None, largest: int | None = None) -> None:
        if given:
            log.time.require_fit(given)
        labelled = len(log.time.phases)
        if labelled:
            given = given or labelled
            if labelled % given:
                raise InputError(f"its phase column has {labelled} phases, which does not fit period {given}")
            largest = labelled
        elif largest is None:
            span = int(np.ptp(steps.clock)) + 1
            supported = min(span // REPEATS, len(steps) // (REPEATS * len(log.states)), LONGEST_DEFAULT)
            largest = max(supported, given or 1)
        self.log = log
        self.steps = steps
        self.given = given
        self.largest = largest

    @cached_property
    def _weighed(self) -> Evidence:
        return weigh(_one_at_a_time(self.log, self.steps), self.largest)

    @cached_property
    def evidence(self) -> dict[int, float]:
        """The score of each candidate."""
        labelled = len(self.log.time.phases)
        scores = enumerate(self._weighed.scores.tolist(), 1)
        return {period: score for period, score in scores if not labelled or labelled % period == 0}

    @property
    def best(self) -> int:
        return max(self.evidence, key=self.evidence.__getitem__)

    @property
    def period(self) -> int:
        return self.given or self.best

    def doubts(self) -> list[str]:
        """What speaks against `period`, in words."""
        if self.given is None:
            return _doubts(self.log, self._weighed, self.evidence, self.best)
        if self.given % self.best and self.evidence[self.best] - self.evidence[self.given] > CLEAR:
            return [f"Period {self.given} is in doubt: the log points to period {self.best}."]
        return []


def _one_at_a_time(log: Log, steps: Steps) -> Steps:
    """One step for each time and pair. Units that run side by side share their luck, which is no sign of a period."""
    side_by_side = log.time.every is not None or "step" not in log.columns
    if not side_by_side or (np.diff(steps.clock) >= 0).all():
        return steps
    order = np.lexsort((steps.action, steps.state, steps.clock))
    keys = np.array([steps.clock, steps.state, steps.action])[:, order]
    first = np.r_[True, np.diff(keys).any(axis=0)]
    return steps[np.sort(order[first])]


def _doubts(log: Log, weighed: Evidence, evidence: dict[int, float], best: int) -> list[str]:
    largest = len(evidence)
    doubts = []
    both = math.lcm(weighed.of_rewards, weighed.of_transitions)
    second = max((period for period in evidence if period != best), key=evidence.__getitem__, default=None)
    if both > largest:
        doubts.append(
            f"The period is in doubt: rewards repeat every {weighed.of_rewards} steps and transitions every "
            f"{weighed.of_transitions}, which needs period {both}, but only periods up to {largest} were tried."
        )
    elif second is not None and evidence[best] - evidence[second] < CLEAR:
        doubts.append(f"The period is in doubt: {second} fits almost as well as {best}.")

    if best == 1:
        rows = log.reward.size
        if rows < STEPS_PER_PAIR * len(log.states) * len(log.actions):
            doubts.append(
                f"The period is in doubt: {rows:,} steps are too few to show a weak or a long one, so 1 was taken."
            )
        else:
            doubts.append(f"No period up to {largest:,} shows in the log, so the model is stationary.")
    return doubts


class Trust(NamedTuple):
    """Whether a factor's evidence can be trusted."""

    dispersion: float  # how many steps say as much as one independent step would; at least 1
    held_out_gain: float  # the nats that the phase gains when each half of the log predicts the other, at the best α


class Split:
    """Steps in cells, each with an outcome, and whether that also depends on `cycle` modulo some factor.

    All three are whole numbers [T], in time order. Cells are numbered from 0 without a gap. An *entry* is a cell
    with one of its outcomes, and `share` [entries] is how often the cell has that outcome.
    """

    def __init__(self, cycle: Array, cell: Array, outcome: Array) -> None:
        self.cycle = cycle
        kinds = int(outcome.max()) + 1
        self.entry, keys = pd.factorize(cell * kinds + outcome, sort=True)
        self.cell_of = keys // kinds
        counts = np.bincount(self.entry)
        self.share = counts / _totals(self.cell_of, counts)

    def log_bayes_factor(self, factor: int) -> float:
        """Each phase draws its outcomes from Dirichlet(α · its cell's shares), against all phases having those shares.

        With c outcomes of share p among a phase's n, that is Σ ln[Γ(αp + c) / (Γ(αp) p^c)] − Σ ln[Γ(α + n) / Γ(α)],
        and the result is the logarithm of its mean over the concentrations α.
        """
        keys, counts = np.unique(self._kinds(factor), return_counts=True)
        entry = keys // factor
        sizes = np.bincount(numbered(self.cell_of[entry] * factor + keys % factor), counts).astype(np.int64)
        alpha = CONCENTRATIONS[:, None]

        # Equal terms are gathered, since ln Γ is what takes the time. With c = 1 a term is ln α.
        logs = np.count_nonzero(counts == 1) * np.log(CONCENTRATIONS)
        several = np.flatnonzero(counts > 1)
        bound = int(counts.max()) + 1
        terms, times = np.unique(entry[several] * bound + counts[several], return_counts=True)
        p = self.share[terms // bound]
        c = terms % bound
        logs += special.gammaln(alpha * p + c) @ times - c * np.log(p) @ times
        entries, times = np.unique(entry[several], return_counts=True)
        logs -= special.gammaln(alpha * self.share[entries]) @ times
        n, times = np.unique(sizes, return_counts=True)
        logs -= (special.gammaln(alpha + n) - special.gammaln(alpha)) @ times
        return float(np.logaddexp.reduce(logs) - math.log(logs.size))

    def _kinds(self, factor: int) -> Array:
        """[T]: each step's entry and phase, as one number."""
        return self.entry * factor + self.cycle % factor

    def check(self, factor: int) -> Trust:
        """Look closer at a factor that leads."""
        kind, keys = pd.factorize(self._kinds(factor), sort=True)
        entry, phase = divmod(keys, factor)
        cell = self.cell_of[entry]
        part = numbered(cell * factor + phase)
        halves = [np.bincount(half, minlength=keys.size) for half in np.split(kind, [kind.size // 2])]
        share = self.share[entry]

        # A step pulls on the fit by q/p less the mean of that, with q the share in its phase and p that in its cell.
        counts = halves[0] + halves[1]
        own_share = counts / _totals(part, counts)
        ratio = own_share / share
        pull = ratio - _totals(part, own_share * ratio)
        is_rounding = np.abs(pull).max() < _ROUNDING * ratio.max()
        spread = 1.0 if is_rounding else correlation_factor(pull[kind], max(1, kind.size // WINDOWS))

        alpha = CONCENTRATIONS[:, None]
        gains = np.zeros(CONCENTRATIONS.size)
        for fitted, held_out in (halves, halves[::-1]):
            blind = (_totals(entry, fitted) + share) / (_totals(cell, fitted) + 1)
            knowing = (fitted + alpha * blind) / (_totals(part, fitted) + alpha)
            gains += np.log(knowing / blind) @ held_out
        return Trust(max(1.0, spread), float(gains.max()))

    def shortlist(self, largest: int) -> list[int]:
        """The factors worth scoring: all if the budget allows, else the smallest and those that look periodic."""
        if (self.share == 1).all():
            return []
        room = max(FEWEST_SCORED, BUDGET // self.entry.size)
        if largest <= room + 1:
            return list(range(2, largest + 1))
        smallest = list(range(2, 2 + room // 3))
        likeliest = (2 + np.argsort(-self._echoes(largest), kind="stable")[:room]).tolist()
        return sorted(list(dict.fromkeys(smallest + likeliest))[:room])

    def _echoes(self, largest: int) -> Array:
        """For the factors 2…`largest`, how alike the surprises are at lags that are their multiples, by FFT."""
        inside = _fullest_stretch(self.cycle, _SPARSEST * self.cycle.size)
        cycle = self.cycle[inside] - self.cycle[inside.start]
        span = int(cycle[-1]) + 1
        lags = min(span, max(_FEWEST_ECHOES * largest, span // 4))

        # An entry's surprise is a random number, with mean 0 and variance 1 in its cell.
        surprise = np.random.default_rng(0).normal(size=self.share.size)
        surprise -= _totals(self.cell_of, surprise * self.share)
        surprise /= np.sqrt(_totals(self.cell_of, surprise**2 * self.share)) + _ROUNDING

        # Cells get tracks of their own as far as the budget goes. The random signs keep apart those that share one.
        tracks = int(np.clip(BUDGET // 2 // span, 1, self.cell_of[-1] + 1))
        entry = self.entry[inside]
        position = (self.cell_of % tracks * span)[entry] + cycle
        signal = np.bincount(position, surprise[entry], tracks * span).astype(np.float32)
        length = fft.next_fast_len(span + lags, real=True)
        spectrum = fft.rfft(signal.reshape(tracks, span), length)
        echo = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=0), length)[:lags]

        factors = np.arange(2, largest + 1)
        terms = np.maximum((lags - 1) // factors, 1)
        pairs = np.maximum(terms * (span - factors * (terms + 1) / 2), 1)
        return sums_at_multiples(echo, largest)[2:] / np.sqrt(pairs)


def _totals(group: Array, values: Array) -> Array:
    """For each value, the sum over its group."""
    return np.bincount(group, values)[group]


def _fullest_stretch(cycle: Array, length: int) -> slice:
    """The most steps that lie within `length` cycles, so that a long gap costs nothing."""
    if cycle[-1] - cycle[0] < length:
        return slice(0, cycle.size)
    ends = np.searchsorted(cycle, cycle + length)
    first = int((ends - np.arange(cycle.size)).argmax())
    return slice(first, int(ends[first]))


def sums_at_multiples(values: Array, largest: int) -> Array:
    """Σ values[k·m] over k ≥ 1, for m = 0…`largest` (0 for m = 0), in about 2√size slices."""
    sums = np.zeros(largest + 1)
    few = min(largest, math.isqrt(values.size))
    for m in range(1, few + 1):
        sums[m] = values[m::m].sum()
    if few < largest:  # a larger m has few terms, so go by k
        for k in range(1, values.size // (few + 1) + 1):
            terms = values[::k][few + 1 : largest + 1]
            sums[few + 1 : few + 1 + terms.size] += terms
    return sums


Splits = Callable[[int], Iterator[Split]]
"""From the period found so far, the ways to ask whether a multiple of it explains more, in the order to try them."""


def weigh(steps: Steps, largest: int) -> Evidence:
    """Score the periods 1…`largest`."""
    pair = numbered(steps.state * (int(steps.action.max()) + 1) + steps.action)
    with ThreadPoolExecutor(1) as beside:  # the two searches share nothing, and NumPy releases the GIL
        transitions = beside.submit(_search, _of_transitions(steps, pair), largest)
        parts = [_search(_of_rewards(steps, pair), largest), transitions.result()]
    return Evidence(_combined(parts, largest), *(max(part, key=part.__getitem__) for part in parts))


def _prior_cost(factor: Array | int) -> Array:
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
        gains = np.minimum(evidence, evidence / dispersion) - _prior_cost(factors)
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
    order = np.argsort(clock, kind="stable")  # there may be several runs
    return Split(clock[order] // base, cell[order], outcome[order])


def _cells(group: Array, clock: Array, base: int) -> Array:
    return numbered(group * base + clock % base)


def _refined(group: Array, detail: Array) -> Array:
    """The groups told apart by a detail too, if that leaves them enough steps."""
    finer = numbered(group * (int(detail.max()) + 1) + detail)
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

    def splits(base: int) -> Iterator[Split]:
        cell = _cells(group, steps.clock, base)
        rank = group_ranks(cell, reward)
        yield _split(steps.clock, base, cell, _quarters(cell, rank))

        rows, innovation = _innovations(steps.clock, rank)
        if rows.size:
            # How much is new depends on what the step before revealed, which a periodic rule would make periodic.
            cell = _cells(_refined(group[rows], pair[rows - 1]), steps.clock[rows], base)
            rank = group_ranks(cell, innovation)
            yield _split(steps.clock[rows], base, cell, _quarters(cell, rank))

    return splits


def group_ranks(group: Array, values: Array) -> Array:
    """Each value's rank in its group, as a share in (0, 1) with mean ½. Equal values share the middle of theirs."""
    overall = np.unique(values, return_inverse=True)[1]
    _, tie, ties = np.unique(group * values.size + overall, return_inverse=True, return_counts=True)
    sizes = np.bincount(group)
    below = (np.cumsum(ties) - ties / 2)[tie] - (np.cumsum(sizes) - sizes)[group]
    return below / sizes[group]


def _quarters(cell: Array, rank: Array) -> Array:
    """Bins 0…3: each cell is halved, and each half again, with ties kept together.

    So where most rewards are 0, the others still get two bins.
    """
    upper = rank > 0.5
    half = 2 * cell + upper
    return 2 * upper + (rank > group_means(half, rank)[half])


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
    scores = total - np.where(surplus > 1, _prior_cost(surplus), 0)
    for k, part in enumerate(parts):  # a candidate that nearly earned its price stays close
        for period, score in part.items():
            scores[period - 1] = max(scores[period - 1], total[period - 1] - best[k, period - 1] + score)
    return scores
