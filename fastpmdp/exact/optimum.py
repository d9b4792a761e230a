"""The optimal gain ρ* and bias h of a known model: ρ* + h(n, s) = max_a r_n(s, a) + Σ p_n(s' | s, a) h(n + 1, s').

A solver's error is a share of the spread of all rewards, so penalties that swamp the others are first made milder.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .. import models
from ..arrays import Array
from ..inputs.checks import InputError
from ..mdp import arrays, graph
from ..mdp.model import PeriodicMDP
from ..mdp.policies import Policy, labelled
from ..models.changing import Model, pieces_of
from .iteration import PolicyIteration, value_iteration

_SAME_GAIN = 1e-12  # as a share of the spread of the rewards
_SMALL_PHASE = 10_000  # cells of a dense product that cost less than the call of a sparse one
_SPARSE_COST = 8  # of an entry in a sparse product, against one in a dense product

_DUST = 1e-14  # what rounding leaves of a reward of 0
_SMALL = 1e-9  # the same, in large units
_HARMLESS = 1e3  # a spread, or a ratio of sizes, that costs too few digits to matter
_PENALTY = 1e4  # times the best rewards: from here on it is worth solving without it
_DEPTHS = (2, 1e2, _PENALTY)  # times the best rewards: how far below 0 the floors lie
_CLOSE_DEPTH = 1e2  # times their spread: how far below them it lies, if they have a large common part
_SWAMPED = 1e6  # times the gain and the ordinary rewards: fewer than seven digits would be left


@dataclass(frozen=True)
class Solution:
    """The optimum of a model, on what can be reached from its start.

    Attributes
    ----------
    gain : float
        ρ*, in the model's units.
    bias : array [N, S]
        h, which is 0 at the start and NaN where it cannot be reached.
    policy : int array [N, S]
        A best action. Where it cannot be reached, the first allowed one. It is a `Policy`, which carries the model's
        labels, so that another model takes it by name.
    gaps : array [N, S, A]
        What each action loses against the best: inf if it is forbidden, and NaN where it cannot be reached.
    reachable, transient : bool arrays [N, S]
        What can be reached from the start, and what of that can be left for good.
    """

    gain: float
    bias: Array
    policy: Policy
    gaps: Array
    reachable: Array
    transient: Array

    @property
    def span(self) -> float:
        """max h - min h over what can be reached."""
        return float(np.ptp(self.bias[self.reachable]))


def solve(mdp: models.ModelLike) -> Solution:
    """The optimal gain, bias and policy of a model. The gain is right to 1e-12 of the reward range.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        The model. It is refused unless all that can be reached from its start has one optimal gain.

    Returns
    -------
    Solution
        Its `gain`, `bias`, `policy`, `gaps`, `reachable` and `transient`.

    Examples
    --------
    >>> best = fp.solve("riverswim")
    >>> round(best.gain, 6), best.policy.tolist()
    (0.428622, [[1, 1, 1, 1, 1, 1]])
    """
    return _optimum(models.unchanging(mdp, "optimal policy"))


def solve_pieces(model: Model) -> list[Solution]:
    """The optimum of each piece, over all the (phase, state) in which a change to it can land."""
    first, *later = pieces_of(model)
    if not later:
        return [_optimum(first)]
    solutions: list[Solution] = []
    known: dict[tuple[PeriodicMDP, int], Solution] = {}
    landings = np.array([first.start])
    for k, piece in enumerate((first, *later)):
        key = piece, landings.size  # they only ever grow
        if key not in known:
            try:
                known[key] = _optimum(piece, landings)
            except InputError as error:
                where = ", from wherever the earlier pieces lead" if k else ""
                raise InputError(f"piece {k}{where}: {error}") from error
        solutions.append(known[key])
        landings = np.flatnonzero(known[key].reachable)
    return solutions


def _optimum(mdp: PeriodicMDP, starts: Array | None = None) -> Solution:
    """The optimum on what can be reached from these n·S + s, which include the model's own start."""
    solver = _Solver(mdp, mdp.start if starts is None else starts)
    for floor in _penalty_floors(mdp, solver.reachable):
        best = solver.without_penalties(floor)
        if best is not None:
            _require_digits(mdp, solver.usable, floor, best.gain)
            return best
    best = solver.solve(mdp.rewards)
    _require_digits(mdp, solver.usable, -math.inf, best.gain)
    return best


class _Solver:
    """A model's transitions, to be solved with one table of rewards or several."""

    def __init__(self, mdp: PeriodicMDP, starts: int | Array) -> None:
        self.mdp = mdp
        self.phases = _phases(mdp)
        shape = mdp.rewards.shape
        if graph.surely_communicating(self.phases, mdp.start):
            self.reachable = np.ones(shape[:2], bool)
            self.transient = np.zeros(shape[:2], bool)
        else:
            self.reachable, self.transient = graph.reachable_and_transient(mdp.matrix, shape, starts)
        self.usable = self.reachable[..., None] & mdp.allowed

    def without_penalties(self, floor: float) -> Solution | None:
        """The optimum, found with all lower rewards raised to `floor`. None if that is not the true one."""
        rewards = self.mdp.rewards
        try:
            best = self.solve(np.where(self.mdp.allowed, np.maximum(rewards, floor), -np.inf))
        except InputError:  # it may be a fault of the raised model alone
            return None
        played = np.take_along_axis(rewards, best.policy[..., None], axis=2)
        if played[self.reachable].min() < floor:
            return None
        best.gaps[self.usable] += np.maximum(floor - rewards[self.usable], 0)
        return best

    def solve(self, means: Array) -> Solution:
        """The optimum with the rewards `means` [N, S, A], which are mapped to [0, 1] for the work."""
        mdp, reachable = self.mdp, self.reachable
        low = means.min(where=self.usable, initial=np.inf)
        width = means.max(where=self.usable, initial=-np.inf) - low
        rewards = np.where(reachable[..., None], means - low, 0)
        if width > 0:
            rewards /= width

        gain, bias, q = value_iteration(self.phases, rewards, reachable[0], mdp.start, patient=False)
        if gain is None:
            iteration = PolicyIteration(mdp.matrix, reachable)
            first = self._good_policy(iteration, rewards, q)
            gains, bias[reachable], q[reachable] = iteration.solve(rewards[reachable], first)
            if np.ptp(gains) > _SAME_GAIN:
                raise self._several_gains(gains, low + width * gains)
            gain = gains[np.count_nonzero(reachable[0, : mdp.start])]

        policy = np.where(reachable, q.argmax(axis=2), mdp.allowed.argmax(axis=2))
        gaps = np.full(q.shape, np.inf)
        np.subtract(np.take_along_axis(q, policy[..., None], axis=2), q, out=gaps, where=self.usable)
        np.multiply(gaps, width, out=gaps, where=self.usable)
        gaps[~reachable] = np.nan
        bias = np.where(reachable, width * (bias - bias[0, mdp.start]), np.nan)
        return Solution(float(low + width * gain), bias, labelled(mdp, policy), gaps, reachable, self.transient)

    def _good_policy(self, iteration: PolicyIteration, rewards: Array, q: Array) -> Array:
        """A policy [X] from which policy iteration is quick, after sweeps that ended with the values q [N, S, A].

        News of the best state spreads by only a few states in a sweep or an improvement. So try heading there at once.
        """
        reachable = self.reachable
        best = np.where(reachable, q.max(axis=2), -np.inf)
        distance = graph.steps_to(self.mdp.matrix, best == best.max(axis=1, keepdims=True))
        policy = iteration.improved(rewards[reachable], iteration.heading_for(distance[reachable], q[reachable]))
        if policy is not None:
            return policy
        values = value_iteration(self.phases, rewards, reachable[0], self.mdp.start, patient=True)
        return values.action_values[reachable].argmax(axis=1)

    def _several_gains(self, shares: Array, gains: Array) -> InputError:
        """The cause of `gains` [X] that differ among the reachable (phase, state). `shares` are the same in [0, 1]."""
        mdp = self.mdp
        places = np.argwhere(self.reachable)
        best = shares.argmax()
        worst = np.where(self.transient[self.reachable], np.inf, shares).argmin()
        phase, state = places[worst]
        trap = graph.reachable(mdp.matrix, mdp.rewards.shape, phase * mdp.n_states + state)
        if trap[tuple(places[best])] or shares[best] - shares[worst] <= _SAME_GAIN:
            worst = shares.argmin()
            cause = "The chance of getting from the second to the first is too small for a double to resolve"
        else:
            held = [mdp.names("state")[s] for s in np.flatnonzero(trap.any(axis=0))]
            cause = "No action ever leads from the second to the first"
            if mdp.names("state")[places[best][1]] not in held:
                cause = f"No action ever leads out of the state{'s' * (len(held) > 1)} {arrays.listed(held)}"
            cause += ". Add a way back, such as a restart, or forbid the actions that lead there"
        return InputError(
            f"the model has no single optimal gain: it is {gains[best]:.13g} from {mdp.place(places[best])}, "
            f"but {gains[worst]:.13g} from {mdp.place(places[worst])}. {cause}"
        )


def _phases(mdp: PeriodicMDP) -> Any:
    """The transitions (S·A, S) of each phase, dense or CSR, whichever is the quicker to multiply by."""
    transitions = mdp.transitions
    if not sparse.issparse(transitions):
        sample = transitions[0]  # to count all the entries would outlast the solve
        if sample.size < _SPARSE_COST * np.count_nonzero(sample) or sample.size < _SMALL_PHASE:
            return transitions.reshape(mdp.period, -1, mdp.n_states)
    return arrays.row_blocks(mdp.matrix, mdp.period)


def _ordinary_size(rewards: Array) -> float:
    """The size of the rewards that are no outliers: the median, or the last before a wide gap if that is less."""
    sizes = np.unique(np.abs(rewards[np.abs(rewards) > _SMALL]))
    if sizes.size < 2:
        return float(sizes.min(initial=1))
    median = (sizes.size - 1) // 2
    before_gaps = np.flatnonzero(sizes[1:] > _HARMLESS * sizes[:-1])
    return float(sizes[before_gaps.min(initial=median)])


def _penalty_floors(mdp: PeriodicMDP, reachable: Array) -> list[float]:
    """Levels to which penalties may be raised, the highest first.

    If the best policy of the raised model plays no raised pair, it is the best of the true one, with the same bias.
    """
    best = mdp.rewards[reachable].max(axis=1)
    rewards = mdp.rewards[reachable[..., None] & mdp.allowed]
    size = np.abs(best).max()
    if rewards.min() >= -_PENALTY * size:
        return []
    if size <= _DUST:
        size = min(1.0, _ordinary_size(rewards))
    levels = []
    if 0 < np.ptp(best) < size / _HARMLESS:
        levels.append(best.min() - _CLOSE_DEPTH * np.ptp(best))
    if rewards.min() < -_PENALTY * size:
        levels += [-depth * size for depth in _DEPTHS]
    return levels


def _require_digits(mdp: PeriodicMDP, usable: Array, floor: float, gain: float) -> None:
    """Refuse a gain that was found among rewards (those of `usable` [N, S, A], raised to `floor`) which dwarf it."""
    rewards = np.maximum(mdp.rewards[usable], floor)
    spread = np.ptp(rewards)
    if spread > max(_HARMLESS, _SWAMPED * abs(gain)) and spread > _SWAMPED * _ordinary_size(rewards):
        index = np.argwhere(usable)[np.abs(rewards).argmax()]
        raise InputError(
            f"the reward of {mdp.rewards[tuple(index)]:g} at {mdp.place(index)} swamps the others, so the gain would "
            "lose its digits. To rule an action out, forbid it, and those that lead to a state with no other, "
            "with `allowed` or a reward of -inf"
        )
