"""When each row of a log or a series happened: the rows in order, without repeats, each with its step."""

import dataclasses
import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..inputs.checks import MAX_HORIZON, InputError, shown
from ..io import clocks, labels, roles, stamps
from ..io.stamps import DAY, HOUR, Stamps
from ..io.table import Table
from . import phasing, spacing
from .spacing import Step

_SHORTEST_SEASON = 14 * DAY  # an offset from UTC that changes sooner is not summer time


@dataclass(frozen=True)
class Options:
    """The user's `every`, `timezone` and `dayfirst`, and the `phases` of a model that the rows must fit."""

    every: spacing.Every = None
    timezone: str | dt.tzinfo | None = None
    dayfirst: bool | None = None
    phases: Sequence[str] = ()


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
    options: Options = Options()
    offsets: frozenset[int] = frozenset()  # from UTC, as the stamps have them
    first_step: int = 0  # what a column of numbers calls the step with `clock` 0

    def only(self, kept: Array) -> "Timeline":
        """The rows that a mask keeps. Nothing follows across one that is left out."""
        at = np.flatnonzero(kept)
        follows = self.follows[at[:-1]] & (np.diff(at) == 1)
        times = None if self.times is None else self.times[at]
        return dataclasses.replace(
            self, rows=self.rows[at], run=self.run[at], clock=self.clock[at], follows=follows, times=times
        )

    def extent(self) -> str:
        """The number of rows and their span of time, in words."""
        runs = np.count_nonzero(np.diff(self.run)) + 1
        words = f"{self.rows.size:,} rows" + (f" in {runs:,} runs" if runs > 1 else "")
        if self.times is None:
            return words
        local = self.times.astype(np.int64)
        spaced = f", every {self.every}," if self.every else ""
        return f"{words}{spaced} from {stamps.spelled(local.min())} to {stamps.spelled(local.max())}"

    def phase_names(self, period: int) -> list[str] | None:
        """The labels of a phase column, or clock times, weekdays or months where they fit the period."""
        if self.phases:
            return list(self.phases) if len(self.phases) == period else None
        return self.every.phase_names(period) if self.every else None

    def phases_among(self, names: Sequence[str]) -> Array:
        """int[T]: each row's index among the phases of a model or a policy. It refuses to guess."""
        if len(names) == 1:
            return np.zeros_like(self.clock)
        if self.phases:
            return phasing.by_label(self.phases, names)[self.clock]
        if self.times is None or self.every is None or list(names) == list(map(str, range(len(names)))):
            self.require_fit(len(names))
            return self.clock % len(names)
        inside = np.maximum(self.times.astype(np.int64), self.every.starts(self.clock))  # early stamps were rounded
        return phasing.by_calendar(inside, self.clock, self.every, names)

    def require_fit(self, period: int) -> None:
        """Refuse a period that counts steps in another way than the time stamps were counted."""
        if self.every is not None:
            phasing.require_fit(self.clock, self.every, period)

    def step_of(self, time: object) -> int:
        """The step number of one date and time, or of a whole number if the rows have no time stamps."""
        import pandas as pd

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
            found = _stamps(cell, np.zeros(1, np.int64), dataclasses.replace(self.options, every=str(self.every)))
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{cell.where(0)}: ")) from error
        if found is None:
            raise InputError(f"the time {shown(time)} is not a date and time such as 2025-03-31 14:00")
        foreign = self.offsets and found.offset is not None and found.offset[0] not in self.offsets
        if foreign and self.options.timezone is None:
            raise InputError(f"{shown(text)} is in another time zone than the rows; give timezone= to convert it")
        return int(self.every.numbers(found.local)[0])


def read(table: Table, content: Sequence[Array], options: Options, run: Array | None = None) -> Timeline:
    """The timeline of a table whose roles are settled. `content` holds what tells two rows apart."""
    run = np.zeros(len(table), np.int64) if run is None else run
    if "time" in table and table["time"].dtype.kind == "M" and options.timezone is None:
        options = dataclasses.replace(options, timezone=table["time"].dt.tz)
    found = _stamps(table, run, options) if "time" in table else None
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
        line.phases, line.clock = phasing.from_column(table, line.rows, line.follows, options.phases)
        line.every = None
        line.follows &= (np.diff(line.clock) - 1) % len(line.phases) == 0
    gaps = same_run & ~line.follows
    if gaps.any():
        first = table.where(line.rows[gaps.argmax()])
        if line.phases:
            line.notes.append(f"After {gaps.sum():,} rows, the first being {first}, the next is not the next phase.")
        else:
            line.notes.append(
                f"There {'is 1 gap' if gaps.sum() == 1 else f'are {gaps.sum():,} gaps'}, the first after {first}."
            )
    return line


def _stamps(table: Table, run: Array, options: Options) -> Stamps | None:
    zone = stamps.zone(options.timezone)
    in_numbers = options.every is not None and labels.whole(str(options.every)) is not None
    unix = not in_numbers and (zone is not None or options.every is not None)
    if stamps.is_time_of_day(table, table.roles["time"][0]):
        name = table.name("time")
        raise InputError(
            f"{shown(name)} has times of day but no dates; add them, or give {roles.argument('phase', [name])}"
        )
    found = stamps.read(table, options.dayfirst, unix)
    if found is None or zone is None:
        return found
    return stamps.in_zone(table, found, zone, run)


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
    advice = (
        f"If the time goes on in another column, name both, as in {roles.argument('time', [table.name(role), '…'])}"
    )
    units = table.names(clocks.dividers(table, table.roles[role], run))
    if units and "state" in table:
        advice = f"If {roles.listed(units, 3)} tells units or episodes apart, give {roles.argument('run', units[:1])}"
    raise table.fault(second, f"{problem}, but the rows differ. {advice}")


def _numbered(table: Table, role: str, run: Array, content: Sequence[Array], every: spacing.Every) -> Timeline:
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
    elif stride > 1 and role == "time" and (clock[0] > stamps.UNIX or "state" not in table):
        raise InputError(f"the times are numbers {stride:,} apart; if that is one step, give every={stride}")
    elif stride > 1:
        notes.append(f"The {role}s are {stride:,} apart, so no row directly follows another.")
    return Timeline(rows, run[rows], clock, np.diff(clock) == 1, notes=notes, first_step=first_step)


def _stamped(table: Table, found: Stamps, run: Array, content: Sequence[Array], options: Options) -> Timeline:
    """Rows go in the order of the world's clock, and get their steps from the local one."""
    offset = np.zeros_like(found.local) if found.offset is None else found.offset
    rows, notes = _in_order(run, found.local - offset, content)
    local, offset = found.local[rows], offset[rows]
    same_run = np.diff(run[rows]) == 0
    elapsed = np.diff(local - offset)
    turned = same_run & (np.diff(offset) != 0)  # the clocks were put forward or back
    twice = _hour_lived_twice(local) & same_run if found.offset is None else np.zeros_like(turned)
    if (same_run & (elapsed > 0)).any() and np.diff(local)[same_run & (elapsed > 0)].min() > HOUR:
        twice[:] = False
    _refuse_clash(table, "time", rows, run, (elapsed == 0) & ~twice)

    if options.every is not None:
        step = spacing.parse(options.every)
    else:
        step = spacing.of_phases(() if "phase" in table else options.phases)
        step = step or spacing.usual(local, np.diff(local)[same_run & (elapsed > 0)])
        if step.days != spacing.ALL_DAYS and not options.phases:
            notes.append(f"Some days of the week have no rows, so a step is {step}, and the days between do not count.")
    table.refuse_cells("time", "time", ~step.counts(found.local), f"on a day that steps of {step} count")

    def clashes(clock: Array) -> Array:
        return same_run & (np.diff(clock) == 0) & ~turned & ~twice

    clock = step.numbers(local)
    rounded = step.numbers(local + step.length // 2)
    if clashes(clock).any() and not clashes(rounded).any():
        clock = rounded
        notes.append(f"The times jitter, and were rounded to the nearest {step}.")
    _refuse_clash(table, "time", rows, run, clashes(clock), step)

    follows = np.diff(clock) == 1
    over_a_turn = turned & (elapsed < DAY)
    follows[over_a_turn] = np.abs(elapsed[over_a_turn] / step.length - 1) < 0.5
    if twice.any():  # which of two such rows came first is unknown
        follows &= ~(twice | np.r_[False, twice[:-1]] | np.r_[twice[1:], False])
        where = table.where(rows[twice.argmax()])
        notes.append(f"The hour at {where} comes twice, which was taken for the end of summer time.")
    _refuse_mixed_zones(table, rows, local, offset, turned, run)
    offsets = frozenset(() if found.offset is None else np.unique(offset).tolist())
    return Timeline(rows, run[rows], clock, follows, local.astype("M8[us]"), step, notes=notes, offsets=offsets)


def _refuse_mixed_zones(table: Table, rows: Array, local: Array, offset: Array, turned: Array, run: Array) -> None:
    """Phases follow the local clock, so one run must keep to one time zone."""
    at = np.flatnonzero(turned) + 1
    strange = np.abs(offset[at] - offset[at - 1]) > HOUR
    strange[1:] |= (np.diff(local[at]) < _SHORTEST_SEASON) & (np.diff(run[rows[at]]) == 0)
    if strange.any():
        raise table.fault(
            rows[at[strange.argmax()]],
            "the offset from UTC changes in a way that summer time does not explain. If the times mix time zones, "
            'say on whose clock the phases are, as in timezone="Europe/Berlin"',
        )


def _hour_lived_twice(local: Array) -> Array:
    """Where a sorted stamp equals the next only, early on a Sunday of a month in which clocks are put back."""
    twice = np.diff(local) == 0
    at = np.flatnonzero(twice)
    months = local[at].astype("M8[us]").astype("M8[M]").astype(np.int64) % 12 + 1
    since_saturday_night = (local[at] - spacing.MONDAY + DAY + HOUR) % spacing.WEEK  # from 23:00
    twice[at] = (since_saturday_night < 5 * HOUR) & np.isin(months, (3, 4, 9, 10, 11))
    twice[1:] &= ~twice[:-1].copy()
    return twice
