"""Figures of the right size, their axes and legends, and files that a publisher accepts."""

import contextlib
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from ..analysis.labels import one_line
from ..inputs import checks
from ..inputs.checks import InputError, PathLike
from ..io.files import atomic

WIDTHS = {"column": 3.3, "page": 6.9}  # inches: one column of a two-column paper, and both
_PAPER_POINTS = 8
_FORMATS = ("png", "pdf", "svg")
_LETTER = 0.56  # the mean width of a letter, as a share of the font's size
_GLYPH = re.compile(r"Glyph \d+ .*missing from|Matplotlib currently does not support")
_BOXES = "The font lacks some characters of a label, which are drawn as boxes. Name one that has them in font.family."


class MissingGlyphs(UserWarning):
    """One warning for a figure, in place of Matplotlib's for each character."""


@contextlib.contextmanager
def glyph_notes() -> Iterator[list[str]]:
    """Catch the warnings about missing characters. Afterwards the list holds one note, if there were any."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _GLYPH.pattern)
        warnings.simplefilter("always", MissingGlyphs)
        yield notes
    for each in caught:
        if each.category is MissingGlyphs or _GLYPH.match(str(each.message)):
            notes[:] = [_BOXES]
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


@contextlib.contextmanager
def _publishable() -> Iterator[None]:
    with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}), glyph_notes() as notes:  # journals refuse Type 3
        yield
    for note in notes:
        warnings.warn(note, MissingGlyphs, stacklevel=4)


class _Figure(Figure):
    """A figure of ours. It embeds proper fonts however it is saved, and grows to make room for its legends."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._legends: dict[int, float] = {}

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _publishable():
            super().savefig(*arguments, **options)

    def make_room(self, ax: Axes, inches: float) -> None:
        row = place.rowspan.stop if (place := ax.get_subplotspec()) else 0
        if (more := inches - self._legends.get(row, 0)) > 0:
            self._legends[row] = inches
            self.set_figheight(self.get_figheight() + more)


class _PaperAxes(Axes):
    """Axes whose text has the size of a caption, with no change to Matplotlib's global settings."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.tick_params(which="both", labelsize=_PAPER_POINTS - 1)
        for axis in (self.xaxis, self.yaxis):
            axis.label.set_fontsize(_PAPER_POINTS)
            axis.get_offset_text().set_fontsize(_PAPER_POINTS - 1)

    def set_title(self, *arguments: Any, **options: Any) -> Text:
        with mpl.rc_context({"axes.titlesize": _PAPER_POINTS}):
            return super().set_title(*arguments, **options)

    def legend(self, *arguments: Any, **options: Any) -> Legend:
        with mpl.rc_context({"font.size": _PAPER_POINTS - 1}):
            return super().legend(*arguments, **options)


def escape(text: object) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    text = "\n".join(one_line(line, 200) for line in str(text).split("\n")[:8]).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def points(ax: Axes) -> float:
    """The size of the axes' text."""
    return float(ax.xaxis.label.get_fontsize())


def letters(ax: Axes, size: float) -> float:
    """About how many letters of this size fit across the axes' share of the figure."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    return (72 * share * ax.figure.bbox.width / ax.figure.dpi - 4 * size) / (_LETTER * size)


def wrapped(text: str, width: float) -> str:
    """Escaped text, broken into lines."""
    if len(text) <= (width := max(int(width), 12)):
        return text
    lines = "\n".join(textwrap.wrap(text, width, break_on_hyphens=False))
    return lines.replace("\\\n$", "\n\\$")


def legend(ax: Axes, where: str | bool = "below", title: str | None = None) -> None:
    """Put the legend "below" the axes, where it covers nothing, at one of Matplotlib's places, or nowhere."""
    handles, labels = ax.get_legend_handles_labels()
    if where is False or not handles:
        return
    size = points(ax) - 1
    options: dict[str, Any] = {"frameon": False, "fontsize": size, "title": title, "title_fontsize": size}
    if where is not True and checks.choice("legend", where, ("below", *Legend.codes)) != "below":
        ax.legend(loc=cast(Any, where), **options)
        return
    room, handle = letters(ax, size), 7
    labels = [wrapped(label, room - handle) for label in labels]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), int(room / (longest + handle))))
    under = ax.transAxes + ScaledTranslation(0, -3.3 * points(ax) / 72 - 0.04, ax.figure.dpi_scale_trans)
    options |= {"bbox_to_anchor": (0.5, 0), "bbox_transform": under, "borderaxespad": 0, "borderpad": 0.1}
    ax.legend(handles, labels, loc="upper center", ncols=columns, columnspacing=1, labelspacing=0.3, **options)
    if isinstance(ax.figure, _Figure):
        lines = -(-sum(label.count("\n") + 1 for label in labels) // columns) + bool(title)
        ax.figure.make_room(ax, 1.4 * size * lines / 72)


def frame(ax: Axes, xlabel: str, ylabel: str, log: bool | str = False) -> Axes:
    """Label the axes and set their scales. `log` is False, True for both, "x" or "y"."""
    axes = ("xy" if log else "") if isinstance(log, bool) else checks.choice("log", log, ("x", "y", "xy"))
    ax.set(xlabel=xlabel, ylabel=ylabel, **{f"{axis}scale": "log" for axis in axes})
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    return ax


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure that needs no screen, with `count` axes. `options` are those of `Figure.subplots`."""
    columns = min(count, columns)
    rows = -(-count // columns)
    size = (6.0, 4.2) if count == 1 else (4.8 * columns, 3.6 * rows)
    figure = _Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def new_axes() -> Axes:
    from matplotlib import pyplot  # it picks a backend, which the command line never needs

    return pyplot.figure(FigureClass=_Figure, layout="constrained").subplots()


def subplots(
    rows: int = 1, columns: int = 1, *, width: str | float = "column", height: float | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Like `pyplot.subplots`, but sized for a paper, with 8-point text. Include it there without scaling.

    Parameters
    ----------
    rows, columns : int
    width : "column" (3.3 inches), "page" (6.9 inches), or inches
    height : inches, optional
        By default it follows the width, and grows to hold the legends.
    **options
        Those of `Figure.subplots`, such as `sharey`.

    Returns
    -------
    The figure, and its axes or an array of them.

    Examples
    --------
    >>> figure, (left, right) = fp.plot.subplots(1, 2, width="page")
    >>> float(figure.get_figwidth())
    6.9
    """
    from matplotlib import pyplot

    rows, columns = checks.whole("rows", rows, 1, 50), checks.whole("columns", columns, 1, 50)
    inches = WIDTHS[checks.choice("width", width, WIDTHS)] if isinstance(width, str) else width
    inches = checks.real("width in inches", inches, 1, 100)
    tall = (
        rows * (0.4 + min(0.55 * inches / columns, 2.4)) if height is None else checks.real("height", height, 0.5, 100)
    )
    figure = cast(_Figure, pyplot.figure(FigureClass=_Figure, figsize=(inches, tall), layout="constrained"))
    if height is not None:
        figure._legends = dict.fromkeys(range(rows + 1), float("inf"))
    options["subplot_kw"] = {"axes_class": _PaperAxes} | options.get("subplot_kw", {})
    return figure, figure.subplots(rows, columns, **options)


def save(figure: Figure | Axes, stem: PathLike, dpi: float | None = None) -> None:
    """Write a figure atomically, with TrueType fonts in place of the Type 3 ones that publishers refuse.

    Parameters
    ----------
    figure : any figure, or one of its axes
    stem : path
        If it ends in .pdf, .png or .svg, that file is written. Otherwise stem.png and stem.pdf are.
    dpi : float, optional
        By default 300 for a figure that fits a page, and 150 for a wider one.

    Examples
    --------
    >>> fp.plot.save(fp.plot.policy("cosine"), "policy.pdf")
    """
    whole = figure.figure.figure if isinstance(figure, Axes) else figure
    if not isinstance(whole, Figure):
        raise InputError(f"save needs a figure or its axes, and then a path, not {checks.shown(figure)}")
    path = Path(stem)
    named = path.suffix[1:].lower() in _FORMATS
    dpi = (300 if whole.get_figwidth() < 7 else 150) if dpi is None else checks.real("dpi", dpi, 10, 2400)
    layout = whole.get_layout_engine()
    try:
        with _publishable():
            for target in [path] if named else [path.with_name(f"{path.name}.{kind}") for kind in ("png", "pdf")]:
                with atomic(target) as file:
                    whole.savefig(file, format=target.suffix[1:].lower(), dpi=dpi)
                if layout:
                    whole.set_layout_engine("none")  # the first drawing has fixed the layout
    finally:
        if layout:
            whole.set_layout_engine(layout)
