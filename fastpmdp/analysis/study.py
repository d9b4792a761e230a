"""What tables and figures need of a swept study, and the choosing and naming of its cells."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from ..arrays import Array
from ..inputs import checks, specs
from ..inputs.checks import InputError

LEARNER = "learner."  # the start of a grid key that is a learner's option
LENGTHS = ("horizon", "cycles")

Point = Mapping[str, Any]
"""Values of grid keys. They are whatever a user's model or learner takes."""


class Cell(Protocol):
    """One learner at one point of the grid, with the `settings` of a result for each model instance."""

    @property
    def learner(self) -> str: ...
    @property
    def point(self) -> dict[str, Any]: ...
    @property
    def settings(self) -> list[dict[str, Any]]: ...


class Store(Protocol):
    def model_path(self, model_hash: str, /) -> Path: ...


@runtime_checkable
class Study(Protocol):
    """`fp.StudyResults`, as seen from below. Its methods take its own kind of cell."""

    @property
    def keys(self) -> list[str]: ...
    @property
    def runs(self) -> int: ...
    @property
    def cells(self) -> Sequence[Cell]: ...
    @property
    def store(self) -> Store: ...
    def select(self, learner: str | None = None, **point: Any) -> Sequence[Cell]: ...
    def blocks(self, cell: Any, instance: int) -> Iterator[tuple[Array, range, Array]]: ...
    def cell_columns(self) -> list[str]: ...
    def cell_values(self, cell: Any) -> list[Any]: ...


def chosen(study: Study, learners: str | Iterable[str] | None, point: Point) -> list[Cell]:
    """The cells of these learners, or of all, at these grid values."""
    if not isinstance(study, Study):
        raise InputError(f"this needs a study, from fp.sweep or fp.load_study, not {checks.shown(study)}")
    names = [learners] if learners is None or isinstance(learners, str) else learners
    cells = [cell for name in dict.fromkeys(names) for cell in study.select(name, **point)]
    if not cells:
        raise InputError(f"the study has no cell at {checks.shown(dict(point))}")
    return cells


def split(point: Point) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that pose the problem, and the learner's options by their own names."""
    options = {key.removeprefix(LEARNER): value for key, value in point.items() if key.startswith(LEARNER)}
    return {key: value for key, value in point.items() if not key.startswith(LEARNER)}, options


def spelled(point: Point) -> str:
    """A point for a reader, such as "riverswim, period=4, horizon=1e+09"."""
    words = []
    for key, value in point.items():
        word = specs.spell(value)
        if key in LENGTHS and float(f"{value:g}") == value:
            word = f"{value:g}"
        words.append(word if key == "model" else f"{key}={word}")
    return ", ".join(words)


def with_options(learner: str, options: Point) -> str:
    """A spec with more options."""
    if not options:
        return learner
    separator = "," if "=" in learner else ":"
    return learner + separator + ",".join(f"{key}={specs.spell(value)}" for key, value in options.items())


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
