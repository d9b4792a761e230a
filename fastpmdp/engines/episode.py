"""Playing one episode. A policy, budgets and a deadline go in, and counts come out.

Whoever calls `play` between two episodes first sets `run.policy`, `chain.left`, `clock.episode_end` and
`clock.overtime`. How steps are made and booked is the run's `style`: by counts here, or as in `mixture` and
`step.taping`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..jit.kernels import QUOTA, helper, inline, kernel, method, prefetch
from ..jit.vectors import lowest_bit
from .booking import Ledger, Sums, add_to_curves, book, draw_wins
from .chain import BLOCK, NEVER, Chain, adopt, can_play
from .layout import Layout, is_full, pair_index
from .statistics import Statistics, find_place, table_column
from .step.packed import recount_visits
from .step.stepping import CHUNK, step

PAUSED, ENDED, LEAP, FINISHED = range(4)
"""Why `play` returned: its quota of work, the end of the episode, a stretch for the leap engine, the horizon."""
_MARKED = 32  # counts that one word of marks covers
_CACHED = 2**13  # nodes whose tables stay in the processor's cache

_step, _settle = method("step"), method("settle")


class Style(Protocol):
    def step(self, run: "Run", until: int) -> None:
        """Step until t = `until`, or to just before a play that has no budget left."""

    def settle(self, run: "Run") -> None:
        """Book all plays since the last call."""


class Run(NamedTuple):
    layout: Layout
    chain: Chain
    ledger: Ledger
    stats: Statistics
    style: Style
    policy: Array  # int64[M·S]
    slot: Array  # see `Slots`
    found: Array  # see `find_place`
    shortest_leap: int  # a deadline nearer than this is not worth a return to Python


@inline
def seen_as(run: Run, node: int) -> int:
    """The learner's pair that is played at a node."""
    place = run.layout.budget[np.uint64(node)]
    return pair_index(run.layout, place, run.policy[np.uint64(place)])


@inline
def _learn_transitions(run: Run, node: int, pair: int) -> None:
    """Move a node's transition counts into the statistics."""
    layout, stats, row = run.layout, run.stats, run.chain.row[node]
    first, length = layout.first[row], layout.first[row + 1] - layout.first[row]
    counts, successor = run.chain.counts[layout.region[node] :], layout.successor[first:]
    if stats.table.size and 4 * run.chain.visits[node] > length:
        column, width = stats.counts[table_column(stats, pair) :], stats.table.shape[2]
        for j in range(length):
            column[np.uint64((j if is_full(layout, length) else successor[j]) * width)] += counts[j]
            counts[j] = 0
        return
    for start in range(0, length, _MARKED):
        marks = 0  # few entries were taken, and marking them spares a branch for each
        for i in range(min(_MARKED, length - start)):
            marks |= (counts[np.uint64(start + i)] > 0) << i
        while marks:
            at, marks = np.uint64(start + lowest_bit(marks)), marks & (marks - 1)
            place = find_place(stats, run.found, pair, run.slot[np.uint64(first) + at], successor[at])
            stats.counts[np.uint64(place)] += counts[at]
            counts[at] = 0


@inline
def _list_visited(run: Run, start: int) -> int:
    """List the next visited nodes in `chain.block`. If they are few and far apart, fetch what booking will need."""
    chain, layout, scores, stats, visited = run.chain, run.layout, run.ledger.scores, run.stats, 0
    for node in range(start, min(start + BLOCK, chain.row.size)):
        if chain.visits[np.uint64(node)]:
            chain.block[0, np.uint64(visited)], visited = node, visited + 1
    for i in range(visited if chain.row.size > _CACHED else 0):
        row, pair = chain.row[chain.block[0, i]], seen_as(run, chain.block[0, i])
        for floats in (scores.reward, scores.unit, scores.regret, scores.gap):
            prefetch(floats, row)
        for sums in (stats.reward_sums, stats.reward_scatter, stats.rows.total):
            prefetch(sums, pair)
        prefetch(run.ledger.visits, row)
        prefetch(stats.rows.length, pair)
        prefetch(run.slot, layout.first[row])
        prefetch(run.found, stats.rows.first[pair])
        prefetch(stats.rows.state, stats.rows.first[pair])
        prefetch(stats.rows.weight, stats.rows.first[pair])
    return visited


class Counting(NamedTuple):
    """Steps leave counts alone, which are booked at checkpoints and when the episode ends."""

    def step(self, run: Run, until: int) -> None:
        step(run.chain, run.layout, until)

    def settle(self, run: Run) -> None:
        chain, sums = run.chain, Sums(0.0, 0.0, 0.0)
        for start in range(0, chain.row.size, BLOCK):
            visited = _list_visited(run, start)
            for i in range(visited):
                node = chain.block[0, i]
                count, row, pair = chain.visits[node], chain.row[node], seen_as(run, node)
                sums = book(run.ledger, run.stats, sums, row, pair, count, draw_wins(run.ledger, row, count))
                _learn_transitions(run, node, pair)
                chain.visits[node] = 0
        add_to_curves(run.ledger, chain.clock.checkpoint, sums)
        chain.clock.work += 20 * chain.row.size + 2 * chain.counts.size


@helper
def play(run: Run) -> int:
    """Start or continue an episode, and say why it stopped.

    The episode ends just before a play that has no budget left, or at `clock.episode_end`, which must lie ahead.
    Its first step is played whatever the budget.
    """
    layout, chain, ledger, clock = run.layout, run.chain, run.ledger, run.chain.clock
    if not clock.playing:
        clock.playing = 1
        clock.episodes += 1
        adopt(chain, layout, run.policy)
        if not clock.overtime and not can_play(chain, layout):
            chain.left[layout.budget[clock.node]] = 1
    while clock.work < QUOTA:
        checkpoint = ledger.times[clock.checkpoint]
        clock.deadline = min(checkpoint, clock.episode_end)
        until = min(min(clock.deadline, clock.t + CHUNK), clock.leap_from if clock.t < clock.leap_from else NEVER)
        spent = not (clock.hiding or can_play(chain, layout))
        if clock.t < clock.deadline and clock.overtime and spent:
            chain.left[layout.budget[clock.node]], clock.episode_end, clock.overtime = 1, clock.t + 1, 0
        elif clock.t == clock.deadline or spent:
            recount_visits(chain, layout)
            _settle(run.style, run)
            if clock.t < checkpoint:
                clock.playing = clock.leaping = 0
                run.stats.here[0] = layout.budget[clock.node]
                return ENDED
            if clock.checkpoint == ledger.times.size - 1:
                return FINISHED
            last, clock.checkpoint = clock.checkpoint, clock.checkpoint + 1
            add_to_curves(ledger, last + 1, Sums(ledger.reward[last], ledger.regret[last], ledger.gap_regret[last]))
        elif clock.t >= clock.pause_at:
            break
        elif clock.leaping > clock.hiding or (
            clock.t >= clock.leap_from and clock.deadline - clock.t >= run.shortest_leap
        ):
            return LEAP
        else:
            _step(run.style, run, min(until, clock.pause_at))
            if clock.hiding:
                return LEAP
    return PAUSED


play_from_python = kernel(play)
