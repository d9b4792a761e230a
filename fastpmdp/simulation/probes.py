"""Checking a user's learner by replaying it. A run is a function of its seed, or else something is wrong.

A *probe* is a short run of the learner on its own model. It steps, has a fixed seed, and is told the true horizon.

- Before any run, probe 0 is played twice, the second time with probe 1 between its start and its steps.
- After the first runs it is played once more.
- If those runs have changed anything outside the learner, the first of them is also played again, in full, with
  the shared numbers that add up scrambled.

A learner whose replay differs is refused. One that changes anything shared, if only a log, plays one run at a time.
"""

import contextlib
import copy
import functools
import hashlib
import json
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from ..arrays import Array, frozen
from ..inputs import checks
from ..inputs.checks import InputError
from ..jit.digest import GIVEN, NUMPYS_GENERATOR, PYTHONS_GENERATOR, Digest, hashed
from ..learners.user import LATE_SEEDS
from . import outside
from .outside import Inputs, Watch
from .result import PER_RUN
from .runs import Run, Runner
from .setup import Setup

INPUTS = "inputs"
"""A further per-run array in a sweep: as JSON, the `Inputs` that the runs have read beyond those of the probe."""
TURN = threading.RLock()
"""Held by whatever may change the variables that the runs of a user's learner share."""

_SEED = 2**127 + 1  # of the probes, which nobody's runs are likely to have
_AGENT_STEPS, _PLANNED_STEPS, _EPISODES = 1000, 100_000, 32  # the limits of a probe
_USE_RNG = "draw from `rng`, the run's own generator, which reset, plan and act are given"

# A table that all runs share may settle, after which replays agree. So a refusal stands until the learner is edited.
_refusals: dict[str, str] = {}
_done: set[tuple[str, int, str]] = set()  # (runner, process, check) for what is checked only once


class Probe(NamedTuple):
    """What a learner did in probe 0, as a digest, and what it reads in every run. folder: where paths start."""

    actions: str
    inputs: Inputs
    folder: Path
    failure: str = ""  # why there are no actions

    def digest(self) -> str:
        """Files count by their content, wherever they lie."""
        return hashed((self.actions, sorted(map(str, self.inputs.values()))))


class _Enough(Exception):
    """Ends a probe."""


class _ShortRun:
    """One probe, of at most so many steps and episodes. It is its own run's `Observer`."""

    def __init__(self, runner: Runner, index: int, steps: int, episodes: int) -> None:
        short = copy.copy(runner)
        short.settings = runner.settings._replace(times=frozen([steps], np.int64), leaps=False)
        self.run = Run(short, _SEED, index, logged=True)
        self.most_episodes, self.episodes = episodes, 0
        self.hash = hashlib.sha256()

    def planned(self) -> None:
        engine = self.run.engine
        self.episodes += 1
        self.hash.update(np.append(engine.order.policy, engine.t).astype("<i8").tobytes())
        if self.episodes == self.most_episodes:
            raise _Enough

    def played(self) -> None:
        pass

    def actions(self) -> str:
        """Play it, and return a digest of its policies and steps."""
        with contextlib.suppress(_Enough):
            self.run.play(self)
        engine = self.run.engine
        self.hash.update(engine.path.entry[: engine.t].astype("<i8").tobytes())
        return self.hash.hexdigest()


def _global_generators(digest: Digest) -> dict[str, object]:
    """NumPy's is always watched, since SciPy and pandas draw from it without a mention in the user's code."""
    state = NUMPYS_GENERATOR.get_state(legacy=False)["state"]
    states: dict[str, object] = {"numpy.random": [np.asarray(part).tobytes() for part in state.values()]}
    if digest.uses_pythons_generator:
        states["random"] = PYTHONS_GENERATOR.getstate()
    return states


class ProbedRunner(Runner):
    """A `Runner` for a user's learner. Making it and `play` raise an InputError if runs would not be independent.

    probe: what the learner did here. alone: its runs must take turns.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.label = setup.learner.spec
        self.token = uuid.uuid4().hex
        self.folder = setup.probe.folder if setup.probe else Path.cwd()
        self.late_seeds: dict[tuple[int, ...], set[str]] = {}
        with TURN:
            self._examine(setup.probe)

    def _is_first(self, check: str) -> bool:
        """Whether this process has yet to make a check. joblib may send it the same runner many times."""
        mark = self.token, os.getpid(), check
        is_first = mark not in _done
        _done.add(mark)
        return is_first

    def _probe(self) -> _ShortRun:
        most = _AGENT_STEPS if self.setup.needs.stepwise else _PLANNED_STEPS
        return _ShortRun(self, 0, min(self.setup.horizon, most), _EPISODES)

    def _examine(self, expected: Probe | None) -> None:
        self._is_first("examine")
        digest = Digest(*self.setup.learner.code())
        if self.setup.probe:  # a sweep must see each file being read, and its workers start without caches anyway
            for function in digest.caches:
                function.cache_clear()
        code = self.identity = outside.original_digest(digest)
        seeds: dict[tuple[int, ...], set[str]] = {}
        with self._watched(seeds, digest) as first:
            short = self._probe()
            actions = short.actions()
        with self._watched(seeds, first.after) as second:
            again = self._probe()
            # One step and one episode fewer, so that a shared counter has moved on by an odd number.
            _ShortRun(self, 1, max(1, short.run.engine.t - 1), max(1, short.episodes - 1)).actions()
            is_disturbed = again.actions() != actions
        second.forget_inputs()

        self.identity = hashed((code, sorted(second.inputs.items())))
        if self.identity in _refusals:
            raise InputError(_refusals[self.identity])
        self.probe = Probe(actions, second.inputs, self.folder)
        self.read_once = {name: then for name, then in first.inputs.items() if name not in second.inputs}
        self.probes_keep_generators = bool(seeds)
        if is_disturbed:  # by the other probe alone, as when `reset` refills a shared table, or by any earlier run?
            for _ in range(2):  # for a counter, one of the two is an odd number of runs later
                self._repeat_probe(first, second)
        self.alone = is_disturbed or bool(second.rewritten) or outside.is_shared(second.after)
        if expected and expected.failure:
            raise InputError(f"{self.label} plays here, but failed where the sweep began: {expected.failure}")
        if expected and expected.digest() != self.probe.digest():
            raise self._mismatch(expected.inputs, self.probe.inputs)

    @contextlib.contextmanager
    def _watched(self, seeds: dict[tuple[int, ...], set[str]], before: Digest | None = None) -> Iterator[Watch]:
        """Watch some runs, and then check the generators. `seeds` gathers those that the runs make as they go."""
        watch = Watch(self.setup.learner.code(), self.folder, before)
        states = _global_generators(watch.before)
        token = LATE_SEEDS.set(seeds)
        try:
            with watch:
                yield watch
        finally:
            LATE_SEEDS.reset(token)
        for module, state in _global_generators(watch.before).items():
            if state != states[module]:
                self._refuse(
                    f"{self.label} uses the global generator of {module}, which all runs share and `seed` does not "
                    f"set; {_USE_RNG}. SciPy and pandas take it as random_state=rng"
                )
        if len(seeds) > 1 and set.intersection(*list(seeds.values())):
            self._refuse(
                f"{self.label} makes a generator in the course of a run, which gives every run the same draws; "
                f"{_USE_RNG}"
            )

    def _repeat_probe(self, *earlier: Watch) -> Watch:
        with self._watched({}) as watch:
            is_same = self._probe().actions() == self.probe.actions
        watch.forget_inputs()
        if not is_same:
            self._refuse_sharing(*earlier, watch)
        return watch

    def play(
        self,
        seed: int,
        indices: Sequence[int],
        watch: Callable[[int], object] = bool,
        enough: Callable[[], bool] = bool,
    ) -> dict[str, Array]:
        if self._is_first("examine"):
            with TURN:
                self._examine(self.probe)
        with TURN if self.alone else contextlib.nullcontext():
            with self._watched(self.late_seeds) as seen:
                arrays = super().play(seed, indices, watch, enough)
            if any(self.probe.inputs.get(name, then) != then for name, then in seen.inputs.items()):
                raise self._mismatch(self.probe.inputs, self.probe.inputs | seen.inputs)
            if self._may_share(seen) and self._is_first("replay"):
                self._replay(seen, arrays, functools.partial(super().play, seed, indices[:1], lambda _: watch(0)))
            elif self._is_first("repeat"):
                self._repeat_probe(seen)
        return arrays | self._further_inputs(seen, len(arrays["episodes"]))

    def _replay(self, seen: Watch, arrays: dict[str, Array], play_first: Callable[[], dict[str, Array]]) -> None:
        """Play the first of these runs again, in full."""
        self._is_first("repeat")
        repeated = self._repeat_probe(seen)
        with self._watched({}, repeated.after), outside.scrambled(repeated, lambda: self._probe().actions()):
            try:
                again = play_first()
            except (IndexError, TypeError):  # a log's own index was scrambled, or the log has no room left
                return
        if any(again[name].tobytes() != arrays[name][:1].tobytes() for name in PER_RUN):
            self._refuse_sharing(seen)

    def _may_share(self, seen: Watch) -> bool:
        """Whether these runs did anything that could matter later than a probe reaches."""
        is_unseen = any(variable.digest is None for variable in seen.after.variables.values())
        has_late_generators = bool(self.late_seeds) and not self.probes_keep_generators
        return bool(seen.changed or seen.rewritten) or is_unseen or has_late_generators

    def _further_inputs(self, seen: Watch, runs: int) -> dict[str, Array]:
        inputs = seen.named | outside.kept_inputs(seen.before) | self.read_once | seen.inputs
        further = {name: then for name, then in inputs.items() if name not in self.probe.inputs}
        return {INPUTS: np.full(runs, json.dumps(further).encode())} if further and self.setup.probe else {}

    def _refuse(self, message: str) -> NoReturn:
        _refusals[self.identity] = message
        raise InputError(message)

    def _refuse_sharing(self, *watches: Watch) -> NoReturn:
        labels = [label for watch in watches for label in watch.changed.values() if label != GIVEN]
        labels += [f"the file {path}" for watch in watches for path in watch.rewritten]
        if labels:
            cause = f"A run changes {checks.printable(', '.join(dict.fromkeys(labels)), 200)}"
        else:
            cause = (
                "Look for an array that a cached function returns, a generator outside the object, np.random within "
                "an @njit function, a file, or the clock"
            )
        self._refuse(
            f"the runs of {self.label} would not be independent: the same seed gives different runs. {cause}. Keep "
            f"what a run changes on self, from __init__ or reset on, and {_USE_RNG}"
        )

    def _mismatch(self, expected: Inputs, found: Inputs) -> InputError:
        names = sorted({name for name, _ in expected.items() ^ found.items()})
        cause = f"it finds something else in {', '.join(names)}" if names else "its actions differ"
        return InputError(
            f"{self.label} does not play here and now as it did where the runs were asked for: "
            f"{checks.printable(cause, 200)}. Every worker needs the same files, environment and libraries, unchanged"
        )


def runner_for(setup: Setup) -> Runner:
    """A built-in learner is not probed."""
    return ProbedRunner(setup) if setup.learner.code() else Runner(setup)


def outdated_inputs(records: Array) -> Inputs:
    """The `INPUTS` of a block of runs that have another content here and now, with that."""
    has_any = INPUTS in (records.dtype.names or ())
    return outside.differing(json.loads(records[INPUTS][0])) if has_any else {}
