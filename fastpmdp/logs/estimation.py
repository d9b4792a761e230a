"""From a log of steps to a period, a model, and what that model's best policy earns on steps it has not seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array, frozen
from ..exact.optimum import solve
from ..inputs import checks
from ..inputs.advice import option
from ..inputs.checks import InputError
from ..mdp.arrays import Names, numbers
from ..mdp.model import PeriodicMDP
from ..mdp.policies import Policy, labelled
from . import calendar, counting, off_policy, reading
from .counting import Counted
from .off_policy import Judgement
from .period import MAX_PERIOD, PeriodSearch, checked_period
from .reading import Log
from .steps import Steps

FEW_VISITS = 5
FEWEST_HELD_OUT = 5  # steps in the later half, for it to judge anything


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A model counted from a log.

    Attributes
    ----------
    model : PeriodicMDP
        The frequencies of next states and of rewards. A pair that the log says nothing of is not allowed.
    period : int
        The model's period N.
    held_out : Judgement or None
        What the best policy of the log's first half earns on the second, as `judge` gives it. Quote this, and not
        the model's own best gain, which favours pairs that were lucky. None if the log is too short.
    visits : int[N, S, A]
        The logged steps of each pair.
    evidence : dict
        For each candidate period a score, in nats against period 1. The highest wins.
    policy : Policy, float[N, S, A]
        How often the log took each action: the rule followed so far. Zeros where it has no step.
    every : str or None
        The length of a step, such as "1h", if the log has time stamps.
    columns : dict
        The column that each role was read from.
    """

    model: PeriodicMDP
    visits: Array
    every: str | None
    columns: Mapping[str, Any]
    _search: PeriodSearch
    _hold_out: Callable[[], Judgement | None]
    _notes: tuple[str, ...]

    @property
    def period(self) -> int:
        return self.model.period

    @property
    def evidence(self) -> dict[int, float]:
        return self._search.evidence

    @property
    def policy(self) -> Policy:
        return labelled(self.model, self.visits / np.maximum(self.visits.sum(axis=2, keepdims=True), 1))

    @cached_property
    def held_out(self) -> Judgement | None:
        return self._hold_out()

    def notes(self) -> list[str]:
        """What to know before trusting the model: a doubtful period, thin data, and rows that were left out."""
        return [*self._search.doubts(), *self._notes]

    def __repr__(self) -> str:
        return f"Estimate({self.model}, steps={self.visits.sum()}, notes={len(self.notes())})"


def estimate_model(
    log: reading.Source,
    period: int | str | None = None,
    max_period: int | None = None,
    every: calendar.Every = None,
    columns: reading.Columns | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    share: bool = False,
) -> Estimate:
    """Find the period of logged steps, and count a model from them.

    p_n(s' | s, a) is the share of the steps from (n, s, a) that led to s'. Such a step pays as the logged ones did,
    with their mean and their noise.

    Parameters
    ----------
    log : path, DataFrame or dict of columns
        A CSV, Excel or Parquet file, or a table. It has the columns `state`, `action` and `reward`, and perhaps
        `next_state`, `run`, `done`, and `step`, `phase` or `time`. See docs/log-files.md.
    period : int, optional
        The period in steps. By default, or if it is "unknown", it is found from the log.
    max_period : int, optional
        The longest period to consider. By default, as long as the log can support, up to 10,080.
    every : str, optional
        The length of a step, such as "15min", "1h", "1month" or "1h on Mon-Fri 09:00-17:00". By default, the times'
        usual spacing, at the hours and on the days that habitually have rows.
    columns : dict, optional
        The column of each role, such as `{"time": ["date", "hour"], "reward": "takings"}`. By default, columns are
        known by their names.
    timezone : str, optional
        The clock that phases follow, such as "Europe/Berlin". By default, the clock as it is written.
    dayfirst : bool, optional
        Whether 01/02/2025 is in February. By default the dates must show it.
    share : bool, default False
        Let each phase borrow the steps of its neighbours, as far as that predicts them better. A state and action
        that were logged in any phase are then allowed in all.

    Returns
    -------
    Estimate
        With `model`, `period`, `held_out`, `visits`, `evidence`, `policy`, `columns` and `notes()`.

    Examples
    --------
    >>> log = {"state": ["on"] * 60, "action": ["sell"] * 60, "reward": [1, 1, 4] * 20}
    >>> estimate = fp.estimate_model(log)
    >>> estimate.period, estimate.model.rewards.ravel().tolist(), round(estimate.held_out.gain, 1)
    (3, [1.0, 1.0, 4.0], 2.0)
    """
    given = checked_period(period)
    share = checks.flag("share", share)
    if max_period is not None:
        max_period = checks.whole("max_period", max_period, high=MAX_PERIOD)
        if given and given > max_period:
            raise InputError(f"period {given} is above max_period {max_period}")

    with reading.naming_log(log):
        read = reading.read(log, every=every, columns=columns, timezone=timezone, dayfirst=dayfirst)
        steps = read.steps()
        search = PeriodSearch(read, steps, given, max_period)
        phases = read.time.phase_names(search.period) or numbers(search.period)
        names = {"phase": phases, "state": read.states, "action": read.actions}
        counted = counting.count(steps, names, share, read.time.if_closed)

    notes = (*_thin(counted, share), *_losses(read, counted), *read.time.notes)
    hold_out = partial(_held_out, read, steps, names, share)
    length = None if read.time.every is None else str(read.time.every)
    return Estimate(counted.model, frozen(counted.visits), length, read.columns, search, hold_out, notes)


def _first_half(log: Log) -> Array:
    """bool[T]: the steps before the middle date or, without dates, before the middle row."""
    when = np.arange(log.reward.size) if log.time.times is None else log.time.times
    middle = when.size // 2
    return when < np.partition(when, middle)[middle]


def _held_out(log: Log, steps: Steps, names: Names, share: bool) -> Judgement | None:
    is_early = _first_half(log)
    late = steps[~is_early]
    period = len(names["phase"])
    if not is_early.any():
        return None
    try:
        policy = np.asarray(solve(counting.count(steps[is_early], names, share).model).policy)
        found = off_policy.judge_steps(late, 1.0 * (policy[late.clock % period, late.state] == late.action), period)
    except InputError:  # a half that never comes back to a state
        return None
    return found if found.steps >= FEWEST_HELD_OUT and np.isfinite(found.margin) else None


def _thin(counted: Counted, share: bool) -> list[str]:
    model, visits, _ = counted
    notes = []
    rests_on = np.broadcast_to(visits.sum(axis=0), visits.shape) if share else visits
    few = model.allowed & (rests_on < FEW_VISITS)
    if few.any():
        fewest = np.unravel_index(np.where(few, rests_on, FEW_VISITS).argmin(), visits.shape)
        advice = "" if share or model.period == 1 else f" With {option(share=True)}, phases borrow from others."
        notes.append(
            f"{few.sum():,} of {model.allowed.sum():,} pairs rest on fewer than {FEW_VISITS} visits, such as "
            f"{model.place(fewest)} on {rests_on[fewest]}. The best policy will favour those that were lucky, so go "
            f"by the held-out gain and not by the model's.{advice}"
        )
    borrowed = model.allowed & (visits == 0)
    if borrowed.any():
        notes.append(
            f"{borrowed.sum():,} of {visits.size:,} pairs were never seen, and rest on other phases alone, such as "
            f"{_first(model, borrowed)}. If an action is impossible in some phases, the model does not know it."
        )
    unseen = ~model.allowed
    if unseen.any():
        notes.append(
            f"{unseen.sum():,} of {visits.size:,} pairs were never seen and are not allowed, "
            f"such as {_first(model, unseen)}."
        )
    return notes


def _first(model: PeriodicMDP, pairs: Array) -> str:
    return model.place(np.unravel_index(pairs.argmax(), pairs.shape))


def _losses(log: Log, counted: Counted) -> list[str]:
    notes = []
    known = log.next_state >= 0
    lost = known & ~counted.kept
    if lost.any():
        step = int(lost.argmax())
        end = counted.model.place([(log.time.clock[step] + 1) % counted.model.period, log.next_state[step]])
        notes.append(
            f"{lost.sum():,} of {lost.size:,} steps were left out, because the log shows no way on or back from where "
            f"they lead. The first is {log.where(step)}, to {end}. "
            "If such states are a real risk, the model is too hopeful."
        )
    ends_a_run = np.r_[np.diff(log.time.run) != 0, True]
    if (~known & ~ends_a_run).any():
        notes.append(f"{(~known).sum():,} steps were left out, because their next state is unknown.")
    return notes
