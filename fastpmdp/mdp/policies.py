"""A user's policy for a model: its forms, its checks, and the Markov chain that it makes."""

import math
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import DUST, ROW_TOLERANCE, Array
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from . import arrays, graph
from .labelled import MISSING, Policy, is_foreign, weights_by_label
from .model import PeriodicMDP
from .probabilities import beyond_rounding

PolicyLike: TypeAlias = ArrayLike | PathLike


def as_policy(mdp: PeriodicMDP, policy: PolicyLike) -> Array:
    """A checked policy: int64 actions [N, S], or float64 probabilities [N, S, A].

    `policy` is actions [S] or [N, S], as numbers or names, probabilities [N, S, A], or a policy file. One that has
    labels is matched by them. A forbidden or missing action is an error where the policy can get to from the start.
    Elsewhere an allowed one replaces it.
    """
    if not isinstance(policy, str | os.PathLike):
        return _mended(mdp, in_own_numbers(mdp, policy))
    from ..io import policy_csv

    table = policy_csv.read(Path(policy), mdp)
    try:
        return _mended(mdp, in_own_numbers(mdp, table))
    except InputError as error:
        raise InputError(f"{policy}: {error}") from error


def in_own_numbers(mdp: PeriodicMDP, policy: ArrayLike) -> Array:
    """Actions [N, S] or probabilities [N, S, A] in the model's numbering, as a plain array.

    Where the policy says nothing, the action is `MISSING` and the probabilities are all 0.
    """
    if isinstance(policy, Policy) and is_foreign(mdp, policy):
        return _matched(mdp, policy)
    return _table(_numbers(mdp, policy), mdp.rewards.shape, mdp.place)


def _matched(mdp: PeriodicMDP, policy: Policy) -> Array:
    """Another model's policy, matched by label."""
    assert policy.labels is not None
    names = list(policy.labels.values())
    shape = tuple(map(len, names))

    def place(index: ArrayLike) -> str:
        return arrays.numbered([axis[k] for axis, k in zip(names, np.ravel(index), strict=False)])

    table = _table(np.asarray(policy), shape, place)
    weights, lacking = weights_by_label(mdp, policy, _as_probabilities(table, shape[2]))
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


def _table(numbers: Array, shape: tuple[int, ...], place: arrays.Place) -> Array:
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


def _as_probabilities(table: Array, actions: int) -> Array:
    if table.ndim == 3:
        return table
    return (table[..., None] == np.arange(actions)).astype(float)


def _reached(mdp: PeriodicMDP, weights: Array) -> Array:
    """bool[N, S]: where probabilities [N, S, A] can lead from the start."""
    return graph.reachable(moves(mdp, weights), (mdp.period, mdp.n_states, 1), mdp.start)


def _mended(mdp: PeriodicMDP, table: Array) -> Array:
    """The policy with an allowed action wherever it has none or a forbidden one, which it must never get to."""
    weights = _as_probabilities(table, mdp.n_actions)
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
    return np.where(faulty[..., None], _as_probabilities(spare, mdp.n_actions), weights)


def as_weights(mdp: PeriodicMDP, policy: Array) -> Array:
    """Probabilities [L, S, A], with L = lcm(M, N), from actions [M, S] or probabilities [M, S, A]."""
    length = math.lcm(len(policy), mdp.period)
    arrays.require_room(length * mdp.n_states * mdp.n_actions, length // mdp.period * mdp.n_states)
    weights = _as_probabilities(np.asarray(policy), mdp.n_actions)
    return weights.astype(float, copy=False)[np.arange(length) % len(policy)]


def moves(mdp: PeriodicMDP, weights: Array) -> sparse.csr_array:
    """CSR (L·S, S): the next state from each (phase, state) under probabilities [L, S, A], for L a multiple of N."""
    played = np.flatnonzero(weights)
    first = np.append(0, np.cumsum(np.count_nonzero(weights, axis=2)))
    parts = (weights.ravel()[played], played % mdp.rewards.size, first)
    return sparse.csr_array(parts, shape=(first.size - 1, mdp.rewards.size)) @ mdp.matrix
