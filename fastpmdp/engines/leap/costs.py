"""What the parts of a leap cost, in rough nanoseconds, and every choice that is made by that.

Nothing here affects the distribution of a run. Work is counted and never timed, so that a run can be repeated.
"""

from typing import NamedTuple

from ...jit.kernels import fields, inline
from ..chain import Chain

GUIDED_STEP = 3.0  # a step of the step engine on a small chain
CACHED_STEP = 6.0  # on one whose packed tables stay in the processor's cache
SLOW_STEP = 12.0  # and on a larger one
CACHED_BYTES = 2**18

DRAW = 2.0  # one draw among many from a row
FETCH = 60.0  # waiting for a row's alias cells, if they take more than FETCHED_BYTES in all
FETCHED_BYTES = 2**19
POISSON = 10.0  # one entry's count in a rough batch
BINOMIAL = 45.0  # and in an exact batch
SINGLES_PER_ENTRY = int(BINOMIAL / DRAW)  # from which on a batch is cheaper
HYPERGEOMETRIC = 150.0  # one entry's count in a part of a batch
PICK, PICK_PER_ENTRY = 15.0, 0.4  # one draw out of a batch
NODE = 25.0  # a node's part in a sweep, beside its draws
SWEEP = 150.0  # a sweep, beside its nodes
SINGLE = 15.0  # a step on the stacks, or taking one back
COPY = 2.0  # a word of the piles
FORECAST_ENTRY, FORECAST_NODE = 0.7, 6.0  # carrying a forecast over them

SYMBOL_DRAW = 120.0  # one symbol's choices in an elimination
SYMBOL = 10 * SYMBOL_DRAW  # for a whole stretch, in which a symbol is split some ten times
SYMBOL_PASS = 3.5  # passing a symbol without a draw
SYMBOL_BUILD = 30.0
ELIMINATION = 5_000.0  # a stretch, beside its symbols

_SWEEPS = 5  # in a usual leap
_FULL_SWEEPS = 2  # of those, that draw a batch for every row
_SINGLES = 6  # a node's steps and draws taken back in a usual leap, for a dispersion of 1

METER = fields("symbols", "work")  # the most symbols that a reduced chain may have, and the work so far


class Tuning(NamedTuple):
    """Choices that affect speed alone. Tests push them to extremes."""

    opening: float = 0.5  # steps per node with which an episode opens, since many end within those
    shortest: float = 8.0  # steps per node to a deadline, below which no leap is tried
    thrift: float = 1.0  # a leap must save this many times its cost
    penalty: float = 8.0  # after wasted work, step for this many times as long
    margin: float = 1.0  # deviations by which a sweep aims short of the first budget
    shortfall: float = 2.0  # and by which a rough batch falls short of what its node wants
    tolerance: float = 2.0  # visits per node: a guess that is as near as this is left to single steps
    near: float = 30.0  # visits per node within which an overshoot is cheap, so that no margin is kept
    patience: float = 60.0  # draws per node that a repair may take back
    spare: float = 100.0  # visits beyond the forecast, after which a walk is taken to have left its region
    bulk: float = 1.0  # multiplies the cost of a batch: 0 for always, and inf for never
    rough_entries: int = 32  # in a phase, from which on Poisson counts pay
    elimination: float = 0.3  # multiplies its price, since on slow chains the stacks cost more than is forecast
    capacity: int = 0  # words for the stacks; 0 for `stacks.capacity`


@inline
def step_cost(chain: Chain) -> float:
    if chain.guide.size:
        return GUIDED_STEP
    return CACHED_STEP if chain.cells.size * chain.cells.itemsize <= CACHED_BYTES else SLOW_STEP


@inline
def fetch_cost(chain: Chain) -> float:
    """What single draws from a row cost beside themselves. A batch needs no alias cells."""
    return FETCH if chain.layout.cells.size * chain.layout.cells.itemsize > FETCHED_BYTES else 0.0


@inline
def sweep_cost(chain: Chain) -> float:
    """A sweep, beside its draws."""
    return SWEEP + NODE * chain.row.size


@inline
def short_leap_cost(chain: Chain, dispersion: float) -> float:
    """A leap that makes only single draws, beside those."""
    return (_SWEEPS - _FULL_SWEEPS) * sweep_cost(chain) + _SINGLES * SINGLE * dispersion * chain.row.size


@inline
def long_leap_cost(chain: Chain, dispersion: float) -> float:
    batches = sweep_cost(chain) + min(BINOMIAL * (chain.counts.size - chain.row.size), 2 * POISSON * chain.counts.size)
    return short_leap_cost(chain, dispersion) + _FULL_SWEEPS * batches


@inline
def least_elimination_cost(chain: Chain) -> float:
    """A low guess at one stretch, before any reduced chain is built."""
    return ELIMINATION + 3 * SYMBOL * (chain.counts.size + chain.row.size)


@inline
def picks_pay(count: int, length: int) -> bool:
    """Whether a part of a batch over `length` entries is best taken out draw by draw."""
    return count * (PICK + PICK_PER_ENTRY * length) <= HYPERGEOMETRIC * (length - 1)
