"""The figure of one run's episodes."""

import numpy as np
from matplotlib.axes import Axes

from ..inputs.checks import InputError
from ..simulation.tracing import Trace
from . import canvas

_HEADROOM = 1.5  # promises are shown up to this many times the spread of the true gains above the optimum


def trace(run: Trace, ax: Axes | None = None, log: bool = True, legend: str | bool = "below") -> Axes:
    """What each episode promised and what its policy truly earns, against the optimal gain.

    Parameters
    ----------
    run : Trace
    ax : Axes, optional
    log : bool
        A logarithmic axis of steps, on which doubling episodes look alike.
    legend : "below", one of Matplotlib's places, or False

    Returns
    -------
    The axes. Promises far above all else run off the top. Changes of period are marked.

    Examples
    --------
    >>> fp.plot.trace(fp.trace("riverswim", "ucrl2", 1e6)).get_ylabel()
    'reward a step'
    """
    if not isinstance(run, Trace):
        raise InputError(f"this draws what fp.trace returns, not a {type(run).__name__}")
    ax = canvas.frame(ax or canvas.new_axes(), "step $t$", "reward a step", "x" if log else False)
    edges, best = np.append(run.starts, run.result.horizon + 1), run.result.gain
    for values, label, colour in (
        (run.optimistic_gains, "promised", "#D55E00"),
        (run.policy_gains, "true gain", "#0072B2"),
    ):
        if np.isfinite(values).any():
            ax.plot(
                edges, np.append(values, values[-1]), drawstyle="steps-post", color=colour, linewidth=1.2, label=label
            )
    ax.axhline(best, color="0.2", linestyle=":", linewidth=1.2, label="optimum")
    lowest = np.fmin.reduce(np.append(run.policy_gains, [best, *run.optimistic_gains]))
    if (spread := best - lowest) > 0 and np.fmax.reduce(run.optimistic_gains) > best + _HEADROOM * spread:
        ax.set_ylim(lowest - 0.1 * spread, max(best + _HEADROOM * spread, run.optimistic_gains[-1] + 0.2 * spread))
    changes = np.flatnonzero(np.diff(run.periods)) + 1
    for k in changes:
        label = f"period changes, to {run.periods[-1]} at last" if k == changes[0] else ""
        ax.axvline(run.starts[k], color="#009E73", linewidth=0.7, alpha=0.6, label=label)
    canvas.legend(ax, legend)
    return ax
