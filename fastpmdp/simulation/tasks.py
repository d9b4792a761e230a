"""What a learner may know of a model, and of a log of it, by the learner's own phases."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, frozen
from ..engines.slots import Tally
from ..inputs.checks import InputError
from ..learners.learner import Needs
from ..learners.protocols import Task
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import to_unit


class Masks(NamedTuple):
    """See `Task`."""

    allowed: Array
    closed: Array


def _meeting(mdp: PeriodicMDP, reachable: Array, period: int) -> Masks:
    """The masks for the first gcd(M, N) phases. A learner's phase m meets the model's n = m mod gcd(M, N)."""
    shape = (-1, math.gcd(period, mdp.period), mdp.n_states, mdp.n_actions)
    allowed = np.asarray((mdp.allowed | ~reachable[..., None]).reshape(shape).all(axis=0))
    return Masks(allowed, np.asarray(~mdp.allowed.reshape(shape).any(axis=(0, 3))))


def masks(mdp: PeriodicMDP, reachable: Array, period: int) -> Masks:
    met = _meeting(mdp, reachable, period)
    return Masks(*(frozen(mask[np.arange(period) % len(mask)]) for mask in met))


def new_task(mdp: PeriodicMDP, known: Masks, horizon: int, stream: Array) -> Task:
    period, states, actions = known.allowed.shape
    return Task(period, states, actions, horizon, mdp.start, mdp.reward_range, known.allowed, known.closed, stream)


def possible_periods(mdp: PeriodicMDP, reachable: Array, periods: Sequence[int], label: str) -> list[int]:
    """Those that leave each state an action. If some also lose no allowed action, only those."""
    if mdp.allowed.all():
        return list(periods)
    met = {period: _meeting(mdp, reachable, period).allowed for period in periods}
    if not (possible := [period for period, allowed in met.items() if allowed.any(axis=2).all()]):
        state = np.argwhere(~met[periods[-1]].any(axis=2))[0, 1]
        raise InputError(
            f"with period {periods[-1]}, {label} has no action for state {mdp.names('state')[state][:40]!r}: none is "
            f"allowed in all the phases that it cannot tell apart. Use a multiple of the model's period, {mdp.period}"
        )
    phases = np.arange(mdp.period)
    whole = [m for m in possible if (met[m][phases % len(met[m])] == mdp.allowed)[reachable].all()]
    return whole or possible


class History(NamedTuple):
    """Logged steps in time order, as arrays of one length.

    A step is in phase `clock` mod M for a learner of any period M if `period` is 0. Otherwise only phases modulo
    `period`, the model's, are known. An unknown `next_state` is -1, and `reward` is in the user's units.
    """

    clock: Array
    state: Array
    action: Array
    next_state: Array
    reward: Array
    period: int


def check_past(past: History, label: str, needs: Needs, periods: Sequence[int]) -> None:
    if not needs.counts_only:
        raise InputError(f"{label} cannot use a history: only a learner that plans from counts can")
    if past.period and any(past.period % period for period in periods):
        raise InputError(
            f"the history gives only phases of the period {past.period}, which do not tell those of {label}; "
            "give it a column step or time"
        )


def tally(past: History, mdp: PeriodicMDP, period: int) -> Tally:
    """The logged steps whose next state is known, with rewards mapped by the model's range."""
    known = past.next_state >= 0
    pair = ((past.clock % period * mdp.n_states + past.state) * mdp.n_actions + past.action)[known]
    pairs = period * mdp.n_states * mdp.n_actions
    reward = to_unit(past.reward[known], mdp.reward_range)
    transitions = sparse.csr_array((np.ones(pair.size), (pair, past.next_state[known])), (pairs, mdp.n_states))
    sums = np.bincount(pair, reward, pairs)
    means = sums / np.maximum(np.bincount(pair, minlength=pairs), 1)
    return Tally(transitions, sums, np.bincount(pair, (reward - means[pair]) ** 2, pairs))


def merged(one: Tally | None, other: Tally | None) -> Tally | None:
    if one is None or other is None:
        return one or other
    m, n = one.transitions.sum(axis=1), other.transitions.sum(axis=1)
    between = (one.reward_sums * n - other.reward_sums * m) ** 2 / np.maximum(1.0, 1.0 * m * n * (m + n))
    scatter = one.reward_scatter + other.reward_scatter + between
    return Tally(one.transitions + other.transitions, one.reward_sums + other.reward_sums, scatter)
