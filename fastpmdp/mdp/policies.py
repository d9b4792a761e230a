"""A user's policy for a model: its forms, its checks, and the Markov chain that it makes."""

import math
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from . import arrays, graph
from .model import PeriodicMDP

PolicyLike: TypeAlias = ArrayLike | PathLike
MISSING = -1
"""In place of an action: the policy says nothing here."""


def as_policy(mdp: PeriodicMDP, policy: PolicyLike) -> Array:
    """A checked policy: int64 actions [N, S], or float64 probabilities [N, S, A].

    `policy` is actions [S] or [N, S], as numbers or names, probabilities [N, S, A], or a policy file. A forbidden
    or missing action is an error where the policy can get to from the start. Elsewhere an allowed one replaces it.
    """
    if not isinstance(policy, str | os.PathLike):
        return _checked(mdp, policy)
    from ..io import policy_csv

    table = policy_csv.read(Path(policy), mdp)
    try:
        return _checked(mdp, table)
    except InputError as error:
        raise InputError(f"{policy}: {error}") from error


def _checked(mdp: PeriodicMDP, policy: ArrayLike) -> Array:
    shape = mdp.rewards.shape
    table = _numbers(mdp, policy)
    if table.shape == shape:
        weights = _probabilities(mdp, table)
    elif table.shape in (shape[:2], shape[1:2]):
        table = _actions(mdp, np.broadcast_to(table, shape[:2]))
        weights = table[..., None] == np.arange(shape[2])
    else:
        raise InputError(
            f"a policy is actions [S] = {shape[1:2]} or [N, S] = {shape[:2]}, probabilities [N, S, A] = {shape}, "
            f"or a file, but this has the shape {table.shape}"
        )

    forbidden = np.asarray((weights > 0) & ~mdp.allowed)
    faulty = np.asarray(forbidden.any(axis=2) | ~weights.any(axis=2))
    if faulty.any():
        reached = graph.reachable(moves(mdp, 1.0 * weights), (*shape[:2], 1), mdp.start)
        for n, s in np.argwhere(faulty & reached)[:1]:
            for a in np.flatnonzero(forbidden[n, s])[:1]:
                raise InputError(f"the policy plays a pair that is not allowed: {mdp.place((n, s, a))}")
            raise InputError(f"the policy has no action for {mdp.place((n, s))}, which it reaches from the start")
    spare = mdp.allowed.argmax(axis=2)
    if table.ndim == 2:
        return np.where(faulty, spare, table).astype(np.int64)
    return np.where(faulty[..., None], spare[..., None] == np.arange(shape[2]), weights)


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


def _actions(mdp: PeriodicMDP, table: Array) -> Array:
    for index in np.argwhere(~np.isin(table, np.arange(MISSING, mdp.n_actions)))[:1]:
        raise InputError(
            f"the policy's action at {mdp.place(index)} is {table[tuple(index)]:g}; "
            f"it must be a name, or a whole number from 0 to {mdp.n_actions - 1}"
        )
    return table.astype(np.int64)


def _probabilities(mdp: PeriodicMDP, table: Array) -> Array:
    weights = np.array(table, float, order="C")
    weights[(weights < 0) & (weights > -1e-15)] = 0  # what 1 - a - b leaves
    for index in np.argwhere(~((weights >= 0) & (weights <= 1 + arrays.ROW_TOLERANCE)))[:1]:
        value = weights[tuple(index)]
        raise InputError(f"the policy's probability at {mdp.place(index)} is {value}; it must lie in [0, 1]")
    sums = weights.sum(axis=2)
    sums[(sums == 0) | (np.abs(sums - 1) < 2e-15)] = 1
    for row in arrays.beyond_rounding(weights.reshape(sums.size, -1), sums.ravel())[:1]:
        where = mdp.place(np.unravel_index(row, sums.shape))
        raise InputError(f"the policy's probabilities at {where} sum to {sums.flat[row]:.10g}, not 1")
    return weights / sums[..., None]


def as_weights(mdp: PeriodicMDP, policy: Array) -> Array:
    """Probabilities [L, S, A], with L = lcm(M, N), from actions [M, S] or probabilities [M, S, A]."""
    length = math.lcm(len(policy), mdp.period)
    arrays.require_room(length * mdp.n_states * mdp.n_actions, length // mdp.period * mdp.n_states)
    weights = policy if policy.ndim == 3 else policy[..., None] == np.arange(mdp.n_actions)
    return weights.astype(float)[np.arange(length) % len(policy)]


def moves(mdp: PeriodicMDP, weights: Array) -> sparse.csr_array:
    """CSR (L·S, S): the next state from each (phase, state) under probabilities [L, S, A], for L a multiple of N."""
    played = np.flatnonzero(weights)
    first = np.append(0, np.cumsum(np.count_nonzero(weights, axis=2)))
    parts = (weights.ravel()[played], played % mdp.rewards.size, first)
    return sparse.csr_array(parts, shape=(first.size - 1, mdp.rewards.size)) @ mdp.matrix
