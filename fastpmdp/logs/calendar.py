"""The calendar of a log or a series: how long a step is, when the series is open, and the step of each time.

Time is cut into *ticks* of one length, from a Monday at midnight. The *steps* are the ticks at which the series is
habitually open, so a night and a weekend are alike. This works on plain times, and knows nothing of rows.
"""

import datetime as dt
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Array
from ..inputs.advice import option
from ..inputs.checks import InputError, shown
from ..tables import labels
from ..tables.labels import DAY_NAMES, MONTH_NAMES, listed
from ..tables.times import DAY, HOUR, MINUTE, ROUND_LENGTHS, SECOND, longest_step

WEEK = 7 * DAY
MONDAY = 4 * DAY  # 5 January 1970, from which ticks are counted
MONTH = 2_629_746 * SECOND  # the mean; a step of this length is a calendar month
YEAR = 12 * MONTH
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
_DAY = f"(?:{'|'.join(DAY_NAMES)})"
_OPENING = rf"((?: {_DAY}(?:-{_DAY})?)+)((?: \d\d?:\d\d(?::\d\d)?-\d\d?:\d\d(?::\d\d)?)*),?"
_WORKDAY = "1d on Mon-Fri"

_MONTHS_DIFFER = 0.1  # how far a month or a quarter may be from the mean length
_JITTER = 0.15  # how far the usual gap may be from a round length that it is taken for
_HABIT = 3  # the days or weeks in which a tick must have been missed, for it to be closed
_RARE = 0.2  # a tick may be closed although it has a row in this share of the days or weeks
_BY_CHANCE = 0.05  # the chance at most that lost rows pass for a closing time
_ATTENDANCE = 2 / 3  # the share of the steps that must have a row; a sparser series has no habits
STRAYS = 0.05  # the share of the rows that may lie at closed times

Every = str | int | dt.timedelta | np.timedelta64 | None


@dataclass(frozen=True)
class Step:
    """A step of `length` microseconds. Time passes only in the ticks of a week that are `open`, or in all if none."""

    length: int
    open: tuple[int, ...] = ()

    def only(self, ticks: Array) -> "Step":
        """The calendar that is open whenever in the week one of these ticks is."""
        used = np.bincount(ticks % (WEEK // self.length), minlength=WEEK // self.length) > 0
        return Step(self.length, () if used.all() else tuple(np.flatnonzero(used).tolist()))

    def __str__(self) -> str:
        """As `parse_step` reads it: "1h", or "1h on Mon-Fri 09:00-17:00, Sat 09:00-13:00"."""
        whole = (f"{self.length // k}{names.split()[0]}" for names, k in _UNITS.items() if self.length % k == 0)
        length = next(whole, f"{self.length / SECOND:f}s")
        if not self.open:
            return length
        day, start = np.divmod(self._open * self.length, DAY)
        days_with: dict[str, list[int]] = {}
        for k in np.unique(day).tolist():
            spans = _stretches(start[day == k], self.length)
            hours = "".join(f" {_clock(first)}-{_clock(last + self.length)}" for first, last in spans)
            days_with.setdefault(hours.removeprefix(" 00:00-24:00"), []).append(k)
        words = f"{length} on {', '.join(_days(days) + hours for hours, days in days_with.items())}"
        return "1workday" if words == _WORKDAY else words

    @cached_property
    def _open(self) -> Array:
        return np.array(self.open)

    def ticks_in(self, span: int) -> int | None:
        return None if span % self.length else span // self.length

    @property
    def may_close(self) -> bool:
        """Whether ticks fall at the same whole seconds on every day."""
        return DAY % self.length == 0 and self.length % SECOND == 0

    @cached_property
    def per_day(self) -> int | None:
        """The steps in a day, if every open day has the same."""
        if not self.open:
            return self.ticks_in(DAY)
        of_day = self._open % (DAY // self.length)
        count = np.unique(of_day).size
        return count if (of_day == np.roll(of_day, count)).all() else None

    @property
    def per_week(self) -> int | None:
        """The steps in a week, if that is a whole number: 5 for working days."""
        return len(self.open) or self.ticks_in(WEEK)

    @property
    def per_year(self) -> int | None:
        """The steps in a year, if they are months."""
        return None if self.length % MONTH else self.ticks_in(YEAR)

    def ticks(self, local: Array) -> Array:
        """The number of the tick in which each time lies."""
        if self.length % MONTH == 0:
            return local.astype("M8[us]").astype("M8[M]").astype(np.int64) // (self.length // MONTH)
        return (local - MONDAY) // self.length

    def numbers(self, local: Array) -> Array:
        """The number of the step in which each time lies. At a closed time, it is the next step."""
        if not self.open:
            return self.ticks(local)
        week, tick = np.divmod(self.ticks(local), WEEK // self.length)
        return week * len(self.open) + np.searchsorted(self._open, tick)

    def starts(self, numbers: Array) -> Array:
        """The time at which each numbered step starts."""
        if self.length % MONTH == 0:
            return (numbers * (self.length // MONTH)).astype("M8[M]").astype("M8[us]").astype(np.int64)
        if not self.open:
            return MONDAY + numbers * self.length
        week, place = np.divmod(numbers, len(self.open))
        return MONDAY + week * WEEK + self._open[place] * self.length

    def phase_names(self, period: int) -> list[str] | None:
        """Clock times, weekdays or months, if the period is a day, a week or a year of steps."""
        if period == 1 or self.length % SECOND or period not in (self.per_day, self.per_week, self.per_year):
            return None
        if period == self.per_year:
            return list(MONTH_NAMES[:: 12 // period])
        starts = pd.DatetimeIndex(self.starts(np.arange(period)).astype("M8[us]"))
        clocks = starts.strftime("%H:%M:%S" if self.length % MINUTE else "%H:%M").tolist()
        if period == self.per_day:
            return clocks
        days = [DAY_NAMES[day] for day in starts.day_of_week]
        return days if self.length == DAY else [f"{day} {clock}" for day, clock in zip(days, clocks, strict=True)]

    def miscounts(self, period: int) -> bool:
        """Whether a period counts closed times too, as 7 does for working days, or takes unlike days for alike."""
        if not self.open or period in (1, self.per_day) or period % len(self.open) == 0:
            return False
        day = DAY // self.length
        return self.per_day is None or period % (7 * day if self.per_day == day else day) == 0


def _stretches(values: Array, apart: int) -> list[tuple[int, int]]:
    """The first and the last of each stretch of rising values that are only so far `apart`."""
    return [(int(part[0]), int(part[-1])) for part in np.split(values, 1 + np.flatnonzero(np.diff(values) > apart))]


def _days(days: Sequence[int]) -> str:
    spans = _stretches(np.array(days), 1)
    return " ".join(DAY_NAMES[first] + (f"-{DAY_NAMES[last]}" if last > first else "") for first, last in spans)


def _clock(time: int) -> str:
    return f"{time // HOUR:02}:{time // MINUTE % 60:02}" + (f":{time // SECOND % 60:02}" if time % MINUTE else "")


def parse_step(every: Every) -> Step:
    """A user's `every`: a length such as "15min", or "1workday", or "1h on Mon-Fri 09:00-17:00, Sat 09:00-13:00"."""
    length, opening = 0.0, None
    if isinstance(every, dt.timedelta):
        length = every / dt.timedelta(microseconds=1)
    elif isinstance(every, np.timedelta64) and np.datetime_data(every.dtype)[0] not in ("Y", "M", "generic"):
        length = float(every / np.timedelta64(1, "us"))
    elif isinstance(every, str):
        text = re.sub(r"^1? *(workdays?|B)$", _WORKDAY, every.strip())
        if match := re.fullmatch(rf"(\d{{1,9}}(?:\.\d{{1,9}})?)? *([A-Za-z]+)(?: on((?:{_OPENING})++))?", text):
            word = {"M": "month", "MS": "month"}.get(match[2], match[2].lower())  # as pandas spells a month
            length = float(match[1] or 1) * sum(unit for names, unit in _UNITS.items() if word in names.split())
            opening = match[3]
    if not 1 <= length <= 10 * YEAR or (opening and not Step(round(length)).may_close):
        raise InputError(
            f'every must be a length of time such as "15min", "1workday" or "1h on Mon-Fri 09:00-17:00", '
            f"not {shown(every)}"
        )
    step = Step(round(length))
    return step.only(_opened(opening, step.length)) if opening else step


def _opened(opening: str, length: int) -> Array:
    """The ticks that words such as " Mon-Fri 09:00-17:00" cover. Days and hours may run on past their cycle's end."""
    ticks = []
    for days, hours in re.findall(_OPENING, opening):
        for named, span in itertools.product(days.split(), hours.split() or ["0:00-24:00"]):
            first, last = DAY_NAMES.index(named[:3]), DAY_NAMES.index(named[-3:])
            opens, closes = (_since_midnight(*map(int, end.split(":"))) for end in span.split("-"))
            of_day = np.arange(opens // length, math.ceil((opens + (closes - opens - 1) % DAY + 1) / length))
            ticks += [day * (DAY // length) + of_day for day in range(first, first + (last - first) % 7 + 1)]
    return np.concatenate(ticks)


def _since_midnight(hours: int, minutes: int, seconds: int = 0) -> int:
    return hours * HOUR + minutes * MINUTE + seconds * SECOND


def step_of_phases(names: Sequence[str], local: Array) -> Step | None:
    """The calendar that is open at these phases, if they have its labels. Times of day leave the days to `local`."""
    found = labels.calendar_places(names)
    if found is None or len(names) == 1:
        return None
    kind, places = found
    if kind == "month":
        return Step(YEAR // len(names)) if np.all(np.diff(sorted(places)) * len(names) == 12) else None
    starts = np.array(places) * SECOND
    step = Step(math.gcd(DAY, *np.diff(starts).tolist()))
    if kind == "week":
        return step.only(starts // step.length)
    ticks = np.add.outer(np.arange(7) * DAY, starts).ravel() // step.length
    usual = ticks[np.isin(ticks % (WEEK // step.length), habits(step, local).open)]
    return step.only(usual if usual.size and step.only(usual).per_day == len(names) else ticks)


def habits(step: Step, local: Array) -> Step:
    """The calendar with ticks of this length that is closed whenever the times `local` habitually are.

    A tick of the week is closed if it rarely has a row, and its time of day or the tick itself is plainly missed.
    """
    if not step.may_close:
        return step
    ticks = np.sort(step.ticks(local))
    ticks = ticks[np.r_[True, np.diff(ticks) > 0]]  # quicker than `unique`, as they mostly come sorted
    day = DAY // step.length
    seen, due = _attendance(ticks, 7 * day)
    share = _RARE if seen[seen <= _RARE * due].sum() <= STRAYS * ticks.size else 0
    closed = np.tile(_missed(*_attendance(ticks, day), share), 7) & (seen <= share * due)
    closed |= _missed(np.where(closed, 0, seen), np.where(closed, 0, due), share)
    weekend = slice(5 * day, None)
    closed[weekend] |= due[weekend].all() and not seen[weekend].any()  # so usual that once is enough
    if seen[~closed].sum() < _ATTENDANCE * due[~closed].sum() or np.count_nonzero(~closed) < 2:
        return step
    return step.only(np.flatnonzero(~closed))


def _attendance(ticks: Array, cycle: int) -> tuple[Array, Array]:
    """For each place in a cycle, how often the sorted, distinct `ticks` have it, and in how many rounds they could."""
    rounds, place = np.divmod(ticks, cycle)
    places = np.arange(cycle)
    due = np.count_nonzero(np.diff(rounds)) + 1 - (places < place[0]) - (places > place[-1])
    return np.bincount(place, minlength=cycle), due


def _missed(seen: Array, due: Array, share: float) -> Array:
    """The stretches of places that have so few rows that losing rows, as often as the others do, is no explanation."""
    usual = seen > share * due
    rare = ~usual & (due >= _HABIT)
    attendance = (seen[usual].sum() + 1) / (due[usual].sum() + 2)
    stretch = np.cumsum(~rare)
    rows, chances = (np.bincount(stretch, rare * counts).astype(np.int64)[stretch] for counts in (seen, due))
    return rare & (special.bdtr(rows, chances, attendance) * np.count_nonzero(due) < _BY_CHANCE)


def usual_step(local: Array, gaps: Array) -> Step:
    """The calendar that times `local` show, given the `gaps` between those that are neighbours."""
    gaps = gaps[gaps > 0]
    within_days = gaps[gaps <= DAY // 2]  # a night is no step, however often it comes
    length = _usual_length(within_days if 3 * within_days.size >= gaps.size else gaps) if gaps.size else DAY
    if length >= WEEK:
        return Step(length)
    step = habits(Step(math.gcd(length, DAY)), local)  # steps of two days, or 50 minutes, may keep to finer ticks
    return step if step.open and (length > DAY or len(step.open) * length < WEEK) else Step(length)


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
    if 2 * counts.max() > gaps.size or (divides_all and commonest in ROUND_LENGTHS):
        return commonest
    nearest = int(ROUND_LENGTHS[np.abs(ROUND_LENGTHS / typical - 1).argmin()])
    if abs(typical / nearest - 1) < _JITTER:
        return nearest
    if divides_all:
        return commonest
    advice = option(every=longest_step(int(lengths[0])))
    raise InputError(f"the times have no usual spacing; give the length of a step, as in {advice}")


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
        place = Step(MONTH).ticks(local) % 12
    else:
        cycle = DAY if kind == "clock" else WEEK
        place = (local - MONDAY) % cycle // SECOND
        starts = [start % (cycle // SECOND) for start in starts]  # 24:00 is midnight
    order = np.argsort(starts)
    phase = order[np.searchsorted(np.take(starts, order), place, side="right") - 1]
    if np.ptp((phase - clock) % len(names)) > 0:
        raise InputError(f"its steps of {step} do not go through the phases {listed(names, 4)} one by one")
    return phase
