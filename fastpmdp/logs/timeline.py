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
from ..inputs.checks import MAX_HORIZON, InputError, shown
from ..mdp.arrays import numbers
from ..tables import labels, roles
from ..tables.table import Table
from ..tables.times import DAY, HOUR, UNIX, Stamps, dividers, in_zone, is_time_of_day, read_times, spelled, time_zone
from . import calendar
from .calendar import Step, hour_lived_twice

_SHORTEST_SEASON = 14 * DAY  # an offset from UTC that changes sooner is not summer time

_RESTARTS_SEEN = 0.75  # the share of restarts that must fall in a phase in which some episode starts


@dataclass(frozen=True)
class TimeOptions:
    """The user's `every`, `timezone` and `dayfirst`, and the `phases` of a model that the rows must fit."""

    every: calendar.Every = None
    timezone: str | dt.tzinfo | None = None
    dayfirst: bool | None = None
    phases: Sequence[str] = ()

    def stamps(self, table: Table, run: Array) -> Stamps | None:
        """The times in the role `time`, on the clock of `timezone` if there is one. None if they are plain numbers."""
        if is_time_of_day(table, table.roles["time"][0]):
            as_phase = roles.argument("phase", [table.name("time")])
            raise InputError(f"{shown(table.name('time'))} has times of day but no dates; add them, or give {as_phase}")
        zone = time_zone(self.timezone)
        if self.every is None:
            found = read_times(table, self.dayfirst, unix=zone is not None)
        else:
            found = read_times(table, self.dayfirst, unix=labels.whole(str(self.every)) is None)
        return found if found is None or zone is None else in_zone(table, found, zone, run)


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
            self.require_fit(len(names))
            return self.clock % len(names)
        inside = np.maximum(self.times.astype(np.int64), self.every.starts(self.clock))  # early stamps were rounded
        return calendar.phases_by_name(inside, self.clock, self.every, names)

    def require_fit(self, period: int) -> None:
        """Refuse a period that does not go round with the rows' own clock."""
        if self.every is not None:
            calendar.require_fit(self.clock, self.every, period)
        if self.done is not None:
            _require_restarts(self.clock, self.done, period)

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
            raise InputError(f"{shown(text)} is in another time zone than the rows; give timezone= to convert it")
        return int(self.every.numbers(found.local)[0])


def timeline_of(table: Table, content: Sequence[Array], options: TimeOptions, run: Array | None = None) -> Timeline:
    """The timeline of a table whose roles are settled. `content` holds what tells two rows apart."""
    run = np.zeros(len(table), np.int64) if run is None else run
    if len(table.roles.get("time", ())) == 1 and table["time"].dtype.kind == "M" and options.timezone is None:
        options = dataclasses.replace(options, timezone=table["time"].dt.tz)
    found = options.stamps(table, run) if "time" in table else None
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
        raise InputError(f"every needs a column of times; name it, as in {roles.argument('time', ['…'])}")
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

    def like_the_next(rows: Array, columns: Sequence[Array]) -> Array:
        return np.logical_and.reduce([values[rows[:-1]] == values[rows[1:]] for values in columns])

    rows = np.lexsort((when, run))
    tied = like_the_next(rows, (run, when))
    if (tied & ~like_the_next(rows, content)).any():
        rows = np.lexsort((*content, when, run))
    repeats = np.flatnonzero(tied & like_the_next(rows, content)) + 1
    notes = [f"Rows that repeat another were counted once: {repeats.size:,} left out."] if repeats.size else []
    return np.delete(rows, repeats), notes


def _refuse_clash(table: Table, role: str, rows: Array, run: Array, clash: Array, step: object = None) -> None:
    """Refuse two rows of one run in one step. `step` is its length, if they differ in time."""
    clash = clash & (np.diff(run[rows]) == 0)
    if not clash.any():
        return
    first, second = sorted(rows[clash.argmax() :][:2])
    problem = f"the {role} {shown(table.cell(role, second), 40)} is the same step as {table.where(first)}"
    if step is not None:
        raise table.fault(second, f"{problem}, but there is one row a step of {step}; every= sets that length")
    units = table.names(dividers(table, table.roles[role], run))
    if units and "state" in table:
        advice = f"If {labels.listed(units, 3)} tells units or episodes apart, give {roles.argument('run', units[:1])}"
    else:
        advice = f"If the time goes on in another column, give {roles.argument('time', [table.name(role), '…'])}"
    raise table.fault(second, f"{problem}, but the rows differ. {advice}")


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
                f"every={shown(every)} does not fit the column {role}: it is a length such as 1h for dates and times, "
                "or a whole number for a time that is a whole number"
            )
        clock = clock // length
        _refuse_clash(table, role, rows, run, np.diff(clock) == 0, length)
    elif stride > 1 and role == "time" and (clock[0] > UNIX or "next_state" not in table):
        raise InputError(
            f"the times are numbers {stride:,} apart, so no row directly follows another; "
            f"if that is one step, give every={stride}"
        )
    elif stride > 1:
        notes.append(f"The {role}s are {stride:,} apart, so no row directly follows another.")
    return Timeline(rows, run[rows], clock, np.diff(clock) == 1, notes=notes, first_step=first_step)


def _stamped(table: Table, found: Stamps, run: Array, content: Sequence[Array], options: TimeOptions) -> Timeline:
    """Rows go in the order of the world's clock, and get their steps from the local one."""
    offset = np.zeros_like(found.local) if found.offset is None else found.offset
    rows, notes = _in_order(run, found.local - offset, content)
    local, offset = found.local[rows], offset[rows]
    same_run = np.diff(run[rows]) == 0
    elapsed = np.diff(local - offset)
    turned = same_run & (np.diff(offset) != 0)  # the clocks were put forward or back
    _refuse_mixed_zones(table, rows, run[rows], Stamps(local, offset), turned)
    gaps = np.diff(local)[same_run & (elapsed > 0)]
    twice = np.zeros_like(turned)
    if found.offset is None and (gaps <= HOUR).any():
        twice = same_run & hour_lived_twice(local)
    _refuse_clash(table, "time", rows, run, (elapsed == 0) & ~twice)

    step = _step(table, options, local, gaps, notes)
    table.refuse_cells("time", "time", ~step.counts(found.local), f"on a day that steps of {step} count")
    must_differ = same_run & ~turned & ~twice
    clock = step.numbers(local)
    if (clash := must_differ & (np.diff(clock) == 0)).any():
        clock = step.numbers(local + step.length // 2)
        if (must_differ & (np.diff(clock) == 0)).any():
            _refuse_clash(table, "time", rows, run, clash, step)
        notes.append(f"The times jitter, and were rounded to the nearest {step}.")

    follows = np.diff(clock) == 1
    over_a_turn = turned & (elapsed < DAY)
    follows[over_a_turn] = np.round(elapsed[over_a_turn] / step.length) == 1
    if twice.any():  # which of two such rows came first is unknown
        follows &= ~(twice | np.r_[False, twice[:-1]] | np.r_[twice[1:], False])
        where = table.where(rows[twice.argmax()])
        notes.append(f"The hour at {where} comes twice, which was taken for the end of summer time.")
    offsets = frozenset(() if found.offset is None else offset[np.r_[True, turned | ~same_run]].tolist())
    return Timeline(rows, run[rows], clock, follows, local.astype("M8[us]"), step, notes=notes, offsets=offsets)


def _step(table: Table, options: TimeOptions, local: Array, gaps: Array, notes: list[str]) -> Step:
    """The step that the user gave, or that a model's phases show, or else that the times do."""
    if options.every is not None:
        return calendar.parse_step(options.every)
    if "phase" not in table and (step := calendar.step_of_phases(options.phases)):
        return step
    step = calendar.usual_step(local, gaps)
    if step.days != calendar.ALL_DAYS:
        notes.append(f"Some days of the week have no rows, so a step is {step}, and the days between do not count.")
    return step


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
            'say on whose clock the phases are, as in timezone="Europe/Berlin"',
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
            "Give period=1, and put the step in the state if it matters"
        )
