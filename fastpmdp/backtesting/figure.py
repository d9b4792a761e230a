"""The figure of a backtest."""

from matplotlib import dates
from matplotlib.axes import Axes

from ..inputs.checks import InputError
from ..plot.canvas import frame, legend, new_axes
from ..plot.lines import BLUE, GREY, GUIDE, VERMILION
from .result import Backtest


def backtest(test: Backtest, ax: Axes | None = None) -> Axes:
    """What perfect foresight, the policy and the refitted schedule have earned beyond the fixed schedule, over time.

    The legend gives each one's own mean reward a step.

    Parameters
    ----------
    test : Backtest
        From `backtest`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> test = fp.backtest([10, 50] * 30, "storage", period=2)
    >>> fp.plot.backtest(test).get_ylabel()
    'total reward beyond the fixed schedule'
    """
    if not isinstance(test, Backtest):
        raise InputError(f"this plot needs the result of backtest, not {type(test).__name__}")
    log = test.log
    ax = frame(ax or new_axes(), "time" if test.every else "step", "total reward beyond the fixed schedule")
    time = log["time"].to_numpy()
    ahead = log[["foresight", "reward", "refitted"]].sub(log["fixed"], axis=0).cumsum()
    ax.plot(time, ahead["foresight"], "--", color=GREY, label=f"perfect foresight: {test.foresight:.4g} a step")
    ax.plot(time, ahead["reward"], "-", color=BLUE, label=f"policy: {test.reward:.4g}")
    ax.plot(time, ahead["refitted"], "-.", color=VERMILION, label=f"refitted schedule: {test.refitted:.4g}")
    ax.axhline(0, **GUIDE, label=f"fixed schedule: {test.fixed:.4g}")
    if test.every:
        ticks = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    legend(ax)
    return ax
