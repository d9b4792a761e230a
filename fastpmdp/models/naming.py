"""The specs and paths that name models."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..inputs import specs
from ..inputs.checks import PathLike
from ..mdp.model import SUFFIXES

# A path that ends in a model's suffix and has no ":option=" before that, and then any options.
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
FILE_SPEC = re.compile(rf"(?P<path>(?:(?!:\w+=).)*(?:{_SUFFIX}))(?::(?P<options>.*))?", re.IGNORECASE)
_ANY_FILE_NAME = re.compile(r"[^:]*\.\w+")

REGISTRY: dict[str, Callable[..., Any]] = {}
"""The built-in models by name. The package fills it, since some of them are made of others."""


def with_options(load: Callable[..., Any], path: PathLike) -> Callable[..., Any]:
    """A model file as a function whose options replace what the file says."""

    def file(reward_range: Any = None, noise: str | None = None, start: int | str | None = None) -> Any:
        given = {"reward_range": reward_range, "noise": noise, "start": start}
        return load(path, **{name: value for name, value in given.items() if value is not None})

    return file


def resolve(spec: PathLike, load: Callable[..., Any]) -> tuple[Callable[..., Any], Mapping[str, Any]]:
    """The function that makes the model of a spec or a path, and its options. `load` reads a file."""
    if isinstance(spec, os.PathLike):
        return with_options(load, spec), {}
    if match := FILE_SPEC.fullmatch(spec):
        return with_options(load, match["path"]), specs.parse_options(match["options"] or "")
    if spec not in REGISTRY and (os.path.isfile(spec) or _ANY_FILE_NAME.fullmatch(spec)):
        return with_options(load, spec), {}
    return specs.resolve("model", spec, REGISTRY)
