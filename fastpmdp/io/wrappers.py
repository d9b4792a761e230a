"""Gymnasium's wrappers round a toy-text environment: each is honoured or refused, never dropped."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..inputs.checks import InputError

_PASSIVE = ("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics")
_RENDERING = ("HumanRendering", "RecordVideo", "RenderCollection")
_REWARDING = ("TransformReward", "ClipReward")


class Unwrapped(NamedTuple):
    env: Any
    reward: Callable[[float], float]  # what the wrappers make of a reward
    time_limit: int | None


def _from_gymnasium(kind: type) -> bool:
    return kind.__module__.startswith("gymnasium.")


def unwrap(env: Any) -> Unwrapped:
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
    return Unwrapped(inner, _reward_function(rewarding), min(limits, default=None))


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
