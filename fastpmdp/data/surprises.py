"""One question about a log: do the outcomes of its steps depend on the phase? See docs/reference/logs.md."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..arrays import Array
from .groups import compact, dispersion, narrow, numbered, remainder, tally

CONCENTRATIONS = 4.0 ** np.arange(-2, 6)  # α: from phases that have nothing in common to phases that barely differ
BUDGET = 2 * 10**6  # rows times factors that are scored; it trades time against trust in the shortlist
FEWEST_SCORED = 4
WINDOWS = 12  # correlation is looked for within a window of this share of the log
_SPARSEST = 8  # the FFT sees at most this many cycles a row
_FEWEST_ECHOES = 8  # of the largest factor, if the log is that long
_ROUNDING = 1e-9


class Check(NamedTuple):
    """Whether a factor's evidence can be trusted."""

    dispersion: float  # how many steps say as much as one independent step would; at least 1
    held_out_gain: float  # the nats that the phase gains when each half of the log predicts the other, at the best α


class Split:
    """Steps in cells, each with an outcome, and whether that also depends on `cycle` modulo some factor.

    All three are whole numbers [T], in time order. Cells are numbered from 0 without a gap. An *entry* is a cell
    with one of its outcomes, and `share` [entries] is how often the cell has that outcome.
    """

    def __init__(self, cycle: Array, cell: Array, outcome: Array) -> None:
        self.cycle = narrow(cycle)
        kinds = int(outcome.max()) + 1
        keys, self.entry = compact(cell * kinds + outcome, (int(cell.max()) + 1) * kinds)
        self.cell_of = keys // kinds
        counts = np.bincount(self.entry)
        self.share = counts / _totals(self.cell_of, counts)

    def log_bayes_factor(self, factor: int) -> float:
        """Each phase draws its outcomes from Dirichlet(α · its cell's shares), against all phases having those shares.

        With c outcomes of share p among a phase's n, that is Σ ln[Γ(αp + c) / (Γ(αp) p^c)] − Σ ln[Γ(α + n) / Γ(α)],
        and the result is the logarithm of its mean over the concentrations α.
        """
        keys, counts = tally(self._kinds(factor), self.share.size * factor)
        entry = keys // factor
        sizes = np.bincount(numbered(self.cell_of[entry] * factor + remainder(keys, factor)), counts).astype(np.int64)
        alpha = CONCENTRATIONS[:, None]

        # Equal terms are gathered, since ln Γ is what takes the time. With c = 1 a term is ln α.
        logs = np.count_nonzero(counts == 1) * np.log(CONCENTRATIONS)
        several = np.flatnonzero(counts > 1)
        bound = int(counts.max()) + 1
        terms, times = tally(entry[several] * bound + counts[several], self.share.size * bound)
        p = self.share[terms // bound]
        c = terms % bound
        logs += special.gammaln(alpha * p + c) @ times - c * np.log(p) @ times
        entries, times = tally(entry[several], self.share.size)
        logs -= special.gammaln(alpha * self.share[entries]) @ times
        n, times = tally(sizes, int(sizes.max()) + 1)
        logs -= (special.gammaln(alpha + n) - special.gammaln(alpha)) @ times
        return float(np.logaddexp.reduce(logs) - math.log(logs.size))

    def _kinds(self, factor: int) -> Array:
        """[T]: each step's entry and phase, as one number."""
        kinds = self.entry * factor
        kinds += remainder(self.cycle, factor)
        return kinds

    def check(self, factor: int) -> Check:
        """Look closer at a factor that leads."""
        keys, kind = compact(self._kinds(factor), self.share.size * factor)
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
        spread = 1.0 if is_rounding else dispersion(pull[kind], max(1, kind.size // WINDOWS))

        alpha = CONCENTRATIONS[:, None]
        gains = np.zeros(CONCENTRATIONS.size)
        for fitted, held_out in (halves, halves[::-1]):
            blind = (_totals(entry, fitted) + share) / (_totals(cell, fitted) + 1)
            knowing = (fitted + alpha * blind) / (_totals(part, fitted) + alpha)
            gains += np.log(knowing / blind) @ held_out
        return Check(max(1.0, spread), float(gains.max()))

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
    ends = np.searchsorted(cycle, cycle.astype(np.int64) + length)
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
