"""Which steps of a log make a model that can be solved."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array


def compact(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys, which lie below `bound`, in order, and each key's index among them."""
    if bound > 4 * keys.size:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]


def usable(phase: Array, state: Array, next_state: Array, period: int, states: int) -> tuple[Array, Array]:
    """Two masks over steps: those that a model can keep, and those of them that lie in its main class.

    The main class is the set of (phase, state) that lead to one another by logged moves and hold the most steps.
    A step is kept if it leads into that class or towards it. Any other ends where the log shows no way on or back.
    """
    known = next_state >= 0
    keys = np.concatenate((phase * states + state, (phase + 1) % period * states + np.maximum(next_state, 0)))
    places, index = compact(keys, period * states)
    source, target = index.reshape(2, -1)
    moves = compact((source * places.size + target)[known], places.size**2)[0]
    graph = sparse.csr_array((np.ones(moves.size), divmod(moves, places.size)), shape=(places.size,) * 2)
    part = csgraph.connected_components(graph, connection="strong")[1]
    own = part[source]
    inner = known & (own == part[target])
    if not inner.any():
        return inner, inner
    main = np.bincount(own[inner]).argmax()
    leads = np.zeros(places.size, bool)
    leads[csgraph.breadth_first_order(graph.T.tocsr(), int(np.argmax(part == main)), return_predecessors=False)] = True
    return known & leads[target], inner & (own == main)
