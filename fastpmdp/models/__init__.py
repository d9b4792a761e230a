"""Built-in models, and the specs that name them."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..core import specs
from ..core.checks import InputError
from .applied import inventory, storage
from .mdp import PeriodicMDP, load_model
from .synthetic import cosine, garnet, riverswim

__all__ = ["REGISTRY", "cosine", "garnet", "inventory", "make", "riverswim", "storage"]

REGISTRY: dict[str, Callable[..., PeriodicMDP]] = {
    model.__name__: model for model in (cosine, riverswim, garnet, storage, inventory)
}


def build(function: Callable[..., Any], options: Mapping[str, Any]) -> PeriodicMDP:
    model = specs.call(function, options)
    if not isinstance(model, PeriodicMDP):
        raise InputError(f"{function.__name__} must return a PeriodicMDP, not {type(model).__name__}")
    return model


def file_model(path: Any) -> Callable[..., PeriodicMDP]:
    """A model file as a function whose options replace what the file says."""

    def file(reward_range: Any = None, noise: str | None = None, start: int | str | None = None) -> PeriodicMDP:
        given = {"reward_range": reward_range, "noise": noise, "start": start}
        return load_model(path, **{name: value for name, value in given.items() if value is not None})

    return file


def make(model: Any) -> PeriodicMDP:
    """A model from a spec such as "cosine:period=15", a path, or a model."""
    if isinstance(model, PeriodicMDP):
        return model
    if isinstance(model, os.PathLike):
        return load_model(model)
    if not isinstance(model, str):
        raise InputError(f"a model is a PeriodicMDP, a spec or a path, not {type(model).__name__}")
    if match := re.fullmatch(r"((?:(?!:\w+=).)*\.(?:npz|csv))(?::(.*))?", model, re.IGNORECASE):
        return build(file_model(match[1]), specs.parse_options(match[2] or ""))
    if model not in REGISTRY and (os.path.isfile(model) or re.fullmatch(r"[^:]*\.\w+", model)):
        return load_model(model)
    return build(*specs.resolve("model", model, REGISTRY))
