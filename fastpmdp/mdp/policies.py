"""A user's policy for a model: its forms, its checks, its match by labels, and the Markov chain that it makes."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import DUST, ROW_TOLERANCE, Array
from ..inputs import checks
from ..inputs.checks import InputError, PathLike, as_whole
from . import arrays, graph
from .arrays import LABELLED, MISSING
from .model import PeriodicMDP, names_of
from .validation import beyond_rounding

_BY_POSITION = "If both are in the same order, pass np.asarray(policy), which goes by position"

PolicyLike: TypeAlias = ArrayLike | PathLike


class Policy(np.ndarray):
    """Actions [N, S] or probabilities [N, S, A], as a NumPy array that also knows what its numbers stand for.

    Copies, arrays of the same shape that are computed from it, and one phase `policy[n]` keep the labels.
    `np.asarray(policy)` drops them.

    Parameters
    ----------
    table : array-like [N, S] or [N, S, A]
    labels : dict
        The names along "phase", "state" and "action".

    Attributes
    ----------
    labels : dict or None
        As given, in tuples. None for any other part of a policy.

    Examples
    --------
    >>> policy = fp.solve("forest").policy
    >>> policy.tolist(), policy.labels["action"]
    ([[0, 0, 0]], ('wait', 'cut'))
    """

    _labels: dict[str, tuple[str, ...]] | None

    def __new__(cls, table: ArrayLike, labels: Mapping[str, Sequence[Any]]) -> "Policy":
        if not isinstance(labels, Mapping) or set(labels) != set(LABELLED):
            raise InputError(f"a policy needs labels for each of {', '.join(LABELLED)}")
        names = {axis: tuple(map(str, labels[axis])) for axis in LABELLED}
        shape = tuple(map(len, names.values()))
        table = arrays.numeric("the policy", table)
        if table.shape not in (shape, shape[:2]):
            raise InputError(f"a policy with these labels has the shape {shape[:2]} or {shape}, not {table.shape}")
        return _with_labels(table, names)

    @property
    def labels(self) -> dict[str, tuple[str, ...]] | None:
        """The names along "phase", "state" and "action"."""
        if self._labels is None:
            return None
        shape = tuple(map(len, self._labels.values()))
        return dict(self._labels) if self.shape in (shape, shape[:2], shape[1:2]) else None

    def __array_finalize__(self, source: Any) -> None:
        same_shape = isinstance(source, Policy) and source.shape == self.shape
        self._labels = source._labels if same_shape else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A sum or a comparison of policies is no policy, so it is a plain number or array."""
        if array.shape == self.shape and array.dtype == self.dtype:
            return super().__array_wrap__(array, context)
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if not isinstance(part, Policy) or self.labels is None:
            return part
        one_phase = isinstance(key[0] if isinstance(key, tuple) and key else key, int | np.integer)
        if one_phase and self.ndim == 2 and part.shape == self.shape[1:]:
            part._labels = self.labels | {"phase": ("0",)}
        return part if part.labels else np.asarray(part)

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_labels, (np.asarray(self), self.labels)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__reduce__()


def _with_labels(table: Array, labels: dict[str, tuple[str, ...]] | None) -> Policy:
    policy = table.view(Policy)
    policy._labels = labels
    return policy


def labelled(mdp: PeriodicMDP, table: ArrayLike) -> Policy:
    """A model's actions [N, S] or probabilities [N, S, A], with its labels."""
    return Policy(table, names_of(mdp))


def as_policy(mdp: PeriodicMDP, policy: PolicyLike) -> Array:
    """A checked policy: int64 actions [N, S], or float64 probabilities [N, S, A].

    `policy` is actions [S] or [N, S], as numbers or names, probabilities [N, S, A], or a policy file. One that has
    labels is matched by them. A forbidden or missing action is an error where the policy can get to from the start.
    Elsewhere an allowed one replaces it.
    """
    if not isinstance(policy, str | os.PathLike):
        return _mended(mdp, in_own_numbers(mdp, policy))
    from ..tables import policy_csv

    table = policy_csv.read(Path(policy), names_of(mdp))
    try:
        return _mended(mdp, in_own_numbers(mdp, table))
    except InputError as error:
        raise InputError(f"{policy}: {error}") from error


def in_own_numbers(mdp: PeriodicMDP, policy: ArrayLike) -> Array:
    """Actions [N, S] or probabilities [N, S, A] in the model's numbering, as a plain array.

    Where the policy says nothing, the action is `MISSING` and the probabilities are all 0.
    """
    if isinstance(policy, Policy) and _is_foreign(mdp, policy):
        return _matched(mdp, policy)
    return checked_table(_numbers(mdp, policy), mdp.rewards.shape, mdp.place)


def _matched(mdp: PeriodicMDP, policy: Policy) -> Array:
    """Another model's policy, matched by label."""
    assert policy.labels is not None
    names = list(policy.labels.values())
    shape = tuple(map(len, names))

    def place(index: ArrayLike) -> str:
        return arrays.numbered([axis[k] for axis, k in zip(names, np.ravel(index), strict=False)])

    table = checked_table(np.asarray(policy), shape, place)
    weights, lacking = _weights_by_label(mdp, policy, arrays.as_probabilities(table, shape[2]))
    strange = lacking != MISSING
    weights[strange] = 0
    if strange.any() and (met := strange & _reached(mdp, weights)).any():
        n, s = np.argwhere(met)[0]
        raise InputError(
            f"at {mdp.place((n, s))}, the policy plays the action {arrays.label(names[2][lacking[n, s]])}, "
            f"but the model has only {arrays.listed(mdp.names('action'))}"
        )
    if table.ndim == 3:
        return weights
    return np.where(weights.any(axis=2), weights.argmax(axis=2), MISSING)


def _is_foreign(mdp: PeriodicMDP, policy: object) -> bool:
    """Whether a policy has labels, and they are not the model's own."""
    if not isinstance(policy, Policy) or policy.labels is None:
        return False
    return any(policy.labels[axis] != mdp.names(axis) for axis in LABELLED)


def _weights_by_label(mdp: PeriodicMDP, policy: Policy, weights: Array) -> tuple[Array, Array]:
    """A policy's probabilities `weights` [N', S', A'] in the numbering of another model.

    Returns the probabilities [N, S, A], which are 0 in a state that the policy lacks, and int[N, S]: an action of
    the policy that is played there but is not the model's, or `MISSING`.
    """
    assert policy.labels is not None
    phases = _phases(mdp, policy.labels["phase"])
    states = _positions(mdp, "state", policy.labels["state"])
    actions = _positions(mdp, "action", policy.labels["action"])
    weights = weights[phases][:, states >= 0]
    states = states[states >= 0]

    matched = np.zeros(mdp.rewards.shape)
    matched[:, states[:, None], actions[actions >= 0]] = weights[..., actions >= 0]
    strange = (weights > 0) & (actions < 0)
    lacking = np.full(matched.shape[:2], MISSING)
    lacking[:, states] = np.where(strange.any(axis=2), strange.argmax(axis=2), MISSING)
    return matched, lacking


def _phases(mdp: PeriodicMDP, given: Sequence[str]) -> Array:
    """For each of the model's phases, the policy's. A stationary policy holds in all of them."""
    if len(given) == 1:
        return np.zeros(mdp.period, int)
    if len(given) != mdp.period:
        raise InputError(f"the policy has the period {len(given)}, but the model has {mdp.period}")
    positions = _positions(mdp, "phase", given)
    if positions.min() < 0:
        raise InputError(_mismatch(mdp, "phase", given))
    return np.argsort(positions)


def _positions(mdp: PeriodicMDP, axis: str, given: Sequence[str]) -> Array:
    """The model's number for each given label, or -1. If none of its names is a number, numbers count from 0."""
    names = mdp.names(axis)
    index = {name: k for k, name in enumerate(names)}
    if index.keys().isdisjoint(given) and all(as_whole(name) is None for name in names):
        index = {str(k): k for k in range(len(names))}
    positions = np.array([index.get(name, -1) for name in given])
    if positions.max() < 0:
        raise InputError(_mismatch(mdp, axis, given))
    return positions


def _mismatch(mdp: PeriodicMDP, axis: str, given: Sequence[str]) -> str:
    return (
        f"the policy is for the {axis}s {arrays.listed(given)}, but the model has {arrays.listed(mdp.names(axis))}. "
        f"{_BY_POSITION}"
    )


def _numbers(mdp: PeriodicMDP, policy: ArrayLike) -> Array:
    """The policy as an array of numbers, with the names of actions looked up."""
    if isinstance(policy, np.ndarray) and policy.dtype.kind in "biuf":
        return arrays.numeric("the policy", policy)
    try:
        cells = np.array(policy, object)
    except ValueError as error:
        raise InputError("a policy must be a rectangular array of actions or probabilities") from error
    if cells.ndim == 0:
        raise InputError(
            f"a policy is a list or an array of actions or probabilities, or a file, not {checks.shown(policy)}"
        )
    names = {name: a for a, name in enumerate(mdp.names("action"))}
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, str):
            if cell not in names:
                valid = arrays.listed(list(names))
                raise InputError(f"the policy names the action {checks.shown(cell)}, but the model has {valid}")
            cells[index] = names[cell]
    return arrays.numeric("the policy", cells)


def checked_table(numbers: Array, shape: tuple[int, ...], place: arrays.Place) -> Array:
    """Valid actions [N, S] or probabilities [N, S, A], for `shape` = (N, S, A)."""
    if numbers.shape == shape:
        return _probabilities(numbers, place)
    if numbers.shape in (shape[:2], shape[1:2]):
        return _actions(np.broadcast_to(numbers, shape[:2]), shape[2], place)
    raise InputError(
        f"a policy is actions [S] = {shape[1:2]} or [N, S] = {shape[:2]}, probabilities [N, S, A] = {shape}, "
        f"or a file, but this has the shape {numbers.shape}"
    )


def _actions(table: Array, actions: int, place: arrays.Place) -> Array:
    wrong = ~np.isin(table, np.arange(MISSING, actions))
    if wrong.any():
        index = arrays.first(wrong)
        raise InputError(
            f"the policy's action at {place(index)} is {table[index]:g}; "
            f"it must be a name, or a whole number from 0 to {actions - 1}"
        )
    return table.astype(np.int64)


def _probabilities(table: Array, place: arrays.Place) -> Array:
    weights = np.array(table, float, order="C")
    weights[(weights < 0) & (weights > -DUST)] = 0
    wrong = ~((weights >= 0) & (weights <= 1 + ROW_TOLERANCE))
    if wrong.any():
        index = arrays.first(wrong)
        raise InputError(f"the policy's probability at {place(index)} is {weights[index]}; it must lie in [0, 1]")
    sums = weights.sum(axis=2)
    sums[(sums == 0) | (np.abs(sums - 1) < arrays.LAST_BITS)] = 1
    rows = beyond_rounding(weights.reshape(sums.size, -1), sums.ravel())
    if rows.size:
        where = place(np.unravel_index(rows[0], sums.shape))
        raise InputError(f"the policy's probabilities at {where} sum to {sums.flat[rows[0]]:.10g}, not 1")
    return weights / sums[..., None]


def _reached(mdp: PeriodicMDP, weights: Array) -> Array:
    """bool[N, S]: where probabilities [N, S, A] can lead from the start."""
    return graph.reachable(moves(mdp, weights), (mdp.period, mdp.n_states, 1), mdp.start)


def _mended(mdp: PeriodicMDP, table: Array) -> Array:
    """The policy with an allowed action wherever it has none or a forbidden one, which it must never get to."""
    weights = arrays.as_probabilities(table, mdp.n_actions)
    forbidden = (weights > 0) & ~mdp.allowed
    faulty = np.asarray(forbidden.any(axis=2) | ~weights.any(axis=2))
    if faulty.any() and (met := faulty & _reached(mdp, weights)).any():
        n, s = arrays.first(met)
        if forbidden[n, s].any():
            pair = mdp.place((n, s, forbidden[n, s].argmax()))
            raise InputError(f"the policy plays a pair that is not allowed: {pair}")
        raise InputError(f"the policy has no action for {mdp.place((n, s))}, which it reaches from the start")
    spare = mdp.allowed.argmax(axis=2)
    if table.ndim == 2:
        return np.where(faulty, spare, table).astype(np.int64)
    return np.where(faulty[..., None], arrays.as_probabilities(spare, mdp.n_actions), weights)


def as_weights(mdp: PeriodicMDP, policy: Array) -> Array:
    """Probabilities [L, S, A], with L = lcm(M, N), from actions [M, S] or probabilities [M, S, A]."""
    length = math.lcm(len(policy), mdp.period)
    arrays.require_room(length * mdp.n_states * mdp.n_actions, length // mdp.period * mdp.n_states)
    weights = arrays.as_probabilities(np.asarray(policy), mdp.n_actions)
    return weights.astype(float, copy=False)[np.arange(length) % len(policy)]


def moves(mdp: PeriodicMDP, weights: Array) -> sparse.csr_array:
    """CSR (L·S, S): the next state from each (phase, state) under probabilities [L, S, A], for L a multiple of N."""
    played = np.flatnonzero(weights)
    first = np.append(0, np.cumsum(np.count_nonzero(weights, axis=2)))
    parts = (weights.ravel()[played], played % mdp.rewards.size, first)
    return sparse.csr_array(parts, shape=(first.size - 1, mdp.rewards.size)) @ mdp.matrix
