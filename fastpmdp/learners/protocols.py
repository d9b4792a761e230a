"""What a learner is told, and the two ways in which it can answer: by episodes, or step by step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..engines.step.agents import Agent
from ..inputs.checks import InputError
from .stats import Stats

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
