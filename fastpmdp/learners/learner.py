"""What every learner shares: validated options, a spec, and what it needs of a run."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from ..arrays import Array
from ..engines.engine import Engine
from ..inputs import checks, specs
from ..jit import sources
from ..jit.kernels import Record, fields
from .protocols import Task

MAX_PERIOD = 10**7
MAX_CANDIDATES = 1000  # their counts take memory in proportion to the square
UNKNOWN = "unknown"
DIAGNOSIS = fields("capped", "informed")
"""capped: plans that reached the cap. informed: the largest share of pairs whose transition data a plan used."""


class Actor(Protocol):
    """One run of a learner."""

    def attach(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        """Start on an engine, or start again after the engine has turned to another period."""

    def advance(self) -> int:
        """Do a bounded amount of work, and return a status of `engines.episode.play`."""

    def promise(self) -> float:
        """The gain in [0, 1] that the latest plan promised, or NaN."""


def check_period(name: str, value: object) -> int | str:
    """A whole number, or "unknown"."""
    return (
        checks.choice(name, value, (UNKNOWN,)) if isinstance(value, str) else checks.whole(name, value, 1, MAX_PERIOD)
    )


@dataclass(frozen=True, kw_only=True)
class Learner:
    """A learner's options. It holds no state, so one object serves any number of runs."""

    name: ClassVar[str]
    blind: ClassVar[bool] = False  # models a period of 1 unless told otherwise

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        if options:
            vars(self)["_given"] = set(options)
        return self

    def __post_init__(self) -> None:
        """Subclasses call this first, and then validate their options through `_set`."""
        given = vars(self).pop("_given", ())
        for field in dataclasses.fields(self):
            # A subclass that only writes `delta = 0.5` means another default, which a dataclass would ignore.
            if field.name not in given and getattr(self, field.name) is field.default:
                vars(self)[field.name] = getattr(type(self), field.name)

    def _set(self, option: str, check: Callable[..., Any], *limits: Any, optional: bool = False) -> None:
        value = getattr(self, option)
        if value is not None or not optional:
            object.__setattr__(self, option, check(option, value, *limits))

    def options(self) -> dict[str, Any]:
        """Its options, as JSON could hold them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def spec(self) -> str:
        """The shortest spec for this learner. A user's subclass goes by its own name."""
        defaults = {name: getattr(type(self), name, None) for name in self.options()}
        changed = [f"{key}={specs.spell(value)}" for key, value in self.options().items() if value != defaults[key]]
        name = vars(type(self)).get("name", type(self).__name__)
        return f"{name}:{','.join(changed)}" if changed else name

    def identity(self) -> object:
        """What names its runs in a study, as JSON. The same identity and the same `code` give the same runs."""
        return [f"{type(self).__module__}:{type(self).__qualname__}", self.options()] if self.code() else self.spec

    def former_identity(self) -> object:
        """What release 0.1.0 called this spec's runs, if their numbers have changed since; else None."""
        return None

    def code(self) -> tuple[object, ...]:
        """The user's own classes and objects behind it, for `sources.fingerprint`. A built-in learner has none."""
        return () if sources.is_ours(type(self)) else (type(self),)

    def modelled_period(self, true_period: int) -> int | None:
        """M, or None if the learner is to find it."""
        period = getattr(self, "period", None)
        return None if period == UNKNOWN else period or (1 if self.blind else true_period)

    def search(self) -> tuple[int, float]:
        """The longest period that it tries if it is told none, and the chance that it may drop a true one."""
        return getattr(self, "max_period", 32), getattr(self, "delta", 0.05)

    def history(self, shape: tuple[int, int, int], horizon: int) -> int:
        """How many past steps it needs in order. A learner that needs any cannot leap."""
        return 0

    def stepwise(self) -> bool:
        """Whether it chooses and learns at every step."""
        return False

    def uses_counts(self) -> bool:
        """Whether it plans from counts alone, and so can start from those of a log."""
        return False

    def wants_table(self) -> bool:
        """Whether it reads `Statistics.table` in place of the rows, when the counts are dense."""
        return False

    def memory(self, shape: tuple[int, int, int]) -> int:
        """Bytes per run, beyond what follows the number of pairs and of observed transitions."""
        return 0

    def actor(self, stream: Array) -> Actor:
        """The learner in one run, whose own random state is `stream`, uint64[4]."""
        raise NotImplementedError
