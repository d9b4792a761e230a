"""The figure of what a log says for each period."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from ..inputs.checks import InputError
from ..plot.canvas import frame, new_axes
from ..plot.lines import BLUE, GREY, GUIDE, VERMILION
from .estimation import Estimate

_LONGEST_LINEAR = 30  # period; beyond it the axis is logarithmic
_MOST_NAMED = 4  # stems that get their period written beside them
_LEAST_NAMED = 0.05  # of the best score


def evidence(estimate: Estimate, ax: Axes | None = None) -> Axes:
    """The score of each candidate period, with the period in use marked.

    Stems mark the candidates that beat every shorter one. A multiple of the true period explains as much as it
    does, and scores a little less.

    Parameters
    ----------
    estimate : Estimate
        From `estimate_model`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> log = {"state": ["on"] * 60, "action": ["sell"] * 60, "reward": [1, 1, 4] * 20}
    >>> fp.plot.evidence(fp.estimate_model(log)).get_xlabel()
    'candidate period (steps)'
    """
    if not isinstance(estimate, Estimate):
        raise InputError(f"this plot needs the result of estimate_model, not {type(estimate).__name__}")
    periods = np.array(list(estimate.evidence))
    scores = np.array(list(estimate.evidence.values()))
    unit = f"steps of {estimate.every}" if estimate.every else "steps"
    ax = frame(ax or new_axes(), f"candidate period ({unit})", "evidence against period 1 (nats)")
    if periods.max() > _LONGEST_LINEAR:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.axhline(0, **GUIDE)
    ax.plot(periods, scores, ".", color=GREY, markersize=3)

    records = np.flatnonzero(scores >= np.maximum.accumulate(scores))
    ax.vlines(periods[records], 0, scores[records], color=BLUE, linewidth=1)
    ax.plot(periods[records], scores[records], "o", color=BLUE, markersize=4)
    for k in records[-_MOST_NAMED:]:
        if periods[k] != estimate.period and scores[k] > _LEAST_NAMED * scores.max():
            ax.annotate(str(periods[k]), (periods[k], scores[k]), (0, 6), textcoords="offset points", ha="center")

    mark = (estimate.period, estimate.evidence[estimate.period])
    ax.plot(*mark, "o", color=VERMILION, fillstyle="none", markersize=10, markeredgewidth=1.6)
    ax.annotate(f"period {estimate.period}", mark, (0, 9), textcoords="offset points", ha="center", color=VERMILION)
    ax.margins(x=0.08, y=0.12)
    return ax
