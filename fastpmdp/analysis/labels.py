"""Names for results that tell them apart, and users' text made fit for a line or a file name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ..inputs.checks import InputError
from ..simulation.result import Result
from .study import with_options

Results = Result | Iterable[Result]


def listed(results: Results, what: str) -> list[Result]:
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
    """Each result's learner, and whatever else tells it from the others of the same `place`."""
    labels, places = [result.learner for result in results], [place(result) for result in results]

    def clashes() -> list[list[int]]:
        repeated = {label for (label, _), count in Counter(zip(labels, places, strict=True)).items() if count > 1}
        return [[i for i, label in enumerate(labels) if label == name] for name in repeated]

    for group in clashes():
        options = [results[i].settings["options"] for i in group]
        keys = {key for own in options for key in own if any(other.get(key) != own[key] for other in options)}
        for i, own in zip(group, options, strict=True):
            labels[i] = with_options(labels[i], {key: value for key, value in own.items() if key in keys})
    facts = {"period": "N = {}", "states": "S = {}", "actions": "A = {}", "model_hash": "model {:.6}"}
    for fact, form in (facts | {"horizon": "T = {:g}", "seed": "seed {}", "engine": "{}"}).items():
        for group in clashes():
            if len({(places[i], results[i].settings[fact]) for i in group}) > len({places[i] for i in group}):
                for i in group:
                    labels[i] += f" ({form.format(results[i].settings[fact])})"
    for group in clashes():
        seen: Counter[object] = Counter()
        for i in group:
            seen[places[i]] += 1
            labels[i] += f" #{seen[places[i]]}"
    return labels


def one_line(text: object, width: int = 120) -> str:
    """Text without control characters, and without its middle if it is very long."""
    text = str(text)
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def file_name(text: str) -> str:
    """A part of a file name that says `text` and is safe on any system. It is at most 160 bytes long."""
    return re.sub(r"[^\w.]+|\.{2,}", "_", text)[:40].strip("._") or "_"
