"""Planning over L1 balls for callers in Python: a whole plan, one phase's backup, and the tie-break."""

import functools
import threading
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import ROW_TOLERANCE, Array, frozen
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.interrupts import new_interrupts
from ..jit.kernels import kernel
from ..jit.structs import pin
from ..mdp import arrays
from ..mdp.validation import clean_rewards, clean_transitions, shaped
from .bellman import NO_VOID, Planner, choose_actions, default_cap, new_bellman
from .cyclic import new_cyclic
from .l1 import L1Balls, l1_step, new_l1_balls
from .modified import new_modified
from .rows import Rows

_BAND = 64  # rows that are transposed together, so that they stay in the cache
_SMALL, _KEPT_PROBLEMS = 2**17, 8  # the room for up to so many transitions is kept, for so many shapes
_NO_TABLE = np.empty((0, 0, 0))
_NO_ENTRIES = (frozen([], np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))
_INTERRUPTS = new_interrupts()  # all plans may share one, since it only says when to look for Ctrl-C


@dataclass(frozen=True)
class Plan:
    """The result of `extended_value_iteration`.

    Attributes
    ----------
    gain : float
        The optimistic gain.
    bias : [N, S]
        An h with span(L h - h) <= ε, where L is the optimistic backup.
    policy : int64[N, S]
        The actions that are greedy for h.
    sweeps : int
        How often every (phase, state) was updated.
    converged : bool
        False if it reached `max_sweeps` first.
    """

    gain: float
    bias: Array
    policy: Array
    sweeps: int
    converged: bool


class _Centres(NamedTuple):
    """A user's p̂, as counts that sum to 1."""

    shape: tuple[int, int, int]
    rows: Rows
    table: Array


class _Problem(NamedTuple):
    planner: Planner
    balls: L1Balls


@kernel
def _plan(problem: _Problem, epsilon: float) -> None:
    problem.planner.plan(problem.balls, epsilon)


@kernel
def _transpose(source: Array, table: Array, total: Array) -> bool:
    """Copy source [N, S·A, S] to table [N, S, S·A] and sum its rows. Return whether all are distributions or 0."""
    period, pairs, states = source.shape
    valid = True
    for n in range(period):
        for start in range(0, pairs, _BAND):
            band = source[n, start : start + _BAND]
            sums = total[n * pairs + start :]
            for s in range(states):
                column = table[n, s, start : start + _BAND]
                for j in range(column.size):
                    column[j] = band[j, s]
                for j in range(column.size):
                    sums[j] += column[j]
                    valid &= column[j] >= 0
    for pair in range(total.size):
        valid &= (total[pair] == 0) | (abs(total[pair] - 1) <= ROW_TOLERANCE)
    return valid


def _copy_centres(transitions: Array, balls: L1Balls) -> bool:
    """Put dense transitions in the balls' table. Return whether all rows are distributions or 0."""
    period, states, _ = balls.table.shape
    source = frozen(np.ascontiguousarray(transitions, float).reshape(period, -1, states))
    balls.rows.total[:] = 0
    return _transpose(source, balls.table, balls.rows.total)


def _sparse_centres(transitions: Any, shape: tuple[int, int, int]) -> _Centres:
    matrix = clean_transitions(transitions, shape, empty=True)
    first = frozen(matrix.indptr, np.int64)
    rows = Rows(first, np.diff(first), matrix.indices.astype(np.int32), np.array(matrix.data), matrix.sum(axis=1))
    return _Centres(shape, rows, _NO_TABLE)


def _room_for_centres(shape: tuple[int, int, int]) -> _Centres:
    period, states, actions = shape
    rows = Rows(*_NO_ENTRIES, np.empty(period * states * actions))
    return _Centres(shape, rows, np.empty((period, states, states * actions)))


def _new_problem(centres: _Centres, allowed: Array, method: str, tau: float, cap: int) -> _Problem:
    """Pinned, with the balls' radii and rewards still to be filled in."""
    visits = np.empty(allowed.size, np.int64)
    policy = np.empty(allowed.size // allowed.shape[2], np.int64)
    bellman = new_bellman(allowed, _void(allowed), visits, policy, cap, 0.0, _INTERRUPTS)
    planner = new_modified(bellman, tau) if method == "modified" else new_cyclic(bellman)
    return pin(_Problem(planner, new_l1_balls(centres)))


@functools.lru_cache(maxsize=_KEPT_PROBLEMS)
def _kept_problem(thread: int, shape: tuple[int, int, int], method: str, tau: float, cap: int) -> _Problem:
    """A small plan takes less time than making its room, so each thread uses that again."""
    return _new_problem(_room_for_centres(shape), np.ones(shape, bool), method, tau, cap)


def _problem(transitions: Any, allowed: Array, method: str, tau: float, cap: int) -> _Problem:
    shape: Any = allowed.shape
    if sparse.issparse(transitions):
        return _new_problem(_sparse_centres(transitions, shape), allowed, method, tau, cap)
    if transitions.size <= _SMALL and allowed.all():
        problem = _kept_problem(threading.get_ident(), shape, method, tau, cap)
        problem.balls.ranking.order[:] = np.arange(shape[1])  # so that no earlier call orders the ties
    else:
        problem = _new_problem(_room_for_centres(shape), allowed, method, tau, cap)
    if not _copy_centres(transitions, problem.balls):  # the full check mends rounding, or names the fault
        _copy_centres(clean_transitions(transitions, shape, empty=True), problem.balls)
    return problem


def _checked_radius(radius: Any, shape: tuple[int, ...]) -> Array:
    radius = arrays.numeric("radius", radius)
    if radius.shape not in ((), shape):
        raise InputError(f"radius must be one number or have the shape [N, S, A] = {shape}, not {radius.shape}")
    if not radius.min() >= 0:
        radius = np.broadcast_to(radius, shape)
        index = arrays.first(~(radius >= 0))
        raise InputError(f"the radius at {arrays.numbered(index)} is {radius[index]}; it must be 0 or more")
    return radius


def _void(allowed: Array) -> Array:
    """bool[N·S]: where no action is allowed."""
    if allowed.all():
        return NO_VOID
    void = np.asarray(~allowed.any(axis=2))
    if void.all(axis=1).any():
        raise InputError(f"every reward in phase {void.all(axis=1).argmax()} is -inf, so no action is allowed there")
    return void.ravel()


def extended_value_iteration(
    transitions: Any,
    rewards: Any,
    radius: Any,
    epsilon: float = 1e-6,
    method: str = "cyclic",
    tau: float = 0.9,
    max_sweeps: int | None = None,
    visits: Any = None,
) -> Plan:
    """The best policy in the best model within L1 distance `radius` [N, S, A] of `transitions`.

    Parameters
    ----------
    transitions : [N, S, A, S], or sparse (N·S·A, S)
        A row of zeros is an unvisited pair, which may go anywhere.
    rewards : [N, S, A]
        The optimistic rewards. A pair with -inf is never chosen.
    radius : [N, S, A], or one number
    epsilon : float, default 1e-6
        It stops at a bias h with span(L h - h) <= epsilon.
    method : "cyclic" or "modified", default "cyclic"
        The first sweeps the phases backwards. The second is the paper's Algorithm 2.
    tau : float, default 0.9
        Algorithm 2's τ.
    max_sweeps : int, optional
        The cap, by default 1e6 + 100 N². Reaching it warns, and sets `converged` to False.
    visits : int[N, S, A], optional
        With these, ties go to the least visited action, as for built-in learners. Without, to the lowest.

    Returns
    -------
    Plan

    Examples
    --------
    >>> mdp = fp.models.riverswim()
    >>> plan = fp.extended_value_iteration(mdp.transitions, mdp.rewards, radius=0.1)
    >>> plan.policy.tolist(), plan.gain > fp.solve(mdp).gain
    ([[1, 1, 1, 1, 1, 1]], True)
    """
    epsilon = checks.real("epsilon", epsilon, 0, ends="()")
    method = checks.choice("method", method, ("cyclic", "modified"))
    transitions, rewards = shaped(transitions, rewards)
    shape: Any = rewards.shape
    cap = default_cap(shape[0]) if max_sweeps is None else checks.whole("max_sweeps", max_sweeps)
    radius = _checked_radius(radius, shape)
    rewards = clean_rewards(rewards)
    tau = checks.real("tau", tau, 0, 1, "()") if method == "modified" else 1.0

    problem = _problem(transitions, rewards > -np.inf, method, tau, cap)
    planner, balls = problem.planner, problem.balls
    bellman = planner.bellman
    bellman.visits[:] = 0 if visits is None else checked_visits(visits, shape)
    bellman.outcome["converged"] = False  # so that it does not start from an earlier call's values
    balls.radius[:] = radius.ravel()
    level = rewards.max()  # taken out, so that a large common part costs no digits of the stopping rule
    np.subtract(rewards.ravel(), level, out=balls.reward)
    _plan(problem, epsilon)

    policy = bellman.policy.reshape(shape[:2]).copy()
    sweeps, converged, gain, span, _ = bellman.outcome.item()
    if not converged:
        message = f"the planner reached its cap of {sweeps} sweeps: span {span:.3g} > {epsilon:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Plan(float(level + gain), planner.bias(gain), policy, sweeps, bool(converged))


# The parts of a plan, for planners that are written in Python


@kernel
def _backup(p_hat: Array, rewards: Array, radius: Array, values: Array, worst_first: Array, q: Array) -> bool:
    """Fill in q [S, A]. Return whether every row is a distribution or 0, and every other number is valid."""
    states, actions = q.shape
    top = values[worst_first[states - 1]]
    valid = np.isfinite(top) and np.isfinite(values[worst_first[0]])
    for s in range(states):
        values[s] -= top
    for s in range(states):
        for a in range(actions):
            row, total = p_hat[s, a], 0.0
            for z in range(states):
                total += row[z]
                valid &= row[z] >= 0
            valid &= total == 0 or abs(total - 1) <= ROW_TOLERANCE
            valid &= radius[s, a] >= 0 and rewards[s, a] < np.inf
            q[s, a] = rewards[s, a] + top
            if total > 0:
                q[s, a] += l1_step(row, total, radius[s, a], values, worst_first, None)
    return valid


def _floats(name: str, value: Any, shape: tuple[int, ...], axes: str) -> Array:
    """A fresh C array, so that one compiled kernel serves every input."""
    array = arrays.numeric(name, value)
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {axes} = {shape}, not {array.shape}")
    return np.array(array, float, order="C")


def backup(transitions: Any, rewards: Any, radius: Any, values: Any) -> Array:
    """The optimistic action values of one phase: q(s, a) = r(s, a) + max {p·values : ‖p - p̂(s, a)‖₁ <= radius(s, a)}.

    Parameters
    ----------
    transitions : [S, A, S]
        p̂, the centres of the balls. A row of zeros is an unvisited pair, which may go anywhere.
    rewards : [S, A]
        The optimistic rewards, with -inf for a pair that is not allowed.
    radius : [S, A], or one number
    values : [S]
        The values of the next phase.

    Returns
    -------
    q : [S, A]

    Examples
    --------
    >>> p_hat = np.full((2, 1, 2), 0.5)
    >>> fp.planning.backup(p_hat, np.zeros((2, 1)), [[0.0], [0.5]], [0, 10]).tolist()
    [[5.0], [7.5]]
    """
    shape = arrays.numeric("rewards", rewards).shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"rewards must have the shape [S, A] of one phase, not {shape}")
    p_hat = _floats("transitions", transitions, (*shape, shape[0]), "[S, A, S]")
    rewards = _floats("rewards", rewards, shape, "[S, A]")
    radius = arrays.numeric("radius", radius)
    radius = _floats("radius", np.full(shape, radius) if radius.ndim == 0 else radius, shape, "[S, A]")
    values = _floats("values", values, shape[:1], "[S]")
    q = np.empty(shape)
    if _backup(p_hat, rewards, radius, values.copy(), values.argsort(), q):
        return q
    if not np.isfinite(values).all():
        raise InputError("values must be finite")
    if not (radius >= 0).all():
        raise InputError(f"a radius is {radius[~(radius >= 0)][0]}; it must be 0 or more")
    rewards = clean_rewards(rewards[None])[0]
    mended = clean_transitions(p_hat[None], (1, *shape), empty=True)[0]  # or it names the fault
    _backup(np.array(mended), np.array(rewards), radius, values.copy(), values.argsort(), q)
    return q


def checked_visits(visits: Any, shape: tuple[int, ...]) -> Array:
    """Counts of this shape, as flat int64. None stands for equal ones."""
    if visits is None:
        return np.zeros(shape, np.int64).ravel()
    counts = arrays.numeric("visits", visits)
    if counts.shape != shape:
        raise InputError(f"visits must have the shape {shape}, not {counts.shape}")
    if not (counts.min() >= 0 and counts.max() < 2**53) or (counts.dtype.kind == "f" and (counts % 1).any()):
        raise InputError("visits must be whole numbers, 0 or more")
    return counts.astype(np.int64).ravel()


_choose_actions = kernel(choose_actions)


def greedy(q: Any, visits: Any = None) -> Array:
    """The best actions, with the built-in learners' tie-break: the least visited action, and then the lowest.

    Parameters
    ----------
    q : [..., A]
        Action values, with -inf for a pair that is not allowed. Those within rounding of the best are tied.
    visits : int[..., A], optional
        By default all actions count as equally visited.

    Returns
    -------
    policy : int64[...]

    Examples
    --------
    >>> fp.planning.greedy([[0.3, 0.1 + 0.2], [1, 2]], visits=[[4, 9], [0, 9]]).tolist()
    [0, 1]
    """
    values = np.array(arrays.numeric("q", q), float, order="C")
    if values.ndim == 0 or values.size == 0 or not values.max() < np.inf:
        raise InputError("q must be an array [..., A] of numbers below inf, with -inf for a pair that is not allowed")
    best = values.max(axis=-1)
    finite = best[np.isfinite(best)]
    size = float(np.ptp(finite)) if finite.size else 0.0
    policy = np.empty(best.size, np.int64)
    counts = checked_visits(visits, values.shape)
    _choose_actions(values.ravel(), counts, values.shape[-1], size, np.empty(best.size), policy)
    return policy.reshape(best.shape)
