"""Policies as CSV: the columns phase, state, action and, for a random policy, probability."""

from typing import Protocol

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, PathLike
from ..mdp import arrays
from . import sheets, table

AXES = ("phase", "state", "action")
ROUNDING = 1e-3  # how far from 1 the probabilities typed for one state may sum


class Labelled(Protocol):
    """What a policy file needs of a model."""

    def names(self, axis: str) -> tuple[str, ...]: ...


def write(path: PathLike, mdp: Labelled, policy: Array) -> None:
    """Write a policy in the model's labels.

    Parameters
    ----------
    path : path
    mdp : PeriodicMDP
    policy : actions [N, S] or probabilities [N, S, A]
        An action of -1 and a probability of 0 get no row.

    Examples
    --------
    >>> shop = fp.models.inventory(capacity=2)
    >>> write("policy.csv", shop, fp.solve(shop).policy)
    >>> read("policy.csv", shop).shape
    (7, 3)
    """
    names = [sheets.cells_for(mdp.names(axis)) for axis in AXES]
    shape = tuple(map(len, names))
    policy = arrays.numeric("policy", policy)
    phases, states, actions = names
    if policy.shape == shape:
        rows = ((phases[n], states[s], actions[a], float(policy[n, s, a])) for n, s, a in np.argwhere(policy))
        sheets.write(path, (*AXES, "probability"), rows)
    elif policy.shape == shape[:2] and np.isin(policy, range(-1, shape[2])).all():
        chosen = ((phases[n], states[s], actions[int(policy[n, s])]) for n, s in np.argwhere(policy >= 0))
        sheets.write(path, AXES, chosen)
    else:
        raise InputError(f"a policy is actions {shape[:2]} from 0 to {shape[2] - 1}, or probabilities {shape}")


def read(path: PathLike, mdp: Labelled) -> Array:
    """Read a policy in the model's labels. Without a phase column, every row holds in all phases.

    Parameters
    ----------
    path : path
    mdp : PeriodicMDP

    Returns
    -------
    int64[N, S] or float64[N, S, A]
        Actions, -1 where the file says nothing; or probabilities, with a row of zeros there.
    """
    with table.naming(path):
        rows = sheets.read(path, AXES[1:], ("phase", "probability"))
        names = [mdp.names(axis) for axis in AXES]
        shape = (len(names[0]) if "phase" in rows else 1, len(names[1]), len(names[2]))
        n = rows.indices("phase", names[0]) if "phase" in rows else 0
        place, action = n * shape[1] + rows.indices("state", names[1]), rows.indices("action", names[2])
        if "probability" in rows:
            policy = _probabilities(rows, place, action, shape)
        else:
            _check_repeats(rows, place, action, "another action")
            policy = np.full(shape[:2], -1, np.int64)
            policy.flat[place] = action
        return policy if "phase" in rows else np.repeat(policy, len(names[0]), axis=0)


def _check_repeats(rows: table.Table, key: Array, value: Array, what: str) -> None:
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    for row in np.flatnonzero(value != value[first][group])[:1]:
        others = list(rows.others().values())
        hint = f"; only the columns phase, state, action and probability count, not {table.listed(others, 3)}"
        where = f"{rows.where(first[group[row]])} gives {what} for the same {'phase and ' * ('phase' in rows)}state"
        raise rows.fault(row, where + hint * bool(others))


def _probabilities(rows: table.Table, place: Array, action: Array, shape: tuple[int, int, int]) -> Array:
    probability = rows.numbers("probability")
    for row in np.flatnonzero((probability < 0) | (probability > 1 + ROUNDING))[:1]:
        raise rows.fault(row, f"the probability {probability[row]:g} is outside [0, 1]")
    _check_repeats(rows, place * shape[2] + action, probability, "this action another probability")
    policy = np.zeros((shape[0] * shape[1], shape[2]))
    policy[place, action] = probability
    sums = policy.sum(axis=1)
    for row in np.flatnonzero(np.abs(sums[place] - 1) > ROUNDING * (1 + 1e-9))[:1]:
        raise rows.fault(row, f"the probabilities of this state's actions sum to {sums[place[row]]:.10g}, not 1")
    sums[(sums == 0) | (np.abs(sums - 1) < 2e-15)] = 1  # so that writing and reading changes no bit
    return (policy / sums[:, None]).reshape(shape)
