"""Random policies. A node's row is then the mixture of its actions' rows, and the entry that is drawn tells the action.

So the engines step and leap a random policy as they do any other, on a layout of its own.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from .booking import Sums, add_to_curves, book, draw_wins
from .episode import Run
from .layout import Layout, offsets, tabulate
from .statistics import find_place
from .step.stepping import step


class Mixture(NamedTuple):
    """Where each entry of a mixed layout comes from. All are int64[entries], and a row's actions lie in order."""

    origin: Array  # the model's entry
    pair: Array  # the model's pair
    seen_as: Array  # the learner's pair

    def step(self, run: Run, until: int) -> None:
        step(run.chain, run.layout, until)

    def settle(self, run: Run) -> None:
        layout, chain, stats, sums = run.layout, run.chain, run.stats, Sums(0.0, 0.0, 0.0)
        for node in range(chain.row.size):
            if chain.visits[node] == 0:
                continue
            chain.visits[node] = plays = 0
            for k in range(layout.first[node], layout.first[node + 1]):  # the regions are the rows
                pair, seen_as = self.pair[k], self.seen_as[k]
                if chain.counts[k]:
                    place = find_place(stats, run.found, seen_as, run.slot[self.origin[k]], layout.successor[k])
                    stats.counts[place] += chain.counts[k]
                    plays, chain.counts[k] = plays + chain.counts[k], 0
                if plays and (k + 1 == layout.first[node + 1] or self.pair[k + 1] != pair):
                    sums = book(run.ledger, stats, sums, pair, seen_as, plays, draw_wins(run.ledger, pair, plays))
                    plays = 0
        add_to_curves(run.ledger, chain.clock.checkpoint, sums)
        chain.clock.work += 20 * chain.row.size + 4 * chain.counts.size


NO_MIXTURE = Mixture(*(frozen([], np.int64),) * 3)


def mix(layout: Layout, probabilities: Array) -> tuple[Layout, Mixture]:
    """The layout, with one row per node, on which a policy [M·S, A] is played."""
    node, action = np.nonzero(probabilities[layout.budget])
    pair, seen_as = (place[node] * layout.actions + action for place in (layout.site, layout.budget))
    lengths = layout.first[pair + 1] - layout.first[pair]
    starts = offsets(lengths)
    origin = np.arange(starts[-1]) + np.repeat(layout.first[pair] - starts[:-1], lengths)
    pair, seen_as = np.repeat(pair, lengths), np.repeat(seen_as, lengths)
    nodes = np.arange(layout.site.size)
    first = starts[np.searchsorted(node, np.append(nodes, nodes.size))]
    rows = (first, layout.successor[origin], layout.chance[origin] * probabilities.ravel()[seen_as])
    return tabulate(rows, layout.states, 1, nodes, layout.budget, False), Mixture(*map(frozen, (origin, pair, seen_as)))
