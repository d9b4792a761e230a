"""Keeping the runs of a user's learner independent.

Each run gets a deep copy of the learner, with every generator in it seeded for that run. What a copy cannot
separate, such as an attribute of the class or a variable of the module, is watched: no run may see what another
has written there.
"""

import copy
import gc
import random
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..arrays import Array
from ..engines.engine import Engine
from ..inputs.checks import InputError
from ..jit.kernels import Record
from ..jit.origins import is_ours
from ..jit.reach import GIVEN, NUMPYS_GENERATOR, PYTHONS_GENERATOR, Reach
from .learner import Actor, Learner, Planned
from .protocols import Task

_GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
_SHARED = (type, ModuleType, FunctionType, FrameType)  # a deep copy stops at these
_OWN_SEEDS = 2**31  # a spawn key that no child of the run's `rng` has
_USE_RNG = "Draw from `rng`, the run's own generator, which reset, plan and act are given"

_left: dict[str, set[str]] = {}  # by label, the digests of the shared variables that runs have changed
_started = 0  # runs in this process, by which one learns that another has overlapped it
_counting = threading.Lock()
# Code that has drawn from a global generator. If it also seeds that, a second try would leave the state as it was.
_global_drawers: "weakref.WeakKeyDictionary[type, tuple[dict[str, set[str]], str]]" = weakref.WeakKeyDictionary()


def _generators(agent: object) -> Iterator[Any]:
    """The generators that an object holds, however deep, but for the two global ones."""
    waiting = [agent]
    seen = {id(agent), id(NUMPYS_GENERATOR), id(PYTHONS_GENERATOR)}
    for item in waiting:  # it grows, by each object once
        if isinstance(item, _GENERATORS):
            yield item
            continue
        holds_objects = isinstance(item, np.ndarray) and item.dtype == object
        for part in item.flat if holds_objects else gc.get_referents(item):  # type: ignore[attr-defined]
            if type(part) not in (int, float, str) and id(part) not in seen and not isinstance(part, _SHARED):
                seen.add(id(part))
                waiting.append(part)


def _seed(generator: Any, entropy: list[int], number: int) -> None:
    """Start a generator afresh, in place, on the stream with this number among those of a run."""
    seed = np.random.SeedSequence(entropy, spawn_key=(_OWN_SEEDS, number))
    if isinstance(generator, random.Random):
        generator.seed(seed.generate_state(4).tobytes())
    elif isinstance(generator, np.random.RandomState):
        np.random.RandomState.__init__(generator, np.random.MT19937(seed))
    else:
        generator.__init__(seed)


def seeded_copy(template: object) -> object:
    """A copy whose generators have fixed seeds. Their states play no part in a run, and so must not tell two apart."""
    agent = copy.deepcopy(template)
    for number, generator in enumerate(_generators(agent)):
        _seed(generator, [0], number)
    return agent


class OwnRun:
    """One run's copy of a user's learner, `agent`. Call `after_start` once it is ready, and `finish` at the end.

    Making it and `finish` raise an InputError if runs would not be independent.
    """

    def __init__(self, template: object, label: str, stream: Array) -> None:
        global _started
        with _counting:
            _started += 1
            self.number = _started
        self.template, self.label = template, label
        self.entropy = stream.tolist()
        self.before = Reach((template,))
        self.global_states = self._global_states()
        self._refuse_leftovers()
        self.agent: Any = copy.deepcopy(template)
        self.made: object = None
        self.seeded: dict[int, object] = {}
        self._seed_new_generators()

    def after_start(self, made: object, rng: np.random.Generator | None) -> None:
        """Seed the generators that `reset` or `build` has put in `made`, but for `rng`, the one that it was given."""
        self.made = made
        if rng is not None:
            self.seeded[id(rng.bit_generator)] = rng.bit_generator
        self._seed_new_generators()

    def _new_generators(self) -> list[Any]:
        return [generator for generator in _generators((self.agent, self.made)) if id(generator) not in self.seeded]

    def _seed_new_generators(self) -> None:
        for generator in self._new_generators():
            _seed(generator, self.entropy, len(self.seeded))
            self.seeded[id(generator)] = generator

    def _global_states(self) -> dict[str, object]:
        """NumPy's is always watched, since SciPy and pandas draw from it without a mention in the user's code."""
        state = NUMPYS_GENERATOR.get_state(legacy=False)["state"]
        states: dict[str, object] = {"numpy.random": [np.asarray(part).tobytes() for part in state.values()]}
        if self.before.uses_pythons_generator:
            states["random"] = PYTHONS_GENERATOR.getstate()
        return states

    def _refuse_leftovers(self) -> None:
        for name, digests in self.before.digests.items():
            if _left.get(name) == digests:
                raise self._sharing(name)
        if type(self.template) in _global_drawers:
            state, module = _global_drawers[type(self.template)]
            if state == self.before.digests:
                raise self._drawing(module)
        for item in self.before.unseen:
            if isinstance(item, Iterator):  # reading it changes it, and that cannot be seen
                raise self._sharing(f"a {type(item).__name__} outside the object")

    def finish(self) -> None:
        """Check what the run has changed. Alone it may change anything, for only a second run would be misled."""
        after = Reach((self.template,)).digests
        changed = {name: digests for name, digests in after.items() if digests != self.before.digests.get(name)}
        _left.update(changed)
        if changed and _started != self.number:
            raise self._sharing(next(iter(changed)))
        for module, state in self._global_states().items():
            if state != self.global_states[module]:
                _global_drawers[type(self.template)] = after, module
                raise self._drawing(module)
        if any(not self._was_spawned(generator) for generator in self._new_generators()):
            raise InputError(
                f"{self.label} makes a generator in the course of a run, which may give every run the same draws. "
                f"{_USE_RNG}"
            )

    def _was_spawned(self, generator: object) -> bool:
        """Whether a generator descends from one of the run's, by `spawn`."""
        return any(np.array_equal(_entropy(generator), _entropy(own, ())) for own in self.seeded.values())

    def _sharing(self, name: str) -> InputError:
        if name == GIVEN:
            name = "something that a deep copy of it shares, such as what a lambda refers to"
        return InputError(
            f"the runs of {self.label} would not be independent: one run changes {name.removesuffix('.__defaults__')}"
            f"{', in a default argument' if name.endswith('.__defaults__') else ''}, and the next would start from "
            f"that. Set what a run changes on self, in __init__ or reset. For random numbers: {_USE_RNG.lower()}"
        )

    def _drawing(self, module: str) -> InputError:
        return InputError(
            f"{self.label} uses the global generator of {module}, which all runs share and `seed` does not set. "
            f"{_USE_RNG}. SciPy and pandas take it as random_state=rng"
        )


def _entropy(generator: object, default: Any = None) -> Any:
    return getattr(getattr(generator, "seed_seq", None), "entropy", default)


class Watched:
    """An `Actor` for a user's learner, which tells its `OwnRun` what has happened."""

    def __init__(self, actor: Any, run: OwnRun) -> None:
        self.actor, self.run = actor, run

    def start(self, engine: Engine, task: Task, diagnosis: Record) -> None:
        self.engine = engine
        self.actor.start(engine, task, diagnosis)
        self.run.after_start(getattr(self.actor, "agent", None), getattr(self.actor, "rng", None))

    def learn(self, play: Callable[[], int] | None) -> None:
        self.actor.learn(play)
        if self.engine.t == self.engine.horizon:
            self.run.finish()

    def latest(self) -> Planned:
        return self.actor.latest()


def independent_actor(learner: Learner, stream: Array) -> Actor:
    """A learner's `actor`, watched if it is a user's subclass. A `Custom` learner watches the object that it holds."""
    if is_ours(type(learner)):
        return learner.actor(stream)
    run = OwnRun(learner, learner.spec, stream)
    return Watched(run.agent.actor(stream), run)
