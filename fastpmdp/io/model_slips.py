"""Slips in a model's table that would change the model, and the words that point to each."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Array
from ..inputs.checks import InputError, shown
from ..mdp import arrays
from . import labels
from .table import Table

_ALIKE = 0.8  # difflib's ratio, from which one name is taken for a slip for another
_REPEATED = 1.5  # probabilities that sum to this or more are nearer to two models than to one
_ROUNDING = 0.01
_MOST_COLUMNS = 50  # that are searched for the cause of a repeat


def refuse_misspelt(rows: Table, absent: Sequence[str]) -> None:
    """Other columns are ignored, unless one looks like a slip for an optional column that is `absent`."""
    for name in rows.names(rows.others()):
        word = re.sub(r"[\s_-]*state$", "", name[:40].lower())
        near = difflib.get_close_matches(word, absent, n=1, cutoff=_ALIKE)
        if near:
            raise InputError(f"the column {shown(name)} looks like {near[0]!r}; rename it to that, or remove it")


def refuse_repeats(rows: Table, pair: Array, probability: Array) -> None:
    """If pairs sum to 2, 3, …, name the column for each of whose values the file holds a whole model, or the row."""
    sums = np.bincount(pair, probability)
    if sums.max() < _REPEATED:
        return
    row = int(np.argmax(sums[pair] >= _REPEATED))
    problem = f"the probabilities of the pair on {rows.where(row)} sum to {sums[pair[row]]:.10g}, not 1"
    repeating = []
    for column in [i for i in rows.others() if rows.header[i]][:_MOST_COLUMNS]:
        cells, codes = rows.distinct(column)
        parts = np.bincount(np.unique(pair * len(cells) + codes, return_inverse=True)[1], probability)
        if (np.minimum(parts, np.abs(parts - 1)) < _ROUNDING).all():
            repeating.append((len(cells), rows.name(column)))
    if repeating:
        count, name = min(repeating)
        advice = "keep the rows of one" + ("" if "phase" in rows else ", or rename it to phase if it is the phase")
        raise InputError(f"{problem}: the column {shown(name)} repeats the model for its {count:,} values; {advice}")
    of_pair = np.flatnonzero(pair == pair[row])
    same = rows.only(of_pair).groups(range(len(rows.columns)))
    first = np.unique(same, return_index=True)[1][same]
    again = first != np.arange(same.size)
    if again.any():
        k = again.argmax()
        raise InputError(f"{problem}: {rows.where(of_pair[k])} repeats {rows.where(of_pair[first[k]])}")


def left_out(rows: Table, names: Mapping[str, Sequence[str]], places: Sequence[Array]) -> list[str]:
    """Warnings for pairs without a row, which a slip in a label causes too. `places` are the rows' (n, s, a)."""
    shape = tuple(map(len, names.values()))
    absent = np.bincount(np.ravel_multi_index(places, shape), minlength=math.prod(shape)) == 0
    if not absent.any():
        return []
    first = np.unravel_index(absent.argmax(), shape)
    place = arrays.numbered([axis[i] for axis, i in zip(names.values(), first, strict=True)])
    more = f", nor for {absent.sum() - 1:,} more pairs, so they are" if absent.sum() > 1 else ", so that pair is"
    note = f"no row for {place}{more} not allowed"
    for (axis, given), index in zip(names.items(), places, strict=True):
        counts = np.bincount(index)
        if counts.min() == 1 and counts.max() > 2:  # a label that one row has is often a slip
            rare = int(counts.argmin())
            note += f" (only {rows.where(int(np.argmax(index == rare)))} has the {axis} {shown(given[rare], 40)})"
            break
    return [note, *filter(None, map(labels.lookalikes, names.values()))]
