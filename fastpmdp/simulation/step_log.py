"""Turning the entries that a run's steps took into the columns of a log."""

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..engines.layout import model_entries
from ..mdp.model import PeriodicMDP

STEP_BYTES = 100  # of a logged step, while the columns are made


class Logger:
    """Call `follow` whenever steps have been booked, and `columns` at the end."""

    def __init__(self, engine: Engine, mdp: PeriodicMDP, rng: np.random.Generator) -> None:
        self.engine, self.mdp = engine, mdp
        self.rng = rng
        self.entries = model_entries(mdp)
        self.followed = 0
        self.wins = engine.ledger.wins.copy()

    def _pairs(self, entries: Array) -> Array:
        return np.searchsorted(self.entries.first, entries, side="right") - 1

    def _sources(self, entries: Array) -> Array:
        return entries if self.engine.ledger.scores.by_entry else self._pairs(entries)

    def follow(self) -> None:
        engine = self.engine
        steps = slice(self.followed, engine.t)
        self.followed = engine.t
        if engine.mixture.origin.size:
            engine.path.entry[steps] = engine.mixture.origin[engine.path.entry[steps]]
        if engine.ledger.scores.bernoulli:
            self._spread_wins(self._sources(engine.path.entry[steps]), engine.path.paid[steps])

    def _spread_wins(self, sources: Array, paid: Array) -> None:
        """Noise is drawn as counts of wins. Give those to steps of the same source, at random."""
        wins = self.engine.ledger.wins
        due = wins - self.wins - np.bincount(sources[paid == 1], minlength=wins.size)
        self.wins = wins.copy()
        unpaid = self.rng.permutation(np.flatnonzero(np.isnan(paid)))
        unpaid = unpaid[np.argsort(sources[unpaid], kind="stable")]
        rank = np.arange(unpaid.size) - np.searchsorted(sources[unpaid], sources[unpaid])
        paid[unpaid] = rank < due[sources[unpaid]]

    def columns(self) -> dict[str, Array]:
        mdp, path = self.mdp, self.engine.path
        scores, pairs = self.engine.ledger.scores, self._pairs(path.entry)
        if scores.bernoulli:
            reward = np.where(path.paid == 1, scores.high, scores.low)
        else:
            reward = scores.reward[self._sources(path.entry)]
        return {
            "step": np.arange(1, pairs.size + 1),
            "state": pairs // mdp.n_actions % mdp.n_states,
            "action": pairs % mdp.n_actions,
            "reward": reward,
            "next_state": self.entries.successor[path.entry].astype(np.int64),
        }
