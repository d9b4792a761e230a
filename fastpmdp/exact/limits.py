"""The limit P* = lim (1/K) Σ P^k of a periodic chain that is watched once a period, so that P = P_0 P_1 … P_{L-1}."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..mdp import graph
from .reduction import Reduction, densify_if_full

Steps = Sequence[Array | sparse.csr_array]

_MANY_STATES = 200  # from here on, elimination can cost more than iteration
_TOLERANCE = 1e-14  # on the spread of the values within a class, and on the chance of being in none
_ROUND = 25  # periods between two tests
_MAX_ROUNDS = 200
_TRIAL_ROUNDS = 4  # after so many, the rate shows whether the rest will do


def limit(steps: Steps, values: Array, start: int) -> tuple[Array, Array]:
    """P* values [S], and the row [S] of P* for the state `start`."""
    origin = 1.0 * (np.arange(values.size) == start)
    if values.size > _MANY_STATES:
        found = _iterated(steps, values, origin)
        if found is not None:
            return found
    reduction = Reduction(one_period(steps))
    return reduction.average(values), reduction.occupancy(origin)


def one_period(steps: Steps) -> Array | sparse.csr_array:
    """The product of the steps, dense once that is the cheaper form."""
    cycle = densify_if_full(steps[-1])
    for step in reversed(steps[:-1]):
        cycle = densify_if_full(step @ cycle)
    return cycle


def _iterated(steps: Steps, values: Array, origin: Array) -> tuple[Array, Array] | None:
    """The limit by repeated steps, or None if the chain mixes too slowly for that.

    A small change would prove nothing. It ends when nothing is left outside the closed classes, and the values
    and a random probe have become constant on each class.
    """
    classes = graph.closed_classes(sparse.csr_array(sparse.vstack(steps)), (len(steps), values.size))[0]
    inside = classes >= 0
    members = np.flatnonzero(inside)
    members = members[np.argsort(classes[members])]
    firsts = np.flatnonzero(np.diff(classes[members], prepend=-1))
    scale = np.abs(values[members]).max(initial=0) or 1.0
    probe = np.random.default_rng(0).random(values.size)
    columns = np.column_stack([np.where(inside, values, 0) / scale, probe, ~inside])

    share = origin
    earlier_error = np.inf
    for rounds in range(1, _MAX_ROUNDS):
        columns, share = _advance(steps, columns, share, _ROUND)
        spread = np.maximum.reduceat(columns[members], firsts) - np.minimum.reduceat(columns[members], firsts)
        chance_outside = columns[:, 2].max()
        error = max(spread.max(initial=0), chance_outside)
        if error <= _TOLERANCE:
            # What entered a class last has yet to mix in it.
            columns, share = _advance(steps, columns, share, rounds * _ROUND)
            share[~inside] = 0
            return columns[:, 0] * scale, share / share.sum()
        outlook = error * min(1, error / earlier_error) ** (_MAX_ROUNDS - rounds)
        if rounds > _TRIAL_ROUNDS and outlook > _TOLERANCE:
            break
        earlier_error = error
    return None


def _advance(steps: Steps, columns: Array, share: Array, periods: int) -> tuple[Array, Array]:
    """Q^periods columns and share Q^periods, for Q = (I + 2P)/3. That has the limit of P, and is never periodic."""
    transposed = [step.T for step in steps]
    for _ in range(periods):
        later = columns
        for step in reversed(steps):
            later = step @ later
        columns = (columns + 2 * later) / 3
        onward = share
        for step in transposed:
            onward = step @ onward
        share = (share + 2 * onward) / 3
    return columns, share
