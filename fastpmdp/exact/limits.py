"""The limit P* = lim (1/K) Σ P^k of a periodic chain that is watched once a period, so that P = P_0 P_1 … P_{L-1}."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..mdp import graph
from .reduction import Reduction, densify_if_full

Steps = Sequence[Array | sparse.csr_array]

_MANY_STATES = 200  # from here on, elimination can cost more than iteration
_TOLERANCE = 1e-14
_ROUND = 25
_MAX_ROUNDS = 200


def limit(steps: Steps, values: Array, start: int) -> tuple[Array, Array]:
    """P* values [S], and the row [S] of P* for the state `start`."""
    origin = 1.0 * (np.arange(values.size) == start)
    if values.size > _MANY_STATES and (found := _iterated(steps, values, origin)):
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
    part = graph.closed_classes(sparse.csr_array(sparse.vstack(steps)), (len(steps), values.size))[0]
    members = np.flatnonzero(part >= 0)
    members = members[np.argsort(part[members])]
    firsts = np.flatnonzero(np.diff(part[members], prepend=-1))
    scale = np.abs(values[members]).max(initial=0) or 1.0
    probe = np.random.default_rng(0).random(values.size)
    columns = np.column_stack([np.where(part >= 0, values, 0) / scale, probe, part < 0])

    def advance(columns: Array, share: Array) -> tuple[Array, Array]:
        for _ in range(_ROUND):
            later, onward = columns, share
            for back, forth in zip(reversed(steps), transposed, strict=True):
                later, onward = back @ later, forth @ onward
            columns, share = (columns + 2 * later) / 3, (share + 2 * onward) / 3  # P may be periodic
        return columns, share

    transposed = [step.T for step in steps]
    share, error = origin, np.inf
    for done in range(1, _MAX_ROUNDS):
        columns, share = advance(columns, share)
        spread = np.maximum.reduceat(columns[members], firsts) - np.minimum.reduceat(columns[members], firsts)
        earlier, error = error, max(spread.max(initial=0), columns[:, 2].max())
        if error <= _TOLERANCE:
            for _ in range(done):  # what entered a class last has yet to mix in it
                columns, share = advance(columns, share)
            share[part < 0] = 0
            return columns[:, 0] * scale, share / share.sum()
        if done > 4 and error * min(1, error / earlier) ** (_MAX_ROUNDS - done) > _TOLERANCE:
            break
    return None
