"""The length of a step in a log with time stamps, and the step into which each stamp falls."""

import datetime as dt
import re

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from ..io.stamps import DAY, HOUR, SECOND

WEEK = 7 * DAY
MONDAY = 4 * DAY  # 5 January 1970, from which steps are counted
MONTH = 2_629_746 * SECOND  # the mean; a step of this length is a calendar month
_MINUTE = 60 * SECOND
_UNITS = {
    "month months mo": MONTH,
    "w week weeks": WEEK,
    "d day days": DAY,
    "h hr hour hours": HOUR,
    "min m mins minute minutes": _MINUTE,
    "s sec second seconds": SECOND,
    "ms": SECOND // 1000,
}
_ROUND = np.array(
    [k * unit for unit in (SECOND, _MINUTE) for k in (1, 2, 5, 10, 15, 20, 30)]
    + [k * HOUR for k in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)

Every = str | int | dt.timedelta | np.timedelta64 | None


def parse(every: Every) -> int:
    """A length such as "1h" or "15min", in microseconds."""
    length = 0.0
    if isinstance(every, dt.timedelta):
        length = every / dt.timedelta(microseconds=1)
    elif isinstance(every, np.timedelta64) and np.datetime_data(every.dtype)[0] not in ("Y", "M", "generic"):
        length = float(every / np.timedelta64(1, "us"))
    elif isinstance(every, str) and (match := re.fullmatch(r" *(\d{1,9}(?:\.\d{1,9})?)? *([A-Za-z]+) *", every)):
        word = {"M": "month", "MS": "month"}.get(match[2], match[2].lower())  # as pandas spells a month
        length = float(match[1] or 1) * sum(unit for names, unit in _UNITS.items() if word in names.split())
    if not 1 <= length <= 120 * MONTH:
        raise InputError(f'every must be a length of time such as "15min", "1h" or "1d", not {shown(every)}')
    return round(length)


def spelled(length: int) -> str:
    for names, unit in _UNITS.items():
        if length % unit == 0:
            return f"{length // unit}{names.split()[0]}"
    return f"{length / SECOND:f}s"


def usual(local: Array, instants: Array) -> int:
    """The usual distance between sorted stamps, or the round length that it is close to if they jitter."""
    gaps = np.diff(local)[np.diff(instants) > 0]
    gaps = gaps[gaps > 0]
    if not gaps.size:
        return DAY
    lengths, counts = np.unique(gaps, return_counts=True)
    common, typical = int(lengths[counts.argmax()]), float(np.quantile(gaps, 0.4))  # gaps pull the median up
    for months in (1, 3):
        if abs(typical / (months * MONTH) - 1) < 0.04 and (common % WEEK or lengths.size > 1):
            return months * MONTH
    nearest = int(_ROUND[np.abs(_ROUND / typical - 1).argmin()])
    if counts.max() > 0.5 * gaps.size or (common in _ROUND and not (gaps % common).any()):
        return common
    if abs(typical / nearest - 1) < 0.15:
        return nearest
    if not (gaps % common).any():
        return common
    raise InputError('the times have no usual spacing; give the length of a step, as in every="1h" or --every 1h')


def steps(local: Array, length: int, nearest: bool = False) -> Array:
    """The number of each stamp's step: the one that it lies in, or the one whose start is `nearest`."""
    local = local + (length // 2 if nearest else 0)
    if length % MONTH == 0:
        return local.astype("M8[us]").astype("M8[M]").astype(np.int64) // (length // MONTH)
    return (local - MONDAY) // length


def phase_names(length: int, period: int) -> list[str] | None:
    """Clock times, weekdays or months, if the period is a day, a week or a year of steps."""
    if period == 1 or length % SECOND or period * length not in (DAY, WEEK, 12 * MONTH):
        return None
    starts = [n * length for n in range(period)]
    if period * length == 12 * MONTH and length % MONTH == 0:
        return [dt.date(1970, 1 + start // MONTH, 1).ctime()[4:7] for start in starts]
    times = [(dt.datetime(1970, 1, 5) + dt.timedelta(microseconds=start % WEEK)).ctime() for start in starts]
    clock = slice(11, 19 if length % _MINUTE else 16)
    if period * length == DAY:
        return [time[clock] for time in times]
    if period * length == WEEK:
        return [time[:3] if length == DAY else f"{time[:3]} {time[clock]}" for time in times]
    return None
