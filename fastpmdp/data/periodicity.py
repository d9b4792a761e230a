"""Choosing a log's period: which candidates it can support, which wins, and what is in doubt."""

import math
from functools import cached_property

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from . import periods
from .reading import Log
from .steps import Steps

MAX_PERIOD = 10**6
LONGEST_DEFAULT = 10_080  # a week of minutes
REPEATS = 3  # of a period, and of each (phase, state), for a log to support it
CLEAR = math.log(20)  # a lead in score that leaves no doubt
STEPS_PER_PAIR = 100  # with fewer, finding no period is no sign that there is none


def checked(period: int | str | None) -> int | None:
    """A user's period, or None if it is to be found."""
    if period is None or (isinstance(period, str) and period == "unknown"):
        return None
    if isinstance(period, str):
        raise InputError(f'period must be a whole number or "unknown", not {checks.shown(period)}')
    return checks.whole("period", period, high=MAX_PERIOD)


class Search:
    """The period of a log's steps, up to `largest`. One that is `given`, or that a phase column gives, is kept.

    The candidates are weighed only when something depends on them, since that takes as long as all the rest.
    """

    def __init__(self, log: Log, steps: Steps, given: int | None = None, largest: int | None = None) -> None:
        if given:
            log.time.require_fit(given)
        labelled = len(log.time.phases)
        if labelled:
            given = given or labelled
            if labelled % given:
                raise InputError(f"its phase column has {labelled} phases, which does not fit period {given}")
            largest = labelled
        elif largest is None:
            span = int(np.ptp(steps.clock)) + 1
            supported = min(span // REPEATS, len(steps) // (REPEATS * len(log.states)), LONGEST_DEFAULT)
            largest = max(supported, given or 1)
        self.log = log
        self.steps = steps
        self.given = given
        self.largest = largest

    @cached_property
    def _weighed(self) -> periods.Evidence:
        return periods.weigh(_one_at_a_time(self.log, self.steps), self.largest)

    @cached_property
    def evidence(self) -> dict[int, float]:
        """The score of each candidate."""
        labelled = len(self.log.time.phases)
        scores = enumerate(self._weighed.scores.tolist(), 1)
        return {period: score for period, score in scores if not labelled or labelled % period == 0}

    @property
    def best(self) -> int:
        return max(self.evidence, key=self.evidence.__getitem__)

    @property
    def period(self) -> int:
        return self.given or self.best

    def doubts(self) -> list[str]:
        """What speaks against `period`, in words."""
        if self.given is None:
            return _doubts(self.log, self._weighed, self.evidence, self.best)
        if self.given % self.best and self.evidence[self.best] - self.evidence[self.given] > CLEAR:
            return [f"Period {self.given} is in doubt: the log points to period {self.best}."]
        return []


def _one_at_a_time(log: Log, steps: Steps) -> Steps:
    """One step for each time and pair. Units that run side by side share their luck, which is no sign of a period."""
    side_by_side = log.time.every is not None or "step" not in log.columns
    if not side_by_side or (np.diff(steps.clock) >= 0).all():
        return steps
    order = np.lexsort((steps.action, steps.state, steps.clock))
    keys = np.array([steps.clock, steps.state, steps.action])[:, order]
    first = np.r_[True, np.diff(keys).any(axis=0)]
    return steps[np.sort(order[first])]


def _doubts(log: Log, weighed: periods.Evidence, evidence: dict[int, float], best: int) -> list[str]:
    largest = len(evidence)
    doubts = []
    both = math.lcm(weighed.of_rewards, weighed.of_transitions)
    second = max((period for period in evidence if period != best), key=evidence.__getitem__, default=None)
    if both > largest:
        doubts.append(
            f"The period is in doubt: rewards repeat every {weighed.of_rewards} steps and transitions every "
            f"{weighed.of_transitions}, which needs period {both}, but only periods up to {largest} were tried."
        )
    elif second is not None and evidence[best] - evidence[second] < CLEAR:
        doubts.append(f"The period is in doubt: {second} fits almost as well as {best}.")

    if best == 1:
        rows = log.reward.size
        if rows < STEPS_PER_PAIR * len(log.states) * len(log.actions):
            doubts.append(
                f"The period is in doubt: {rows:,} steps are too few to show a weak or a long one, so 1 was taken."
            )
        else:
            doubts.append(f"No period up to {largest:,} shows in the log, so the model is stationary.")
    return doubts
