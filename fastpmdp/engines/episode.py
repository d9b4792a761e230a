"""Playing one episode: its budgets, its checkpoints, and the booking of its counts into results and statistics."""

from typing import NamedTuple

import numpy as np

from ..core.jit import QUOTA, Array, helper, inline, kernel
from ..core.rng import binomial
from .chain import NEVER, STEP_COST, Chain, adopt, can_play, draw, gather_hits, next_phase, spend
from .layout import Layout, Scores, pair_index
from .statistics import Statistics, add_rewards, add_transitions, find_entry
from .step.stepping import CHUNK, step

PAUSED, ENDED, LEAP, FINISHED = range(4)
"""Why `play` returned: its quota of work, the end of the episode, a stretch for the leap engine, the horizon."""
_MARKED = 32  # counts that one word of marks covers


class Ledger(NamedTuple):
    scores: Scores
    rng: Array  # uint64[4] for reward noise
    times: Array  # int64[c]
    curves: Array  # [3, c] cumulative reward, regret and gap regret; the next checkpoint holds the running sums
    visits: Array  # int64[N·S·A]
    booked: Array  # int64[L·S] the part of chain.visits that is in the results


class Run(NamedTuple):
    layout: Layout
    chain: Chain
    ledger: Ledger
    stats: Statistics
    policy: Array  # int64[M·S], set before each episode
    doubling: bool  # without the doubling rule, one episode lasts to the horizon
    slot: Array  # see `Slots`
    found: Array  # see `find_entry`
    shortest_leap: int  # a deadline nearer than this is not worth a return to Python


@inline
def _seen_as(layout: Layout, policy: Array, node: int) -> int:
    """The learner's pair that is played at a node."""
    return pair_index(layout, layout.budget[node], policy[layout.budget[node]])


@inline
def _book(ledger: Ledger, stats: Statistics, pair: int, seen_as: int, count: int) -> tuple[float, float, float, float]:
    """Book plays of the model's `pair`, which is the learner's `seen_as`.

    Return their reward, regret, gap regret and reward in [0, 1]. Given the count, the noise is one binomial.
    """
    scores = ledger.scores
    unit = scores.unit[pair]
    reward, observed, scatter = count * scores.reward[pair], count * unit, 0.0
    if scores.bernoulli:
        observed = float(binomial(ledger.rng, count, unit, 1 - unit))
        reward = observed * scores.high + (count - observed) * scores.low
        scatter = observed * (count - observed) / count
    ledger.visits[pair] += count
    add_rewards(stats, seen_as, count, observed, scatter)
    return reward, count * scores.regret[pair], count * scores.gap[pair], observed


@helper
def _settle(run: Run) -> None:
    """Book all plays since the last call. They are summed apart first, to spare the running sums the rounding."""
    layout, chain, ledger = run.layout, run.chain, run.ledger
    reward = regret = gap = 0.0
    for node in range(chain.row.size):
        count, row = chain.visits[node] - ledger.booked[node], chain.row[node]
        if count == 0:
            continue
        ledger.booked[node] += count
        if layout.mixed:
            gather_hits(chain, layout, node)
        for a in range(layout.actions if layout.mixed else 1):
            pair, seen_as = row, _seen_as(layout, run.policy, node)
            if layout.mixed:  # the entries that were drawn tell the actions
                pair = seen_as = pair_index(layout, row, a)
                count, cell = 0, layout.region[node] - layout.first[row]
                for k in range(run.stats.rows.first[pair], run.stats.rows.first[pair + 1]):
                    count += chain.hits[cell + k, 0]
                    chain.hits[cell + k, 0] = 0
            if count > 0:
                sums = _book(ledger, run.stats, pair, seen_as, count)
                reward, regret, gap = reward + sums[0], regret + sums[1], gap + sums[2]
    for i, value in enumerate((reward, regret, gap)):
        ledger.curves[i, chain.clock.checkpoint] += value
    chain.clock.work += 20 * chain.row.size


@inline
def _nonzero_bits(counts: Array) -> int:
    """Bit i tells whether counts[i] > 0, for the first `_MARKED` counts."""
    marks = 0
    for i in range(min(_MARKED, counts.size)):
        marks |= (counts[i] > 0) << i
    return marks


@inline
def _lowest_bit(marks: int) -> int:
    """The place of the lowest set bit, read from the exponent of a double."""
    return int(np.float64(marks & -marks).view(np.int64) >> 52) - 1023


@helper
def _learn_transitions(run: Run) -> None:
    """Move the episode's transition counts into the statistics, and clear its counters."""
    layout, chain, hits = run.layout, run.chain, run.chain.hits.reshape(-1)
    for node in range(chain.row.size):
        if chain.visits[node] > 0:
            chain.visits[node] = run.ledger.booked[node] = 0
            pair, row = _seen_as(layout, run.policy, node), chain.row[node]
            own, alias = hits[2 * layout.region[node] : 2 * layout.region[node + 1]], layout.alias[layout.table[row] :]
            for start in range(0, own.size, _MARKED):
                marks = _nonzero_bits(own[start:])  # few cells were hit, and marking them spares a branch for each
                while marks:
                    i, marks = start + _lowest_bit(marks), marks & (marks - 1)
                    j, aliased = i >> 1, i & 1
                    k = np.uint64(layout.first[row] + j + aliased * (alias[np.uint64(j)] - j))
                    entry = find_entry(run.stats.rows, run.found, pair, run.slot[k], layout.successor[k])
                    add_transitions(run.stats, pair, entry, own[np.uint64(i)])
                    own[np.uint64(i)] = 0
    chain.clock.work += 2 * len(chain.hits)


@helper
def _step_in_order(run: Run, until: int) -> None:
    """Step for a sliding window, which needs each reward and the order of events."""
    layout, chain, ledger, stats, clock = run.layout, run.chain, run.ledger, run.stats, run.chain.clock
    reward = regret = gap = 0.0
    while clock.t < until and can_play(chain, layout):
        node = clock.node
        row, pair = chain.row[node], _seen_as(layout, run.policy, node)
        k = layout.first[row] + draw(chain.rng, layout, node, row)
        spend(chain, layout, node, 1)
        ledger.booked[node] += 1
        sums = _book(ledger, stats, row, pair, 1)
        reward, regret, gap = reward + sums[0], regret + sums[1], gap + sums[2]
        entry = find_entry(stats.rows, run.found, pair, run.slot[k], layout.successor[k])
        add_transitions(stats, pair, entry, 1)
        past = stats.history[clock.t % len(stats.history)]
        past[0], past[1], past[2] = pair, entry, sums[3]
        clock.node = next_phase(layout, node) + layout.successor[k]
        clock.t += 1
        clock.work += 20 * STEP_COST
    for i, value in enumerate((reward, regret, gap)):
        ledger.curves[i, clock.checkpoint] += value


@helper
def play(run: Run) -> int:
    """Start or continue an episode of `run.policy`, and say why it stopped.

    The episode ends just before playing a pair whose visits in it have reached max(1, visits before it), or
    at `clock.episode_end`.
    """
    layout, chain, ledger, clock = run.layout, run.chain, run.ledger, run.chain.clock
    if not clock.playing:
        clock.playing = 1
        clock.episodes += 1
        adopt(chain, layout, run.policy)
        for x in range(run.policy.size):
            chain.left[x] = max(1, run.stats.visits[pair_index(layout, x, run.policy[x])]) if run.doubling else NEVER
    while clock.work < QUOTA:
        checkpoint = ledger.times[clock.checkpoint]
        clock.deadline = min(checkpoint, clock.episode_end)
        if clock.t == clock.deadline or not can_play(chain, layout):
            _settle(run)
            if clock.t < checkpoint:
                _learn_transitions(run)
                clock.playing = clock.leaping = 0
                return ENDED
            if clock.checkpoint == ledger.times.size - 1:
                return FINISHED
            clock.checkpoint += 1
            for i in range(3):
                ledger.curves[i, clock.checkpoint] = ledger.curves[i, clock.checkpoint - 1]
        elif clock.leaping or (clock.t >= clock.leap_from and clock.deadline - clock.t >= run.shortest_leap):
            return LEAP
        else:
            until = min(clock.deadline, clock.t + CHUNK, clock.leap_from if clock.t < clock.leap_from else NEVER)
            if len(run.stats.history):
                _step_in_order(run, until)
            else:
                step(chain, layout.link, layout.budget, until)
    return PAUSED


play_from_python = kernel(play)


def new_ledger(layout: Layout, scores: Scores, times: Array, rng: Array) -> Ledger:
    visits, booked = np.zeros(scores.unit.size, np.int64), np.zeros(layout.link.size, np.int64)
    return Ledger(scores, rng, times, np.zeros((3, times.size)), visits, booked)
