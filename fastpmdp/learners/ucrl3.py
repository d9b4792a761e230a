"""UCRL3 (Bourel, Maillard and Talebi 2020): time-uniform intervals per entry, and planning on a selected support."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..engines.play import NEVER
from ..engines.statistics import Statistics
from ..inputs import checks
from ..jit.kernels import helper, inline
from ..planning.box import OBSERVED, SELECTED, Boxes, count_informed, new_boxes
from .base import Episodic, Optimistic
from .loop import Prepared
from .options import option
from .protocols import Task

ETA = 1.12
MAX_STEPS = 200
_KAPPA = 10  # the authors' constant in support selection
_NEAR_HALF = 1e-9  # within this of ½, g(q) is q(1 - q) to rounding
_INSIDE = 1e-6  # the share of the interval by which the search starts off p̂
_PRECISION = 1e-11  # of an end, as a share of its distance from p̂
_ROUNDING = 4e-16
_DOWN, _UP = -1.0, 1.0  # the sides of an interval
_NEITHER, _INNER, _OUTER = range(3)  # the end of the bracket that moved last


@inline
def levels(n: float, delta: float) -> tuple[float, float]:
    """ℓ = η ln(ln(ηn) ln(η²n)/(δ' ln²η)) and β = √(2(1 + 1/n) ln(√(n+1)/δ')/n)."""
    ell = ETA * math.log(math.log(ETA * n) * math.log(ETA * ETA * n) / (delta * math.log(ETA) ** 2))
    beta = math.sqrt(2 * (1 + 1 / n) * math.log(math.sqrt(n + 1) / delta) / n)
    return ell, beta


@helper
def _excess(p: float, q: float, beta: float) -> float:
    """|q - p̂| less its sub-Gaussian bound: β√g(q) above p̂, and β√h(q) below."""
    if q <= 0 or q >= 1 or (q < p and q >= 0.5) or abs(q - 0.5) < _NEAR_HALF:
        return abs(q - p) - beta * math.sqrt(q * (1 - q))
    return abs(q - p) - beta * math.sqrt((0.5 - q) / math.log1p((1 - 2 * q) / q))


@helper
def interval_end(p: float, n: float, ell: float, beta: float, side: float) -> float:
    """The plausible q farthest from p̂, upwards if `side` is 1 and downwards if it is -1.

    The Bernstein condition |p̂ - q| <= √(2q(1-q)ℓ/n) + ℓ/(3n) is a quadratic. If the sub-Gaussian one is
    tighter, its root is found by the Illinois method.
    """
    ratio = ell / n
    centre = p + side * ratio / 3
    outer = (1 + side) / 2
    if 0 < centre < 1:
        outer = (centre + ratio + side * math.sqrt(ratio * (ratio + 2 * centre * (1 - centre)))) / (1 + 2 * ratio)
        outer = min(1.0, max(0.0, outer))
    outside = _excess(p, outer, beta)
    if outside <= 0:
        return outer
    inner = p + side * max(_INSIDE * abs(outer - p), _ROUNDING * p)  # at p̂ the excess is also 0 if p̂ is 0 or 1
    inside = _excess(p, inner, beta)
    moved = _NEITHER
    for _ in range(MAX_STEPS):
        q = (inner * outside - outer * inside) / (outside - inside)
        excess = _excess(p, q, beta)
        # Near 0 the bound is so steep that the root can lie at 1e-300, which only the bracket's width ends.
        error = min(abs(excess), abs(outer - inner))
        if error <= _PRECISION * abs(q - p) + _ROUNDING * q or not min(inner, outer) < q < max(inner, outer):
            return min(1.0, max(0.0, q))
        if excess > 0:
            outer, outside = q, excess
            if moved == _OUTER:
                inside /= 2
            moved = _OUTER
        else:
            inner, inside = q, excess
            if moved == _INNER:
                outside /= 2
            moved = _INNER
    raise RuntimeError("the search for a UCRL3 interval reached its cap")


class UCRL3Agent(NamedTuple):
    sets: Boxes
    known: Array  # int64[pairs] the visits behind each pair's intervals, which depend on nothing else
    delta: float  # δ' = δ/(XA(3 + 3S))
    scale: float
    trust_repeats: bool

    def prepare(self, stats: Statistics, t: int) -> Prepared:
        """Support selection has κ = 10·span(u)·(observed successors)/(most visits)^(2/3)."""
        most_visits = 1.0
        for pair in range(self.known.size):
            most_visits = max(most_visits, stats.rows.total[pair])
            if self.known[pair] != stats.visits[pair]:
                self.known[pair] = stats.visits[pair]
                _set_intervals(self, stats, pair)
        self.sets.kappa[0] = _KAPPA / most_visits ** (2 / 3)
        return Prepared(epsilon=1 / math.sqrt(t), deadline=NEVER, informed=count_informed(self.sets))


@inline
def _set_intervals(agent: UCRL3Agent, stats: Statistics, pair: int) -> None:
    """A visited pair's intervals. The reward's radius is min(β/2, √(2σ̂²ℓ/n) + 7ℓ/(3n))."""
    boxes, rows = agent.sets, stats.rows
    n = rows.total[pair]
    ell, beta = levels(n, agent.delta)

    r_hat = stats.reward_sums[pair] / n
    bernstein = math.sqrt(2 * stats.reward_scatter[pair] * ell) / n + 7 * ell / (3 * n)
    boxes.reward[pair] = r_hat + agent.scale * min(beta / 2, bernstein)

    for k in range(rows.first[pair], rows.first[pair] + rows.length[pair]):
        p_hat = rows.weight[k] / n
        lower = interval_end(p_hat, n, ell, beta, _DOWN)
        upper = interval_end(p_hat, n, ell, beta, _UP)
        boxes.lower[k] = max(0.0, p_hat + agent.scale * (lower - p_hat))
        boxes.upper[k] = min(1.0, p_hat + agent.scale * (upper - p_hat))
        if agent.trust_repeats and rows.length[pair] == 1:
            boxes.lower[k] = max(boxes.lower[k], 0.5 ** (1 / n))
    boxes.cap[pair] = min(1.0, agent.scale * interval_end(0.0, n, ell, beta, _UP))


@dataclass(frozen=True, kw_only=True)
class PUCRL3(Episodic, Optimistic):
    """UCRL3 for each phase: time-uniform intervals for each chance, and optimism over a selected support."""

    name = "pucrl3"

    trust_repeats: bool = option(
        False,
        "If all of a pair's n samples went to one state, raise its lower end to (1/2)^(1/n), as the experiments of "
        "UCRL3's authors do. That voids the guarantee.",
        checks.flag,
    )
    support: str = option(
        "select",
        "'observed' takes the observed successors and the best other state, which voids the guarantee.",
        checks.choice,
        ("select", "observed"),
    )

    def build(self, stats: Statistics, task: Task) -> UCRL3Agent:
        pairs, states = stats.visits.size, task.shape[1]
        boxes = new_boxes(stats, SELECTED if self.support == "select" else OBSERVED)
        delta = self.delta / (pairs * (3 + 3 * states))
        return UCRL3Agent(boxes, np.zeros(pairs, np.int64), delta, self.scale, self.trust_repeats)


class UCRL3(PUCRL3):
    """PUCRL3 blind to the period."""

    name = "ucrl3"
    blind = True
