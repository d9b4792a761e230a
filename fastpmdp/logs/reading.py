"""A log, from a file, a DataFrame or a dict of columns, as arrays in time order or as a learner's history."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Array
from ..inputs.advice import Options, as_arguments, option, spelled
from ..inputs.checks import InputError, PathLike, shown
from ..mdp import arrays
from ..mdp.model import PeriodicMDP
from ..mdp.rewards import outside
from ..simulation.setup import History
from ..tables import labels, sheets
from ..tables.clocks import choose_time, column_named, is_counter, refuse_unlikely, refuse_unread_counter
from ..tables.roles import Columns, Wanted
from ..tables.table import Table, naming, report
from ..tables.times import is_dated
from . import calendar, counting
from .steps import Steps
from .timeline import Timeline, TimeOptions, timeline_of

UNKNOWN = -1
"""In place of a next state that the log does not show."""

_ROLES = Wanted(
    required=("state", "action", "reward"),
    optional=("next_state", "cost", "step", "phase", "time", "date", "run", "done", "truncated"),
    takes_choice=True,
)
_TRACE = {"step", "state", "action", "reward", "next_state"}
# How tools write a missing label.
_NO_LABEL = {"nan", "n/a", "#n/a", "null", "<na>", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
_NO_SUCCESSOR = _NO_LABEL | {"na", "none"}  # these two may be names of states
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0", ""), False)


class Frame(Protocol):
    """A DataFrame, as far as it is used here."""

    columns: Any

    def __getitem__(self, name: Any) -> Any: ...


@dataclass(frozen=True)
class LogFile:
    """A log together with the way to read it, for `history=`.

    Parameters
    ----------
    log : path, DataFrame or dict of columns
    every : str or int, optional
        The length of a step, such as "1h", "1workday", or 15 for times that are numbers. Default: as the times show.
    columns : dict, optional
        {role: column}, such as {"time": ["date", "hour"]}. Default: by the columns' names.
    timezone : str, optional
        The clock that the phases follow, such as "Europe/Berlin". Default: the times as they are written.
    dayfirst : bool, optional
        Whether 03/04/2025 is in April. Default: as other dates in the column show.

    Examples
    --------
    >>> log = {"minute": [0, 15, 30], "state": [0, 1, 0], "action": [0, 0, 1], "reward": [0.5, 0.25, 0.5]}
    >>> past = fp.LogFile(log, every=15, columns={"time": "minute"})
    >>> fp.simulate("cosine", "pucrl2", 100, runs=1, history=past).visits.sum().item()
    100
    """

    log: PathLike | Mapping[str, Any] | Frame
    every: calendar.Every = None
    columns: Columns | None = None
    timezone: str | dt.tzinfo | None = None
    dayfirst: bool | None = None


Source = PathLike | Mapping[str, Any] | Frame | LogFile


@dataclass(frozen=True)
class Log:
    """T steps, run by run and in time order. `state`, `action` and `next_state` [T] index the labels.

    `next_state` is `UNKNOWN` where the log does not show it, and the state in which play restarts after `done`.
    """

    table: Table
    time: Timeline
    states: Sequence[str]
    actions: Sequence[str]
    state: Array
    action: Array
    next_state: Array
    reward: Array

    @property
    def columns(self) -> dict[str, str | list[str]]:
        """{role: column}, as they were read."""
        return self.table.as_read()

    def steps(self) -> Steps:
        return Steps(self.time.running_clock(), self.state, self.action, self.next_state, self.reward)

    def where(self, step: int) -> str:
        return self.table.where(self.time.rows[step])


def naming_log(source: Source) -> AbstractContextManager[None]:
    """Say in any complaint which log it concerns."""
    return naming(source.log if isinstance(source, LogFile) else source, "the log")


def read(
    source: Source,
    every: calendar.Every = None,
    columns: Columns | None = None,
    timezone: str | dt.tzinfo | None = None,
    dayfirst: bool | None = None,
    phases: Sequence[str] = (),
    mdp: PeriodicMDP | None = None,
) -> Log:
    """The steps of a log, labelled as `mdp` is, or else by the log's own labels. See `LogFile` for the options.

    `phases` are those of a policy that the log will be matched with, whose names may show the length of a step.
    """
    given = LogFile(source, every, columns, timezone, dayfirst) if not isinstance(source, LogFile) else source
    if given is source and (every, columns, timezone, dayfirst) != (None,) * 4:
        raise InputError("a LogFile has its own options, so give them there")
    wanted = _ROLES.choosing(given.columns)
    rows = sheets.read(given.log, wanted, labelled=("state", "action", "next_state", "phase", "run"))
    if _is_model(rows):
        raise InputError("its probabilities sum to 1 for each pair, so it is a model, not a log: use load_model")
    if "next_state" in rows and is_dated(rows, "next_state") and not is_dated(rows, "state"):
        del rows.roles["next_state"]  # "to" ends a span of time
    reward = _rewards(rows)
    paid = ~np.isnan(reward)
    rows.refuse_remarks(~paid)
    done = _flags(rows, "done")
    states, state, successor = _states(rows, paid & ~done, mdp)
    actions, action = _actions(rows, paid, mdp)
    if rows.lines is not None and not paid[0] and state[0] not in state[1:]:
        raise rows.fault(0, "the reward is empty")  # as in a row of units, whose state no other row has

    run = _runs(rows, wanted, successor)
    options = TimeOptions(given.every, given.timezone, given.dayfirst, mdp.names("phase") if mdp else phases)
    time = timeline_of(rows, (state, action, np.nan_to_num(reward, nan=np.inf), successor), options, run)
    if "time" not in wanted.chose:
        refuse_unlikely(rows, time.rows)
    if done.any() and not {"time", "step", "phase"} & set(rows.roles):
        time.clock = np.arange(time.rows.size)  # play goes on from one episode to the next
    time.done = done[time.rows]
    time.follows &= ~_flags(rows, "truncated")[time.rows[:-1]]
    next_state = np.empty_like(state)
    next_state[time.rows] = _next_states(rows, time, state[time.rows], successor[time.rows], time.done)

    time = time.without(~paid[time.rows], rows, "without a reward")
    for axis, names in (("states", states), ("actions", actions)):
        if words := labels.lookalikes(names):
            time.notes.append(f"The {axis} {words}.")
    report(given.log, "the log", rows, time.extent())
    kept = time.rows
    return Log(rows, time, states, actions, state[kept], action[kept], next_state[kept], reward[kept])


def _is_model(rows: Table) -> bool:
    """Whether there is a column of probabilities that sum to 1 a pair, unlike those of logged actions."""
    found = column_named(rows, "probability")
    if not found or "next_state" not in rows or any(role in rows for role in ("step", "time", "date")):
        return False
    pairs = rows.groups([rows.roles[role][0] for role in ("phase", "state", "action") if role in rows])
    return bool(np.isclose(rows.values(found[0]).sum(), pairs.max() + 1, rtol=0.01))


def _rewards(rows: Table) -> Array:
    """Each row's reward, or NaN where it has none."""
    role = "reward" if "reward" in rows else "cost"
    amount = rows.numbers(role, may_be_missing=True)
    if np.isnan(amount).all():
        raise InputError(f"{role} is empty in every row")
    rows.refuse_cells(role, role, np.abs(amount) > arrays.MAX_REWARD, f"within ±{arrays.MAX_REWARD}")
    return amount if role == "reward" else 0.0 - amount


def _flags(rows: Table, role: str) -> Array:
    """A column of true and false, which is all false if the log lacks it."""
    if role not in rows:
        return np.zeros(len(rows), bool)
    cells, codes = rows.distinct(role)
    words = [cell.strip().lower().removesuffix(".0") for cell in cells]
    unknown = np.array([word not in _FLAGS for word in words])[codes]
    rows.refuse_cells(role, role, unknown, f"true or false; to ignore the column, give {option(columns={role: None})}")
    return np.array([_FLAGS[word] for word in words])[codes]


def _cells(rows: Table, role: str, counted: Array) -> tuple[list[str], Array]:
    """The distinct cells of a column and each row's index among them. A row that is not `counted` gets an empty one."""
    cells, codes = rows.labels(role, may_be_empty=True if role == "next_state" else ~counted)
    used = np.bincount(codes[counted], minlength=len(cells)) > 0
    return [cell if used[k] else "" for k, cell in enumerate(cells)] + [""], np.where(counted, codes, len(cells))


def _own_labels(rows: Table, role: str, cells: Sequence[str], codes: Array, later: Sequence[str] = ()) -> list[str]:
    """The labels in a column and among the next states `later`, sorted so that the rows' order does not matter."""
    names = [labels.clean(cell) for cell in cells]
    missing = np.array([name.lower() in _NO_LABEL for name in names])[codes]
    rows.refuse(missing, lambda row: f"the {role} is missing: {shown(names[codes[row]])}")
    return labels.axis(sorted({*names, *map(labels.clean, later)} - {""}, key=labels.natural))


def _positions(cells: Sequence[str], codes: Array, names: Sequence[str]) -> Array:
    return np.array(labels.positions([labels.clean(cell) for cell in cells], names))[codes]


def _actions(rows: Table, paid: Array, mdp: PeriodicMDP | None) -> tuple[Sequence[str], Array]:
    """The labels of the actions, and each row's index among them."""
    cells, codes = _cells(rows, "action", paid)
    if mdp is not None:
        names = mdp.names("action")
        return names, rows.indices("action", _as_logged(rows, ["action"], names), (cells, codes))
    own = _own_labels(rows, "action", cells, codes)
    return own, _positions(cells, codes, own)


def _states(rows: Table, goes_on: Array, mdp: PeriodicMDP | None) -> tuple[Sequence[str], Array, Array]:
    """The labels of the states, each row's index among them, and that of its `next_state` or `UNKNOWN`."""
    cells, codes = rows.labels("state")
    later, later_codes = [""], np.zeros(len(rows), np.int64)
    if "next_state" in rows:
        later, later_codes = _cells(rows, "next_state", goes_on)
        known = set(mdp.names("state") if mdp else map(labels.clean, cells))
        later = ["" if cell.strip().lower() in _NO_SUCCESSOR and cell.strip() not in known else cell for cell in later]
    if mdp is not None:
        names = _as_logged(rows, ["state", "next_state"], mdp.names("state"))
        successor = rows.indices("next_state", names, (later, later_codes))
        return mdp.names("state"), rows.indices("state", names, (cells, codes)), successor
    own = _own_labels(rows, "state", cells, codes, later)
    return own, _positions(cells, codes, own), _positions(later, later_codes, own)


def _as_logged(rows: Table, columns: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """A model's labels as the log spells them: `trace(...).log` has indices even where the labels are numbers."""
    is_trace = rows.lines is None and set(rows.header) == _TRACE
    if not is_trace or any(rows[role].dtype.kind != "i" for role in ("state", "action", "next_state")):
        return names
    seen = np.unique([rows[role] for role in columns]).tolist()
    as_labels = labels.match(list(map(str, seen)), names)
    if seen[0] < 0 or seen[-1] >= len(names) or as_labels == seen:
        return names
    if -1 not in as_labels:
        raise InputError(f"its {columns[0]}s may be the model's labels or their indices; give the labels, as text")
    return arrays.numbers(len(names))


def _runs(rows: Table, wanted: Wanted, successor: Array) -> Array:
    """The number of each row's run. It also settles which columns are the clock, since each depends on the other."""
    if "run" in rows and "run" not in wanted.chose and not rows.repeats(rows.roles["run"]):
        del rows.roles["run"]  # it numbers the rows
    run = rows.groups(rows.roles.get("run", []))
    if "time" not in wanted.chose:
        choose_time(rows, run, search="step" not in rows and "phase" not in rows)
    if not {"time", "step"} & set(rows.roles):
        if "time" not in wanted.chose and "phase" not in rows and "run" not in rows:
            refuse_unread_counter(rows)
        if "run" not in wanted.chose and not {"run", "done", "truncated"} & set(rows.roles):
            _refuse_unread_runs(rows, successor)
    return run


def _refuse_unread_runs(rows: Table, successor: Array) -> None:
    """Refuse to let one row lead to the next where a column suggests that the two are of different units."""
    suspects = []
    for i in rows.others():
        if not rows.header[i] or is_counter(rows, i):
            continue
        cells, codes = rows.distinct(i)
        changes = np.diff(codes) != 0
        in_blocks = changes.sum() + 1 == len(cells) and np.bincount(codes).min() > 1 and all(map(str.strip, cells))
        is_id = re.search(r"(\b|_)(id|ID)$|[a-z]I[dD]$", rows.header[i]) and 2 * len(cells) <= len(rows)
        if (in_blocks or is_id) and (changes & (successor[:-1] == UNKNOWN)).any():
            suspects.append(rows.name(i))
    if suspects:
        raise InputError(
            f"{labels.listed(suspects, 3)} may tell units or episodes apart. If so give "
            f"{option(columns={'run': suspects[0]})}, and if each row follows the last, {option(columns={'run': None})}"
        )


def _next_states(rows: Table, time: Timeline, state: Array, given: Array, done: Array) -> Array:
    """The `given` next states or else the following rows' states, all in time order.

    After `done`, play restarts as the next episode did, and after the last episode as the first did.
    """
    following = np.append(np.where(time.follows, state[1:], UNKNOWN), UNKNOWN)
    differs = (given != UNKNOWN) & (following != UNKNOWN) & (given != following)
    if differs.any():
        time.notes.append(
            f"The column {rows.quoted('next_state')} gave the next state, although in {differs.sum():,} rows "
            f"it is not the state of the next step, first at {rows.where(time.rows[differs.argmax()])}."
        )
    return np.where(done, np.roll(state, -1), np.where(given != UNKNOWN, given, following))


def _in_a_log_file(options: Options) -> str:
    return f"history=fp.LogFile(log, {as_arguments(options)})"


def read_history(log: Source, mdp: PeriodicMDP) -> History:
    """The steps of a log, which must fit the model's phases, labels, allowed pairs and reward range."""
    with naming_log(log), spelled(_in_a_log_file, only_in_python=True):
        steps = read(log, mdp=mdp)
        clock = _clock(steps, mdp)
        kept = _playable(steps, clock % mdp.period, mdp)
        wrong = outside(steps.reward, mdp.reward_range)
        if wrong.any():
            step = int(wrong.argmax())
            low, high = mdp.reward_range
            raise InputError(
                f"{steps.where(step)}: the reward {steps.reward[step]:g} is outside the model's reward_range "
                f"({low:g}, {high:g}); the log's rewards run from {steps.reward.min():g} to {steps.reward.max():g}"
            )
    return History(
        clock=clock[kept].astype(np.int64),
        state=steps.state[kept].astype(np.int64),
        action=steps.action[kept].astype(np.int64),
        next_state=steps.next_state[kept].astype(np.int64),
        reward=np.clip(steps.reward[kept], *mdp.reward_range),
        period=mdp.period if steps.time.phases else 0,
    )


def _clock(log: Log, mdp: PeriodicMDP) -> Array:
    """The log's step numbers, shifted so that modulo N they are the model's phases."""
    time = log.time
    gaps = np.diff(time.clock)[np.diff(time.run) == 0]
    in_numbers = "time" in log.columns and time.times is None and not time.phases
    if in_numbers and time.options.every is None and mdp.period > 1 and gaps.size and gaps.min() > 1:
        raise InputError(
            f"its times are numbers at least {gaps.min():,} apart, so their phases are in doubt. Give the length of a "
            f"step, as in {option(every=int(gaps.min()))}"
        )
    return time.clock + (time.phases_among(mdp.names("phase")) - time.clock) % mdp.period


def _playable(log: Log, phase: Array, mdp: PeriodicMDP) -> Array:
    """Which steps the model allows. Others are refused, unless it was counted from this log and left them out."""
    pairs = (phase, log.state, log.action)
    allowed = mdp.allowed[pairs]
    has_action = np.asarray(mdp.allowed.any(axis=2))
    stranded = (log.next_state >= 0) & ~has_action[(phase + 1) % mdp.period, log.next_state]
    playable = allowed & ~stranded
    if playable.all():
        return playable
    if not counting.is_counted_from(mdp, *pairs, log.next_state):
        step = int(playable.argmin())
        problem = "leads to a state in which the model allows nothing" if allowed[step] else "is not allowed"
        raise InputError(f"{log.where(step)}: {mdp.place([index[step] for index in pairs])} {problem}")
    return playable
