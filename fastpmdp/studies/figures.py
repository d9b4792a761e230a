"""A report's figures as pages of panels, and the files that hold them."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from matplotlib.axes import Axes

from .. import learners, models
from ..analysis.labels import file_name
from ..analysis.scaling import Law, numeric_keys
from ..analysis.study import LEARNER, LENGTHS, Point, Study, spelled, split, with_options
from ..analysis.summary import Summary
from ..inputs import specs
from ..plot import canvas
from ..plot.looks import Style, styles
from ..plot.studies import draw_curves, draw_laws, draw_regimes, shades

PANELS, PAGES, LINES = 9, 2, 16
_PREFIXES = {"regret": "", "gap_regret": "gap-", "peak": "peak-"}
_OWN = re.compile(r"(?:gap-|peak-)?(?:curves|regimes|scaling-([\w.]+)(?:~\d+)?)(?:-page\d+)?\.(?:png|pdf)")

Item = TypeVar("Item", Summary, Law)


def earlier(folder: Path) -> list[Path]:
    """The figures of an earlier report, which may be of another grid. Its `summary.csv` names the keys that it had."""
    keys = {
        *LENGTHS,
        *(option for model in models.REGISTRY.values() for option in specs.parameters(model)),
        *(LEARNER + option for learner in learners.REGISTRY.values() for option in specs.parameters(learner)),
    }
    if (summary := folder / "summary.csv").is_file():
        with open(summary, encoding="utf-8", errors="replace", newline="") as file:
            header = next(csv.reader([file.readline(10**5)]), [])
        keys |= {file_name(key.removeprefix("model.")) for key in itertools.takewhile("instances".__ne__, header[1:])}
    named = ((path, _OWN.fullmatch(path.name)) for path in folder.iterdir() if path.is_file())
    return [path for path, own in named if own and (own[1] is None or own[1].isdigit() or own[1] in keys)]


def _place(learner: str, point: Point) -> tuple[str, str]:
    """The panel and the line for a learner at a point."""
    shared, options = split(point)
    return spelled(shared), with_options(learner, options)


def _pages(
    stem: Path,
    items: Iterable[tuple[tuple[str, str], Item]],
    draw: Callable[[Axes, Mapping[str, Item], Mapping[str, Style]], None],
    looks: Callable[[list[str]], dict[str, Style]] = styles,
    heading: str | None = None,
) -> list[str]:
    """Draw items, each with its (panel, line), on as many pages as they need, up to a limit. Say what was written."""
    groups: dict[str, dict[str, Item]] = {}
    for (title, label), item in items:
        groups.setdefault(title, {})[label] = item
    style = looks(list(dict.fromkeys(label for lines in groups.values() for label in lines)))
    panels = [
        (title, dict(list(lines.items())[start : start + LINES]))
        for title, lines in groups.items()
        for start in range(0, len(lines), LINES)
    ]
    written = []
    for page, start in enumerate(range(0, min(len(panels), PANELS * PAGES), PANELS), 1):
        shown = panels[start : start + PANELS]
        figure, axes = canvas.panels(len(shown), 2 if len(shown) == 4 else 3)
        for ax, (title, lines) in zip(axes, shown, strict=True):
            draw(ax, lines, style)
            canvas.legend(ax, title=heading)
            ax.set_title(canvas.wrapped(canvas.escape(title), canvas.letters(ax, 10)), fontsize=10)
        name = stem.name if page == 1 else f"{stem.name}-page{page}"
        for kind in ("png", "pdf"):  # named in full, since a key may itself end in ".pdf"
            canvas.save(figure, stem.with_name(f"{name}.{kind}"), dpi=150)
            figure.set_layout_engine("none")
        written.append(f"{name}.png")
    if len(panels) > PANELS * PAGES:
        written[-1] += f" (the first {PANELS * PAGES} of {len(panels)} panels)"
    return written


def _regimes(folder: Path, study: Study, summaries: list[Summary]) -> list[str]:
    """One panel for each learner, with a line for each size of the problem; or, without sizes, for each learner."""

    def draw(ax: Axes, lines: Mapping[str, Summary], looks: Mapping[str, Style]) -> None:
        draw_regimes(ax, [(name, each.times, each.curve["gap_regret"], looks[name]) for name, each in lines.items()])

    sizes = [key for key in numeric_keys(study) if not key.startswith(LEARNER) and key not in LENGTHS]
    sizes = [key for key in sizes if all(key in each.cell.point for each in summaries)]
    items = []
    for each in summaries:
        point = dict(each.cell.point)
        size = spelled({sizes[-1]: point.pop(sizes[-1])}) if sizes else ""
        where, learner = _place(each.cell.learner, point)
        items.append(((", ".join(filter(None, [learner, where])), size) if size else (where, learner), each))
    return _pages(folder / "regimes", items, draw, shades if sizes else styles)


def draw(folder: Path, study: Study, summaries: list[Summary], laws: list[Law], bound: bool) -> list[str]:
    """Write the figures as PNG and PDF, and return the names of the PNG files."""
    summaries = [each for each in summaries if each.runs]
    written = _regimes(folder, study, summaries)
    for measure, prefix in _PREFIXES.items():
        if measure != "peak":
            cells = [(_place(each.cell.learner, each.cell.point), each) for each in summaries]
            curves = functools.partial(draw_curves, measure=measure, bound=bound)
            written += _pages(folder / f"{prefix}curves", cells, curves)
        names = [file_name(key).casefold() for key in study.keys]
        for number, key in enumerate(study.keys):
            chosen = [law for law in laws if law.key == key and len(law.cells) > 1 and any(s.runs for s in law.cells)]
            lines = [(_place(law.learner, law.fixed), law) for law in chosen]
            name = file_name(key) + f"~{number + 1}" * (names[number] in names[:number])  # some disks ignore case
            against = functools.partial(draw_laws, measure=measure, bound=bound)
            heading = "exponent [95%]" if any(law.fits for law in chosen) else None
            written += _pages(folder / f"{prefix}scaling-{name}", lines, against, heading=heading)
    return written
