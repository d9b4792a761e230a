"""Models as CSV: one row per possible transition, as a spreadsheet saves it."""

import csv
import difflib
import itertools
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...core import memory
from ...core.checks import InputError, as_whole
from ...core.files import FORMULA_STARTS, write_csv
from ...core.jit import Array
from .. import arrays

COLUMNS = ("phase", "state", "action", "next_state", "probability", "reward")
SETTINGS = ("start", "noise", "reward_min", "reward_max")
MAX_TITLE_LINES = 100
_DOUBTFUL = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # may be either a whole number or a fraction
_GROUPS = re.compile(r"-?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def write(path: Path, mdp: Any) -> None:
    """Write the six columns, and further ones only for the settings that reading would not restore."""
    phases, states, actions = (
        [int(name) if re.fullmatch(r"-[1-9]\d*", name) else name for name in mdp.names(axis)] for axis in COLUMNS[:3]
    )
    if _order(mdp.names("phase")) != list(mdp.names("phase")):
        raise InputError("a CSV sorts whole-number phase labels, which would reorder these phases; save as .npz")
    settings: dict[str, Any] = {}
    if mdp.names("state")[mdp.start] != _order(mdp.names("state"))[0]:
        settings["start"] = states[mdp.start]
    if mdp.noise != "none":
        settings["noise"] = mdp.noise
    lowest, highest = mdp.rewards.min(), mdp.rewards.max()
    if mdp.reward_range != ((0, 1) if lowest >= 0 and highest <= 1 else (lowest, highest)):
        settings["reward_min"], settings["reward_max"] = mdp.reward_range

    def rows() -> Iterator[tuple[Any, ...]]:
        matrix = mdp.matrix
        for pair, labels in enumerate(itertools.product(phases, states, actions)):
            reward = float(mdp.rewards.flat[pair])
            for k in range(matrix.indptr[pair], matrix.indptr[pair + 1]):
                yield (*labels, states[matrix.indices[k]], float(matrix.data[k]), reward, *settings.values())

    write_csv(path, (*COLUMNS, *settings), rows())


def read(path: Path) -> dict[str, Any]:
    """The arguments of `PeriodicMDP`."""
    memory.require(6 * path.stat().st_size, "the file")
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            return _Table(file).model()
    except UnicodeDecodeError as error:
        raise InputError('the file is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise InputError(f"not a readable CSV file: {error}") from error


def _order(labels: Any) -> list[str]:
    """Whole-number labels sort as numbers; others keep their order."""
    return sorted(labels, key=as_whole) if None not in map(as_whole, labels) else list(labels)  # type: ignore[arg-type]


def _label(cell: str) -> str:
    if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS):
        return cell[1:]
    return cell


def _check_columns(line: int, names: list[str]) -> None:
    """Other columns are ignored, unless one looks like a slip for an optional column, which would change the model."""
    for name in COLUMNS + SETTINGS:
        if names.count(name) > 1:
            raise InputError(f"line {line}: the column {name!r} appears twice")
    absent = [name for name in SETTINGS if name not in names]
    for other in (name for name in names if name not in COLUMNS + SETTINGS):
        word = re.sub(r"[\s_-]*state$", "", other.lower())
        for near in difflib.get_close_matches(word, absent, n=1, cutoff=0.8):
            raise InputError(f"line {line}: the column {other!r} looks like {near!r}; rename it to that, or remove it")


def _find_header(file: IO[str]) -> tuple[int, str, list[str]]:
    """Skip title lines. Return the header's line number, its delimiter and its column names."""
    best: list[str] = []
    for number, line in enumerate(itertools.islice(file, MAX_TITLE_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            spelled = {name.replace("_", ""): name for name in COLUMNS + SETTINGS}
            names = [spelled.get(re.sub(r"[\s_-]", "", cell.lower()), cell.strip()) for cell in cells]
            if set(COLUMNS) <= set(names):
                _check_columns(number, names)
                return number, delimiter, names
            best = max(best, names, key=lambda names: len(set(names) & set(COLUMNS)))
    missing = ", ".join(name for name in COLUMNS if name not in best)
    found = f"the nearest line has {', '.join(best)} and lacks {missing}" if best else "no line has any of them"
    raise InputError(f"the header needs the columns {', '.join(COLUMNS)}; {found}")


class _Table:
    """The rows of a file, with each label replaced by the order of its first appearance in its column."""

    def __init__(self, file: IO[str]) -> None:
        header_line, self.delimiter, names = _find_header(file)
        self.seen: list[dict[str, int]] = [{}, {}, {}, {}]
        self.settings: dict[str, tuple[str, int]] = {}
        self.marks: set[str] = set()  # decimal marks that cannot be thousands separators
        self.doubtful: dict[str, tuple[str, int]] = {}
        codes, numbers, lines = array("q"), array("d"), array("q")
        columns = [names.index(name) for name in COLUMNS]
        optional = [(name, names.index(name)) for name in SETTINGS if name in names]
        reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True)
        for row in reader:
            line = header_line + reader.line_num
            row = [cell.strip() for cell in row] + [""] * (len(names) - len(row))
            if not any(row):
                continue
            if any(
                cell and not name for cell, name in itertools.zip_longest(row[max(columns) :], names[max(columns) :])
            ):
                raise InputError(f"line {line} has more cells than the header; is a decimal comma not quoted?")
            cells = [row[column] for column in columns]
            if "" in cells:
                raise InputError(f"line {line}: {COLUMNS[cells.index('')]} is empty")
            codes.extend(seen.setdefault(cell, len(seen)) for seen, cell in zip(self.seen, cells, strict=False))
            probability = self.number("probability", cells[4], line)
            if not 0 <= probability <= 1 + arrays.ROW_TOLERANCE:
                raise InputError(f"line {line}: the probability {cells[4]} is outside [0, 1]")
            numbers.extend((probability, self.number("reward", cells[5], line)))
            lines.append(line)
            for name, column in optional:
                if row[column] and self.settings.setdefault(name, (row[column], line))[0] != row[column]:
                    raise InputError(f"line {line}: {name} differs from line {self.settings[name][1]}")
        if not lines:
            raise InputError("there are no rows under the header")
        self.codes, self.numbers, self.lines = np.reshape(codes, (-1, 4)), np.reshape(numbers, (-1, 2)), lines

    def number(self, name: str, cell: str, line: int) -> float:
        """A number with either decimal mark, thousands separators, a per cent sign, or as a fraction such as 1/3."""
        text = cell.replace("\N{MINUS SIGN}", "-")
        if text.startswith("(") and text.endswith(")"):  # an accountant's minus
            text = f"-{text[1:-1]}"
        if (match := _GROUPS.fullmatch(text)) and not _DOUBTFUL.fullmatch(text):
            text = text.replace(match[1], "")
        try:
            top, slash, bottom = text.removesuffix("%").replace(",", ".").partition("/")
            value = float(top) / (float(bottom) if slash else 1) / (100 if text.endswith("%") else 1)
        except (ValueError, ZeroDivisionError):
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"line {line}: the {name} {cell!r} is not a finite number without units")
        if mark := "," if "," in text else "." if "." in text else "":
            if name != "probability" and _DOUBTFUL.fullmatch(text):
                self.doubtful.setdefault(mark, (cell, line))
            else:
                self.marks.add(mark)
        return value

    def check_marks(self) -> None:
        """Refuse a number like 1,234 unless the rest of the file shows what its mark means."""
        for mark, (cell, line) in self.doubtful.items():
            if self.marks != {mark} and (self.marks or mark != ("," if self.delimiter == ";" else ".")):
                raise InputError(
                    f"line {line}: {cell!r} may have a decimal mark or a thousands separator; "
                    "use one decimal mark throughout, and no thousands separators"
                )

    def axis(self, column: int) -> dict[Any, int]:
        """Each label of a column, as a number if all are whole, with its index."""
        labels = [_label(cell) for cell in self.seen[column]]
        keys: Any = [as_whole(label) for label in labels]
        return {key: i for i, key in enumerate(labels if None in keys else sorted(set(keys)))}

    @staticmethod
    def find(axis: dict[Any, int], cell: str) -> int:
        return axis.get(_label(cell), axis.get(as_whole(cell), -1))

    def model(self) -> dict[str, Any]:
        axes = [self.axis(column) for column in range(3)]
        labels = [list(axis) for axis in axes]
        n, s, a, successor = (
            np.array([self.find(axis, cell) for cell in seen])[codes]
            for axis, seen, codes in zip((*axes, axes[1]), self.seen, self.codes.T, strict=True)
        )
        for k in np.flatnonzero(successor < 0)[:1]:
            label = list(self.seen[3])[self.codes[k, 3]]
            raise InputError(f"line {self.lines[k]}: the next state {label!r} has no rows of its own as a state")
        shape = (len(labels[0]), len(labels[1]), len(labels[2]))
        pair = np.ravel_multi_index((n, s, a), shape)
        present, first = np.unique(pair, return_index=True)
        if present.size < math.prod(shape):
            gap = np.unravel_index(np.argmax(np.append(present, -1) != np.arange(present.size + 1)), shape)
            where = arrays.numbered([names[i] for names, i in zip(labels, gap, strict=True)])
            raise InputError(f"no row for {where}; every action must be given in every phase and state{self.stray()}")

        probability, reward = self.numbers.T
        result = {
            "transitions": arrays.from_entries(pair, successor, probability, shape),
            "rewards": _weighted_means(pair, first, probability, reward).reshape(shape),
            "labels": {
                name: names for name, names in zip(COLUMNS, labels, strict=False) if names != list(range(len(names)))
            },
            **self.options(axes[1]),
        }
        self.check_marks()
        return result

    def stray(self) -> str:
        """A hint at a label that only one row has, which is often a slip."""
        for name, seen, codes in zip(COLUMNS[:3], self.seen, self.codes.T, strict=False):
            if (counts := np.bincount(codes)).min() == 1 and counts.max() > 2:
                line = self.lines[int(np.argmax(codes == counts.argmin()))]
                return f" (only line {line} has the {name} {list(seen)[counts.argmin()]!r})"
        return ""

    def options(self, states: dict[Any, int]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if "start" in self.settings:
            cell, line = self.settings["start"]
            options["start"] = self.find(states, cell)
            if options["start"] < 0:
                raise InputError(f"line {line}: start {cell!r} is not a state")
        if "noise" in self.settings:
            options["noise"] = self.settings["noise"][0].lower()
        if ends := [self.number(name, *self.settings[name]) for name in SETTINGS[2:] if name in self.settings]:
            options["reward_range"] = ends
        return options


def _weighted_means(pair: Array, first: Array, probability: Array, reward: Array) -> Array:
    """Each pair's mean reward, taken about its first row so that a repeated value comes back exactly."""
    base = reward[first]
    total = np.bincount(pair, probability)
    return base + np.bincount(pair, probability * (reward - base[pair])) / np.where(total > 0, total, 1)
