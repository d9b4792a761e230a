"""A line with its interval, on linear or log axes."""

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from . import canvas
from .looks import Style

CARRIED = " (a few runs carry the mean)"
_DEEPEST = 10  # on a log axis, a band is not drawn below its line where it would fall by more than this factor
_WIDTH = 0.16  # of a line, as a share of the size of the axes' text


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


def between(ax: Axes, x: Array, centre: Array, ends: tuple[Array, Array], label: str, style: Style) -> None:
    """A line, with a band between the lower and upper `ends` if they are known."""
    line(ax, x, centre, label, style)
    if np.isfinite(ends).all():
        shown = visible(ax, centre)
        low = lower_end(ax, shown, ends[0])
        high = np.where(np.isnan(shown), np.nan, ends[1])
        ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)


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
    between(ax, x, mean, (mean - half_width, mean + half_width), label, style)
