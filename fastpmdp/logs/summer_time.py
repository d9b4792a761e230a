"""The nights on which clocks change, for times that do not say how far they are from UTC.

The order of the file tells the two passes through the repeated hour apart. The rows' values never do.
"""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..inputs.advice import option
from ..tables.table import Table
from ..tables.times import DAY, HOUR, Stamps, on_clock, on_turning_day, spelled

_NIGHT = 5 * HOUR  # from 23:00 on a Saturday, in which clocks are put back anywhere


def resolved(table: Table, found: Stamps, run: Array, content: Sequence[Array], zone: dt.tzinfo | None) -> Stamps:
    """Times with offsets: those of `zone`, or else guessed ones if an hour comes twice."""
    if found.offset is not None:
        return found if zone is None else on_clock(found.instants, zone)
    inside = found.local
    if zone is not None and _fit(inside - 1, run, zone) > _fit(inside, run, zone):
        inside = inside - 1  # each time ends its step, and is on the clock that ran until then
    second = np.zeros(run.size, bool)
    for rows in _nights(inside, run, zone):
        second[rows] = _second_pass(inside[rows], [values[rows] for values in content], zone is not None)
    if zone is not None:
        return Stamps(found.local, _offsets(table, inside, zone, second))
    if not second.any():
        return found
    night = np.where((found.local + HOUR) % DAY < _NIGHT, (found.local + HOUR) // DAY * DAY, found.local)
    order = np.lexsort((second, night, run))
    offset = np.empty_like(found.local)
    offset[order] = -HOUR * np.cumsum(np.diff(second[order].astype(np.int8), prepend=0) > 0)
    return Stamps(found.local, offset, guessed=True)


def _zoned(local: Array, zone: dt.tzinfo, ambiguous: Any, nonexistent: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(local.astype("M8[us]")).tz_localize(zone, ambiguous, nonexistent)


def _comes_twice(local: Array, zone: dt.tzinfo) -> Array:
    return _zoned(local, zone, "NaT", "shift_forward").isna()


def _fit(local: Array, run: Array, zone: dt.tzinfo) -> int:
    """How well times suit a zone: the rows that come again when its clocks do, less those that its clocks skip."""
    turning = on_turning_day(local + HOUR)
    local, run = local[turning], run[turning]
    again = _comes_twice(local, zone) & pd.MultiIndex.from_arrays([run, local]).duplicated()
    return int(again.sum() - _zoned(local, zone, again, "NaT").isna().sum())


def _offsets(table: Table, local: Array, zone: dt.tzinfo, second: Array) -> Array:
    """The zone's lead over UTC at each time. Of an hour that comes twice, the `second` is in winter time."""
    zoned = _zoned(local, zone, ~second, "NaT")
    advice = f"If the times are UTC, end them with Z. To take them as they are, give {option(timezone='UTC')}"
    table.refuse(zoned.isna(), lambda row: f"clocks in {zone} skip {spelled(local[row] + 1)}. {advice}")
    return local - zoned.tz_convert(None).to_numpy("M8[us]").astype(np.int64)


def _nights(local: Array, run: Array, zone: dt.tzinfo | None) -> list[Array]:
    """The rows of each run and night in which clocks may be put back and a time comes again, as they happened."""
    rises = np.diff(local)
    if (rises > 0).all():
        return []
    if zone is None:
        rows = np.flatnonzero(on_turning_day(local + HOUR))
        rows = rows[(local[rows] + HOUR) % DAY < _NIGHT]
    else:
        rows = np.flatnonzero(_comes_twice(local, zone))
    if np.sign(rises).sum() < 0:  # the file runs backwards
        rows = rows[::-1]
    times = pd.DataFrame({"run": run[rows], "night": (local[rows] + HOUR) // DAY, "local": local[rows]})
    repeating = times.assign(again=times.duplicated()).groupby(["run", "night"])["again"].transform("any")
    rows, times = rows[repeating.to_numpy(bool)], times[repeating]
    return [rows[at] for at in times.groupby(["run", "night"]).indices.values()]


def _second_pass(local: Array, content: Sequence[Array], is_known: bool) -> Array:
    """Which rows of one night come after the clocks were put back. It `is_known` that they were, or else must show."""
    times, counts = np.unique(local, return_counts=True)
    repeated = times[counts > 1]
    if not repeated.size:
        return np.zeros(local.size, bool)
    if counts.max() > 2 or np.ptp(repeated) >= HOUR:  # not one hour twice, unless some rows are copies
        like = pd.MultiIndex.from_arrays([local, *content]).factorize()[0]
        first = np.unique(like, return_index=True)[1]
        if first.size == local.size:
            return np.zeros(local.size, bool)
        return _second_pass(local[first], [values[first] for values in content], is_known)[like]

    rises = np.diff(local)
    goes_back_once = np.count_nonzero(rises <= 0) == 1 and -HOUR < rises.min() < 0
    if goes_back_once:
        return np.arange(local.size) > rises.argmin()
    spacing = np.diff(times).min(initial=DAY)
    fills_the_hour = spacing <= HOUR <= 2 * (np.ptp(repeated) + spacing)
    return (pd.Index(local).duplicated() | (local > repeated[-1])) & (is_known or fills_the_hour)
