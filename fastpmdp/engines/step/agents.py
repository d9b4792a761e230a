"""Stepping for compiled agents, which choose and learn at every step."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload

from ...arrays import Array
from ...jit.kernels import Record, helper, inline, kernel, signed
from ...jit.structs import pin
from ...sampling.rng import bits62
from ..booking import Ledger
from ..chain import Path
from ..engine import Engine
from ..layout import ONE, RANDOM_BITS, Layout, choose_entry, next_phase, pair_index, phase_of


class Agent(Protocol):
    """An agent that learns at every step. Phases are its own, and rewards are in [0, 1]."""

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int: ...

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None: ...


class Arena(NamedTuple):
    layout: Layout  # for the model's own period
    ledger: Ledger
    plays: Array  # int64[sources] of rewards. Unless those are entries, it is the ledger's `visits`
    clock: Record
    moves: Array  # uint64[4], the stream of transitions
    allowed: Array  # bool[M, S, A]
    masked: bool  # not all are
    rng: np.random.Generator  # the agent's
    refused: Array  # int64[1] the action that was not allowed, if the steps have stopped short
    path: Path


class Match(NamedTuple):
    arena: Arena
    agent: Any  # a pinned `Agent`


def new_arena(engine: Engine, allowed: Array, rng: np.random.Generator) -> Arena:
    ledger = engine.ledger
    arena = Arena(
        layout=engine.world.layout,
        ledger=ledger,
        plays=np.zeros(ledger.scores.unit.size, np.int64) if ledger.scores.by_entry else ledger.visits,
        clock=engine.clock,
        moves=engine.moves,
        allowed=allowed,
        masked=not allowed.all(),
        rng=rng,
        refused=np.zeros(1, np.int64),
        path=engine.path,
    )
    return pin(arena)


def _integer(action: Any) -> int:
    return int(action)


@overload(_integer, strict=False)
def _compiled_integer(action: Any) -> Any:
    return (lambda action: signed(action)) if isinstance(action, types.Integer | types.Boolean) else None


@helper
def close_checkpoint(arena: Arena) -> None:
    """Fill in the checkpoint that the clock has reached, from the counts, so that no rounding adds up."""
    ledger, k = arena.ledger, arena.clock.checkpoint
    scores = ledger.scores
    for source in range(arena.plays.size):
        count = arena.plays[source]
        if scores.bernoulli:
            ledger.reward[k] += ledger.wins[source] * scores.high + (count - ledger.wins[source]) * scores.low
        else:
            ledger.reward[k] += count * scores.reward[source]
    for pair in range(ledger.visits.size):
        ledger.regret[k] += ledger.visits[pair] * scores.regret[pair]
        ledger.gap_regret[k] += ledger.visits[pair] * scores.gap[pair]
    arena.clock.checkpoint += 1


@inline
def _pay(arena: Arena, pair: int, entry: int) -> float:
    """Count a step, and draw its reward in [0, 1]."""
    ledger, source = arena.ledger, pair
    ledger.visits[pair] += 1
    if ledger.scores.by_entry:
        source = entry
        arena.plays[source] += 1
    if not ledger.scores.bernoulli:
        return ledger.scores.unit[source]
    wins = signed(bits62(ledger.rng) < signed(ledger.scores.unit[source] * ONE))
    ledger.wins[source] += wins
    return float(wins)


@inline
def _index(number: int) -> int:
    """The same number, now known not to be negative. That spares the agent's tables a test at each use."""
    return signed(np.uint32(number))


@inline
def _steps(arena: Arena, agent: Any, until: int) -> bool:
    """Step until t = `until`. Return False if the agent chooses an action that is not allowed."""
    layout, clock = arena.layout, arena.clock
    period, _, actions = arena.allowed.shape
    t = clock.t
    first, phase = phase_of(layout, clock.node), t % period
    state = clock.node - first
    while t < until:
        # What does not depend on the action comes first, since each step waits for the one before.
        random, shift = bits62(arena.moves), layout.shift[first + state] & 63
        pairs = pair_index(layout, first + state, 0)
        cells, j = layout.table[pairs], random >> shift

        action = _integer(agent.act(_index(phase), _index(state), arena.rng))
        if not 0 <= action < actions or (arena.masked and not arena.allowed[phase, state, action]):
            arena.refused[0] = action
            break

        pair, cell = pairs + action, cells + j + (action << (RANDOM_BITS - shift))
        entry = layout.first[pair] + choose_entry(layout.cells[cell], random, shift)
        following, reward = signed(layout.successor[entry]), _pay(arena, pair, entry)
        if arena.path.entry.size:
            arena.path.entry[t], arena.path.paid[t] = entry, reward

        agent.observe(_index(phase), _index(state), action, reward, _index(following))
        first, state = next_phase(layout, first), following
        phase = phase + 1 if phase + 1 < period else 0
        t += 1
    clock.node, clock.t = first + state, t
    return t == until


def _interact(match: Match, until: int) -> None:
    """Play until t = `until`, or until the agent chooses an action that is not allowed."""
    arena, agent = match.arena, match.agent
    while arena.clock.t < until:  # each pass reaches a checkpoint or `until`
        checkpoint = arena.ledger.times[arena.clock.checkpoint]
        if not _steps(arena, agent, min(until, checkpoint)):
            return
        if arena.clock.t == checkpoint:
            close_checkpoint(arena)


interact = kernel(_interact, allocates=True)
