"""The public door to extended value iteration over L1 balls."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.kernels import QUOTA, kernel
from ..jit.structs import pin
from ..mdp import arrays
from . import iteration
from .confidence.l1 import L1Balls, new_balls
from .confidence.rows import Rows


@dataclass(frozen=True)
class Plan:
    """The optimistic gain, a bias h [N, S] with span(L h - h) <= ε if `converged`, and its greedy policy [N, S]."""

    gain: float
    bias: Array
    policy: Array
    sweeps: int
    converged: bool


@kernel
def _iterate(planner: iteration.Planner, balls: L1Balls, sweeps: int) -> None:
    for _ in range(sweeps):
        if planner.state.status == iteration.RUNNING:
            iteration.sweep(planner, balls)


@kernel
def _transpose(source: Array, table: Array, total: Array, tolerance: float) -> bool:
    """Copy source [N, S·A, S] to table [N, S, S·A] and sum its rows. Return whether all are distributions or 0."""
    period, pairs, states = source.shape
    good = True
    for n in range(period):
        for start in range(0, pairs, 64):  # a band of rows that stays in the cache
            band = source[n, start : start + 64]
            sums = total[n * pairs + start :]
            for s in range(states):
                column = table[n, s, start : start + 64]
                for j in range(column.size):
                    column[j] = band[j, s]
                for j in range(column.size):
                    sums[j] += column[j]
                    good &= column[j] >= 0
    for pair in range(total.size):
        good &= (total[pair] == 0) | (abs(total[pair] - 1) <= tolerance)
    return good


def _table(transitions: Array) -> tuple[Array, Array, bool]:
    period, states, actions, _ = transitions.shape
    source = frozen(np.ascontiguousarray(transitions, float).reshape(period, -1, states))
    table, total = np.empty((period, states, states * actions)), np.zeros(period * states * actions)
    return table, total, _transpose(source, table, total, arrays.ROW_TOLERANCE)


def _balls(transitions: Any, rewards: Array, radius: Array) -> L1Balls:
    shape: Any = rewards.shape
    period = shape[0]
    if sparse.issparse(transitions):
        transitions = arrays.clean_transitions(transitions, shape, empty=True)
        total = transitions.sum(axis=1)
        first = frozen(transitions.indptr, np.int64)
        rows = Rows(first, np.diff(first), transitions.indices.astype(np.int32), transitions.data, total)
        table = np.empty((0, 0, 0))
    else:
        table, total, good = _table(transitions)
        if not good:  # the full check mends rounding, or names the fault
            table, total, _ = _table(arrays.clean_transitions(transitions, shape, empty=True))
        rows = Rows(frozen([], np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0), total)
    balls = new_balls(rows, table, shape)
    balls.reward[:], balls.slack[:] = rewards.ravel(), total * np.minimum(radius.ravel(), 2) / 2
    balls.informed[:] = (balls.slack < total).reshape(period, -1).sum(axis=1)
    return balls


def _radii(radius: Any, shape: tuple[int, ...]) -> Array:
    radius = arrays.numeric("radius", radius)
    if radius.shape not in ((), shape):
        raise InputError(f"radius must be one number or have the shape [N, S, A] = {shape}, not {radius.shape}")
    radius = np.full(shape, radius, float)
    if not radius.min() >= 0:
        index = tuple(np.argwhere(~(radius >= 0))[0])
        raise InputError(f"the radius at {arrays.numbered(index)} is {radius[index]}; it must be 0 or more")
    return radius


def extended_value_iteration(
    transitions: Any,
    rewards: Any,
    radius: Any,
    epsilon: float = 1e-6,
    method: str = "cyclic",
    tau: float = 0.9,
    max_sweeps: int | None = None,
) -> Plan:
    """The best policy in the best model within L1 distance `radius` [N, S, A] of `transitions`.

    Parameters
    ----------
    transitions : [N, S, A, S], or sparse (N·S·A, S)
        A row of zeros is an unvisited pair, which may go anywhere.
    rewards : [N, S, A]
        The optimistic rewards. A pair with -inf is never chosen.
    radius : [N, S, A], or one number
    epsilon : float
        It stops at a bias h with span(L h - h) <= epsilon.
    method : "cyclic" or "modified"
        The first sweeps the phases backwards. The second is the paper's Algorithm 2, which alone uses `tau`.
    max_sweeps : int, optional
        The cap, by default 1e6 + 100 N². Reaching it warns, and sets `converged` to False.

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
    tau = checks.real("tau", tau, 0, 1, "()") if method == "modified" else 0.0
    transitions, rewards = arrays.shaped(transitions, rewards)
    shape: Any = rewards.shape
    cap = iteration.default_cap(shape[0]) if max_sweeps is None else checks.whole("max_sweeps", max_sweeps)
    radius = _radii(radius, shape)
    # Centred, so that a large common part of the rewards costs no digits of the stopping rule.
    rewards = arrays.clean_rewards(rewards)
    centre, allowed = rewards.max(), rewards > -np.inf
    void = ~allowed.any(axis=2)
    if void.all(axis=1).any():
        raise InputError(f"every reward in phase {void.all(axis=1).argmax()} is -inf, so no action is allowed there")
    balls = _balls(transitions, np.where(allowed, rewards - centre, 0), radius)

    policy, void = np.zeros(shape[:2], np.int64), void.ravel() if void.any() else np.empty(0, bool)
    planner = iteration.new_planner(allowed, void, np.zeros(rewards.size, np.int64), policy.ravel(), tau, cap)
    pinned = (pin(planner), pin(balls))
    state = planner.state  # read by key: in Python, a record's attributes cost a tenth of a small plan
    state["status"], state["epsilon"], state["span"] = iteration.RUNNING, epsilon, np.inf
    batch = 1 + int(QUOTA / (balls.table.size + 20 * balls.rows.weight.size + 20 * rewards.size))
    while state["status"] == iteration.RUNNING:  # until the planner's own cap
        _iterate(*pinned, batch)
        if state["status"] == iteration.JUMP:
            iteration.jump(pinned[0])
    converged = bool(state["status"] == iteration.CONVERGED)
    if not converged:
        message = f"the planner reached its cap of {state.sweeps} sweeps: span {state.span:.3g} > {epsilon:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Plan(float(centre + state["gain"]), iteration.bias(planner), policy, int(state["sweeps"]), converged)
