"""Names for results that tell them apart, and users' text made fit for a line or a file name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ..inputs.checks import InputError
from ..simulation.result import Result
from .study import with_options

Results = Result | Iterable[Result]

_NAMED = 5
_FACTS = {
    "period": "N = {}",
    "states": "S = {}",
    "actions": "A = {}",
    "model_hash": "model {:.6}",
    "horizon": "T = {:g}",
    "seed": "seed {}",
    "engine": "{}",
}


def listed(results: Results, what: str) -> list[Result]:
    """One result or several as a list. `what` needs them, and is named if they are something else."""
    found = list(results) if isinstance(results, Iterable) else [results]
    if not found or not all(isinstance(result, Result) for result in found):
        raise InputError(f"{what} needs a result of simulate, or a list of them")
    return found


def given(labels: Iterable[str], results: Sequence[Result]) -> list[str]:
    """A user's own labels, one for each result."""
    found = [labels] if isinstance(labels, str) else [str(label) for label in labels]
    if len(found) != len(results):
        raise InputError(f"there are {len(results)} results but {len(found)} labels")
    return found


def distinct(results: Sequence[Result], place: Callable[[Result], object] = lambda result: None) -> list[str]:
    """Each result's learner, and whatever else tells it from the others of the same `place`.

    That is the options that differ, then the `_FACTS` in turn, and at last a number.
    """
    labels = [result.learner for result in results]
    places = [place(result) for result in results]

    for group in _clashes(labels, places):
        options = [results[i].settings["options"] for i in group]
        for i, own in zip(group, options, strict=True):
            differing = {key: value for key, value in own.items() if any(other.get(key) != value for other in options)}
            labels[i] = with_options(labels[i], differing)
    for fact, form in _FACTS.items():
        for group in _clashes(labels, places):
            values = [results[i].settings[fact] for i in group]
            group_places = [places[i] for i in group]
            if len(set(zip(group_places, values, strict=True))) > len(set(group_places)):
                for i, value in zip(group, values, strict=True):
                    labels[i] += f" ({form.format(value)})"
    for group in _clashes(labels, places):
        seen: Counter[object] = Counter()
        for i in group:
            seen[places[i]] += 1
            labels[i] += f" #{seen[places[i]]}"
    return labels


def _clashes(labels: Sequence[str], places: Sequence[object]) -> list[list[int]]:
    """For each label that occurs twice in one place, the positions of all who have it."""
    counts = Counter(zip(labels, places, strict=True))
    repeated = {label for (label, _), count in counts.items() if count > 1}
    return [[i for i, label in enumerate(labels) if label == name] for name in repeated]


def one_line(text: object, width: int = 120) -> str:
    """Text without control characters, and without its middle if it is very long."""
    text = str(text)
    if len(text) > width:
        half = width // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return "".join(map(_printable, text))


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else ascii(character).strip("'")


def some(names: Iterable[str]) -> str:
    """The first few distinct names, for a note."""
    names = list(dict.fromkeys(names))
    shown = [one_line(name) for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(f"and {len(names) - _NAMED} more")
    return "; ".join(shown)


def file_name(text: str) -> str:
    """A part of a file name that says `text` and is safe on any system. It is at most 160 bytes long."""
    return re.sub(r"[^\w.]+|\.{2,}", "_", text)[:40].strip("._") or "_"
