"""What the columns of a table mean. A role, such as `state` or `time`, goes to a column by its name.

The header is the first line that has the roles that we need, below any title lines.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..inputs import checks
from ..inputs.advice import Options, option
from ..inputs.checks import InputError, shown
from .labels import WHOLE_NAME, listed
from .table import Table, column_names

Columns = Mapping[str, str | Sequence[str] | None]
"""A user's own choice, {role: column}. None says that no column has the role."""

OTHER_NAMES = {
    "state": "s from fromstate statefrom idstatefrom source src sourcestate currentstate idstate obs observation",
    "action": "a act idaction decision",
    "next_state": "s' s2 sp sprime snext next to tostate stateto idstateto statenext newstate target targetstate dst "
    "dest destination successor nextobs nextobservation",
    "probability": "p pr prob proba transitionprobability",
    "reward": "r rew payoff profit",
    "cost": "costs",
    "time": "t timestamp datetime",
    "step": "timestep",
    "run": "runid episode episodeid unit unitid trajectory trajectoryid",
    "done": "terminated terminal isterminal",
    "truncated": "timeout",
    "hour": "hours hr he hourending hourofday timeofday",
    "minute": "minutes",
    "year": "yr",
    "month": "mnth",
}
_SEVERAL = ("time", "run")  # the roles that several columns may share
_RIVALS = {"cost": ("reward",), "reward": ("cost",), "step": ("time", "date"), "time": ("date",)}

MAX_TITLE_LINES = 100


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name[: 2 * WHOLE_NAME].lower())


def bare(name: str) -> str:
    """A column's name without its case, spacing and unit: "Next state (id)" gives "nextstate"."""
    return re.sub(r"^#|[(\[].{0,20}[)\]]$", "", _key(name))


def words(name: str) -> list[str]:
    """The words in a column's name, without its unit: "SettlementPeriod (GMT)" gives "settlement" and "period"."""
    name = re.split(r"[(\[]", name[:WHOLE_NAME])[0]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def recognise(header: Sequence[str], role: str) -> list[int]:
    """The columns that may have a role. Its own name beats another usual name, or one with a unit."""
    own = _key(role)
    exact = [i for i, name in enumerate(header) if _key(name) == own]
    if exact and role != "run":  # units and their episodes both divide a log
        return exact
    usual = (own, *OTHER_NAMES.get(role, "").split())
    return [i for i, name in enumerate(header) if bare(name) in usual]


def _called(header: Sequence[str], name: str) -> list[int]:
    """The columns that a user's name may mean: by the whole of their own, or else without a unit, or by any part."""
    keys = [_key(cell) for cell in header]
    exact = [i for i, cell in enumerate(column_names(header)) if cell == name]
    alike = [i for i, key in enumerate(keys) if key == _key(name)]
    without_unit = [i for i, cell in enumerate(header) if bare(cell) == _key(name)]
    return exact or alike or without_unit or [i for i, key in enumerate(keys) if _key(name) and _key(name) in key]


def as_renaming(options: Options) -> str:
    """Advice for a reader that takes no options, where a column gets its role by its name alone."""
    ((role, name),) = options.get("columns", {"value": options.get("column", "")}).items()
    if isinstance(name, list):  # a date and what follows it
        role, name = "interval", name[-1]
    return f"the column {listed([name])} the name {role!r}"


@dataclass(frozen=True)
class Wanted:
    """The roles that a kind of table has and, if its reader `takes_choice`, the columns that the user `chose`."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    takes_choice: bool = False
    chose: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def choosing(self, columns: Columns | None) -> "Wanted":
        """The same roles, with a user's `columns=`. A role that is chosen silences those that would overrule it."""
        if columns is None:
            return self
        if not isinstance(columns, Mapping):
            raise InputError(f"columns must be a dict of roles and their columns, not {shown(columns)}")
        chose: dict[str, list[str]] = {}
        for role, given in columns.items():
            checks.choice("role in columns", role, (*self.required, *self.optional))
            names = given if isinstance(given, list | tuple) else [given]
            chose[role] = [str(name) for name in names if name is not None]
            if len(chose[role]) > 1 and role not in _SEVERAL:
                raise InputError(f"columns gives {role} several columns, but it takes one")
        silenced = [rival for role in chose if chose[role] or role == "time" for rival in _RIVALS.get(role, ())]
        return replace(self, chose={**dict.fromkeys(silenced, ()), **chose})

    def _named(self, role: str, header: Sequence[str]) -> Sequence[str]:
        """The names that were chosen for a role. The command line splits one such as "Time (UTC+1)" in two."""
        joined = "+".join(self.chose[role])
        return [joined] if joined and joined in header else self.chose[role]

    def _candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        chosen = {role: [i for name in self._named(role, header) for i in _called(header, name)] for role in self.chose}
        taken = {i for columns in chosen.values() for i in columns}
        free = ["" if i in taken else name for i, name in enumerate(header)]
        found = {role: recognise(free, role) for role in (*self.required, *self.optional)} | chosen
        return {role: columns for role, columns in found.items() if columns}

    def lacking(self, header: Sequence[str]) -> list[str]:
        """What a header lacks: required roles, for which `cost` stands in for `reward`, and chosen columns."""
        found = set(self._candidates(header))
        if "cost" in found:
            found.add("reward")
        absent = [listed([name]) for names in self.chose.values() for name in names if not _called(header, name)]
        return [role for role in self.required if role not in found and not self.chose.get(role)] + absent

    def find(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The columns of each role that is present."""
        found = self._candidates(header)
        if "reward" in found:
            found.pop("cost", None)
        for role, columns in found.items():
            if len(columns) > len(self.chose.get(role, columns if role == "run" else [role])):
                names = [column_names(header)[i] for i in columns]
                advice = option(columns={role: names[0]})
                raise InputError(f"the {role} may be in any of {listed(names)}; give {advice}, for instance")
        return found


class HeaderError(InputError):
    """No line has the required columns. `header` is the nearest."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


class Record(NamedTuple):
    """One of a file's first rows: its cells without padding, and its first and last lines, counted from 1."""

    cells: list[str]
    first: int
    last: int


class Header(NamedTuple):
    """The names of a table's columns, the last line above its rows, and what separates its cells."""

    names: list[str]
    line: int
    delimiter: str


Head = Mapping[str, Sequence[Record]]
"""A file's first rows, as each delimiter would split them."""


def find_header(head: Head, wanted: Wanted) -> Header:
    """The first line that has the required columns."""
    lines = [Header(row.cells, row.last, mark) for mark, rows in head.items() for row in rows if any(row.cells)]
    if not lines:
        raise HeaderError("the file is empty")
    lines.sort(key=lambda line: line.line)
    for line in lines:
        if not wanted.lacking(line.names):
            return line
    nearest = min(lines, key=lambda line: (len(wanted.lacking(line.names)), -len(line.names))).names
    found = f"the nearest line has {listed(nearest)} and lacks {what_is_lacking(nearest, wanted)}"
    raise HeaderError(f"the header needs the columns {', '.join(wanted.required)}; {found}", nearest)


def what_is_lacking(header: Sequence[str], wanted: Wanted) -> str:
    """What a header lacks, in words."""
    missing = wanted.lacking(header)
    can_name = wanted.takes_choice and missing[0] in wanted.required
    advice = f"; give {option(columns={missing[0]: '…'})}" if can_name else ""
    return ", ".join(missing) + advice


def table_under(header: Header, frame: pd.DataFrame) -> Table:
    """The rows of a frame that is indexed by line, without empty ones and repeats of the header."""
    names = header.names + [""] * (frame.shape[1] - len(header.names))
    for pattern in ([""] * len(names), names):
        rows = frame
        for i in np.argsort([kind.kind == "O" for kind in frame.dtypes], kind="stable"):  # numbers are the quicker
            name = pattern[i]
            cells = rows[i]
            matches = cells.isna() & (name == "")
            if cells.dtype.kind == "O":
                matches |= cells.isin([name, f"{name} ", f"{name}\t", f"{name}\xa0", f"\ufeff{name}"])
            rows = rows.iloc[np.flatnonzero(matches)]
        if len(rows):
            frame = frame.drop(index=rows.index)
    if frame.empty:
        raise InputError("there are no rows under the header")
    return Table(names, [cells for _, cells in frame.items()], frame.index.to_numpy(), header.delimiter)
