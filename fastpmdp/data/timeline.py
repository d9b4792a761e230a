"""When each row of a log or a series happened, and so which phase it is in."""

import dataclasses
import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from ..io import labels, roles, stamps
from ..io.dates import Stamps
from ..io.table import Table
from . import phasing, spacing
from .spacing import Step


@dataclass(frozen=True)
class Options:
    """The user's `every`, `timezone` and `dayfirst`, and the `phases` of a model that the rows must fit."""

    every: spacing.Every = None
    timezone: str | dt.tzinfo | None = None
    dayfirst: bool | None = None
    phases: Sequence[str] = ()

    def stamps(self, table: Table, run: Array) -> Stamps | None:
        """The times in the role `time`, on the clock of `timezone` if there is one. None if they are plain numbers."""
        if stamps.is_time_of_day(table, table.roles["time"][0]):
            as_phase = roles.argument("phase", [table.name("time")])
            raise InputError(f"{shown(table.name('time'))} has times of day but no dates; add them, or give {as_phase}")
        zone = stamps.zone(self.timezone)
        if self.every is None:
            found = stamps.read(table, self.dayfirst, unix=zone is not None)
        else:
            found = stamps.read(table, self.dayfirst, unix=labels.whole(str(self.every)) is None)
        return found if found is None or zone is None else stamps.in_zone(table, found, zone, run)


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
        """int[T]: each row's index among the phases that the rows were read for. It refuses to guess."""
        if len(names) == 1:
            return np.zeros_like(self.clock)
        if self.phases:
            return self.clock
        if self.times is None or self.every is None or list(names) == list(map(str, range(len(names)))):
            self.require_fit(len(names))
            return self.clock % len(names)
        inside = np.maximum(self.times.astype(np.int64), self.every.starts(self.clock))  # early stamps were rounded
        return phasing.by_calendar(inside, self.clock, self.every, names)

    def require_fit(self, period: int) -> None:
        """Refuse a period that does not go round with the rows' own clock."""
        if self.every is not None:
            phasing.require_fit(self.clock, self.every, period)
        if self.done is not None:
            phasing.require_restarts(self.clock, self.done, period)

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
            found = dataclasses.replace(self.options, every=str(self.every)).stamps(cell, np.zeros(1, np.int64))
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{cell.where(0)}: ")) from error
        if found is None:
            raise InputError(f"the time {shown(time)} is not a date and time such as 2025-03-31 14:00")
        foreign = self.offsets and found.offset is not None and found.offset[0] not in self.offsets
        if foreign and self.options.timezone is None:
            raise InputError(f"{shown(text)} is in another time zone than the rows; give timezone= to convert it")
        return int(self.every.numbers(found.local)[0])
