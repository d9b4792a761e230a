"""What a learner is told, and the two ways in which it can answer: by episodes, or step by step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, frozen
from ..engines.agents import Agent
from ..engines.statistics import Statistics
from ..inputs import memory
from ..inputs.checks import InputError
from ..planning.rows import count_matrix

__all__ = ["Agent", "Episode", "EpisodicLearner", "Stats", "Task", "compiled"]

C = TypeVar("C", bound=type)
COMPILED = "__compiled_by_fastpmdp__"


@dataclass(frozen=True, eq=False)
class Task:
    """All that a learner is told of the problem: never its transitions or its rewards.

    Attributes
    ----------
    period, n_states, n_actions : int
        M, the period that the learner models, S and A. `shape` is all three.
    horizon, start : int
        The number of steps, and the state at the first.
    reward_range : (float, float)
        The rewards that a learner sees as 0 and as 1.
    allowed : bool[M, S, A]
        True where the action is allowed in every reachable phase of the model that meets m.
    closed : bool[M, S]
        Where the model has no action at all. Play never gets there.
    """

    period: int
    n_states: int
    n_actions: int
    horizon: int
    start: int
    reward_range: tuple[float, float]
    allowed: Array = field(repr=False)
    closed: Array = field(repr=False)
    stream: Array = field(repr=False)  # uint64[4], the learner's random state for kernels
    shape: tuple[int, int, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", (self.period, self.n_states, self.n_actions))


class Stats:
    """What was seen before step `t`, by the learner's own phases. **Rewards are mapped to [0, 1].**

    The arrays are read-only. Each is built when it is first read, which in `plan` must be before that returns.

    Attributes
    ----------
    t : int
        The episode's first step, counted from 1. After a restart it counts from there.
    phase, state : int
        Where the episode starts.
    episode : int
        Its number, counted from 0, and from 0 again after a restart.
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
        self.phase, self.state = divmod(place, self.shape[1])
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


@dataclass(frozen=True, eq=False)
class Episode:
    """What to play next. Without `steps` and `budgets` it lasts to the horizon. It always plays at least one step.

    Parameters
    ----------
    policy : int[M, S] or float[M, S, A]
        Actions, or probabilities from which an action is drawn afresh at each step.
    steps : number, optional
        The episode lasts at most this long.
    budgets : [M, S, A], optional
        It ends just before playing a pair whose visits in this episode have reached its budget. Not with probabilities.
    gain : float, optional
        The reward a step, in [0, 1], that the plan promises. Only `trace` reads it.
    record : dict, optional
        Your own quantities, by name. `trace(...).records[name][k]` is then episode k's value.

    Examples
    --------
    >>> class Coin:
    ...     def plan(self, stats, rng):
    ...         return fp.Episode(np.full(stats.shape, 0.5), steps=100)
    >>> fp.simulate("cosine", Coin(), horizon=1000, runs=2).episodes.tolist()
    [10, 10]
    """

    policy: ArrayLike
    steps: float | None = None
    budgets: ArrayLike | None = None
    gain: float | None = None
    record: Mapping[str, Any] | None = None


class EpisodicLearner(Protocol):
    """A learner that plans once per episode. It may also have `reset(task, rng)`, and an attribute `period`."""

    def plan(self, stats: Stats, rng: np.random.Generator) -> Episode | ArrayLike:
        """The next episode. Bare actions [M, S] are played under the doubling rule."""


def compiled(cls: C) -> C:
    """Run a class's `act` and `observe` at the speed of a kernel, by the same random draws.

    Parameters
    ----------
    cls : class
        An `Agent`. Its `__init__` and `reset` stay plain Python. The other two, and the methods and functions that
        they call, may use numbers, NumPy arrays and what Numba supports. Indices are checked.

    Returns
    -------
    The same class.

    Examples
    --------
    >>> @fp.compiled
    ... class Right:
    ...     def act(self, phase, state, rng):
    ...         return 1
    ...     def observe(self, phase, state, action, reward, next_state):
    ...         pass
    >>> fp.simulate("riverswim", Right(), horizon=1e6, runs=1).gap_regret[0, -1].item()
    0.0
    """
    if not isinstance(cls, type) or not all(callable(getattr(cls, name, None)) for name in ("act", "observe")):
        raise InputError("@compiled goes on a class with the methods act and observe; one with plan needs no compiling")
    setattr(cls, COMPILED, True)
    return cls
