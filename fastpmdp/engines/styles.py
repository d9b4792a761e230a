"""The styles in which an order's steps are made and booked.

As a rule steps and leaps only count, and the counts are booked at checkpoints and when an episode ends. For learners
that need each reward and the order of events, every step is booked at once, and taped.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, frozen
from ..jit.kernels import helper, inline, prefetch, signed
from ..jit.structs import pin
from ..jit.vectors import lowest_bit
from ..sampling.rng import bits62
from .chain import BLOCK, entries_of
from .layout import Entries, Layout, entry_for, next_phase, offsets, phase_of, tabulate
from .play import RunState, seen_as
from .rewards import Sums, add_to_curves, book, draw_play, draw_wins, source_of
from .statistics import find_place, table_column
from .stepping import step

_MARKED = 32  # counts that one word of marks covers
_CACHED = 2**13  # nodes whose tables stay in the processor's cache
_DENSE = 4  # from one visit in so many entries on, a whole row is quicker to add than its taken entries


class Counting(NamedTuple):
    def step(self, run: RunState, until: int) -> None:
        step(run.chain, until)

    def settle(self, run: RunState) -> None:
        chain, ledger = run.chain, run.ledger
        sums = Sums(0.0, 0.0, 0.0)
        for start in range(0, chain.row.size, BLOCK):
            visited = _list_visited(run, start)
            if chain.row.size > _CACHED:
                _fetch_for_booking(run, visited)
            for i in range(visited):
                node = chain.buffer[0, i]
                row, pair = chain.row[node], seen_as(run, node)
                if ledger.scores.by_entry:
                    sums = _book_by_entry(run, sums, node, pair)
                else:
                    count = chain.visits[node]
                    sums = book(ledger, run.stats, sums, row, row, pair, count, draw_wins(ledger, row, count))
                _learn_transitions(run, node, pair)
                chain.visits[node] = 0
        add_to_curves(ledger, chain.clock.checkpoint, sums)


@inline
def _list_visited(run: RunState, start: int) -> int:
    """List the visited nodes among a block of them in `chain.buffer`. Return how many there are."""
    chain, visited = run.chain, 0
    for node in range(start, min(start + BLOCK, chain.row.size)):
        chain.buffer[0, visited] = node
        visited += chain.visits[node] > 0
    return visited


@inline
def _fetch_for_booking(run: RunState, visited: int) -> None:
    """On a large model the visited nodes lie far apart, and each would wait for memory a dozen times."""
    chain, stats = run.chain, run.stats
    scores, rows = run.ledger.scores, stats.rows
    for i in range(visited):
        node = chain.buffer[0, i]
        row, pair = chain.row[node], seen_as(run, node)
        for by_row in (scores.reward, scores.unit, scores.regret, scores.gap):
            prefetch(by_row, row)
        for by_pair in (stats.reward_sums, stats.reward_scatter, rows.total):
            prefetch(by_pair, pair)
        prefetch(run.ledger.visits, row)
        first, length = entries_of(chain, node)
        if stats.table.size:
            column, width = table_column(stats, pair), stats.table.shape[2]
            for entry in (first, first + length - 1):  # all of a short row
                prefetch(stats.counts, column + chain.layout.successor[entry] * width)
            continue
        prefetch(rows.length, pair)
        prefetch(run.slot, first)
        for by_entry in (run.found, rows.state):
            prefetch(by_entry, rows.first[pair])
        prefetch(rows.weight, rows.first[pair])


@helper
def _book_by_entry(run: RunState, sums: Sums, node: int, pair: int) -> Sums:
    """Book a node's plays where each entry pays its own reward."""
    chain = run.chain
    first, length = entries_of(chain, node)
    for j in range(length):
        count = chain.counts[chain.layout.region[node] + j]
        if count > 0:
            wins = draw_wins(run.ledger, first + j, count)
            sums = book(run.ledger, run.stats, sums, chain.row[node], first + j, pair, count, wins)
    return sums


@inline
def _learn_transitions(run: RunState, node: int, pair: int) -> None:
    """Move a node's transition counts into the statistics."""
    layout, stats = run.chain.layout, run.stats
    first, length = entries_of(run.chain, node)
    counts, successor = run.chain.counts[layout.region[node] :], layout.successor[first:]
    if stats.table.size and _DENSE * run.chain.visits[node] > length:
        column, width = stats.counts[table_column(stats, pair) :], stats.table.shape[2]
        for j in range(length):
            column[successor[j] * width] += counts[j]
            counts[j] = 0
        return
    for start in range(0, length, _MARKED):
        marks = 0  # few entries were taken, and marking them spares a branch for each
        for i in range(min(_MARKED, length - start)):
            marks |= (counts[start + i] > 0) << i
        while marks:
            j = start + lowest_bit(marks)
            marks &= marks - 1
            stats.counts[find_place(stats, run.found, pair, run.slot[first + j], successor[j])] += counts[j]
            counts[j] = 0


# Random policies
#
# A node's row is then the mixture of its actions' rows, and the entry that is drawn tells the action. So the engines
# step and leap a random policy as they do any other, on a layout of its own.


class Mixture(NamedTuple):
    """Where each entry of a mixed layout comes from. All are int64[entries], and a row's actions lie in order."""

    origin: Array  # the entry of the plain layout
    pair: Array  # the model's pair
    seen_as: Array  # the learner's pair

    def step(self, run: RunState, until: int) -> None:
        step(run.chain, until)

    def settle(self, run: RunState) -> None:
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


# Step by step, on tape


class Taping(NamedTuple):
    mixture: Mixture  # empty unless the policy is random

    def step(self, run: RunState, until: int) -> None:
        chain, stats = run.chain, run.stats
        layout, clock = chain.layout, chain.clock
        scores, tape = run.ledger.scores, stats.tape
        sums = Sums(0.0, 0.0, 0.0)
        node, t = clock.node, clock.t
        phase = phase_of(layout, node)
        while t < until and chain.left[layout.budget[node]] > 0:
            chain.left[layout.budget[node]] -= 1
            row = chain.row[node]
            drawn = layout.first[row] + entry_for(layout, node, row, bits62(chain.rng))
            state = signed(layout.successor[drawn])
            if self.mixture.pair.size:
                row, entry = self.mixture.pair[drawn], self.mixture.origin[drawn]
                pair = self.mixture.seen_as[drawn]
            else:
                entry, pair = drawn, seen_as(run, node)

            source = source_of(scores, row, entry)
            reward, wins = draw_play(run.ledger, source)
            sums = book(run.ledger, stats, sums, row, source, pair, 1, wins)
            place = find_place(stats, run.found, pair, run.slot[entry], state)
            stats.counts[place] += 1

            at = (t - run.order.terms.origin) & (tape.pair.size - 1)
            tape.pair[at], tape.state[at] = pair, state
            tape.place[at], tape.reward[at] = place, reward
            if chain.path.entry.size:
                chain.path.entry[t], chain.path.paid[t] = drawn, reward
            phase = next_phase(layout, phase)
            node = phase + state
            t += 1
        add_to_curves(run.ledger, clock.checkpoint, sums)
        clock.node, clock.t = node, t

    def settle(self, run: RunState) -> None:
        """Nothing is left to book."""
