"""A page of a report's panels.

Most of the time that Matplotlib takes over a figure goes into measuring text for the layout, and into the many objects
of its ticks. A report has about a hundred panels, so its pages have fixed margins, and their own plain ticks. That is
four times as fast (see benchmarks/reports.py).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, Locator, LogLocator, MaxNLocator

from . import canvas

Panel = tuple[str, Callable[[Axes], None]]
"""A title, and a function that draws under it."""

# In inches: the axes, the margins beside them, the ticks and label under them, and a line of a title.
_WIDTH, _HEIGHT = 3.7, 2.7
_LEFT, _RIGHT = 0.85, 0.25
_UNDER = 0.6
_TITLE_LINE = 0.18
_GAP = 0.12
_TICK_GAP = 0.07  # from the axes to their ticks' labels, and next to their own labels
_X_LABEL_GAP, _Y_LABEL_GAP = 0.28, 0.6
_TITLE_POINTS = 10
_FEWEST_TICKS, _MOST_TICKS = 3, 7


def page(panels: Sequence[Panel], heading: str | None = None) -> Figure:
    """The panels in rows, each with its legend under `heading`. If all the legends are alike, there is only one."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = canvas.PaperFigure(figsize=(columns * (_LEFT + _WIDTH + _RIGHT), 1))
    figure.set_layout_engine("none")  # whatever the user has made the default
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for place, (ax, (title, draw)) in enumerate(zip(axes, panels, strict=True)):
        draw(ax)
        _plain_axes(ax, first_in_row=place % columns == 0)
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


def _plain_axes(ax: Axes, first_in_row: bool) -> None:
    """Replace Matplotlib's ticks and labels by bare text, and its grid by one line."""
    to_axes = ax.transScale + ax.transLimits
    x_ticks, y_ticks = _ticks(ax.xaxis), _ticks(ax.yaxis)
    grid: list[tuple[float, float]] = []
    pen_up = (math.nan, math.nan)
    for tick, label in x_ticks:
        x = to_axes.transform((tick, ax.get_ylim()[0]))[0]
        ax.text(x, -_TICK_GAP / _HEIGHT, label, transform=ax.transAxes, ha="center", va="top")
        grid += [(x, 0), (x, 1), pen_up]
    for tick, label in y_ticks:
        y = to_axes.transform((ax.get_xlim()[0], tick))[1]
        ax.text(-_TICK_GAP / _WIDTH, y, label, transform=ax.transAxes, ha="right", va="center")
        grid += [(0, y), (1, y), pen_up]
    xs, ys = np.reshape(grid, (-1, 2)).T
    ax.add_artist(Line2D(xs, ys, transform=ax.transAxes, color="0.88", linewidth=0.5, zorder=0.5))

    ax.text(0.5, -_X_LABEL_GAP / _HEIGHT, ax.get_xlabel(), transform=ax.transAxes, ha="center", va="top")
    if first_in_row:
        left = -_Y_LABEL_GAP / _WIDTH
        ax.text(left, 0.5, ax.get_ylabel(), transform=ax.transAxes, ha="right", va="center", rotation=90)
    ax.xaxis.set_visible(False)
    ax.yaxis.set_visible(False)


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    """A few round values with their labels, unless the panel has chosen its own."""
    own = axis.get_major_locator()
    if isinstance(own, FixedLocator):
        return [(tick, f"{tick:g}") for tick in own()]
    low, high = axis.get_view_interval()
    locators: list[Locator] = [MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10])]
    if axis.get_scale() == "log":
        locators = [LogLocator(numticks=_MOST_TICKS), LogLocator(subs=(1, 2, 5), numticks=_MOST_TICKS), *locators]
    for locator in locators:  # from the roundest values, to those that a narrow range needs
        ticks = [tick for tick in np.asarray(locator.tick_values(low, high)).tolist() if low <= tick <= high]
        if _FEWEST_TICKS <= len(ticks) <= _MOST_TICKS:
            break
    return list(zip(ticks, _labels(ticks), strict=True))


def _labels(ticks: list[float]) -> list[str]:
    """Such as "0.5" and "2000" or, if some would be long, "1e6" and "2.5e-7"."""
    plain = [f"{tick:g}" for tick in ticks]
    if all(len(label) <= 5 and "e" not in label for label in plain):
        return plain
    return [np.format_float_scientific(tick, 5, trim="-", exp_digits=1).replace("+", "") for tick in ticks]
