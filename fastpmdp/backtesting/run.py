"""`backtest`: from a series and a device to a policy, and what it earned on later rows. See docs/backtest.md."""

import datetime as dt
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from ..arrays import Array
from ..inputs import checks, memory
from ..inputs.advice import option
from ..inputs.checks import InputError
from ..logs import calendar
from ..logs.period import checked_period
from ..logs.timeline import Timeline, TimeOptions, timeline_of
from ..mdp import arrays
from ..tables import labels, series
from ..tables.clocks import refuse_unread_counter
from ..tables.roles import Columns
from ..tables.table import Table, naming, report
from ..tables.times import is_dated
from . import devices
from .devices import Device
from .fitting import Candidate, Seasons, day_shown
from .replay import Scenario
from .result import Backtest

LEVELS = 11
MEMORIES = (math.inf, 4.0, 1.0)
SCHEDULES = [Candidate(LEVELS, periods, reacts=False) for periods in MEMORIES]
CANDIDATES = SCHEDULES + [Candidate(LEVELS, periods, reacts=True) for periods in MEMORIES]  # the simplest wins a tie
FIXED = Candidate(1, math.inf, reacts=False)

TRAINING_PERIODS = 4  # the fewest: two for the first fit, and two on which to choose a candidate
TEST_SHARE = 1 / 3  # of the rows, if no time is given

# The work of a fit, in units of about 0.1 µs: a row or an entry of the device's table is 1.
_WORK_A_PHASE = 500
_WORK_A_FIT = 5000
MAX_WORK = 2 * 10**10
_BYTES_AN_ENTRY = 160


def backtest(
    series: Any,
    device: Device | str,
    test_from: Any = None,
    column: str | None = None,
    period: int | None = None,
    refit: float = 1,
    *,
    every: calendar.Every = None,
    columns: Columns | None = None,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    progress: bool = True,
) -> Backtest:
    """Fit a periodic MDP to the earlier rows of a series, and play its best policy on the later ones.

    No action depends on a later value. How to fit is chosen on the training rows alone.

    Parameters
    ----------
    series : path, pandas Series, DataFrame or array
        Prices, demands or inflows, with their times. A file may be CSV, Excel or Parquet.
    device : Device or str
        What is controlled: a `Device`, or a spec such as "storage:capacity=4", "inventory" or "module:name".
    test_from : str, datetime or int, optional
        The time at which the test rows begin, or their first step if the series has no dates. By default they are
        the last third. Four periods must come before them, and one after.
    column : str, optional
        The column of values, if there are several.
    period : int, optional
        The period in steps. By default it is a week for steps of up to a day, and a year for months.
    refit : int, default 1
        After how many periods the model is fitted again, to all rows so far. `math.inf` fits once.
    every, columns, timezone, dayfirst : optional
        How to read the series, as for `estimate_model`.
    progress : bool, default True
        Show a bar on a terminal, if the work takes more than two seconds.

    Returns
    -------
    Backtest
        With `reward`, `fixed`, `refitted`, `foresight`, their margins, `policy`, `act`, `log` and `notes()`.

    Examples
    --------
    >>> test = fp.backtest([10, 50] * 30, "storage:capacity=1,efficiency=0.8", period=2)
    >>> test
    Backtest(reward=15, fixed=15, refitted=15, foresight=15, margin=0)
    >>> test.act(60, state=0, value=10)
    'buy 1'
    """
    device = devices.make(device)
    given = checked_period(period)
    refit = math.inf if isinstance(refit, float) and refit == math.inf else checks.whole("refit", refit)
    progress = checks.flag("progress", progress)
    read = read_series(
        series, column, every=every, columns=columns, timezone=timezone, dayfirst=dayfirst, wanted=device.wants
    )
    period = _period(read.time, given)
    test = _test_rows(read.time, period, test_from)
    trial = range(test.start // 2, test.start)
    _require_every_phase(read.time, period, trial.start)
    problem = Scenario(device, read.time.clock, read.values, _seasons(read, period, test.start))
    fits = len(CANDIDATES) * len(problem.stretches(trial, refit)) + 2 * len(problem.stretches(test, refit)) + 1
    _require_time_and_room(problem, fits, refit)
    device.require_entrywise(problem.clock % problem.cycle.period, problem.values)

    ranks = problem.ranks(test.start)
    with tqdm(total=fits, unit=" fits", delay=2, leave=False, disable=None if progress else True) as bar:
        scores = {each: problem.replay(trial, each, refit, ranks, bar.update).reward.mean() for each in CANDIDATES}
        chosen, schedule = (max(among, key=scores.__getitem__) for among in (CANDIDATES, SCHEDULES))
        plans = {"reward": (chosen, refit), "fixed": (FIXED, math.inf), "refitted": (schedule, refit)}
        replays = {plan: problem.replay(test, *plan, ranks, bar.update) for plan in dict.fromkeys(plans.values())}
    earned = {name: replays[plan].reward for name, plan in plans.items()}
    earned["foresight"] = problem.foresight(test, ranks)
    last = problem.fit(test.stop, chosen, ranks)
    return Backtest(problem, read.time, test, refit, scores, chosen, schedule, replays[chosen, refit], earned, last)


@dataclass(frozen=True)
class TimeSeries:
    """`values` [T] in time order, with their steps in `time`. Rows without a value are left out."""

    time: Timeline
    values: Array


def read_series(
    source: Any,
    column: str | None = None,
    every: calendar.Every = None,
    columns: Columns | None = None,
    timezone: str | dt.tzinfo | None = None,
    dayfirst: bool | None = None,
    wanted: str | None = None,
) -> TimeSeries:
    """The series in a file, a pandas Series, a DataFrame, a dict or a list. The options are those of a log.

    `column` holds the values. Without it, `wanted`, which is "price" or "demand", chooses among several by name.
    """
    with naming(source, "the series"):
        if column is not None:
            columns = {**(columns or {}), "value": column}
        rows = series.find(source, wanted, columns)
        if "time" in rows:
            series.refuse_stacked(rows)
            if "time" not in (columns or {}) and _goes_round(rows):
                del rows.roles["time"]
        if "time" not in (columns or {}) and not {"time", "step"} & set(rows.roles):
            refuse_unread_counter(rows)
        values = rows.numbers("value", may_be_missing=True)
        empty = np.isnan(values)
        if empty.all():
            raise InputError("the value is empty in every row")
        first_empty = rows.where(int(empty.argmax()))
        if "time" in rows:  # before the times are read, since an empty row may be an hour that the clocks skipped
            rows, values = rows.only(~empty), values[~empty]
        time = timeline_of(rows, [np.nan_to_num(values)], TimeOptions(every, timezone, dayfirst))
        time = time.only(~np.isnan(values[time.rows]))
        if empty.any():
            time.notes.append(f"Rows without a value were left out: {empty.sum():,}, the first being {first_empty}.")
    report(source, "the series", rows, time.extent())
    return TimeSeries(time, values[time.rows])


def _goes_round(rows: Table) -> bool:
    """Whether the times are names or hours without a date, such as Mon … Sun or 0 … 23, again and again."""
    first, *rest = rows.roles["time"]
    if rest or is_dated(rows, first):
        return False
    return labels.calendar(rows.cell(first, 0)) is not None or 2 * rows.repeats([first]) >= len(rows)


def _period(time: Timeline, period: int | None) -> int:
    """The period that was given, if it fits the series, or else a week or a year."""
    step = time.every
    if period:
        time.require_fit(period)
        return period
    if step is None:
        raise InputError(f"the series has no dates, so give its period in steps, as in {option(period=24)}")
    for steps in (step.per_week, step.per_year):
        if steps and steps > 1:
            return steps
    raise InputError(f"steps of {step} make no week or year, so give the period in steps, as in {option(period=52)}")


def _seasons(read: TimeSeries, period: int, training: int) -> Seasons:
    """The slots in which a fit pools its phases are the steps of a day: by the calendar, or by the training rows."""
    day = read.time.every and read.time.every.per_day
    if not day or period % day:
        day = day_shown(read.time.clock[:training], read.values[:training], period)
    return Seasons(period, day)


def _test_rows(time: Timeline, period: int, test_from: Any) -> range:
    rows = time.clock.size
    training = TRAINING_PERIODS * period
    testing = max(period, 2)
    advice = f"a period is {period:,} steps, and a shorter one needs fewer"
    if rows < training + testing:
        raise InputError(
            f"the series has {rows:,} rows, and a backtest needs at least {training + testing:,}: "
            f"{TRAINING_PERIODS} periods to train on and one to test on ({advice}).{time.if_closed()}"
        )
    if test_from is None:
        return range(max(training, rows - max(testing, int(TEST_SHARE * rows))), rows)

    first = int(np.count_nonzero(time.clock < time.step_of(test_from)))
    if first < training:
        raise InputError(
            f"only {first:,} rows come before test_from {checks.shown(test_from)}, and training needs at least "
            f"{training:,}, which is {TRAINING_PERIODS} periods ({advice})"
        )
    if rows - first < testing:
        raise InputError(
            f"only {rows - first:,} rows come from test_from {checks.shown(test_from)} on, and a test needs at least "
            f"{testing:,} ({advice})"
        )
    return range(first, rows)


def _require_every_phase(time: Timeline, period: int, rows: int) -> None:
    """The first fit, to so many rows, must have a value for every phase."""
    empty = np.flatnonzero(np.bincount(time.clock[:rows] % period, minlength=period) == 0)
    if empty.size:
        names = time.phase_names(period)
        raise InputError(
            f"the first half of the training rows has no value in {empty.size:,} of the {period:,} phases, such as "
            f"{arrays.label(names[empty[0]] if names else empty[0])}. It needs more rows or a shorter period."
            + time.if_closed()
        )


def _require_time_and_room(problem: Scenario, fits: int, refit: float) -> None:
    period = problem.cycle.period
    states = len(problem.device.states)
    actions = len(problem.device.actions)
    rows = problem.values.size
    entries = period * LEVELS * states * actions
    what = f"a backtest of {rows:,} rows with {period:,} phases, {states:,} states and {actions:,} actions"
    memory.require(_BYTES_AN_ENTRY * entries + 12 * rows * states, what)

    work_a_fit = rows + entries + _WORK_A_PHASE * period + _WORK_A_FIT
    if fits * work_a_fit > MAX_WORK:
        enough = math.ceil(1.1 * refit * fits * work_a_fit / MAX_WORK) if math.isfinite(refit) else None
        advice = f"give {option(refit=enough)} or more, or " if enough else "give "
        raise InputError(f"{what} would need {fits:,} fits, and over half an hour; {advice}fewer states or rows")
