"""All that the engines hold of one run."""

from typing import NamedTuple, Protocol

from ..arrays import Array
from ..jit.kernels import Record, inline
from ..jit.links import Link
from .booking import Ledger
from .chain import Chain
from .layout import pair_index
from .order import Order
from .statistics import Statistics


class Style(Protocol):
    """How steps are made and booked: `Counting`, `Mixture` or `Taping`."""

    def step(self, run: "Run", until: int) -> None:
        """Step until t = `until`, or to just before a play that has no budget left."""

    def settle(self, run: "Run") -> None:
        """Book all plays since the last call."""


class Run(NamedTuple):
    order: Order
    chain: Chain
    ledger: Ledger
    stats: Statistics
    style: Style
    slot: Array  # see `Slots`
    found: Array  # see `find_place`
    pace: Record  # see `leap.leaping.PACE`
    leap: Link  # to `leap.leaping.leap`


@inline
def seen_as(run: Run, node: int) -> int:
    """The learner's pair that is played at a node."""
    place = run.chain.layout.budget[node]
    return pair_index(run.chain.layout, place, run.order.policy[place])
