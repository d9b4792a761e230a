"""What every learner shares: checked options, a spec, and what it needs of a run."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from ..arrays import Array
from ..engines.engine import Engine
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..jit.kernels import Record, fields
from ..jit.origins import is_ours
from .options import ASSIGNED, declared, option, yielded, yielding
from .protocols import Task
from .restarts import Forgetting

MAX_PERIOD = 10**7
UNKNOWN = "unknown"
_USUAL_DELTA = 0.05
DIAGNOSIS = fields("capped", "informed")
"""capped: plans that reached the cap. informed: the largest share of pairs whose transition data a plan used."""


class Needs(NamedTuple):
    """What a learner asks of a run."""

    stepwise: bool = False  # it chooses and learns at every step
    counts_only: bool = False  # it plans from counts alone, and so can start from those of a log
    window: int = 0  # the past steps that it needs in order. A learner that needs any cannot leap
    table: bool = False  # it reads `Statistics.table` in place of the rows, when the counts are dense
    memory: int = 0  # bytes per run, beyond what follows the number of pairs and of observed transitions


class Planned(NamedTuple):
    """What a trace can learn of the latest plan."""

    gain: float = float("nan")  # that it promises, in [0, 1]
    record: Mapping[str, Any] | None = None  # see `Episode`
    sets: Any = None  # its confidence sets


class Actor(Protocol):
    """One run of a learner."""

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        """Get ready for an engine, or again after the engine has turned to another period."""

    def learn(self, play: Callable[[], int] | None) -> None:
        """Plan and play episodes up to the engine's next stop. `play` may stand in for the engine's own."""

    def forget(self, everything: bool) -> None:
        """The statistics have lost `everything`, or else their oldest block. Keep nothing that came of those steps."""

    def finish(self) -> None:
        """The run has ended, or has been broken off."""

    def latest(self) -> Planned: ...


def check_period(name: str, value: object) -> int | str:
    """A whole number, or "unknown"."""
    if isinstance(value, str):
        return checks.choice(name, value, (UNKNOWN,))
    return checks.whole(name, value, 1, MAX_PERIOD)


def told_period(refusal: str) -> Any:
    """The option `period` of a learner that cannot find it. `refusal` says why not."""

    def check(name: str, value: object) -> int:
        if isinstance(value, str):
            raise InputError(refusal)
        return checks.whole(name, value, 1, MAX_PERIOD)

    return option(None, "M, the period that it models. None means the model's, or 1 for a blind learner.", check)


def risk_of(learner: object) -> float:
    """Its `delta`, if it has one that can be a chance, and otherwise the usual one."""
    delta = getattr(learner, "delta", None)
    return delta if isinstance(delta, float) and 0 < delta < 1 else _USUAL_DELTA


@dataclass(frozen=True, kw_only=True)
class Learner:
    """A learner's options. It holds no state, so one object serves any number of runs."""

    name: ClassVar[str]
    blind: ClassVar[bool] = False  # models a period of 1 unless told otherwise
    _forgets: ClassVar[Forgetting] = Forgetting()

    def __init_subclass__(cls) -> None:
        for name in Forgetting._fields:  # the inherited __init__ assigns to these, which a property must let pass
            if isinstance(own := vars(cls).get(name), property) and own.fset is None:
                setattr(cls, name, own.setter(lambda self, value: None))

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        if options:
            vars(self)["_given"] = set(options)
        return self

    def __post_init__(self) -> None:
        values = vars(self)
        given = values.pop("_given", ())
        cls: type = type(self)
        for name in yielded(cls):
            value = values.pop(name, None)
            if name in given and isinstance(value, int | float | str) and value != getattr(self, name, None):
                raise InputError(
                    f"{cls.__name__} has its own {name}, which is no option. To make it forget, write "
                    f"fp.forgetting({cls.__name__}(), {name}={value!r})"
                )
        for field in self._fields():
            # A subclass that only writes `delta = 0.5` means another default, which a dataclass would ignore.
            if field.name not in given and values[field.name] is field.default:
                values[field.name] = getattr(type(self), field.name)
        for name, declaration in declared(cls).items():
            if name not in values:  # a plain class takes its fields from its first base alone
                raise InputError(
                    f"{cls.__name__} has several bases, and needs @dataclass(frozen=True, kw_only=True) to "
                    f"inherit the option {name}"
                )
            values[name] = declaration.checked(name, values[name])
        # They are kept apart, since a subclass may assign something of its own to those names.
        values["_forgets"] = Forgetting(**{name: values[name] for name in yielding(cls)})
        values.update(values.pop(ASSIGNED, {}))
        self.check_forgetting()

    def check_forgetting(self) -> None:
        if (how := self.how_it_forgets()).given():
            how.require_sense(self.modelled_period(1) is None, self.needs((1, 1, 1), 1).counts_only)

    def _fields(self) -> list[dataclasses.Field[Any]]:
        others = yielded(type(self))
        return [field for field in dataclasses.fields(self) if field.name not in others]

    def options(self) -> dict[str, Any]:
        """Its options, as JSON could hold them."""
        forgets = {name: getattr(self._forgets, name) for name in yielding(type(self))}
        return {field.name: getattr(self, field.name) for field in self._fields()} | forgets

    def default(self, name: str) -> Any:
        """The value of an option that a spec leaves out."""
        return getattr(type(self), name, None)

    @property
    def spec(self) -> str:
        """The shortest spec for this learner. A user's subclass goes by its own name."""
        cls, options = type(self), self.options()
        changed = [f"{key}={specs.spell(value)}" for key, value in options.items() if value != self.default(key)]
        name = vars(cls).get("name", cls.__name__)
        return f"{name}:{','.join(changed)}" if changed else name

    def code(self) -> tuple[object, ...]:
        """The user's own objects behind it, for a `Digest`. A built-in learner has none."""
        return () if is_ours(type(self)) else (self,)

    def modelled_period(self, true_period: int) -> int | None:
        """M, or None if the learner is to find it."""
        period = getattr(self, "period", None)
        if period == UNKNOWN:
            return None
        return period or (1 if self.blind else true_period)

    def search(self) -> tuple[int, float]:
        """The longest period that it may turn to if it is told none, and the chance of a false alarm."""
        return getattr(self, "max_period", None) or MAX_PERIOD, risk_of(self)

    def how_it_forgets(self) -> Forgetting:
        """How it forgets. A user's own attribute with the name of such an option is none."""
        return self._forgets

    def as_it_plays(self, how: Forgetting) -> "Learner":
        """The learner that plays when it forgets in this way, which may lower its δ."""
        return self

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        """What it asks of a run with (M, S, A) = `shape`."""
        return Needs()

    def actor(self, stream: Array) -> Actor:
        """The learner in one run, whose own random state is `stream`, uint64[4]."""
        raise NotImplementedError
