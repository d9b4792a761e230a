"""Gymnasium's toy-text tables, `P[state][action] = [(probability, next state, reward, terminated), …]`."""

import numbers
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..inputs.checks import InputError, shown
from ..mdp import arrays
from ..mdp.graph import reachable
from .wrappers import unwrap


class _Table(NamedTuple):
    rows: dict[Hashable, dict[Hashable, Any]]  # [state][action]: the outcomes
    states: dict[Hashable, int]
    actions: dict[Hashable, int]
    initial: Array  # [S]
    reward: Callable[[float], float]
    time_limit: int | None


def _keyed(name: str, value: object) -> dict[Hashable, Any]:
    if isinstance(value, str) or not isinstance(value, Mapping | Sequence | np.ndarray):
        raise InputError(f"{name} must be a dict or a list, as in P[state][action], not {shown(value)}")
    return dict(value) if isinstance(value, Mapping) else dict(enumerate(value))


def _numbered(keys: Iterable[Any]) -> dict[Hashable, int]:
    order = list(dict.fromkeys(keys))
    if all(isinstance(key, numbers.Integral) for key in order):
        order.sort()
    return {key: k for k, key in enumerate(order)}


def _table(given: object, start: object) -> _Table:
    if isinstance(given, str):
        raise InputError(f"from_gymnasium needs an environment, as from gymnasium.make({shown(given)}), not its name")
    env, reward, time_limit = unwrap(given)
    bare = isinstance(env, Mapping)
    if not bare and not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        hint = "; pass its table P, with start=" if hasattr(env, "P") else ""
        raise InputError(f"{type(env).__name__} has no toy-text tables `P` and `initial_state_distrib`{hint}")
    rows = {s: _keyed(f"P[{shown(s)}]", row) for s, row in _keyed("P", env if bare else env.P).items()}
    states, actions = _numbered(rows), _numbered(a for row in rows.values() for a in row)
    if not actions:
        raise InputError("the table P is empty")
    if bare:
        initial = np.array([start is None or str(s) == str(start) for s in states], float)
        if not initial.any():
            raise InputError(f"the table has no state {shown(start)} to start in")
        initial[initial.argmax() + 1 :] = 0
    elif (initial := arrays.numeric("initial_state_distrib", env.initial_state_distrib)).shape != (len(states),):
        raise InputError(f"initial_state_distrib must have the shape ({len(states)},), not {initial.shape}")
    return _Table(rows, states, actions, initial, reward, time_limit)


def _outcomes(table: _Table, where: str, outcomes: Any) -> Iterator[tuple[float, int | None, float]]:
    """(probability, next state or None if it terminates, reward) for each outcome that can happen."""
    for outcome in outcomes if isinstance(outcomes, Sequence | np.ndarray) else [outcomes]:
        try:
            probability, successor, reward, terminated = outcome
            chance, paid, target = float(probability), float(reward), None if terminated else table.states[successor]
        except KeyError:
            raise InputError(f"{where} leads to {shown(successor)}, which is no state of the table") from None
        except (TypeError, ValueError, OverflowError):
            form = "(probability, next state, reward, terminated)"
            raise InputError(f"{where} must be a list of {form}, but has {shown(outcome)}") from None
        if not 0 <= chance <= 1 + arrays.ROW_TOLERANCE:
            raise InputError(f"{where} has the probability {chance}; it must lie in [0, 1]")
        if chance > 0:
            yield chance, target, table.reward(paid)


def _tables(envs: object, start: object) -> list[_Table]:
    tables = []
    for n, env in enumerate(envs if isinstance(envs, list | tuple) else [envs]):
        try:
            tables.append(_table(env, start))
        except InputError as error:
            raise InputError(f"phase {n}: {error}") from error
        one, first = tables[-1], tables[0]
        if one.states.keys() != first.states.keys() or one.actions.keys() != first.actions.keys():
            raise InputError(
                f"the environments must have the same numbers of states and actions, under the same names; phase 0 "
                f"has {len(first.states)} and {len(first.actions)}, phase {n} {len(one.states)} and {len(one.actions)}"
            )
        initial = one.initial[[one.states[s] for s in first.states]] if start is not None else one.initial
        tables[-1] = one._replace(states=first.states, actions=first.actions, initial=initial)
    if not tables:
        raise InputError("from_gymnasium needs at least one environment")
    if limits := [table.time_limit for table in tables if table.time_limit]:
        message = f"the time limit of {min(limits)} steps is no part of the model: play restarts only on termination"
        warnings.warn(f"{message}. Pass env.unwrapped to say that you mean this", stacklevel=4)
    return tables


def read(envs: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`, for one environment or bare table, or a list with one per phase.

    A terminating transition keeps its reward and restarts from the initial distribution of the phase that
    it enters. The start is the likeliest initial state. States never reached in any phase are dropped.
    """
    options = dict(options)
    first = envs[0] if isinstance(envs, list | tuple) and envs else envs
    tables = _tables(envs, options.pop("start", None) if isinstance(first, Mapping) else None)
    states, actions = tables[0].states, tables[0].actions
    shape = (len(tables), len(states), len(actions))
    arrays.require_room(shape[0] * shape[1] * shape[2], 0)
    rewards, allowed = np.zeros(shape), np.zeros(shape, bool)
    entries = []
    for n, table in enumerate(tables):
        initial = tables[(n + 1) % len(tables)].initial
        restarts = [(z, initial[z]) for z in np.flatnonzero(initial)]
        for state, row in table.rows.items():
            for action, outcomes in row.items():
                s, a, where = states[state], actions[action], arrays.numbered((n, state, action))
                for probability, successor, reward in _outcomes(table, where, outcomes):
                    allowed[n, s, a] = True
                    rewards[n, s, a] = float(rewards[n, s, a]) + probability * reward
                    targets = restarts if successor is None else [(successor, 1)]
                    entries += [((n * shape[1] + s) * shape[2] + a, z, probability * share) for z, share in targets]
    if not entries:
        raise InputError("the table P has no transitions")
    rewards[~allowed] = -np.inf
    model, kept = _without_unreached(entries, rewards, int(np.argmax(tables[0].initial)))
    labels = {"state": [state for state, keep in zip(states, kept, strict=True) if keep]}
    if list(actions) != list(range(len(actions))):
        labels["action"] = list(actions)
    return model | {"labels": labels} | options


def _without_unreached(entries: Sequence[Any], rewards: Array, start: int) -> tuple[dict[str, Any], Array]:
    """The model of (pair, next state, probability) entries on the states that play can reach, and those as bool[S]."""
    shape = rewards.shape
    pairs, successors, probabilities = map(np.array, zip(*entries, strict=True))
    matrix = sparse.csr_array((probabilities, (pairs, successors)), shape=(rewards.size, shape[1]))
    kept = np.asarray(reachable(matrix, shape, start).any(axis=0))
    index = np.cumsum(kept) - 1
    phase, state, action = np.array(np.unravel_index(pairs, shape))
    # A state that is reached in other phases only may lead to a dropped one: send it to the start.
    successors = np.where(kept[successors], successors, start)
    small = (shape[0], int(kept.sum()), shape[2])
    use = kept[state]
    renumbered = np.ravel_multi_index((phase[use], index[state[use]], action[use]), small)
    transitions = arrays.from_entries(renumbered, index[successors[use]], probabilities[use], small)
    return {"transitions": transitions, "rewards": rewards[:, kept], "start": int(index[start])}, kept
