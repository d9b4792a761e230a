"""From what a user gives to a model's checked, read-only tables."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..inputs.checks import InputError
from . import arrays, graph, payments, shapes
from .arrays import MAX_REWARD, Place, Transitions
from .probabilities import clean_transitions


class Given(NamedTuple):
    """A user's transitions and rewards, of which only the shapes have been checked."""

    transitions: Any
    rewards: Array | payments.Table | payments.Outcomes  # an array holds the means [N, S, A]
    shape: tuple[int, int, int]


class Tables(NamedTuple):
    """See the properties of `PeriodicMDP`."""

    transitions: Transitions
    rewards: Array
    transition_rewards: Array | None = None
    payouts: payments.Payouts | None = None

    def locked(self) -> "Tables":
        """Read-only, because kernels trust what was checked, and what is derived from it is cached."""
        return Tables(
            locked(self.transitions),
            frozen(self.rewards),
            None if self.transition_rewards is None else frozen(self.transition_rewards),
            None if self.payouts is None else payments.Payouts(*map(frozen, self.payouts)),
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
    if isinstance(rewards, payments.Outcomes):
        transitions, _, shape = shapes.shapes_agree(transitions, np.broadcast_to(0.0, rewards.shape))
        return Given(transitions, rewards, shape)
    transitions, rewards, shape = shapes.shapes_agree(transitions, rewards)
    if rewards.ndim != 3:
        rewards = payments.Table(rewards, transitions, shape)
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


def _with_payouts(
    transitions: Transitions, rewards: payments.Table | payments.Outcomes, allowed: Array, place: Place
) -> Tables:
    """The mean rewards, and as much of the rest as they do not tell."""
    matrix = as_matrix(transitions)
    payouts = rewards.payouts(matrix)
    wrong = ~(np.abs(payouts.reward) <= MAX_REWARD)
    if wrong.any():
        k = wrong.argmax()
        raise _not_finite(place(arrays.entry_index(matrix, allowed.shape, payouts.entries()[k])), payouts.reward[k])

    by_transition = payments.row_means(payouts.first, payouts.chance, payouts.reward)
    by_pair = payments.row_means(matrix.indptr, matrix.data, by_transition)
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
