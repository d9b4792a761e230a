"""Users' own learners: objects with `plan`, or with `act` and `observe`, and subclasses of built-in learners.

Each run gets a deep copy, with every generator in it seeded for that run. What a copy cannot separate, such as a
variable of the class or of the module, is left to `simulation/probes.py`.
"""

import copy
import dataclasses
import functools
import gc
import random
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..inputs import checks, specs
from ..inputs.checks import InputError
from ..jit.digest import GENERATORS, NUMPYS_GENERATOR, PYTHONS_GENERATOR, hashed
from ..jit.kernels import Record
from ..jit.origins import is_ours
from .base import Episodic
from .learner import MAX_PERIOD, UNKNOWN, Actor, Learner, Needs, Planned, check_period, risk_of
from .protocols import Task
from .python_plans import PlanActor
from .restarts import Forgetting
from .stepwise import StepActor

_SIMPLE = bool | int | float | str
_SHARED = (type, ModuleType, FunctionType, FrameType)  # a deep copy stops at these
_OWN_SEEDS = 2**31  # a spawn key that no child of the run's `rng` has

LATE_SEEDS: ContextVar[dict[tuple[int, ...], set[str]]] = ContextVar("late seeds")
"""While it is set, it gets the seeds of the generators that each run has made after its start, and kept."""


def has(thing: object, method: str) -> bool:
    return callable(getattr(thing, method, None))


def label_of(template: object) -> str:
    """An object's class, with the simple arguments that it keeps under their own names, unless they are defaults."""
    if isinstance(template, Learner):
        return template.spec
    try:
        defaults = specs.parameters(type(template))
    except ValueError:  # a class without a signature
        defaults = {}
    kept = {name: getattr(template, name, None) for name in defaults}
    changed = [
        f"{k}={specs.spell(v)}" for k, v in kept.items() if isinstance(v, _SIMPLE) and repr(v) != repr(defaults[k])
    ]
    return type(template).__name__ + (f":{','.join(changed)}" if changed else "")


@dataclass(frozen=True, kw_only=True)
class Custom(Learner):
    """A user's object, of which each run gets a deep copy. If it has `plan`, that is what counts."""

    template: Any
    label: str

    def __post_init__(self) -> None:
        if not (has(self.template, "plan") or (has(self.template, "act") and has(self.template, "observe"))):
            raise InputError(
                "a learner is a spec, or an object with a method plan(stats, rng), or with both act(phase, state, rng) "
                f"and observe(phase, state, action, reward, next_state), not {checks.shown(self.template)}"
            )
        if self.modelled_period(1) is None:
            if self.stepwise:
                raise InputError(f"{self.label} learns at every step, and only a learner with plan can find its period")
            self.search()
        self.check_forgetting()
        try:
            copy.deepcopy(self.template)
        except Exception as error:
            raise InputError(f"each run needs its own copy of {self.label}, but copying failed: {error}") from error

    @property
    def spec(self) -> str:
        return self.label

    def code(self) -> tuple[object, ...]:
        return (self.template,)

    def options(self) -> dict[str, Any]:
        attributes = getattr(self.template, "__dict__", {})
        return {key: value for key, value in attributes.items() if isinstance(value, _SIMPLE)}

    def modelled_period(self, true_period: int) -> int | None:
        if (period := getattr(self.template, "period", None)) is None:
            return self.template.modelled_period(true_period) if isinstance(self.template, Learner) else true_period
        period = check_period(f"the period of {self.label}", period)
        return None if period == UNKNOWN else int(period)

    def search(self) -> tuple[int, float]:
        longest = getattr(self.template, "max_period", None)
        if longest is not None:
            longest = checks.whole(f"the max_period of {self.label}", longest, 1, MAX_PERIOD)
        return longest or MAX_PERIOD, risk_of(self.template)

    @property
    def stepwise(self) -> bool:
        return not has(self.template, "plan")

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return Needs(stepwise=self.stepwise, counts_only=not self.stepwise)

    def how_it_forgets(self) -> Forgetting:
        return self.template.how_it_forgets() if isinstance(self.template, Learner) else Forgetting()

    def as_it_plays(self, how: Forgetting) -> "Custom":
        if not isinstance(self.template, Learner):
            return self
        return dataclasses.replace(self, template=self.template.as_it_plays(how))

    def actor(self, stream: Array) -> Actor:
        make = functools.partial(copy.deepcopy, self.template)
        if self.stepwise:
            return _Seeding(StepActor(make, self.label, stream), None, stream)
        rule = self.template.rule if isinstance(self.template, Episodic) else "doubling"
        return _Seeding(PlanActor(make, self.label, stream, rule), None, stream)


@dataclass(frozen=True, kw_only=True)
class Forgetful(Learner):
    """Another learner, which forgets in a way that is none of its own options."""

    learner: Learner
    how: Forgetting

    @property
    def spec(self) -> str:
        return f"{self.learner.spec} with {self._spelled()}"

    def _spelled(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.how.given().items())

    def code(self) -> tuple[object, ...]:
        return self.learner.code()

    def options(self) -> dict[str, Any]:
        return self.learner.options() | {"made_to_forget": self._spelled()}

    def modelled_period(self, true_period: int) -> int | None:
        return self.learner.modelled_period(true_period)

    def search(self) -> tuple[int, float]:
        return self.learner.search()

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return self.learner.needs(shape, horizon)

    def how_it_forgets(self) -> Forgetting:
        return self.how

    def as_it_plays(self, how: Forgetting) -> Learner:
        return self.learner.as_it_plays(how)


def independent_actor(learner: Learner, stream: Array) -> Actor:
    """A learner's `actor`, from a copy if it is a user's subclass. A `Custom` learner copies the object it holds."""
    if is_ours(type(learner)):
        return learner.actor(stream)
    own = copy.deepcopy(learner)
    return _Seeding(own.actor(stream), own, stream)


def _generators(holder: object) -> list[Any]:
    """The generators that an object holds, however deep, but for the two global ones."""
    found, waiting = [], [holder]
    seen = {id(holder), id(NUMPYS_GENERATOR), id(PYTHONS_GENERATOR)}
    for item in waiting:  # it grows, by each object once
        if isinstance(item, GENERATORS):
            found.append(item)
            continue
        holds_objects = isinstance(item, np.ndarray) and item.dtype == object
        for part in item.flat if holds_objects else gc.get_referents(item):  # type: ignore[attr-defined]
            if type(part) not in (int, float, str) and id(part) not in seen and not isinstance(part, _SHARED):
                seen.add(id(part))
                waiting.append(part)
    return found


def _seed(generator: Any, stream: Array, number: int) -> None:
    """Start a generator afresh, in place, on the stream with this number among those of a run."""
    seed = np.random.SeedSequence(stream.tolist(), spawn_key=(_OWN_SEEDS, number))
    if isinstance(generator, random.Random):
        generator.seed(seed.generate_state(4).tobytes())
    elif isinstance(generator, np.random.RandomState):
        np.random.RandomState.__init__(generator, np.random.MT19937(seed))
    else:
        generator.__init__(seed)


def _seed_of(generator: Any) -> str:
    """What tells a generator's seed. The older kinds forget theirs, but their words change only every 624 draws."""
    if isinstance(generator, random.Random):
        return hashed(generator.getstate()[1][:-1])
    if isinstance(generator, np.random.RandomState):
        return hashed(np.asarray(generator.get_state(legacy=False)["state"].get("key")).tolist())
    return hashed(generator.seed_seq)


class _Seeding:
    """An `Actor` for one run's copy of a user's learner. It seeds its generators, also those from `reset` or `build`.

    own: the copy, unless that is the actor's `agent`.
    """

    def __init__(self, actor: Any, own: object, stream: Array) -> None:
        self.actor, self.own = actor, own
        self.stream = stream.copy()
        self.seeded: dict[int, Any] = {}
        self._seed_new()

    def _seed_new(self) -> None:
        for generator in self._new_generators():
            _seed(generator, self.stream, len(self.seeded))
            self.seeded[id(generator)] = generator

    def _new_generators(self) -> list[Any]:
        held = _generators((self.own, getattr(self.actor, "agent", None)))
        return [generator for generator in held if id(generator) not in self.seeded]

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.actor.start(engine, task, diagnosis)
        if rng := getattr(self.actor, "rng", None):  # the run's own stays as it is
            self.seeded[id(rng.bit_generator)] = rng.bit_generator
        self._seed_new()

    def learn(self, play: Callable[[], int] | None) -> None:
        self.actor.learn(play)

    def forget(self, everything: bool) -> None:
        if everything or self.own is not None:  # a window leaves a plain learner as it is
            self._note_late_seeds()
            self.actor.forget(everything)
            self._seed_new()

    def finish(self) -> None:
        self._note_late_seeds()
        self.actor.finish()

    def _note_late_seeds(self) -> None:
        late = self._new_generators()
        self.seeded |= {id(generator): generator for generator in late}
        if late:
            LATE_SEEDS.get({}).setdefault(tuple(self.stream.tolist()), set()).update(map(_seed_of, late))

    def latest(self) -> Planned:
        return self.actor.latest()
