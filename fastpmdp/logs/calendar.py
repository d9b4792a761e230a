"""The calendar of a log or a series: how long a step is, which times count, and the step and phase of each time.

All that is known of days, weeks and summer time is here. It works on plain times, and knows nothing of rows.
"""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from ..tables import labels
from ..tables.labels import DAY_NAMES, MONTH_NAMES, listed
from ..tables.times import DAY, HOUR, MINUTE, SECOND

WEEK = 7 * DAY
MONDAY = 4 * DAY  # 5 January 1970, from which steps are counted
MONTH = 2_629_746 * SECOND  # the mean; a step of this length is a calendar month
YEAR = 12 * MONTH
ALL_DAYS: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6)
WORKDAYS = (0, 1, 2, 3, 4)
_UNITS = {
    "year years y": YEAR,
    "month months mo": MONTH,
    "w week weeks": WEEK,
    "d day days": DAY,
    "h hr hour hours": HOUR,
    "min m mins minute minutes": MINUTE,
    "s sec second seconds": SECOND,
    "ms": SECOND // 1000,
}
_ROUND = np.array(
    [k * unit for unit in (SECOND, MINUTE) for k in (1, 2, 5, 10, 15, 20, 30)]
    + [k * HOUR for k in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)
_MONTHS_DIFFER = 0.1  # how far a month or a quarter may be from the mean length
_JITTER = 0.15  # how far the usual gap may be from a round length that it is taken for
_WEEKS_FOR_HABIT = 3  # before days other than Monday to Friday are taken for all the days that count
_ATTENDANCE = 0.75  # the share of those days that must have a row; the rest are holidays

Every = str | int | dt.timedelta | np.timedelta64 | None

_DAYS_FOR_HABIT = 3  # before hours without rows are taken for closing hours

_AUTUMN = (3, 4, 9, 10, 11)  # the months in which clocks are put back, in the south and in the north


@dataclass(frozen=True)
class Step:
    """A step of `length` microseconds. Time passes only on `days` of the week, of which Monday is 0."""

    length: int
    days: tuple[int, ...] = ALL_DAYS

    def __str__(self) -> str:
        if self == Step(DAY, WORKDAYS):
            return "1workday"
        units = (
            f"{self.length // unit}{names.split()[0]}" for names, unit in _UNITS.items() if self.length % unit == 0
        )
        length = next(units, f"{self.length / SECOND:f}s")
        return length if self.days == ALL_DAYS else f"{length} on {' '.join(DAY_NAMES[day] for day in self.days)}"

    def _steps_in(self, span: int) -> int | None:
        return None if span % self.length else span // self.length

    @property
    def per_day(self) -> int | None:
        """The steps in a day, if that is a whole number."""
        return self._steps_in(DAY)

    @property
    def per_week(self) -> int | None:
        """The steps in a week, if that is a whole number: 5 for working days."""
        return self._steps_in(len(self.days) * DAY)

    @property
    def per_year(self) -> int | None:
        """The steps in a year, if they are months."""
        return None if self.length % MONTH else self._steps_in(YEAR)

    def numbers(self, local: Array) -> Array:
        """The number of the step in which each time lies. On a day that does not count, it is the next step."""
        if self.length % MONTH == 0:
            return local.astype("M8[us]").astype("M8[M]").astype(np.int64) // (self.length // MONTH)
        if self.days == ALL_DAYS:
            return (local - MONDAY) // self.length
        days_before = (local - MONDAY) // WEEK * len(self.days) + np.searchsorted(self.days, weekday(local))
        return (days_before * DAY + np.where(self.counts(local), local % DAY, 0)) // self.length

    def starts(self, numbers: Array) -> Array:
        """The time at which each numbered step starts."""
        if self.length % MONTH == 0:
            return (numbers * (self.length // MONTH)).astype("M8[M]").astype("M8[us]").astype(np.int64)
        day, since_midnight = np.divmod(numbers * self.length, DAY)
        week, place = np.divmod(day, len(self.days))
        return MONDAY + week * WEEK + np.take(self.days, place) * DAY + since_midnight

    def counts(self, local: Array) -> Array:
        """Whether each time lies on one of `days`."""
        return np.ones(local.size, bool) if self.days == ALL_DAYS else np.isin(weekday(local), self.days)

    def phase_names(self, period: int) -> list[str] | None:
        """Clock times, weekdays or months, if the period is a day, a week or a year of steps."""
        if period == 1 or self.length % SECOND or period not in (self.per_day, self.per_week, self.per_year):
            return None
        if period == self.per_year:
            return list(MONTH_NAMES[:: 12 // period])
        starts = self.starts(np.arange(period))
        unit: Literal["s", "m"] = "s" if self.length % MINUTE else "m"
        clocks = [stamp.partition("T")[2] for stamp in np.datetime_as_string(starts.astype("M8[us]"), unit)]
        if period == self.per_day:
            return clocks
        days = [DAY_NAMES[day] for day in weekday(starts)]
        return days if self.length == DAY else [f"{day} {clock}" for day, clock in zip(days, clocks, strict=True)]


def weekday(local: Array) -> Array:
    """0 for a Monday, up to 6 for a Sunday."""
    return (local - MONDAY) // DAY % 7


def parse_step(every: Every) -> Step:
    """A user's `every=`: a length such as "15min", or "1workday", or "1h on Mon Tue"."""
    length, days = 0.0, ALL_DAYS
    if isinstance(every, dt.timedelta):
        length = every / dt.timedelta(microseconds=1)
    elif isinstance(every, np.timedelta64) and np.datetime_data(every.dtype)[0] not in ("Y", "M", "generic"):
        length = float(every / np.timedelta64(1, "us"))
    elif isinstance(every, str):
        if re.fullmatch(r" *1? *(workdays?|B) *", every):
            return Step(DAY, WORKDAYS)
        match = re.fullmatch(
            rf" *(\d{{1,9}}(?:\.\d{{1,9}})?)? *([A-Za-z]+)(?: on((?: (?:{'|'.join(DAY_NAMES)}))+))? *", every
        )
        if match:
            word = {"M": "month", "MS": "month"}.get(match[2], match[2].lower())  # as pandas spells a month
            length = float(match[1] or 1) * sum(unit for names, unit in _UNITS.items() if word in names.split())
            days = tuple(day for day in ALL_DAYS if match[3] is None or DAY_NAMES[day] in match[3])
    if not 1 <= length <= 10 * YEAR or (days != ALL_DAYS and DAY % round(length)):
        raise InputError(f'every must be a length of time such as "15min", "1d" or "1workday", not {shown(every)}')
    return Step(round(length), days)


def step_of_phases(names: Sequence[str]) -> Step | None:
    """The step that calendar labels show, if they divide a day, some days of the week or a year evenly."""
    found = labels.calendar_places(names)
    if found is None or len(names) == 1:
        return None
    kind, places = found
    if kind == "month":
        return Step(YEAR // len(names)) if np.all(np.diff(sorted(places)) * len(names) == 12) else None
    days = tuple(sorted({place // labels.DAY % 7 for place in places})) if kind == "week" else ALL_DAYS
    cycle = len(days) * DAY if kind == "week" else DAY
    if cycle % len(names) or DAY % (cycle // len(names)):
        return None
    step = Step(cycle // len(names), days)
    evenly = np.all(np.diff(step.numbers(MONDAY + np.sort(places) * SECOND)) == 1)
    return step if evenly else None


def usual_step(local: Array, gaps: Array) -> Step:
    """The step that times `local` show, given the `gaps` between those that are neighbours."""
    gaps = gaps[gaps > 0]
    if not gaps.size:
        return Step(DAY)
    length = _usual_length(gaps)
    within_days = DAY if DAY < length < WEEK else length
    days = _days_that_count(local) if DAY % within_days == 0 else ALL_DAYS
    return Step(length) if days == ALL_DAYS else Step(within_days, days)


def _usual_length(gaps: Array) -> int:
    """The commonest gap, or the round length that the gaps are close to if they jitter."""
    lengths, counts = np.unique(gaps, return_counts=True)
    commonest = int(lengths[counts.argmax()])
    typical = float(np.quantile(gaps, 0.4))  # missing rows pull the median up
    in_weeks = not (lengths % WEEK).any()
    for months in (1, 3, 6, 12):
        if abs(typical / MONTH - months) < _MONTHS_DIFFER and not in_weeks and (lengths.size > 1 or gaps.size < 3):
            return months * MONTH
    divides_all = not (lengths % commonest).any()
    if 2 * counts.max() > gaps.size or (divides_all and commonest in _ROUND):
        return commonest
    nearest = int(_ROUND[np.abs(_ROUND / typical - 1).argmin()])
    if abs(typical / nearest - 1) < _JITTER:
        return nearest
    if divides_all:
        return commonest
    raise InputError('the times have no usual spacing; give the length of a step, as in every="1h" or --every 1h')


def _days_that_count(local: Array) -> tuple[int, ...]:
    """The days of the week that have rows, if the others are plainly left out, as weekends are. Else all seven."""
    first = local.min() // DAY
    dates = (first + np.flatnonzero(np.bincount(local // DAY - first))) * DAY
    days = tuple(np.unique(weekday(dates)).tolist())
    if dates[-1] - dates[0] < _WEEKS_FOR_HABIT * WEEK:
        over_a_weekend = np.ptp(Step(WEEK).numbers(dates)) > 0
        days = WORKDAYS if over_a_weekend and set(days) <= set(WORKDAYS) else ALL_DAYS
    due = np.ptp(Step(DAY, days).numbers(dates)) + 1
    return days if len(days) > 1 and dates.size >= _ATTENDANCE * due else ALL_DAYS


def phases_by_name(local: Array, clock: Array, step: Step, names: Sequence[str]) -> Array:
    """The index of each time among calendar labels, each of which lasts until the next one starts."""
    found = labels.calendar_places(names)
    if found is None:
        raise InputError(
            f"its dates do not tell which of the phases {listed(names, 4)} a row is in. Add a column phase, "
            "or name the phases by clock times, weekdays or months"
        )
    kind, starts = found
    if kind == "month":
        place = Step(MONTH).numbers(local) % 12
    else:
        cycle = DAY if kind == "clock" else WEEK
        place = (local - MONDAY) % cycle // SECOND
        starts = [start % (cycle // SECOND) for start in starts]  # 24:00 is midnight
    order = np.argsort(starts)
    phase = order[np.searchsorted(np.take(starts, order), place, side="right") - 1]
    if np.ptp((phase - clock) % len(names)) > 0:
        raise InputError(f"its steps of {step} do not go through the phases {listed(names, 4)} one by one")
    return phase


def require_fit(clock: Array, step: Step, period: int) -> None:
    """Refuse a period that counts days which `step` leaves out, or leaves out hours which it counts."""
    if step.per_day is None or step.per_week is None or period == 1:
        return
    if period % (7 * step.per_day) == 0 and period % step.per_week:
        raise InputError(f"a step is {step}, so a week is {step.per_week} steps, which does not fit period {period}")
    open_steps = np.unique(clock % step.per_day).size
    closes = open_steps < step.per_day and np.ptp(clock) >= _DAYS_FOR_HABIT * step.per_day
    if closes and open_steps > 1 and period % open_steps == 0 and period % step.per_day:
        raise InputError(
            f"a day is {step.per_day} steps of {step}, of which only {open_steps} have rows, so period {period} does "
            "not go round with the day. To count only those, give columns={'time': None} or a column phase"
        )


def hour_lived_twice(local: Array) -> Array:
    """Where a sorted stamp equals the next only, early on a Sunday of a month in which clocks are put back."""
    twice = np.diff(local) == 0
    at = np.flatnonzero(twice)
    months = Step(MONTH).numbers(local[at]) % 12 + 1
    since_saturday_night = (local[at] - MONDAY + DAY + HOUR) % WEEK  # from 23:00
    twice[at] = (since_saturday_night < 5 * HOUR) & np.isin(months, _AUTUMN)
    twice[1:] &= ~twice[:-1].copy()
    return twice
