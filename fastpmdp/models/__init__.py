"""Built-in models, and making the model that an argument names."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ..inputs import specs
from ..inputs.checks import InputError, PathLike
from ..mdp.model import PeriodicMDP
from . import naming
from .applied import inventory, storage
from .changing import Model, load_model, pieces_of
from .classics import access_control, deep_sea, forest, three_state, two_state
from .grids import four_room, grid, two_room
from .naming import FILE_SPEC, REGISTRY
from .rivers import ergodic_riverswim, jump_riverswim, riverswim
from .synthetic import changing_garnet, cosine, garnet, shifting_cosine

__all__ = [
    "FILE_SPEC",
    "REGISTRY",
    "access_control",
    "changing_garnet",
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
    "shifting_cosine",
    "storage",
    "three_state",
    "two_room",
    "two_state",
]

ModelLike: TypeAlias = Model | PathLike
"""A model, a spec or the path of a model file."""

REGISTRY.update(
    (model.__name__, model)
    for model in (
        *(cosine, riverswim, garnet, storage, inventory),
        *(jump_riverswim, ergodic_riverswim, two_state, three_state, access_control, forest, deep_sea),
        *(four_room, two_room, grid),
        *(shifting_cosine, changing_garnet),
    )
)


def build(function: Callable[..., Any], options: Mapping[str, Any]) -> Model:
    model = specs.call(function, options)
    if not isinstance(model, Model):
        raise InputError(f"{function.__name__} must return a PeriodicMDP, not {type(model).__name__}")
    return model


def file_model(path: PathLike) -> Callable[..., Model]:
    return naming.with_options(load_model, path)


def make(model: ModelLike) -> Model:
    """The model that a spec or a path names.

    Parameters
    ----------
    model : str, path or model
        A spec such as "cosine:period=15" or "module:function:option=1", a model file with optional
        options as in "mine.npz:start=2", or a model, which is returned as it is.

    Returns
    -------
    PeriodicMDP or Changing

    Examples
    --------
    >>> fp.models.make("forest:states=5,period=2")
    PeriodicMDP(period=2, n_states=5, n_actions=2)
    """
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a model is a PeriodicMDP, a spec or a path, not {type(model).__name__}")
    return build(*naming.resolve(model, load_model))


def unchanging(model: ModelLike, what: str, piece: str = "fp.models.make(model).pieces[k]") -> PeriodicMDP:
    """`make`, for `what` has a meaning only while the model stays. `piece` says how to get one."""
    first, *later = pieces_of(make(model))
    if later:
        raise InputError(
            f"a model that changes has no one {what}. Ask for that of its piece k, from 0 to {len(later):,}: {piece}"
        )
    return first
