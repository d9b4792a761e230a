"""`check_learner`: what every learner owes, built in or a user's, tried on small and awkward models."""

from collections.abc import Iterable

import numpy as np

from .. import learners
from ..inputs import checks
from ..inputs.checks import InputError
from ..mdp.model import PeriodicMDP
from ..models import ModelLike, garnet, make
from ..models.changing import Model
from .result import PER_RUN, Result
from .simulate import simulate

_HORIZONS = (1, 2, 1001)  # the last ends in mid-cycle


def awkward_models() -> dict[str, PeriodicMDP]:
    """Models by their descriptions, the most ordinary first. In that one N, S and A differ, so swapped axes show."""
    return {
        "a model with N = 3 phases, S = 4 states and A = 2 actions": garnet(4, 2, 3, noise="bernoulli"),
        "a model with one state": garnet(1, 2, 3, noise="bernoulli"),
        "a model with one action": garnet(4, 1, 3),
        "a model with one phase": garnet(4, 2, 1),
        "a model with one phase, one state and one action": garnet(1, 1, 1),
        "a model with forbidden actions": _masked(),
    }


def _masked() -> PeriodicMDP:
    """Each state has an action that is always allowed, one that never is, and one that is in phase 0 alone.

    A further state has no action and is never reached.
    """
    base = garnet(4, 3, 2)
    states = np.arange(4)
    allowed = np.zeros((2, 5, 3), bool)
    allowed[:, states, states % 3] = True
    allowed[0, states, (states + 1) % 3] = True
    transitions = np.pad(base.transitions, ((0, 0), (0, 1), (0, 0), (0, 1)))
    rewards = np.pad(base.rewards, ((0, 0), (0, 1), (0, 0)))
    return PeriodicMDP(transitions, rewards, allowed=allowed)


def check_learner(learner: object, models: Iterable[ModelLike] | None = None) -> None:
    """Put a learner through the test that every built-in one passes, and raise an `InputError` that says what is wrong.

    On each model, and for horizons of 1, 2 and 1,001 steps, the learner must run without an error and choose only
    allowed actions. Its runs must be independent, and the same seed must repeat them, on one thread or two. Whether
    it learns well is not tested.

    Parameters
    ----------
    learner : spec, class or object
        As for `simulate`.
    models : list of models or specs, optional
        For a learner that is meant for some models only. By default six small ones: with N, S and A all different,
        with one phase, one state or one action, and with forbidden actions.

    Examples
    --------
    >>> fp.check_learner("pucrl2")
    >>> class Swapped:
    ...     def plan(self, stats, rng):
    ...         return stats.reward_sums.argmax(axis=2).T
    >>> fp.check_learner(Swapped())
    Traceback (most recent call last):
    fastpmdp.inputs.checks.InputError: Swapped fails on a model with N = 3 phases, ... = (3, 4), not (4, 3)
    """
    made = learners.make(learner)
    for description, mdp in (awkward_models() if models is None else _described(models)).items():
        for horizon in _HORIZONS:
            try:
                _check_runs(made, mdp, horizon)
            except Exception as error:  # the learner's own, of any kind
                where = f"on {description}, at a horizon of {horizon:,}"
                raise InputError(f"{made.spec} fails {where}: {checks.explain(error)}") from error


def _described(models: Iterable[ModelLike]) -> dict[str, Model]:
    listed = list(models) if np.iterable(models) and not isinstance(models, str) else []
    if not listed:
        raise InputError(f"models must be a list of at least one model, not {checks.shown(models)}")
    return {f"models[{i}], {mdp}": mdp for i, mdp in enumerate(map(make, listed))}


def _check_runs(learner: learners.Learner, mdp: Model, horizon: int) -> None:
    def runs(count: int, jobs: int) -> Result:
        return simulate(mdp, learner, horizon, count, n_jobs=jobs, engine="step", progress=False)

    first = runs(3, jobs=1)
    if first.visits[:, ~mdp.allowed].any():
        raise InputError("it plays actions that task.allowed forbids")
    again = runs(2, jobs=2)
    if not all(np.array_equal(getattr(first, name)[:2], getattr(again, name), equal_nan=True) for name in PER_RUN):
        raise InputError(
            "the same seed gives different runs. Draw from `rng` alone, and read nothing that changes between runs, "
            "such as the clock or a file that they write"
        )
