"""The phase of each row: from a column of phases, or among the phases that a model or a policy already has."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError
from ..io import labels
from ..io.dates import DAY, SECOND
from ..io.roles import listed
from ..io.table import Table
from . import spacing
from .spacing import Step

_RESTARTS_SEEN = 0.75  # the share of restarts that must fall in a phase in which some episode starts
_DAYS_FOR_HABIT = 3  # before hours without rows are taken for closing hours


def from_column(table: Table, rows: Array, follows: Array, known: Sequence[str]) -> tuple[Sequence[str], Array]:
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


def by_calendar(local: Array, clock: Array, step: Step, names: Sequence[str]) -> Array:
    """The index of each time among calendar labels, each of which lasts until the next one starts."""
    found = labels.calendar_places(names)
    if found is None:
        raise InputError(
            f"its dates do not tell which of the phases {listed(names, 4)} a row is in. Add a column phase, "
            "or name the phases by clock times, weekdays or months"
        )
    kind, starts = found
    if kind == "month":
        place = Step(spacing.MONTH).numbers(local) % 12
    else:
        cycle = DAY if kind == "clock" else spacing.WEEK
        place = (local - spacing.MONDAY) % cycle // SECOND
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


def require_restarts(clock: Array, done: Array, period: int) -> None:
    """In a periodic MDP the phase goes on at a restart. Refuse a log whose episodes start only in other phases."""
    restarts = (clock[done] + 1) % period
    starts = np.roll(clock, -1)[done] % period
    if done.any() and np.isin(restarts, starts).mean() < _RESTARTS_SEEN:
        raise InputError(
            f"its clock starts again with each episode, but with period {period} the phase would go on. "
            "Give period=1, and put the step in the state if it matters"
        )
