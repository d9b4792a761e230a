"""What the built-in models share: tables from lists of moves, relabelled actions, and portable arithmetic."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs import checks
from ..mdp import arrays
from ..mdp.model import PeriodicMDP

Move = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]
"""(state, action, next state, probability), which are broadcast against each other."""

MAX_SEED = 2**128
_COPIES = 4  # of each entry, while a model is built from moves


def each(function: Callable[[float], float], values: Array) -> Array:
    """A function of `math` on every entry. NumPy's own change their last bit, and so a hash, with the processor."""
    return np.fromiter(map(function, values.flat), float, values.size).reshape(values.shape)


def check_seed(seed: int) -> int:
    return checks.whole("seed", seed, 0, MAX_SEED)


def relabelling(shape: tuple[int, int, int], seed: int) -> Array:
    """int[N, S, A]: the number under which each action is played. Random if N > 1, and never the same in all phases."""
    numbers = np.tile(np.arange(shape[2]), (*shape[:2], 1))
    if shape[0] > 1:
        numbers = np.random.default_rng(seed).permuted(numbers, axis=2)
        steady = (numbers == numbers[0]).all(axis=0).any(axis=1)  # states in which some action kept one number
        numbers[-1, steady] = (numbers[0, steady] + 1) % shape[2]
    return numbers


def tables(moves: Iterable[Move], rewards: Array, numbers: Array) -> tuple[arrays.Transitions, Array]:
    """Transitions and rewards [N, S, A] from moves and rewards [S, A], with actions renamed to `numbers` [N, S, A].

    A probability may have a first axis of length N. Moves to one state add up.
    """
    period, states, actions = numbers.shape
    entries = []
    for state, action, successor, probability in moves:
        axes = np.broadcast(state, action, successor).ndim
        phase = np.arange(period).reshape(-1, *[1] * axes)
        played_as = numbers[phase, np.asarray(state), np.asarray(action)]
        pair = (phase * states + np.asarray(state)) * actions + played_as
        entries.append([part.ravel() for part in np.broadcast_arrays(pair, successor, probability)])
    pairs, successors, probabilities = map(np.concatenate, zip(*entries, strict=True))
    means = np.empty(numbers.shape)
    np.put_along_axis(means, numbers, rewards[None], axis=2)
    return arrays.from_entries(pairs, successors, probabilities, (period, states, actions)), means


def checked_period(period: int, pairs: int, successors: int) -> int:
    """The period, once it is known that so many pairs a phase, with so many successors each, fit in memory."""
    period = checks.whole("period", period)
    arrays.require_room(period * pairs, _COPIES * period * pairs * successors)
    return period


def relabelled(
    moves: Iterable[Move],
    rewards: Array,
    period: int,
    seed: int,
    noise: str,
    labels: Mapping[str, Sequence[str]],
    start: int = 0,
) -> PeriodicMDP:
    """A stationary problem as a model of this period. Above 1, its actions are relabelled and so lose their names."""
    numbers = relabelling((period, rewards.shape[0], rewards.shape[1]), check_seed(seed))
    if period > 1:
        labels = {axis: names for axis, names in labels.items() if axis != "action"}
    return PeriodicMDP(*tables(moves, rewards, numbers), noise=noise, start=start, labels=labels)
