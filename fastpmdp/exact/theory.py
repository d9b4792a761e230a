"""Quantities from the paper's analysis."""

import functools
import math
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from .. import models
from ..arrays import Array
from ..inputs import checks
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from ..models.changing import pieces_of, timetable
from .hitting import diameter

THEOREM_1 = 34  # the constant in the paper's bound


def bound_factor(mdp: PeriodicMDP, d_aug: float) -> float:
    """34 D_aug S N √A, times the width of the reward range: the part of Theorem 1 that the model fixes."""
    width = mdp.reward_range[1] - mdp.reward_range[0]
    if width == 0:  # there is no regret, even if D_aug is infinite
        return 0.0
    return THEOREM_1 * d_aug * mdp.n_states * mdp.period * math.sqrt(mdp.n_actions) * width


def bound_growth(horizon: ArrayLike, delta: float = 0.05) -> Array:
    """√(T ln(T/δ)): the rest of Theorem 1."""
    horizon = np.asarray(horizon, float)
    return np.sqrt(horizon * np.log(horizon / delta))


@overload
def regret_bound(mdp: models.ModelLike, horizon: float, delta: float = 0.05) -> float: ...
@overload
def regret_bound(mdp: models.ModelLike, horizon: Sequence[float] | Array, delta: float = 0.05) -> Array: ...
def regret_bound(mdp: models.ModelLike, horizon: ArrayLike, delta: float = 0.05) -> float | Array:
    """Theorem 1, 34 D_aug S N √(A T ln(T/δ)), times the width of the reward range.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
        The model. Its `diameter` is computed, which is slow for a large one.
    horizon : float or array-like
        T, or several.
    delta : float, default 0.05
        The bound holds with chance 1 - δ.

    Returns
    -------
    float or array
        In the model's units, with the shape of `horizon`.

    Examples
    --------
    >>> f"{fp.regret_bound('two_state', 1e6):.3g}"
    '3.94e+06'
    """
    delta = checks.real("delta", delta, 0, 1, "()")
    for each in arrays.numeric("horizon", horizon).flat:
        checks.real("horizon", each, 1)
    mdp = models.unchanging(mdp, "bound by Theorem 1")
    bound = bound_factor(mdp, diameter(mdp)) * bound_growth(horizon, delta)
    return bound if np.ndim(bound) else float(bound)


def variation_budgets(mdp: models.ModelLike, horizon: float) -> tuple[float, float]:
    """(B_r, B_p) of the paper's Section IV-A, with B_r in the model's units.

    B_r = Σ_{t<T} max_{s,a} |r_{t+1} - r_t| and B_p = Σ_{t<T} max_{s,a} ‖p_{t+1} - p_t‖₁, over the pairs
    that are allowed at both times.

    Parameters
    ----------
    mdp : PeriodicMDP, Changing, spec or path
        The model, whose mean rewards count.
    horizon : int
        T.

    Returns
    -------
    (float, float)

    Examples
    --------
    >>> fp.variation_budgets("riverswim", 1000)
    (0.0, 0.0)
    """
    model = models.make(mdp)
    pieces, period = pieces_of(model), model.period
    within = functools.cache(lambda piece: _variation(piece, piece))
    budgets, before, previous = np.zeros(2), 0, None
    for k, last in timetable(model, checks.whole("horizon", horizon)).items():
        if previous is not None:
            budgets += _variation(previous, pieces[k])[:, (before - 1) % period]
        cycles, rest = divmod(last - before - 1, period)
        budgets += within(pieces[k]) @ (cycles + ((np.arange(period) - before) % period < rest))
        before, previous = last, pieces[k]
    return float(budgets[0]), float(budgets[1])


def _variation(now: PeriodicMDP, then: PeriodicMDP) -> Array:
    """[2, N]: the largest change of a reward and of a row, from each phase of `now` to the next phase of `then`."""
    following = np.roll(np.arange(now.rewards.size), -now.n_states * now.n_actions)  # each pair, a phase later
    allowed = now.allowed.ravel()
    means, later_means = (np.where(allowed, piece.rewards.ravel(), 0) for piece in (now, then))
    changes = np.abs(later_means[following] - means), abs(then.matrix[following] - now.matrix).sum(axis=1)
    return np.where(allowed & allowed[following], changes, 0).reshape(2, now.period, -1).max(axis=2)
