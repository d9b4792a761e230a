"""The paper's Eq. 1 and 2. Both work in plain Python and in compiled code."""

from typing import Any

import numpy as np

from ..inputs.checks import InputError
from ..jit.kernels import inline


@inline
def _check(t: float, size: int, actions: int, delta: float) -> None:
    if not (t >= 1 and size >= 1 and actions >= 1 and 0 < delta < 1):
        raise InputError("a radius needs t, the states and the actions to be at least 1, and 0 < delta < 1")


@inline
def transition_radius(t: float, n: Any, dimension: int, actions: int, delta: float) -> Any:
    """The paper's Eq. 1: ‖p - p̂‖₁ <= √(14 S N ln(2At/δ)/n).

    Parameters
    ----------
    t : number
        The episode's first step, counted from 1.
    n : number or array
        The visits of a pair. As in the paper, 0 counts as 1.
    dimension : int
        S·N in the paper, and S in its Remark.
    actions : int
        A.
    delta : float
        δ, the chance that the sets may fail.

    Examples
    --------
    >>> fp.planning.transition_radius(6000, np.array([0, 400, 10_000]), 2 * 15, 2, 0.05).round(2).tolist()
    [74.12, 3.71, 0.74]
    """
    _check(t, dimension, actions, delta)
    return np.sqrt(14 * dimension * np.log(2.0 * actions * t / delta) / np.maximum(n, 1))


@inline
def reward_radius(t: float, n: Any, states: int, actions: int, delta: float) -> Any:
    """The paper's Eq. 2: |r - r̂| <= √(7 ln(2SAt/δ)/(2n)), for rewards in [0, 1].

    Parameters
    ----------
    t : number
        The episode's first step, counted from 1.
    n : number or array
        The visits of a pair. As in the paper, 0 counts as 1.
    states, actions : int
        S and A.
    delta : float
        δ, the chance that the sets may fail.

    Examples
    --------
    >>> fp.planning.reward_radius(6000, 400, 2, 2, 0.05).round(2).item()
    0.35
    """
    _check(t, states, actions, delta)
    return np.sqrt(7 * np.log(2.0 * states * actions * t / delta) / (2 * np.maximum(n, 1)))
