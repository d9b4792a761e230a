"""Figures of the right size, their axes and legends, and files that a publisher accepts."""

import contextlib
import math
import re
import textwrap
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from ..analysis.tables import one_line
from ..files import atomic
from ..inputs import checks
from ..inputs.checks import InputError, PathLike

SHARED = "shared"  # the place of a legend that serves all the axes of a figure
WIDTHS = {"column": 3.3, "page": 6.9}  # inches: one column of a two-column paper, and both
_PANEL = (4.8, 3.6)  # inches, for one of several panels
_ALONE = (6.0, 4.2)
_INCH = 72  # points
_PAPER_POINTS = 8
_LETTER = 0.56  # the mean width of a letter, as a share of the font's size
_LINE = 1.4  # the height of a line of a legend, likewise
_HANDLE = 7  # the letters that a legend's sample of a line takes up
_NARROWEST = 12  # letters in a line of wrapped text
_MOST_LINES = 8  # of a label
_LAYOUT_PASSES = 6
_OVERHANG = 0.08  # inches, at both ends of a label together
_SPACE_OR_WHOLE = re.compile(r" |\([^()]*\)|(?<!\\)\$.*?\$")

# Without the date, the same figure gives the same file.
_UNDATED = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_SAVING: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.hashsalt": "fastpmdp"}  # journals refuse fonts of Type 3
_GLYPH = re.compile(r"Glyph \d+ .*missing from|Matplotlib currently does not support")
_BOXES = "The font lacks some characters of a label, which are drawn as boxes. Name one that has them in font.family."
_sharing: weakref.WeakSet[Axes] = weakref.WeakSet()  # the axes whose lines are in a shared legend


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
    with mpl.rc_context(_SAVING), glyph_notes() as notes:
        yield
    for note in notes:
        warnings.warn(note, MissingGlyphs, stacklevel=4)


class _FittingLayout(ConstrainedLayoutEngine):
    """Matplotlib's layout makes room beside a label, but not along it. This also breaks one that is too long."""

    def execute(self, fig: Figure) -> Any:
        for _ in range(_LAYOUT_PASSES):  # a second line takes room from the other axis, whose label may then not fit
            grids = super().execute(fig)
            if not [label for ax in fig.axes for label in _too_long(ax) if _add_line(label)]:
                break
        return grids


def _too_long(ax: Axes) -> list[Text]:
    """The labels that reach beyond their axes by more than the margin that any axes have."""
    x, y = ax.xaxis.label, ax.yaxis.label
    excess = {y: y.get_window_extent().height - ax.bbox.height}
    if ax.get_legend() is None:  # one may hang just under the label
        excess[x] = x.get_window_extent().width - ax.bbox.width
    return [label for label, pixels in excess.items() if pixels > _OVERHANG * ax.figure.dpi]


def _add_line(label: Text) -> bool:
    """Break a label's longest line at the space nearest its middle, if it has one outside brackets and formulas."""
    lines = label.get_text().split("\n")
    longest = max(lines, key=len)
    spaces = [match.start() for match in _SPACE_OR_WHOLE.finditer(longest) if match[0] == " "]
    if spaces:
        middle = min(spaces, key=lambda space: abs(2 * space - len(longest)))
        lines[lines.index(longest)] = f"{longest[:middle]}\n{longest[middle + 1 :]}"
        label.set_text("\n".join(lines))
    return bool(spaces)


class PaperFigure(Figure):
    """A figure that embeds proper fonts however it is saved, and grows to make room for its legends.

    A style sheet could not do that: Matplotlib reads the kind of font when it saves, long after we have returned.
    """

    def __init__(self, *arguments: Any, grows: bool = True, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._grows = grows
        self._legends: dict[int, float] = {}  # the inches that were added under each row of axes

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _publishable():
            super().savefig(*arguments, **options)

    def make_room(self, ax: Axes | None, inches: float) -> None:
        """Under the row of these axes, or under all."""
        place = ax.get_subplotspec() if ax else None
        row = place.rowspan.stop if place else 0
        more = inches - self._legends.get(row, 0)
        if self._grows and more > 0:
            self._legends[row] = inches
            self.set_figheight(self.get_figheight() + more)


class _PaperAxes(Axes):
    """Axes whose text has the size of a caption, also what a user adds later, with no change to global settings."""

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
    lines = str(text).split("\n")[:_MOST_LINES]
    text = "\n".join(one_line(line, 200) for line in lines).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def points(ax: Axes) -> float:
    """The size of the axes' text."""
    return float(ax.xaxis.label.get_fontsize())


def letters(ax: Axes, size: float) -> float:
    """About how many letters of this size fit across the axes' share of the figure."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    inches = share * ax.figure.bbox.width / ax.figure.dpi
    margin = 4 * size
    return (_INCH * inches - margin) / (_LETTER * size)


def wrapped(text: str, width: float) -> str:
    """Escaped text, broken into lines."""
    width = max(int(width), _NARROWEST)
    if len(text) <= width:
        return text
    lines = "\n".join(textwrap.wrap(text, width, break_on_hyphens=False))
    return lines.replace("\\\n$", "\n\\$")


def legend(ax: Axes, where: str | bool = "below", title: str | None = None) -> None:
    """Put the legend "below" the axes, in the figure's `SHARED` one, at one of Matplotlib's places, or nowhere."""
    if where is False or not ax.get_legend_handles_labels()[0]:
        return
    place = "below" if where is True else checks.choice("legend", where, ("below", SHARED, *Legend.codes))
    if place in ("below", SHARED):
        inches = legend_below(ax, title) if place == "below" else _shared_legend(ax)
        if isinstance(ax.figure, PaperFigure):
            ax.figure.make_room(ax if place == "below" else None, inches)
    else:
        size = points(ax) - 1
        ax.legend(loc=cast(Any, where), frameon=False, fontsize=size, title=title, title_fontsize=size)


def _shared_legend(ax: Axes) -> float:
    """Make the legend under the whole figure again, with the lines of these axes too. Return its height in inches."""
    figure = ax.figure
    _sharing.add(ax)
    for old in [each for each in figure.legends if each.get_gid() == SHARED]:
        old.remove()
    lines = {}
    for each in figure.axes:
        if each in _sharing:
            for handle, label in zip(*each.get_legend_handles_labels(), strict=True):
                lines[label, str(handle.get_color()) if isinstance(handle, Line2D) else ""] = handle
    size = points(ax) - 1
    room = _INCH * figure.bbox.width / figure.dpi / (_LETTER * size)
    labels, columns, inches = _columns([label for label, _ in lines], room, size)
    options: dict[str, Any] = {"loc": "outside lower center", "fontsize": size, "ncols": columns, "frameon": False}
    figure.legend(list(lines.values()), labels, **options).set_gid(SHARED)
    return inches


def _columns(labels: list[str], room: float, size: float) -> tuple[list[str], int, float]:
    """For a legend of `room` letters across: its labels in lines, the columns that fit, and its height in inches."""
    labels = [wrapped(label, room - _HANDLE) for label in labels]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), int(room / (longest + _HANDLE))))
    heights = np.array([label.count("\n") + 1 for label in labels])
    lines = max(column.sum() for column in np.array_split(heights, columns))  # as Matplotlib fills its columns
    return labels, columns, float(_LINE * size * lines / _INCH)


def legend_below(ax: Axes, title: str | None, across: int = 1) -> float:
    """Put the legend under the axes' label, in as many columns as fit. Return its height in inches.

    It may be as wide as `across` such axes, of which these are the first.
    """
    handles, labels = ax.get_legend_handles_labels()
    size = points(ax) - 1
    labels, columns, inches = _columns(labels, across * letters(ax, size), size)
    ticks_and_label = 3.3 * points(ax) / _INCH + 0.04
    under = ax.transAxes + ScaledTranslation(0, -ticks_and_label, ax.figure.dpi_scale_trans)
    ax.legend(
        handles,
        labels,
        title=title,
        fontsize=size,
        title_fontsize=size,
        frameon=False,
        ncols=columns,
        loc="upper center" if across == 1 else "upper left",
        bbox_to_anchor=(0.5 if across == 1 else 0, 0),
        bbox_transform=under,
        borderaxespad=0,
        borderpad=0.1,
        columnspacing=1,
        labelspacing=0.3,
    )
    return inches + (_LINE * size / _INCH if title else 0)


def frame(ax: Axes, xlabel: str, ylabel: str, log: bool | str = False) -> Axes:
    """Label the axes, set their scales and give them the look of our figures.

    Parameters
    ----------
    ax : Axes
        They are changed, and returned.
    xlabel, ylabel : str
        The labels.
    log : bool or {"x", "y", "xy"}, default False
        True for two log axes, or the names of those that are to be.
    """
    if isinstance(log, bool):
        log = "xy" if log else ""
    else:
        checks.choice("log", log, ("x", "y", "xy"))
    if "x" in log:
        ax.set_xscale("log")
    if "y" in log:
        ax.set_yscale("log")
    ax.set_xlabel(xlabel)
    ax.set_ylabel(ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    return ax


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure that needs no screen, and a list of its axes.

    Parameters
    ----------
    count : int
        The number of axes.
    columns : int, default 3
        The most in a row.
    **options
        Those of `Figure.subplots`, such as `sharey`.
    """
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    size = _ALONE if count == 1 else (_PANEL[0] * columns, _PANEL[1] * rows)
    figure = PaperFigure(figsize=size, layout=_FittingLayout())
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def new_axes() -> Axes:
    from matplotlib import pyplot  # it picks a backend, which the command line never needs

    return pyplot.figure(FigureClass=PaperFigure, layout=_FittingLayout()).subplots()


def subplots(
    rows: int = 1, columns: int = 1, *, width: str | float = "column", height: float | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Like `pyplot.subplots`, but sized for a paper, with 8-point text. Include it there without scaling.

    Parameters
    ----------
    rows, columns : int, default 1
        The number of axes down and across.
    width : {"column", "page"} or float, default "column"
        A column is 3.3 inches wide, and a page 6.9. A number is in inches.
    height : float, optional
        In inches. By default it follows the width, and grows to hold the legends.
    **options
        Those of `Figure.subplots`, such as `sharey`.

    Returns
    -------
    figure : Figure
    axes : Axes, or an array of them

    Examples
    --------
    >>> figure, (left, right) = fp.plot.subplots(1, 2, width="page")
    >>> float(figure.get_figwidth())
    6.9
    """
    from matplotlib import pyplot

    rows = checks.whole("rows", rows, 1, 50)
    columns = checks.whole("columns", columns, 1, 50)
    if isinstance(width, str):
        width = WIDTHS[checks.choice("width", width, WIDTHS)]
    width = checks.real("width in inches", width, 1, 100)
    grows = height is None
    if height is None:
        height = rows * (0.4 + min(0.55 * width / columns, 2.4))  # the labels, and axes that are wider than tall
    else:
        height = checks.real("height", height, 0.5, 100)
    figure = pyplot.figure(FigureClass=PaperFigure, figsize=(width, height), layout=_FittingLayout(), grows=grows)
    options["subplot_kw"] = {"axes_class": _PaperAxes} | options.get("subplot_kw", {})
    return figure, figure.subplots(rows, columns, **options)


def save(figure: Figure | Axes, stem: PathLike, dpi: float | None = None) -> None:
    """Write a figure atomically, with TrueType fonts in place of the Type 3 ones that publishers refuse.

    Parameters
    ----------
    figure : Figure or Axes
        Any figure, or one of its axes.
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
    if path.suffix[1:].lower() in _UNDATED:
        targets = [path]
    else:
        targets = [path.with_name(f"{path.name}.{kind}") for kind in ("png", "pdf")]
    if dpi is None:
        dpi = 300 if whole.get_figwidth() <= WIDTHS["page"] else 150
    dpi = checks.real("dpi", dpi, 10, 2400)
    with _publishable():
        for target in targets:
            kind = target.suffix[1:].lower()
            with atomic(target) as file:
                whole.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED[kind])
