"""`agents.interact` for an agent in plain Python, by the same draws. It reads lists, which Python does fastest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit.kernels import kernel
from ..layout import ONE, RANDOM_BITS, place_of
from .agents import Agent, Arena, close_checkpoint

_BLOCK = 2**12  # steps between two looks at the clock
_close_checkpoint = kernel(close_checkpoint)


class _Row(NamedTuple):
    """One pair's tables: see `Layout`."""

    shift: int
    threshold: list[int]
    alias: list[int]
    first: int
    successor: list[int]
    unit: list[float]  # each entry's mean reward in [0, 1]


class Interpreter:
    def __init__(self, arena: Arena, refuse: Callable[[object, int, int], Exception]) -> None:
        self.arena, self.refuse = arena, refuse
        self.rows: dict[int, _Row] = {}
        self.moves, self.noise = np.random.SFC64(0), np.random.SFC64(0)
        for stream, state in ((self.moves, arena.moves), (self.noise, arena.ledger.rng)):
            stream.state = {**stream.state, "state": {"state": state}}

    def _row(self, pair: int) -> _Row:
        layout, scores = self.arena.layout, self.arena.ledger.scores
        cells, entries = slice(*layout.table[pair : pair + 2]), slice(*layout.first[pair : pair + 2])
        successor = layout.successor[entries].tolist()
        shift, words = int(layout.shift[pair // layout.actions]), layout.cells[cells].tolist()
        self.rows[pair] = _Row(
            shift=shift,
            threshold=[j << shift | place_of(word, shift) for j, word in enumerate(words)],
            alias=[word >> shift for word in words],
            first=int(entries.start),
            successor=successor,
            unit=scores.unit[entries].tolist() if scores.by_entry else [float(scores.unit[pair])] * len(successor),
        )
        return self.rows[pair]

    def interact(self, agent: Agent, until: int) -> None:
        """Play on towards t = `until`, to the next checkpoint at most."""
        clock = self.arena.clock
        start, checkpoint = int(clock["t"]), int(self.arena.ledger.times[clock["checkpoint"]])
        steps = min(until, checkpoint, start + _BLOCK) - start
        self._book(start, *self._play(agent, steps))
        if start + steps == checkpoint:
            _close_checkpoint(self.arena)

    def _play(self, agent: Agent, steps: int) -> tuple[list[int], list[float]]:
        """Make the steps, and return their entries and rewards. Names are local, since that is quicker."""
        arena, rows = self.arena, self.rows
        allowed, masked = arena.allowed, arena.masked
        clock, rng = arena.clock, arena.rng
        act, observe = agent.act, agent.observe
        period, states, actions = allowed.shape
        nodes, noisy = arena.layout.site.size, arena.ledger.scores.bernoulli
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
            shift, threshold, alias, entry, successor, unit = rows.get(pair) or self._row(pair)
            j = random >> shift
            if random >= threshold[j]:
                j = alias[j]
            reward = unit[j]
            if noisy:
                reward = 1.0 if coin < int(reward * ONE) else 0.0
            entries.append(entry + j)
            rewards.append(reward)
            observe(phase, state, action, reward, successor[j])
            state = successor[j]
            phase, first = (phase + 1) % period, (first + states) % nodes
        clock["node"] = first + state
        clock["t"] += steps
        return entries, rewards

    def _book(self, start: int, taken: list[int], rewards: list[float]) -> None:
        arena, ledger = self.arena, self.arena.ledger
        entries = np.array(taken)
        sources = pairs = np.searchsorted(arena.layout.first, entries, side="right") - 1
        np.add.at(ledger.visits, pairs, 1)
        if ledger.scores.by_entry:
            sources = entries
            np.add.at(arena.plays, sources, 1)
        if ledger.scores.bernoulli:
            np.add.at(ledger.wins, sources, np.array(rewards, np.int64))
        if arena.path.entry.size:
            arena.path.entry[start : start + entries.size] = entries
            arena.path.paid[start : start + entries.size] = rewards


def _random_bits(stream: np.random.SFC64, count: int) -> list[int]:
    return (stream.random_raw(count) >> np.uint64(64 - RANDOM_BITS)).tolist()
