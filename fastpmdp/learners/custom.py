"""Users' own learners: objects with `plan`, or with `act` and `observe`."""

import copy
from dataclasses import dataclass
from typing import Any

from ..arrays import Array
from ..inputs import checks, specs
from ..inputs.checks import InputError
from .base import Episodic
from .episodic import PlanActor
from .independence import OwnRun, Watched, seeded_copy
from .learner import MAX_PERIOD, UNKNOWN, Learner, Needs, check_period
from .stepwise import StepActor

_SIMPLE = bool | int | float | str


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
        try:
            copy.deepcopy(self.template)
        except Exception as error:
            raise InputError(f"each run needs its own copy of {self.label}, but copying failed: {error}") from error

    @property
    def spec(self) -> str:
        return self.label

    def code(self) -> tuple[object, ...]:
        return (seeded_copy(self.template),)

    def options(self) -> dict[str, Any]:
        attributes = getattr(self.template, "__dict__", {})
        return {key: value for key, value in attributes.items() if isinstance(value, _SIMPLE)}

    def modelled_period(self, true_period: int) -> int | None:
        if (period := getattr(self.template, "period", None)) is None:
            return self.template.modelled_period(true_period) if isinstance(self.template, Learner) else true_period
        period = check_period(f"the period of {self.label}", period)
        return None if period == UNKNOWN else int(period)

    def search(self) -> tuple[int, float]:
        longest, delta = getattr(self.template, "max_period", None), getattr(self.template, "delta", None)
        if longest is not None:
            longest = checks.whole(f"the max_period of {self.label}", longest, 1, MAX_PERIOD)
        return longest or MAX_PERIOD, delta if isinstance(delta, float) and 0 < delta < 1 else 0.05

    @property
    def stepwise(self) -> bool:
        return not has(self.template, "plan")

    def needs(self, shape: tuple[int, int, int], horizon: int) -> Needs:
        return Needs(stepwise=self.stepwise, counts_only=not self.stepwise)

    def actor(self, stream: Array) -> Watched:
        run = OwnRun(self.template, self.label, stream)
        if self.stepwise:
            return Watched(StepActor(run.agent, self.label, stream), run)
        rule = run.agent.rule if isinstance(run.agent, Episodic) else "doubling"
        return Watched(PlanActor(run.agent, self.label, stream, rule), run)
