"""The periodic MDP: transitions p_n(s' | s, a) and mean rewards r_n(s, a) that repeat every N steps."""

import copy
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, frozen
from ..inputs import checks
from ..inputs.checks import InputError, PathLike, printable
from . import arrays, layouts, npz, toy_text, validation
from .arrays import LABELLED, Names
from .rewards import Outcomes, Payouts, checked_range, default_range, outside

NOISES = ("none", "bernoulli")
MAX_SAMPLED_PERIOD = 10**7
SUFFIXES = (".npz", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")  # of the files that hold a model
_PATH_WIDTH = 200
Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix

_SQUEEZE = 100  # times the size of all the rewards above it, from which on a negative reward is a penalty
_DUST = 1e-14  # what rounding leaves of a reward of 0


class PeriodicMDP:
    """A validated, immutable periodic MDP. Step t = 1, 2, … is in phase (t - 1) mod N.

    Parameters
    ----------
    transitions : array-like [N, S, A, S], or SciPy sparse matrix (N·S·A, S)
        p_n(s' | s, a). Rows that miss 1 by rounding alone are renormalised.
    rewards : array-like [N, S, A] or [N, S, A, S]
        The reward of each pair, or of each transition, in any units. -inf forbids a pair. The second form may be a
        SciPy `coo_array`, in which a transition that is left out pays 0. Another model's `outcomes()` are taken
        too, with its transitions.
    reward_range : (float, float), optional
        What learners see as 0 and 1. Default: the least and the most that can be paid, or (0, 1) if the rewards lie
        in it and either fill half of it or have Bernoulli noise.
    noise : {"none", "bernoulli"}, default "none"
        The second pays one of the two ends of the range in place of each reward, with the same mean.
    start : int or str, default 0
        The state at t = 1, by its number from 0 or by its name.
    labels : dict, optional
        Names for any of "phase", "state" and "action", used in messages, tables, figures and policies.
    allowed : booleans [N, S, A] or [S, A], optional
        The pairs that may be played, by default all. What `transitions` and `rewards` hold for the others is ignored.

    Examples
    --------
    >>> transitions = [[[[1, 0], [0.5, 0.5]], [[0.25, 0.75], [0, 0]]]]
    >>> mdp = fp.PeriodicMDP(transitions, [[[1, 0], [4, 0]]], allowed=[[True, True], [True, False]])
    >>> round(fp.solve(mdp).gain, 6)
    2.666667
    """

    def __init__(
        self,
        transitions: Matrix,
        rewards: Matrix | Outcomes,
        reward_range: Sequence[float] | None = None,
        noise: str = "none",
        start: int | str = 0,
        labels: Mapping[str, Sequence[Any]] | None = None,
        *,
        allowed: ArrayLike | None = None,
    ) -> None:
        given = validation.given(transitions, rewards)
        self._labels = arrays.clean_labels({} if labels is None else labels, given.shape)
        self._noise = checks.choice("noise", noise, NOISES)
        self._start = arrays.start_number(start, self._labels, given.shape[1])
        self._tables = validation.clean(given, allowed, self._start, self.place)
        if reward_range is None:
            self._reward_range = default_range(*self.paid_range(), self._noise)
        else:
            self._reward_range = checked_range(reward_range)
            self._require_rewards_in_range()

    def _require_rewards_in_range(self) -> None:
        if not outside(self.paid_range(), self.reward_range).any():
            return
        outcomes = self.outcomes()
        k = outside(outcomes.reward, self.reward_range).argmax()
        index = np.unravel_index(outcomes.pair[k], outcomes.shape)
        where = self.place(index if self.transition_rewards is None else (*index, outcomes.successor[k]))
        raise InputError(f"the reward at {where} is {outcomes.reward[k]}, outside reward_range {self.reward_range}")

    @property
    def transitions(self) -> Any:
        """A NumPy array [N, S, A, S], or a CSR array (N·S·A, S) if given sparse. Forbidden pairs have empty rows."""
        return self._tables.transitions

    @property
    def rewards(self) -> Array:
        """Mean rewards [N, S, A], and -inf at a forbidden pair."""
        return self._tables.rewards

    @property
    def transition_rewards(self) -> Array | None:
        """The mean reward of each transition, in the order of `matrix.data`. None if each pair has only one reward."""
        return self._tables.transition_rewards

    @property
    def payouts(self) -> Payouts | None:
        """The rewards that each transition can pay, with their chances. None if each transition has only one."""
        return self._tables.payouts

    def outcomes(self) -> Outcomes:
        """All that can happen, before noise: the arrays `pair`, `successor`, `probability` and `reward`.

        A pair is numbered (n·S + s)·A + a. They are in that order, and a forbidden one has no outcome.
        """
        matrix = self.matrix
        pair = arrays.entry_rows(matrix)
        shape = (self.period, self.n_states, self.n_actions)
        if self.payouts is not None:
            entry = self.payouts.entries()
            probability = matrix.data[entry] * self.payouts.chance
            return Outcomes(pair[entry], matrix.indices[entry], probability, self.payouts.reward, shape)
        paid = self.rewards.ravel()[pair] if self.transition_rewards is None else self.transition_rewards
        return Outcomes(pair, matrix.indices, matrix.data, paid, shape)

    @property
    def reward_range(self) -> tuple[float, float]:
        """(low, high), which learners see as 0 and 1."""
        return self._reward_range

    @property
    def noise(self) -> str:
        """The noise on rewards: "none" or "bernoulli"."""
        return self._noise

    @property
    def start(self) -> int:
        """The state at t = 1."""
        return self._start

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The names that were given, by axis."""
        return dict(self._labels)

    @property
    def period(self) -> int:
        """N."""
        return self.rewards.shape[0]

    @property
    def n_states(self) -> int:
        """S."""
        return self.rewards.shape[1]

    @property
    def n_actions(self) -> int:
        """A."""
        return self.rewards.shape[2]

    @cached_property
    def allowed(self) -> Array:
        """bool[N, S, A]: the pairs that may be played."""
        return frozen(self.rewards > -np.inf)

    def __repr__(self) -> str:
        return f"PeriodicMDP(period={self.period}, n_states={self.n_states}, n_actions={self.n_actions})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("matrix", "allowed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _tables=state["_tables"].locked())

    def as_piece(self, reward_range: tuple[float, float], start: int, labels: arrays.Labels) -> "PeriodicMDP":
        """For `Changing`, which has checked them: the same tables, with what its pieces have in common."""
        common = {"_reward_range": reward_range, "_start": start, "_labels": labels}
        if all(vars(self)[name] == value for name, value in common.items()):
            return self
        piece = copy.copy(self)
        vars(piece).update(common)
        vars(piece).pop("hash", None)
        return piece

    def names(self, axis: str) -> tuple[str, ...]:
        """The labels along an `axis`, "phase", "state" or "action": their numbers, unless names were given."""
        count = self.rewards.shape[LABELLED.index(checks.choice("axis", axis, LABELLED))]
        return self._labels.get(axis) or tuple(arrays.numbers(count))

    def place(self, index: Sequence[Any]) -> str:
        """An index (n, s, a, s'), or the start of one, in words."""
        return arrays.place_in_words(self._labels, index)

    def paid_range(self) -> tuple[float, float]:
        """The least and the most that a step can pay, before noise."""
        if self.payouts is not None:
            paid = self.payouts.reward
        elif self.transition_rewards is not None:
            paid = self.transition_rewards
        else:
            paid = self.rewards[self.allowed]
        return float(paid.min()), float(paid.max())

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The transitions as CSR (N·S·A, S), with sorted rows and no stored zeros."""
        return validation.locked(validation.as_matrix(self.transitions))

    @cached_property
    def hash(self) -> str:
        """SHA-256 of all that affects a simulation. The dense and sparse forms of a model share it."""
        digest = hashlib.sha256(repr((self.rewards.shape, self.reward_range, self.noise, self.start)).encode())
        reals = [self.matrix.data, self.rewards + 0.0]  # adding 0 turns -0 into 0
        if self.transition_rewards is not None:
            reals.append(self.transition_rewards + 0.0)
        if self.payouts is not None:
            reals += [part + 0.0 for part in self.payouts]
        for part in (self.matrix.indptr, self.matrix.indices):
            digest.update(part.astype("<i8").data)
        for part in reals:
            digest.update(part.astype("<f8", copy=False).data)
        return digest.hexdigest()

    @classmethod
    def from_functions(
        cls,
        transitions_at: Callable[[int], ArrayLike],
        rewards_at: Callable[[int], ArrayLike],
        period: int,
        **options: Any,
    ) -> "PeriodicMDP":
        """Sample functions of the time t = 1, 2, …. They are refused unless two more periods repeat the first.

        Parameters
        ----------
        transitions_at, rewards_at : callable
            Given t, they return [S, A, S], and [S, A] or [S, A, S].
        period : int
            N.
        **options
            For the constructor.

        Returns
        -------
        PeriodicMDP

        Examples
        --------
        >>> fp.PeriodicMDP.from_functions(lambda t: [[[1], [1]]], lambda t: [[t % 3, 1]], period=3)
        PeriodicMDP(period=3, n_states=1, n_actions=2)
        """
        period = checks.whole("period", period, high=MAX_SAMPLED_PERIOD)
        transitions = layouts.by_time("transitions", transitions_at, period)
        return cls(transitions, layouts.by_time("rewards", rewards_at, period), **options)

    @classmethod
    def from_toolbox(cls, P: Matrix | Sequence[Matrix], R: Matrix | Sequence[Matrix], **options: Any) -> "PeriodicMDP":
        """A stationary model from the arrays of pymdptoolbox or MATLAB's MDP toolbox, which go by action first.

        Parameters
        ----------
        P : array-like [A, S, S], or list of A dense or sparse matrices [S, S]
            MATLAB's [S, S, A] is recognised too.
        R : array-like [S, A] or [S], or a reward per transition in a form that P may have
            The `P` and `R` that a pymdptoolbox solver keeps, two tuples by action, are taken as such.
        **options
            For the constructor.

        Returns
        -------
        PeriodicMDP

        Examples
        --------
        >>> P = [[[0.9, 0.1], [0.6, 0.4]], [[0.1, 0.9], [1, 0]]]
        >>> round(fp.solve(fp.PeriodicMDP.from_toolbox(P, [[0, 0], [3, 0]])).gain, 6)
        1.8
        """
        return cls(*layouts.by_action(P, R), **options)

    @classmethod
    def from_pairs(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        transitions: Matrix,
        rewards: Matrix,
        phases: ArrayLike | None = None,
        **options: Any,
    ) -> "PeriodicMDP":
        """A model from one row per allowed pair, as QuantEcon keeps them. Pairs with no row are forbidden.

        Parameters
        ----------
        states, actions : int array-like [K]
            The pair of each row, counted from 0.
        transitions : array-like or sparse matrix [K, S]
            The chances of the next states, in each row.
        rewards : array-like [K], or array-like or sparse matrix [K, S]
            The reward of each row's pair, or of each of its transitions.
        phases : int array-like [K], optional
            The phase of each row. By default the model is stationary.
        **options
            For the constructor.

        Returns
        -------
        PeriodicMDP

        Examples
        --------
        >>> mdp = fp.PeriodicMDP.from_pairs([0, 0, 1], [0, 1, 0], [[1, 0], [0.5, 0.5], [0.25, 0.75]], [1, 0, 4])
        >>> mdp.allowed.tolist()
        [[[True, True], [True, False]]]
        """
        return cls(*layouts.by_pair(states, actions, transitions, rewards, phases), **options)

    @classmethod
    def from_gymnasium(cls, envs: object, **options: Any) -> "PeriodicMDP":
        """Read Gymnasium's toy-text tables. A terminating transition restarts play.

        Parameters
        ----------
        envs : environment or its bare table `P`, or a list with one per phase
            Wrappers that transform or clip rewards are applied, a time limit warns, and any other
            that may change the problem is refused.
        **options
            For the constructor. A bare table starts and restarts in `start`, by default its first state.

        Returns
        -------
        PeriodicMDP

        Examples
        --------
        >>> fp.solve(fp.PeriodicMDP.from_gymnasium({0: {0: [(1.0, 0, 2.0, False)]}})).gain
        2.0
        """
        return cls(**toy_text.read(envs, options))

    def save(self, path: PathLike) -> None:
        """Write the model, so that `load_model` reads it back.

        Parameters
        ----------
        path : path
            Its suffix, .npz or .csv, chooses the format.

        Examples
        --------
        >>> fp.models.forest().save("forest.csv")
        """
        if _suffix(path, (".npz", ".csv")) == ".npz":
            npz.write(Path(path), as_arrays(self))
        else:
            from ..tables import model_csv

            model_csv.write(Path(path), self.outcomes(), names_of(self), self.reward_range, self.noise, self.start)


def names_of(mdp: PeriodicMDP) -> Names:
    return {axis: mdp.names(axis) for axis in LABELLED}


def as_arrays(mdp: PeriodicMDP) -> dict[str, Array]:
    """The arrays of a model's .npz file."""
    settings = {"reward_range": mdp.reward_range, "noise": mdp.noise, "start": mdp.start}
    return npz.as_arrays(mdp._tables, settings, mdp.labels)


def load_periodic(path: PathLike, **options: Any) -> PeriodicMDP:
    """`load_model`, for a model that does not change."""
    if _suffix(path, SUFFIXES) == ".npz":
        read = npz.read
    else:
        from ..tables import model_csv

        read = model_csv.read
    if not os.path.isfile(path):
        raise InputError(f"no such model file: {printable(path, _PATH_WIDTH)}")
    try:
        return PeriodicMDP(**read(Path(path)) | options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _suffix(path: PathLike, known: Sequence[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model file is given by its path, not as {type(path).__name__}")
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        *others, last = known
        raise InputError(f"{printable(path, _PATH_WIDTH)}: a model file must end in {', '.join(others)} or {last}")
    return suffix


def model_notes(mdp: PeriodicMDP) -> list[str]:
    """Sentences on the model's forbidden pairs, and on a penalty that hides its other rewards from learners."""
    return [note for note in (_forbidden(mdp), _penalty(mdp)) if note]


def _forbidden(mdp: PeriodicMDP) -> str | None:
    count = mdp.allowed.size - np.count_nonzero(mdp.allowed)
    if count == 0:
        return None
    first = mdp.place(np.unravel_index(mdp.allowed.argmin(), mdp.allowed.shape))
    if count == 1:
        return f"One pair is missing or not allowed, and is never played: {first}."
    return (
        f"{count:,} of the {mdp.allowed.size:,} pairs are missing or not allowed, and are never played. "
        f"The first is {first}."
    )


def _penalty(mdp: PeriodicMDP) -> str | None:
    """A penalty is a negative reward far larger in size than all the rewards above it, of which there are several."""
    paid = mdp.rewards[mdp.allowed] if mdp.transition_rewards is None else mdp.outcomes().reward
    if paid.min() >= 0:
        return None
    values = np.unique(paid)
    sizes = np.maximum(np.abs(values[1:-1]), abs(values[-1]))  # of the rewards above each one
    cliffs = np.flatnonzero((values[:-2] <= -_SQUEEZE * sizes) & (sizes > _DUST))
    if cliffs.size == 0:
        return None
    outcomes = mdp.outcomes()
    worst = mdp.place(np.unravel_index(outcomes.pair[outcomes.reward.argmin()], outcomes.shape))
    share = (values[-1] - values[cliffs[-1] + 1]) / (mdp.reward_range[1] - mdp.reward_range[0])
    return (
        f"The penalty of {values[0]:g} at {worst} squeezes the ordinary rewards into {share:.1g} of the range that "
        "learners see, so they will learn very slowly. If it only forbids an action, use `allowed` or a reward of -inf."
    )
