"""Guessing where the cursors will stand when the first budget is spent. A bad guess only costs time.

A sweep goes once round the phases. The nodes of the gate use the draws of so many cycles, as forecast, and every
later node as many as have arrived there. Then the number of cycles is corrected, up or down, and it sweeps again.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...jit.interrupts import poll
from ...jit.kernels import PER_LINE, helper, inline, kernel, prefetch, signed
from ...jit.links import KernelLink, Link, call
from ...jit.structs import pin
from ...sampling.counts import Poissons, new_poissons, poissons
from ...sampling.rng import binomial, bits62, fill
from ..chain import entries_of
from ..layout import RANDOM_BITS, choose_entry, is_full, next_phase, phase_of, place_of
from . import costs
from .costs import Tuning
from .forecast import Forecast, for_budgets, spread_surplus, sum_by_budget
from .stacks import HEADER, USED, Stacks, free_words, move, new_batch, new_string, use_batch, use_string

_MAX_SWEEPS = 80  # halving gets from 1e15 cycles to one in 50
_LONG_CYCLE = 32  # phases from which on the gate is too small a part of the chain to need a margin
_WORDS_PER_ENTRY = costs.SINGLES_PER_ENTRY // 2 + 8  # fresh draws, and a split
_WORDS_PER_NODE = 2 * (HEADER + 1)
_STRANDED = 3.0  # sweeps that a repair may cost
_ROUGH_STATES = 8  # beyond so many, Poisson counts need more entries in proportion: short rows gain too little
_NO_HOLES_YET = 2**62


class Guess(NamedTuple):
    stacks: Stacks
    forecast: Forecast
    tuning: Tuning
    wanted: Array  # [L·S] the visits that each node is expected to have beyond its cursor
    budget_wanted: Array  # [M·S] the same by budget
    due: Array  # [L·S] the arrivals that are expected from what the nodes before it still want
    waiting: Array  # int64[S] the nodes of a phase that are to move roughly
    rough: Link  # to `draw_roughly`


def new_guess(stacks: Stacks, forecast: Forecast, tuning: Tuning) -> Guess:
    chain = stacks.chain
    wanted, due = np.zeros((2, chain.row.size))
    waiting = np.empty(chain.layout.states, np.int64)
    rough = KernelLink(draw_roughly, lambda: new_rough(stacks, waiting, wanted, due, tuning.shortfall))
    return pin(Guess(stacks, forecast, tuning, wanted, for_budgets(chain, wanted), due, waiting, rough))


@inline
def _predict(guess: Guess, gate: int) -> tuple[float, int]:
    """After a sweep, allow in `wanted` for what has come round to the gate. Return the cycles, and the holes there."""
    stacks, forecast = guess.stacks, guess.forecast
    surplus = forecast.now
    cycles = total = 0.0
    holes = 0
    for s in range(surplus.size):
        node = gate + s
        cycles += stacks.used[node] + guess.wanted[node]
        holes += max(0, -stacks.held[node])
        surplus[s] = stacks.held[node] + guess.due[node] - guess.wanted[node]
        total += surplus[s]
        guess.due[node] = 0.0
    for s in range(surplus.size):
        surplus[s] -= total * forecast.rate[gate + s]  # the walk's own token, which needs no further cycle
    spread_surplus(forecast, gate, guess.wanted)
    return np.rint(cycles), holes


@inline
def _is_stranded(guess: Guess, gate: int) -> bool:
    """Whether a token is on so rare a node that a repair back to its last visit would cost more than sweeping on."""
    chain = guess.stacks.chain
    cycle = costs.SINGLE * (chain.row.size // chain.layout.states)
    rare = cycle / (_STRANDED * costs.sweep_cost(chain))
    stranded = False
    for node in range(gate, gate + chain.layout.states):
        stranded |= (guess.stacks.held[node] > 0) & (guess.forecast.rate[node] < rare)
    return stranded


@inline
def _short_of(guess: Guess, visits: float, dispersion: float) -> float:
    return max(visits - guess.tuning.margin * math.sqrt(visits * dispersion), visits / 2)


@inline
def _aim(guess: Guess, most: float) -> tuple[float, bool]:
    """The cycles to add, `most` at most, and whether a budget is overspent, so that they are to be taken away.

    It aims a little short, since going back splits batches, and that costs more than drawing them.
    """
    chain, forecast = guess.stacks.chain, guess.forecast
    states, dispersion = chain.layout.states, forecast.state.dispersion
    near = guess.tuning.near * states
    if most > near and chain.row.size < _LONG_CYCLE * states:
        most = _short_of(guess, most, dispersion * states)
    sharing = chain.row.size / chain.left.size  # the nodes of one budget
    sum_by_budget(chain, guess.wanted, guess.budget_wanted)
    over = False
    for x in range(chain.left.size):
        spare, rate = chain.left[x] + 0.5 - guess.budget_wanted[x], forecast.budget_rate[x]
        if spare < 0 or spare < 2 * most * rate:
            over |= spare < 0
            if spare > near * rate:
                missed = max(0.0, 1 - rate / sharing)  # the visits of a node that no cycle misses do not vary
                spare = _short_of(guess, spare, dispersion * sharing * missed)
            most = min(most, spare / max(rate, 1e-300))
    return most, over


@inline
def _open_gate(guess: Guess, gate: int, cycles: float) -> None:
    """Set what the gate's nodes want to whole numbers, with which their cursors sum to `cycles`."""
    stacks, wanted = guess.stacks, guess.wanted
    rate, states = guess.forecast.rate, stacks.chain.layout.states
    for node in range(gate, gate + states):
        cycles -= stacks.used[node] + wanted[node]
    rounded = 0.0  # off so far
    for node in range(gate, gate + states):
        if rate[node] > 0 or wanted[node] != 0:  # a node that cannot be reached may have no row
            exact = wanted[node] + cycles * rate[node] + rounded
            wanted[node] = max(np.floor(exact + 0.5), -stacks.used[node])
            rounded = exact - wanted[node]


@inline
def _sweep_phase(guess: Guess, phase: int, is_gate: bool, may_be_rough: bool) -> int:
    """Move the cursors of one phase. Return how many nodes are left waiting to move roughly."""
    stacks, bulk = guess.stacks, guess.tuning.bulk
    waiting, fetch = 0, costs.fetch_cost(stacks.chain) / costs.DRAW
    for node in range(phase, phase + stacks.chain.layout.states):
        if is_gate:
            count = int(guess.wanted[node])
        else:
            count = max(stacks.held[node] + int(np.rint(guess.due[node])), -stacks.used[node])
            guess.due[node] = 0.0
        guess.wanted[node] = 0.0
        fresh = move(stacks, node, count) if count != 0 else 0
        if fresh == 0:
            continue
        _, length = entries_of(stacks.chain, node)
        if may_be_rough and fresh * costs.DRAW > bulk * (costs.POISSON * length + costs.NODE):
            guess.wanted[node] = fresh
            guess.waiting[waiting] = node
            waiting += 1
        elif fresh + fetch > min(bulk, 1.0) * costs.SINGLES_PER_ENTRY * (length - 1):
            draw_batch(stacks, node, fresh)
        else:
            draw_singly(stacks, node, fresh)
    return waiting


@inline
def words_for_phase(entries: int, states: int) -> int:
    """The most words that sweeping one phase can fill."""
    return _WORDS_PER_ENTRY * entries + _WORDS_PER_NODE * states


@helper
def _sweep(guess: Guess, gate: int) -> tuple[bool, bool]:
    """Go once round. Return whether the piles had room for that, and whether every cursor has moved exactly."""
    stacks, chain = guess.stacks, guess.stacks.chain
    layout, states = chain.layout, chain.layout.states
    rough_entries = guess.tuning.rough_entries * max(1.0, states / _ROUGH_STATES)
    phase, exact = gate, True
    for _ in range(0, chain.row.size, states):
        entries = layout.region[phase + states] - layout.region[phase]
        if free_words(stacks) < words_for_phase(entries, states):
            return False, False
        waiting = _sweep_phase(guess, phase, phase == gate, entries >= rough_entries)
        if waiting > 0:
            poll(chain.interrupts, call(guess.rough, waiting))
            exact = False
        phase = next_phase(layout, phase)
    stacks.meter.work += costs.sweep_cost(chain)
    poll(chain.interrupts, chain.counts.size)
    return True, exact


@helper
def guess_cursors(guess: Guess, most: float) -> float:
    """Move the cursors from 0 to about where a budget is spent, or by `most` cycles. Return the cycles."""
    chain = guess.stacks.chain
    states, gate = chain.layout.states, phase_of(chain.layout, chain.clock.node)
    for node in range(chain.row.size):
        guess.wanted[node] = guess.due[node] = 0.0
    visits = guess.tuning.tolerance * (1 + costs.SWEEP / (costs.NODE * chain.row.size))
    tolerance = max(1.0, visits * states * guess.forecast.state.dispersion)

    low, high = 0.0, np.inf  # cycles that are known to be too few, and too many
    exact, earlier_holes = True, _NO_HOLES_YET
    cycles = 0.0
    for _ in range(_MAX_SWEEPS):
        cycles, holes = _predict(guess, gate)
        more, over = _aim(guess, most - cycles)
        if over:  # a rare node's budget says little of when it was spent, so go at most half way
            low, high = (low if low < cycles else 0.0), cycles
            more = max(more, (low - high) / 2)
        else:
            low, high = cycles, (high if high > cycles else np.inf)
            more = min(more, (high - low) / 2)
        if abs(more) < tolerance:  # then sweep only for as long as tokens and holes cancel
            if exact and (holes == 0 or holes >= earlier_holes) and not _is_stranded(guess, gate):
                break
            more, earlier_holes = 0.0, holes if exact else _NO_HOLES_YET
        _open_gate(guess, gate, np.floor(cycles + more))
        had_room, exact = _sweep(guess, gate)
        if not had_room:
            break
    return cycles


# Moving cursors roughly: over a Poisson number of fresh draws, whose counts by entry are independent Poisson counts
#
# Those are drawn for many nodes at once, by vectors, at a fifth of the cost of a multinomial. The mean falls a little
# short of what a node wants. The rest waits for the next sweep, and its successors are told to expect it.

_GROUP = 400  # entries that are drawn together, so that the sampler's arrays stay in the first cache


class Rough(NamedTuple):
    stacks: Stacks
    nodes: Array  # int64[S] those that wait
    wanted: Array  # [L·S] see `Guess`
    due: Array  # [L·S] likewise
    shortfall: float
    room: Poissons


def new_rough(stacks: Stacks, nodes: Array, wanted: Array, due: Array, shortfall: float) -> Rough:
    return pin(Rough(stacks, nodes, wanted, due, shortfall, new_poissons(_GROUP + stacks.tally.size)))


@inline
def _set_means(rough: Rough, node: int, start: int) -> int:
    """Write a node's means from `start` on, and return where they end."""
    first, length = entries_of(rough.stacks.chain, node)
    chance, means = rough.stacks.chain.layout.chance[first:], rough.room.means[start:]
    wanted = rough.wanted[node]
    mean = max(wanted - rough.shortfall * math.sqrt(wanted), wanted / 2)
    for j in range(length):
        means[j] = mean * chance[j]
    return start + length


@inline
def _use_counts(rough: Rough, node: int, start: int) -> int:
    """Make a batch of a node's counts, which lie from `start` on, and return where they end."""
    stacks, layout = rough.stacks, rough.stacks.chain.layout
    first, length = entries_of(stacks.chain, node)
    drawn, size = rough.room.counts[start:], 0
    for j in range(length):
        size += drawn[j]
    if size > 0:
        counts = stacks.words[new_batch(stacks, node, USED, size, length) :]
        for j in range(length):
            counts[j] = drawn[j]
        use_batch(stacks, node, drawn, size, 1)

    rough.wanted[node] -= size
    rest, chance = rough.wanted[node], layout.chance[first:]
    due = rough.due[stacks.onward[node] :]
    if is_full(layout, length):
        for j in range(length):
            due[j] += rest * chance[j]
    else:
        for j in range(length):
            due[layout.successor[first + j]] += rest * chance[j]
    return start + length


@kernel
def draw_roughly(rough: Rough, waiting: int) -> int:
    """Move the cursors of the first `waiting` of `rough.nodes`. Return the number of counts that were drawn."""
    done = drawn = 0
    while done < waiting:
        end, size = done, 0
        while end < waiting and size < _GROUP:
            size = _set_means(rough, rough.nodes[end], size)
            end += 1
        poissons(rough.stacks.chain.rng, rough.room, size)
        drawn += size
        size = 0
        for i in range(done, end):
            size = _use_counts(rough, rough.nodes[i], size)
        done = end
    rough.stacks.meter.work += costs.POISSON * drawn
    return drawn


# Moving a cursor exactly over fresh draws: singly, or as one multinomial batch

_LEADING = 16  # bits of a draw that nearly always decide it, so that one word serves four
_REST = RANDOM_BITS - _LEADING


@helper
def draw_singly(stacks: Stacks, node: int, count: int) -> None:
    layout, rng = stacks.chain.layout, stacks.chain.rng
    cells, shift = layout.cells[layout.table[stacks.chain.row[node]] :], layout.shift[node] & 63
    string = stacks.draws[new_string(stacks, node, USED, count) :]
    for j in range(0, min(1 << RANDOM_BITS - shift, PER_LINE * count), PER_LINE):
        prefetch(cells, j)
    fill(rng, stacks.random, (count + 3) >> 2)
    # The other bits matter only if these are the threshold's too, or do not even tell the cell.
    telling = place_of(-1, shift) >> _REST << _REST
    for i in range(count):
        random = signed(stacks.leading[i]) << _REST
        cell = cells[random >> shift]
        if (cell ^ random) & telling == 0:
            random |= bits62(rng) >> _LEADING
            cell = cells[random >> shift]
        string[i] = choose_entry(cell, random, shift)
    use_string(stacks, node, string, count, 1)
    stacks.meter.work += costs.DRAW * count


@helper
def draw_batch(stacks: Stacks, node: int, count: int) -> None:
    """A multinomial, as each entry's binomial share of what the entries after it have left."""
    first, length = entries_of(stacks.chain, node)
    chance = stacks.chain.layout.chance[first:]
    counts = stacks.words[new_batch(stacks, node, USED, count, length) :]
    before = stacks.sums  # sums, and not differences from 1, so that a tiny chance keeps its digits
    before[0] = 0.0
    for j in range(1, length):
        before[j] = before[j - 1] + chance[j - 1]
    left = count
    for j in range(length - 1, 0, -1):
        counts[j] = binomial(stacks.chain.rng, left, chance[j], before[j])
        left -= counts[j]
    counts[0] = left
    use_batch(stacks, node, counts, count, 1)
    stacks.meter.work += costs.BINOMIAL * (length - 1)
