"""A learner's statistics as plain arrays, for `plan` and for traces."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, frozen
from ..engines.statistics import Statistics
from ..inputs import memory
from ..inputs.checks import InputError
from ..planning.rows import count_matrix


class Stats:
    """What was seen before step `t`, by the learner's own phases. **Rewards are mapped to [0, 1].**

    The arrays are read-only. Each is built when it is first read, which in `plan` must be before that returns.

    Attributes
    ----------
    t : int
        The episode's first step, counted from 1.
    state : int
        Where the episode starts.
    episode : int
        Its number, counted from 0.
    shape : (int, int, int)
        (M, S, A).
    reward_range : (float, float)
        The rewards that are seen as 0 and as 1.
    """

    def __init__(self, source: Statistics, reward_range: tuple[float, float], episode: int) -> None:
        self._source: Statistics | None = source
        self._counts: sparse.csr_array | None = None
        self.shape = source.shape
        self.reward_range = reward_range
        self.t, place = source.now.item()
        self.state = place % self.shape[1]
        self.episode = episode

    def __repr__(self) -> str:
        low, high = self.reward_range
        where = f"t={self.t}, episode={self.episode}, state={self.state}, shape={self.shape}"
        return f"Stats({where}; rewards in [0, 1], where 0 is {low:g} and 1 is {high:g})"

    def _live(self) -> Statistics:
        if self._source is None:
            raise InputError(f"the statistics of step {self.t} were first read after plan had returned")
        return self._source

    def close(self) -> None:
        """Let go of the run's own statistics, which are about to change."""
        self._source = None

    def kept(self) -> Self:
        """Close it after copying everything. The transition counts stay sparse until they are read."""
        for name in ("visits", "reward_sums", "reward_square_sums"):
            getattr(self, name)
        self._counts = count_matrix(self._live().rows, self._live().table, self.shape[1])
        self.close()
        return self

    def to_user_units(self, reward: ArrayLike) -> Array:
        """A reward or a mean reward in [0, 1], in the model's own units."""
        low, high = self.reward_range
        return low + (high - low) * np.asarray(reward)

    @cached_property
    def visits(self) -> Array:
        """int64[M, S, A]"""
        return frozen(self._live().visits.reshape(self.shape).copy())

    @cached_property
    def reward_sums(self) -> Array:
        """[M, S, A]: sums of rewards in [0, 1], and not in the model's units."""
        return frozen(self._live().reward_sums.reshape(self.shape).copy())

    @cached_property
    def reward_square_sums(self) -> Array:
        """[M, S, A]: sums of their squares, for empirical variances."""
        live = self._live()
        squares = np.maximum(live.reward_scatter, 0) + live.reward_sums**2 / np.maximum(live.visits, 1)
        return frozen(squares.reshape(self.shape))

    @cached_property
    def transition_counts(self) -> Array:
        """int64[M, S, A, S]"""
        period, states, actions = self.shape
        memory.require(8 * period * states * actions * states, "stats.transition_counts")
        if self._counts is not None:
            return frozen(self._counts.astype(np.int64).toarray().reshape(*self.shape, states))
        rows = self._live().rows
        entries = np.flatnonzero(rows.weight)
        pairs = np.searchsorted(rows.first, entries, side="right") - 1
        counts = np.zeros((rows.total.size, states), np.int64)
        counts[pairs, rows.state[entries]] = rows.weight[entries]
        return frozen(counts.reshape(*self.shape, states))
