"""Which (phase, state) can follow which, whatever the probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array

_PERIODS, _STEPS = 3, 12  # in so many periods and further steps, a quickly mixing model gets everywhere
_ENTRIES_PER_CALL = 300  # a product with fewer entries costs more in its call than they cost in the graph


def _moves(matrix: sparse.csr_array, shape: tuple[int, ...]) -> sparse.csr_array:
    """The graph on (phase, state), with one edge per entry of the CSR transitions (N·S·A, S)."""
    period, states, actions = shape
    next_phase = np.repeat((np.arange(period) + 1) % period, np.diff(matrix.indptr[:: states * actions]))
    edges = (np.ones(matrix.nnz), next_phase * states + matrix.indices, matrix.indptr[::actions].copy())
    graph = sparse.csr_array(edges, shape=(period * states,) * 2)
    graph.sum_duplicates()  # csgraph can loop for ever on repeated edges
    return graph


def _parts(moves: sparse.csr_array) -> tuple[Array, Array]:
    """For each node, the number of its strongly connected part, and whether that part can be left."""
    part = csgraph.connected_components(moves, connection="strong")[1]
    source = np.repeat(part, np.diff(moves.indptr))
    return part, np.isin(part, source[source != part[moves.indices]])


def _reached(moves: sparse.csr_array, start: int | Array) -> Array:
    if np.ndim(start):
        return np.isfinite(csgraph.dijkstra(moves, indices=start, unweighted=True, min_only=True))
    found = np.zeros(moves.shape[0], bool)
    found[csgraph.breadth_first_order(moves, start, return_predecessors=False)] = True
    return found


def reachable(matrix: sparse.csr_array, shape: tuple[int, ...], start: int | Array) -> Array:
    """bool[N, S]: what some policy can reach from `start`, which is n·S + s for state s in phase n, or several."""
    return _reached(_moves(matrix, shape), start).reshape(shape[:2])


def reachable_and_transient(
    matrix: sparse.csr_array, shape: tuple[int, ...], start: int | Array
) -> tuple[Array, Array]:
    """Both bool[N, S]: what is `reachable`, and where in that some policy can go on with no way back."""
    moves = _moves(matrix, shape)
    found = _reached(moves, start).reshape(shape[:2])
    return found, found & _parts(moves)[1].reshape(shape[:2])


def surely_communicating(phases: Sequence[sparse.csr_array] | Array, start: int) -> bool:
    """Whether a few sweeps show that the start leads everywhere and back. If not, it may be so all the same.

    `phases` are the N matrices (S·A, S). On a large model this takes a tenth of the graph's time, and no memory.
    """
    period = len(phases)
    pairs, states = phases[0].shape
    actions = pairs // states
    if isinstance(phases, np.ndarray) and phases[:, start * actions].all() and phases[:, ::actions, start].all():
        return True  # the first action alone does it in a step, as in most dense models, which are solved in two sweeps
    if phases[0].size < _ENTRIES_PER_CALL:
        return False
    from_start = np.zeros((period, states), bool)
    to_start = np.zeros((period, states), bool)
    from_start[0, start] = to_start[0, start] = True
    for step in range(_PERIODS * period + _STEPS):
        n = step % period
        onward = (n + 1) % period
        if not from_start[onward].all():
            from_start[onward] |= np.repeat(1.0 * from_start[n], actions) @ phases[n] > 0
        back = period - 1 - n
        if not to_start[back].all():
            chances = phases[back] @ (1.0 * to_start[(back + 1) % period])
            to_start[back] |= chances.reshape(states, -1).any(axis=1)
    return bool(from_start.all() and to_start.all())


def communicating(matrix: sparse.csr_array, shape: tuple[int, ...]) -> bool:
    """Whether every (phase, state) can reach every other."""
    return csgraph.connected_components(_moves(matrix, shape), connection="strong", return_labels=False) == 1


def closed_classes(moves: sparse.csr_array, shape: tuple[int, int]) -> Array:
    """int[L, S]: a number for each class that the chain `moves` (L·S, S) never leaves, and -1 outside them."""
    part, left = _parts(_moves(moves, (*shape, 1)))
    return np.where(left, -1, part).reshape(shape)


def leading_to(moves: sparse.csr_array, targets: Array) -> Array:
    """bool[L, S]: from where the chain `moves` (L·S, S) can come to one of `targets` bool[L, S]."""
    return np.isfinite(steps_to(moves, targets))


def steps_to(matrix: sparse.csr_array, targets: Array) -> Array:
    """[N, S]: the fewest steps in which the transitions (N·S·A, S) can lead to one of `targets` bool[N, S], or inf."""
    backwards = _moves(matrix, (*targets.shape, matrix.shape[0] // targets.size)).T
    distance = csgraph.dijkstra(backwards, indices=np.flatnonzero(targets), unweighted=True, min_only=True)
    return distance.reshape(targets.shape)
