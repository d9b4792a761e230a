"""Random policies. A node's row is then the mixture of its actions' rows, and the entry that is drawn tells the action.

So the engines step and leap a random policy as they do any other, on a layout of its own.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..jit.structs import pin
from .booking import Sums, add_to_curves, book, draw_wins, source_of
from .layout import Entries, Layout, offsets, tabulate
from .run import Run
from .statistics import find_place
from .step.stepping import step


class Mixture(NamedTuple):
    """Where each entry of a mixed layout comes from. All are int64[entries], and a row's actions lie in order."""

    origin: Array  # the entry of the plain layout
    pair: Array  # the model's pair
    seen_as: Array  # the learner's pair

    def step(self, run: Run, until: int) -> None:
        step(run.chain, until)

    def settle(self, run: Run) -> None:
        chain, stats = run.chain, run.stats
        layout, ledger = chain.layout, run.ledger
        sums = Sums(0.0, 0.0, 0.0)
        for node in range(chain.row.size):
            if chain.visits[node] == 0:
                continue
            chain.visits[node] = plays = 0
            end = layout.first[node + 1]
            for k in range(layout.first[node], end):  # here a node's counts lie where its row does
                pair, seen_as = self.pair[k], self.seen_as[k]
                if chain.counts[k]:
                    place = find_place(stats, run.found, seen_as, run.slot[self.origin[k]], layout.successor[k])
                    stats.counts[place] += chain.counts[k]
                    plays += chain.counts[k]
                    chain.counts[k] = 0
                ends_source = ledger.scores.by_entry or k + 1 == end or self.pair[k + 1] != pair
                if plays and ends_source:
                    source = source_of(ledger.scores, pair, self.origin[k])
                    sums = book(ledger, stats, sums, pair, source, seen_as, plays, draw_wins(ledger, source, plays))
                    plays = 0
        add_to_curves(ledger, chain.clock.checkpoint, sums)


_EMPTY = frozen([], np.int64)
NO_MIXTURE = pin(Mixture(_EMPTY, _EMPTY, _EMPTY))


def mix(layout: Layout, probabilities: Array) -> tuple[Layout, Mixture]:
    """The layout, with one row per node, on which a policy [M·S, A] is played."""
    node, action = np.nonzero(probabilities[layout.budget])
    pair = layout.site[node] * layout.actions + action
    seen_as = layout.budget[node] * layout.actions + action
    lengths = layout.first[pair + 1] - layout.first[pair]
    starts = offsets(lengths)
    origin = np.arange(starts[-1]) + np.repeat(layout.first[pair] - starts[:-1], lengths)
    mixture = Mixture(frozen(origin), frozen(np.repeat(pair, lengths)), frozen(np.repeat(seen_as, lengths)))

    nodes = np.arange(layout.site.size)
    first = starts[np.searchsorted(node, np.append(nodes, nodes.size))]
    rows = Entries(first, layout.successor[origin], layout.chance[origin] * probabilities.ravel()[mixture.seen_as])
    return tabulate(rows, layout.states, 1, nodes, layout.budget, ordered=False), pin(mixture)
