"""A report's pages place everything by hand, so nothing else checks that it fits or that the ticks are true."""

import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from fastpmdp.plot import canvas
from fastpmdp.plot.pages import page


def panel(labels, low=1, high=1e12, log=True):
    def draw(ax):
        canvas.frame(ax, "x", "y", log)
        for label in labels:
            ax.plot([low, high], [low, high], label=label)

    return "a title that is far too long for one line of one panel of one page of a report", draw


@pytest.mark.parametrize("low, high, log", [(1, 1e12, True), (20, 300, True), (410, 430, True), (-3e-7, 1e-6, False)])
def test_each_tick_stands_at_its_value(low, high, log):
    (ax,) = page([panel(["a"], low, high, log)]).axes
    for side, alignment in enumerate(("top", "center")):
        ticks = [text for text in ax.texts if text.get_va() == alignment and text.get_text() not in "xy"]
        places = [ax.transAxes.transform(text.get_position())[side] for text in ticks]
        values = np.array([float(text.get_text()) for text in ticks])
        assert 3 <= len(ticks) <= 8
        assert places == pytest.approx(ax.transData.transform(np.column_stack([values, values]))[:, side])


@pytest.mark.parametrize("alike", [True, False])
def test_nothing_overlaps_or_leaves_the_page(alike):
    labels = [f"a learner with a long name, number {i}" for i in range(16)]
    figure = page([panel(labels if alike else labels[: 1 + 5 * i]) for i in range(4)], "a heading")
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert sum(ax.get_legend() is not None for ax in figure.axes) == (1 if alike else 4)
    parts = [part for ax in figure.axes for part in (ax.patch, ax.title, ax.get_legend(), *ax.texts) if part]
    boxes = [part.get_window_extent(renderer) for part in parts]
    assert all(figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
