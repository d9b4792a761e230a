"""Gymnasium's toy-text tables, `P[state][action] = [(probability, next state, reward, terminated), …]`.

Each wrapper round an environment is honoured or refused, never dropped.
"""

import math
import numbers
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import ROW_TOLERANCE, Array
from ..inputs.checks import InputError, shown
from . import arrays, graph
from .rewards import Outcomes, from_outcomes

_PASSIVE = ("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics")
_RENDERING = ("HumanRendering", "RecordVideo", "RenderCollection")
_REWARDING = ("TransformReward", "ClipReward")


class _Environment(NamedTuple):
    """One phase's environment."""

    rows: dict[Hashable, dict[Hashable, Any]]  # [state][action]: the outcomes
    states: dict[Hashable, int]  # each key's number
    actions: dict[Hashable, int]
    initial: dict[Hashable, float]  # the chance of each state in which play can begin
    reward: Callable[[float], float]  # what the wrappers make of a reward
    time_limit: int | None


def read(envs: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`, for one environment or bare table, or a list with one per phase.

    A terminating transition keeps its reward and restarts from the initial distribution of the phase that
    it enters. The start is the likeliest initial state. States never reached in any phase are dropped.
    """
    options = dict(options)
    envs = list(envs) if isinstance(envs, list | tuple) else [envs]
    if not envs:
        raise InputError("from_gymnasium needs at least one environment")
    bare_start = options.pop("start", None) if isinstance(envs[0], Mapping) else None
    tables = _tables(envs, bare_start)
    first = tables[0]
    start = first.states[max(first.initial, key=first.initial.__getitem__)]

    outcomes = _all_outcomes(tables)
    kept = _reached(outcomes, start)
    transitions, rewards = _restricted(outcomes, kept, start)
    labels = {"state": [state for state, keep in zip(first.states, kept, strict=True) if keep]}
    if list(first.actions) != list(range(len(first.actions))):
        labels["action"] = list(first.actions)
    model = {"transitions": transitions, "rewards": rewards, "start": int(kept[:start].sum()), "labels": labels}
    return model | options


def _tables(envs: Sequence[object], bare_start: object) -> list[_Environment]:
    tables: list[_Environment] = []
    for n, env in enumerate(envs):
        try:
            tables.append(_table(env, bare_start))
        except InputError as error:
            raise InputError(f"phase {n}: {error}") from error
        one, first = tables[-1], tables[0]
        if one.states.keys() != first.states.keys() or one.actions.keys() != first.actions.keys():
            raise InputError(
                f"the environments must have the same numbers of states and actions, under the same names; phase 0 "
                f"has {len(first.states)} and {len(first.actions)}, phase {n} {len(one.states)} and {len(one.actions)}"
            )
        if bare_start is None:  # later tables may list their states in another order
            bare_start = next(iter(first.states))
    if limits := [table.time_limit for table in tables if table.time_limit]:
        message = f"the time limit of {min(limits)} steps is no part of the model: play restarts only on termination"
        warnings.warn(f"{message}. Pass env.unwrapped to say that you mean this", stacklevel=4)
    return tables


def _table(given: object, bare_start: object) -> _Environment:
    if isinstance(given, str):
        raise InputError(f"from_gymnasium needs an environment, as from gymnasium.make({shown(given)}), not its name")
    env, reward, time_limit = _unwrap(given)
    bare = isinstance(env, Mapping)
    if not bare and not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        hint = "; pass its table P, with start=" if hasattr(env, "P") else ""
        raise InputError(f"{type(env).__name__} has no toy-text tables `P` and `initial_state_distrib`{hint}")
    rows = {s: _keyed(f"P[{shown(s)}]", row) for s, row in _keyed("P", env if bare else env.P).items()}
    states = _numbered(rows)
    actions = _numbered(a for row in rows.values() for a in row)
    if not actions:
        raise InputError("the table P is empty")
    initial = {_bare_start(states, bare_start): 1.0} if bare else _initial(states, env.initial_state_distrib)
    return _Environment(rows, states, actions, initial, reward, time_limit)


def _keyed(name: str, value: object) -> dict[Hashable, Any]:
    if isinstance(value, str) or not isinstance(value, Mapping | Sequence | np.ndarray):
        raise InputError(f"{name} must be a dict or a list, as in P[state][action], not {shown(value)}")
    return dict(value) if isinstance(value, Mapping) else dict(enumerate(value))


def _numbered(keys: Iterable[Any]) -> dict[Hashable, int]:
    """A number for each distinct key: in their order if all are integers, else as they come."""
    order = list(dict.fromkeys(keys))
    if all(isinstance(key, numbers.Integral) for key in order):
        order.sort()
    return {key: k for k, key in enumerate(order)}


def _bare_start(states: Iterable[Hashable], start: object) -> Hashable:
    for state in states:
        if start is None or str(state) == str(start):
            return state
    raise InputError(f"the table has no state {shown(start)} to start in")


def _initial(states: Mapping[Hashable, int], distribution: object) -> dict[Hashable, float]:
    chances = arrays.numeric("initial_state_distrib", distribution)
    if chances.shape != (len(states),):
        raise InputError(f"initial_state_distrib must have the shape ({len(states)},), not {chances.shape}")
    if not ((chances >= 0).all() and abs(chances.sum() - 1) < arrays.MAX_ROUNDING):
        raise InputError("initial_state_distrib must hold probabilities that sum to 1")
    return {state: float(chances[k]) for state, k in states.items() if chances[k] > 0}


def _pair_outcomes(
    table: _Environment, listed: Any, restarts: Mapping[Hashable, float], where: str
) -> Iterator[tuple[Hashable, float, float]]:
    """(next state, probability, reward) for each outcome of one pair that can happen."""
    if not isinstance(listed, Sequence | np.ndarray):
        listed = [listed]
    for outcome in listed:
        try:
            probability, successor, reward, terminated = outcome
            chance, paid = float(probability), float(reward)
            targets = restarts if terminated else {successor: 1.0}
        except (TypeError, ValueError, OverflowError):
            form = "(probability, next state, reward, terminated)"
            raise InputError(f"{where} must be a list of {form}, but has {shown(outcome)}") from None
        if not targets.keys() <= table.states.keys():
            raise InputError(f"{where} leads to {shown(successor)}, which is no state of the table")
        if not 0 <= chance <= 1 + ROW_TOLERANCE:
            raise InputError(f"{where} has the probability {chance}; it must lie in [0, 1]")
        if chance > 0:
            paid = table.reward(paid)
            for target, share in targets.items():
                yield target, chance * share, paid


def _all_outcomes(tables: Sequence[_Environment]) -> Outcomes:
    """The outcomes of all phases, with states and actions numbered as in the first."""
    states, actions = tables[0].states, tables[0].actions
    shape = (len(tables), len(states), len(actions))
    arrays.require_room(math.prod(shape), 0)
    found = []
    for n, table in enumerate(tables):
        restarts = tables[(n + 1) % len(tables)].initial
        for state, row in table.rows.items():
            for action, listed in row.items():
                pair = (n * len(states) + states[state]) * len(actions) + actions[action]
                where = arrays.numbered((n, state, action))
                for successor, probability, reward in _pair_outcomes(table, listed, restarts, where):
                    found.append((pair, states[successor], probability, reward))
    if not found:
        raise InputError("the table P has no transitions")
    pairs, successors, probabilities, rewards = map(np.array, zip(*found, strict=True))
    return Outcomes(pairs, successors, probabilities, rewards, shape)


def _reached(outcomes: Outcomes, start: int) -> Array:
    """bool[S]: the states that play can reach in some phase."""
    size = (math.prod(outcomes.shape), outcomes.shape[1])
    matrix = sparse.csr_array((outcomes.probability, (outcomes.pair, outcomes.successor)), shape=size)
    return np.asarray(graph.reachable(matrix, outcomes.shape, start).any(axis=0))


def _restricted(outcomes: Outcomes, kept: Array, start: int) -> tuple[arrays.Transitions, Outcomes]:
    """The transitions and rewards of the model on the states that are `kept`."""
    number = np.cumsum(kept) - 1
    shape = (outcomes.shape[0], int(kept.sum()), outcomes.shape[2])
    phase, state, action = np.unravel_index(outcomes.pair, outcomes.shape)
    use = kept[state]
    pair = np.ravel_multi_index((phase[use], number[state[use]], action[use]), shape)
    # A state that is reached in other phases only may lead to a dropped one: send it to the start.
    successor = number[np.where(kept[outcomes.successor], outcomes.successor, start)[use]]
    return from_outcomes(pair, successor, outcomes.probability[use], outcomes.reward[use], shape)


class _Unwrapped(NamedTuple):
    env: Any
    reward: Callable[[float], float]  # what the wrappers make of a reward
    time_limit: int | None


def _from_gymnasium(kind: type) -> bool:
    return kind.__module__.startswith("gymnasium.")


def _unwrap(env: Any) -> _Unwrapped:
    """The innermost environment, and what the wrappers round it do."""
    inner = getattr(env, "unwrapped", env)
    rewarding, limits = [], []
    while env is not inner:
        name = type(env).__name__
        if not _from_gymnasium(type(env)) or name not in (*_PASSIVE, *_RENDERING, *_REWARDING, "TimeLimit"):
            raise InputError(
                f"the wrapper {name} may change what the table `P` says. Only {' and '.join(_REWARDING)} can be "
                "applied to it; pass env.unwrapped to do without the wrappers"
            )
        if name in _REWARDING:
            rewarding.append(env)
        if name == "TimeLimit":
            limits.append(env._max_episode_steps)
        env = env.env
    _require_true_to_table(inner)
    return _Unwrapped(inner, _reward_function(rewarding), min(limits, default=None))


def _require_true_to_table(env: Any) -> None:
    """Refuse a variant of one of Gymnasium's environments whose steps need not follow `P`."""
    stepping = [kind for kind in type(env).__mro__ if "step" in vars(kind)]
    built_on_theirs = any(kind.__module__.startswith("gymnasium.envs.") for kind in stepping)
    if built_on_theirs and not _from_gymnasium(stepping[0]):
        raise InputError(
            f"{stepping[0].__name__} has a `step` of its own, which may change what the table `P` says; "
            "pass env.unwrapped.P to read the table alone"
        )
    if getattr(env, "fickle_passenger", False):
        raise InputError("a fickle passenger changes the dynamics outside the table `P`")


def _reward_function(wrappers: Sequence[Any]) -> Callable[[float], float]:
    """What wrappers, the outermost first, make of a reward. It is refused if that is not always the same."""
    seen: dict[float, float] = {}

    def wrapped(reward: float) -> float:
        for wrapper in reversed(wrappers):
            reward = float(wrapper.reward(reward))
        return reward

    def checked(reward: float) -> float:
        value = wrapped(reward)
        if math.isnan(value):  # the model names its place
            return value
        if value != wrapped(reward) or value != seen.setdefault(reward, value):
            raise InputError(f"the wrapper {type(wrappers[0]).__name__} does not always make the same of one reward")
        return value

    return checked
