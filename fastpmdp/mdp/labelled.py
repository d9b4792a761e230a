"""A policy that remembers the names of its model's phases, states and actions, and is matched by them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..inputs.checks import InputError, as_whole
from . import arrays
from .model import PeriodicMDP
from .names import LABELLED

MISSING = -1
"""In place of an action: the policy says nothing here."""

_BY_POSITION = "If both are in the same order, pass np.asarray(policy), which goes by position"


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
    return Policy(table, {axis: mdp.names(axis) for axis in LABELLED})


def is_foreign(mdp: PeriodicMDP, policy: object) -> bool:
    """Whether a policy has labels, and they are not the model's own."""
    if not isinstance(policy, Policy) or policy.labels is None:
        return False
    return any(policy.labels[axis] != mdp.names(axis) for axis in LABELLED)


def weights_by_label(mdp: PeriodicMDP, policy: Policy, weights: Array) -> tuple[Array, Array]:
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
