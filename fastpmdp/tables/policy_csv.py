"""Policies as tables: the columns phase, state, action and, for a random policy, probability."""

import math
from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..inputs.advice import spelled
from ..inputs.checks import PathLike
from ..mdp import arrays
from ..mdp.arrays import LABELLED, MISSING, Names
from . import labels, sheets
from .labels import listed
from .roles import Wanted, as_renaming
from .table import Table, naming

ROUNDING = 1e-3  # how far from 1 the probabilities typed for one state may sum
_ROLES = Wanted(("state", "action"), ("phase", "probability"))


def write(path: PathLike, names: Names, policy: Array) -> None:
    """Write actions [N, S] or probabilities [N, S, A]. An action of -1 and a probability of 0 get no row."""
    phases, states, actions = (sheets.cells_for(names[axis]) for axis in LABELLED)
    if policy.ndim == 3:
        rows = ((phases[n], states[s], actions[a], float(policy[n, s, a])) for n, s, a in np.argwhere(policy))
        sheets.write(path, (*LABELLED, "probability"), rows)
    else:
        chosen = ((phases[n], states[s], actions[policy[n, s]]) for n, s in np.argwhere(policy != MISSING))
        sheets.write(path, LABELLED, chosen)


def read(path: PathLike, names: Names) -> Array:
    """Actions [N, S] or probabilities [N, S, A], by a model's `names`: -1, or all 0, where the file says nothing.

    Without a phase column, every row holds in all phases.
    """
    with naming(path), spelled(as_renaming):
        rows = sheets.read(path, _ROLES)
        given = {axis: names[axis] for axis in LABELLED if axis in rows}
        policy = _policy(rows, given, {axis: rows.indices(axis, given[axis]) for axis in given})
    return policy if "phase" in rows else np.repeat(policy, len(names["phase"]), axis=0)


def read_with_labels(path: PathLike) -> tuple[dict[str, tuple[str, ...]], Array]:
    """A policy file on its own: its labels by axis, and probabilities [N, S, A] that are 0 where it says nothing.

    Without a phase column there are no labels for "phase", and N is 1.
    """
    with naming(path), spelled(as_renaming):
        rows = sheets.read(path, _ROLES)
        names, indices = {}, {}
        for axis in (axis for axis in LABELLED if axis in rows):
            raw, codes = rows.labels(axis)
            cells = [labels.clean(cell) for cell in raw]
            names[axis] = tuple(labels.phase_order(labels.axis(cells)) if axis == "phase" else labels.axis(cells))
            indices[axis] = np.array(labels.positions(cells, names[axis]))[codes]
        arrays.require_room(math.prod(map(len, names.values())), len(rows))
        policy = _policy(rows, names, indices)
    return names, arrays.as_probabilities(policy, len(names["action"]))


def _policy(rows: Table, names: Names, indices: Mapping[str, Array]) -> Array:
    """Actions [N, S] or probabilities [N, S, A], from each row's `indices` among the `names` of each axis."""
    shape = (len(names.get("phase", "0")), len(names["state"]), len(names["action"]))
    place = indices.get("phase", 0) * shape[1] + indices["state"]
    if "probability" in rows:
        return _probabilities(rows, place, indices["action"], shape)
    _refuse_conflict(rows, place, indices["action"], "another action")
    policy = np.full(shape[:2], MISSING, np.int64)
    policy.flat[place] = indices["action"]
    return policy


def _refuse_conflict(rows: Table, key: Array, value: Array, what: str) -> None:
    """Refuse rows with one `key` and different values, as an ignored column such as `hour` causes."""
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    same = "phase and state" if "phase" in rows else "state"
    others = [rows.header[i] for i in rows.others() if rows.header[i]]
    hint = f"; only the columns phase, state, action and probability count, not {listed(others, 3)}" if others else ""
    rows.refuse(
        value != value[first][group],
        lambda row: f"{rows.where(first[group[row]])} gives {what} for the same {same}{hint}",
    )


def _probabilities(rows: Table, place: Array, action: Array, shape: tuple[int, int, int]) -> Array:
    probability = rows.numbers("probability")
    rows.refuse(
        (probability < 0) | (probability > 1 + ROUNDING),
        lambda row: f"the probability {probability[row]:g} is outside [0, 1]",
    )
    _refuse_conflict(rows, place * shape[2] + action, probability, "this action another probability")
    policy = np.zeros((shape[0] * shape[1], shape[2]))
    policy[place, action] = probability
    sums = policy.sum(axis=1)
    rows.refuse(
        np.abs(sums[place] - 1) > ROUNDING + arrays.LAST_BITS,
        lambda row: f"the probabilities of this state's actions sum to {sums[place[row]]:.10g}, not 1",
    )
    sums[(sums == 0) | (np.abs(sums - 1) < arrays.LAST_BITS)] = 1  # so that writing and reading changes no bit
    return (policy / sums[:, None]).reshape(shape)
