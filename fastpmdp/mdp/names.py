"""The names that a user gives to phases, states and actions."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..inputs import checks
from ..inputs.checks import InputError
from . import arrays

LABELLED = ("phase", "state", "action")
Labels: TypeAlias = dict[str, tuple[str, ...]]
"""The names along some of the axes."""


def clean_labels(labels: Mapping[str, Sequence[Any]], shape: tuple[int, ...]) -> Labels:
    """As text, with as many distinct names on each axis as `shape` = (N, S, A) says."""
    if not isinstance(labels, Mapping):
        raise InputError(f'labels must be a dict such as {{"state": names}}, not {checks.shown(labels)}')
    clean = {}
    for axis, given in labels.items():
        count = shape[LABELLED.index(checks.choice("axis in labels", axis, LABELLED))]
        if not isinstance(given, Iterable):
            raise InputError(f"labels needs a list of names for {axis}, not {checks.shown(given)}")
        names = tuple(map(str, itertools.islice(given, count + 1)))
        if len(names) != count:
            found = "more" if len(names) > count else len(names)
            raise InputError(f"labels needs {count} distinct names for {axis}, but has {found}")
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise InputError(f"labels needs {count} distinct names for {axis}, but repeats {checks.shown(name)}")
        clean[axis] = names
    return clean


def start_number(start: int | str, labels: Labels, states: int) -> int:
    """The number of the start, which is given by that or by its name."""
    if isinstance(start, str) and "state" in labels:
        if start not in labels["state"]:
            raise InputError(f"unknown start {checks.shown(start)}; the states are {arrays.listed(labels['state'])}")
        return labels["state"].index(start)
    return checks.whole("start", start, 0, states - 1)


def place(labels: Labels, index: Sequence[Any]) -> str:
    """An index (n, s, a, s'), or the start of one, in words."""
    axes = zip((*LABELLED, "state"), index, strict=False)
    return arrays.numbered([labels[axis][i] if axis in labels else i for axis, i in axes])
