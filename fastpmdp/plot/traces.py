"""The figure of one run's episodes."""

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..inputs.checks import InputError
from ..simulation.tracing import Trace
from . import canvas
from .looks import BLUE, GREEN, GUIDE, VERMILION

_HEADROOM = 1.5  # promises are shown up to this many times the spread of the true gains above the optimum


def trace(run: Trace, ax: Axes | None = None, log: bool = True, legend: str | bool = "below") -> Axes:
    """What each episode promised and what its policy truly earns, against the optimal gain.

    Parameters
    ----------
    run : Trace
        From `fp.trace`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    log : bool, default True
        A logarithmic axis of steps, on which doubling episodes look alike.
    legend : str or False, default "below"
        "below" the axes, one of Matplotlib's places such as "upper left", or False for none.

    Returns
    -------
    Axes
        Promises far above all else run off the top. Changes of period are marked.

    Examples
    --------
    >>> fp.plot.trace(fp.trace("riverswim", "ucrl2", 1e6)).get_ylabel()
    'reward a step'
    """
    if not isinstance(run, Trace):
        raise InputError(f"this draws what fp.trace returns, not a {type(run).__name__}")
    ax = canvas.frame(ax or canvas.new_axes(), "step $t$", "reward a step", "x" if log else False)
    _per_episode(ax, run, run.optimistic_gains, "promised", VERMILION)
    _per_episode(ax, run, run.policy_gains, "true gain", BLUE)
    ax.axhline(run.result.gain, label="optimum", **GUIDE)
    _cut_high_promises(ax, run)
    changes = np.flatnonzero(np.diff(run.periods)) + 1
    for k in changes:
        label = f"period changes, to {run.periods[-1]} at last" if k == changes[0] else ""
        ax.axvline(run.starts[k], color=GREEN, linewidth=0.7, alpha=0.6, label=label)
    canvas.legend(ax, legend)
    return ax


def _per_episode(ax: Axes, run: Trace, values: Array, label: str, colour: str) -> None:
    """Draw values [episode] as stairs, if there are any."""
    if np.isfinite(values).any():
        edges = np.append(run.starts, run.result.horizon + 1)
        heights = np.append(values, values[-1])
        ax.plot(edges, heights, drawstyle="steps-post", color=colour, linewidth=1.2, label=label)


def _cut_high_promises(ax: Axes, run: Trace) -> None:
    best = run.result.gain
    lowest = np.fmin.reduce([best, *run.policy_gains, *run.optimistic_gains])
    spread = best - lowest
    top = best + _HEADROOM * spread
    if spread > 0 and np.fmax.reduce(run.optimistic_gains) > top:
        ax.set_ylim(lowest - 0.1 * spread, max(top, run.optimistic_gains[-1] + 0.2 * spread))
