"""The names of phases, states and actions in tables: when two cells mean one label, and in what order labels go."""

import contextlib
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence

from ..inputs.checks import as_whole, shown
from .files import FORMULA_STARTS

_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = re.compile(r"(\d\d?)(?:[:h](\d\d)(?::(\d\d))?)? ?(?:([ap])\.?m\.?|h)?")
_DAY = 86_400


def clean(cell: str) -> str:
    """A cell without its padding, or the apostrophe that shields a formula, and with accents composed."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def shielded(label: str) -> str:
    """A cell that a spreadsheet leaves as it is, and from which `removeprefix("'")` restores the label."""
    if re.fullmatch(r"-[1-9][0-9]*", label):
        return label
    return f"'{label}" if not label[:1].strip() or label.startswith(FORMULA_STARTS) else label


def whole(label: str) -> int | None:
    """The whole number that a label spells: "3", "03" or "3.0", but not "1_0"."""
    return as_whole(label) if len(label) < 60 and "_" not in label else None


def _named(word: str, names: list[str], shortest: int) -> int | None:
    word = word.rstrip(".,")
    return next((i for i, name in enumerate(names) if len(word) >= shortest and name.startswith(word)), None)


def _clock(text: str) -> int | None:
    """Seconds since midnight. A range such as 08:00-09:00 counts by its start."""
    text = re.sub(r"(?<=:\d\d) ?[-–] ?\d\d?:\d\d$", "", text)
    if text.isdigit() or not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if hour > (12 if match[4] else 24) or max(minute, second) > 59:
        return None
    return 3600 * (hour % 12 + 12 * (match[4] == "p") if match[4] else hour) + 60 * minute + second


def calendar(label: str) -> tuple[str, int] | None:
    """The kind of a clock time, weekday, weekday with a time, or month, and its place in its cycle."""
    text = " ".join(label[:40].lower().split())
    if (seconds := _clock(text)) is not None:
        return "clock", seconds
    if (month := _named(text, _MONTHS, 3)) is not None:
        return "month", month
    first, _, rest = text.partition(" ")
    if (day := _named(first, _DAYS, 2)) is not None and (seconds := _clock(rest) if rest else 0) is not None:
        return "week", day * _DAY + seconds
    return None


def calendar_order(labels: Sequence[str]) -> list[str]:
    """Calendar labels of one kind in calendar order, starting from the first. Other labels stay as they are."""
    places = list(itertools.takewhile(bool, map(calendar, labels)))
    if len(set(places)) < len(labels) or len({place[0] for place in places if place}) != 1:
        return list(labels)
    ordered = [label for _, label in sorted(zip(places, labels, strict=True))]
    first = ordered.index(labels[0])
    return ordered[first:] + ordered[:first]


def axis(labels: Sequence[str]) -> list[str]:
    """The distinct labels: sorted and spelled plainly if all are whole numbers, else as they first appear."""
    numbers = [number for number in map(whole, labels) if number is not None]
    return list(map(str, sorted(set(numbers))) if len(numbers) == len(labels) else dict.fromkeys(labels))


def natural(label: str) -> list[tuple[int, str]]:
    """A key that sorts "order 2" before "order 10"."""
    return [(len(part) if i % 2 else 0, part) for i, part in enumerate(re.split(r"([0-9]+)", label))]


def loosely(label: str) -> str:
    """A label without what a slip of typing or copying changes: case, width, kinds of space, a closing stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("\u200b", "").split()).rstrip(".")


def lookalikes(names: Sequence[str]) -> str:
    """The first two labels that are loosely the same, in words, or "" if there are none."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(loosely(name), name)) != name:
            return f"{shown(other, 30)} and {shown(name, 30)} look alike, but were kept apart"
    return ""


def first_missing(labels: Sequence[str]) -> int | None:
    """The first number that sorted whole-number labels lack for being evenly spaced."""
    numbers = [number for number in map(whole, labels) if number is not None]
    if len(numbers) < len(labels):
        return None
    step = math.gcd(*(b - a for a, b in itertools.pairwise(numbers)))
    return next((a + step for a, b in itertools.pairwise(numbers) if b - a != step), None)


def positions(cells: Sequence[str], labels: Sequence[str]) -> list[int]:
    """The index of each cell among the labels of an axis made from such cells, or -1."""
    index = {label: i for i, label in enumerate(labels)}
    numbered = all(whole(label) is not None for label in labels)
    return [index.get(cell, index.get(str(whole(cell)), -1) if numbered else -1) for cell in cells]


def match(cells: Sequence[str], labels: Sequence[str]) -> list[int]:
    """The index of each raw cell among a model's labels, or -1.

    Looser spellings count where they fit one label only. Where no label is a number, numbers from 0 are indices.
    """
    found = {label: i for i, label in enumerate(labels)}
    indices = [found.get(cell.removeprefix("'"), found.get(cell, -1)) for cell in cells]
    spellings: list[Callable[[str], Hashable]] = [str, whole, loosely, calendar]
    for spelling in spellings:
        if -1 not in indices:
            return indices
        loose: dict[Hashable, int] = {None: -1}
        for i, label in enumerate(labels):
            key = spelling(clean(label))
            loose[key] = -1 if key in loose else i
        indices = [i if i >= 0 else loose.get(spelling(clean(c)), -1) for i, c in zip(indices, cells, strict=True)]
    if max(indices, default=0) < 0 and all(whole(label) is None for label in labels):
        for k, cell in enumerate(cells):
            with contextlib.suppress(ValueError):
                if (number := whole(clean(cell))) is not None:
                    indices[k] = range(len(labels)).index(number)
    return indices
