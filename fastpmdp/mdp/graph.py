"""Which (phase, state) can follow which, whatever the probabilities."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array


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


def reachable(matrix: sparse.csr_array, shape: tuple[int, ...], start: int) -> Array:
    """bool[N, S]: what some policy can reach from state `start` in phase 0."""
    found = np.zeros(shape[:2], bool)
    found.flat[csgraph.breadth_first_order(_moves(matrix, shape), start, return_predecessors=False)] = True
    return found


def transient(matrix: sparse.csr_array, shape: tuple[int, ...]) -> Array:
    """bool[N, S]: where some policy can go on to a place from which there is no way back."""
    return _parts(_moves(matrix, shape))[1].reshape(shape[:2])


def communicating(matrix: sparse.csr_array, shape: tuple[int, ...]) -> bool:
    """Whether every (phase, state) can reach every other."""
    return csgraph.connected_components(_moves(matrix, shape), connection="strong", return_labels=False) == 1


def closed_classes(moves: sparse.csr_array, shape: tuple[int, int]) -> Array:
    """int[L, S]: a number for each class that the chain `moves` (L·S, S) never leaves, and -1 outside them."""
    part, left = _parts(_moves(moves, (*shape, 1)))
    return np.where(left, -1, part).reshape(shape)


def leading_to(moves: sparse.csr_array, targets: Array) -> Array:
    """bool[L, S]: from where the chain `moves` (L·S, S) can come to one of `targets` bool[L, S]."""
    backwards = _moves(moves, (*targets.shape, 1)).T
    distance = csgraph.dijkstra(backwards, indices=np.flatnonzero(targets), unweighted=True, min_only=True)
    return np.isfinite(distance).reshape(targets.shape)
