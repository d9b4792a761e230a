"""A report's figures, as pages of panels.

Most of the time that Matplotlib takes over a figure goes into measuring text for the layout. A report has about a
hundred panels, so its pages have fixed margins.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ..analysis.regimes import REGRETS
from ..analysis.study import LEARNER, LENGTHS, Point, StudyLike, spelled, split, with_options
from ..analysis.summary import ScalingLaw, Summary, numeric_keys
from ..analysis.tables import file_name
from . import canvas
from .lines import Style, shades, styles
from .studies import draw_curves, draw_laws, draw_regimes

PAGES = 2  # the most for a figure
PANELS = 9  # the most on a page
LINES = 16  # the most in a panel
_DPI = 110
_PREFIXES = {"regret": "", "gap_regret": "gap-", "peak": "peak-"}

Line = tuple[str, str, Summary | ScalingLaw]
"""The title of its panel, its label, and what it shows."""

Panel = tuple[str, Callable[[Axes], None]]
"""A title, and a function that draws under it."""

# In inches: the axes, the margins beside them, the ticks and label under them, and a line of a title.
_WIDTH, _HEIGHT = 3.7, 2.7
_LEFT, _RIGHT = 1.05, 0.25
_UNDER = 0.6
_TITLE_LINE = 0.18
_GAP = 0.12
_TITLE_POINTS = 10
_NARROW, _WIDE = 2, 100  # ratios of the ends of a log axis


@dataclass(frozen=True)
class Page:
    """A page that is yet to be drawn. `remark` says what was left out after it."""

    name: str
    panels: list[Panel]
    heading: str | None
    remark: str = ""

    def write(self, folder: Path) -> str:
        """Write it as PNG and PDF, and say what was written."""
        with matplotlib.rc_context({"text.hinting": "no_hinting"}):  # hinting takes a sixth of a PNG's time
            figure = lay_out(self.panels, self.heading)
            for kind in ("png", "pdf"):  # named in full, since a key may itself end in ".pdf"
                canvas.save(figure, folder / f"{self.name}.{kind}", dpi=_DPI)
        return f"{self.name}.png{self.remark}"


def report_pages(study: StudyLike, summaries: list[Summary], laws: list[ScalingLaw], bound: bool) -> list[Page]:
    """All the pages of a report."""
    summaries = [each for each in summaries if each.runs]
    found = _regimes(study, [each for each in summaries if not each.changes])
    for measure, prefix in _PREFIXES.items():
        if measure in REGRETS:
            curves = [_line(each.cell.learner, each.cell.point, each) for each in summaries]
            found += _pages(f"{prefix}curves", curves, functools.partial(draw_curves, measure=measure, bound=bound))
        for key, name in _file_names(study.keys).items():
            along = [law for law in laws if law.key == key and len(law.cells) > 1]
            if measure == "peak":
                along = [law for law in along if not any(each.changes for each in law.cells)]
            lines = [_line(law.learner, law.fixed, law) for law in along if any(each.runs for each in law.cells)]
            draw = functools.partial(draw_laws, measure=measure, bound=bound)
            heading = "exponent [95%]" if any(law.fits for law in along) else None
            found += _pages(f"{prefix}scaling-{name}", lines, draw, heading=heading)
    return found


def _file_names(keys: list[str]) -> dict[str, str]:
    """A part of a file name for each grid key. They differ in more than their case, which some disks ignore."""
    names: dict[str, str] = {}
    for number, key in enumerate(keys, 1):
        name = file_name(key)
        taken = name.casefold() in map(str.casefold, names.values())
        names[key] = f"{name}~{number}" if taken else name
    return names


def _line(learner: str, point: Point, shown: Summary | ScalingLaw) -> Line:
    """A line for each learner with its options, in a panel for each problem."""
    problem, options = split(point)
    return spelled(problem), with_options(learner, options), shown


def _regimes(study: StudyLike, summaries: list[Summary]) -> list[Page]:
    """One panel for each learner, with a line for each size of the problem; or, without sizes, for each learner."""

    def draw(ax: Axes, lines: Mapping[str, Summary], looks: Mapping[str, Style]) -> None:
        draw_regimes(ax, [(name, each.times, each.curve["gap_regret"], looks[name]) for name, each in lines.items()])

    sizes = [key for key in numeric_keys(study) if not key.startswith(LEARNER) and key not in LENGTHS]
    sizes = [key for key in sizes if all(key in each.cell.point for each in summaries)]
    if not sizes:
        return _pages("regimes", [_line(each.cell.learner, each.cell.point, each) for each in summaries], draw)
    key = sizes[-1]
    lines: list[Line] = []
    for each in summaries:
        point = dict(each.cell.point)
        size = spelled({key: point.pop(key)})
        problem, learner, _ = _line(each.cell.learner, point, each)
        lines.append((f"{learner}, {problem}" if problem else learner, size, each))
    return _pages("regimes", lines, draw, shades)


def _pages(
    name: str,
    lines: Iterable[Line],
    draw: Callable[..., None],
    looks: Callable[[list[str]], dict[str, Style]] = styles,
    heading: str | None = None,
) -> list[Page]:
    """As many pages as the lines need, up to a limit. `draw(ax, lines, looks)` draws those of a panel, by label."""
    by_title: dict[str, dict[str, Any]] = {}
    for title, label, shown in lines:
        by_title.setdefault(title, {})[label] = shown
    by_label = looks(list(dict.fromkeys(label for group in by_title.values() for label in group)))
    panels: list[Panel] = []
    for title, group in by_title.items():
        items = list(group.items())
        for start in range(0, len(items), LINES):
            panels.append((title, functools.partial(draw, lines=dict(items[start : start + LINES]), looks=by_label)))

    most = PAGES * PANELS
    found = []
    for number, start in enumerate(range(0, min(len(panels), most), PANELS), 1):
        remark = f" (the first {most} of {len(panels)} panels)" if number == PAGES and len(panels) > most else ""
        page_name = name if number == 1 else f"{name}-page{number}"
        found.append(Page(page_name, panels[start : start + PANELS], heading, remark))
    return found


def lay_out(panels: Sequence[Panel], heading: str | None = None) -> Figure:
    """The panels in rows, each with its legend under `heading`. If all the legends are alike, there is only one."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = canvas.PaperFigure(figsize=(columns * (_LEFT + _WIDTH + _RIGHT), 1))
    figure.set_layout_engine("none")  # whatever the user has made the default
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for place, (ax, (title, draw)) in enumerate(zip(axes, panels, strict=True)):
        draw(ax)
        _suit_ranges(ax)
        if place % columns:
            ax.set_ylabel("")
        title = canvas.wrapped(canvas.escape(title), canvas.letters(ax, _TITLE_POINTS) * _WIDTH / (_LEFT + _WIDTH))
        ax.set_title(title, fontsize=_TITLE_POINTS, y=1)

    in_rows = [axes[start : start + columns] for start in range(0, len(axes), columns)]
    if len({tuple(ax.get_legend_handles_labels()[1]) for ax in axes}) == 1:
        legends = [0.0] * (rows - 1) + [canvas.legend_below(in_rows[-1][0], heading, across=columns)]
    else:
        legends = [max(canvas.legend_below(ax, heading) for ax in row) for row in in_rows]
    _arrange(figure, in_rows, legends)
    return figure


def _arrange(figure: Figure, rows: list[list[Axes]], legends: list[float]) -> None:
    """Stack the rows of axes, with so many inches under each for its `legends`."""
    titles = [_GAP + _TITLE_LINE * max(ax.get_title().count("\n") + 1 for ax in row) for row in rows]
    width = figure.get_figwidth()
    height = sum(titles) + len(rows) * (_HEIGHT + _UNDER) + sum(legends)
    figure.set_figheight(height)
    top = height
    for row, title, legend in zip(rows, titles, legends, strict=True):
        bottom = top - title - _HEIGHT
        for column, ax in enumerate(row):
            left = column * (_LEFT + _WIDTH + _RIGHT) + _LEFT
            ax.set_position((left / width, bottom / height, _WIDTH / width, _HEIGHT / height))
        top = bottom - _UNDER - legend


def _suit_ranges(ax: Axes) -> None:
    """A narrow log axis looks like a linear one, whose labels fit the margin. A wide one needs no minor ticks."""
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high > _WIDE * low:
            axis.set_minor_locator(NullLocator())
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and high < _NARROW * low:
        ax.set_yscale("linear")
