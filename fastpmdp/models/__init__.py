"""Built-in models, and the specs that name them."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ..inputs import specs
from ..inputs.checks import InputError, PathLike
from ..mdp.model import SUFFIXES, PeriodicMDP, load_model
from .applied import inventory, storage
from .classics import access_control, deep_sea, forest, three_state, two_state
from .grids import four_room, grid, two_room
from .rivers import ergodic_riverswim, jump_riverswim, riverswim
from .synthetic import cosine, garnet

__all__ = [
    "REGISTRY",
    "access_control",
    "cosine",
    "deep_sea",
    "ergodic_riverswim",
    "forest",
    "four_room",
    "garnet",
    "grid",
    "inventory",
    "jump_riverswim",
    "make",
    "riverswim",
    "storage",
    "three_state",
    "two_room",
    "two_state",
]

ModelLike: TypeAlias = PeriodicMDP | PathLike
"""A model, a spec or the path of a model file."""

# A path that ends in a model's suffix and has no ":option=" before that, and then any options.
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
FILE_SPEC = re.compile(rf"(?P<path>(?:(?!:\w+=).)*(?:{_SUFFIX}))(?::(?P<options>.*))?", re.IGNORECASE)
_ANY_FILE_NAME = re.compile(r"[^:]*\.\w+")

REGISTRY: dict[str, Callable[..., PeriodicMDP]] = {
    model.__name__: model
    for model in (
        cosine,
        riverswim,
        garnet,
        storage,
        inventory,
        jump_riverswim,
        ergodic_riverswim,
        two_state,
        three_state,
        access_control,
        forest,
        deep_sea,
        four_room,
        two_room,
        grid,
    )
}


def build(function: Callable[..., Any], options: Mapping[str, Any]) -> PeriodicMDP:
    model = specs.call(function, options)
    if not isinstance(model, PeriodicMDP):
        raise InputError(f"{function.__name__} must return a PeriodicMDP, not {type(model).__name__}")
    return model


def file_model(path: PathLike) -> Callable[..., PeriodicMDP]:
    """A model file as a function whose options replace what the file says."""

    def file(reward_range: Any = None, noise: str | None = None, start: int | str | None = None) -> PeriodicMDP:
        given = {"reward_range": reward_range, "noise": noise, "start": start}
        return load_model(path, **{name: value for name, value in given.items() if value is not None})

    return file


def make(model: ModelLike) -> PeriodicMDP:
    """The model that a spec or a path names.

    Parameters
    ----------
    model : str, path or PeriodicMDP
        A spec such as "cosine:period=15" or "module:function:option=1", a model file with optional
        options as in "mine.npz:start=2", or a model, which is returned as it is.

    Returns
    -------
    PeriodicMDP

    Examples
    --------
    >>> fp.models.make("forest:states=5,period=2")
    PeriodicMDP(period=2, n_states=5, n_actions=2)
    """
    if isinstance(model, PeriodicMDP):
        return model
    if isinstance(model, os.PathLike):
        return load_model(model)
    if not isinstance(model, str):
        raise InputError(f"a model is a PeriodicMDP, a spec or a path, not {type(model).__name__}")
    if match := FILE_SPEC.fullmatch(model):
        return build(file_model(match["path"]), specs.parse_options(match["options"] or ""))
    if model not in REGISTRY and (os.path.isfile(model) or _ANY_FILE_NAME.fullmatch(model)):
        return load_model(model)
    return build(*specs.resolve("model", model, REGISTRY))
