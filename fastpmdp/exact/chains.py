"""Long-run averages and biases of a Markov chain, by state reduction (Grassmann, Taksar and Heyman 1985).

Removing a state k from a chain leaves the chain watched on the others: P_ij += P_ik P_kj / out_k, where out_k
is the sum of row k off the diagonal. Nothing is subtracted, so a probability of 1e-15 keeps all its digits.
Removal goes on until one state of each closed class remains. Short-lived states go first, which leaves an
often visited one, so that sums "until the next visit" stay small.

A periodic chain is watched once a period, so that P = P_0 P_1 … P_{L-1}. Its limit is P* = lim (1/K) Σ P^k.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..arrays import Array
from ..inputs import memory
from ..mdp import graph

_CLOSED = 1e-250  # a smaller chance of leaving would overflow the time that it takes
_SMALL_CELLS = 4096  # a matrix this small is always quicker dense
_FULL = 8  # and so is one in which one cell in so many is filled
_CELL_BYTES = 32  # for a dense matrix and the copies that its reduction makes
_WORTH_A_ROUND = 16  # a round that removes fewer than one state in so many only fills the matrix
_ENTERING, _STAYING = 32, 8  # states that enter the front at a time, and the long-lived ones that stay in it
_JITTER = 4  # costs are multiplied by up to this at random, or along a smooth gradient only one state would be cheapest

PhaseMatrices = Sequence[Array | sparse.csr_array]

_MANY_STATES = 200  # from here on, elimination can cost more than iteration
_TOLERANCE = 1e-14  # on the spread of the values within a class, and on the chance of being in none
_ROUND = 25  # periods between two tests
_MAX_ROUNDS = 200
_TRIAL_ROUNDS = 4  # after so many, the rate shows whether the rest will do


class _Stage(NamedTuple):
    gone: Array  # [e] states removed together, with no transitions between them
    kept: Array  # [k]
    into: Any  # (k, e) probabilities from kept to removed states
    onward: Any  # (e, k) where a removed state goes when it leaves
    out: Array  # [e] chance of leaving


def densify_if_full(matrix: Any) -> Any:
    """A sparse matrix as a dense one, once that is the cheaper form."""
    if not sparse.issparse(matrix):
        return matrix
    cells = matrix.shape[0] * matrix.shape[1]
    memory.require(_CELL_BYTES * min(cells, _FULL * matrix.nnz), "solving this slowly mixing model")
    return matrix.toarray() if cells <= max(_SMALL_CELLS, _FULL * matrix.nnz) else matrix


class Reduction:
    """The reduction of a transition matrix (n, n), dense or CSR."""

    def __init__(self, matrix: Any) -> None:
        self.stages: list[_Stage] = []
        self.time = np.ones(matrix.shape[0])  # steps of the full chain per step of the reduced one
        self.roots: Array = np.arange(matrix.shape[0])
        matrix = self._reduce_sparse(matrix)
        if sparse.issparse(matrix):
            self._reduce_by_fronts(matrix)
        else:
            self.roots = self._reduce_dense(matrix.copy(), self.roots, 0, 1)[1]

    def _remove(self, stage: _Stage) -> None:
        self.stages.append(stage)
        self.time[stage.kept] += stage.into @ (self.time[stage.gone] / stage.out)

    def _reduce_sparse(self, matrix: Any) -> Any:
        """Remove, round by round, the states that are cheaper to remove than their neighbours, while they are many."""
        rng = np.random.default_rng(0)
        for _ in range(matrix.shape[0]):
            matrix = densify_if_full(matrix)
            if not sparse.issparse(matrix):
                break
            matrix = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
            out = matrix.sum(axis=1)
            chosen = self._cheapest(matrix, out, rng)
            if _WORTH_A_ROUND * np.count_nonzero(chosen) <= np.count_nonzero(out > _CLOSED):
                break
            onward = sparse.diags_array(1 / out[chosen]) @ matrix[chosen][:, ~chosen]
            rest = matrix[~chosen]
            into = rest[:, chosen]
            self._remove(_Stage(self.roots[chosen], self.roots[~chosen], into, onward, out[chosen]))
            self.roots = self.roots[~chosen]
            matrix = rest[:, ~chosen] + into @ onward
        return matrix

    def _cheapest(self, matrix: sparse.csr_array, out: Array, rng: np.random.Generator) -> Array:
        """Booleans: states that can be left, no two of them neighbours, which are short-lived and add few entries."""
        source, target = matrix.nonzero()
        fill = (1.0 + np.bincount(source, minlength=out.size)) * (1 + np.bincount(target, minlength=out.size))
        cost = np.log(self.time[self.roots] * fill * rng.uniform(1, _JITTER, out.size)) - np.log(out + _CLOSED)
        chosen = out > _CLOSED
        cost[~chosen] = np.inf
        chosen[np.where(cost[source] > cost[target], source, target)] = False
        return chosen

    def _reduce_by_fronts(self, matrix: sparse.csr_array) -> None:
        """Move a dense *front* along the chain, which takes time in proportion to the length of a narrow one.

        A state can be removed once all its neighbours have entered. The longest-lived of those stay until the end.
        """
        order = csgraph.reverse_cuthill_mckee(matrix)
        is_alone = np.diff(sparse.csr_array(matrix + matrix.T).indptr) == 0
        if is_alone.all():
            return
        order = order[~is_alone[order]]
        entries, states = sparse.coo_array(matrix[order][:, order]), self.roots[order]
        entering = np.maximum(entries.row, entries.col)  # an entry comes with the later of its two states
        last_neighbour = np.arange(states.size)
        for ends in (entries.row, entries.col):
            np.maximum.at(last_neighbour, ends, entering)
        by_entering = np.argsort(entering)
        starts = np.arange(0, states.size, _ENTERING)
        batches = np.split(by_entering, np.searchsorted(entering[by_entering], starts[1:]))

        front, inside = np.zeros((0, 0)), np.empty(0, int)
        number, place = np.empty((2, self.time.size), int)  # a state's in that order, and a number's in the front
        number[states] = np.arange(states.size)
        for start, batch in zip(starts, batches, strict=True):
            stop = min(start + _ENTERING, states.size)
            present = np.append(inside, np.arange(start, stop))
            memory.require(_CELL_BYTES * present.size**2, "solving this slowly mixing model")
            waits = last_neighbour[present] >= stop
            present = present[np.argsort(~waits, kind="stable")]
            place[present] = np.arange(present.size)
            earlier, front = front, np.zeros((present.size,) * 2)
            front[np.ix_(place[inside], place[inside])] = earlier
            front[place[entries.row[batch]], place[entries.col[batch]]] = entries.data[batch]
            staying = _STAYING if stop < states.size else 1
            front, kept = self._reduce_dense(front, states[present], int(waits.sum()), staying)
            inside = number[kept]
        self.roots = np.append(self.roots[is_alone], states[inside])

    def _reduce_dense(self, matrix: Array, states: Array, waiting: int, staying: int) -> tuple[Array, Array]:
        """Remove the shortest-lived of these `states` again and again, each time after swapping it to the last place.

        The first so many are `waiting`, and of the others so many are `staying`. Return the matrix and states left.
        """
        for last in range(len(matrix) - 1, waiting + staying - 1, -1):
            np.fill_diagonal(matrix, 0)
            out = matrix[waiting:].sum(axis=1)
            k = int(np.argmax(np.where(out > _CLOSED, out / self.time[states[waiting:]], -1)))
            leaving = out[k : k + 1].copy()
            if leaving <= _CLOSED:
                break
            states = states.copy()
            for swapped in (matrix, matrix.T, states):
                swapped[[waiting + k, last]] = swapped[[last, waiting + k]]
            into = matrix[:last, last:].copy()
            onward = matrix[last:, :last] / leaving
            self._remove(_Stage(states[last:], states[:last], into, onward, leaving))
            matrix, states = matrix[:last, :last], states[:last]
            matrix += into * onward
        return matrix, states

    def _gathered(self, reward: Array) -> Array:
        """Each state's reward per step of the reduced chain, at the stage when it is removed."""
        total = reward.copy()
        for stage in self.stages:
            total[stage.kept] += stage.into @ (total[stage.gone] / stage.out)
        return total

    def average(self, reward: Array) -> Array:
        """[n]: the long-run average of reward [n] from each state, P* r."""
        value = self._gathered(reward) / self.time
        for stage in reversed(self.stages):
            value[stage.gone] = stage.onward @ value[stage.kept]
        return value

    def occupancy(self, origin: Array) -> Array:
        """[n]: the long-run share of steps in each state, from the distribution `origin` [n]: origin P*."""
        share = origin.copy()
        for stage in self.stages:
            share[stage.kept] += share[stage.gone] @ stage.onward
        share /= self.time
        for stage in reversed(self.stages):
            share[stage.gone] = share[stage.kept] @ stage.into / stage.out
        return share

    def bias(self, excess: Array) -> Array:
        """[n]: the solution of h = excess + P h with P* h = 0, for an `excess` whose average is 0."""
        value = self._gathered(excess)
        value[self.roots] = 0
        for stage in reversed(self.stages):
            value[stage.gone] = value[stage.gone] / stage.out + stage.onward @ value[stage.kept]
        return value - self.average(value)


def limit(steps: PhaseMatrices, values: Array, start: int) -> tuple[Array, Array]:
    """P* values [S], and the row [S] of P* for the state `start`."""
    origin = 1.0 * (np.arange(values.size) == start)
    if values.size > _MANY_STATES:
        found = _iterated(steps, values, origin)
        if found is not None:
            return found
    reduction = Reduction(one_period(steps))
    return reduction.average(values), reduction.occupancy(origin)


def one_period(steps: PhaseMatrices) -> Array | sparse.csr_array:
    """The product of the steps, dense once that is the cheaper form."""
    cycle = densify_if_full(steps[-1])
    for step in reversed(steps[:-1]):
        cycle = densify_if_full(step @ cycle)
    return cycle


def _iterated(steps: PhaseMatrices, values: Array, origin: Array) -> tuple[Array, Array] | None:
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


def _advance(steps: PhaseMatrices, columns: Array, share: Array, periods: int) -> tuple[Array, Array]:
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
