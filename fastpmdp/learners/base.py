"""What every learner shares: validated options, a spec, and the loop of episodes."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ..core import checks, specs
from ..core.jit import QUOTA, Array, Record, fields, kernel, method
from ..engines.episode import ENDED, PAUSED, Run, play
from ..engines.statistics import Statistics
from ..planning import iteration

MAX_PERIOD = 10**7
DIAGNOSIS = fields("capped", "informed sweep_cost")
"""capped: plans that reached the cap. informed: the largest share of pairs whose transition data a plan used."""

_prepare = method("prepare")


class Task(NamedTuple):
    """All that a learner is told."""

    shape: tuple[int, int, int]  # (M, S, A), with M the period that it models
    horizon: int
    rng: Array  # uint64[4], its own stream


@dataclass(frozen=True, kw_only=True)
class Learner:
    """A learner's options. It holds no state, so one object serves any number of runs."""

    name: ClassVar[str]
    blind: ClassVar[bool] = False  # models a period of 1 unless told otherwise
    doubling: ClassVar[bool] = True
    mixed: ClassVar[bool] = False  # plays a uniformly random action at every step
    tabled: ClassVar[bool] = False  # wants `Statistics.table` when the counts are dense

    def __post_init__(self) -> None:
        """Subclasses validate their options here, through `_set`."""

    def _set(self, option: str, check: Callable[..., Any], *limits: Any, optional: bool = False) -> None:
        value = getattr(self, option)
        if value is not None or not optional:
            object.__setattr__(self, option, check(option, value, *limits))

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def spec(self) -> str:
        """The shortest spec for this learner."""
        defaults = specs.parameters(type(self))
        changed = [f"{key}={specs.spell(value)}" for key, value in self.options().items() if value != defaults[key]]
        return f"{self.name}:{','.join(changed)}" if changed else self.name

    def identity(self) -> Any:
        """What names its runs in a study, as JSON. The same identity and the same `code` give the same runs."""
        return [f"{type(self).__module__}:{type(self).__qualname__}", self.options()] if self.code() else self.spec

    def former_identity(self) -> Any:
        """What release 0.1.0 called this spec's runs, if their numbers have changed since; else None."""
        return None

    def code(self) -> tuple[object, ...]:
        """The user's own classes and objects behind it, for `sources.fingerprint`. A built-in learner has none."""
        return () if type(self).__module__.startswith(f"{__package__}.") else (type(self),)

    def modelled_period(self, true_period: int) -> int:
        return getattr(self, "period", None) or (1 if self.blind else true_period)

    def history(self, shape: tuple[int, int, int], horizon: int) -> int:
        """How many past steps it needs in order. A learner that needs any cannot leap."""
        return 0

    def memory(self, shape: tuple[int, int, int]) -> int:
        """Bytes per run, beyond what follows the number of pairs and of observed transitions."""
        return 0

    def start(self, run: Run, task: Task, diagnosis: Record) -> Callable[[], int]:
        """A function that advances the run by a bounded amount of work and returns a status of `play`."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Planning(Learner):
    """A compiled learner that plans once per episode.

    `build` returns a NamedTuple with a field `sets`, a confidence set for `planning.iteration`, and a method
    `prepare(stats, t)`. That updates the sets for an episode that starts at step t, and returns the planner's
    precision, the last step that the episode may play, and the number of pairs whose transition data counts.
    """

    entry_cost: ClassVar[float] = 20.0  # rough nanoseconds per observed transition and sweep

    max_sweeps: int | None = None

    def __post_init__(self) -> None:
        self._set("max_sweeps", checks.whole, optional=True)

    def build(self, stats: Statistics, task: Task) -> Any:
        raise NotImplementedError

    def aperiodicity(self) -> float:
        """τ if it plans with Algorithm 2, or 0 for the cyclic planner."""
        return 0.0

    def start(self, run: Run, task: Task, diagnosis: Record) -> Callable[[], int]:
        cap = self.max_sweeps or iteration.default_cap(task.shape[0])
        planner = iteration.new_planner(task.shape, run.stats.visits, run.policy, self.aperiodicity(), cap)
        agent = self.build(run.stats, task)
        entries = run.stats.rows.weight.size
        diagnosis.sweep_cost = 30 * math.prod(task.shape) + self.entry_cost * entries + self.memory(task.shape)
        return lambda: learn(run, planner, agent, diagnosis)


@dataclass(frozen=True, kw_only=True)
class Episodic(Planning):
    """A learner with the doubling rule alone, for any `period` (default: the model's, or 1 if it is blind)."""

    period: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("period", checks.whole, 1, MAX_PERIOD, optional=True)


@dataclass(frozen=True, kw_only=True)
class Optimistic(Planning):
    """A learner with confidence sets that fail with probability `delta`. `scale` multiplies their radii."""

    delta: float = 0.05
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("delta", checks.real, 0, 1, "()")
        self._set("delta", checks.real, 1e-100)
        self._set("scale", checks.real, 1e-12, 1e12)


@kernel
def learn(run: Run, planner: iteration.Planner, agent: Any, diagnosis: Record) -> int:
    """The paper's Algorithm 1: update the confidence sets, plan, and play until a count doubles.

    It can be left and re-entered between any two sweeps or stretches of steps.
    """
    clock, state = run.chain.clock, planner.state
    while clock.work < QUOTA:
        if not clock.playing:
            if state.status != iteration.RUNNING:
                epsilon, clock.episode_end, informed = _prepare(agent, run.stats, clock.t + 1)
                diagnosis.informed = max(diagnosis.informed, informed / run.stats.visits.size)
                iteration.restart(planner, epsilon)
            iteration.sweep(planner, agent.sets)
            clock.work += diagnosis.sweep_cost
            if state.status == iteration.RUNNING:
                continue
            diagnosis.capped += state.status == iteration.CAPPED
        status = play(run)
        if status != ENDED:
            return status
    return PAUSED
