"""From what a user gives to a model's checked, read-only tables: the shapes, the rewards, and the probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import DUST, ROW_TOLERANCE, Array, frozen
from ..inputs.checks import InputError
from . import arrays, graph
from .arrays import MAX_REWARD, MAX_ROUNDING, Place, Transitions, numeric, require_room
from .rewards import Outcomes, Payouts, RewardTable, row_means

_BY_ACTION = "for one matrix per action, [A, S, S] as in the MDP toolboxes, use PeriodicMDP.from_toolbox"

_BLOCK = 2**20  # cells of a dense matrix that are copied at a time
_SIX_DIGITS = 5e-7  # the most that rounding a probability to six significant digits changes it
_LARGE_ENTRIES = 10  # of one row, at most, are large enough for that
_DECIMALS = range(4, 9)  # to which a row may have been rounded
_UNDER_HALF = 0.499  # of the last decimal; a slip such as 0.5 + 0.4999 needs exactly half in each
_TWO_DECIMALS = 0.011  # how far thirds that are written as 0.33 are from 1


class Given(NamedTuple):
    """A user's transitions and rewards, of which only the shapes have been checked."""

    transitions: Any
    rewards: Array | RewardTable | Outcomes  # an array holds the means [N, S, A]
    shape: tuple[int, int, int]


class Tables(NamedTuple):
    """See the properties of `PeriodicMDP`."""

    transitions: Transitions
    rewards: Array
    transition_rewards: Array | None = None
    payouts: Payouts | None = None

    def locked(self) -> "Tables":
        """Read-only, because kernels trust what was checked, and what is derived from it is cached."""
        return Tables(
            locked(self.transitions),
            frozen(self.rewards),
            None if self.transition_rewards is None else frozen(self.transition_rewards),
            None if self.payouts is None else Payouts(*map(frozen, self.payouts)),
        )


def locked(transitions: Transitions) -> Any:
    if isinstance(transitions, np.ndarray):
        return frozen(transitions)
    for part in (transitions.data, transitions.indices, transitions.indptr):
        part.flags.writeable = False
    return transitions


def as_matrix(transitions: Transitions) -> sparse.csr_array:
    """Checked transitions as CSR (N·S·A, S)."""
    if not isinstance(transitions, np.ndarray):
        return transitions
    rows = transitions.reshape(-1, transitions.shape[-1])
    arrays.require_room(len(rows), 2 * int(np.count_nonzero(rows)))
    return sparse.csr_array(rows)


def given(transitions: Any, rewards: Any) -> Given:
    if isinstance(rewards, Outcomes):
        transitions, _, shape = shapes_agree(transitions, np.broadcast_to(0.0, rewards.shape))
        return Given(transitions, rewards, shape)
    transitions, rewards, shape = shapes_agree(transitions, rewards)
    if rewards.ndim != 3:
        rewards = RewardTable(rewards, transitions, shape)
    return Given(transitions, rewards, shape)


def clean(given: Given, allowed: object, start: int, place: Place) -> Tables:
    """The tables, in which a forbidden pair has an empty row and the reward -inf."""
    mask = np.ones(given.shape, bool) if allowed is None else _clean_mask(allowed, given.shape)
    if isinstance(given.rewards, np.ndarray):
        rewards = clean_rewards(given.rewards, place, mask)
        transitions = clean_transitions(given.transitions, given.shape, place, empty=True, allowed=rewards > -np.inf)
        tables = Tables(transitions, rewards)
    else:
        mask = mask & given.rewards.allowed()
        transitions = clean_transitions(given.transitions, given.shape, place, empty=True, allowed=mask)
        tables = _with_payouts(transitions, given.rewards, mask, place)
    _close_dead_ends(tables, start, place)
    return tables.locked()


def _clean_mask(allowed: object, shape: tuple[int, ...]) -> Array:
    """bool[N, S, A] from booleans [N, S, A] or [S, A]."""
    mask = arrays.numeric("allowed", allowed)
    if mask.shape not in (shape, shape[1:]):
        raise InputError(f"allowed must have the shape [N, S, A] = {shape} or [S, A] = {shape[1:]}, not {mask.shape}")
    others = mask[(mask != 0) & (mask != 1)]
    if others.size:
        raise InputError(f"allowed must hold true or false for each pair, not {others[0]}")
    return np.broadcast_to(mask != 0, shape)


def clean_rewards(rewards: Array, place: Place = arrays.numbered, allowed: Array | None = None) -> Array:
    """A float64 copy of rewards [N, S, A]: finite, or -inf at a forbidden pair."""
    rewards = np.array(rewards, float, order="C")
    if allowed is not None:
        rewards[~allowed] = -np.inf
    wrong = ~(np.abs(rewards) <= MAX_REWARD) & (rewards != -np.inf)
    if wrong.any():
        index = arrays.first(wrong)
        raise _not_finite(place(index), rewards[index])
    return rewards


def _not_finite(where: str, reward: float) -> InputError:
    hint = "" if reward > 0 else ". To forbid the pair, use -inf or `allowed`"
    return InputError(f"the reward at {where} is {reward}; it must be finite, within ±{MAX_REWARD}{hint}")


def _with_payouts(transitions: Transitions, rewards: RewardTable | Outcomes, allowed: Array, place: Place) -> Tables:
    """The mean rewards, and as much of the rest as they do not tell."""
    matrix = as_matrix(transitions)
    payouts = rewards.payouts(matrix)
    wrong = ~(np.abs(payouts.reward) <= MAX_REWARD)
    if wrong.any():
        k = wrong.argmax()
        raise _not_finite(place(arrays.entry_index(matrix, allowed.shape, payouts.entries()[k])), payouts.reward[k])

    by_transition = row_means(payouts.first, payouts.chance, payouts.reward)
    by_pair = row_means(matrix.indptr, matrix.data, by_transition)
    means = np.where(allowed, by_pair.reshape(allowed.shape), -np.inf)
    if payouts.reward.size > matrix.nnz:
        return Tables(transitions, means, by_transition, payouts)
    if (by_transition != by_pair[arrays.entry_rows(matrix)]).any():
        return Tables(transitions, means, by_transition)
    return Tables(transitions, means)


def _close_dead_ends(tables: Tables, start: int, place: Place) -> None:
    """Forbid the empty rows of what cannot be reached. Refuse a model in which play can come to a halt."""
    transitions, shape = tables.transitions, tables.rewards.shape
    if isinstance(transitions, np.ndarray):
        filled = np.asarray(transitions.any(axis=3))
    else:
        filled = np.diff(transitions.indptr).reshape(shape) > 0
    if filled.all():
        return
    empty = ~filled & (tables.rewards > -np.inf)
    stuck = ~np.asarray(filled.any(axis=2))
    if not (empty.any() or stuck.any()):
        return
    reached = graph.reachable(as_matrix(transitions), shape, start)
    if (met := empty & reached[..., None]).any():
        raise InputError(
            f"transitions: the probabilities at {place(arrays.first(met))} sum to 0, not 1; "
            "if that action cannot be taken there, say so with `allowed` or a reward of -inf"
        )
    if (met := stuck & reached).any():
        raise InputError(f"no action is allowed at {place(arrays.first(met))}, which can be reached from the start")
    tables.rewards[empty] = -np.inf


def shapes_agree(transitions: Any, rewards: Any) -> tuple[Any, Any, tuple[int, int, int]]:
    """Both as arrays or sparse matrices, and (N, S, A).

    Transitions are [N, S, A, S] or sparse (N·S·A, S). Rewards are [N, S, A] or [N, S, A, S]. All may be sparse.
    """
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        raise InputError(f"transitions must be one array or one sparse matrix, not a list of them; {_BY_ACTION}")
    if not sparse.issparse(rewards):
        rewards = numeric("rewards", rewards)
    elif rewards.ndim == 3:
        require_room(math.prod(rewards.shape), 0)
        rewards = numeric("rewards", rewards.toarray())
    if sparse.issparse(transitions) and transitions.ndim == 4:
        shape = _from_transitions(transitions, rewards)
        transitions = transitions.reshape(math.prod(shape), shape[1])
    elif sparse.issparse(transitions):
        shape = _from_rewards(transitions, rewards)
    else:
        transitions = numeric("transitions", transitions)
        shape = _from_transitions(transitions, rewards)
    if 0 in shape:
        raise InputError(f"a model needs at least one phase, state and action, but has the shape {shape}")
    require_room(math.prod(shape), transitions.size)
    return transitions, rewards, shape


def shaped(transitions: Any, rewards: object) -> tuple[Any, Array]:
    """Check that the shapes agree: transitions [N, S, A, S] or sparse (N·S·A, S), and mean rewards [N, S, A]."""
    transitions, means, shape = shapes_agree(transitions, numeric("rewards", rewards))
    if means.shape != shape:
        raise InputError(f"rewards must have the shape [N, S, A] = {shape} to match transitions, not {means.shape}")
    return transitions, means


def _from_transitions(transitions: Any, rewards: Any) -> tuple[int, int, int]:
    if transitions.ndim != 4 or transitions.shape[1] != transitions.shape[3]:
        raise InputError(
            f"transitions must have the shape [N, S, A, S] (phase, state, action, next state), "
            f"not {transitions.shape}{_layout_hint(transitions.shape)}"
        )
    shape = transitions.shape[:3]
    other_form = (math.prod(shape), shape[1]) if sparse.issparse(rewards) else shape
    if rewards.shape not in (transitions.shape, other_form):
        raise InputError(
            f"rewards must have the shape [N, S, A] = {shape} to match transitions, or [N, S, A, S], "
            f"not {rewards.shape}; the axes are phase, state, action, next state"
        )
    return shape


def _from_rewards(transitions: Any, rewards: Any) -> tuple[int, int, int]:
    if sparse.issparse(rewards) and rewards.ndim != 4:
        raise InputError(
            f"sparse rewards must have the shape [N, S, A, S], not {rewards.shape}, as sparse transitions do not "
            "tell N from A; pass scipy.sparse.coo_array(rewards).reshape(N, S, A, S)"
        )
    by_transition = rewards.ndim == 4 and rewards.shape[1] == rewards.shape[3]
    if rewards.ndim != 3 and not by_transition:
        raise InputError(
            f"rewards must have the shape [N, S, A] or [N, S, A, S], not {rewards.shape}, and row (n·S + s)·A + a of "
            "sparse transitions belongs to phase n, state s and action a. "
            f"A vstack by action has another order: {_BY_ACTION}"
        )
    shape = rewards.shape[:3]
    if transitions.shape != (math.prod(shape), shape[1]):
        raise InputError(
            f"sparse transitions must have the shape (N·S·A, S) = {(math.prod(shape), shape[1])} "
            f"to match rewards, not {transitions.shape}"
        )
    return shape


def _layout_hint(shape: tuple[int, ...]) -> str:
    """What dense transitions of a wrong shape may be. A cube can be read in both ways, so both are named."""
    hints = []
    if len(shape) in (3, 4) and shape[-2] == shape[-1]:
        hints.append(_BY_ACTION)
    if len(shape) == 3 and shape[0] == shape[2]:
        hints.append("only if the axes are state, action, next state, add a first axis to make it a stationary model")
    if len(shape) == 4 and shape[3] in (shape[0], shape[2]):
        hints.insert(0, "two axes may be swapped")
    return "".join(f"; {hint}" for hint in hints)


def clean_transitions(
    transitions: Any,
    shape: tuple[int, ...],
    place: Place = arrays.numbered,
    empty: bool = False,
    allowed: Array | None = None,
) -> Any:
    """A float64 copy, dense or CSR as given, whose rows are distributions. `empty` also allows rows of zeros.

    Rows that are not `allowed` [N, S, A] are emptied, whatever they held.
    """
    forbidden = np.zeros(math.prod(shape), bool) if allowed is None else ~allowed.ravel()
    if sparse.issparse(transitions):
        matrix = arrays.canonical(transitions)
        if forbidden.any():
            matrix.data[np.repeat(forbidden, np.diff(matrix.indptr))] = 0
        _require_probabilities(matrix, shape, place)
        matrix.eliminate_zeros()
        sums = _checked_sums(matrix, shape, place, forbidden | empty)
        if (sums != 1).any():
            matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
        return matrix

    rows = np.array(transitions, float, order="C").reshape(forbidden.size, -1)
    rows[forbidden] = 0
    _require_probabilities(rows, shape, place)
    sums = _checked_sums(rows, shape, place, forbidden | empty)
    if (sums != 1).any():
        rows /= sums[:, None]
    return rows.reshape(*shape, shape[1])


def _require_probabilities(matrix: Transitions, shape: tuple[int, ...], place: Place) -> None:
    """Refuse an entry that is negative or not finite. One that is negative by rounding alone is set to 0."""
    values = matrix.reshape(-1) if isinstance(matrix, np.ndarray) else matrix.data
    if values.size == 0 or (values.min() >= 0 and values.max() < np.inf):
        return
    values[(values < 0) & (values > -DUST)] = 0
    wrong = ~((values >= 0) & (values < np.inf))
    if wrong.any():
        k = int(wrong.argmax())
        if isinstance(matrix, np.ndarray):
            where = place(np.unravel_index(k, (*shape, shape[1])))
        else:
            where = place(arrays.entry_index(matrix, shape, k))
        raise InputError(f"transitions: the probability at {where} is {values[k]}; it must lie in [0, 1]")


def _checked_sums(matrix: Transitions, shape: tuple[int, ...], place: Place, may_be_empty: Array) -> Array:
    """What to divide each row by. It is 1 for a row that is right to its last bits, so that reloading changes none."""
    with np.errstate(over="ignore"):
        sums = _row_sums(matrix)
    sums[(sums == 0) & may_be_empty] = 1
    wrong = beyond_rounding(matrix, sums)
    if wrong.size:
        where = place(np.unravel_index(wrong[0], shape))
        total = sums[wrong[0]]
        raise InputError(
            f"transitions: the probabilities at {where} sum to {total:.10g}, not 1{_hint(matrix, shape, total)}"
        )
    sums[np.abs(sums - 1) < arrays.LAST_BITS] = 1
    return sums


def _row_sums(matrix: Transitions) -> Array:
    """Row sums whose last bit, and so the model's hash, does not depend on whether the matrix is dense or CSR.

    Zeros would change the order in which NumPy adds, so they are left out.
    """
    if not isinstance(matrix, np.ndarray):
        return _packed_sums(matrix.data, np.diff(matrix.indptr))
    height = 1 + _BLOCK // matrix.shape[1]
    blocks = (matrix[top : top + height] for top in range(0, len(matrix), height))
    return np.concatenate([_packed_sums(block[block != 0], np.count_nonzero(block, axis=1)) for block in blocks])


def _packed_sums(values: Array, counts: Array) -> Array:
    """The sums of consecutive runs of values, which have the lengths `counts`."""
    sums = np.zeros(counts.size)
    starts = np.cumsum(counts) - counts
    sums[counts > 0] = np.add.reduceat(values, starts[counts > 0])
    return sums


def beyond_rounding(matrix: Transitions, sums: Array) -> Array:
    """The rows (numbers) of a matrix whose `sums` are further from 1 than writing them down can explain.

    That is rounding to six significant digits, or to the four or more decimals that the row shows.
    """
    error = np.abs(sums - 1)
    rows = np.flatnonzero(error > ROW_TOLERANCE)
    if rows.size == 0 or error[rows[0]] >= MAX_ROUNDING:  # callers name only the first
        return rows
    block = sparse.csr_array(matrix[rows])
    counts = np.diff(block.indptr)
    values = np.minimum(block.data, 2)  # rounding a huge number would overflow
    explained = _SIX_DIGITS * np.minimum(counts, _LARGE_ENTRIES)
    for decimals in _DECIMALS:
        has_more = np.abs(values - values.round(decimals)) > DUST
        was_rounded = _packed_sums(1.0 * has_more, counts) == 0
        explained = np.maximum(explained, np.where(was_rounded, _UNDER_HALF * 10.0**-decimals * counts, 0))
    return rows[error[rows] >= np.minimum(explained, MAX_ROUNDING)]


def _hint(matrix: Transitions, shape: tuple[int, ...], total: float) -> str:
    if abs(total - 1) <= _TWO_DECIMALS:
        return "; if they were rounded, give more digits"
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray) and np.allclose(matrix.reshape(*shape, -1).sum(axis=1), 1):
            return "; the sums over axis 1 are 1, so state and next state look swapped"
    return ""
