"""Putting the rows of a log or a series in time order, without repeats, and giving each its step."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import MAX_HORIZON, InputError, shown
from ..io import clocks, labels, roles, stamps
from ..io.dates import DAY, HOUR, Stamps
from ..io.table import Table
from . import phasing, spacing
from .spacing import Step
from .timeline import Options, Timeline

_SHORTEST_SEASON = 14 * DAY  # an offset from UTC that changes sooner is not summer time
_AUTUMN = (3, 4, 9, 10, 11)  # the months in which clocks are put back, in the south and in the north


def timeline(table: Table, content: Sequence[Array], options: Options, run: Array | None = None) -> Timeline:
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
        line.phases, line.clock = phasing.from_column(table, line.rows, line.follows, options.phases)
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
    units = table.names(clocks.dividers(table, table.roles[role], run))
    if units and "state" in table:
        advice = f"If {roles.listed(units, 3)} tells units or episodes apart, give {roles.argument('run', units[:1])}"
    else:
        advice = f"If the time goes on in another column, give {roles.argument('time', [table.name(role), '…'])}"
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
    elif stride > 1 and role == "time" and (clock[0] > stamps.UNIX or "next_state" not in table):
        raise InputError(
            f"the times are numbers {stride:,} apart, so no row directly follows another; "
            f"if that is one step, give every={stride}"
        )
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
    _refuse_mixed_zones(table, rows, run[rows], Stamps(local, offset), turned)
    gaps = np.diff(local)[same_run & (elapsed > 0)]
    twice = np.zeros_like(turned)
    if found.offset is None and (gaps <= HOUR).any():
        twice = same_run & _hour_lived_twice(local)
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


def _step(table: Table, options: Options, local: Array, gaps: Array, notes: list[str]) -> Step:
    """The step that the user gave, or that a model's phases show, or else that the times do."""
    if options.every is not None:
        return spacing.parse(options.every)
    if "phase" not in table and (step := spacing.of_phases(options.phases)):
        return step
    step = spacing.usual(local, gaps)
    if step.days != spacing.ALL_DAYS:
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


def _hour_lived_twice(local: Array) -> Array:
    """Where a sorted stamp equals the next only, early on a Sunday of a month in which clocks are put back."""
    twice = np.diff(local) == 0
    at = np.flatnonzero(twice)
    months = Step(spacing.MONTH).numbers(local[at]) % 12 + 1
    since_saturday_night = (local[at] - spacing.MONDAY + DAY + HOUR) % spacing.WEEK  # from 23:00
    twice[at] = (since_saturday_night < 5 * HOUR) & np.isin(months, _AUTUMN)
    twice[1:] &= ~twice[:-1].copy()
    return twice
