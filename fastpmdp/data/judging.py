"""`judge`: a user's policy and a user's log, matched by their labels and priced."""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from ..io import labels, policy_csv
from ..mdp import arrays, policies
from ..mdp.labelled import MISSING, Policy
from . import periodicity, pricing, reading, spacing
from .counting import Names, numbers
from .pricing import Judgement
from .reading import Log
from .steps import Steps


def judge(
    log: reading.Source,
    policy: policies.PolicyLike,
    period: int | str | None = None,
    every: spacing.Every = None,
    columns: reading.Columns | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
) -> Judgement:
    """What a policy would earn a step, by a log that it was not fitted to.

    Parameters
    ----------
    log : path, DataFrame or dict of columns
        As for `estimate_model`.
    policy : path or Policy
        A policy file, or a policy with labels, such as `solve(model).policy`. Its phases, states and actions are
        matched with the log's by label. A plain array will do where the log's states and actions are 0, 1, 2, ….
    period : int, optional
        The period by which steps are told apart, a multiple of the policy's. By default, the least common multiple
        of the policy's and the one that the log shows.
    every, columns, timezone, dayfirst : optional
        How to read the log, as for `estimate_model`.

    Returns
    -------
    Judgement
        With `gain`, `margin` (95%), `coverage`, `logged` (the log's own mean reward) and `notes()`.

    Examples
    --------
    >>> early = {"state": ["on"] * 40, "action": ["wait", "sell"] * 20, "reward": [1, 2] * 20}
    >>> late = {"state": ["on"] * 40, "action": ["sell", "shut"] * 20, "reward": [3, 0] * 20}
    >>> fp.judge(late, fp.solve(fp.estimate_model(early).model).policy)
    Judgement(gain=3, margin=0, coverage=1, logged=1.5)
    """
    given = periodicity.checked(period)
    names, weights = _labelled(policy)
    phases = names["phase"] if len(weights) > 1 else ()
    if given and given % len(weights):
        raise InputError(f"period {given} is no multiple of the policy's period, {len(weights)}")

    with reading.naming(log):
        read = reading.read(log, every=every, columns=columns, timezone=timezone, dayfirst=dayfirst, phases=phases)
        if not _has_labels(policy):
            _require_numbers(read)
        if given:
            read.time.require_fit(given)
        steps = Steps.of(read)
        steps, chance, unknown = _matched(read, steps, names, weights)
        cycle = given or math.lcm(len(weights), periodicity.Search(read, steps).period)
        found = pricing.price(steps, chance, cycle)
    notes = (*found.notes(), *(() if found.covered else unknown), *read.time.notes)
    return dataclasses.replace(found, _notes=notes)


def _has_labels(policy: policies.PolicyLike) -> bool:
    return isinstance(policy, str | os.PathLike) or (isinstance(policy, Policy) and policy.labels is not None)


def _labelled(policy: policies.PolicyLike) -> tuple[Names, Array]:
    """A policy's labels, and its probabilities [N, S, A], which are all 0 where it says nothing."""
    if isinstance(policy, str | os.PathLike):
        in_file, weights = policy_csv.read_with_labels(policy)
        return {"phase": ("0",), **in_file}, weights

    try:
        table = arrays.numeric("the policy", np.asarray(policy))
    except ValueError:
        table = np.empty(0)
    if not 1 <= table.ndim <= 3 or table.size == 0 or not np.isfinite(table).all():
        raise InputError(f"a policy is a file, or one such as solve(model).policy, not {checks.shown(policy)}")
    table = np.atleast_2d(table)
    if isinstance(policy, Policy) and policy.labels is not None:
        names: Names = policy.labels
    else:
        actions = table.shape[2] if table.ndim == 3 else checks.whole("the policy's last action", table.max(), 0) + 1
        arrays.require_room(table.shape[0] * table.shape[1] * actions, 0)
        names = {"phase": numbers(table.shape[0]), "state": numbers(table.shape[1]), "action": numbers(actions)}
    return names, _probabilities(table, len(names["action"]))


def _probabilities(table: Array, actions: int) -> Array:
    """From actions [N, S] or probabilities [N, S, A]."""
    if table.ndim == 2:
        if not np.isin(table, range(MISSING, actions)).all():
            raise InputError(f"the policy's actions must be whole numbers from 0 to {actions - 1}")
        return 1.0 * (table[..., None] == np.arange(actions))
    sums = table.sum(axis=2, keepdims=True)
    if (table < 0).any() or not ((sums == 0) | (np.abs(sums - 1) <= policy_csv.ROUNDING)).all():
        raise InputError("the policy's probabilities must not be negative, and must sum to 1 in each state")
    return table / np.where(sums > 0, sums, 1)


def _require_numbers(log: Log) -> None:
    for axis, names in (("state", log.states), ("action", log.actions)):
        if list(names) != numbers(len(names)):
            raise InputError(
                f"its {axis}s are {arrays.listed(names)}, and a plain array does not say which of them it means. "
                "Give a policy file, solve(model).policy or fp.Policy(table, labels)"
            )


def _matched(log: Log, steps: Steps, names: Names, weights: Array) -> tuple[Steps, Array, list[str]]:
    """The steps, the policy's probability [T] of each one's action, and notes on labels that only one side has."""
    phase = log.time.phases_among(names["phase"])
    states = np.array(labels.match(log.states, names["state"]))
    actions = np.array(labels.match(log.actions, names["action"]))
    if states.max() < 0:
        raise InputError(
            f"its states are {arrays.listed(log.states)}, but the policy is for {arrays.listed(names['state'])}"
        )
    state = states[steps.state]
    action = actions[steps.action]
    chance = np.where((state >= 0) & (action >= 0), weights[phase, state, action], 0)

    # Two spellings of one of the policy's actions are one action.
    merged = np.where(action >= 0, action, len(names["action"]) + steps.action)
    never_taken = np.setdiff1d(np.flatnonzero(weights.any(axis=(0, 1))), actions)
    notes = [
        *_lacking("The policy does not know these states", log.states, np.flatnonzero(states < 0)),
        *_lacking("The log never takes these actions", names["action"], never_taken),
    ]
    return dataclasses.replace(steps, action=merged), chance, notes


def _lacking(words: str, names: Sequence[str], which: Array) -> list[str]:
    return [f"{words}: {arrays.listed([names[k] for k in which])}."] if which.size else []
