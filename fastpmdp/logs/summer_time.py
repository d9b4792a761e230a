"""The nights on which clocks change, for times that do not say how far they are from UTC.

The order of the file tells the two passes through the repeated hour apart. The rows' values never do.
"""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import Array
from ..tables.table import Table
from ..tables.times import DAY, HOUR, Stamps, in_zone, on_turning_day

_NIGHT = 5 * HOUR  # from 23:00 on a Saturday, in which clocks are put back anywhere


def resolved(table: Table, found: Stamps, run: Array, content: Sequence[Array], zone: dt.tzinfo | None) -> Stamps:
    """Times with offsets: those of `zone`, or else guessed ones if an hour comes twice."""
    second = np.zeros(run.size, bool)
    if found.offset is None:
        for rows in _nights(found.local, run, zone):
            second[rows] = _second_pass(found.local[rows], [values[rows] for values in content], zone is not None)
    if zone is not None:
        return in_zone(table, found, zone, second)
    if not second.any():
        return found
    night = np.where((found.local + HOUR) % DAY < _NIGHT, (found.local + HOUR) // DAY * DAY, found.local)
    order = np.lexsort((second, night, run))
    offset = np.empty_like(found.local)
    offset[order] = -HOUR * np.cumsum(np.diff(second[order].astype(np.int8), prepend=0) > 0)
    return Stamps(found.local, offset, guessed=True)


def _nights(local: Array, run: Array, zone: dt.tzinfo | None) -> list[Array]:
    """The rows of each run and night in which clocks may be put back and a time comes again, as they happened."""
    if zone is None:
        rows = np.flatnonzero(((local + HOUR) % DAY < _NIGHT) & on_turning_day(local + HOUR))
    else:
        rows = np.flatnonzero(pd.DatetimeIndex(local.astype("M8[us]")).tz_localize(zone, "NaT", "shift_forward").isna())
    if np.sign(np.diff(local)).sum() < 0:  # the file runs backwards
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
