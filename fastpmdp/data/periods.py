"""The period of a log: whether knowing the phase helps to predict next states and rewards. See docs/logs.md."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..arrays import Array
from .counting import compact

MAX_PERIOD = 10**6
_CONCENTRATIONS = 4.0 ** np.arange(-2, 6)  # from phases that have nothing in common to phases that barely differ
_BUDGET = 2 * 10**6  # rows times candidates scored in one round; trades time against trust in the shortlist
_FEWEST_SCORED = 4
_STEPS_PER_MOVE = 20  # with fewer, telling rewards apart by the next state costs more data than it removes noise

Outcomes = Callable[[Array], Array]
"""From the cell of each step, its outcome as a small whole number."""


class Evidence(NamedTuple):
    """`scores[M - 1]` for M = 1…K, and the periods of rewards and of transitions apart."""

    scores: Array
    of_rewards: int
    of_transitions: int


def weigh(clock: Array, pair: Array, next_state: Array, reward: Array, largest: int) -> Evidence:
    """Score the periods 1…`largest`. `pair` numbers (state, action), and an unknown `next_state` is -1."""
    clock = clock - clock.min()
    pair = _numbered(pair)
    move = _numbered(pair * (int(next_state.max()) + 2) + next_state + 1)
    scaled = reward / (np.abs(reward).max() or 1)

    def above_mean(cell: Array) -> Array:
        return scaled > (np.bincount(cell, scaled) / np.bincount(cell) + 1e-9)[cell]

    known = next_state >= 0
    successors = next_state[known]
    parts = (
        _search(clock, move if move.size >= _STEPS_PER_MOVE * (move.max() + 1) else pair, above_mean, largest),
        _search(clock[known], pair[known], lambda cell: successors, largest) if known.any() else {1: 0.0},
    )
    return Evidence(_combined(parts, largest), *(max(part, key=part.__getitem__) for part in parts))


def _combined(parts: Sequence[dict[int, float]], largest: int) -> Array:
    """Each part takes the best of a candidate's divisors. A candidate longer than those need pays for its length."""
    best, divisor = np.zeros((len(parts), largest)), np.ones((len(parts), largest), np.int64)
    for k, part in enumerate(parts):
        for period in sorted(part, key=part.__getitem__):
            if part[period] > 0:
                best[k, period - 1 :: period], divisor[k, period - 1 :: period] = part[period], period
    total, surplus = best.sum(axis=0), np.arange(1, largest + 1) // np.lcm.reduce(divisor)
    scores = total - np.where(surplus > 1, _price(surplus), 0)
    for k, part in enumerate(parts):  # a candidate that nearly earned its price stays close
        for period, score in part.items():
            scores[period - 1] = max(scores[period - 1], total[period - 1] - best[k, period - 1] + score)
    return scores


def _price(factor: Array | int) -> Array:
    """Minus the log prior odds of a period `factor` times as long. They sum to less than 0.01 over all factors."""
    return np.log(100.0 * np.square(factor))


def _numbered(keys: Array) -> Array:
    return compact(keys, int(keys.max()) + 1)[1]


def _search(clock: Array, group: Array, outcomes: Outcomes, largest: int) -> dict[int, float]:
    """Scores of some periods. Each round asks whether a multiple of the best so far explains what that leaves."""
    scores, base = {1: 0.0}, 1
    for _ in range(largest.bit_length()):  # a round that goes on at least doubles the base
        if 2 * base > largest:
            break
        cell = _numbered(group * base + clock % base)
        split = _Split(clock // base, cell, outcomes(cell))
        found = {
            base * factor: scores[base] + split.log_bayes_factor(factor) - float(_price(factor))
            for factor in split.shortlist(largest // base)
        }
        for period, score in found.items():
            scores[period] = max(score, scores.get(period, score))
        best = max(found, key=found.__getitem__, default=base)
        if scores[best] <= scores[base]:
            break
        base = best
    return scores


class _Split:
    """Steps in cells, and the question whether their outcomes also depend on `cycle` modulo some factor."""

    def __init__(self, cycle: Array, cell: Array, outcome: Array) -> None:
        kinds = int(outcome.max()) + 1
        keys, self.entry = compact(cell * kinds + outcome, (int(cell.max()) + 1) * kinds)
        self.cycle, self.cell, self.cell_of = cycle, cell, keys // kinds
        counts = np.bincount(self.entry)
        self.share = counts / np.bincount(self.cell_of, counts)[self.cell_of]

    def log_bayes_factor(self, factor: int) -> float:
        """Each phase draws its outcomes from Dirichlet(α · its cell's shares), against all phases having those shares.

        With c outcomes of share p among a phase's n, that is Σ ln[Γ(αp + c) / (Γ(αp) p^c)] − Σ ln[Γ(α + n) / Γ(α)],
        and the result is the logarithm of its mean over the concentrations α.
        """
        keys, counts = _tally(self.entry * factor + self.cycle % factor, self.share.size * factor)
        entry, phase = divmod(keys, factor)
        sizes = np.bincount(_numbered(self.cell_of[entry] * factor + phase), counts).astype(np.int64)
        size, sized = _tally(sizes, int(sizes.max()) + 1)
        top = int(counts.max()) + 1
        kind, alike = _tally(entry[counts > 1] * top + counts[counts > 1], self.share.size * top)
        share, count, alpha = self.share[kind // top], kind % top, _CONCENTRATIONS[:, None]
        logs = (special.gammaln(alpha * share + count) - special.gammaln(alpha * share) - count * np.log(share)) @ alike
        logs += (counts == 1).sum() * np.log(_CONCENTRATIONS)
        logs -= (special.gammaln(alpha + size) - special.gammaln(alpha)) @ sized
        return float(np.logaddexp.reduce(logs) - math.log(logs.size))

    def shortlist(self, largest: int) -> list[int]:
        """The factors worth scoring: all if the budget allows, else the smallest and those that look periodic."""
        room = max(_FEWEST_SCORED, _BUDGET // self.entry.size)
        if (self.share == 1).all():
            return []
        if largest <= room + 1:
            return list(range(2, largest + 1))
        smallest = list(range(2, 2 + room // 3))
        ranked = [int(k) + 2 for k in np.argsort(-self._echoes(largest), kind="stable")[:room]]
        return sorted(list(dict.fromkeys(smallest + ranked))[:room])

    def _echoes(self, largest: int) -> Array:
        """For the factors 2…`largest`, how alike the surprises are at lags that are their multiples, by FFT."""
        cycle, entry, cell = self.cycle, self.entry, self.cell
        if cycle.max() > (window := 8 * cycle.size):  # long gaps: keep the fullest stretch
            starts = np.sort(cycle)
            start = starts[(np.searchsorted(starts, starts + window) - np.arange(starts.size)).argmax()]
            inside = (cycle >= start) & (cycle < start + window)
            cycle, entry, cell = cycle[inside] - start, entry[inside], cell[inside]
        span = int(cycle.max()) + 1
        lags = min(span, max(8 * largest, span // 4))
        # Cells get tracks of their own as far as the budget goes. Those that share one are kept apart by random signs.
        tracks = int(np.clip(_BUDGET // 2 // span, 1, self.cell_of[-1] + 1))
        rng = np.random.default_rng(0)
        weights = rng.normal(size=self.share.size)
        weights -= np.bincount(self.cell_of, weights * self.share)[self.cell_of]
        weights /= np.sqrt(np.bincount(self.cell_of, weights**2 * self.share) + 1e-12)[self.cell_of]
        signal = np.bincount(cell % tracks * span + cycle, weights[entry], tracks * span).astype(np.float32)
        length = fft.next_fast_len(span + lags, real=True)
        spectrum = fft.rfft(signal.reshape(tracks, span), length)
        echo = fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=0), length)[:lags]
        factors = np.arange(2, largest + 1)
        terms = np.maximum((lags - 1) // factors, 1)
        pairs = np.maximum(terms * (span - factors * (terms + 1) / 2), 1)
        return _sums_at_multiples(echo, largest)[2:] / np.sqrt(pairs)


def _sums_at_multiples(values: Array, largest: int) -> Array:
    """Σ values[k·m] over k ≥ 1, for m = 0…`largest` (0 for m = 0), in about 2√size slices."""
    sums, few = np.zeros(largest + 1), min(largest, math.isqrt(values.size))
    sums[1 : few + 1] = [values[m::m].sum() for m in range(1, few + 1)]
    for k in range(1, values.size // (few + 1) + 1 if few < largest else 0):
        terms = values[::k][few + 1 : largest + 1]
        sums[few + 1 : few + 1 + terms.size] += terms
    return sums


def _tally(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, and how often each occurs."""
    if bound > 4 * keys.size:
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return (seen := np.flatnonzero(counts)), counts[seen]
