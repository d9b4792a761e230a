"""Quantities from the paper's analysis."""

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
    mdp = models.make(mdp)
    bound = bound_factor(mdp, diameter(mdp)) * bound_growth(horizon, delta)
    return bound if np.ndim(bound) else float(bound)


def variation_budgets(mdp: models.ModelLike, horizon: float) -> tuple[float, float]:
    """(B_r, B_p) of the paper's Section IV-A, with B_r in the model's units.

    B_r = Σ_{t<T} max_{s,a} |r_{t+1} - r_t| and B_p = Σ_{t<T} max_{s,a} ‖p_{t+1} - p_t‖₁, over the pairs
    that are allowed at both times.

    Parameters
    ----------
    mdp : PeriodicMDP, spec or path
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
    mdp = models.make(mdp)
    cycles, rest = divmod(checks.whole("horizon", horizon) - 1, mdp.period)
    repeats = cycles + (np.arange(mdp.period) < rest)
    following = np.roll(np.arange(mdp.rewards.size), -mdp.n_states * mdp.n_actions)  # each pair, a phase later
    allowed = mdp.allowed.ravel()
    means = np.where(allowed, mdp.rewards.ravel(), 0)

    def budget(change: Array) -> float:
        counted = np.where(allowed & allowed[following], change, 0)
        return float(repeats @ counted.reshape(mdp.period, -1).max(axis=1))

    return budget(np.abs(means[following] - means)), budget(abs(mdp.matrix[following] - mdp.matrix).sum(axis=1))
