"""A report's pages have fixed margins, so nothing else checks that everything fits."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from fastpmdp.plot import canvas
from fastpmdp.plot.pages import lay_out

RANGES = [(410, 430, True), (1, 1e12, True), (1.011e-12, 1.013e-12, True), (-3e5, 1e5, False)]


def panel(labels, low, high, log):
    def draw(ax):
        canvas.frame(ax, "x", "y", log)
        for label in labels:
            ax.plot([low, high], [low, high], label=label)

    return "a title that is far too long for one line of one panel of one page of a report", draw


@pytest.mark.parametrize("alike", [True, False])
def test_nothing_overlaps_or_leaves_the_page(alike):
    labels = [f"a learner with a long name, number {i}" for i in range(16)]
    figure = lay_out([panel(labels if alike else labels[: 1 + 5 * i], *RANGES[i]) for i in range(4)], "a heading")
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    assert sum(ax.get_legend() is not None for ax in figure.axes) == (1 if alike else 4)
    parts = [(ax.patch, ax.title, ax.get_legend(), ax.xaxis.label, ax.yaxis.label) for ax in figure.axes]
    boxes = [part.get_window_extent(renderer) for part in itertools.chain(*parts) if part]
    assert all(figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
