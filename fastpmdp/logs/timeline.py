"""The rows of a log or a series in time order, without repeats, each with its step and so its phase.

The order of rows is settled here. Which times count as steps is a matter for the calendar.
"""

import dataclasses
import datetime as dt
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs.advice import option
from ..inputs.checks import MAX_HORIZON, InputError, shown
from ..mdp.arrays import numbers
from ..tables import labels
from ..tables.clocks import as_finer, dividers, refuse_wrapping
from ..tables.table import Table
from ..tables.times import (
    DAY,
    HOUR,
    UNIX,
    Hints,
    Stamps,
    is_time_of_day,
    longest_step,
    read_times,
    spelled,
    time_zone,
)
from . import calendar, summer_time
from .calendar import Step

_SHORTEST_SEASON = 14 * DAY  # an offset from UTC that changes sooner is not summer time
_LONGEST_ADVICE = 150  # characters of opening hours that a user may be asked to type
_RESTARTS_SEEN = 0.75  # the share of restarts that must fall in a phase in which some episode starts


@dataclass(frozen=True)
class TimeOptions:
    """The user's `every`, `timezone` and `dayfirst`, and the `phases` of a model that the rows must fit."""

    every: calendar.Every = None
    timezone: str | dt.tzinfo | None = None
    dayfirst: bool | None = None
    phases: Sequence[str] = ()

    def stamps(self, table: Table, run: Array, content: Sequence[Array] = ()) -> Stamps | None:
        """The times in the role `time`, on the clock of `timezone` if there is one. None if they are plain numbers."""
        if is_time_of_day(table, "time"):
            advice = option(columns={"phase": table.name("time")} if "state" in table else {"time": None})
            raise InputError(f"{table.quoted('time')} has times of day but no dates; add them, or give {advice}")
        zone = time_zone(self.timezone)
        is_length = self.every is not None and labels.whole(str(self.every)) is None
        length = calendar.parse_step(self.every).length if is_length else None
        unix = zone is not None if self.every is None else is_length
        found = read_times(table, Hints(self.dayfirst, unix, zone, length))
        return None if found is None else summer_time.resolved(table, found, run, content, zone)


@dataclass
class Timeline:
    """T rows of a table, run by run and in time order.

    Attributes
    ----------
    rows : int[T]
        Their positions in the table.
    run : int[T]
        The unit or episode of each.
    clock : int[T]
        Step numbers. Row k is in phase `clock[k]` mod N.
    follows : bool[T - 1]
        Whether row k + 1 is the step directly after row k.
    times : datetime64[T] or None
        On the local clock, if the rows have time stamps.
    every : Step or None
        The length of a step, with time stamps.
    phases : sequence of str
        The labels of a phase column, which `clock` then indexes.
    """

    rows: Array
    run: Array
    clock: Array
    follows: Array
    times: Array | None = None
    every: Step | None = None
    phases: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    options: TimeOptions = TimeOptions()
    offsets: frozenset[int] = frozenset()  # from UTC, as the stamps have them
    done: Array | None = None  # bool[T], if episodes end
    first_step: int = 0  # what a column of numbers calls the step with `clock` 0

    def only(self, kept: Array) -> "Timeline":
        """The rows that a mask keeps. Nothing follows across one that is left out."""
        at = np.flatnonzero(kept)
        follows = self.follows[at[:-1]] & (np.diff(at) == 1)
        times = None if self.times is None else self.times[at]
        done = None if self.done is None else self.done[at]
        return dataclasses.replace(
            self, rows=self.rows[at], run=self.run[at], clock=self.clock[at], follows=follows, times=times, done=done
        )

    def without(self, left_out: Array, table: Table, kind: str) -> "Timeline":
        """The rows that are not `left_out`, with a note on those of this `kind` that are."""
        if not left_out.any():
            return self
        first = table.where(self.rows[left_out.argmax()])
        self.notes.append(f"Rows {kind} were left out: {left_out.sum():,}, the first being {first}.")
        return self.only(~left_out)

    def running_clock(self) -> Array:
        """Step numbers [T]. Where a column gives only the phase, they count on from one period to the next."""
        if not self.phases:
            return self.clock
        wraps = np.r_[0, np.cumsum(np.diff(self.clock) <= 0)]
        return self.clock + len(self.phases) * wraps

    def extent(self) -> str:
        """The number of rows and their span of time, in words."""
        runs = np.count_nonzero(np.diff(self.run)) + 1
        words = f"{self.rows.size:,} rows" + (f" in {runs:,} runs" if runs > 1 else "")
        if self.times is None:
            return words
        local = self.times.astype(np.int64)
        spaced = f", every {self.every}," if self.every else ""
        return f"{words}{spaced} from {spelled(local.min())} to {spelled(local.max())}"

    def phase_names(self, period: int) -> list[str] | None:
        """The labels of a phase column, or clock times, weekdays or months where they fit the period."""
        if self.phases:
            return list(self.phases) if len(self.phases) == period else None
        return self.every.phase_names(period) if self.every else None

    def phases_among(self, names: Sequence[str]) -> Array:
        """int[T]: each row's index among the phases that the rows were read for. It refuses to guess."""
        if len(names) == 1:
            return np.zeros_like(self.clock)
        if self.phases:
            return self.clock
        if self.times is None or self.every is None or list(names) == numbers(len(names)):
            self.require_fit(len(names), may_change=False)
            return self.clock % len(names)
        inside = np.maximum(self.times.astype(np.int64), self.every.starts(self.clock))  # early stamps were rounded
        return calendar.phases_by_name(inside, self.clock, self.every, names)

    def require_fit(self, period: int, may_change: bool = True) -> None:
        """Refuse a period that does not go round with the rows' own clock."""
        if self.done is not None:
            _require_restarts(self.clock, self.done, period)
        if (step := self.every) is None or not step.may_close:
            return
        if step.miscounts(period):
            cycle = step.per_day if step.per_day and period % (calendar.WEEK // step.length) else step.per_week
            advice = option(period=cycle) if may_change else option(every=str(Step(step.length)))
            problem = f"a step is {step}, so a week is {step.per_week} steps, which does not fit period {period}"
            raise InputError(f"{problem}; give {advice}")
        day = step.per_day
        if may_change and day and period % day and np.ptp(self.clock) > day:
            used = np.count_nonzero(np.bincount(self.clock % day))
            if used > 1 and period % used == 0:
                problem = f"a day is {day} steps of {step}, of which only {used} have rows"
                raise InputError(f"{problem}, so period {period} does not go round with the day.{self.if_closed()}")

    def if_closed(self) -> str:
        """A sentence on how to leave out the times of the week that have no rows, if there are such."""
        if self.every is None or not self.every.may_close:
            return ""
        used = self.every.only(self.every.ticks(self.every.starts(self.clock)))
        if used == self.every or len(str(used)) > _LONGEST_ADVICE:
            return ""
        advice = option(every=str(used), period=used.per_day or used.per_week)
        return f" If it is closed whenever it has no rows, give {advice}"

    def step_of(self, time: object) -> int:
        """The step number of one date and time, or of a whole number if the rows have no time stamps."""
        if self.every is None:
            number = labels.whole(str(time))
            if number is None:
                raise InputError(f"the rows have no dates, so a time is a whole number, not {shown(time)}")
            return (number - self.first_step) // (labels.whole(str(self.options.every)) or 1)
        if isinstance(time, pd.Period):
            time = time.start_time
        text = f"{time}-01-01" if len(str(time)) == len("1984") else str(time)
        cell = Table(["date"], [pd.Series([text], dtype=object)])
        cell.roles["time"] = [0]
        try:
            found = dataclasses.replace(self.options, every=str(self.every)).stamps(cell, np.zeros(1, np.int64))
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{cell.where(0)}: ")) from error
        if found is None:
            raise InputError(f"the time {shown(time)} is not a date and time such as 2025-03-31 14:00")
        foreign = self.offsets and found.offset is not None and found.offset[0] not in self.offsets
        if foreign and self.options.timezone is None:
            raise InputError(f"{shown(text)} is in another time zone than the rows; write it on their clock")
        return int(self.every.numbers(found.local)[0])


def timeline_of(table: Table, content: Sequence[Array], options: TimeOptions, run: Array | None = None) -> Timeline:
    """The timeline of a table whose roles are settled. `content` holds what tells two rows apart."""
    run = np.zeros(len(table), np.int64) if run is None else run
    if len(table.roles.get("time", ())) == 1 and table["time"].dtype.kind == "M" and options.timezone is None:
        options = dataclasses.replace(options, timezone=table["time"].dt.tz)
    found = options.stamps(table, run, content) if "time" in table else None
    if found is not None:
        table.roles.pop("step", None)
        line = _stamped(table, found, run, content, options)
    elif options.timezone is not None:
        raise InputError("timezone needs a column of dates and times, and there is none")
    elif "step" in table:
        table.roles.pop("time", None)
        line = _numbered(table, "step", run, content, options.every)
    elif "time" in table:
        line = _numbered(table, "time", run, content, options.every)
    elif options.every is not None:
        raise InputError(f"the length of a step needs a column of times; give {option(columns={'time': '…'})}")
    else:
        line = _counted(run)
    line.options = options

    same_run = np.diff(line.run) == 0
    line.follows &= same_run
    if "phase" in table:
        line.phases, line.clock = _phase_column(table, line.rows, line.follows, options.phases)
        line.every = None
        line.follows &= (np.diff(line.clock) - 1) % len(line.phases) == 0
    gaps = same_run & ~line.follows
    if gaps.any():
        count = "is 1 gap" if gaps.sum() == 1 else f"are {gaps.sum():,} gaps"
        line.notes.append(f"There {count}, the first after {table.where(line.rows[gaps.argmax()])}.")
    return line


def _counted(run: Array) -> Timeline:
    """Without a clock, the rows of each run are its steps 1, 2, …."""
    rows = np.argsort(run, kind="stable")
    run = run[rows]
    clock = np.arange(run.size) - np.searchsorted(run, run)
    return Timeline(rows, run, clock, np.ones(run.size - 1, bool))


def _in_order(run: Array, when: Array, content: Sequence[Array]) -> tuple[Array, list[str]]:
    """The rows sorted by run and by `when`, without those that repeat another in time and content."""
    if ((np.diff(run) > 0) | ((np.diff(run) == 0) & (np.diff(when) > 0))).all():
        return np.arange(when.size), []
    rows = np.lexsort((when, run))
    alike = [values[rows[:-1]] == values[rows[1:]] for values in (run, when, *content)]
    repeats = np.flatnonzero(np.logical_and.reduce(alike)) + 1
    notes = [f"Rows that repeat another were counted once: {repeats.size:,} left out."] if repeats.size else []
    return np.delete(rows, repeats), notes


def _refuse_clash(table: Table, role: str, rows: Array, run: Array, clash: Array, why: str = "") -> None:
    """Refuse two rows of one run in one step. If they differ in time, say `why` that does not tell them apart."""
    clash = clash & (np.diff(run[rows]) == 0)
    if not clash.any():
        return
    first, second = sorted(rows[clash.argmax() :][:2])
    problem = f"the {role} {shown(table.cells(role, second), 40)} is the same step as {table.where(first)}"
    if why:
        raise table.fault(second, f"{problem}, but there is one row a step of {why}")
    problem += ", but the rows differ"
    for unit in dividers(table, table.roles[role], run)[:1]:
        if "state" in table:
            runs = table.names([*table.roles["run"], unit]) if "run" in table else table.name(unit)
            problem += f". If {table.quoted(unit)} tells units or episodes apart, give {option(columns={'run': runs})}"
        if finer := as_finer(table, unit):
            problem += f". If {table.quoted(unit)} numbers the parts of a day or an hour, give {finer}"
    raise table.fault(second, problem)


def _numbered(table: Table, role: str, run: Array, content: Sequence[Array], every: calendar.Every) -> Timeline:
    """Step s has the clock s − 1, and a time t that is a whole number has the clock t."""
    values = table.numbers(role)
    wrong = (values != np.round(values)) | (np.abs(values) > MAX_HORIZON)
    dates = ", nor a date and time such as 2025-03-31 14:00" if role == "time" else ""
    table.refuse_cells(role, role, wrong, f"a whole number up to 1e15{dates}")
    first_step = 1 if role == "step" else 0
    when = values.astype(np.int64) - first_step
    rows, notes = _in_order(run, when, content)
    clock = when[rows]
    _refuse_clash(table, role, rows, run, np.diff(clock) == 0)

    stride = int(np.gcd.reduce(np.diff(clock)[np.diff(run[rows]) == 0]))
    if every is not None:
        length = labels.whole(str(every)) or 0
        if role == "step" or not 0 < length <= MAX_HORIZON:
            raise InputError(
                f"a step of {shown(every)} does not fit the column {role}: it is a length such as 1h for dates and "
                "times, or a whole number for a time that is a whole number"
            )
        clock = clock // length
        _refuse_clash(table, role, rows, run, np.diff(clock) == 0, str(length))
    elif stride > 1 and role == "time" and (clock[0] > UNIX or "next_state" not in table):
        raise InputError(
            f"the times are numbers {stride:,} apart, so no row directly follows another; if that is one step, give "
            + option(every=stride)
            + (f", and if they are Unix time, {option(timezone='UTC')}" if clock[0] > UNIX else "")
        )
    elif stride > 1:
        notes.append(f"The {role}s are {stride:,} apart, so no row directly follows another.")
    return Timeline(rows, run[rows], clock, np.diff(clock) == 1, notes=notes, first_step=first_step)


def _stamped(table: Table, found: Stamps, run: Array, content: Sequence[Array], options: TimeOptions) -> Timeline:
    """Rows go in the order of the world's clock, and get their steps from the local one."""
    refuse_wrapping(table, found.local, run)
    instants = found.instants
    rows, notes = _in_order(run, instants, content)
    local = found.local[rows]
    offset = local - instants[rows]
    same_run = np.diff(run[rows]) == 0
    elapsed = np.diff(local - offset)
    turned = same_run & (np.diff(offset) != 0)  # the clocks were put forward or back
    if found.guessed:
        where = table.where(rows[turned.argmax() + 1])
        notes.append(f"The clocks were taken to change for summer time or its end, first at {where}.")
    else:
        _refuse_mixed_zones(table, rows, run[rows], Stamps(local, offset), turned)
    _refuse_clash(table, "time", rows, run, elapsed == 0)

    step = _calendar(table, options, local, np.diff(local)[same_run])
    inside = local
    apart = same_run & ~turned
    if (clash := apart & (np.diff(step.ticks(local)) == 0)).any():
        inside = local + step.length // 2
        if (apart & (np.diff(step.ticks(inside)) == 0)).any():
            shorter = option(every=longest_step(int(np.diff(local)[apart].min())))
            advice = "" if labels.calendar_places(options.phases) else f"; for shorter steps give {shorter}"
            _refuse_clash(table, "time", rows, run, clash, f"{step}{advice}")
        step = _calendar(table, options, inside, np.diff(local)[same_run])  # an early row shows no earlier opening
        notes.append(f"The times jitter, and were rounded to the nearest {Step(step.length)}.")
    clock = step.numbers(inside)
    follows = np.diff(clock) == 1
    over_a_turn = turned & (elapsed < DAY) & ~(follows & (np.diff(step.ticks(inside)) > 1))
    follows[over_a_turn] = np.round(elapsed[over_a_turn] / step.length) == 1
    if step.open:
        notes.append(f"A step is {step}, so a week is {step.per_week:,} steps, and other times do not count.")

    is_known = found.offset is not None and not found.guessed
    offsets = frozenset(offset[np.r_[True, turned | ~same_run]].tolist() if is_known else ())
    line = Timeline(rows, run[rows], clock, follows, local.astype("M8[us]"), step, notes=notes, offsets=offsets)
    if "phase" in table or not step.open:
        return line
    closed = step.starts(clock) > inside
    if closed.mean() > calendar.STRAYS:  # a few are those of one Sunday's sale
        first = rows[closed.argmax()]
        raise table.fault(first, f"the time {shown(table.cells('time', first))} is not in a step of {step}")
    return line.without(closed, table, "at other times")


def _calendar(table: Table, options: TimeOptions, local: Array, gaps: Array) -> Step:
    """The calendar that the user gave, or that a model's phases show, or else that the times do."""
    if options.every is not None:
        return calendar.parse_step(options.every)
    if "phase" not in table and (step := calendar.step_of_phases(options.phases, local)):
        return step
    step = calendar.usual_step(local, gaps)
    counts_nights = step.per_day != step.ticks_in(DAY) and step.miscounts(len(options.phases))
    return Step(step.length) if counts_nights and "phase" not in table else step  # as a model of 24 hours does


def _refuse_mixed_zones(table: Table, rows: Array, run: Array, ordered: Stamps, turned: Array) -> None:
    """Phases follow the local clock, so one run must keep to one time zone."""
    assert ordered.offset is not None
    at = np.flatnonzero(turned) + 1
    strange = np.abs(ordered.offset[at] - ordered.offset[at - 1]) > HOUR
    strange[1:] |= (np.diff(ordered.local[at]) < _SHORTEST_SEASON) & (np.diff(run[at]) == 0)
    if strange.any():
        raise table.fault(
            rows[at[strange.argmax()]],
            "the offset from UTC changes in a way that summer time does not explain. If the times mix time zones, "
            f"give the clock that the phases follow, as in {option(timezone='Europe/Berlin')}",
        )


def _phase_column(table: Table, rows: Array, follows: Array, known: Sequence[str]) -> tuple[Sequence[str], Array]:
    """The labels of the column `phase`, which are the `known` ones if there are several, and each row's index."""
    if len(known) > 1:
        return known, table.indices("phase", known)[rows]
    cells, codes = table.labels("phase")
    cells = [labels.clean(cell) for cell in cells]
    used, first = np.unique(codes[rows], return_index=True)
    names = labels.axis([cells[k] for k in used[np.argsort(first)]])
    missing = labels.first_missing(names)
    if missing is not None:
        raise InputError(f"no row is in phase {missing}, so nothing is known of it")
    if labels.calendar_places(names):
        names = labels.phase_order(names)
    elif any(labels.whole(name) is None for name in names):
        phase = np.array(labels.positions(cells, names))[codes[rows]]
        names = [names[n] for n in _as_they_follow(phase, follows, len(names))]
    return names, np.array(labels.positions(cells, names))[codes[rows]]


def _as_they_follow(phase: Array, follows: Array, count: int) -> list[int]:
    """The phases from the first on, each followed by the one that most often comes next."""
    moves, times = np.unique((phase[:-1] * count + phase[1:])[follows], return_counts=True)
    after = [Counter[int]() for _ in range(count)]
    for move, seen in zip(moves.tolist(), times.tolist(), strict=True):
        after[move // count][move % count] = seen
    order, left = [0], dict.fromkeys(range(1, count))
    while left:
        likeliest = [n for n, _ in after[order[-1]].most_common() if n in left]
        order.append(likeliest[0] if likeliest else next(iter(left)))
        del left[order[-1]]
    return order


def _require_restarts(clock: Array, done: Array, period: int) -> None:
    """In a periodic MDP the phase goes on at a restart. Refuse a log whose episodes start only in other phases."""
    restarts = (clock[done] + 1) % period
    starts = np.roll(clock, -1)[done] % period
    if done.any() and np.isin(restarts, starts).mean() < _RESTARTS_SEEN:
        raise InputError(
            f"its clock starts again with each episode, but with period {period} the phase would go on. "
            "Such a log has period 1, and a step that matters is part of the state"
        )
