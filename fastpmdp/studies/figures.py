"""A report's figures as pages of panels, and the files that hold them."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from ..analysis.study import LEARNER, LENGTHS, Point, StudyLike, spelled, split, with_options
from ..analysis.summary import REGRETS, ScalingLaw, Summary, numeric_keys
from ..analysis.tables import file_name
from ..plot import canvas
from ..plot.drawing import draw_curves, draw_laws, draw_regimes
from ..plot.looks import Style, shades, styles
from ..plot.pages import Panel, page

PAGES = 2  # the most for a figure
PANELS = 9  # the most on a page
LINES = 16  # the most in a panel
_DPI = 110
_PREFIXES = {"regret": "", "gap_regret": "gap-", "peak": "peak-"}

Line = tuple[str, str, Summary | ScalingLaw]
"""The title of its panel, its label, and what it shows."""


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
            figure = page(self.panels, self.heading)
            for kind in ("png", "pdf"):  # named in full, since a key may itself end in ".pdf"
                canvas.save(figure, folder / f"{self.name}.{kind}", dpi=_DPI)
        return f"{self.name}.png{self.remark}"


def pages(study: StudyLike, summaries: list[Summary], laws: list[ScalingLaw], bound: bool) -> list[Page]:
    """All the pages of a report."""
    summaries = [each for each in summaries if each.runs]
    found = _regimes(study, summaries)
    for measure, prefix in _PREFIXES.items():
        if measure in REGRETS:
            curves = [_line(each.cell.learner, each.cell.point, each) for each in summaries]
            found += _pages(f"{prefix}curves", curves, functools.partial(draw_curves, measure=measure, bound=bound))
        for key, name in _file_names(study.keys).items():
            along = [law for law in laws if law.key == key and len(law.cells) > 1]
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
