"""Gymnasium's wrappers round a toy-text environment: each is honoured or refused, never dropped."""

from collections.abc import Callable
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
    inner, rewarding, limits = getattr(env, "unwrapped", env), [], []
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
    stepping = [kind for kind in type(inner).__mro__ if "step" in vars(kind)]
    if any(kind.__module__.startswith("gymnasium.envs.") for kind in stepping) and not _from_gymnasium(stepping[0]):
        raise InputError(
            f"{stepping[0].__name__} has a `step` of its own, which may change what the table `P` says; "
            "pass env.unwrapped.P to read the table alone"
        )
    if getattr(inner, "fickle_passenger", False):
        raise InputError("a fickle passenger changes the dynamics outside the table `P`")

    seen: dict[float, float] = {}

    def wrapped(reward: float) -> float:
        for wrapper in reversed(rewarding):
            reward = float(wrapper.reward(reward))
        return reward

    def reward(given: float) -> float:
        value = wrapped(given)
        if value == value and (value != wrapped(given) or value != seen.setdefault(given, value)):
            raise InputError(f"the wrapper {type(rewarding[0]).__name__} does not always make the same of one reward")
        return value

    return Unwrapped(inner, reward, min(limits, default=None))
