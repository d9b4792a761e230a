"""Stepping for agents that choose and learn at every step, in compiled code or in plain Python, by the same draws."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload

from ...arrays import Array
from ...jit.kernels import Record, fields, helper, inline, kernel, record, signed
from ...sampling.rng import bits62
from ..booking import Ledger
from ..layout import ONE, Layout, choose_entry, next_phase, pair_index, phase_of

ACTING, OBSERVING, REFUSED = 1, 2, 3
# The call that is under way, so that one which fails in compiled code can be made again in Python.
_CALL = fields("stage phase state action next_state", "reward")
_BLOCK = 2**12  # steps between two looks at the clock, in Python


class Agent(Protocol):
    """An agent that learns at every step. Phases are its own, and rewards are in [0, 1]."""

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int: ...

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None: ...


class Arena(NamedTuple):
    layout: Layout  # for the model's own period
    ledger: Ledger
    clock: Record
    moves: Array  # uint64[4], the stream of transitions
    allowed: Array  # bool[M, S, A]
    masked: bool  # not all are
    rng: np.random.Generator  # the agent's
    call: Record
    path: Array  # int64[T] the entry that each step took, if that is wanted; else empty
    paid: Array  # [T] and its reward


class Match(NamedTuple):
    arena: Arena
    agent: Any  # a pinned `Agent`


def new_call() -> Record:
    return record(_CALL)


def _integer(action: Any) -> int:
    return int(action)


@overload(_integer, strict=False)
def _compiled_integer(action: Any) -> Any:
    return (lambda action: signed(action)) if isinstance(action, types.Integer | types.Boolean) else None


@helper
def close_checkpoint(arena: Arena) -> None:
    """Fill in the checkpoint that the clock has reached, from the counts, so that no rounding adds up."""
    ledger, scores, clock = arena.ledger, arena.ledger.scores, arena.clock
    reward = regret = gap = 0.0
    for pair in range(ledger.visits.size):
        count, wins = ledger.visits[pair], ledger.wins[pair]
        reward += wins * scores.high + (count - wins) * scores.low if scores.bernoulli else count * scores.reward[pair]
        regret += count * scores.regret[pair]
        gap += count * scores.gap[pair]
    ledger.reward[clock.checkpoint], ledger.regret[clock.checkpoint] = reward, regret
    ledger.gap_regret[clock.checkpoint] = gap
    clock.checkpoint += 1


@inline
def _steps(arena: Arena, agent: Any, until: int) -> bool:
    layout, ledger, clock, call, moves = arena.layout, arena.ledger, arena.clock, arena.call, arena.moves
    (period, _, actions), masked = arena.allowed.shape, arena.masked
    first, phase = phase_of(layout, clock.node), clock.t % period
    state, t = clock.node - first, clock.t
    while t < until:
        # What does not depend on the action comes first, since each step waits for the one before.
        random, shift = bits62(moves), layout.shift[np.uint64(first + state)] & 63
        pairs = pair_index(layout, first + state, 0)
        cells, j = layout.table[np.uint64(pairs)], random >> shift
        call.stage, call.phase, call.state = ACTING, phase, state
        call.action = action = _integer(agent.act(phase, state, arena.rng))
        if np.uint64(action) >= np.uint64(actions) or (masked and not arena.allowed[phase, state, action]):
            call.stage = REFUSED
            break
        pair, cell = np.uint64(pairs + action), np.uint64(cells + j + (action << (62 - shift)))
        entry = layout.first[pair] + choose_entry(layout, cell, j, random)
        following, reward = signed(layout.successor[np.uint64(entry)]), ledger.scores.unit[pair]
        ledger.visits[pair] += 1
        if ledger.scores.bernoulli:
            wins = signed(bits62(ledger.rng) < signed(reward * ONE))
            ledger.wins[pair] += wins
            reward = float(wins)
        if arena.path.size:
            arena.path[t], arena.paid[t] = entry, reward
        call.stage, call.reward, call.next_state = OBSERVING, reward, following
        agent.observe(phase, state, action, reward, following)
        first, phase, state, t = next_phase(layout, first), (phase + 1 if phase + 1 < period else 0), following, t + 1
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
_close_from_python = kernel(close_checkpoint)


class Interpreter:
    """`interact` for an agent in plain Python, on lists, which Python reads faster than arrays."""

    def __init__(self, arena: Arena, pinned: Arena, refuse: Callable[[object, int, int], Exception]) -> None:
        self.arena, self.pinned, self.refuse = arena, pinned, refuse
        self.rows: dict[int, tuple[int, list[int], list[int], list[int], int, float, int]] = {}
        self.streams = [np.random.SFC64(0), np.random.SFC64(0)]
        for stream, state in zip(self.streams, (arena.moves, arena.ledger.rng), strict=True):
            stream.state = {**stream.state, "state": {"state": state}}

    def _row(self, pair: int) -> tuple[int, list[int], list[int], list[int], int, float, int]:
        layout, unit = self.arena.layout, float(self.arena.ledger.scores.unit[pair])
        cells, entries = slice(*layout.table[pair : pair + 2]), slice(*layout.first[pair : pair + 2])
        tables = (layout.threshold[cells], layout.alias[cells], layout.successor[entries])
        shift, first = int(layout.shift[pair // layout.actions]), int(entries.start)
        self.rows[pair] = row = (
            shift,
            tables[0].tolist(),
            tables[1].tolist(),
            tables[2].tolist(),
            first,
            unit,
            int(unit * ONE),
        )
        return row

    def interact(self, agent: Agent, until: int) -> None:
        """Play on towards t = `until`, to the next checkpoint at most."""
        arena, layout, ledger, clock = self.arena, self.arena.layout, self.arena.ledger, self.arena.clock
        start, checkpoint = int(clock["t"]), int(ledger.times[clock["checkpoint"]])
        steps, noisy = min(until, checkpoint, start + _BLOCK) - start, ledger.scores.bernoulli
        draws = (self.streams[0].random_raw(steps) >> np.uint64(2)).tolist()
        noise = (self.streams[1].random_raw(steps) >> np.uint64(2)).tolist() if noisy else draws
        (period, states, actions), nodes = arena.allowed.shape, layout.site.size
        state, phase = int(clock["node"]) % states, start % period
        first, rows, act, observe, rng = int(clock["node"]) - state, self.rows, agent.act, agent.observe, arena.rng
        entries, rewards = list[int](), list[float]()
        for random, coin in zip(draws, noise, strict=True):
            action = chosen = act(phase, state, rng)
            if type(action) is not int:
                action = int(action) if isinstance(action, np.integer | np.bool_ | int) else -1
            if not 0 <= action < actions or (arena.masked and not arena.allowed[phase, state, action]):
                clock["t"] += len(entries)
                raise self.refuse(chosen, phase, state)
            pair = (first + state) * actions + action
            shift, threshold, alias, successor, entry, reward, odds = rows.get(pair) or self._row(pair)
            j = random >> shift
            if random >= threshold[j]:
                j = alias[j]
            if noisy:
                reward = 1.0 if coin < odds else 0.0
            entries.append(entry + j)
            rewards.append(reward)
            observe(phase, state, action, reward, successor[j])
            state, phase, first = successor[j], (phase + 1) % period, (first + states) % nodes
        pairs = np.searchsorted(layout.first, entries, side="right") - 1
        np.add.at(ledger.visits, pairs, 1)
        if noisy:
            np.add.at(ledger.wins, pairs, np.array(rewards, np.int64))
        if arena.path.size:
            arena.path[start : start + steps], arena.paid[start : start + steps] = entries, rewards
        clock["node"], clock["t"] = first + state, start + steps
        if start + steps == checkpoint:
            _close_from_python(self.pinned)
