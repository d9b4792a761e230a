"""How long a run will take, from a *trial*: its start, played until a cap on the processor time.

A trial notes its time as it goes. If it is cut short, the rest follows from how that time grew:

- Time that goes to steps grows in proportion to t.
- Time that goes to episodes follows their number, which may grow like log t, √t or t, and often shows which only
  beyond the trial's reach. So they are counted in a *pilot*: the same learner to the same horizon on a tiny model,
  where it gets much further.
- That time grows at least like a power of log t, since episodes grow dearer.
"""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import models
from ..arrays import Array
from ..inputs.checks import InputError
from ..jit.interrupts import BETWEEN_POLLS
from ..jit.stopwatch import working_seconds
from ..learners import Learner
from ..simulation.outside import Watch
from ..simulation.probes import TURN
from ..simulation.runs import Run, Runner
from ..simulation.setup import Setup, checkpoint_times

_LEAST_GAP, _GAP_SHARE = 2e-4, 0.03  # between two notes: in seconds, and as a share of the time so far
_QUICK = 0.01  # seconds. A quicker run is played again, since the first in a process is slower by some milliseconds
_REPEATS = 5
_PILOT_SECONDS = 0.04

_WINDOW = 4.0  # the latest pace is that since t was so many times smaller
_USUAL_STEP, _SLOWEST_STEP = 1e-8, 2e-7  # seconds, in the step engine
_EASING = 30.0  # a stepping run's pace eases until t is so many times larger
_LOG_OFFSET, _LOG_POWER = 3.0, 2.5  # fitted to six learners on six models
_EPISODE_WINDOW = 16.0  # as `_WINDOW`, and wider since episodes may be few
_DEAREST = 2.0  # times their mean so far: dearer episodes are a passing stage of learning
_SUSTAINED = 0.3  # an exponent of the episodes in t that no logarithm keeps up
# Leaps do not pay on some chains. Such a run shows it by an exponent near 1 at more than so many steps a node.
_LINEAR, _LINEAR_WINDOW, _LONG_STEPPING = 0.85, 100.0, 1e4


class _Stop(Exception):
    """Ends a trial."""


class Curve(NamedTuple):
    """Something that grows in a run: `values` [k] after `steps` [k], which rise."""

    steps: Array
    values: Array

    def at(self, t: float) -> float:
        return float(np.interp(t, self.steps, self.values))

    def in_proportion_until(self, t: float) -> "Curve":
        return Curve(np.append(self.steps, t), np.append(self.values, self.values[-1] * t / self.steps[-1]))

    def exponent(self, window: float) -> float:
        """In t, from 0 to 1, since t was `window` times smaller. What came before the first step does not count."""
        early, late = self.at(self.steps[-1] / window) - self.values[0], self.values[-1] - self.values[0]
        return min(1.0, math.log(late / early, window)) if early > 0 else 1.0


class _Notes:
    """Plays one run for at most about `cap` seconds, and notes its steps, seconds and episodes."""

    def __init__(self, runner: Runner, seed: int, cap: float) -> None:
        self.cap = cap
        self.rows: list[tuple[int, float, int]] = []
        self.operations = 1
        self.run = Run(runner, seed, 0, self._watch)
        self._note()
        with contextlib.suppress(_Stop):
            self.run.play()
        del self.run  # which refers to this object, and so would wait for the garbage collector

    def _note(self) -> None:
        """Kernels call back too rarely for a short trial, so bring the next call forward."""
        engine, seconds = self.run.engine, working_seconds() - self.run.began
        is_soon = bool(self.rows) and seconds - self.rows[-1][1] < max(_LEAST_GAP, _GAP_SHARE * seconds)
        self.operations = min(2 * self.operations, BETWEEN_POLLS) if is_soon else max(1, self.operations // 2)
        engine.interrupts.done[0] = BETWEEN_POLLS - self.operations
        self.rows.append((engine.t, seconds, int(engine.terms["episode"])))

    def _watch(self, steps: int) -> None:
        self._note()
        if self.rows[-1][1] > self.cap:
            raise _Stop

    def curves(self) -> tuple[Curve, Curve]:
        """Of the seconds and of the episodes. A run that has made no step counts as having made one."""
        steps, seconds, episodes = np.array(self.rows, float).T
        steps[-1] = max(steps[-1], 1)
        is_last = np.append(np.diff(steps) > 0, True)
        return Curve(steps[is_last], seconds[is_last]), Curve(steps[is_last], episodes[is_last])


def _pilot(learner: Learner, horizon: int) -> Curve:
    """The episodes of a built-in learner on a tiny model."""
    setup = Setup(models.cosine(2), learner, checkpoint_times(1, horizon), "auto")
    return _Notes(Runner(setup), 0, _PILOT_SECONDS).curves()[1]


@dataclass(frozen=True)
class Trial:
    """seconds: as the run went. episodes: those of its pilot, if it has one, and else its own. None if it has none.

    changes: the steps after which the model changes. nodes: the (phase, state) of its chain.
    """

    seconds: Curve
    episodes: Curve | None
    changes: tuple[int, ...]
    nodes: int
    leaps: bool

    @property
    def reached(self) -> float:
        """The steps that it made."""
        return float(self.seconds.steps[-1])

    @property
    def spent(self) -> float:
        return float(self.seconds.values[-1])

    def seconds_until(self, horizon: int) -> float:
        """What the run takes to make so many steps."""
        if horizon <= self.reached:
            return self.seconds.at(horizon)
        if self.episodes is None or self._is_stepping():
            return self._by_steps(horizon)
        seconds = self._by_logarithm(horizon)
        if not self.leaps or self.changes or self.episodes.exponent(_EPISODE_WINDOW) > _SUSTAINED:
            seconds = max(seconds, self._by_episodes(self.episodes, horizon))
        return seconds if self.leaps else seconds + _USUAL_STEP * (horizon - self.reached)

    def _is_stepping(self) -> bool:
        """Whether its time now goes to steps, and not to episodes."""
        if self.leaps:
            return self.reached > _LONG_STEPPING * self.nodes and self.seconds.exponent(_LINEAR_WINDOW) > _LINEAR
        earlier = self.reached / _WINDOW
        return self.spent - self.seconds.at(earlier) < _SLOWEST_STEP * (self.reached - earlier)

    def _by_steps(self, horizon: int) -> float:
        """The time grows like t^β for a while, and then at a constant pace."""
        power = self.seconds.exponent(_WINDOW)
        start = self.seconds.values[0]
        eased = min(horizon, _EASING * self.reached)
        seconds = (self.spent - start) * (eased / self.reached) ** power
        return float(start + seconds * (1 + power * (horizon / eased - 1)))

    def _by_logarithm(self, horizon: int) -> float:
        """The time grows like (c + ln(1 + t/nodes))^p."""
        now, last = (_LOG_OFFSET + math.log1p(t / self.nodes) for t in (self.reached, horizon))
        return self.spent * (last / now) ** _LOG_POWER

    def _by_episodes(self, episodes: Curve, horizon: int) -> float:
        """Each episode or change to come takes as long as the latest ones did."""
        power = episodes.exponent(_EPISODE_WINDOW)

        def count(t: float) -> float:
            growth = max(1.0, t / episodes.steps[-1]) ** power if power > _SUSTAINED else 1.0
            return episodes.at(t) * growth + int(np.searchsorted(self.changes, t))

        earlier = self.reached / _EPISODE_WINDOW
        then, now, last = map(count, (earlier, self.reached, horizon))
        latest = (self.spent - self.seconds.at(earlier)) / max(1.0, now - then)
        return self.spent + min(latest, _DEAREST * self.spent / max(1.0, now)) * (last - now)


def play_trial(setup: Setup, seed: int, cap: float, pilots: dict[tuple[str, int], Curve]) -> Trial:
    """Run 0, for at most about `cap` seconds. `pilots` keeps those played, by learner and horizon."""
    runner, code = Runner(setup), setup.learner.code()
    # What a user's learner changes outside itself must not pass for an edit when it is swept afterwards.
    with TURN, Watch(code, Path.cwd()) if code else contextlib.nullcontext():
        seconds, episodes = _Notes(runner, seed, cap).curves()
        is_whole = seconds.steps[-1] == setup.horizon
        if is_whole and seconds.values[-1] < min(_QUICK, cap / _REPEATS):
            usual = runner.play(seed, range(_REPEATS))["seconds"][1:].mean()
            seconds = Curve(seconds.steps, np.minimum(seconds.values, usual))
            seconds.values[-1] = usual
    if setup.needs.stepwise:
        return Trial(seconds, None, setup.changes, setup.nodes, setup.leaps)
    if not is_whole and not code:
        with contextlib.suppress(InputError):  # a fixed policy fits its own model alone
            key = setup.learner.spec, setup.horizon
            episodes = pilots[key] = pilots.get(key) or _pilot(setup.learner, setup.horizon)
    restart, _, window = setup.forgetting
    cycle = restart if isinstance(restart, int) else window
    if cycle and cycle < episodes.steps[-1] < setup.horizon:  # the episodes now come round again and again
        episodes = episodes.in_proportion_until(setup.horizon)
    return Trial(seconds, episodes, setup.changes, setup.nodes, setup.leaps)
