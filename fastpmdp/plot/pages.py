"""A page of a report's panels.

Most of the time that Matplotlib takes over a figure goes into measuring text for the layout, and into the minor ticks
and typeset powers of log axes. A report has about a hundred panels, so its pages have fixed margins and plain ticks.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, LogLocator, MaxNLocator, NullLocator

from . import canvas

Panel = tuple[str, Callable[[Axes], None]]
"""A title, and a function that draws under it."""

# In inches: the axes, the margins beside them, the ticks and label under them, and a line of a title.
_WIDTH, _HEIGHT = 3.7, 2.7
_LEFT, _RIGHT = 0.85, 0.25
_UNDER = 0.6
_TITLE_LINE = 0.18
_GAP = 0.12
_TITLE_POINTS = 10
_MOST_TICKS = 7


def page(panels: Sequence[Panel], heading: str | None = None) -> Figure:
    """The panels in rows, each with its legend under `heading`. If all the legends are alike, there is only one."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = canvas.PaperFigure(figsize=(columns * (_LEFT + _WIDTH + _RIGHT), 1))
    figure.set_layout_engine("none")  # whatever the user has made the default
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for ax, (title, draw) in zip(axes, panels, strict=True):
        draw(ax)
        _plain_ticks(ax.xaxis)
        _plain_ticks(ax.yaxis)
        ax.xaxis.set_label_coords(0.5, -0.3 / _HEIGHT)
        ax.yaxis.set_label_coords(-0.58 / _WIDTH, 0.5)
        title = canvas.wrapped(canvas.escape(title), canvas.letters(ax, _TITLE_POINTS) - 6)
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


def _plain_ticks(axis: Axis) -> None:
    """Fix a few round ticks with labels in plain text, unless the panel has chosen its own."""
    axis.set_minor_locator(NullLocator())
    if isinstance(axis.get_major_locator(), FixedLocator):
        return
    low, high = axis.get_view_interval()
    locators = [MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10])]
    if axis.get_scale() == "log":
        locators = [LogLocator(numticks=_MOST_TICKS), LogLocator(subs=(1, 2, 5), numticks=_MOST_TICKS), *locators]
    for locator in locators:  # from the roundest values, to those that a narrow range needs
        ticks = [tick for tick in np.asarray(locator.tick_values(low, high)).tolist() if low <= tick <= high]
        if len(ticks) >= 3:
            break
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(FixedFormatter(_labels(ticks)))


def _labels(ticks: list[float]) -> list[str]:
    """Such as "0.5" and "2000" or, if some would be long, "1e6" and "2.5e-7"."""
    plain = [f"{tick:g}" for tick in ticks]
    if all(len(label) <= 5 and "e" not in label for label in plain):
        return plain
    return [np.format_float_scientific(tick, 5, trim="-", exp_digits=1).replace("+", "") for tick in ticks]
