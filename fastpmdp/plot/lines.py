"""Lines: the colour and style of each learner's, and drawing one with its interval on linear or log axes."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.typing import ColorType

from ..arrays import Array
from ..inputs import checks
from ..inputs.checks import InputError
from . import canvas

Style = dict[str, Any]
"""Keywords for Matplotlib's `plot`."""
Colours = Mapping[str, ColorType] | Sequence[ColorType] | None

BLUE, VERMILION, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "0.65"  # for lines that are not learners

_SOLID, _DASHED, _DASH_DOT = "-", "--", "-."
_LONG, _SHORT, _DOTTED = (0, (8, 2)), (0, (2, 2)), (0, (1, 1))
_DASH_DOT_DOT = (0, (6, 1.5, 1, 1.5, 1, 1.5))
GUIDE: Style = {"color": "0.2", "linestyle": ":", "linewidth": 1.2}

# The first are Okabe and Ito's and Tol's colours for colour-blind readers. No thirty colours can be told apart by
# everyone, so the line style differs too.
_BUILT_IN: dict[str, tuple[str, object]] = {
    "pucrl2": ("#0072B2", _SOLID),
    "ucrl2": ("#D55E00", _DASHED),
    "pucrlb": ("#332288", _LONG),
    "ucrl2b": ("#CC6677", _SHORT),
    "pucrl3": ("#117733", _DASH_DOT_DOT),
    "ucrl3": ("#E69F00", _DASH_DOT),
    "pklucrl": ("#AA4499", _DOTTED),
    "klucrl": ("#999933", _SOLID),
    "ppsrl": ("#44AA99", _DASHED),
    "psrl": ("#882255", _LONG),
    "swucrl2": ("#56B4E9", _SHORT),
    "borl": ("#CC79A7", _DASH_DOT_DOT),
    "optimal": ("#000000", _DASH_DOT),
    "uniform": ("#888888", _DOTTED),
    "ptsde": ("#6699CC", _SOLID),
    "tsde": ("#B2182B", _DASHED),
    "ptucrl": ("#5D3A9B", _LONG),
    "tucrl": ("#8C6D31", _SHORT),
    "pimedrl": ("#1B9E3E", _DASH_DOT_DOT),
    "imedrl": ("#F0599C", _DASH_DOT),
    "pqlearning": ("#225555", _DOTTED),
    "qlearning": ("#C9B400", _SOLID),
    "poptimisticq": ("#9D7FE3", _DASHED),
    "optimisticq": ("#A0522D", _LONG),
    "pdifferentialq": ("#00B7C7", _SHORT),
    "differentialq": ("#556B00", _DASH_DOT_DOT),
    "fixed": ("#4D4D4D", _DASH_DOT),
    "sharedpsrl": ("#C2185B", _SOLID),
    "pswucrl2": ("#007C80", _LONG),
    "pborl": ("#9C4F00", _DASH_DOT),
}
_SPARE_COLOURS = (
    *("#EE3377", "#661100", "#EE7733", "#004488", "#009E73"),
    *("#7B3294", "#B8860B", "#33BBEE", "#CC3311", "#66A61E"),
)
_SPARE_DASHES = (_DASHED, _LONG, _SHORT, _DASH_DOT_DOT, _DASH_DOT, _DOTTED, _SOLID)

CARRIED = " (a few runs carry the mean)"
_MOST_MARKS = 10  # of changes or restarts
_DEEPEST = 10  # on a log axis, a band is not drawn below its line where it would fall by more than this factor
_WIDTH = 0.16  # of a line, as a share of the size of the axes' text


def styles(labels: Iterable[str], taken: Iterable[ColorType] = ()) -> dict[str, Style]:
    """A colour and a line style for each learner.

    Parameters
    ----------
    labels : list of str
        Learners' specs. A built-in learner has the same look in every figure. Its variants and users' learners get
        unused ones.
    taken : list of colours, default ()
        Those that are in use already.

    Returns
    -------
    dict
        For each label, the keywords `color` and `linestyle`.

    Examples
    --------
    >>> fp.plot.styles(["pucrl2"])
    {'pucrl2': {'color': '#0072B2', 'linestyle': '-'}}
    """
    labels = list(dict.fromkeys(labels))
    used = {colour for colour in taken if isinstance(colour, str)}
    spare_colours = [colour for colour in _SPARE_COLOURS if colour not in used] or list(_SPARE_COLOURS)
    spare = zip(itertools.cycle(spare_colours), itertools.cycle(_SPARE_DASHES))
    looks: dict[str, Style] = {}
    for label in sorted(labels, key=lambda label: label not in _BUILT_IN):  # a plain name comes before its variants
        own = _BUILT_IN.get(label.partition(":")[0])
        colour, dashes = own if own and own[0] not in used else next(spare)
        used.add(colour)
        looks[label] = {"color": colour, "linestyle": dashes}
    return {label: looks[label] for label in labels}


def shades(labels: Sequence[str]) -> dict[str, Style]:
    """Looks for lines that differ in a size, from dark to light."""
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(labels)))
    return {label: {"color": tuple(colour)} for label, colour in zip(labels, colours, strict=True)}


def recoloured(looks: list[Style], labels: Sequence[str], specs: Sequence[str], colors: Colours) -> list[Style]:
    """The looks of some lines with a user's colours: one for each line, or some by label or spec."""
    if colors is None:
        return looks
    if isinstance(colors, Mapping):
        for name in colors:
            checks.choice("line in colors", name, dict.fromkeys([*labels, *specs]))
        lines = zip(looks, labels, specs, strict=True)
        wanted = [colors.get(label, colors.get(spec, look["color"])) for look, label, spec in lines]
    elif isinstance(colors, str):
        wanted = [colors] * len(looks)
    else:
        wanted = list(colors)
    if len(wanted) < len(looks):
        raise InputError(f"there are {len(looks)} lines but {len(wanted)} colors")
    for colour in wanted:
        if not is_color_like(colour):
            raise InputError(f"{checks.shown(colour)} is not a colour that Matplotlib knows")
    return [look | {"color": colour} for look, colour in zip(looks, wanted, strict=False)]


def sized(ax: Axes, style: Style) -> Style:
    """A look, with a line whose width suits the axes' text."""
    return {"linewidth": _WIDTH * canvas.points(ax), **style}


def visible(ax: Axes, y: Array) -> Array:
    """The values, with NaN for those that a log axis cannot show."""
    return np.where(y > 0, y, np.nan) if ax.get_yscale() == "log" else y


def lower_end(ax: Axes, centre: Array, low: Array) -> Array:
    """Where to end an interval. On a log axis, one that reaches towards 0 would flood it, and ends at its centre."""
    return np.where(low * _DEEPEST > centre, low, centre) if ax.get_yscale() == "log" else low


def line(ax: Axes, x: Array, y: Array, label: str, style: Style) -> None:
    marker = "o" if len(x) == 1 else None
    ax.plot(x, visible(ax, y), label=canvas.escape(label), **sized(ax, {"marker": marker, **style}))


def shade(ax: Axes, x: Array, low: Array, high: Array, style: Style) -> None:
    ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)


def mark_steps(ax: Axes, steps: Iterable[int], label: str, style: Style) -> None:
    """Draw an upright line at each step, if there are few."""
    steps = sorted(set(steps))
    if len(steps) <= _MOST_MARKS:
        for step in steps:
            shown = "" if label in ax.get_legend_handles_labels()[1] else label
            ax.axvline(step, linewidth=0.6, zorder=1, label=shown, **style)


def mark_changes(ax: Axes, changes: Iterable[Sequence[int]]) -> None:
    """Mark the steps after which the lines' models change."""
    mark_steps(ax, itertools.chain(*changes), "the model changes", {"color": GREY})


def band(ax: Axes, x: Array, mean: Array, half_width: Array, label: str, style: Style) -> None:
    """Draw a mean and its interval. On a log axis the line has a gap wherever the mean is not positive.

    Parameters
    ----------
    ax : Axes
        Where to draw.
    x, mean, half_width : arrays [point]
        There is no band if some half-width is NaN.
    label : str
        For the legend.
    style : dict
        Keywords for Matplotlib's `plot`, with `color` among them, such as `styles` gives.
    """
    line(ax, x, mean, label, style)
    if np.isfinite(half_width).all():
        shown = visible(ax, mean)
        shade(ax, x, lower_end(ax, shown, mean - half_width), shown + half_width, style)
