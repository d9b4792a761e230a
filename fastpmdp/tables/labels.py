"""Labels as people write them: which are one, the order of phases, and which label of a model a cell means."""

import itertools
import math
import re
import statistics
import unicodedata
from collections.abc import Callable, Hashable, Sequence

from ..files import FORMULA_STARTS
from ..inputs.checks import as_whole, shown

_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
DAY_NAMES = tuple(day[:3].title() for day in _DAYS)
MONTH_NAMES = tuple(month[:3].title() for month in _MONTHS)
_CLOCK = re.compile(r"(\d\d?)(?:[:h](\d\d)(?::(\d\d))?)? ?(?:([ap])\.?m\.?|h)?")
_NUMBER = re.compile(r"((?:^-)?[0-9]+(?:[.,][0-9]+)?)")
_LONGEST = 60  # characters of a label that may be a number or a time
WHOLE_NAME = 120  # characters of a name that a message prints
DAY = 86_400  # seconds
_CYCLES = {"clock": DAY, "week": 7 * DAY, "month": 12}  # in the units of `calendar`
_NEARLY_WHOLE = 0.15  # of a step; months differ by a tenth
_LONG_CYCLE = 12  # steps: one that lacks only its last is incomplete, whereas a week may well have six days


def listed(names: Sequence[str], most: int = 8) -> str:
    """A few of a user's names, for a message."""
    return ", ".join(shown(name, WHOLE_NAME) for name in names[:most]) + (", …" if len(names) > most else "")


def clean(cell: str) -> str:
    """A cell without its padding, or the apostrophe that shields a formula, and with accents composed."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def shielded(label: str) -> str:
    """A cell that a spreadsheet leaves as it is, and from which `removeprefix("'")` restores the label."""
    if re.fullmatch(r"-[1-9][0-9]*", label):
        return label
    return f"'{label}" if not label[:1].strip() or label.startswith((*FORMULA_STARTS, "\ufeff")) else label


def whole(label: str) -> int | None:
    """The whole number that a label spells: "3", "03" or "3.0", but not "1_0"."""
    return as_whole(label) if len(label) < _LONGEST and "_" not in label else None


def _named(word: str, names: list[str], shortest: int) -> int | None:
    word = word.rstrip(".,")
    return next((i for i, name in enumerate(names) if len(word) >= shortest and name.startswith(word)), None)


def _clock(text: str) -> int | None:
    """Seconds since midnight. A range such as 08:00-09:00 counts by its start."""
    text = re.sub(r"(?<=:\d\d) ?[-–] ?\d\d?:\d\d$", "", text)
    if text.isdigit() or not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    half = match[4]
    if hour > (12 if half else 24) or max(minute, second) > 59:
        return None
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    return 3600 * hour + 60 * minute + second


def calendar(label: str) -> tuple[str, int] | None:
    """A label's kind and its place in that cycle: seconds for "clock" and "week", and from 0 to 11 for "month"."""
    text = " ".join(label[:_LONGEST].lower().split())
    seconds = _clock(text)
    if seconds is not None:
        return "clock", seconds
    month = _named(text, _MONTHS, 3)
    if month is not None:
        return "month", month
    first, _, rest = text.partition(" ")
    day = _named(first, _DAYS, 2)
    seconds = _clock(rest) if rest else 0
    if day is not None and seconds is not None:
        return "week", day * DAY + seconds
    return None


def calendar_places(labels: Sequence[str]) -> tuple[str, Sequence[int]] | None:
    """The kind and the places of labels, if all are distinct calendar labels of one kind."""
    found = [place for place in itertools.takewhile(bool, map(calendar, labels)) if place]
    if len(set(found)) < len(labels) or len({kind for kind, _ in found}) != 1:
        return None
    return found[0][0], [place for _, place in found]


def _numbers_in(labels: Sequence[str]) -> list[list[float]] | None:
    """The numbers in labels that differ in nothing else, such as h0 … h23, or 0.0, 0.5, …."""
    parts = [_NUMBER.split(label) for label in labels]
    if len({tuple(part[::2]) for part in parts}) != 1:
        return None
    return [[float(number.replace(",", ".")) for number in part[1::2]] for part in parts]


def _counters(labels: Sequence[str]) -> list[float]:
    """Each label's number, if they differ in just one. Otherwise none."""
    return [found[0] for found in _numbers_in(labels) or [] if len(found) == 1]


def phase_order(labels: Sequence[str]) -> list[str]:
    """Phases in the order that their names show, or else as they are.

    Calendar labels go round from the first one. Labels with numbers go by those, if they come sorted as text.
    """
    if found := calendar_places(labels):
        ordered = [label for _, label in sorted(zip(found[1], labels, strict=True))]
        first = ordered.index(labels[0])
        return ordered[first:] + ordered[:first]
    numbers = _numbers_in(labels)
    if numbers and list(labels) == sorted(labels):
        return [label for _, label in sorted(zip(numbers, labels, strict=True))]
    return list(labels)


def is_jumbled(labels: Sequence[str]) -> bool:
    """Whether labels differ only in one number that, going round, neither rises nor falls."""
    numbers = _counters(labels)
    falls = sum(before > after for before, after in itertools.pairwise(numbers + numbers[:1]))
    return 1 < falls < len(numbers) - 1


def by_counter(labels: Sequence[str]) -> list[str]:
    """Labels in the order of their one number if that counts in even steps, as in h0 … h23, or else as they are."""
    numbers = _counters(labels)
    steps = [after - before for before, after in itertools.pairwise(sorted(numbers))]
    if not steps or not all(math.isclose(step, steps[0]) for step in steps):
        return list(labels)
    return [label for _, label in sorted(zip(numbers, labels, strict=True))]


def axis(labels: Sequence[str]) -> list[str]:
    """The distinct labels: sorted and spelled plainly if all are whole numbers, else as they first appear.

    Codes such as 007 and 7 are not taken for numbers where that would make one label of two.
    """
    distinct = list(dict.fromkeys(labels))
    numbers = {number for number in map(whole, distinct) if number is not None}
    if any(whole(label) is None for label in distinct):
        return distinct
    codes = [label for label in distinct if re.fullmatch(r"[0-9]+([eE][0-9]+)?", label)]
    if len(set(map(whole, codes))) < len(codes):
        return distinct
    return list(map(str, sorted(numbers)))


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
        number = whole(name)
        other = first.setdefault(loosely(name) if number is None else str(number), name)
        if other != name:
            return f"{shown(other, 30)} and {shown(name, 30)} look alike, but were kept apart"
    return ""


def first_missing(labels: Sequence[str]) -> int | None:
    """The first number that sorted whole-number labels lack for being evenly spaced."""
    numbers = [number for number in map(whole, labels) if number is not None]
    if len(numbers) < len(labels):
        return None
    step = math.gcd(*(b - a for a, b in itertools.pairwise(numbers)))
    return next((a + step for a, b in itertools.pairwise(numbers) if b - a != step), None)


def gaps(places: Sequence[float], day: float = 0) -> dict[int, int]:
    """{k: the steps that are missing after places[k]}, if the rising places go in even steps but for those.

    If a `day` has that length, a pause of several steps over midnight is a night or a weekend, and no gap.
    """
    lengths = [after - before for before, after in itertools.pairwise(places)]
    if not lengths or min(lengths) <= 0:
        return {}
    step = statistics.median_low(lengths)
    steps = [max(1, round(length / step)) for length in lengths]
    if any(abs(length / step - count) > _NEARLY_WHOLE for length, count in zip(lengths, steps, strict=True)):
        return {}

    def is_closed(k: int) -> bool:
        return step <= day and steps[k] > 2 and places[k] // day != places[k + 1] // day

    return {k: count - 1 for k, count in enumerate(steps) if count > 1 and not is_closed(k)}


def missing_phase(phases: Sequence[str]) -> str:
    """Where phases that are numbered or go by the calendar lack one, in words, or "" if they lack none."""
    if (number := first_missing(phases)) is not None:
        return f"phase {number} is missing"
    kind, places = calendar_places(phases) or ("", _counters(phases))
    if not places:
        return ""
    ordered = sorted(zip(places, phases, strict=True))
    if kind:
        ordered.append((ordered[0][0] + _CYCLES[kind], ordered[0][1]))
    for k, count in gaps([place for place, _ in ordered], DAY if kind == "week" else 0).items():
        before, after = ordered[k][1], ordered[k + 1][1]
        ends_the_cycle = after == ordered[0][1] or (before, after) == (phases[-1], phases[0])  # as at closing time
        if not ends_the_cycle or (count == 1 and len(phases) + 1 >= _LONG_CYCLE):
            return f"a phase is missing between {shown(before, 30)} and {shown(after, 30)}"
    return ""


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
        numbers = [whole(clean(cell)) for cell in cells]
        return [number if number is not None and 0 <= number < len(labels) else -1 for number in numbers]
    return indices
