"""Scaling laws across cells: regret and its peak against one grid key, with all the others held fixed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..inputs import checks
from ..inputs.checks import InputError
from .fit import Batches, Fit, fit_batches
from .flags import FLAGS
from .study import LEARNER, Study, is_number
from .summary import MEASURES, Summary

COLUMNS = ("key", "measure", "exponent", "low", "high", "factor", "from", "to", "points", "note", "flags")


@dataclass(frozen=True)
class Law:
    """The cells of one learner along one key, by rising value, and the fit of each measure if any is wanted."""

    key: str
    cells: list[Summary]
    fits: dict[str, Fit]

    @property
    def learner(self) -> str:
        return self.cells[0].cell.learner

    @property
    def fixed(self) -> dict[str, object]:
        """The grid values that its cells share."""
        point = self.cells[0].cell.point
        return {key: value for key, value in point.items() if key != self.key or len(self.cells) == 1}

    def flags(self, measure: str) -> list[str]:
        """Why the exponent of this measure can mislead."""
        raised = {flag for summary in self.cells for flag in summary.flags(measure)}
        if measure in self.fits and self.fits[measure].curved:
            raised.add("curved")
        return [flag for flag in FLAGS if flag in raised]

    def rows(self, study: Study) -> Iterator[list[object]]:
        """Its rows of `scaling.csv`. Columns that vary along the key are left empty."""
        columns = zip(*(study.cell_values(summary.cell) for summary in self.cells), strict=True)
        naming = [column[0] if len(set(column)) == 1 else None for column in columns]
        for measure, fit in self.fits.items():
            found = (fit.exponent, fit.low, fit.high, fit.factor, fit.start, fit.stop, fit.points, fit.note)
            yield [*naming, self.key, measure, *found, " ".join(self.flags(measure))]


def numeric_keys(study: Study) -> list[str]:
    """The grid keys that have a size. `seed` only names models."""
    keys = []
    for key in study.keys:
        sizes = {cell.point[key] for cell in study.cells if is_number(cell.point.get(key))}
        if len(sizes) > 1 and key != "seed":
            keys.append(key)
    return keys


def checked_key(study: Study, key: str) -> str:
    if key in study.keys and key not in numeric_keys(study):
        raise InputError(f"the grid key {checks.shown(key)} does not take two sizes, so it has no exponent")
    return checks.choice("grid key", key, numeric_keys(study))


def along(key: str, summaries: Iterable[Summary], fitted: bool) -> list[Law]:
    """A law for each learner and each value of the other keys."""
    lines: dict[str, list[Summary]] = {}
    for summary in summaries:
        point = summary.cell.point
        if is_number(point.get(key)):
            line = repr((summary.cell.learner, point | {key: None}))
            lines.setdefault(line, []).append(summary)
    found = []
    for cells in lines.values():
        if len(cells) > 1:
            cells.sort(key=lambda summary: summary.cell.point[key])
            fits = {measure: _fit(key, cells, measure) for measure in MEASURES} if fitted else {}
            found.append(Law(key, cells, fits))
    return found


def _fit(key: str, cells: list[Summary], measure: str) -> Fit:
    x = np.array([each.cell.point[key] for each in cells], float)
    batches = Batches.side_by_side([each.batches[measure] for each in cells])
    return fit_batches(x, batches, carried=any(each.carried[measure] for each in cells))


def laws(study: Study, summaries: list[Summary], asked: Iterable[str] = ()) -> list[Law]:
    """The laws along each numeric key, and then one in T along each cell's own curve.

    A learner's option is something to tune, not a size of the problem, so it is fitted only if it is `asked` for.
    """
    found = []
    for key in numeric_keys(study):
        found += along(key, summaries, fitted=key in asked or not key.startswith(LEARNER))
    return found + [Law("T", [summary], summary.in_time) for summary in summaries]
