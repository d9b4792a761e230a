"""Scaling laws across cells: regret against one grid key, with all the others held fixed."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from .fit import Fit, fit_batches
from .results import StudyResults
from .summary import FLAGS, MEASURES, Summary

COLUMNS = ("key", "measure", "exponent", "low", "high", "factor", "from", "to", "points", "note", "flags")


@dataclass(frozen=True)
class Law:
    """The cells of one learner along one key, by rising value, and the fit of each measure."""

    key: str
    cells: list[Summary]
    fits: dict[str, Fit]

    @property
    def fixed(self) -> dict[str, Any]:
        return {key: value for key, value in self.cells[0].cell.point.items() if key != self.key}

    def flags(self) -> list[str]:
        raised = {flag for summary in self.cells for flag in summary.flags()}
        return [flag for flag in FLAGS if flag in raised]

    def rows(self, study: StudyResults) -> Iterator[list[Any]]:
        """Its rows of `scaling.csv`. Columns that vary along the key are left empty."""
        columns = zip(*(study.cell_values(summary.cell) for summary in self.cells), strict=True)
        naming = [column[0] if len(set(column)) == 1 else None for column in columns]
        for measure, fit in self.fits.items():
            yield [*naming, self.key, measure, *astuple(fit), " ".join(self.flags())]


def _numeric(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def laws(study: StudyResults, summaries: list[Summary]) -> list[Law]:
    """A law for each learner along each numeric grid key, and then one in T along each cell's own curve."""
    found = []
    for key in study.keys:
        if key == "seed":  # it names models, and has no size
            continue
        lines: dict[str, list[Summary]] = {}
        for summary in summaries:
            if _numeric((point := summary.cell.point).get(key)):
                lines.setdefault(repr((summary.cell.learner, point | {key: None})), []).append(summary)
        for cells in lines.values():
            if len(cells) > 1:
                cells.sort(key=lambda summary: summary.cell.point[key])
                x = np.array([summary.cell.point[key] for summary in cells], float)
                sums, counts = np.stack([c.sums for c in cells], -1), np.stack([c.counts for c in cells], -1)
                found.append(
                    Law(key, cells, {name: fit_batches(x, sums[m], counts) for m, name in enumerate(MEASURES)})
                )
    return found + [Law("T", [summary], summary.in_time) for summary in summaries]
