"""Stepping for agents that choose and learn at every step.

`interact` plays a compiled agent. `Interpreter` plays one in plain Python, by the same draws.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload

from ..arrays import Array
from ..jit.kernels import Record, helper, inline, kernel, signed
from ..jit.structs import pin
from ..sampling.rng import bits62
from .chain import Path
from .engine import Engine
from .layout import RANDOM_BITS, Layout, choose_entry, next_phase, pair_index, phase_of, place_of
from .rewards import Ledger, Sums, add_to_curves, paid, pay_agent, winning_draws

_BLOCK = 2**12  # steps that an `Interpreter` makes between two looks at the clock


class Agent(Protocol):
    """An agent that learns at every step. Phases are its own, and rewards are in [0, 1]."""

    def act(self, phase: int, state: int, rng: np.random.Generator) -> int: ...

    def observe(self, phase: int, state: int, action: int, reward: float, next_state: int) -> None: ...


class AgentEnv(NamedTuple):
    """What an agent's steps read and write."""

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


class AgentRun(NamedTuple):
    env: AgentEnv
    agent: Any  # a pinned `Agent`


def new_env(engine: Engine, allowed: Array, rng: np.random.Generator) -> AgentEnv:
    ledger = engine.ledger
    env = AgentEnv(
        layout=engine.layout,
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
    return pin(env)


def _integer(action: Any) -> int:
    return int(action)


@overload(_integer, strict=False)
def _compiled_integer(action: Any) -> Any:
    return (lambda action: signed(action)) if isinstance(action, types.Integer | types.Boolean) else None


@helper
def _sums(env: AgentEnv) -> Sums:
    """What the piece in force has added to the curves, from its counts, so that no rounding adds up."""
    ledger, scores = env.ledger, env.ledger.scores
    reward = regret = gap_regret = 0.0
    for source in range(env.plays.size):
        wins = ledger.wins[source] if scores.bernoulli else 0
        reward += paid(scores, source, env.plays[source], wins)
    for pair in range(ledger.visits.size):
        regret += ledger.visits[pair] * scores.regret[pair]
        gap_regret += ledger.visits[pair] * scores.gap[pair]
    return Sums(reward, regret, gap_regret)


@helper
def _fill_checkpoint(env: AgentEnv) -> None:
    """Fill in the checkpoint that the clock has reached."""
    add_to_curves(env.ledger, env.clock.checkpoint, _sums(env))
    env.clock.checkpoint += 1


@kernel
def close_piece(env: AgentEnv) -> None:
    """Carry all that a piece has added into the checkpoints that are yet to come."""
    sums = _sums(env)
    for k in range(env.clock.checkpoint, env.ledger.times.size):
        add_to_curves(env.ledger, k, sums)


@inline
def _pay(env: AgentEnv, pair: int, entry: int) -> float:
    """Count a step, and draw its reward in [0, 1]."""
    ledger, source = env.ledger, pair
    ledger.visits[pair] += 1
    if ledger.scores.by_entry:
        source = entry
        env.plays[source] += 1
    return pay_agent(ledger, source)


@inline
def _index(number: int) -> int:
    """The same number, now known not to be negative. That spares the agent's tables a test at each use."""
    return signed(np.uint32(number))


@inline
def _steps(env: AgentEnv, agent: Any, until: int) -> bool:
    """Step until t = `until`. Return False if the agent chooses an action that is not allowed."""
    layout, clock = env.layout, env.clock
    period, _, actions = env.allowed.shape
    t = clock.t
    first, phase = phase_of(layout, clock.node), t % period
    state = clock.node - first
    while t < until:
        # What does not depend on the action comes first, since each step waits for the one before.
        random, shift = bits62(env.moves), layout.shift[first + state] & 63
        pairs = pair_index(layout, first + state, 0)
        cells, j = layout.table[pairs], random >> shift

        action = _integer(agent.act(_index(phase), _index(state), env.rng))
        if not 0 <= action < actions or (env.masked and not env.allowed[phase, state, action]):
            env.refused[0] = action
            break

        pair, cell = pairs + action, cells + j + (action << (RANDOM_BITS - shift))
        entry = layout.first[pair] + choose_entry(layout.cells[cell], random, shift)
        following, reward = signed(layout.successor[entry]), _pay(env, pair, entry)
        if env.path.entry.size:
            env.path.entry[t], env.path.paid[t] = entry, reward

        agent.observe(_index(phase), _index(state), action, reward, _index(following))
        first, state = next_phase(layout, first), following
        phase = phase + 1 if phase + 1 < period else 0
        t += 1
    clock.node, clock.t = first + state, t
    return t == until


def _interact(run: AgentRun, until: int) -> None:
    """Play until t = `until`, or until the agent chooses an action that is not allowed."""
    env, agent = run.env, run.agent
    while env.clock.t < until:  # each pass reaches a checkpoint or `until`
        checkpoint = env.ledger.times[env.clock.checkpoint]
        if not _steps(env, agent, min(until, checkpoint)):
            return
        if env.clock.t == checkpoint:
            _fill_checkpoint(env)


interact = kernel(_interact, allocates=True)
_close_checkpoint = kernel(_fill_checkpoint)


class _Row(NamedTuple):
    """One pair's tables: see `Layout`."""

    shift: int
    threshold: list[int]
    alias: list[int]
    first: int
    successor: list[int]
    unit: list[float]  # each entry's mean reward in [0, 1]
    winning: list[int]  # and its `winning_draws`


class Interpreter:
    """`interact` for an agent in plain Python. It reads lists, which Python does fastest."""

    def __init__(self, env: AgentEnv, refuse: Callable[[object, int, int], Exception]) -> None:
        self.env, self.refuse = env, refuse
        self.rows: dict[int, _Row] = {}
        self.moves, self.noise = np.random.SFC64(0), np.random.SFC64(0)
        for stream, state in ((self.moves, env.moves), (self.noise, env.ledger.rng)):
            stream.state = {**stream.state, "state": {"state": state}}

    def change(self, env: AgentEnv) -> None:
        """Go on in another piece, by the same streams."""
        self.env, self.rows = env, {}

    def _row(self, pair: int) -> _Row:
        layout, scores = self.env.layout, self.env.ledger.scores
        cells, entries = slice(*layout.table[pair : pair + 2]), slice(*layout.first[pair : pair + 2])
        successor = layout.successor[entries].tolist()
        shift, words = int(layout.shift[pair // layout.actions]), layout.cells[cells].tolist()
        unit = scores.unit[entries].tolist() if scores.by_entry else [float(scores.unit[pair])] * len(successor)
        self.rows[pair] = _Row(
            shift=shift,
            threshold=[j << shift | place_of(word, shift) for j, word in enumerate(words)],
            alias=[word >> shift for word in words],
            first=int(entries.start),
            successor=successor,
            unit=unit,
            winning=[int(winning_draws(chance)) for chance in unit] if scores.bernoulli else [],
        )
        return self.rows[pair]

    def interact(self, agent: Agent, until: int) -> None:
        """Play on towards t = `until`, to the next checkpoint at most."""
        clock = self.env.clock
        start, checkpoint = int(clock["t"]), int(self.env.ledger.times[clock["checkpoint"]])
        steps = min(until, checkpoint, start + _BLOCK) - start
        self._book(start, *self._play(agent, steps))
        if start + steps == checkpoint:
            _close_checkpoint(self.env)

    def _play(self, agent: Agent, steps: int) -> tuple[list[int], list[float]]:
        """Make the steps, and return their entries and rewards. Names are local, since that is quicker."""
        env, rows = self.env, self.rows
        allowed, masked = env.allowed, env.masked
        clock, rng = env.clock, env.rng
        act, observe = agent.act, agent.observe
        period, states, actions = allowed.shape
        nodes, noisy = env.layout.site.size, env.ledger.scores.bernoulli
        draws = _random_bits(self.moves, steps)
        coins = _random_bits(self.noise, steps) if noisy else draws

        state, phase = int(clock["node"]) % states, int(clock["t"]) % period
        first = int(clock["node"]) - state
        entries, rewards = list[int](), list[float]()
        for random, coin in zip(draws, coins, strict=True):
            action = chosen = act(phase, state, rng)
            if type(action) is not int and isinstance(action, np.integer | np.bool_ | int):
                action = int(action)
            if type(action) is not int or not 0 <= action < actions or (masked and not allowed[phase, state, action]):
                clock["t"] += len(entries)
                raise self.refuse(chosen, phase, state)
            pair = (first + state) * actions + action
            shift, threshold, alias, entry, successor, unit, winning = rows.get(pair) or self._row(pair)
            j = random >> shift
            if random >= threshold[j]:
                j = alias[j]
            reward = unit[j]
            if noisy:
                reward = 1.0 if coin < winning[j] else 0.0
            entries.append(entry + j)
            rewards.append(reward)
            observe(phase, state, action, reward, successor[j])
            state = successor[j]
            phase, first = (phase + 1) % period, (first + states) % nodes
        clock["node"] = first + state
        clock["t"] += steps
        return entries, rewards

    def _book(self, start: int, taken: list[int], rewards: list[float]) -> None:
        env, ledger = self.env, self.env.ledger
        entries = np.array(taken)
        sources = pairs = np.searchsorted(env.layout.first, entries, side="right") - 1
        np.add.at(ledger.visits, pairs, 1)
        if ledger.scores.by_entry:
            sources = entries
            np.add.at(env.plays, sources, 1)
        if ledger.scores.bernoulli:
            np.add.at(ledger.wins, sources, np.array(rewards, np.int64))
        if env.path.entry.size:
            env.path.entry[start : start + entries.size] = entries
            env.path.paid[start : start + entries.size] = rewards


def _random_bits(stream: np.random.SFC64, count: int) -> list[int]:
    return (stream.random_raw(count) >> np.uint64(64 - RANDOM_BITS)).tolist()
