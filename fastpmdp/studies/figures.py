"""A report's figures: the regret curves, and regret against each numeric grid key."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from .. import learners, models, plot
from ..core import specs
from .cells import spelled
from .scaling import Law
from .spec import LEARNER, LENGTHS
from .summary import MEASURES, Summary

PANELS, PAGES, LINES = 9, 2, 16
_MISLEADING = {"vacuous", "linear", "unreachable"}
# Only the package's own words go into file names.
_NAMEABLE = {
    *LENGTHS,
    *(option for model in models.REGISTRY.values() for option in specs.parameters(model)),
    *(LEARNER + option for learner in learners.REGISTRY.values() for option in specs.parameters(learner)),
}

Lines = dict[str, Any]


def _place(learner: str, point: dict[str, Any]) -> tuple[str, str]:
    """The panel and the line for a learner at a point."""
    options = {key.removeprefix(LEARNER): value for key, value in point.items() if key.startswith(LEARNER)}
    shared = {key: value for key, value in point.items() if not key.startswith(LEARNER)}
    shared = {key: f"{value:g}" if key in LENGTHS else value for key, value in shared.items()}
    return spelled(shared), f"{learner}{',' if '=' in learner else ':'}{spelled(options)}" if options else learner


def _words(measure: str) -> str:
    return measure.replace("_", " ")


def _bound(ax: Axes, x: Any, values: Any) -> None:
    if np.isfinite(values).any() and np.nanmax(values) > 0:
        ax.plot(x, values, label="Theorem 1", **plot.GUIDE)


def _curves(measure: str, ax: Axes, lines: dict[str, Summary], style: Lines) -> None:
    plot.frame(
        ax, "step $t$", _words(measure), any((summary.curve[measure] > 0).any() for summary in lines.values()) or "x"
    )
    for label, summary in lines.items():
        note = " (gaps: mean ≤ 0)" if summary.curve[measure][-1] <= 0 and ax.get_yscale() == "log" else ""
        plot.band(ax, summary.times, summary.curve[measure], summary.half_width[measure], label + note, style[label])
    first = next(iter(lines.values()))
    _bound(ax, first.times, first.bound(first.times))
    ax.legend(frameon=False, fontsize="small", loc="lower right")


def _against_key(measure: str, ax: Axes, lines: dict[str, Law], style: Lines) -> None:
    first = next(iter(lines.values()))
    ticks = [summary.cell.point[first.key] for summary in first.cells]
    positive = any(summary.runs and summary.curve[measure][-1] > 0 for law in lines.values() for summary in law.cells)
    plot.frame(
        ax, plot.escape(first.key), f"{_words(measure)} at the horizon", "x" * (ticks[0] > 0) + "y" * positive or False
    )
    hollow = False
    for label, law in lines.items():
        fit, colour = law.fits[measure], style[label]["color"]
        for summary in law.cells:
            if summary.runs and (summary.curve[measure][-1] > 0 or not positive):
                flagged = bool(_MISLEADING.intersection(summary.flags()))
                marks: dict[str, Any] = {"fmt": "o", "ms": 5, "color": colour, "mfc": "white" if flagged else colour}
                ax.errorbar(
                    summary.cell.point[law.key], summary.curve[measure][-1], summary.half_width[measure][-1], **marks
                )
                hollow |= flagged
        x = np.geomspace(fit.start, fit.stop, 20) if math.isfinite(fit.exponent) else np.empty(0)
        partial = f", {fit.points} of {len(law.cells)} points" if fit.points < len(law.cells) else ""
        ax.plot(x, fit.factor * x**fit.exponent, label=plot.escape(f"{label}: {fit}{partial}"), **style[label])
    _bound(ax, ticks, [summary.bound(summary.cell.settings[0]["horizon"]) for summary in first.cells])
    if hollow:
        ax.plot([], [], "o", ms=5, color="0.3", mfc="white", label="vacuous, linear or unreachable")
    if len(ticks) <= 10:
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(frameon=False, fontsize="small")


def _pages(
    stem: Path, items: list[tuple[tuple[str, str], Any]], draw: Callable[[Axes, Lines, Lines], None]
) -> list[str]:
    """Draw items, each with its (panel, line), on as many pages as they need, up to a limit. Say what was written."""
    groups: dict[str, Lines] = {}
    for (title, label), item in items:
        groups.setdefault(title, {})[label] = item
    style = plot.styles(label for (_, label), _ in items)
    panels = [
        (title, dict(list(lines.items())[start : start + LINES]))
        for title, lines in groups.items()
        for start in range(0, len(lines), LINES)
    ]
    written = []
    for page, start in enumerate(range(0, min(len(panels), PANELS * PAGES), PANELS), 1):
        shown = panels[start : start + PANELS]
        figure, axes = plot.panels(len(shown), 2 if len(shown) == 4 else 3)
        for ax, (title, lines) in zip(axes, shown, strict=True):
            draw(ax, lines, style)
            ax.set_title(plot.escape(title), fontsize="medium")
        name = stem.name if page == 1 else f"{stem.name}-page{page}"
        plot.save(figure, stem.with_name(name))
        written.append(f"{name}.png")
    if len(panels) > PANELS * PAGES:
        written[-1] += f" (the first {PANELS * PAGES} of {len(panels)} panels)"
    return written


def draw(folder: Path, keys: list[str], summaries: list[Summary], laws: list[Law]) -> list[str]:
    """Write the figures as PNG and PDF, and return the names of the PNG files."""
    cells = [(_place(summary.cell.learner, summary.cell.point), summary) for summary in summaries if summary.runs]
    for path in folder.iterdir():  # an earlier report's figures may be of another grid
        own = re.fullmatch(r"(gap-)?(curves|scaling-([\w.]+))(-page\d+)?\.(png|pdf)", path.name)
        if own and (own[3] is None or own[3].isdigit() or own[3] in _NAMEABLE):
            path.unlink()
    written = []
    for measure, prefix in zip(MEASURES, ("", "gap-"), strict=True):
        written += _pages(folder / f"{prefix}curves", cells, functools.partial(_curves, measure))
        for number, key in enumerate(keys, 1):
            chosen = [law for law in laws if law.key == key and len(law.cells) > 1 and any(s.runs for s in law.cells)]
            lines = [(_place(law.cells[0].cell.learner, law.fixed), law) for law in chosen]
            stem = folder / f"{prefix}scaling-{key if key in _NAMEABLE else number}"
            written += _pages(stem, lines, functools.partial(_against_key, measure))
    return written
